//! Parses and evaluates policy conditions and monetary thresholds.

use std::fmt;
use std::str::FromStr;

use super::fact_name::FactName;
use super::facts::{Fact, Facts, Unit, Value, WEEKDAYS};
use crate::domain::attributes::values::parse_boolean;
use crate::domain::filter::Comparison;
use crate::domain::money::{Amount, Currency, Money, Rates};
use crate::domain::time::Time;
use crate::domain::{serde_as_text, text};

/// An amount with a currency code, such as `1000 AUD`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MonetaryThreshold {
    pub amount: Amount,
    pub currency: Currency,
}

impl FromStr for MonetaryThreshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (amount, currency) = (text.trim().rsplit_once(' '))
            .ok_or_else(|| format!("a monetary threshold needs a currency code, as in \"{} EUR\"", text.trim()))?;
        Ok(Self { amount: parse_number(amount)?, currency: Currency::parse_iso_code(currency)? })
    }
}

impl fmt::Display for MonetaryThreshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.amount, self.currency)
    }
}

/// Accepts `_` at any position, and commas only as unambiguous thousands separators.
fn parse_number<T: FromStr>(text: &str) -> Result<T, String> {
    let text = text.trim().replace('_', "");
    let without_commas = text.replace(',', "");
    let text = if text::insert_thousands_separators(&without_commas) == text { without_commas } else { text };
    text.parse().map_err(|_| format!("\"{text}\" is not a number such as 1000 or 2.5"))
}

/// An attribute can have more decimal places than an `Amount`.
pub(super) fn parse_float(text: &str) -> Result<f64, String> {
    Some(parse_number::<f64>(text)?).filter(|number| number.is_finite()).ok_or_else(|| format!("{text} is not finite"))
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Predicate {
    Known,
    Number(Comparison, f64),
    Money(Comparison, MonetaryThreshold),
    Time(Comparison, Time),
    Boolean(bool),
    OneOf { items: Vec<String>, expected: bool },
}

pub(super) const BRACKETS: [(char, char); 3] = [('[', ']'), ('(', ')'), ('{', '}')];

fn split_at_commas(text: &str) -> Vec<String> {
    text.split(',').map(|item| item.trim().trim_matches(['"', '\'']).to_owned()).collect()
}

/// Returns `text` without its quoted parts. A quote that follows a letter or a digit is part of a word.
pub(super) fn remove_quoted_text(text: &str) -> String {
    let (mut unquoted, mut open_quote) = (String::new(), None);
    for c in text.chars() {
        match open_quote {
            Some(quote) => open_quote = Some(quote).filter(|quote| *quote != c),
            None if matches!(c, '"' | '\'') && !unquoted.ends_with(char::is_alphanumeric) => open_quote = Some(c),
            None => unquoted.push(c),
        }
    }
    unquoted
}

/// Parses `a, b`, `[a, b]` or `(a, b)`. Within brackets, a quoted item may contain commas.
pub(super) fn parse_list(text: &str) -> Vec<String> {
    let text = text.trim();
    let strip_brackets = |(open, close): (char, char)| text.strip_prefix(open)?.strip_suffix(close);
    let Some(mut rest) = BRACKETS.into_iter().find_map(strip_brackets).map(str::trim) else {
        return split_at_commas(text);
    };
    let mut items = Vec::new();
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (item, remainder) = match quoted {
            Some((item, after)) if after.trim().is_empty() || after.trim_start().starts_with(',') => {
                (item, after.trim_start().trim_start_matches(','))
            }
            _ => rest.split_once(',').unwrap_or((rest, "")),
        };
        items.push(item.trim().to_owned());
        rest = remainder.trim_start();
    }
    items
}

