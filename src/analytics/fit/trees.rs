//! Finds the best tree of depth two on the gradient histogram of one column or of a pair.

use std::ops::{Add, AddAssign, Sub};

use super::binning::Shape;

/// The L2 penalty on the value of a leaf.
const L2_PENALTY: f64 = 5.0;
/// The gain that sorting one more level gives by chance: 2/π.
const CHANCE_GAIN_PER_LEVEL: f64 = std::f64::consts::FRAC_2_PI;

/// A set of bins, one bit each.
pub type BinSet = u64;

/// Sums of the residuals and of their variances.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums {
    pub residual: f64,
    pub variance: f64,
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { residual: self.residual + other.residual, variance: self.variance + other.variance }
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { residual: self.residual - other.residual, variance: self.variance - other.variance }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sums {
    /// Returns the sums of one row that stands for `weight` payments.
    pub fn from_prediction(log_odds: f64, is_fraud: bool, weight: f64) -> Self {
        let probability = 1.0 / (1.0 + (-log_odds).exp());
        Self {
            residual: weight * (f64::from(is_fraud) - probability),
            variance: weight * probability * (1.0 - probability),
        }
    }

    /// The Newton step in log-odds.
    pub fn compute_step(self) -> f64 {
        self.residual / (self.variance + L2_PENALTY)
    }

    /// Twice the log-likelihood that the step gains: a chi-square statistic.
    fn compute_gain(self) -> f64 {
        self.residual * self.compute_step()
    }
}

pub fn contains_bin(bins: BinSet, bin: usize) -> bool {
    bins >> bin & 1 == 1
}

fn sum_bins(histogram: &[Sums], bins: BinSet) -> Sums {
    let selected = histogram.iter().enumerate().filter(|(bin, _)| contains_bin(bins, *bin));
    selected.fold(Sums::default(), |total, (_, sums)| total + *sums)
}

/// Calls `visit` with each order of the bins whose prefixes are candidate splits. Returns the gain that is expected by
/// chance. A monotonic shape is ordered by rising risk. The last bin of `histogram` is that of unknown values.
fn for_each_order(histogram: &[Sums], shape: Shape, mut visit: impl FnMut(&[u8])) -> f64 {
    let (mut buffer, bin_count) = (std::array::from_fn::<u8, 64, _>(|bin| bin as u8), histogram.len());
    let order = &mut buffer[..bin_count];
    match shape {
        Shape::Ordered if histogram[bin_count - 1].variance > 0.0 => {
            visit(order);
            order.rotate_right(1);
        }
        Shape::Ordered => {}
        Shape::Increasing => order.rotate_right(1),
        Shape::Decreasing => order.reverse(),
        Shape::Categorical => {
            let mut steps = [0.0; 64];
            steps.iter_mut().zip(histogram).for_each(|(step, sums)| *step = sums.compute_step());
            order.sort_unstable_by(|a, b| steps[usize::from(*a)].total_cmp(&steps[usize::from(*b)]));
            visit(order);
            let level_weights = histogram.iter().map(|sums| sums.variance / (sums.variance + L2_PENALTY));
            return CHANCE_GAIN_PER_LEVEL * (level_weights.sum::<f64>() - 2.0).max(0.0);
        }
    }
    visit(order);
    0.0
}

pub fn is_monotonic(shape: Shape) -> bool {
    matches!(shape, Shape::Increasing | Shape::Decreasing)
}

/// Returns the gain of the best split of `histogram` into two leaves, and the bins of one leaf. Without a useful split
/// the set is empty.
fn find_split(histogram: &[Sums], shape: Shape) -> (f64, BinSet) {
    let total = sum_bins(histogram, BinSet::MAX);
    let mut best = (total.compute_gain(), 0);
    let chance_gain = for_each_order(histogram, shape, |order| {
        let (mut left, mut left_bins) = (Sums::default(), 0);
        for bin in &order[..order.len() - 1] {
            left_bins |= 1 << bin;
            if histogram[usize::from(*bin)].variance <= 0.0 {
                continue;
            }
            left += histogram[usize::from(*bin)];
            let right = total - left;
            let (left_step, right_step) = (left.compute_step(), right.compute_step());
            let gain = left.residual * left_step + right.residual * right_step;
            if gain > best.0 && right.variance > 1e-9 && (left_step < right_step || !is_monotonic(shape)) {
                best = (gain, left_bins);
            }
        }
    });
    if best.0 - chance_gain > total.compute_gain() { (best.0 - chance_gain, best.1) } else { (total.compute_gain(), 0) }
}

