//! The single-line prompt in the footer, including the command palette.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::text::Line;
use tui_input::Input;

use super::popup::{Popup, get_content_area};
use super::time_input::parse_future_time;
use super::transition::{DialogEvent, Transition};
use crate::casework::{CaseCommand, InvestigationCommand};
use crate::domain::filter::QueueFilter;
use crate::domain::ids::{AlertId, CustomerId, PaymentId, UserName};
use crate::domain::investigation::InvestigationId;
use crate::domain::text::pad_to_width;
use crate::llm::ProposedFilter;
use crate::pipeline::worker::WorkerCommand;
use crate::tui::context::Context;
use crate::tui::message::{Effect, Task};
use crate::tui::widgets::{text, text_input, theme};

const EMPTY_INPUT_MESSAGE: &str = "Enter a value, or press Esc to cancel.";

#[derive(Debug, Clone, PartialEq)]
pub enum PromptPurpose {
    QueueFilter,
    /// Words for the model to turn into a filter.
    PlainFilter,
    /// The words have been sent to the model.
    AwaitedFilter,
    /// The model's filter, which applies only on Enter.
    ProposedFilter,
    AuditFilter,
    Find,
    /// The command palette, with the index of the selected match.
    Palette(usize),
    Ask(AlertId),
    Snooze(AlertId),
    TakeOver(AlertId, UserName),
    Assign {
        alert: AlertId,
        escalate: bool,
    },
    Raise(CustomerId, Option<PaymentId>),
    AssignGroup(AlertId, InvestigationId),
    Dossier(AlertId),
}

pub struct Prompt {
    purpose: PromptPurpose,
    input: Input,
}

impl Prompt {
    pub fn new(purpose: PromptPurpose, initial_text: &str) -> Self {
        Self { purpose, input: initial_text.into() }
    }

    pub fn handle_key(mut self, context: &Context, key: KeyEvent) -> Transition<Self> {
        let event = match (key.code, &mut self.purpose) {
            (KeyCode::Esc, PromptPurpose::AwaitedFilter) => {
                return Transition::close()
                    .with_event(DialogEvent::Effect(Effect::WorkerCommand(WorkerCommand::Cancel)));
            }
            (_, PromptPurpose::AwaitedFilter) => None,
            (KeyCode::Enter, purpose @ PromptPurpose::PlainFilter) if !self.input.value().trim().is_empty() => {
                *purpose = PromptPurpose::AwaitedFilter;
                Some(DialogEvent::Effect(Effect::WorkerCommand(WorkerCommand::ProposeFilter(
                    self.input.value().to_owned(),
                ))))
            }
            (KeyCode::Esc, _) => {
                self.input.reset();
                return Transition::close().with_event(self.build_filter_event(context));
            }
            (KeyCode::Enter, _) => match self.build_submit_event(context) {
                Ok(event) => return Transition::close().with_event(event),
                Err(error) => Some(DialogEvent::ShowError(error)),
            },
            (KeyCode::Up, PromptPurpose::Palette(selected_index)) => {
                *selected_index = selected_index.saturating_sub(1);
                None
            }
            (KeyCode::Down | KeyCode::Tab, PromptPurpose::Palette(selected_index)) => {
                let match_count = context.settings.keymap.search_bindings(self.input.value()).len();
                *selected_index = (*selected_index + 1).min(match_count.saturating_sub(1));
                None
            }
            (_, purpose) => {
                if let PromptPurpose::Palette(selected_index) = purpose {
                    *selected_index = 0;
                }
                text_input::apply_key_to_input(&mut self.input, key);
                self.build_filter_event(context)
            }
        };
        Transition::keep_open(self).with_event(event)
    }

    pub fn handle_paste(mut self, context: &Context, text: &str) -> Transition<Self> {
        if self.purpose == PromptPurpose::AwaitedFilter {
            return Transition::keep_open(self);
        }
        let event = match text_input::paste_line(&mut self.input, text) {
            Ok(()) => self.build_filter_event(context),
            Err(error) => Some(DialogEvent::ShowError(error)),
        };
        Transition::keep_open(self).with_event(event)
    }

