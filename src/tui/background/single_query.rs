//! Runs a slow query once, on a connection of its own, so that the console stays responsive.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::sync::mpsc;

use crate::runtime;
use crate::storage::{AccessMode, Database, Storage};
use crate::tui::message::Message;

pub struct SingleQuery {
    database: Database,
    message_tx: mpsc::Sender<Message>,
    /// The flag of the latest query.
    is_cancelled: Arc<AtomicBool>,
}

impl SingleQuery {
    pub fn new(database: Database, message_tx: mpsc::Sender<Message>) -> Self {
        Self { database, message_tx, is_cancelled: Arc::default() }
    }

    pub fn cancel(&mut self) {
        std::mem::take(&mut self.is_cancelled).store(true, Ordering::Relaxed);
    }

    /// Cancels the running query, and starts `query`. Its result is sent unless it is cancelled too.
    pub fn start<T>(
        &mut self,
        query: impl FnOnce(&Storage, &AtomicBool) -> Result<T> + Send + 'static,
        build_message: impl FnOnce(Box<Result<T, String>>) -> Message + Send + 'static,
    ) -> Result<()> {
        self.cancel();
        let (database, message_tx, is_cancelled) =
            (self.database.clone(), self.message_tx.clone(), Arc::clone(&self.is_cancelled));
        runtime::get_handle()?.spawn_blocking(move || {
            let result = database.open(AccessMode::Read).and_then(|mut storage| {
                storage.set_cancel_flag(Arc::clone(&is_cancelled))?;
                query(&storage, &is_cancelled)
            });
            if !is_cancelled.load(Ordering::Relaxed) {
                let _ = message_tx.blocking_send(build_message(Box::new(result.map_err(|error| format!("{error:#}")))));
            }
        });
        Ok(())
    }
}

impl Drop for SingleQuery {
    fn drop(&mut self) {
        self.cancel();
    }
}
