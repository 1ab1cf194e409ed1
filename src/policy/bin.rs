//! The bins of a table: ranges of a number, or lists of values.

use std::fmt;
use std::str::FromStr;

use super::condition::{parse_float, parse_list};
use crate::domain::attributes::values::parse_boolean;
use crate::domain::serde_as_text;
use crate::domain::text::{fold_case, join};

/// The value of a fact as a table compares it.
#[derive(Debug, Clone, PartialEq)]
pub enum BinInput {
    Number(f64),
    Boolean(bool),
    /// With its case folded.
    Text(String),
    Unknown,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Bin {
    /// Includes `from` and excludes `to`. An open end is infinite.
    Range {
        from: f64,
        to: f64,
    },
    /// The values have their case folded.
    OneOf(Vec<String>),
    /// Any known value that is in no other bin.
    Other,
    Unknown,
}

impl Bin {
    fn contains(&self, input: &BinInput) -> bool {
        match (self, input) {
            (Self::Range { from, to }, BinInput::Number(number)) => from <= number && number < to,
            (Self::Range { from, to }, BinInput::Text(text)) => text.parse().is_ok_and(|n| (*from..*to).contains(&n)),
            (Self::OneOf(items), BinInput::Text(text)) => items.contains(text),
            (Self::OneOf(items), BinInput::Number(number)) => items.iter().any(|item| item.parse() == Ok(*number)),
            (Self::OneOf(items), BinInput::Boolean(actual)) => {
                items.iter().any(|item| parse_boolean(item) == Some(*actual))
            }
            (bin, input) => (bin, input) == (&Self::Unknown, &BinInput::Unknown),
        }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Range { from, to }, Self::Range { from: other_from, to: other_to }) => {
                from < other_to && other_from < to
            }
            (Self::OneOf(items), bin) | (bin, Self::OneOf(items)) => {
                items.iter().any(|item| bin.contains(&BinInput::Text(item.clone())))
            }
            _ => self == other,
        }
    }
}

/// Returns the index of the bin that has `input`.
pub(super) fn find_bin_index<'a>(mut bins: impl Iterator<Item = &'a Bin> + Clone, input: &BinInput) -> Option<usize> {
    let index = bins.clone().position(|bin| bin.contains(input));
    index.or_else(|| bins.position(|bin| *bin == Bin::Other && *input != BinInput::Unknown))
}

/// False for a value that `format_list` cannot write so that it reads back the same.
pub fn can_list_value(value: &str) -> bool {
    let has_both_quotes = value.contains('"') && value.contains('\'');
    !value.is_empty() && value.trim() == value && !value.contains(char::is_control) && !has_both_quotes
}

/// Formats `items` as `[a, b]`, with quotes around those that are not one plain word.
pub fn format_list(items: &[String]) -> String {
    let is_plain = |item: &str| item.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    let quote_item = |item: &String| match () {
        () if is_plain(item) => item.clone(),
        () if item.contains('\'') => format!("\"{item}\""),
        () => format!("'{item}'"),
    };
    format!("[{}]", join(items.iter().map(quote_item), ", "))
}

impl FromStr for Bin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (from, to) = match text {
            "other" => return Ok(Self::Other),
            "unknown" => return Ok(Self::Unknown),
            _ if let Some(list) = text.strip_prefix("in ") => {
                return Ok(Self::OneOf(parse_list(list).iter().map(|item| fold_case(item)).collect()));
            }
            _ if let Some(from) = text.strip_prefix(">=") => (parse_float(from)?, f64::INFINITY),
            _ if let Some(to) = text.strip_prefix("< ") => (f64::NEG_INFINITY, parse_float(to)?),
            _ if let Some((from, to)) = text.split_once(" to ") => (parse_float(from)?, parse_float(to)?),
            _ => {
                return Err(format!(
                    "\"{text}\" is not a bin such as \"< 5\", \"5 to 20\", \">= 20\", \"in [a, b]\", \"other\" or \
                     \"unknown\""
                ));
            }
        };
        if from < to { Ok(Self::Range { from, to }) } else { Err(format!("the bin \"{text}\" is empty")) }
    }
}

impl fmt::Display for Bin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range { from, to } if from.is_infinite() => write!(f, "< {to}"),
            Self::Range { from, to } if to.is_infinite() => write!(f, ">= {from}"),
            Self::Range { from, to } => write!(f, "{from} to {to}"),
            Self::OneOf(items) => write!(f, "in {}", format_list(items)),
            Self::Other => f.write_str("other"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

serde_as_text!(Bin);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::build_proptest_config(500))]

        #[test]
        fn bin_round_trips(from in -1e9..1e9, width in 1e-3..1e9, items in prop::collection::vec("[a-c ,;'\"(\\]é]{1,6}", 1..4)) {
            let items = Vec::from_iter(items.into_iter().filter(|item| can_list_value(item)));
            let bins = [(f64::NEG_INFINITY, from), (from, from + width), (from, f64::INFINITY)];
            for bin in bins.map(|(from, to)| Bin::Range { from, to }).into_iter().chain([Bin::OneOf(items)]) {
                prop_assert_eq!(bin.to_string().parse(), Ok(bin));
            }
        }
    }
}
