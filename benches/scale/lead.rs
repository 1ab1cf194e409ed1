//! Benchmarks of a lead's work: the dashboard, a review sample, undoing an import, and erasure.

use triagedesk::domain::text::format_thousands;

use crate::bank::SyntheticBank;
use crate::batch::measure_command;
use crate::interactive::{measure_latency, parse_displayed_alert_id, start_console};
use crate::{Measurements, format_percentiles, record_measurement};

pub fn measure_dashboard(bank: &SyntheticBank, measurements: &mut Measurements) {
    let (mut console, mut load_latencies, mut key_latencies) = (start_console(&bank.env).1, Vec::new(), Vec::new());
    let closed_text = format_thousands(bank.decided_alert_count);
    for _ in 0..10 {
        load_latencies.push(measure_latency(&mut console, "O", |screen| {
            screen.contains(&closed_text) && !screen.contains("loading")
        }));
        console.send_keys("r").wait_for_text("loading");
        key_latencies.push(measure_latency(&mut console, "O", |screen| parse_displayed_alert_id(screen).is_some()));
        console
            .send_keys("O")
            .wait_for_text("Dashboard")
            .wait_for_text_absent("loading")
            .send_keys("O")
            .wait_for_text_absent("Dashboard");
    }
    record_measurement(measurements, "Open the dashboard", format_percentiles(load_latencies));
    record_measurement(measurements, "Leave it while it loads", format_percentiles(key_latencies));
}

pub fn measure_data_removal(bank: &SyntheticBank, measurements: &mut Measurements) {
    let env = &bank.env;
    env.run_ok(&["import", &bank.write_feed_file(3)]);
    env.run_ok(&["triage"]);
    let import_id = env.run_json(&["imports"])[0]["id"].to_string();
    let has_no_open_alert = |id: &String| env.list_alert_ids(&format!("customer:{id}")).is_empty();
    let customer_id = (1..).map(|n| format!("C{n}")).find(has_no_open_alert).unwrap();
    env.run_ok(&["retention", "set", "3650d"]);
    for (label, args) in [
        ("`review draw`", &["review", "draw"][..]),
        ("`imports undo` of 50,000 payments", &["imports", "undo", &import_id]),
        ("`retention`: the preview", &["retention"]),
        ("`erase`: the preview", &["erase", &customer_id]),
        ("`erase --confirm`", &["erase", &customer_id, "--confirm", &customer_id]),
    ] {
        let (seconds, megabytes) = measure_command(env, args);
        record_measurement(measurements, label, format!("{seconds:.2} s, {megabytes:.0} MB"));
    }
}
