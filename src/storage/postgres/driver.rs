//! The PostgreSQL driver.

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join3;
use sea_query::{Expr, Func};
use tokio_postgres::binary_copy::BinaryCopyInWriter;

use super::config::ServerConfig;
use super::connection::{Connection, pipeline_requests};
use super::migrations::{apply_migrations, get_schema_version};
use super::value::to_sql_params;
use crate::domain::ids::UserName;
use crate::domain::text::join;
use crate::storage::driver::{Driver, IndexedRowVisitor, RowVisitor, TextIndex, TransactionMode};
use crate::storage::error::{CommitOutcomeUnknown, ConnectionError};
use crate::storage::schema::SCHEMA_VERSION;
use crate::storage::sql::{Row, ValueRef, bind_value, build_placeholders};

/// Disconnects a client that is idle in a transaction, such as a suspended laptop, to release its locks.
const SET_IDLE_TIMEOUT_SQL: &str = "SET LOCAL idle_in_transaction_session_timeout = '4s'";
const BEGIN_MIGRATION_SQL: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = on;
    SELECT pg_advisory_xact_lock(hashtext('triagedesk'))";
/// The key of the advisory lock that each interactive connection shares.
const INTERACTIVE_LOCK_KEY: &str = "hashtext('triagedesk console')";
const COMMIT_RECOVERY_TIMEOUT: Duration = Duration::from_secs(30);
const INITIAL_FETCH_SIZE: usize = 16;
const MAX_FETCH_SIZE: usize = 4096;
const MIN_COPY_ROWS: usize = 64;

pub(in crate::storage) struct PostgresDriver {
    server: ServerConfig,
    connection: RefCell<Connection>,
    is_in_transaction: Cell<bool>,
    is_listening: Cell<bool>,
    /// This driver's key in `last_write`. `write_sequence` numbers its write transactions.
    session_id: i64,
    write_sequence: Cell<i64>,
    /// The nesting depth of active cursors. Bit `n` of `open_cursor_mask` is set if cursor `c{n}` is open.
    cursor_depth: Cell<u32>,
    open_cursor_mask: Cell<u32>,
    /// Cancels the running query of a read transaction.
    cancel_flag: Option<Arc<AtomicBool>>,
    is_interactive: Cell<bool>,
    text_index: OnceCell<Option<TextIndex>>,
    current_user: OnceCell<UserName>,
}

impl PostgresDriver {
    fn connect(server: &ServerConfig) -> Result<Self> {
        Ok(Self {
            server: server.clone(),
            connection: RefCell::new(Connection::connect(server)?),
            is_in_transaction: Cell::new(false),
            is_listening: Cell::new(false),
            session_id: fastrand::i64(0..i64::MAX),
            write_sequence: Cell::new(0),
            cursor_depth: Cell::new(0),
            open_cursor_mask: Cell::new(0),
            cancel_flag: None,
            is_interactive: Cell::new(false),
            text_index: OnceCell::new(),
            current_user: OnceCell::new(),
        })
    }

    pub fn open(server: &ServerConfig) -> Result<Self> {
        let postgres = Self::connect(server)?;
        let schema_version = get_schema_version(&postgres.connection.borrow(), server)?;
        match schema_version {
            0 => bail!("{server} has no desk yet; its owner makes one with `triagedesk db init`"),
            SCHEMA_VERSION => Ok(postgres),
            version => bail!(
                "{server} has schema version {version}; \
                 its owner upgrades it to {SCHEMA_VERSION} with `triagedesk db init`"
            ),
        }
    }

    /// Connects at any schema version, and validates the database's name and encoding.
    pub fn connect_for_migration(server: &ServerConfig) -> Result<Self> {
        let name = server.database();
        let is_valid_name = name.len() <= 50
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        ensure!(
            is_valid_name,
            "the roles are named after the database, so its name must be up to 50 lower-case letters, digits and _"
        );
        let postgres = Self::connect(server)?;
        let encoding = postgres.connection.borrow().query_text("SELECT current_setting('server_encoding')")?;
        ensure!(encoding == "UTF8", "{server} has the encoding {encoding}; create the database with UTF8");
        Ok(postgres)
    }

    fn execute_batch(&self, sql: &str) -> Result<()> {
        self.connection.borrow().execute_batch(sql)
    }

