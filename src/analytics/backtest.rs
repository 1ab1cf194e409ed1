//! Measures how well a policy ranks historical payments.

use std::collections::BTreeMap;

use anyhow::Result;
use smallvec::SmallVec;

use super::coverage::{Coverage, Observation, compute_coverage};
use super::outcomes::{Period, get_final_label, select_main_currency};
use super::ranking::Ranking;
use super::rule_stats::{Hit, RuleStats};
use crate::domain::case::{Recommendation, find_closing_decision};
use crate::domain::decision::Verdict;
use crate::domain::ids::{AlertId, PaymentId};
use crate::domain::money::Currency;
use crate::domain::time::Time;
use crate::domain::timeline::TimelineEntry;
use crate::features::{FeatureReader, PaymentSelection};
use crate::pipeline::replay_payments;
use crate::policy::{Facts, Rules, SignalRule, convert_points_to_rank, round_to_score};
use crate::storage::Storage;

/// A signal with fewer points does not count as a hit.
const MIN_HIT_POINTS: f64 = 0.5;

#[derive(Debug, Clone)]
pub struct ScoredPayment {
    pub txn_id: PaymentId,
    at: Time,
    currency: Option<Currency>,
    pub rank: f64,
    points: f64,
    /// The amount in the policy's base currency, if it is convertible.
    base_amount: f64,
    pub is_fraud: Option<bool>,
    pub has_explicit_label: bool,
    /// The index of each signal that hit, and whether the payment would be below REVIEW without it.
    hits: SmallVec<[(u16, bool); 4]>,
}

fn score_payment(rules: &Rules, entry: &TimelineEntry, facts: &Facts, is_fraud: Option<bool>) -> ScoredPayment {
    let indexed_signals = (0..).zip(&rules.signals);
    let fired_signals: SmallVec<[(u16, &SignalRule, f64); 16]> = indexed_signals
        .filter_map(|(index, signal)| Some((index, signal, signal.compute_points(facts, &rules.rates)?)))
        .collect();
    let table_points = rules.sum_table_points(facts);
    let compute_points_without = |omitted_index: Option<u16>| {
        let signals = fired_signals.iter().filter(|(index, ..)| Some(*index) != omitted_index);
        rules.add_signal_points(table_points, signals.map(|(_, signal, points)| (*signal, *points)))
    };
    let (points, is_alert) = (compute_points_without(None), |points| round_to_score(points) >= rules.thresholds.review);
    let hits =
        fired_signals.iter().filter(|(_, signal, points)| *points >= MIN_HIT_POINTS || signal.recommend.is_some());
    ScoredPayment {
        txn_id: entry.id.clone(),
        at: entry.at,
        currency: entry.currency,
        rank: convert_points_to_rank(points, facts),
        points,
        base_amount: rules.rates.to_base_currency(entry.to_money()),
        is_fraud,
        has_explicit_label: !entry.labels.is_empty(),
        hits: hits
            .map(|(index, ..)| (*index, is_alert(points) && !is_alert(compute_points_without(Some(*index)))))
            .collect(),
    }
}

/// A decided case for which the tested policy gives a different recommendation.
#[derive(Debug, PartialEq)]
pub struct RecommendationChange {
    pub alert_id: AlertId,
    pub verdict: Verdict,
    pub recorded_recommendation: Recommendation,
    pub tested_recommendation: Recommendation,
}

pub struct BacktestResult {
    /// Scored by the tested policy.
    pub payments: Vec<ScoredPayment>,
    pub rankings: Vec<Ranking>,
    pub coverage: [Coverage; 2],
    /// Each signal of the tested policy that can raise a score.
    pub rule_stats: Vec<(SignalRule, RuleStats)>,
}

fn compute_rule_stats(rules: &Rules, payments: &[ScoredPayment], day_count: f64) -> Vec<(SignalRule, RuleStats)> {
    let mut hits_by_signal = Vec::from_iter(rules.signals.iter().map(|_| Vec::new()));
    let mut currency_counts = BTreeMap::new();
    for ScoredPayment { txn_id, base_amount, is_fraud, hits, currency, .. } in payments {
        *currency_counts.entry(*currency).or_default() += 1;
        for &(index, is_decisive) in hits {
            hits_by_signal[usize::from(index)].push(Hit {
                txn_id,
                base_amount: *base_amount,
                is_fraud: *is_fraud,
                is_decisive,
            });
        }
    }
    let currency = select_main_currency(currency_counts);
    (rules.signals.iter().zip(hits_by_signal).filter(|(signal, _)| signal.can_raise_score()))
        .map(|(signal, hits)| (signal.clone(), RuleStats::from_hits(hits, day_count, (currency, &rules.rates))))
        .collect()
}

