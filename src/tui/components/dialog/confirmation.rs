//! The confirmation dialog. It owns the request from the moment it is displayed until it is committed or cancelled.

use std::cell::OnceCell;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::text::Line;

use super::popup::{Popup, get_content_area};
use super::transition::{DialogEvent, Transition};
use crate::gate::{ConfirmKey, Confirmation, ConfirmationStep, GateRequest};
use crate::tui::context::Context;
use crate::tui::message::{Effect, Task};
use crate::tui::widgets::text::WrappedText;
use crate::tui::widgets::{text_input, theme};

const MIN_CONTENT_WIDTH: u16 = 32;

/// The paragraphs of the effects are formatted at first use, which takes milliseconds for thousands of alerts.
pub struct ConfirmationDialog(Confirmation, OnceCell<Vec<String>>);

impl ConfirmationDialog {
    pub fn new(request: GateRequest) -> Self {
        Self(Confirmation::new(request), OnceCell::new())
    }

    pub fn mark_drawn(&mut self, at: Instant) {
        self.0.record_render(at);
    }

    pub fn has_confirmation_word(&self) -> bool {
        self.0.has_confirmation_word()
    }

    pub fn fits_screen(&self, context: &Context) -> bool {
        let content_area = get_content_area(context);
        content_area.width >= MIN_CONTENT_WIDTH && self.build_lines(context).len() <= content_area.height.into()
    }

    pub fn handle_key(self, key: KeyEvent, at: Instant) -> Transition<Self> {
        let key = match key.code {
            _ if !(key.modifiers - KeyModifiers::SHIFT).is_empty() => ConfirmKey::Other,
            KeyCode::Char(c) => ConfirmKey::Char(c),
            KeyCode::Backspace => ConfirmKey::Backspace,
            KeyCode::Enter => ConfirmKey::Enter,
            _ => ConfirmKey::Other,
        };
        let set_decision_expected = |is_expected| DialogEvent::Effect(Effect::SetDecisionExpected(is_expected));
        match self.0.handle_key(key, at) {
            ConfirmationStep::Pending(confirmation) => {
                Transition::keep_open(Self(confirmation, self.1)).with_event(set_decision_expected(true))
            }
            ConfirmationStep::Cancelled(reason) => {
                Transition::close().with_info(reason).with_event(set_decision_expected(false))
            }
            ConfirmationStep::Confirmed(confirmed) => {
                Transition::close().with_info("Recording…").with_event(DialogEvent::StartTask(Task::Commit(confirmed)))
            }
        }
    }

    fn build_lines(&self, context: &Context) -> Vec<Line<'static>> {
        let (settings, width) = (&context.settings, get_content_area(context).width);
        let mut wrapped_text = WrappedText::new(width);
        for paragraph in
            self.1.get_or_init(|| self.0.request().format_effects(settings.has_connector, settings.sends_decisions))
        {
            wrapped_text.add_paragraph(paragraph, theme::BOLD);
        }
        wrapped_text.add_paragraph("", theme::PLAIN);
        let input_line =
            text_input::build_input_field("Type yes and press Enter: ", &self.0.input().into(), width, true);
        wrapped_text.lines.push(input_line);
        wrapped_text.lines
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let popup = Popup {
            title: self.0.request().title(),
            lines: self.build_lines(context),
            key_hints: &[("anything else", "cancels")],
            border_style: theme::WARNING,
        };
        popup.render(context, frame);
    }
}
