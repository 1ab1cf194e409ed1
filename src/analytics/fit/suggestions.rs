//! Proposes rules from the outcomes, and tests them on payments that the search did not see.

use anyhow::{Context, Result, anyhow};

use super::exclusions::{AttributeChoices, Exclusion, collect_safe_dataset};
use super::rule_search::{Test, search_rules};
use super::trees::contains_bin;
use crate::analytics::outcomes::{OutcomeHistory, Period};
use crate::analytics::rule_stats::{RuleStats, backtest_new_rules};
use crate::policy::{SignalRule, Unit, convert_bin_to_conditions};
use crate::storage::Storage;

pub struct Suggestions {
    pub searched: Period,
    pub held_out: Period,
    pub rules: Vec<(SignalRule, RuleStats)>,
    pub exclusions: Vec<Exclusion>,
}

pub fn suggest_rules(
    storage: &Storage,
    period: Period,
    choices: &AttributeChoices,
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<Suggestions> {
    let (mut current_rules, history) =
        (storage.read(|db| db.policies().get_current())?.rules.clone(), OutcomeHistory::load(storage, period)?);
    let split = history.split_period(history.require_fittable_period()?);
    let held_out = split
        .held_out
        .context("there are too few frauds to hold some out for a test; widen the range or import outcomes")?;
    let (mut dataset, exclusions) =
        collect_safe_dataset(storage, &current_rules, (&history, split.fitted), choices, on_progress)?;
    // A condition on an amount needs a currency.
    let currency = dataset.currency;
    dataset.columns.retain(|column| currency.is_some() || column.candidate.fact.get_static_unit() != Some(Unit::Money));
    let build_conditions = |&(index, bins): &Test| {
        let column = &dataset.columns[index];
        let bin = column.describe_bins(&Vec::from_iter((0..64).filter(|bin| contains_bin(bins, *bin))));
        convert_bin_to_conditions(&column.candidate.fact, &bin, currency)
    };
    let own_signal_count = current_rules.signals.len();
    for tests in search_rules(&dataset.columns, &dataset.rows) {
        let signal = current_rules.build_rule(tests.iter().flat_map(build_conditions).collect());
        current_rules.signals.push(signal.map_err(|error| anyhow!(error))?);
    }
    let signals = current_rules.signals.split_off(own_signal_count);
    let stats = backtest_new_rules(storage, &current_rules, &signals, (&history, held_out), &|| false)?;
    Ok(Suggestions { searched: split.fitted, held_out, rules: signals.into_iter().zip(stats).collect(), exclusions })
}
