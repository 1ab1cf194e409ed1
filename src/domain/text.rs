//! Escaping of untrusted text for display, and text formatting helpers.

use std::borrow::Cow;
use std::fmt::{Display, Write};

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// True for control characters, bidirectional formatting characters and invisible characters.
pub fn is_control_or_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}')
}

/// Escapes each control or invisible character, for example as `\x1b` or `\u{202e}`.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    // Variation selectors are removed, because the width of an emoji that has one differs between terminals.
    let is_variation_selector = |c| matches!(c, '\u{fe0e}' | '\u{fe0f}');
    if !text.chars().any(|c| is_control_or_invisible(c) || is_variation_selector(c)) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars().filter(|&c| !is_variation_selector(c)) {
        let _ = match c {
            '\n' => escaped.write_str("\\n"),
            c if !is_control_or_invisible(c) => escaped.write_char(c),
            c if u32::from(c) < 0x100 => write!(escaped, "\\x{:02x}", u32::from(c)),
            c => write!(escaped, "{}", c.escape_unicode()),
        };
    }
    Cow::Owned(escaped)
}

/// Escapes `text` and truncates it with an ellipsis to at most `width` columns.
pub fn truncate_to_width(text: &str, width: usize) -> String {
    let text = escape_control_chars(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let mut used_width = 1;
    let is_within_width = |grapheme: &&str| {
        used_width += grapheme.width();
        used_width <= width
    };
    text.graphemes(true).take_while(is_within_width).chain((width > 0).then_some("…")).collect()
}

/// Escapes `text` and truncates or pads it to exactly `width` columns.
pub fn pad_to_width(text: &str, width: usize) -> String {
    let truncated = truncate_to_width(text, width);
    let padding = width.saturating_sub(truncated.width());
    truncated + &" ".repeat(padding)
}

/// Inserts commas into the integer part of `decimal_text`.
pub fn insert_thousands_separators(decimal_text: &str) -> String {
    if !decimal_text.is_ascii() {
        return decimal_text.to_owned();
    }
    let start = usize::from(decimal_text.starts_with('-'));
    let mut end = decimal_text.find('.').unwrap_or(decimal_text.len());
    let mut text = decimal_text.to_owned();
    while end > start + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

pub fn format_thousands(value: impl Display) -> String {
    insert_thousands_separators(&value.to_string())
}

/// Formats `value` with a pluralised `noun`: `1 payment`, `1,200 payments`.
pub fn format_count(value: impl Display, noun: &str) -> String {
    let value = format_thousands(value);
    format!("{value} {noun}{}", if value == "1" { "" } else { "s" })
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Joins the first `ids` that fit in `max_width` columns with spaces, and counts the others.
pub fn format_id_list(ids: &[impl Display], max_width: usize) -> String {
    let mut used_width = 0;
    let is_within_width = |id: &String| {
        used_width += id.width() + 1;
        used_width <= max_width + 1
    };
    let listed_ids =
        Vec::from_iter(ids.iter().map(|id| truncate_to_width(&id.to_string(), max_width)).take_while(is_within_width));
    match ids.len() - listed_ids.len() {
        0 => listed_ids.join(" "),
        omitted_count => format!("{} and {} more", listed_ids.join(" "), format_thousands(omitted_count)),
    }
}

/// Prefixes `id` with `noun`, as in `customer 11750`, unless it begins with a word of its own, as `CUST-1001` does.
pub fn label_id(noun: &str, id: &str) -> String {
    const MIN_WORD_LETTERS: usize = 3;
    let word = id.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_word = word.chars().count() >= MIN_WORD_LETTERS && !word.bytes().all(|byte| matches!(byte, b'a'..=b'f'));
    if is_word { id.to_owned() } else { format!("{noun} {id}") }
}

pub fn format_or_unknown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

pub fn capitalise_first(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_uppercase().chain(chars).collect()).unwrap_or_default()
}

/// Unicode simple case folding: maps all case variants of `letter` to one character.
pub fn fold_char_case(letter: char) -> char {
    let mut lowercase = letter.to_lowercase();
    match (lowercase.next(), lowercase.next()) {
        (Some('ς'), None) => 'σ',
        (Some(folded), None) => folded,
        _ => letter,
    }
}

pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(fold_char_case).collect()
}

/// Maps each byte to a lower-case letter (modulo 26), for ids that must not match a card number pattern.
pub fn encode_base26(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| char::from(b'a' + byte % 26)).collect()
}

/// Replaces control and invisible characters in `json` with `\uXXXX` escapes. The parsed value is unchanged.
pub fn escape_json_control_chars(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_control_or_invisible(c) && c != '\n' {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Returns the 1-based number of the line of `text` that contains byte `offset`.
pub fn get_line_number(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Parses TOML. The error message includes the line number.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| {
        format!(
            "line {}: {}",
            get_line_number(text, error.span().map_or(0, |span| span.start)),
            error.message().trim_end()
        )
    })
}

/// True if the whitespace-separated `list` contains `word`, ignoring ASCII case.
pub fn is_in_word_list(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|candidate| candidate.eq_ignore_ascii_case(word))
}

/// Parses an English number word from "one" to "twenty".
pub fn parse_number_word(word: &str) -> Option<u16> {
    const NUMBER_WORDS: &str = "one two three four five six seven eight nine ten eleven twelve thirteen \
        fourteen fifteen sixteen seventeen eighteen nineteen twenty";
    (1..)
        .zip(NUMBER_WORDS.split(' '))
        .find(|(_, number_word)| number_word.eq_ignore_ascii_case(word))
        .map(|(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_and_bidi_characters() {
        assert_eq!(escape_control_chars("a\x1b[2J\u{9b}\u{202e}b\n"), r"a\x1b[2J\x9b\u{202e}b\n");
        let json = escape_json_control_chars(&serde_json::to_string("\u{9b}\u{202e}\u{e0041}").unwrap());
        assert!(json.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), "\u{9b}\u{202e}\u{e0041}");
    }

    #[test]
    fn pads_to_exact_width_for_any_script() {
        for text in ["東京商事株式会社", "pay 💸💸 now ❤️", "e\u{301}\x07", ""] {
            for width in 0..20 {
                assert_eq!(pad_to_width(text, width).width(), width, "{text} in {width}");
            }
        }
    }
}
