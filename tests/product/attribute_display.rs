//! Attributes are shown on a case and in its export, and are never sent to the model.

use serde_json::json;
use triagedesk::domain::records::RecordKind;

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, build_text_reply, build_tool_call_reply};

test_both_backends!(case_shows_attributes_of_alert_payment_and_customer);

fn case_shows_attributes_of_alert_payment_and_customer(env: &TestEnvironment) {
    env.load_attribute_sample().run_ok(&["triage"]);
    let case = env.get_case("A2");
    assert_eq!((&case["attributes"]["channel"], &case["attributes"]["mcc"]), (&json!("app"), &json!("7995")));
    assert_eq!(case["customer_attributes"], json!({}));
    assert_eq!(env.get_case("A3")["customer_attributes"], json!({"channel": "branch", "vulnerable": true}));
    assert_eq!(env.get_case("A4")["attributes"], json!({}));
    assert_contains(&env.run_ok(&["case", "A3"]), "Attributes mcc 742 · vendor_score n/a · reference rent,\n");
}

#[test]
fn many_attributes_are_summarised_on_case_and_listed_in_export() {
    let env = TestEnvironment::new_sqlite();
    let members = String::from_iter((0..400).map(|n| format!(r#","v{n}":{n}"#)));
    let json = format!(r#"{{"note":"<b>\u001b[2J"{members}}}"#);
    env.load_attribute_sample().set_attributes(RecordKind::Transactions, "T1", &json);
    env.run_ok(&["triage"]);
    let text = env.run_ok(&["case", "A1"]);
    let line = text.lines().find(|line| line.starts_with("Attributes")).unwrap();
    assert!(line.starts_with(r"Attributes note <b>\x1b[2J · v0 0") && line.ends_with(" more"), "{line}");
    assert!(line.chars().count() < 150, "{line}");
    let page = env.run_ok(&["audit", "export", "A1", "--format", "html"]);
    for expected_text in [">v399</th><td>399<", "Ana@Example.com", r"&#60;b&#62;\x1b[2J"] {
        assert_contains(&page, expected_text);
    }
}

#[test]
fn attributes_never_reach_prompt() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample();
    for (kind, id) in [
        (RecordKind::Alerts, "ALERT-101"),
        (RecordKind::Transactions, "T-100055"),
        (RecordKind::Customers, "CUST-1001"),
    ] {
        env.define_typed_attributes(kind, &format!("canary_{kind}:text"));
        env.set_attributes(kind, id, &format!(r#"{{"canary_{kind}":"canary value"}}"#));
    }
    let tool_calls = [
        ("get_customer_profile", json!({})),
        ("get_transaction", json!({"txn_id": "T-100055"})),
        ("get_transaction_history", json!({})),
        ("get_prior_alerts", json!({})),
        ("find_linked_customers", json!({})),
        ("search_similar_cases", json!({})),
    ];
    let model = MockServer::start_ollama(move |request| {
        if !request.list_tool_results().is_empty() { build_text_reply("") } else { build_tool_call_reply(&tool_calls) }
    });
    env.run_ok(&["triage", "ALERT-101", "--ollama-url", &model.url]);
    for question in ["show me T-100055", "where does she live?", "what did she spend?"] {
        env.run_ok(&["ask", "ALERT-101", question, "--ollama-url", &model.url]);
    }
    assert_eq!(env.run_ok(&["case", "ALERT-101"]).matches("canary value").count(), 3);
    let called_tools = Vec::from_iter(
        env.list_events("ALERT-101", "tool_call").into_iter().map(|event| event["detail"]["tool"].clone()),
    );
    assert!(called_tools.contains(&json!("get_transaction")) && called_tools.contains(&json!("get_customer_profile")));
    let requests = model.list_requests("/api/chat");
    assert!(requests.iter().any(|request| !request.list_tool_results().is_empty()));
    assert!(requests.iter().any(|request| request.is_sentence_request()));
    for request in requests {
        assert!(!request.body.to_lowercase().contains("canary"), "{}", request.body);
    }
}
