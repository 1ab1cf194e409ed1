//! The repositories. Each holds the queries of one topic: `db.queue()` reads it, and `tx.queue_mut()` writes it.

pub(super) mod actions;
mod alerts;
mod attribute_search;
mod attribute_terms;
mod attributes;
pub(super) mod audit;
mod customers;
pub(super) mod daily_amounts;
pub(super) mod decisions;
mod entities;
mod field_terms;
pub(super) mod imports;
pub(super) mod jobs;
pub(super) mod labels;
mod macros;
pub(super) mod notices;
mod payment_columns;
mod payment_list;
mod payments;
mod policies;
pub(super) mod queue;
mod record_versions;
pub(super) mod revisions;
mod screening;
mod search;
pub(super) mod settings;
pub(super) mod timelines;
