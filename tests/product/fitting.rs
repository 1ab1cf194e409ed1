//! `policy fit`, `policy suggest` and the figures of each rule.

use std::collections::BTreeSet;

use triagedesk::domain::time::{Time, TimeDelta};
use triagedesk::policy::{Policy, Rules};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;

test_both_backends!(import_and_doctor_advise_a_fit_until_one_is_adopted, console_drafts_and_tests_a_rule);

/// An extra column: its heading, and its value from the row's index, its label and a random number below 1000.
type ExtraColumn = (&'static str, fn(i64, bool, u32) -> String);

/// Imports 80 days of 50 payments. Most frauds are online shopping from 22:00.
fn import_payments(env: &TestEnvironment, extra_columns: &[ExtraColumn]) -> String {
    let (start_time, mut rng) = ("2026-01-01T00:00:00Z".parse::<Time>().unwrap(), fastrand::Rng::with_seed(4));
    let headings = String::from_iter(extra_columns.iter().map(|(heading, _)| format!(",{heading}")));
    let mut text = format!("txn_id,customer_id,at,amount,currency,payee_id,category,is_fraud{headings}\n");
    for index in 0..4000 {
        let (hour, category) =
            (rng.i64(..24).rem_euclid(24), ["Online shopping", "fuel, tolls", "food"][rng.usize(..3)]);
        let at = start_time + TimeDelta::days(index / 50) + TimeDelta::hours(hour) + TimeDelta::seconds(index % 50);
        let is_fraud = rng.u32(..1000) < if category == "Online shopping" && hour >= 22 { 850 } else { 3 };
        text += &format!(
            "T{index},C{},{at},{},USD,{},\"{category}\",{is_fraud}",
            rng.u8(..150),
            rng.u32(5..200),
            rng.u32(..900)
        );
        let mut extra_rng = fastrand::Rng::with_seed(index.unsigned_abs());
        text.extend(
            extra_columns
                .iter()
                .map(|(_, get_value)| format!(",{}", get_value(index, is_fraud, extra_rng.u32(..1000)))),
        );
        text.push('\n');
    }
    let output =
        env.import_with_options("payments.csv", text, "--map is_fraud=is_fraud --map status= --map outcome_at=");
    assert_eq!(output.exit_code, 0, "{}", output.stderr);
    output.stderr
}

fn fit_policy(env: &TestEnvironment, options: &[&str]) -> (String, Rules) {
    let output = env.run_ok(&[&["policy", "fit", "--out", "fitted.toml"], options].concat());
    (output, Policy::parse(&std::fs::read_to_string(env.resolve_path("fitted.toml")).unwrap()).unwrap().rules)
}

/// Returns the numbers that follow `label` on its first line.
fn parse_figures(output: &str, label: &str) -> Vec<f64> {
    let line = output.split(label).nth(1).unwrap_or_else(|| panic!("no {label} in {output}")).lines().next().unwrap();
    line.split_whitespace()
        .filter_map(|word| word.replace(',', "").trim_matches(['(', ')', '%']).parse().ok())
        .collect()
}

#[test]
fn fit_without_dates_reports_held_out_figures_and_explains_cases() {
    let env = TestEnvironment::new_sqlite();
    import_payments(&env, &[]);
    let (output, rules) = fit_policy(&env, &[]);
    let [fitted, current, amount] =
        ["this file", "current policy", "amount alone"].map(|name| parse_figures(&output, name)[0]);
    assert!(fitted > 0.65 && current < 0.2 && amount < 0.2, "{output}");
    let held_out = Vec::from_iter(output.split("Held out: ").nth(1).unwrap().split_whitespace().take(3));
    assert!(rules.fit.as_ref().unwrap().to.as_str() < held_out[0]);
    let backtest = env.run_ok(&["policy", "backtest", "fitted.toml", "--from", held_out[0], "--to", held_out[2]]);
    assert_eq!(parse_figures(&backtest, "this file")[0], fitted);
    // Neither has support: there are no devices, and the amount says nothing.
    assert!(
        rules.signals.iter().all(|signal| !["new_device", "large_amount"].contains(&signal.id.as_str())),
        "{output}"
    );
    assert_eq!(fit_policy(&env, &[]).0, output);

    env.run_ok(&["policy", "adopt", "fitted.toml"]);
    env.run_ok(&["screen", "--from", held_out[0]]);
    let case = env.get_case(&env.list_alert_ids("score>40")[0]);
    let signals = case["signals"].as_array().unwrap();
    for expected in ["category Online shopping", ":00 UTC", "× the usual fraud rate"] {
        assert_contains(&case["signals"].to_string(), expected);
    }
    assert!(
        signals
            .iter()
            .all(|signal| !signal["text"].to_string().contains("Online") || signal["has_attribute_value"] == true)
    );
    assert_eq!(signals.iter().map(|signal| signal["points"].as_i64().unwrap()).sum::<i64>(), case["score"]);
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
    assert_eq!(fit_policy(&env, &[]).1.to_toml(), rules.to_toml(), "a second fit starts afresh");
}

#[test]
fn fit_leaves_out_unsafe_attributes_unless_they_are_named() {
    let env = TestEnvironment::new_sqlite();
    let columns: [(ExtraColumn, &str); 10] = [
        (
            ("lag", |_, is_fraud, draw| if is_fraud && draw < 500 { 1 + draw % 3 } else { 0 }.to_string()),
            "lag gives the label",
        ),
        (
            ("Gender", |_, is_fraud, draw| if is_fraud || draw < 100 { "x" } else { "y" }.into()),
            "gender is a protected",
        ),
        (("g", |_, _, draw| if draw < 500 { "M" } else { "F" }.into()), "g is a protected characteristic (sex)"),
        (("d", |_, _, draw| format!("{}-05-01", 1950 + draw / 20)), "d is a protected characteristic (birth)"),
        (("row", |index, _, _| index.to_string()), "row is a counter"),
        (("serial", |index, _, _| (index * 1237 % 4001).to_string()), "serial is a row id"),
        (("x7", |_, is_fraud, _| u8::from(is_fraud).to_string()), "x7 gives the label away"),
        (
            ("why", |_, is_fraud, draw| if is_fraud && draw < 500 { "lost" } else { "" }.into()),
            "why is filled in afterwards",
        ),
        (
            ("review_result", |_, is_fraud, draw| if is_fraud && draw < 400 { "bad" } else { "none" }.into()),
            "review_result gives",
        ),
        (
            ("seen_at", |_, is_fraud, _| if is_fraud { "2026-06-01" } else { "2025-06-01" }.into()),
            "seen_at is often later",
        ),
    ];
    let cvv_result: ExtraColumn = ("cvv_result", |_, is_fraud, _| if is_fraud { "fail" } else { "pass" }.into());
    import_payments(&env, &Vec::from_iter(columns.iter().map(|(column, _)| *column).chain([cvv_result])));
    let list_subjects = |rules: &Rules| {
        BTreeSet::from_iter(rules.iter_facts().map(|fact| fact.as_str().split('.').next().unwrap().to_owned()))
    };
    let (output, rules) = fit_policy(&env, &[]);
    for ((heading, _), expected) in columns {
        assert_contains(&output, &format!("\n  {expected}"));
        assert!(!list_subjects(&rules).contains(&heading.to_lowercase()), "{heading}");
    }
    assert!(list_subjects(&rules).contains("cvv_result"), "{output}");
    let subjects = list_subjects(&fit_policy(&env, &["--include", "Gender", "--exclude", "cvv_result"]).1);
    assert!(subjects.contains("gender") && !subjects.contains("cvv_result"), "{subjects:?}");
    assert_contains(
        &env.run_expecting_failure(&["policy", "suggest", "--include", "gendre"]),
        "no attribute \"gendre\"",
    );
}

#[test]
fn fit_leaves_out_customer_attributes_that_follow_from_fraud() {
    let env = TestEnvironment::new_sqlite();
    import_payments(&env, &[]);
    let payments = env.run_json(&["payments"]);
    let frauds = payments.iter().filter(|payment| payment["is_fraud"] == true);
    let victims = BTreeSet::from_iter(frauds.map(|payment| payment["customer_id"].as_str().unwrap()));
    let format_row = |n: u8| format!("C{n},Name,{},open,t{}\n", u8::from(victims.contains(&*format!("C{n}"))), n % 3);
    env.import_text(
        "customers.csv",
        &format!("customer_id,name,mark,account_status,tier\n{}", String::from_iter((0..150).map(format_row))),
    );
    let (output, _) = fit_policy(&env, &[]);
    assert!(
        output.contains("mark gives the label away")
            && output.contains("account_status may be")
            && !output.contains("tier"),
        "{output}"
    );
}

#[test]
fn thresholds_follow_capacity_and_rules_are_kept() {
    let env = TestEnvironment::new_sqlite();
    import_payments(&env, &[]);
    env.adopt_policy("[[signal]]\nid = \"own\"\ntext = \"own\"\nwhen = [\"payee_id = 901\"]\npoints = 33");
    let dates = ["--from", "2026-01-10", "--to", "2026-03-10"];
    let [few, many] = ["1", "4"].map(|capacity| {
        let (output, rules) =
            fit_policy(&env, &[&dates[..], &["--alerts-per-day", capacity, "--flag-precision", "70%"]].concat());
        let backtest = env.run_ok(&[&["policy", "backtest", "fitted.toml"], &dates[..]].concat());
        let [review, flag] = ["REVIEW from", "FLAG from"].map(|label| parse_figures(&output, label));
        assert_eq!(
            [&review, &flag],
            ["REVIEW from", "FLAG from"].map(|label| parse_figures(&backtest, label)).each_ref()
        );
        assert!(review[1] <= capacity.parse().unwrap() && (flag[1] == 0.0 || flag[2] >= 70.0), "{output}");
        assert_eq!(rules.screening.min_score, rules.thresholds.review);
        assert!(rules.signals.iter().any(|signal| signal.id == "own" && signal.points == 33.0));
        rules.thresholds.review
    });
    assert!(few > many);
}

fn import_and_doctor_advise_a_fit_until_one_is_adopted(env: &TestEnvironment) {
    const ADVICE: &str = "triagedesk policy fit";
    let import_one_fraud = || {
        env.import_with_options(
            "one.csv",
            "txn_id,customer_id,at,amount,is_fraud\nONE,C1,2026-01-01T00:00:00Z,5,true\n",
            "",
        )
        .stderr
    };
    let is_advised = || [import_one_fraud().contains(ADVICE), env.run(&["doctor"]).stdout.contains(ADVICE)];
    assert_eq!(is_advised(), [false; 2]);
    assert_contains(import_payments(env, &[]).lines().last().unwrap(), ADVICE);
    assert_eq!(is_advised(), [true; 2]);
    fit_policy(env, &[]);
    env.run_ok(&["policy", "adopt", "fitted.toml"]);
    assert_eq!(is_advised(), [false; 2]);
}

#[test]
fn suggested_rule_is_valid_and_its_figures_equal_a_backtest() {
    let env = TestEnvironment::new_sqlite();
    import_payments(&env, &[]);
    let policy_before = env.run_ok(&["policy", "show"]);
    let output = env.run_ok(&["policy", "suggest"]);
    assert_eq!(env.run_ok(&["policy", "show"]), policy_before);
    let rule = output.split("\n\n").nth(1).unwrap();
    assert!(rule.contains("utc_hour >= 22") && rule.contains("category in ['online shopping']"), "{output}");
    let path = env.write_file("suggested.toml", format!("extends = \"default\"\n{rule}"));
    let dates = Vec::from_iter(output.split("held-out ").nth(1).unwrap().split([' ', '.']).take(3));
    let backtest = env.run_ok(&["policy", "backtest", &path, "--from", dates[0], "--to", dates[2]]);
    let figures = parse_figures(backtest.split("examples\n").nth(1).unwrap(), "utc_hour");
    assert_eq!(
        [figures[0], figures[1], figures[3]],
        ["Hits", "Precision", "Adds"].map(|label| parse_figures(rule, label)[0])
    );
}

#[test]
fn backtest_credits_a_rule_only_with_fraud_that_nothing_else_catches() {
    let env = TestEnvironment::new_sqlite();
    env.import_text(
        "payments.csv",
        "txn_id,customer_id,at,amount,currency,payee_id,is_fraud\nBOTH,C1,2026-01-01T10:00:00Z,40,EUR,7,true\n\
         ONLY,C2,2026-01-01T11:00:00Z,12,EUR,7,true\nFINE,C3,2026-01-02T10:00:00Z,9,EUR,7,false\n\
         MISSED,C4,2026-01-02T11:00:00Z,8,EUR,8,true\n",
    );
    env.adopt_policy(
        "[[signal]]\nid = \"seven\"\ntext = \"x\"\nwhen = [\"payee_id = 7\"]\nrecommend = \"REVIEW\"\n\
         [[signal]]\nid = \"forty\"\ntext = \"x\"\nwhen = [\"amount >= 40 EUR\"]\npoints = 65",
    );
    let lines = Vec::from_iter(
        env.run_ok(&["policy", "backtest"]).lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    for expected in [
        "seven 1.5 67% 12.00 EUR in 1 fraud ONLY, BOTH; genuine FINE",
        "forty 0.5 100% none fraud BOTH",
        "FLAG from 60 0.5 100% 2 (67%) 33%",
        "REVIEW from 30 1.5 67% 1 (33%) 13%",
    ] {
        assert!(lines.iter().any(|line| line == expected), "{expected} in {lines:#?}");
    }
}

fn console_drafts_and_tests_a_rule(env: &TestEnvironment) {
    import_payments(env, &[]);
    fit_policy(env, &[]);
    env.run_ok(&["policy", "adopt", "fitted.toml"]);
    env.run_ok(&["screen", "--from", "2026-03-20"]);
    let policy_before = env.run_ok(&["policy", "show"]);
    let mut console = env.start_console(&["--read-only"]);
    console
        .wait_for_text("Online shopping: 30×")
        .send_keys("w")
        .wait_for_text("utc_hour >= 22")
        .wait_for_text("Precision");
    console.send_keys(" and amuont > 5\r").wait_for_text("did you mean amount?");
    console.send_raw("\x15").send_keys("payee_id = 901\r").wait_for_text("Hits      none");
    assert_eq!(env.run_ok(&["policy", "show"]), policy_before);
}