    /// Shows the model's filter for `words`, if this prompt is waiting for it.
    pub fn handle_proposed_filter(self, words: &str, result: Result<ProposedFilter, String>) -> Transition<Self> {
        match result {
            _ if self.purpose != PromptPurpose::AwaitedFilter || self.input.value() != words => {
                Transition::keep_open(self)
            }
            Ok(proposal) => Transition::keep_open(Self::new(PromptPurpose::ProposedFilter, &proposal.filter))
                .with_event(proposal.format_unused_notice().map(DialogEvent::ShowError)),
            Err(error) => Transition::keep_open(Self::new(PromptPurpose::PlainFilter, words))
                .with_event(DialogEvent::ShowError(format!("No filter: {error}."))),
        }
    }

    /// A filter applies after every edit. Returns `None` for any other prompt.
    fn build_filter_event(&self, context: &Context) -> Option<DialogEvent> {
        let text = self.input.value();
        match self.purpose {
            PromptPurpose::QueueFilter => Some(match parse_queue_filter(context, text) {
                Ok(filter) => DialogEvent::SetQueueFilter(text.to_owned(), filter),
                Err(error) => DialogEvent::ShowError(format!("{error}.")),
            }),
            PromptPurpose::AuditFilter => Some(DialogEvent::SetAuditFilter(text.to_owned())),
            _ => None,
        }
    }

    /// Validates the input. Returns `None` for a filter, which has already been applied.
    fn build_submit_event(&self, context: &Context) -> Result<Option<DialogEvent>, String> {
        let text = self.input.value().trim();
        let build_task_event = |alert, command| DialogEvent::StartTask(Task::CaseCommand(alert, command));
        Ok(Some(match self.purpose.clone() {
            PromptPurpose::QueueFilter => return parse_queue_filter(context, text).map(|_| None),
            PromptPurpose::ProposedFilter => {
                DialogEvent::SetQueueFilter(text.to_owned(), parse_queue_filter(context, text)?)
            }
            PromptPurpose::AuditFilter | PromptPurpose::AwaitedFilter => return Ok(None),
            PromptPurpose::Palette(selected_index) => {
                let bindings = context.settings.keymap.search_bindings(text);
                DialogEvent::RunCommand(bindings.get(selected_index).ok_or("No command matches.")?.command)
            }
            PromptPurpose::TakeOver(alert, holder) => {
                build_task_event(alert, CaseCommand::Claim { from: Some(holder) })
            }
            PromptPurpose::Assign { alert, escalate: false } if text.is_empty() => {
                build_task_event(alert, CaseCommand::Assign { to: None, escalate: false })
            }
            PromptPurpose::AssignGroup(alert, _) => {
                let owner = (!text.is_empty()).then(|| text.into());
                build_task_event(alert, CaseCommand::Investigation(InvestigationCommand::Assign(owner)))
            }
            PromptPurpose::PlainFilter => return Err(EMPTY_INPUT_MESSAGE.to_owned()),
            _ if text.is_empty() => return Err(EMPTY_INPUT_MESSAGE.to_owned()),
            PromptPurpose::Dossier(alert) => DialogEvent::StartTask(Task::ExportDossier(alert, text.into())),
            PromptPurpose::Find => DialogEvent::Search(text.to_owned()),
            PromptPurpose::Ask(alert) => DialogEvent::Ask { alert, question: text.to_owned() },
            PromptPurpose::Snooze(alert) => {
                let until = parse_future_time(text, context.now, &context.settings.time_zone)
                    .ok_or("Invalid time: use 30m, 2h, 3d, 14:30 or 2026-12-24 09:00.")?;
                build_task_event(alert, CaseCommand::Snooze(Some(until)))
            }
            PromptPurpose::Assign { alert, escalate } => {
                build_task_event(alert, CaseCommand::Assign { to: Some(text.into()), escalate })
            }
            PromptPurpose::Raise(customer, txn_id) => {
                DialogEvent::StartTask(Task::Raise { customer, txn_id, reason: text.to_owned() })
            }
        }))
    }

