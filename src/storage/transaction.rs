//! Read and write transactions, and the query helpers that repositories use.

use std::cell::{Cell, Ref, RefCell};
use std::ops::{ControlFlow, Deref};
use std::sync::Arc;

use anyhow::Result;

use super::driver::Driver;
use super::prefetch_cache::{Lookup, PrefetchCache};
use super::sample_cache::SampleCache;
use super::sql::{FromValue, Row, ValueRef};
use super::timeline::tail::TailIndex;
use crate::clock::Clock;
use crate::domain::time::Time;
use crate::policy::Policy;

/// A read-only transaction on one snapshot.
pub struct ReadTransaction {
    pub(super) driver: Box<dyn Driver>,
    clock: Clock,
    tail: RefCell<TailIndex>,
    /// Caches `TimelineRepository::has_transfers` until `invalidate_caches`.
    pub(super) has_transfers: Cell<Option<bool>>,
    /// Empty at the start of each transaction.
    pub(super) prefetch_cache: RefCell<PrefetchCache>,
    /// Caches the last audit event's sequence number and hash, once this transaction has read or written it.
    pub(super) audit_head: RefCell<Option<(i64, Vec<u8>)>>,
    pub(super) sample_cache: RefCell<SampleCache>,
    /// The policies that this connection has parsed last.
    pub(super) policy_cache: RefCell<Vec<Arc<Policy>>>,
}

impl ReadTransaction {
    pub(super) fn new(driver: Box<dyn Driver>, clock: Clock) -> Self {
        Self {
            driver,
            clock,
            tail: RefCell::default(),
            has_transfers: Cell::default(),
            prefetch_cache: RefCell::default(),
            audit_head: RefCell::default(),
            sample_cache: RefCell::default(),
            policy_cache: RefCell::default(),
        }
    }

    /// Returns the index of the timeline log as of this transaction.
    pub(super) fn load_tail(&self) -> Result<Ref<'_, TailIndex>> {
        if !self.tail.borrow().is_current {
            self.tail.borrow_mut().refresh(self.driver.as_ref())?;
        }
        Ok(self.tail.borrow())
    }

    /// Must be called at the start of a transaction, and when it writes the timeline log or the data sources.
    pub(super) fn invalidate_caches(&self) {
        self.tail.borrow_mut().is_current = false;
        self.has_transfers.set(None);
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub(super) fn for_each_row(
        &self,
        sql: &str,
        params: &[ValueRef],
        mut visit: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        self.driver.stream(sql, params, &mut |row| visit(row).map(ControlFlow::Continue))
    }

    pub(super) fn query_all<T>(
        &self,
        sql: &str,
        params: &[ValueRef],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.prefetch_cache.borrow_mut().evict_for_statement(sql, params);
        self.driver
            .query(sql, params, &mut |row| read(row).map(|value| rows.push(value)).map(ControlFlow::Continue))?;
        Ok(rows)
    }

    pub(super) fn query_first<T>(
        &self,
        sql: &str,
        params: &[ValueRef],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut first_row = None;
        self.prefetch_cache.borrow_mut().evict_for_statement(sql, params);
        self.driver.query(sql, params, &mut |row| {
            first_row = Some(read(row)?);
            Ok(ControlFlow::Break(()))
        })?;
        Ok(first_row)
    }

    /// Returns the rows of `lookup` for `key`. A remote database is asked once per transaction, or not at all if they
    /// have been prefetched.
    pub(super) fn look_up_all<T>(
        &self,
        lookup: &'static Lookup,
        key: &str,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !self.driver.is_remote() {
            return self.query_all(lookup.sql, &[ValueRef::Text(key)], read);
        }
        let mut rows = self.prefetch_cache.borrow().get_rows(lookup, key);
        if rows.is_none() {
            let values = self.query_all(lookup.sql, &[ValueRef::Text(key)], |row| row.take_remaining_values())?;
            self.prefetch_cache.borrow_mut().clear_if_full();
            self.prefetch_cache.borrow_mut().insert_rows(lookup, key, Arc::clone(rows.insert(values.into())));
        }
        rows.iter().flat_map(|rows| rows.iter()).map(|values| read(&mut Row::new(values))).collect()
    }

    /// For a `lookup` that has at most one row per key.
    pub(super) fn look_up_first<T>(
        &self,
        lookup: &'static Lookup,
        key: &str,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.look_up_all(lookup, key, read)?.pop())
    }

    /// Returns the first column of the first row, or `None` if it is NULL or there is no row.
    pub(super) fn query_value<T: for<'a> FromValue<'a>>(&self, sql: &str, params: &[ValueRef]) -> Result<Option<T>> {
        Ok(self.query_first(sql, params, |row| row.take::<Option<T>>())?.flatten())
    }

    /// Runs `query_value` for each element of `param_lists`, in one round trip. `sql` must return at most one row.
    pub(super) fn query_value_batch<T: for<'a> FromValue<'a>, const WIDTH: usize>(
        &self,
        sql: &str,
        param_lists: &[[ValueRef; WIDTH]],
    ) -> Result<Vec<Option<T>>> {
        let mut values = Vec::from_iter(param_lists.iter().map(|_| None));
        self.driver.query_each(sql, WIDTH, param_lists.as_flattened(), &mut |index, row| {
            row.take().map(|value| values[index] = value)
        })?;
        Ok(values)
    }

    pub(super) fn query_column<T: for<'a> FromValue<'a>>(&self, sql: &str, params: &[ValueRef]) -> Result<Vec<T>> {
        self.query_all(sql, params, |row| row.take())
    }

    pub(super) fn query_count(&self, sql: &str, params: &[ValueRef]) -> Result<u64> {
        Ok(self.query_value(sql, params)?.unwrap_or(0))
    }

    pub(super) fn has_rows(&self, sql: &str, params: &[ValueRef]) -> Result<bool> {
        Ok(self.query_first(sql, params, |_| Ok(()))?.is_some())
    }
}