/// One comparison of a fact with a value, such as `amount > 1000 AUD`.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub fact: FactName,
    pub(super) predicate: Predicate,
    source: String,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let split_at_keyword =
            |operator, comparison| source.split_once(operator).map(|(name, values)| (name.trim(), comparison, values));
        let candidate_splits = [
            Comparison::split_expression(source),
            split_at_keyword(" not in ", Comparison::NotEqual),
            split_at_keyword(" in ", Comparison::Equal),
        ];
        // Split at the leftmost operator, since a text value may contain another.
        let parts = candidate_splits.into_iter().flatten().min_by_key(|(name, ..)| name.len());
        let Some((name, comparison, value)) = parts else {
            let name = (source.strip_suffix(" is known")).ok_or_else(|| {
                format!("\"{source}\" is not a condition such as \"amount_ratio > 3\" or \"card_present = false\"")
            })?;
            return Ok(Self { fact: name.trim().parse()?, predicate: Predicate::Known, source: source.to_owned() });
        };
        let unquoted = remove_quoted_text(value).to_lowercase();
        if [" and ", " or "].iter().any(|conjunction| unquoted.contains(conjunction)) {
            return Err("write one condition per string: use a list for \"and\", and two signals for \"or\"".into());
        }
        let fact: FactName = name.parse()?;
        let predicate = match &fact {
            FactName::BuiltIn(fact) => Predicate::parse_for_built_in(*fact, comparison, value)?,
            FactName::Feature(feature) => match feature.measure.get_unit() {
                Unit::Money => Predicate::Money(comparison, value.parse()?),
                _ => Predicate::Number(comparison, parse_float(value)?),
            },
            FactName::Dynamic(_) => Predicate::parse_for_dynamic(comparison, value)?,
        };
        Ok(Self { fact, predicate, source: source.to_owned() })
    }
}

impl Predicate {
    fn parse_for_built_in(fact: Fact, comparison: Comparison, value: &str) -> Result<Self, String> {
        let is_equality = comparison == Comparison::Equal;
        Ok(match fact.unit() {
            Unit::Boolean | Unit::Text if !is_equality && comparison != Comparison::NotEqual => {
                return Err(format!("{fact} can be compared only with = or !="));
            }
            Unit::Boolean => Self::Boolean(value.parse() == Ok(is_equality)).ensure_valid(
                value.parse::<bool>().is_ok(),
                fact,
                "true or false",
            )?,
            Unit::Text => {
                let items = parse_list(value);
                let (is_valid, expected_description): (fn(&str) -> bool, _) = match fact {
                    Fact::Country => (|item| celes::Country::from_alpha2(item).is_ok(), "two-letter country codes"),
                    Fact::Currency => (|item| Currency::parse_iso_code(item).is_ok(), "three-letter currency codes"),
                    Fact::Status => {
                        (|item| item.parse::<crate::domain::records::PaymentStatus>().is_ok(), fact.meaning())
                    }
                    Fact::UtcWeekday => {
                        (|item| WEEKDAYS.iter().any(|day| day.eq_ignore_ascii_case(item)), fact.meaning())
                    }
                    _ => (|_| true, ""),
                };
                let is_list_valid = items.iter().all(|item| is_valid(item));
                Self::OneOf { items, expected: is_equality }.ensure_valid(is_list_valid, fact, expected_description)?
            }
            Unit::Money => Self::Money(comparison, value.parse()?),
            _ => Self::Number(comparison, parse_number::<Amount>(value)?.to_f64()),
        })
    }

