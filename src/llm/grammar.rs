//! A restricted English in which the model restates an analyst's words. A small model paraphrases more faithfully than
//! it fills in JSON fields, and needs fewer tokens for it. Each phrase stands for a label, so the reply is still a
//! list of choices.

use serde_json::{Value, json};

use super::mentions::{Mention, Omission};
use crate::domain::text::join;

/// One position in a sentence.
#[derive(Debug, Clone)]
pub struct Slot {
    /// Pairs of a phrase and its label. A filler has an empty label.
    options: Vec<(String, String)>,
    is_required: bool,
}

impl Slot {
    pub fn new<P: Into<String>, L: Into<String>>(options: impl IntoIterator<Item = (P, L)>) -> Self {
        let options = options.into_iter().map(|(phrase, label)| (phrase.into(), label.into()));
        // These characters would need a second level of escapes inside the reply's JSON string.
        let is_plain =
            |(phrase, _): &(String, String)| !phrase.contains(|c: char| c.is_control() || "\\\"".contains(c));
        Self { options: options.filter(is_plain).collect(), is_required: true }
    }

    /// Each of `labels` is its own phrase.
    pub fn from_labels<L: Into<String>>(labels: impl IntoIterator<Item = L>) -> Self {
        Self::new(labels.into_iter().map(Into::into).map(|label: String| (label.clone(), label)))
    }

    pub fn from_fillers(phrases: &[&str]) -> Self {
        Self::new(phrases.iter().map(|phrase| (*phrase, "")))
    }

    /// Offers the choices of all `mentions`.
    pub fn from_mentions<'m>(mentions: impl IntoIterator<Item = &'m Mention>) -> Self {
        Self::from_labels(mentions.into_iter().flat_map(|mention| &mention.choices).map(|(label, _)| label))
    }

    pub fn into_optional(self) -> Self {
        Self { is_required: false, ..self }
    }

    pub fn merge(self, other: Self) -> Self {
        Self { options: [self.options, other.options].concat(), ..self }
    }
}

/// Returns a slot for each of `mentions`. The model must place those whose meaning is certain.
pub fn list_mention_slots<'m>(mentions: impl IntoIterator<Item = &'m Mention>) -> Vec<Slot> {
    let build_slot = |mention: &Mention| Slot {
        is_required: matches!(mention.omission, Omission::Apply | Omission::Required),
        ..Slot::from_mentions([mention])
    };
    mentions.into_iter().map(build_slot).collect()
}

/// Alternative sentences, each of which starts with a required slot.
pub struct Grammar(pub Vec<Vec<Slot>>);

fn escape_phrase(phrase: &str) -> String {
    phrase.chars().flat_map(|c| "^$.[]()|{}*+?".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Returns the labels of the phrases that make up `text`, each of which is followed by a space.
fn match_slots(slots: &[Slot], text: &str) -> Option<Vec<String>> {
    let Some((slot, later_slots)) = slots.split_first() else { return text.is_empty().then(Vec::new) };
    let mut visited_lengths = Vec::new();
    let labels = slot.options.iter().find_map(|(phrase, label)| {
        let rest = text.strip_prefix(phrase)?.strip_prefix(' ').filter(|_| !visited_lengths.contains(&phrase.len()))?;
        visited_lengths.push(phrase.len());
        let label = (!label.is_empty()).then(|| label.clone());
        Some(label.into_iter().chain(match_slots(later_slots, rest)?).collect())
    });
    labels.or_else(|| (!slot.is_required || slot.options.is_empty()).then(|| match_slots(later_slots, text))?)
}

impl Grammar {
    /// Ollama applies the pattern while it samples, and does not add it to the prompt.
    pub fn build_schema(&self) -> Value {
        let format_slot = |(index, slot): (usize, &Slot)| {
            let phrases = join(slot.options.iter().map(|(phrase, _)| escape_phrase(phrase)), "|");
            format!("({}({phrases})){}", if index == 0 { "" } else { " " }, if slot.is_required { "" } else { "?" })
        };
        let format_sentence = |slots: &Vec<Slot>| {
            join(slots.iter().filter(|slot| !slot.options.is_empty()).enumerate().map(format_slot), "")
        };
        json!({"type": "string", "pattern": format!("^({})$", join(self.0.iter().map(format_sentence), "|"))})
    }

    /// Returns the distinct labels of `reply`, or `None` if it is not a sentence of this grammar in a JSON string.
    pub fn parse_reply(&self, reply: &str) -> Option<Vec<String>> {
        let text = serde_json::from_str::<String>(reply).ok()? + " ";
        let labels = self.0.iter().find_map(|slots| match_slots(slots, &text))?;
        Some(indexmap::IndexSet::<String>::from_iter(labels).into_iter().collect())
    }
}

#[cfg(test)]
#[test]
fn parses_only_sentences_of_the_pattern() {
    let slots = vec![
        Slot::new([("sum", "total"), ("sum of", "total")]),
        Slot::from_labels(["a.b", "x\"y"]).into_optional(),
        Slot::from_fillers(&["payments"]),
    ];
    let grammar = Grammar(vec![slots, vec![Slot::from_labels(["unknown"])]]);
    assert_eq!(grammar.build_schema()["pattern"], r"^(((sum|sum of))( (a\.b))?( (payments))|((unknown)))$");
    assert_eq!(grammar.parse_reply(r#""sum of a.b payments""#).unwrap(), ["total", "a.b"]);
    assert_eq!(grammar.parse_reply(r#""sum payments""#).unwrap(), ["total"]);
    for reply in [r#""sum""#, r#""sum axb payments""#, r#""unknown payments""#, "unknown"] {
        assert_eq!(grammar.parse_reply(reply), None, "{reply}");
    }
}
