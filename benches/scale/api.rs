//! Benchmarks `serve`, with a console open.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bank::SyntheticBank;
use crate::card_set::CardSet;
use crate::comparison::Comparisons;
use crate::interactive::start_console;
use crate::support::api::ApiServer;
use crate::support::environment::TestEnvironment;
use crate::{Measurements, format_percentiles, record_measurement};

/// Each is the payments per request, the connections, and the payments in all.
const WORKLOADS: [(usize, usize, usize); 3] = [(1, 1, 1000), (1, 64, 20_000), (500, 4, 45_000)];

/// Sends each of `bodies` once, in order, over `connection_count` connections. Returns the latencies.
fn post_payments(server: &ApiServer, bodies: &[String], connection_count: usize) -> Vec<Duration> {
    let remaining_bodies = Mutex::new(bodies.iter());
    let run_client = || {
        let mut connection = server.connect();
        let post_body = |body: &String| {
            let start_time = Instant::now();
            let reply = connection.send("POST", "/v1/payments", body.as_bytes()).unwrap();
            assert!(reply.status == 200 && reply.body.contains("\"score\""), "{reply:?}");
            start_time.elapsed()
        };
        Vec::from_iter(std::iter::from_fn(|| remaining_bodies.lock().unwrap().next()).map(post_body))
    };
    std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..connection_count).map(|_| scope.spawn(run_client)));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

/// Converts the rows of `csv` to JSON objects. `field_names` name its first columns, and `currency` is added.
fn convert_rows(csv: &str, field_names: &[&str], currency: &str) -> Vec<String> {
    let convert_row = |row: &str| {
        let mut payment = json!({"currency": currency});
        field_names.iter().zip(row.split(',')).for_each(|(name, cell)| payment[name] = cell.into());
        payment.to_string()
    };
    csv.lines().skip(1).map(convert_row).collect()
}

/// Posts consecutive parts of `payments` under `WORKLOADS`. Returns each one's label, rate and latencies.
fn run_workloads(env: &TestEnvironment, payments: Vec<String>) -> [(String, f64, String); 3] {
    let (_console, server, mut payments) = (start_console(env).1, ApiServer::start(env, &[]), payments.into_iter());
    WORKLOADS.map(|(batch_size, connection_count, payment_count)| {
        let payments = Vec::from_iter(payments.by_ref().take(payment_count));
        let build_body =
            |chunk: &[String]| if batch_size == 1 { chunk[0].clone() } else { format!("[{}]", chunk.join(",")) };
        let (bodies, start_time) = (Vec::from_iter(payments.chunks(batch_size).map(build_body)), Instant::now());
        let latencies = post_payments(&server, &bodies, connection_count);
        let rate = payments.len() as f64 / start_time.elapsed().as_secs_f64();
        (format!("`serve`, {batch_size} per request × {connection_count}"), rate, format_percentiles(latencies))
    })
}

pub fn compare_api(set: &CardSet, env: TestEnvironment, baseline_rate: f64, comparisons: &mut Comparisons) {
    let payments = convert_rows(&set.last_week, &["txn_id", "at", "customer_id", "payee_id", "amount"], "EUR");
    for (label, rate, latencies) in run_workloads(&set.load_history(env), payments) {
        comparisons.add_rates(&label, [rate, baseline_rate], &format!(", {latencies}"));
    }
}

pub fn measure_api(bank: &SyntheticBank, measurements: &mut Measurements) {
    let csv = std::fs::read_to_string(bank.env.resolve_path(&bank.write_feed_file(4))).unwrap();
    let field_names = Vec::from_iter(csv.lines().next().unwrap().split(','));
    for (label, rate, latencies) in run_workloads(&bank.env, convert_rows(&csv, &field_names, "AUD")) {
        record_measurement(measurements, &label, format!("{rate:.0}/s, {latencies}"));
    }
}
