//! Gradient boosting of trees on one column or one pair, which are summed into tables of log-odds.

use rayon::prelude::*;

use super::additive_model::{
    BoostedTable, Model, TableKey, Target, compute_gradient, count_table_columns, for_each_cell, solve_intercept,
};
use super::binning::{BinnedColumn, Shape};
use super::trees::{Sums, Tree, contains_bin, grow_pair_tree, grow_single_tree};

const LEARNING_RATE: f64 = 0.2;
const OFFSET_LEARNING_RATE: f64 = 0.1;
const INITIAL_OFFSET_FACTOR: f64 = 0.5;
/// The largest step of a leaf in log-odds, before the learning rate.
const MAX_STEP: f64 = 4.0;
const SAMPLE_COUNT: usize = 30;
const ROUNDS_PER_SAMPLE: usize = 10;
const ROWS_PER_SAMPLE: f64 = 6000.0;
/// The share of the tables that a round considers. Equally good columns then share the points.
const COLUMN_SHARE: f64 = 0.5;
const RANDOM_PAIRS_PER_ROUND: usize = 12;
/// A category with more levels would fit noise in a pair.
const MAX_PAIRED_LEVELS: usize = 24;
const PROMISING_PAIR_COUNT: usize = 3;
/// The columns with the highest gain that are paired although they have no table.
const STRONG_COLUMN_COUNT: usize = 6;
/// A smaller gain, after its weight, is taken for noise.
const MIN_GAIN: f64 = 6.0;
const MIN_INTERACTION_GAIN: f64 = 20.0;
/// A new table needs this gain by customer, so that it cannot rest on the many frauds of a few.
const MIN_CUSTOMER_GAIN: f64 = 8.0;
const CUSTOMER_BUCKET_COUNT: usize = 1024;

/// An attribute is strong if its gain alone is this share of the best column's.
const STRONG_ATTRIBUTE_GAIN_SHARE: f64 = 0.3;
const MAX_STRONG_ATTRIBUTES: usize = 8;
const ROUNDS_PER_STRONG_ATTRIBUTE: usize = 2;

/// The limits on the tables of one column, or on those of a pair.
struct TableLimits {
    max_table_count: usize,
    min_new_gain: f64,
    /// The factors on the gain of a new and of an existing table, which favour few and simple tables.
    new_weight: f64,
    existing_weight: f64,
}

fn get_limits(key: TableKey) -> TableLimits {
    match key.1 {
        None => TableLimits { max_table_count: 12, min_new_gain: 12.0, new_weight: 0.5, existing_weight: 1.0 },
        Some(_) => TableLimits { max_table_count: 8, min_new_gain: 20.0, new_weight: 0.33, existing_weight: 0.7 },
    }
}

/// Rows drawn by their influence on the fit, and weighted to stand for all. Most genuine payments have almost none.
struct Sample {
    targets: Vec<Target>,
    bins: Vec<Vec<u8>>,
    log_odds: Vec<f64>,
    gradients: Vec<Sums>,
}

struct Booster<'a> {
    columns: &'a [&'a BinnedColumn],
    targets: &'a [Target],
    model: Model,
    rng: fastrand::Rng,
    /// The pairs without a table that had the highest gain.
    promising_pairs: Vec<TableKey>,
}

