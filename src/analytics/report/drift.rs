//! Warns when the latest week differs from the four before it, in the precision of FLAG or in a fact of the policy.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::domain::case::Recommendation;
use crate::domain::ids::PolicyHash;
use crate::domain::time::{Time, TimeDelta};
use crate::policy::{FactName, Facts, Policy, Unit, Value};
use crate::storage::{ClosedCase, ReadTransaction};

const RECENT_WINDOW: TimeDelta = TimeDelta::days(7);
const BASELINE_WINDOW: TimeDelta = TimeDelta::days(28);
const MIN_FLAG_COUNT: f64 = 20.0;
const MIN_PRECISION_CHANGE: f64 = 0.1;
const MIN_Z_SCORE: f64 = 3.0;
const SAMPLE_SIZE: usize = 400;
const MIN_SAMPLE_SIZE: usize = 50;
const QUANTILE_COUNT: usize = 5;
/// The population stability index from which a shift is conventionally large.
const MIN_STABILITY_INDEX: f64 = 0.25;
const MAX_FACT_WARNINGS: usize = 3;

/// Counts the FLAG cases of the baseline and of the recent window, each by whether they were fraud.
pub(super) struct PrecisionDrift {
    end: Time,
    counts: [[f64; 2]; 2],
}

impl PrecisionDrift {
    pub fn new(end: Time) -> Self {
        Self { end, counts: Default::default() }
    }

    pub fn get_start(&self) -> Time {
        self.end - RECENT_WINDOW - BASELINE_WINDOW
    }

    pub fn add_case(&mut self, case: &ClosedCase) {
        if case.recommendation == Recommendation::Flag
            && (self.get_start()..=self.end).contains(&case.decided_at)
            && let Some(is_fraud) = case.outcome.or(case.verdict.is_fraud())
        {
            self.counts[usize::from(case.decided_at > self.end - RECENT_WINDOW)][usize::from(is_fraud)] += 1.0;
        }
    }

    pub fn format_warning(&self) -> Option<String> {
        let [(earlier_count, earlier), (recent_count, recent)] =
            self.counts.map(|[genuine, fraud]| (genuine + fraud, fraud / (genuine + fraud)));
        let pooled = (earlier * earlier_count + recent * recent_count) / (earlier_count + recent_count);
        let standard_error = (pooled * (1.0 - pooled) * (1.0 / earlier_count + 1.0 / recent_count)).sqrt();
        let is_drift = earlier_count.min(recent_count) >= MIN_FLAG_COUNT
            && (recent - earlier).abs() >= MIN_PRECISION_CHANGE.max(MIN_Z_SCORE * standard_error);
        is_drift.then(|| {
            format!(
                "FLAG's precision is {:.0}% in the week to {}, and was {:.0}% in the four before.",
                recent * 100.0,
                self.end.format_date(),
                earlier * 100.0
            )
        })
    }
}

/// Returns the population stability index of `recent` against `baseline`, less three times what chance adds to it.
fn compute_stability_index(baseline: &[&Value], recent: &[&Value]) -> f64 {
    let mut numbers = Vec::from_iter(
        baseline.iter().filter_map(|value| if let Value::Number(number) = value { Some(*number) } else { None }),
    );
    numbers.sort_by(f64::total_cmp);
    let cuts =
        Vec::from_iter((1..QUANTILE_COUNT).filter_map(|index| numbers.get(numbers.len() * index / QUANTILE_COUNT)));
    let mut counts_by_bin = BTreeMap::<(usize, Option<&str>), [f64; 2]>::new();
    for (sample_index, values) in [baseline, recent].into_iter().enumerate() {
        for value in values {
            let bin = match value {
                Value::Number(number) => (cuts.partition_point(|cut| *cut < number), None),
                Value::Boolean(is_true) => (usize::from(*is_true), None),
                Value::Text(text) => (0, Some(text.as_str())),
                _ => (QUANTILE_COUNT, None),
            };
            counts_by_bin.entry(bin).or_default()[sample_index] += 1.0;
        }
    }
    let sizes = [baseline.len() as f64, recent.len() as f64];
    // Rare values share one bin, or an id would always seem to drift.
    let (mut bins, rare_bins): (Vec<_>, Vec<_>) =
        counts_by_bin.into_values().partition(|counts| (counts[0] / sizes[0]).max(counts[1] / sizes[1]) >= 0.05);
    bins.push(rare_bins.into_iter().fold([0.0; 2], |sums, counts| [sums[0] + counts[0], sums[1] + counts[1]]));
    let compute_term = |counts: &[f64; 2]| {
        let [earlier, later] = [0, 1].map(|index| (counts[index] + 0.5) / sizes[index]);
        (later - earlier) * (later / earlier).ln()
    };
    bins.iter().map(compute_term).sum::<f64>() - 3.0 * (bins.len() - 1) as f64 * (1.0 / sizes[0] + 1.0 / sizes[1])
}

