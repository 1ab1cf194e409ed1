//! Cursor movement, common to all panes.

use crate::tui::keymap::Command;

/// A new page is requested when the cursor is within this many rows of either end of the loaded page.
pub const PREFETCH_MARGIN_ROWS: usize = 60;

#[derive(Debug, Clone, Copy)]
pub enum Movement {
    Rows(isize),
    Pages(isize),
    First,
    Last,
}

impl Movement {
    pub fn from_command(command: Command) -> Option<Self> {
        Some(match command {
            Command::Down => Self::Rows(1),
            Command::Up => Self::Rows(-1),
            Command::PageDown => Self::Pages(1),
            Command::PageUp => Self::Pages(-1),
            Command::First => Self::First,
            Command::Last => Self::Last,
            _ => return None,
        })
    }

    /// Returns the index after the movement, clamped to `0..row_count`.
    pub fn apply_to_index(self, index: usize, row_count: usize, page_size: usize) -> usize {
        let target_index = match self {
            Self::Rows(rows) => index.saturating_add_signed(rows),
            Self::Pages(pages) => index.saturating_add_signed(pages * page_size.max(1) as isize),
            Self::First => 0,
            Self::Last => usize::MAX,
        };
        target_index.min(row_count.saturating_sub(1))
    }
}

/// Returns the element of `values` that is `step` positions after `current`, wrapping at both ends.
pub fn cycle_value<T: Copy + PartialEq>(values: &[T], current: T, step: isize) -> T {
    let index = values.iter().position(|item| *item == current).unwrap_or(0);
    values[(index as isize + step).rem_euclid(values.len() as isize) as usize]
}
