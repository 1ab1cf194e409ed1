//! The append-only, hash-chained audit log: writing, reading, erasure of its personal texts, and verification.

mod alert_writer;
mod chain;
mod erase;
mod export_check;
mod read;
mod text_check;
mod verify;

pub use alert_writer::AlertAuditWriter;
pub use chain::{ChainWriter, Checkpoint, EventDraft, record_event};
pub use erase::AuditErasure;
pub use export_check::verify_export;
pub use read::{decode_event, list_events, parse_search_terms};
pub use text_check::ErasureSummary;
pub use verify::verify_chain;

#[cfg(test)]
mod tests;
