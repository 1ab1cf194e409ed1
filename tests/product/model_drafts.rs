//! The model's drafts, which the analyst edits: a note, and a queue filter.

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, build_sentence_reply, build_text_reply};

test_both_backends!(plain_words_become_a_filter_that_applies_on_enter);

#[test]
fn note_draft_is_marked_and_saved_only_by_the_analyst() {
    let model = MockServer::start_ollama(|_| build_text_reply("She paid 9,832.36 AUD, then 450 to ACC-77.\u{1b}"));
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&["--ollama-url", &model.url]);
    console.select_alert("ALERT-101").send_keys("N").wait_for_text("[Drafted by the model] She paid 9,832.36 AUD");
    console.wait_for_text("Not in the evidence: 450, ACC-77 ");
    assert!(env.list_events("ALERT-101", "note").is_empty());
    console.send_keys("\r").wait_until("the note is saved", |_| !env.list_events("ALERT-101", "note").is_empty());
    assert_eq!(
        env.list_events("ALERT-101", "note")[0]["detail"]["text"],
        "[Drafted by the model] She paid 9,832.36 AUD, then 450 to ACC-77."
    );
}

#[test]
fn drafts_without_a_model_name_the_cause() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    console.select_alert("ALERT-101").send_keys("N").wait_for_text("No draft: no model is available");
    console
        .send_keys("\x1b")
        .wait_for_text("No note was added")
        .send_keys("pabroad\r")
        .wait_for_text("No filter: no model");
    assert_contains(&env.run_expecting_failure(&["queue", "--propose", "abroad"]), "needs a model");
}

fn plain_words_become_a_filter_that_applies_on_enter(env: &TestEnvironment) {
    const WORDS: &str = "Foreign card payments over 500 since 1 December 2026";
    const FILTER: &str = "has:card foreign:yes amount>500 time>=2026-12-01";
    let model =
        MockServer::start_ollama(|_| build_sentence_reply("all foreign card payments over 500 since 1 December 2026"));
    assert_eq!(env.load_sample().run_ok(&["queue", "--propose", WORDS, "--ollama-url", &model.url]).trim_end(), FILTER);
    env.run_ok(&["triage", "--no-model"]);
    assert_eq!(env.list_alert_ids(FILTER), ["ALERT-102"]);
    assert_eq!(env.list_alert_ids("card_present:no amount>500 direction:out"), ["ALERT-102"]);
    assert!(env.list_alert_ids("time<2026-12-01").is_empty() && env.list_alert_ids("direction:in").is_empty());
    let mut console = env.start_console(&["--ollama-url", &model.url]);
    console.wait_for_text("ALERT-110").send_keys(&format!("p{WORDS}\r")).wait_for_text(FILTER);
    assert_contains(&console.get_screen_text(), "ALERT-110");
    console.send_keys("\r").wait_for_text_absent("ALERT-110").wait_for_text("ALERT-102");
}
