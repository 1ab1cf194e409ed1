//! The dashboard, which replaces the three panes while it is open.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::movement::Movement;
use crate::analytics::{Page, Period, Report, RowTarget};
use crate::domain::text::{join, pad_to_width};
use crate::domain::time::{Time, TimeDelta};
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::theme;

/// `None` is all time.
const PERIOD_DAYS: [Option<i64>; 5] = [None, Some(7), Some(30), Some(90), Some(365)];
const MAX_SERIES_HEIGHT: usize = 5;
const PADDING: Margin = Margin::new(1, 1);

/// What the console must do after a command.
pub enum DashboardEvent {
    Load(Period),
    Open(RowTarget),
    /// The command is not one of the dashboard's.
    Unhandled,
}

#[derive(Default)]
pub struct Dashboard {
    pub is_open: bool,
    period_index: usize,
    /// The period that is being loaded. The previous report stays on the screen meanwhile.
    requested_period: Option<Period>,
    result: Option<Result<(Report, Vec<Page>), String>>,
    page_index: usize,
    /// The index among the rows of the page's tables, or the scroll offset of a page of charts.
    cursor: usize,
}

/// The lines of a page, and for each table row the index of its line.
struct PageLayout {
    lines: Vec<Line<'static>>,
    row_line_indexes: Vec<usize>,
}

fn lay_out_charts(page: &Page, width: usize, height: usize) -> Vec<Line<'static>> {
    let series_count: usize = page.charts.iter().map(|chart| chart.format_lines(width, 1).len()).sum();
    let series_height = (height.saturating_sub(page.charts.len()) / series_count.max(1)).clamp(1, MAX_SERIES_HEIGHT);
    let mut lines = Vec::new();
    for chart in &page.charts {
        let (title, scale_text) = chart.format_heading();
        lines.push(Line::from(vec![
            Span::styled(title.to_owned(), theme::BOLD),
            Span::styled(format!(" · {scale_text}"), theme::DIM),
        ]));
        for (index, (label, bars)) in chart.format_lines(width, series_height).into_iter().enumerate() {
            let style = [theme::ACCENT, theme::WARNING, theme::ERROR][index / series_height % 3];
            lines.push(Line::from(vec![Span::raw(label), Span::styled(bars, style)]));
        }
    }
    lines
}

impl Dashboard {
    /// Returns the period to load.
    pub fn open(&mut self, now: Time) -> Period {
        let get_start = |days: i64| Period::from_days(now - TimeDelta::days(days - 1), now).0;
        self.is_open = true;
        *self
            .requested_period
            .insert(Period(PERIOD_DAYS[self.period_index].map_or(Period::ALL.0, get_start), Period::ALL.1))
    }

    pub fn handle_loaded(&mut self, period: Period, result: Result<Report, String>) {
        if self.requested_period.take_if(|requested| *requested == period).is_some() {
            self.result =
                Some(result.map(|report| (report.build_pages(), report)).map(|(pages, report)| (report, pages)));
        }
    }

    fn get_pages(&self) -> &[Page] {
        self.result.iter().flatten().next().map_or(&[], |(_, pages)| pages)
    }

    pub fn show_page(&mut self, index: usize) {
        if index < self.get_pages().len() {
            (self.page_index, self.cursor) = (index, 0);
        }
    }

    fn get_selected_target(&self) -> Option<RowTarget> {
        let mut rows = self.get_pages().get(self.page_index)?.tables.iter().flat_map(|table| &table.rows);
        rows.nth(self.cursor)?.target.clone()
    }

    /// `area` is the area of the dashboard.
    pub fn run_command(&mut self, context: &Context, command: Command, area: Rect) -> Option<DashboardEvent> {
        let page_count = self.get_pages().len().max(1);
        match command {
            _ if let Some(movement) = Movement::from_command(command) => {
                let (area, PageLayout { lines, row_line_indexes }) =
                    (area.inner(PADDING), self.lay_out_page(area.inner(PADDING)));
                let scroll_count = lines.len().saturating_sub(area.height.into()) + 1;
                let position_count = if row_line_indexes.is_empty() { scroll_count } else { row_line_indexes.len() };
                self.cursor = movement.apply_to_index(self.cursor, position_count, area.height.into());
            }
            Command::Tab | Command::Pane => self.show_page((self.page_index + 1) % page_count),
            Command::PreviousTab | Command::PreviousPane => {
                self.show_page((self.page_index + page_count - 1) % page_count)
            }
            Command::View | Command::PreviousView | Command::Rerun => {
                let step = [(Command::View, 1), (Command::PreviousView, PERIOD_DAYS.len() - 1)]
                    .into_iter()
                    .find(|(other, _)| *other == command);
                (self.period_index, self.cursor) =
                    ((self.period_index + step.map_or(0, |(_, step)| step)) % PERIOD_DAYS.len(), 0);
                return Some(DashboardEvent::Load(self.open(context.now)));
            }
            Command::Open => {
                let target = self.get_selected_target()?;
                self.is_open = false;
                return Some(DashboardEvent::Open(target));
            }
            Command::Back | Command::Dashboard => self.is_open = false,
            Command::Help | Command::Palette | Command::Quit | Command::Review => {
                return Some(DashboardEvent::Unhandled);
            }
            // Any other command would apply to a case that is not on the screen.
            _ => {}
        }
        None
    }