impl Booster<'_> {
    fn draw_sample(&mut self) -> Sample {
        let log_odds = self.model.compute_log_odds(self.columns, self.targets);
        let compute_influence = |(x, target): (&f64, &Target)| {
            let Sums { residual, variance } = compute_gradient(*x, target);
            residual.abs() + variance
        };
        let influences = Vec::from_iter(log_odds.iter().zip(self.targets).map(compute_influence));
        // A probability stops at 1, so the scale is found by iteration.
        let mut scale = ROWS_PER_SAMPLE / influences.iter().sum::<f64>();
        for _ in 0..4 {
            scale *= ROWS_PER_SAMPLE / influences.iter().map(|influence| (influence * scale).min(1.0)).sum::<f64>();
        }
        let (mut rows, mut targets) = (Vec::new(), Vec::new());
        for (row, (influence, target)) in influences.iter().zip(self.targets).enumerate() {
            let probability = (influence * scale).min(1.0);
            if self.rng.f64() < probability {
                rows.push(row);
                targets.push(Target { weight: target.weight / probability, ..*target });
            }
        }
        let bins = self.columns.par_iter().map(|column| rows.iter().map(|row| column.bins[*row]).collect()).collect();
        Sample { targets, bins, log_odds: rows.iter().map(|row| log_odds[*row]).collect(), gradients: Vec::new() }
    }

    /// Takes a damped Newton step in the intercept and the offset's factor, and computes the gradients after it.
    fn update_offset(&mut self, sample: &mut Sample, factor_rate: f64) {
        let gradients =
            Vec::from_iter(sample.log_odds.iter().zip(&sample.targets).map(|(x, target)| compute_gradient(*x, target)));
        let iter_rows = || gradients.iter().zip(sample.targets.iter().map(|target| target.scaled_offset));
        let total = gradients.iter().fold(Sums::default(), |total, sums| total + *sums);
        let mean = iter_rows().map(|(sums, offset)| sums.variance * offset).sum::<f64>()
            / total.variance.max(f64::MIN_POSITIVE);
        let slope = iter_rows().fold(Sums::default(), |total, (sums, offset)| {
            total
                + Sums { residual: sums.residual * (offset - mean), variance: sums.variance * (offset - mean).powi(2) }
        });
        let factor = (self.model.offset_factor + factor_rate * slope.compute_step().clamp(-1.0, 1.0)).max(0.0);
        let factor_step = factor - std::mem::replace(&mut self.model.offset_factor, factor);
        let intercept_step = total.compute_step().clamp(-1.0, 1.0) - factor_step * mean;
        self.model.intercept += intercept_step;
        let update_row = |(x, target): (&mut f64, &Target)| {
            *x += intercept_step + factor_step * target.scaled_offset;
            compute_gradient(*x, target)
        };
        sample.gradients = sample.log_odds.iter_mut().zip(&sample.targets).map(update_row).collect();
    }

    fn grow_tree(&self, sample: &Sample, key: TableKey) -> Tree {
        let (first, width) = (self.columns[key.0], count_table_columns(self.columns, key));
        let mut histogram = vec![Sums::default(); first.count_bins() * width];
        for_each_cell(|column| &sample.bins[column], key, width, |row, cell| histogram[cell] += sample.gradients[row]);
        match key.1 {
            None => grow_single_tree(&histogram, first.shape),
            Some(second) => grow_pair_tree(&histogram, width, [first.shape, self.columns[second].shape]),
        }
    }

    fn has_table(&self, key: TableKey) -> bool {
        self.model.tables.iter().any(|table| table.key == key)
    }

    /// True if the model has the table of `key`, or can have one more of its kind.
    fn can_use_table(&self, key: TableKey) -> bool {
        let tables_of_kind = self.model.tables.iter().filter(|table| table.key.1.is_some() == key.1.is_some());
        self.has_table(key) || tables_of_kind.count() < get_limits(key).max_table_count
    }

    /// Returns the trees in descending order of gain.
    fn grow_trees(&self, sample: &Sample, keys: Vec<TableKey>) -> Vec<(TableKey, Tree)> {
        let mut trees: Vec<_> = keys.into_par_iter().map(|key| (key, self.grow_tree(sample, key))).collect();
        trees.sort_by(|a, b| b.1.gain.total_cmp(&a.1.gain));
        trees
    }

    /// Returns pairs without a table: the promising ones, and a random draw from those of `strong_columns` and of the
    /// columns in use.
    fn propose_pairs(&mut self, strong_columns: impl Iterator<Item = usize>) -> Vec<TableKey> {
        let used_columns = self.model.tables.iter().flat_map(|table| [Some(table.key.0), table.key.1]).flatten();
        let can_pair = |column: &usize| {
            self.columns[*column].shape != Shape::Categorical || self.columns[*column].edges.len() <= MAX_PAIRED_LEVELS
        };
        let columns = Vec::from_iter(used_columns.chain(strong_columns).filter(can_pair));
        let mut pairs = std::mem::take(&mut self.promising_pairs);
        for _ in (0..RANDOM_PAIRS_PER_ROUND).filter(|_| !columns.is_empty()) {
            let [a, b] = [(); 2].map(|()| columns[self.rng.usize(..columns.len())]);
            pairs.extend((a != b).then_some((a.min(b), Some(a.max(b)))));
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs.retain(|pair| !self.has_table(*pair) && self.can_use_table(*pair));
        pairs
    }

    /// Returns the gain of `tree` with each customer's payments as one observation: a cluster-robust score test.
    fn compute_customer_gain(&self, sample: &Sample, key: TableKey, tree: &Tree) -> f64 {
        let (width, steps) = (count_table_columns(self.columns, key), self.expand_tree(key, tree));
        let (mut scores, mut variance) = ([0.0; CUSTOMER_BUCKET_COUNT], 0.0);
        let add_row = |row: usize, cell: usize| {
            let (bucket, gradient) = (sample.targets[row].customer_hash as usize % scores.len(), sample.gradients[row]);
            scores[bucket] += steps[cell] * gradient.residual;
            variance += steps[cell].powi(2) * gradient.variance;
        };
        for_each_cell(|column| &sample.bins[column], key, width, add_row);
        let cluster_variance = scores.iter().map(|score| score * score).sum::<f64>();
        scores.iter().sum::<f64>().powi(2) / cluster_variance.max(variance).max(f64::MIN_POSITIVE)
    }

    fn select_tree(&mut self, sample: &Sample) -> Option<(TableKey, Tree)> {
        let mut keys = Vec::from_iter(self.model.tables.iter().map(|table| table.key));
        keys.extend((0..self.columns.len()).map(|column| (column, None)).filter(|key| !self.has_table(*key)));
        keys.retain(|_| self.rng.f64() < COLUMN_SHARE);
        let mut trees = self.grow_trees(sample, keys);
        let pairs = self.propose_pairs(trees.iter().take(STRONG_COLUMN_COUNT).map(|(key, _)| key.0));
        let pair_trees = self.grow_trees(sample, pairs);
        self.promising_pairs = pair_trees.iter().take(PROMISING_PAIR_COUNT).map(|(key, _)| *key).collect();
        trees.extend(pair_trees);
        let weigh_gain = |(key, tree): (TableKey, Tree)| {
            let (limits, is_new) = (get_limits(key), !self.has_table(key));
            let gain = tree.gain * if is_new { limits.new_weight } else { limits.existing_weight };
            let is_allowed = self.can_use_table(key) && (!is_new || tree.gain >= limits.min_new_gain);
            (is_allowed && gain >= MIN_GAIN).then_some((gain, (key, tree)))
        };
        let mut candidates = Vec::from_iter(trees.into_iter().filter_map(weigh_gain));
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut candidates = candidates.into_iter().map(|(_, candidate)| candidate);
        candidates.find(|(key, tree)| self.has_table(*key) || self.is_new_table_justified(sample, *key, tree))
    }

    /// A pair must also gain more than its two columns do apart, or one of them would be there by chance.
    fn is_new_table_justified(&self, sample: &Sample, key: TableKey, tree: &Tree) -> bool {
        let compute_single_gain = |column| self.grow_tree(sample, (column, None)).gain;
        let interaction_gain = key.1.map(|second| tree.gain - compute_single_gain(key.0) - compute_single_gain(second));
        interaction_gain.is_none_or(|gain| gain >= MIN_INTERACTION_GAIN)
            && self.compute_customer_gain(sample, key, tree) >= MIN_CUSTOMER_GAIN
    }

    /// Returns the step of each cell of the table.
    fn expand_tree(&self, key: TableKey, tree: &Tree) -> Vec<f64> {
        let width = count_table_columns(self.columns, key);
        let get_step = |cell: usize| {
            let mut leaves = tree.leaves.iter();
            let leaf = leaves
                .find(|leaf| contains_bin(leaf.bins[0], cell / width) && contains_bin(leaf.bins[1], cell % width));
            leaf.map_or(0.0, |leaf| LEARNING_RATE * leaf.sums.compute_step().clamp(-MAX_STEP, MAX_STEP))
        };
        (0..self.columns[key.0].count_bins() * width).map(get_step).collect()
    }

    /// Gives the first rounds, in turn, to the attributes that alone predict nearly as well as any column. They are the
    /// plainest reasons, and would otherwise get no points if a derived feature happened to be as good.
    fn boost_strong_attributes(&mut self, attribute_columns: &[usize]) {
        let mut sample = self.draw_sample();
        self.update_offset(&mut sample, 0.0);
        let trees = self.grow_trees(&sample, (0..self.columns.len()).map(|column| (column, None)).collect());
        let min_gain = trees.first().map_or(0.0, |(_, tree)| tree.gain) * STRONG_ATTRIBUTE_GAIN_SHARE;
        let strong_trees =
            trees.iter().filter(|(key, tree)| tree.gain >= min_gain && attribute_columns.contains(&key.0));
        let keys = Vec::from_iter(strong_trees.map(|(key, _)| *key).take(MAX_STRONG_ATTRIBUTES));
        for key in keys.iter().cycle().take(keys.len() * ROUNDS_PER_STRONG_ATTRIBUTE) {
            let tree = self.grow_tree(&sample, *key);
            if tree.gain >= get_limits(*key).min_new_gain && self.is_new_table_justified(&sample, *key, &tree) {
                self.add_tree(&mut sample, *key, &tree);
                self.update_offset(&mut sample, 0.0);
            }
        }
    }

    fn add_tree(&mut self, sample: &mut Sample, key: TableKey, tree: &Tree) {
        let (steps, width) = (self.expand_tree(key, tree), count_table_columns(self.columns, key));
        for_each_cell(|column| &sample.bins[column], key, width, |row, cell| sample.log_odds[row] += steps[cell]);
        match self.model.tables.iter_mut().find(|table| table.key == key) {
            Some(table) => table.cells.iter_mut().zip(steps).for_each(|(cell, step)| *cell += step),
            None => self.model.tables.push(BoostedTable { key, cells: steps }),
        }
    }
}

