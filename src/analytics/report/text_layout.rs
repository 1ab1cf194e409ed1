//! Lays out charts and tables as lines of text, for the console and for `report`.

use unicode_width::UnicodeWidthStr;

use super::pages::{Chart, ReportTable};
use crate::domain::text::{escape_control_chars, pad_to_width};

const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LABEL_WIDTH: usize = 18;
const MAX_BAR_WIDTH: usize = 6;
const SHARE_WIDTH: usize = 20;
const MIN_SHARE_NAME_WIDTH: usize = 26;

impl Chart {
    /// Returns the title, and a text that gives the scale and the time range.
    pub fn format_heading(&self) -> (&str, String) {
        let scale_text = (self.find_maximum().filter(|(value, _)| *value > 0.0))
            .map(|(_, text)| format!("highest {text} · {}", self.intervals.format_range()));
        (&self.title, scale_text.unwrap_or_else(|| "none".to_owned()))
    }

    /// Returns `height` lines for each series, each as its label and its bars. Returns none if all values are zero.
    pub fn format_lines(&self, width: usize, height: usize) -> Vec<(String, String)> {
        let Some(&(maximum, _)) = self.find_maximum().filter(|(value, _)| *value > 0.0) else { return Vec::new() };
        let bar_width = (width.saturating_sub(LABEL_WIDTH) / self.intervals.count).clamp(1, MAX_BAR_WIDTH);
        let mut lines = Vec::new();
        for series in &self.series {
            for row in (0..height).rev() {
                let format_bar = |(value, _): &(f64, String)| {
                    let eighths = (value / maximum * (height * 8) as f64).ceil() as usize;
                    let block = BLOCKS[eighths.saturating_sub(row * 8).min(8)];
                    let block = if eighths == 0 && row == 0 { '·' } else { block };
                    format!(
                        "{:bar_width$}",
                        block.to_string().repeat(if block == '·' {
                            1
                        } else {
                            bar_width - usize::from(bar_width > 2)
                        })
                    )
                };
                let label = match (row, height) {
                    (0, 1) if series.name.width() + series.summary.width() + 1 < LABEL_WIDTH => {
                        format!("{} {}", series.name, series.summary)
                    }
                    (0, 1) => format!("{} {}", series.name, series.summary.split('.').next().unwrap_or_default()),
                    (0, _) => series.summary.clone(),
                    (1, _) => series.name.to_owned(),
                    _ => String::new(),
                };
                lines.push((
                    pad_to_width(&label, LABEL_WIDTH - 1) + " ",
                    series.values.iter().map(format_bar).collect(),
                ));
            }
        }
        lines
    }
}

impl ReportTable {
    /// Returns the line of headings, followed by one for each row.
    pub fn format_lines(&self, width: usize) -> Vec<String> {
        let headings = Vec::from_iter(self.headings.iter().map(|heading| (*heading).to_owned()));
        let rows = [(&headings, None)].into_iter().chain(self.rows.iter().map(|row| (&row.cells, row.share)));
        let measure_column = |index: usize| {
            rows.clone().map(|(cells, _)| escape_control_chars(&cells[index]).width()).max().unwrap_or(0)
        };
        let (mut widths, has_shares) =
            (Vec::from_iter((0..headings.len()).map(measure_column)), self.rows.iter().any(|row| row.share.is_some()));
        let figures_width =
            widths[1..].iter().map(|width| width + 2).sum::<usize>() + usize::from(has_shares) * (SHARE_WIDTH + 1);
        widths[0] = widths[0]
            .max(usize::from(has_shares) * MIN_SHARE_NAME_WIDTH)
            .min(width.saturating_sub(figures_width).max(8));
        let format_row = |(cells, share): (&Vec<String>, Option<f64>)| {
            let figures = cells
                .iter()
                .zip(&widths)
                .skip(1)
                .map(|(cell, width)| if has_shares { format!("  {cell}") } else { format!("  {cell:>width$}") });
            let bar = share
                .map(|share| format!(" {:SHARE_WIDTH$}", "█".repeat((share * SHARE_WIDTH as f64).ceil() as usize)));
            [pad_to_width(&cells[0], widths[0])].into_iter().chain(bar).chain(figures).collect()
        };
        rows.clone().map(format_row).collect()
    }
}
