//! What filters and the report need to know about how an alert was closed.

use super::case::{Recommendation, find_closing_decision};
use super::decision::{ActionKind, Choice, Decision, Verdict};
use super::ids::UserName;
use super::time::Time;

#[derive(Debug, Clone, PartialEq)]
pub struct CaseResult {
    pub decided_at: Time,
    pub decided_by: UserName,
    pub verdict: Verdict,
    pub recommendation: Recommendation,
    /// `None` for a REVIEW or a duplicate, which neither follows nor overrules.
    pub is_overruled: Option<bool>,
    /// True if the payment was held and not released.
    pub is_held: bool,
}

impl CaseResult {
    /// Returns `None` unless `decisions`, which are those of one alert, have closed it.
    pub fn from_decisions(decisions: &[Decision], recommended_actions: &[ActionKind]) -> Option<Self> {
        let Decision { at, actor, payload, .. } = find_closing_decision(decisions)?;
        let (verdict, recommendation) = (payload.verdict?, payload.recommendation);
        let has_other_actions = payload.choice != Choice::Approve
            && payload.actions.iter().map(|issued| &issued.action_request.action).ne(recommended_actions);
        let is_undone = |id| decisions.iter().any(|decision| decision.payload.undone_decision_id == Some(id));
        let effective_decisions = decisions.iter().filter(|decision| !is_undone(decision.id));
        let mut kinds = effective_decisions
            .flat_map(|decision| &decision.payload.actions)
            .map(|issued| issued.action_request.action);
        Some(Self {
            decided_at: *at,
            decided_by: actor.clone(),
            verdict,
            recommendation,
            is_overruled: (verdict.is_fraud().filter(|_| recommendation != Recommendation::Review))
                .map(|_| payload.is_against_recommendation() || has_other_actions),
            is_held: kinds.rfind(|kind| kind.to_protective() == ActionKind::HoldPayment)
                == Some(ActionKind::HoldPayment),
        })
    }
}
