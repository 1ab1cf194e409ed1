//! Policies, backtests and fitting.

use std::collections::BTreeMap;

use triagedesk::domain::time::{Time, TimeDelta};

use crate::support::analyst::approve_alert;
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;

test_both_backends!(documented_custom_rule_rescores_only_open_alerts, fitted_policy_outperforms_default_policy);

fn documented_custom_rule_rescores_only_open_alerts(env: &TestEnvironment) {
    env.load_sample().import_text("more.csv", "alert_id,customer_id,amount,currency,card_id,card_present,raised_at\nMORE,CUST-1008,1500,AUD,CARD-1008,no,2026-12-10\n");
    env.run_ok(&["triage"]);
    approve_alert(&env.open_storage(), "ALERT-103", false).unwrap();
    let (case_before, closed_case) = (env.get_case("MORE"), env.get_case("ALERT-103"));
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy.md")).unwrap();
    let policy_path =
        env.write_file("first.toml", docs.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    assert_contains(&env.run_ok(&["policy", "adopt", &policy_path]), "version 2");
    let case_after = env.get_case("MORE");
    assert_eq!(
        [&case_before["recommendation"], &case_after["recommendation"], &case_after["actions"][0]],
        ["REVIEW", "FLAG", "block_card"]
    );
    assert_ne!(case_after["policy"], case_before["policy"]);
    assert_eq!(env.get_case("ALERT-103")["policy"], closed_case["policy"]);
    assert_contains(
        &env.run_ok(&["policy", "adopt", &env.write_file("shown.toml", env.run_ok(&["policy", "show"]))]),
        "in force already",
    );
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
    let strict_policy_path = env.write_file("strict.toml", "extends = \"default\"\nbase_points = 40");
    assert_contains(
        &env.run_ok(&["policy", "backtest", &strict_policy_path]),
        "ALERT-103  decided genuine: ALLOW → REVIEW",
    );
}

#[test]
fn invalid_policy_reports_line_and_cause() {
    let env = TestEnvironment::new_sqlite();
    for (condition, expected_error) in
        [("amuont > 5", "amuont"), ("amount > 5", "currency"), ("card_present > 3", "card_present")]
    {
        let policy_path = env.write_file(
            "wrong.toml",
            format!(
                "extends = \"default\"\n[[signal]]\nid = \"x\"\ntext = \"x\"\nwhen = [\"{condition}\"]\npoints = 1"
            ),
        );
        let output = env.run_expecting_failure(&["policy", "check", &policy_path]);
        assert!(output.contains("line 5") && output.contains(expected_error), "{output}");
    }
}

/// Generates 60 days of payments in which fraud is a small card-not-present payment. `future_seed` determines the
/// payments from day 40 onwards.
fn generate_payments_csv(future_seed: u64) -> String {
    let start_time: Time = "2026-01-01T00:00:00Z".parse().unwrap();
    let [mut past_rng, mut future_rng] = [0, future_seed].map(fastrand::Rng::with_seed);
    let mut text =
        "txn_id,customer_id,at,amount,currency,payee_id,card_id,device_id,card_present,is_fraud\n".to_owned();
    for n in 0..3000 {
        let at = start_time + TimeDelta::minutes(n * 60 * 24 / 50);
        let (day, is_card_absent) = (n / 50, past_rng.u8(..12) == 0);
        let rng = if day < 40 { &mut past_rng } else { &mut future_rng };
        let (customer, amount, payee) =
            (rng.u8(..40), if is_card_absent { rng.u32(5..30) } else { rng.u32(5..400) }, rng.u8(..200));
        // Outcomes are reported after 7 days, so those from day 33 onwards are unknown before day 40.
        let is_fraud = is_card_absent && if day < 33 { &mut past_rng } else { &mut future_rng }.u8(..10) > 0;
        text += &format!(
            "T{n},C{customer},{at},{amount},USD,P{payee},K{customer},D{customer},{},{is_fraud}\n",
            !is_card_absent
        );
    }
    text
}

fn run_backtest(env: &TestEnvironment, args: &[&str]) -> (String, BTreeMap<String, f64>) {
    let output = env.run_ok(&[&["policy", "backtest", "--scores", "scores.csv"], args].concat());
    (
        output,
        csv::Reader::from_path(env.resolve_path("scores.csv")).unwrap().deserialize().map(Result::unwrap).collect(),
    )
}

#[test]
fn backtest_scores_ignore_future_payments_and_outcomes() {
    let [first_scores, second_scores] = [1, 2].map(|future_seed| {
        let env = TestEnvironment::new_sqlite();
        env.import_text("payments.csv", &generate_payments_csv(future_seed));
        env.import_text(
            "profiles.csv",
            &format!("customer_id,avg_txn_amount,currency\nC1,{},USD\n", future_seed * 500),
        );
        ["2026-02-09", "2026-02-12"].map(|end_date| run_backtest(&env, &["--to", end_date]).1)
    });
    assert_eq!((first_scores[0].len(), &first_scores[0]), (2000, &second_scores[0]));
    assert_ne!(first_scores[1], second_scores[1]);
}

fn fitted_policy_outperforms_default_policy(env: &TestEnvironment) {
    env.import_text("payments.csv", &generate_payments_csv(1));
    assert_contains(
        &env.run_expecting_failure(&["policy", "fit", "--to", "2026-01-01", "--out", "fitted.toml"]),
        "widen the range",
    );
    let policy_before = env.run_ok(&["policy", "show"]);
    assert_contains(
        &env.run(&["policy", "fit", "--from", "2026-01-08", "--to", "2026-02-05", "--out", "fitted.toml"]).stdout,
        "contact_changed",
    );
    assert_eq!(env.run_ok(&["policy", "show"]), policy_before);
    let (output, _) = run_backtest(env, &["fitted.toml", "--from", "2026-02-13"]);
    let parse_precision =
        |name: &str| output.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap();
    assert!(
        parse_precision("this file") > 0.8 && parse_precision("this file") > parse_precision("current policy") + 0.2,
        "{output}"
    );
}

#[test]
fn list_condition_matches_in_every_syntax() {
    for list in ["[1308, 4705]", "(1308,4705)", "['1308', '4705']", "1308, 4705"] {
        let env = TestEnvironment::new_sqlite();
        env.import_text("alerts.csv", "alert_id,customer_id,payee_id\nFIRST,C1,1308\nLAST,C2,4705\nOTHER,C3,130\n");
        env.adopt_policy(&format!(
            "[[signal]]\nid = \"listed\"\ntext = \"listed\"\nwhen = [\"payee_id in {list}\"]\nrecommend = \"FLAG\""
        ));
        assert_eq!(env.list_alert_ids("!rec:flag"), ["OTHER"], "{list}");
    }
}

#[test]
fn unsatisfiable_condition_fails_policy_check() {
    let env = TestEnvironment::new_sqlite();
    for (conditions, expected_error) in [
        (r#"when = ["amount > 100 USD", "amount < 50 USD"]"#, "can never hold"),
        (r#"when = ["card_present = true", "card_present = false"]"#, "can never hold"),
        (r#"when = ["amount_percentile > 100"]"#, "can never hold"),
        (r#"when = ["payee_id in [1308, 4705"]"#, "unmatched bracket"),
        (r#"when = ["payee_id in [1308 4705]"]"#, "separate the items with commas"),
        (r#"when = ["payee_id in [a; b]"]"#, "separate the items with commas"),
        (r#"when = ["rule = VEND*"]"#, "no wildcard"),
        ("when = [\"amount > 100 USD\"]\nunless = [\"amount > 50 USD\"]", "can never fire"),
    ] {
        let policy = format!("extends = \"default\"\n[[signal]]\nid = \"x\"\ntext = \"x\"\npoints = 1\n{conditions}");
        let path = env.write_file("policy.toml", policy);
        assert_contains(&env.run_expecting_failure(&["policy", "check", &path]), expected_error);
    }
}

#[test]
fn table_scores_a_case_and_is_validated() {
    let env = TestEnvironment::new_sqlite();
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/fitting.md")).unwrap();
    let policy = docs.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    env.import_text("alerts.csv", "alert_id,customer_id,at,amount,currency\nLATE,C1,2026-01-01T23:10:00Z,190,EUR\nBLANK,C2,2026-01-01T23:10:00Z,,\n");
    env.run_ok(&["policy", "adopt", &env.write_file("table.toml", policy)]);
    assert_contains(
        &env.run_ok(&["case", "LATE"]),
        "+26 an amount of 190.00 EUR, and at 23:00 UTC: 14× the usual fraud rate",
    );
    assert_contains(&env.run_ok(&["case", "BLANK"]), "? payment: no amount");
    for (from, to, expected_error) in [
        ("\"50 to 200\" = [", "\"40 to 200\" = [", "overlap"),
        ("\"50 to 200\" = [", "\"50 to 200\" = [1, ", "needs 2 numbers"),
        ("\"< 22\"", "\"under 22\"", "is not a bin"),
        ("\"utc_hour\"]", "\"utc_huor\"]", "did you mean utc_hour"),
    ] {
        let path = env.write_file("wrong.toml", policy.replace(from, to));
        assert_contains(&env.run_expecting_failure(&["policy", "check", &path]), expected_error);
    }
}
