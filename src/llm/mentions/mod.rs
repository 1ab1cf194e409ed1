//! Finds the names, numbers and dates in an analyst's words, and the filter terms that each can stand for.
//!
//! The model chooses among those terms by label, so it cannot introduce a value that the analyst did not write.

mod calendar;
mod finder;
mod mention;
mod numbers;
mod vocabulary;
mod words;

pub use finder::{FoundMentions, find_mentions};
pub use mention::{Mention, Omission, ResolvedTerms, resolve_labels};
pub use vocabulary::Vocabulary;
pub use words::{Word, has_digit, has_phrase, is_proper_noun, split_words};
