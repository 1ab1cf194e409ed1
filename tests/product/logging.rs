//! The diagnostic log: its location, its level, and the absence of record values and secrets.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::environment::{TestEnvironment, get_fixture_path, run_command};
use crate::support::http::{MockServer, WEBHOOK_SECRET, build_status_reply, build_text_reply, build_tool_call_reply};
use crate::support::terminal::Terminal;
use crate::support::webhook::{URL_TOKEN, list_received_targets, start_webhook};
use crate::support::{assert_contains, wait_until};

const LOG_DIRECTORY: &str = ".local/state/triagedesk/log";
const STAGE_NAMES: [&str; 5] = ["INTAKE", "ENRICHMENT", "RISK", "CASE", "GATE"];

fn read_log(env: &TestEnvironment) -> String {
    let entries = fs::read_dir(env.resolve_path(LOG_DIRECTORY)).unwrap();
    entries.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect()
}

fn list_logged_stages(log: &str) -> Vec<&str> {
    log.split("stage{name=").skip(1).map(|text| text.split_once('}').unwrap().0).collect()
}

fn build_command_with_filter(env: &TestEnvironment, log_filter: &str, args: &[&str]) -> Command {
    let mut command = env.build_command(args);
    command.env("TRIAGEDESK_LOG", log_filter);
    command
}

#[track_caller]
fn run_with_filter(env: &TestEnvironment, log_filter: &str, args: &[&str]) -> String {
    let output = run_command(&mut build_command_with_filter(env, log_filter, args), b"");
    assert_eq!(output.exit_code, 0, "{args:?}: {}", output.stderr);
    output.stdout
}

fn create_environment_with_unscored_alert() -> TestEnvironment {
    let env = TestEnvironment::new_sqlite();
    run_with_filter(&env, "off", &["import", &env.write_file("alerts.csv", "alert_id,customer_id\nA1,C1\n")]);
    env
}

#[test]
fn doctor_names_log_file_in_directory_with_mode_0700() {
    let env = TestEnvironment::new_sqlite();
    let output = env.run_ok(&["doctor"]);
    let log_path = Path::new(output.lines().find_map(|line| line.strip_prefix("ok   log ")).unwrap().trim());
    let log_directory = log_path.parent().unwrap();
    assert_eq!(log_directory, env.resolve_path(LOG_DIRECTORY));
    assert_eq!(fs::metadata(log_directory).unwrap().permissions().mode() & 0o777, 0o700);
    assert_contains(&fs::read_to_string(log_path).unwrap(), "doctor check finished");
}

#[test]
fn only_verbose_option_logs_span_for_each_stage() {
    for (args, expected_stages) in [(&["-v", "triage"][..], &STAGE_NAMES[..]), (&["triage"], &[])] {
        let env = create_environment_with_unscored_alert();
        env.run_ok(args);
        let log = read_log(&env);
        assert_contains(&log, "scoring finished");
        assert_eq!(list_logged_stages(&log), expected_stages, "{args:?}");
    }
}

#[test]
fn environment_variable_overrides_level() {
    let env = create_environment_with_unscored_alert();
    run_with_filter(&env, "debug", &["triage"]);
    assert_eq!(list_logged_stages(&read_log(&env)), STAGE_NAMES);

    let env = create_environment_with_unscored_alert();
    run_with_filter(&env, "info", &["-v", "triage"]);
    let log = read_log(&env);
    assert_contains(&log, "scoring finished");
    assert!(!log.contains("DEBUG"), "{log}");
}

#[test]
fn invalid_filter_is_rejected() {
    let env = create_environment_with_unscored_alert();
    for log_filter in ["loud", "triagedesk=loud", "triagedesk=debug=info"] {
        let output = run_command(&mut build_command_with_filter(&env, log_filter, &["queue"]), b"");
        assert_eq!(output.exit_code, 1, "{log_filter}");
        assert_contains(&output.stderr, "TRIAGEDESK_LOG is not a valid log filter");
    }
}

