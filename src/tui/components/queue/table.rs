//! Layout of the queue's rows. A narrow pane gives each row two lines, so that no column is lost.

use std::collections::BTreeSet;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::domain::case::QueueRow;
use crate::domain::ids::AlertId;
use crate::domain::investigation::{Folding, GroupSummary, InvestigationId};
use crate::domain::text::{escape_control_chars, format_count, format_or_unknown, pad_to_width, truncate_to_width};
use crate::domain::time::{Time, TimeDelta};
use crate::storage::QueuePage;
use crate::tui::widgets::theme;

const MIN_SINGLE_LINE_WIDTH: u16 = 60;
/// The selection marker, and the marker of a group or a marked alert.
const MARKER_WIDTH: usize = 2;
/// The points and the recommendation.
const ASSESSMENT_WIDTH: usize = 10;
const AGE_WIDTH: usize = 5;
/// A longer id may be cut down to this, but no further.
const MIN_ID_WIDTH: usize = 9;
const MAX_ID_WIDTH: usize = 24;
/// What long ids leave for the pattern, if they can.
const MIN_PATTERN_WIDTH: usize = 13;

/// The rows that stay visible above the selection.
const SCROLL_MARGIN: usize = 2;

fn count_lines_per_row(area: Rect) -> usize {
    if area.width < MIN_SINGLE_LINE_WIDTH { 2 } else { 1 }
}

/// Returns how many rows fit below the headings in `area`.
pub fn count_visible_rows(area: Rect) -> usize {
    (usize::from(area.height) / count_lines_per_row(area)).saturating_sub(1)
}

/// Pads `id` to `width`, or cuts its beginning, since the end tells ids apart.
fn fit_id(id: &str, width: usize) -> String {
    let id = escape_control_chars(id);
    let suffixes =
        id.char_indices().map(|(offset, _)| format!("{}{}", if offset > 0 { "…" } else { "" }, &id[offset..]));
    pad_to_width(&suffixes.into_iter().find(|suffix| suffix.width() <= width).unwrap_or_default(), width)
}

struct Cells {
    marker: char,
    assessment: String,
    amount: String,
    age: String,
    id: String,
    customer: String,
    pattern: String,
}

struct Columns {
    width: usize,
    is_single_line: bool,
    amount_width: usize,
    id_width: usize,
    customer_width: usize,
}

impl Columns {
    fn new(area: Rect, rows: &[Cells]) -> Self {
        let measure = |get_cell: fn(&Cells) -> &String| {
            rows.iter().map(|cells| escape_control_chars(get_cell(cells)).width()).max().unwrap_or(0)
        };
        let (width, is_single_line) = (usize::from(area.width), count_lines_per_row(area) == 1);
        let (amount_width, used_width) = match is_single_line {
            true => (
                measure(|cells| &cells.amount),
                MARKER_WIDTH + ASSESSMENT_WIDTH + measure(|cells| &cells.amount) + AGE_WIDTH + 2,
            ),
            false => (width.saturating_sub(MARKER_WIDTH + ASSESSMENT_WIDTH + AGE_WIDTH + 1), MARKER_WIDTH),
        };
        let available_width = width.saturating_sub(used_width + MIN_PATTERN_WIDTH + 2);
        let limit_width = |needed_width: usize, available_width: usize| {
            needed_width.min(available_width.clamp(MIN_ID_WIDTH, MAX_ID_WIDTH))
        };
        let customer_width = limit_width(measure(|cells| &cells.customer), available_width / 2);
        let id_width = limit_width(measure(|cells| &cells.id), available_width.saturating_sub(customer_width));
        Self { width, is_single_line, amount_width, id_width, customer_width }
    }

    /// `styles` are those of the assessment, the age, the other cells and the pattern.
    fn build_lines(&self, cells: &Cells, is_selected: bool, styles: [Style; 4]) -> Vec<Line<'static>> {
        let mut line = Line::from(vec![
            Span::styled(format!("{}{}", if is_selected { '▶' } else { ' ' }, cells.marker), styles[2]),
            Span::styled(pad_to_width(&cells.assessment, ASSESSMENT_WIDTH), styles[0]),
            Span::styled(format!(" {:>1$}", cells.amount, self.amount_width), styles[2]),
            Span::styled(format!("{:>AGE_WIDTH$}", cells.age), styles[1]),
        ]);
        let mut lines = Vec::new();
        if !self.is_single_line {
            lines.push(std::mem::replace(
                &mut line,
                Line::from(Span::styled(if cells.marker == '│' { " │" } else { "  " }, styles[2])),
            ));
        }
        let ids = format!("{} {} ", fit_id(&cells.id, self.id_width), fit_id(&cells.customer, self.customer_width));
        line.push_span(Span::styled(if self.is_single_line { format!(" {ids}") } else { ids }, styles[2]));
        line.push_span(Span::styled(pad_to_width(&cells.pattern, self.width.saturating_sub(line.width())), styles[3]));
        lines.push(line);
        lines
    }
}

