//! A recommendation never contradicts the stored records, and no currency or direction disables a signal.

use triagedesk::domain::decision::Verdict;
use triagedesk::domain::time::{Time, TimeDelta};
use triagedesk::gate::{DecisionProposal, GateRequest};
use triagedesk::pipeline::CaseView;
use triagedesk::storage::ReadTransaction;

use crate::support::analyst::{commit_decision, load_case};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::records::list_signal_ids;

test_both_backends!(
    credits_are_compared_with_credits,
    known_fraud_prevents_allow_under_any_policy,
    active_restrictions_prevent_allow_until_undone,
    amount_percentile_needs_no_exchange_rate
);

const PAYMENT_HEADER: &str = "txn_id,at,customer_id,direction,payee_id,amount,currency\n";
/// Lowers the base score and removes all preconditions for ALLOW.
const LENIENT_POLICY: &str = "base_points = -100\nallow_needs = []";

fn get_time(day: i64) -> Time {
    "2026-09-01T12:00:00Z".parse::<Time>().unwrap() + TimeDelta::days(day)
}

/// Returns CSV rows for 30 payments by `customer`, three days apart, with amounts from 40 to 60.
fn build_history(customer: &str, currency: &str) -> String {
    let format_row =
        |n: i64| format!("{customer}-{n},{},{customer},out,SHOP,{},{currency}\n", get_time(n * 3), 40 + n % 5 * 5);
    (0..30).map(format_row).collect()
}

fn credits_are_compared_with_credits(env: &TestEnvironment) {
    let salaries: String = (1..=3).map(|n| format!("PAY-{n},{},C1,in,EMPLOYER,3200,GBP\n", get_time(n * 29))).collect();
    env.import_text("payments.csv", &format!("{PAYMENT_HEADER}{}{salaries}", build_history("C1", "GBP")));
    assert_eq!(env.run_ok(&["screen"]), "0 alerts raised\n");

    env.import_text("debit.csv", &format!("{PAYMENT_HEADER}OUT,{},C1,out,STRANGER,3200,GBP\n", get_time(95)));
    env.run_ok(&["screen"]);
    assert_eq!(env.list_alert_ids(""), ["S-OUT"]);
}

fn known_fraud_prevents_allow_under_any_policy(env: &TestEnvironment) {
    env.import_text("payments.csv", &format!("{PAYMENT_HEADER}{}", build_history("C1", "GBP")));
    env.adopt_policy(LENIENT_POLICY);
    let alert = format!("alert_id,customer_id,txn_id,raised_at,amount,currency\nA1,C1,X1,{},45,GBP\n", get_time(91));
    env.import_text("alert.csv", &alert);
    env.run_ok(&["triage"]);
    assert_eq!(env.get_case("A1")["recommendation"], "ALLOW");

    env.import_text("outcome.csv", "txn_id,is_fraud\nX1,true\n");
    env.run_ok(&["triage"]);
    assert_eq!(env.get_case("A1")["recommendation"], "REVIEW");
    let output = env.run_ok(&["case", "A1"]);
    assert!(output.contains("known to be fraud") && !output.contains("Nothing stands out"), "{output}");
    let dismissal = DecisionProposal::new_decline(
        &load_case(&env.open_storage(), "A1").unwrap(),
        "genuine",
        Some(Verdict::Genuine),
        "",
    );
    assert_contains(
        &GateRequest::Decide(dismissal.unwrap()).format_effects(false, false).join("\n"),
        "This goes against the record: the payment is known to be fraud.",
    );
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
}

#[test]
fn fraud_verdict_names_an_imported_genuine_outcome() {
    let env = TestEnvironment::new_sqlite();
    env.load_flagged_alerts(2).import_text("outcomes.csv", "alert_id,is_fraud\nN-1,false\n");
    env.run_ok(&["triage"]);
    let load_cases = |db: &ReadTransaction| CaseView::load_for_decision(db, &["N-0".into(), "N-1".into()], db.now());
    let cases = env.open_storage().read(load_cases).unwrap();
    for (verdict, is_contradicted) in [(Verdict::Fraud, true), (Verdict::Genuine, false)] {
        let proposal = DecisionProposal::new_override(&Vec::from_iter(&cases), Some(verdict), &[], &[], "checked");
        let text = GateRequest::Decide(proposal.unwrap()).format_effects(false, false).join("\n");
        assert_eq!(text.contains("record on 1 alert: the imported outcome is genuine"), is_contradicted, "{text}");
    }
}

