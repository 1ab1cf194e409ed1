//! The report's figures, the alerts behind its rows, and its warnings of drift.

use serde_json::{Value, json};
use triagedesk::analytics::{Period, Report, RowTarget};
use triagedesk::clock::{Clock, ManualClock};
use triagedesk::domain::decision::Verdict;
use triagedesk::domain::time::TimeDelta;

use crate::support::analyst::{approve_alert, close_alert, undo_decision};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;

test_both_backends!(
    report_counts_money_and_reversals,
    rows_open_the_alerts_that_they_count,
    money_counts_once_and_only_while_it_is_fraud
);

/// Six frauds: one held, one declined, one paid, one closed as genuine, one without an alert, and one still open.
fn load_decided_alerts(env: &TestEnvironment) {
    env.adopt_policy("[[signal]]\nid = \"all\"\ntext = \"any\"\nwhen = [\"amount > 0 GBP\"]\nrecommend = \"FLAG\"\nactions = [\"hold_payment\"]");
    let rows = String::from_iter((0..8).map(|n| {
        let (amount, status) = (1 << n, ["pending", "declined", "settled"][n.min(2)]);
        let payee = if n < 4 { "<b>Bad</b> Shop" } else { "Other" };
        format!("T{n},C{n},2026-12-0{}T10:00:00Z,{amount},GBP,{status},{payee},D{}\n", n + 1, n % 2)
    }));
    env.import_text("payments.csv", &format!("txn_id,customer_id,at,amount,currency,status,payee,device_id\n{rows}"));
    let rules = ["big", "big", "big one", "big one", "", "big", "big", ""];
    let rows = String::from_iter([0, 1, 2, 3, 5, 6, 7].map(|n| format!("A{n},C{n},T{n},{}\n", rules[n])));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,txn_id,rule\n{rows}"));
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    approve_alert(&storage, "A0", false).unwrap();
    assert_eq!(env.run_json(&["report"])[0]["fraud_value"]["lost"], "1.00", "the hold has not been sent");
    env.run_ok(&["actions", "done", env.run_json(&["actions"])[0]["id"].as_str().unwrap(), "by phone"]);
    ["A1", "A2", "A6"].iter().for_each(|id| close_alert(&storage, id, Verdict::Fraud, "sure"));
    undo_decision(&storage, "A6");
    ["A3", "A6", "A7"].iter().for_each(|id| {
        env.get_case(id);
        close_alert(&storage, id, Verdict::Genuine, "sure");
    });
    let outcome_at = storage.now() + TimeDelta::seconds(1);
    env.import_text(
        "outcomes.csv",
        &format!("txn_id,is_fraud,outcome_at\nT3,true,{outcome_at}\nT4,true,{outcome_at}\nT5,true,{outcome_at}\n"),
    );
    env.run_ok(&["triage"]);
}

fn select_values(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}

