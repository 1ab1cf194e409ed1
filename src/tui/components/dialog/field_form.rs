//! A form with one field per row: choices, checkboxes and text.

use std::collections::BTreeSet;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::text::{Line, Span};
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use super::popup::{Popup, get_content_area};
use super::transition::{DialogEvent, Submission, Transition};
use crate::domain::text::{escape_control_chars, truncate_to_width};
use crate::tui::context::Context;
use crate::tui::widgets::{text_input, theme};

pub enum FieldValue {
    Choice { options: Vec<String>, index: usize },
    Checkbox(bool),
    Text(Input),
}

pub struct Field {
    pub label: String,
    pub value: FieldValue,
    pub is_visible: bool,
}

impl Field {
    pub fn new_choice(
        label: impl Into<String>,
        options: impl IntoIterator<Item = impl ToString>,
        index: usize,
    ) -> Self {
        let options = options.into_iter().map(|option| option.to_string()).collect();
        Self { label: label.into(), value: FieldValue::Choice { options, index }, is_visible: true }
    }

    pub fn new_checkbox(label: String, is_checked: bool) -> Self {
        Self { label, value: FieldValue::Checkbox(is_checked), is_visible: true }
    }

    pub fn new_text(label: &str) -> Self {
        Self { label: label.to_owned(), value: FieldValue::Text(Input::default()), is_visible: true }
    }

    /// Returns 0 unless the field is a choice.
    pub fn get_index(&self) -> usize {
        if let FieldValue::Choice { index, .. } = self.value { index } else { 0 }
    }

    pub fn is_checked(&self) -> bool {
        self.is_visible && matches!(self.value, FieldValue::Checkbox(true))
    }

    /// Returns the trimmed text of a visible text field.
    pub fn get_text(&self) -> &str {
        match &self.value {
            FieldValue::Text(input) if self.is_visible => input.value().trim(),
            _ => "",
        }
    }

    fn build_line(&self, is_focused: bool, width: u16) -> Line<'static> {
        let prefix = format!("{} {}", if is_focused { '▶' } else { ' ' }, escape_control_chars(&self.label));
        let (options, index) = match &self.value {
            FieldValue::Text(input) => {
                return text_input::build_input_field(&format!("{prefix} "), input, width, is_focused);
            }
            FieldValue::Checkbox(is_checked) => {
                let text = format!(
                    "{}     [{}] {}",
                    if is_focused { '▶' } else { ' ' },
                    if *is_checked { 'x' } else { ' ' },
                    self.label
                );
                return Line::raw(truncate_to_width(&text, width.into()));
            }
            FieldValue::Choice { options, index } => (options, *index),
        };
        let remaining_width = usize::from(width).saturating_sub(prefix.width() + 1);
        let selected_style = if is_focused { theme::SELECTED } else { theme::BOLD };
        let mut line = Line::from(Span::styled(prefix, theme::ACCENT.bold()));
        if options.iter().map(|option| option.width() + 3).sum::<usize>() > remaining_width {
            let text = format!("‹ {} ›", truncate_to_width(&options[index], remaining_width.saturating_sub(4)));
            line.extend([Span::raw(" "), Span::styled(text, selected_style)]);
            return line;
        }
        for (other_index, option) in options.iter().map(|option| escape_control_chars(option)).enumerate() {
            let span = if other_index == index {
                Span::styled(format!("•{option}"), selected_style)
            } else {
                Span::styled(format!(" {option}"), theme::DIM)
            };
            line.extend([Span::raw(" "), span]);
        }
        line
    }
}

/// What a form is for.
pub trait FormPurpose {
    /// Updates the fields that depend on others. It is called at the start and after each key.
    fn update_fields(&self, fields: &mut [Field]);

    fn build_submission(&self, context: &Context, fields: &[Field]) -> Result<Submission, String>;
}

pub struct FieldForm {
    title: String,
    fields: Vec<Field>,
    cursor: usize,
    purpose: Box<dyn FormPurpose>,
    first_drawn_at: Option<Instant>,
}

impl FieldForm {
    /// The first of `fields` must always be visible.
    pub fn new(title: String, mut fields: Vec<Field>, purpose: impl FormPurpose + 'static) -> Self {
        purpose.update_fields(&mut fields);
        Self { title, fields, cursor: 0, purpose: Box::new(purpose), first_drawn_at: None }
    }

