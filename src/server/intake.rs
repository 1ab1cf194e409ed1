//! The writer thread, which commits the waiting requests together.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use anyhow::Result;

use super::metrics::Metrics;
use super::screener::{CommittedGroup, Screener, Waiter, lock};
use crate::domain::event::Actor;
use crate::ingest::{Mapping, Request, RequestLoader};
use crate::runtime::count_parallel_threads;
use crate::storage::{AccessMode, Database, MAX_LOG_BYTES, Storage, Workload};

/// A group takes no further request at this size. A decision may have to wait for its transaction.
const MAX_GROUP_BYTES: usize = 128 << 10;
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

/// The queue needs no bound of its own, since each `Waiter` holds a share of the memory budget.
pub type Job = (Request, Waiter);

pub struct Intake<'a> {
    pub job_rx: Receiver<Job>,
    pub metrics: &'a Metrics,
    pub report: fn(String),
}

fn open_connection(database: &Database) -> Result<Storage> {
    let storage = database.open(AccessMode::Write)?;
    storage.set_workload(Workload::Interactive).map(|()| storage)
}

impl Intake<'_> {
    /// Returns `None` once all senders are gone, and no jobs after an idle interval.
    fn receive_jobs(&self) -> Option<Vec<Job>> {
        let first_job = match self.job_rx.recv_timeout(IDLE_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return None,
            result => result.ok(),
        };
        let (mut jobs, mut byte_count) = (Vec::new(), 0);
        for job in
            first_job.into_iter().chain(self.job_rx.try_iter()).filter(|(_, waiter)| !waiter.reply_tx.is_closed())
        {
            byte_count += jobs.push_mut(job).0.body.len();
            if byte_count >= MAX_GROUP_BYTES {
                break;
            }
        }
        Some(jobs)
    }

    fn commit_jobs(
        &self,
        loader: &mut RequestLoader,
        jobs: Vec<Job>,
        write_lock: &Mutex<()>,
        group_tx: &Sender<CommittedGroup>,
    ) {
        let results = loader.load_requests(&Vec::from_iter(jobs.iter().map(|(request, _)| request)), write_lock);
        self.metrics.commits.inc();
        let mut group = CommittedGroup { requests: Vec::new(), queued_rows: std::mem::take(&mut loader.queued_rows) };
        for ((_, waiter), result) in jobs.into_iter().zip(results) {
            self.metrics.acknowledged_records.inc_by(result.as_ref().map_or(0, |request| request.ids.len() as u64));
            match result {
                Ok(request) if !request.payments.is_empty() => group.requests.push((request, waiter)),
                result => waiter.send(result.map(|request| (request, Vec::new())).map_err(Into::into)),
            }
        }
        if !group.requests.is_empty() {
            // If the screeners are gone, dropping the group fails its requests.
            let _ = group_tx.send(group);
        }
    }

    /// Runs the writer and the screeners until all senders of jobs are gone. Calls `on_ready` once they have connected.
    pub fn run(&self, database: &Database, options: &Mapping, on_ready: impl FnOnce()) -> Result<()> {
        let storage = open_connection(database)?;
        let (tokeniser, actor) = (storage.load_tokeniser()?, Actor::User(storage.get_current_user()?));
        let mut loader = RequestLoader::new(&storage, &tokeniser, options)?;
        let thread_count = count_parallel_threads();
        let connections = (0..thread_count).map(|_| open_connection(database)).collect::<Result<Vec<_>>>()?;
        let ((group_tx, group_rx), write_lock, screened_rows) = (channel(), &Mutex::default(), &Mutex::default());
        let screener = &Screener {
            group_rx: &Mutex::new(group_rx),
            write_lock,
            screened_rows,
            metrics: self.metrics,
            actor: &actor,
        };
        let delete_screened_rows = |loader: &mut RequestLoader| {
            loader.screened_rows.append(&mut lock(screened_rows));
            if !loader.screened_rows.is_empty() {
                storage.write(|tx| tx.screening_mut().delete_rows(&loader.screened_rows))?;
            }
            loader.screened_rows.clear();
            anyhow::Ok(())
        };
        on_ready();
        std::thread::scope(|scope| {
            for connection in connections {
                scope.spawn(move || screener.run(&connection));
            }
            while let Some(jobs) = self.receive_jobs() {
                let result = if jobs.is_empty() {
                    delete_screened_rows(&mut loader)
                } else {
                    loader.screened_rows.append(&mut lock(screened_rows));
                    self.commit_jobs(&mut loader, jobs, write_lock, &group_tx);
                    // The scorer merges the log sooner, unless requests arrive faster than it can.
                    storage.merge_timeline_log(MAX_LOG_BYTES)
                };
                loader
                    .messages
                    .drain(..)
                    .chain(result.err().map(|error| format!("error: {error:#}")))
                    .for_each(self.report);
            }
            drop(group_tx);
        });
        delete_screened_rows(&mut loader)
    }
}
