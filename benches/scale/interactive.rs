//! Console benchmarks through a pseudo-terminal. Latency is measured from the key press to the fully rendered result.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use triagedesk::domain::text::format_thousands;
use triagedesk::ingest::{Import, Mapping, Source};
use triagedesk::pipeline::score_pending_alerts;
use triagedesk::policy::Policy;

use crate::bank::{SyntheticBank, generate_customer_name};
use crate::batch::{measure_command, read_peak_rss_megabytes};
use crate::support::environment::TestEnvironment;
use crate::support::terminal::{ESC, Terminal};
use crate::{Measurements, format_percentiles, record_measurement};

/// The simulated analyst's delay before each measured key. Like the other delays, it is a parameter of the workload.
const KEY_INTERVAL: Duration = Duration::from_millis(15);
/// The delay after a key whose load does not change the screen, so that the load is not part of the next measurement.
const INVISIBLE_LOAD_DELAY: Duration = Duration::from_millis(200);
/// Shorter than an analyst's, but long enough for a bulk job to return to full throughput.
const DECISION_INTERVAL: Duration = Duration::from_millis(600);
const IDLE_WARM_UP_DURATION: Duration = Duration::from_secs(1);
const IDLE_MEASUREMENT_DURATION: Duration = Duration::from_secs(16);

/// Sends no input for `duration`, then reads the output that has accumulated.
pub fn pause_input(console: &mut Terminal, duration: Duration) -> &mut Terminal {
    std::thread::sleep(duration);
    let _ = console.read_output(Duration::ZERO);
    console
}

pub fn measure_latency(console: &mut Terminal, key_sequence: &str, predicate: impl Fn(&str) -> bool) -> Duration {
    pause_input(console, KEY_INTERVAL);
    let start_time = Instant::now();
    console.send_keys(key_sequence).wait_until(key_sequence, |console| predicate(&console.get_screen_text()));
    start_time.elapsed()
}

/// Returns the alert id in the case pane, or `None` until the case has loaded.
pub fn parse_displayed_alert_id(screen: &str) -> Option<String> {
    screen.contains("recommends:").then_some(()).or(screen.contains("you choose").then_some(()))?;
    Some(screen.lines().nth(1)?.split("┌ ").nth(1)?.split(' ').next()?.to_owned())
}

pub fn measure_case_change(console: &mut Terminal, key_sequence: &str) -> Duration {
    let previous_alert = parse_displayed_alert_id(&console.get_screen_text());
    measure_latency(console, key_sequence, |screen| {
        parse_displayed_alert_id(screen).is_some_and(|alert| Some(alert) != previous_alert)
    })
}

/// Returns the row count in the queue pane's status, such as `1,200`.
fn parse_row_count(screen: &str) -> Option<&str> {
    screen.lines().find(|line| line.starts_with('┗'))?.split(" of ").nth(1)?.split(' ').next()
}

/// Sends `keys`, which clear the filter, and waits for the unfiltered queue. Its row count depends on the groups.
pub fn clear_filter(console: &mut Terminal, keys: &str) {
    let filtered_screen = console.get_screen_text();
    console.send_keys(keys).wait_until("the filter is cleared", |console| {
        parse_row_count(&console.get_screen_text())
            .is_some_and(|count| Some(count) != parse_row_count(&filtered_screen))
    });
}

fn measure_alert_filter(console: &mut Terminal, alert: String) -> Duration {
    let latency = measure_latency(console, &format!("/\x15{alert}\r"), |screen| {
        parse_displayed_alert_id(screen).as_ref() == Some(&alert)
    });
    clear_filter(console, ESC);
    latency
}

/// Returns the text that the queue pane shows after loading `match_count` filter results.
pub fn format_first_row_status(match_count: usize) -> String {
    if match_count == 0 {
        "Nothing here matches".to_owned()
    } else {
        format!(" 1 of {} ", format_thousands(match_count as u64))
    }
}

fn read_cpu_seconds(pid: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let read_cpu_nanoseconds = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.filter_map(read_cpu_nanoseconds).sum::<f64>() / 1e9
}

/// Returns the time until the first case is rendered, and the console.
pub fn start_console(env: &TestEnvironment) -> (Duration, Terminal) {
    let (start_time, mut console) = (Instant::now(), Terminal::start(env.build_command(&[]), 140, 40));
    console.wait_until("the first case is rendered", |console| {
        parse_displayed_alert_id(&console.get_screen_text()).is_some()
    });
    (start_time.elapsed(), console)
}

