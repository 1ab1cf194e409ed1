//! Parses country codes and names.

use super::text::{ValueError, normalise_text};
use crate::domain::country_names::find_country;
use crate::domain::money::Country;

/// Accepts an ISO 3166 alpha-2, alpha-3 or numeric code, or an English name.
pub fn parse_country(text: &str) -> Result<Country, ValueError> {
    // A spreadsheet drops the leading zeros of a numeric code.
    let padded_number = text.trim_end_matches(".0").parse::<u16>().map(|number| format!("{number:03}"));
    find_country(&normalise_text(padded_number.as_deref().unwrap_or(text)))
        .ok_or("is not a country's code or English name; --value can translate it".into())
}

#[cfg(test)]
#[test]
fn parses_country_by_code_or_name() {
    let names = [
        "au",
        "AUS",
        "036",
        "Australia",
        "United Kingdom",
        "UK",
        "U.S.A.",
        "United States",
        "Netherlands",
        "South Korea",
        "Hong Kong",
        "Vietnam",
        "Russia",
    ];
    let codes = names.map(|name| parse_country(name).map_or(name.to_owned(), |code| code.to_string()));
    assert_eq!(codes, ["AU", "AU", "AU", "AU", "GB", "GB", "US", "US", "NL", "KR", "HK", "VN", "RU"]);
    assert!(parse_country("Narnia").is_err());
}