    fn reconnect(&self) -> Result<()> {
        self.connection.replace(Self::open(&self.server)?.connection.into_inner());
        self.is_listening.set(false);
        if self.is_interactive.get() { self.prepare_for_decisions() } else { Ok(()) }
    }

    /// Runs `operation`. On a `ConnectionError` outside a transaction, reconnects and retries it once.
    fn retry_after_reconnect<T>(&self, operation: impl Fn() -> Result<T>) -> Result<T> {
        match operation() {
            Err(error) if error.is::<ConnectionError>() && !self.is_in_transaction.get() => {
                tracing::warn!("PostgreSQL connection lost; reconnecting");
                self.reconnect()?;
                operation()
            }
            result => result,
        }
    }

    /// True if the last write transaction committed. Acquiring the write lock first waits for that transaction to end.
    fn is_last_write_committed(&self) -> Result<bool> {
        let match_count =
            self.retry_after_reconnect(|| self.execute_batch("BEGIN; SELECT begin_write(-1, 0)")).and_then(|()| {
                self.connection.borrow().query_text(&format!(
                    "SELECT count(*)::text FROM last_write WHERE session = {} AND serial = {}",
                    self.session_id,
                    self.write_sequence.get()
                ))
            });
        let _ = self.execute_batch("ROLLBACK");
        Ok(match_count? == "1")
    }

    fn read_cursor(&self, cursor_depth: u32, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()> {
        let connection = self.connection.borrow();
        let declare_statement =
            connection.prepare_cached(&format!("DECLARE c{cursor_depth} NO SCROLL CURSOR FOR {sql}"))?;
        let was_open =
            self.open_cursor_mask.replace(self.open_cursor_mask.get() | 1 << cursor_depth) >> cursor_depth & 1 == 1;
        let client = &connection.client;
        let arguments = to_sql_params(params);
        let mut fetch_size = INITIAL_FETCH_SIZE;
        let close_cursor =
            async { if was_open { client.batch_execute(&format!("CLOSE c{cursor_depth}")).await } else { Ok(()) } };
        let fetch_rows =
            async |row_count: usize| client.query_typed(&format!("FETCH {row_count} FROM c{cursor_depth}"), &[]).await;
        // CLOSE, DECLARE and FETCH are pipelined in one round trip.
        let (.., mut rows) = connection.execute_request(try_join3(
            close_cursor,
            client.execute(&declare_statement, &arguments),
            fetch_rows(fetch_size),
        ))?;
        loop {
            for row in &rows {
                if visit(&mut Row::new(row))?.is_break() {
                    return Ok(());
                }
            }
            if rows.len() < fetch_size {
                return Ok(());
            }
            ensure!(
                self.cancel_flag.as_ref().is_none_or(|flag| !flag.load(Ordering::Relaxed)),
                "the query was cancelled"
            );
            fetch_size = MAX_FETCH_SIZE.min(fetch_size * 8);
            rows = connection.execute_request(fetch_rows(fetch_size))?;
        }
    }
}

impl Driver for PostgresDriver {
    fn execute(&self, sql: &str, params: &[ValueRef]) -> Result<u64> {
        let connection = self.connection.borrow();
        connection.execute_request(connection.client.execute(&connection.prepare_cached(sql)?, &to_sql_params(params)))
    }

    fn execute_deferred(&self, sql: &str, params: &[ValueRef]) -> Result<()> {
        self.connection.borrow().queue_write(sql, params)
    }

    fn insert_rows(&self, table: &'static str, column_count: usize, values: &[ValueRef]) -> Result<()> {
        match values.len() / column_count {
            0 => return Ok(()),
            // COPY FROM is not supported on `setting`, which has row-level security.
            row_count if row_count < MIN_COPY_ROWS || table == "setting" => {
                return self.execute_deferred(
                    &format!("INSERT INTO {table} VALUES {}", build_placeholders(row_count, column_count)),
                    values,
                );
            }
            _ => {}
        }
        let connection = self.connection.borrow();
        let column_types: Vec<_> = connection
            .prepare_cached(&format!("SELECT * FROM {table}"))?
            .columns()
            .iter()
            .map(|column| column.type_().clone())
            .collect();
        let copy_statement = connection.prepare_cached(&format!("COPY {table} FROM STDIN BINARY"))?;
        connection.execute_request(async {
            let mut writer =
                pin!(BinaryCopyInWriter::new(connection.client.copy_in(&copy_statement).await?, &column_types));
            for row in values.chunks(column_count) {
                writer.as_mut().write_raw(row).await?;
            }
            writer.finish().await.map(drop)
        })
    }