#[test]
fn read_only_option_creates_no_log() {
    let env = create_environment_with_unscored_alert();
    env.run_ok(&["--read-only", "doctor"]);
    assert!(env.start_console(&["--read-only"]).send_keys("q").wait_for_exit().success());
    assert!(!env.resolve_path(LOG_DIRECTORY).exists());

    env.run_ok(&["doctor"]);
    assert_contains(&read_log(&env), "doctor check finished");
}

/// Returns the ids, payee names and amounts of the sample alerts.
fn collect_sample_values() -> BTreeSet<String> {
    let alerts_jsonl = fs::read_to_string(get_fixture_path("desk/alerts.jsonl")).unwrap();
    let alerts: Vec<Value> = alerts_jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut values = BTreeSet::new();
    for key in ["alert_id", "customer_id", "txn_id", "card_id", "device_id", "payee_id", "payee"] {
        let field_values = Vec::from_iter(alerts.iter().filter_map(|alert| alert[key].as_str()).map(str::to_owned));
        assert!(!field_values.is_empty(), "no sample alert has the key {key}");
        values.extend(field_values);
    }
    // A smaller amount, such as 1.16, can also occur in a timestamp or a duration.
    let amounts = alerts.iter().map(|alert| alert["amount"].as_f64().unwrap()).filter(|amount| *amount >= 1000.0);
    values.extend(amounts.map(|amount| amount.to_string()));
    values
}

#[test]
fn trace_log_contains_no_record_value_or_secret() {
    const QUESTION: &str = "is the device new to this grandmother?";
    const MODEL_SENTENCE: &str = "The payment is 3,375.84 AUD";
    let env = TestEnvironment::new_sqlite();
    let webhook = start_webhook(&env, "", |_| build_status_reply(200));
    let model = MockServer::start_ollama(|request| match request.list_tool_results().len() {
        _ if request.is_sentence_request() => build_tool_call_reply(&[(MODEL_SENTENCE, json!({}))]),
        0 => build_tool_call_reply(&[
            ("check_device_fingerprint", json!({})),
            ("get_transaction", json!({"txn_id": "T-100140"})),
        ]),
        _ => build_text_reply(""),
    });
    for name in ["customers.csv", "devices.csv", "transactions.csv", "alerts.jsonl"] {
        run_with_filter(&env, "trace", &["import", &get_fixture_path(&format!("desk/{name}"))]);
    }
    run_with_filter(&env, "trace", &["triage", "--ollama-url", &model.url]);
    run_with_filter(&env, "trace", &["ask", "ALERT-101", QUESTION, "--ollama-url", &model.url]);
    let mut console = Terminal::start(build_command_with_filter(&env, "trace", &[]), 140, 40);
    console.wait_for_text("q quit").select_alert("ALERT-102");
    console.send_keys("a").confirm_with_yes().wait_for_text("closed as fraud");
    wait_until("the action is delivered", || env.list_actions() == ["block_card CARD-1002 delivered"]);
    assert!(console.send_keys("q").wait_for_exit().success());
    assert_eq!(list_received_targets(&webhook), ["CARD-1002"]);

    let log = read_log(&env);
    for expected_text in ["stage{name=GATE}", "scoring finished", "delivery attempted", "console stopped"] {
        assert_contains(&log, expected_text);
    }
    let mut record_values = collect_sample_values();
    record_values.extend([QUESTION, "grandmother", MODEL_SENTENCE, "3,375.84", "9,832.36"].map(str::to_owned));
    // Positive control: the commands processed each value in the form in which the log is searched for it.
    let cases: String = (101..=110).map(|number| env.get_case(&format!("ALERT-{number}")).to_string()).collect();
    let stored_text = cases + &env.run_ok(&["audit", "export"]);
    record_values.iter().for_each(|value| assert!(stored_text.contains(value), "{value:?} is not stored"));

    let decoded_secret = String::from_utf8(STANDARD.decode(WEBHOOK_SECRET).unwrap()).unwrap();
    for value in record_values.iter().map(String::as_str).chain([URL_TOKEN, WEBHOOK_SECRET, &decoded_secret]) {
        assert_eq!(log.lines().find(|line| line.contains(value)), None, "the log contains {value:?}");
    }
}
