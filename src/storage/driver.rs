//! The interface that each backend implements.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use sea_query::Expr;

use super::sql::{Row, ValueRef};
use crate::domain::ids::UserName;

pub(super) type RowVisitor<'a> = dyn FnMut(&mut Row) -> Result<ControlFlow<()>> + 'a;

pub(super) type IndexedRowVisitor<'a> = dyn FnMut(usize, &mut Row) -> Result<()> + 'a;

/// The kind of index on the `search` columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum TextIndex {
    Fts5,
    PgTrgm,
}

/// The backend-specific operations. SQL parameters are written `?1`, `?2`, ….
pub(super) trait Driver: Send {
    fn execute(&self, sql: &str, params: &[ValueRef]) -> Result<u64>;
    /// Executes `sql` before any later request. It may be pipelined with that request, which then returns its error.
    fn execute_deferred(&self, sql: &str, params: &[ValueRef]) -> Result<()> {
        self.execute(sql, params).map(drop)
    }
    /// Bulk-inserts `values` into `table` as complete rows of `column_count` columns.
    fn insert_rows(&self, table: &'static str, column_count: usize, values: &[ValueRef]) -> Result<()>;
    fn query(&self, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()>;
    /// Like `query`, but fetches incrementally, for large results or a `visit` that may stop early.
    fn stream(&self, sql: &str, params: &[ValueRef], visit: &mut RowVisitor) -> Result<()> {
        self.query(sql, params, visit)
    }
    /// Runs `sql` once per `param_count` elements of `values`, and calls `visit` with the index of the run and each row.
    fn query_each(
        &self,
        sql: &str,
        param_count: usize,
        values: &[ValueRef],
        visit: &mut IndexedRowVisitor,
    ) -> Result<()> {
        for (index, params) in values.chunks(param_count).enumerate() {
            self.query(sql, params, &mut |row| visit(index, row).map(ControlFlow::Continue))?;
        }
        Ok(())
    }

    /// Executes `sql` once per `param_count` elements of `values`, and returns the number of rows that each run affected.
    fn execute_each(&self, sql: &str, param_count: usize, values: &[ValueRef]) -> Result<Vec<u64>> {
        values.chunks(param_count).map(|params| self.execute(sql, params)).collect()
    }

    /// True if each request costs a round trip, so that reading ahead in sets pays.
    fn is_remote(&self) -> bool {
        false
    }

    fn begin(&self, mode: TransactionMode) -> Result<()>;
    fn commit(&self, mode: TransactionMode) -> Result<()>;
    /// Does nothing outside a transaction.
    fn roll_back(&self);
    /// Applies pending migrations in a `TransactionMode::Migration` transaction. Returns the previous schema version.
    fn apply_migrations(&self) -> Result<usize>;
    fn get_data_version(&self) -> Result<i64>;
    /// Returns the `SELECT` suffix that skips rows locked by a concurrent lease transaction.
    fn get_skip_locked_clause(&self) -> &'static str {
        ""
    }
    fn get_text_index(&self) -> Result<Option<TextIndex>>;

    /// Returns the SQL expression for the last four characters of the card id in `timeline.entity`. It must match the
    /// expression index exactly.
    fn get_card_suffix_expression(&self) -> &'static str;
    /// Builds the expression for the JSON text of the member `name` of `object`. It is NULL if there is no such member.
    fn build_json_member_expression(&self, object: Expr, name: &str) -> Expr;
    /// Returns the name of the SQL function that makes a JSON array of its arguments.
    fn get_json_array_function(&self) -> &'static str;
    /// Rewrites the files, so that nothing that was deleted remains in them. Returns false if only the server can.
    fn purge_deleted_data(&self) -> Result<bool> {
        Ok(false)
    }
    fn set_cancel_flag(&mut self, cancel_flag: Arc<AtomicBool>) -> Result<()>;
    fn prepare_for_bulk(&self, _has_active_console: bool) -> Result<()> {
        Ok(())
    }
    fn prepare_for_decisions(&self) -> Result<()> {
        Ok(())
    }
    /// True if any connection has called `prepare_for_decisions`.
    fn has_interactive_connection(&self) -> Result<bool>;

    fn get_temp_directory(&self) -> std::path::PathBuf {
        std::env::temp_dir()
    }
    fn checkpoint_wal(&self) {}
    fn get_current_user(&self) -> Result<UserName>;
    fn has_account(&self, name: &UserName) -> Result<bool>;
    fn get_instance_id(&self) -> Result<String>;
    fn check_integrity(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum TransactionMode {
    Read,
    /// Holds the global write lock, which serialises audit appends.
    Write,
    /// Updates job leases only. On PostgreSQL it skips the global write lock and sends no `NOTIFY`.
    Lease,
    /// Excludes all writers and other migrations, and works on any schema version.
    Migration,
}
