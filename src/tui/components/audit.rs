//! The audit pane: the events of the current alert or of all alerts, and the progress of the pipeline.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Borders, Widget};

use super::movement::{Movement, PREFETCH_MARGIN_ROWS};
use crate::domain::event::{Actor, Event, EventPayload, Stage};
use crate::domain::ids::AlertId;
use crate::domain::text::{pad_to_width, truncate_to_width};
use crate::domain::time::{Time, TimeDelta};
use crate::pipeline::CaseView;
use crate::storage::PageCursor;
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::message::{AuditPage, AuditRequest, PipelineProgress};
use crate::tui::widgets::{text, theme};

/// What the audit pane needs from other components in order to render.
pub struct AuditProps<'a> {
    pub case: Option<&'a CaseView>,
    /// The alert whose pipeline stages the model is running.
    pub model_alert: Option<&'a AlertId>,
    /// False while the loaded events belong to a different alert.
    pub is_page_current: bool,
    pub is_focused: bool,
}

pub struct AuditPane {
    shows_all_alerts: bool,
    filter_text: String,
    page_cursor: PageCursor<i64>,
    /// Sequence number of the selected event. `None` follows the newest event.
    selected_seq: Option<i64>,
    page: AuditPage,
    progress: PipelineProgress,
}

impl AuditPane {
    pub fn new() -> Self {
        Self {
            shows_all_alerts: false,
            filter_text: String::new(),
            page_cursor: PageCursor::Last,
            selected_seq: None,
            page: AuditPage::default(),
            progress: PipelineProgress::default(),
        }
    }

    pub fn build_request(&self) -> AuditRequest {
        AuditRequest {
            shows_all_alerts: self.shows_all_alerts,
            filter_text: self.filter_text.clone(),
            page_cursor: self.page_cursor.clone(),
        }
    }

    pub fn handle_loaded(&mut self, page: AuditPage, progress: PipelineProgress) {
        (self.page, self.progress) = (page, progress);
    }

    pub fn handle_alert_changed(&mut self) {
        if !self.shows_all_alerts {
            self.follow_newest_event();
        }
    }

    pub fn get_filter_text(&self) -> &str {
        &self.filter_text
    }

    pub fn set_filter_text(&mut self, text: String) {
        self.filter_text = text;
        self.follow_newest_event();
    }

    /// Switches between the events of the current alert and those of all alerts.
    pub fn toggle_scope(&mut self) {
        self.shows_all_alerts = !self.shows_all_alerts;
        self.follow_newest_event();
    }

    pub fn reset_scope_and_filter(&mut self) {
        self.shows_all_alerts = false;
        self.set_filter_text(String::new());
    }

    pub fn get_selected_event(&self) -> Option<&Event> {
        self.page.events.get(self.get_selected_index()?)
    }

    pub fn move_cursor(&mut self, movement: Movement, page_size: usize) {
        match (movement, self.get_selected_index()) {
            (Movement::Last, _) => self.follow_newest_event(),
            (Movement::First, _) => (self.page_cursor, self.selected_seq) = (PageCursor::First, Some(0)),
            (_, Some(index)) => {
                let page = &self.page;
                let target_index = movement.apply_to_index(index, page.events.len(), page_size);
                let (seq, rows_below) = (page.events[target_index].seq, page.events.len() - 1 - target_index);
                if rows_below == 0 && !page.has_later {
                    return self.follow_newest_event();
                }
                if self.page_cursor == PageCursor::Last
                    || page.has_earlier && target_index < PREFETCH_MARGIN_ROWS
                    || page.has_later && rows_below < PREFETCH_MARGIN_ROWS
                {
                    self.page_cursor = PageCursor::Around(seq);
                }
                self.selected_seq = Some(seq);
            }
            (_, None) => {}
        }
    }

    pub fn toggle_follow(&mut self) {
        match (self.selected_seq, self.page.events.last()) {
            (None, Some(last)) => {
                (self.page_cursor, self.selected_seq) = (PageCursor::Around(last.seq), Some(last.seq))
            }
            _ => self.follow_newest_event(),
        }
    }

    fn follow_newest_event(&mut self) {
        (self.page_cursor, self.selected_seq) = (PageCursor::Last, None);
    }

    fn get_selected_index(&self) -> Option<usize> {
        let events = &self.page.events;
        let last_index = events.len().checked_sub(1)?;
        Some(
            self.selected_seq.map_or(last_index, |seq| events.partition_point(|event| event.seq < seq).min(last_index)),
        )
    }

