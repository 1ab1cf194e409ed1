//! Merges the bins of a boosted table until a person can read it.

use super::additive_model::{BoostedTable, Model, Target, compute_gradient, count_table_columns, for_each_cell};
use super::binning::{BinnedColumn, Shape};

/// The most rows, without that for unknown, of a table of one column and of a table of a pair.
const MAX_SINGLE_ROWS: usize = 8;
const MAX_PAIR_ROWS: usize = 6;
/// Rows are merged if that loses less chi-square than this.
const MIN_MERGE_LOSS: f64 = 0.5;
/// Keeps a range in which every payment is a fraud apart from its neighbours, although its variance is near 0.
const MIN_FRAUD_VARIANCE: f64 = 0.02;

/// One cell, with the training rows that are in it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub log_odds: f64,
    /// The variance of the rows' outcomes, which measures how much an error in `log_odds` costs.
    precision: f64,
    pub payment_count: f64,
    pub fraud_count: f64,
}

impl Cell {
    fn compute_merge_loss(self, other: Self) -> f64 {
        self.precision * other.precision / (self.precision + other.precision) * (self.log_odds - other.log_odds).powi(2)
    }

    fn merge(self, other: Self) -> Self {
        let precision = self.precision + other.precision;
        Self {
            log_odds: (self.log_odds * self.precision + other.log_odds * other.precision) / precision,
            precision,
            payment_count: self.payment_count + other.payment_count,
            fraud_count: self.fraud_count + other.fraud_count,
        }
    }
}

/// A table whose rows and columns are groups of bins. The unknown bin is the last group of an axis, and the bin of
/// other levels precedes it. Neither is merged.
pub struct CoarseTable {
    pub groups: [Vec<Vec<usize>>; 2],
    pub cells: Vec<Vec<Cell>>,
}

impl CoarseTable {
    fn transpose(&mut self) {
        self.groups.reverse();
        self.cells = (0..self.groups[0].len()).map(|index| self.cells.iter().map(|row| row[index]).collect()).collect();
    }

    /// Merges the rows that differ least, until `max_row_count` remain and each further merge would lose something.
    fn merge_rows(&mut self, shape: Shape, max_row_count: usize) {
        loop {
            // The levels that the data has not seen share a row with the rare ones alone.
            let known_count = self.cells.len() - if shape == Shape::Categorical { 2 } else { 1 };
            let first_partner = |row: usize| if shape == Shape::Categorical { 0 } else { row - 1 };
            let pairs = (1..known_count).flat_map(|row| (first_partner(row)..row).map(move |partner| (partner, row)));
            let compute_loss = |(a, b): (usize, usize)| {
                let losses = self.cells[a].iter().zip(&self.cells[b]).map(|(a, b)| a.compute_merge_loss(*b));
                (losses.sum::<f64>(), a, b)
            };
            let cheapest = pairs.map(compute_loss).min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, kept, removed)) =
                cheapest.filter(|(loss, ..)| *loss < MIN_MERGE_LOSS || known_count > max_row_count)
            else {
                return;
            };
            let (bins, cells) = (self.groups[0].remove(removed), self.cells.remove(removed));
            self.groups[0][kept].extend(bins);
            self.cells[kept].iter_mut().zip(cells).for_each(|(cell, other)| *cell = cell.merge(other));
        }
    }

    /// Shifts the table so that cells above the usual fraud rate are positive and the others negative, as far as one
    /// shift can, and rounds it to multiples of `resolution`. Of equally good shifts, it takes that which gives most
    /// payments 0.
    fn centre(&mut self, resolution: f64) {
        let cells = Vec::from_iter(self.cells.iter().flatten().copied().filter(|cell| cell.payment_count > 0.0));
        let total = cells.iter().copied().reduce(Cell::merge).unwrap_or_default();
        let compute_loss = |centre: &Cell| {
            let compute_cell_loss = |cell: &Cell| {
                let shares = [cell.fraud_count / total.fraud_count, cell.payment_count / total.payment_count];
                ((shares[1] - shares[0]).signum() * (cell.log_odds - centre.log_odds)).max(0.0)
                    * (shares[0] + shares[1])
            };
            cells.iter().map(compute_cell_loss).sum::<f64>() - 1e-6 * centre.payment_count / total.payment_count
        };
        let centre =
            cells.iter().min_by(|a, b| compute_loss(a).total_cmp(&compute_loss(b))).map_or(0.0, |cell| cell.log_odds);
        for cell in self.cells.iter_mut().flatten() {
            cell.log_odds = ((cell.log_odds - centre) / resolution).round() * resolution;
        }
    }

    /// Returns the log-odds of the cells of the original bins.
    fn expand(&self) -> Vec<f64> {
        let [height, width] = self.groups.each_ref().map(|groups| groups.iter().map(Vec::len).sum::<usize>());
        let mut log_odds = vec![0.0; height * width];
        for (rows, cells) in self.groups[0].iter().zip(&self.cells) {
            for (columns, cell) in self.groups[1].iter().zip(cells) {
                rows.iter()
                    .for_each(|row| columns.iter().for_each(|column| log_odds[row * width + column] = cell.log_odds));
            }
        }
        log_odds
    }
}

