//! Turns timeline edits into scoring jobs for the open alerts whose evidence they may change.

use std::time::Instant;

use anyhow::Result;

use super::log;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::connection::Storage;
use crate::storage::transaction::{ReadTransaction, WriteTransaction};

const ENTITIES_PER_STEP: usize = 32;

/// An entity whose open alerts need scoring if their payment is at or after the time.
pub(super) type StaleRange = (Entity, Time);

/// `changes` holds each edited entity with the time of its earliest edit.
pub(super) fn list_stale_ranges<'a>(
    db: &ReadTransaction,
    changes: impl Iterator<Item = (&'a Entity, Time)>,
) -> Result<Vec<StaleRange>> {
    let (mut ranges, has_transfers) = (Vec::new(), db.timelines().has_transfers()?);
    for (entity, earliest_at) in changes {
        // The evidence of a payee or an attribute entity ends at a case's `as_of` time, and it can have thousands of
        // cases, so only later cases are rescored. For other entities, all open cases are.
        ranges.push((entity.clone(), if entity.is_payee() || entity.is_attribute() { earliest_at } else { Time::MIN }));
        if has_transfers {
            // A customer's credits are on the timeline of the payee with the same id, and a payee can be a mule.
            ranges.extend(entity.to_payee_as_customer().map(|customer| (customer, Time::MIN)));
            ranges.extend(entity.to_customer_as_payee().map(|payee| (payee, earliest_at)));
        }
    }
    Ok(ranges)
}

/// Returns the ranges that the edits after the rescore cursor affect.
pub(super) fn list_logged_stale_ranges(db: &ReadTransaction) -> Result<Vec<StaleRange>> {
    let (cursor, tail) = (log::get_rescore_cursor(db)?, db.load_tail()?);
    let changes = tail.list_changed_entities(cursor);
    list_stale_ranges(db, changes.into_iter().map(|(entity, edit)| (entity, edit.decode_time())))
}

pub(super) fn enqueue_stale_ranges(tx: &WriteTransaction, ranges: &[StaleRange]) -> Result<()> {
    tx.jobs_mut().enqueue_entity_rescores(&Vec::from_iter(ranges.iter().map(|(entity, from)| (entity, *from))))
}

impl Storage {
    /// Returns the number of bytes that have ever been appended to the timeline log.
    pub fn get_timeline_log_position(&self) -> Result<u64> {
        self.read(log::get_end_position).map(i64::unsigned_abs)
    }

    /// True if the log has edits after the rescore cursor.
    pub fn has_logged_changes(&self) -> Result<bool> {
        self.read(|db| Ok(log::get_end_position(db)? > log::get_rescore_cursor(db)?))
    }

    /// Enqueues scoring jobs for the edits after the rescore cursor, and advances the cursor.
    pub fn enqueue_logged_changes(&self) -> Result<()> {
        if !self.has_logged_changes()? {
            return Ok(());
        }
        // Most entities have no open alert. They are filtered out before the write lock is taken.
        let (ranges, end_position) = self.read(|db| {
            Ok((db.jobs().retain_ranges_with_open_alerts(list_logged_stale_ranges(db)?)?, log::get_end_position(db)?))
        })?;
        let mut steps = ranges.chunks(ENTITIES_PER_STEP);
        loop {
            let batch = self.begin_batch()?;
            let time_budget = batch.time_budget / 2;
            let has_more = batch.write(|tx| {
                let started_at = Instant::now();
                while started_at.elapsed() < time_budget {
                    let Some(step) = steps.next() else {
                        return log::advance_rescore_cursor(tx, end_position).map(|()| false);
                    };
                    enqueue_stale_ranges(tx, step)?;
                }
                Ok(true)
            })?;
            batch.finish(has_more);
            if !has_more {
                return Ok(());
            }
        }
    }
}
