//! What a rule hits in a backtest.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};

use super::outcomes::{OutcomeHistory, Period, get_final_label};
use crate::domain::ids::PaymentId;
use crate::domain::money::{Amount, Currency, Money, Rates};
use crate::domain::text::{format_count, format_thousands, join};
use crate::domain::time::TimeDelta;
use crate::features::PaymentSelection;
use crate::pipeline::replay_payments;
use crate::policy::{Facts, Rules, SignalRule};
use crate::storage::{AmountDistributions, Storage};

const EXAMPLES_PER_OUTCOME: usize = 2;
/// The limits on the payments that a draft is tested on, so that the result takes seconds.
const MAX_DRAFT_PERIOD: TimeDelta = TimeDelta::days(30);
const MAX_DRAFT_PAYMENTS: u64 = 200_000;

/// A payment that a rule fired on.
pub(super) struct Hit<'a> {
    pub txn_id: &'a PaymentId,
    pub base_amount: f64,
    pub is_fraud: Option<bool>,
    /// True if the payment reaches REVIEW with the rule and not without it.
    pub is_decisive: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct RuleStats {
    pub hit_count: usize,
    pub hits_per_day: f64,
    pub fraud_count: usize,
    /// The share of frauds among the hits with an outcome, or `None` if there are none.
    pub precision: Option<f64>,
    /// The frauds that would not reach REVIEW without the rule.
    pub exclusive_fraud_count: usize,
    pub exclusive_fraud_value: Money,
    /// The largest frauds, beginning with exclusive ones, then the largest genuine payments and those without an outcome.
    pub examples: Vec<(PaymentId, Option<bool>)>,
}

/// Formats a daily rate with about two significant digits.
pub fn format_daily_rate(rate: f64) -> String {
    match rate {
        0.0 => "0".to_owned(),
        ..0.095 => format!("{rate:.2}"),
        ..9.95 => format!("{rate:.1}"),
        _ => format_thousands(rate.round()),
    }
}

/// Formats a share from 0 to 1, which is 0% or 100% only if it is exactly that.
pub fn format_share(share: Option<f64>) -> String {
    match share {
        None => "-".to_owned(),
        Some(share) if 0.0 < share && share < 0.005 => "<1%".to_owned(),
        Some(share) if 0.995 < share && share < 1.0 => ">99%".to_owned(),
        Some(share) => format!("{:.0}%", share * 100.0),
    }
}

impl RuleStats {
    /// Values are converted from the base currency of `rates` to `currency`.
    pub(super) fn from_hits(mut hits: Vec<Hit>, day_count: f64, (currency, rates): (Option<Currency>, &Rates)) -> Self {
        hits.sort_by(|a, b| b.is_decisive.cmp(&a.is_decisive).then(b.base_amount.total_cmp(&a.base_amount)));
        let iter_hits = |is_fraud| hits.iter().filter(move |hit| hit.is_fraud == is_fraud);
        let iter_exclusive_frauds = || iter_hits(Some(true)).filter(|hit| hit.is_decisive);
        let [fraud_count, genuine_count] = [true, false].map(|is_fraud| iter_hits(Some(is_fraud)).count());
        let rate = rates.to_base_currency(Money::new(Amount::from_f64_rounded(1.0), currency));
        let value = iter_exclusive_frauds().fold(0.0, |sum, hit| sum + hit.base_amount) / rate;
        let examples = [Some(true), Some(false), None]
            .into_iter()
            .flat_map(|is_fraud| iter_hits(is_fraud).take(EXAMPLES_PER_OUTCOME));
        Self {
            hit_count: hits.len(),
            hits_per_day: hits.len() as f64 / day_count,
            fraud_count,
            precision: (fraud_count + genuine_count > 0)
                .then(|| fraud_count as f64 / (fraud_count + genuine_count) as f64),
            exclusive_fraud_count: iter_exclusive_frauds().count(),
            exclusive_fraud_value: Money::new(Amount::from_f64_rounded(value.round()), currency),
            examples: examples.take(EXAMPLES_PER_OUTCOME * 2).map(|hit| (hit.txn_id.clone(), hit.is_fraud)).collect(),
        }
    }

    /// Formats the examples by outcome, such as `fraud T1 T2; genuine T3`.
    pub fn format_examples(&self) -> String {
        let format_group = |examples: &[(PaymentId, Option<bool>)]| {
            let outcome = examples[0].1.map_or("no outcome", |is_fraud| if is_fraud { "fraud" } else { "genuine" });
            format!("{outcome} {}", join(examples.iter().map(|(id, _)| id), ", "))
        };
        join(self.examples.chunk_by(|a, b| a.1 == b.1).map(format_group), "; ")
    }

