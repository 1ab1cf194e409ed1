//! The sort key of the console's queue: the recommendation, then the expected loss, then the points, in one number.

use super::case::Recommendation;

/// Exceeds twice the logarithm of any amount, so that recommendations do not overlap.
const RANK_PER_RECOMMENDATION: f64 = 1000.0;
const RANK_PER_POINT: f64 = 1e-9;

/// `loss` is in the policy's base currency.
pub fn compute_loss_rank(recommendation: Recommendation, loss: f64, points: f64) -> f64 {
    f64::from(recommendation as u8) * RANK_PER_RECOMMENDATION + loss.max(0.0).ln_1p() + points * RANK_PER_POINT
}

/// Returns the rank of a group: the recommendation of `max_rank`, with the losses of all `ranks` added up. `ranks`
/// includes `max_rank`.
pub fn sum_loss_ranks(max_rank: f64, ranks: impl Iterator<Item = f64>) -> f64 {
    let get_offset = |rank: f64| (rank / RANK_PER_RECOMMENDATION).round() * RANK_PER_RECOMMENDATION;
    let loss: f64 = ranks.map(|rank| (rank - get_offset(rank)).exp_m1().max(0.0)).sum();
    // Rounding makes the result independent of the order of `ranks`.
    max_rank.max(get_offset(max_rank) + (loss.ln_1p() * 1e6).round() / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn group_ranks_by_total_loss_within_its_highest_recommendation() {
        let ranks = [
            compute_loss_rank(Recommendation::Review, 400.0, 50.0),
            compute_loss_rank(Recommendation::Review, 300.0, 50.0),
            compute_loss_rank(Recommendation::Allow, 300.0, -20.0),
        ];
        let group_rank = sum_loss_ranks(ranks[0], ranks.into_iter());
        assert!(compute_loss_rank(Recommendation::Review, 999.0, 69.0) < group_rank);
        assert!(group_rank < compute_loss_rank(Recommendation::Review, 1001.0, 30.0));
        assert!(
            compute_loss_rank(Recommendation::Review, 1e18, 69.0)
                < compute_loss_rank(Recommendation::Flag, 0.0, -500.0)
        );
    }
}
