//! Score explanations: missing evidence, and the smallest change that would give a different recommendation.

use serde::Serialize;

use super::fact_name::FactName;
use super::facts::{Fact, Facts, Unit, Value};
use super::rules::Rules;
use crate::domain::case::{Assessment, Recommendation};
use crate::domain::evidence::{DataSource, Evidence};
use crate::domain::money::{Amount, Money};
use crate::domain::text::join;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub enum EvidenceGap {
    Unknown(String),
    NotApplicable(String),
    NotSupplied(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Explanation {
    pub gaps: Vec<EvidenceGap>,
    pub smallest_change: Option<String>,
    /// The conditions of a rule that would catch the case, joined by `and`.
    #[serde(skip)]
    pub rule_draft: String,
}

type PercentileFn<'a> = &'a dyn Fn(Amount) -> Option<f64>;

fn get_data_source_display_name(data_source: DataSource) -> &'static str {
    match data_source {
        DataSource::ContactChanges => "contact changes",
        DataSource::CardPresence => "card presence",
        DataSource::Inbound => "incoming payments",
        DataSource::Outcomes => "imported outcomes",
        other => other.name(),
    }
}

impl Rules {
    /// `get_percentile` returns the payment's percentile for a hypothetical amount.
    pub fn explain(&self, evidence: &Evidence, assessment: &Assessment, get_percentile: PercentileFn) -> Explanation {
        let facts = Facts::from_evidence(evidence);
        Explanation {
            rule_draft: self.draft_conditions(&facts),
            gaps: self.list_evidence_gaps(&facts),
            smallest_change: self.find_smallest_change(evidence, &facts, assessment, get_percentile),
        }
    }

    fn list_referenced_facts(&self) -> Vec<&FactName> {
        let required_facts = self.allow_requirements.iter().map(|requirement| &requirement.condition.fact);
        // A table says in its own sentence that a feature has no value, which is often no gap: there was no fraud.
        let table_facts =
            self.tables.iter().flat_map(|table| &table.facts).filter(|fact| !matches!(fact, FactName::Feature(_)));
        let signal_facts = self.signals.iter().flat_map(|signal| signal.iter_facts());
        let mut referenced_facts: Vec<&FactName> = signal_facts.chain(required_facts).chain(table_facts).collect();
        referenced_facts.sort_unstable();
        referenced_facts.dedup();
        referenced_facts
    }

    fn list_evidence_gaps(&self, facts: &Facts) -> Vec<EvidenceGap> {
        let (mut gaps, mut missing_sources) = (Vec::new(), Vec::new());
        let money =
            facts.get_number(Fact::Amount).map(|amount| Money::new(Amount::from_f64_rounded(amount), facts.currency));
        let mut threshold_currencies = self.signals.iter().flat_map(|signal| signal.iter_currencies());
        if money.is_some_and(|money| {
            threshold_currencies.any(|currency| self.rates.convert(money, Some(currency)).is_none())
        }) {
            let missing_conversion =
                facts.currency.map_or("no currency".to_owned(), |currency| format!("no rate for {currency}"));
            gaps.push(EvidenceGap::Unknown(format!(
                "amount: {missing_conversion}, so not compared with the policy's sums"
            )));
        }
        for fact in self.list_referenced_facts() {
            let gap = match facts.get_named_value(fact) {
                Value::Unknown(description) if fact.as_built_in().is_none() => {
                    EvidenceGap::Unknown(format!("{fact}: {description}"))
                }
                Value::Unknown(description) => EvidenceGap::Unknown((*description).to_owned()),
                Value::NotApplicable(Some(reason)) => EvidenceGap::NotApplicable((*reason).to_owned()),
                Value::NotSupplied(data_source) if !missing_sources.contains(data_source) => {
                    missing_sources.push(*data_source);
                    continue;
                }
                _ => continue,
            };
            if !gaps.contains(&gap) {
                gaps.push(gap);
            }
        }
        gaps.sort_by_key(|gap| !matches!(gap, EvidenceGap::Unknown(_)));
        if !missing_sources.is_empty() {
            gaps.push(EvidenceGap::NotSupplied(format!(
                "this desk has no {}",
                join(missing_sources.into_iter().map(get_data_source_display_name), ", ")
            )));
        }
        gaps
    }

    fn find_smallest_change(
        &self,
        evidence: &Evidence,
        facts: &Facts,
        assessment: &Assessment,
        get_percentile: PercentileFn,
    ) -> Option<String> {
        if !assessment.allow_blockers.is_empty() {
            return Some(format!("ALLOW but for this: {}", assessment.allow_blockers.join("; ")));
        }
        // Features and tables overlap with each other and with the amount, so no fact of theirs can change alone.
        if !evidence.features.is_empty() || !self.tables.is_empty() {
            return self.describe_signal_change(assessment);
        }
        self.find_single_fact_change(evidence, facts, assessment.recommendation, get_percentile)
            .or_else(|| self.describe_signal_change(assessment))
    }

    /// Varies one fact at a time, and describes the smallest relative change that alters the recommendation.
    fn find_single_fact_change(
        &self,
        evidence: &Evidence,
        facts: &Facts,
        current_recommendation: Recommendation,
        get_percentile: PercentileFn,
    ) -> Option<String> {
        let points = self.compute_points(facts);
        // These facts are not varied directly. The amount is changed in the evidence, and the facts are recomputed.
        let derived_facts = [
            Fact::UsualAmount,
            Fact::AmountRatio,
            Fact::AmountDeviation,
            Fact::AmountPercentile,
            Fact::PassThrough,
            Fact::Inbound,
            Fact::PaymentRun,
            Fact::NewSenderShare,
            Fact::OnAllowList,
        ];
        let override_fact = |fact: &FactName, value: Value| {
            let mut changed_facts = facts.clone();
            match value {
                Value::Number(amount) if fact.as_built_in() == Some(Fact::Amount) => {
                    let mut evidence = evidence.clone();
                    evidence.case.amount = Some(Amount::from_f64_rounded(amount));
                    evidence.amount_percentile = get_percentile(Amount::from_f64_rounded(amount));
                    changed_facts = Facts::from_evidence(&evidence);
                }
                value => changed_facts.set_named_value(fact, value),
            }
            changed_facts
        };
        let mut changes: Vec<(f64, &FactName, Facts)> = Vec::new();
        let is_derived = |fact: &FactName| fact.as_built_in().is_some_and(|fact| derived_facts.contains(&fact));
        for fact in self.list_referenced_facts().into_iter().filter(|fact| !is_derived(fact)) {
            match *facts.get_named_value(fact) {
                // Any case could be put on a list, so that says nothing about this one.
                Value::Boolean(false) if matches!(fact.as_built_in(), Some(Fact::OnBlockList | Fact::OnWatchList)) => {}
                Value::Boolean(is_true) => changes.push((1.0, fact, override_fact(fact, Value::Boolean(!is_true)))),
                Value::Number(current_value) => {
                    let is_recommendation_changed = |value| {
                        self.recommend(evidence, &override_fact(fact, Value::Number(value))) != current_recommendation
                    };
                    for breakpoint in self
                        .collect_breakpoints(fact, facts)
                        .into_iter()
                        .filter(|&breakpoint| is_recommendation_changed(breakpoint))
                    {
                        let value = bisect_threshold(
                            current_value,
                            breakpoint,
                            facts.get_unit(fact),
                            is_recommendation_changed,
                        );
                        let distance = (value - current_value).abs() / current_value.abs().max(value.abs()).max(1e-9);
                        changes.push((distance, fact, override_fact(fact, Value::Number(value))));
                    }
                }
                _ => {}
            }
        }
        changes.retain(|(_, _, changed_facts)| self.recommend(evidence, changed_facts) != current_recommendation);
        let compute_points_delta = |changed_facts: &Facts| (self.compute_points(changed_facts) - points).abs();
        let (_, fact, changed_facts) = changes.iter().min_by(|a, b| {
            a.0.total_cmp(&b.0).then(compute_points_delta(&a.2).total_cmp(&compute_points_delta(&b.2)))
        })?;
        let name = fact.as_str().replace('_', " ");
        Some(format!(
            "{} if {name} were {}, not {}",
            self.recommend(evidence, changed_facts),
            changed_facts.format_named_value(fact),
            facts.format_named_value(fact)
        ))
    }

    /// Returns candidate values of `fact` at and on both sides of each condition limit and scale knot.
    fn collect_breakpoints(&self, fact: &FactName, facts: &Facts) -> Vec<f64> {
        let mut breakpoints = vec![0.0];
        for signal in &self.signals {
            let conditions = signal.when.iter().chain(&signal.unless).filter(|condition| condition.fact == *fact);
            let knots = signal.scale.iter().filter(|_| signal.fact.as_ref() == Some(fact)).flat_map(|scale| &scale.0);
            let limits = conditions
                .filter_map(|condition| condition.get_limit())
                .chain(knots.map(|knot| (knot.0, signal.currency)));
            let converted_limits = limits.filter_map(|(limit, currency)| match currency {
                Some(_) => self.rates.convert(Money::new(Amount::from_f64_rounded(limit), currency), facts.currency),
                None => Some(limit),
            });
            breakpoints.extend(converted_limits.flat_map(|limit| [(limit - 1.0).max(0.0), limit, limit + 1.0]));
        }
        if fact.as_built_in() == Some(Fact::Amount) {
            breakpoints.extend(
                facts
                    .get_number(Fact::UsualAmount)
                    .into_iter()
                    .flat_map(|usual_amount| [usual_amount, usual_amount * 20.0]),
            );
        }
        breakpoints
    }

    /// Fallback if no single fact suffices: says whether the recommendation rests on its strongest signal or, for
    /// ALLOW, states the REVIEW threshold.
    fn describe_signal_change(&self, assessment: &Assessment) -> Option<String> {
        let recommendation = assessment.recommendation;
        if recommendation == Recommendation::Allow {
            return Some(format!("REVIEW from {} points", self.thresholds.review));
        }
        let is_forcing = |id: &String| self.signals.iter().any(|signal| signal.id == *id && signal.recommend.is_some());
        let signals =
            Some(&assessment.signals).filter(|signals| !signals.iter().any(|signal| is_forcing(&signal.id)))?;
        let points: i32 = signals.iter().filter(|signal| signal.id != "_cap").map(|signal| signal.points).sum();
        let strongest = signals.first().filter(|signal| !signal.id.starts_with('_'))?;
        Some(match f64::from(points - strongest.points) < self.get_threshold(recommendation) {
            true => format!("below {recommendation} without its first signal"),
            false => format!("still {recommendation} without any one signal"),
        })
    }
}

/// Bisects for the value nearest to `unchanged_bound` for which `is_recommendation_changed` returns true.
fn bisect_threshold(
    mut unchanged_bound: f64,
    mut changed_bound: f64,
    unit: Unit,
    is_recommendation_changed: impl Fn(f64) -> bool,
) -> f64 {
    let steps_per_unit = match unit {
        Unit::Money | Unit::Ratio | Unit::Percent => 100.0,
        Unit::Number if unchanged_bound.fract() != 0.0 => 100.0,
        _ => 1.0,
    };
    let resolution = 1.0 / steps_per_unit;
    for _ in 0..48 {
        let midpoint = ((unchanged_bound + changed_bound) / 2.0 * steps_per_unit).round() / steps_per_unit;
        if (midpoint - unchanged_bound).abs() < resolution / 2.0 || (midpoint - changed_bound).abs() < resolution / 2.0
        {
            break;
        }
        *if is_recommendation_changed(midpoint) { &mut changed_bound } else { &mut unchanged_bound } = midpoint;
    }
    changed_bound
}
