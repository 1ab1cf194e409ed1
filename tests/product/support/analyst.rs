//! Commits decisions through the gate API, as the console does, without a terminal.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use triagedesk::casework::{CaseCommand, CaseCommandHandler};
use triagedesk::clock::Clock;
use triagedesk::domain::decision::Verdict;
use triagedesk::domain::lists::ListChange;
use triagedesk::domain::time::TimeDelta;
use triagedesk::gate::{ConfirmKey, Confirmation, ConfirmationStep, DecisionProposal, Gate, GateRequest, Receipt};
use triagedesk::pipeline::CaseView;
use triagedesk::storage::Storage;

pub fn load_case(storage: &Storage, alert_id: &str) -> Result<CaseView> {
    storage.read(|db| CaseView::load(db, &alert_id.into(), Clock::System.now()))
}

/// Sends `yes` and Enter, timestamped one second after the confirmation was drawn, and commits `request`.
pub fn confirm_request(storage: &Storage, request: GateRequest, has_connector: bool) -> Result<Receipt> {
    let (mut confirmation, drawn_at) = (Confirmation::new(request), Instant::now());
    confirmation.record_render(drawn_at);
    for key in "yes".chars().map(ConfirmKey::Char).chain([ConfirmKey::Enter]) {
        match confirmation.handle_key(key, drawn_at + Duration::from_secs(1)) {
            ConfirmationStep::Pending(pending) => confirmation = pending,
            ConfirmationStep::Confirmed(confirmed) => {
                return Gate { storage, tokeniser: &storage.load_tokeniser()?, has_connector }.commit(confirmed);
            }
            ConfirmationStep::Cancelled(reason) => return Err(anyhow!(reason)),
        }
    }
    Err(anyhow!("confirmation is still pending after `yes` and Enter"))
}

pub fn commit_decision(
    storage: &Storage,
    proposal: Result<DecisionProposal, String>,
    has_connector: bool,
) -> Result<Receipt> {
    confirm_request(storage, GateRequest::Decide(proposal.map_err(|error| anyhow!(error))?), has_connector)
}

pub fn run_case_command(storage: &Storage, alert_id: &str, command: &CaseCommand) -> Result<String> {
    let handler =
        CaseCommandHandler { storage, tokeniser: &storage.load_tokeniser()?, claim_duration: TimeDelta::hours(1) };
    handler.run_command(&alert_id.into(), command)
}

/// Confirms the imported block and allow entries.
pub fn confirm_list_proposals(storage: &Storage) -> Result<Receipt> {
    let changes = storage.read(|db| db.lists().list_proposals())?.into_iter().map(ListChange::Add).collect();
    confirm_request(storage, GateRequest::ChangeLists { changes, is_import: true }, false)
}

/// Closes the alert with `verdict` and no action.
pub fn close_alert(storage: &Storage, alert_id: &str, verdict: Verdict, reason: &str) {
    let proposal =
        DecisionProposal::new_override(&[&load_case(storage, alert_id).unwrap()], Some(verdict), &[], &[], reason);
    commit_decision(storage, proposal, false).unwrap();
}

pub fn undo_decision(storage: &Storage, alert_id: &str) {
    commit_decision(storage, DecisionProposal::new_undo(&[&load_case(storage, alert_id).unwrap()], &[]), false)
        .unwrap();
}

pub fn add_note(storage: &Storage, alert_id: &str, text: &str) {
    run_case_command(storage, alert_id, &CaseCommand::Note(text.to_owned())).unwrap();
}

pub fn approve_alert(storage: &Storage, alert_id: &str, has_connector: bool) -> Result<Receipt> {
    commit_decision(storage, DecisionProposal::new_approval(&load_case(storage, alert_id)?), has_connector)
}
