//! A model of log-odds that is a sum of tables on binned columns.

use super::binning::BinnedColumn;
use super::trees::Sums;

/// One row of the training data.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    pub is_fraud: bool,
    /// The number of payments that the row stands for.
    pub weight: f64,
    /// The log-odds of the signals whose points the model scales by one factor, and of those that it leaves.
    pub scaled_offset: f64,
    pub fixed_offset: f64,
    pub customer_hash: u64,
}

/// A column, or a pair of columns in ascending order.
pub type TableKey = (usize, Option<usize>);

pub struct BoostedTable {
    pub key: TableKey,
    /// The log-odds of each cell, by row.
    pub cells: Vec<f64>,
}

pub struct Model {
    pub intercept: f64,
    pub offset_factor: f64,
    pub tables: Vec<BoostedTable>,
}

impl Model {
    pub fn compute_log_odds(&self, columns: &[&BinnedColumn], targets: &[Target]) -> Vec<f64> {
        let get_offset =
            |target: &Target| self.intercept + self.offset_factor * target.scaled_offset + target.fixed_offset;
        let mut log_odds = Vec::from_iter(targets.iter().map(get_offset));
        for table in &self.tables {
            let width = count_table_columns(columns, table.key);
            for_each_cell(
                |column| &columns[column].bins,
                table.key,
                width,
                |row, cell| log_odds[row] += table.cells[cell],
            );
        }
        log_odds
    }
}

pub fn count_table_columns(columns: &[&BinnedColumn], key: TableKey) -> usize {
    key.1.map_or(1, |column| columns[column].count_bins())
}

/// Calls `visit` with each row's index and its cell in the table of `key`. `get_bins` returns a column's bins.
pub fn for_each_cell<'a>(
    get_bins: impl Fn(usize) -> &'a [u8],
    key: TableKey,
    width: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let rows = get_bins(key.0).iter().map(|bin| usize::from(*bin)).enumerate();
    match key.1.map(get_bins) {
        None => rows.for_each(|(row, bin)| visit(row, bin)),
        Some(others) => rows.zip(others).for_each(|((row, bin), other)| visit(row, bin * width + usize::from(*other))),
    }
}

/// Returns the shift of `log_odds` with which the expected number of frauds is the actual one.
pub fn solve_intercept(log_odds: &[f64], targets: &[Target]) -> f64 {
    let mut shift = 0.0;
    for _ in 0..50 {
        let total = log_odds
            .iter()
            .zip(targets)
            .fold(Sums::default(), |total, (x, target)| total + compute_gradient(x + shift, target));
        let step = (total.residual / total.variance.max(f64::MIN_POSITIVE)).clamp(-2.0, 2.0);
        shift += step;
        if step.abs() < 1e-3 {
            break;
        }
    }
    shift
}

pub fn compute_gradient(log_odds: f64, target: &Target) -> Sums {
    Sums::from_prediction(log_odds, target.is_fraud, target.weight)
}
