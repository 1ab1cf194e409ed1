//! Decisions on marked alerts and on the alerts of a group.

use triagedesk::domain::decision::{ActionKind, Verdict};
use triagedesk::gate::{DecisionProposal, GateRequest, Ruling};

use crate::support::analyst::{commit_decision, load_case};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::ring::TRANSFER_HEADER;
use crate::support::terminal::{ESC, RIGHT, Terminal};

test_both_backends!(victims_and_mules_get_their_own_actions, marked_alerts_are_closed_and_undone_together);

fn list_sorted_actions(env: &TestEnvironment) -> Vec<String> {
    let mut actions = env.list_actions();
    actions.sort();
    actions
}

fn victims_and_mules_get_their_own_actions(env: &TestEnvironment) {
    let mut console = env.load_ring().start_console(&[]);
    console.select_alert("A-V1").wait_for_text("7 alerts on 7 customers").send_keys("B");
    console.wait_for_text("Victims (4)").wait_for_text("Mules (3)").send_keys("ring\r");
    console.wait_for_text("Close 7 alerts as fraud").wait_for_text("29,500.00 GBP in all");
    console.wait_for_text("Recall payment, 4 times").confirm_with_yes().wait_for_text("7 alerts closed as fraud");
    let recalls = (1..=4).map(|n| format!("recall_payment TV{n} recorded"));
    let restrictions = (1..=3).map(|n| format!("restrict_account M{n} recorded"));
    assert_eq!(list_sorted_actions(env), Vec::from_iter(recalls.chain(restrictions)));
    assert_contains(&env.run_ok(&["audit", "verify"]), "7 decisions, 7 actions");
    assert_contains(&env.run_ok(&["trace", "A-V1"]), "Restriction approved: about 50.00 GBP in M3");
}

#[test]
fn pending_payment_of_a_mule_is_held_and_settled_ones_are_not_recalled() {
    let env = TestEnvironment::new_sqlite();
    let rows = "TM1,M1,2026-03-01T13:00:00Z,3000,GBP,M3,settled\nTM2,M2,2026-03-01T14:00:00Z,7000,GBP,M3,settled\n\
                TM3,M3,2026-03-02T09:00:00Z,9500,GBP,EXCHANGE,pending";
    env.load_ring().import_text("statuses.csv", &format!("{TRANSFER_HEADER},status\n{rows}\n"));
    env.run_ok(&["triage"]);
    let mut console = env.start_console(&[]);
    console.select_alert("A-V1").wait_for_text("7 alerts on 7 customers").send_keys("B");
    console.wait_for_text("Mules (3)").send_keys("ring\r").confirm_with_yes().wait_for_text("7 alerts closed as fraud");
    let actions = env.list_actions();
    assert!(actions.len() == 8 && actions.contains(&"hold_payment TM3 recorded".to_owned()), "{actions:?}");
}

fn marked_alerts_are_closed_and_undone_together(env: &TestEnvironment) {
    let mut console = Terminal::start(env.load_flagged_alerts(320).build_command(&[]), 80, 24);
    console.wait_for_text("320 open").send_keys("/amount>20\r").wait_for_text("of 300 ").send_keys("*");
    console.wait_for_text("300 marked").send_keys("B").wait_for_text("Decide 300 alerts");
    console.send_keys(RIGHT).send_keys(RIGHT).wait_for_text("(•) genuine").send_keys("test cards\r");
    console
        .wait_for_text("300 FLAG; 51,150.00 AUD in all")
        .wait_for_text("Against the recommendation: 300 FLAG as genuine");
    console.confirm_with_yes().wait_for_text("300 alerts closed as genuine");
    assert_eq!((env.list_alert_ids("").len(), env.list_actions().len()), (20, 0));
    drop(console);

    // Another console finds the batch from any one of its alerts.
    let mut console = env.start_console(&[]);
    console.send_keys("V").select_alert("N-100").send_keys("u").wait_for_text("300 alerts").send_keys("\r");
    console.confirm_with_yes().wait_for_text("300 alerts back as they were").send_keys(ESC);
    assert_eq!(env.list_alert_ids("").len(), 320);
    assert_contains(&env.run_ok(&["audit", "verify"]), "600 decisions");
}

#[test]
fn largest_confirmation_fits_a_small_terminal_and_one_more_alert_is_refused() {
    let env = TestEnvironment::new_sqlite();
    let storage = env.load_flagged_alerts(1).open_storage();
    let template = load_case(&storage, "N-0").unwrap();
    let build_case = |n| {
        let mut case = template.clone();
        case.row.alert_id = format!("ALERT-WITH-A-LONG-ID-{n}").as_str().into();
        case.revision.as_mut().unwrap().evidence.case.customer_id = format!("CUSTOMER-{n}").as_str().into();
        case
    };
    let cases = Vec::from_iter((0..5001).map(build_case));
    let build_ruling = |(index, case)| match index % 2 {
        0 => Ruling { case, verdict: Some(Verdict::Genuine), actions: &[] },
        _ => Ruling { case, verdict: Some(Verdict::Fraud), actions: &[ActionKind::RestrictAccount] },
    };
    let rulings = Vec::from_iter(cases.iter().enumerate().map(build_ruling));
    assert_contains(&DecisionProposal::from_rulings(&rulings, &[], "x").unwrap_err(), "at most 5000");
    let request = GateRequest::Decide(DecisionProposal::from_rulings(&rulings[..5000], &[], "x").unwrap());
    let paragraphs = request.format_effects(true, false);
    assert_contains(&paragraphs.join("\n"), "Restrict account, 2,500 times");
    assert_contains(&paragraphs.join("\n"), "Recommended, and not done: block card on 2,500 alerts");
    assert!(paragraphs.iter().map(|text| text.len().div_ceil(60)).sum::<usize>() <= 18, "{paragraphs:#?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn second_account_approves_a_whole_batch() {
    let env = TestEnvironment::new_postgres();
    env.load_ring().adopt_policy("[four_eyes]\nactions = [\"restrict_account\"]");
    env.run_ok(&["triage"]);
    let [first_account, second_account] = ["analyst"; 2].map(|role| env.create_role_member(role));
    let storage = first_account.open_storage();
    let [victim, mule] = ["A-V1", "A-M1"].map(|id| load_case(&storage, id).unwrap());
    let rulings = [
        Ruling { case: &victim, verdict: Some(Verdict::Fraud), actions: &[ActionKind::RecallPayment] },
        Ruling { case: &mule, verdict: Some(Verdict::Suspected), actions: &[ActionKind::RestrictAccount] },
    ];
    let receipt = commit_decision(&storage, DecisionProposal::from_rulings(&rulings, &[], "ring"), false).unwrap();
    assert_contains(&receipt.message, "2 alerts first approval recorded");
    assert!(env.list_actions().is_empty());

    let mut console = second_account.start_console(&[]);
    console.select_alert("A-V1").send_keys("B").wait_for_text("Yours is the second approval").confirm_with_yes();
    console.wait_for_text("A-V1 closed as fraud. A-M1 stays open as suspected.");
    assert_eq!(list_sorted_actions(&env), ["recall_payment TV1 recorded", "restrict_account M1 recorded"]);
}
