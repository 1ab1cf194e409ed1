//! Splits an analyst's text into words.

use crate::domain::text::{fold_case, is_in_word_list, join};

const ID_NOUNS: &str = "transaction txn customer user device alert payee merchant terminal account card id";

#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    /// As typed, without surrounding punctuation.
    pub text: String,
    pub folded: String,
    pub is_quoted: bool,
}

/// Splits `text` at characters that cannot occur in an id or a number.
pub fn split_words(text: &str) -> Vec<Word> {
    let mut words = Vec::new();
    for (part_index, part) in text.split(['"', '“', '”']).enumerate() {
        let is_separator = |(index, c): (usize, char)| match c {
            ',' => !(part[..index].ends_with(char::is_numeric) && part[index + 1..].starts_with(char::is_numeric)),
            _ => c.is_whitespace() || "`()[]{}<>;?!=".contains(c),
        };
        let spaced = String::from_iter(part.char_indices().map(|pair| if is_separator(pair) { ' ' } else { pair.1 }));
        let trim_segment = |segment: &str| {
            let segment = segment.trim_end_matches("'s").trim_end_matches("’s");
            segment.trim_matches(|c: char| !c.is_alphanumeric()).to_owned()
        };
        let texts = spaced.split(' ').map(trim_segment).filter(|text| !text.is_empty());
        words.extend(texts.map(|text| Word { folded: fold_case(&text), text, is_quoted: part_index % 2 == 1 }));
    }
    words
}

pub fn join_words(words: &[Word]) -> String {
    join(words.iter().map(|word| &word.text), " ")
}

/// True if `words` have the lower-case `phrase`. A hyphen equals a space.
pub fn has_phrase(words: &[Word], phrase: &str) -> bool {
    let text = format!(" {} ", join(words.iter().map(|word| &word.folded), " "));
    text.replace('-', " ").contains(&format!(" {} ", phrase.replace('-', " ")))
}

pub fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// True if the word at `index` comes after a noun such as "customer", so that a number there is an id.
pub fn follows_id_noun(words: &[Word], index: usize) -> bool {
    words[..index].last().is_some_and(|previous| is_in_word_list(ID_NOUNS, &previous.folded))
}

/// True for the word between the ends of a range, such as "and" or "to".
pub fn is_range_connector(word: &Word) -> bool {
    is_in_word_list("and to y al und bis et au à e a en tot", &word.folded)
}

/// True for a capitalised or quoted word that does not start the text.
pub fn is_proper_noun(words: &[Word], index: usize) -> bool {
    let word = &words[index];
    let has_lower_case = words.iter().any(|word| word.text.contains(char::is_lowercase));
    word.is_quoted || index > 0 && has_lower_case && word.text.len() > 1 && word.text.starts_with(char::is_uppercase)
}
