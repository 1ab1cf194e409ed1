//! The `--from` and `--to` date range options.

use anyhow::{Result, ensure};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::analytics::Period;
use crate::domain::time::{Time, TimeDelta};

#[derive(clap::Args)]
pub struct DateRangeArgs {
    /// The first day, in UTC, such as 2026-12-01
    #[arg(long, value_name = "DATE")]
    from: Option<Date>,
    /// The last day, inclusive
    #[arg(long, value_name = "DATE")]
    to: Option<Date>,
}

impl DateRangeArgs {
    pub fn is_set(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn to_period(&self) -> Result<Period> {
        self.to_time_range().map(|(from, to)| Period(from, to))
    }

    /// Returns the inclusive start and end times.
    pub fn to_time_range(&self) -> Result<(Time, Time)> {
        let get_day_start = |day: Date| anyhow::Ok(Time::from(TimeZone::UTC.to_timestamp(day.into())?));
        let from = self.from.map_or(Ok(Period::ALL.0), get_day_start)?;
        let to = self
            .to
            .map(get_day_start)
            .transpose()?
            .map_or(Time::FAR_FUTURE, |day| day + TimeDelta::days(1) - TimeDelta::from_micros(1));
        ensure!(from <= to, "--from is after --to");
        Ok((from, to))
    }
}
