//! The dossier's HTML and CSV files.

use triagedesk::casework::CaseCommand;
use triagedesk::domain::call::{Call, CallChannel};
use triagedesk::domain::decision::{ActionKind, Verdict};
use triagedesk::gate::DecisionProposal;

use crate::support::analyst::{commit_decision, load_case, run_case_command};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;

test_both_backends!(dossier_states_the_ring_and_keeps_text_inert);

fn dossier_states_the_ring_and_keeps_text_inert(env: &TestEnvironment) {
    env.load_ring().import_text("customers.csv", "customer_id,name\nM1,<script>alert(1)</script>\nM2,=cmd|calc\n");
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    let statement = Some("<img src=x> told me to".to_owned());
    let call = Call { channel: CallChannel::Phone, is_reached: true, is_recognised: Some(true), statement };
    run_case_command(&storage, "A-V2", &CaseCommand::Call(call)).unwrap();
    let case = load_case(&storage, "A-V1").unwrap();
    let proposal =
        DecisionProposal::new_override(&[&case], Some(Verdict::Fraud), &[ActionKind::RecallPayment], &[], "scam");
    commit_decision(&storage, proposal, false).unwrap();
    let head = env.run_ok(&["audit", "checkpoint"]);

    env.run_ok(&["dossier", "A-V2", "--out", "ring.html"]);
    let [html, csv] =
        ["ring.html", "ring.payments.csv"].map(|name| std::fs::read_to_string(env.resolve_path(name)).unwrap());
    for expected_text in [
        "<b>9,000.00 GBP</b>suspected loss",
        "<b>500.00 GBP</b>pending or still in accounts",
        "<b>9,500.00 GBP</b>paid to outside parties",
        "told me to",
        "<svg",
        "Appendix B: tool calls",
        head.trim(),
    ] {
        assert_contains(&html, expected_text);
    }
    for forbidden_text in ["<script", "<img", "href=", "<link", "@import", "SHOP"] {
        assert!(!html.contains(forbidden_text), "{forbidden_text}");
    }
    assert_eq!(csv.lines().count(), 8);
    assert_contains(&csv, "TV3,2026-03-01T10:30:00Z,V3,,M2,'=cmd|calc,3000.00,GBP,,A-V3,undecided");
    assert_eq!(env.run_json(&["audit", "--filter", "kind:dossier_exported"]).len(), 1);

    assert_contains(&env.run_expecting_failure(&["dossier", "A-V2", "--out", "ring.html"]), "exists");
    assert_contains(&env.run_expecting_failure(&["dossier", "I-99"]), "there is no investigation or alert I-99");
}
