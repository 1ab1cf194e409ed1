//! The only prose that the model writes: a draft of a note, at the analyst's request.

use anyhow::Result;

use super::findings::list_findings;
use super::message::Message;
use super::session::ModelSession;
use super::tools::format_payment_line;
use crate::domain::text::{is_control_or_invisible, join};

const MAX_REPLY_TOKENS: i32 = 160;

/// A failure of the model is a `ModelError`.
pub async fn draft_note(session: &ModelSession<'_>) -> Result<String> {
    let (case, assessment) = (&session.revision.evidence.case, &session.revision.assessment);
    let facts = [
        format!("payment: {}", format_payment_line(case)),
        format!("recommendation: {}, score {}", assessment.recommendation, assessment.score),
    ];
    let findings = list_findings(assessment, &[]).into_iter().map(|finding| finding.prompt_text);
    let fact_lines = join(facts.into_iter().chain(findings).map(|fact| format!("- {fact}")), "\n");
    let prompt = include_str!("../../assets/prompts/draft.txt").replace("{facts}", &fact_lines);
    let reply = session.send_turn(1, &[Message::user(prompt)], Vec::new(), None, MAX_REPLY_TOKENS).await??;
    let text = join(reply.content.split_whitespace(), " ").replace(is_control_or_invisible, "");
    // A reply that reached the token limit ends with its last whole sentence.
    let end = text.rfind(". ").filter(|_| reply.is_truncated).map_or(text.len(), |index| index + 1);
    Ok(text[..end].to_owned())
}