    pub fn get_help_text(&self) -> &'static str {
        format_label_and_help(&self.purpose).1
    }

    pub fn build_input_line(&self, width: u16) -> Line<'static> {
        let (label, _) = format_label_and_help(&self.purpose);
        text_input::build_input_field(&format!(" {label} "), &self.input, width, true)
    }

    /// Renders the palette's matching commands. Other prompts have only their input line.
    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let PromptPurpose::Palette(selected_index) = self.purpose else { return };
        let content_area = get_content_area(context);
        let matched_bindings = context.settings.keymap.search_bindings(self.input.value());
        let lines = matched_bindings
            .iter()
            .enumerate()
            .skip(text::compute_scroll_offset(selected_index, matched_bindings.len(), content_area.height))
            .map(|(index, binding)| {
                let row_text = format!(
                    "{:14}{:9}{}",
                    binding.command,
                    binding.keys.first().map_or("", String::as_str),
                    binding.description
                );
                Line::styled(
                    pad_to_width(&row_text, content_area.width.into()),
                    if index == selected_index { theme::SELECTED } else { theme::PLAIN },
                )
            });
        Popup { title: "Commands", lines: lines.collect(), key_hints: &[], border_style: theme::ACCENT }
            .render(context, frame);
    }
}

fn parse_queue_filter(context: &Context, text: &str) -> Result<QueueFilter, String> {
    QueueFilter::parse(text, &context.attribute_definitions, &context.settings.time_zone)
}

fn format_label_and_help(purpose: &PromptPurpose) -> (String, &'static str) {
    match purpose {
        PromptPurpose::QueueFilter => {
            ("/".to_owned(), "words, field:value, score>70, !not · Enter keeps it, Esc clears it")
        }
        PromptPurpose::PlainFilter => ("Show:".to_owned(), "such as: foreign card payments over 500 since Monday"),
        PromptPurpose::AwaitedFilter => ("Show:".to_owned(), "the model is writing the filter · Esc cancels"),
        PromptPurpose::ProposedFilter => {
            ("/".to_owned(), "the model's filter: edit it · Enter applies it, Esc discards it")
        }
        PromptPurpose::AuditFilter => ("/".to_owned(), "words, stage:gate, kind:decision, actor:model, !not"),
        PromptPurpose::Find => {
            ("Find:".to_owned(), "an id, a name, an attribute's value, or a card's last four digits")
        }
        PromptPurpose::Palette(_) => (":".to_owned(), "↑↓ picks, Enter runs"),
        PromptPurpose::Ask(alert) => {
            (format!("Ask about {alert}:"), "a question, a filter such as amount>100 by:payee, or ? for a menu")
        }
        PromptPurpose::Snooze(alert) => (format!("Snooze {alert} until:"), "30m, 2h, 3d, 14:30 or 2026-12-24 09:00"),
        PromptPurpose::TakeOver(alert, holder) => {
            (format!("Take {alert} over from {holder}?"), "Enter takes it over, on record; Esc leaves it")
        }
        PromptPurpose::Assign { alert, escalate: true } => (format!("Escalate {alert} to:"), "an account's name"),
        PromptPurpose::Assign { alert, .. } => {
            (format!("Assign {alert} to:"), "an account's name, or nothing to hand it back")
        }
        PromptPurpose::AssignGroup(_, id) => {
            (format!("Assign {id} to:"), "an account's name, or nothing to hand it back")
        }
        PromptPurpose::Dossier(_) => {
            ("Dossier file:".to_owned(), "Enter writes this HTML file, and its payments as CSV beside it")
        }
        PromptPurpose::Raise(customer, txn_id) => (
            format!(
                "Raise an alert on {}, because:",
                txn_id.as_ref().map_or(customer.as_str(), |txn_id| txn_id.as_str())
            ),
            "the reason becomes its first note",
        ),
    }
}
