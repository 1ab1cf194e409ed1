//! Dispatches a command, and handles those that navigate or apply to one case.

use ratatui::layout::Rect;

use super::decisions::{start_bulk_decision, start_undo};
use super::investigation::{resolve_group_command, start_list_change};
use super::outcome::CommandOutcome;
use crate::casework::{CaseCommand, EvidenceFigures, Link, Route, Tab, case_presenter};
use crate::domain::decision::Action;
use crate::domain::ids::AlertId;
use crate::domain::investigation::Member;
use crate::domain::text::{escape_control_chars, join};
use crate::gate::{DecisionProposal, GateRequest};
use crate::pipeline::CaseView;
use crate::pipeline::worker::WorkerCommand;
use crate::tui::components::dialog::{
    DecisionDraft, Dialog, NoteEditor, Pager, PromptPurpose, RuleEditor, build_call_form,
};
use crate::tui::components::movement::Movement;
use crate::tui::components::workspace::{Pane, Workspace};
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::message::{CaseSelection, Effect, ExitReason, LoadPurpose, Task};

pub struct CommandHandler<'a> {
    pub context: &'a Context,
    pub workspace: &'a mut Workspace,
    pub workspace_area: Rect,
    pub has_database_error: bool,
    pub is_database_empty: bool,
}

impl CommandHandler<'_> {
    /// An error is the message that tells the user why `command` is not available.
    pub fn run_command(self, command: Command) -> Result<CommandOutcome, String> {
        let Self { context, workspace, workspace_area, .. } = self;
        match command {
            _ if (command.is_write() || command == Command::PlainFilter) && context.settings.is_read_only => {
                return Err("This console is read-only.".to_owned());
            }
            _ if command.is_write() && self.has_database_error => {
                return Err("Changes are disabled while the desk cannot be read.".to_owned());
            }
            _ if let Some(movement) = Movement::from_command(command) => {
                workspace.move_cursor(context, movement, workspace_area)
            }
            Command::Pane => workspace.cycle_focus(1),
            Command::PreviousPane => workspace.cycle_focus(-1),
            Command::Tab => workspace.cycle_tab(1),
            Command::PreviousTab => workspace.cycle_tab(-1),
            Command::View => workspace.cycle_view(1),
            Command::PreviousView => workspace.cycle_view(-1),
            Command::Sort => {
                if !workspace.cycle_sort() {
                    return Ok(CommandOutcome::ShowInfo("Closed alerts are listed latest first."));
                }
            }
            Command::Back => workspace.navigate_back(),
            Command::Follow => workspace.toggle_audit_follow(),
            Command::Log => workspace.toggle_audit_scope(),
            Command::Group => workspace.show_tab(Tab::Group),
            Command::Money => workspace.show_tab(Tab::Money),
            Command::AuditSize => workspace.toggle_audit_size(context),
            Command::Fold => workspace.toggle_fold()?,
            Command::Mark => workspace.toggle_mark(context, workspace_area)?,
            Command::MarkAll if workspace.queue_pane().get_marked_alerts().is_empty() => {
                return Ok(CommandOutcome::StartTask(Task::ListMatches(workspace.queue_pane().build_request().query)));
            }
            Command::MarkAll => workspace.set_marked_alerts(Vec::new()),
            Command::Lists => {
                workspace.push_route(Route::Lists);
                if workspace.queue_pane().get_data().list_proposal_count > 0 && !context.settings.is_read_only {
                    return Ok(CommandOutcome::StartTask(Task::LoadListProposals));
                }
            }
            Command::DecideMany => return start_bulk_decision(workspace),
            Command::Open => return Ok(open_selection(context, workspace)),
            Command::Filter => return Ok(open_filter_prompt(workspace)),
            Command::PlainFilter => {
                workspace.focus_pane(Pane::Queue);
                return Ok(CommandOutcome::open_prompt(PromptPurpose::PlainFilter, ""));
            }
            Command::Import if self.is_database_empty => return Ok(CommandOutcome::Exit(ExitReason::Import)),
            Command::Demo if self.is_database_empty => return Ok(CommandOutcome::Exit(ExitReason::Demo)),
            _ => return resolve_command(context, workspace, command),
        }
        Ok(CommandOutcome::Done)
    }
}