pub fn measure_console(bank: &SyntheticBank, measurements: &mut Measurements) {
    let start_console = || start_console(&bank.env);
    record_measurement(
        measurements,
        "Start to first full frame",
        format_percentiles((0..20).map(|_| start_console().0).collect()),
    );
    let mut console = start_console().1;
    let pid = pause_input(&mut console, IDLE_WARM_UP_DURATION).child.0.id();
    let initial_cpu_seconds = read_cpu_seconds(pid);
    pause_input(&mut console, IDLE_MEASUREMENT_DURATION);
    let cpu_percent = (read_cpu_seconds(pid) - initial_cpu_seconds) / IDLE_MEASUREMENT_DURATION.as_secs_f64() * 100.0;
    record_measurement(measurements, "Idle CPU", format!("{cpu_percent:.2}%"));
    measure_new_alerts(bank, measurements);

    // Adopting a policy makes the console's worker rescore every open alert.
    let policy = Policy::parse("extends = \"default\"\n[screening]\nfrom_score = 41").unwrap();
    triagedesk::casework::adopt_policy(&bank.env.open_storage(), &policy).unwrap();
    measure_navigation(&mut console, measurements);
    measure_open_filters(bank, &mut console, measurements);
    measure_closed_view(bank, &mut console, measurements);
    measure_searches(bank, &mut console, measurements);
    measure_audit_scrolling(&mut console, measurements);
    record_measurement(measurements, "Console memory", format!("{:.0} MB", read_peak_rss_megabytes(pid).unwrap()));
    drop(console);
    bank.env.run_ok(&["triage"]);

    for (run, has_console, scenario) in [(1, false, "alone"), (2, true, "with a console open")] {
        let (file, console) = (bank.write_feed_file(run), has_console.then(|| start_console().1));
        let seconds = measure_command(&bank.env, &["import", &file]).0;
        record_measurement(
            measurements,
            &format!("`import` 50,000 more payments, {scenario}"),
            format!("{seconds:.2} s"),
        );
        drop(console);
        bank.env.run_ok(&["triage"]);
    }
}

/// Measures decisions during bulk jobs. It leaves those jobs unfinished.
pub fn measure_contention(bank: &SyntheticBank, measurements: &mut Measurements) {
    let start_console = || start_console(&bank.env);
    let mut console = start_console().1;
    console.send_keys("/rec:flag\r").wait_for_text("/rec:flag");
    let import_command = bank
        .env
        .build_command(&["import", &bank.write_payments_file(bank.payment_count..bank.payment_count + 2_000_000)]);
    record_measurement(
        measurements,
        "Confirmation to decision, during an import",
        measure_decisions(&mut console, import_command),
    );
    drop(console);
    let backlog_size = if bank.env.open_storage().is_on_server() { 20_000 } else { 300_000 };
    bank.env.run_ok(&["import", &bank.write_alerts_file(bank.payment_count..bank.payment_count + backlog_size)]);
    let mut console = start_console().1;
    console.send_keys("/rec:flag\r").wait_for_text("/rec:flag");
    record_measurement(
        measurements,
        "Confirmation to decision, during triage",
        measure_decisions(&mut console, bank.env.build_command(&["triage"])),
    );
}

fn measure_navigation(console: &mut Terminal, measurements: &mut Measurements) {
    let measure_move = |n| {
        // Rescoring can move the selected row to the top early.
        let is_down = n / 90 % 2 == 0 || console.get_screen_text().contains(" 1 of ");
        measure_case_change(console, if is_down { "j" } else { "k" })
    };
    let move_latencies = (0..400).map(measure_move).collect();
    record_measurement(measurements, "Move to the next case", format_percentiles(move_latencies));
    let tabs = [
        ("2", "this one"),
        ("3", "First seen"),
        ("4", "Customer"),
        ("5", " shared value"),
        ("6", "related alert"),
        ("1", "from customer C"),
    ];
    let tab_latencies = tabs
        .iter()
        .cycle()
        .take(240)
        .map(|(key, expected_text)| measure_latency(console, key, |screen| screen.contains(expected_text)))
        .collect();
    record_measurement(measurements, "Change tab", format_percentiles(tab_latencies));
    console.send_keys("g").wait_for_text(" 1 of ");
    let sort_labels = ["by score", "by money", "by age", "by deadline", "by loss"].into_iter().cycle().take(200);
    let mut measure_sort = |sort_label| {
        // Start from row 2, so that the reset to row 1 indicates that the sorted page has loaded.
        console.send_keys("j").wait_for_text(" 2 of ");
        measure_latency(console, "s", |screen| {
            screen.contains(sort_label) && screen.contains(" 1 of ") && parse_displayed_alert_id(screen).is_some()
        })
    };
    record_measurement(measurements, "Sort", format_percentiles(sort_labels.map(&mut measure_sort).collect()));
}

