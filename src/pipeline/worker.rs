//! Starts the background scoring, grouping and model tasks, for the console, `serve` and `triage --follow`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{mpsc, watch};

use super::background::BackgroundScorer;
use super::grouping::update_groups;
use super::llm_jobs::{LlmJobRunner, ModelScope};
use super::llm_worker::{CommandReceiver, LlmWorker, MAX_WAIT_INTERVAL, RETRY_DELAY};
pub use super::llm_worker::{ModelStatus, WorkerCommand, WorkerEvent};
use crate::config::Config;
use crate::domain::card::Tokeniser;
use crate::runtime::{ShutdownSignal, TaskGroup};
use crate::storage::{AccessMode, Database, Storage, is_transient_error};

const MAX_QUEUED_COMMANDS: usize = 8;
/// Grouping reads every open alert, so after a round it pauses for this multiple of the round's duration.
const GROUPING_PAUSE_FACTOR: u32 = 15;
const MIN_GROUPING_PAUSE: Duration = Duration::from_millis(250);

/// Handle to the model task.
#[derive(Clone)]
pub struct BackgroundWorkers {
    command_tx: mpsc::Sender<WorkerCommand>,
    scope_tx: watch::Sender<ModelScope>,
}

impl BackgroundWorkers {
    /// Spawns the tasks in `tasks`. `change_rx` wakes them after a database change. `scope` is the model's first.
    pub fn spawn(
        tasks: &mut TaskGroup,
        storage: &Storage,
        config: &Config,
        tokeniser: Arc<Tokeniser>,
        (change_rx, scope): (watch::Receiver<()>, ModelScope),
        event_tx: mpsc::Sender<WorkerEvent>,
    ) -> Result<Self> {
        let (job_runner, analyst) = (LlmJobRunner::open(storage, config, tokeniser)?, storage.get_current_user()?);
        let error_tx = event_tx.clone();
        spawn_scoring(tasks, storage.database(), &change_rx, move |message| {
            drop(error_tx.blocking_send(WorkerEvent::Error(message)))
        })?;
        let ((command_tx, command_rx), (scope_tx, scope_rx)) =
            (mpsc::channel(MAX_QUEUED_COMMANDS), watch::channel(scope));
        tasks.spawn("model", |shutdown| {
            let commands = CommandReceiver { command_rx, shutdown };
            LlmWorker { job_runner, analyst, commands, change_rx, scope_rx, event_tx }.run()
        });
        Ok(Self { command_tx, scope_tx })
    }

    pub fn set_model_scope(&self, scope: ModelScope) {
        self.scope_tx.send_if_modified(|current| std::mem::replace(current, scope) != *current);
    }

    /// Returns false if the command channel is full or closed.
    pub fn send_command(&self, command: WorkerCommand) -> bool {
        self.command_tx.try_send(command).is_ok()
    }
}

/// Spawns the tasks that score and group alerts. `change_rx` wakes them after a database change.
pub fn spawn_scoring(
    tasks: &mut TaskGroup,
    database: &Database,
    change_rx: &watch::Receiver<()>,
    report_error: impl Fn(String) + Send + 'static,
) -> Result<()> {
    let (storage, scoring_change_rx) = (database.open(AccessMode::Write)?, change_rx.clone());
    tasks.spawn_blocking("scoring", move |shutdown| {
        run_scoring_loop(&storage, scoring_change_rx, report_error, &shutdown)
    });
    let (database, change_rx) = (database.clone(), change_rx.clone());
    let grouping_task =
        tasks.spawn_blocking("grouping", move |shutdown| run_grouping_loop(&database, change_rx, &shutdown));
    // Its transactions are independent, so a long round need not be waited for.
    grouping_task.shutdown_timeout = MIN_GROUPING_PAUSE;
    Ok(())
}

/// Runs the background scorer after each database change, and when deferred work becomes due.
fn run_scoring_loop(
    storage: &Storage,
    mut change_rx: watch::Receiver<()>,
    report_error: impl Fn(String),
    shutdown: &ShutdownSignal,
) {
    let mut scorer = BackgroundScorer::new(storage);
    while !shutdown.is_raised() {
        let timeout = match scorer.run_due_work(|| !shutdown.is_raised()) {
            Ok((stats, delay)) => {
                if let Some((alert_id, message)) = stats.failures.first() {
                    report_error(format!("{alert_id}: {message}"));
                }
                delay.map_or(MAX_WAIT_INTERVAL, |delay| delay.min(MAX_WAIT_INTERVAL))
            }
            Err(error) => {
                tracing::warn!(is_transient = is_transient_error(&error), "scoring failed");
                report_error(format!("{error:#}"));
                RETRY_DELAY
            }
        };
        shutdown.block_on_timeout(timeout, change_rx.changed());
    }
}

/// Updates the suggested groups after each database change. The scorer reports an unreadable database.
fn run_grouping_loop(database: &Database, mut change_rx: watch::Receiver<()>, shutdown: &ShutdownSignal) {
    let mut storage = None;
    while !shutdown.is_raised() {
        let started_at = Instant::now();
        let result = storage
            .take()
            .map_or_else(|| database.open(AccessMode::Write), Ok)
            .and_then(|connection| update_groups(storage.insert(connection), || !shutdown.is_raised()));
        let pause = match result {
            Ok(()) => (started_at.elapsed() * GROUPING_PAUSE_FACTOR).max(MIN_GROUPING_PAUSE),
            Err(error) => {
                tracing::warn!(is_transient = is_transient_error(&error), "grouping failed");
                RETRY_DELAY
            }
        };
        shutdown.block_on_timeout(pause, std::future::pending::<()>());
        shutdown.block_on_timeout(MAX_WAIT_INTERVAL, change_rx.changed());
    }
}