/// Returns the number of UTC days from the first of `payments` to the last.
fn count_days<'a>(payments: impl Iterator<Item = &'a ScoredPayment> + Clone) -> f64 {
    let times = payments.map(|payment| payment.at);
    times.clone().min().zip(times.max()).map_or(1.0, |(first, last)| Period::from_days(first, last).count_days())
}

pub fn run_backtest(
    storage: &Storage,
    candidate_rules: Option<&Rules>,
    period: Period,
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<BacktestResult> {
    let (current_rules, label_delay) =
        storage.read(|db| Ok((db.policies().get_current()?.rules.clone(), db.settings().get_label_delay()?)))?;
    let (tested_rules, now) = (candidate_rules.unwrap_or(&current_rules), storage.now());
    let extra_facts = Vec::from_iter(current_rules.iter_facts().cloned());
    let selection = PaymentSelection { extra_facts: &extra_facts, ..PaymentSelection::from_range(period.to_range()) };
    let score_payments = |rules: &Rules| {
        replay_payments(storage, rules, &selection, on_progress, |entry, evidence| {
            let facts = Facts::from_evidence(evidence);
            let payment = score_payment(tested_rules, entry, &facts, get_final_label(entry, now, label_delay));
            let current_rank = candidate_rules.map_or(payment.rank, |_| current_rules.compute_rank(&facts));
            let current_row = payment.is_fraud.map(|is_fraud| (current_rank, payment.base_amount, is_fraud));
            Some((payment, current_row))
        })
    };
    let (payments, mut current_rows): (Vec<ScoredPayment>, Vec<_>) = score_payments(tested_rules)?.into_iter().unzip();
    // Evidence depends on the exchange rates.
    if tested_rules.rates != current_rules.rates {
        current_rows = score_payments(&current_rules)?.into_iter().map(|(_, row)| row).collect();
    }
    let labelled_payments = payments.iter().filter_map(|payment| Some((payment, payment.is_fraud?)));
    let rank_by = |name, get_rank: fn(&ScoredPayment) -> f64| {
        Ranking::new(
            name,
            labelled_payments.clone().map(|(payment, is_fraud)| (get_rank(payment), payment.base_amount, is_fraud)),
        )
    };
    let mut rankings = Vec::from_iter(candidate_rules.map(|_| rank_by("this file", |payment| payment.rank)));
    rankings.push(Ranking::new("current policy", current_rows.into_iter().flatten()));
    rankings.push(rank_by("amount alone", |payment| payment.base_amount));
    let observations =
        Vec::from_iter(labelled_payments.clone().map(|(&ScoredPayment { points, base_amount, .. }, is_fraud)| {
            Observation { points, min_recommendation: None, is_fraud, weight: 1.0, base_amount }
        }));
    let labelled_day_count = count_days(labelled_payments.map(|(payment, _)| payment)).min(period.count_days());
    Ok(BacktestResult {
        coverage: compute_coverage(tested_rules, &observations, labelled_day_count),
        rule_stats: compute_rule_stats(tested_rules, &payments, count_days(payments.iter()).min(period.count_days())),
        rankings,
        payments,
    })
}

/// Returns the number of alerts in `period` that have a verdict, and those for which the policy differs from the record.
pub fn compare_with_decisions(
    storage: &Storage,
    candidate_rules: Option<&Rules>,
    period: Period,
) -> Result<(usize, Vec<RecommendationChange>)> {
    let (mut decided_count, mut recommendation_changes, range) = (0, Vec::new(), period.to_range());
    storage.read(|db| {
        let (current_rules, now) = (db.policies().get_current()?.rules.clone(), db.now());
        let tested_rules = candidate_rules.unwrap_or(&current_rules);
        let mut feature_reader = FeatureReader::new(db, tested_rules, now)?;
        db.decisions().for_each_decided_alert_in_period(range, |decisions| {
            let Some((decision, verdict)) =
                find_closing_decision(decisions).and_then(|decision| Some((decision, decision.payload.verdict?)))
            else {
                return Ok(());
            };
            let Some(mut revision) = db.revisions().get_revision(&decision.alert_id, decision.payload.revision)? else {
                return Ok(());
            };
            feature_reader.complete_recorded_evidence(&mut revision.evidence, revision.created_at)?;
            let (recorded_recommendation, tested_recommendation) = (
                decision.payload.recommendation,
                tested_rules.recommend(&revision.evidence, &Facts::from_evidence(&revision.evidence)),
            );
            decided_count += 1;
            recommendation_changes.extend((recorded_recommendation != tested_recommendation).then(|| {
                RecommendationChange {
                    alert_id: decision.alert_id.clone(),
                    verdict,
                    recorded_recommendation,
                    tested_recommendation,
                }
            }));
            Ok(())
        })
    })?;
    Ok((decided_count, recommendation_changes))
}
