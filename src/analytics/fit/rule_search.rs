//! Searches for short conjunctions of conditions that select mostly fraud.

use rayon::prelude::*;

use super::binning::{BinnedColumn, Shape};
use super::dataset::{Column, Row};
use super::trees::{BinSet, contains_bin};

const MAX_RULES: usize = 5;
/// With fewer rules, the search also looks for rules on other facts that catch the same frauds.
const MIN_RULES: usize = 3;
const MAX_CONDITIONS: usize = 3;
/// The square of beta in the F-score. Below 1, it favours precision.
const RECALL_WEIGHT: f64 = 0.25;
/// A condition is dropped if the rule keeps this share of its F-score without it.
const PRUNING_TOLERANCE: f64 = 0.95;
/// A condition is the best of thousands, so a lower z-score would occur by chance.
const MIN_Z_SCORE: f64 = 4.5;
const MIN_FRAUD_COUNT: f64 = 5.0;
const MIN_LEVEL_FRAUDS: f64 = 3.0;
const MIN_FRAUD_SHARE: f64 = 0.03;
const MIN_PRECISION: f64 = 0.1;
/// The least ratio of a rule's odds of fraud to those of all payments.
const MIN_ODDS_RATIO: f64 = 5.0;

/// An imported value is easier to read than a derived one, so it wins a near tie.
const ATTRIBUTE_PREFERENCE: f64 = 1.03;

/// A column and the bins of it that pass.
pub(super) type Test = (usize, BinSet);

#[derive(Clone, Copy, Default)]
struct Counts {
    total: f64,
    fraud: f64,
}

struct RuleSearch<'a> {
    columns: &'a [Column],
    rows: &'a [Row],
    /// The rows that no earlier rule selects.
    remaining_rows: Vec<usize>,
    banned_columns: Vec<usize>,
}

/// Returns the sets of bins that one condition can select: one level, the riskiest levels, or one side of a cut.
fn list_bin_sets(column: &BinnedColumn, histogram: &[Counts]) -> Vec<BinSet> {
    let known_bins: BinSet = (1 << column.get_unknown_bin()) - 1;
    let lower_sides = (1..=column.edges.len()).map(|cut| (1 << cut) - 1);
    match column.shape {
        Shape::Categorical => {
            let mut levels =
                Vec::from_iter((0..column.edges.len()).filter(|bin| histogram[*bin].fraud >= MIN_LEVEL_FRAUDS));
            let get_precision = |bin: &usize| histogram[*bin].fraud / histogram[*bin].total;
            levels.sort_by(|a, b| get_precision(b).total_cmp(&get_precision(a)));
            let prefixes = (1..=levels.len()).map(|count| levels[..count].iter().map(|bin| 1 << bin).sum());
            prefixes.chain(levels.iter().map(|bin| 1 << bin)).collect()
        }
        Shape::Ordered => lower_sides.flat_map(|bins: BinSet| [bins, known_bins & !bins]).collect(),
        Shape::Increasing => lower_sides.map(|bins: BinSet| known_bins & !bins).collect(),
        Shape::Decreasing => lower_sides.collect(),
    }
}

fn is_significantly_riskier(part: Counts, whole: Counts) -> bool {
    let (precision, share) = (whole.fraud / whole.total, part.total / whole.total);
    let variance = part.total * precision * (1.0 - precision) * (1.0 - share);
    part.fraud - part.total * precision > MIN_Z_SCORE * variance.sqrt()
}

