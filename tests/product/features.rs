//! Features: their values, and that they depend only on the past.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use triagedesk::clock::ManualClock;
use triagedesk::domain::time::{Time, TimeDelta};
use triagedesk::features::PaymentSelection;
use triagedesk::pipeline::{replay_payments, score_current_evidence};
use triagedesk::policy::{FactName, Facts, Feature, Measure, MeasureScope};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;

test_both_backends!(live_features_and_scores_equal_those_of_a_backtest, rule_counts_cards_on_an_ip_address);

const HEADER: &str = "txn_id,customer_id,at,amount,currency,payee_id,card_id,device_id,status,ip_address,channel,\
    balance,verified_at,is_fraud\n";
const PAYMENTS_PER_DAY: usize = 40;

fn get_payment_time(index: usize) -> Time {
    "2026-01-01T00:00:00Z".parse::<Time>().unwrap() + TimeDelta::minutes((index * 24 * 60 / PAYMENTS_PER_DAY) as i64)
}

/// Generates 50 days of card payments and transfers. `future_seed` determines the payments from day 35 and the labels
/// that become known from then on.
fn generate_rows(future_seed: u64) -> Vec<String> {
    let [mut past_rng, mut future_rng] = [0, future_seed].map(fastrand::Rng::with_seed);
    let generate_row = |index: usize| {
        let day = index / PAYMENTS_PER_DAY;
        let rng = if day < 35 { &mut past_rng } else { &mut future_rng };
        let (customer, amount, currency) = (rng.u8(..25), rng.u32(100..40_000), ["USD", "USD", "EUR"][rng.usize(..3)]);
        let (payee, card) = match rng.bool() {
            true => (format!("C{}", rng.u8(..if day < 35 { 28 } else { 25 })), String::new()),
            false => (format!("SHOP{}", rng.u8(..6)), format!("K{}", customer + rng.u8(..2))),
        };
        // Three accounts only receive money at first, and make their first payments later.
        let customer = if day >= 35 && rng.u8(..5) == 0 { 25 + rng.u8(..3) } else { customer };
        let (status, channel) =
            (if rng.u8(..10) == 0 { "declined" } else { "settled" }, ["web", "App", "app"][rng.usize(..3)]);
        let row = format!(
            "T{index:04},C{customer},{},{}.{:02},{currency},{payee},{card},D{},{status},203.0.113.{},{channel},{},2025-0{}-01",
            get_payment_time(index),
            amount / 100,
            amount % 100,
            rng.u8(..30),
            rng.u8(1..9),
            rng.u32(..900),
            rng.u8(1..9)
        );
        let is_risky = channel == "web" && amount > 30_000;
        format!(
            "{row},{}\n",
            if day < 28 { &mut past_rng } else { &mut future_rng }.u8(..100) < if is_risky { 70 } else { 2 }
        )
    };
    (0..50 * PAYMENTS_PER_DAY).map(generate_row).collect()
}

/// Returns every measure on every kind of subject that has it.
fn list_all_features() -> Vec<FactName> {
    let list_features = |measure: &Measure| {
        let subjects: &[&str] = match measure.get_scope() {
            MeasureScope::Entity => &["customer", "customer_in", "payee", "payee_out", "card", "device", "ip"],
            MeasureScope::Habit => &["payee", "card", "device", "time_of_day", "channel", "ip"],
            MeasureScope::NumberAttribute => &["balance"],
            MeasureScope::TimestampAttribute => &["verified_at"],
        };
        Vec::from_iter(
            subjects.iter().map(|subject| FactName::Feature(Feature::new(subject, *measure, TimeDelta::days(10)))),
        )
    };
    Measure::ALL.iter().flat_map(list_features).collect()
}

