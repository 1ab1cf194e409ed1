//! Finds the figures and ids in the model's draft of a note that are not in the case's evidence.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::domain::money::Amount;
use crate::domain::text::parse_number_word;

/// Starts a draft, and stays in the note unless the analyst deletes it.
pub const MODEL_DRAFT_MARK: &str = "[Drafted by the model]";

pub struct EvidenceFigures(BTreeSet<String>);

/// Yields the byte range and the canonical form of each number or id in `text`.
fn iter_figures(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_.,:/".contains(c));
    words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).filter_map(move |word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        // "One" is usually a pronoun.
        let spelled_number = parse_number_word(word).filter(|number| *number > 1).map(|number| number.to_string());
        let figure = spelled_number.or_else(|| word.contains(char::is_numeric).then(|| word.to_lowercase()))?;
        let amount = figure.trim_end_matches(['x', '×']).replace(',', "").parse::<Amount>();
        Some((start..start + word.len(), amount.map_or(figure, |amount| amount.to_string())))
    })
}

impl EvidenceFigures {
    pub fn new(evidence_text: &str) -> Self {
        // The day and the year of a date can be written apart.
        let is_date = |word: &&str| word.trim_end_matches([',', '.']).parse::<jiff::civil::Date>().is_ok();
        let date_parts =
            Vec::from_iter(evidence_text.split_whitespace().filter(is_date).map(|date| date.replace('-', " ")));
        let texts = [evidence_text].into_iter().chain(date_parts.iter().map(String::as_str));
        Self(texts.flat_map(iter_figures).map(|(_, figure)| figure).collect())
    }

    /// Returns the byte ranges of the unsupported figures after the draft mark in `note`.
    pub fn find_unsupported(&self, note: &str) -> Vec<Range<usize>> {
        let start = note.find(MODEL_DRAFT_MARK).unwrap_or(note.len());
        iter_figures(note)
            .filter(|(range, figure)| range.start > start && !self.0.contains(figure))
            .map(|(range, _)| range)
            .collect()
    }
}

#[cfg(test)]
#[test]
fn finds_figures_and_ids_that_the_evidence_lacks() {
    let figures = EvidenceFigures::new("9,832.30 AUD from CUST-1001 · 7× the usual · 2026-12-14 10:00");
    let note = format!(
        "Rang 555. {MODEL_DRAFT_MARK} cust-1001 paid 9832.3, seven times, on 14 December 2026; CUST-10 paid 9,832 twice, three €13."
    );
    assert_eq!(
        Vec::from_iter(figures.find_unsupported(&note).into_iter().map(|range| &note[range])),
        ["CUST-10", "9,832", "three", "13"]
    );
}
