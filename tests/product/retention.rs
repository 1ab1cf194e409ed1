//! Retention removes old payments and closed cases, and nothing that is still needed.

use triagedesk::casework::{RetentionTotals, apply_retention};
use triagedesk::clock::Clock;
use triagedesk::domain::decision::Verdict;
use triagedesk::domain::time::TimeDelta;

use crate::support::analyst::{add_note, approve_alert, close_alert};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::ring::RING_ALERT_IDS;
use crate::support::stored_text::read_stored_text;

test_both_backends!(
    retention_is_off_by_default_and_removes_old_payments,
    retention_keeps_who_decided_and_what_is_needed
);

fn retention_is_off_by_default_and_removes_old_payments(env: &TestEnvironment) {
    let recent_time = Clock::System.now() - TimeDelta::days(89);
    let header = "txn_id,customer_id,at,amount,currency,payee,reference";
    env.import_text("old.csv", &format!("{header}\nT1,C1,2020-01-01T10:00:00Z,5,GBP,Old Shop,first wording\n"));
    env.import_text(
        "new.csv",
        &format!("{header}\nT1,C1,2020-01-01T10:00:00Z,5,GBP,Old Shop,second wording\nT2,C1,{recent_time},6,GBP,New Shop,kept\n"),
    );
    assert_contains(&env.run_ok(&["retention", "apply"]), "Retention is off");
    assert_contains(&env.run_expecting_failure(&["retention", "set", "30d"]), "at least");
    assert_contains(&env.run_ok(&["retention", "set", "90d"]), "would remove 0 closed cases, 1 payment");
    assert_eq!(env.list_payment_values("txn_id"), ["T1", "T2"]);

    assert_contains(&env.run_ok(&["retention", "apply"]), "Removed 0 closed cases, 1 payment");

    assert_eq!(env.list_payment_values("txn_id"), ["T2"]);
    let stored_text = read_stored_text(env).to_lowercase();
    assert_eq!(["old shop", "wording", "new shop"].map(|text| stored_text.contains(text)), [false, false, true]);
    env.run_ok(&["audit", "verify"]);
}

#[test]
fn retention_keeps_an_unfinished_group_and_the_transfers_to_a_held_customer() {
    let env = TestEnvironment::new_sqlite();
    assert_eq!(env.load_ring().list_groups().len(), 1);
    let storage = env.open_storage();
    let count_expired_cases =
        || apply_retention(&storage, storage.now() + TimeDelta::days(1), true).unwrap().case_count;
    let close_alerts = |ids: &[&str]| ids.iter().for_each(|id| close_alert(&storage, id, Verdict::Genuine, "checked"));
    close_alerts(&RING_ALERT_IDS[1..]);
    close_alerts(&["A-C1"]);
    assert_eq!(count_expired_cases(), 1);
    close_alerts(&RING_ALERT_IDS[..1]);
    assert_eq!(count_expired_cases(), 8);

    env.import_transfers("TP,P,2026-01-01T10:00:00Z,5,GBP,HELD").raise_alerts("P");
    close_alerts(&["A-P"]);
    assert_eq!(count_expired_cases(), 9);
    env.run_ok(&["legal-hold", "place", "HELD", "--reason", "inquiry"]);
    assert_eq!(count_expired_cases(), 8);
}

fn retention_keeps_who_decided_and_what_is_needed(env: &TestEnvironment) {
    let storage = env.load_sample().open_storage();
    add_note(&storage, "ALERT-103", "a private remark");
    ["ALERT-103", "ALERT-104"].iter().for_each(|id| close_alert(&storage, id, Verdict::Genuine, "a private reason"));
    close_alert(&storage, "ALERT-105", Verdict::Fraud, "a held reason");
    approve_alert(&storage, "ALERT-101", false).unwrap();
    env.run_ok(&["legal-hold", "place", "CUST-1005", "--reason", "inquiry"]);
    let (checkpoint, decision) = (env.run_ok(&["audit", "checkpoint"]), env.get_case("ALERT-103")["decision"].clone());
    let held_payments = env.run_ok(&["payments", "customer:CUST-1005"]);
    let cutoff = storage.now().max("2027-01-01T00:00:00Z".parse().unwrap()) + TimeDelta::days(1);
    let preview = apply_retention(&storage, cutoff, true).unwrap();

    assert_eq!(apply_retention(&storage, cutoff, false).unwrap(), preview);

    storage.purge_deleted_data().unwrap();
    assert_eq!(preview.case_count, 2);
    assert_eq!(apply_retention(&storage, cutoff, false).unwrap(), RetentionTotals::default());
    drop(storage);
    let stored_text = read_stored_text(env);
    assert_eq!(["a private", "a held reason"].map(|text| stored_text.contains(text)), [false, true]);
    assert_eq!(env.run_ok(&["payments", "customer:CUST-1005"]), held_payments);
    let payment_ids = env.list_payment_values("txn_id");
    // These are the payments of an alert with an unsent action, of an open one and of a removed one.
    assert_eq!(
        ["T-100055", "T-100096", "T-100140"].map(|id| payment_ids.contains(&id.to_owned())),
        [true, true, false]
    );
    let case = env.get_case("ALERT-103");
    assert!(["actor", "at", "verdict"].iter().all(|key| case["decision"][key] == decision[key]));
    env.run_ok(&["triage"]);
    env.run_ok(&["audit", "verify", "--checkpoint", &checkpoint]);
    env.run_ok(&["audit", "replay"]);
    assert_eq!(env.run_json(&["report"])[0]["closed"], 4);
    env.start_console(&[]).wait_for_text("6 open").send_keys("V").wait_for_text("ALERT-103");
}
