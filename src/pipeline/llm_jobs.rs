//! Runs LLM jobs on scored alerts. Enrichment only attaches leads and findings to one revision.

use std::sync::Arc;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::Pid;

use super::run::ModelRun;
use crate::audit::{self, AlertAuditWriter};
use crate::config::Config;
use crate::domain::card::Tokeniser;
use crate::domain::case::ModelNotes;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::time::TimeDelta;
use crate::llm::{self, Answer, ModelCapabilities, ModelClient, ModelError, ModelSession, ProposedFilter};
use crate::storage::{AccessMode, AsyncStorage, Job, JobKind, Storage};

/// Short and renewed frequently, so that the job of a crashed worker is released quickly.
const LEASE_DURATION: TimeDelta = TimeDelta::seconds(30);
const RETRY_DELAY: TimeDelta = TimeDelta::minutes(10);

/// The alerts that the model works on.
#[derive(Debug, Clone, PartialEq)]
pub enum ModelScope {
    /// Every open alert, in order of rank.
    Queue,
    /// Only these, in this order.
    Alerts(Vec<AlertId>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum EnrichmentOutcome {
    Done(ModelNotes),
    Failed(ModelError),
    /// The job was interrupted, the alert was closed, or another worker acquired the lease.
    Aborted,
}

impl EnrichmentOutcome {
    /// Maps a `ModelError` to `Failed`, and propagates any other error.
    fn from_run_result(result: Result<Option<ModelNotes>>) -> Result<Self> {
        result.map(|notes| notes.map_or(Self::Aborted, Self::Done)).or_else(|error| error.downcast().map(Self::Failed))
    }
}

/// Runs enrichment jobs and answers questions, using the model client and async storage.
pub struct LlmJobRunner {
    pub model: ModelClient,
    storage: AsyncStorage,
    tokeniser: Arc<Tokeniser>,
    /// `hostname:pid` of this process.
    lease_holder: String,
}

fn get_hostname() -> String {
    nix::unistd::gethostname().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

fn is_dead_local_process(lease_holder: &str) -> bool {
    let pid = lease_holder
        .rsplit_once(':')
        .filter(|(hostname, _)| *hostname == get_hostname())
        .and_then(|(_, pid)| pid.parse().ok());
    pid.is_some_and(|pid| nix::sys::signal::kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH))
}

impl LlmJobRunner {
    pub fn open(storage: &Storage, config: &Config, tokeniser: Arc<Tokeniser>) -> Result<Self> {
        for lease_holder in storage
            .read(|db| db.jobs().list_lease_holders())?
            .iter()
            .filter(|lease_holder| is_dead_local_process(lease_holder))
        {
            storage.write(|tx| tx.jobs_mut().release_leases(lease_holder))?;
        }
        let lease_holder = format!("{}:{}", get_hostname(), std::process::id());
        Ok(Self {
            model: ModelClient::new(config)?,
            storage: storage.database().open(AccessMode::Write)?.into(),
            tokeniser,
            lease_holder,
        })
    }

    /// Leases the first due job in `scope`.
    pub async fn lease_next_job(&self, scope: ModelScope) -> Result<Option<Job>> {
        let lease_holder = self.lease_holder.clone();
        let lease_job = move |storage: &Storage| {
            let try_lease = |alert_id| {
                storage
                    .lease_jobs(JobKind::Model, alert_id, 1, &lease_holder, storage.now() + LEASE_DURATION)
                    .map(|mut jobs| jobs.pop())
                    .transpose()
            };
            match &scope {
                ModelScope::Queue => try_lease(None).transpose(),
                ModelScope::Alerts(alert_ids) => alert_ids.iter().map(Some).find_map(try_lease).transpose(),
            }
        };
        self.storage.call(lease_job).await
    }

    async fn open_session<'a>(
        &'a self,
        capabilities: &'a ModelCapabilities,
        alert_id: &AlertId,
        stage: Stage,
    ) -> Result<ModelSession<'a>> {
        let (storage, owned_alert_id) = (self.storage.to_reader(), alert_id.clone());
        let (revision, policy) = storage
            .read(move |db| {
                let revision = db
                    .revisions()
                    .get_revision(&owned_alert_id, db.queue().require_row(&owned_alert_id, db.now())?.revision)?
                    .with_context(|| format!("{owned_alert_id} has not been scored yet"))?;
                let policy = db.policies().get_policy(&revision.policy)?;
                Ok((Arc::new(revision), policy))
            })
            .await?;
        let audit_writer = AlertAuditWriter::new(self.storage.clone(), alert_id.clone(), stage);
        Ok(ModelSession {
            model: &self.model,
            capabilities,
            storage,
            audit_writer,
            tokeniser: &self.tokeniser,
            revision,
            policy,
        })
    }

