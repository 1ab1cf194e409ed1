//! Features: facts that are named `SUBJECT.MEASURE`, such as `ip.cards_1h`. Every entity and attribute has them.

use std::str::FromStr;

use compact_str::{CompactString, format_compact};

use super::measure::Measure;
use crate::domain::evidence::HISTORY_WINDOW;
use crate::domain::text::join;
use crate::domain::time::TimeDelta;

/// What a feature is computed over.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Subject {
    Customer,
    /// The payments that the customer received.
    CustomerIn,
    Payee,
    /// The payments that the payee made as a customer.
    PayeeOut,
    Card,
    Device,
    Country,
    /// One of the day's six periods of four hours, in UTC.
    TimeOfDay,
    /// An entity kind or an attribute.
    #[strum(default)]
    Named(CompactString),
}

impl Subject {
    pub(super) fn from_name(name: &str) -> Self {
        name.parse().unwrap_or_else(|_| Self::Named(name.into()))
    }

    /// True if the subject's payments do not include the scored payment.
    pub fn is_flow(&self) -> bool {
        matches!(self, Self::CustomerIn | Self::PayeeOut)
    }

    /// Returns the phrase that follows "payments" in a sentence.
    fn format_phrase(&self) -> String {
        let phrase = match self {
            Self::Customer => "on this account",
            Self::CustomerIn => "into this account",
            Self::Payee => "at this payee",
            Self::PayeeOut => "out of the payee's account",
            Self::Card => "with this card",
            Self::Device => "on this device",
            Self::Country => "in this country",
            Self::TimeOfDay => "at this time of day",
            Self::Named(name) => return format!("with this {}", format_attribute_label(name)),
        };
        phrase.to_owned()
    }
}

/// Returns the name of an attribute or an entity kind as words.
pub fn format_attribute_label(name: &str) -> String {
    match name.rsplit('.').next().unwrap_or(name) {
        "ip" => "IP address".to_owned(),
        name => join(name.split('_').map(|word| if word == "ip" { "IP" } else { word }), " "),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Feature {
    pub name: CompactString,
    pub subject: Subject,
    pub measure: Measure,
    /// `HISTORY_WINDOW` if `measure` has no window.
    pub window: TimeDelta,
}

const WINDOW_UNITS: [(char, TimeDelta); 4] =
    [('d', TimeDelta::days(1)), ('h', TimeDelta::hours(1)), ('m', TimeDelta::minutes(1)), ('s', TimeDelta::seconds(1))];

fn parse_window(text: &str) -> Option<TimeDelta> {
    let (count, unit) = WINDOW_UNITS.into_iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    Some(TimeDelta::from_micros(unit.as_micros().saturating_mul(count.parse::<u32>().ok()?.into())))
}

/// Returns `window` as a count of the largest unit that divides it, and that unit.
fn split_window(window: TimeDelta) -> (i64, char) {
    let unit = WINDOW_UNITS.into_iter().find(|(_, unit)| window.as_micros() % unit.as_micros() == 0);
    let (suffix, unit) = unit.unwrap_or(WINDOW_UNITS[3]);
    (window.as_micros() / unit.as_micros(), suffix)
}

impl Feature {
    /// `window` is ignored if `measure` has none.
    pub fn new(subject_name: &str, measure: Measure, window: TimeDelta) -> Self {
        let (count, unit) = split_window(window);
        let (name, window) = match measure.has_window() {
            true => (format_compact!("{subject_name}.{measure}_{count}{unit}"), window),
            false => (format_compact!("{subject_name}.{measure}"), HISTORY_WINDOW),
        };
        Self { name, subject: Subject::from_name(subject_name), measure, window }
    }

    /// Fills the placeholders of one of `measure`'s phrases.
    pub(super) fn expand_phrase(&self, phrase: &str) -> String {
        let window = match split_window(self.window) {
            (1, 'd') => "24 hours".to_owned(),
            (1, 'h') => "an hour".to_owned(),
            (count, 'd' | 's') | (count @ ..48, 'h') | (count @ ..60, 'm') if count > 0 => self.window.format_long(),
            (count, unit) => format!("{count}{unit}"),
        };
        let label = self.name.rsplit_once('.').map_or("", |(subject_name, _)| subject_name);
        let counterparty = match self.subject {
            Subject::Customer | Subject::PayeeOut => "payee",
            Subject::CustomerIn => "payer",
            _ => "customer",
        };
        (phrase.replace("$window", &window).replace("$counterparty", counterparty).replace("$value", &self.name))
            .replace("$subject", &self.subject.format_phrase())
            .replace("$label", &format_attribute_label(label))
    }
}

impl FromStr for Feature {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let (subject_name, suffix) = name.rsplit_once('.').unwrap_or(("", name));
        let windowed = suffix.rsplit_once('_').and_then(|(measure, window)| Some((measure, parse_window(window)?)));
        let measure_name = windowed.map_or(suffix, |(measure, _)| measure);
        let measure: Measure = measure_name.parse().map_err(|_| {
            format!("there is no measure \"{measure_name}\" in \"{name}\"; `triagedesk policy facts` lists them")
        })?;
        let window = match (windowed, measure.has_window()) {
            (None, false) => HISTORY_WINDOW,
            (Some((_, window)), true) if TimeDelta::ZERO < window && window <= HISTORY_WINDOW => window,
            (_, true) => {
                let example = format!("{subject_name}.{measure}_1h");
                return Err(format!("\"{name}\" needs a window from 1s to 90d, as in \"{example}\""));
            }
            (_, false) => return Err(format!("{measure} has no window; write \"{subject_name}.{measure}\"")),
        };
        Ok(Self::new(subject_name, measure, window))
    }
}

#[cfg(test)]
#[test]
fn parses_names_and_normalises_windows() {
    let feature: Feature = "ip.cards_60m".parse().unwrap();
    assert_eq!((&*feature.name, feature.measure, feature.window), ("ip.cards_1h", Measure::Cards, TimeDelta::hours(1)));
    assert_eq!(
        "attributes.card.own_share".parse::<Feature>().unwrap().subject,
        Subject::Named("attributes.card".into())
    );
    for (name, expected) in [
        ("ip.cards", "needs a window"),
        ("ip.cards_91d", "needs a window"),
        ("ip.cards_0h", "needs a window"),
        ("ip.since_last_1h", "has no window"),
        ("ip.crads_1h", "no measure \"crads\""),
    ] {
        assert!(name.parse::<Feature>().unwrap_err().contains(expected), "{name}");
    }
}
