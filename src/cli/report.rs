use std::path::PathBuf;

use anyhow::Result;

use super::Context;
use super::date_range::DateRangeArgs;
use super::output::StdoutWriter;
use crate::analytics::Report;
use crate::storage::AccessMode;

const TEXT_WIDTH: usize = 100;
const SERIES_HEIGHT: usize = 2;

/// Print the dashboard: the queue and fraud over time, and figures by analyst, rule, signal and entity
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk report --from 2026-12-01\n  triagedesk report --html report.html")]
pub struct Args {
    #[command(flatten)]
    period: DateRangeArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write a self-contained HTML page with charts to FILE or stdout
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<Option<PathBuf>>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let storage = context.open_storage(AccessMode::Read)?;
        let report = Report::compute(&storage, self.period.to_period()?, storage.now())?;
        match self.html {
            Some(Some(path)) => {
                return context.validate_output_path(&path, &[])?.write(|file, _| report.write_html(file)).map(drop);
            }
            Some(None) => return report.write_html(out),
            None if self.json => return out.write_json(&report),
            None => {}
        }
        report.list_headlines().iter().try_for_each(|(name, value)| out.write_line(format!("{name:24} {value}")))?;
        report.warnings.iter().try_for_each(|warning| out.write_line(format!("Drift: {warning}")))?;
        let mut lines = Vec::new();
        for page in report.build_pages() {
            let line_count = lines.len();
            for chart in &page.charts {
                let (title, scale_text) = chart.format_heading();
                lines.extend([String::new(), format!("{title} · {scale_text}")]);
                lines.extend(
                    chart.format_lines(TEXT_WIDTH, SERIES_HEIGHT).into_iter().map(|(label, bars)| label + &bars),
                );
            }
            for table in page.tables.iter().filter(|table| !table.rows.is_empty()) {
                lines.extend([String::new()].into_iter().chain(table.format_lines(TEXT_WIDTH)));
            }
            lines.extend(Some(page.note).filter(|note| !note.is_empty() && lines.len() > line_count));
        }
        lines.iter().try_for_each(|line| out.write_line(line))
    }
}