fn open_selection(context: &Context, workspace: &mut Workspace) -> CommandOutcome {
    match workspace.get_focused_pane() {
        _ if let Some(link) = workspace.get_link_to_open() => workspace.push_route(Route::Link(link)),
        Pane::Queue if workspace.queue_pane().get_folded_group().is_some() => _ = workspace.toggle_fold(),
        Pane::Queue => workspace.focus_pane(Pane::Case),
        Pane::Audit if let Some(event) = workspace.audit_pane().get_selected_event() => {
            return CommandOutcome::OpenDialog(Dialog::Pager(Pager::from_event(event, &context.settings.time_zone)));
        }
        Pane::Case | Pane::Audit => {}
    }
    CommandOutcome::Done
}

fn open_filter_prompt(workspace: &mut Workspace) -> CommandOutcome {
    if workspace.get_focused_pane() == Pane::Audit {
        return CommandOutcome::open_prompt(PromptPurpose::AuditFilter, workspace.audit_pane().get_filter_text());
    }
    workspace.focus_pane(Pane::Queue);
    CommandOutcome::open_prompt(PromptPurpose::QueueFilter, workspace.queue_pane().get_filter_text())
}

/// Returns the outcome of a command that leaves `workspace` unchanged.
fn resolve_command(context: &Context, workspace: &Workspace, command: Command) -> Result<CommandOutcome, String> {
    let case_pane = workspace.case_pane();
    Ok(match command {
        Command::Find => CommandOutcome::open_prompt(PromptPurpose::Find, ""),
        Command::Palette => CommandOutcome::open_prompt(PromptPurpose::Palette(0), ""),
        Command::Help => CommandOutcome::OpenDialog(Dialog::Pager(Pager::new_help(&context.settings.keymap))),
        Command::Quit => CommandOutcome::Exit(ExitReason::Quit),
        Command::Import => return Err("`triagedesk import FILE` imports a file.".to_owned()),
        Command::Demo => return Err("`triagedesk demo` opens the demo.".to_owned()),
        Command::Cancel if case_pane.has_pending_question() => {
            CommandOutcome::Effect(Effect::WorkerCommand(WorkerCommand::Cancel))
        }
        Command::Cancel => return Err("No question is running.".to_owned()),
        Command::Raise => {
            let (customer, txn_id) = match (workspace.get_active_link(), case_pane.get_current_case()) {
                (Some(Link::Payment(txn_id, customer)), _) => (customer.clone(), Some(txn_id.clone())),
                (Some(Link::Customer(customer) | Link::Card(_, customer) | Link::Trace(customer, _)), _) => {
                    (customer.clone(), None)
                }
                (None, Some(case)) => (case.row.customer_id.clone(), None),
                _ => return Err("Go to a customer or a payment first.".to_owned()),
            };
            CommandOutcome::open_prompt(PromptPurpose::Raise(customer, txn_id), "")
        }
        Command::Undo if workspace.should_undo_last_decision() => CommandOutcome::StartTask(Task::LoadCases(
            CaseSelection::Alerts(workspace.get_last_decided_alerts().to_vec()),
            LoadPurpose::Undo,
        )),
        Command::Review => CommandOutcome::StartTask(Task::LoadReview(0)),
        Command::List => start_list_change(workspace)?,
        Command::CopyId => {
            let id = workspace.get_active_link().map(Link::id).or(case_pane.get_current_alert().map(AlertId::as_str));
            let id = id.ok_or("There is nothing to copy.")?;
            CommandOutcome::Effect(Effect::Copy { label: id.to_owned(), text: escape_control_chars(id).into_owned() })
        }
        _ => {
            let case = case_pane.get_displayed_case().ok_or("This command requires a displayed alert.")?;
            match resolve_group_command(context, workspace, command, case) {
                Some(outcome) => outcome?,
                None => resolve_case_command(context, command, case.clone(), workspace)?,
            }
        }
    })
}