/// A rectangle of a table's cells.
#[derive(Debug, Clone, Copy)]
pub struct Leaf {
    pub bins: [BinSet; 2],
    pub sums: Sums,
}

#[derive(Debug, Clone, Default)]
pub struct Tree {
    pub gain: f64,
    pub leaves: Vec<Leaf>,
}

pub fn grow_single_tree(histogram: &[Sums], shape: Shape) -> Tree {
    let (root_gain, root_bins) = find_split(histogram, shape);
    let mut tree = Tree { gain: root_gain - sum_bins(histogram, BinSet::MAX).compute_gain(), leaves: Vec::new() };
    for side in [root_bins, !root_bins] {
        let mut child_bins = 0;
        if !is_monotonic(shape) {
            let mask_bin = |(bin, sums): (usize, &Sums)| if contains_bin(side, bin) { *sums } else { Sums::default() };
            let (gain, bins) = find_split(&Vec::from_iter(histogram.iter().enumerate().map(mask_bin)), shape);
            (tree.gain, child_bins) = (tree.gain + gain - sum_bins(histogram, side).compute_gain(), bins);
        }
        let build_leaf = |bins| Leaf { bins: [bins, BinSet::MAX], sums: sum_bins(histogram, bins) };
        tree.leaves.extend([side & child_bins, side & !child_bins].map(build_leaf));
    }
    tree
}

/// Splits the rows of `histogram`, which are `width` long, and then each side's columns.
fn grow_row_first_tree(histogram: &[Sums], width: usize, [row_shape, column_shape]: [Shape; 2]) -> Tree {
    let sum_rows = |rows: BinSet| {
        let mut totals = vec![Sums::default(); width];
        for (_, row) in histogram.chunks(width).enumerate().filter(|(bin, _)| contains_bin(rows, *bin)) {
            totals.iter_mut().zip(row).for_each(|(total, sums)| *total += *sums);
        }
        totals
    };
    let row_totals = Vec::from_iter(histogram.chunks(width).map(|row| sum_bins(row, BinSet::MAX)));
    let (column_totals, mut best) = (sum_rows(BinSet::MAX), (0.0, 0, [0; 2]));
    let chance_gain = for_each_order(&row_totals, row_shape, |order| {
        let (mut left, mut right, mut left_rows) = (vec![Sums::default(); width], column_totals.clone(), 0);
        for bin in order[..order.len() - 1].iter().map(|bin| usize::from(*bin)) {
            left_rows |= 1 << bin;
            if row_totals[bin].variance <= 0.0 {
                continue;
            }
            for ((left, right), sums) in left.iter_mut().zip(&mut right).zip(&histogram[bin * width..]) {
                (*left, *right) = (*left + *sums, *right - *sums);
            }
            let (left_split, right_split) = (find_split(&left, column_shape), find_split(&right, column_shape));
            if left_split.0 + right_split.0 > best.0 {
                best = (left_split.0 + right_split.0, left_rows, [left_split.1, right_split.1]);
            }
        }
    });
    let (gain, left_rows, splits) = best;
    let build_leaves = |(rows, columns): (BinSet, BinSet)| {
        let totals = sum_rows(rows);
        [columns, !columns].map(|columns| Leaf { bins: [rows, columns], sums: sum_bins(&totals, columns) })
    };
    let leaves = [left_rows, !left_rows].into_iter().zip(splits).flat_map(build_leaves).collect();
    Tree { gain: gain - chance_gain - sum_bins(&row_totals, BinSet::MAX).compute_gain(), leaves }
}

/// A monotonic column is split only below the root, where its constraint suffices.
pub fn grow_pair_tree(histogram: &[Sums], width: usize, shapes: [Shape; 2]) -> Tree {
    let mut best = Tree::default();
    if !is_monotonic(shapes[0]) {
        best = grow_row_first_tree(histogram, width, shapes);
    }
    if !is_monotonic(shapes[1]) {
        let transposed =
            Vec::from_iter((0..width).flat_map(|column| histogram[column..].iter().step_by(width).copied()));
        let mut tree = grow_row_first_tree(&transposed, histogram.len() / width, [shapes[1], shapes[0]]);
        tree.leaves.iter_mut().for_each(|leaf| leaf.bins.reverse());
        best = if tree.gain > best.gain { tree } else { best };
    }
    best
}
