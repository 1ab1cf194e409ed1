//! The samples of amounts that a connection keeps from one transaction to the next.

use std::sync::Arc;

use foldhash::HashMap;

use crate::domain::distribution::AmountDistribution;
use crate::domain::money::Currency;
use crate::domain::time::{Time, TimeDelta};

pub(super) const MICROS_PER_DAY: i64 = TimeDelta::days(1).as_micros();

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct DayKey {
    pub currency: Option<Currency>,
    pub is_inbound: bool,
    /// Days since 1970, in UTC.
    pub day: i64,
}

impl DayKey {
    pub fn new(currency: Option<Currency>, is_inbound: bool, at: Time) -> Self {
        Self { currency, is_inbound, day: at.as_micros().div_euclid(MICROS_PER_DAY) }
    }

    pub fn get_currency_code(&self) -> &str {
        self.currency.as_ref().map_or("", Currency::as_str)
    }
}

/// The reference sample for the payments of one day.
pub(super) struct Sample {
    pub earlier_days: AmountDistribution,
    /// The times of the day's first payments, ascending. Empty if `earlier_days` has `MAX_EARLIEST_PAYMENTS` or more.
    pub milliseconds: Vec<u32>,
    pub bins: Vec<u16>,
}

/// The samples that a connection has read, which are valid while `Setting::PastAmountsVersion` equals `version`.
#[derive(Default)]
pub(super) struct SampleCache {
    pub version: Option<String>,
    pub samples: HashMap<DayKey, Arc<Sample>>,
}
