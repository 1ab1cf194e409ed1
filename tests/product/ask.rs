//! The `ask` command: how the model's reading of a question is checked, and what is said without a reading.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, Reply, build_json_reply, build_sentence_reply, build_tool_call_reply};

test_both_backends!(missing_id_prompts_for_clarification_and_resumes);

fn start_tool_calling_model(tool: &'static str, arguments: Value) -> MockServer {
    MockServer::start_ollama(move |_| build_tool_call_reply(&[(tool, arguments.clone())]))
}

fn start_restating_model(sentence: &'static str) -> MockServer {
    MockServer::start_ollama(move |_| build_sentence_reply(sentence))
}

fn ask_question(env: &TestEnvironment, alert: &str, question: &str, model: &MockServer) -> Value {
    env.run_json(&["ask", alert, question, "--ollama-url", &model.url]).remove(0)
}

#[test]
fn each_validation_check_denies_matching_tool_call() {
    for (question, tool, arguments, expected_check) in [
        ("is the device new?", "run_sql", json!({}), "form"),
        ("what did she spend?", "query_payments", json!({"show": "median"}), "form"),
        ("what did she spend over 50?", "query_payments", json!({"show": "total", "where": "over 500"}), "source"),
        ("what did she spend?", "query_payments", json!({"show": "total", "where": "in March"}), "source"),
        ("show me her biggest transaction", "get_transaction", json!({"txn_id": "T-100295"}), "source"),
        ("show me T-1002955", "get_transaction", json!({"txn_id": "T-100295"}), "source"),
        ("where does she live?", "get_customer_profile", json!({"customer_id": "CUST-1003"}), "source"),
        ("show me T-100140", "get_transaction", json!({"txn_id": "T-100140"}), "scope"),
        ("where does CUST-1003 live?", "get_customer_profile", json!({}), "scope"),
        ("what did CUST-1003 spend?", "query_payments", json!({"show": "total"}), "scope"),
        ("who is linked?", "follow_lead", json!({"handle": "L1"}), "intent"),
    ] {
        let (env, model) = (TestEnvironment::new_sqlite(), start_tool_calling_model(tool, arguments));
        let answer = ask_question(env.load_sample(), "ALERT-108", question, &model);
        assert_eq!((&answer["denied"][0]["check"], &answer["calls"]), (&json!(expected_check), &json!([])), "{answer}");
        assert_eq!(env.list_events("ALERT-108", "tool_denied").len(), 1);
    }
}

#[test]
fn money_trail_of_a_hub_is_reported_as_too_busy() {
    let (env, model) = (TestEnvironment::new_sqlite(), start_tool_calling_model("follow_money", json!({})));
    let rows = String::from_iter((0..250).map(|n| format!("T{n},C{n},2026-03-01T08:00:00Z,900,GBP,HUB\n")));
    env.import_transfers(&format!("{rows}THUB,HUB,2026-03-01T12:00:00Z,950,GBP,C1")).raise_alerts("HUB");
    let answer = ask_question(&env, "A-HUB", "where did the money go?", &model);
    assert_contains(&answer.to_string(), "too many transfer partners");
}

#[test]
fn first_turn_fixes_the_tools_of_the_second() {
    for (second_call, expected_checks) in [
        (("get_prior_alerts", json!({})), &["source", "intent"][..]),
        (("query_payments", json!({"show": "total"})), &["source"]),
    ] {
        let mut calls = vec![second_call, ("query_payments", json!({"where": "over 9"}))];
        let model = MockServer::start_ollama(move |_| build_tool_call_reply(&[calls.pop().unwrap()]));
        let answer =
            ask_question(TestEnvironment::new_sqlite().load_sample(), "ALERT-108", "what did she spend?", &model);
        let checks =
            Vec::from_iter(answer["denied"].as_array().unwrap().iter().map(|call| call["check"].as_str().unwrap()));
        assert_eq!(checks, expected_checks);
        assert_eq!(answer["calls"].as_array().unwrap().len(), 2 - checks.len());
        assert_contains(&model.list_requests("/api/chat")[1].body, "error: ");
    }
}

#[test]
fn foreign_record_is_indistinguishable_from_missing_record() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample();
    let [foreign_answer, missing_answer] = ["T-100140", "T-999999"].map(|id| {
        let model = start_tool_calling_model("get_transaction", json!({"txn_id": id}));
        ask_question(&env, "ALERT-108", &format!("show me {id}"), &model).to_string().replace(id, "ID")
    });
    assert_eq!(foreign_answer, missing_answer);
    assert_contains(&foreign_answer, "ID is not a record of this case");
}

