//! Parses rows into records, merges them with the stored records and writes them in batches.

pub mod assumption;
pub mod batch_writer;
pub mod chunks;
pub mod content_check;
pub mod event_fields;
pub mod input_parser;
pub mod merge;
pub mod raised_alerts;
pub mod record_fields;
pub mod record_parser;
pub mod rejects;
pub mod retry;
pub mod reused_ids;
pub mod row_parser;
pub mod run;
pub mod sanitiser;
pub mod session;
pub mod skipped_rows;
pub mod totals;