fn report_counts_money_and_reversals(env: &TestEnvironment) {
    load_decided_alerts(env);
    let report = env.run_json(&["report"]).remove(0);
    assert_eq!(
        select_values(&report["fraud_value"], "frauds stopped lost missed currency"),
        json!([6, "3.00", "36.00", "24.00", "GBP"])
    );
    assert_eq!(
        select_values(&report["by_analyst"][0], "closed fraud genuine overruled reversed precision"),
        json!([6, 3, 3, 5, 2, 0.75])
    );
    assert_eq!(
        select_values(&report["by_rule"][1], "name closed fraud reversed precision"),
        json!(["big one", 2, 1, 1, 1.0])
    );
    assert_eq!(select_values(&report["fraud_value"]["entities"][0], "frauds missed value"), json!([4, 1, "15.00"]));
    let points = report["over_time"].as_array().unwrap();
    let sum_points = |key: &str| points.iter().map(|point| point[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!((sum_points("raised"), sum_points("decided"), &points.last().unwrap()["backlog"]), (7, 6, &json!(1)));
    assert_eq!(env.run_json(&["report", "--to", "2026-12-02"])[0]["fraud_value"]["frauds"], 2);
    let html = env.run_ok(&["report", "--html"]);
    assert!(html.contains("<svg") && html.contains("shop") && !html.contains("<b>bad"));
    assert_contains(&env.run_ok(&["report"]), "36.00 GBP");
    env.start_console(&[])
        .wait_for_text("1 open")
        .send_keys("O")
        .wait_for_text("Fraud per")
        .send_keys("4j")
        .wait_for_text("▶ big one")
        .send_keys("\r")
        .wait_for_text("1 of 2");
}

fn rows_open_the_alerts_that_they_count(env: &TestEnvironment) {
    load_decided_alerts(env);
    let report = Report::compute(&env.open_storage(), Period::ALL, Clock::System.now()).unwrap();
    let mut row_count = 0;
    for page in report.build_pages() {
        for row in page.tables.iter().flat_map(|table| &table.rows) {
            let Some(RowTarget::Alerts(view, filter)) = &row.target else { continue };
            let [count, missed_count] =
                [1, 2].map(|index| row.cells.get(index)?.split(' ').next()?.parse::<usize>().ok());
            let alert_count = env.run_json(&["queue", "--view", view.name(), filter]).len();
            // The fraud without an alert is among the missed ones.
            let tolerance = missed_count.filter(|_| page.title == "Entities").unwrap_or(0).min(1);
            assert!((alert_count..=alert_count + tolerance).contains(&count.unwrap()), "{row:?}: {alert_count}");
            row_count += 1;
        }
    }
    assert!(row_count > 15);
    let count_closed = |filter| env.run_json(&["queue", "--view", "closed", filter]).len();
    let filters =
        ["verdict:genuine", "!verdict:genuine", "decided>2020-01-01", "decided<2020-01-01", "decided_by:nobody"];
    assert_eq!(filters.map(count_closed), [3, 3, 6, 0, 0]);
}

fn money_counts_once_and_only_while_it_is_fraud(env: &TestEnvironment) {
    let rows = String::from_iter("V1 V2 V3 V4 M1 M2 M3 C1".split(' ').map(|id| format!("T{id},true,2026-04-01\n")));
    env.load_ring().import_text("outcomes.csv", &format!("txn_id,is_fraud,outcome_at\n{rows}"));
    env.import_text("cleared.csv", "alert_id,is_fraud,outcome_at\nA-C1,false,2026-05-01\n");
    let report = env.run_json(&["report"]).remove(0);
    assert_eq!(select_values(&report["fraud_value"], "frauds lost missed"), json!([7, "10000.00", "0.00"]));
}

#[test]
fn report_warns_only_of_real_drift() {
    for is_shifted in [false, true] {
        let (env, mut rng, now) = (TestEnvironment::new_sqlite(), fastrand::Rng::with_seed(22), Clock::System.now());
        env.adopt_policy("[[signal]]\nid = \"all\"\ntext = \"any\"\nwhen = [\"amount > 0 AUD\"]\nrecommend = \"FLAG\"");
        let get_time = |n: i64| now - TimeDelta::days(if n < 60 { 14 } else { 1 }) + TimeDelta::seconds(n);
        let rows = String::from_iter((0..120).map(|n| {
            format!("A{n},C{n},{},AUD,{}\n", rng.u32(10..100) * if is_shifted && n >= 60 { 9 } else { 1 }, get_time(n))
        }));
        env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency,raised_at\n{rows}"));
        env.run_ok(&["triage"]);
        for n in 30..90 {
            let is_fraud = (n % 10 > 0) != (is_shifted && n >= 60);
            let storage = env.open_storage_with_clock(&ManualClock::new(get_time(n) + TimeDelta::hours(1)));
            close_alert(
                &storage,
                &format!("A{n}"),
                if is_fraud { Verdict::Fraud } else { Verdict::Genuine },
                "checked",
            );
        }
        let text = env.run_ok(&["report"]);
        let warnings = ["Drift:", "Drift: FLAG's precision is 10%", "Drift: amount has risen"];
        assert_eq!(warnings.map(|warning| text.contains(warning)), [is_shifted; 3], "{text}");
    }
}