/// Compares every baseline value with every recent one, so that outliers do not decide the direction.
fn describe_shift(baseline: &[&Value], recent: &[&Value]) -> &'static str {
    const MIN_NET_SHARE: f64 = 0.1;
    let compare_values = |earlier: &Value, later: &Value| match (earlier, later) {
        (Value::Number(earlier), Value::Number(later)) => later.total_cmp(earlier) as i64,
        (Value::Boolean(earlier), Value::Boolean(later)) => later.cmp(earlier) as i64,
        _ => 0,
    };
    let signs = baseline.iter().flat_map(|earlier| recent.iter().map(|later| compare_values(earlier, later)));
    match signs.sum::<i64>() as f64 / (baseline.len() * recent.len()) as f64 {
        MIN_NET_SHARE.. => "has risen",
        net_share if net_share <= -MIN_NET_SHARE => "has fallen",
        _ => "has shifted",
    }
}

/// False for a fact that changes with time alone: an age, a count over the whole history, or one that awaits outcomes.
fn is_stationary(fact: &FactName) -> bool {
    const WORDS: [&str; 9] =
        ["fraud", "genuine", "mule", "list", "_age", "established", "paid_before", "payee_payments", "_id"];
    !matches!(fact.get_static_unit(), Some(Unit::Hours | Unit::Days))
        && !WORDS.iter().any(|word| fact.as_str().contains(word))
}

fn load_sample(db: &ReadTransaction, range: (Time, Time)) -> Result<Vec<(PolicyHash, Facts)>> {
    let alert_ids = db.report().sample_alerts(range, SAMPLE_SIZE)?;
    db.prefetch(|prefetcher| prefetcher.fetch_latest_revisions(alert_ids.iter()))?;
    let revisions = alert_ids.iter().filter_map(|id| db.revisions().get_latest_revision(id).transpose());
    revisions
        .map(|revision| revision.map(|revision| (revision.policy, Facts::from_evidence(&revision.evidence))))
        .collect()
}

/// Compares the alerts on the latest week's payments up to `until` with the earlier ones.
pub(super) fn list_fact_warnings(db: &ReadTransaction, policy: &Policy, until: Time) -> Result<Vec<String>> {
    let Some(last_at) = db.report().find_last_payment_time(until)? else { return Ok(Vec::new()) };
    let (end, mut drifts) = (last_at + TimeDelta::from_micros(1), Vec::new());
    let samples = [
        load_sample(db, (end - RECENT_WINDOW - BASELINE_WINDOW, end - RECENT_WINDOW))?,
        load_sample(db, (end - RECENT_WINDOW, end))?,
    ];
    for fact in BTreeSet::from_iter(policy.rules.iter_facts().filter(|fact| is_stationary(fact))) {
        // Evidence has only the attributes and features that its own policy used.
        let has_fact = |(hash, _): &&(PolicyHash, Facts)| fact.as_built_in().is_some() || *hash == policy.hash;
        let [baseline, recent] = samples
            .each_ref()
            .map(|sample| Vec::from_iter(sample.iter().filter(has_fact).map(|(_, facts)| facts.get_named_value(fact))));
        if baseline.len().min(recent.len()) >= MIN_SAMPLE_SIZE {
            let index = compute_stability_index(&baseline, &recent);
            drifts.extend((index >= MIN_STABILITY_INDEX).then(|| (index, fact, describe_shift(&baseline, &recent))));
        }
    }
    drifts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let format_warning = |(index, fact, shift): (f64, _, _)| {
        format!("{fact} {shift} in the alerts of the week to {} (PSI {index:.2}).", last_at.format_date())
    };
    Ok(drifts.into_iter().take(MAX_FACT_WARNINGS).map(format_warning).collect())
}

#[cfg(test)]
#[test]
fn stability_index_separates_a_shift_from_chance() {
    let mut rng = fastrand::Rng::with_seed(22);
    for size in [MIN_SAMPLE_SIZE, SAMPLE_SIZE].repeat(50) {
        let mut draw = |offset: f64| Vec::from_iter((0..size).map(|_| Value::Number(rng.f64() + offset)));
        let [baseline, same, shifted] = [0.0, 0.0, 0.7].map(&mut draw);
        let compute =
            |recent: &Vec<Value>| compute_stability_index(&Vec::from_iter(&baseline), &Vec::from_iter(recent));
        assert!(compute(&same) < MIN_STABILITY_INDEX && compute(&shifted) > MIN_STABILITY_INDEX, "{size}");
        let [baseline, shifted] = [&baseline, &shifted].map(Vec::from_iter);
        assert_eq!(
            [describe_shift(&baseline, &shifted), describe_shift(&shifted, &baseline)],
            ["has risen", "has fallen"]
        );
    }
}