/// A write transaction. It holds the global write lock, which serialises appends to the audit hash chain.
pub struct WriteTransaction<'a> {
    db: &'a ReadTransaction,
    /// The import that writes in this transaction, if any.
    pub(super) import_id: Cell<Option<i64>>,
}

impl Deref for WriteTransaction<'_> {
    type Target = ReadTransaction;

    fn deref(&self) -> &ReadTransaction {
        self.db
    }
}

impl<'a> WriteTransaction<'a> {
    pub(super) fn new(db: &'a ReadTransaction) -> Self {
        Self { db, import_id: Cell::new(None) }
    }

    /// Differs between a database and any copy of it. On PostgreSQL it also changes after crash recovery.
    pub fn get_instance_id(&self) -> Result<String> {
        self.driver.get_instance_id()
    }

    pub(super) fn insert_rows<const WIDTH: usize>(
        &self,
        table: &'static str,
        rows: &[[ValueRef; WIDTH]],
    ) -> Result<()> {
        self.prefetch_cache.borrow_mut().evict(table, rows.as_flattened(), |_| true);
        self.driver.insert_rows(table, WIDTH, rows.as_flattened())
    }

    /// On PostgreSQL the statement is pipelined, so a later call or the commit may return its error.
    pub(super) fn execute(&self, sql: &str, params: &[ValueRef]) -> Result<()> {
        self.prefetch_cache.borrow_mut().evict_for_statement(sql, params);
        self.driver.execute_deferred(sql, params)
    }

    /// Executes `sql` synchronously and returns the number of affected rows.
    pub(super) fn execute_and_count(&self, sql: &str, params: &[ValueRef]) -> Result<u64> {
        self.prefetch_cache.borrow_mut().evict_for_statement(sql, params);
        self.driver.execute(sql, params)
    }

    /// Runs `execute_and_count` for each element of `param_lists`, in one round trip.
    pub(super) fn execute_each<const WIDTH: usize>(
        &self,
        sql: &str,
        param_lists: &[[ValueRef; WIDTH]],
    ) -> Result<Vec<u64>> {
        self.prefetch_cache.borrow_mut().evict_for_statement(sql, param_lists.as_flattened());
        self.driver.execute_each(sql, WIDTH, param_lists.as_flattened())
    }
}
