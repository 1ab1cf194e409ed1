//! Runs triagedesk and the scripts in `benches/baselines` on the same files, and tabulates their ratios.

use std::process::Command;

use crate::batch::measure_command;
use crate::card_set::CardSet;
use crate::support::environment::{TestEnvironment, run_command};

const ROUND_COUNT: usize = 3;

/// The rows of the table of comparisons.
#[derive(Default)]
pub struct Comparisons(Vec<String>);

impl Comparisons {
    /// `seconds` are those of triagedesk and of `baseline`.
    pub fn add_durations(&mut self, job: &str, baseline: &str, seconds: [f64; 2]) {
        let ratio = seconds[1] / seconds[0];
        self.add_row(format!("{job} | {:.2} s | {baseline} | {:.2} s | {ratio:.2}×", seconds[0], seconds[1]));
    }

    /// `rates` are the payments per second of triagedesk and of `plain_feed.py`.
    pub fn add_rates(&mut self, job: &str, [rate, baseline_rate]: [f64; 2], remark: &str) {
        let ratio = rate / baseline_rate;
        self.add_row(format!("{job} | {rate:.0}/s{remark} | `plain_feed.py` | {baseline_rate:.0}/s | {ratio:.2}×"));
    }

    pub fn add_figure(&mut self, job: &str, figure: &str) {
        self.add_row(format!("{job} | {figure} | | |"));
    }

    fn add_row(&mut self, row: String) {
        eprintln!("  {row}");
        self.0.push(row);
    }

    pub fn print_table(&self) {
        println!("| Job | triagedesk | Baseline | Its figure | Our speed |\n|---|---|---|---|---|");
        self.0.iter().for_each(|row| println!("| {row} |"));
    }
}

/// Returns the figure with each of `keys` in the JSON object that `script` prints.
pub fn run_baseline<const N: usize>(script: &str, args: &[&str], keys: [&str; N]) -> [f64; N] {
    let path = format!("{}/benches/baselines/{script}", env!("CARGO_MANIFEST_DIR"));
    let output = run_command(Command::new("python3").arg(path).args(args), b"");
    assert_eq!(output.exit_code, 0, "{script}: {}", output.stderr);
    let figures: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    keys.map(|key| figures[key].as_f64().unwrap())
}

pub fn measure_duckdb_load(path: &str) -> f64 {
    run_baseline("duckdb_load.py", &[path], ["load_seconds"])[0]
}

/// Returns the median of each figure over `ROUND_COUNT` calls of `run_round`.
fn measure_medians<const N: usize>(run_round: impl Fn() -> [f64; N]) -> [f64; N] {
    let mut rounds = [(); ROUND_COUNT].map(|()| run_round());
    std::array::from_fn(|index| {
        rounds.sort_by(|a, b| a[index].total_cmp(&b[index]));
        rounds[ROUND_COUNT / 2][index]
    })
}

/// Returns the seconds of importing the payments, of importing the alerts, and of scoring them.
fn measure_import_and_triage(set: &CardSet, env: &TestEnvironment) -> [f64; 3] {
    [&["import", &set.payments_path, "--currency", "EUR"][..], &["import", &set.alerts_path], &["triage"]]
        .map(|args| measure_command(env, args).0)
}

pub fn compare_import_and_triage(set: &CardSet, comparisons: &mut Comparisons) {
    let [import, triage, plain_import, plain_triage, duckdb_load] = measure_medians(|| {
        let [plain_import, plain_triage] = run_baseline(
            "plain_store.py",
            &[&set.payments_path, &set.alerts_path],
            ["import_seconds", "triage_seconds"],
        );
        let [import, _, triage] = measure_import_and_triage(set, &TestEnvironment::new_sqlite());
        [import, triage, plain_import, plain_triage, measure_duckdb_load(&set.payments_path)]
    });
    comparisons.add_durations("`import` into a new desk", "`plain_store.py`", [import, plain_import]);
    comparisons.add_durations("The same", "DuckDB", [import, duckdb_load]);
    comparisons.add_durations("`triage`, fully audited", "`plain_store.py`", [triage, plain_triage]);
}

pub fn compare_backends(set: &CardSet, create_desk: impl Fn() -> TestEnvironment, comparisons: &mut Comparisons) {
    let seconds = measure_medians(|| {
        [create_desk(), TestEnvironment::new_sqlite()].map(|env| measure_import_and_triage(set, &env).iter().sum())
    });
    comparisons.add_durations("`import` and `triage` on PostgreSQL", "SQLite", seconds);
}
