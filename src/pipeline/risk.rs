//! RISK: computes the score from the evidence and the policy.

use anyhow::Result;

use super::run::{ModelRun, RevisionThreshold, ScoringRun};
use crate::domain::case::{Assessment, SIGNIFICANT_SCORE_CHANGE};
use crate::domain::event::{EventPayload, Stage};
use crate::domain::evidence::Evidence;
use crate::policy::FACTS_VERSION;
use crate::storage::StoredRevision;

pub(super) trait RiskStage {
    type Score;

    /// Returns `None` if the difference from the alert's latest revision is below the run's threshold.
    async fn assess_evidence(&mut self, evidence: &Evidence) -> Result<Option<Self::Score>>;
}

impl RiskStage for ScoringRun<'_, '_> {
    type Score = (Assessment, StoredRevision);

    async fn assess_evidence(&mut self, evidence: &Evidence) -> Result<Option<Self::Score>> {
        self.record_stage_start(Stage::Risk);
        let (policy, (previous_number, previous_digest)) = (self.snapshot.policy, &self.previous_revision);
        let assessment = policy.rules.assess(evidence);
        let revision = StoredRevision {
            alert_id: self.alert_id.clone(),
            number: previous_number + 1,
            created_at: self.snapshot.now,
            policy: policy.hash.clone(),
            facts_version: FACTS_VERSION,
            body: StoredRevision::serialise_body(evidence, &assessment)?,
        };
        let digest = revision.compute_digest();
        if previous_digest.as_ref().is_some_and(|prefix| digest.starts_with(prefix)) {
            return Ok(None);
        }
        let min_score_change = match self.snapshot.threshold {
            RevisionThreshold::Evidence => 0,
            RevisionThreshold::Score => 1,
            RevisionThreshold::Significant => SIGNIFICANT_SCORE_CHANGE,
        };
        if self.is_rescore()
            && min_score_change > 0
            && let Some(previous) = self.snapshot.db.revisions().get_latest_revision(self.alert_id)?
            && (&previous.policy, previous.facts_version) == (&policy.hash, FACTS_VERSION)
            && previous.has_same_findings(evidence, &assessment)
            && previous.assessment.score.abs_diff(assessment.score) < min_score_change
        {
            return Ok(None);
        }
        let Assessment { score, recommendation, .. } = assessment;
        let policy = policy.hash.clone();
        self.record_event(
            Stage::Risk,
            EventPayload::Scored { revision: revision.number, score, recommendation, policy, digest },
        );
        Ok(Some((assessment, revision)))
    }
}

impl RiskStage for ModelRun<'_> {
    /// The model cannot change the score, so this stage has no output.
    type Score = ();

    async fn assess_evidence(&mut self, _evidence: &Evidence) -> Result<Option<()>> {
        Ok(Some(()))
    }
}
