use std::sync::Arc;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use super::Context;
use super::output::{SilentExit, StdoutWriter, create_progress_bar, print_stderr};
use crate::domain::ids::AlertId;
use crate::domain::text::{format_count, format_thousands};
use crate::domain::time::Time;
use crate::llm::ModelCapabilities;
use crate::pipeline::worker::BackgroundWorkers;
use crate::pipeline::worker::{ModelStatus, WorkerEvent};
use crate::pipeline::{
    EnrichmentOutcome, LlmJobRunner, ModelScope, ScoringStats, score_pending_alerts, screen_queued_payments,
};
use crate::runtime::{self, TaskGroup};
use crate::storage::{AccessMode, JobKind, MIN_MERGE_BYTES, Storage, Workload, spawn_change_watcher};

/// Model jobs stop after this many consecutive failures.
const MAX_CONSECUTIVE_MODEL_FAILURES: u32 = 3;

/// Run the pipeline without the console; makes no decisions
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk triage --no-model\n  triagedesk triage ALERT-101\n  triagedesk \
        triage --follow")]
pub struct Args {
    /// Rerun these alerts [default: all pending alerts]
    #[arg(value_name = "ALERT")]
    alerts: Vec<String>,
    /// Keep processing alerts as they arrive
    #[arg(long, conflicts_with = "alerts")]
    follow: bool,
}

pub fn score_alerts(storage: &Storage, alert_filter: Option<&[AlertId]>) -> Result<ScoringStats> {
    if alert_filter.is_none() {
        screen_queued_payments(storage, Time::FAR_FUTURE)?;
        storage.enqueue_logged_changes()?;
        storage.merge_timeline_log(MIN_MERGE_BYTES)?;
        // The progress bar needs every job to be enqueued.
        while storage.advance_rescore_pass()? {}
    }
    let progress_bar =
        create_progress_bar("scoring", storage.read(|db| db.jobs().count_due_jobs(JobKind::Score, db.now()))?);
    let stats = score_pending_alerts(storage, alert_filter, |stats| {
        progress_bar.set_position(stats.processed_count);
        true
    })?;
    progress_bar.finish_and_clear();
    tracing::info!(
        processed_count = stats.processed_count,
        revised_count = stats.revised_count,
        failure_count = stats.failures.len(),
        "scoring finished"
    );
    stats
        .failures
        .iter()
        .for_each(|(alert_id, error_message)| print_stderr(format!("error: {alert_id}: {error_message}")));
    if stats.failures.is_empty() { Ok(stats) } else { Err(SilentExit.into()) }
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let storage = context.open_storage(AccessMode::Write)?;
        if self.follow {
            return follow_queue(context, storage);
        }
        storage.set_workload(Workload::Bulk)?;
        let alert_ids: Vec<AlertId> = self.alerts.iter().map(AlertId::new).collect();
        for row in storage.read(|db| {
            alert_ids.iter().map(|alert_id| db.queue().require_row(alert_id, db.now())).collect::<Result<Vec<_>>>()
        })? {
            match row.is_closed() {
                true => print_stderr(format!("{} is closed, so it is not run again.", row.alert_id)),
                false => storage.write(|tx| {
                    tx.jobs_mut()
                        .enqueue_priority_rescore(&row.alert_id)
                        .and(tx.jobs_mut().enqueue_model_job(&row.alert_id, row.rank))
                })?,
            }
        }
        let stats = score_alerts(&storage, Some(&alert_ids[..]).filter(|alert_ids| !alert_ids.is_empty()))?;
        let counts = storage.read(|db| db.queue().get_counts())?;
        let [revised_count, open_count, flagged_count] =
            [stats.revised_count, counts.open, counts.flagged].map(format_thousands);
        out.write_line_best_effort(format!(
            "{} scored, {revised_count} new or changed; {open_count} open, {flagged_count} flagged",
            format_count(stats.processed_count, "alert")
        ));
        if !context.config.model.enabled {
            return Ok(());
        }
        let job_runner = LlmJobRunner::open(&storage, &context.config, Arc::new(storage.load_tokeniser()?))?;
        let pending_count = if alert_ids.is_empty() {
            storage.read(|db| db.jobs().count_due_jobs(JobKind::Model, db.now()))?
        } else {
            alert_ids.len() as u64
        };
        runtime::block_on(run_model_jobs(&job_runner, &alert_ids, pending_count, out))
    }
}

