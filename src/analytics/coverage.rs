//! How many alerts a policy's thresholds raise, and how much fraud falls below them.

use crate::domain::case::Recommendation;
use crate::policy::{Rules, round_to_score};

/// A scored payment that has an outcome.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub points: f64,
    /// The highest `recommend` of the signals that fired, unless `points` already reflects it.
    pub min_recommendation: Option<Recommendation>,
    pub is_fraud: bool,
    /// The number of payments that this one stands for.
    pub weight: f64,
    pub base_amount: f64,
}

/// The payments at or above the threshold of one recommendation.
#[derive(Debug, Clone, PartialEq)]
pub struct Coverage {
    pub recommendation: Recommendation,
    pub threshold: u8,
    pub alerts_per_day: f64,
    /// `None` if there are no such payments.
    pub precision: Option<f64>,
    /// The frauds below the threshold, their share of all frauds, and their share of the fraud value.
    pub missed_count: f64,
    pub missed_share: f64,
    pub missed_value_share: f64,
}

/// Returns the coverage of FLAG and of REVIEW.
pub(super) fn compute_coverage(rules: &Rules, observations: &[Observation], day_count: f64) -> [Coverage; 2] {
    [(Recommendation::Flag, rules.thresholds.flag), (Recommendation::Review, rules.thresholds.review)].map(
        |(recommendation, threshold)| {
            // Indexed by whether the payment reaches the threshold.
            let (mut payment_counts, mut fraud_counts, mut fraud_values) = ([0.0; 2], [0.0; 2], [0.0; 2]);
            for observation in observations {
                let floor = observation.min_recommendation.map_or(0.0, |minimum| rules.get_threshold(minimum));
                let side = usize::from(round_to_score(observation.points.max(floor)) >= threshold);
                let fraud_weight = observation.weight * f64::from(observation.is_fraud);
                payment_counts[side] += observation.weight;
                fraud_counts[side] += fraud_weight;
                fraud_values[side] += fraud_weight * observation.base_amount;
            }
            let compute_missed_share = |[below, above]: [f64; 2]| below / f64::max(below + above, f64::MIN_POSITIVE);
            Coverage {
                recommendation,
                threshold,
                alerts_per_day: payment_counts[1] / day_count,
                precision: (payment_counts[1] > 0.0).then(|| fraud_counts[1] / payment_counts[1]),
                missed_count: fraud_counts[0],
                missed_share: compute_missed_share(fraud_counts),
                missed_value_share: compute_missed_share(fraud_values),
            }
        },
    )
}
