//! Splits a filter into terms, and resolves each name to a built-in field or an attribute.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use jiff::tz::TimeZone;

use super::attributes::AttributePredicate;
use super::comparison::Comparison;
use crate::domain::attributes::AttributeDefinition;
use crate::domain::records::RecordKind;
use crate::domain::text::join;

const MAX_TERMS: usize = 20;
const MAX_SUGGESTIONS: usize = 3;
/// The least Jaro-Winkler similarity of a suggested name.
const MIN_SUGGESTION_SIMILARITY: f64 = 0.8;

/// A predicate on a built-in field of the records that a filter selects.
pub trait FieldPredicate: Sized {
    /// The record kinds whose attributes a filter can name, in order of precedence.
    const ATTRIBUTE_SOURCES: &[RecordKind];

    fn list_field_names() -> Vec<&'static str>;

    /// Parses a term without an operator. Returns `None` if `word` is to be searched for.
    fn parse_keyword(_word: &str) -> Option<Self> {
        None
    }

    /// Returns `None` if `name` is not a built-in field.
    fn parse_field(
        name: &str,
        comparison: Comparison,
        value: &str,
        time_zone: &TimeZone,
    ) -> Option<Result<Self, String>>;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Predicate<F> {
    /// A lower-case substring of an id, a name or an attribute value.
    Substring(String),
    Field(F),
    Attribute(AttributePredicate),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Term<F> {
    pub is_negated: bool,
    pub predicate: Predicate<F>,
}

/// A conjunction of terms.
#[derive(Debug, Clone, PartialEq)]
pub struct Filter<F>(pub Vec<Term<F>>);

impl<F> Default for Filter<F> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<F: FieldPredicate> Filter<F> {
    /// A time without an offset is in `time_zone`.
    pub fn parse(text: &str, definitions: &[AttributeDefinition], time_zone: &TimeZone) -> Result<Self, String> {
        let list_kind_definitions =
            |kind: &'static RecordKind| definitions.iter().filter(move |definition| definition.record_kind == *kind);
        let definitions = Vec::from_iter(F::ATTRIBUTE_SOURCES.iter().flat_map(list_kind_definitions));
        let mut terms = Vec::new();
        for term_text in split_terms(text).iter().map(|term_text| term_text.replace('"', "")) {
            if let Some(predicate) = parse_predicate(term_text.trim_start_matches('!'), &definitions, time_zone)? {
                terms.push(Term { is_negated: term_text.starts_with('!'), predicate });
            }
        }
        if terms.len() > MAX_TERMS {
            return Err(format!("the filter has {} terms; the maximum is {MAX_TERMS}", terms.len()));
        }
        Ok(Self(terms))
    }

    /// Returns each attribute term's `is_negated` and predicate.
    pub fn iter_attribute_terms(&self) -> impl Iterator<Item = (bool, &AttributePredicate)> {
        self.0.iter().filter_map(|term| match &term.predicate {
            Predicate::Attribute(predicate) => Some((term.is_negated, predicate)),
            _ => None,
        })
    }
}

/// Splits `text` at whitespace, except inside double quotes and around a comparison operator. Quotes are kept.
pub fn split_terms(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let tokens = text.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    let mut terms: Vec<String> = Vec::new();
    for token in tokens.filter(|token| !token.is_empty()) {
        match terms.last_mut() {
            Some(last)
                if last.ends_with(['<', '>', '=']) && !last.ends_with(":=")
                    || token.starts_with(['<', '>', '='])
                    || token.starts_with("!=") =>
            {
                last.push_str(token)
            }
            _ => terms.push(token.to_owned()),
        }
        // `!` and `=` have been joined into an operator.
        if let [.., previous, last] = &mut terms[..]
            && last.starts_with("!=")
        {
            previous.push_str(last);
            terms.pop();
        }
    }
    terms
}

/// Splits `body` at its first operator, where `:` means `=`.
fn split_at_operator(body: &str) -> Option<(&str, Comparison, &str)> {
    let colon_parts = body.split_once(':').map(|(name, value)| (name, Comparison::Equal, value));
    [colon_parts, Comparison::split_expression(body)].into_iter().flatten().min_by_key(|(name, ..)| name.len())
}

/// Returns the name before the operator of `term_text`, or `None` for a bare word.
pub fn get_term_field(term_text: &str) -> Option<&str> {
    let (name, ..) = split_at_operator(term_text.trim_start_matches('!'))?;
    is_identifier(strip_attribute_prefix(name)).then_some(name)
}

/// Formats `field:value` so that it parses as one term, whatever `value` contains.
pub fn format_term(field: &str, value: &str) -> String {
    let is_plain = value.trim_start_matches('=').chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
    if is_plain { format!("{field}:{value}") } else { format!("{field}:\"{}\"", value.replace('"', "")) }
}

fn strip_attribute_prefix(name: &str) -> &str {
    name.strip_prefix("attributes.").unwrap_or(name)
}

/// Returns `None` for an incomplete term, such as `amount<`.
fn parse_predicate<F: FieldPredicate>(
    body: &str,
    definitions: &[&AttributeDefinition],
    time_zone: &TimeZone,
) -> Result<Option<Predicate<F>>, String> {
    if let Some((name, comparison, value)) = split_at_operator(body).filter(|_| body.parse::<Ipv6Addr>().is_err()) {
        let name = name.to_lowercase();
        let parse_attribute = || {
            let has_name = |definition: &&AttributeDefinition| {
                strip_attribute_prefix(&definition.name).eq_ignore_ascii_case(strip_attribute_prefix(&name))
            };
            let definitions = Vec::from_iter(definitions.iter().copied().filter(has_name));
            Some(AttributePredicate::parse(&definitions, comparison, value, time_zone)?.map(Predicate::Attribute))
        };
        let field_result = F::parse_field(&name, comparison, value, time_zone);
        match field_result.map(|result| result.map(Predicate::Field)).or_else(parse_attribute) {
            Some(_) if value.is_empty() => return Ok(None),
            Some(result) => return result.map(Some),
            None if is_identifier(strip_attribute_prefix(&name)) => {
                return Err(format_unknown_name::<F>(&name, definitions));
            }
            None => {}
        }
    }
    let word = body.to_lowercase();
    Ok(F::parse_keyword(&word).map(Predicate::Field).or((!word.is_empty()).then_some(Predicate::Substring(word))))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn format_unknown_name<F: FieldPredicate>(name: &str, definitions: &[&AttributeDefinition]) -> String {
    let field_names = F::list_field_names();
    let known_names: BTreeSet<&str> =
        definitions.iter().map(|definition| definition.name.as_str()).chain(field_names.iter().copied()).collect();
    let compute_similarity = |known_name: &str| {
        let (name, known_name) = (strip_attribute_prefix(name), strip_attribute_prefix(known_name));
        let is_part = name.len() >= 3 && known_name.contains(name);
        strsim::jaro_winkler(name, known_name).max(if is_part { MIN_SUGGESTION_SIMILARITY } else { 0.0 })
    };
    let mut suggestions: Vec<(f64, &str)> = (known_names.into_iter())
        .map(|known_name| (compute_similarity(known_name), known_name))
        .filter(|(similarity, _)| *similarity >= MIN_SUGGESTION_SIMILARITY)
        .collect();
    suggestions.sort_by(|a, b| b.0.total_cmp(&a.0));
    if suggestions.is_empty() {
        return format!(
            "there is no field \"{name}\", and no such attribute; the fields are {}",
            field_names.join(", ")
        );
    }
    let suggested_names = suggestions.iter().take(MAX_SUGGESTIONS).map(|(_, known_name)| known_name);
    format!("there is no field \"{name}\"; similar names: {}", join(suggested_names, ", "))
}