/// If the model is unavailable, prints the reason to stderr and returns `None`.
pub async fn probe_model(job_runner: &LlmJobRunner) -> Option<ModelCapabilities> {
    job_runner
        .model
        .probe()
        .await
        .map_err(|error| {
            print_stderr(format!("Working without a model: {}. To fix that: {}", error.problem, error.fix))
        })
        .ok()
}

async fn run_model_jobs(
    job_runner: &LlmJobRunner,
    alert_filter: &[AlertId],
    pending_count: u64,
    out: &mut StdoutWriter,
) -> Result<()> {
    let (progress_bar, mut consecutive_failures, mut reported_remote_host) =
        (create_progress_bar(&job_runner.model.config.name, pending_count), 0, None);
    let scope = if alert_filter.is_empty() { ModelScope::Queue } else { ModelScope::Alerts(alert_filter.to_vec()) };
    while let Some(capabilities) = probe_model(job_runner).await
        && let Some(job) = job_runner.lease_next_job(scope.clone()).await?
    {
        if let Some(remote_host) =
            capabilities.remote_destination.as_ref().filter(|_| reported_remote_host != capabilities.remote_destination)
        {
            progress_bar.suspend(|| print_stderr(format!("Customer data goes to {remote_host}.")));
            reported_remote_host.clone_from(&capabilities.remote_destination);
        }
        let alert_id = &job.alert_id;
        let (outcome, _) = job_runner.run_enrichment(&capabilities, &job, std::future::pending::<()>()).await?;
        consecutive_failures =
            if matches!(outcome, EnrichmentOutcome::Failed(_)) { consecutive_failures + 1 } else { 0 };
        progress_bar.suspend(|| match outcome {
            EnrichmentOutcome::Done(notes) if notes.findings.is_empty() => {
                out.write_line_best_effort(format!("{alert_id}: the template summary stands"))
            }
            EnrichmentOutcome::Done(notes) => {
                out.write_line_best_effort(format!("{alert_id}: model: {}", notes.findings.join("; ")))
            }
            EnrichmentOutcome::Failed(error) => {
                print_stderr(format!("{alert_id}: {error}; the case stands without the model"))
            }
            EnrichmentOutcome::Aborted => {}
        });
        progress_bar.inc(1);
        if consecutive_failures == MAX_CONSECUTIVE_MODEL_FAILURES {
            print_stderr("The model keeps failing, so the rest wait for a later run. `triagedesk doctor` may say why.");
            break;
        }
    }
    Ok(())
}

/// Returns the stderr message for `event`, or `None` if the event is not reported.
fn format_worker_event(event: WorkerEvent) -> Option<String> {
    Some(match event {
        WorkerEvent::Model(ModelStatus::Enriching(alert_id)) => format!("model on {alert_id}"),
        WorkerEvent::Model(ModelStatus::Unavailable(error)) => {
            format!("Working without a model: {}. To fix that: {}", error.problem, error.fix)
        }
        WorkerEvent::Model(ModelStatus::Failing(error_message)) | WorkerEvent::Error(error_message) => {
            format!("error: {error_message}")
        }
        WorkerEvent::RemoteDestination(Some(remote_host)) => format!("Customer data goes to {remote_host}."),
        _ => return None,
    })
}

fn follow_queue(context: &Context, storage: Storage) -> Result<()> {
    let (mut tasks, change_tx, (event_tx, mut event_rx)) =
        (TaskGroup::new()?, watch::Sender::new(()), mpsc::channel(64));
    let tokeniser = Arc::new(storage.load_tokeniser()?);
    let _workers = BackgroundWorkers::spawn(
        &mut tasks,
        &storage,
        &context.config,
        tokeniser,
        (change_tx.subscribe(), ModelScope::Queue),
        event_tx,
    )?;
    spawn_change_watcher(&mut tasks, storage, change_tx);
    let signal_number = runtime::block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        print_stderr("Following the queue. Ctrl-C stops.");
        let mut last_message = None;
        let signal_number = loop {
            tokio::select! {
                _ = interrupt.recv() => break SIGINT,
                _ = terminate.recv() => break SIGTERM,
                Some(event) = event_rx.recv() => {
                    let message = format_worker_event(event);
                    if let Some(message) = message.filter(|message| Some(message) != last_message.as_ref()) {
                        print_stderr(&*last_message.insert(message));
                    }
                }
            }
        };
        drop(event_rx);
        tasks.shut_down().await;
        Ok(signal_number)
    })?;
    // The exit status still reports the signal.
    Ok(signal_hook::low_level::emulate_default_handler(signal_number)?)
}
