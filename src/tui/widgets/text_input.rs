//! Editing and layout of text fields.

use std::ops::Range;

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::text::{Line, Span};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthStr;

use super::theme;
use crate::domain::text::escape_control_chars;

const MAX_LINE_BYTES: usize = 1000;

pub fn apply_key_to_input(input: &mut Input, key: KeyEvent) {
    if input.value().len() < MAX_LINE_BYTES || !matches!(key.code, KeyCode::Char(_)) {
        input.handle_event(&Event::Key(key));
    }
}

/// Inserts `text` at the cursor. Fails, leaving `input` unchanged, if the result would exceed `max_bytes`.
pub fn paste_text(input: &mut Input, text: &str, max_bytes: usize) -> Result<(), String> {
    let (value, cursor) = (input.value(), input.cursor());
    if value.len() + text.len() > max_bytes {
        return Err("The pasted text exceeds the length limit of this field.".to_owned());
    }
    let new_value: String = value.chars().take(cursor).chain(text.chars()).chain(value.chars().skip(cursor)).collect();
    *input = Input::new(new_value).with_cursor(cursor + text.chars().count());
    Ok(())
}

/// Inserts `text` into a single-line field, replacing each run of whitespace with one space.
pub fn paste_line(input: &mut Input, text: &str) -> Result<(), String> {
    paste_text(input, &text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_LINE_BYTES)
}

/// Returns the wrapped lines of `input` and the index of the line that contains the cursor.
pub fn build_input_lines(input: &Input, width: usize, has_cursor: bool) -> (Vec<Line<'static>>, usize) {
    build_highlighted_lines(input, width, has_cursor, &[])
}

/// Like `build_input_lines`. `highlights` are byte ranges of the input.
pub fn build_highlighted_lines(
    input: &Input,
    width: usize,
    has_cursor: bool,
    highlights: &[Range<usize>],
) -> (Vec<Line<'static>>, usize) {
    let (mut lines, mut line, mut line_width, mut cursor_line) = (Vec::new(), Line::default(), 0, 0);
    let value = input.value();
    for (index, (offset, c)) in value.char_indices().chain([(usize::MAX, ' ')]).enumerate() {
        let escaped_char = if c == '\n' { " ".to_owned() } else { escape_control_chars(&c.to_string()).into_owned() };
        let starts_word = offset < value.len() && value[..offset].ends_with(' ');
        let word_width = starts_word.then(|| value[offset..].split([' ', '\n']).next().unwrap_or_default().width() + 1);
        let needed_width = word_width.filter(|word_width| *word_width <= width).unwrap_or(0).max(escaped_char.width());
        if line_width + needed_width > width && line_width > 0 {
            lines.push(std::mem::take(&mut line));
            line_width = 0;
        }
        line_width += escaped_char.width();
        let is_cursor = index == input.cursor();
        cursor_line = if is_cursor { lines.len() } else { cursor_line };
        let style = match highlights.iter().any(|range| range.contains(&offset)) {
            _ if is_cursor && has_cursor => theme::SELECTED,
            true => theme::WARNING.bold().underlined(),
            false => theme::PLAIN,
        };
        line.push_span(Span::styled(escaped_char, style));
        if c == '\n' {
            line_width = usize::MAX / 2;
        }
    }
    lines.push(line);
    (lines, cursor_line)
}

/// Builds a single-line field: `label`, then the segment of `input` that contains the cursor.
pub fn build_input_field(label: &str, input: &Input, width: u16, has_cursor: bool) -> Line<'static> {
    let label = Span::styled(escape_control_chars(label).into_owned(), theme::ACCENT.bold());
    let (mut lines, cursor_line) =
        build_input_lines(input, usize::from(width).saturating_sub(label.width()), has_cursor);
    Line::from_iter([label].into_iter().chain(lines.swap_remove(cursor_line).spans))
}

#[cfg(test)]
#[test]
fn wraps_before_a_word_unless_it_is_wider_than_the_line() {
    let (lines, cursor_line) = build_input_lines(&"call the customer 0123456789ab".into(), 10, true);
    assert_eq!(Vec::from_iter(lines.iter().map(Line::to_string)), ["call the ", "customer 0", "123456789a", "b "]);
    assert_eq!(cursor_line, 3);
}
