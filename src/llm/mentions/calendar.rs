//! Dates and periods in an analyst's words, and the time terms that each can stand for.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::{Date, DateTime};
use jiff::{Span, ToSpan};
use serde::Deserialize;

use super::mention::{Mention, Omission};
use super::words::{Word, is_range_connector, join_words};
use crate::domain::text::{fold_case, is_in_word_list, parse_number_word, parse_toml};

/// A date without a year is the latest one that starts at most this many days after today.
const MAX_FUTURE_DAYS: i64 = 14;
/// The indexes of `CalendarWords::units`.
const DAY: usize = 2;
const WEEK: usize = 3;
const MONTH: usize = 4;

#[derive(Default, Deserialize)]
struct CalendarWords {
    months: Vec<String>,
    weekdays: Vec<String>,
    days: Vec<String>,
    units: Vec<String>,
}

static CALENDAR: LazyLock<CalendarWords> =
    LazyLock::new(|| parse_toml(include_str!("../../../assets/calendar.toml")).unwrap_or_default());

/// Returns the index of the entry of `list` that has the spelling `folded`, and its English name.
fn find_name(list: &'static [String], folded: &str) -> Option<(usize, &'static str)> {
    let index = list.iter().position(|spellings| spellings.split(' ').any(|spelling| fold_case(spelling) == folded))?;
    Some((index, list[index].split(' ').next()?))
}

struct Period {
    word_count: usize,
    /// The English spelling, for a model that translates.
    name: String,
    first: Date,
    last: Date,
    /// True for "the last 7 days", of which "since" means the same.
    is_rolling: bool,
}

impl Period {
    fn new(word_count: usize, name: impl Into<String>, first: Date, last: Date) -> Self {
        Self { word_count, name: name.into(), first, last, is_rolling: false }
    }

    fn format_range(&self) -> String {
        let Self { first, last, .. } = self;
        if first == last { format!("time:{first}") } else { format!("time>={first} time<={last}") }
    }

    fn list_choices(&self, name: &str) -> Vec<(String, String)> {
        let (range, Self { first, last, .. }) = (self.format_range(), self);
        let mut choices = Vec::from_iter(["", "in ", "on "].map(|prefix| (format!("{prefix}{name}"), range.clone())));
        choices.extend([
            (format!("since {name}"), format!("time>={first}")),
            (format!("before {name}"), format!("time<{first}")),
        ]);
        if !self.is_rolling {
            choices.extend([
                (format!("after {name}"), format!("time>{last}")),
                (format!("until {name}"), format!("time<={last}")),
            ]);
        }
        choices
    }
}

fn parse_day(word: &Word) -> Option<i8> {
    let digits = word.folded.trim_end_matches(|c: char| c.is_alphabetic());
    let has_ordinal_suffix =
        digits.len() == word.folded.len() || is_in_word_list("st nd rd th er º", &word.folded[digits.len()..]);
    digits.parse().ok().filter(|day| (1..=31).contains(day) && has_ordinal_suffix)
}

fn parse_year(word: &Word) -> Option<i16> {
    word.folded.parse().ok().filter(|year| (1970..2100).contains(year))
}

/// Returns the index after an "of" at `index`, or else `index`.
fn skip_connector(words: &[Word], index: usize) -> usize {
    index + usize::from(words.get(index).is_some_and(|word| is_in_word_list("of de del", &word.folded)))
}

/// Parses "November", "Nov 2026", "1st of November" and "November 1, 2026".
fn parse_named_date(words: &[Word], today: Date) -> Option<Period> {
    let mut day = parse_day(words.first()?);
    let mut end = if day.is_some() { skip_connector(words, 1) } else { 0 };
    let folded = &words.get(end)?.folded;
    let abbreviated_name = CALENDAR.months.iter().find(|name| folded.len() == 3 && fold_case(name).starts_with(folded));
    let full_name = abbreviated_name.and_then(|name| name.split(' ').next()).map_or(folded.clone(), fold_case);
    let (month_index, month_name) = find_name(&CALENDAR.months, &full_name)?;
    end += 1;
    if day.is_none() {
        day = words.get(end).and_then(parse_day);
        end += usize::from(day.is_some());
    }
    let year = words.get(skip_connector(words, end)).and_then(parse_year);
    end = if year.is_some() { skip_connector(words, end) + 1 } else { end };
    let latest_date = today.checked_add(MAX_FUTURE_DAYS.days()).ok()?;
    let build_date = |year| Date::new(year, month_index as i8 + 1, day.unwrap_or(1)).ok();
    let first = match year {
        Some(year) => build_date(year)?,
        None => (0..5).filter_map(|age| build_date(latest_date.year() - age)).find(|date| *date <= latest_date)?,
    };
    Some(match day {
        Some(day) => Period::new(end, format!("{day} {month_name}"), first, first),
        None => Period::new(end, month_name, first, first.last_of_month()),
    })
}

