//! Asks the questions of `value_questions.csv`, and checks each answer for a value that SQL computes independently.

use std::process::Command;
use std::time::Instant;

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::Value;
use triagedesk::domain::text::{format_count, format_thousands};

use crate::support::environment::{TestEnvironment, get_fixture_path};

pub const SAMPLE_FILES: [&str; 4] = ["customers.csv", "devices.csv", "transactions.csv", "alerts.jsonl"];

/// The payments, with the relation of each to the payment of the alert `?1`.
const PAYMENTS_SQL: &str = "SELECT txn.customer_id AS customer, date(txn.at / 1000000, 'unixepoch') AS day,
    txn.amount / 1e4 AS amount, txn.direction, txn.payee, txn.country, txn.device_id AS device, txn.card_present,
    txn.customer_id = alerted.customer_id AS own, txn.payee_id = alerted.payee_id AS same_payee,
    txn.device_id = alerted.device_id AS same_device, txn.card_id = alerted.card_id AS same_card
    FROM txn, txn alerted WHERE alerted.txn_id = (SELECT txn_id FROM alert WHERE alert_id = ?1)";

#[derive(Deserialize)]
struct ValueQuestion {
    split: String,
    alert_id: String,
    /// Asked first, if `question` is a follow-up.
    previous_question: Option<String>,
    question: String,
    measure: String,
    /// SQL on the columns of `PAYMENTS_SQL`.
    condition: String,
}

impl ValueQuestion {
    fn compute_expected_value(&self, connection: &Connection) -> String {
        let format_amount = |function| (format!("printf('%.2f', {function}(amount))"), String::new());
        let format_top = |column: &str, total| (column.to_owned(), format!("GROUP BY {column} ORDER BY {total} DESC"));
        let (expression, suffix) = match self.measure.split_once(' ').unwrap_or((&self.measure, "")) {
            ("count", _) => ("count(*)".to_owned(), String::new()),
            ("mean", _) => format_amount("avg"),
            ("distinct", column) => (format!("count(DISTINCT {column})"), String::new()),
            ("first", column) => (format!("min({column})"), String::new()),
            ("last", column) => (format!("max({column})"), String::new()),
            ("top", column) => format_top(column, "count(*)"),
            ("largest", column) => format_top(column, "sum(amount)"),
            (function, _) => format_amount(function),
        };
        let sql = format!("SELECT CAST({expression} AS TEXT) FROM ({PAYMENTS_SQL}) WHERE {} {suffix}", self.condition);
        let value: String = connection.query_row(&sql, [&self.alert_id], |row| row.get(0)).unwrap();
        if value.parse::<f64>().is_ok() { format_thousands(value) } else { value }
    }
}

/// True if `value` is in `text` and is not part of a longer number, date or id.
fn contains_value(text: &str, value: &str) -> bool {
    let pad_words = |text: &str| {
        String::from_iter(
            text.split_whitespace().map(|word| format!(" {} ", word.trim_matches(|c: char| !c.is_alphanumeric()))),
        )
    };
    pad_words(text).contains(&pad_words(value))
}

fn list_questions(split: &str) -> Vec<ValueQuestion> {
    let questions = csv::Reader::from_reader(&include_bytes!("value_questions.csv")[..]).into_deserialize();
    questions.map(Result::<ValueQuestion, _>::unwrap).filter(|question| question.split == split).collect()
}

fn compute_median(seconds: impl IntoIterator<Item = f64>) -> f64 {
    let mut seconds = Vec::from_iter(seconds);
    seconds.sort_by(f64::total_cmp);
    (seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2]) / 2.0
}