fn measure_open_filters(bank: &SyntheticBank, console: &mut Terminal, measurements: &mut Measurements) {
    let measure_word_filter = |n: u64| measure_alert_filter(console, format!("A{}", bank.payment_count - 1 - n * 5));
    record_measurement(
        measurements,
        "Filter by a word",
        format_percentiles((0..100).map(measure_word_filter).collect()),
    );
    let field_filters =
        ["customer:C0", "amount>900", "score<10", "signal:country", "rec:allow rule:3", "country:SG age>1d"];
    let field_filters =
        field_filters.map(|terms| (terms, format_first_row_status(bank.env.list_alert_ids(terms).len())));
    let measure_field_filter = |(terms, expected_text): &(&str, String)| {
        measure_latency(console, &format!("/\x15{terms}\r"), |screen| screen.contains(expected_text))
    };
    record_measurement(
        measurements,
        "Filter by fields",
        format_percentiles(field_filters.iter().cycle().take(102).map(measure_field_filter).collect()),
    );
    clear_filter(console, "/\x15\r");
}

fn measure_closed_view(bank: &SyntheticBank, console: &mut Terminal, measurements: &mut Measurements) {
    let closed_view_status = format_first_row_status(bank.decided_alert_count as usize);
    // The views between Open and Closed can be empty, so their loading cannot be detected on screen.
    let measure_view_change = |_| {
        console.send_keys("vvvv").wait_for_text("Handover");
        pause_input(console, INVISIBLE_LOAD_DELAY);
        let latency = measure_latency(console, "v", |screen| screen.contains(&closed_view_status));
        console
            .send_keys("v")
            .wait_for_text("Open ·")
            .wait_for_text_absent(&closed_view_status)
            .wait_for_text(" 1 of ");
        latency
    };
    record_measurement(
        measurements,
        "Show the closed alerts",
        format_percentiles((0..40).map(measure_view_change).collect()),
    );
    console.send_keys("vvvvv").wait_for_text(&closed_view_status);
    let closed_total_status = format!(" of {} ", format_thousands(bank.decided_alert_count));
    let closed_alerts = bank.iter_decided_payments().step_by(bank.decided_alert_count as usize / 40);
    let closed_alerts = closed_alerts
        .map(|n| format!("A{n}"))
        .filter(|alert| alert.len() == format!("A{}", bank.payment_count - 1).len());
    record_measurement(
        measurements,
        "Filter the closed by a word",
        format_percentiles(closed_alerts.map(|alert| measure_alert_filter(console, alert)).collect()),
    );

    for (selectivity, terms) in [("none", "score>5 amount<0.01"), ("few", "amount>900"), ("most", "amount>30")] {
        let expected_text =
            format_first_row_status(bank.env.run_ok(&["queue", "--view", "closed", terms]).lines().count());
        let measure_closed_field_filter = |_| {
            let latency =
                measure_latency(console, &format!("/\x15{terms}\r"), |screen| screen.contains(&expected_text));
            console
                .send_keys("/\x15\r")
                .wait_for_text(&closed_total_status)
                .send_keys("g")
                .wait_for_text(&closed_view_status);
            latency
        };
        let latencies = format_percentiles((0..10).map(measure_closed_field_filter).collect());
        record_measurement(measurements, &format!("Filter the closed by fields that {selectivity} match"), latencies);
    }
    console.send_keys("v").wait_for_text("Open ·").wait_for_text_absent(&closed_view_status).wait_for_text(" 1 of ");
}

