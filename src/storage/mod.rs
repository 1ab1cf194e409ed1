//! The database: schema, migrations and all SQL. It is synchronous, and each thread opens its own connection.
//!
//! `Database::open` returns a `Storage`, whose transactions give access to the `repositories`. Their SQL runs through a
//! `Driver`, which `sqlite` and `postgres` implement.

mod async_storage;
mod card_key;
mod change_watcher;
mod connection;
mod copy;
mod driver;
mod error;
mod import_reversal;
mod location;
mod migration;
mod open;
mod os_user;
mod postgres;
mod prefetch_cache;
mod repositories;
mod sample_cache;
mod schema;
mod sql;
mod sqlite;
mod stored_record;
mod timeline;
mod transaction;

pub use async_storage::{AsyncReader, AsyncStorage};
pub use change_watcher::{CHANGE_POLL_INTERVAL, spawn_change_watcher};
pub use connection::Storage;
pub use error::{CommitOutcomeUnknown, is_transient_error};
pub use import_reversal::ImportedRecord;
pub use location::{AccessMode, Database, Location};
pub use migration::set_migration_progress_factory;
pub use repositories::actions::ActionRepositoryMut;
pub use repositories::audit::{AuditQuery, EventClass, StoredEvent, Topic};
pub use repositories::daily_amounts::AmountDistributions;
pub use repositories::decisions::DecisionRepositoryMut;
pub use repositories::import_tables::ImportTable;
pub use repositories::imports::{AlertUse, ImportDescription, StoredImport};
pub use repositories::investigations::OpenAlert;
pub use repositories::jobs::{Job, JobKind};
pub use repositories::notices::UnresolvedRecord;
pub use repositories::presence::RecordPresence;
pub use repositories::queue::{PageCursor, QueueCounts, QueuePage, QueueQuery, WorkflowState};
pub use repositories::replaced_rows::{ImportedRow, RowKey};
pub use repositories::report::{ClosedCase, KnownFraud, UndoneDecision};
pub use repositories::reviews::Review;
pub use repositories::revisions::{QueueKeys, StoredRevision};
pub use repositories::screening::{PaymentKey, ScreeningRowId};
pub use repositories::settings::Setting;
pub use schema::SCHEMA_VERSION;
pub use sqlite::high_water_mark::set_high_water_mark_directory;
pub use sqlite::occurrence_counter::OccurrenceCounter;
pub use sqlite::upgrade::TemporaryCopy;
pub use sqlite::write_scheduler::{BulkBatch, Workload};
pub use stored_record::StoredRecord;
pub use timeline::codec::{EntryRef, FromEntryRef, encode_entry, split_entries, split_log_record};
pub use timeline::entries::EncodedEntries;
pub use timeline::log::{MAX_LOG_BYTES, MIN_MERGE_BYTES};
pub use timeline::merge::LogMerge;
pub use timeline::projection::ProjectionWriter;
pub use transaction::{ReadTransaction, WriteTransaction};
