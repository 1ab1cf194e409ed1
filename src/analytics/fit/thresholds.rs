//! Sets the REVIEW and FLAG thresholds from a team's capacity and the precision that it needs.

use super::signal_points::EVEN_ODDS_POINTS;
use crate::analytics::coverage::Observation;
use crate::policy::Thresholds;

const DEFAULT_ALERTS_PER_FRAUD: f64 = 3.0;
const DEFAULT_FLAG_PRECISION: f64 = 0.8;
/// The score of a 2% probability, below which the default capacity is not filled.
const MIN_DEFAULT_REVIEW_SCORE: f64 = 21.0;
const MAX_SCORE: f64 = 100.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Capacity {
    pub alerts_per_day: Option<f64>,
    /// From 0 to 1.
    pub flag_precision: Option<f64>,
}

fn sum_weights(observations: &[Observation], is_counted: fn(&&Observation) -> bool) -> f64 {
    observations.iter().filter(is_counted).map(|observation| observation.weight).sum()
}

/// Yields the observations of each score. They must be sorted by points.
fn iter_score_groups(observations: &[Observation]) -> impl Iterator<Item = &[Observation]> {
    observations.chunk_by(|a, b| a.points.round() == b.points.round())
}

fn get_score_above(group: &[Observation]) -> f64 {
    group[0].points.round() + 1.0
}

/// Returns the lowest score from which `min_precision` holds. By default it is also one at which fraud is the likelier
/// outcome, so that precise high scores do not carry doubtful low ones to FLAG.
fn select_flag_score(observations: &[Observation], review: f64, min_precision: Option<f64>) -> f64 {
    let mut groups = iter_score_groups(observations).take_while(|group| get_score_above(group) > review).peekable();
    let (mut payment_count, mut fraud_count, mut best_surplus) = (0.0, 0.0, 0.0);
    // All scores in this range select the same observations.
    let mut range = (groups.peek().copied().map_or(review, get_score_above), f64::INFINITY);
    while let Some(group) = groups.next() {
        payment_count += sum_weights(group, |_| true);
        fraud_count += sum_weights(group, |observation| observation.is_fraud);
        let surplus = fraud_count - (payment_count - fraud_count);
        let is_precise = fraud_count >= min_precision.unwrap_or(DEFAULT_FLAG_PRECISION) * payment_count;
        if is_precise && (min_precision.is_some() || surplus > best_surplus) {
            (range, best_surplus) =
                ((groups.peek().copied().map_or(review, get_score_above), group[0].points.round()), surplus);
        }
    }
    EVEN_ODDS_POINTS.clamp(range.0, range.1)
}

/// Returns the thresholds, and the points to subtract from every score so that they are at most 100.
pub(super) fn select_thresholds(
    observations: &mut [Observation],
    day_count: f64,
    capacity: Capacity,
) -> (Thresholds, f64) {
    observations.sort_by(|a, b| b.points.total_cmp(&a.points));
    let default_alert_count = DEFAULT_ALERTS_PER_FRAUD * sum_weights(observations, |observation| observation.is_fraud);
    let max_alert_count = capacity.alerts_per_day.map_or(default_alert_count, |daily_count| daily_count * day_count);
    let mut alert_count = sum_weights(observations, |observation| observation.min_recommendation.is_some());
    let first_excess_group = iter_score_groups(observations).find(|group| {
        alert_count += sum_weights(group, |observation| observation.min_recommendation.is_none());
        alert_count > max_alert_count
    });
    let min_review = if capacity.alerts_per_day.is_some() { 1.0 } else { MIN_DEFAULT_REVIEW_SCORE };
    let review = first_excess_group.map_or(min_review, get_score_above).max(min_review);
    let flag = select_flag_score(observations, review, capacity.flag_precision);
    let shift = (flag - MAX_SCORE).clamp(0.0, review - 1.0);
    (Thresholds { review: (review - shift) as u8, flag: (flag - shift).min(MAX_SCORE) as u8 }, shift)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::build_proptest_config(200))]

        #[test]
        fn thresholds_respect_capacity_and_precision(
            rows in prop::collection::vec((40.0..135.0, 0.0..1.0), 1..300),
            (alerts_per_day, precision) in (0.5..100.0, 0.3..1.0),
        ) {
            let build_observation = |&(points, draw): &(f64, f64)| Observation {
                points, is_fraud: draw < points / 135.0, weight: 1.0, base_amount: 1.0, min_recommendation: None,
            };
            let mut observations = Vec::from_iter(rows.iter().map(build_observation));
            let capacity = Capacity { alerts_per_day: Some(alerts_per_day), flag_precision: Some(precision) };
            let (Thresholds { review, flag }, shift) = select_thresholds(&mut observations, 2.0, capacity);
            let select_from = |score: u8| observations.iter().filter(move |row| row.points.round() - shift >= score.into());
            prop_assert!(0 < review && review <= flag && flag <= 100);
            prop_assert!(select_from(review).count() as f64 <= alerts_per_day * 2.0);
            prop_assert!(review == 1 || select_from(review - 1).count() as f64 > alerts_per_day * 2.0);
            let fraud_count = select_from(flag).filter(|row| row.is_fraud).count() as f64;
            prop_assert!(flag == 100 || fraud_count >= precision * select_from(flag).count() as f64);
        }
    }
}
