//! Delivers approved actions from the outbox. This module cannot create actions.

mod action_state;
mod attempt;
mod connector;
mod decision_feed;
mod delivery;
mod worker;

pub use action_state::{mark_done_manually, run_action_transaction, set_action_state};
pub use attempt::DeliveryOutcome;
pub use connector::Connector;
pub use decision_feed::{has_unsent_decisions, list_decision_objects, start_decision_feed};
pub use delivery::deliver_next_message;
pub use worker::spawn_delivery;
