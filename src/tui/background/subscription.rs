//! A background task that runs the console's current query, and reruns it when the database changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;

use crate::runtime::{ShutdownSignal, TaskGroup, Wakeup};
use crate::storage::{CHANGE_POLL_INTERVAL, ReadTransaction, Storage};

const MAX_RELOAD_DELAY: Duration = Duration::from_millis(550);
/// Unconditional reload interval: snoozes and claims expire without a database write.
const REFRESH_INTERVAL: Duration = Duration::from_secs(15);

/// Holds the latest request of type `R`. A new request cancels the running query.
pub struct QuerySubscription<R> {
    request_tx: watch::Sender<Option<R>>,
    is_superseded: Arc<AtomicBool>,
}

struct QueryTask<R> {
    storage: Storage,
    request_rx: watch::Receiver<Option<R>>,
    change_rx: watch::Receiver<()>,
    is_superseded: Arc<AtomicBool>,
}

impl<R: Clone + PartialEq + Send + Sync + 'static> QuerySubscription<R> {
    /// On a new request, `load` also receives the previous request and its data, unless they are stale, and may reuse
    /// parts of them. `on_result` is skipped if a reload gives the same data.
    pub fn spawn<D: Clone + PartialEq + Send + 'static>(
        tasks: &mut TaskGroup,
        name: &'static str,
        mut storage: Storage,
        change_rx: watch::Receiver<()>,
        load: impl FnMut(&ReadTransaction, &R, Option<(&R, &D)>) -> Result<D> + Send + 'static,
        on_result: impl Fn(R, Result<D, String>) + Send + 'static,
    ) -> Result<Self> {
        let ((request_tx, request_rx), is_superseded) = (watch::channel(None), Arc::new(AtomicBool::new(false)));
        storage.set_cancel_flag(Arc::clone(&is_superseded))?;
        let task = QueryTask { storage, request_rx, change_rx, is_superseded: Arc::clone(&is_superseded) };
        tasks.spawn_blocking(name, move |shutdown| task.run(&shutdown, load, on_result));
        Ok(Self { request_tx, is_superseded })
    }

    pub fn set_request(&self, request: R) {
        self.request_tx.send_if_modified(|current_request| {
            let is_new_request = current_request.as_ref() != Some(&request);
            if is_new_request {
                *current_request = Some(request);
                self.is_superseded.store(true, Ordering::Relaxed);
            }
            is_new_request
        });
    }
}

impl<R> Drop for QuerySubscription<R> {
    fn drop(&mut self) {
        self.is_superseded.store(true, Ordering::Relaxed);
    }
}

impl<R: Clone + PartialEq> QueryTask<R> {
    fn run<D: Clone + PartialEq>(
        mut self,
        shutdown: &ShutdownSignal,
        mut load: impl FnMut(&ReadTransaction, &R, Option<(&R, &D)>) -> Result<D>,
        on_result: impl Fn(R, Result<D, String>),
    ) {
        let mut last_load = None::<(R, Result<D, String>)>;
        let (mut is_stale, mut reload_delay, mut loaded_at) = (false, Duration::ZERO, Instant::now());
        loop {
            let timeout = if is_stale { reload_delay } else { REFRESH_INTERVAL }.saturating_sub(loaded_at.elapsed());
            let has_database_changed = async {
                tokio::select! {
                    biased;
                    result = self.request_rx.changed() => result.map(|()| false),
                    result = self.change_rx.changed(), if !is_stale => result.map(|()| true),
                }
            };
            match shutdown.block_on_timeout(timeout, has_database_changed) {
                Wakeup::Shutdown | Wakeup::Ready(Err(_)) => return,
                Wakeup::Ready(Ok(true)) => {
                    is_stale = true;
                    continue;
                }
                Wakeup::Ready(Ok(false)) | Wakeup::Timeout => {}
            }
            let Some(request) = self.take_request() else {
                (is_stale, loaded_at) = (false, Instant::now());
                continue;
            };
            is_stale |= self.change_rx.borrow_and_update().has_changed();
            let is_new_request = last_load.as_ref().is_none_or(|(last_request, _)| *last_request != request);
            let is_recent = loaded_at.elapsed() < if is_stale { MAX_RELOAD_DELAY } else { REFRESH_INTERVAL };
            let reusable_load = last_load.as_ref().filter(|_| is_new_request && is_recent);
            let reusable_load = reusable_load.and_then(|(request, result)| Some((request, result.as_ref().ok()?)));
            let (is_full_load, started_at) = (reusable_load.is_none(), Instant::now());
            let result =
                self.storage.read(|db| load(db, &request, reusable_load)).map_err(|error| format!("{error:#}"));
            if result.is_err() && self.is_superseded.load(Ordering::Relaxed) {
                last_load = None;
                continue;
            }
            if is_new_request || last_load.as_ref().is_some_and(|(_, last_result)| *last_result != result) {
                on_result(request.clone(), result.clone());
            }
            if is_full_load || result.is_err() {
                // Throttle reloads, so that a slow query on a continuously changing database does not saturate a core.
                reload_delay = (started_at.elapsed() * 10).clamp(CHANGE_POLL_INTERVAL, MAX_RELOAD_DELAY);
                (is_stale, loaded_at) = (result.is_err(), Instant::now());
            }
            last_load = Some((request, result));
        }
    }

    /// Clears the cancel flag under the channel's lock, so that it cannot miss a newer request.
    fn take_request(&mut self) -> Option<R> {
        let request = self.request_rx.borrow_and_update();
        self.is_superseded.store(false, Ordering::Relaxed);
        request.clone()
    }
}
