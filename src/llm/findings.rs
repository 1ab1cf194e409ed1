//! The model picks and orders a case's findings by id. Code words them, so no text of the model reaches the case.

use anyhow::Result;
use serde_json::{Value, json};

use super::client::ModelError;
use super::message::Message;
use super::session::ModelSession;
use super::tools::{Tool, build_tool_specs};
use crate::domain::case::{Assessment, Lead, Signal};
use crate::domain::text::{join, truncate_to_width};

/// The lists are short, since each token of the prompt costs time.
const MAX_SIGNAL_FINDINGS: usize = 5;
const MAX_FINDING_WIDTH: usize = 44;
const MAX_SELECTED_FINDINGS: usize = 3;
const MAX_REPLY_TOKENS: i32 = 40;

pub struct FoundLead {
    pub lead: Lead,
    /// The text of `lead`, unless that quotes a record.
    pub(super) prompt_text: String,
}

#[derive(Debug, PartialEq)]
pub(super) struct Finding {
    text: String,
    /// `text`, unless that has the value of an attribute.
    pub prompt_text: String,
}

/// A finding's id is its position in the result, from 1.
pub(super) fn list_findings(assessment: &Assessment, leads: &[FoundLead]) -> Vec<Finding> {
    let from_text = |text: &String| Finding { text: text.clone(), prompt_text: text.clone() };
    let from_signal = |signal: &Signal| match signal.has_attribute_value {
        true => Finding { text: signal.text.clone(), prompt_text: format!("the rule {} applies", signal.id) },
        false => from_text(&signal.text),
    };
    let mut signals = Vec::from_iter(assessment.signals.iter().filter(|signal| !signal.id.starts_with('_')));
    signals.sort_by_key(|signal| std::cmp::Reverse(signal.points.abs()));
    let signal_findings = signals.into_iter().take(MAX_SIGNAL_FINDINGS).map(from_signal);
    let from_lead =
        |found: &FoundLead| Finding { text: found.lead.text.clone(), prompt_text: found.prompt_text.clone() };
    assessment.allow_blockers.iter().map(from_text).chain(signal_findings).chain(leads.iter().map(from_lead)).collect()
}

/// Returns the texts of the distinct `findings` whose ids are in `reply`. Anything else in it is ignored.
fn parse_selection(reply: &str, findings: &[Finding]) -> Vec<String> {
    let (reply, mut texts): (Value, _) = (serde_json::from_str(reply).unwrap_or_default(), Vec::new());
    for id in reply.as_array().into_iter().flatten().filter_map(Value::as_u64) {
        let finding = (1..).zip(findings).find(|(other_id, _)| *other_id == id);
        texts.extend(finding.map(|(_, finding)| finding.text.clone()).filter(|text| !texts.contains(text)));
    }
    texts.truncate(MAX_SELECTED_FINDINGS);
    texts
}

/// Returns the findings that the model puts first. The model is not asked if there is nothing to choose between.
/// The outer error is a storage error.
pub async fn select_findings(
    session: &ModelSession<'_>,
    leads: &[FoundLead],
) -> Result<Result<Vec<String>, ModelError>> {
    let findings = list_findings(&session.revision.assessment, leads);
    if findings.len() <= MAX_SELECTED_FINDINGS {
        return Ok(Ok(Vec::new()));
    }
    let format_finding = |(id, finding): (usize, &Finding)| {
        format!("{id}. {}", truncate_to_width(&finding.prompt_text, MAX_FINDING_WIDTH))
    };
    let prompt = include_str!("../../assets/prompts/findings.txt")
        .replace("{findings}", &join((1..).zip(&findings).map(format_finding), "\n"));
    let schema = json!({"type": "array", "items": {"enum": Vec::from_iter(1..=findings.len())}, "minItems": 1, "maxItems": MAX_SELECTED_FINDINGS});
    // Continuing the ENRICHMENT prompt keeps it in Ollama's prompt cache, for this request and for the next alert.
    let specs = build_tool_specs(&Tool::REQUIRED);
    let messages = [session.build_enrichment_messages(), vec![Message::user(prompt)]].concat();
    let reply = session.send_turn(1, &messages, specs, Some(schema), MAX_REPLY_TOKENS).await?;
    Ok(reply.map(|reply| parse_selection(&reply.content, &findings)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::build_proptest_config(500))]

        #[test]
        fn any_reply_selects_only_listed_findings(ids in prop::collection::vec(-1..7_i64, 0..8), text in "\\PC{0,20}") {
            let findings = ["a", "b", "c", "d"].map(|text| Finding { text: text.into(), prompt_text: String::new() });
            let mut expected = Vec::new();
            for finding in ids.iter().filter_map(|id| findings.get(usize::try_from(id - 1).ok()?)) {
                expected.extend(Some(finding.text.clone()).filter(|text| !expected.contains(text) && expected.len() < 3));
            }
            let items = Vec::from_iter([json!(text)].into_iter().chain(ids.iter().map(|id| json!(id))));
            prop_assert_eq!(parse_selection(&json!(items).to_string(), &findings), expected);
            prop_assert!(parse_selection(&json!(text).to_string(), &findings).is_empty());
        }
    }
}
