//! Parses a time that the analyst types.

use jiff::civil;
use jiff::tz::TimeZone;

use crate::domain::time::{Time, TimeDelta};

/// Parses `2h`, `14:30` (next occurrence), `2026-12-24` or `2026-12-24 09:00` in `time_zone`.
pub fn parse_future_time(text: &str, now: Time, time_zone: &TimeZone) -> Option<Time> {
    let to_instant = |local: civil::DateTime| time_zone.to_timestamp(local).ok().map(Time::from);
    let parse_time_of_day = || {
        let (time_of_day, today) =
            (civil::Time::strptime("%H:%M", text).ok()?, time_zone.to_datetime(now.to_timestamp()).date());
        [today, today.tomorrow().ok()?]
            .into_iter()
            .filter_map(|day| to_instant(day.to_datetime(time_of_day)))
            .find(|at| *at > now)
    };
    parse_time_of_day()
        .or_else(|| Some(now + text.parse::<TimeDelta>().ok()?))
        .or_else(|| to_instant(text.parse().ok()?))
}

#[cfg(test)]
#[test]
fn parses_future_time_in_user_time_zone() {
    let (now, time_zone) = ("2026-12-14T10:00:00Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(11)));
    let parse_to_utc = |text| parse_future_time(text, now, &time_zone).map(|at| at.to_string());
    assert_eq!(parse_to_utc("2h").unwrap(), "2026-12-14T12:00:00Z");
    assert_eq!(parse_to_utc("9:30").unwrap(), "2026-12-14T22:30:00Z");
    assert_eq!(parse_to_utc("2026-12-24 09:00").unwrap(), "2026-12-23T22:00:00Z");
    assert_eq!(parse_to_utc("soon"), None);
}
