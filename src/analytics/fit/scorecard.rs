//! Fits a whole scorecard: the points of the policy's signals, then tables on what they leave unexplained.

use anyhow::Result;

use super::additive_model::{Target, solve_intercept};
use super::boosting::boost_tables;
use super::coarsening::coarsen_tables;
use super::dataset::{Dataset, Row};
use super::signal_points::{EVEN_ODDS_POINTS, fit_signal_points, round_points};
use super::tables::build_table;
use crate::analytics::coverage::Observation;
use crate::policy::{POINTS_PER_LOGIT, Rules, Scale, SignalRule};

/// A fitted signal that can give no more points than this is removed.
const MIN_SIGNAL_POINTS: f64 = 0.5;
/// Tables are rounded to this many points.
const TABLE_RESOLUTION: f64 = 0.1;

/// What the fit did with a signal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SignalFate {
    Fitted,
    /// A rule with `recommend`, a warning, or the team's own signal with too little data.
    Unchanged,
    Removed,
}

fn iter_fired_signals<'a>(signals: &'a [SignalRule], row: &'a Row) -> impl Iterator<Item = (usize, f64)> {
    row.signal_inputs
        .iter()
        .map(|&(index, input)| (index.into(), signals[usize::from(index)].convert_input_to_points(input.into())))
}

/// Multiplies the points of `signal`, and returns the largest in magnitude.
fn scale_points(signal: &mut SignalRule, factor: f64) -> f64 {
    let knots = signal.scale.iter_mut().flat_map(|Scale(knots)| knots).map(|(_, points)| points);
    knots.chain([&mut signal.points]).fold(0.0, |max_points, points| {
        *points = round_points(*points * factor);
        points.abs().max(max_points)
    })
}

/// Sets the points, tables and `base_points` of `rules`. Returns each signal's fate, and each row's points.
pub(super) fn fit_scorecard(
    rules: &mut Rules,
    dataset: &Dataset,
    is_built_in: impl Fn(&SignalRule) -> bool,
) -> Result<(Vec<SignalFate>, Vec<Observation>)> {
    let is_fitted = fit_signal_points(&mut rules.signals, &dataset.rows, &is_built_in);
    let get_fate = |(signal, is_fitted): (&SignalRule, bool)| match is_fitted {
        true => SignalFate::Fitted,
        false
            if signal.recommend.is_some()
                || signal.is_warning_only()
                || signal.has_list_condition()
                || !is_built_in(signal) =>
        {
            SignalFate::Unchanged
        }
        false => SignalFate::Removed,
    };
    let mut fates = Vec::from_iter(rules.signals.iter().zip(is_fitted).map(get_fate));
    let build_targets = |signals: &[SignalRule], fates: &[SignalFate]| {
        let sum_log_odds = |row, fate| {
            let selected = iter_fired_signals(signals, row).filter(|(index, _)| fates[*index] == fate);
            selected.map(|(_, points)| points / POINTS_PER_LOGIT).sum()
        };
        Vec::from_iter(dataset.rows.iter().map(|row| Target {
            is_fraud: row.is_fraud,
            weight: row.weight,
            scaled_offset: sum_log_odds(row, SignalFate::Fitted),
            fixed_offset: sum_log_odds(row, SignalFate::Unchanged),
            customer_hash: row.customer_hash,
        }))
    };
    let (columns, targets) =
        (Vec::from_iter(dataset.columns.iter().map(|column| &column.binned)), build_targets(&rules.signals, &fates));
    let attribute_columns = Vec::from_iter((0..columns.len()).filter(|index| dataset.columns[*index].is_attribute()));
    let mut model = boost_tables(&columns, &targets, &attribute_columns);
    let coarse_tables = coarsen_tables(&mut model, &columns, &targets, TABLE_RESOLUTION / POINTS_PER_LOGIT);
    for (signal, fate) in rules.signals.iter_mut().zip(&mut fates).filter(|(_, fate)| **fate == SignalFate::Fitted) {
        if scale_points(signal, model.offset_factor) < MIN_SIGNAL_POINTS {
            *fate = SignalFate::Removed;
        }
    }
    for (table, coarse_table) in model.tables.iter().zip(&coarse_tables) {
        let columns = Vec::from_iter([table.key.0].into_iter().chain(table.key.1).map(|index| &dataset.columns[index]));
        rules.tables.extend(build_table(coarse_table, &columns, dataset, rules)?);
    }
    (model.intercept, model.offset_factor) = (0.0, 1.0);
    let targets = build_targets(&rules.signals, &fates);
    let log_odds = model.compute_log_odds(&columns, &targets);
    rules.base_points = round_points(EVEN_ODDS_POINTS + POINTS_PER_LOGIT * solve_intercept(&log_odds, &targets));
    let build_observation = |(row, log_odds): (&Row, f64)| Observation {
        points: rules.base_points + POINTS_PER_LOGIT * log_odds,
        min_recommendation: (iter_fired_signals(&rules.signals, row)
            .filter_map(|(index, _)| rules.signals[index].recommend))
        .max_by(|a, b| rules.get_threshold(*a).total_cmp(&rules.get_threshold(*b))),
        is_fraud: row.is_fraud,
        weight: row.weight,
        base_amount: row.base_amount,
    };
    Ok((fates, dataset.rows.iter().zip(log_odds).map(build_observation).collect()))
}
