//! Opens and configures a SQLite connection, and converts its errors.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef as SqliteValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OpenFlags};

use super::sidecar::create_private_file;
use crate::storage::error::DatabaseUnavailable;
use crate::storage::location::AccessMode;
use crate::storage::schema::SCHEMA_VERSION;
use crate::storage::sql::ValueRef;

/// ASCII "trdk", stored in the database header.
pub(super) const APPLICATION_ID: i64 = 0x7472_646b;
/// SQLite's default busy handler backs off to 100 ms, and would miss the short gaps between bulk batches.
pub(super) const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(400);
pub(super) const MAX_WAL_BYTES: u64 = 96 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(in crate::storage) struct SqliteConnection {
    pub(super) connection: Connection,
    pub(super) path: PathBuf,
    /// `INSERT` statements by table name and row count.
    pub(super) insert_sql_cache: RefCell<HashMap<(&'static str, usize, u64), String>>,
    pub(super) is_reading: Arc<AtomicBool>,
}

impl SqliteConnection {
    /// Opens the database at any supported schema version, without migrating it.
    pub fn open(path: &Path, access: AccessMode) -> Result<Self> {
        match access {
            AccessMode::Create => create_private_file(path)?,
            _ if path.exists() => {}
            _ => bail!("there is no desk at {}; `triagedesk import FILE` starts one", path.display()),
        }
        let sqlite = Self::open_existing(path, access != AccessMode::Read)?;
        if access == AccessMode::Read {
            ensure!(
                sqlite.get_schema_version()? > 0,
                "{} is empty; `triagedesk import FILE` starts a desk",
                path.display()
            );
            return Ok(sqlite);
        }
        // A statement that fires a trigger uses a statement journal, which would otherwise be a temporary file.
        sqlite.execute_batch("PRAGMA temp_store = MEMORY").map(|()| sqlite)
    }

    pub fn open_existing(path: &Path, is_writable: bool) -> Result<Self> {
        let open_flags = if is_writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
        // An absolute path is never interpreted as a URI or as ":memory:".
        let open_result =
            Connection::open_with_flags(std::path::absolute(path)?, open_flags | OpenFlags::SQLITE_OPEN_NO_MUTEX);
        let mut connection = open_result.map_err(|error| convert_error(path, error))?;
        let mut wait_start = Instant::now();
        connection.busy_handler(Some(move |retry_count| {
            if retry_count == 0 {
                wait_start = Instant::now();
            }
            std::thread::sleep(BUSY_POLL_INTERVAL);
            wait_start.elapsed() < BUSY_TIMEOUT
        }))?;
        connection.set_prepared_statement_cache_capacity(128);
        // Otherwise a statement whose LIMIT or LIKE pattern is a parameter is compiled again each time that it is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let sqlite = Self {
            connection,
            path: path.to_owned(),
            insert_sql_cache: RefCell::default(),
            is_reading: Arc::default(),
        };
        // Validate the application id and schema version before any write.
        sqlite.get_schema_version()?;
        sqlite.execute_batch(&format!(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = {MAX_WAL_BYTES}"
        ))?;
        Ok(sqlite)
    }

    pub fn get_schema_version(&self) -> Result<usize> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        let (application_id, version, object_count): (i64, u32, i64) =
            self.convert_result(self.connection.query_row(sql, [], |row| row.try_into()))?;
        let path = self.path.display();
        let version = version as usize;
        if application_id != APPLICATION_ID && (object_count > 0 || version > 0) {
            bail!("{path} is another program's database; pass --db with a different file");
        }
        if version > SCHEMA_VERSION {
            bail!(
                "{path} has schema version {version}, which is newer than this triagedesk's {SCHEMA_VERSION}; \
                 upgrade triagedesk"
            );
        }
        Ok(version)
    }

    pub(super) fn execute_batch(&self, sql: &str) -> Result<()> {
        self.convert_result(self.connection.execute_batch(sql))
    }

    pub(super) fn convert_result<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| convert_error(&self.path, error))
    }

    pub(super) fn prepare_and_bind(&self, sql: &str, params: &[ValueRef]) -> rusqlite::Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        // A cached statement has all its parameters reset to NULL.
        for (index, param) in params.iter().enumerate() {
            let value = match *param {
                ValueRef::Null => continue,
                ValueRef::Int(n) => SqliteValueRef::Integer(n),
                ValueRef::Real(n) => SqliteValueRef::Real(n),
                ValueRef::Text(text) => SqliteValueRef::Text(text.as_bytes()),
                ValueRef::Blob(bytes) => SqliteValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter(index + 1, value)?;
        }
        Ok(statement)
    }

    pub(super) fn query_pragma(&self, sql: &str) -> Result<i64> {
        let statement = self.connection.prepare_cached(sql);
        self.convert_result(statement.and_then(|mut statement| statement.query_row([], |row| row.get(0))))
    }

    /// Copies one snapshot to `target` without blocking writers.
    pub fn copy_to(&self, target: &Path) -> Result<()> {
        let mut target_connection =
            Connection::open(std::path::absolute(target)?).map_err(|error| convert_error(target, error))?;
        let step_result =
            rusqlite::backup::Backup::new(&self.connection, &mut target_connection).and_then(|backup| backup.step(-1));
        match step_result.map_err(|error| convert_error(target, error))? {
            rusqlite::backup::StepResult::Done => Ok(()),
            _ => bail!("cannot copy {}: the database is locked", self.path.display()),
        }
    }
}

fn convert_error(path: &Path, error: rusqlite::Error) -> anyhow::Error {
    let busy_message =
        format!("the database is locked by another process (timeout {BUSY_TIMEOUT:?}); try again when it has finished");
    let description = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "the disk is full; free some space and try again",
        Some(ErrorCode::SystemIoFailure) => "disk I/O error; check that the disk is not full",
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => busy_message.as_str(),
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => "the database is read-only for this account",
        Some(ErrorCode::DatabaseCorrupt) => "the database is corrupt; restore it from a backup",
        Some(ErrorCode::NotADatabase) => "it is not a triagedesk database, or it is corrupt",
        Some(ErrorCode::CannotOpen) => "cannot open it; check the permissions of the file and its directory",
        _ => return anyhow!("{}: {error}", path.display()),
    };
    let message = format!("{}: {description}", path.display());
    match error.sqlite_error_code() {
        Some(
            ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked,
        ) => DatabaseUnavailable(message).into(),
        _ => anyhow!(message),
    }
}
