//! Answers an analyst's questions about a case. The model only chooses the calls, and code words every answer.

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::call_runner::{CallOutcome, CallRunner, DeniedToolCall};
use super::client::ModelError;
use super::conversation::Conversation;
use super::denial::{ValidationCheck, format_out_of_scope};
use super::examples::QUESTION_PROMPT;
use super::mentions::{has_digit, split_words};
use super::message::Message;
use super::plan::{build_plan, build_question_grammar};
use super::scope::QuestionScope;
use super::session::{ExecutedToolCall, ModelSession};
use super::tools::{CallContext, Tool, ValidatedToolCall, build_payment_parameters};
use super::typed_questions::{list_help_lines, parse_typed_question};
use super::validation::ToolCallValidator;
use crate::audit;
use crate::domain::event::{Actor, EventPayload};
use crate::domain::ids::UserName;
use crate::domain::named_enum;
use crate::domain::text::join;
use crate::storage::{AuditQuery, Topic};

pub const MAX_QUESTION_CHARS: usize = 1000;
/// A second turn corrects calls that were malformed.
const MAX_TURNS: u32 = 2;
const MAX_REPLY_TOKENS: i32 = 120;
/// Longer input is a new question, not the id that was asked for.
const MAX_ID_REPLY_WORDS: usize = 4;
/// Starts an answer that has no result.
pub const CANNOT_ANSWER: &str = "Cannot answer";
const MENU_REQUEST: &str = "?";
const ID_PROMPT: &str = "Which transaction? Give its id.";
const READ_ONLY_MESSAGE: &str =
    "Questions only read. To act on this alert, use the gate in the console: a approves, o overrides, d declines.";
const TOPICS_MESSAGE: &str = "no look-up covers that. They cover counts, totals, amounts and \
    dates of payments, the customer's profile, devices, links, earlier alerts and the score.";

named_enum! {
    AnswerKind as "snake_case" {
        Answer,
        /// The case's standard look-ups, which may not answer the question.
        Lookups,
        CannotAnswer,
        Menu,
        /// A question back to the analyst.
        Question,
    }
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub kind: AnswerKind,
    /// One or more lines.
    pub answer: String,
    /// Always false, since the model writes no answer.
    by_model: bool,
    /// A clarifying question that the analyst must answer before the tool can run.
    pub question: Option<String>,
    pub calls: Vec<ExecutedToolCall>,
    pub denied: Vec<DeniedToolCall>,
}

/// How the reading of a question ended, besides the calls that it made.
enum Reading {
    Understood,
    Action,
    /// No model has read the question, for this reason.
    Unread(String),
}

pub async fn answer_question(
    session: &ModelSession<'_>,
    analyst: &UserName,
    text: &str,
    use_model: bool,
) -> Result<Answer> {
    let char_count = text.chars().count();
    ensure!(
        char_count <= MAX_QUESTION_CHARS,
        "the question has {char_count} characters; the maximum is {MAX_QUESTION_CHARS}"
    );
    let (text, analyst) = (session.tokeniser.scrub_text(text.trim()).into_owned(), Actor::User(analyst.clone()));
    let alert = Some(session.revision.evidence.case.alert_id.clone());
    let query = AuditQuery { alert, topic: Some(Topic::Ask), is_newest_first: true, ..AuditQuery::default() };
    let conversation =
        Conversation::from_events(session.storage.read(move |db| audit::list_events(db, &query, 100)).await?, &analyst);
    session.audit_writer.record_events([(analyst, EventPayload::Question { text: text.clone() })]).await?;

    let mut runner = CallRunner::new(session);
    let (kind, lines) = match parse_typed_question(&text) {
        _ if text == MENU_REQUEST => (AnswerKind::Menu, list_help_lines()),
        Some(call) => {
            runner.run_own_call(call, false).await.map(|()| (get_result_kind(&runner), format_results(&runner)))?
        }
        None => answer_words(&mut runner, &text, conversation, use_model).await?,
    };
    let (answer, question) = (lines.join("\n"), (kind == AnswerKind::Question).then(|| ID_PROMPT.to_owned()));
    let event = EventPayload::Answer { text: answer.clone(), is_from_model: false, question: question.clone() };
    session.audit_writer.record_events([(Actor::Code, event)]).await?;
    Ok(Answer { kind, answer, by_model: false, question, calls: runner.executed_calls, denied: runner.denied_calls })
}