/// `attribute_columns` are those that hold an imported value as it is.
pub fn boost_tables(columns: &[&BinnedColumn], targets: &[Target], attribute_columns: &[usize]) -> Model {
    let mut model = Model { intercept: 0.0, offset_factor: 0.0, tables: Vec::new() };
    model.intercept = solve_intercept(&model.compute_log_odds(columns, targets), targets);
    let mut booster =
        Booster { columns, targets, model, rng: fastrand::Rng::with_seed(0), promising_pairs: Vec::new() };
    booster.boost_strong_attributes(attribute_columns);
    if booster.model.tables.is_empty() {
        booster.model.offset_factor = INITIAL_OFFSET_FACTOR;
        booster.model.intercept += solve_intercept(&booster.model.compute_log_odds(columns, targets), targets);
    }
    for _ in 0..SAMPLE_COUNT {
        let (mut sample, mut is_improved) = (booster.draw_sample(), false);
        for _ in 0..ROUNDS_PER_SAMPLE {
            booster.update_offset(&mut sample, OFFSET_LEARNING_RATE);
            if let Some((key, tree)) = booster.select_tree(&sample) {
                booster.add_tree(&mut sample, key, &tree);
                is_improved = true;
            }
        }
        if !is_improved {
            break;
        }
    }
    booster.model
}