/// Parses `2026-11-15`, `2026-11`, `15.11.2026`, and `15/11/2026` or `11/15/2026` if only one order is a date.
fn parse_numeric_date(text: &str) -> Option<Period> {
    if let Ok(first) = Date::strptime("%Y-%m-%d", format!("{text}-01")).map_err(drop)
        && first.year() >= 1970
    {
        return Some(Period::new(1, text, first, first.last_of_month()));
    }
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"];
    let dates = formats.iter().filter_map(|format| Date::strptime(format, text).ok());
    let dates = Vec::from_iter(dates.filter(|date| date.year() >= 1970));
    let date = *dates.first().filter(|first| dates.iter().all(|date| date == *first))?;
    Some(Period::new(1, text, date, date))
}

fn parse_day_name(folded: &str, today: Date) -> Option<Period> {
    let find_weekday = || {
        let (index, name) = find_name(&CALENDAR.weekdays, folded)?;
        Some(((today.weekday().to_monday_zero_offset() as usize + 7 - index) % 7, name))
    };
    let (age, name) = find_name(&CALENDAR.days, folded).or_else(find_weekday)?;
    let date = today.checked_sub((age as i64).days()).ok()?;
    Some(Period::new(1, name, date, date))
}

fn build_span(unit: usize, count: i64) -> Option<Span> {
    let setters =
        [Span::try_minutes, Span::try_hours, Span::try_days, Span::try_weeks, Span::try_months, Span::try_years];
    let set_count: fn(Span, i64) -> Result<Span, jiff::Error> = *setters.get(unit)?;
    set_count(Span::new(), count).ok()
}

/// Returns "this week", "last week" and "past week", for a unit of a day or more.
fn list_unit_periods(unit: usize, unit_name: &str, today: Date) -> Option<[Period; 3]> {
    let start = match unit {
        DAY => today,
        WEEK => today.checked_sub(i64::from(today.weekday().to_monday_zero_offset()).days()).ok()?,
        MONTH => today.first_of_month(),
        _ => today.first_of_year(),
    };
    let subtract_unit = |date: Date| date.checked_sub(build_span(unit, 1)?).ok();
    Some([
        Period::new(2, format!("this {unit_name}"), start, today),
        Period::new(2, format!("last {unit_name}"), subtract_unit(start)?, start.yesterday().ok()?),
        Period { is_rolling: true, ..Period::new(2, format!("past {unit_name}"), subtract_unit(today)?, today) },
    ])
}

/// Parses "7 days" and "24h".
fn parse_duration(words: &[Word], now: DateTime) -> Option<(usize, Mention)> {
    let first = &words.first()?.folded;
    let (digits, suffix) = first.split_at(first.find(|c: char| !c.is_ascii_digit()).unwrap_or(first.len()));
    let (count, unit_word, word_count) = match parse_number_word(first) {
        Some(count) => (count, words.get(1)?.folded.as_str(), 2),
        None if suffix.is_empty() => (digits.parse().ok()?, words.get(1)?.folded.as_str(), 2),
        None => (digits.parse().ok()?, suffix, 1),
    };
    let (unit, unit_name) = find_name(&CALENDAR.units, unit_word)?;
    let start = now.checked_sub(build_span(unit, count.into())?).ok().filter(|start| start.year() >= 1970)?;
    let start_text = start.strftime(if unit < DAY { "%Y-%m-%dT%H:%M" } else { "%Y-%m-%d" });
    let name = format!("{count} {unit_name}s");
    let choices = vec![
        (format!("in last {name}"), format!("time>={start_text} time<={}", now.date())),
        (format!("{name} ago"), format!("time:{}", start.date())),
        (format!("older than {name}"), format!("time<{start_text}")),
    ];
    Some((word_count, Mention { text: join_words(&words[..word_count]), choices, omission: Omission::Apply }))
}

/// Returns the period that starts at `words[index]`.
fn parse_period(words: &[Word], index: usize, today: Date) -> Option<Period> {
    let (word, previous) = (&words[index], words[..index].last().map_or("", |word| word.folded.as_str()));
    let parse_unit_period = || {
        let (unit, unit_name) =
            find_name(&CALENDAR.units, &words.get(index + 1)?.folded).filter(|(unit, _)| *unit >= DAY)?;
        let [current, preceding, rolling] = list_unit_periods(unit, unit_name, today)?;
        match word.folded.as_str() {
            "this" => Some(current),
            "last" | "previous" if previous != "the" => Some(preceding),
            "last" | "past" => Some(rolling),
            _ => None,
        }
    };
    let parse_whole_year = || {
        let year =
            parse_year(word).filter(|_| is_in_word_list("in during since before after until en im", previous))?;
        Some(Period::new(1, &word.text, Date::new(year, 1, 1).ok()?, Date::new(year, 12, 31).ok()?))
    };
    // Alone, "may" and "mar" are more often other words.
    let is_month = |period: &Period| {
        period.word_count > 1
            || !is_in_word_list("may mar mai", &word.folded)
            || is_in_word_list("in en im since before after until during", previous)
    };
    parse_numeric_date(&word.text)
        .or_else(|| parse_named_date(&words[index..], today).filter(is_month))
        .or_else(|| parse_day_name(&word.folded, today))
        .or_else(parse_unit_period)
        .or_else(parse_whole_year)
}