/// Returns the outcome of a command that applies to the displayed `case`.
fn resolve_case_command(
    context: &Context,
    command: Command,
    case: CaseView,
    workspace: &Workspace,
) -> Result<CommandOutcome, String> {
    let (settings, alert) = (&context.settings, case.row.alert_id.clone());
    let other_holder =
        case.row.get_claim_holder(context.now).filter(|holder| **holder != settings.current_user).cloned();
    let requires_open_alert = matches!(
        command,
        Command::Burst | Command::Snooze | Command::Claim | Command::Assign | Command::Escalate | Command::Rerun
    );
    let get_key_label = |command| settings.keymap.get_key_label(command);
    Ok(match command {
        _ if requires_open_alert && case.row.is_closed() => {
            return Err(format!("{alert} is closed; {} undoes that.", get_key_label(Command::Undo)));
        }
        _ if let Some(holder) = other_holder.as_ref().filter(|_| command.is_decision()) => {
            return Err(format!("{holder} has claimed {alert}; {} takes it over.", get_key_label(Command::Claim)));
        }
        Command::Approve => {
            CommandOutcome::open_confirmation(GateRequest::Decide(DecisionProposal::new_approval(&case)?))
        }
        Command::Decline => CommandOutcome::open_form(DecisionDraft::new_decline(case, &settings.decline_reasons)?),
        Command::Override => CommandOutcome::open_form(DecisionDraft::new_override(vec![case])?),
        Command::Burst if case.burst_alert_ids.is_empty() => {
            return Err("No other alert is open on this customer or card.".to_owned());
        }
        Command::Burst => CommandOutcome::StartTask(Task::LoadCases(
            CaseSelection::Alerts([alert].into_iter().chain(case.burst_alert_ids).collect()),
            LoadPurpose::Burst,
        )),
        Command::Undo => start_undo(case)?,
        Command::Send if !settings.has_connector => {
            return Err(format!(
                "There is no connector. Once you have acted yourself, {} records that.",
                get_key_label(Command::Done)
            ));
        }
        Command::Send => {
            let held_actions: Vec<Action> = case.actions.into_iter().filter(Action::needs_confirmation).collect();
            held_actions.first().ok_or("No action of this alert is held.")?;
            CommandOutcome::open_confirmation(GateRequest::Send(held_actions))
        }
        Command::Done => CommandOutcome::open_form(DecisionDraft::new_manual_completion(case)?),
        Command::Ask | Command::DraftRule | Command::DraftNote if case.revision.is_none() => {
            return Err(format!("{alert}: {}", case.row.get_missing_revision_text()));
        }
        Command::Ask => CommandOutcome::open_prompt(PromptPurpose::Ask(alert), ""),
        Command::DraftRule => {
            CommandOutcome::OpenDialog(Dialog::RuleEditor(RuleEditor::new(alert, &case.explanation.rule_draft)))
        }
        Command::Note | Command::DraftNote => {
            let figures =
                EvidenceFigures::new(&case_presenter::format_evidence_text(&case, &settings.time_zone, context.now));
            let case_pane = workspace.case_pane();
            let editor = NoteEditor::new(alert, case_pane.get_draft(), figures, command == Command::DraftNote)
                .with_investigation(
                    case.row.investigation_id.filter(|_| case_pane.get_current_tab() == Some(Tab::Group)),
                );
            CommandOutcome::OpenDialog(Dialog::NoteEditor(editor))
        }
        Command::Snooze if case.row.snoozed_until.is_some() => {
            CommandOutcome::start_case_command(alert, CaseCommand::Snooze(None))
        }
        Command::Snooze => CommandOutcome::open_prompt(PromptPurpose::Snooze(alert), ""),
        Command::Claim if let Some(holder) = other_holder => {
            CommandOutcome::open_prompt(PromptPurpose::TakeOver(alert, holder), "")
        }
        Command::Claim => CommandOutcome::start_case_command(alert, CaseCommand::Claim { from: None }),
        Command::Assign | Command::Escalate => {
            CommandOutcome::open_prompt(PromptPurpose::Assign { alert, escalate: command == Command::Escalate }, "")
        }
        Command::Call => {
            let is_selected =
                |member: &&Member| workspace.get_link_at_cursor() == Some(&Link::Alert(member.alert_id.clone()));
            let form = match case.investigation.iter().flat_map(|group| &group.members).find(is_selected) {
                Some(member) => build_call_form(&member.alert_id, &member.customer_id),
                None => build_call_form(&alert, &case.row.customer_id),
            };
            CommandOutcome::OpenDialog(Dialog::FieldForm(form))
        }
        Command::Rerun => CommandOutcome::start_case_command(alert, CaseCommand::Rerun),
        Command::CopyCase => {
            let lines = case_presenter::format_case_lines(&case, &settings.time_zone, context.now);
            let text = join(lines.iter().map(|line| escape_control_chars(line)), "\n");
            CommandOutcome::Effect(Effect::Copy { label: "the case".to_owned(), text })
        }
        _ => CommandOutcome::Done,
    })
}
