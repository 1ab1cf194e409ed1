//! The stored values and attribute names that an analyst's words can name.

use std::collections::BTreeMap;

use super::words::split_words;
use crate::domain::attributes::{AttributeDefinition, AttributeType};
use crate::domain::filter::format_term;
use crate::domain::records::{PaymentDetails, RecordKind};
use crate::features::QueryRow;

/// Longer values are prose, which a question does not repeat whole.
const MAX_VALUE_BYTES: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct KnownValue {
    pub field: String,
    /// The filter term that selects the value.
    pub term: String,
    /// True if a misspelling, or one word of it, can stand for the value.
    pub is_name: bool,
}

#[derive(Debug, Default)]
pub struct Vocabulary {
    /// By the case-folded words that name the value.
    pub values: BTreeMap<Vec<String>, KnownValue>,
    pub attributes: Vec<AttributeDefinition>,
    /// Numeric fields besides `amount` that a number can be compared with.
    pub number_fields: Vec<&'static str>,
    /// True for a word that questions use without meaning a payee, such as "transfer".
    pub is_ordinary_word: Option<fn(&str) -> bool>,
}

impl Vocabulary {
    /// `attributes` are those that the filter can name.
    pub fn new(attributes: Vec<AttributeDefinition>) -> Self {
        Self { attributes, ..Self::default() }
    }

    fn add_value(&mut self, spelling: &str, field: &str, value: &str, is_name: bool) {
        let words = Vec::from_iter(split_words(spelling).into_iter().map(|word| word.folded));
        if !words.is_empty() && spelling.len() <= MAX_VALUE_BYTES {
            let build_value = || KnownValue { field: field.to_owned(), term: format_term(field, value), is_name };
            self.values.entry(words).or_insert_with(build_value);
        }
    }

    pub fn add_details(&mut self, details: &PaymentDetails) {
        details.payee.iter().for_each(|name| self.add_value(name, "payee", name, true));
        details.payee_id.iter().for_each(|id| self.add_value(id, "payee", id, false));
        details.device_id.iter().for_each(|id| self.add_value(id.as_str(), "device", id.as_str(), false));
        for id in details.card_id.iter().flat_map(|card| [Some(card.as_str()), card.last_four()]).flatten() {
            self.add_value(id, "card", id, false);
        }
        if let Some(country) = details.country.and_then(|code| celes::Country::from_alpha2(code.as_str()).ok()) {
            self.add_value(country.long_name.trim_start_matches("The "), "country", country.alpha2, true);
        }
    }

    /// Adds the payees, countries, devices, cards, categories and identifiers of `rows`.
    pub fn add_rows(&mut self, rows: &[QueryRow]) {
        let is_nameable = |definition: &&AttributeDefinition| {
            definition.record_kind == RecordKind::Transactions
                && matches!(definition.value_type, AttributeType::Category | AttributeType::Identifier)
        };
        let names =
            Vec::from_iter(self.attributes.iter().filter(is_nameable).map(|definition| definition.name.clone()));
        rows.iter().for_each(|row| self.add_details(&row.payment.details));
        for (name, value) in rows.iter().flat_map(|row| row.payment.attributes.list_entries()) {
            if names.iter().any(|other_name| *other_name == name) {
                let text = value.to_text();
                self.add_value(&text, &name, &text, false);
                self.add_value(&text.replace('_', " "), &name, &text, false);
            }
        }
    }
}
