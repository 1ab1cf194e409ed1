//! The tab bar on the bottom border of the case pane.

use ratatui::text::{Line, Span};

use crate::casework::Tab;
use crate::domain::text::capitalise_first;
use crate::tui::keymap::{Command, Keymap};
use crate::tui::widgets::theme;

/// Shows as many tab names as fit in `width`, starting at `active_tab`.
pub fn build_tab_bar(keymap: &Keymap, active_tab: Tab, width: u16) -> Line<'static> {
    let build_labels = |should_show_name: &dyn Fn(Tab) -> bool| {
        let build_label = |(number, tab): (u8, &Tab)| {
            let key = match tab {
                Tab::Group => keymap.get_key_label(Command::Group),
                Tab::Money => keymap.get_key_label(Command::Money),
                _ => number.to_string(),
            };
            let name =
                if should_show_name(*tab) { format!(" {}", capitalise_first(tab.name())) } else { String::new() };
            [
                Span::raw(" "),
                Span::styled(format!("{key}{name}"), if *tab == active_tab { theme::SELECTED } else { theme::DIM }),
            ]
        };
        (1..).zip(Tab::ALL).flat_map(build_label).chain([Span::raw(" ")]).collect::<Line>()
    };
    let build_with_name_limit = |following_tab_count: usize| {
        build_labels(&|tab| (active_tab as usize..=active_tab as usize + following_tab_count).contains(&(tab as usize)))
    };
    let mut candidates =
        [build_labels(&|_| true)].into_iter().chain((0..Tab::ALL.len()).rev().map(build_with_name_limit));
    candidates.find(|line| line.width() + 5 <= width.into()).unwrap_or_default()
}
