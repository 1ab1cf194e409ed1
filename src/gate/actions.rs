//! Reuses, releases and cancels actions within a gate transaction.

use std::collections::HashMap;

use super::prior_action::PriorAction;
use super::proposal::{DecisionProposal, list_withdrawn_decisions};
use super::receipt::Receipt;
use super::transaction::{DecisionTransaction, ValidatedMember};
use crate::domain::decision::*;
use crate::domain::text::format_count;
use crate::domain::time::TimeDelta;
use crate::outbox::set_action_state;
use anyhow::{Context, Result, ensure};

/// A second decision on the same card or account reuses a completed action that was confirmed within this window.
const ACTION_REUSE_WINDOW: TimeDelta = TimeDelta::hours(1);

impl DecisionTransaction<'_> {
    /// Returns the latest uncancelled action on the target of `action_request`, if it has the same effect and is
    /// outstanding, within `ACTION_REUSE_WINDOW`, or already used by this unclosed alert.
    pub(super) fn find_reusable_action(
        &self,
        action_request: &ActionRequest,
        validated_member: &ValidatedMember,
    ) -> Result<Option<Action>> {
        let latest_action = self
            .tx
            .actions()
            .list_actions_on_target(action_request)?
            .into_iter()
            .rfind(|action| action.state != ActionState::Cancelled);
        let is_used_by_alert = |action: &Action| {
            validated_member
                .decisions
                .iter()
                .flat_map(|decision| &decision.payload.actions)
                .any(|issued_action| issued_action.id == action.id)
        };
        let is_reusable = |action: &Action| {
            action.state.is_outstanding()
                || self.now - action.confirmed_at <= ACTION_REUSE_WINDOW
                || !validated_member.row.is_closed() && is_used_by_alert(action)
        };
        Ok(latest_action.filter(|action| action.action_request.action == action_request.action && is_reusable(action)))
    }

    pub(super) fn release_to_outbox(&self, action: &mut Action) -> Result<()> {
        action.confirmed_at = self.now;
        set_action_state(
            self.tx,
            action,
            if self.can_send { ActionState::Queued } else { ActionState::Recorded },
            None,
            &self.get_actor(),
            self.now,
        )
    }

    /// Cancels the outstanding, unshared actions of the withdrawn decisions and ends their `ActionUse` records. Fails
    /// if the effect on an action differs from the confirmed one.
    pub(super) fn withdraw_prior_actions(
        &self,
        proposal: &DecisionProposal,
        members: &[ValidatedMember],
    ) -> Result<()> {
        let withdrawn_decisions: Vec<&Decision> = members
            .iter()
            .flat_map(|member| list_withdrawn_decisions(proposal.choice, member.member.verdict, &member.decisions))
            .collect();
        if withdrawn_decisions.is_empty() {
            return Ok(());
        }
        let (actions, action_uses) =
            self.tx.actions().list_actions_and_uses(members.iter().flat_map(|member| &member.decisions))?;
        let effect_keys = proposal.collect_effect_keys();
        let confirmed_actions = HashMap::<_, _>::from_iter(
            proposal.prior_actions.iter().map(|prior_action| (&prior_action.action.id, prior_action)),
        );
        for mut prior_action in
            PriorAction::collect_from_decisions(&withdrawn_decisions, actions.iter(), action_uses.iter())
        {
            let (description, state) =
                (prior_action.action.action_request.format_description(), prior_action.action.state);
            let confirmed_action = confirmed_actions.get(&prior_action.action.id);
            ensure!(
                confirmed_action.is_some_and(|confirmed_action| confirmed_action.format_effect_lines(&effect_keys)
                    == prior_action.format_effect_lines(&effect_keys)),
                "\"{description}\" has changed since the confirmation (state: {}); look at it again",
                state.get_display_text()
            );
            if prior_action.should_cancel() {
                ensure!(
                    !prior_action.action.is_being_sent(self.now),
                    "\"{description}\" is being sent; try again in a moment"
                );
                set_action_state(
                    self.tx,
                    &mut prior_action.action,
                    ActionState::Cancelled,
                    None,
                    &self.get_actor(),
                    self.now,
                )?;
            }
        }
        withdrawn_decisions.iter().try_for_each(|decision| self.tx.actions_mut().delete_action_uses(decision))
    }

    pub(super) fn resend_actions(&self, actions: &[Action]) -> Result<Receipt> {
        ensure!(self.can_send, "cannot send actions: no connector is configured");
        for confirmed_action in actions {
            let mut action = self
                .tx
                .actions()
                .get_action(&confirmed_action.id)?
                .with_context(|| format!("action {} not found", confirmed_action.id))?;
            ensure!(
                action.needs_confirmation(),
                "\"{}\" is {} now",
                action.action_request.format_description(),
                action.state.get_display_text()
            );
            self.release_to_outbox(&mut action)?;
        }
        let message = format!("{} confirmed for sending.", format_count(actions.len(), "action"));
        Ok(Receipt::new(actions.iter().map(|action| action.alert_id.clone()).collect(), message))
    }
}
