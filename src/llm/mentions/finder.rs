//! Matches an analyst's words with stored values, attribute names, countries, dates and numbers. A word has at most one
//! match, and the more certain kinds are tried first.

use std::ops::Range;

use jiff::civil::DateTime;

use super::calendar::find_time_mentions;
use super::mention::{Mention, Omission};
use super::numbers::{build_number_mention, parse_number};
use super::vocabulary::Vocabulary;
use super::words::{Word, follows_id_noun, has_digit, is_proper_noun, is_range_connector, join_words};
use crate::domain::attributes::AttributeType;
use crate::domain::country_names::find_country;
use crate::domain::filter::format_term;
use crate::domain::money::Currency;
use crate::domain::records::RecordKind;

/// The least Jaro-Winkler similarity of a misspelt or translated word.
const MIN_SIMILARITY: f64 = 0.87;
/// Shorter words are too common to stand for a name of which they are a part.
const MIN_PARTIAL_WORD_CHARS: usize = 4;
const MAX_COUNTRY_WORDS: usize = 3;
/// The words after an attribute's name that can be its value.
const MAX_VALUE_DISTANCE: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct FoundMentions {
    /// In the order of the words.
    pub mentions: Vec<Mention>,
    /// Words that look like an id, and match no known value.
    pub unknown_ids: Vec<String>,
    /// The payment attributes that the words name, as pairs of the words and the attribute.
    pub named_attributes: Vec<(String, String)>,
}

struct Finder<'a> {
    words: &'a [Word],
    vocabulary: &'a Vocabulary,
    is_used: Vec<bool>,
    /// Pairs of a label's prefix and the field that a number can be compared with.
    number_fields: Vec<(String, String)>,
    /// Each with the index of its first word.
    mentions: Vec<(usize, Mention)>,
    found: FoundMentions,
}

/// Skips the words that `is_skipped` accepts. A capitalised word that matches nothing becomes a term on `name_field`, or
/// a search word if that is `None`.
pub fn find_mentions(
    words: &[Word],
    is_skipped: impl Fn(&Word) -> bool,
    vocabulary: &Vocabulary,
    name_field: Option<&str>,
    now: DateTime,
) -> FoundMentions {
    let other_fields = vocabulary.number_fields.iter().map(|field| (format!("with {field} "), (*field).to_owned()));
    let number_fields = [(String::new(), "amount".to_owned())].into_iter().chain(other_fields).collect();
    let is_used = words.iter().map(is_skipped).collect();
    let mut finder =
        Finder { words, vocabulary, is_used, number_fields, mentions: Vec::new(), found: FoundMentions::default() };
    finder.find_whole_values(2);
    for (range, mention) in find_time_mentions(words, &finder.is_used, now) {
        finder.add_mention(range, mention);
    }
    finder.find_countries_and_currencies();
    finder.find_attributes();
    finder.find_whole_values(1);
    finder.find_numbers_and_ids();
    finder.find_partial_names();
    finder.find_unknown_names(name_field);
    finder.mentions.sort_by_key(|(index, _)| *index);
    FoundMentions { mentions: finder.mentions.into_iter().map(|(_, mention)| mention).collect(), ..finder.found }
}

fn is_similar(word: &str, other: &str) -> bool {
    let is_long = |text: &str| text.len() > MIN_PARTIAL_WORD_CHARS && !has_digit(text);
    word == other || is_long(word) && is_long(other) && strsim::jaro_winkler(word, other) >= MIN_SIMILARITY
}

