//! Estimates the money that a case is likely to lose, which orders the console's queue.

use super::rules::Rules;
use crate::domain::case::{Assessment, Recommendation};
use crate::domain::evidence::Evidence;
use crate::domain::loss_rank::compute_loss_rank;
use crate::domain::money::{Amount, Money};

/// The points for one unit of log-odds.
pub const POINTS_PER_LOGIT: f64 = 10.0;

impl Rules {
    /// Returns the amount times the probability of fraud, whose odds are even at the FLAG threshold. An unknown amount
    /// is taken to be the usual one, and a declined or cancelled payment loses nothing.
    pub fn estimate_loss(&self, evidence: &Evidence, assessment: &Assessment) -> Option<Money> {
        // A rule or missing evidence can set the recommendation without any points.
        let points = match assessment.recommendation {
            Recommendation::Flag => assessment.rank.max(self.thresholds.flag.into()),
            Recommendation::Review => assessment.rank.max(self.thresholds.review.into()),
            Recommendation::Allow => assessment.rank,
        };
        let log_odds = (points - f64::from(self.thresholds.flag)) / POINTS_PER_LOGIT;
        let probability = match evidence.case.details.is_void() {
            true => 0.0,
            false if evidence.adverse_records.is_known_fraud => 1.0,
            false => 1.0 / (1.0 + (-log_odds).exp()),
        };
        let amount = evidence.case.amount.or(evidence.get_usual_amount())?;
        let loss = Amount::from_units((amount.units() as f64 * probability).round() as i64);
        Some(Money::new(loss, evidence.case.details.currency))
    }

    /// Orders cases by recommendation, then by expected loss, then by points.
    pub fn compute_loss_rank(&self, evidence: &Evidence, assessment: &Assessment) -> f64 {
        let loss = self.estimate_loss(evidence, assessment).map_or(0.0, |money| self.rates.to_base_currency(money));
        compute_loss_rank(assessment.recommendation, loss, assessment.rank)
    }
}
