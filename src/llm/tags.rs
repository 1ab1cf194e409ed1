//! The model tags a payment's reference and a customer's statement. The request has no tools, and its reply is an enum.

use anyhow::Result;
use serde_json::json;

use super::examples::ExamplePrompt;
use super::findings::FoundLead;
use super::session::ModelSession;
use crate::audit;
use crate::domain::case::{Lead, LeadTarget};
use crate::domain::event::{Event, EventPayload};
use crate::domain::ids::AlertId;
use crate::domain::text::{is_in_word_list, truncate_to_width};
use crate::storage::{AuditQuery, ReadTransaction, Topic};

/// An attribute holds free text if its name ends with one of these words.
const FREE_TEXT_NOUNS: &str = "reference statement description narrative memo remittance message purpose comment";
const FIXED_EXAMPLE_COUNT: usize = 9;
const SIMILAR_EXAMPLE_COUNT: usize = 2;
const MAX_TAGGED_TEXTS: usize = 2;
const MAX_TEXT_WIDTH: usize = 400;
const MAX_QUOTE_WIDTH: usize = 120;
const MAX_REPLY_TOKENS: i32 = 20;

/// The topics that the model chooses from, each with its tag. Offered a single "none", small models choose it for
/// nearly everything.
const TOPICS: [(&str, Option<&str>); 11] = [
    ("account safety", Some("impersonation")),
    ("police or tax", Some("impersonation")),
    ("investment", Some("investment")),
    ("romance", Some("romance")),
    ("new bank details", Some("invoice")),
    ("shopping", None),
    ("bills", None),
    ("family", None),
    ("income", None),
    ("own money", None),
    ("other", None),
];

/// False for a code such as `INV-20419`, which says nothing about its purpose.
fn has_words(text: &str) -> bool {
    text.split_whitespace()
        .any(|word| word.chars().filter(|c| c.is_alphabetic()).count() >= 3 && !word.contains(char::is_numeric))
}

fn find_latest_statement(db: &ReadTransaction, alert_id: AlertId) -> Result<Option<String>> {
    let query = AuditQuery { alert: Some(alert_id), topic: Some(Topic::Note), ..AuditQuery::default() };
    let get_statement = |event: Event| if let EventPayload::Call(call) = event.payload { call.statement } else { None };
    Ok(audit::list_events(db, &query, usize::MAX)?.into_iter().rev().find_map(get_statement))
}

/// Returns a lead for each text that the model tags. A failure of the model is a `ModelError`.
pub async fn tag_free_texts(session: &ModelSession<'_>) -> Result<Vec<FoundLead>> {
    let case = &session.revision.evidence.case;
    let alert_id = case.alert_id.clone();
    let load_texts = move |db: &ReadTransaction| {
        Ok((db.attributes().get_case_attributes(&alert_id)?, find_latest_statement(db, alert_id)?))
    };
    let (attributes, statement) = session.storage.read(load_texts).await?;
    let texts = attributes.list_entries().into_iter().filter_map(|(name, value)| {
        let noun = name.rsplit(['_', '.']).next().filter(|noun| is_in_word_list(FREE_TEXT_NOUNS, noun))?;
        Some((noun.to_owned(), value.to_text().into_owned())).filter(|(_, text)| has_words(text))
    });
    let texts =
        statement.filter(|text| has_words(text)).map(|text| ("statement".to_owned(), text)).into_iter().chain(texts);
    let mut leads = Vec::new();
    for (turn_number, (noun, text)) in (1..).zip(Vec::from_iter(texts.take(MAX_TAGGED_TEXTS))) {
        let prompt = ExamplePrompt::parse(
            include_str!("../../assets/prompts/tag.txt"),
            FIXED_EXAMPLE_COUNT,
            SIMILAR_EXAMPLE_COUNT,
        );
        let messages = prompt.build_messages(&truncate_to_width(&text, MAX_TEXT_WIDTH).to_lowercase());
        let reply = session
            .send_turn(
                turn_number,
                &messages,
                Vec::new(),
                Some(json!({"enum": TOPICS.map(|(topic, _)| topic)})),
                MAX_REPLY_TOKENS,
            )
            .await??;
        let topic: String = serde_json::from_str(&reply.content).unwrap_or_default();
        if let Some((_, Some(tag))) = TOPICS.iter().find(|(other_topic, _)| *other_topic == topic) {
            let payment_id = case.txn_id.clone().filter(|_| !case.has_customer_mismatch);
            let text = format!("{noun} \"{}\": the model tags it {tag}", truncate_to_width(&text, MAX_QUOTE_WIDTH));
            let prompt_text = format!("the {noun} suggests {tag} fraud");
            leads.push(FoundLead { lead: Lead { text, target: payment_id.map(LeadTarget::Payment) }, prompt_text });
        }
    }
    Ok(leads)
}
