//! Benchmarks of the non-interactive subcommands.

use std::process::Stdio;
use std::time::{Duration, Instant};

use triagedesk::domain::text::join;

use crate::bank::SyntheticBank;
use crate::comparison::measure_duckdb_load;
use crate::support::environment::TestEnvironment;
use crate::{Measurements, record_measurement};

/// Returns the peak resident set size (`VmHWM`) of the running process `pid`.
pub fn read_peak_rss_megabytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? / 1e3)
}

/// Returns the cumulative CPU seconds and gigabytes of physical disk reads of all terminated child processes.
fn read_child_resource_usage() -> [f64; 2] {
    let read_proc_file = |name| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    let ticks: f64 = read_proc_file("stat")
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(13)
        .take(2)
        .map(|n| n.parse::<f64>().unwrap())
        .sum();
    let bytes: f64 =
        read_proc_file("io").split("read_bytes: ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    [ticks / 100.0, bytes / 1e9]
}

/// Runs the subcommand `args` and returns its wall-clock seconds and peak RSS in megabytes.
pub fn measure_command(env: &TestEnvironment, args: &[&str]) -> (f64, f64) {
    let (start_time, mut peak_rss_megabytes) = (Instant::now(), 0.0);
    let mut child = env.build_command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak_rss_megabytes = read_peak_rss_megabytes(child.id()).unwrap_or(peak_rss_megabytes);
        // The sampling interval limits the timing error to 1%.
        std::thread::sleep((start_time.elapsed() / 100).min(Duration::from_millis(20)));
    }
    assert!(child.wait().unwrap().success(), "{args:?}");
    (start_time.elapsed().as_secs_f64(), peak_rss_megabytes)
}

pub fn measure_loading(bank: &SyntheticBank, measurements: &mut Measurements) {
    let env = &bank.env;
    let payments_file = bank.write_payments_file(0..bank.payment_count);
    let duckdb_seconds = measure_duckdb_load(&env.resolve_path(&payments_file).display().to_string());
    record_measurement(measurements, "DuckDB's load of the payments", format!("{duckdb_seconds:.2} s"));
    let mut measure_step = |label: &str, args: &[&str]| {
        let [initial_cpu_seconds, initial_gigabytes] = read_child_resource_usage();
        let (seconds, megabytes) = measure_command(env, args);
        let [cpu_seconds, gigabytes] = read_child_resource_usage();
        record_measurement(measurements, label, format!("{seconds:.2} s, {megabytes:.0} MB"));
        eprintln!(
            "    {:.1} s of processor time, {:.1} GB read from disk",
            cpu_seconds - initial_cpu_seconds,
            gigabytes - initial_gigabytes
        );
    };
    measure_step("`import` the payments", &["import", &payments_file]);
    measure_step("`import` the customers", &["import", &bank.write_customers_file()]);
    measure_step("`import` the past alerts", &["import", &bank.write_alerts_file(bank.iter_decided_payments())]);
    measure_step("`triage` the past alerts", &["triage"]);
    bank.insert_historical_decisions();
    let initial_bytes = bank.get_database_size();
    measure_step("`import` the open alerts", &["import", &bank.write_alerts_file(bank.iter_open_payments())]);
    let bytes_after_import = bank.get_database_size();
    measure_step("`triage` the open alerts", &["triage"]);
    if let (Some(initial_bytes), Some(bytes_after_import), Some(bytes_after_triage)) =
        (initial_bytes, bytes_after_import, bank.get_database_size())
    {
        let [import_kilobytes, triage_kilobytes] =
            [bytes_after_import - initial_bytes, bytes_after_triage - bytes_after_import]
                .map(|bytes| bytes as f64 / bank.open_alert_count as f64 / 1e3);
        record_measurement(
            measurements,
            "Disk per alert: import + scoring",
            format!("{import_kilobytes:.2} + {triage_kilobytes:.2} KB"),
        );
    }
}

pub fn measure_commands(bank: &SyntheticBank, measurements: &mut Measurements) {
    let env = &bank.env;
    let alert = format!("A{}", bank.payment_count - 1);
    let last_day = bank.get_payment_time(bank.payment_count - 1).format_date();
    for args in [
        &["queue", "--json"][..],
        &["queue", "score>70"],
        &["case", &alert],
        &["audit", &alert],
        &["audit", "replay", &alert],
        &["audit", "export", &alert, "--format", "html"],
        &["ask", &alert, "is the device new?"],
        &["actions"],
        &["payments", "customer:C1"],
        &["payments", "amount>3000 country:SG"],
        &["dossier", &alert, "--out", "dossier.html"],
        &["report"],
        &["policy", "backtest", "--from", &last_day],
        &["audit", "export"],
        &["doctor"],
        &["backup", "FILE"],
        &["screen", "--from", &last_day],
    ] {
        if args[0] == "backup" && bank.get_database_size().is_none() {
            continue;
        }
        let label = args.join(" ").replace(&alert, "ALERT").replace(&last_day, "LAST_DAY");
        // The second run has a warm page cache. The slowest commands run once, as do those that cannot be repeated.
        let run_count = if args == ["audit", "export"] || ["backup", "screen", "doctor", "dossier"].contains(&args[0]) {
            1
        } else {
            2
        };
        record_measurement(
            measurements,
            &format!("`{label}`"),
            join((0..run_count).map(|_| format!("{:.3}", measure_command(env, args).0)), ", then ") + " s",
        );
    }
    drop(std::fs::remove_file(env.resolve_path("FILE")));
    let fit_args = ["policy", "fit", "--from", "2026-04-01", "--to", "2026-04-14", "--out", "FILE"];
    for (label, args) in [("`policy fit` on two weeks", &fit_args[..]), ("`policy suggest`", &["policy", "suggest"])] {
        let start_time = Instant::now();
        let (result, seconds) = (env.run(args), start_time.elapsed().as_secs_f64());
        assert!(result.exit_code == 0 || result.stderr.contains("fraud"), "{label}: {}", result.stderr);
        let text = if result.exit_code == 0 { format!("{seconds:.3} s") } else { "too few frauds".to_owned() };
        record_measurement(measurements, label, text);
    }
    env.run_ok(&["triage"]);
    let event_count: f64 = env.run_ok(&["audit", "checkpoint"]).split(':').next().unwrap().parse().unwrap();
    record_measurement(
        measurements,
        "`audit verify`, events per second",
        format!("{:.0}", event_count / measure_command(env, &["audit", "verify"]).0),
    );
}
