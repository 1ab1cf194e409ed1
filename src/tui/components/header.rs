//! The header row: queue counts, model status and the current user.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::domain::ids::AlertId;
use crate::domain::text::{escape_control_chars, format_count, format_thousands};
use crate::pipeline::worker::ModelStatus;
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::message::QueueData;
use crate::tui::widgets::theme;

/// On a narrow screen the `Low` segments are dropped first, then the `Medium` ones.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Priority {
    Low,
    Medium,
    Required,
}

pub struct Header {
    model_status: ModelStatus,
    remote_model_host: Option<String>,
}

impl Header {
    pub fn new(is_read_only: bool) -> Self {
        Self {
            model_status: if is_read_only { ModelStatus::Off } else { ModelStatus::Probing },
            remote_model_host: None,
        }
    }

    pub fn set_model_status(&mut self, status: ModelStatus) {
        self.model_status = status;
    }

    pub fn set_remote_model_host(&mut self, host: Option<String>) {
        self.remote_model_host = host;
    }

    pub fn is_model_busy(&self) -> bool {
        matches!(self.model_status, ModelStatus::Enriching(_) | ModelStatus::Answering(_) | ModelStatus::Drafting)
    }

    /// Returns the alert whose pipeline stages the model is running.
    pub fn get_model_alert(&self) -> Option<&AlertId> {
        if let ModelStatus::Enriching(alert) = &self.model_status { Some(alert) } else { None }
    }

    fn format_model_status(&self, model_name: &str) -> (String, Style) {
        match &self.model_status {
            ModelStatus::Off => ("no model".to_owned(), theme::DIM),
            ModelStatus::Probing => (format!("model {model_name}…"), theme::DIM),
            ModelStatus::Unavailable(reason) => (format!("{}: {}", reason.problem, reason.fix), theme::WARNING),
            ModelStatus::Failing(_) => (format!("{model_name} is failing: triagedesk doctor"), theme::WARNING),
            ModelStatus::Idle => (format!("model {model_name}"), theme::PLAIN),
            ModelStatus::Enriching(alert) => (format!("model {model_name} on {alert}"), theme::PLAIN),
            ModelStatus::Drafting => (format!("model {model_name} drafting"), theme::PLAIN),
            ModelStatus::Answering(alert) => (format!("answering on {alert}"), theme::PLAIN),
        }
    }

    fn build_segments(&self, context: &Context, queue: &QueueData) -> Vec<(Priority, Span<'static>)> {
        let (settings, counts) = (&context.settings, queue.page.counts);
        let mut segments = Vec::new();
        let mut add_segment = |priority, text: &str, style| {
            segments.push((priority, Span::styled(escape_control_chars(text).into_owned(), style)));
        };
        if settings.is_demo {
            add_segment(Priority::Medium, "demo", theme::ACCENT);
        }
        if settings.is_read_only {
            add_segment(Priority::Required, "read-only", theme::WARNING);
        }
        if let Some(host) = &self.remote_model_host {
            add_segment(Priority::Required, &format!("data goes to {host}"), theme::ERROR.bold());
        }
        add_segment(Priority::Medium, &format!("{} open", format_thousands(counts.open)), theme::PLAIN);
        let flagged_style = if counts.flagged > 0 { theme::ERROR } else { theme::PLAIN };
        add_segment(Priority::Low, &format!("{} flagged", format_thousands(counts.flagged)), flagged_style);
        if counts.unscored > 0 {
            add_segment(Priority::Low, &format!("{} to score", format_thousands(counts.unscored)), theme::DIM);
        }
        if queue.unresolved_alert_count > 0 {
            let text = format!("{} waiting for a payment", format_thousands(queue.unresolved_alert_count));
            add_segment(Priority::Medium, &text, theme::WARNING);
        }
        if queue.list_proposal_count > 0 {
            let key = settings.keymap.get_key_label(Command::Lists);
            let text = format!("{} to confirm ({key})", format_count(queue.list_proposal_count, "list change"));
            add_segment(Priority::Medium, &text, theme::WARNING);
        }
        if queue.outstanding_action_count > 0 {
            let text = format!("{} unsent", format_count(queue.outstanding_action_count, "action"));
            add_segment(Priority::Required, &text, theme::WARNING.bold());
        }
        let (model_text, model_style) = self.format_model_status(&settings.model_name);
        add_segment(Priority::Required, &model_text, model_style);
        segments
    }

    pub fn render(&self, context: &Context, queue: &QueueData, area: Rect, frame: &mut Buffer) {
        let mut segments = self.build_segments(context, queue);
        let measure_width =
            |segments: &[(Priority, Span)]| segments.iter().map(|(_, span)| span.width() + 3).sum::<usize>() - 2;
        let (width, app_name) = (usize::from(area.width), Span::styled(" triagedesk ", theme::BOLD));
        for dropped_priority in [Priority::Low, Priority::Medium] {
            if measure_width(&segments) > width {
                segments.retain(|(priority, _)| *priority > dropped_priority);
            }
        }
        let mut line = Line::from_iter((measure_width(&segments) + app_name.width() <= width).then_some(app_name));
        for (index, (_, span)) in segments.into_iter().enumerate() {
            line.extend([Span::styled(if index == 0 { " " } else { " · " }, theme::DIM), span]);
        }
        let user_label =
            Span::styled(format!(" {} ", escape_control_chars(context.settings.current_user.as_str())), theme::DIM);
        if line.width() + user_label.width() <= width {
            Line::from(user_label).right_aligned().render(area, frame);
        }
        line.render(area, frame);
    }
}
