//! Recognises columns that would only say again, less clearly, what another column says.

use super::dataset::{Column, Row};
use crate::policy::{FactName, Measure, MeasureScope};

/// The share of rows from which a relation is taken to hold always.
const MIN_SHARE: f64 = 0.85;

fn holds_nearly_always(results: impl Iterator<Item = bool>) -> bool {
    let (true_count, count) =
        results.fold((0.0, 0.0), |(true_count, count), is_true| (true_count + f64::from(is_true), count + 1.0));
    true_count >= MIN_SHARE * count && count > 0.0
}

/// True if the column is the amount, in any unit or currency.
pub(super) fn repeats_amount(column: &Column, rows: &[Row]) -> bool {
    let mut ratios =
        Vec::from_iter(column.values.iter().zip(rows).map(|(value, row)| f64::from(value.abs()) / row.base_amount));
    ratios.retain(|ratio| !ratio.is_nan());
    let middle = ratios.len() / 2;
    let median =
        (middle > 0 && column.levels.is_empty()).then(|| *ratios.select_nth_unstable_by(middle, f64::total_cmp).1);
    median.is_some_and(|median| holds_nearly_always(ratios.iter().map(|ratio| (ratio / median - 1.0).abs() < 0.2)))
        && ratios.len() * 2 > rows.len()
}

/// Removes the habits of a subject that never varies within a customer, since they equal the customer's own features.
pub(super) fn remove_constant_habits(columns: &mut Vec<Column>) {
    let get_habit = |column: &Column| match &column.candidate.fact {
        FactName::Feature(feature) if feature.measure.get_scope() == MeasureScope::Habit => Some(feature.clone()),
        _ => None,
    };
    let is_constant = |column: &&Column| column.values.iter().all(|share| share.is_nan() || *share == 100.0);
    let own_shares =
        columns.iter().filter(|column| get_habit(column).is_some_and(|habit| habit.measure == Measure::OwnShare));
    let subjects = Vec::from_iter(own_shares.filter(is_constant).filter_map(get_habit).map(|habit| habit.subject));
    columns.retain(|column| get_habit(column).is_none_or(|habit| !subjects.contains(&habit.subject)));
}