/// Parses "1 and 10 December" as the first of two days. `next` is the period that starts two words later.
fn parse_range_start(words: &[Word], next: &Period) -> Option<Period> {
    let day = parse_day(&words[0]).filter(|day| next.first == next.last && *day < next.first.day())?;
    let date = next.first.with().day(day).build().ok().filter(|_| parse_day(&words[2]).is_some())?;
    is_range_connector(&words[1]).then(|| Period::new(1, &words[0].text, date, date))
}

/// Returns each mention of a time, with the indexes of its words. `is_used` marks the words to skip.
pub fn find_time_mentions(words: &[Word], is_used: &[bool], now: DateTime) -> Vec<(Range<usize>, Mention)> {
    let (today, mut mentions, mut periods, mut index) = (now.date(), Vec::new(), Vec::new(), 0);
    while index < words.len() {
        let parse_first_day = || parse_range_start(&words[index..], &parse_named_date(words.get(index + 2..)?, today)?);
        let mut word_count = 1;
        if is_used[index] {
            index += 1;
            continue;
        }
        if let Some((count, mention)) = parse_duration(&words[index..], now) {
            word_count = count;
            mentions.push((index..index + count, mention));
        } else if let Some(period) = parse_period(words, index, today).or_else(parse_first_day) {
            word_count = period.word_count;
            periods.push((index..index + word_count, period));
        } else if let Some((unit @ WEEK.., unit_name)) = find_name(&CALENDAR.units, &words[index].folded)
            && !is_in_word_list(&format!("{unit_name} {unit_name}s"), &words[index].folded)
        {
            // In another language, the model decides which week is meant.
            let periods = list_unit_periods(unit, unit_name, today).into_iter().flatten();
            let choices = periods.map(|period| (period.name.clone(), period.format_range())).collect();
            mentions.push((
                index..index + 1,
                Mention { text: words[index].text.clone(), choices, omission: Omission::Ignore },
            ));
        }
        index += word_count;
    }
    for (pair_index, pair) in periods.chunks(2).enumerate() {
        let texts = Vec::from_iter(pair.iter().map(|(range, _)| join_words(&words[range.clone()])));
        let choices = match pair {
            _ if pair_index > 0 => Vec::new(),
            [(_, period)] => [period.list_choices(&texts[0]), period.list_choices(&period.name)].concat(),
            _ => {
                let (first, last) = (pair[0].1.first.min(pair[1].1.first), pair[0].1.last.max(pair[1].1.last));
                vec![(format!("between {} and {}", texts[0], texts[1]), format!("time>={first} time<={last}"))]
            }
        };
        let range = pair[0].0.start..pair[pair.len() - 1].0.end;
        mentions.push((range, Mention { text: texts.join(" to "), choices, omission: Omission::Apply }));
    }
    mentions
}

#[cfg(test)]
mod tests {
    use super::super::words::split_words;
    use super::*;

    fn find_terms(text: &str, label: Option<&str>) -> Option<String> {
        let (words, now) = (split_words(text), jiff::civil::datetime(2027, 1, 7, 10, 30, 0, 0));
        let (_, mention) = find_time_mentions(&words, &vec![false; words.len()], now).pop()?;
        mention.choices.into_iter().find(|(other, _)| label.is_none_or(|label| label == other)).map(|(_, terms)| terms)
    }

    #[test]
    fn resolves_periods_from_a_thursday() {
        for (text, expected) in [
            ("in November", "time>=2026-11-01 time<=2026-11-30"),
            ("im Februar 2024", "time>=2024-02-01 time<=2024-02-29"),
            ("el 3 de diciembre de 2025", "time:2025-12-03"),
            ("on Dec 24th", "time:2026-12-24"),
            ("the 1st of January", "time:2027-01-01"),
            ("15/11/2026", "time:2026-11-15"),
            ("11/15/2026", "time:2026-11-15"),
            ("2026-10", "time>=2026-10-01 time<=2026-10-31"),
            ("yesterday", "time:2027-01-06"),
            ("on Monday", "time:2027-01-04"),
            ("last week", "time>=2026-12-28 time<=2027-01-03"),
            ("in the last week", "time>=2026-12-31 time<=2027-01-07"),
            ("this month", "time>=2027-01-01 time<=2027-01-07"),
            ("last ten days", "time>=2026-12-28 time<=2027-01-07"),
            ("within 24h", "time>=2027-01-06T10:30 time<=2027-01-07"),
            ("in 2026", "time>=2026-01-01 time<=2026-12-31"),
            ("between 1 and 10 December", "time>=2026-12-01 time<=2026-12-10"),
            ("from October to November", "time>=2026-10-01 time<=2026-11-30"),
        ] {
            assert_eq!(find_terms(text, None).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(find_terms("seit Montag", Some("since Monday")).unwrap(), "time>=2027-01-04");
        assert_eq!(find_terms("after October", Some("after October")).unwrap(), "time>2026-10-31");
        for text in ["may I see them", "over 2000", "03/04/2026", "spend per month"] {
            assert_eq!(find_terms(text, None), None, "{text}");
        }
    }
}