/// Returns the features and the rank of each payment up to `to`.
fn replay_features(env: &TestEnvironment, features: &[FactName], to: Time) -> BTreeMap<String, (Value, f64)> {
    let storage = env.open_storage();
    let rules = storage.read(|db| db.policies().get_current()).unwrap().rules.clone();
    let selection = PaymentSelection { extra_facts: features, ..PaymentSelection::from_range((Time::EPOCH, to)) };
    let payments = replay_payments(&storage, &rules, &selection, &|_, _| {}, |entry, evidence| {
        Some((entry.id.to_string(), (json!(evidence.features), rules.compute_rank(&Facts::from_evidence(evidence)))))
    });
    payments.unwrap().into_iter().collect()
}

#[test]
fn later_payments_and_labels_change_no_feature() {
    let (features, past_count) = (list_all_features(), 35 * PAYMENTS_PER_DAY);
    let [first, second, without_future] =
        [(1, usize::MAX), (2, usize::MAX), (3, past_count)].map(|(seed, row_count)| {
            let env = TestEnvironment::new_sqlite();
            env.import_text(
                "payments.csv",
                &String::from_iter([HEADER.into()].into_iter().chain(generate_rows(seed).into_iter().take(row_count))),
            );
            replay_features(&env, &features, get_payment_time(past_count - 1))
        });
    assert_eq!(first.len(), past_count);
    for (id, payment) in &first {
        assert_eq!([payment, payment], [&second[id], &without_future[id]], "{id}");
    }
    for feature in &features {
        assert!(first.values().any(|(values, _)| values[feature.as_str()].is_number()), "{feature} is always unknown");
    }
}

fn live_features_and_scores_equal_those_of_a_backtest(env: &TestEnvironment) {
    let (rows, history) = (generate_rows(1), TestEnvironment::new_sqlite());
    history.import_text("payments.csv", &format!("{HEADER}{}", rows.concat()));
    history.run_ok(&["policy", "fit", "--out", "fitted.toml"]);
    let placeholders = String::from_iter(list_all_features().iter().map(|feature| format!("{{{feature}}}")));
    let fitted = std::fs::read_to_string(history.resolve_path("fitted.toml")).unwrap();
    assert_contains(&fitted, "[[table]]");
    let policy = format!(
        "{fitted}\n[[signal]]\nid = \"all\"\ntext = \"{placeholders}\"\nwhen = [\"inbound = true\"]\npoints = 1"
    );
    history.run_ok(&["policy", "adopt", &history.write_file("all.toml", &policy)]);
    let backtest = replay_features(&history, &[], Time::FAR_FUTURE);
    for (start, end) in [(0, 900), (900, 901), (901, 1203), (1203, 1650), (1650, 1777)] {
        env.import_text("payments.csv", &format!("{HEADER}{}", rows[start..end].concat()));
        env.run_ok(&["policy", "adopt", &env.write_file("all.toml", &policy)]);
        let fields = Vec::from_iter(rows[end - 1].split(','));
        env.import_text("alerts.csv", &format!("alert_id,txn_id,customer_id\nA{end},{},{}\n", fields[0], fields[1]));
        let storage = env.open_storage_with_clock(&ManualClock::new(get_payment_time(end - 1)));
        let revision = score_current_evidence(&storage, &format!("A{end}").as_str().into())
            .unwrap()
            .unwrap()
            .to_revision()
            .unwrap();
        assert_eq!((json!(revision.evidence.features), revision.assessment.rank), backtest[fields[0]]);
    }
    env.run_ok(&["triage"]);
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
}