fn active_restrictions_prevent_allow_until_undone(env: &TestEnvironment) {
    env.load_sample().adopt_policy(LENIENT_POLICY);
    let storage = env.open_storage();
    let actions = [
        ("ALERT-101", triagedesk::domain::decision::ActionKind::RestrictAccount),
        ("ALERT-102", triagedesk::domain::decision::ActionKind::BlockCard),
    ];
    for (alert, action) in actions {
        let proposal = DecisionProposal::new_override(
            &[&load_case(&storage, alert).unwrap()],
            Some(Verdict::Suspected),
            &[action],
            &[],
            "test",
        );
        commit_decision(&storage, proposal, false).unwrap();
    }
    env.import_text(
        "alerts.csv",
        "alert_id,customer_id,amount,currency,payee_id,card_id,raised_at\n\
         PAYER,CUST-1001,20,AUD,SHOP,,2026-12-15T10:00:00Z\n\
         PAYEE,CUST-1009,20,AUD,CUST-1001,,2026-12-15T10:00:00Z\n\
         CARD,CUST-1002,20,AUD,SHOP,CARD-1002,2026-12-15T10:00:00Z\n\
         OTHER,CUST-1009,20,AUD,SHOP,,2026-12-15T10:00:00Z\n",
    );
    let list_recommendations = || {
        env.run_ok(&["triage"]);
        ["PAYER", "PAYEE", "CARD", "OTHER"].map(|alert| env.get_case(alert)["recommendation"].clone())
    };
    assert_eq!(list_recommendations(), ["REVIEW", "REVIEW", "REVIEW", "ALLOW"]);
    assert_contains(&env.run_ok(&["case", "PAYER"]), "Restrict account of CUST-1001");
    assert_eq!(env.get_case("CARD")["in_force"][0]["action"], "block_card");

    for (alert, _) in actions {
        commit_decision(&storage, DecisionProposal::new_undo(&[&load_case(&storage, alert).unwrap()], &[]), false)
            .unwrap();
    }
    assert_eq!(list_recommendations(), ["ALLOW"; 4]);
    assert_contains(&env.run_ok(&["audit", "replay"]), "no difference");
}

#[test]
fn large_payment_in_rare_currency_raises_alert() {
    // XAU is a valid code for which the built-in policy has no rate.
    for currency in ["TWD", "UGX", "XAU"] {
        let env = TestEnvironment::new_sqlite();
        let row = format!("X2,2026-12-15T11:00:00Z,CUST-1009,out,PX,50000000,{currency}\n");
        env.load_sample().import_text("payment.csv", &format!("{PAYMENT_HEADER}{row}"));
        assert_eq!(env.run_ok(&["screen", "--from", "2026-12-15"]), "1 alert raised\n", "{currency}");
        env.run_ok(&["triage"]);
        assert_ne!(env.get_case("S-X2")["recommendation"].as_str().unwrap(), "ALLOW");
    }
}

fn amount_percentile_needs_no_exchange_rate(env: &TestEnvironment) {
    let format_row = |n: i64| format!("T{n},{},C{n},out,P{n},{},XAU\n", get_time(n / 20), 1 + n * 7 % 1000);
    // The percentile excludes later payments, credits and other currencies.
    let excluded_rows: String = (0..300)
        .flat_map(|n| [(80, "out", "XAU"), (10, "in", "XAU"), (10, "out", "USD")].map(|fields| (n, fields)))
        .map(|(n, (day, direction, currency))| {
            format!("E{n}{day}{direction},{},E{n},{direction},Q{n},90000,{currency}\n", get_time(day))
        })
        .collect();
    env.import_text(
        "payments.csv",
        &format!("{PAYMENT_HEADER}{}{excluded_rows}", (0..1000).map(format_row).collect::<String>()),
    );
    let alerts =
        [("MEDIAN", 500), ("TOP", 5000)].map(|(id, amount)| format!("{id},NEW,{amount},XAU,{}\n", get_time(60)));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency,raised_at\n{}", alerts.concat()));
    env.run_ok(&["triage"]);
    let (median_case, top_case) = (env.get_case("MEDIAN"), env.get_case("TOP"));
    assert!((median_case["evidence"]["amount_percentile"].as_f64().unwrap() - 50.0).abs() < 3.0, "{median_case}");
    assert!(top_case["evidence"]["amount_percentile"].as_f64().unwrap() > 99.8, "{top_case}");
    assert!(
        list_signal_ids(&top_case).contains(&"rare_amount") && !list_signal_ids(&median_case).contains(&"rare_amount")
    );
}

#[test]
fn unmasked_card_id_containing_xxxx_links_customers() {
    let env = TestEnvironment::new_sqlite();
    let rows = ["card_1Nxxxx9116", "XXXX-XXXX-XXXX-9116"].into_iter().enumerate().flat_map(|(index, card)| {
        [1, 2].map(|day| format!("T{index}{day},C{index}{day},5,USD,{card},{}\n", get_time(day)))
    });
    env.import_text(
        "payments.csv",
        &format!("txn_id,customer_id,amount,currency,card_id,at\n{}", rows.collect::<String>()),
    );
    env.import_text("alerts.csv", "alert_id,customer_id,txn_id\nA02,C02,T02\nA12,C12,T12\n");
    env.run_ok(&["triage"]);
    let count_other_customers =
        |alert| env.get_case(alert)["evidence"]["fingerprint"]["card"]["other_customers"].as_u64().unwrap_or(0);
    assert_eq!(["A02", "A12"].map(count_other_customers), [1, 0]);
}
