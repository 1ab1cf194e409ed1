//! Investigations: the commands that change them, and what is known about their alerts.

mod commands;
mod group_case;
mod history;

pub use commands::{InvestigationCommand, run_investigation_command};
pub(super) use group_case::{GroupCase, load_group_cases, sum_losses};
pub(super) use history::{HistoryEntry, load_history};
