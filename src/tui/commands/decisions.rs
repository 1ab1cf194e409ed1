//! The commands that decide or undo several alerts. They first load the cases, and then open a dialog.

use super::outcome::CommandOutcome;
use crate::casework::Tab;
use crate::domain::ids::AlertId;
use crate::domain::roles::{Role, suggest_roles};
use crate::domain::text::format_count;
use crate::gate::{DecisionProposal, GateRequest, find_first_approval, find_undoable_decision};
use crate::pipeline::CaseView;
use crate::tui::components::dialog::{DecisionDraft, Dialog, build_role_form};
use crate::tui::components::workspace::Workspace;
use crate::tui::context::Context;
use crate::tui::message::{CaseSelection, LoadPurpose, Task};

/// Selects the marked alerts, or else the batch that waits for a second approval, or else the displayed group.
pub(super) fn start_bulk_decision(workspace: &mut Workspace) -> Result<CommandOutcome, String> {
    let marked_alerts = Vec::from_iter(workspace.queue_pane().get_marked_alerts().iter().cloned());
    let case = workspace.case_pane().get_displayed_case();
    let pending_batch_id = case.and_then(|case| find_first_approval(case)?.payload.batch_id);
    let task = match (pending_batch_id, case.and_then(|case| case.investigation.as_ref())) {
        _ if !marked_alerts.is_empty() => Task::LoadCases(CaseSelection::Alerts(marked_alerts), LoadPurpose::Marked),
        (Some(batch_id), _) => Task::LoadCases(CaseSelection::Batch(batch_id), LoadPurpose::Marked),
        (None, Some(investigation)) => {
            let alert_ids = investigation.iter_open_members().map(|member| member.alert_id.clone()).collect();
            let task = Task::LoadCases(CaseSelection::Alerts(alert_ids), LoadPurpose::Group(investigation.id));
            workspace.show_tab(Tab::Group);
            task
        }
        (None, None) => return Err("Mark some alerts first, or select one that is in a group.".to_owned()),
    };
    Ok(CommandOutcome::StartTask(task))
}

pub(super) fn start_undo(case: CaseView) -> Result<CommandOutcome, String> {
    match find_undoable_decision(&case.decisions).and_then(|decision| decision.payload.batch_id) {
        Some(batch_id) => Ok(CommandOutcome::StartTask(Task::LoadCases(
            CaseSelection::Batch(batch_id),
            LoadPurpose::UndoBatch(case.row.alert_id),
        ))),
        None => open_undo_dialog(vec![case]),
    }
}

/// Opens the confirmation directly if the form would offer no options.
fn open_undo_dialog(cases: Vec<CaseView>) -> Result<CommandOutcome, String> {
    let proposal = DecisionProposal::new_undo(&cases.iter().collect::<Vec<_>>(), &[])?;
    Ok(match DecisionDraft::new_undo(cases) {
        draft if draft.has_checkboxes() => CommandOutcome::open_form(draft),
        _ => CommandOutcome::open_confirmation(GateRequest::Decide(proposal)),
    })
}

/// Leaves out the alerts that have been decided again since the batch of `alert`.
fn open_batch_undo_dialog(mut cases: Vec<CaseView>, alert: &AlertId) -> Result<CommandOutcome, String> {
    let get_batch_id =
        |case: &CaseView| find_undoable_decision(&case.decisions).and_then(|decision| decision.payload.batch_id);
    cases.sort_by_key(|case| case.row.alert_id != *alert);
    let batch_id = cases.first().and_then(get_batch_id).ok_or("There is no decision to undo.")?;
    cases.retain(|case| get_batch_id(case) == Some(batch_id));
    if cases.len() == 1 {
        open_undo_dialog(cases)
    } else {
        Ok(CommandOutcome::open_form(DecisionDraft::new_batch_undo(cases)))
    }
}

fn is_claimed_by_other(context: &Context, case: &CaseView) -> bool {
    case.row.get_claim_holder(context.now).is_some_and(|holder| *holder != context.settings.current_user)
}

fn open_bulk_dialog(
    context: &Context,
    mut cases: Vec<CaseView>,
    subject: &str,
    is_marked: bool,
) -> Result<CommandOutcome, String> {
    let loaded_count = cases.len();
    cases.retain(|case| {
        case.revision.is_some()
            && !is_claimed_by_other(context, case)
            && (!case.row.is_closed() || find_first_approval(case).is_some())
    });
    if let Some(proposal) = DecisionProposal::new_second_approval(&Vec::from_iter(&cases)) {
        return Ok(CommandOutcome::open_confirmation(GateRequest::Decide(proposal?)));
    }
    cases.retain(|case| !case.row.is_closed());
    cases.first().ok_or("None of these alerts can be decided: they are closed, or claimed by someone else.")?;
    let omitted_text =
        (cases.len() < loaded_count).then(|| format!(" ({} closed or claimed left out)", loaded_count - cases.len()));
    let title = format!("Decide {}{subject}{}", format_count(cases.len(), "alert"), omitted_text.unwrap_or_default());
    let revisions = cases.iter().filter_map(|case| case.revision.as_ref());
    let roles = suggest_roles(&Vec::from_iter(
        revisions.map(|revision| (&revision.evidence.case, revision.assessment.pattern.as_deref())),
    ));
    // Marked alerts get one verdict, unless they are all in one group.
    let is_one_group =
        cases.iter().all(|case| case.row.investigation_id.is_some_and(|id| Some(id) == cases[0].row.investigation_id));
    Ok(match is_one_group && roles.contains(&Role::Mule) && roles.iter().any(|role| *role != Role::Mule) {
        true => CommandOutcome::OpenDialog(Dialog::FieldForm(build_role_form(title, cases, &roles))),
        false => CommandOutcome::open_form(DecisionDraft::new_bulk(cases, title, is_marked)?),
    })
}

/// Continues the command that started `Task::LoadCases`. A burst is dropped if `current_alert` has changed since.
pub fn resume_command(
    context: &Context,
    mut cases: Vec<CaseView>,
    load_purpose: LoadPurpose,
    current_alert: Option<&AlertId>,
) -> Result<CommandOutcome, String> {
    match load_purpose {
        LoadPurpose::Burst if cases.first().map(|case| &case.row.alert_id) != current_alert => Ok(CommandOutcome::Done),
        LoadPurpose::Burst => {
            // The gate gives the reason if it refuses the displayed alert.
            let is_omitted =
                |case: &CaseView| is_claimed_by_other(context, case) && Some(&case.row.alert_id) != current_alert;
            cases.retain(|case| case.revision.is_some() && !case.row.is_closed() && !is_omitted(case));
            DecisionDraft::new_override(cases).map(CommandOutcome::open_form)
        }
        LoadPurpose::Marked => open_bulk_dialog(context, cases, "", true),
        LoadPurpose::Group(id) => open_bulk_dialog(context, cases, &format!(" of {id}"), false),
        LoadPurpose::UndoBatch(alert) => open_batch_undo_dialog(cases, &alert),
        LoadPurpose::Reopen(id) if cases.iter().all(|case| case.row.last_decision == Some(id)) => {
            open_undo_dialog(cases)
        }
        LoadPurpose::Reopen(_) => {
            Err("The review is recorded, but the alert has been decided again, so it is not reopened.".to_owned())
        }
        LoadPurpose::Undo => {
            cases.retain(|case| {
                find_undoable_decision(&case.decisions)
                    .is_some_and(|decision| Some(decision.id) == case.row.last_decision)
            });
            cases.first().ok_or("There is no decision to undo.")?;
            open_undo_dialog(cases)
        }
    }
}
