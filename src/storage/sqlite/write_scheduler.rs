//! Write scheduling between processes, since SQLite's write lock has no wait queue. Decisions have priority, and bulk
//! writers run one batch at a time.

use std::cell::Cell;
use std::fs;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;

use super::connection::{BUSY_POLL_INTERVAL, MAX_WAL_BYTES};
use super::sidecar::{
    CONSOLE_LOCK_SUFFIX, KEY_SUFFIX, PRIORITY_LOCK_SUFFIX, get_sidecar_path, is_locked, open_sidecar,
};
use crate::storage::connection::Storage;
use crate::storage::transaction::WriteTransaction;

/// What a connection is used for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Workload {
    /// An analyst waits for each write. Bulk writers in all processes yield to it, and run the WAL checkpoints.
    Interactive,
    /// An import or batch scoring, which gets a larger page cache.
    Bulk,
}

/// One step of bulk work, from `Storage::begin_batch` to `finish`.
pub struct BulkBatch<'a> {
    storage: &'a Storage,
    /// How long one write transaction may take.
    pub time_budget: Duration,
    /// True if an analyst may be working, in which case the batch should be small.
    pub is_contended: bool,
    has_written: Cell<bool>,
    /// While a console is open, batches run one at a time across processes. This leaves a CPU core for the console and
    /// lets each checkpoint complete. Incomplete checkpoints accumulate into one long write, which delays a decision.
    bulk_lock: Option<File>,
}

impl Storage {
    pub fn set_workload(&self, workload: Workload) -> Result<()> {
        if workload == Workload::Bulk {
            return self.db.driver.prepare_for_bulk(self.has_active_console());
        }
        if let Some(path) = self.sqlite_path() {
            let file = open_sidecar(path, CONSOLE_LOCK_SUFFIX)?;
            file.lock_shared()?;
            self.write_locks.console_lock.get_or_init(|| file);
        }
        self.db.driver.prepare_for_decisions()
    }

    /// Announces or withdraws an imminent interactive write, so that the disk is idle when it comes.
    pub fn set_write_expected(&self, is_expected: bool) {
        let previous_lock = self.write_locks.priority_lock.take().filter(|_| is_expected);
        let lock = previous_lock.or_else(|| {
            is_expected.then(|| self.write_locks.acquire_priority_lock_if_interactive(self.sqlite_path()))?
        });
        self.write_locks.priority_lock.set(lock);
    }

    /// Blocks until this connection may run a batch of bulk work.
    pub fn begin_batch(&self) -> Result<BulkBatch<'_>> {
        let is_contended = self.has_active_console();
        let lock_path = self.sqlite_path().filter(|_| is_contended).map(|path| get_sidecar_path(path, KEY_SUFFIX));
        let bulk_lock = lock_path.and_then(|path| File::open(path).ok());
        if let Some(file) = &bulk_lock {
            self.write_locks.bulk_lock_waiter.wait_while(|| file.try_lock().is_err());
        }
        // Without a console or without alerts, no decision can be blocked.
        let time_budget = Duration::from_millis(match self.read(|db| db.queue().has_alerts())? {
            true if is_contended => 15,
            // Other workers wait for the lock, and PostgreSQL slows down on a row that one transaction updates often.
            _ if self.is_on_server() => 400,
            true => 2000,
            false => 4000,
        });
        Ok(BulkBatch { storage: self, time_budget, is_contended, has_written: Cell::new(false), bulk_lock })
    }

    fn has_active_console(&self) -> bool {
        // After an error, the write that follows reports the cause.
        self.db.driver.has_interactive_connection().unwrap_or(true)
    }

    /// Sleeps for longer than `BUSY_POLL_INTERVAL`, so that a waiting writer can acquire the write lock.
    fn yield_to_writers(&self) {
        let wal_bytes = self
            .sqlite_path()
            .and_then(|db_path| fs::metadata(get_sidecar_path(db_path, "-wal")).ok())
            .map_or(0, |file| file.len());
        if self.is_on_server() {
            // Its lock has a wait queue.
            return;
        } else if wal_bytes > MAX_WAL_BYTES && self.has_active_console() {
            self.db.driver.checkpoint_wal();
        }
        std::thread::sleep(BUSY_POLL_INTERVAL * 3);
    }
}

impl BulkBatch<'_> {
    /// Like `Storage::write`. Other writers can acquire the write lock between two transactions of one batch.
    pub fn write<T>(&self, write: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        if self.has_written.replace(true) {
            self.storage.yield_to_writers();
        }
        self.storage.write(write)
    }

    /// Ends the batch. With `has_backlog` it also waits for pending decisions. Without a backlog it does not,
    /// to keep the latency of the next records low.
    pub fn finish(self, has_backlog: bool) {
        let Self { storage, has_written, bulk_lock, .. } = self;
        drop(bulk_lock);
        if has_written.get() {
            storage.yield_to_writers();
        }
        if let Some(path) = storage.sqlite_path().filter(|_| has_backlog) {
            storage.write_locks.priority_lock_waiter.wait_while(|| is_locked(path, PRIORITY_LOCK_SUFFIX));
        }
    }
}
