//! The queue over time.

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::domain::time::{Time, TimeDelta};

const MAX_INTERVALS: i64 = 60;
/// 1970-01-05, so that weeks start on a Monday.
const ORIGIN: Time = Time::from_micros(TimeDelta::days(4).as_micros());

/// Consecutive intervals of equal length, in UTC.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Intervals {
    start: Time,
    pub length: TimeDelta,
    pub count: usize,
}

impl Intervals {
    /// Chooses the shortest usual length with which `MAX_INTERVALS` cover `from..=to`.
    pub(super) fn covering(from: Time, to: Time) -> Self {
        let build = |length: TimeDelta| {
            let [first, last] = [from, to].map(|at| (at - ORIGIN).as_micros().div_euclid(length.as_micros()));
            Self {
                start: ORIGIN + TimeDelta::from_micros(first * length.as_micros()),
                length,
                count: (last - first + 1).max(0) as usize,
            }
        };
        let lengths = [1, 6, 24, 24 * 7, 24 * 28].into_iter().chain((0..16).map(|power| (24 * 91) << power));
        lengths
            .map(|hours| build(TimeDelta::hours(hours)))
            .find(|intervals| intervals.count as i64 <= MAX_INTERVALS)
            .unwrap_or(build(TimeDelta::days(1 << 22)))
    }

    /// Returns `None` for a time before the first interval, and `count` or more for one after the last.
    pub(super) fn find_index(&self, at: Time) -> Option<usize> {
        (at >= self.start).then(|| ((at - self.start).as_micros() / self.length.as_micros()) as usize)
    }

    pub fn get_start(&self, index: usize) -> Time {
        self.start + TimeDelta::from_micros(self.length.as_micros() * index as i64)
    }

    pub(super) fn format_length(&self) -> String {
        match self.length.as_hours() as u64 {
            1 => "hour".to_owned(),
            24 => "day".to_owned(),
            168 => "week".to_owned(),
            hours @ ..24 => format!("{hours} hours"),
            hours => format!("{} weeks", hours / 168),
        }
    }

    pub(super) fn format_range(&self) -> String {
        let (first, end) = (self.start, self.get_start(self.count));
        let last = end - TimeDelta::from_micros(1);
        match first.format_date() == last.format_date() {
            true => format!("{} to {}", self.format_start(0), end.format(&TimeZone::UTC, "%H:%M UTC")),
            false => format!("{} to {}", first.format_date(), last.format_date()),
        }
    }

    pub fn format_start(&self, index: usize) -> String {
        let pattern = if self.length < TimeDelta::days(1) { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d" };
        self.get_start(index).format(&TimeZone::UTC, pattern)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TrendPoint {
    pub from: Time,
    pub raised: u64,
    pub decided: u64,
    /// At the end of the interval.
    pub backlog: u64,
    pub median_seconds_to_decision: Option<i64>,
}

/// Returns the value at `percent` of `seconds`, which it reorders.
pub(super) fn select_percentile(seconds: &mut [i64], percent: usize) -> Option<i64> {
    let index = (seconds.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*seconds.select_nth_unstable(index).1)
}

/// `raised_times` are those of all alerts that were open at any time in `period`. `decided_times` are the sorted times
/// of the decisions in it, and `decision_seconds` how long each took.
pub(super) fn compute_trend(
    (from, to): (Time, Time),
    raised_times: &[Time],
    (decided_times, decision_seconds): (&[Time], &mut [i64]),
) -> (Intervals, Vec<TrendPoint>) {
    let intervals = Intervals::covering(raised_times.iter().min().map_or(to, |first| from.max(*first)), to);
    let (mut raised_counts, mut backlog) = (vec![0; intervals.count], 0_u64);
    for at in raised_times.iter().filter(|at| **at <= to) {
        match intervals.find_index(*at).filter(|_| *at >= from) {
            Some(index) => raised_counts[index] += 1,
            None => backlog += 1,
        }
    }
    let build_point = |(index, raised): (usize, u64)| {
        let [start, end] =
            [index, index + 1].map(|index| decided_times.partition_point(|at| *at < intervals.get_start(index)));
        let decided = (end - start) as u64;
        backlog = (backlog + raised).saturating_sub(decided);
        let median_seconds_to_decision = select_percentile(&mut decision_seconds[start..end], 50);
        TrendPoint { from: intervals.get_start(index), raised, decided, backlog, median_seconds_to_decision }
    };
    (intervals, raised_counts.into_iter().enumerate().map(build_point).collect())
}
