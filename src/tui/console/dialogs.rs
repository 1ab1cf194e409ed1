//! Opens dialogs, and acts on the events that they return.

use std::time::Instant;

use crossterm::event::KeyEvent;

use super::Console;
use crate::casework::Route;
use crate::pipeline::worker::WorkerCommand;
use crate::tui::components::dialog::{Dialog, DialogEvent, Transition};
use crate::tui::context::Context;
use crate::tui::message::Effect;

impl Console {
    pub(super) fn open_dialog(&mut self, dialog: Dialog) {
        self.effects.extend(match &dialog {
            Dialog::Confirmation(_) => Some(Effect::SetDecisionExpected(true)),
            Dialog::RuleEditor(editor) => Some(editor.build_backtest_effect()),
            Dialog::NoteEditor(editor) => editor.build_draft_effect(),
            _ => None,
        });
        self.dialog = Some(dialog);
        self.cancel_oversized_confirmation();
    }

    pub(super) fn cancel_oversized_confirmation(&mut self) {
        if matches!(&self.dialog, Some(Dialog::Confirmation(confirmation)) if !confirmation.fits_screen(&self.context))
        {
            self.dialog = None;
            self.status_line.show_error("Too small to confirm: the whole text must fit. Nothing was done.");
        }
    }

    pub(super) fn handle_dialog_key(&mut self, key: KeyEvent, at: Instant) {
        self.status_line.clear_messages();
        self.update_dialog(|dialog, context| dialog.handle_key(context, key, at));
    }

    /// Passes the open dialog, if any, to `update` and acts on the events that it returns.
    pub(super) fn update_dialog(&mut self, update: impl FnOnce(Dialog, &Context) -> Transition<Dialog>) {
        let Some(transition) = self.dialog.take().map(|dialog| update(dialog, &self.context)) else { return };
        self.dialog = transition.dialog;
        let is_continued =
            |event: &DialogEvent| matches!(event, DialogEvent::OpenConfirmation(_) | DialogEvent::StartTask(_));
        let is_reopening_cancelled =
            self.is_reopening && self.dialog.is_none() && !transition.events.iter().any(is_continued);
        for event in transition.events {
            match event {
                DialogEvent::ShowInfo(_) if is_reopening_cancelled => {
                    self.status_line.show_info("Your disagreement is recorded. The alert stays closed.");
                }
                DialogEvent::ShowInfo(text) => self.status_line.show_info(text),
                DialogEvent::ShowError(text) => self.status_line.show_error(text),
                DialogEvent::StartTask(task) => self.start_task(task),
                DialogEvent::Effect(effect) => self.effects.push(effect),
                DialogEvent::OpenConfirmation(request) => self.open_dialog(Dialog::new_confirmation(request)),
                DialogEvent::RunCommand(command) => self.dispatch_command(command),
                DialogEvent::SetQueueFilter(text, filter) => self.workspace.set_queue_filter(text, filter),
                DialogEvent::SetAuditFilter(text) => self.workspace.set_audit_filter(text),
                DialogEvent::Search(query) => self.workspace.push_route(Route::Search(query)),
                DialogEvent::Ask { alert, question } => {
                    self.workspace.show_pending_question(alert.clone());
                    self.effects.push(Effect::WorkerCommand(WorkerCommand::Ask { alert_id: alert, question }));
                }
            }
        }
    }

    pub(super) fn handle_editor_closed(&mut self, edit_result: Result<String, String>) {
        match (edit_result, &mut self.dialog) {
            (Ok(text), Some(Dialog::NoteEditor(editor))) => editor.set_text(&text),
            (Err(error), _) => self.status_line.show_error(error),
            _ => {}
        }
        self.save_draft();
    }

    pub(super) fn save_draft(&mut self) {
        if let Some(Dialog::NoteEditor(editor)) = &mut self.dialog
            && let Some(task) = editor.take_draft_task()
        {
            self.start_task(task);
        }
    }
}
