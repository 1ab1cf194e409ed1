use std::time::{Duration, Instant};

use anyhow::Result;

use super::*;
use crate::domain::decision::{ActionKind, Verdict};
use crate::domain::time::TimeDelta;
use crate::pipeline::CaseView;
use crate::tests::TestDatabase;

fn create_scored_database() -> TestDatabase {
    let database = TestDatabase::with_sample();
    database.score_alerts();
    database
}

fn load_case(database: &TestDatabase, alert_id: &str) -> CaseView {
    database.storage.read(|db| CaseView::load(db, &alert_id.into(), db.now())).unwrap()
}

/// Sends `text` at `typed_after_ms` and Enter at `entered_after_ms`, both relative to the first render.
fn send_confirmation_input(
    request: GateRequest,
    text: &str,
    typed_after_ms: i32,
    entered_after_ms: u64,
) -> Option<Confirmed> {
    let (mut confirmation, rendered_at) = (Confirmation::new(request), Instant::now() + Duration::from_secs(1));
    confirmation.record_render(rendered_at);
    let offset = Duration::from_millis(typed_after_ms.unsigned_abs().into());
    let typed_at = if typed_after_ms < 0 { rendered_at - offset } else { rendered_at + offset };
    for character in text.chars() {
        let ConfirmationStep::Pending(next) = confirmation.handle_key(ConfirmKey::Char(character), typed_at) else {
            panic!("{character:?} closed the confirmation");
        };
        confirmation = next;
    }
    match confirmation.handle_key(ConfirmKey::Enter, rendered_at + Duration::from_millis(entered_after_ms)) {
        ConfirmationStep::Confirmed(confirmed) => Some(confirmed),
        _ => None,
    }
}

fn commit_proposal(database: &TestDatabase, proposal: DecisionProposal) -> Result<Receipt> {
    let (storage, confirmed) =
        (&database.storage, send_confirmation_input(GateRequest::Decide(proposal), "yes", 0, 1000).unwrap());
    Gate { storage, tokeniser: &storage.load_tokeniser()?, has_connector: false }.commit(confirmed)
}

#[test]
fn confirms_only_yes_typed_after_render_and_entered_after_min_display_duration() {
    let request = GateRequest::Send(Vec::new());
    for (text, typed_after_ms, entered_after_ms, expected) in [
        ("yes", 0, 300, true),
        ("yes", 0, 299, false),
        ("yes", -1, 1000, false),
        ("", 0, 1000, false),
        ("YES", 0, 1000, false),
        ("yes ", 0, 1000, false),
    ] {
        let is_confirmed = send_confirmation_input(request.clone(), text, typed_after_ms, entered_after_ms).is_some();
        assert_eq!(is_confirmed, expected, "{text:?} {typed_after_ms} {entered_after_ms}");
    }
}

#[test]
fn proposal_with_an_effect_is_refused_without_a_confirmation() {
    let database = create_scored_database();
    let (storage, case) = (&database.storage, load_case(&database, "ALERT-101"));
    let gate = Gate { storage, tokeniser: &storage.load_tokeniser().unwrap(), has_connector: false };
    let closing_decline = DecisionProposal::new_decline(&case, "genuine", Some(Verdict::Genuine), "");
    for proposal in [DecisionProposal::new_approval(&case), closing_decline] {
        let error = gate.decline_and_keep_open(&proposal.unwrap()).unwrap_err();
        assert!(error.to_string().contains("needs a confirmation"), "{error}");
    }
    gate.decline_and_keep_open(&DecisionProposal::new_decline(&case, "later", None, "").unwrap()).unwrap();
    assert!(!load_case(&database, "ALERT-101").row.is_closed());
}

#[test]
fn completed_action_is_reused_only_within_the_reuse_window() {
    for (delay, expected_new_actions) in [(TimeDelta::minutes(60), 0), (TimeDelta::minutes(61), 1)] {
        let database = create_scored_database();
        let (storage, tokeniser) = (&database.storage, database.storage.load_tokeniser().unwrap());
        let list_outstanding_actions = || storage.read(|db| db.actions().list_outstanding_actions()).unwrap();
        let block_card = |alert_id| {
            let case = load_case(&database, alert_id);
            let proposal =
                DecisionProposal::new_override(&[&case], Some(Verdict::Fraud), &[ActionKind::BlockCard], &[], "test");
            commit_proposal(&database, proposal.unwrap()).unwrap();
        };
        block_card("ALERT-105");
        crate::outbox::mark_done_manually(storage, &tokeniser, &list_outstanding_actions()[0].id, "TICKET").unwrap();
        database.clock.advance(delay);
        database.import_text("alert_id,customer_id,card_id\nLATER,CUST-1005,CARD-1005\n");
        database.score_alerts();

        block_card("LATER");

        assert_eq!(list_outstanding_actions().len(), expected_new_actions, "{delay}");
    }
}

#[test]
fn commits_burst_atomically() {
    let database = create_scored_database();
    let cases = ["ALERT-101", "ALERT-104"].map(|alert_id| load_case(&database, alert_id));
    let burst = DecisionProposal::new_override(&cases.each_ref(), Some(Verdict::Fraud), &[], &[], "test").unwrap();
    commit_proposal(&database, DecisionProposal::new_approval(&cases[1]).unwrap()).unwrap();

    let error = commit_proposal(&database, burst).unwrap_err();

    assert!(error.to_string().contains("decided ALERT-104 first"), "{error}");
    assert!(load_case(&database, "ALERT-101").decisions.is_empty());
}
