//! The record of a call to the customer.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, build_text_reply};
use crate::support::terminal::{DOWN, RIGHT};

test_both_backends!(disputed_payment_is_no_longer_allowed);

fn disputed_payment_is_no_longer_allowed(env: &TestEnvironment) {
    let model = MockServer::start_ollama(|_| build_text_reply("done"));
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url]);
    console.select_alert("ALERT-109").wait_for_text("ALLOW 1").send_keys("C").wait_for_text("Recognises");
    console.send_keys(&format!("{RIGHT}{DOWN}{DOWN}{RIGHT}")).wait_for_text("•no ");
    console.send_keys("I never paid with 4111111111111111\r").wait_for_text("Call recorded on ALERT-109");
    console.wait_for_text("does not recognise the payment").wait_for_text("you choose the verdict");
    assert_contains(&env.run_ok(&["case", "ALERT-109"]), "Next The customer denies the payment");
    assert_contains(env.get_case("ALERT-109")["next_step"].as_str().unwrap(), "Before the call: ");
    let call = env.get_case("ALERT-109")["calls"][0].clone();
    assert_eq!(json!([call["channel"], call["reached"], call["recognised"]]), json!(["sms", true, false]));
    assert!(!call["statement"].as_str().unwrap().contains("41111111"), "{call}");
    let is_tagged =
        || model.list_requests("/api/chat").iter().any(|request| request.json.to_string().contains("i never paid"));
    console.wait_until("the statement is sent to the tagger", |_| is_tagged());
}
