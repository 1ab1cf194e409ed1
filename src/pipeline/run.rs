//! The state of one run of the pipeline on one alert.

use anyhow::{Context, Result};
use tracing::Instrument;

use crate::clock::Clock;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::evidence::CaseFile;
use crate::domain::ids::AlertId;
use crate::domain::time::Time;
use crate::features::{FeatureReader, SimilarCaseSearch};
use crate::llm::tools::{Tool, ValidatedToolCall};
use crate::llm::{FoundLead, ModelSession};
use crate::policy::Policy;
use crate::storage::ReadTransaction;

/// The smallest change for which an alert that has a revision gets another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum RevisionThreshold {
    /// For a case that is opened or decided.
    Evidence,
    /// For a batch run, whose scores must not depend on how the records were split into imports.
    Score,
    /// For the background scorer, which would otherwise fill the audit log under a live feed.
    Significant,
}

/// One database snapshot, and the caches that the runs on it share.
pub(super) struct Snapshot<'a> {
    pub db: &'a ReadTransaction,
    pub policy: &'a Policy,
    pub threshold: RevisionThreshold,
    pub clock: Clock,
    /// The time at which labels are evaluated and revisions are created.
    pub now: Time,
    pub feature_reader: FeatureReader<'a>,
    /// Created at first use, since it loads an index.
    pub similar_search: Option<SimilarCaseSearch<'a>>,
}

/// A run without the model. It only reads, so its events are buffered until its revision is committed.
pub(super) struct ScoringRun<'r, 'a> {
    pub snapshot: &'r mut Snapshot<'a>,
    pub alert_id: &'r AlertId,
    /// Set by INTAKE: the number and the digest prefix of the alert's latest revision.
    pub previous_revision: (u32, Option<String>),
    /// Set by INTAKE: the time from which the deadline is counted.
    pub raised_at: Time,
    pub events: Vec<(Time, Stage, EventPayload)>,
}

/// A run with the model on a stored revision. Its events are committed as they happen.
pub(super) struct ModelRun<'a> {
    pub session: ModelSession<'a>,
    /// Set by ENRICHMENT: what the model's optional look-ups and tags found.
    pub leads: Vec<FoundLead>,
}

/// Error context that identifies the failed stage.
#[derive(Debug, thiserror::Error)]
#[error("{0} failed")]
pub(super) struct StageError(pub Stage);

/// Runs `stage_future` in a tracing span, and attributes its error to `stage`.
pub(super) async fn run_in_stage<T>(stage: Stage, stage_future: impl Future<Output = Result<T>>) -> Result<T> {
    let result = stage_future.instrument(tracing::debug_span!("stage", name = %stage)).await;
    result.inspect_err(|_| tracing::warn!(%stage, "stage failed")).context(StageError(stage))
}

impl ScoringRun<'_, '_> {
    /// True if the alert has a revision already. Such a run records only its `Scored` event.
    pub fn is_rescore(&self) -> bool {
        self.previous_revision.1.is_some()
    }

    /// Returns the time of the event.
    pub fn record_event(&mut self, stage: Stage, payload: EventPayload) -> Time {
        let now = self.snapshot.clock.now();
        self.events.push((now, stage, payload));
        now
    }

    pub fn record_stage_start(&mut self, stage: Stage) -> Time {
        self.record_event(stage, EventPayload::StageStart { model: None })
    }
}

impl ModelRun<'_> {
    /// Also makes `stage` the stage of the session's later events.
    pub async fn record_stage_start(&mut self, stage: Stage) -> Result<()> {
        let payload = EventPayload::StageStart { model: Some(self.session.model.config.name.clone()) };
        self.session.audit_writer.stage = stage;
        self.session.audit_writer.record_events([(Actor::Code, payload)]).await
    }
}

/// Builds the `ToolCall` event for a call on `case` that is made by code, not by the model.
pub(super) fn build_tool_call_event(tool: Tool, case: &CaseFile, signature: &str) -> EventPayload {
    let args = ValidatedToolCall::from(tool).build_arguments(case, signature);
    EventPayload::ToolCall { tool: tool.to_string(), args, proposed: None, is_backfill: false }
}