impl RuleSearch<'_> {
    fn is_selected(&self, tests: &[Test], row: usize) -> bool {
        tests.iter().all(|(column, bins)| contains_bin(*bins, self.columns[*column].binned.bins[row].into()))
    }

    fn select_rows(&self, tests: &[Test]) -> Vec<usize> {
        self.remaining_rows.iter().copied().filter(|row| self.is_selected(tests, *row)).collect()
    }

    fn add_row(&self, counts: Counts, row: usize) -> Counts {
        let Row { weight, is_fraud, .. } = self.rows[row];
        Counts { total: counts.total + weight, fraud: counts.fraud + weight * f64::from(is_fraud) }
    }

    fn count_rows(&self, rows: &[usize]) -> Counts {
        rows.iter().fold(Counts::default(), |counts, row| self.add_row(counts, *row))
    }

    /// Returns the further test that maximises `compute_value` on the rows that pass `tests`.
    fn find_best_test(&self, tests: &[Test], compute_value: impl Fn(Counts) -> f64 + Sync) -> Option<Test> {
        let rows = self.select_rows(tests);
        let search_column = |(index, column): (usize, &Column)| {
            let (weight, column) = (if column.is_attribute() { ATTRIBUTE_PREFERENCE } else { 1.0 }, &column.binned);
            let mut histogram = [Counts::default(); 64];
            for row in &rows {
                let counts = &mut histogram[usize::from(column.bins[*row])];
                *counts = self.add_row(*counts, *row);
            }
            let count_bins = |bins: BinSet| {
                let selected = histogram.iter().enumerate().filter(|(bin, _)| contains_bin(bins, *bin));
                selected.fold(Counts::default(), |sum, (_, counts)| Counts {
                    total: sum.total + counts.total,
                    fraud: sum.fraud + counts.fraud,
                })
            };
            let values = list_bin_sets(column, &histogram)
                .into_iter()
                .map(|bins| (weight * compute_value(count_bins(bins)), (index, bins)));
            Vec::from_iter(values.filter(|(value, _)| *value > 0.0))
        };
        let columns = self.columns.par_iter().enumerate().filter(|(index, _)| !self.banned_columns.contains(index));
        let candidates: Vec<(f64, Test)> = columns.flat_map_iter(search_column).collect();
        candidates.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, test)| test)
    }

    /// Grows a rule by FOIL's information gain, then replaces and prunes its tests by F-score.
    fn find_rule(&self) -> Vec<Test> {
        let fraud_count = self.count_rows(&self.remaining_rows).fraud;
        let compute_f_score = |counts: Counts| counts.fraud / (RECALL_WEIGHT * fraud_count + counts.total);
        let evaluate = |tests: &[Test]| compute_f_score(self.count_rows(&self.select_rows(tests)));
        let mut tests = Vec::new();
        for _ in 0..MAX_CONDITIONS {
            let before = self.count_rows(&self.select_rows(&tests));
            let compute_gain =
                |after: Counts| after.fraud * (after.fraud / after.total * before.total / before.fraud).ln();
            tests.extend(self.find_best_test(&tests, compute_gain));
        }
        for _ in 0..tests.len() {
            let (full_score, full_counts) = (evaluate(&tests), self.count_rows(&self.select_rows(&tests)));
            tests.remove(0);
            let is_needed = evaluate(&tests) < full_score * PRUNING_TOLERANCE
                && is_significantly_riskier(full_counts, self.count_rows(&self.select_rows(&tests)));
            if tests.is_empty() || is_needed {
                tests.extend(self.find_best_test(&tests, compute_f_score));
            }
        }
        tests
    }
}

/// Returns rules in the order found. Each catches frauds that the earlier ones miss, or uses other columns.
pub(super) fn search_rules(columns: &[Column], rows: &[Row]) -> Vec<Vec<Test>> {
    let all_rows = Vec::from_iter(0..rows.len());
    let mut search = RuleSearch { columns, rows, remaining_rows: all_rows.clone(), banned_columns: Vec::new() };
    let (all, mut rules) = (search.count_rows(&all_rows), Vec::<Vec<Test>>::new());
    while rules.len() < MAX_RULES {
        let tests = search.find_rule();
        let Counts { total, fraud } = search.count_rows(&search.select_rows(&tests));
        let is_useful = !tests.is_empty()
            && fraud >= MIN_FRAUD_COUNT.max(MIN_FRAUD_SHARE * all.fraud).max(MIN_PRECISION * total)
            && fraud * (all.total - all.fraud) >= MIN_ODDS_RATIO * all.fraud * (total - fraud);
        if is_useful {
            search.remaining_rows =
                search.remaining_rows.iter().copied().filter(|row| !search.is_selected(&tests, *row)).collect();
            rules.push(tests);
        } else if rules.len() < MIN_RULES && search.remaining_rows.len() < rows.len() {
            search.banned_columns = rules.iter().flatten().map(|(column, _)| *column).collect();
            search.remaining_rows = all_rows.clone();
        } else {
            break;
        }
    }
    rules
}