fn measure_searches(bank: &SyntheticBank, console: &mut Terminal, measurements: &mut Measurements) {
    let mut measure_search = |query: String| {
        let latency = measure_latency(console, &format!("f{query}\r"), |screen| screen.contains(" found"));
        console.send_keys(ESC).wait_for_text_absent(" found");
        latency
    };
    record_measurement(
        measurements,
        "Find by id",
        format_percentiles((0..40).map(|n| measure_search(format!("T{}", bank.payment_count / 40 * n))).collect()),
    );
    record_measurement(
        measurements,
        "Find by a word that nothing has",
        format_percentiles((0..10).map(|n| measure_search(format!("nobody{n}"))).collect()),
    );
    let sample_customers = || (0..40).map(|n| bank.payment_count / 50 / 40 * n + 1);
    record_measurement(
        measurements,
        "Find by a name",
        format_percentiles(
            sample_customers().map(|customer| measure_search(generate_customer_name(customer))).collect(),
        ),
    );
    record_measurement(
        measurements,
        "Find by four digits",
        format_percentiles(sample_customers().map(|n| measure_search(format!("{:04}", n * 7 % 10_000))).collect()),
    );
}

fn measure_audit_scrolling(console: &mut Terminal, measurements: &mut Measurements) {
    console.send_keys("L").wait_for_text("Audit of all").send_keys("k").wait_for_text("paused");
    pause_input(console, INVISIBLE_LOAD_DELAY).send_keys("\x15");
    let measure_scroll = |_| {
        let extract_audit_pane = |screen: &str| screen.lines().filter(|line| line.starts_with('┃')).collect::<String>();
        let previous_text = extract_audit_pane(&pause_input(console, KEY_INTERVAL).get_screen_text());
        measure_latency(console, "\x15", |screen| extract_audit_pane(screen) != previous_text)
    };
    record_measurement(
        measurements,
        "Scroll the audit a page",
        format_percentiles((0..200).map(measure_scroll).collect()),
    );
}

/// Measures in-process import and scoring of a single alert, cycling through the high-volume entities.
fn measure_new_alerts(bank: &SyntheticBank, measurements: &mut Measurements) {
    let storage = bank.env.open_storage();
    let (tokeniser, at) = (storage.load_tokeniser().unwrap(), bank.get_payment_time(bank.payment_count));
    let measure_alert = |n: u64| {
        let [customer, payee, device] = [0, 1, 2].map(|skewed_index| if n % 4 == skewed_index { 0 } else { n + 1 });
        let text = format!(
            "alert_id,customer_id,at,amount,currency,payee_id,device_id,card_id\nNEW{n},C{customer},{at},90,AUD,P{payee},D{device},K{customer}\n"
        );
        let start_time = Instant::now();
        Import::prepare(Source::from_text("new.csv", text), &Mapping::default()).unwrap().run(
            Some(&storage),
            &tokeniser,
            &mut |_| Ok(()),
        );
        score_pending_alerts(&storage, Some(&[format!("NEW{n}").as_str().into()]), |_| true).unwrap();
        start_time.elapsed()
    };
    record_measurement(
        measurements,
        "One new alert to a ranked case",
        format_percentiles((0..120).map(measure_alert).collect()),
    );
}

/// Measures decision latency while `bulk_job` runs.
fn measure_decisions(console: &mut Terminal, mut bulk_job: Command) -> String {
    let mut bulk_job = bulk_job.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut latencies = Vec::new();
    let mut rejected_count = 0;
    while latencies.len() < 100 {
        pause_input(console, DECISION_INTERVAL).send_keys("a").wait_until(
            "the confirmation prompt or an error is shown",
            |console| {
                ["Type yes", "requires a displayed alert"].iter().any(|text| console.get_screen_text().contains(text))
            },
        );
        if !console.get_screen_text().contains("Type yes") || bulk_job.try_wait().unwrap().is_some() {
            console.send_keys(ESC);
            break;
        }
        console.type_yes();
        let latency =
            measure_latency(console, "\r", |screen| screen.contains("closed as fraud") || screen.contains("Not done"));
        if console.get_screen_text().contains("Not done") { rejected_count += 1 } else { latencies.push(latency) }
    }
    drop((bulk_job.kill(), bulk_job.wait()));
    match latencies.len() {
        0 => "nothing to decide".to_owned(),
        committed_count => {
            format!("{} ({committed_count} made, {rejected_count} refused)", format_percentiles(latencies))
        }
    }
}
