//! Converts a learnt table to a policy's table.

use anyhow::{Result, anyhow};

use super::coarsening::{Cell, CoarseTable};
use super::dataset::{Column, Dataset};
use super::signal_points::round_points;
use crate::domain::attributes::names::make_name_unique;
use crate::policy::{Bin, POINTS_PER_LOGIT, Rules, Table, TableRows, Unit, build_id};

/// A cell with fewer payments, and fewer frauds than `MIN_LIFT_FRAUDS`, has no lift.
const MIN_LIFT_PAYMENTS: f64 = 10.0;
const MIN_LIFT_FRAUDS: f64 = 3.0;

/// Returns `None` if the table gives no points. `columns` has its one or two columns.
pub(super) fn build_table(
    coarse_table: &CoarseTable,
    columns: &[&Column],
    dataset: &Dataset,
    rules: &Rules,
) -> Result<Option<Table>> {
    let CoarseTable { groups, cells } = coarse_table;
    if cells.iter().flatten().all(|cell| cell.log_odds == 0.0 || cell.payment_count == 0.0) {
        return Ok(None);
    }
    // A value of a kind that the data never had gets no points, so an empty row or column is omitted.
    let list_indexes = |axis: usize| {
        let get_cell = |index: usize, other: usize| if axis == 0 { cells[index][other] } else { cells[other][index] };
        let is_used =
            |index: &usize| (0..groups[1 - axis].len()).any(|other| get_cell(*index, other).payment_count > 0.0);
        Vec::from_iter((0..groups[axis].len()).filter(is_used))
    };
    let indexes = [0, 1].map(list_indexes);
    let list_bins =
        |axis: usize| indexes[axis].iter().map(move |index| columns[axis].describe_bins(&groups[axis][*index]));
    let build_rows = |get_number: &dyn Fn(&Cell) -> f64| {
        let rows =
            indexes[0].iter().map(|row| indexes[1].iter().map(|column| get_number(&cells[*row][*column])).collect());
        TableRows(list_bins(0).zip(rows).collect())
    };
    let sum_cells = |get_count: fn(&Cell) -> f64| cells.iter().flatten().map(get_count).sum::<f64>();
    let fraud_rate = sum_cells(|cell| cell.fraud_count) / sum_cells(|cell| cell.payment_count);
    let compute_lift =
        |cell: &Cell| match cell.payment_count >= MIN_LIFT_PAYMENTS || cell.fraud_count >= MIN_LIFT_FRAUDS {
            true => format!("{:.1e}", cell.fraud_count / cell.payment_count / fraud_rate).parse().unwrap_or(f64::NAN),
            false => f64::NAN,
        };
    let facts = Vec::from_iter(columns.iter().map(|column| column.candidate.fact.clone()));
    let (phrases, unknown_phrases): (Vec<String>, _) = facts.iter().filter_map(|fact| fact.build_phrases()).unzip();
    let has_unknown_bin = (0..columns.len()).any(|axis| list_bins(axis).any(|bin| bin == Bin::Unknown));
    Ok(Some(Table {
        id: make_name_unique(build_id(&facts), |id| rules.has_id(id)),
        text: phrases
            .iter()
            .map(|phrase| phrase.parse())
            .collect::<Result<_, String>>()
            .map_err(|error| anyhow!(error))?,
        unknown_text: if has_unknown_bin { unknown_phrases } else { Vec::new() },
        currency: dataset.currency.filter(|_| facts.iter().any(|fact| fact.get_static_unit() == Some(Unit::Money))),
        columns: if columns.len() == 2 { list_bins(1).collect() } else { Vec::new() },
        points: build_rows(&|cell| round_points(cell.log_odds * POINTS_PER_LOGIT)),
        lift: build_rows(&compute_lift),
        facts,
    }))
}
