//! CASE: finds similar cases, and builds the pending revision or the model notes.

use anyhow::Result;

use super::risk::RiskStage;
use super::run::{ModelRun, ScoringRun, build_tool_call_event};
use crate::audit::{ChainWriter, EventDraft};
use crate::domain::case::{Assessment, ModelNotes, Revision};
use crate::domain::event::{EventPayload, Stage};
use crate::domain::evidence::{CaseFile, Evidence};
use crate::domain::ids::AlertId;
use crate::features::SimilarCaseSearch;
use crate::llm;
use crate::llm::tools::{Tool, format_similar_cases};
use crate::storage::{QueueKeys, StoredRevision, WriteTransaction};

pub(super) trait CaseStage: RiskStage {
    type Output;

    async fn build_case(&mut self, evidence: Evidence, score: Self::Score) -> Result<Self::Output>;
}

/// An uncommitted revision that differs from the alert's latest one, with the events of its run.
pub struct PendingRevision {
    pub assessment: Assessment,
    revision: StoredRevision,
    queue_keys: QueueKeys,
    pub(super) events: Vec<EventDraft>,
}

impl ScoringRun<'_, '_> {
    fn record_similar_cases(&mut self, case: &CaseFile, signature: &str) -> Result<()> {
        let tool = Tool::SearchSimilarCases;
        self.record_event(Stage::Case, build_tool_call_event(tool, case, signature));
        let search = match &mut self.snapshot.similar_search {
            Some(search) => search,
            empty_slot => empty_slot.insert(SimilarCaseSearch::new(self.snapshot.db, self.snapshot.now)?),
        };
        let result = format_similar_cases(&search.search(case, signature)?);
        self.record_event(Stage::Case, EventPayload::ToolResult { tool: tool.to_string(), result });
        Ok(())
    }
}

impl CaseStage for ScoringRun<'_, '_> {
    type Output = PendingRevision;

    async fn build_case(&mut self, evidence: Evidence, (assessment, revision): Self::Score) -> Result<PendingRevision> {
        self.record_stage_start(Stage::Case);
        if !self.is_rescore() {
            self.record_similar_cases(&evidence.case, &assessment.compute_signature())?;
        }
        let rules = &self.snapshot.policy.rules;
        Ok(PendingRevision {
            queue_keys: QueueKeys {
                loss_rank: rules.compute_loss_rank(&evidence, &assessment),
                base_amount: evidence.case.to_money().map_or(0.0, |money| rules.rates.to_base_currency(money)),
                deadline: rules
                    .deadlines
                    .get(&assessment.recommendation)
                    .map(|time_limit| self.raised_at + *time_limit),
            },
            events: Vec::new(),
            assessment,
            revision,
        })
    }
}

impl CaseStage for ModelRun<'_> {
    type Output = ModelNotes;

    async fn build_case(&mut self, _evidence: Evidence, (): ()) -> Result<ModelNotes> {
        self.record_stage_start(Stage::Case).await?;
        self.session.execute_tool_call(Tool::SearchSimilarCases.into(), None, false).await?;
        let findings = llm::select_findings(&self.session, &self.leads).await??;
        let (leads, lead_targets) = self.leads.drain(..).map(|found| (found.lead.text, found.lead.target)).unzip();
        let model = self.session.model.config.name.clone();
        Ok(ModelNotes { model, findings, leads, lead_targets, ..ModelNotes::default() })
    }
}

impl PendingRevision {
    pub fn get_alert_id(&self) -> &AlertId {
        &self.revision.alert_id
    }

    pub fn to_revision(&self) -> Result<Revision> {
        self.revision.clone().into_revision()
    }

    /// Returns for each of `revisions` whether it was written. It is not if a concurrent run or decision committed first.
    pub fn commit_all(tx: &WriteTransaction, chain_writer: &mut ChainWriter, revisions: &[&Self]) -> Result<Vec<bool>> {
        let new_revisions =
            revisions.iter().map(|pending| (&pending.revision, &pending.assessment, &pending.queue_keys));
        let is_written = tx.revisions_mut().append_revisions(&Vec::from_iter(new_revisions))?;
        let mut written =
            revisions.iter().zip(&is_written).filter(|(_, is_written)| **is_written).map(|(pending, _)| pending);
        chain_writer.append_all(written.clone().flat_map(|pending| &pending.events))?;
        written.try_for_each(|pending| {
            tx.jobs_mut().enqueue_model_job(&pending.revision.alert_id, pending.assessment.rank)
        })?;
        Ok(is_written)
    }

    /// Like `commit_all`, for one revision.
    pub fn commit(&self, tx: &WriteTransaction, chain_writer: &mut ChainWriter) -> Result<bool> {
        Ok(Self::commit_all(tx, chain_writer, &[self])? == [true])
    }
}
