//! Runs the pipeline without the model, synchronously and on one snapshot.

use anyhow::{Context, Result};
use futures_util::FutureExt;

use super::case::PendingRevision;
use super::run::{RevisionThreshold, ScoringRun, Snapshot};
use crate::audit::ChainWriter;
use crate::clock::Clock;
use crate::domain::ids::AlertId;
use crate::features::FeatureReader;
use crate::policy::Policy;
use crate::storage::{ReadTransaction, Storage};

const ALERTS_PER_PREFETCH: usize = 256;
const EVENTS_PER_RUN: usize = 16;
/// A scorer for more alerts caches `LARGE_CACHE_CAPACITY` timeline entries.
const MAX_ALERTS_FOR_DEFAULT_CACHE: usize = 100;
const LARGE_CACHE_CAPACITY: usize = 160_000;

pub struct Scorer<'a>(Snapshot<'a>);

impl<'a> Scorer<'a> {
    pub fn new(db: &'a ReadTransaction, policy: &'a Policy, clock: Clock) -> Result<Self> {
        let now = clock.now();
        let feature_reader = FeatureReader::new(db, &policy.rules, now)?;
        Ok(Self(Snapshot {
            db,
            policy,
            threshold: RevisionThreshold::Evidence,
            clock,
            now,
            feature_reader,
            similar_search: None,
        }))
    }

    /// Returns `None` if the alert is closed, or its evidence and score are unchanged. Writes nothing.
    pub fn score_alert(&mut self, alert_id: &AlertId) -> Result<Option<PendingRevision>> {
        let (raised_at, events) = (self.0.now, Vec::with_capacity(EVENTS_PER_RUN));
        let mut run = ScoringRun { snapshot: &mut self.0, alert_id, previous_revision: (0, None), raised_at, events };
        super::run_stages(&mut run)
            .now_or_never()
            .context("a scoring stage awaited, which only a model stage may do")?
    }

    /// Reads ahead what scoring `alert_ids` needs.
    pub(super) fn prefetch<'i>(&mut self, alert_ids: impl Iterator<Item = &'i AlertId> + Clone) -> Result<()> {
        let (db, mut cases) = (self.0.db, Vec::new());
        db.prefetch(|prefetcher| {
            prefetcher.fetch_revision_numbers(alert_ids.clone())?;
            prefetcher.fetch_alerts(alert_ids.clone())?;
            if self.0.threshold != RevisionThreshold::Evidence {
                prefetcher.fetch_latest_revisions(alert_ids.clone())?;
            }
            // An alert that cannot be read fails in its own run.
            let alerts = Vec::from_iter(alert_ids.clone().filter_map(|id| db.alerts().get_alert(id).ok().flatten()));
            prefetcher.fetch_payments(alerts.iter().filter_map(|(alert, _)| alert.txn_id.as_ref()))?;
            cases.extend(alert_ids.filter_map(|id| db.alerts().load_case_file(id).ok()));
            Ok(())
        })?;
        self.0.feature_reader.prefetch_evidence(&cases)
    }

    pub(super) fn expect_alert_count(&mut self, alert_count: usize) {
        if alert_count > MAX_ALERTS_FOR_DEFAULT_CACHE {
            self.0.feature_reader.set_cache_capacity(LARGE_CACHE_CAPACITY);
        }
    }

    pub(super) fn set_threshold(&mut self, threshold: RevisionThreshold) {
        self.0.threshold = threshold;
    }

    pub(super) fn feature_reader_mut(&mut self) -> &mut FeatureReader<'a> {
        &mut self.0.feature_reader
    }
}

/// Returns the revision that `alert_id` lacks, if its evidence has changed at all. Writes nothing.
pub fn score_current_evidence(storage: &Storage, alert_id: &AlertId) -> Result<Option<PendingRevision>> {
    storage.read(|db| Scorer::new(db, &*db.policies().get_current()?, db.clock().clone())?.score_alert(alert_id))
}

/// Records any change to the evidence of `alert_id`, ahead of the scoring backlog.
pub fn rescore_case(storage: &Storage, alert_id: &AlertId) -> Result<()> {
    rescore_cases(storage, std::slice::from_ref(alert_id))
}

/// Returns the revisions that `alert_ids` lack, in no order. Writes nothing.
pub fn score_cases(db: &ReadTransaction, alert_ids: &[AlertId]) -> Result<Vec<PendingRevision>> {
    let policy = db.policies().get_current()?;
    let mut scorer = Scorer::new(db, &policy, db.clock().clone())?;
    let mut pending_revisions = Vec::new();
    scorer.expect_alert_count(alert_ids.len());
    for chunk in sort_by_payment_time(db, alert_ids)?.chunks(ALERTS_PER_PREFETCH) {
        scorer.prefetch(chunk.iter())?;
        for alert_id in chunk {
            pending_revisions.extend(scorer.score_alert(alert_id)?);
        }
    }
    Ok(pending_revisions)
}

/// In this order, alerts on one busy payee or customer share its cached timeline.
fn sort_by_payment_time(db: &ReadTransaction, alert_ids: &[AlertId]) -> Result<Vec<AlertId>> {
    if alert_ids.len() <= MAX_ALERTS_FOR_DEFAULT_CACHE {
        return Ok(alert_ids.to_vec());
    }
    let mut timed_ids = Vec::from_iter(db.queue().get_payment_times(alert_ids)?.into_iter().zip(alert_ids));
    timed_ids.sort_unstable();
    Ok(timed_ids.into_iter().map(|(_, alert_id)| alert_id.clone()).collect())
}

/// Like `rescore_case`, for several alerts.
pub fn rescore_cases(storage: &Storage, alert_ids: &[AlertId]) -> Result<()> {
    let pending_revisions = storage.read(|db| score_cases(db, alert_ids))?;
    if pending_revisions.is_empty() {
        return Ok(());
    }
    storage.write(|tx| {
        PendingRevision::commit_all(tx, &mut ChainWriter::open(tx)?, &Vec::from_iter(&pending_revisions)).map(drop)
    })
}