/// `split` is `development` or `held-out`. Prompts must be changed only for misses of the first. Returns the seconds
/// that each question took.
pub fn measure_values(env: &TestEnvironment, split: &str, model_arguments: &[&str]) -> Vec<f64> {
    let (connection, mut seconds) = (Connection::open(&env.db_location).unwrap(), Vec::new());
    let (mut correct_count, mut query_count, mut consistent_count) = (0, 0, 0);
    for question in list_questions(split) {
        let ask_question =
            |text: &str| env.run_json(&[&["ask", &question.alert_id, text], model_arguments].concat()).remove(0);
        question.previous_question.as_deref().map(ask_question);
        let (expected, start_time) = (question.compute_expected_value(&connection), Instant::now());
        let answer = ask_question(&question.question);
        seconds.push(start_time.elapsed().as_secs_f64());
        let (description, figures) = answer["answer"].as_str().unwrap().split_once('\n').unwrap_or_default();
        let is_correct = contains_value(figures, &expected);
        correct_count += usize::from(is_correct);
        for call in answer["calls"].as_array().unwrap().iter().filter(|call| call["tool"] == "query_payments") {
            query_count += 1;
            consistent_count +=
                usize::from(has_figures_of_shown_query(env, &question.alert_id, &call["args"], figures));
        }
        eprintln!(
            "  {} {} {} → {expected}: {description}",
            if is_correct { "ok  " } else { "MISS" },
            question.alert_id,
            question.question
        );
    }
    let median = compute_median(seconds.iter().copied());
    println!("{split}: {correct_count} of {} answers have the value; median {median:.1} s", seconds.len());
    println!(
        "{split}: {consistent_count} of {query_count} queries have the figures that `payments` gives for the filter shown"
    );
    seconds
}

/// Recomputes the count, total, smallest and largest of each direction from the SQL behind the `payments` command.
fn has_figures_of_shown_query(env: &TestEnvironment, alert_id: &str, arguments: &Value, figures: &str) -> bool {
    let subject = arguments["of"].as_str().unwrap();
    let case = env.get_case(alert_id);
    let Some(id) = case["evidence"]["case"][format!("{subject}_id")].as_str() else { return figures.is_empty() };
    let filter = format!("{subject}:{id} {}", arguments["filter"].as_str().unwrap_or(""));
    let amounts_by_direction = ["direction:out", "direction:in"].map(|direction| {
        let parse_amount = |payment: Value| payment["amount"].to_string().trim_matches('"').parse::<f64>().unwrap();
        Vec::from_iter(env.run_json(&["payments", &filter, direction]).into_iter().map(parse_amount))
    });
    let has_figures = |amounts: &Vec<f64>| {
        let values = [
            amounts.iter().sum(),
            amounts.iter().copied().fold(f64::MAX, f64::min),
            amounts.iter().copied().fold(0.0, f64::max),
        ];
        contains_value(figures, &format_count(amounts.len(), "payment"))
            && values.iter().all(|value| contains_value(figures, &format_thousands(format!("{value:.2}"))))
    };
    match amounts_by_direction.iter().all(Vec::is_empty) {
        true => figures.starts_with("0 payments"),
        false => amounts_by_direction.iter().filter(|amounts| !amounts.is_empty()).all(has_figures),
    }
}

/// Times every fifth question on `binary`, with the empty database of `env`. `seconds` are this version's times.
pub fn compare_with_previous_release(
    binary: &str,
    env: &TestEnvironment,
    split: &str,
    seconds: &[f64],
    model_arguments: &[&str],
) {
    let time_command = |arguments: &[&str]| {
        let (mut command, start_time) = (Command::new(binary), Instant::now());
        assert!(
            command.args(env.build_arguments(arguments)).envs(env.build_env_vars()).output().unwrap().status.success()
        );
        start_time.elapsed().as_secs_f64()
    };
    SAMPLE_FILES.iter().for_each(|name| _ = time_command(&["import", &get_fixture_path(&format!("desk/{name}"))]));
    let time_question = |question: &ValueQuestion| {
        time_command(&[&["ask", &question.alert_id, &question.question], model_arguments].concat())
    };
    let previous_median = compute_median(list_questions(split).iter().step_by(5).map(time_question));
    let median = compute_median(seconds.iter().copied().step_by(5));
    println!(
        "{split}: every fifth question takes {previous_median:.1} s on 0.3.0 and {median:.1} s now, {:.1}×",
        previous_median / median
    );
}
