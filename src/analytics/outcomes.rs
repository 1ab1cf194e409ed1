//! Counts the payments and their outcomes over time, and selects the periods to fit and to test on.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use crate::domain::ids::CustomerId;
use crate::domain::money::Currency;
use crate::domain::text::format_count;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, LabelSource, PaymentSummary, get_effective_label};
use crate::storage::Storage;

/// The least number of frauds, and of genuine payments, that can be fitted on.
const MIN_FRAUDS: u64 = 10;
const MIN_HELD_OUT_FRAUDS: u64 = 3;
/// A day is complete once it is older than the report delay of this share of the frauds.
const REPORTED_SHARE: f64 = 0.8;
const HELD_OUT_SHARE: f64 = 0.25;
/// The first payments of a database have no history, unlike those that a policy will score.
const MAX_WARM_UP: TimeDelta = TimeDelta::days(30);
/// A shorter period is split at an hour, and a longer one at a day.
const MIN_DAILY_SPLIT_DURATION: TimeDelta = TimeDelta::days(14);
const HOUR: TimeDelta = TimeDelta::hours(1);
const DAY: TimeDelta = TimeDelta::days(1);
const TIME_RESOLUTION: TimeDelta = TimeDelta::from_micros(1);

fn round_down(at: Time, unit: TimeDelta) -> Time {
    Time::from_micros(at.as_micros() - at.as_micros().rem_euclid(unit.as_micros()))
}

/// Returns whether the payment was fraud, or `None` if unknown. Many teams receive only fraud labels, so an unlabelled
/// payment older than `label_delay` counts as genuine.
pub(super) fn get_final_label(entry: &PaymentSummary, now: Time, label_delay: TimeDelta) -> Option<bool> {
    entry.is_fraud(Time::FAR_FUTURE).or((entry.at + label_delay <= now).then_some(false))
}

/// Returns the currency with the highest count.
pub(super) fn select_main_currency(counts: BTreeMap<Option<Currency>, u64>) -> Option<Currency> {
    counts.into_iter().max_by_key(|(_, count)| *count).and_then(|(currency, _)| currency)
}

/// Inclusive at both ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Period(pub Time, pub Time);

impl Period {
    pub const ALL: Self = Self(Time::from_micros(-Time::FAR_FUTURE.as_micros()), Time::FAR_FUTURE);

    pub fn to_range(self) -> (Time, Time) {
        (self.0, self.1)
    }

    /// Returns the whole UTC days that include `first` and `last`.
    pub fn from_days(first: Time, last: Time) -> Self {
        Self(round_down(first, DAY), round_down(last, DAY) + DAY - TIME_RESOLUTION)
    }

