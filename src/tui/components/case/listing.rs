//! Rendering of a `Listing` and its optional chart in the case pane.

use std::collections::BTreeSet;
use std::iter::{once, repeat};

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::symbols::Marker;
use ratatui::text::Line;
use ratatui::widgets::{Axis, Chart as Plot, Dataset, GraphType, Widget};
use unicode_width::UnicodeWidthStr;

use crate::casework::{Chart, Link, Listing};
use crate::domain::ids::AlertId;
use crate::domain::text::{escape_control_chars, insert_thousands_separators, pad_to_width, truncate_to_width};
use crate::domain::time::{Time, TimeDelta};
use crate::tui::context::Context;
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::theme;

const MAX_COLUMN_WIDTH: usize = 40;
/// Below this width, the last column is truncated instead of wrapped.
const MIN_WRAP_WIDTH: usize = 16;
const MAX_SUMMARY_LINES: usize = 7;
const ATTRIBUTE_LINE_COUNT: u16 = 2;

pub fn render_listing(
    context: &Context,
    listing: &Listing,
    (cursor, marked_alerts): (usize, &BTreeSet<AlertId>),
    is_focused: bool,
    area: Rect,
    frame: &mut Buffer,
) {
    let ListingLayout { summary_lines, chart, areas: [summary_area, chart_area, table_area, attributes_area] } =
        compute_layout(listing, area);
    text::draw_lines(summary_lines, summary_area, frame);
    chart.into_iter().for_each(|chart| render_chart(context, chart, chart_area, frame));
    if let Some((_, Some(Link::Payment(id, _)))) = listing.rows.get(cursor)
        && let Some(summary) = listing.attribute_summaries.get(id)
    {
        let mut wrapped_text = WrappedText::new(area.width);
        wrapped_text.add_paragraph(summary, theme::ACCENT);
        text::draw_lines(wrapped_text.lines, attributes_area, frame);
    }
    let Table { headings, rows, height } = build_table(listing, marked_alerts, table_area);
    let Some(cursor_row_lines) = rows.get(cursor).or(rows.last()) else { return };
    let lines_above: usize = rows.iter().take(cursor).map(Vec::len).sum();
    let scroll_offset =
        text::compute_scroll_offset(lines_above + cursor_row_lines.len() / 2, rows.iter().map(Vec::len).sum(), height)
            .min(lines_above);
    let lines = rows.into_iter().enumerate().flat_map(|(index, lines)| {
        let style = if Some(index) == listing.alerted_row_index { theme::ERROR.bold() } else { theme::PLAIN };
        let style = if index == cursor && is_focused { theme::SELECTED } else { style };
        lines.into_iter().map(move |line| Line::styled(line, style))
    });
    let headings = headings.map(|headings| Line::styled(headings, theme::DIM));
    text::draw_lines(headings.into_iter().chain(lines.skip(scroll_offset)), table_area, frame);
}

/// Returns the number of rows per page, based on the tallest row so that paging skips none.
pub fn get_page_size(listing: &Listing, area: Rect) -> usize {
    let Table { rows, height, .. } = build_table(listing, &BTreeSet::new(), compute_layout(listing, area).areas[2]);
    usize::from(height) / rows.iter().map(Vec::len).fold(1, usize::max)
}

struct ListingLayout<'a> {
    summary_lines: Vec<Line<'static>>,
    chart: Option<&'a Chart>,
    /// Areas of the summary lines, the chart, the table and the selected payment's attributes.
    areas: [Rect; 4],
}

fn compute_layout(listing: &Listing, area: Rect) -> ListingLayout<'_> {
    let mut summary_lines = WrappedText::new(area.width);
    listing.summary_lines.iter().for_each(|summary_line| summary_lines.add_paragraph(summary_line, theme::BOLD));
    let chart = listing.chart.as_ref().filter(|chart| area.height >= 12 && !chart.payments.is_empty());
    let heights =
        [summary_lines.lines.len().min(MAX_SUMMARY_LINES) as u16, chart.map_or(0, |_| (area.height / 5 * 2).min(12))];
    let attributes_height = if listing.attribute_summaries.is_empty() { 0 } else { ATTRIBUTE_LINE_COUNT };
    let layout = Layout::vertical([
        Constraint::Length(heights[0]),
        Constraint::Length(heights[1]),
        Constraint::Fill(1),
        Constraint::Length(attributes_height),
    ]);
    ListingLayout { summary_lines: summary_lines.lines, chart, areas: layout.areas(area) }
}

struct Table {
    headings: Option<String>,
    /// The lines of each row.
    rows: Vec<Vec<String>>,
    /// Number of visible lines, excluding the heading line.
    height: u16,
}

