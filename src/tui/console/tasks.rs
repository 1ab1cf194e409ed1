//! Starts background tasks, and acts on their outcomes.

use super::Console;
use crate::casework::{Route, Tab};
use crate::domain::lists::ListChange;
use crate::gate::GateRequest;
use crate::tui::commands;
use crate::tui::components::dialog::{Dialog, ReviewDialog, build_list_form, build_sample_form};
use crate::tui::message::{Effect, LoadPurpose, Task, TaskOutcome};

impl Console {
    pub(super) fn start_task(&mut self, task: Task) {
        self.running_task_count += 1;
        self.effects.push(Effect::Task(Box::new(task)));
    }

    pub(super) fn handle_task_finished(&mut self, outcome: Result<TaskOutcome, String>) {
        self.running_task_count -= 1;
        self.workspace.invalidate_data();
        match outcome {
            Ok(TaskOutcome::Receipt(receipt)) => {
                self.workspace.handle_receipt(&receipt);
                if !receipt.message.is_empty() {
                    self.status_line.show_info(receipt.message);
                }
            }
            Ok(TaskOutcome::Raised(alert)) => {
                self.status_line.show_info(format!("{alert} raised."));
                self.workspace.push_route(Route::Tab(alert, Tab::Case));
            }
            Ok(TaskOutcome::Matches(alerts)) => self.workspace.set_marked_alerts(alerts),
            Ok(TaskOutcome::Regrouped(message)) => {
                self.workspace.set_marked_alerts(Vec::new());
                self.status_line.show_info(message);
            }
            Ok(TaskOutcome::Review { message, next }) => {
                let sample_form = (message.is_none()).then(|| Dialog::FieldForm(build_sample_form()));
                message.into_iter().for_each(|message| self.status_line.show_info(message));
                let dialog = next.map(|review| Dialog::Review(ReviewDialog::new(review))).or(sample_form);
                self.dialog = self.dialog.take().or(dialog);
            }
            Ok(_) if self.dialog.is_some() => {}
            Ok(TaskOutcome::ListEntries(entities, entries)) => {
                self.open_dialog(Dialog::FieldForm(build_list_form(entities, entries)))
            }
            Ok(TaskOutcome::ListProposals(entries)) if entries.is_empty() => {}
            Ok(TaskOutcome::ListProposals(entries)) => {
                let changes = entries.into_iter().map(ListChange::Add).collect();
                self.open_dialog(Dialog::new_confirmation(GateRequest::ChangeLists { changes, is_import: true }));
            }
            Ok(TaskOutcome::Cases(cases, load_purpose)) => {
                let is_reopening = matches!(load_purpose, LoadPurpose::Reopen(_));
                let current_alert = self.workspace.case_pane().get_current_alert();
                self.apply_command_outcome(commands::resume_command(&self.context, cases, load_purpose, current_alert));
                self.is_reopening = is_reopening && self.dialog.is_some();
            }
            Err(error) => {
                // Discard buffered input, which assumed that the task would succeed.
                self.input_buffer.clear();
                self.status_line.show_error(error);
            }
        }
    }
}
