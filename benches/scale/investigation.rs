//! Benchmarks of grouping, tracing and deciding many alerts. They add transfers to the data.

use std::time::{Duration, Instant};

use triagedesk::domain::investigation::MAX_GROUP_ALERTS;

use crate::bank::SyntheticBank;
use crate::batch::measure_command;
use crate::interactive::{
    clear_filter, format_first_row_status, measure_latency, parse_displayed_alert_id, start_console,
};
use crate::support::terminal::{ESC, Terminal};
use crate::{Measurements, format_percentiles, record_measurement};

const TRACED_ALERT_COUNT: u64 = 100;

pub fn measure_investigations(bank: &SyntheticBank, measurements: &mut Measurements) {
    let [transfers, alerts] = bank.write_transfer_files(TRACED_ALERT_COUNT);
    bank.env.run_ok(&["import", &transfers, &alerts]);
    bank.env.run_ok(&["triage"]);
    let (seconds, megabytes) = measure_command(&bank.env, &["investigations"]);
    record_measurement(
        measurements,
        "`investigations`, grouping all open alerts",
        format!("{seconds:.2} s, {megabytes:.0} MB"),
    );
    let measure_trace =
        |n| Duration::from_secs_f64(measure_command(&bank.env, &["trace", &format!("C{}", n % 20 + 1)]).0);
    record_measurement(
        measurements,
        "`trace` a customer's 90 days",
        format_percentiles((0..20).map(measure_trace).collect()),
    );

    let mut console = start_console(&bank.env).1;
    measure_money_tab(&mut console, measurements);
    measure_bulk_decision(bank, &mut console, measurements);
    // The killed console leaves its WAL and a rescoring backlog, which would distort the next measurements.
    drop(console);
    bank.env.run_ok(&["triage"]);
    bank.env.run_ok(&["investigations"]);
}

fn measure_money_tab(console: &mut Terminal, measurements: &mut Measurements) {
    let (mut filter_latencies, mut trace_latencies) = (Vec::new(), Vec::new());
    // Each of these ids is a substring of no other.
    for alert in (10..TRACED_ALERT_COUNT).map(|n| format!("R{n}")) {
        let is_displayed = |screen: &str| parse_displayed_alert_id(screen).as_ref() == Some(&alert);
        filter_latencies.push(measure_latency(console, &format!("/\x15{alert}\r"), is_displayed));
        trace_latencies.push(measure_latency(console, "m", |screen| screen.contains("From and to")));
        console.send_keys("1").wait_for_text("from customer C").send_keys(ESC).wait_for_text("┏ Open");
        clear_filter(console, ESC);
    }
    record_measurement(measurements, "Filter by a word, for the next row", format_percentiles(filter_latencies));
    record_measurement(measurements, "Trace three hops each way", format_percentiles(trace_latencies));
}

/// Closes the largest allowed number of alerts, or all of a small queue, and undoes that.
fn measure_bulk_decision(bank: &SyntheticBank, console: &mut Terminal, measurements: &mut Measurements) {
    let mut amounts = Vec::from_iter(
        bank.env
            .run_json(&["queue", "rec:allow"])
            .iter()
            .map(|row| row["amount"].as_str().unwrap().parse::<f64>().unwrap()),
    );
    amounts.sort_by(f64::total_cmp);
    let filter = format!("rec:allow amount<{}", amounts[MAX_GROUP_ALERTS.min(amounts.len() - 1)]);
    console.send_keys(&format!("/\x15{filter}\r"));
    console
        .wait_for_text(&format_first_row_status(bank.env.list_alert_ids(&filter).len()))
        .send_keys("*")
        .wait_for_text(" marked");
    let started_at = Instant::now();
    console.send_keys("B").wait_for_text("(•) genuine");
    let load_seconds = started_at.elapsed().as_secs_f64();
    console.send_keys("\r").type_yes();
    let commit_seconds = measure_latency(console, "\r", |screen| screen.contains("closed as genuine")).as_secs_f64();
    console.send_keys("u").wait_for_text("Undo the last decision").send_keys("\r").type_yes();
    let undo_seconds = measure_latency(console, "\r", |screen| screen.contains("back as they were")).as_secs_f64();
    let text = format!("{load_seconds:.2} s, {commit_seconds:.2} s, {undo_seconds:.2} s");
    record_measurement(measurements, "Up to 5,000 alerts: open the form, commit, undo", text);
}
