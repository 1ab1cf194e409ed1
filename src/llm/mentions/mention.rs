//! A part of the analyst's text, with the filter terms that it can stand for.

use super::words::{Word, has_phrase};
use crate::domain::filter::{get_term_field, split_terms};
use crate::domain::text::truncate_to_width;

/// What happens if the model chooses none of a mention's labels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Omission {
    /// The words may mean something else.
    Ignore,
    /// The first choice applies.
    Apply,
    /// The answer says that the words were not used.
    Report,
    /// Like `Report`, but the model is not given that option.
    Required,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mention {
    /// As typed. Empty for choices that are offered whatever the words.
    pub text: String,
    /// Pairs of a label for the model and terms in the filter syntax. They exclude each other.
    pub choices: Vec<(String, String)>,
    pub omission: Omission,
}

impl Mention {
    pub fn from_fixed_choices(choices: &[(&str, &str)]) -> Self {
        let choices = choices.iter().map(|(label, terms)| ((*label).to_owned(), (*terms).to_owned())).collect();
        Self { text: String::new(), choices, omission: Omission::Ignore }
    }

    /// `choices` are adjectives that any words may imply. One that `words` have verbatim is certain.
    pub fn from_adjectives(choices: &[(&str, &str)], words: &[Word]) -> Self {
        match choices.iter().find(|(label, _)| has_phrase(words, label) && !has_phrase(words, &format!("not {label}")))
        {
            // "Card" is more often a noun.
            Some(choice) if choice.0 != "card" => {
                Self { omission: Omission::Apply, ..Self::from_fixed_choices(&[*choice]) }
            }
            _ => Self::from_fixed_choices(choices),
        }
    }

    /// Offers `term` and its negation.
    pub fn from_name(text: String, term: &str, omission: Omission) -> Self {
        let positive =
            ["to", "from", "at", "in", "with", "for"].map(|word| (format!("{word} {text}"), term.to_owned()));
        let negative = ["except", "outside", "not"].map(|word| (format!("{word} {text}"), format!("!{term}")));
        Self { choices: positive.into_iter().chain(negative).collect(), text, omission }
    }

    pub fn is_on_field(&self, field: &str) -> bool {
        self.choices.first().and_then(|(_, terms)| get_term_field(terms)) == Some(field)
    }

    /// True if the words certainly restrict `field`.
    pub fn restricts_field(&self, field: &str) -> bool {
        self.omission == Omission::Apply && self.is_on_field(field)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct ResolvedTerms {
    pub terms: Vec<String>,
    /// The analyst's names, numbers and dates that no term has.
    pub unused_texts: Vec<String>,
}

/// Returns the terms that `labels` choose. Fails with the first label that no mention offers.
pub fn resolve_labels(mentions: &[Mention], labels: &[&str]) -> Result<ResolvedTerms, String> {
    let find_terms = |mention: &'_ Mention, label: &str| {
        mention.choices.iter().find(|(other_label, _)| other_label == label).map(|(_, terms)| terms.clone())
    };
    if let Some(label) = labels.iter().find(|label| mentions.iter().all(|mention| find_terms(mention, label).is_none()))
    {
        return Err(truncate_to_width(label, 60));
    }
    let mut resolved = ResolvedTerms::default();
    for mention in mentions {
        let default_terms = mention.choices.first().filter(|_| mention.omission == Omission::Apply);
        let terms = labels.iter().find_map(|label| find_terms(mention, label));
        let terms = terms.or(default_terms.map(|(_, terms)| terms.clone())).map(|terms| split_terms(&terms));
        // All terms must hold, so a second payee or country would match nothing.
        let is_second_value = |term: &String| {
            let prefix =
                get_term_field(term).map(|field| format!("{field}:")).filter(|prefix| term.starts_with(prefix));
            prefix.is_some_and(|prefix| resolved.terms.iter().any(|other| other.starts_with(&prefix) && other != term))
        };
        match terms.filter(|terms| !terms.iter().any(is_second_value)) {
            Some(mut terms) => {
                terms.retain(|term| !resolved.terms.contains(term));
                resolved.terms.extend(terms);
            }
            None => resolved.unused_texts.extend((mention.omission != Omission::Ignore).then(|| mention.text.clone())),
        }
    }
    Ok(resolved)
}
