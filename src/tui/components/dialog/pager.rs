//! Scrollable read-only text: the help, or an audit event in full.

use crossterm::event::{KeyCode, KeyEvent};
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::text::{Line, Span};

use super::popup::{Popup, get_content_area};
use super::transition::Transition;
use crate::domain::event::Event;
use crate::domain::text::truncate_to_width;
use crate::tui::context::Context;
use crate::tui::keymap::Keymap;
use crate::tui::widgets::text::WrappedText;
use crate::tui::widgets::theme;

pub struct Pager {
    title: String,
    /// Each element is `(label, text)`.
    paragraphs: Vec<(String, String)>,
    scroll_offset: usize,
}

impl Pager {
    pub fn new(title: String, paragraphs: Vec<(String, String)>) -> Self {
        Self { title, paragraphs, scroll_offset: 0 }
    }

    pub fn from_event(event: &Event, time_zone: &TimeZone) -> Self {
        let timestamp = event.at.format(time_zone, "%Y-%m-%d %H:%M:%S %Z");
        let json = serde_json::to_string_pretty(event).unwrap_or_default();
        let header_lines = [
            format!("{timestamp} · {} · by {}", event.stage, event.actor),
            event.payload.format_description(),
            String::new(),
        ];
        let paragraphs =
            header_lines.into_iter().chain(json.lines().map(str::to_owned)).map(|line| (String::new(), line)).collect();
        Self::new(format!("Event {} · {}", event.seq, event.payload.kind()), paragraphs)
    }

    pub fn new_help(keymap: &Keymap) -> Self {
        let bindings = keymap
            .commands
            .iter()
            .map(|binding| (format!("{:17}", binding.keys.join(" ")), binding.description.clone()));
        let footer_lines = [
            ("", ""),
            ("The gate         ", "Nothing closes and nothing is acted on until you type yes and press Enter."),
            (
                "Queue filter     ",
                "words, rule:velocity, country:au, rec:flag, owner:NAME, score>70, amount>500, age>2h, \
                 overdue, decided_by:NAME, verdict:fraud, ATTRIBUTE:value; ! negates",
            ),
            ("Audit filter     ", "words, stage:gate, kind:tool_call, actor:model; ! negates"),
        ];
        let paragraphs =
            bindings.chain(footer_lines.map(|(label, text)| (label.to_owned(), text.to_owned()))).collect();
        Self::new("Keys".to_owned(), paragraphs)
    }

    /// Any key that does not scroll closes the pager.
    pub fn handle_key(self, context: &Context, key: KeyEvent) -> Transition<Self> {
        let page_size = usize::from(get_content_area(context).height);
        let max_offset = self.build_lines(context).len().saturating_sub(page_size);
        let target_offset = match key.code {
            KeyCode::Down | KeyCode::Char('j') => self.scroll_offset + 1,
            KeyCode::Up | KeyCode::Char('k') => self.scroll_offset.saturating_sub(1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll_offset + page_size,
            KeyCode::PageUp => self.scroll_offset.saturating_sub(page_size),
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => max_offset,
            _ => return Transition::close(),
        };
        Transition::keep_open(Self { scroll_offset: target_offset.min(max_offset), ..self })
    }

    fn build_lines(&self, context: &Context) -> Vec<Line<'static>> {
        let mut wrapped_text = WrappedText::new(get_content_area(context).width);
        for (label, text) in &self.paragraphs {
            let prefix = Span::styled(truncate_to_width(label, 24), theme::ACCENT.bold());
            wrapped_text.add_prefixed_paragraph(prefix, text, theme::PLAIN);
        }
        wrapped_text.lines
    }

    /// `key_hints` are those of the dialog that shows this text, besides scrolling and closing.
    pub fn render(&self, context: &Context, key_hints: &[(&str, &str)], frame: &mut Buffer) {
        let lines = self.build_lines(context).into_iter().skip(self.scroll_offset).collect();
        let key_hints = &[key_hints, &[("↑↓", "scroll"), ("esc", "close")]].concat();
        Popup { title: &self.title, lines, key_hints, border_style: theme::ACCENT }.render(context, frame);
    }
}