pub struct QueueTable<'a> {
    pub page: &'a QueuePage,
    pub marked_alerts: &'a BTreeSet<AlertId>,
    pub selected_index: usize,
    /// Preferred screen row of the selection.
    pub selected_screen_row: usize,
    pub is_focused: bool,
    /// If true, the age column shows the time to or since the deadline.
    pub shows_deadline: bool,
    pub now: Time,
}

impl QueueTable<'_> {
    fn get_group(&self, row: &QueueRow) -> Option<(InvestigationId, &GroupSummary)> {
        let id = row.investigation_id.filter(|_| row.folding != Folding::Single)?;
        Some((id, self.page.groups.get(&id)?))
    }

    /// The line above the rows of an unfolded group.
    fn format_group_heading(&self, row: &QueueRow) -> Option<String> {
        let (id, group) = self.get_group(row).filter(|(_, group)| group.is_unfolded && row.folding == Folding::Lead)?;
        Some(format!(" ▾{id} {} {}", format_count(group.alert_ids.len(), "alert"), group.totals))
    }

    /// Builds the headings and the lines of the rows that are visible in `area`.
    pub fn build_lines(&self, area: Rect) -> Vec<Line<'static>> {
        let (rows, index, row_count) = (&self.page.rows, self.selected_index, count_visible_rows(area).max(1));
        let lines_per_row = count_lines_per_row(area);
        let count_lines = |row: &QueueRow| {
            lines_per_row
                + usize::from(row.format_handling_status(self.now).is_some())
                + usize::from(self.format_group_heading(row).is_some())
        };
        let mut scroll_offset = index
            .saturating_sub(self.selected_screen_row.max(SCROLL_MARGIN).min(row_count))
            .min(rows.len().saturating_sub(row_count));
        while scroll_offset < index
            && lines_per_row + rows[scroll_offset..=index].iter().map(count_lines).sum::<usize>() > area.height.into()
        {
            scroll_offset += 1;
        }
        let rows = &rows[scroll_offset..rows.len().min(scroll_offset + row_count + 1)];
        let age_heading = if self.shows_deadline { "Due" } else { "Age" };
        let [assessment, amount, age, id, customer, pattern] =
            ["Points", "Amount", age_heading, "Alert", "Customer", "Pattern/payee"].map(str::to_owned);
        let headings = Cells { marker: ' ', assessment, amount, age, id, customer, pattern };
        let cells = Vec::from_iter([headings].into_iter().chain(rows.iter().map(|row| self.format_cells(row))));
        let columns = Columns::new(area, &cells);
        let mut lines = columns.build_lines(&cells[0], false, [theme::DIM; 4]);
        for ((row_index, row), cells) in (scroll_offset..).zip(rows).zip(&cells[1..]) {
            let build_accent_line = |text: String| Line::styled(truncate_to_width(&text, columns.width), theme::ACCENT);
            lines.extend(self.format_group_heading(row).map(build_accent_line));
            lines.extend(columns.build_lines(cells, row_index == index, self.select_styles(row, row_index == index)));
            lines.extend(
                row.format_handling_status(self.now).map(|status| build_accent_line(format!("     ↳ {status}"))),
            );
        }
        lines
    }

    fn select_styles(&self, row: &QueueRow, is_selected: bool) -> [Style; 4] {
        let assessment_style = row.recommendation.map_or(theme::DIM, theme::get_recommendation_style);
        let age_style = if row.is_overdue(self.now) { theme::ERROR.bold() } else { theme::DIM };
        [assessment_style, age_style, theme::PLAIN, theme::DIM].map(|style| match (is_selected, self.is_focused) {
            (true, true) => theme::SELECTED,
            (true, false) => style.bold(),
            (false, _) => style,
        })
    }

    fn format_cells(&self, row: &QueueRow) -> Cells {
        let (now, group) = (self.now, self.get_group(row));
        let age = row
            .deadline
            .filter(|_| self.shows_deadline)
            .map_or(now - row.raised_at, |deadline| (deadline - now).max(now - deadline));
        let age = if age < TimeDelta::minutes(1) { "now".to_owned() } else { age.format_short() };
        let assessment = row.get_points().zip(row.recommendation);
        let cells = Cells {
            marker: match group {
                _ if self.marked_alerts.contains(&row.alert_id) => '✓',
                Some((_, group)) if group.is_unfolded => '│',
                Some(_) => '▸',
                None => ' ',
            },
            assessment: assessment
                .map_or("  …".to_owned(), |(points, recommendation)| format!("{points:>3} {recommendation}")),
            amount: format_or_unknown(row.to_money()),
            age: format!("{}{age}", if row.is_overdue(now) { "!" } else { "" }),
            id: row.alert_id.to_string(),
            customer: row.customer_id.to_string(),
            pattern: [&row.pattern, &row.payee, &row.rule].into_iter().flatten().next().cloned().unwrap_or_default(),
        };
        match group.filter(|(_, group)| !group.is_unfolded) {
            Some((id, group)) => Cells {
                amount: group.totals.format_short(),
                id: id.to_string(),
                customer: format_count(group.alert_ids.len(), "alert"),
                ..cells
            },
            None => cells,
        }
    }
}
