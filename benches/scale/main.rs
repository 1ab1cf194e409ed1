//! Times every feature through the command line, the console and the API, and prints two Markdown tables.
//!
//!     cargo bench --bench scale -- [postgres] [SIZE…] [HANDBOOK_DIRECTORY]
//!
//! Size 1 is 10 million payments, 100,000 open alerts and 1 million decided cases. The second table compares with the
//! baselines, on the Handbook or else on generated card payments. A directory without a size prints only that table.

#![allow(dead_code, unused_macros, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../tests/product/support/mod.rs"]
mod support;

mod api;
mod bank;
mod batch;
mod card_set;
mod comparison;
mod feed;
mod interactive;
mod investigation;
mod lead;

use std::path::Path;
use std::time::Duration;

use card_set::CardSet;
use comparison::Comparisons;
use support::cluster::Cluster;
use support::environment::TestEnvironment;
use triagedesk::domain::text::join;

/// Pairs of label and formatted value.
pub type Measurements = Vec<(String, String)>;

pub fn record_measurement(measurements: &mut Measurements, label: &str, value: String) {
    eprintln!("  {label}: {value}");
    measurements.push((label.to_owned(), value));
}

/// Formats the median and the 99th percentile of `latencies` in milliseconds.
pub fn format_percentiles(mut latencies: Vec<Duration>) -> String {
    latencies.sort();
    let [median, p99] =
        [50, 99].map(|percent| latencies[(latencies.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3);
    format!("{median:.1} / {p99:.1} ms")
}

const QUICK_SIZE: f64 = 0.01;

fn measure_size(env: TestEnvironment, size: f64) -> Measurements {
    eprintln!("size {size}");
    let (bank, mut measurements) = (bank::SyntheticBank::new(env, size), Measurements::new());
    batch::measure_loading(&bank, &mut measurements);
    lead::measure_dashboard(&bank, &mut measurements);
    lead::measure_data_removal(&bank, &mut measurements);
    batch::measure_commands(&bank, &mut measurements);
    investigation::measure_investigations(&bank, &mut measurements);
    interactive::measure_console(&bank, &mut measurements);
    api::measure_api(&bank, &mut measurements);
    interactive::measure_contention(&bank, &mut measurements);
    measurements
}

fn compare_with_baselines(set: &CardSet, cluster: Option<&Cluster>) -> Comparisons {
    let mut comparisons = Comparisons::default();
    match cluster {
        Some(cluster) => comparison::compare_backends(set, || cluster.create_desk(), &mut comparisons),
        None => comparison::compare_import_and_triage(set, &mut comparisons),
    }
    let baseline_rates = set.measure_baseline_rates();
    if cluster.is_none() {
        feed::compare_feed(set, baseline_rates, &mut comparisons);
    }
    api::compare_api(set, create_environment(cluster), baseline_rates[1], &mut comparisons);
    comparisons
}

fn create_environment(cluster: Option<&Cluster>) -> TestEnvironment {
    cluster.map_or_else(TestEnvironment::new_sqlite, Cluster::create_desk)
}

fn main() {
    let (mut sizes, mut cluster, mut set_directory) = (Vec::new(), None, None);
    for argument in std::env::args().skip(1).filter(|argument| !argument.starts_with('-')) {
        match argument.parse::<f64>() {
            Ok(size) => sizes.push(size),
            Err(_) if argument == "postgres" => cluster = Some(Cluster::start()),
            Err(_) => set_directory = Some(argument),
        }
    }
    sizes.extend((sizes.is_empty() && set_directory.is_none()).then_some(QUICK_SIZE));
    let columns = Vec::from_iter(sizes.iter().map(|size| measure_size(create_environment(cluster.as_ref()), *size)));
    if let Some(first_column) = columns.first() {
        println!("| Size | {} |\n|---|{}", join(&sizes, " | "), "---|".repeat(sizes.len()));
        for (row_index, (label, _)) in first_column.iter().enumerate() {
            println!("| {label} | {} |", join(columns.iter().map(|column| &column[row_index].1), " | "));
        }
        println!();
    }
    let temporary_directory = tempfile::tempdir().unwrap();
    let set_directory = set_directory.as_ref().map_or(temporary_directory.path(), Path::new);
    if set_directory == temporary_directory.path() {
        card_set::generate_card_set(set_directory);
    }
    compare_with_baselines(&CardSet::read(set_directory), cluster.as_ref()).print_table();
}
