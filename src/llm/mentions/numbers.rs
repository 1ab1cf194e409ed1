//! Numbers in an analyst's words, and the comparisons that each can stand for.

use super::mention::{Mention, Omission};
use crate::domain::money::{Amount, Currency};
use crate::domain::text::parse_number_word;

/// The phrases before a number, by operator.
const COMPARISONS: [(&str, &[&str]); 5] = [
    (">", &["over", "above", "more than"]),
    ("<", &["under", "below", "less than"]),
    (">=", &["at least", "of at least"]),
    ("<=", &["at most", "of at most", "up to"]),
    (":", &["exactly", "of exactly", "equal to"]),
];

/// Returns the number in `word` with a decimal point and no grouping, such as `1500.5` for `1.500,5` or `EUR1,500.5`.
pub fn parse_number(word: &str) -> Option<String> {
    if let Some(number) = parse_number_word(word).filter(|number| *number > 1) {
        return Some(number.to_string());
    }
    let digits = word.trim_matches(|c: char| !c.is_ascii_digit());
    let affix = String::from_iter(word.replacen(digits, "", 1).chars().filter(char::is_ascii));
    let scale = match affix.as_str() {
        "k" | "K" => 1000,
        code if code.is_empty() || Currency::parse_iso_code(code).is_ok() => 1,
        _ => return None,
    };
    // A separator before exactly three digits groups thousands.
    let is_decimal = |(whole, fraction): &(&str, &str)| fraction.len() != 3 || *whole == "0";
    let (whole, fraction) = digits.rsplit_once(['.', ',']).filter(is_decimal).unwrap_or((digits, "0"));
    let is_grouped = whole.split(['.', ',']).skip(1).all(|group| group.len() == 3);
    let amount: Amount = format!("{}.{fraction}", whole.replace(['.', ','], "")).parse().ok().filter(|_| is_grouped)?;
    let text = Amount::from_units(amount.units().checked_mul(scale)?).to_string();
    let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    (!digits.is_empty()).then(|| text.to_owned())
}

/// `numbers` are one value, or two that may be a range. `fields` are pairs of a label's prefix and the field it names.
pub fn build_number_mention(text: String, numbers: &[String], fields: &[(String, String)]) -> Mention {
    let list_comparisons = |value: &String| {
        let mut choices = vec![(format!("top {value}"), String::new())];
        for (prefix, field) in fields {
            for (operator, phrases) in COMPARISONS {
                choices.extend(
                    phrases
                        .iter()
                        .map(|phrase| (format!("{prefix}{phrase} {value}"), format!("{field}{operator}{value}"))),
                );
            }
            choices.extend((!prefix.is_empty()).then(|| (format!("{prefix}{value}"), format!("{field}:{value}"))));
        }
        choices
    };
    let choices = match numbers {
        [low, high] => {
            let format_range = |(prefix, field): &(String, String)| {
                (format!("{prefix}between {low} and {high}"), format!("{field}>={low} {field}<={high}"))
            };
            fields.iter().map(format_range).collect()
        }
        _ => numbers.iter().flat_map(list_comparisons).collect(),
    };
    Mention { text, choices, omission: Omission::Required }
}

#[cfg(test)]
#[test]
fn parses_numbers_as_people_write_them() {
    let words =
        ["500", "1,000", "1.000", "1,500.50", "1.500,5", "0.125", "2.5k", "AUD500", "20eur", "超过80的", "three"];
    let expected = ["500", "1000", "1000", "1500.5", "1500.5", "0.125", "2500", "500", "20", "80", "3"];
    assert_eq!(words.map(|word| parse_number(word).unwrap()), expected);
    assert_eq!(
        ["T-100", "10pm", "1.2.3", "one", "usd", "10:30", "9999999999999999"].map(parse_number),
        [const { None }; 7]
    );
}
