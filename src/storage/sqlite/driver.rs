//! The SQLite driver.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rusqlite::types::ValueRef as SqliteValueRef;
use sea_query::{BinOper, Expr};

use super::connection::SqliteConnection;
use super::sidecar::{CONSOLE_LOCK_SUFFIX, is_locked};
use crate::domain::ids::UserName;
use crate::domain::text::join;
use crate::storage::driver::{Driver, RowVisitor, TextIndex, TransactionMode};
use crate::storage::os_user::get_os_user;
use crate::storage::schema::SCHEMA_VERSION;
use crate::storage::sql::{Row, RowValues, ValueRef, bind_value};

const PURGE_TIMEOUT: Duration = Duration::from_secs(300);
const PURGE_RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// The approximate duration of one read transaction of a console under load.
const READER_DRAIN_DELAY: Duration = Duration::from_millis(80);
/// Trigram index writes can trigger an FTS5 segment merge, so they are batched to keep single-alert writes fast.
const MAX_PENDING_FTS_UPDATES: u32 = 300;

impl SqliteConnection {
    /// Fails if a newer triagedesk has migrated the open file, since this version would not maintain the new schema's
    /// data.
    fn ensure_schema_supported(&self) -> Result<()> {
        if self.query_pragma("PRAGMA user_version")? as usize > SCHEMA_VERSION {
            self.get_schema_version()?;
        }
        Ok(())
    }

    fn flush_fts_updates(&self, max_pending_count: u32) -> Result<()> {
        let statement = self.connection.prepare_cached("SELECT 1 FROM reworded LIMIT 1 OFFSET ?1");
        if !self.convert_result(statement.and_then(|mut statement| statement.exists([max_pending_count])))? {
            return Ok(());
        }
        let statements = [
            "INSERT INTO queue_trigrams (queue_trigrams, rowid, search) SELECT 'delete', place, was FROM reworded
             WHERE was IS NOT NULL",
            "INSERT INTO queue_trigrams (rowid, search) SELECT place, search
             FROM reworded CROSS JOIN queue ON queue.rowid = place",
            "DELETE FROM reworded",
        ];
        statements.iter().try_for_each(|sql| self.execute(sql, &[]).map(drop))
    }
}

impl RowValues for rusqlite::Row<'_> {
    fn column_count(&self) -> usize {
        self.as_ref().column_count()
    }

    fn get_value(&self, index: usize) -> Result<ValueRef<'_>> {
        Ok(match self.get_ref(index)? {
            SqliteValueRef::Null => ValueRef::Null,
            SqliteValueRef::Integer(n) => ValueRef::Int(n),
            SqliteValueRef::Real(n) => ValueRef::Real(n),
            SqliteValueRef::Text(bytes) => std::str::from_utf8(bytes).map_or(ValueRef::Blob(bytes), ValueRef::Text),
            SqliteValueRef::Blob(bytes) => ValueRef::Blob(bytes),
        })
    }
}

const MAX_ROWS_PER_INSERT: usize = 64;

impl Driver for SqliteConnection {
    fn execute(&self, sql: &str, params: &[ValueRef]) -> Result<u64> {
        self.convert_result(self.prepare_and_bind(sql, params).and_then(|mut statement| statement.raw_execute()))
            .map(|row_count| row_count as u64)
    }

    fn insert_rows(&self, table: &'static str, column_count: usize, values: &[ValueRef]) -> Result<()> {
        // A column that is NULL in every row is a literal, which costs less than a parameter. Bit `n` is column `n`.
        let get_bound_columns = |row: &[ValueRef]| {
            row.iter().rev().fold(0_u64, |bits, value| bits << 1 | u64::from(!matches!(value, ValueRef::Null)))
        };
        let bound_columns = match values.len() / column_count {
            ..MAX_ROWS_PER_INSERT => u64::MAX,
            _ => values.chunks(column_count).fold(0, |bits, row| bits | get_bound_columns(row)),
        };
        let is_bound = |column: &usize| bound_columns >> column & 1 == 1;
        let (mut rows, mut params) = (values.chunks(column_count), Vec::new());
        // Power-of-two batch sizes bound the number of distinct statements. OR FAIL avoids a statement journal.
        while let Some(exponent) = rows.len().checked_ilog2() {
            let row_count = MAX_ROWS_PER_INSERT.min(1 << exponent);
            let mut sql_cache = self.insert_sql_cache.borrow_mut();
            let sql = sql_cache.entry((table, row_count, bound_columns)).or_insert_with(|| {
                let row = join((0..column_count).map(|column| if is_bound(&column) { "?" } else { "NULL" }), ",");
                format!("INSERT OR FAIL INTO {table} VALUES {}", vec![format!("({row})"); row_count].join(","))
            });
            params.clear();
            for row in rows.by_ref().take(row_count) {
                params.extend((0..column_count).filter(is_bound).map(|column| row[column]));
            }
            self.execute(sql, &params)?;
        }
        Ok(())
    }