    pub fn list_key_hints(&self) -> Vec<(Command, &'static str)> {
        let open_hint = self.get_selected_target().map(|target| match target {
            RowTarget::Alerts(..) => (Command::Open, "alerts"),
            RowTarget::Payment(..) => (Command::Open, "latest fraud"),
        });
        let hints = [
            (Command::Tab, "next page"),
            (Command::View, "period"),
            (Command::Back, "close"),
            (Command::Rerun, "reload"),
            (Command::Review, "review"),
        ];
        open_hint.into_iter().chain(hints).chain([(Command::Help, "help"), (Command::Quit, "quit")]).collect()
    }

    fn lay_out_page(&self, area: Rect) -> PageLayout {
        let (mut top, mut note, mut row_line_indexes) =
            (WrappedText::new(area.width), WrappedText::new(area.width), Vec::new());
        let (report, page) = match &self.result {
            Some(Ok((report, pages))) => (report, &pages[self.page_index]),
            result => {
                let error = result.iter().find_map(|result| result.as_ref().err());
                top.add_paragraph(
                    error.map_or("Loading…", String::as_str),
                    if error.is_some() { theme::ERROR } else { theme::DIM },
                );
                return PageLayout { lines: top.lines, row_line_indexes };
            }
        };
        if self.page_index == 0 {
            let headlines = report
                .list_headlines()
                .into_iter()
                .map(|(name, value)| format!("{name} {value}").replace(' ', "\u{a0}"));
            top.add_paragraph(&join(headlines, " · "), theme::PLAIN);
            report.warnings.iter().for_each(|warning| {
                top.add_prefixed_paragraph(Span::styled("Drift: ", theme::WARNING.bold()), warning, theme::WARNING)
            });
        }
        note.add_paragraph(&page.note, theme::DIM);
        let (mut lines, width) = (top.lines, usize::from(area.width));
        lines.extend(lay_out_charts(page, width, usize::from(area.height).saturating_sub(lines.len())));
        for table in &page.tables {
            for (index, line) in table.format_lines(width.saturating_sub(2)).into_iter().enumerate() {
                let is_selected = index > 0 && row_line_indexes.len() == self.cursor;
                row_line_indexes.extend((index > 0).then_some(lines.len()));
                let style = if is_selected {
                    theme::SELECTED
                } else if index == 0 {
                    theme::BOLD
                } else {
                    theme::PLAIN
                };
                lines.push(Line::styled(
                    pad_to_width(&format!("{} {line}", if is_selected { '▶' } else { ' ' }), width),
                    style,
                ));
            }
            lines.extend(table.rows.is_empty().then(|| Line::styled("  None in this period.", theme::DIM)));
        }
        lines.extend(note.lines);
        PageLayout { lines, row_line_indexes }
    }

    pub fn render(&self, area: Rect, frame: &mut Buffer) {
        let period_text =
            PERIOD_DAYS[self.period_index].map_or("all time".to_owned(), |days| format!("last {days} days"));
        let title =
            format!("Dashboard · {period_text}{}", if self.requested_period.is_some() { " · loading…" } else { "" });
        let build_tab = |(index, page): (usize, &Page)| {
            Span::styled(
                format!(" {} {} ", index + 1, page.title),
                if index == self.page_index { theme::SELECTED } else { theme::PLAIN },
            )
        };
        let (inner_area, PageLayout { lines, row_line_indexes }) =
            (area.inner(PADDING), self.lay_out_page(area.inner(PADDING)));
        let scroll_offset = match row_line_indexes.get(self.cursor).or(row_line_indexes.last()) {
            Some(line_index) => text::compute_scroll_offset(*line_index, lines.len(), inner_area.height),
            None => self.cursor.min(lines.len().saturating_sub(inner_area.height.into())),
        };
        let mut block = theme::build_border(true).title(theme::build_title(&title, area.width));
        block = block.title_bottom(Line::from_iter(self.get_pages().iter().enumerate().map(build_tab)));
        if lines.len() > scroll_offset + usize::from(inner_area.height) {
            block = block.title_bottom(Line::styled(" ↓ ", theme::BOLD).right_aligned());
        }
        block.render(area, frame);
        // A single table keeps its headings in view.
        let pinned_count =
            usize::from(self.get_pages().get(self.page_index).is_some_and(|page| page.tables.len() == 1));
        text::draw_lines(
            lines[..pinned_count].iter().chain(lines.iter().skip(pinned_count + scroll_offset)).cloned(),
            inner_area,
            frame,
        );
    }
}
