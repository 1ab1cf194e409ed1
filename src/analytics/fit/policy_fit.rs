//! Fits the current policy to labelled payments.

use anyhow::{Result, anyhow, ensure};

use super::exclusions::{AttributeChoices, Exclusion, collect_safe_dataset};
use super::scorecard::{SignalFate, fit_scorecard};
use super::signal_points::round_points;
use super::thresholds::{Capacity, select_thresholds};
use crate::analytics::coverage::{Coverage, compute_coverage};
use crate::analytics::outcomes::{OutcomeHistory, Period, Split};
use crate::policy::{FitRecord, Policy, Rules, SignalRule};
use crate::storage::{ReadTransaction, Storage};

/// With this many known frauds, a fit usually ranks better than the built-in policy.
const MIN_FRAUDS_TO_ADVISE_FIT: u64 = 50;

pub struct FitResult {
    pub rules: Rules,
    pub record: FitRecord,
    pub split: Split,
    pub exclusions: Vec<Exclusion>,
    /// The signals that set `recommend`, and the team's own that have too little data.
    pub unchanged_signal_ids: Vec<String>,
    /// On the fitted payments.
    pub coverage: [Coverage; 2],
}

/// Returns the advice to run `policy fit`, if the current policy is not fitted and there are enough outcomes.
pub fn format_fit_advice(db: &ReadTransaction) -> Result<Option<String>> {
    let has_enough_frauds = db.labels().count_frauds(MIN_FRAUDS_TO_ADVISE_FIT)? >= MIN_FRAUDS_TO_ADVISE_FIT;
    Ok((has_enough_frauds && !db.policies().get_current()?.rules.is_fitted()).then(|| {
        "The policy is not fitted, and there are enough outcomes: run `triagedesk policy fit --out fitted.toml`."
            .to_owned()
    }))
}

/// Undoes an earlier fit of `rules`, so that its result does not bias the next.
fn reset_fitted_parts(rules: &mut Rules, default_signals: &[SignalRule]) {
    rules.tables.clear();
    let Some(record) = rules.fit.take() else { return };
    for default_signal in default_signals {
        match rules.signals.iter_mut().find(|signal| signal.id == default_signal.id) {
            Some(signal) if is_same_apart_from_points(signal, default_signal) => *signal = default_signal.clone(),
            None if record.removed_signals.contains(&default_signal.id) => rules.signals.push(default_signal.clone()),
            _ => {}
        }
    }
}

fn is_same_apart_from_points(signal: &SignalRule, other: &SignalRule) -> bool {
    SignalRule { points: other.points, scale: other.scale.clone(), ..signal.clone() } == *other
}

/// Without a `period`, the latest payments are held out.
pub fn fit_policy(
    storage: &Storage,
    period: Option<Period>,
    (choices, capacity): (&AttributeChoices, Capacity),
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<FitResult> {
    let mut rules = storage.read(|db| db.policies().get_current())?.rules.clone();
    let default_signals = Policy::parse_default().map_err(|error| anyhow!(error))?.rules.signals;
    reset_fitted_parts(&mut rules, &default_signals);
    let history = OutcomeHistory::load(storage, period.unwrap_or(Period::ALL))?;
    let fittable_period = history.require_fittable_period()?;
    let split = match period {
        Some(_) => Split { fitted: fittable_period, held_out: None },
        None => history.split_period(fittable_period),
    };
    let (dataset, exclusions) = collect_safe_dataset(storage, &rules, (&history, split.fitted), choices, on_progress)?;
    let is_built_in = |signal: &SignalRule| default_signals.iter().any(|default_signal| default_signal.id == signal.id);
    let (fates, mut observations) = fit_scorecard(&mut rules, &dataset, is_built_in)?;

    ensure!(
        !rules.tables.is_empty() || fates.contains(&SignalFate::Fitted),
        "nothing in the data of {} predicts its frauds, so no policy was written; widen the range or import more outcomes",
        split.fitted
    );
    let list_ids = |fate: SignalFate| {
        let signals = rules.signals.iter().zip(&fates).filter(|(_, other)| **other == fate);
        let scoring_signals = signals.filter(|(signal, _)| fate == SignalFate::Removed || !signal.is_warning_only());
        Vec::from_iter(scoring_signals.map(|(signal, _)| signal.id.clone()))
    };
    let (counts, unchanged_signal_ids) = (history.count_outcomes(split.fitted), list_ids(SignalFate::Unchanged));
    let record = FitRecord {
        from: split.fitted.0.format_date(),
        to: split.fitted.1.format_date(),
        payments: counts.count_labelled(),
        frauds: counts.fraud_count,
        removed_signals: list_ids(SignalFate::Removed),
    };
    rules.signals.retain(|signal| !record.removed_signals.contains(&signal.id));
    rules.fit = Some(record.clone());

    let day_count = split.fitted.count_days();
    let (thresholds, shift) = select_thresholds(&mut observations, day_count, capacity);
    observations.iter_mut().for_each(|observation| observation.points -= shift);
    (rules.base_points, rules.screening.min_score) = (round_points(rules.base_points - shift), thresholds.review);
    rules.thresholds = thresholds;
    let coverage = compute_coverage(&rules, &observations, day_count);
    Ok(FitResult { rules, record, split, exclusions, unchanged_signal_ids, coverage })
}