    /// Runs `job`. If `interrupt` completes first, releases the lease and also returns the value of `interrupt`.
    pub async fn run_enrichment<T>(
        &self,
        capabilities: &ModelCapabilities,
        job: &Job,
        interrupt: impl Future<Output = T>,
    ) -> Result<(EnrichmentOutcome, Option<T>)> {
        let session = self.open_session(capabilities, &job.alert_id, Stage::Enrichment).await?;
        let revision_number = session.revision.number;
        let mut run = ModelRun { session, leads: Vec::new() };
        let (outcome, interrupt_value) = tokio::select! {
            result = super::run_stages(&mut run) => (EnrichmentOutcome::from_run_result(result)?, None),
            renewal_result = self.renew_lease_until_lost(job) => {
                renewal_result.map(|()| (EnrichmentOutcome::Aborted, None))?
            }
            value = interrupt => (EnrichmentOutcome::Aborted, Some(value)),
        };
        let (job, lease_holder, result, tokeniser) =
            (job.clone(), self.lease_holder.clone(), outcome.clone(), Arc::clone(&self.tokeniser));
        self.storage
            .write(move |tx| {
                let record_event = |actor, payload| {
                    audit::record_event(tx, tx.now(), Some(&job.alert_id), Stage::Case, &actor, &payload)
                };
                let outcome_text = match &result {
                    EnrichmentOutcome::Done(notes) => {
                        if !notes.findings.is_empty() {
                            record_event(
                                Actor::Model,
                                EventPayload::ModelSummary {
                                    revision: revision_number,
                                    text: notes.findings.join("; "),
                                },
                            )?;
                        }
                        tx.revisions_mut().attach_model_notes(&job.alert_id, revision_number, notes)?;
                        tx.jobs_mut().finish_jobs(JobKind::Model, &[(&job, None)])?;
                        if notes.findings.is_empty() { "the template summary stands" } else { "summary attached" }
                    }
                    EnrichmentOutcome::Failed(_) => tx
                        .jobs_mut()
                        .finish_jobs(JobKind::Model, &[(&job, Some(tx.now() + RETRY_DELAY))])
                        .map(|()| "the model failed; the case stands without it")?,
                    EnrichmentOutcome::Aborted => {
                        tx.jobs_mut().release_leases(&lease_holder).map(|()| "stopped before the end")?
                    }
                };
                tx.settings_mut().record_key_fingerprint(&tokeniser)?;
                record_event(
                    Actor::Code,
                    EventPayload::ModelDone { revision: revision_number, outcome: outcome_text.to_owned() },
                )
            })
            .await?;
        Ok((outcome, interrupt_value))
    }

    async fn renew_lease_until_lost(&self, job: &Job) -> Result<()> {
        loop {
            tokio::time::sleep(LEASE_DURATION.to_std() / 10).await;
            let (job, lease_holder) = (job.clone(), self.lease_holder.clone());
            if !self
                .storage
                .call(move |storage| storage.renew_lease(&job, &lease_holder, storage.now() + LEASE_DURATION))
                .await?
            {
                return Ok(());
            }
        }
    }

    pub async fn draft_note(&self, capabilities: &ModelCapabilities, alert_id: &AlertId) -> Result<String> {
        llm::draft_note(&self.open_session(capabilities, alert_id, Stage::Ask).await?).await
    }

    pub async fn propose_filter(&self, capabilities: &ModelCapabilities, text: &str) -> Result<ProposedFilter> {
        llm::propose_queue_filter(
            &self.model,
            capabilities,
            &self.storage.to_reader(),
            &self.tokeniser.scrub_text(text),
        )
        .await
    }

    /// Answers without the model if `capabilities` is `None`. Returns `None` if `cancel_future` completes first.
    pub async fn answer_question(
        &self,
        capabilities: Option<&ModelCapabilities>,
        alert_id: &AlertId,
        analyst: &UserName,
        question: &str,
        cancel_future: impl Future,
    ) -> Result<Option<Answer>> {
        let default_capabilities = ModelCapabilities::default();
        let session = self.open_session(capabilities.unwrap_or(&default_capabilities), alert_id, Stage::Ask).await?;
        let answer = tokio::select! {
            biased;
            answer = llm::answer_question(&session, analyst, question, capabilities.is_some()) => Some(answer?),
            _ = cancel_future => None,
        };
        if answer.is_none() {
            let cancelled =
                EventPayload::Answer { text: "Cancelled.".to_owned(), is_from_model: false, question: None };
            session.audit_writer.record_events([(Actor::User(analyst.clone()), cancelled)]).await?;
        }
        let tokeniser = Arc::clone(&self.tokeniser);
        self.storage.write(move |tx| tx.settings_mut().record_key_fingerprint(&tokeniser)).await.map(|()| answer)
    }
}
