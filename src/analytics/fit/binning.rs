//! Divides the values of a fact into at most 64 bins, at round numbers.

use crate::domain::round_numbers::find_roundest_number;

/// The cuts that are taken from the quantiles of all payments, and again from those of the frauds.
const QUANTILE_COUNT: usize = 16;
const MAX_QUANTILE_SAMPLE: usize = 8192;
/// With a bin for the other levels and one for unknown, a set of bins fits a `u64`.
const MAX_LEVELS: usize = 62;
/// A rarer level shares a bin with the others.
const MIN_LEVEL_ROWS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Ordered,
    /// A higher value never scores lower, and an unknown one scores as the lowest.
    Increasing,
    /// A higher value never scores higher, and an unknown one scores as the highest.
    Decreasing,
    /// The values are the numbers of levels.
    Categorical,
}

pub struct BinnedColumn {
    pub shape: Shape,
    /// The lower bound of each bin after the first or, if categorical, the level of each bin before the other levels'.
    pub edges: Vec<f64>,
    /// The bin of each row.
    pub bins: Vec<u8>,
}

fn sort_sample(values: impl Iterator<Item = f32>, step: usize) -> Vec<f32> {
    let mut sample = Vec::from_iter(values.filter(|value| value.is_finite()).step_by(step));
    sample.sort_unstable_by(f32::total_cmp);
    sample
}

fn select_cuts(values: &[f32], fraud_rows: &[u32], is_integer: bool) -> Vec<f64> {
    let frauds =
        sort_sample(fraud_rows.iter().map(|row| values[*row as usize]), fraud_rows.len() / MAX_QUANTILE_SAMPLE + 1);
    let all = sort_sample(values.iter().copied(), values.len() / MAX_QUANTILE_SAMPLE + 1);
    let mut distinct = sort_sample(all.iter().chain(&frauds).copied(), 1);
    distinct.dedup();
    // Returns a cut near the range of values, with at least one distinct value on each side.
    let cut_between = |low: f32, high: f32| {
        let below_high = distinct[distinct.partition_point(|value| *value < high).checked_sub(1)?];
        let cut = find_roundest_number(low.min(below_high).into(), high.into());
        Some(if is_integer { cut.ceil() } else { cut })
    };
    let mut cuts = Vec::new();
    if distinct.len() <= QUANTILE_COUNT * 2 {
        cuts.extend(distinct.iter().filter_map(|value| cut_between(*value, *value)));
    } else {
        for sample in [&all, &frauds].into_iter().filter(|sample| !sample.is_empty()) {
            let get_quantile = |share: f64| sample[(share * sample.len() as f64) as usize];
            let inner_shares = (1..QUANTILE_COUNT).map(|index| index as f64 / QUANTILE_COUNT as f64);
            for share in inner_shares.chain([0.02, 0.98]) {
                let (low, high) = (get_quantile(share - 0.012), get_quantile(share + 0.012));
                cuts.extend(cut_between(low, high));
                // A value that many payments share, such as 0, gets a bin of its own.
                let next_value = distinct.get(distinct.partition_point(|value| *value <= high));
                cuts.extend(next_value.filter(|_| low == high).and_then(|next| cut_between(high, *next)));
            }
        }
    }
    cuts.sort_unstable_by(f64::total_cmp);
    cuts.dedup();
    let step = cuts.len().div_ceil(MAX_LEVELS).max(1);
    cuts.into_iter().step_by(step).collect()
}

/// Returns the levels with the largest share of the payments or of the frauds.
fn select_levels(values: &[f32], fraud_rows: &[u32], can_name_level: impl Fn(usize) -> bool) -> Vec<f64> {
    let level_count = values.iter().fold(0, |count, value| count.max((*value + 1.0) as usize));
    let mut counts = vec![(0, 0); level_count];
    values.iter().filter(|value| !value.is_nan()).for_each(|value| counts[*value as usize].0 += 1);
    let fraud_values = fraud_rows.iter().map(|row| values[*row as usize]);
    fraud_values.filter(|value| !value.is_nan()).for_each(|value| counts[value as usize].1 += 1);
    let mut levels =
        Vec::from_iter((0..level_count).filter(|level| counts[*level].0 >= MIN_LEVEL_ROWS && can_name_level(*level)));
    levels
        .sort_by_key(|level| std::cmp::Reverse(counts[*level].0 * fraud_rows.len() + counts[*level].1 * values.len()));
    levels.truncate(MAX_LEVELS);
    levels.sort_unstable();
    levels.into_iter().map(|level| level as f64).collect()
}

impl BinnedColumn {
    /// An unknown value is NaN. A level that `can_name_level` rejects shares the bin of the rare ones.
    pub fn new(values: &[f32], shape: Shape, fraud_rows: &[u32], can_name_level: impl Fn(usize) -> bool) -> Self {
        let edges = match shape {
            Shape::Categorical => select_levels(values, fraud_rows, can_name_level),
            _ => select_cuts(values, fraud_rows, values.iter().all(|value| value.is_nan() || value.fract() == 0.0)),
        };
        let bounds = Vec::from_iter(edges.iter().map(|edge| *edge as f32));
        let find_bin = |value: &f32| match shape {
            _ if value.is_nan() => bounds.len() + 1,
            Shape::Categorical => bounds.binary_search_by(|level| level.total_cmp(value)).unwrap_or(bounds.len()),
            _ => bounds.iter().map(|bound| u32::from(bound <= value)).sum::<u32>() as usize,
        };
        Self { shape, bins: values.iter().map(|value| find_bin(value) as u8).collect(), edges }
    }

    pub fn get_unknown_bin(&self) -> usize {
        self.edges.len() + 1
    }

    pub fn count_bins(&self) -> usize {
        self.edges.len() + 2
    }

    pub fn is_constant(&self) -> bool {
        self.bins.iter().all(|bin| *bin == self.bins[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separates_a_rare_range_of_frauds_and_a_shared_zero() {
        let values = Vec::from_iter((0..20_000).map(|row| if row % 2 == 0 { 0.0 } else { row as f32 }));
        let column = BinnedColumn::new(&values, Shape::Ordered, &Vec::from_iter((19_901..20_000).step_by(2)), |_| true);
        assert!(column.count_bins() <= 64 && column.bins[0] < column.bins[9]);
        assert!(column.bins[19_851] < column.bins[19_921], "{:?}", column.edges);
    }
}
