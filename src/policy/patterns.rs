//! Selects the fraud pattern that a case is named after, and the actions to recommend.

use super::condition::{is_conjunction_true, is_suppressed};
use super::facts::Facts;
use super::rules::{Pattern, Rules, SignalRule};
use crate::domain::decision::ActionKind;
use crate::domain::evidence::Evidence;

/// The points from its signals with which a pattern is named without `evidence`.
const MIN_PATTERN_POINTS: f64 = 10.0;

impl Rules {
    /// Returns the pattern with the most points from its signals, else the first one whose evidence holds.
    pub(super) fn select_pattern(&self, fired_signals: &[(&SignalRule, f64)], facts: &Facts) -> Option<&Pattern> {
        let mut candidates = self.patterns.iter().filter(|pattern| !is_suppressed(&pattern.unless, facts, &self.rates));
        let sum_pattern_points = |pattern: &Pattern| -> f64 {
            let own_signals = fired_signals.iter().filter(|(signal, _)| signal.patterns.contains(&pattern.id));
            own_signals.map(|(_, points)| points).sum()
        };
        let has_evidence =
            |pattern: &&Pattern| pattern.iter_evidence().any(|list| is_conjunction_true(list, facts, &self.rates));
        // On a tie, the first in the policy file is selected.
        let scored_patterns = candidates.clone().map(|pattern| (pattern, sum_pattern_points(pattern))).rev();
        let best =
            scored_patterns.filter(|(_, points)| *points >= MIN_PATTERN_POINTS).max_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(pattern, _)| pattern).or_else(|| candidates.find(has_evidence))
    }
}

/// Returns the first of these that applies to the case: the fired signals' actions, the actions of `pattern`,
/// `HoldPayment`, `BlockCard`, `RestrictAccount`.
pub(super) fn select_actions(
    evidence: &Evidence,
    fired_signals: &[(&SignalRule, f64)],
    pattern: Option<&Pattern>,
) -> Vec<ActionKind> {
    let signal_actions: Vec<ActionKind> =
        fired_signals.iter().flat_map(|(signal, _)| signal.actions.iter().copied()).collect();
    let pattern_actions = pattern.map_or(&[][..], |pattern| &pattern.actions);
    let candidates: [&[ActionKind]; 5] = [
        &signal_actions,
        pattern_actions,
        &[ActionKind::HoldPayment],
        &[ActionKind::BlockCard],
        &[ActionKind::RestrictAccount],
    ];
    let resolve_actions = |requested_actions: &[ActionKind]| {
        requested_actions.iter().filter_map(|action| action.resolve_for_case(&evidence.case)).collect::<Vec<_>>()
    };
    let mut actions =
        candidates.into_iter().map(resolve_actions).find(|actions| !actions.is_empty()).unwrap_or_default();
    actions.sort_unstable();
    actions.dedup();
    actions
}