    fn query(&self, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()> {
        let connection = self.connection.borrow();
        for row in connection
            .execute_request(connection.client.query(&connection.prepare_cached(sql)?, &to_sql_params(params)))?
        {
            if visit(&mut Row::new(&row))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn execute_each(&self, sql: &str, param_count: usize, values: &[ValueRef]) -> Result<Vec<u64>> {
        let connection = self.connection.borrow();
        let statement = connection.prepare_cached(sql)?;
        let requests = values.chunks(param_count).map(|params| connection.client.execute_raw(&statement, params));
        connection.execute_request(pipeline_requests(requests))
    }

    fn query_each(
        &self,
        sql: &str,
        param_count: usize,
        values: &[ValueRef],
        visit: &mut IndexedRowVisitor,
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let connection = self.connection.borrow();
        let array_params = join(
            connection
                .prepare_cached(sql)?
                .params()
                .iter()
                .zip(1..)
                .map(|(param_type, n)| format!("?{n}::{param_type}[]")),
            ",",
        );
        let column_names = join((1..=param_count).map(|n| format!("p{n}")), ",");
        let subquery = sql.replace('?', "batch.p");
        // `OFFSET 0` keeps the subquery a nested loop, which returns its rows in their order.
        let batch_sql = format!(
            "SELECT row_index, result.* FROM unnest({array_params}) WITH ORDINALITY batch ({column_names}, row_index),
             LATERAL (SELECT * FROM ({subquery}) query OFFSET 0) result"
        );
        let columns =
            (0..param_count).map(|column| Vec::from_iter(values.chunks(param_count).map(|params| params[column])));
        let rows = connection.execute_request(
            connection.client.query(&connection.prepare_cached(&batch_sql)?, &to_sql_params(&Vec::from_iter(columns))),
        )?;
        rows.iter().map(|row| Row::new(row)).try_for_each(|mut row| visit(row.take::<i64>()? as usize - 1, &mut row))
    }

    fn stream(&self, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()> {
        let cursor_depth = self.cursor_depth.replace(self.cursor_depth.get() + 1);
        let result = self.read_cursor(cursor_depth, sql, params, visit);
        self.cursor_depth.set(cursor_depth);
        result
    }

    fn begin(&self, mode: TransactionMode) -> Result<()> {
        self.write_sequence.update(|write_sequence| write_sequence + i64::from(mode == TransactionMode::Write));
        let sql = match mode {
            TransactionMode::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned(),
            TransactionMode::Lease => format!("BEGIN ISOLATION LEVEL READ COMMITTED; {SET_IDLE_TIMEOUT_SQL}"),
            TransactionMode::Migration => BEGIN_MIGRATION_SQL.to_owned(),
            TransactionMode::Write => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; {SET_IDLE_TIMEOUT_SQL}; SELECT begin_write({}, {})",
                self.session_id,
                self.write_sequence.get()
            ),
        };
        if self.connection.borrow().has_stray_cancellation.get() {
            self.reconnect()?;
        }
        self.retry_after_reconnect(|| self.execute_batch(&sql))
            .inspect_err(|_| drop(self.execute_batch("ROLLBACK")))?;
        self.is_in_transaction.set(true);
        self.open_cursor_mask.set(0);
        self.connection
            .borrow()
            .cancel_flag
            .replace(self.cancel_flag.clone().filter(|_| mode == TransactionMode::Read));
        Ok(())
    }

    fn commit(&self, mode: TransactionMode) -> Result<()> {
        self.connection.borrow().cancel_flag.take();
        // Flush first: a pending write can fail on the client, and the server would then commit without it.
        self.connection.borrow().flush()?;
        // In an aborted transaction, COMMIT rolls back and reports success, whereas `SELECT 1` fails.
        let commit_result = self.execute_batch("SELECT 1; COMMIT");
        self.is_in_transaction.set(commit_result.as_ref().is_err_and(|error| !error.is::<ConnectionError>()));
        let disconnected_at = Instant::now();
        match commit_result {
            Err(error) if mode == TransactionMode::Write && error.is::<ConnectionError>() => loop {
                match self.is_last_write_committed() {
                    Ok(true) => return Ok(()),
                    Ok(false) => return Err(error).context("the transaction was not committed"),
                    Err(_) if disconnected_at.elapsed() > COMMIT_RECOVERY_TIMEOUT => {
                        return Err(CommitOutcomeUnknown.into());
                    }
                    Err(_) => std::thread::sleep(Duration::from_millis(200)),
                }
            },
            result => result,
        }
    }

    fn roll_back(&self) {
        if self.is_in_transaction.replace(false) {
            self.connection.borrow().cancel_flag.take();
            self.connection.borrow().discard_pending_writes();
            // Ignore a rollback error, so that the caller reports the original error.
            let _ = self.execute_batch("ROLLBACK");
        }
    }

    fn get_card_suffix_expression(&self) -> &'static str {
        "right(split_part(entity, chr(31), 1), 4)"
    }

    fn build_json_member_expression(&self, object: Expr, name: &str) -> Expr {
        Func::cust("get_json_member").args([object, bind_value(name)]).into()
    }

    fn get_json_array_function(&self) -> &'static str {
        "json_build_array"
    }

    fn set_cancel_flag(&mut self, cancel_flag: Arc<AtomicBool>) -> Result<()> {
        self.cancel_flag = Some(cancel_flag);
        Ok(())
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn get_text_index(&self) -> Result<Option<TextIndex>> {
        if let Some(text_index) = self.text_index.get() {
            return Ok(*text_index);
        }
        let is_present =
            self.connection.borrow().query_text("SELECT (to_regclass('queue_trigrams') IS NOT NULL)::text")?;
        Ok(*self.text_index.get_or_init(|| (is_present == "true").then_some(TextIndex::PgTrgm)))
    }

    fn prepare_for_decisions(&self) -> Result<()> {
        self.is_interactive.set(true);
        self.execute_batch(&format!("SELECT pg_advisory_lock_shared({INTERACTIVE_LOCK_KEY})"))
    }

    fn has_interactive_connection(&self) -> Result<bool> {
        let sql = format!("SELECT pg_try_advisory_xact_lock({INTERACTIVE_LOCK_KEY})::text");
        Ok(self.retry_after_reconnect(|| self.connection.borrow().query_text(&sql))? == "false")
    }

    fn get_skip_locked_clause(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }

    fn apply_migrations(&self) -> Result<usize> {
        apply_migrations(&self.connection.borrow(), &self.server)
    }

    fn get_data_version(&self) -> Result<i64> {
        self.connection.borrow().poll_messages()?;
        if !self.is_listening.get() || self.connection.borrow().client.is_closed() {
            self.retry_after_reconnect(|| self.execute_batch("LISTEN triagedesk"))?;
            self.is_listening.set(true);
        }
        Ok(self.connection.borrow().notification_count.load(Ordering::Relaxed))
    }

    fn get_current_user(&self) -> Result<UserName> {
        if let Some(name) = self.current_user.get() {
            return Ok(name.clone());
        }
        let name = self.retry_after_reconnect(|| self.connection.borrow().query_text("SELECT session_user::text"))?;
        Ok(self.current_user.get_or_init(|| UserName::new(name)).clone())
    }

    fn has_account(&self, name: &UserName) -> Result<bool> {
        let sql = "SELECT 1 FROM pg_roles WHERE rolcanlogin AND rolname::text = ?1";
        self.retry_after_reconnect(|| self.execute(sql, &[ValueRef::Text(name.as_str())]))
            .map(|role_count| role_count > 0)
    }

    fn get_instance_id(&self) -> Result<String> {
        // `pg_control_checkpoint()` lags a promotion, so the timeline is read from the name of the current WAL file.
        let sql = "SELECT concat_ws(' ', system_identifier,
                   ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int,
                   'audit'::regclass::oid, current_database(), (SELECT nullif(marker, '') FROM instance))
                   FROM pg_control_system()";
        self.execute_deferred(
            "INSERT INTO instance (marker) VALUES (gen_random_uuid()::text) ON CONFLICT DO NOTHING",
            &[],
        )?;
        self.connection.borrow().query_text(sql)
    }
}
