//! Fits the bins and points of a policy's signals by logistic regression.

use rayon::prelude::*;

use super::dataset::Row;
use super::logistic::{self, Example, Prior};
use crate::policy::{POINTS_PER_LOGIT, Scale, SignalRule};

/// The score that stands for a probability of 50%.
pub(super) const EVEN_ODDS_POINTS: f64 = 60.0;
const MIN_FRAUDS_PER_BIN: usize = 10;
const MIN_FRAUDS_PER_SIGNAL: f64 = 3.0;
const MIN_SUPPORT_Z_SCORE: f64 = 2.0;
/// A signal that fires on this many payments is fitted even with fewer than `MIN_FRAUDS_PER_SIGNAL` frauds.
const MIN_PAYMENTS_PER_SIGNAL: f64 = 200.0;
const MAX_BINS: usize = 6;
const MAX_INITIAL_BINS: usize = 24;
/// Prior standard deviation, in points, of a signal's total around its value in the current policy.
const PRIOR_STD_DEV_POINTS: f64 = 20.0;

/// A signal's scale as a piecewise-linear function. Segments accumulate from the end with the smaller absolute points.
struct PiecewiseFeature {
    signal_index: usize,
    /// Empty for a signal with fixed points.
    knots: Vec<f64>,
    is_reversed: bool,
}

impl PiecewiseFeature {
    fn segment_count(&self) -> usize {
        self.knots.len().saturating_sub(1).max(1)
    }

    /// Returns the fraction of segment `segment_index` that `input` covers, from 0 to 1.
    fn compute_basis_value(&self, segment_index: usize, input: f64) -> f64 {
        let Some(&[from, to]) = self.knots.get(segment_index..segment_index + 2) else { return 1.0 };
        let fraction = ((input - from) / (to - from)).clamp(0.0, 1.0);
        if self.is_reversed { 1.0 - fraction } else { fraction }
    }

    fn get_baseline_points(&self, signal: &SignalRule) -> f64 {
        let end = if self.is_reversed { self.knots.last() } else { self.knots.first() };
        signal.scale.as_ref().zip(end).map_or(0.0, |(scale, end)| scale.interpolate_points(*end))
    }

    /// The bounds preserve the monotonicity of the policy's scale, so that a riskier input never scores lower.
    fn build_priors(&self, signal: &SignalRule) -> Vec<Prior> {
        let compute_points_delta = |scale: &Scale, pair: &[f64]| {
            (scale.interpolate_points(pair[1]) - scale.interpolate_points(pair[0]))
                * if self.is_reversed { -1.0 } else { 1.0 }
        };
        let means: Vec<f64> = signal.scale.as_ref().map_or(vec![signal.points], |scale| {
            self.knots.windows(2).map(|pair| compute_points_delta(scale, pair)).collect()
        });
        let lower_bound = if means.iter().all(|mean| *mean >= 0.0) { 0.0 } else { -100.0 };
        let upper_bound = if lower_bound < 0.0 && means.iter().all(|mean| *mean <= 0.0) { 0.0 } else { 100.0 };
        let std_dev = PRIOR_STD_DEV_POINTS / (means.len() as f64).sqrt().min(2.0) / POINTS_PER_LOGIT;
        let build_prior = |mean: &f64| Prior {
            mean: mean / POINTS_PER_LOGIT,
            std_dev,
            lower_bound: f64::min(lower_bound, *mean) / POINTS_PER_LOGIT,
            upper_bound: f64::max(upper_bound, *mean) / POINTS_PER_LOGIT,
        };
        means.iter().map(build_prior).collect()
    }

    fn compute_points_at(&self, input: f64, signal: &SignalRule, weights: &[f64]) -> f64 {
        self.get_baseline_points(signal)
            + POINTS_PER_LOGIT
                * weights
                    .iter()
                    .enumerate()
                    .map(|(segment_index, weight)| weight * self.compute_basis_value(segment_index, input))
                    .sum::<f64>()
    }

