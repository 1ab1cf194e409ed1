//! Exact amounts, currencies and countries.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{format_count, is_in_word_list, join};

/// The offshore yuan, and the codes that were withdrawn since 1999.
const OTHER_CURRENCY_CODES: &str = "CNH ANG ATS AZM BEF BGN BYR CUC CYP DEM EEK ESP FIM FRF GHC GRD HRK IEP ITL LTL LUF LVL MRO MTL \
    MZM NLG PTE ROL RUR SDD SIT SKK SLL STD TMM TRL VEB VEF ZMK ZWD ZWL";

/// A fixed-point amount in ten-thousandths, the smallest minor unit in ISO 4217.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(i64);

impl Amount {
    pub const DECIMALS: usize = 4;
    const SCALE_FACTOR: i64 = 10_000;
    const MAX_INTEGER_DIGITS: usize = 14;

    pub const fn from_units(ten_thousandths: i64) -> Self {
        Self(ten_thousandths)
    }

    pub const fn units(self) -> i64 {
        self.0
    }

    /// Lossy conversion for ratios and averages. Never used for stored amounts.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / Self::SCALE_FACTOR as f64
    }

    /// Rounds a computed `value`, such as an average, to two decimal places.
    pub fn from_f64_rounded(value: f64) -> Self {
        Self(((value * 100.0).round() as i64).saturating_mul(100))
    }

    pub const fn abs(self) -> Self {
        Self(self.0.abs())
    }

    /// Divides an amount in minor units by 10^`decimals`. Returns `None` if that would lose precision.
    pub fn convert_from_minor_units(self, decimals: u32) -> Option<Self> {
        let divisor = 10_i64.checked_pow(decimals)?;
        (self.0 % divisor == 0).then_some(Self(self.0 / divisor))
    }

    /// Formats with at least `decimals` decimal places, and more if needed to be exact.
    fn format_decimal(self, decimals: usize) -> String {
        let (integer_part, fraction) = (self.0.abs() / Self::SCALE_FACTOR, self.0.abs() % Self::SCALE_FACTOR);
        let mut text = format!("{}{integer_part}.{fraction:04}", if self.0 < 0 { "-" } else { "" });
        let min_length = text.len() - Self::DECIMALS + decimals.min(Self::DECIMALS);
        text.truncate(text.trim_end_matches('0').len().max(min_length));
        text.truncate(text.trim_end_matches('.').len());
        text
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.format_decimal(2))
    }
}

/// Parses plain decimal notation only. The `ingest` module handles locale-specific formats.
impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (integer_part, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if integer_part.len() + fraction.len() == 0
            || !integer_part.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit())
        {
            return Err("is not an amount");
        }
        let (integer_part, fraction) = (integer_part.trim_start_matches('0'), fraction.trim_end_matches('0'));
        if integer_part.len() > Self::MAX_INTEGER_DIGITS {
            return Err("is too large: an amount has at most 14 digits before the point");
        }
        if fraction.len() > Self::DECIMALS {
            return Err("has more than 4 decimal places");
        }
        let padded_digits =
            integer_part.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(Self::DECIMALS));
        Ok(Self(sign * padded_digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))))
    }
}

