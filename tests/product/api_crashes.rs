//! Killing `serve` or its database under load loses no acknowledged record, and stores none twice.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::api::{ApiConnection, ApiServer};
use crate::support::cluster::Cluster;
use crate::support::environment::TestEnvironment;
use crate::support::kills::get_kill_count;
use crate::support::wait_until;

const CLIENT_COUNT: usize = 8;

#[derive(Default)]
struct Load {
    /// The addresses of the running servers.
    addresses: Mutex<Vec<String>>,
    is_stopping: AtomicBool,
    acknowledged_ids: Mutex<BTreeSet<String>>,
    alert_ids: Mutex<BTreeSet<String>>,
    failure_count: AtomicUsize,
}

impl Load {
    /// Posts numbered payments, every tenth of which is flagged. Half of the clients retry a request that fails.
    fn run_client(&self, client_index: usize) {
        let mut rng = fastrand::Rng::with_seed(client_index as u64);
        let mut payments = (0..).map(|n| {
            json!({"txn_id": format!("T{client_index}-{n}"), "customer_id": format!("C{client_index}-{n}"), "at": "2026-12-14T10:00:00Z",
                "amount": if n % 10 == 0 { 1000 } else { 5 }, "currency": "EUR"})
        });
        let mut body = None;
        while body.is_some() || !self.is_stopping.load(Ordering::Relaxed) {
            let text =
                body.take().unwrap_or_else(|| Value::from_iter(payments.by_ref().take(rng.usize(1..6))).to_string());
            let address = rng.choice(self.addresses.lock().unwrap().clone()).unwrap();
            match ApiConnection::open(&address)
                .and_then(|mut connection| connection.send("POST", "/v1/payments", text.as_bytes()))
            {
                Ok(reply) if reply.status != 503 => {
                    for score in reply.parse_json(200).as_array().unwrap() {
                        self.acknowledged_ids.lock().unwrap().insert(score["txn_id"].as_str().unwrap().to_owned());
                        self.alert_ids.lock().unwrap().extend(score["alert_id"].as_str().map(str::to_owned));
                        assert_eq!(score["alert_id"].is_string(), score["recommendation"] == "FLAG", "{score}");
                    }
                }
                _ => {
                    self.failure_count.fetch_add(1, Ordering::Relaxed);
                    body = Some(text).filter(|_| client_index.is_multiple_of(2));
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        }
    }

    fn wait_for_progress(&self) {
        let count_acknowledged = || self.acknowledged_ids.lock().unwrap().len();
        let initial_count = count_acknowledged();
        wait_until("more payments are acknowledged", || count_acknowledged() > initial_count + 20);
    }

    /// `disrupt` runs under load, with `server_count` servers on one database.
    fn check_durability(env: &TestEnvironment, server_count: usize, disrupt: impl FnOnce(&Self, &mut [ApiServer])) {
        env.adopt_policy(
            "[[signal]]\nid = \"large\"\ntext = \"large\"\nwhen = [\"amount > 900 EUR\"]\nrecommend = \"FLAG\"",
        );
        let (load, mut servers) =
            (&Self::default(), Vec::from_iter((0..server_count).map(|_| ApiServer::start(env, &[]))));
        load.addresses.lock().unwrap().extend(servers.iter().map(|server| server.address.clone()));
        std::thread::scope(|scope| {
            (0..CLIENT_COUNT).for_each(|index| _ = scope.spawn(move || load.run_client(index)));
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                disrupt(load, &mut servers);
                load.wait_for_progress();
            }));
            load.is_stopping.store(true, Ordering::Relaxed);
            result.unwrap();
        });
        drop(servers);
        let alert_ids = BTreeSet::from_iter(env.list_alert_ids(""));
        let (stored_ids, acknowledged_ids) = (env.list_payment_values("txn_id"), load.acknowledged_ids.lock().unwrap());
        assert!(load.failure_count.load(Ordering::Relaxed) > 0 && stored_ids.is_sorted_by(|a, b| a < b));
        assert!(acknowledged_ids.iter().all(|id| stored_ids.binary_search(id).is_ok()));
        assert!(load.alert_ids.lock().unwrap().is_subset(&alert_ids));

        // A payment that was stored and never answered is screened too. Each is once on its customer's timeline.
        env.run_ok(&["triage"]);
        let expected_ids = stored_ids.iter().filter(|id| id.ends_with('0')).map(|id| format!("S-{id}"));
        assert_eq!(BTreeSet::from_iter(env.list_alert_ids("")), expected_ids.collect());
        env.run(&["policy", "backtest", "--from", "2026-12-01", "--scores", "scores.csv"]);
        assert_eq!(
            std::fs::read_to_string(env.resolve_path("scores.csv")).unwrap().lines().count(),
            stored_ids.len() + 1
        );
        env.run_ok(&["audit", "verify"]);
        println!("{} payments acknowledged, {} stored", acknowledged_ids.len(), stored_ids.len());
    }

    fn kill_servers(&self, env: &TestEnvironment, servers: &mut [ApiServer], kill_count: usize) {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..kill_count {
            let index = rng.usize(..servers.len());
            std::thread::sleep(Duration::from_micros(rng.u64(..150_000)));
            servers[index].process.0.kill().unwrap();
            servers[index] = ApiServer::start(env, &[]);
            self.addresses.lock().unwrap()[index] = servers[index].address.clone();
        }
    }
}

#[test]
fn seeded_kills_of_serve_lose_nothing() {
    let env = &TestEnvironment::new_sqlite();
    Load::check_durability(env, 1, |load, servers| load.kill_servers(env, servers, get_kill_count(12)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn seeded_kills_of_two_servers_and_a_database_restart_lose_nothing() {
    let cluster = Cluster::start();
    let env = &cluster.create_desk();
    Load::check_durability(env, 2, |load, servers| {
        load.kill_servers(env, servers, get_kill_count(12));
        load.wait_for_progress();
        cluster.run_subcommand("restart", &[]);
        load.wait_for_progress();
        servers.iter().for_each(|server| _ = server.get("/healthz").parse_json(200));
    });
}
