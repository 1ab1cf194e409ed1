//! The text of a signal, with placeholders for facts.

use super::fact_name::FactName;
use super::facts::Facts;
use crate::domain::serde_as_text;
use std::fmt;
use std::str::FromStr;

/// A template in which `{fact}` expands to the fact's value, `{fact|noun}` appends the pluralised noun, and
/// `{fact?yes|no}` selects a phrase by a boolean fact.
#[derive(Debug, Clone, PartialEq)]
pub struct MessageTemplate {
    source: String,
    /// Pairs of literal text and the placeholder that follows it.
    parts: Vec<(String, Option<Placeholder>)>,
}

type Placeholder = (FactName, Expansion);

#[derive(Debug, Clone, PartialEq)]
enum Expansion {
    Value,
    CountedNoun(String),
    Choice { if_true: String, if_false: String },
}

fn parse_placeholder(text: &str) -> Result<Placeholder, String> {
    let (name, expansion) = match text.split_once('|') {
        None => (text, Expansion::Value),
        Some((head, tail)) => match head.split_once('?') {
            None => (head, Expansion::CountedNoun(tail.to_owned())),
            Some((name, if_true)) => (name, Expansion::Choice { if_true: if_true.into(), if_false: tail.into() }),
        },
    };
    Ok((name.parse()?, expansion))
}

impl FromStr for MessageTemplate {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), source);
        while let Some((literal, after)) = rest.split_once('{') {
            let (placeholder, after) = after.split_once('}').ok_or("unclosed { in the message template")?;
            parts.push((literal.to_owned(), Some(parse_placeholder(placeholder)?)));
            rest = after;
        }
        parts.push((rest.to_owned(), None));
        Ok(Self { source: source.to_owned(), parts })
    }
}

impl fmt::Display for MessageTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl MessageTemplate {
    pub(super) fn iter_facts(&self) -> impl Iterator<Item = &FactName> {
        self.parts.iter().filter_map(|(_, placeholder)| placeholder.as_ref().map(|(fact, _)| fact))
    }

    pub fn render(&self, facts: &Facts) -> String {
        let mut message = String::new();
        for (literal, placeholder) in &self.parts {
            message.push_str(literal);
            let Some((fact, expansion)) = placeholder else { continue };
            let value = facts.format_named_value(fact);
            match (expansion, value.as_str()) {
                (Expansion::CountedNoun(noun), _) => {
                    message.extend([value.as_str(), " ", noun, if value == "1" { "" } else { "s" }])
                }
                (Expansion::Choice { if_true: phrase, .. }, "true")
                | (Expansion::Choice { if_false: phrase, .. }, "false") => {
                    message.push_str(phrase);
                }
                _ => message.push_str(&value),
            }
        }
        message
    }
}

serde_as_text!(MessageTemplate);
