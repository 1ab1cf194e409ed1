//! Leases of scoring and model jobs.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;

use nix::sys::signal::Signal;
use triagedesk::clock::{Clock, ManualClock};
use triagedesk::config::{Config, OllamaUrl};
use triagedesk::domain::time::TimeDelta;
use triagedesk::pipeline::{LlmJobRunner, ModelScope, score_pending_alerts};
use triagedesk::runtime::block_on;
use triagedesk::storage::JobKind;

use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, Reply, build_text_reply};
use crate::support::{ChildGuard, assert_contains, wait_until};

test_both_backends!(follow_releases_model_lease_and_terminates_on_sigterm, rescoring_a_long_queue_is_enqueued_in_steps);

fn start_worker(env: &TestEnvironment, model: &MockServer) -> ChildGuard {
    let mut command = env.build_command(&["triage", "--follow", "--ollama-url", &model.url]);
    ChildGuard(command.stderr(Stdio::null()).spawn().unwrap())
}

/// Starts a worker and waits until it holds a lease and its request to `hanging_model` is pending.
fn start_blocked_worker(env: &TestEnvironment, hanging_model: &MockServer) -> ChildGuard {
    let worker = start_worker(env, hanging_model);
    wait_until("the worker sends a model request", || !hanging_model.list_requests("/api/chat").is_empty());
    worker
}

fn follow_releases_model_lease_and_terminates_on_sigterm(env: &TestEnvironment) {
    let storage = env.load_sample().open_storage();
    let count_holders_and_due_jobs = || {
        let holder_count = storage.read(|db| db.jobs().list_lease_holders()).unwrap().len();
        (holder_count, storage.read(|db| db.jobs().count_due_jobs(JobKind::Model, db.now())).unwrap())
    };
    let hanging_model = MockServer::start_ollama(|_| Reply::Hang);
    let mut worker = start_blocked_worker(env, &hanging_model);
    assert_eq!(count_holders_and_due_jobs(), (1, 9));

    worker.send_signal(Signal::SIGTERM);

    assert_eq!(worker.wait_for_exit().signal(), Some(Signal::SIGTERM as i32));
    assert_eq!(count_holders_and_due_jobs(), (0, 10));
}

fn rescoring_a_long_queue_is_enqueued_in_steps(env: &TestEnvironment) {
    // Equal times, so that only the id orders the steps.
    let rows = String::from_iter((0..700).map(|n| format!("A{n},C{n},10,AUD,2026-12-14T10:00:00Z\n")));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency,raised_at\n{rows}"));
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    let count_due_jobs = || storage.read(|db| db.jobs().count_due_jobs(JobKind::Score, db.now())).unwrap();

    storage.write(|tx| tx.jobs_mut().enqueue_full_rescore()).unwrap();

    assert_eq!(count_due_jobs(), 300);
    assert_eq!(score_pending_alerts(&storage, None, |_| true).unwrap().processed_count, 700);
    assert!(!storage.read(|db| db.jobs().has_rescore_pass()).unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn triage_scores_alerts_that_another_worker_has_leased() {
    let env = TestEnvironment::new_postgres();
    let storage = env.load_sample().open_storage();
    let lease_all_alerts = || {
        storage.write(|tx| tx.jobs_mut().enqueue_full_rescore()).unwrap();
        let expires_at = storage.now() + TimeDelta::minutes(5);
        storage.lease_jobs(JobKind::Score, None, 1000, "scorer", expires_at).unwrap()
    };
    let jobs = lease_all_alerts();
    assert!(jobs.len() > 1);
    assert_contains(&env.run_ok(&["triage"]), &format!("{} alerts scored", jobs.len()));

    let jobs = lease_all_alerts();
    assert_contains(&env.run_ok(&["triage", jobs[0].alert_id.as_str()]), "1 alert scored");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn workers_share_model_jobs_and_reclaim_expired_leases() {
    let env = TestEnvironment::new_postgres();
    let hanging_model = MockServer::start_ollama(|_| Reply::Hang);
    let model = MockServer::start_ollama(|_| build_text_reply("done"));
    let ingest = env.load_sample().create_role_member("ingest");
    let blocked_worker = start_blocked_worker(&ingest, &hanging_model);
    let other_workers = [(); 3].map(|()| start_worker(&ingest, &model));
    let count_completed_jobs = || env.run_json(&["audit", "--filter", "kind:model_done"]).len();
    wait_until("the other workers complete the remaining 9 jobs", || count_completed_jobs() == 9);

    let clock = ManualClock::new(Clock::System.now());
    let storage = ingest.open_storage_with_clock(&clock);
    let mut config = Config::load(Some(ingest.write_file("empty.toml", "").as_ref())).unwrap();
    config.model.url = Some(OllamaUrl::try_from(model.url.clone()).unwrap());
    // Opened before the kill, since opening a runner releases the leases of dead local processes.
    let job_runner = LlmJobRunner::open(&storage, &config, Arc::new(storage.load_tokeniser().unwrap())).unwrap();
    drop((blocked_worker, other_workers));
    let lease_next_job = || block_on(job_runner.lease_next_job(ModelScope::Queue)).unwrap();
    assert_eq!(lease_next_job(), None);

    clock.advance(TimeDelta::minutes(1));
    let job = lease_next_job().unwrap();
    block_on(async {
        let capabilities = job_runner.model.probe().await.unwrap();
        job_runner.run_enrichment(&capabilities, &job, std::future::pending::<()>()).await
    })
    .unwrap();
    let enrichment_requests =
        model.list_requests("/api/chat").into_iter().filter(|request| !request.is_findings_request());
    assert_eq!((count_completed_jobs(), enrichment_requests.count()), (10, 10));
    env.run_ok(&["audit", "verify"]);
}