    /// Removes the knot with the smallest interpolation error until at most `MAX_BINS` bins remain and removing any
    /// other knot would change the points by 1 or more.
    fn prune_knots(&mut self, signal: &SignalRule, weights: &[f64]) {
        let mut vertices: Vec<(f64, f64)> =
            self.knots.iter().map(|knot| (*knot, self.compute_points_at(*knot, signal, weights))).collect();
        while vertices.len() > 2 {
            let compute_removal_error = |index: usize| {
                let neighbours: Vec<(f64, f64)> = [index.checked_sub(1), Some(index + 1)]
                    .into_iter()
                    .flatten()
                    .filter_map(|other| vertices.get(other).copied())
                    .collect();
                (Scale(neighbours).interpolate_points(vertices[index].0) - vertices[index].1).abs()
            };
            let baseline_index = if self.is_reversed { vertices.len() - 1 } else { 0 };
            let best_candidate = (0..vertices.len())
                .filter(|index| *index != baseline_index)
                .map(|index| (compute_removal_error(index), index))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            match best_candidate.filter(|(removal_error, _)| *removal_error < 1.0 || vertices.len() > MAX_BINS + 1) {
                Some((_, index)) => vertices.remove(index),
                None => break,
            };
        }
        self.knots = vertices.into_iter().map(|(knot, _)| knot).collect();
    }
}

