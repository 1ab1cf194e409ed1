//! The model's leads, and the limits that hold for any reply.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{
    MockServer, RecordedRequest, Reply, build_sentence_reply, build_text_reply, build_tool_call_reply,
};

test_both_backends!(loop_follows_handles_to_a_fraud_two_links_away);

/// VICTIM pays MULE, who shares a device with BOSS. STRANGER only pays the same shop, and FAR is four links away.
fn load_ring(env: &TestEnvironment) {
    env.import_text(
        "customers.csv",
        "customer_id,home_country\nVICTIM,GB\nMULE,GB\nBOSS,GB\nAIDE,GB\nFAR,GB\nSTRANGER,GB\n",
    );
    env.import_text(
        "payments.csv",
        "txn_id,customer_id,at,amount,currency,payee_id,device_id,reference,is_fraud,outcome_at
T1,VICTIM,2026-12-01T10:00:00Z,900,GBP,MULE,D1,move to safe account,,
T2,MULE,2026-12-01T11:00:00Z,20,GBP,SHOP,D2,,,
T3,BOSS,2026-11-20T11:00:00Z,30,GBP,SHOP,D2,,true,2026-11-25
T4,BOSS,2026-11-21T11:00:00Z,40,GBP,AIDE,D2,,,
T5,AIDE,2026-11-22T11:00:00Z,50,GBP,FAR,D3,,,
T6,STRANGER,2026-11-22T11:00:00Z,7777,GBP,SHOP,D4,,true,2026-11-25
T7,VICTIM,2026-11-22T11:00:00Z,15,GBP,SHOP,D1,,,
",
    );
    env.import_text("alerts.csv", "alert_id,customer_id,txn_id\nA1,VICTIM,T1\n");
    env.run_ok(&["triage", "--no-model"]);
}

/// Makes every call that the schema offers.
fn reply_with_offered_calls(request: &RecordedRequest) -> Reply {
    match &request.json["format"] {
        schema if schema["enum"].is_array() => build_sentence_reply("account safety"),
        Value::Null => build_tool_call_reply(&[("get_customer_profile", json!({}))]),
        schema => build_text_reply(&json!({"tools": schema["properties"]["tools"]["items"]["enum"]}).to_string()),
    }
}

fn loop_follows_handles_to_a_fraud_two_links_away(env: &TestEnvironment) {
    const FRAUD_LEAD: &str =
        "1 confirmed fraud, 2 links away: BOSS has the same device as MULE, which received 900.00 GBP from VICTIM";
    load_ring(env);
    let (model, score) = (MockServer::start_ollama(reply_with_offered_calls), env.get_case("A1")["score"].clone());
    for tool_call_mode in ["native", "constrained"] {
        env.write_config(&format!("[model]\ntool_calls = \"{tool_call_mode}\""));
        env.run_ok(&["triage", "A1", "--ollama-url", &model.url]);
        let case = env.get_case("A1");
        let tag_lead = "reference \"move to safe account\": the model tags it impersonation";
        assert_eq!(
            case["model"]["leads"],
            json!([FRAUD_LEAD, "1 transfer partner · MULE received 900.00 GBP from VICTIM", tag_lead])
        );
        assert_eq!(case["score"], score);
    }
    let calls = env.list_events("A1", "tool_call");
    assert_eq!(
        calls.iter().filter(|call| call["detail"]["args"] == json!({"handle": "L1", "customer_id": "MULE"})).count(),
        2
    );
    for request in model.list_requests("/api/chat").iter().filter(|request| request.body.contains("safe account")) {
        assert!(
            request.json["format"]["enum"].is_array() && request.json["tools"].as_array().is_none_or(Vec::is_empty)
        );
    }
    let mut console = env.start_console(&[]);
    console.wait_for_text("2 links away").send_keys("\r").wait_for_text("enter leads");
    console.send_keys("\r").wait_for_text("Leads on A1").send_keys("\r").wait_for_text("Customer BOSS");
}

const MODEL_TEXT: &str = "Zebra";

/// Returns a random reply, which often fits the schema of `request`.
fn build_random_reply(request: &RecordedRequest, rng: &mut fastrand::Rng, runner: &mut TestRunner) -> Reply {
    let tools =
        "follow_lead follow_lead follow_money find_linked_customers get_transaction query_payments explain_score Zebra";
    let names = "handle handle txn_id customer_id show where of filter Zebra";
    let values = "L1 L2 L3 L4 T6 STRANGER FAR total customer:STRANGER Zebra";
    let mut pick_word = |words: &'static str| rng.choice(Vec::from_iter(words.split(' '))).unwrap();
    let calls = [(); 6].map(|()| (pick_word(tools), json!({pick_word(names): pick_word(values)})));
    let (kind, names) = (pick_word("text json calls calls schema schema"), calls.each_ref().map(|(tool, _)| *tool));
    match (kind, request.json["format"]["pattern"].as_str()) {
        ("text", _) => build_text_reply(&format!("The customer confirmed it. {MODEL_TEXT} 12.")),
        ("json" | "schema", _) if request.is_findings_request() => {
            build_text_reply(&json!([MODEL_TEXT, 2]).to_string())
        }
        ("json", _) => build_text_reply(&json!({"tools": names, "text": MODEL_TEXT}).to_string()),
        ("schema", Some(pattern)) => {
            let sentences = proptest::string::string_regex(&pattern[1..pattern.len() - 1]).unwrap();
            build_sentence_reply(&sentences.new_tree(runner).unwrap().current())
        }
        ("schema", None) if request.json["format"]["enum"].is_array() => build_sentence_reply(MODEL_TEXT),
        ("schema", None) => reply_with_offered_calls(request),
        _ => build_tool_call_reply(&calls),
    }
}

#[test]
fn no_reply_adds_its_own_text_reads_outside_the_links_or_changes_the_score() {
    let env = TestEnvironment::new_sqlite();
    load_ring(&env);
    let (mut rng, mut runner) = (fastrand::Rng::with_seed(19), TestRunner::deterministic());
    let model = MockServer::start_ollama(move |request| build_random_reply(request, &mut rng, &mut runner));
    let get_scoring_fields =
        |case: &Value| ["score", "recommendation", "signals", "revision"].map(|key| case[key].clone());
    let (expected_fields, mut shown_text) = (get_scoring_fields(&env.get_case("A1")), String::new());
    let questions =
        ["what about payments over 10 (or a.b*) in November?", "show me T6", "who paid this payee?", "and to SHOP?"];
    for round in 0..60 {
        env.write_config(&format!("[model]\ntool_calls = \"{}\"", ["native", "native", "constrained"][round % 3]));
        env.run_ok(&["triage", "A1", "--ollama-url", &model.url]);
        shown_text += &env.run_ok(&["ask", "A1", questions[round % questions.len()], "--ollama-url", &model.url]);
        let case = env.get_case("A1");
        assert_eq!(get_scoring_fields(&case), expected_fields);
        shown_text += &case.to_string();
    }
    for kind in ["tool_result", "answer", "model_summary"] {
        shown_text += &Value::from(env.list_events("A1", kind)).to_string();
    }
    ["2 links away", "Understood as", "Cannot answer"]
        .iter()
        .for_each(|expected| assert_contains(&shown_text, expected));
    for text in [MODEL_TEXT, "confirmed it", "STRANGER", "7,777", "FAR"] {
        assert!(!shown_text.contains(text), "{text} is shown");
    }
}
