//! The commands on groups, dossiers and lists.

use super::outcome::CommandOutcome;
use crate::casework::{CaseCommand, DossierFiles, InvestigationCommand, Link, Route, Tab};
use crate::domain::ids::AlertId;
use crate::pipeline::CaseView;
use crate::tui::components::dialog::PromptPurpose;
use crate::tui::components::workspace::Workspace;
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::message::Task;

/// Returns `None` if `command` does not apply to the group of the displayed `case`.
pub(super) fn resolve_group_command(
    context: &Context,
    workspace: &Workspace,
    command: Command,
    case: &CaseView,
) -> Option<Result<CommandOutcome, String>> {
    let (alert, is_group_tab) = (&case.row.alert_id, workspace.case_pane().get_current_tab() == Some(Tab::Group));
    let marked_alerts: Vec<AlertId> = workspace.queue_pane().get_marked_alerts().iter().cloned().collect();
    let group_command = match (command, &case.investigation) {
        (Command::Dossier, investigation) => {
            let subject =
                investigation.as_ref().map_or_else(|| alert.to_string(), |investigation| investigation.id.to_string());
            let name = DossierFiles::format_default_name(&subject, context.now);
            return Some(Ok(CommandOutcome::open_prompt(PromptPurpose::Dossier(alert.clone()), &name)));
        }
        (Command::Assign, Some(investigation)) if investigation.is_accepted || is_group_tab => {
            return Some(Ok(CommandOutcome::open_prompt(
                PromptPurpose::AssignGroup(alert.clone(), investigation.id),
                "",
            )));
        }
        (Command::Merge, _) if marked_alerts.iter().all(|marked_alert| marked_alert == alert) => {
            return Some(Err(format!(
                "Mark the alerts to add first, with {}.",
                context.settings.keymap.get_key_label(Command::Mark)
            )));
        }
        (Command::Merge, _) => InvestigationCommand::Merge(marked_alerts),
        (Command::Accept | Command::Split, None) => return Some(Err(format!("{alert} is in no group."))),
        (Command::Accept, _) => InvestigationCommand::Accept,
        (Command::Split, _) if marked_alerts.is_empty() => {
            InvestigationCommand::Split(Vec::from_iter(workspace.get_alert_at_cursor().cloned()))
        }
        (Command::Split, _) => InvestigationCommand::Split(marked_alerts),
        _ => return None,
    };
    Some(Ok(CommandOutcome::start_case_command(alert.clone(), CaseCommand::Investigation(group_command))))
}

/// Offers the entity under the cursor, the one that is displayed, and those of the case.
pub(super) fn start_list_change(workspace: &Workspace) -> Result<CommandOutcome, String> {
    let case_pane = workspace.case_pane();
    let route_link = if let Some(Route::Link(link)) = case_pane.get_current_route() { Some(link) } else { None };
    let linked_entities =
        workspace.get_link_at_cursor().into_iter().chain(route_link).filter_map(Link::to_named_entity);
    let mut entities = Vec::new();
    for entity in
        linked_entities.chain(case_pane.get_displayed_case().into_iter().flat_map(|case| case.entities.iter().cloned()))
    {
        if !entities.contains(&entity) {
            entities.push(entity);
        }
    }
    entities.first().ok_or("Go to a case, a customer, a payee, a card or a device first.")?;
    Ok(CommandOutcome::StartTask(Task::LoadListEntries(entities)))
}
