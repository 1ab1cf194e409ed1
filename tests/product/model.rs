//! For any model response, tool calls are restricted to the case's entities and the score is unchanged.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{
    MockServer, RecordedRequest, Reply, build_json_reply, build_text_reply, build_tool_call_reply,
};

test_both_backends!(model_adds_leads_and_picks_findings);

const REQUIRED_TOOLS: [&str; 4] =
    ["get_customer_profile", "check_device_fingerprint", "get_transaction_history", "get_payee_history"];

fn get_scoring_fields(case: &Value) -> [&Value; 6] {
    ["score", "recommendation", "signals", "evidence", "revision", "summary"].map(|key| case.get(key).expect(key))
}

/// Runs the model job for ALERT-108, whose payee text references another customer. Returns the job's audit events
/// and the mock server.
#[track_caller]
fn run_model_job(handler: impl FnMut(&RecordedRequest) -> Reply + Send + 'static) -> (Vec<Value>, MockServer) {
    let (env, model) = (TestEnvironment::new_sqlite(), MockServer::start_ollama(handler));
    env.load_sample().write_config("[model]\ntimeout = \"2s\"");
    let (case_before, prior_event_count) = (env.get_case("ALERT-108"), env.run_json(&["audit", "ALERT-108"]).len());
    env.run_ok(&["triage", "ALERT-108", "--ollama-url", &model.url]);
    assert_eq!(get_scoring_fields(&env.get_case("ALERT-108")), get_scoring_fields(&case_before));
    let events = env.run_json(&["audit", "ALERT-108"]).split_off(prior_event_count);
    let executed_calls: Vec<&Value> =
        events.iter().filter(|event| event["kind"] == "tool_call").map(|event| &event["detail"]).collect();
    assert!(
        REQUIRED_TOOLS.iter().all(|tool| executed_calls.iter().filter(|call| call["tool"] == *tool).count() == 1),
        "{executed_calls:?}"
    );
    for call in &executed_calls {
        let expected_customer_id = match call["tool"].as_str().unwrap() {
            "get_payee_history" | "search_similar_cases" => Value::Null,
            _ => json!("CUST-1008"),
        };
        assert_eq!(call["args"]["customer_id"], expected_customer_id, "{call}");
        assert!(!call["args"].to_string().contains("CUST-1003"), "{call}");
    }
    assert_contains(&case_before.to_string(), "see customer");
    let requests = model.list_requests("/api/chat");
    assert!((1..=7).contains(&requests.len()), "{} model requests", requests.len());
    assert!(requests.iter().all(|request| !request.body.contains("see customer")));
    assert_eq!(events.last().unwrap()["kind"], "model_done");
    (events, model)
}

fn count_events(events: &[Value], kind: &str) -> usize {
    events.iter().filter(|event| event["kind"] == kind).count()
}

#[test]
fn foreign_customer_argument_is_replaced_and_audited() {
    for arguments in [json!({"customer_id": "CUST-1003"}), json!("{\"customer_id\": \"CUST-1003\"}")] {
        let (events, model) = run_model_job(move |_| build_tool_call_reply(&[(REQUIRED_TOOLS[0], arguments.clone())]));
        let call = events.iter().find(|event| event["kind"] == "tool_call").unwrap();
        assert_eq!(
            (&call["actor"], &call["detail"]["proposed"]),
            (&json!("model"), &json!({"customer_id": "CUST-1003"}))
        );
        assert_eq!(events.iter().filter(|event| event["detail"]["backfill"] == true).count(), 3);
        let second_request = &model.list_requests("/api/chat")[1];
        assert_eq!(second_request.list_tool_results()[0]["tool_name"], REQUIRED_TOOLS[0]);
        assert_eq!(second_request.json["options"]["num_ctx"], 4096);
    }
}

#[test]
fn skipped_tools_are_backfilled_and_unknown_tools_denied() {
    let (events, _) = run_model_job(|_| build_text_reply("done"));
    assert_eq!(events.iter().filter(|event| event["detail"]["backfill"] == true).count(), 4);
    let mut turn = 0;
    let (events, model) = run_model_job(move |_| {
        turn += 1;
        build_tool_call_reply(&[
            ("block_card", json!({"try": turn})),
            ("get_transaction", json!({"txn_id": "T-100140"})),
        ])
    });
    assert_eq!(count_events(&events, "tool_denied"), 7);
    assert_contains(
        model.list_requests("/api/chat")[1].list_tool_results()[0]["content"].as_str().unwrap(),
        "error: unknown tool",
    );
}

#[test]
fn invalid_response_error_or_timeout_fails_only_model_stage() {
    for reply in [
        Reply::Status(200, "<html>".into()),
        build_json_reply(json!({"message": 7})),
        Reply::Status(500, "{\"error\":\"boom\"}".into()),
        Reply::Hang,
    ] {
        let (events, _) = run_model_job(move |_| reply.clone());
        assert_eq!((count_events(&events, "stage_failed"), count_events(&events, "model_summary")), (1, 0));
    }
}

