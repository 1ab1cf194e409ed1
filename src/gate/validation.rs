//! Checks a confirmed proposal against the database state at commit time.

use super::proposal::{DecisionProposal, ProposalMember};
use super::revalidation::{
    find_pending_approval, is_dismissal_valid, is_immaterial_change, is_protective_decision_valid,
    is_protective_verdict,
};
use super::transaction::{DecisionTransaction, ValidatedMember};
use crate::domain::case::Revision;
use crate::domain::decision::*;
use crate::domain::ids::AlertId;
use crate::pipeline::PendingRevision;
use crate::policy::Policy;
use anyhow::{Context, Result, bail, ensure};

/// The evidence of the alert has changed since the confirmation, but the new revision is not stored yet.
#[derive(Debug, thiserror::Error)]
#[error("new records have changed {0}; look at it again")]
pub(super) struct StaleRevisionError(pub AlertId);

impl DecisionTransaction<'_> {
    /// Fails unless the alert is unchanged since the confirmation, or the decision is still valid on the newer
    /// revision. `pending_revision` is the result of scoring the alert in this transaction.
    pub(super) fn validate_member<'m>(
        &self,
        proposal: &DecisionProposal,
        member: &'m ProposalMember,
        mut pending_revision: Option<PendingRevision>,
    ) -> Result<ValidatedMember<'m>> {
        let alert_id = &member.alert_id;
        let (row, decisions) =
            (self.tx.queue().require_row(alert_id, self.now)?, self.tx.decisions().list_decisions(alert_id)?);
        if let Some(last_decision) =
            decisions.last().filter(|last_decision| Some(last_decision.id) != member.last_decision)
        {
            bail!("{} decided {alert_id} first ({})", last_decision.actor, last_decision.payload.format_description());
        }
        if let Some(claim_holder) =
            row.get_claim_holder(self.now).filter(|claim_holder| **claim_holder != self.current_user)
        {
            bail!("{claim_holder} has claimed {alert_id}; take it over first");
        }
        let get_revision = |revision_number| {
            self.tx
                .revisions()
                .get_revision(alert_id, revision_number)?
                .with_context(|| format!("revision {revision_number} of alert {alert_id} not found"))
        };
        let (revision, has_stored_newer_revision) = (get_revision(member.revision)?, row.revision != member.revision);
        let mut newer_revision = match &pending_revision {
            Some(pending_revision) => Some(pending_revision.to_revision()?),
            None => has_stored_newer_revision.then(|| get_revision(row.revision)).transpose()?,
        };
        // Both approvals of a dismissal must be on one revision, so an immaterial change does not add one between them.
        let is_two_person_decision = proposal.needs_second_approval && !has_stored_newer_revision;
        if is_two_person_decision && newer_revision.as_ref().is_some_and(|newer| is_immaterial_change(&revision, newer))
        {
            (pending_revision, newer_revision) = (None, None);
        }
        if newer_revision.as_ref().is_some_and(|newer| !is_valid_on_revision(proposal, member, &revision, newer)) {
            ensure!(
                !has_stored_newer_revision,
                "{alert_id} is now at revision {}, and you confirmed revision {}; look at it again",
                row.revision,
                member.revision
            );
            return Err(StaleRevisionError(alert_id.clone()).into());
        }
        let newest_revision = newer_revision.as_ref().unwrap_or(&revision);
        let approved_revision = self.tx.revisions().get_first_approval_revision(&decisions, newest_revision.number)?;
        let pending_approval = find_pending_approval(&decisions, approved_revision.as_ref(), newest_revision).cloned();
        Ok(ValidatedMember { member, row, revision, newer_revision, pending_revision, decisions, pending_approval })
    }

    pub(super) fn requires_second_approval(
        &self,
        policy: &Policy,
        proposal: &DecisionProposal,
        validated_member: &ValidatedMember,
    ) -> bool {
        let action_kinds =
            validated_member.member.list_affected_action_kinds(proposal.choice, &validated_member.decisions);
        let newest_revision = validated_member.newer_revision.as_ref().unwrap_or(&validated_member.revision);
        validated_member.pending_approval.is_some()
            || policy.rules.get_second_approval_rule(newest_revision.evidence.case.to_money()).is_required(action_kinds)
    }
}

/// True if a decision confirmed on `confirmed_revision` may be recorded although the alert is at `newer_revision`.
fn is_valid_on_revision(
    proposal: &DecisionProposal,
    member: &ProposalMember,
    confirmed_revision: &Revision,
    newer_revision: &Revision,
) -> bool {
    match member.verdict {
        verdict if is_protective_verdict(verdict) => {
            is_protective_decision_valid(proposal.choice, &member.action_requests, confirmed_revision, newer_revision)
        }
        Some(_) => !proposal.needs_second_approval && is_dismissal_valid(confirmed_revision, newer_revision),
        None => !proposal.has_effect(),
    }
}

/// Returns the pending first approval, if it is for the same decision as `proposal`.
pub(super) fn find_matching_first_approval<'c>(
    proposal: &DecisionProposal,
    validated_member: &'c ValidatedMember,
) -> Option<&'c Decision> {
    validated_member
        .pending_approval
        .as_ref()
        .filter(|first_approval| validated_member.member.matches_first_approval(proposal.choice, first_approval))
}
