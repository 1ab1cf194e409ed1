//! Reads the payment timeline of an entity: its stored blocks, the log's edits to them, and derived transfer legs.

use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::macros::declare_repository;
use crate::domain::evidence::DataSource;
use crate::domain::ids::CustomerId;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::sql::params;
use crate::storage::timeline::codec::{CORRUPT_BLOCK_MESSAGE, decode_time_key, encode_time_key, iter_entries};
use crate::storage::timeline::entries::EncodedEntries;
use crate::storage::timeline::transfers::{MAX_SETTLEMENT_DELAY, encode_leg_edits};

/// The number of entries of the smallest usual size in a full block.
const MAX_ENTRIES_PER_BLOCK: usize = 80;
const USUAL_ENTRIES_PER_BLOCK: usize = MAX_ENTRIES_PER_BLOCK / 2;
const MAX_BLOCKS_PER_PAGE: usize = 512;

declare_repository!(TimelineRepository, timelines);

impl TimelineRepository<'_> {
    /// Visits the blocks of `entity` that start before `end_key`, newest first, for as long as `visit` returns true.
    fn for_each_block(
        &self,
        entity: &Entity,
        mut end_key: Vec<u8>,
        mut visit: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        let cached = self.db.prefetch_cache.borrow().timelines.get(entity).cloned();
        if let Some(cached) = cached.filter(|cached| end_key <= cached.key_range.end) {
            for (start, entries) in &cached.blocks {
                if *start < end_key && !visit(entries)? {
                    return Ok(());
                }
            }
            match cached.blocks.last() {
                Some((start, _)) if !cached.has_oldest_block => end_key = end_key.min(start.clone()),
                _ => return Ok(()),
            }
        }
        // A remote database sends a whole page, whether it is needed or not.
        let mut page_size = if self.db.driver.is_remote() { 8 } else { usize::MAX };
        loop {
            let sql =
                "SELECT start, entries FROM timeline WHERE entity = ?1 AND start < ?2 ORDER BY start DESC LIMIT ?3";
            let (mut row_count, mut next_end_key) = (0, None);
            self.db.driver.query(sql, params![entity, end_key, page_size], &mut |row| {
                let start: &[u8] = row.take()?;
                if !visit(row.take()?)? {
                    return Ok(ControlFlow::Break(()));
                }
                row_count += 1;
                next_end_key = (row_count == page_size).then(|| start.to_vec());
                Ok(ControlFlow::Continue(()))
            })?;
            let Some(next_end_key) = next_end_key else { return Ok(()) };
            (end_key, page_size) = (next_end_key, MAX_BLOCKS_PER_PAGE.min(page_size * 4));
        }
    }

    fn read_blocks(&self, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<EncodedEntries> {
        let mut encoded_entries = EncodedEntries::with_capacity(16 << 10);
        self.for_each_block(entity, encode_time_key(to + TimeDelta::from_micros(1)).into(), |block| {
            encoded_entries.append_block(block, &(from..=to), limit).context(CORRUPT_BLOCK_MESSAGE)
        })?;
        Ok(encoded_entries)
    }

    /// Like `get_encoded_entries`, without derived transfer legs.
    pub fn get_recorded_entries(&self, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<EncodedEntries> {
        let tail = self.db.load_tail()?;
        let edits = tail.list_edits(entity, |edit| (from..=to).contains(&edit.decode_time()));
        let tombstone_count = edits.iter().filter(|edit| edit.body.is_empty()).count();
        let stored = self.read_blocks(entity, from, to, limit.saturating_add(tombstone_count))?;
        Ok(if edits.is_empty() { stored } else { stored.overlay_edits(edits.into_iter(), limit) })
    }

    /// False for a payee that has made no payment of its own.
    pub fn has_customer_entries(&self, customer: &CustomerId) -> Result<bool> {
        let entries = self.get_recorded_entries(&Entity::from_customer(customer), Time::MIN, Time::FAR_FUTURE, 1)?;
        Ok(entries.count_entries() > 0)
    }

    /// Estimates from the block index a time after `at` by which `entity` has at most `entry_count` more entries.
    pub fn estimate_time_after(&self, entity: &Entity, at: Time, entry_count: usize) -> Result<Time> {
        let sql = "SELECT start FROM timeline WHERE entity = ?1 AND start > ?2 ORDER BY start LIMIT 1 OFFSET ?3";
        let (key, block_count) = (encode_time_key(at), (entry_count / MAX_ENTRIES_PER_BLOCK) as i64);
        let start = self.db.query_first(sql, params![entity, key[..], block_count], |row| row.take::<Vec<u8>>())?;
        Ok(start.map_or(Time::FAR_FUTURE, |start| decode_time_key(&start) - TimeDelta::from_micros(1)).max(at))
    }

    /// Estimates from the block index the entries in `from..=to` of all entities that have over `min_entry_count` there.
    /// Returns their total and their time span, or `None` if there is no such entity.
    pub fn estimate_busy_entries(
        &self,
        (from, to): (Time, Time),
        min_entry_count: usize,
    ) -> Result<Option<(usize, Time, Time)>> {
        let sql = "SELECT count(*), (SELECT start FROM timeline a WHERE a.entity = busy.entity AND start >= ?1 ORDER BY start LIMIT 1),
                   (SELECT start FROM timeline b WHERE b.entity = busy.entity AND start <= ?2 ORDER BY start DESC LIMIT 1)
                   FROM timeline busy WHERE start BETWEEN ?1 AND ?2 AND entity >= 'd' GROUP BY entity HAVING count(*) > ?3";
        let (from_key, to_key) = (encode_time_key(from), encode_time_key(to));
        let entities = self.db.query_all(
            sql,
            params![from_key[..], to_key[..], min_entry_count / USUAL_ENTRIES_PER_BLOCK],
            |row| {
                let block_count = row.take::<i64>()? as usize;
                Ok((block_count * USUAL_ENTRIES_PER_BLOCK, decode_time_key(row.take()?), decode_time_key(row.take()?)))
            },
        )?;
        Ok(entities.into_iter().reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2))))
    }

    /// False if no stored payment can have a customer as its payee.
    pub fn has_transfers(&self) -> Result<bool> {
        if let Some(has_transfers) = self.db.has_transfers.get() {
            return Ok(has_transfers);
        }
        let has_transfers = self.db.settings().get_data_sources()?.contains(DataSource::Transfers);
        self.db.has_transfers.set(Some(has_transfers));
        Ok(has_transfers)
    }

    /// Like `get_timeline`, but does not decode, for callers that discard most entries or fields.
    pub fn get_encoded_entries(&self, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<EncodedEntries> {
        let recorded = self.get_recorded_entries(entity, from, to, limit)?;
        let payee = match entity.to_customer_as_payee() {
            Some(payee) if self.has_transfers()? => payee,
            _ => return Ok(recorded),
        };
        let from = recorded.get_truncation_point(limit).map_or(from, |oldest| oldest.decode_time());
        let mut payee_limit = limit;
        loop {
            // Legs outside the range are read too, since they can be the equivalents of entries inside it.
            let (legs_from, legs_to) = (from - MAX_SETTLEMENT_DELAY - MAX_SETTLEMENT_DELAY, to + MAX_SETTLEMENT_DELAY);
            let payee_entries = self.get_recorded_entries(&payee, legs_from, legs_to, payee_limit)?;
            let oldest_payee_entry = payee_entries.get_truncation_point(payee_limit);
            let legs: Vec<TimelineEntry> =
                payee_entries.decode()?.iter().filter_map(TimelineEntry::derive_other_leg).collect();
            let nearby = match legs.first().zip(legs.last()) {
                Some((first, last)) => {
                    let (from, to) = (first.at - MAX_SETTLEMENT_DELAY, last.at + MAX_SETTLEMENT_DELAY);
                    self.get_recorded_entries(entity, from, to, usize::MAX)?.decode()?
                }
                None if oldest_payee_entry.is_none() => return Ok(recorded),
                None => Vec::new(),
            };
            let entries = recorded.overlay_edits(iter_entries(&encode_leg_edits(&legs, &nearby, from..=to)), limit);
            // Unread entries of the payee matter unless the result is full of newer entries.
            let oldest_key = entries.get_truncation_point(limit).map(|oldest| oldest.key);
            if oldest_payee_entry.is_none_or(|oldest| oldest_key >= Some(oldest.key)) {
                return Ok(entries);
            }
            payee_limit = payee_limit.saturating_mul(4);
        }
    }

    /// Returns the latest `limit` entries in `from..=to`, oldest first.
    pub fn get_timeline(&self, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<Vec<TimelineEntry>> {
        self.get_encoded_entries(entity, from, to, limit)?.decode()
    }

    /// Returns every customer with a recorded payment or a label-only entry, in order.
    pub fn list_customers_with_timeline(&self) -> Result<Vec<CustomerId>> {
        let sql = "SELECT DISTINCT substr(entity, 2) FROM timeline WHERE entity >= 'c' AND entity < 'd'";
        let mut customers: Vec<CustomerId> = self.db.query_column(sql, &[])?;
        customers.extend(self.db.load_tail()?.iter_entities().filter_map(Entity::to_customer_id));
        customers.sort();
        customers.dedup();
        Ok(customers)
    }
}