macro_rules! letter_code {
    ($(#[$meta:meta])* $name:ident, $length:literal, $error_message:literal) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; $length]);

        impl $name {
            pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
                let code: [u8; $length] = bytes.try_into().ok()?;
                code.iter().all(u8::is_ascii_alphabetic).then(|| Self(code.map(|letter| letter.to_ascii_uppercase())))
            }

            pub fn as_str(&self) -> &str {
                std::str::from_utf8(&self.0).unwrap_or_default()
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::from_bytes(text.as_bytes()).ok_or($error_message)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        super::serde_as_text!($name);
    };
}

letter_code!(
    /// An ISO 4217 code. Stored codes are not validated against the ISO list, since codes are withdrawn over time.
    Currency, 3, "is not a three-letter currency code"
);
letter_code!(
    /// An ISO 3166 two-letter code.
    Country, 2, "is not a two-letter country code"
);
super::serde_as_text!(Amount);

impl Currency {
    /// Parses a code from external input, which must be a current or a withdrawn ISO 4217 code, or CNH, the offshore yuan.
    pub fn parse_iso_code(text: &str) -> Result<Self, String> {
        (text.trim().parse::<Self>().ok())
            .filter(|currency| {
                iso_currency::Currency::from_code(currency.as_str()).is_some()
                    || is_in_word_list(OTHER_CURRENCY_CODES, currency.as_str())
            })
            .ok_or_else(|| format!("\"{text}\" is not an ISO 4217 currency code such as EUR"))
    }

    pub fn get_decimal_places(self) -> u32 {
        iso_currency::Currency::from_code(self.as_str()).and_then(|entry| entry.exponent()).map_or(2, u32::from)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Money {
    pub amount: Amount,
    pub currency: Option<Currency>,
}

impl Money {
    pub fn new(amount: Amount, currency: Option<Currency>) -> Self {
        Self { amount, currency }
    }
}

/// Example: `18,500.00 AUD`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal_text = self.amount.format_decimal(self.currency.map_or(2, Currency::get_decimal_places) as usize);
        let mut text = super::text::insert_thousands_separators(&decimal_text);
        if let Some(currency) = self.currency {
            text.push(' ');
            text.push_str(currency.as_str());
        }
        f.pad(&text)
    }
}

/// Exact totals per currency.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MoneyTotals {
    units_by_currency: BTreeMap<Option<Currency>, i64>,
    unknown_count: usize,
}

impl MoneyTotals {
    /// `None` is an unknown amount.
    pub fn add(&mut self, money: Option<Money>) {
        let Some(money) = money else { return self.unknown_count += 1 };
        let units = self.units_by_currency.entry(money.currency).or_default();
        *units = units.saturating_add(money.amount.units());
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn iter(&self) -> impl Iterator<Item = Money> {
        self.units_by_currency.iter().map(|(currency, units)| Money::new(Amount::from_units(*units), *currency))
    }

    /// For a narrow column: one total, followed by `+` if there is more.
    pub fn format_short(&self) -> String {
        let has_more = self.units_by_currency.len() + self.unknown_count > 1;
        let largest = self.iter().max_by_key(|money| money.amount);
        largest.map_or("unknown".to_owned(), |money| format!("{money}{}", if has_more { "+" } else { "" }))
    }
}

impl<T: Into<Option<Money>>> FromIterator<T> for MoneyTotals {
    fn from_iter<I: IntoIterator<Item = T>>(amounts: I) -> Self {
        let mut totals = Self::default();
        amounts.into_iter().for_each(|money| totals.add(money.into()));
        totals
    }
}

/// Example: `30.50 AUD + 7.00 EUR + 1 unknown amount`.
impl fmt::Display for MoneyTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown_text = (self.unknown_count > 0).then(|| format_count(self.unknown_count, "unknown amount"));
        let text = join(self.iter().map(|money| money.to_string()).chain(unknown_text), " + ");
        f.pad(if self.is_empty() { "nothing" } else { &text })
    }
}

/// Exchange rates: the value of one unit of each currency in the policy's base currency.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rates(pub BTreeMap<Currency, f64>);

impl Rates {
    /// For sorting and totals only: a missing rate defaults to 1.
    pub fn to_base_currency(&self, money: Money) -> f64 {
        money.amount.to_f64() * money.currency.and_then(|currency| self.0.get(&currency)).unwrap_or(&1.0)
    }

    /// The inverse of `to_base_currency`, rounded to two decimal places.
    pub fn convert_from_base_currency(&self, base_amount: f64, currency: Option<Currency>) -> Money {
        let rate = currency.and_then(|currency| self.0.get(&currency)).unwrap_or(&1.0);
        let scale = 10_f64.powi(currency.map_or(2, Currency::get_decimal_places).min(2) as i32);
        Money::new(Amount::from_f64_rounded((base_amount / rate * scale).round() / scale), currency)
    }

    /// Converts `money` to `target_currency`. Returns `None` if a rate is missing, or if only one side has a currency.
    pub fn convert(&self, money: Money, target_currency: Option<Currency>) -> Option<f64> {
        if money.currency == target_currency {
            return Some(money.amount.to_f64());
        }
        Some(money.amount.to_f64() * self.0.get(&money.currency?)? / self.0.get(&target_currency?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_money(amount: &str, currency: &str) -> Money {
        Money::new(amount.parse().unwrap(), currency.parse().ok())
    }

    #[test]
    fn formats_money_with_currency_decimals_without_truncation() {
        assert_eq!(parse_money("18500", "AUD").to_string(), "18,500.00 AUD");
        assert_eq!(parse_money("1000", "JPY").to_string(), "1,000 JPY");
        assert_eq!(parse_money("1.5", "KWD").to_string(), "1.500 KWD");
        assert_eq!(parse_money("-100.0001", "").to_string(), "-100.0001");
        assert_eq!(parse_money("99999999999999.99", "").amount.to_string(), "99999999999999.99");
    }

    #[test]
    fn converts_currencies_only_with_known_rates() {
        let rates = Rates([("USD".parse().unwrap(), 1.0), ("AUD".parse().unwrap(), 0.5)].into());
        assert_eq!(rates.convert(parse_money("10", "USD"), "AUD".parse().ok()), Some(20.0));
        assert_eq!(rates.convert(parse_money("10", "NGN"), "AUD".parse().ok()), None);
        assert_eq!(rates.convert(parse_money("10", ""), "AUD".parse().ok()), None);
        assert_eq!(rates.convert(parse_money("10", ""), None), Some(10.0));
    }
}
