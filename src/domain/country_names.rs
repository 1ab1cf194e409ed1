//! Finds a country by its code or English name.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::money::Country;

fn normalise_country_name(name: &str) -> String {
    let name: String = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    name.strip_prefix("the").filter(|rest| rest.len() > 1).map_or(name.clone(), str::to_owned)
}

/// Accepts an ISO 3166 alpha-2, alpha-3 or three-digit code, or an English name.
pub fn find_country(text: &str) -> Option<Country> {
    static CODES_BY_NAME: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        let mut codes_by_name = HashMap::new();
        for iso_country in celes::Country::get_countries() {
            let names = [iso_country.alpha2, iso_country.alpha3, iso_country.code, iso_country.long_name];
            codes_by_name.extend(names.map(|name| (normalise_country_name(name), iso_country.alpha2)));
        }
        let aliases = [
            ("uk", "GB"),
            ("uae", "AE"),
            ("czechrepublic", "CZ"),
            ("ivorycoast", "CI"),
            ("côtedivoire", "CI"),
            ("türkiye", "TR"),
        ];
        codes_by_name.extend(aliases.map(|(name, code)| (name.to_owned(), code)));
        codes_by_name
    });
    let name = normalise_country_name(text);
    let code = CODES_BY_NAME.get(&name).copied();
    code.or_else(|| name.parse::<celes::Country>().ok().map(|iso_country| iso_country.alpha2))?.parse().ok()
}
