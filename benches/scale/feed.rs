//! Benchmarks a live feed: the last week of a card set is imported while a console is open.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::batch::measure_command;
use crate::card_set::CardSet;
use crate::comparison::Comparisons;
use crate::format_percentiles;
use crate::interactive::{measure_case_change, start_console};
use crate::support::ChildGuard;
use crate::support::environment::TestEnvironment;

/// Includes the rescoring, and the write-ahead log, which `triage` checkpoints when it closes the last connection.
fn measure_database_bytes(env: &TestEnvironment) -> f64 {
    env.run_ok(&["triage"]);
    std::fs::metadata(&env.db_location).unwrap().len() as f64
}

/// `baseline_rates` are those of storing, and of storing and scoring.
pub fn compare_feed(set: &CardSet, baseline_rates: [f64; 2], comparisons: &mut Comparisons) {
    let payment_count = (set.last_week.lines().count() - 1) as f64;
    let jobs = [("A week's `import`, with a console open", &[][..]), ("The same with `--screen`", &["--screen"])];
    for ((job, options), baseline_rate) in jobs.into_iter().zip(baseline_rates) {
        let env = set.load_history(TestEnvironment::new_sqlite());
        let (file, initial_bytes) = (env.write_file("feed.csv", &set.last_week), measure_database_bytes(&env));
        let console = start_console(&env).1;
        let seconds = measure_command(&env, &[&["import", &file, "--currency", "EUR"], options].concat()).0;
        drop(console);
        let growth_text = format!(", {:.0} bytes each", (measure_database_bytes(&env) - initial_bytes) / payment_count);
        comparisons.add_rates(job, [payment_count / seconds, baseline_rate], &growth_text);
    }
    measure_stream(&set.load_history(TestEnvironment::new_sqlite()), &set.last_week, comparisons);
}

/// Pipes `feed` into `import --follow --screen` at 2,000 rows a second, and measures keys and new alerts meanwhile.
fn measure_stream(env: &TestEnvironment, feed: &str, comparisons: &mut Comparisons) {
    const ROWS_PER_WRITE: usize = 20;
    const WRITE_INTERVAL: Duration = Duration::from_millis(10);
    let mut command = env.build_command(&["import", "--follow", "--screen", "-", "--currency", "EUR"]);
    let follower =
        ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let (mut console, rows) = (start_console(env).1, Vec::from_iter(feed.split_inclusive('\n')));
    // A write of less than 4 KB to a pipe is atomic, so the two writers do not split each other's rows.
    let send_text = |text: &str| follower.0.stdin.as_ref().unwrap().write_all(text.as_bytes()).unwrap();
    let (mut key_latencies, mut alert_latencies) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            for chunk in rows.chunks(ROWS_PER_WRITE) {
                send_text(&chunk.concat());
                std::thread::sleep(WRITE_INTERVAL);
            }
        });
        // Rows above the selection can fold into groups, so it moves down further than up.
        key_latencies.extend((0..400).map(|n| measure_case_change(&mut console, if n % 50 < 30 { "j" } else { "k" })));
        console.send_keys("/PROBE\r").wait_for_text("Nothing here matches");
        while !sender.is_finished() {
            let (number, start_time) = (alert_latencies.len() + 1, Instant::now());
            send_text(&format!("PROBE{number},2018-08-15 00:00:00,{number},1,9000,0\n"));
            console.wait_for_text(&format!(" of {number} "));
            alert_latencies.push(start_time.elapsed());
        }
    });
    comparisons.add_figure("`--follow` at 2,000 rows a second: next case", &format_percentiles(key_latencies));
    comparisons.add_figure("The same: a row to its alert on screen", &format_percentiles(alert_latencies));
}
