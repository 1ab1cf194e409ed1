//! A database connection, which runs transactions.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use super::driver::{Driver, TransactionMode};
use super::location::{Database, Location};
use super::sqlite::write_locks::WriteLocks;
use super::transaction::{ReadTransaction, WriteTransaction};
use crate::domain::ids::UserName;
use crate::domain::time::Time;

/// One database connection.
pub struct Storage {
    pub(super) db: ReadTransaction,
    database: Database,
    pub(super) write_locks: WriteLocks,
}

impl Storage {
    pub(super) fn new(driver: Box<dyn Driver>, database: &Database) -> Self {
        let db = ReadTransaction::new(driver, database.clock.clone());
        Self { db, database: database.clone(), write_locks: WriteLocks::default() }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn now(&self) -> Time {
        self.db.now()
    }

    pub fn is_on_server(&self) -> bool {
        matches!(self.location(), Location::Server(_))
    }

    pub fn location(&self) -> &Location {
        &self.database.location
    }

    pub(super) fn sqlite_path(&self) -> Option<&Path> {
        match self.location() {
            Location::File(path) => Some(path),
            Location::Server(_) => None,
        }
    }

    /// Runs `read` on one snapshot.
    pub fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T>) -> Result<T> {
        self.run_transaction(TransactionMode::Read, || read(&self.db))
    }

    /// Runs `write` in one atomic, durable transaction.
    pub fn write<T>(&self, write: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let _priority_lock = self.write_locks.acquire_priority_lock_if_interactive(self.sqlite_path());
        self.run_transaction(TransactionMode::Write, || write(&WriteTransaction::new(&self.db)))
    }

    pub(super) fn run_transaction<T>(&self, mode: TransactionMode, body: impl FnOnce() -> Result<T>) -> Result<T> {
        /// Rolls back on drop, so that a panicking thread releases the write lock.
        struct RollbackGuard<'a>(&'a dyn Driver);
        impl Drop for RollbackGuard<'_> {
            fn drop(&mut self) {
                self.0.roll_back();
            }
        }
        self.db.invalidate_caches();
        self.db.prefetch_cache.take();
        self.db.audit_head.take();
        self.db.driver.begin(mode)?;
        let guard = RollbackGuard(self.db.driver.as_ref());
        let result = body()?;
        guard.0.commit(mode)?;
        Ok(result)
    }

    /// Returns a counter that changes when another connection commits.
    pub fn get_data_version(&self) -> Result<i64> {
        self.db.driver.get_data_version()
    }

    /// Cancels a running read query soon after `cancel_flag` is set.
    pub fn set_cancel_flag(&mut self, cancel_flag: Arc<AtomicBool>) -> Result<()> {
        self.db.driver.set_cancel_flag(cancel_flag)
    }

    /// Returns the account that decisions are recorded under. No environment variable or flag overrides it.
    pub fn get_current_user(&self) -> Result<UserName> {
        self.db.driver.get_current_user()
    }

    pub fn has_account(&self, name: &UserName) -> Result<bool> {
        self.db.driver.has_account(name)
    }

    /// Rewrites a SQLite database, so that its files hold nothing that was deleted. Returns false on PostgreSQL.
    pub fn purge_deleted_data(&self) -> Result<bool> {
        self.db.driver.purge_deleted_data()
    }

    /// Runs the database's integrity check and returns the first error, if any.
    pub fn check_integrity(&self) -> Result<Option<String>> {
        self.db.driver.check_integrity()
    }
}