async fn answer_words(
    runner: &mut CallRunner<'_>,
    text: &str,
    conversation: Conversation,
    use_model: bool,
) -> Result<(AnswerKind, Vec<String>)> {
    let is_id_reply = conversation.is_awaiting_id && has_digit(text) && split_words(text).len() <= MAX_ID_REPLY_WORDS;
    let scope_text = if is_id_reply { format!("transaction {text}") } else { text.to_owned() };
    let scope = (runner.session)
        .with_feature_reader(move |reader, revision| {
            QuestionScope::load(
                reader,
                &revision.evidence.case,
                &scope_text,
                conversation.previous_query,
                &TimeZone::system(),
            )
        })
        .await?;
    let is_id_given = is_id_reply && !(scope.payment_ids.is_empty() && scope.found.unknown_ids.is_empty());
    let reading = match use_model && !is_id_given {
        true => read_question(runner, &scope, text).await?.unwrap_or_else(|error| Reading::Unread(error.to_string())),
        false => Reading::Unread("no model is available to read the question".to_owned()),
    };
    let has_denial = |runner: &CallRunner, check| runner.denied_calls.iter().any(|call| call.check == check);
    let is_rejected = has_denial(runner, ValidationCheck::Reflection);
    // These calls would bypass a denial by SPARC.
    if runner.executed_calls.is_empty() && !is_rejected {
        for id in &scope.payment_ids {
            let call = ValidatedToolCall::new(Tool::GetTransaction, build_payment_parameters(id));
            runner.run_own_call(call, !matches!(reading, Reading::Unread(_))).await?;
        }
    }
    let mut notices = Vec::from_iter(scope.found.unknown_ids.iter().map(|id| format!("{}.", format_out_of_scope(id))));
    notices.extend(
        is_rejected.then(|| "A look-up did not pass the review by SPARC; the audit has the reason.".to_owned()),
    );
    let needs_id = has_denial(runner, ValidationCheck::Missing)
        || runner
            .denied_calls
            .iter()
            .any(|call| call.tool == Tool::GetTransaction.name() && call.check == ValidationCheck::Source);
    Ok(match reading {
        Reading::Action => {
            (get_result_kind(runner), [format_results(runner), vec![READ_ONLY_MESSAGE.to_owned()]].concat())
        }
        _ if !runner.executed_calls.is_empty() => (get_result_kind(runner), [notices, format_results(runner)].concat()),
        _ if !notices.is_empty() => (AnswerKind::CannotAnswer, notices),
        _ if needs_id => (AnswerKind::Question, vec![ID_PROMPT.to_owned()]),
        Reading::Understood => {
            (AnswerKind::CannotAnswer, [vec![format!("{CANNOT_ANSWER}: {TOPICS_MESSAGE}")], list_help_lines()].concat())
        }
        Reading::Unread(reason) => {
            for tool in Tool::REQUIRED {
                runner.run_own_call(tool.into(), false).await?;
            }
            let heading = vec![format!("Not an answer: {reason}. These are the case's look-ups.")];
            (
                AnswerKind::Lookups,
                [heading, format_results(runner), list_help_lines(), vec![READ_ONLY_MESSAGE.to_owned()]].concat(),
            )
        }
    })
}

/// The model sees only the analyst's words and the reasons for denials. Its first turn fixes which tools may run.
/// The outer error is a storage error.
async fn read_question(
    runner: &mut CallRunner<'_>,
    scope: &QuestionScope,
    text: &str,
) -> Result<Result<Reading, ModelError>> {
    let (session, mut messages) = (runner.session, QUESTION_PROMPT.build_messages(text));
    let mut allowed_tools = Vec::from_iter(Tool::ALL.iter().copied().filter(|tool| *tool != Tool::FollowLead));
    let grammar = build_question_grammar(scope);
    for turn_number in 1..=MAX_TURNS {
        let schema = Some(grammar.build_schema());
        let reply = match session.send_turn(turn_number, &messages, Vec::new(), schema, MAX_REPLY_TOKENS).await? {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        let mut plan = build_plan(&grammar.parse_reply(&reply.content).unwrap_or_default(), scope);
        if plan.is_action {
            return Ok(Ok(Reading::Action));
        }
        plan.calls.iter_mut().for_each(|call| call.sanitise(session.tokeniser));
        plan.calls.extend(reply.calls);
        let (validator, mut reasons) =
            (ToolCallValidator { allowed_tools: &allowed_tools, context: CallContext::Question(scope) }, Vec::new());
        for call in &plan.calls {
            if let CallOutcome::Denied(reason) =
                runner.run_model_call(&validator, call, &[Message::user(text.to_owned())]).await?
            {
                reasons.push(reason);
            }
        }
        allowed_tools.retain(|tool| plan.calls.iter().any(|call| call.tool == tool.name()));
        let is_correctable =
            |call: &DeniedToolCall| matches!(call.check, ValidationCheck::Form | ValidationCheck::Source);
        if !runner.executed_calls.is_empty()
            || allowed_tools.is_empty()
            || !runner.denied_calls.iter().all(is_correctable)
        {
            break;
        }
        messages.extend([
            Message::assistant(reply.content, Vec::new()),
            Message::user(format!("error: {}", reasons.join("; "))),
        ]);
    }
    Ok(Ok(Reading::Understood))
}

fn get_result_kind(runner: &CallRunner) -> AnswerKind {
    if runner.executed_calls.iter().all(|call| call.output.is_failure) {
        AnswerKind::CannotAnswer
    } else {
        AnswerKind::Answer
    }
}

fn format_results(runner: &CallRunner) -> Vec<String> {
    let calls = &runner.executed_calls;
    let get_heading =
        |call: &ExecutedToolCall| if call.output.is_failure { CANNOT_ANSWER } else { call.tool.heading() };
    let mut lines = Vec::from_iter(calls.iter().map(|call| format!("{}: {}", get_heading(call), call.result)));
    let is_unused = |text: &&String| calls.iter().all(|call| call.call.unused_texts.contains(text));
    let unused_texts = join(calls.iter().take(1).flat_map(|call| &call.call.unused_texts).filter(is_unused), ", ");
    lines.extend((!unused_texts.is_empty()).then(|| format!("Not checked, so unknown: {unused_texts}.")));
    lines
}