    /// Returns a label and a text for each figure of a rule that the current policy does not have.
    pub fn list_figures(&self) -> Vec<(&'static str, String)> {
        let hits =
            format!("{} a day, {} in all", format_daily_rate(self.hits_per_day), format_thousands(self.hit_count));
        if self.hit_count == 0 {
            return vec![("Hits", "none".to_owned())];
        }
        let precision = match self.precision {
            Some(_) => format!("{}, {}", format_share(self.precision), format_count(self.fraud_count, "fraud")),
            None => "unknown: no hit has an outcome".to_owned(),
        };
        let exclusive_frauds = format_count(self.exclusive_fraud_count, "fraud");
        vec![
            ("Hits", hits),
            ("Precision", precision),
            (
                "Adds",
                format!("{exclusive_frauds} that the current policy misses, worth {}", self.exclusive_fraud_value),
            ),
            ("Examples", self.format_examples()),
        ]
    }
}

/// Tests each of `signals` on its own as an addition to `current_rules`.
pub(super) fn backtest_new_rules(
    storage: &Storage,
    current_rules: &Rules,
    signals: &[SignalRule],
    (history, period): (&OutcomeHistory, Period),
    is_cancelled: &(impl Fn() -> bool + Sync),
) -> Result<Vec<RuleStats>> {
    let (extra_facts, now) = (Vec::from_iter(signals.iter().flat_map(SignalRule::iter_facts).cloned()), storage.now());
    let selection = PaymentSelection {
        is_selected: &|_| !is_cancelled(),
        extra_facts: &extra_facts,
        ..PaymentSelection::from_range(period.to_range())
    };
    let payments = replay_payments(storage, current_rules, &selection, &|_, _| {}, |entry, evidence| {
        let facts = Facts::from_evidence(evidence);
        let is_hit =
            Vec::from_iter(signals.iter().map(|signal| signal.evaluate_input(&facts, &current_rules.rates).is_some()));
        is_hit.contains(&true).then(|| (entry.summary.clone(), current_rules.compute_score(&facts), is_hit))
    })?;
    let compute_stats = |index: usize| {
        let hits = payments.iter().filter(|(.., is_hit)| is_hit[index]).map(|(payment, score, _)| Hit {
            txn_id: &payment.id,
            base_amount: current_rules.rates.to_base_currency(payment.to_money()),
            is_fraud: get_final_label(payment, now, history.label_delay),
            is_decisive: *score < current_rules.thresholds.review,
        });
        RuleStats::from_hits(hits.collect(), period.count_days(), (history.main_currency, &current_rules.rates))
    };
    Ok((0..signals.len()).map(compute_stats).collect())
}

#[derive(Debug, Clone, PartialEq)]
pub struct DraftBacktest {
    /// The rule as a section of a policy file.
    pub toml: String,
    pub period: Period,
    pub stats: RuleStats,
}

/// Tests the rule whose conditions are `text` on the latest payments with outcomes. The result is incomplete once
/// `is_cancelled` is set.
pub fn backtest_draft(storage: &Storage, text: &str, is_cancelled: &AtomicBool) -> Result<DraftBacktest> {
    let (rules, catalog, latest_at, label_delay) = storage.read(|db| {
        let (rules, catalog) = (db.policies().get_current()?.rules.clone(), db.attributes().get_fact_catalog()?);
        Ok((rules, catalog, AmountDistributions::new(db).find_latest_day()?, db.settings().get_label_delay()?))
    })?;
    let signal = rules.parse_rule(text, &catalog).map_err(|error| anyhow!(error))?;
    let latest_at = latest_at.context("the desk has no payments to test it on")?;
    let history =
        OutcomeHistory::load(storage, Period::from_days(latest_at - label_delay - MAX_DRAFT_PERIOD, latest_at))?;
    let period =
        history.find_recent_period(MAX_DRAFT_PERIOD, MAX_DRAFT_PAYMENTS).context("the desk has no recent payments")?;
    let is_cancelled = || is_cancelled.load(Ordering::Relaxed);
    let mut stats =
        backtest_new_rules(storage, &rules, std::slice::from_ref(&signal), (&history, period), &is_cancelled)?;
    Ok(DraftBacktest { toml: signal.to_toml().map_err(|error| anyhow!(error))?, period, stats: stats.remove(0) })
}