#[test]
fn features_have_their_documented_values() {
    let env = TestEnvironment::new_sqlite();
    env.import_text(
        "payments.csv",
        "txn_id,customer_id,at,amount,currency,payee_id,status,channel,balance,is_fraud\n\
         T1,ANN,2026-01-01T09:00:00Z,10,USD,BOB,settled,web,1,false\n\
         T2,ANN,2026-01-02T22:00:00Z,30,USD,CAT,settled,app,1,true\n\
         T3,BOB,2026-01-18T10:00:00Z,400,USD,ANN,settled,web,1,false\n\
         T4,ANN,2026-01-20T09:30:00Z,70,USD,DAN,declined,WEB,1,true\n\
         T5,ANN,2026-01-20T09:45:00Z,100,EUR,DAN,settled,app,1,false\n\
         T6,ANN,2026-01-20T10:00:00Z,200,USD,BOB,settled,web,800,true\n\
         T7,ANN,2026-01-20T10:00:00Z,999,USD,BOB,settled,web,1,true\n",
    );
    let expected = json!({
        "customer.count_1h": 3.0, "customer.count_20m": 2.0, "customer.sum_1h": 310.0, "customer.mean_1h": 155.0,
        "customer.mean_ratio_1h": 7.75, "customer.activity_1d": 60.0, "customer.declines_1d": 1.0,
        "customer.payees_1h": 2.0, "customer.new_counterparties_1d": 1.0, "customer.since_last": 0.25,
        "customer.last_amount": 110.0, "customer.amount_ratio": 10.0, "customer.frauds_30d": 1.0,
        "customer.fraud_rate_30d": 50.0, "customer.fraud_rate_7d": null, "customer.since_fraud": 17.5,
        "customer_in.amount_share_7d": 0.5, "customer_in.count_1d": 0.0, "payee_out.sum_7d": 400.0,
        "payee.own_credits_90d": 1.0, "payee.customers_30d": 1.0, "payee.own_amount_ratio": 20.0,
        "channel.own_share": 50.0, "channel.own_since_last": 0.5, "time_of_day.own_share": 75.0,
        "balance.amount_multiple": 0.25, "card.count_1h": null,
    });
    let features = Vec::from_iter(expected.as_object().unwrap().keys().map(|name| name.parse().unwrap()));
    assert_eq!(replay_features(&env, &features, Time::FAR_FUTURE)["T6"].0, expected);
}

fn rule_counts_cards_on_an_ip_address(env: &TestEnvironment) {
    let format_row = |n: u32| {
        let (minute, card, ip) = (n * 5, n.min(6), if n == 3 { 9 } else { 7 });
        format!("T{n},C{n},2026-01-01T10:{minute:02}:00Z,20,USD,SHOP,Shop {n},K{card},203.0.113.{ip}\n")
    };
    let rows = String::from_iter((0..8).map(format_row));
    env.import_text(
        "payments.csv",
        &format!("txn_id,customer_id,at,amount,currency,payee_id,payee,card_id,ip_address\n{rows}"),
    );
    let format_rule = |id, condition, text| {
        format!("[[signal]]\nid = \"{id}\"\ntext = \"{text}\"\nwhen = [\"{condition}\"]\nrecommend = \"FLAG\"\n")
    };
    let rules = [
        format_rule("ip_cards", "ip.cards_1h > 5", "{ip.cards_1h|card} on this IP address"),
        format_rule("card", "card_id = K1", "listed"),
        format_rule("shop", "payee = shop 2", "listed"),
    ];
    env.adopt_policy(&rules.concat());
    env.run_ok(&["screen"]);
    let mut alert_ids = env.list_alert_ids("rec:flag");
    alert_ids.sort();
    assert_eq!(alert_ids, ["S-T1", "S-T2", "S-T6", "S-T7"]);
    assert_contains(&env.run_ok(&["case", "S-T7"]), "6 cards on this IP address");
    for (condition, expected_error) in [
        ("ip.cards > 5", "needs a window"),
        ("mcc.count_1h > 5", "no entity or attribute \"mcc\""),
        ("country.count_1h > 5", "must be an entity"),
        ("ip.sum_1h > 5", "needs a currency code"),
    ] {
        let path = env.write_file("wrong.toml", format!("extends = \"default\"\n{}", format_rule("x", condition, "x")));
        assert_contains(&env.run_expecting_failure(&["policy", "check", &path]), expected_error);
    }
}
