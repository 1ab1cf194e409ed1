//! The background task that answers questions and runs model jobs, one at a time.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::{mpsc, watch};

use super::llm_jobs::{EnrichmentOutcome, LlmJobRunner, ModelScope};
use crate::domain::ids::{AlertId, UserName};
use crate::llm::{ModelCapabilities, ModelError, ModelUnavailable, ProposedFilter};
use crate::runtime::ShutdownSignal;

const MODEL_PROBE_INTERVAL: Duration = Duration::from_secs(3);
/// Leases expire without a database change, so an idle worker also polls.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(15);
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(5);
pub(super) const MAX_WAIT_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, PartialEq)]
pub enum ModelStatus {
    Off,
    Probing,
    Unavailable(ModelUnavailable),
    /// The last request failed and is retried with exponential backoff.
    Failing(String),
    Idle,
    Enriching(AlertId),
    Answering(AlertId),
    /// Drafting a note or a filter.
    Drafting,
}

#[derive(Debug, Clone, PartialEq)]
pub enum WorkerEvent {
    Model(ModelStatus),
    /// The remote service that receives customer data, if any.
    RemoteDestination(Option<String>),
    /// A question completed, failed or was cancelled.
    Answered,
    NoteDrafted(AlertId, Result<String, String>),
    /// The analyst's words, and the filter for them.
    FilterProposed(String, Result<ProposedFilter, String>),
    Error(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum WorkerCommand {
    Ask {
        alert_id: AlertId,
        question: String,
    },
    DraftNote(AlertId),
    ProposeFilter(String),
    /// Cancels the running question or draft.
    Cancel,
    /// Interrupts the running enrichment job, so that the selected alert is processed first.
    Restart,
}

pub(super) struct CommandReceiver {
    pub command_rx: mpsc::Receiver<WorkerCommand>,
    pub shutdown: ShutdownSignal,
}

impl CommandReceiver {
    /// Returns `None` at shutdown.
    async fn recv(&mut self) -> Option<WorkerCommand> {
        tokio::select! {
            biased;
            () = self.shutdown.wait() => None,
            command = self.command_rx.recv() => command,
        }
    }

    /// Waits for a command that ends the analyst's running request.
    async fn wait_for_interruption(&mut self) -> NextStep {
        loop {
            match self.recv().await {
                Some(WorkerCommand::Restart) => {}
                command => return command.into(),
            }
        }
    }
}

pub(super) struct LlmWorker {
    pub job_runner: LlmJobRunner,
    pub analyst: UserName,
    pub commands: CommandReceiver,
    pub change_rx: watch::Receiver<()>,
    pub scope_rx: watch::Receiver<ModelScope>,
    pub event_tx: mpsc::Sender<WorkerEvent>,
}

enum NextStep {
    ProcessJob,
    Command(WorkerCommand),
    Stop,
}

impl From<Option<WorkerCommand>> for NextStep {
    fn from(command: Option<WorkerCommand>) -> Self {
        command.map_or(Self::Stop, Self::Command)
    }
}

impl LlmWorker {
    /// Runs until shutdown.
    pub async fn run(mut self) {
        let (mut next_step, mut failure_count) = (NextStep::ProcessJob, 0);
        loop {
            let step_result = match next_step {
                NextStep::Stop => return,
                NextStep::Command(WorkerCommand::Ask { alert_id, question }) => {
                    self.answer_question(&alert_id, &question).await
                }
                NextStep::Command(WorkerCommand::DraftNote(alert_id)) => {
                    let draft =
                        async |runner: &LlmJobRunner, capabilities| runner.draft_note(&capabilities, &alert_id).await;
                    Ok(self.run_draft(draft, |result| WorkerEvent::NoteDrafted(alert_id.clone(), result)).await)
                }
                NextStep::Command(WorkerCommand::ProposeFilter(text)) => {
                    let draft =
                        async |runner: &LlmJobRunner, capabilities| runner.propose_filter(&capabilities, &text).await;
                    Ok(self.run_draft(draft, |result| WorkerEvent::FilterProposed(text.clone(), result)).await)
                }
                NextStep::Command(_) | NextStep::ProcessJob => self.process_next_job(&mut failure_count).await,
            };
            next_step = match step_result {
                Ok(next_step) => next_step,
                Err(error) => {
                    self.send_event(WorkerEvent::Error(format!("{error:#}"))).await;
                    self.wait_for_command(RETRY_DELAY).await
                }
            };
        }
    }

    async fn send_event(&self, event: WorkerEvent) {
        let _ = self.event_tx.send(event).await;
    }

    async fn report_status(&self, status: ModelStatus) {
        self.send_event(WorkerEvent::Model(status)).await;
    }

    async fn wait_for_command(&mut self, timeout: Duration) -> NextStep {
        tokio::time::timeout(timeout, self.commands.recv()).await.map_or(NextStep::ProcessJob, NextStep::from)
    }

    /// Called before each use, because a model name can be reassigned to a cloud model at any time.
    async fn probe_model(&self) -> Option<ModelCapabilities> {
        if !self.job_runner.model.config.enabled {
            self.report_status(ModelStatus::Off).await;
            return None;
        }
        let probe_result = tokio::select! {
            result = self.job_runner.model.probe() => result,
            () = self.commands.shutdown.wait() => return None,
        };
        self.send_event(WorkerEvent::RemoteDestination(
            probe_result.as_ref().ok().and_then(|capabilities| capabilities.remote_destination.clone()),
        ))
        .await;
        if let Err(reason) = &probe_result {
            self.report_status(ModelStatus::Unavailable(reason.clone())).await;
        }
        probe_result.ok()
    }

    async fn answer_question(&mut self, alert_id: &AlertId, question: &str) -> Result<NextStep> {
        let capabilities = self.probe_model().await;
        self.report_status(ModelStatus::Answering(alert_id.clone())).await;
        let (mut next_step, commands) = (NextStep::ProcessJob, &mut self.commands);
        let cancel_future = async { next_step = commands.wait_for_interruption().await };
        let answer_result = self
            .job_runner
            .answer_question(capabilities.as_ref(), alert_id, &self.analyst, question, cancel_future)
            .await;
        self.send_event(WorkerEvent::Answered).await;
        answer_result.map(|_| next_step)
    }

    /// Sends the event for the result of `draft`, unless a command interrupts it.
    async fn run_draft<T>(
        &mut self,
        draft: impl AsyncFnOnce(&LlmJobRunner, ModelCapabilities) -> Result<T>,
        build_event: impl FnOnce(Result<T, String>) -> WorkerEvent,
    ) -> NextStep {
        let result = match self.probe_model().await {
            None => Err("no model is available; `triagedesk doctor` says why".to_owned()),
            Some(capabilities) => {
                self.report_status(ModelStatus::Drafting).await;
                tokio::select! {
                    result = draft(&self.job_runner, capabilities) => result.map_err(|error| format!("{error:#}")),
                    next_step = self.commands.wait_for_interruption() => return next_step,
                }
            }
        };
        self.send_event(build_event(result)).await;
        NextStep::ProcessJob
    }

    async fn process_next_job(&mut self, failure_count: &mut u32) -> Result<NextStep> {
        let Some(capabilities) = self.probe_model().await else {
            return Ok(self
                .wait_for_command(if self.job_runner.model.config.enabled {
                    MODEL_PROBE_INTERVAL
                } else {
                    MAX_WAIT_INTERVAL
                })
                .await);
        };
        self.change_rx.mark_unchanged();
        let scope = self.scope_rx.borrow_and_update().clone();
        let Some(job) = self.job_runner.lease_next_job(scope).await? else {
            self.report_status(ModelStatus::Idle).await;
            return Ok(tokio::select! {
                command = self.commands.recv() => command.into(),
                changed = self.scope_rx.changed() => changed.map_or(NextStep::Stop, |()| NextStep::ProcessJob),
                Ok(()) = self.change_rx.changed() => NextStep::ProcessJob,
                () = tokio::time::sleep(IDLE_POLL_INTERVAL) => NextStep::ProcessJob,
            });
        };
        self.report_status(ModelStatus::Enriching(job.alert_id.clone())).await;
        let (outcome, command) = self.job_runner.run_enrichment(&capabilities, &job, self.commands.recv()).await?;
        Ok(match (outcome, command) {
            (_, Some(command)) => command.into(),
            (EnrichmentOutcome::Failed(error), _) if error != ModelError::Unreachable => {
                *failure_count += 1;
                tracing::warn!(failure_count, "model run failed");
                self.report_status(match error {
                    ModelError::ThinkingLimitReached => ModelStatus::Unavailable(error.to_unavailable()),
                    error => ModelStatus::Failing(error.to_string()),
                })
                .await;
                self.wait_for_command(Duration::from_secs(1 << (*failure_count).min(9)).min(MAX_WAIT_INTERVAL)).await
            }
            (EnrichmentOutcome::Failed(_), _) => self.wait_for_command(MODEL_PROBE_INTERVAL / 3).await,
            _ => {
                *failure_count = 0;
                NextStep::ProcessJob
            }
        })
    }
}