    /// The fact's type is not known here, so the predicate depends on the operator and on `value` alone.
    fn parse_for_dynamic(comparison: Comparison, value: &str) -> Result<Self, String> {
        if matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            return Ok(Self::OneOf { items: parse_list(value), expected: comparison == Comparison::Equal });
        }
        match value.parse().or_else(|_| format!("{value}T00:00:00Z").parse()) {
            Ok(time) if value.contains('-') => Ok(Self::Time(comparison, time)),
            _ => parse_float(value).map(|limit| Self::Number(comparison, limit)),
        }
    }

    fn ensure_valid(self, is_valid: bool, fact: Fact, expected: &str) -> Result<Self, String> {
        if is_valid { Ok(self) } else { Err(format!("{fact} must be compared with {expected}")) }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// Returns the numeric value of `fact`, converted to `currency` if it is monetary.
pub(super) fn get_number_in_currency(
    facts: &Facts,
    fact: &FactName,
    currency: Option<Currency>,
    rates: &Rates,
) -> Option<f64> {
    let number = facts.get_named_number(fact)?;
    if facts.get_unit(fact) != Unit::Money || facts.currency == currency {
        return Some(number);
    }
    rates.convert(Money::new(Amount::from_f64_rounded(number), facts.currency), currency)
}

impl Condition {
    /// Returns `None` if the fact has no value, or its currency has no exchange rate.
    pub fn evaluate(&self, facts: &Facts, rates: &Rates) -> Option<bool> {
        Some(match (&self.predicate, facts.get_named_value(&self.fact)) {
            (Predicate::Known, value) if value.is_known() => true,
            (Predicate::Number(comparison, limit), _) => {
                comparison.evaluate(facts.get_named_number(&self.fact)?, *limit)
            }
            (Predicate::Time(comparison, limit), Value::Text(text)) => comparison.evaluate(text.parse().ok()?, *limit),
            (Predicate::Money(comparison, limit), _) => comparison.evaluate(
                get_number_in_currency(facts, &self.fact, Some(limit.currency), rates)?,
                limit.amount.to_f64(),
            ),
            (Predicate::Boolean(expected), Value::Boolean(actual)) => actual == expected,
            (Predicate::OneOf { items, expected }, Value::Number(number)) => {
                items.iter().any(|item| parse_float(item) == Ok(*number)) == *expected
            }
            (Predicate::OneOf { items, expected }, Value::Boolean(actual)) => {
                items.iter().any(|item| parse_boolean(item) == Some(*actual)) == *expected
            }
            (Predicate::OneOf { items, expected }, Value::Text(text)) => {
                let is_equal = |item: &String| match facts.version {
                    1 => item.eq_ignore_ascii_case(text),
                    _ => item.chars().map(text::fold_char_case).eq(text.chars().map(text::fold_char_case)),
                };
                let is_listed = match facts.version {
                    1 => self.split_list_as_version_1().iter().any(is_equal),
                    _ => items.iter().any(is_equal),
                };
                is_listed == *expected
            }
            _ => return None,
        })
    }

    /// Facts version 1 parsed brackets as part of the list items. Its revisions are replayed with that behaviour.
    fn split_list_as_version_1(&self) -> Vec<String> {
        let get_text_after = |operator| self.source.split_once(operator).map(|(_, list)| list);
        let list = Comparison::split_expression(&self.source)
            .map(|(.., list)| list)
            .or(get_text_after(" not in "))
            .or(get_text_after(" in "));
        split_at_commas(list.unwrap_or(""))
    }

    pub(super) fn get_currency(&self) -> Option<Currency> {
        match self.predicate {
            Predicate::Money(_, limit) => Some(limit.currency),
            _ => None,
        }
    }

    /// Returns the numeric operand, and its currency if it is monetary.
    pub(super) fn get_limit(&self) -> Option<(f64, Option<Currency>)> {
        match self.predicate {
            Predicate::Number(_, limit) => Some((limit, None)),
            Predicate::Money(_, limit) => Some((limit.amount.to_f64(), Some(limit.currency))),
            _ => None,
        }
    }
}

pub(super) fn is_conjunction_true(conditions: &[Condition], facts: &Facts, rates: &Rates) -> bool {
    conditions.iter().all(|condition| condition.evaluate(facts, rates) == Some(true))
}

pub(super) fn is_suppressed(unless: &[Condition], facts: &Facts, rates: &Rates) -> bool {
    !unless.is_empty() && is_conjunction_true(unless, facts, rates)
}

serde_as_text!(MonetaryThreshold);
serde_as_text!(Condition);