    fn query(&self, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()> {
        let mut statement = self.convert_result(self.prepare_and_bind(sql, params))?;
        let mut rows = statement.raw_query();
        while let Some(row) = self.convert_result(rows.next())? {
            if visit(&mut Row::new(row))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn begin(&self, mode: TransactionMode) -> Result<()> {
        if mode == TransactionMode::Migration {
            // Rebuilding an index sorts all of it, which may not fit in memory.
            self.execute_batch("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA temp_store = DEFAULT")?;
        }
        self.execute(if mode == TransactionMode::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
        self.is_reading.store(mode == TransactionMode::Read, Ordering::Relaxed);
        Ok(())
    }

    fn commit(&self, mode: TransactionMode) -> Result<()> {
        if mode == TransactionMode::Write {
            self.ensure_schema_supported()?;
            self.flush_fts_updates(MAX_PENDING_FTS_UPDATES)?;
        }
        self.execute("COMMIT", &[]).map(drop)
    }

    fn roll_back(&self) {
        self.is_reading.store(false, Ordering::Relaxed);
        if !self.connection.is_autocommit() {
            // Ignore a rollback error, so that the caller reports the original error.
            let _ = self.execute_batch("ROLLBACK");
        }
    }

    fn apply_migrations(&self) -> Result<usize> {
        super::migrations::apply_migrations(self)
    }

    fn get_text_index(&self) -> Result<Option<TextIndex>> {
        Ok(Some(TextIndex::Fts5))
    }

    fn has_interactive_connection(&self) -> Result<bool> {
        Ok(is_locked(&self.path, CONSOLE_LOCK_SUFFIX))
    }

    fn get_card_suffix_expression(&self) -> &'static str {
        "substr(entity, instr(entity || char(31), char(31)) - 4, 4)"
    }

    fn build_json_member_expression(&self, object: Expr, name: &str) -> Expr {
        sea_query::ExprTrait::binary(
            object,
            BinOper::Custom("->"),
            bind_value(format!("$.{}", serde_json::json!(name))),
        )
    }

    fn get_json_array_function(&self) -> &'static str {
        "json_array"
    }

    fn purge_deleted_data(&self) -> Result<bool> {
        self.begin(TransactionMode::Write)?;
        // A full-text index keeps deleted entries until its segments are merged, and that of customers keeps former names.
        let result = self.flush_fts_updates(0).and_then(|()| {
            self.execute_batch(
                "INSERT INTO queue_trigrams (queue_trigrams) VALUES ('optimize');
                 DELETE FROM customer_trigrams WHERE search IS NOT (SELECT search FROM customer WHERE customer_id = customer);
                 INSERT INTO customer_trigrams (customer_trigrams) VALUES ('optimize'); COMMIT",
            )
        });
        result.inspect_err(|_| self.roll_back())?;
        // VACUUM keeps the row ids of a table that has an index, on which `queue_trigrams` relies.
        self.execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")?;
        // While another process runs a checkpoint, this one fails at once, without the busy timeout.
        let start_time = Instant::now();
        while self.query_pragma("PRAGMA wal_checkpoint(TRUNCATE)")? != 0 {
            ensure!(
                start_time.elapsed() < PURGE_TIMEOUT,
                "another process is reading an earlier state of the database"
            );
            std::thread::sleep(PURGE_RETRY_INTERVAL);
        }
        Ok(true)
    }

    fn get_data_version(&self) -> Result<i64> {
        self.query_pragma("PRAGMA data_version")
    }

    fn set_cancel_flag(&mut self, cancel_flag: Arc<AtomicBool>) -> Result<()> {
        // SQLite counts VM steps over a statement's lifetime, so without `is_reading` a cached ROLLBACK could be
        // interrupted.
        let is_reading = Arc::clone(&self.is_reading);
        let handler = move || cancel_flag.load(Ordering::Relaxed) && is_reading.load(Ordering::Relaxed);
        let install_result = self.connection.progress_handler(2000, Some(handler));
        self.convert_result(install_result)
    }

    /// A decision's fsync queues behind checkpoint I/O, so checkpoints are smaller when `has_active_console` is true.
    fn prepare_for_bulk(&self, has_active_console: bool) -> Result<()> {
        let checkpoint_pages = if has_active_console { 500 } else { 4000 };
        self.execute_batch(&format!("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = {checkpoint_pages}"))
    }

    fn prepare_for_decisions(&self) -> Result<()> {
        self.execute_batch("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 30000")
    }

    /// The WAL resets only when it is fully checkpointed and has no readers. Under continuous reads and writes it would
    /// grow to gigabytes, and truncating it would then block a decision.
    fn checkpoint_wal(&self) {
        for _ in 0..2 {
            let _ = self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
            std::thread::sleep(READER_DRAIN_DELAY);
        }
    }

    /// Uses the database's directory, since the system's temporary directory is often a tmpfs.
    fn get_temp_directory(&self) -> PathBuf {
        self.path.with_file_name(".")
    }

    fn get_current_user(&self) -> Result<UserName> {
        get_os_user()
    }

    fn has_account(&self, name: &UserName) -> Result<bool> {
        Ok(nix::unistd::User::from_name(name.as_str())?.is_some())
    }

    fn get_instance_id(&self) -> Result<String> {
        Ok(format!("{} {}", self.path.metadata()?.ino(), self.path.canonicalize()?.display()))
    }

    fn check_integrity(&self) -> Result<Option<String>> {
        let check_result: String =
            self.convert_result(self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
        Ok((check_result != "ok").then_some(check_result))
    }
}
