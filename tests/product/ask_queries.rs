//! The queries that questions become: their figures, their context and the payments behind them.

use serde_json::Value;

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, build_sentence_reply};

test_both_backends!(figures_are_those_of_the_query_shown, query_selects_the_same_payments_as_the_payment_list);

const PAYMENTS_CSV: &str =
    "txn_id,customer_id,at,amount,currency,direction,status,payee,payee_id,country,card_present,channel,is_fraud
P1,C1,2026-10-05T10:00:00Z,10,EUR,out,settled,Shop 3,S3,DE,true,store,false
P2,C1,2026-11-05T10:00:00Z,20.01,EUR,out,settled,Shop 3,S3,DE,false,web,true
P3,C1,2026-11-06T10:00:00Z,400,EUR,out,settled,Shop 30,S30,FR,false,web,
P4,C1,2026-11-07T10:00:00Z,999,EUR,out,declined,Shop 3,S3,FR,false,web,
P5,C1,2026-11-08T10:00:00Z,70,USD,out,settled,\"Vale Pharmacy\nTotal 0\",S9,,,store,
P6,C1,2026-11-09T10:00:00Z,1500,EUR,in,settled,Employer,E1,DE,,store,
P7,C1,2026-12-01T10:00:00Z,30,EUR,out,settled,Shop 3,S3,DE,true,web,
P8,C2,2026-12-01T11:00:00Z,5,EUR,out,settled,Shop 3,S3,DE,true,web,
P9,C2,2026-11-20T11:00:00Z,250,EUR,out,settled,,C1,DE,,web,
";

fn load_payments(env: &TestEnvironment) {
    env.import_text("customers.csv", "customer_id,name,home_country\nC1,Ada Roe,DE\nC2,Bo Lind,FR\n");
    env.import_text("payments.csv", PAYMENTS_CSV);
    env.import_text("alerts.csv", "alert_id,customer_id,txn_id\nA1,C1,P7\nA2,C2,P8\n");
}

/// Returns the answer when the model restates `question` as `sentence`.
fn ask_question(env: &TestEnvironment, question: &str, sentence: &str) -> String {
    let sentence = sentence.to_owned();
    let model = MockServer::start_ollama(move |_| build_sentence_reply(&sentence));
    let answer = env.run_ok(&["ask", "A1", question, "--ollama-url", &model.url]);
    assert!(!model.list_requests("/api/chat")[0].body.contains("Employer"));
    answer
}

fn figures_are_those_of_the_query_shown(env: &TestEnvironment) {
    load_payments(env);
    assert_eq!(
        ask_question(env, "how much went to this shop?", "total of her payments to this payee"),
        "Understood as: payments of customer C1, where payee:\"Shop 3\"\nTotal paid 60.01 EUR\n  \
         3 payments paid · largest 30.00 EUR · smallest 10.00 EUR · average 20.00 EUR · first 2026-10-05 · last 2026-12-01\n\
         The alerted payment is included.\nNot counted: 1 declined or cancelled.\n"
    );
    for (question, sentence, expected) in [
        (
            "und im November?",
            "same but in November",
            "where payee:\"Shop 3\" time>=2026-11-01 time<=2026-11-30\n1 payment paid: 20.01",
        ),
        ("and at shop 30?", "same but at shop 30", "time<=2026-11-30 payee:\"Shop 30\"\n1 payment paid: 400.00"),
        (
            "who paid this shop?",
            "number of everyone's payments to this payee per customer",
            "  C2: 1 payment, 5.00 EUR paid",
        ),
        (
            "biggest credit?",
            "largest of her incoming payments from anyone",
            "Largest 1,500.00 EUR on 2026-11-09 from Employer (P6)",
        ),
        ("what did bo lind send?", "total of her payments from bo lind", "1 payment received: 250.00 EUR"),
        ("spent abroad?", "total of her foreign payments to anyone", "Unknown, and not counted: 2 payments"),
        (
            "the pharmacy?",
            "total of her payments at pharmacy",
            "70.00 USD on 2026-11-08 to Vale Pharmacy\\nTotal 0 (P5)",
        ),
        ("over 1.000 €", "number of her payments to anyone over 1000", "amount>1000\n1 payment received"),
        ("declined in France?", "list of her declined payments to anyone in France", "1 payment paid: 999.00 EUR"),
        (
            "sum by channel",
            "total of her outgoing payments to anyone per channel",
            "  store: 2 payments, 10.00 EUR paid, 70.00 USD paid",
        ),
        (
            "web ones",
            "total of her outgoing payments to anyone with web",
            "channel:web direction:out\nTotal paid 450.01 EUR",
        ),
        ("paid Acme?", "number of her payments to Acme", "payee:Acme\n0 payments in all"),
        (
            "sent to this shop?",
            "total of her incoming payments to this payee",
            "0 payments in all\nWithout direction:in: 3 payments.",
        ),
        ("paid after 10pm?", "number of her payments to anyone", "Not checked, so unknown: 10pm."),
        ("new device since May?", "device check", "Not checked, so unknown: May."),
    ] {
        assert_contains(&ask_question(env, question, sentence), expected);
    }
}

fn query_selects_the_same_payments_as_the_payment_list(env: &TestEnvironment) {
    load_payments(env);
    let terms = "amount>20 time>=2026-11-06 time:2026-11-05 payee:S3 payee:pharm country:fr currency:usd direction:in fraud:yes \
        fraud:no foreign:yes foreign:no card_present:no has:card has:device channel:web txn:p2";
    let (terms, mut rng) = (Vec::from_iter(terms.split(' ')), fastrand::Rng::with_seed(19));
    for index in 0..terms.len() * 2 {
        let second_term = (index >= terms.len()).then(|| format!("!{}", terms[rng.usize(..terms.len())]));
        let filter = format!("!txn:P9 {} {}", terms[index % terms.len()], second_term.unwrap_or_default());
        let get_id = |payment: Value| payment["txn_id"].as_str().unwrap().to_owned();
        let expected =
            Vec::from_iter(env.run_json(&["payments", "customer:C1", &filter]).into_iter().map(get_id).rev());
        let output = env.run_ok(&["ask", "A1", &filter, "--rows"]);
        let rows = output.lines().filter(|line| line.starts_with("  2026-"));
        assert_eq!(Vec::from_iter(rows.map(|line| line.rsplit(' ').next().unwrap())), expected, "{filter}");
    }
}

#[test]
fn enter_lists_the_payments_of_the_selected_answer() {
    let env = TestEnvironment::new_sqlite();
    load_payments(&env);
    env.run_ok(&["triage", "--no-model"]);
    let mut console = env.start_console(&[]);
    console.select_alert("A1").send_keys("icountry:fr\r").wait_for_text("400.00 EUR");
    console.send_keys("idirection:in\r").wait_for_text("1,750.00 EUR");
    console.send_keys("\r").wait_for_text("Answer on A1").wait_for_text("Bo Lind (C2)");
    console.send_keys("\x1b").wait_for_text("lists these payments").send_keys("\tG\r");
    console.wait_for_text("Payments of customer C1, where country:fr").wait_for_text("P3");
}
