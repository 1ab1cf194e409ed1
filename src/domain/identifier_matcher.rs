//! Finds a person's names and contact details in free text, however they are spaced or capitalised.

use regex::{Regex, RegexBuilder, escape};
use serde_json::Value;

use super::entities::NamedEntity;
use super::entity_values::{ADDRESS_KIND, PHONE_KIND, normalise_entity_value};
use super::text::join;

/// A shorter name or value also occurs in texts that are not about this person.
const MIN_NAME_BYTES: usize = 5;
const MIN_NAME_PART_BYTES: usize = 3;
const MIN_VALUE_BYTES: usize = 7;
const MAX_COMPILED_BYTES: usize = 1 << 30;
/// Separates words, in plain text and in JSON.
const WORD_SEPARATOR: &str = r"(?:[\s\pP]|\\[ntr])+";
/// Scripts without case have no spaces between words, so their letters do not extend a match.
const NON_WORD_CHARACTER: &str = r"[^\p{Cased}0-9]";

#[derive(Debug, Clone, PartialEq)]
pub enum Identifier {
    Name(String),
    Contact(NamedEntity),
}

/// Returns the words of `text`, escaped for a pattern.
fn split_words(text: &str) -> Vec<String> {
    text.split(|c: char| c.is_whitespace() || c.is_ascii_punctuation())
        .filter(|word| !word.is_empty())
        .map(escape)
        .collect()
}

impl Identifier {
    /// Returns the patterns of the spellings, each with whether it must begin a word.
    fn list_patterns(&self) -> Vec<(String, bool)> {
        match self {
            Self::Name(name) => {
                let mut words = split_words(name);
                if words.concat().len() < MIN_NAME_BYTES {
                    return Vec::new();
                }
                let given_order = words.join(WORD_SEPARATOR);
                words.rotate_right(1);
                vec![(given_order, true), (words.join(WORD_SEPARATOR), true)]
            }
            Self::Contact(NamedEntity { kind, value, .. }) => {
                let spellings = [Some(value.trim().to_owned()), normalise_entity_value(kind, value)];
                let build_pattern = |text: String| match kind.as_str() {
                    // A calling code or a trunk prefix may precede a national number.
                    PHONE_KIND if text.bytes().all(|byte| byte.is_ascii_digit()) => {
                        (join(text.chars(), r"[ .()/-]{0,2}"), false)
                    }
                    ADDRESS_KIND => (split_words(&text).join(WORD_SEPARATOR), true),
                    _ => (escape(&text), true),
                };
                spellings
                    .into_iter()
                    .flatten()
                    .filter(|text| text.len() >= MIN_VALUE_BYTES)
                    .map(build_pattern)
                    .collect()
            }
        }
    }
}

#[derive(Debug, Clone)]
pub struct IdentifierMatcher {
    /// Ignores word boundaries, which an escape sequence in JSON would hide.
    prefilter: Regex,
    regex: Regex,
}

impl IdentifierMatcher {
    pub fn new<'a>(identifiers: impl IntoIterator<Item = &'a Identifier>) -> Result<Self, regex::Error> {
        Self::from_patterns(&Vec::from_iter(identifiers.into_iter().flat_map(Identifier::list_patterns)))
    }

    /// Matches each word of the names among `identifiers`.
    pub fn from_name_parts<'a>(identifiers: impl IntoIterator<Item = &'a Identifier>) -> Result<Self, regex::Error> {
        let names = identifiers
            .into_iter()
            .filter_map(|identifier| if let Identifier::Name(name) = identifier { Some(name) } else { None });
        let words = names.flat_map(|name| split_words(name)).filter(|word| word.len() >= MIN_NAME_PART_BYTES);
        Self::from_patterns(&Vec::from_iter(words.map(|word| (word, true))))
    }

    fn from_patterns(patterns: &[(String, bool)]) -> Result<Self, regex::Error> {
        const NEVER: &str = r"[a&&b]";
        let [words, suffixes] = [true, false].map(|begins_word| {
            let selected = patterns.iter().filter(|(_, other)| *other == begins_word);
            join(selected.map(|(pattern, _)| pattern.as_str()).chain([NEVER]), "|")
        });
        let compile =
            |pattern: String| RegexBuilder::new(&pattern).case_insensitive(true).size_limit(MAX_COMPILED_BYTES).build();
        Ok(Self {
            prefilter: compile(format!("{words}|{suffixes}"))?,
            regex: compile(format!("(?:(?:^|{NON_WORD_CHARACTER})(?:{words})|{suffixes})(?:{NON_WORD_CHARACTER}|$)"))?,
        })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.prefilter.is_match(text) && self.regex.is_match(text)
    }

    /// False only if no string in `json` matches.
    pub fn may_match_json(&self, json: &str) -> bool {
        self.prefilter.is_match(json)
    }

    /// A spreadsheet stores a phone number as a number, so numbers are tested too.
    pub fn is_match_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_match(text),
            Value::Number(number) => self.is_match(&number.to_string()),
            Value::Array(elements) => elements.iter().any(|element| self.is_match_in_value(element)),
            Value::Object(members) => members.values().any(|member| self.is_match_in_value(member)),
            Value::Null | Value::Bool(_) => false,
        }
    }

    pub fn is_match_in_json(&self, json: &str) -> bool {
        self.may_match_json(json) && serde_json::from_str(json).is_ok_and(|value| self.is_match_in_value(&value))
    }
}

#[cfg(test)]
#[test]
fn matches_other_spellings_and_no_longer_words() {
    let build_contact = |kind: &str, value: &str| {
        Identifier::Contact(NamedEntity { kind: kind.to_owned(), value: value.to_owned(), entity: "".into() })
    };
    let names = ["Zoë O'Neill", "山田太郎", "Al"].map(|name| Identifier::Name(name.to_owned()));
    let contacts = [build_contact("phone", "+61 412 345 678"), build_contact("ip", "203.0.113.9")];
    let matcher = IdentifierMatcher::new(names.iter().chain(&contacts)).unwrap();
    for text in [
        "hi\nZOË\nO’NEILL.",
        "Neill, Zoë O",
        "zoë_o_neill@x.org",
        "昨日山田太郎さん",
        "(04) 1234-5678",
        "from 203.0.113.9",
    ] {
        assert!(matcher.is_match_in_json(&Value::from(text).to_string()), "{text}");
    }
    for text in ["Zoë O'Neillson", "Al", "04123456789", "203.0.113.91", ""] {
        assert!(!matcher.is_match(text), "{text}");
    }
    assert!(!IdentifierMatcher::new([]).unwrap().is_match("any text"));
}