    pub fn count_days(self) -> f64 {
        (self.1 + TIME_RESOLUTION - self.0).as_days()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = if *self == Self::from_days(self.0, self.1) { "%Y-%m-%d" } else { "%Y-%m-%d %H:%M" };
        write!(f, "{} to {}", self.0.format(&TimeZone::UTC, pattern), self.1.format(&TimeZone::UTC, pattern))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct OutcomeCounts {
    pub fraud_count: u64,
    pub genuine_count: u64,
    pub unlabelled_count: u64,
}

impl OutcomeCounts {
    pub fn count_labelled(self) -> u64 {
        self.fraud_count + self.genuine_count
    }

    pub fn is_sufficient(self) -> bool {
        self.fraud_count.min(self.genuine_count) >= MIN_FRAUDS
    }
}

pub struct Split {
    pub fitted: Period,
    /// `None` if there are too few frauds to hold any out.
    pub held_out: Option<Period>,
}

pub(super) struct OutcomeHistory {
    counts_by_hour: BTreeMap<Time, OutcomeCounts>,
    /// The currency of the most payments.
    pub main_currency: Option<Currency>,
    pub label_delay: TimeDelta,
    pub fraud_customers: Vec<CustomerId>,
    /// If frauds have report dates, the time up to which most payments' frauds have been reported.
    reported_until: Option<Time>,
}

/// `reports` has the time of each dated fraud's payment and that of its report.
fn estimate_reported_until(mut reports: Vec<(Time, Time)>, now: Time) -> Option<Time> {
    let latest_report_at = reports.iter().map(|(_, reported_at)| *reported_at).max()?.min(now);
    reports.sort_unstable_by_key(|(paid_at, reported_at)| *reported_at - *paid_at);
    let (paid_at, reported_at) = reports[(reports.len() as f64 * REPORTED_SHARE) as usize];
    (reports.len() as u64 >= MIN_FRAUDS).then(|| latest_report_at - (reported_at - paid_at))
}

impl OutcomeHistory {
    pub fn load(storage: &Storage, Period(from, to): Period) -> Result<Self> {
        let (mut counts_by_hour, mut currency_counts) = (foldhash::HashMap::default(), BTreeMap::new());
        let (now, mut fraud_customers, mut reports) = (storage.now(), Vec::new(), Vec::new());
        let label_delay = storage.read(|db| {
            let label_delay = db.settings().get_label_delay()?;
            for customer in db.timelines().list_customers_with_timeline()? {
                let entries =
                    db.timelines().get_recorded_entries(&Entity::from_customer(&customer), from, to, usize::MAX)?;
                for payment in entries.decode::<PaymentSummary>()?.iter().filter(|entry| !entry.is_label_only) {
                    let counts: &mut OutcomeCounts = counts_by_hour.entry(round_down(payment.at, HOUR)).or_default();
                    *match get_final_label(payment, now, label_delay) {
                        Some(true) => &mut counts.fraud_count,
                        Some(false) => &mut counts.genuine_count,
                        None => &mut counts.unlabelled_count,
                    } += 1;
                    if let Some(label) =
                        get_effective_label(&payment.labels, Time::FAR_FUTURE).filter(|label| label.is_fraud)
                    {
                        fraud_customers.push(customer.clone());
                        reports.extend((label.source == LabelSource::Dated).then_some((payment.at, label.known_at)));
                    }
                    *currency_counts.entry(payment.currency).or_insert(0_u64) += 1;
                }
            }
            Ok(label_delay)
        })?;
        let main_currency = select_main_currency(currency_counts);
        let reported_until =
            (reports.len() * 2 > fraud_customers.len()).then(|| estimate_reported_until(reports, now)).flatten();
        Ok(Self {
            counts_by_hour: counts_by_hour.into_iter().collect(),
            main_currency,
            label_delay,
            fraud_customers,
            reported_until,
        })
    }

    pub fn count_outcomes(&self, Period(from, to): Period) -> OutcomeCounts {
        let hours = self.counts_by_hour.range(from..).take_while(|(hour, _)| **hour <= to);
        hours.fold(OutcomeCounts::default(), |total, (_, counts)| OutcomeCounts {
            fraud_count: total.fraud_count + counts.fraud_count,
            genuine_count: total.genuine_count + counts.genuine_count,
            unlabelled_count: total.unlabelled_count + counts.unlabelled_count,
        })
    }

    /// Returns the days up to the last on which most payments have an outcome, and most frauds their report. On later days only the frauds that were
    /// reported early have one, which would bias every rate.
    pub fn find_labelled_period(&self) -> Option<Period> {
        let is_labelled = |hour: &&Time| {
            let counts = self.count_outcomes(Period::from_days(**hour, **hour));
            counts.count_labelled() > counts.unlabelled_count
        };
        let period =
            Period::from_days(*self.counts_by_hour.keys().next()?, *self.counts_by_hour.keys().rfind(is_labelled)?);
        let reported_period =
            Period::from_days(period.0, self.reported_until.map_or(period.1, |until| until.min(period.1)));
        let has_most_frauds =
            self.count_outcomes(reported_period).fraud_count * 2 >= self.count_outcomes(period).fraud_count;
        Some(if has_most_frauds { reported_period } else { period })
    }

    /// Returns the labelled period, or fails if it has too few outcomes to learn from.
    pub fn require_fittable_period(&self) -> Result<Period> {
        ensure!(
            !self.counts_by_hour.is_empty(),
            "there are no payments to fit on; import some, or check --from and --to"
        );
        let period = self.find_labelled_period().unwrap_or(Period(Time::FAR_FUTURE, Time::FAR_FUTURE));
        let counts = self.count_outcomes(period);
        ensure!(
            counts.is_sufficient(),
            "the date range has {} among {} with an outcome; fitting needs {MIN_FRAUDS} of each kind, so widen the \
             range or import outcomes",
            format_count(counts.fraud_count, "fraud"),
            format_count(counts.count_labelled(), "payment")
        );
        Ok(period)
    }

    /// Returns the latest labelled days, or the latest days if none is labelled. They span at most `max_duration` and,
    /// unless one day has more, `max_payment_count` payments.
    pub fn find_recent_period(&self, max_duration: TimeDelta, max_payment_count: u64) -> Option<Period> {
        let first_hour = *self.counts_by_hour.keys().next()?;
        let end = self.find_labelled_period().map_or(*self.counts_by_hour.keys().next_back()?, |period| period.1);
        let periods = (0..max_duration.as_days() as i64)
            .map(|age| Period::from_days(first_hour.max(end - TimeDelta::days(age)), end));
        let is_small = |period: &Period| {
            let counts = self.count_outcomes(*period);
            counts.count_labelled() + counts.unlabelled_count <= max_payment_count
        };
        Some(periods.take_while(is_small).last().unwrap_or(Period::from_days(end, end)))
    }

    /// Holds out the end of `period` that has a quarter of its frauds.
    ///
    /// While at least half of the earlier frauds remain, the fitted period ends one label delay before the held-out one
    /// and omits a warm-up.
    pub fn split_period(&self, period: Period) -> Split {
        let duration = period.1 - period.0;
        let unit = if duration < MIN_DAILY_SPLIT_DURATION { HOUR } else { DAY };
        let mut remaining_count = self.count_outcomes(period).fraud_count as f64 * HELD_OUT_SHARE;
        let split_hour = self.counts_by_hour.range(..=period.1).rfind(|(_, counts)| {
            remaining_count -= counts.fraud_count as f64;
            remaining_count <= 0.0
        });
        let held_out = Period(round_down(split_hour.map_or(period.0, |(hour, _)| *hour), unit), period.1);
        let warm_up = MAX_WARM_UP.min(TimeDelta::from_micros(duration.as_micros() / 6));
        let margins = [(warm_up, self.label_delay), (TimeDelta::ZERO, self.label_delay), Default::default()];
        let candidates = margins.map(|(warm_up, gap)| {
            Period(round_down(period.0 + warm_up, unit), round_down(held_out.0 - gap, unit) - TIME_RESOLUTION)
        });
        let earlier_fraud_count = self.count_outcomes(candidates[2]).fraud_count;
        let fitted = candidates.into_iter().find(|candidate| {
            let counts = self.count_outcomes(*candidate);
            counts.is_sufficient() && counts.fraud_count * 2 >= earlier_fraud_count
        });
        match fitted.filter(|_| self.count_outcomes(held_out).fraud_count >= MIN_HELD_OUT_FRAUDS) {
            Some(fitted) => Split { fitted, held_out: Some(held_out) },
            None => Split { fitted: period, held_out: None },
        }
    }
}

#[cfg(test)]
#[test]
fn split_is_ordered_and_omits_days_without_outcomes() {
    let get_day = |day| Time::EPOCH + TimeDelta::days(day);
    let build_history = |day_count, daily_fraud_count| {
        let build_day = |day| {
            let unlabelled_count = if day >= day_count { 500 } else { 0 };
            (get_day(day), OutcomeCounts { fraud_count: daily_fraud_count, genuine_count: 100, unlabelled_count })
        };
        let counts_by_hour = (0..day_count + 7).map(build_day).collect();
        OutcomeHistory {
            counts_by_hour,
            main_currency: None,
            label_delay: TimeDelta::days(7),
            fraud_customers: Vec::new(),
            reported_until: None,
        }
    };
    let split = |history: OutcomeHistory| {
        let Split { fitted, held_out } = history.split_period(history.find_labelled_period().unwrap());
        (fitted, held_out)
    };
    let get_days = |first, last| Period::from_days(get_day(first), get_day(last));
    assert_eq!(split(build_history(120, 2)), (get_days(19, 82), Some(get_days(90, 119))));
    let reports = Vec::from_iter((0..100).map(|day| (get_day(day), get_day(day + 20))));
    let reported_until = estimate_reported_until(reports, Time::FAR_FUTURE);
    assert_eq!(split(OutcomeHistory { reported_until, ..build_history(120, 2) }).1, Some(get_days(75, 99)));
    assert_eq!(split(build_history(8, 5)), (get_days(0, 5), Some(get_days(6, 7))));
    assert_eq!(split(build_history(11, 1)), (get_days(0, 10), None));
}