impl Finder<'_> {
    fn add_mention(&mut self, range: Range<usize>, mention: Mention) {
        self.mentions.push((range.start, mention));
        self.is_used[range].fill(true);
    }

    fn add_name(&mut self, range: Range<usize>, term: &str, omission: Omission) {
        self.add_mention(range.clone(), Mention::from_name(join_words(&self.words[range]), term, omission));
    }

    /// True if the word at `index` is unlikely to equal a name by chance.
    fn is_distinctive(&self, index: usize) -> bool {
        let (word, previous) = (&self.words[index].folded, self.words[..index].last());
        let is_ordinary = self.vocabulary.is_ordinary_word.is_none_or(|is_ordinary_word| is_ordinary_word(word));
        is_proper_noun(self.words, index) || !is_ordinary && previous.is_none_or(|previous| previous.folded != "this")
    }

    fn list_free_indexes(&self) -> Vec<usize> {
        (0..self.words.len()).filter(|index| !self.is_used[*index]).collect()
    }

    /// Returns the first unused words that `is_match` pairs with all of `expected`.
    fn find_sequence(&self, expected: &[String], is_match: fn(&str, &str) -> bool) -> Option<Range<usize>> {
        let is_match_at =
            |index: usize, other: &String| !self.is_used[index] && is_match(&self.words[index].folded, other);
        let last_start = self.words.len().checked_sub(expected.len())?;
        let start =
            (0..=last_start).find(|start| (*start..).zip(expected).all(|(index, other)| is_match_at(index, other)))?;
        Some(start..start + expected.len())
    }

    /// Matches the values of at least `min_word_count` words: exact ones first, and among those the longest.
    fn find_whole_values(&mut self, min_word_count: usize) {
        let mut values =
            Vec::from_iter(self.vocabulary.values.iter().filter(|(words, _)| words.len() >= min_word_count));
        values.sort_by_key(|(words, _)| std::cmp::Reverse(words.len()));
        for is_exact in [true, false] {
            for (value_words, value) in values.iter().filter(|(_, value)| is_exact || value.is_name) {
                let is_match = if is_exact { |a: &str, b: &str| a == b } else { is_similar };
                let Some(range) = self.find_sequence(value_words, is_match) else { continue };
                let (index, text) = (range.start, &self.words[range.start].text);
                // One ordinary word can be a payee's name or a category by chance, and a number is usually an amount.
                let omission = match range.len() {
                    2.. => Omission::Apply,
                    _ if parse_number(text).is_some() && !follows_id_noun(self.words, index) => continue,
                    _ if has_digit(text) || is_proper_noun(self.words, index) => Omission::Apply,
                    _ if value.is_name && self.is_distinctive(index) => Omission::Apply,
                    _ if text.chars().count() < 3 => continue,
                    _ => Omission::Ignore,
                };
                self.add_name(range, &value.term, omission);
            }
        }
    }

    /// A code counts only in upper case, since "in", "to" and "all" are codes too.
    fn find_countries_and_currencies(&mut self) {
        for word_count in (1..=MAX_COUNTRY_WORDS.min(self.words.len())).rev() {
            for start in 0..=self.words.len() - word_count {
                let (range, text) = (start..start + word_count, join_words(&self.words[start..start + word_count]));
                let is_code =
                    text.len() <= 3 && !text.contains(char::is_lowercase) && is_proper_noun(self.words, start);
                let is_name = self.words[range.clone()].iter().any(|word| word.text.len() > 3)
                    && !self.words[start].folded.starts_with("the");
                if self.is_used[range.clone()].contains(&true) || has_digit(&text) || !(is_code || is_name) {
                    continue;
                }
                if let Some(country) = find_country(&text) {
                    self.add_name(range, &format!("country:{country}"), Omission::Apply);
                } else if let Some(currency) = Currency::parse_iso_code(&text).ok().filter(|_| is_code) {
                    self.add_name(range, &format!("currency:{currency}"), Omission::Apply);
                }
            }
        }
    }

    fn find_attributes(&mut self) {
        for definition in &self.vocabulary.attributes {
            let name = &definition.name;
            let spellings = [name.split('_').map(str::to_owned).collect(), vec![name.clone()]];
            let find_spelling =
                |words: &Vec<String>| self.find_sequence(words, |a, b| a == b || a.strip_suffix('s') == Some(b));
            let Some(range) = spellings.iter().find_map(find_spelling) else { continue };
            let text = join_words(&self.words[range.clone()]);
            let value_words =
                self.words[range.end..].iter().take(MAX_VALUE_DISTANCE).filter(|word| !has_digit(&word.text));
            let choices = match definition.value_type {
                AttributeType::Boolean => {
                    vec![
                        (format!("with {text}"), format!("{name}:yes")),
                        (format!("without {text}"), format!("{name}:no")),
                    ]
                }
                AttributeType::Number | AttributeType::Timestamp => Vec::new(),
                _ => value_words
                    .map(|word| (format!("with {text} {}", word.text), format_term(name, &word.text)))
                    .collect(),
            };
            self.number_fields.push((format!("with {text} "), name.clone()));
            if definition.record_kind == RecordKind::Transactions {
                self.found.named_attributes.push((text.clone(), name.clone()));
            }
            self.add_mention(range, Mention { text, choices, omission: Omission::Ignore });
        }
    }

    fn find_numbers_and_ids(&mut self) {
        let parse_numbers = |word: &Word| word.text.splitn(2, '-').map(parse_number).collect::<Option<Vec<_>>>();
        for index in 0..self.words.len() {
            let (text, numbers) = (&self.words[index].text, parse_numbers(&self.words[index]));
            if self.is_used[index] || numbers.is_none() && !has_digit(text) {
                continue;
            }
            let has_id_format = numbers.is_none() && text.len() >= 3 && text.starts_with(char::is_alphabetic);
            if has_digit(text) && (has_id_format || follows_id_noun(self.words, index)) {
                self.found.unknown_ids.push(text.clone());
                self.is_used[index] = true;
                continue;
            }
            let (mut numbers, mut range) = (numbers.unwrap_or_default(), index..index + 1);
            // One word between two numbers, as in "10 and 50", makes a range.
            if let Some(high) = self.words.get(index + 2).and_then(parse_numbers).filter(|_| numbers.len() == 1)
                && !self.is_used[index + 1..index + 3].contains(&true)
                && is_range_connector(&self.words[index + 1])
            {
                numbers.extend(high.into_iter().take(1));
                range.end += 2;
            }
            let mention = build_number_mention(join_words(&self.words[range.clone()]), &numbers, &self.number_fields);
            self.add_mention(range, mention);
        }
    }

    /// Matches one word of a name, such as "pharmacy", as a substring of payees' names.
    fn find_partial_names(&mut self) {
        for index in self.list_free_indexes() {
            let folded = &self.words[index].folded;
            let payees = self.vocabulary.values.iter().filter(|(_, value)| value.is_name && value.field == "payee");
            let is_same = |word: &&String| *word == folded || folded.strip_suffix('s') == Some(word.as_str());
            if let Some(word) = payees.flat_map(|(words, _)| words).find(is_same)
                && word.chars().count() >= MIN_PARTIAL_WORD_CHARS
            {
                let omission = if self.is_distinctive(index) { Omission::Apply } else { Omission::Ignore };
                self.add_name(index..index + 1, &format_term("payee", word), omission);
            }
        }
    }

    fn find_unknown_names(&mut self, name_field: Option<&str>) {
        let indexes =
            Vec::from_iter(self.list_free_indexes().into_iter().filter(|index| is_proper_noun(self.words, *index)));
        for run in indexes.chunk_by(|index, next_index| index + 1 == *next_index) {
            let range = run[0]..run[0] + run.len();
            let text = join_words(&self.words[range.clone()]);
            let term = name_field.map_or_else(|| format!("\"{text}\""), |field| format_term(field, &text));
            self.add_name(range, &term, Omission::Report);
        }
    }
}
