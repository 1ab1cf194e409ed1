//! The gate: the only code that turns a recommendation into a decision or creates an action.
//!
//! A `DecisionProposal` describes the effects of a decision. Typing `yes` into a `Confirmation` yields `Confirmed`,
//! which `Gate::commit` requires.

mod actions;
mod commit;
mod confirmation;
mod confirmation_text;
mod demo;
mod prior_action;
mod proposal;
mod receipt;
mod recording;
mod revalidation;
mod transaction;
mod validation;

pub use commit::Gate;
pub use confirmation::{ConfirmKey, Confirmation, ConfirmationStep, Confirmed};
pub use demo::record_demo_history;
pub use proposal::{
    DecisionProposal, GateRequest, Ruling, find_first_approval, find_undoable_decision, list_active_action_kinds,
    list_prior_actions,
};
pub use receipt::Receipt;

#[cfg(test)]
mod tests;
