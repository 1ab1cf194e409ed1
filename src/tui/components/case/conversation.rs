//! The Ask tab. It lists the latest question first, so that its answer is visible without scrolling.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::domain::event::{Event, EventPayload};
use crate::domain::payment_query::PaymentQuery;
use crate::llm::{CANNOT_ANSWER, list_help_lines};
use crate::pipeline::CaseView;
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::theme;

/// Yields the events of each question.
fn iter_exchanges(case: &CaseView) -> impl Iterator<Item = &[Event]> {
    let is_question = |event: &Event| matches!(event.payload, EventPayload::Question { .. });
    let exchanges = case.conversation.chunk_by(move |_, next_event| !is_question(next_event));
    exchanges.rev().filter(move |exchange| exchange.first().is_some_and(is_question))
}

fn find_exchange_query(exchange: &[Event]) -> Option<PaymentQuery> {
    let is_failure =
        |event: &Event| matches!(&event.payload, EventPayload::Answer { text, .. } if text.starts_with(CANNOT_ANSWER));
    exchange.iter().filter(|_| !exchange.iter().any(is_failure)).find_map(|event| match &event.payload {
        EventPayload::ToolCall { args, .. } => PaymentQuery::from_arguments(args),
        _ => None,
    })
}

pub fn find_query(case: &CaseView, exchange_index: usize) -> Option<PaymentQuery> {
    find_exchange_query(iter_exchanges(case).nth(exchange_index)?)
}

/// Wraps each line of `text` at its own indentation.
fn add_lines(wrapped_text: &mut WrappedText, text: &str, style: Style) {
    for line in text.lines() {
        let (indent, content) = line.split_at(line.len() - line.trim_start_matches(' ').len());
        wrapped_text.add_prefixed_paragraph(Span::raw(format!("  {}", &indent[..indent.len().min(2)])), content, style);
    }
}

fn add_exchange(exchange: &[Event], wrapped_text: &mut WrappedText) {
    // An answer by code repeats its results, and the audit pane has the calls.
    let has_own_answer =
        exchange.iter().any(|event| matches!(event.payload, EventPayload::Answer { is_from_model: false, .. }));
    for Event { actor, payload, .. } in exchange {
        let (text, style) = match payload {
            EventPayload::Question { text } => {
                wrapped_text.add_paragraph(&format!("{actor}: {text}"), theme::BOLD);
                continue;
            }
            EventPayload::ToolResult { tool, result } if !has_own_answer => (format!("{tool}: {result}"), theme::DIM),
            // The reason can quote the model, so only the audit pane has it.
            EventPayload::ToolDenied { check, .. } => (format!("A call failed the {check} check."), theme::WARNING),
            EventPayload::Answer { question: Some(question), .. } => (question.clone(), theme::WARNING.bold()),
            EventPayload::Answer { text, is_from_model: true, .. } => {
                (format!("The model, in its own words, which may be wrong: {text}"), theme::MODEL)
            }
            EventPayload::Answer { text, .. } => (text.clone(), theme::PLAIN),
            _ => continue,
        };
        add_lines(wrapped_text, &text, style);
    }
}

/// Returns the index of each exchange's first line. `selected_index` is the exchange whose payments Enter opens.
pub fn add_conversation(
    context: &Context,
    case: &CaseView,
    (selected_index, is_answer_pending): (usize, bool),
    wrapped_text: &mut WrappedText,
) -> Vec<usize> {
    let (keymap, mut start_indexes) = (&context.settings.keymap, Vec::new());
    for (index, exchange) in iter_exchanges(case).enumerate() {
        start_indexes.push(wrapped_text.lines.len());
        add_exchange(exchange, wrapped_text);
        let is_answered = exchange.iter().any(|event| matches!(event.payload, EventPayload::Answer { .. }));
        if index == 0 && !is_answered && is_answer_pending {
            let text = format!("{} working; you can go on with other alerts", text::get_spinner_char(context.now));
            add_lines(wrapped_text, &text, theme::DIM);
        } else if index == selected_index && find_exchange_query(exchange).is_some() {
            add_lines(
                wrapped_text,
                &format!("{} lists these payments", keymap.get_key_label(Command::Open)),
                theme::ACCENT,
            );
        } else if find_exchange_query(exchange).is_some() {
            // Keeps the line indexes the same for every selection.
            wrapped_text.add_paragraph("", theme::PLAIN);
        }
        wrapped_text.add_paragraph("", theme::PLAIN);
    }
    if start_indexes.is_empty() {
        wrapped_text
            .add_paragraph(&format!("No questions. {} asks one.", keymap.get_key_label(Command::Ask)), theme::DIM);
        add_lines(wrapped_text, &list_help_lines().join("\n"), theme::DIM);
    }
    start_indexes
}