    pub fn list_key_hints(&self) -> [(Command, &'static str); 5] {
        [
            (Command::Open, "in full"),
            (Command::Filter, "filter"),
            (Command::Follow, if self.selected_seq.is_some() { "follow" } else { "pause" }),
            (Command::Log, if self.shows_all_alerts { "this alert" } else { "all alerts" }),
            (Command::Back, "back"),
        ]
    }

    pub fn render(&self, context: &Context, props: &AuditProps, area: Rect, frame: &mut Buffer) {
        let mut title =
            theme::build_title(if self.shows_all_alerts { "Audit of all alerts" } else { "Audit" }, area.width);
        title.extend(if self.shows_all_alerts { Vec::new() } else { self.build_stage_spans(props, context.now) });
        if area.height == 1 {
            let key_hint = vec![(context.settings.keymap.get_key_label(Command::AuditSize), "events")];
            let key_hint = text::build_hint_line(key_hint, 0, area.width.saturating_sub(title.width() as u16 + 1));
            return theme::build_border(false)
                .borders(Borders::TOP)
                .title(title)
                .title(key_hint.right_aligned())
                .render(area, frame);
        }
        let filter_label = if self.filter_text.is_empty() {
            String::new()
        } else {
            format!(" /{} ", truncate_to_width(&self.filter_text, 40))
        };
        let status = Line::styled(
            format!("{filter_label}{}", if self.selected_seq.is_some() { " paused " } else { "" }),
            theme::WARNING,
        );
        let block = theme::build_border(props.is_focused).title(title).title_bottom(status.right_aligned());
        let inner_area = block.inner(area);
        block.render(area, frame);
        let Some(cursor) = self.get_selected_index().filter(|_| props.is_page_current) else { return };
        let events = &self.page.events;
        let scroll_offset = text::compute_scroll_offset(cursor, events.len(), inner_area.height);
        let lines = events.iter().enumerate().skip(scroll_offset).map(|(index, event)| {
            self.build_event_line(context, event, index == cursor && props.is_focused, inner_area.width)
        });
        text::draw_lines(lines, inner_area, frame);
    }

    fn build_stage_spans(&self, props: &AuditProps, now: Time) -> Vec<Span<'static>> {
        let (Some(case), progress) = (props.case, &self.progress) else { return Vec::new() };
        let is_running = props.model_alert == Some(&case.row.alert_id);
        let build_spans = |stage: Stage| {
            let (status_symbol, style) = match progress
                .stage_durations
                .iter()
                .find(|(other_stage, _)| *other_stage == stage)
                .map(|(_, duration)| *duration)
            {
                _ if progress.failed_stage == Some(stage) => ("✗".to_owned(), theme::ERROR),
                _ if case.revision.is_none() => ("·".to_owned(), theme::DIM),
                _ if stage == Stage::Gate && case.row.is_closed() => ("closed".to_owned(), theme::SUCCESS),
                _ if stage == Stage::Gate => ("waiting".to_owned(), theme::WARNING),
                Some(None) if is_running => (text::get_spinner_char(now).to_string(), theme::MODEL),
                Some(Some(duration)) if duration >= TimeDelta::millis(50) => {
                    (format!("✓ {:.1}s", duration.to_std().as_secs_f64()), theme::SUCCESS)
                }
                _ => ("✓".to_owned(), theme::SUCCESS),
            };
            [
                Span::styled(format!(" {stage} "), theme::PLAIN.not_bold()),
                Span::styled(format!("{status_symbol} "), style),
            ]
        };
        Stage::PIPELINE.into_iter().flat_map(build_spans).collect()
    }

    fn build_event_line(&self, context: &Context, event: &Event, is_selected: bool, width: u16) -> Line<'static> {
        let format_date = |at: Time| at.format(&context.settings.time_zone, "%F");
        let timestamp = event.at.format(
            &context.settings.time_zone,
            if format_date(event.at) == format_date(context.now) {
                "%H:%M:%S"
            } else if width >= 100 {
                "%F %H:%M:%S"
            } else {
                "%m-%d %Hh"
            },
        );
        let style = match (&event.payload, &event.actor) {
            (
                EventPayload::StageFailed { .. }
                | EventPayload::ToolDenied { .. }
                | EventPayload::SentenceWithheld { .. },
                _,
            ) => theme::WARNING,
            (_, Actor::User(_)) => theme::BOLD,
            (_, Actor::Model) => theme::MODEL,
            (_, Actor::Code) => theme::PLAIN,
        };
        let alert = event
            .alert_id
            .as_ref()
            .filter(|_| self.shows_all_alerts)
            .map(|alert| format!("{alert} "))
            .unwrap_or_default();
        let prefix = format!(" {timestamp} {:10} ", event.stage);
        let description =
            format!("{:12} {:5} {alert}{}", event.payload.kind(), event.actor, event.payload.format_description());
        let description = pad_to_width(&description, usize::from(width).saturating_sub(prefix.len()));
        let styles = if is_selected { [theme::SELECTED; 2] } else { [theme::DIM, style] };
        Line::from(vec![Span::styled(prefix, styles[0]), Span::styled(description, styles[1])])
    }
}
