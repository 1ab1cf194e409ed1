//! The case pane.

mod conversation;
mod listing;
mod pane;
mod tab_bar;
mod text_tabs;

pub use pane::CasePane;
