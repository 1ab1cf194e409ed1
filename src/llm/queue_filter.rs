//! The model turns plain words into a queue filter, which the analyst edits before it applies. It reads no record.

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::ask::MAX_QUESTION_CHARS;
use super::client::{ModelCapabilities, ModelClient};
use super::examples::ExamplePrompt;
use super::grammar::{Grammar, Slot, list_mention_slots};
use super::mentions::{Mention, Omission, ResolvedTerms, Vocabulary, find_mentions, resolve_labels, split_words};
use super::scope::{FOREIGN_CHOICES, PAYMENT_CHOICES};
use crate::storage::AsyncReader;

const FIXED_EXAMPLE_COUNT: usize = 2;
const SIMILAR_EXAMPLE_COUNT: usize = 3;
const MAX_ADJECTIVES: usize = 4;
const MAX_REPLY_TOKENS: i32 = 120;
const ALERT_CHOICES: &[&[(&str, &str)]] = &[
    &[("flagged", "rec:flag"), ("review", "rec:review"), ("allowed", "rec:allow")],
    &[("overdue", "overdue")],
    &[("escalated", "status:escalated")],
];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ProposedFilter {
    /// In the syntax of `QueueFilter`.
    pub filter: String,
    /// The analyst's names, numbers and dates that the filter does not use.
    #[serde(rename = "unused")]
    pub unused_texts: Vec<String>,
}

impl ProposedFilter {
    pub fn format_unused_notice(&self) -> Option<String> {
        (!self.unused_texts.is_empty()).then(|| format!("Not in the filter: {}.", self.unused_texts.join(", ")))
    }
}

/// Dates such as "Monday" count from now. Of `storage`, only the names of attributes are read.
pub async fn propose_queue_filter(
    model: &ModelClient,
    capabilities: &ModelCapabilities,
    storage: &AsyncReader,
    text: &str,
) -> Result<ProposedFilter> {
    let (attributes, now) = storage.read(|db| Ok((db.attributes().list_definitions()?, db.now()))).await?;
    let now = TimeZone::system().to_datetime(now.to_timestamp());
    let char_count = text.chars().count();
    ensure!(
        char_count <= MAX_QUESTION_CHARS,
        "the text has {char_count} characters; the maximum is {MAX_QUESTION_CHARS}"
    );
    let (words, vocabulary) =
        (split_words(text), Vocabulary { number_fields: vec!["score"], ..Vocabulary::new(attributes) });
    let found = find_mentions(&words, |_| false, &vocabulary, None, now);
    let mut mentions = found.mentions;
    mentions.extend(
        found.unknown_ids.into_iter().map(|id| Mention::from_name(id.clone(), &format!("\"{id}\""), Omission::Apply)),
    );
    let has_country = mentions.iter().any(|mention| mention.restricts_field("country"));
    let fixed_choices =
        [PAYMENT_CHOICES, ALERT_CHOICES].concat().into_iter().chain((!has_country).then_some(FOREIGN_CHOICES));
    let adjectives = Vec::from_iter(fixed_choices.map(|choices| Mention::from_adjectives(choices, &words)));
    let search_words = words.iter().filter(|word| word.text.len() > 2 && word.text.chars().all(char::is_alphabetic));
    let searches =
        search_words.map(|word| Mention::from_fixed_choices(&[(&format!("mentioning {}", word.text), &word.folded)]));
    let searches = Vec::from_iter(searches);
    let prompt = ExamplePrompt::parse(
        include_str!("../../assets/prompts/queue_filter.txt"),
        FIXED_EXAMPLE_COUNT,
        SIMILAR_EXAMPLE_COUNT,
    );
    let slots = [
        vec![Slot::from_fillers(&["all"])],
        vec![Slot::from_mentions(&adjectives).into_optional(); MAX_ADJECTIVES],
        vec![Slot::from_fillers(&["payments"]), Slot::from_mentions(&searches).into_optional()],
        list_mention_slots(&mentions),
    ];
    let (grammar, messages) = (Grammar(vec![slots.concat()]), prompt.build_messages(text));
    let reply =
        model.send_chat(capabilities, &messages, Vec::new(), Some(grammar.build_schema()), MAX_REPLY_TOKENS).await?;
    let labels = grammar.parse_reply(&reply.content).unwrap_or_default();
    let resolved =
        resolve_labels(&[adjectives, searches, mentions].concat(), &Vec::from_iter(labels.iter().map(String::as_str)));
    let ResolvedTerms { terms, unused_texts } = resolved.unwrap_or_default();
    ensure!(!terms.is_empty(), "the model found no filter in these words");
    Ok(ProposedFilter { filter: terms.join(" "), unused_texts })
}