fn build_table(listing: &Listing, marked_alerts: &BTreeSet<AlertId>, area: Rect) -> Table {
    let headings: Vec<String> =
        listing.headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect();
    let get_column_width = |column: usize| {
        let cells =
            listing.rows.iter().map(|(cells, _)| cells).chain([&headings]).filter_map(|cells| cells.get(column));
        cells.map(|cell| escape_control_chars(cell).width()).max().unwrap_or(0).min(if column + 1 == headings.len() {
            usize::MAX
        } else {
            MAX_COLUMN_WIDTH
        })
    };
    let widths: Vec<usize> = (0..headings.len()).map(get_column_width).collect();
    let format_line = |marker: &str, cells: &[String]| {
        let columns = cells.iter().zip(&widths).zip(listing.headings).filter(|((_, width), _)| **width > 0);
        let format_cell = |((cell, width), heading): ((&String, &usize), &&str)| {
            if heading.starts_with('>') {
                format!("{:>width$}  ", truncate_to_width(cell, *width))
            } else {
                pad_to_width(cell, *width) + "  "
            }
        };
        pad_to_width((marker.to_owned() + &columns.map(format_cell).collect::<String>()).trim_end(), area.width.into())
    };
    let indent = 2 + widths.iter().rev().skip(1).filter(|width| **width > 0).map(|width| width + 2).sum::<usize>();
    let last_column_width = usize::from(area.width).saturating_sub(indent);
    let should_wrap =
        last_column_width >= MIN_WRAP_WIDTH && widths.last().is_some_and(|width| *width > last_column_width);
    let format_row_lines = |marker: &str, cells: &[String]| match cells.split_last().filter(|_| should_wrap) {
        Some((last_cell, leading_cells)) => {
            let prefixes = once(pad_to_width(format_line(marker, leading_cells).trim_end(), indent))
                .chain(repeat(" ".repeat(indent)));
            prefixes
                .zip(text::wrap_text(last_cell, last_column_width))
                .map(|(prefix, segment)| prefix + &pad_to_width(segment.trim_end(), last_column_width))
                .collect()
        }
        None => vec![format_line(marker, cells)],
    };
    let get_marker = |index: usize| match &listing.rows[index].1 {
        Some(Link::Alert(alert)) if marked_alerts.contains(alert) => "✓ ",
        _ if Some(index) == listing.alerted_row_index => "● ",
        _ => "  ",
    };
    let rows =
        listing.rows.iter().enumerate().map(|(index, (cells, _))| format_row_lines(get_marker(index), cells)).collect();
    let headings = headings.iter().any(|heading| !heading.is_empty()).then(|| format_line("  ", &headings));
    Table { height: area.height.saturating_sub(headings.is_some().into()), headings, rows }
}

fn render_chart(context: &Context, chart: &Chart, area: Rect, frame: &mut Buffer) {
    let (alerted_at, alerted_amount) = chart.alerted_payment;
    let to_day_offset = |at: Time| (at - alerted_at).as_days();
    let iter_times = || {
        chart
            .payments
            .iter()
            .map(|(at, _)| *at)
            .chain([alerted_at - TimeDelta::days(1), alerted_at + TimeDelta::hours(1)])
    };
    let (from, to) = (iter_times().min().unwrap_or(alerted_at), iter_times().max().unwrap_or(alerted_at));
    let payments: Vec<(f64, f64)> = chart.payments.iter().map(|(at, amount)| (to_day_offset(*at), *amount)).collect();
    let max_amount =
        payments.iter().map(|point| point.1).chain(chart.baseline_amount).fold(alerted_amount.max(1.0), f64::max);
    let baseline: Vec<(f64, f64)> = chart
        .baseline_amount
        .into_iter()
        .flat_map(|baseline| [(to_day_offset(from), baseline), (to_day_offset(to), baseline)])
        .collect();
    let alerted_point = [(0.0, alerted_amount)];
    let datasets = vec![
        Dataset::default()
            .data(&baseline)
            .marker(Marker::Custom('┄'))
            .graph_type(GraphType::Line)
            .style(theme::SUCCESS),
        Dataset::default().data(&payments).marker(Marker::Dot).graph_type(GraphType::Scatter).style(theme::ACCENT),
        Dataset::default()
            .data(&alerted_point)
            .marker(Marker::Custom('●'))
            .graph_type(GraphType::Scatter)
            .style(theme::ERROR.bold()),
    ];
    let format_date = |at: Time| at.format(&context.settings.time_zone, "%b %-d");
    Plot::new(datasets)
        .x_axis(
            Axis::default()
                .bounds([to_day_offset(from), to_day_offset(to)])
                .labels([format_date(from), "● this one  ┄ usual".to_owned(), format_date(to)])
                .style(theme::DIM),
        )
        .y_axis(
            Axis::default()
                .bounds([0.0, max_amount])
                .labels(["0".to_owned(), insert_thousands_separators(&format!("{max_amount:.0}"))])
                .style(theme::DIM),
        )
        .render(area, frame);
}
