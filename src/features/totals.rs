//! Sums over payments. They are integers, so that the difference of two running totals is exact, and a feature does not
//! depend on where a cached range begins.

use std::ops::{Add, Sub};

use crate::domain::money::Amount;

/// The fixed-point scale of a logarithm.
const LOG_SCALE: f64 = 1024.0;
/// Added to the variance of the logarithms, so that constant amounts do not give an infinite deviation.
const MIN_LOG_VARIANCE: f64 = 0.01;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Totals {
    pub payment_count: u32,
    /// The payments that are in the sums.
    amount_count: u32,
    unit_sum: i128,
    log_sum: i64,
    squared_log_sum: i64,
}

fn compute_log(amount: f64) -> f64 {
    (amount.max(0.0) + 1.0).ln()
}

impl Totals {
    /// `amount` is `None` if no money moved or there is no exchange rate.
    pub fn from_payment(amount: Option<f64>) -> Self {
        let Some(amount) = amount else { return Self { payment_count: 1, ..Self::default() } };
        let (log, unit_sum) =
            ((compute_log(amount) * LOG_SCALE + 0.5) as i64, Amount::from_f64_rounded(amount).units().into());
        Self { payment_count: 1, amount_count: 1, unit_sum, log_sum: log, squared_log_sum: log * log }
    }

    pub fn get_sum(self) -> f64 {
        self.unit_sum as f64 * Amount::from_units(1).to_f64()
    }

    pub fn compute_mean(self) -> Option<f64> {
        (self.amount_count > 0).then(|| self.get_sum() / f64::from(self.amount_count))
    }

    /// Returns the z-score of the logarithm of `amount`.
    pub fn compute_log_deviation(self, amount: f64) -> Option<f64> {
        let count = f64::from(Some(self.amount_count).filter(|count| *count > 0)?);
        let mean = self.log_sum as f64 / LOG_SCALE / count;
        let variance = self.squared_log_sum as f64 / LOG_SCALE.powi(2) / count - mean.powi(2);
        Some((compute_log(amount) - mean) / (variance.max(0.0) + MIN_LOG_VARIANCE).sqrt())
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            payment_count: self.payment_count + other.payment_count,
            amount_count: self.amount_count + other.amount_count,
            unit_sum: self.unit_sum + other.unit_sum,
            log_sum: self.log_sum + other.log_sum,
            squared_log_sum: self.squared_log_sum + other.squared_log_sum,
        }
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            payment_count: self.payment_count - other.payment_count,
            amount_count: self.amount_count - other.amount_count,
            unit_sum: self.unit_sum - other.unit_sum,
            log_sum: self.log_sum - other.log_sum,
            squared_log_sum: self.squared_log_sum - other.squared_log_sum,
        }
    }
}
