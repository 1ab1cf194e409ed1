//! The note editor. Unsent text is saved as a draft.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::text::Line;
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::popup::{Popup, get_content_area};
use super::transition::{DialogEvent, Transition};
use crate::casework::{CaseCommand, EvidenceFigures, InvestigationCommand, MAX_NOTE_BYTES, MODEL_DRAFT_MARK};
use crate::domain::ids::AlertId;
use crate::domain::investigation::InvestigationId;
use crate::domain::text::join;
use crate::pipeline::worker::WorkerCommand;
use crate::tui::context::Context;
use crate::tui::message::{Effect, Task};
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::{text_input, theme};

const MAX_FOOTER_LINES: usize = 3;

pub struct NoteEditor {
    alert: AlertId,
    input: Input,
    /// The draft as last saved to the database.
    saved_draft: String,
    evidence_figures: EvidenceFigures,
    is_awaiting_model: bool,
    /// Set if the note is for all alerts of this group.
    investigation_id: Option<InvestigationId>,
}

impl NoteEditor {
    pub fn new(alert: AlertId, draft: &str, evidence_figures: EvidenceFigures, is_awaiting_model: bool) -> Self {
        Self {
            alert,
            input: draft.into(),
            saved_draft: draft.to_owned(),
            evidence_figures,
            is_awaiting_model,
            investigation_id: None,
        }
    }

    pub fn with_investigation(self, investigation_id: Option<InvestigationId>) -> Self {
        Self { investigation_id, ..self }
    }

    pub fn build_draft_effect(&self) -> Option<Effect> {
        self.is_awaiting_model.then(|| Effect::WorkerCommand(WorkerCommand::DraftNote(self.alert.clone())))
    }

    /// Appends the model's draft for `alert`, if this editor is waiting for it.
    pub fn handle_model_draft(mut self, alert: &AlertId, result: Result<String, String>) -> Transition<Self> {
        if *alert != self.alert || !std::mem::take(&mut self.is_awaiting_model) {
            return Transition::keep_open(self);
        }
        let typed_text = self.input.value().trim_end();
        let text = result.map(|draft| format!("{typed_text}\n{MODEL_DRAFT_MARK} {draft}").trim_start().to_owned());
        let error = text.map(|text| self.set_text(&text)).err();
        Transition::keep_open(self).with_event(error.map(|error| DialogEvent::ShowError(format!("No draft: {error}."))))
    }

    pub fn set_text(&mut self, text: &str) {
        self.input = text.trim_end().into();
    }

    /// Marks the text as saved and returns the task that saves it, or `None` if it is unchanged.
    pub fn take_draft_task(&mut self) -> Option<Task> {
        (self.saved_draft != self.input.value()).then(|| {
            self.saved_draft = self.input.value().to_owned();
            Task::CaseCommand(self.alert.clone(), CaseCommand::Draft(self.saved_draft.clone()))
        })
    }

    pub fn handle_key(mut self, key: KeyEvent) -> Transition<Self> {
        let is_blank = self.input.value().trim().is_empty();
        let cancel_event =
            self.is_awaiting_model.then_some(DialogEvent::Effect(Effect::WorkerCommand(WorkerCommand::Cancel)));
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) if !is_blank => {
                let command = match (self.investigation_id, self.input.value().to_owned()) {
                    (Some(_), text) => CaseCommand::Investigation(InvestigationCommand::Note(text)),
                    (None, text) => CaseCommand::Note(text),
                };
                let task = Task::CaseCommand(self.alert, command);
                return Transition::close().with_event(cancel_event).with_event(DialogEvent::StartTask(task));
            }
            (KeyCode::Esc, _) | (KeyCode::Enter, KeyModifiers::NONE) => {
                return Transition::close()
                    .with_event(cancel_event)
                    .with_event(self.take_draft_task().map(DialogEvent::StartTask))
                    .with_info(if is_blank { "No note was added." } else { "Kept as a draft." });
            }
            (KeyCode::Char('e'), KeyModifiers::CONTROL) => {
                let effect = Effect::OpenEditor(self.input.value().to_owned());
                return Transition::keep_open(self).with_event(DialogEvent::Effect(effect));
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                _ = self.input.handle(InputRequest::InsertChar('\n'))
            }
            _ => _ = self.input.handle_event(&Event::Key(key)),
        }
        Transition::keep_open(self)
    }

    pub fn handle_paste(mut self, text: &str) -> Transition<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let error = text_input::paste_text(&mut self.input, &text, MAX_NOTE_BYTES).err();
        Transition::keep_open(self).with_event(error.map(DialogEvent::ShowError))
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let content_area = get_content_area(context);
        let (value, mut footer) = (self.input.value(), WrappedText::new(content_area.width));
        let unsupported = self.evidence_figures.find_unsupported(value);
        if self.is_awaiting_model {
            footer.add_paragraph(&format!("{} the model is drafting", text::get_spinner_char(context.now)), theme::DIM);
        } else if value.contains(MODEL_DRAFT_MARK) {
            footer.add_paragraph("The model's words may be wrong. Check each claim before you save.", theme::MODEL);
        }
        if !unsupported.is_empty() {
            let figures = join(unsupported.iter().map(|range| &value[range.clone()]), ", ");
            footer.add_paragraph(&format!("Not in the evidence: {figures}"), theme::WARNING);
        }
        footer.lines.truncate(MAX_FOOTER_LINES);
        let (mut lines, cursor) =
            text_input::build_highlighted_lines(&self.input, content_area.width.into(), true, &unsupported);
        let height = content_area.height.saturating_sub(footer.lines.len() as u16);
        lines.drain(..text::compute_scroll_offset(cursor, lines.len(), height));
        lines.resize(lines.len().max(4).min(height.into()), Line::default());
        lines.extend(footer.lines);
        let key_hints = &[("enter", "save"), ("ctrl-j", "new line"), ("ctrl-e", "$EDITOR"), ("esc", "keep as draft")];
        let title = &self
            .investigation_id
            .map_or_else(|| format!("Note on {}", self.alert), |id| format!("Shared note on {id}"));
        Popup { title, lines, key_hints, border_style: theme::ACCENT }.render(context, frame);
    }
}