    pub fn mark_drawn(&mut self, at: Instant) {
        self.first_drawn_at.get_or_insert(at);
    }

    fn list_visible_indexes(&self) -> Vec<usize> {
        (0..self.fields.len()).filter(|index| self.fields[*index].is_visible).collect()
    }

    /// Moves the cursor to the first text field, unless it is on one.
    fn focus_text_field(&mut self) -> Option<&mut Input> {
        let is_text = |index: &usize| matches!(self.fields[*index].value, FieldValue::Text(_));
        self.cursor = [self.cursor].into_iter().chain(self.list_visible_indexes()).find(is_text)?;
        if let FieldValue::Text(input) = &mut self.fields[self.cursor].value { Some(input) } else { None }
    }

    pub fn handle_key(mut self, context: &Context, key: KeyEvent, at: Instant) -> Transition<Self> {
        let is_backward = matches!(key.code, KeyCode::Up | KeyCode::BackTab | KeyCode::Left);
        let step_index = |index: usize, length: usize| (index + if is_backward { length - 1 } else { 1 }) % length;
        match (key.code, &mut self.fields[self.cursor].value) {
            (KeyCode::Esc, _) => return Transition::close().with_info("Cancelled. Nothing was done."),
            (KeyCode::Enter, _) => {
                let (submission, first_drawn_at) =
                    (self.purpose.build_submission(context, &self.fields), self.first_drawn_at);
                return Transition::submit_form(self, submission, first_drawn_at, at);
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::Tab | KeyCode::BackTab, _) => {
                let indexes = self.list_visible_indexes();
                self.cursor = indexes[step_index(indexes.partition_point(|index| *index < self.cursor), indexes.len())];
            }
            (KeyCode::Left | KeyCode::Right | KeyCode::Char(' '), FieldValue::Choice { options, index }) => {
                *index = step_index(*index, options.len())
            }
            (KeyCode::Left | KeyCode::Right | KeyCode::Char(' '), FieldValue::Checkbox(is_checked)) => {
                *is_checked = !*is_checked
            }
            _ => self.focus_text_field().into_iter().for_each(|input| text_input::apply_key_to_input(input, key)),
        }
        self.purpose.update_fields(&mut self.fields);
        Transition::keep_open(self)
    }

    pub fn handle_paste(mut self, text: &str) -> Transition<Self> {
        let error = self.focus_text_field().and_then(|input| text_input::paste_line(input, text).err());
        Transition::keep_open(self).with_event(error.map(DialogEvent::ShowError))
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let (content_area, indexes) = (get_content_area(context), self.list_visible_indexes());
        let height = content_area.height.saturating_sub((indexes.len() > content_area.height.into()).into());
        // The first rows stay in view for as long as the cursor is among them.
        let scroll_offset = (indexes.partition_point(|index| *index < self.cursor) + 1).saturating_sub(height.into());
        let visible_indexes = indexes.iter().skip(scroll_offset).take(height.into());
        let mut lines = Vec::from_iter(
            visible_indexes.map(|index| self.fields[*index].build_line(*index == self.cursor, content_area.width)),
        );
        if height < content_area.height {
            let hidden_count = indexes.len().saturating_sub(scroll_offset + usize::from(height));
            lines.push(Line::styled(
                if hidden_count > 0 { format!("  and {hidden_count} more") } else { String::new() },
                theme::DIM,
            ));
        }
        let field_hints = BTreeSet::from_iter(indexes.iter().map(|index| match self.fields[*index].value {
            FieldValue::Choice { .. } => (0, ("←→", "change")),
            FieldValue::Checkbox(_) => (1, ("space", "toggle")),
            FieldValue::Text(_) => (2, ("type", "the text")),
        }));
        let move_hint = (indexes.len() > 1).then_some(("↑↓", "move"));
        let key_hints = move_hint.into_iter().chain(field_hints.into_iter().map(|(_, hint)| hint));
        let key_hints = &Vec::from_iter(key_hints.chain([("enter", "continue"), ("esc", "cancel")]));
        Popup { title: &self.title, lines, key_hints, border_style: theme::ACCENT }.render(context, frame);
    }
}
