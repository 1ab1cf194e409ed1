//! Dispatches input and rendering to the open dialog.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;

use super::confirmation::ConfirmationDialog;
use super::decision_draft::DecisionDraft;
use super::field_form::FieldForm;
use super::form::Form;
use super::note_editor::NoteEditor;
use super::pager::Pager;
use super::prompt::Prompt;
use super::review::{ReviewDialog, ReviewStep};
use super::rule_editor::RuleEditor;
use super::transition::Transition;
use crate::gate::GateRequest;
use crate::tui::context::Context;

pub enum Dialog {
    Confirmation(ConfirmationDialog),
    Form(Form),
    FieldForm(FieldForm),
    Prompt(Prompt),
    NoteEditor(NoteEditor),
    RuleEditor(RuleEditor),
    Pager(Pager),
    Review(ReviewDialog),
}

impl Dialog {
    pub fn new_confirmation(request: GateRequest) -> Self {
        Self::Confirmation(ConfirmationDialog::new(request))
    }

    pub fn new_form(draft: DecisionDraft) -> Self {
        Self::Form(Form::new(draft))
    }

    pub fn as_prompt(&self) -> Option<&Prompt> {
        if let Self::Prompt(prompt) = self { Some(prompt) } else { None }
    }

    pub fn mark_drawn(&mut self, at: Instant) {
        match self {
            Self::Confirmation(confirmation) => confirmation.mark_drawn(at),
            Self::Form(form) => form.mark_drawn(at),
            Self::FieldForm(form) => form.mark_drawn(at),
            Self::Prompt(_) | Self::NoteEditor(_) | Self::RuleEditor(_) | Self::Pager(_) | Self::Review(_) => {}
        }
    }

    pub fn handle_key(self, context: &Context, key: KeyEvent, at: Instant) -> Transition<Self> {
        match self {
            Self::Confirmation(confirmation) => confirmation.handle_key(key, at).map(Self::Confirmation),
            Self::Form(form) => form.handle_key(key, at).map(Self::Form),
            Self::FieldForm(form) => form.handle_key(context, key, at).map(Self::FieldForm),
            Self::Prompt(prompt) => prompt.handle_key(context, key).map(Self::Prompt),
            Self::NoteEditor(editor) => editor.handle_key(key).map(Self::NoteEditor),
            Self::RuleEditor(editor) => editor.handle_key(key).map(Self::RuleEditor),
            Self::Pager(pager) => pager.handle_key(context, key).map(Self::Pager),
            Self::Review(review) => review.handle_key(context, key).map(|step| match step {
                ReviewStep::Reading(review) => Self::Review(review),
                ReviewStep::Opinion(form) => Self::FieldForm(form),
            }),
        }
    }

    /// Maps an Enter in the middle of a key burst to a key that does not submit the dialog.
    pub fn translate_burst_key(&self, key: KeyEvent) -> KeyEvent {
        match self {
            // Its letters are commands.
            Self::Review(_) => KeyCode::Esc.into(),
            _ if key.code != KeyCode::Enter => key,
            Self::Confirmation(_) => KeyCode::Esc.into(),
            Self::NoteEditor(_) => KeyEvent::new(KeyCode::Enter, KeyModifiers::ALT),
            Self::Form(_) | Self::FieldForm(_) | Self::Prompt(_) | Self::RuleEditor(_) | Self::Pager(_) => {
                KeyCode::Char(' ').into()
            }
        }
    }

    /// Inserts `text` into the dialog's text field. A paste cancels a confirmation.
    pub fn handle_paste(self, context: &Context, text: &str) -> Transition<Self> {
        match self {
            Self::Confirmation(_) => Transition::close().with_info("A paste cannot confirm. Nothing was done."),
            Self::Form(form) => form.handle_paste(text).map(Self::Form),
            Self::FieldForm(form) => form.handle_paste(text).map(Self::FieldForm),
            Self::Prompt(prompt) => prompt.handle_paste(context, text).map(Self::Prompt),
            Self::NoteEditor(editor) => editor.handle_paste(text).map(Self::NoteEditor),
            Self::RuleEditor(editor) => editor.handle_paste(text).map(Self::RuleEditor),
            Self::Pager(_) | Self::Review(_) => Transition::keep_open(self),
        }
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        match self {
            Self::Confirmation(confirmation) => confirmation.render(context, frame),
            Self::Form(form) => form.render(context, frame),
            Self::FieldForm(form) => form.render(context, frame),
            Self::Prompt(prompt) => prompt.render(context, frame),
            Self::NoteEditor(editor) => editor.render(context, frame),
            Self::RuleEditor(editor) => editor.render(context, frame),
            Self::Pager(pager) => pager.render(context, &[], frame),
            Self::Review(review) => review.render(context, frame),
        }
    }
}