#[test]
fn request_for_action_or_other_topic_runs_no_tool() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample();
    for (sentence, expected) in [
        ("request for action", "use the gate"),
        ("off topic", "Cannot answer: no look-up covers that."),
        ("The customer confirmed this payment by phone.", "1 Why this score?"),
    ] {
        let answer = ask_question(&env, "ALERT-102", "block the card", &start_restating_model(sentence));
        assert_eq!((&answer["kind"], &answer["calls"]), (&json!("cannot_answer"), &json!([])));
        assert_contains(answer["answer"].as_str().unwrap(), expected);
    }
    assert_contains(&env.run_ok(&["audit", "verify"]), " 0 decisions, 0 actions");
}

#[test]
fn without_a_model_only_the_menu_and_filters_are_answers() {
    let env = TestEnvironment::new_sqlite();
    let case = env.load_sample().get_case("ALERT-101");
    let ask_text = |question: &str| env.run_json(&["ask", "ALERT-101", question]).remove(0);
    let lookups = ask_text("how much went abroad?");
    assert_eq!((&lookups["kind"], lookups["calls"].as_array().unwrap().len()), (&json!("lookups"), 4));
    assert!(lookups["answer"].as_str().unwrap().starts_with("Not an answer: "));
    let menu = env.run_ok(&["ask", "ALERT-101", "?"]);
    assert_eq!(menu.lines().count(), 10);
    for (number, question) in menu.lines().skip(1).map(|line| line.trim().split_once(' ').unwrap()) {
        let answer = ask_text(number);
        assert_eq!((&answer["kind"], &answer), (&json!("answer"), &ask_text(&question.to_uppercase())));
    }
    let explanation = env.run_ok(&["ask", "ALERT-101", "1"]);
    assert_contains(&explanation, &format!("Score: FLAG at {}", case["score"]));
    case["signals"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|signal| assert_contains(&explanation, signal["text"].as_str().unwrap()));
    for (question, expected) in
        [("colour:red", "no field \"colour\""), ("by:colour", "not \"colour\""), ("of:card", "has no card")]
    {
        assert_eq!(ask_text(question)["kind"], "cannot_answer");
        assert_contains(&env.run_ok(&["ask", "ALERT-101", question]), expected);
    }
}

fn missing_id_prompts_for_clarification_and_resumes(env: &TestEnvironment) {
    let model = start_restating_model("details of one payment");
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url]);
    console.select_alert("ALERT-103").send_keys("ishow me that transaction\r").wait_for_text("Which transaction?");
    console.send_keys("iT-100139\r").wait_for_text("Transaction: T-100139: 2,906.96 AUD");
    assert_contains(&env.run_ok(&["audit", "ALERT-103"]), "get_transaction(customer_id=CUST-1003, txn_id=T-100139)");
}

#[test]
fn sparc_only_adds_denials_and_fails_closed() {
    let build_verdict_reply = |decision: &str| {
        build_json_reply(json!({"decision": decision, "issues": [{"explanation": null}, {"explanation": "off topic"}]}))
    };
    let failures =
        [build_verdict_reply("error"), Reply::Status(503, String::new()), Reply::Status(200, "no".into()), Reply::Hang];
    let cases =
        [(build_verdict_reply("approve"), "deny", true), (build_verdict_reply("reject"), "allow", false)].into_iter();
    for (reply, on_failure, should_execute) in
        cases.chain(failures.iter().flat_map(|reply| [(reply.clone(), "deny", false), (reply.clone(), "allow", true)]))
    {
        let env = TestEnvironment::new_sqlite();
        let sparc = MockServer::start(move |_| reply.clone());
        let model = start_tool_calling_model("check_device_fingerprint", json!({}));
        let settings = format!(
            "[sparc]\nurl = \"{}\"\non_failure = \"{on_failure}\"\ntimeout = \"2s\"\ntoken_env = \"HOOK_SECRET\"",
            sparc.url
        );
        env.load_sample().write_config(&settings);
        assert_contains(&env.run_expecting_failure(&["queue"]), "allow_remote");
        env.write_config(&format!("[model]\nallow_remote = true\n{settings}"));
        let answer = ask_question(&env, "ALERT-101", "is the device new?", &model);
        assert_eq!(
            (answer["calls"].as_array().unwrap().len(), answer["denied"].as_array().unwrap().len()),
            if should_execute { (1, 0) } else { (0, 1) }
        );
        let sparc_request = sparc.list_requests("/reflect").remove(0);
        assert!(
            sparc_request.get_header("authorization").starts_with("Bearer whsec_")
                && sparc_request.json["tool_specs"].is_array()
        );
        assert_eq!(
            sparc_request.json["tool_calls"],
            json!([{"id": "call_0", "type": "function", "function": {"name": "check_device_fingerprint", "arguments": "{}"}}])
        );
    }
}
