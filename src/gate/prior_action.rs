//! Determines the effect on existing actions when the decisions that issued them are withdrawn.

use std::collections::{HashMap, HashSet};

use crate::domain::decision::{Action, ActionRequest, ActionState, ActionUse, Decision, DecisionId, EffectKey};
use crate::domain::ids::AlertId;

/// An action issued by a withdrawn decision that is neither cancelled nor reversed.
#[derive(Debug, Clone, PartialEq)]
pub struct PriorAction {
    pub action: Action,
    /// The alert of an active decision that also uses this action. If set, the action is not cancelled or reversed.
    pub shared_with_alert: Option<AlertId>,
    /// The alert of an active decision that requested the same effect through a different action.
    pub same_effect_alert: Option<AlertId>,
}

impl PriorAction {
    /// `actions` holds the actions of all decisions on the alerts, and `action_uses` the uses of all actions on the
    /// same targets.
    pub(super) fn collect_from_decisions<'a>(
        withdrawn_decisions: &[&Decision],
        actions: impl Iterator<Item = &'a Action>,
        action_uses: impl Iterator<Item = &'a ActionUse>,
    ) -> Vec<Self> {
        if withdrawn_decisions.is_empty() {
            return Vec::new();
        }
        let mut actions_by_id = HashMap::<_, _>::from_iter(actions.map(|action| (&action.id, action)));
        let mut latest_decision_ids = HashMap::<EffectKey, DecisionId>::new();
        for action in actions_by_id.values().filter(|action| action.state != ActionState::Cancelled) {
            let decision_id = latest_decision_ids.entry(action.action_request.get_effect_key()).or_default();
            *decision_id = action.decision_id.max(*decision_id);
        }
        let withdrawn_ids = HashSet::<_>::from_iter(withdrawn_decisions.iter().map(|decision| decision.id));
        let mut active_uses = HashMap::<EffectKey, Vec<&ActionUse>>::new();
        for action_use in action_uses.filter(|action_use| !withdrawn_ids.contains(&action_use.decision_id)) {
            active_uses.entry(action_use.action_request.get_effect_key()).or_default().push(action_use);
        }
        let is_active = |action: &&Action| {
            let inverse = action.action_request.get_inverse();
            let reversing_decision_id = inverse.and_then(|inverse| latest_decision_ids.get(&inverse.get_effect_key()));
            action.state != ActionState::Cancelled && reversing_decision_id <= Some(&action.decision_id)
        };
        let build_prior_action = |action: &Action| {
            let find_active_alert = |is_same_action: bool| {
                let mut uses = active_uses.get(&action.action_request.get_effect_key())?.iter();
                uses.find(|action_use| (action_use.action_id == action.id) == is_same_action)
                    .map(|action_use| action_use.alert_id.clone())
            };
            Self {
                action: action.clone(),
                shared_with_alert: find_active_alert(true),
                same_effect_alert: find_active_alert(false),
            }
        };
        let issued_actions = withdrawn_decisions.iter().flat_map(|decision| &decision.payload.actions);
        issued_actions
            .filter_map(|issued| actions_by_id.remove(&issued.id))
            .filter(is_active)
            .map(build_prior_action)
            .collect()
    }

    /// True if the external system has, or may have, executed the action.
    fn is_possibly_executed(&self) -> bool {
        !self.action.state.is_outstanding() || self.action.attempt_count > 0
    }

    pub(super) fn should_cancel(&self) -> bool {
        self.shared_with_alert.is_none() && self.action.state.is_outstanding()
    }

    /// Returns the request that reverses the action, if it is reversible, unshared and may have been executed.
    pub fn get_inverse_request(&self) -> Option<ActionRequest> {
        self.action
            .action_request
            .get_inverse()
            .filter(|_| self.shared_with_alert.is_none() && self.is_possibly_executed())
    }

    fn is_reversed_by(&self, effect_keys: &HashSet<EffectKey>) -> bool {
        self.get_inverse_request().is_some_and(|inverse| effect_keys.contains(&inverse.get_effect_key()))
    }

    /// Formats the confirmation lines for this action. The commit recomputes them and fails if they differ.
    pub(super) fn format_effect_lines(&self, effect_keys: &HashSet<EffectKey>) -> Vec<String> {
        let description = self.action.action_request.format_description();
        let cancellation_line = self.should_cancel().then(|| format!("Will not be sent: {description}"));
        let reversal_line = match (&self.shared_with_alert, &self.same_effect_alert, self.is_reversed_by(effect_keys)) {
            (Some(other_alert), ..) => Some(format!("Stays, for {other_alert}: {description}")),
            (_, Some(other_alert), true) => {
                Some(format!("This also reverses what {other_alert} ordered: {description}"))
            }
            (.., false) if self.is_possibly_executed() => Some(format!("Not reversed: {description}")),
            _ => None,
        };
        cancellation_line.into_iter().chain(reversal_line).collect()
    }
}
