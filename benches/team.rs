//! 50 simulated analysts and 4 workers on one PostgreSQL queue of 100,000 alerts, with a server crash in the middle.
//!
//!     cargo bench --bench team

#![allow(dead_code, unused_macros, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../tests/product/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::{Duration, Instant};

use support::analyst::{commit_decision, load_case};
use support::cluster::Cluster;
use support::environment::{TestEnvironment, execute_postgres_sql, open_storage};
use support::http::{MockServer, build_text_reply};
use triagedesk::clock::Clock;
use triagedesk::gate::DecisionProposal;
use triagedesk::storage::{PageCursor, QueueQuery, Workload};

const ALERT_COUNT: usize = 100_000;
const ANALYST_COUNT: usize = 50;
const WORKER_COUNT: usize = 4;
// Every delay in this benchmark is a parameter of the simulated workload.
const ANALYST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MODEL_LATENCY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct AnalystStats {
    /// Alert id and commit latency of each acknowledged decision.
    decisions: Vec<(String, Duration)>,
    conflict_count: usize,
    outage_error_count: usize,
}

/// Approves random alerts from the first queue page until `deadline`, so concurrent analysts often conflict.
fn simulate_analyst(db_url: &str, seed: u64, mean_delay: Duration, deadline: Instant) -> AnalystStats {
    let storage = open_storage(db_url, Clock::System);
    storage.set_workload(Workload::Interactive).unwrap();
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut stats = AnalystStats::default();
    let query = QueueQuery {
        view: "open".parse().unwrap(),
        sort: "score".parse().unwrap(),
        filter: Default::default(),
        current_user: "".into(),
    };
    while Instant::now() < deadline {
        std::thread::sleep(mean_delay.mul_f64(rng.f64() * 2.0));
        let result = storage
            .read(|db| db.queue().get_page(&query, &PageCursor::First, 200, Clock::System.now()))
            .and_then(|page| {
                let alert = page.rows[rng.usize(..page.rows.len())].alert_id.to_string();
                let (case, start_time) = (load_case(&storage, &alert)?, Instant::now());
                commit_decision(&storage, DecisionProposal::new_approval(&case), false)
                    .map(|_| (alert, start_time.elapsed()))
            });
        match result {
            Ok(decision) => stats.decisions.push(decision),
            Err(error) if ["first", "is closed"].iter().any(|fragment| error.to_string().contains(fragment)) => {
                stats.conflict_count += 1
            }
            Err(_) => {
                stats.outage_error_count += 1;
                std::thread::sleep(ANALYST_RETRY_DELAY);
            }
        }
    }
    stats
}

fn main() {
    let cluster = Cluster::start();
    let (sqlite_env, env) = (TestEnvironment::new_sqlite(), cluster.create_environment("team"));
    sqlite_env.load_flagged_alerts(ALERT_COUNT);
    let start_time = Instant::now();
    sqlite_env.run_ok(&["db", "copy", &sqlite_env.db_location, &env.db_location]);
    println!("db copy: {:.0} s", start_time.elapsed().as_secs_f64());
    execute_postgres_sql(&env.db_location, "VACUUM").unwrap();

    let analyst_urls: Vec<String> = (0..ANALYST_COUNT).map(|_| env.create_role_member("analyst").db_location).collect();
    let start_worker = |_| {
        let model = MockServer::start_ollama(|_| {
            std::thread::sleep(MODEL_LATENCY);
            build_text_reply("done")
        });
        let worker_env = env.create_role_member("ingest");
        (
            worker_env
                .build_command(&["triage", "--follow", "--ollama-url", &model.url])
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            model,
            worker_env,
        )
    };
    let mut workers: Vec<_> = (0..WORKER_COUNT).map(start_worker).collect();

    let mut acknowledged_ids = Vec::new();
    let mut run_phase = |name: &str, mean_delay: Duration, seconds: u64, should_crash: bool| {
        let deadline = Instant::now() + Duration::from_secs(seconds);
        let analyst_stats: Vec<AnalystStats> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..)
                .zip(&analyst_urls)
                .map(|(seed, db_url)| scope.spawn(move || simulate_analyst(db_url, seed, mean_delay, deadline)))
                .collect();
            if should_crash {
                std::thread::sleep(Duration::from_secs(seconds / 2));
                cluster.run_subcommand("restart", &[]);
            }
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let (alerts, mut latencies): (Vec<String>, Vec<Duration>) =
            analyst_stats.iter().flat_map(|stats| stats.decisions.clone()).unzip();
        latencies.sort();
        let [median, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100].as_millis());
        let conflict_count: usize = analyst_stats.iter().map(|stats| stats.conflict_count).sum();
        let outage_error_count: usize = analyst_stats.iter().map(|stats| stats.outage_error_count).sum();
        println!(
            "{name}: {:.0} decisions a second, median {median} ms, p99 {p99} ms; {conflict_count} conflicts, {outage_error_count} attempts failed during the outage",
            latencies.len() as f64 / seconds as f64
        );
        acknowledged_ids.extend(alerts);
    };
    run_phase("one decision every 2 s each", Duration::from_secs(2), 30, false);
    run_phase("no delay", Duration::ZERO, 30, false);
    run_phase("no delay, with a crash", Duration::ZERO, 40, true);
    let count_requests = |workers: &[(_, MockServer, _)]| {
        workers.iter().map(|(_, model, _)| model.list_requests("/api/chat").len()).collect::<Vec<_>>()
    };
    let previous_counts = count_requests(&workers);
    support::wait_until("every worker resumes sending model requests", || {
        count_requests(&workers)
            .iter()
            .zip(&previous_counts)
            .all(|(current_count, previous_count)| current_count > previous_count)
    });
    workers.iter_mut().for_each(|(worker, ..)| drop((worker.kill(), worker.wait())));

    let closed_ids: BTreeSet<String> = env.list_alert_ids("status:closed").into_iter().collect();
    assert!(!closed_ids.is_empty(), "no alert was closed");
    assert_eq!(acknowledged_ids.len(), closed_ids.len(), "acknowledged decision count differs from closed alert count");
    assert!(
        acknowledged_ids.iter().all(|alert| closed_ids.contains(alert))
            && env.list_alert_ids("").len() + closed_ids.len() == ALERT_COUNT
    );
    let verify_output = env.run_ok(&["audit", "verify"]);
    assert_eq!(env.open_storage().read(|db| db.decisions().count_decisions()).unwrap(), closed_ids.len() as u64);
    println!(
        "{} acknowledged, each closed once; requests by worker {:?}; {verify_output}",
        closed_ids.len(),
        count_requests(&workers)
    );
}
