//! What the console must do after a command.

use crate::casework::CaseCommand;
use crate::domain::ids::AlertId;
use crate::gate::GateRequest;
use crate::tui::components::dialog::{DecisionDraft, Dialog, Prompt, PromptPurpose};
use crate::tui::message::{Effect, ExitReason, Task};

pub enum CommandOutcome {
    Done,
    ShowInfo(&'static str),
    OpenDialog(Dialog),
    StartTask(Task),
    Effect(Effect),
    Exit(ExitReason),
}

impl CommandOutcome {
    pub(super) fn open_prompt(purpose: PromptPurpose, initial_text: &str) -> Self {
        Self::OpenDialog(Dialog::Prompt(Prompt::new(purpose, initial_text)))
    }

    pub(super) fn open_form(draft: DecisionDraft) -> Self {
        Self::OpenDialog(Dialog::new_form(draft))
    }

    pub(super) fn open_confirmation(request: GateRequest) -> Self {
        Self::OpenDialog(Dialog::new_confirmation(request))
    }

    pub(super) fn start_case_command(alert: AlertId, command: CaseCommand) -> Self {
        Self::StartTask(Task::CaseCommand(alert, command))
    }
}