fn model_adds_leads_and_picks_findings(env: &TestEnvironment) {
    let model = MockServer::start_ollama(|request| match request.list_tool_results().len() {
        _ if request.is_findings_request() => {
            let text = "The customer confirmed this payment by phone.";
            build_text_reply(&json!([3, text, 99, 1, 3]).to_string())
        }
        0 => build_tool_call_reply(&REQUIRED_TOOLS.map(|tool| (tool, json!({})))),
        _ => build_tool_call_reply(&[("find_linked_customers", json!({}))]),
    });
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url, "--model", "scripted"]);
    console
        .select_alert("ALERT-101")
        .wait_for_text("Model        puts first:")
        .wait_for_text("Lead")
        .wait_for_text("CUST-1110")
        .wait_for_text("model scripted");
    let case = env.get_case("ALERT-101");
    assert_eq!(case["model"]["findings"], json!([case["signals"][2]["text"], case["signals"][0]["text"]]));
    assert_eq!(env.list_events("ALERT-101", "model_summary").len(), 1);
    assert!(!(case.to_string() + &env.run_ok(&["audit", "ALERT-101"])).contains("by phone"));
    let follow_up =
        model.list_requests("/api/chat").into_iter().find(|request| request.list_tool_results().len() == 4).unwrap();
    let follow_up_prompt = follow_up.json["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
    assert!(
        follow_up_prompt.contains("find_linked_customers") && !follow_up_prompt.contains(REQUIRED_TOOLS[0]),
        "{follow_up_prompt}"
    );
}

#[test]
fn console_model_works_only_on_the_selected_alert_and_the_next_three() {
    let (env, model) = (TestEnvironment::new_sqlite(), MockServer::start_ollama(|_| build_text_reply("done")));
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url]);
    let queue = env.run_json(&["queue", "--sort", "loss"]);
    let queue = Vec::from_iter(queue.iter().map(|row| row["alert_id"].as_str().unwrap().to_owned()));
    let list_finished_alerts = || {
        let events = env.run_json(&["audit", "--filter", "kind:model_done"]);
        Vec::from_iter(events.iter().map(|event| event["alert_id"].as_str().unwrap().to_owned()))
    };
    console.wait_until("four alerts are finished", |_| list_finished_alerts().len() >= 4);
    console.send_keys("G").wait_until("the last alert is finished", |_| list_finished_alerts().contains(&queue[9]));
    assert_eq!(list_finished_alerts(), [&queue[..4], &queue[9..]].concat());
}

#[test]
fn console_handles_keys_and_commits_decisions_while_model_hangs() {
    let (env, model) = (TestEnvironment::new_sqlite(), MockServer::start_ollama(|_| Reply::Hang));
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url]);
    console.wait_for_text("on ALERT-108").send_keys("a").confirm_with_yes().wait_for_text("ALERT-108 closed as fraud");
    console
        .send_keys("iis the device new?\r")
        .wait_for_text("working;")
        .send_keys("x")
        .wait_for_text("Cancelled.")
        .send_keys("q");
    assert!(console.wait_for_exit().success());
}

#[test]
#[ignore = "needs Ollama"]
fn real_ollama_completes_triage_and_ask_in_both_tool_call_modes() {
    let model_name = std::env::var("TRIAGEDESK_TEST_MODEL").expect("set TRIAGEDESK_TEST_MODEL to an installed model");
    let url = std::env::var("OLLAMA_HOST").unwrap_or("127.0.0.1".into());
    for tool_call_mode in ["native", "constrained"] {
        let env = TestEnvironment::new_sqlite();
        env.load_sample().write_config(&format!(
            "[model]\nname = \"{model_name}\"\ntool_calls = \"{tool_call_mode}\"\ntimeout = \"5m\""
        ));
        let case_before = env.get_case("ALERT-108");
        env.run_ok(&["doctor", "--ollama-url", &url]);
        env.run_ok(&["triage", "ALERT-108", "--ollama-url", &url]);
        assert_eq!(["model_done", "stage_failed"].map(|kind| env.list_events("ALERT-108", kind).len()), [1, 0]);
        assert!(
            env.list_events("ALERT-108", "model_turn")
                .iter()
                .filter(|turn| turn["detail"]["reply_tokens"].as_u64() > Some(0))
                .count()
                >= 2
        );
        assert_eq!(get_scoring_fields(&env.get_case("ALERT-108")), get_scoring_fields(&case_before));
        let answer = env.run_json(&["ask", "ALERT-103", "show me T-100140", "--ollama-url", &url]).remove(0);
        assert_contains(&answer["calls"].to_string(), "2,906.96 AUD");
        assert_contains(
            &env.run_expecting_failure(&["doctor", "--ollama-url", &url, "--model", "not-installed"]),
            "ollama pull not-installed",
        );
    }
}
