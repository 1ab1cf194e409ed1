//! The tabs of the case pane that are rendered as text: Case and Notes.

use ratatui::text::Span;

use crate::casework::case_presenter::{self, CaseParagraph, TextStyle};
use crate::domain::call::RecordedCall;
use crate::pipeline::CaseView;
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::widgets::text::WrappedText;
use crate::tui::widgets::theme;

const POINTS_PER_BAR_CELL: u32 = 5;

pub fn add_case_summary(context: &Context, case: &CaseView, width: u16, wrapped_text: &mut WrappedText) {
    let mut paragraphs = case_presenter::build_paragraphs(case, &context.settings.time_zone, context.now);
    // A decision precedes the signals.
    if context.has_short_screen() && case.decisions.is_empty() {
        case_presenter::move_signals_first(&mut paragraphs);
    }
    for paragraph in paragraphs {
        add_case_paragraph(wrapped_text, &paragraph, width);
    }
}

fn add_case_paragraph(
    wrapped_text: &mut WrappedText,
    CaseParagraph { text_style, label, text }: &CaseParagraph,
    width: u16,
) {
    let is_wide = width >= 56;
    let (label_style, style) = match *text_style {
        TextStyle::Plain => (theme::ACCENT, theme::PLAIN),
        TextStyle::Dim => (theme::DIM, theme::DIM),
        TextStyle::Bold => (theme::ACCENT, theme::BOLD),
        TextStyle::Recommendation(recommendation) => (theme::PLAIN, theme::get_recommendation_style(recommendation)),
        TextStyle::Points(points) => (if points > 0 { theme::ERROR } else { theme::SUCCESS }, theme::PLAIN),
        TextStyle::Warning => (theme::WARNING.bold(), theme::WARNING),
        TextStyle::Model => (theme::MODEL.bold(), theme::MODEL),
    };
    let label = match *text_style {
        _ if label.is_empty() => String::new(),
        TextStyle::Points(points) if is_wide => {
            format!("{label} {:8} ", "■".repeat(points.unsigned_abs().div_ceil(POINTS_PER_BAR_CELL).min(8) as usize))
        }
        _ if is_wide => format!("{label:12} "),
        _ => format!("{label} "),
    };
    wrapped_text.add_prefixed_paragraph(Span::styled(label, label_style), text, style);
}

pub fn add_notes(context: &Context, case: &CaseView, draft: &str, wrapped_text: &mut WrappedText) {
    let draft_note = (!draft.is_empty()).then(|| ("Your draft, not sent".to_owned(), draft));
    let notes = case.notes.iter().map(|note| {
        let scope = note.investigation_id.map(|id| format!(" · shared in {id}")).unwrap_or_default();
        (note.at, &note.author, scope, note.text.as_str())
    });
    let calls = case.calls.iter().map(|RecordedCall { at, author, call }| {
        (*at, author, format!(" · call {}", call.format_result()), call.statement.as_deref().unwrap_or_default())
    });
    let mut entries = Vec::from_iter(notes.chain(calls));
    entries.sort_by_key(|(at, ..)| *at);
    let saved_notes = entries.into_iter().rev().map(|(at, author, suffix, text)| {
        (format!("{author} · {}{suffix}", at.format(&context.settings.time_zone, "%Y-%m-%d %H:%M")), text)
    });
    for (heading, text) in draft_note.into_iter().chain(saved_notes) {
        wrapped_text.add_paragraph(&heading, theme::ACCENT);
        text.lines().chain([""]).for_each(|line| wrapped_text.add_paragraph(line, theme::PLAIN));
    }
    if wrapped_text.lines.is_empty() {
        wrapped_text.add_paragraph(
            &format!("No notes. {} writes one.", context.settings.keymap.get_key_label(Command::Note)),
            theme::DIM,
        );
    }
}
