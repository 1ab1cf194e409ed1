//! Edits a rule that was drafted from a case, and shows its backtest. It changes no policy.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::text::{Line, Span};
use tui_input::Input;

use super::popup::{Popup, get_content_area};
use super::transition::{DialogEvent, Transition};
use crate::analytics::DraftBacktest;
use crate::domain::ids::AlertId;
use crate::tui::context::Context;
use crate::tui::message::Effect;
use crate::tui::widgets::text::WrappedText;
use crate::tui::widgets::{text_input, theme};

pub struct RuleEditor {
    alert: AlertId,
    input: Input,
    /// The conditions of the latest backtest.
    tested_text: String,
    /// `None` while that backtest runs.
    result: Option<Result<DraftBacktest, String>>,
}

impl RuleEditor {
    pub fn new(alert: AlertId, conditions: &str) -> Self {
        Self { alert, input: conditions.into(), tested_text: conditions.to_owned(), result: None }
    }

    pub fn build_backtest_effect(&self) -> Effect {
        Effect::BacktestRule(Some(self.tested_text.clone()))
    }

    /// Ignores the result of conditions that have been replaced since.
    pub fn set_result(&mut self, text: &str, result: Result<DraftBacktest, String>) {
        if text == self.tested_text {
            self.result = Some(result);
        }
    }

    fn get_current_result(&self) -> Option<&Result<DraftBacktest, String>> {
        self.result.as_ref().filter(|_| self.input.value() == self.tested_text)
    }

    pub fn handle_key(mut self, key: KeyEvent) -> Transition<Self> {
        let event = match (key.code, key.modifiers) {
            (KeyCode::Esc, _) => {
                return Transition::close().with_event(DialogEvent::Effect(Effect::BacktestRule(None)));
            }
            (KeyCode::Enter, _) => {
                self = Self { input: self.input.clone(), ..Self::new(self.alert, self.input.value()) };
                Some(DialogEvent::Effect(self.build_backtest_effect()))
            }
            (KeyCode::Char('y'), KeyModifiers::CONTROL) => Some(match self.get_current_result() {
                Some(Ok(backtest)) => {
                    DialogEvent::Effect(Effect::Copy { label: "the rule".to_owned(), text: backtest.toml.clone() })
                }
                _ => DialogEvent::ShowError("A rule can be copied once it has been tested.".to_owned()),
            }),
            _ => {
                text_input::apply_key_to_input(&mut self.input, key);
                None
            }
        };
        Transition::keep_open(self).with_event(event)
    }

    pub fn handle_paste(mut self, text: &str) -> Transition<Self> {
        let error = text_input::paste_line(&mut self.input, text).err();
        Transition::keep_open(self).with_event(error.map(DialogEvent::ShowError))
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        let width = get_content_area(context).width;
        let mut body = WrappedText::new(width);
        body.lines = text_input::build_input_lines(&self.input, width.into(), true).0;
        body.lines.push(Line::default());
        let mut add_paragraph = |label: &str, text: &str, style| {
            let prefix = if label.is_empty() { String::new() } else { format!("{label:10}") };
            body.add_prefixed_paragraph(Span::styled(prefix, theme::ACCENT.bold()), text, style);
        };
        match self.get_current_result() {
            None if self.input.value() != self.tested_text => {
                add_paragraph("", "Enter tests these conditions.", theme::DIM)
            }
            None => add_paragraph("", "Testing it on the latest payments…", theme::DIM),
            Some(Err(error)) => add_paragraph("", &format!("Cannot test it: {error}."), theme::WARNING),
            Some(Ok(DraftBacktest { toml, period, stats })) => {
                add_paragraph("Tested on", &period.to_string(), theme::PLAIN);
                stats.list_figures().iter().for_each(|(label, text)| add_paragraph(label, text, theme::PLAIN));
                add_paragraph("", "", theme::PLAIN);
                add_paragraph("", "Nothing is adopted. To use it, add this to a policy file:", theme::PLAIN);
                toml.lines().for_each(|line| add_paragraph("", line, theme::DIM));
            }
        }
        let (title, key_hints) =
            (&format!("Rule from {}", self.alert), &[("enter", "test"), ("ctrl-y", "copy"), ("esc", "close")]);
        Popup { title, lines: body.lines, key_hints, border_style: theme::ACCENT }.render(context, frame);
    }
}
