//! Records a validated proposal: its decisions, their audit events and actions, and the state of their alerts.

use std::collections::{BTreeSet, HashMap};

use super::confirmation_text::format_action_states;
use super::proposal::{DecisionProposal, find_undoable_decision};
use super::receipt::Receipt;
use super::transaction::{DecisionTransaction, ValidatedMember};
use super::validation::find_matching_first_approval;
use crate::audit::{self, ChainWriter, Checkpoint};
use crate::domain::case::{Status, find_closing_decision};
use crate::domain::case_result::CaseResult;
use crate::domain::decision::*;
use crate::domain::event::{EventPayload, Stage};
use crate::domain::ids::{ActionId, AlertId};
use crate::domain::text::encode_base26;
use crate::domain::timeline::{Label, LabelSource};
use crate::pipeline::score_cases;
use crate::storage::{ProjectionWriter, WorkflowState};
use anyhow::{Result, anyhow, ensure};

impl DecisionTransaction<'_> {
    pub fn apply_proposal(&self, proposal: &DecisionProposal) -> Result<Receipt> {
        let policy = self.tx.policies().get_current()?;
        let has_effect = proposal.has_effect();
        let alert_ids: Vec<AlertId> = proposal.members.iter().map(|member| member.alert_id.clone()).collect();
        let pending_revisions = score_cases(self.tx, if has_effect { &alert_ids } else { &[] })?.into_iter();
        let mut pending_revisions =
            HashMap::<_, _>::from_iter(pending_revisions.map(|pending| (pending.get_alert_id().clone(), pending)));
        // Validate all members before writing any, since each decision changes the facts of the other members.
        let validated_members = proposal
            .members
            .iter()
            .map(|member| self.validate_member(proposal, member, pending_revisions.remove(&member.alert_id)))
            .collect::<Result<Vec<_>>>()?;
        let needs_second_approval = has_effect
            && validated_members
                .iter()
                .any(|validated_member| self.requires_second_approval(&policy, proposal, validated_member));
        ensure!(
            needs_second_approval == proposal.needs_second_approval,
            "the four-eyes requirement for this decision has changed; look at it again"
        );
        let first_approvals: Option<Vec<&Decision>> = validated_members
            .iter()
            .map(|validated_member| find_matching_first_approval(proposal, validated_member))
            .collect();
        let first_approvals = first_approvals.filter(|_| needs_second_approval);
        ensure!(
            first_approvals.iter().flatten().all(|first_approval| first_approval.actor != self.current_user),
            "you gave the first approval; the second must come from another account"
        );
        let awaits_second_approval = needs_second_approval && first_approvals.is_none();

        let was_confirmed_as_second_approval = proposal.members.iter().all(|member| member.first_approver.is_some());
        ensure!(
            !(awaits_second_approval && was_confirmed_as_second_approval),
            "the first approval is no longer valid; look at it again"
        );

        for pending_revision in
            validated_members.iter().filter_map(|validated_member| validated_member.pending_revision.as_ref())
        {
            pending_revision.commit(self.tx, &mut ChainWriter::open(self.tx)?)?;
        }
        if !awaits_second_approval {
            self.withdraw_prior_actions(proposal, &validated_members)?;
        }
        let (mut projection, mut actions) = (ProjectionWriter::new(self.tx, self.now)?, Vec::new());
        // The next event is the first decision.
        let batch_id = Some(Checkpoint::load_head(self.tx)?.seq + 1).filter(|_| proposal.members.len() > 1);
        for (index, validated_member) in validated_members.iter().enumerate() {
            let first_approval_id = first_approvals.as_ref().map(|first_approvals| first_approvals[index].id);
            let decision = self.record_decision(
                proposal,
                validated_member,
                awaits_second_approval,
                (first_approval_id, batch_id),
                &mut actions,
            )?;
            self.update_alert_state(validated_member, decision, &mut projection)?;
        }
        let action_requests = proposal
            .list_distinct_action_requests()
            .into_iter()
            .chain(proposal.prior_actions.iter().map(|prior_action| &prior_action.action.action_request));
        action_requests
            .filter(|_| !awaits_second_approval)
            .flat_map(ActionRequest::list_affected_entities)
            .for_each(|entity| projection.mark_entity_changed(entity));
        projection.flush()?;
        for id in BTreeSet::from_iter(validated_members.iter().filter_map(|member| member.row.investigation_id)) {
            self.tx.investigations_mut().refresh_folding(id, self.now)?;
        }

        let outcome_text = proposal.format_outcome(awaits_second_approval);
        Ok(Receipt {
            message: outcome_text + &format_action_states(&actions),
            can_be_undone: has_effect && !awaits_second_approval && proposal.choice != Choice::Undo,
            should_advance: !matches!(proposal.choice, Choice::Undo | Choice::AdditionalAction),
            alert_ids,
        })
    }

    /// Appends the decision and its audit event, creates or reuses its actions, and adds them to `affected_actions`.
    #[allow(clippy::disallowed_methods, reason = "this is the one function that records decisions and creates actions")]
    fn record_decision(
        &self,
        proposal: &DecisionProposal,
        validated_member: &ValidatedMember,
        awaits_second_approval: bool,
        (first_approval_id, batch_id): (Option<DecisionId>, Option<DecisionId>),
        affected_actions: &mut Vec<Action>,
    ) -> Result<Decision> {
        let ValidatedMember { member, revision, .. } = validated_member;
        let action_requests = if awaits_second_approval { &[][..] } else { &member.action_requests };
        let mut issued_actions = Vec::new();
        for action_request in action_requests {
            let existing_action = self.find_reusable_action(action_request, validated_member)?;
            issued_actions.push((
                IssuedAction {
                    id: existing_action.as_ref().map_or_else(generate_action_id, |action| Ok(action.id.clone()))?,
                    action_request: action_request.clone(),
                },
                existing_action,
            ));
        }
        let payload = DecisionPayload {
            choice: proposal.choice,
            verdict: member.verdict,
            revision: revision.number,
            newest_revision: validated_member.newer_revision.as_ref().map(|newer_revision| newer_revision.number),
            score: revision.assessment.score,
            recommendation: revision.assessment.recommendation,
            actions: issued_actions.iter().map(|(issued_action, _)| issued_action.clone()).collect(),
            reason: proposal.reason.clone(),
            note: proposal.note.clone(),
            summary: member.summary.clone(),
            pending_actions: awaits_second_approval.then(|| member.action_requests.clone()),
            first_approval_id,
            batch_id,
            undone_decision_id: find_undoable_decision(&validated_member.decisions)
                .map(|undone_decision| undone_decision.id)
                .filter(|_| proposal.choice == Choice::Undo && !awaits_second_approval),
        };
        let decision_id = audit::record_event(
            self.tx,
            self.now,
            Some(&member.alert_id),
            Stage::Gate,
            &self.get_actor(),
            &EventPayload::Decision(payload.clone()),
        )?;
        let decision = Decision {
            id: decision_id,
            alert_id: member.alert_id.clone(),
            at: self.now,
            actor: self.current_user.clone(),
            payload,
        };
        self.tx.decisions_mut().append_decision(&decision)?;
        for (IssuedAction { id: action_id, action_request }, existing_action) in issued_actions {
            let is_new = existing_action.is_none();
            let mut action = existing_action.unwrap_or(Action {
                id: action_id,
                alert_id: member.alert_id.clone(),
                decision_id,
                action_request,
                state: ActionState::Recorded,
                remark: None,
                attempt_count: 0,
                confirmed_at: self.now,
                due_at: None,
            });
            if is_new {
                self.tx.actions_mut().create_action(&action)?;
            }
            if is_new || self.can_send && action.needs_confirmation() {
                self.release_to_outbox(&mut action)?;
            }
            affected_actions.push(action);
        }
        Ok(decision)
    }

    /// Updates the queue row and the fraud label of the alert from its decisions, including the new `decision`.
    fn update_alert_state(
        &self,
        validated_member: &ValidatedMember,
        decision: Decision,
        projection: &mut ProjectionWriter,
    ) -> Result<()> {
        let (alert_id, payload) = (&validated_member.member.alert_id, decision.payload.clone());
        let decisions = [&validated_member.decisions[..], &[decision]].concat();
        let closing_decision = find_closing_decision(&decisions);
        // `Suspected` does not close the alert, but remains its tag until another verdict or an undo.
        let tag = match (
            closing_decision.or(find_undoable_decision(&decisions)).and_then(|decision| decision.payload.verdict),
            payload.choice,
        ) {
            _ if payload.pending_actions.is_some() => "needs 2nd",
            (Some(verdict), _) => verdict.name(),
            (None, Choice::Undo) => "reopened",
            (None, _) => "declined",
        };
        let status = match (closing_decision, validated_member.row.is_escalated) {
            (Some(_), _) => Status::Closed,
            (None, true) => Status::Escalated,
            (None, _) => Status::Open,
        };
        let last_decision = decisions.last().map(|latest_decision| latest_decision.id);
        self.tx.queue_mut().set_workflow_state(
            alert_id,
            &WorkflowState {
                status,
                tag: Some(tag.to_owned()),
                last_decision,
                snoozed_until: None,
                claim: None,
                owner: validated_member.row.owner.clone(),
            },
        )?;
        let [previous_result, result] = [&validated_member.decisions, &decisions]
            .map(|decisions| CaseResult::from_decisions(decisions, &validated_member.row.actions));
        if previous_result == result {
            return Ok(());
        }
        // A genuine label takes effect only after the label delay, by when a chargeback would have arrived.
        let genuine_from = validated_member.revision.evidence.case.as_of + self.tx.settings().get_label_delay()?;
        let build_label = |&CaseResult { verdict, decided_at, .. }: &CaseResult| {
            let is_fraud = verdict.is_fraud()?;
            Some(Label {
                is_fraud,
                known_at: if is_fraud { decided_at } else { decided_at.max(genuine_from) },
                source: LabelSource::Decision,
            })
        };
        projection.set_case_result(alert_id, result.as_ref(), result.as_ref().and_then(build_label))
    }
}

fn generate_action_id() -> Result<ActionId> {
    let mut random_bytes = [0_u8; 24];
    getrandom::fill(&mut random_bytes).map_err(|error| anyhow!("cannot generate a random action id: {error}"))?;
    Ok(ActionId::new(format!("act_{}", encode_base26(&random_bytes))))
}
