//! Decisions by analyst, by rule and by signal.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::domain::decision::Verdict;
use crate::storage::{ClosedCase, Review, UndoneDecision};

pub(super) const NO_RULE: &str = "(no rule)";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Performance {
    pub name: String,
    pub closed: u64,
    pub fraud: u64,
    pub genuine: u64,
    /// For an analyst, the share of their fraud verdicts that still stand. Otherwise the share of frauds, by the
    /// imported outcome or else the verdict.
    pub precision: Option<f64>,
    pub overruled: u64,
    /// Undone, or contradicted by an imported outcome.
    pub reversed: u64,
    /// These two are counted for analysts only.
    pub reviewed: u64,
    pub agreed: u64,
    /// The counts that `precision` is computed from, indexed by whether the case is a fraud.
    #[serde(skip)]
    label_counts: [u64; 2],
    #[serde(skip)]
    fraud_verdict_counts: [u64; 2],
}

impl Performance {
    fn add_case(&mut self, case: &ClosedCase) {
        let is_fraud = case.verdict.is_fraud();
        self.closed += 1;
        self.fraud += u64::from(is_fraud == Some(true));
        self.genuine += u64::from(is_fraud == Some(false));
        self.overruled += u64::from(case.is_overruled == Some(true));
        if let Some(is_fraud) = is_fraud {
            let label = case.outcome.unwrap_or(is_fraud);
            self.reversed += u64::from(label != is_fraud);
            self.label_counts[usize::from(label)] += 1;
            self.fraud_verdict_counts[usize::from(label)] += u64::from(is_fraud);
        }
    }

    fn add_counts(&mut self, other: &Self) {
        let counts = [&mut self.closed, &mut self.fraud, &mut self.genuine, &mut self.overruled, &mut self.reversed];
        let other_counts = [other.closed, other.fraud, other.genuine, other.overruled, other.reversed];
        (counts.into_iter().chain(&mut self.label_counts))
            .zip(other_counts.into_iter().chain(other.label_counts))
            .for_each(|(count, other)| *count += other);
    }
}

#[derive(Default)]
struct PerformanceMap(HashMap<String, Performance>);

impl PerformanceMap {
    /// Allocates only for a new name.
    fn update(&mut self, name: &str, update: impl FnOnce(&mut Performance)) {
        match self.0.get_mut(name) {
            Some(performance) => update(performance),
            None => update(self.0.entry(name.to_owned()).or_default()),
        }
    }

    fn into_sorted(self, get_counts: impl Fn(&Performance) -> [u64; 2]) -> Vec<Performance> {
        let finish = |(name, performance): (String, Performance)| {
            let [wrong_count, right_count] = get_counts(&performance);
            let precision =
                (wrong_count + right_count > 0).then(|| right_count as f64 / (wrong_count + right_count) as f64);
            Performance { name, precision, ..performance }
        };
        let mut rows = Vec::from_iter(self.0.into_iter().map(finish));
        rows.sort_by(|a, b| (Reverse(a.closed), &a.name).cmp(&(Reverse(b.closed), &b.name)));
        rows
    }
}

#[derive(Default)]
pub(super) struct PerformanceTally {
    by_analyst: PerformanceMap,
    by_rule: PerformanceMap,
    /// Many cases have the same signals, so each set is split once, at the end.
    by_signal_set: PerformanceMap,
}

impl PerformanceTally {
    fn update(&mut self, (analyst, rule, signals): (&str, Option<&str>, &str), update: impl Fn(&mut Performance)) {
        self.by_analyst.update(analyst, &update);
        self.by_rule.update(rule.unwrap_or(NO_RULE), &update);
        self.by_signal_set.update(signals, &update);
    }

    pub fn add_case(&mut self, case: &ClosedCase) {
        self.update((case.decided_by, case.rule, case.signals), |performance| performance.add_case(case));
    }

    pub fn add_undone_decision(&mut self, UndoneDecision { actor, verdict, rule, signals }: &UndoneDecision) {
        self.update((actor.as_str(), rule.as_deref(), signals), |performance| {
            performance.reversed += 1;
            performance.fraud_verdict_counts[0] += u64::from(*verdict == Verdict::Fraud);
        });
    }

    pub fn add_review(&mut self, review: &Review) {
        self.by_analyst.update(review.decided_by.as_str(), |performance| {
            performance.reviewed += u64::from(review.agrees.is_some());
            performance.agreed += u64::from(review.agrees == Some(true));
        });
    }

    /// Returns the rows by analyst, by rule and by signal, each beginning with the most closed alerts.
    pub fn finish(self) -> [Vec<Performance>; 3] {
        let mut by_signal = PerformanceMap::default();
        for (signals, counts) in &self.by_signal_set.0 {
            signals
                .split_whitespace()
                .for_each(|signal| by_signal.update(signal, |performance| performance.add_counts(counts)));
        }
        let [by_rule, by_signal] =
            [self.by_rule, by_signal].map(|map| map.into_sorted(|performance| performance.label_counts));
        [self.by_analyst.into_sorted(|performance| performance.fraud_verdict_counts), by_rule, by_signal]
    }
}
