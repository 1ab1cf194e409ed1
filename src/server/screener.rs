//! Scores the payments of committed requests, raises their alerts and replies.

use std::sync::mpsc::Receiver;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::error::ApiError;
use super::metrics::Metrics;
use crate::domain::event::Actor;
use crate::ingest::LoadedRequest;
use crate::pipeline::{PaymentScore, PaymentScores};
use crate::storage::{ScreeningRowId, Storage};

/// Keeps a transaction short, since a decision may be waiting for the write lock.
const MAX_ALERTS_PER_TRANSACTION: usize = 32;
/// Waiting groups are screened together up to this size, which spreads the fixed cost of a snapshot.
const MIN_PAYMENTS_PER_ROUND: usize = 512;

pub type Reply = Result<(LoadedRequest, Vec<PaymentScore>), ApiError>;

/// The client that waits for a request, and the request's share of the memory budget.
pub struct Waiter {
    pub reply_tx: oneshot::Sender<Reply>,
    pub _permit: OwnedSemaphorePermit,
}

impl Waiter {
    pub fn send(self, reply: Reply) {
        // The client may have disconnected. Its retry gets the same answer.
        let _ = self.reply_tx.send(reply);
    }
}

/// Requests that are committed, with their rows in the screening queue.
pub struct CommittedGroup {
    pub requests: Vec<(LoadedRequest, Waiter)>,
    pub queued_rows: Vec<ScreeningRowId>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Screener<'a> {
    pub group_rx: &'a Mutex<Receiver<CommittedGroup>>,
    /// Queues this process's writers, since SQLite's lock is polled.
    pub write_lock: &'a Mutex<()>,
    /// The rows of the screening queue that are done. If the server dies first, the scorer screens them again.
    pub screened_rows: &'a Mutex<Vec<ScreeningRowId>>,
    pub metrics: &'a Metrics,
    pub actor: &'a Actor,
}

impl Screener<'_> {
    fn receive_groups(&self) -> Option<CommittedGroup> {
        let group_rx = lock(self.group_rx);
        let mut group = group_rx.recv().ok()?;
        while group.requests.iter().map(|(request, _)| request.payments.len()).sum::<usize>() < MIN_PAYMENTS_PER_ROUND
            && let Ok(next) = group_rx.try_recv()
        {
            group.requests.extend(next.requests);
            group.queued_rows.extend(next.queued_rows);
        }
        Some(group)
    }

    fn score_group(&self, storage: &Storage, group: &CommittedGroup) -> Result<PaymentScores> {
        let payments = Vec::from_iter(group.requests.iter().flat_map(|(request, _)| &request.payments));
        let mut scores = storage.read(|db| PaymentScores::compute(db, &payments))?;
        for alerts in std::mem::take(&mut scores.pending_alerts).chunks(MAX_ALERTS_PER_TRANSACTION) {
            let _guard = lock(self.write_lock);
            self.metrics.raised_alerts.inc_by(storage.write(|tx| scores.commit_alerts(tx, alerts, self.actor))? as u64);
        }
        Ok(scores)
    }

    /// Returns once the writer has stopped and all its groups are answered.
    pub fn run(&self, storage: &Storage) {
        while let Some(group) = self.receive_groups() {
            let scores = self.score_group(storage, &group).map_err(ApiError::from);
            if scores.is_ok() {
                lock(self.screened_rows).extend(group.queued_rows);
            }
            for (request, waiter) in group.requests {
                let list_scores = |scores: &PaymentScores| {
                    let request_scores: Option<Vec<_>> =
                        request.iter_payment_ids().map(|id| scores.by_id.get(id).cloned()).collect();
                    request_scores.ok_or_else(|| {
                        ApiError::new_unavailable(
                            "the records are stored, but another request changed a payment before it was scored",
                        )
                    })
                };
                let result = scores.as_ref().map_err(ApiError::clone).and_then(list_scores);
                result.iter().flatten().for_each(|score| self.metrics.record_score(score.recommendation));
                waiter.send(result.map(|scores| (request, scores)));
            }
        }
    }
}
