//! The form dialog, which edits a `DecisionDraft`.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::decision_draft::DecisionDraft;
use super::popup::{Popup, get_content_area};
use super::transition::{DialogEvent, Transition};
use crate::domain::text::truncate_to_width;
use crate::tui::context::Context;
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::{text_input, theme};

pub struct Form {
    draft: DecisionDraft,
    /// Index of the focused checkbox; the number of checkboxes focuses the text field.
    cursor: usize,
    first_drawn_at: Option<Instant>,
}

impl Form {
    pub fn new(draft: DecisionDraft) -> Self {
        Self { draft, cursor: 0, first_drawn_at: None }
    }

    pub fn mark_drawn(&mut self, at: Instant) {
        self.first_drawn_at.get_or_insert(at);
    }

    pub fn handle_key(mut self, key: KeyEvent, at: Instant) -> Transition<Self> {
        match key.code {
            KeyCode::Esc => Transition::close().with_info("Cancelled. Nothing was done."),
            KeyCode::Enter => {
                let (submission, first_drawn_at) = (self.draft.build_submission(), self.first_drawn_at);
                Transition::submit_form(self, submission, first_drawn_at, at)
            }
            _ => {
                self.handle_editing_key(key);
                Transition::keep_open(self)
            }
        }
    }

    pub fn handle_paste(mut self, text: &str) -> Transition<Self> {
        let error = self.draft.text_field.as_mut().and_then(|(_, input)| text_input::paste_line(input, text).err());
        Transition::keep_open(self).with_event(error.map(DialogEvent::ShowError))
    }

    fn handle_editing_key(&mut self, key: KeyEvent) {
        let draft = &mut self.draft;
        let is_backward = matches!(key.code, KeyCode::Up | KeyCode::BackTab | KeyCode::Left);
        let step_index =
            |index: usize, length: usize| (index + if is_backward { length.max(1) - 1 } else { 1 }) % length.max(1);
        match (key.code, draft.has_checkboxes()) {
            (KeyCode::Up | KeyCode::Down | KeyCode::Tab | KeyCode::BackTab, true) => {
                self.cursor = step_index(self.cursor, draft.checkboxes.len() + usize::from(draft.text_field.is_some()));
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::Tab | KeyCode::BackTab, false)
            | (KeyCode::Left | KeyCode::Right, true) => {
                draft.select_choice(step_index(draft.choice_index, draft.choices.len()));
            }
            (KeyCode::Char(' '), _) if self.cursor < draft.checkboxes.len() => draft.toggle_checkbox(self.cursor),
            _ => {
                if let Some((_, input)) = &mut draft.text_field {
                    text_input::apply_key_to_input(input, key);
                    self.cursor = draft.checkboxes.len();
                }
            }
        }
    }

    fn build_lines(&self, content_area: Rect) -> Vec<Line<'static>> {
        let draft = &self.draft;
        let is_text_field_focused = self.cursor == draft.checkboxes.len();
        let (mut wrapped_text, width) = (WrappedText::new(content_area.width), usize::from(content_area.width));
        let choices =
            draft.choices.iter().enumerate().map(|(index, (_, item_label))| match index == draft.choice_index {
                true => Span::styled(truncate_to_width(&format!("(•) {item_label}"), width), theme::SELECTED),
                false => Span::raw(truncate_to_width(&format!("( ) {item_label}"), width)),
            });
        match draft.checkboxes.is_empty() {
            true => wrapped_text.lines.extend(choices.map(Line::from)),
            false if draft.choices.is_empty() => {}
            false => wrapped_text
                .lines
                .extend([choices.flat_map(|choice| [choice, Span::raw("  ")]).collect(), Line::default()]),
        }
        let height = content_area.height.saturating_sub(wrapped_text.lines.len() as u16 + 2);
        let scroll_offset = text::compute_scroll_offset(
            if is_text_field_focused { 0 } else { self.cursor },
            draft.checkboxes.len(),
            height,
        );
        for (index, (checkbox, item_label, is_checked)) in
            draft.checkboxes.iter().enumerate().skip(scroll_offset).take(height.into())
        {
            let cursor = if index == self.cursor { '▶' } else { ' ' };
            let check_symbol = if *is_checked && draft.is_checkbox_enabled(checkbox) { 'x' } else { ' ' };
            wrapped_text.lines.push(Line::styled(
                truncate_to_width(&format!("{cursor} [{check_symbol}] {item_label}"), width),
                if draft.is_checkbox_enabled(checkbox) { theme::PLAIN } else { theme::DIM },
            ));
        }
        if let Some((label, input)) = &draft.text_field {
            let hidden_count = draft.checkboxes.len().saturating_sub(scroll_offset + usize::from(height));
            wrapped_text.add_paragraph(
                &if hidden_count > 0 { format!("  and {hidden_count} more") } else { String::new() },
                theme::DIM,
            );
            wrapped_text.lines.push(text_input::build_input_field(
                &format!("{label}: "),
                input,
                content_area.width,
                is_text_field_focused,
            ));
        }
        wrapped_text.lines
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let key_hints: &[_] = match (self.draft.choices.is_empty(), self.draft.checkboxes.is_empty()) {
            (_, true) => &[("↑↓", "choose"), ("enter", "continue"), ("esc", "cancel")],
            (true, _) => &[("↑↓", "move"), ("space", "toggle"), ("enter", "continue"), ("esc", "cancel")],
            _ if self.draft.text_field.is_none() => {
                &[("←→", "which"), ("↑↓", "move"), ("space", "toggle"), ("enter", "continue"), ("esc", "cancel")]
            }
            _ => &[
                ("←→", "verdict"),
                ("↑↓", "move"),
                ("space", "toggle"),
                ("type", "the reason"),
                ("enter", "continue"),
                ("esc", "cancel"),
            ],
        };
        let lines = self.build_lines(get_content_area(context));
        Popup { title: &self.draft.title, lines, key_hints, border_style: theme::ACCENT }.render(context, frame);
    }
}
