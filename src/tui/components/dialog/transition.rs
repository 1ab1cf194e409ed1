//! What a dialog returns to its parent after an input.

use std::time::Instant;

use crate::domain::filter::QueueFilter;
use crate::domain::ids::AlertId;
use crate::gate::GateRequest;
use crate::tui::keymap::Command;
use crate::tui::message::{Effect, Task};

pub enum DialogEvent {
    ShowInfo(String),
    ShowError(String),
    StartTask(Task),
    Effect(Effect),
    OpenConfirmation(GateRequest),
    RunCommand(Command),
    SetQueueFilter(String, QueueFilter),
    SetAuditFilter(String),
    Search(String),
    Ask { alert: AlertId, question: String },
}

/// The result of submitting a form.
pub enum Submission {
    Confirm(GateRequest),
    StartTask(Task),
}

#[must_use]
pub struct Transition<D> {
    /// `None` if the dialog has closed.
    pub dialog: Option<D>,
    pub events: Vec<DialogEvent>,
}

impl<D> Transition<D> {
    pub fn keep_open(dialog: D) -> Self {
        Self { dialog: Some(dialog), events: Vec::new() }
    }

    pub fn close() -> Self {
        Self { dialog: None, events: Vec::new() }
    }

    /// Closes a form on a valid `submission`. Accidental input can open a form and submit it, so a task is not started
    /// by an Enter that was read, at `at`, before the form was first drawn.
    pub fn submit_form(
        form: D,
        submission: Result<Submission, String>,
        first_drawn_at: Option<Instant>,
        at: Instant,
    ) -> Self {
        match submission {
            Ok(Submission::Confirm(request)) => Self::close().with_event(DialogEvent::OpenConfirmation(request)),
            Ok(Submission::StartTask(_)) if first_drawn_at.is_none_or(|drawn_at| at < drawn_at) => {
                Self::keep_open(form)
            }
            Ok(Submission::StartTask(task)) => Self::close().with_event(DialogEvent::StartTask(task)),
            Err(error) => Self::keep_open(form).with_event(DialogEvent::ShowError(error)),
        }
    }

    pub fn with_event(mut self, event: impl Into<Option<DialogEvent>>) -> Self {
        self.events.extend(event.into());
        self
    }

    pub fn with_info(self, text: impl Into<String>) -> Self {
        self.with_event(DialogEvent::ShowInfo(text.into()))
    }

    pub fn map<T>(self, convert: impl FnOnce(D) -> T) -> Transition<T> {
        Transition { dialog: self.dialog.map(convert), events: self.events }
    }
}