fn coarsen_table(
    table: &BoostedTable,
    columns: &[&BinnedColumn],
    targets: &[Target],
    variances: &[f64],
) -> CoarseTable {
    let width = count_table_columns(columns, table.key);
    let mut cells =
        Vec::from_iter(table.cells.iter().map(|&log_odds| Cell { log_odds, precision: 1e-6, ..Cell::default() }));
    for_each_cell(
        |column| &columns[column].bins,
        table.key,
        width,
        |row, index| {
            let (cell, target) = (&mut cells[index], &targets[row]);
            cell.precision += variances[row];
            cell.payment_count += target.weight;
            cell.fraud_count += target.weight * f64::from(target.is_fraud);
        },
    );
    let groups = [cells.len() / width, width].map(|bin_count| (0..bin_count).map(|bin| vec![bin]).collect());
    let mut coarse_table = CoarseTable { groups, cells: cells.chunks(width).map(<[Cell]>::to_vec).collect() };
    let max_bin_count = if table.key.1.is_some() { MAX_PAIR_ROWS } else { MAX_SINGLE_ROWS };
    coarse_table.merge_rows(columns[table.key.0].shape, max_bin_count);
    if let Some(second) = table.key.1 {
        coarse_table.transpose();
        coarse_table.merge_rows(columns[second].shape, max_bin_count);
        coarse_table.transpose();
    }
    coarse_table
}

/// Adds each table of one column to the first pair that has the column, so that a case states the fact less often.
fn fold_singles_into_pairs(model: &mut Model, columns: &[&BinnedColumn]) {
    let (mut singles, mut pairs): (Vec<_>, Vec<_>) = model.tables.drain(..).partition(|table| table.key.1.is_none());
    for pair in &mut pairs {
        let (key, width) = (pair.key, count_table_columns(columns, pair.key));
        for single in singles.extract_if(.., |single| single.key.0 == key.0 || Some(single.key.0) == key.1) {
            for (index, cell) in pair.cells.iter_mut().enumerate() {
                *cell += single.cells[if single.key.0 == key.0 { index / width } else { index % width }];
            }
        }
    }
    model.tables = pairs.into_iter().chain(singles).collect();
}

/// Coarsens each table of `model` and sets its cells to the result. The intercept is then out of date.
pub fn coarsen_tables(
    model: &mut Model,
    columns: &[&BinnedColumn],
    targets: &[Target],
    resolution: f64,
) -> Vec<CoarseTable> {
    fold_singles_into_pairs(model, columns);
    let log_odds = model.compute_log_odds(columns, targets);
    let compute_variance = |(x, target): (&f64, &Target)| {
        compute_gradient(*x, target).variance + MIN_FRAUD_VARIANCE * f64::from(target.is_fraud)
    };
    let variances = Vec::from_iter(log_odds.iter().zip(targets).map(compute_variance));
    let coarsen = |table: &mut BoostedTable| {
        let mut coarse_table = coarsen_table(table, columns, targets, &variances);
        coarse_table.centre(resolution);
        table.cells = coarse_table.expand();
        coarse_table
    };
    model.tables.iter_mut().map(coarsen).collect()
}