fn round_to_three_significant_digits(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

/// True if the data says enough about `signal` to fit it. A built-in signal that adds points must also fire on more
/// frauds than chance would, since it would otherwise keep points that only the prior gives it.
fn has_support(signal_index: usize, signal: &SignalRule, is_built_in: bool, rows: &[Row]) -> bool {
    let has_points =
        |row: &&Row| get_input(row, signal_index).is_some_and(|input| signal.convert_input_to_points(input) != 0.0);
    let sum_weights =
        |(total, fraud): (f64, f64), row: &Row| (total + row.weight, fraud + row.weight * f64::from(row.is_fraud));
    let (payment_count, fraud_count) = rows.iter().fold((0.0, 0.0), sum_weights);
    let (fired_count, fired_fraud_count) = rows.iter().filter(has_points).fold((0.0, 0.0), sum_weights);
    let expected_count = fired_count * fraud_count / payment_count;
    match is_built_in && signal.can_raise_score() {
        true => {
            fired_fraud_count >= MIN_FRAUDS_PER_SIGNAL.max(expected_count + MIN_SUPPORT_Z_SCORE * expected_count.sqrt())
        }
        false => fired_fraud_count >= MIN_FRAUDS_PER_SIGNAL || fired_count >= MIN_PAYMENTS_PER_SIGNAL,
    }
}

fn get_input(row: &Row, signal_index: usize) -> Option<f64> {
    row.signal_inputs.iter().find(|(index, _)| usize::from(*index) == signal_index).map(|(_, input)| f64::from(*input))
}

fn build_initial_feature(signal_index: usize, signal: &SignalRule, rows: &[Row]) -> PiecewiseFeature {
    let has_baseline_at_end =
        |scale: &Scale| scale.0.last().zip(scale.0.first()).is_some_and(|(last, first)| last.1.abs() < first.1.abs());
    let is_reversed = signal.scale.as_ref().is_some_and(has_baseline_at_end);
    let inputs = rows.iter().filter_map(|row| Some((get_input(row, signal_index)?, row.is_fraud)));
    // Fraud inputs above the largest genuine input suggest a hard limit, so add knots on both sides of it.
    let max_genuine_input =
        inputs.clone().filter(|(_, is_fraud)| !is_fraud).map(|(input, _)| input).fold(f64::NEG_INFINITY, f64::max);
    let mut fraud_inputs: Vec<f64> = inputs.filter(|(_, is_fraud)| *is_fraud).map(|(input, _)| input).collect();
    fraud_inputs.sort_by(f64::total_cmp);
    let bin_count = (fraud_inputs.len() / MIN_FRAUDS_PER_BIN).min(MAX_INITIAL_BINS);
    let quantiles = (1..=bin_count)
        .map(|bin| round_to_three_significant_digits(fraud_inputs[fraud_inputs.len() * bin / (bin_count + 1)]));
    let inputs_above_genuine = &fraud_inputs[fraud_inputs.partition_point(|input| *input <= max_genuine_input)..];
    let has_limit = inputs_above_genuine.len() >= MIN_FRAUDS_PER_BIN && max_genuine_input.is_finite();
    let limit_knots = inputs_above_genuine.first().filter(|_| has_limit).into_iter().flat_map(|first| {
        [
            round_to_three_significant_digits(max_genuine_input - max_genuine_input.abs() / 100.0),
            round_to_three_significant_digits(*first),
        ]
    });
    let learned_knots = quantiles.chain(limit_knots);
    let mut knots: Vec<f64> = signal
        .scale
        .iter()
        .flat_map(|scale| scale.0.iter().map(|(knot, _)| *knot).chain(learned_knots.clone()))
        .collect();
    // The signal's text is true only where its scale gives points, so the range without points is not fitted.
    let zero_knot = signal.scale.as_ref().and_then(|scale| if is_reversed { scale.0.last() } else { scale.0.first() });
    if let Some(&(limit, _)) = zero_knot.filter(|(_, points)| *points == 0.0) {
        knots.retain(|knot| if is_reversed { *knot <= limit } else { *knot >= limit });
    }
    knots.sort_by(f64::total_cmp);
    knots.dedup();
    PiecewiseFeature { signal_index, knots, is_reversed }
}

/// Returns the segment weights of each of `piecewise_features`.
fn solve_weights(signals: &[SignalRule], piecewise_features: &[PiecewiseFeature], rows: &[Row]) -> Vec<Vec<f64>> {
    let mut priors = vec![Prior { mean: 0.0, std_dev: 10.0, lower_bound: -100.0, upper_bound: 100.0 }];
    let mut feature_offsets = vec![None; signals.len()];
    for feature in piecewise_features {
        feature_offsets[feature.signal_index] = Some((feature, priors.len()));
        priors.extend(feature.build_priors(&signals[feature.signal_index]));
    }
    let build_example = |row: &Row| {
        let (mut features, mut points) = (vec![(0, 1.0)], -EVEN_ODDS_POINTS);
        for &(signal_index, input) in &row.signal_inputs {
            let (signal, input) = (&signals[usize::from(signal_index)], f64::from(input));
            let Some((feature, first_weight_index)) = feature_offsets[usize::from(signal_index)] else { continue };
            points += feature.get_baseline_points(signal);
            let fractions = (0..feature.segment_count()).map(|segment_index| {
                ((first_weight_index + segment_index) as u16, feature.compute_basis_value(segment_index, input) as f32)
            });
            features.extend(fractions.filter(|(_, fraction)| *fraction > 0.0));
        }
        Example { features, offset: points / POINTS_PER_LOGIT, is_fraud: row.is_fraud, weight: row.weight }
    };
    let weights = logistic::fit_weights(&rows.par_iter().map(build_example).collect::<Vec<_>>(), &priors);
    let mut remaining_weights = &weights[1..];
    piecewise_features
        .iter()
        .map(|feature| remaining_weights.split_off(..feature.segment_count()).unwrap_or_default().to_vec())
        .collect()
}

pub(super) fn round_points(points: f64) -> f64 {
    (points * 10.0).round() / 10.0 + 0.0
}

/// Fits `signals` in place, and returns for each whether it was fitted.
pub(super) fn fit_signal_points(
    signals: &mut [SignalRule],
    rows: &[Row],
    is_built_in: impl Fn(&SignalRule) -> bool,
) -> Vec<bool> {
    let mut piecewise_features: Vec<PiecewiseFeature> = (signals.iter().enumerate())
        .filter(|(_, signal)| signal.recommend.is_none() && !signal.is_warning_only())
        .filter(|(signal_index, signal)| has_support(*signal_index, signal, is_built_in(signal), rows))
        .map(|(signal_index, signal)| build_initial_feature(signal_index, signal, rows))
        .collect();
    let initial_weights = solve_weights(signals, &piecewise_features, rows);
    for (feature, weights) in piecewise_features.iter_mut().zip(&initial_weights) {
        feature.prune_knots(&signals[feature.signal_index], weights);
    }
    let mut is_fitted = vec![false; signals.len()];
    for (feature, weights) in piecewise_features.iter().zip(solve_weights(signals, &piecewise_features, rows)) {
        let signal = &mut signals[feature.signal_index];
        let knots = Vec::from_iter(
            feature.knots.iter().map(|knot| (*knot, feature.compute_points_at(*knot, signal, &weights))),
        );
        match &mut signal.scale {
            Some(scale) => scale.0 = knots,
            None => signal.points = weights[0] * POINTS_PER_LOGIT,
        }
        is_fitted[feature.signal_index] = true;
    }
    is_fitted
}
