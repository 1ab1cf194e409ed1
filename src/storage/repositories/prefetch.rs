//! Reads ahead, one round trip per kind of row, what the other repositories will be asked for record by record.
//!
//! Prefetching never changes a result. It does nothing on SQLite, where a query costs no round trip.

use std::sync::Arc;

use anyhow::Result;

use super::actions::{ACTIONS_BY_TARGET, iter_action_targets};
use super::alerts::{ALERT_BY_ID, ALERTS_BY_PAYMENT};
use super::customers::{CUSTOMER_BY_ID, LINKS_BY_CUSTOMER, LINKS_BY_DEVICE};
use super::labels::{LABELS_BY_ALERT, OUTCOMES_BY_SUBJECT, format_subject_key};
use super::lists::ENTRIES_BY_ENTITY;
use super::notices::NOTICES_BY_PAYMENT;
use super::payments::PAYMENT_BY_ID;
use super::queue::rows::{DISPUTE_BY_ALERT, STATE_BY_ALERT};
use super::revisions::{LATEST_REVISION_BY_ALERT, REVISION_NUMBER_BY_ALERT};
use crate::domain::evidence::CaseFile;
use crate::domain::ids::{AlertId, CustomerId, DeviceId, PaymentId};
use crate::domain::records::OutcomeSubject;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;
use crate::storage::prefetch_cache::{Block, CachedBlocks, Lookup};
use crate::storage::sql::{ValueRef, params};
use crate::storage::timeline::codec::encode_time_key;
use crate::storage::transaction::ReadTransaction;

/// A longer timeline is continued on demand.
const MAX_BLOCKS_PER_ENTITY: usize = 16;

pub struct Prefetcher<'a> {
    db: &'a ReadTransaction,
}

impl ReadTransaction {
    /// Runs `prefetch` if reading ahead pays on this backend.
    pub fn prefetch(&self, prefetch: impl FnOnce(&Prefetcher) -> Result<()>) -> Result<()> {
        self.prefetch_cache.borrow_mut().clear_if_full();
        if self.driver.is_remote() { prefetch(&Prefetcher { db: self }) } else { Ok(()) }
    }
}

impl Prefetcher<'_> {
    pub(super) fn fetch_rows<'k>(
        &self,
        lookups: &[&'static Lookup],
        keys: impl Iterator<Item = &'k str>,
    ) -> Result<()> {
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        for lookup in lookups {
            let is_missing = |key: &&str| self.db.prefetch_cache.borrow().get_rows(lookup, key).is_none();
            let missing_keys = Vec::from_iter(keys.iter().copied().filter(is_missing));
            let values = Vec::from_iter(missing_keys.iter().map(|key| ValueRef::Text(key)));
            let mut results = Vec::from_iter(missing_keys.iter().map(|_| Vec::new()));
            self.db.driver.query_each(lookup.sql, 1, &values, &mut |index, row| {
                row.take_remaining_values().map(|values| results[index].push(values))
            })?;
            let mut cache = self.db.prefetch_cache.borrow_mut();
            missing_keys.iter().zip(results).for_each(|(key, rows)| cache.insert_rows(lookup, key, rows.into()));
        }
        Ok(())
    }

    pub fn fetch_payments<'k>(&self, ids: impl Iterator<Item = &'k PaymentId>) -> Result<()> {
        self.fetch_rows(&[&PAYMENT_BY_ID], ids.map(PaymentId::as_str))
    }

    pub fn fetch_alerts<'k>(&self, ids: impl Iterator<Item = &'k AlertId>) -> Result<()> {
        self.fetch_rows(&[&ALERT_BY_ID], ids.map(AlertId::as_str))
    }

    pub fn fetch_alerts_on_payments<'k>(&self, ids: impl Iterator<Item = &'k PaymentId>) -> Result<()> {
        self.fetch_rows(&[&ALERTS_BY_PAYMENT], ids.map(PaymentId::as_str))
    }

    pub fn fetch_customers<'k>(&self, ids: impl Iterator<Item = &'k CustomerId>) -> Result<()> {
        self.fetch_rows(&[&CUSTOMER_BY_ID], ids.map(CustomerId::as_str))
    }

    pub fn fetch_device_links(&self, links: &[(&DeviceId, &CustomerId)]) -> Result<()> {
        self.fetch_rows(&[&LINKS_BY_DEVICE], links.iter().map(|(device, _)| device.as_str()))?;
        self.fetch_rows(&[&LINKS_BY_CUSTOMER], links.iter().map(|(_, customer)| customer.as_str()))
    }

    pub fn fetch_list_entries<'k>(&self, entities: impl Iterator<Item = &'k Entity>) -> Result<()> {
        self.fetch_rows(&[&ENTRIES_BY_ENTITY], entities.map(Entity::as_str))
    }

    pub fn fetch_outcomes(&self, subjects: impl Iterator<Item = OutcomeSubject>) -> Result<()> {
        let keys = Vec::from_iter(subjects.map(|subject| format_subject_key(&subject)));
        self.fetch_rows(&[&OUTCOMES_BY_SUBJECT], keys.iter().map(String::as_str))
    }

    pub fn fetch_revision_numbers<'k>(&self, ids: impl Iterator<Item = &'k AlertId>) -> Result<()> {
        self.fetch_rows(&[&REVISION_NUMBER_BY_ALERT], ids.map(AlertId::as_str))
    }

    pub fn fetch_latest_revisions<'k>(&self, ids: impl Iterator<Item = &'k AlertId>) -> Result<()> {
        self.fetch_rows(&[&LATEST_REVISION_BY_ALERT], ids.map(AlertId::as_str))
    }

    /// Fetches the labels and disputes of the alerts of `cases`.
    pub fn fetch_alert_labels(&self, cases: &[CaseFile]) -> Result<()> {
        self.fetch_rows(&[&LABELS_BY_ALERT, &DISPUTE_BY_ALERT], cases.iter().map(|case| case.alert_id.as_str()))
    }

    pub fn fetch_notices<'k>(&self, ids: impl Iterator<Item = &'k PaymentId>) -> Result<()> {
        self.fetch_rows(&[&NOTICES_BY_PAYMENT], ids.map(PaymentId::as_str))
    }

    pub fn fetch_active_actions(&self, cases: &[CaseFile]) -> Result<()> {
        self.fetch_rows(&[&ACTIONS_BY_TARGET], cases.iter().flat_map(iter_action_targets))
    }

    /// Fetches what projecting the stored `payment_ids` and `alert_ids` reads.
    pub fn fetch_projection_inputs(&self, payment_ids: &[&PaymentId], alert_ids: &[&AlertId]) -> Result<()> {
        self.fetch_rows(&[&PAYMENT_BY_ID, &ALERTS_BY_PAYMENT], payment_ids.iter().map(|id| id.as_str()))?;
        self.fetch_rows(&[&STATE_BY_ALERT], alert_ids.iter().map(|id| id.as_str()))?;
        let payments = payment_ids.iter().map(|id| OutcomeSubject::Payment((*id).clone()));
        self.fetch_outcomes(payments.chain(alert_ids.iter().map(|id| OutcomeSubject::Alert((*id).clone()))))
    }

    /// Fetches the blocks of each `(entity, from, to)`, with `margin` more at both ends.
    pub fn fetch_timelines(&self, mut ranges: Vec<(Entity, Time, Time)>, margin: TimeDelta) -> Result<()> {
        ranges.sort_unstable();
        // An entity gets one range, which covers all that it has.
        ranges.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.2 = kept.2.max(next.2)).is_some());
        let mut cache = self.db.prefetch_cache.borrow_mut();
        ranges.retain(|(entity, from, to)| {
            cache.timelines.get(entity).is_none_or(|cached| {
                !cached.key_range.contains(&encode_time_key(*from).to_vec())
                    || !cached.key_range.contains(&encode_time_key(*to).to_vec())
            })
        });
        let encode_range = |(_, from, to): &(Entity, Time, Time)| {
            [*from - margin, *to + margin].map(|at| encode_time_key(at).to_vec())
        };
        let key_ranges = Vec::from_iter(ranges.iter().map(encode_range));
        let values =
            ranges.iter().zip(&key_ranges).flat_map(|((entity, ..), [start, end])| *params![*entity, *start, *end]);
        let sql = format!(
            "SELECT start, entries FROM timeline WHERE entity = ?1 AND start < ?3 AND start >= coalesce(
                (SELECT start FROM timeline WHERE entity = ?1 AND start <= ?2 ORDER BY start DESC LIMIT 1), ?2)
             ORDER BY start DESC LIMIT {MAX_BLOCKS_PER_ENTITY}"
        );
        let mut results: Vec<Vec<Block>> = vec![Vec::new(); ranges.len()];
        self.db.driver.query_each(&sql, 3, &Vec::from_iter(values), &mut |index, row| {
            results[index].push((row.take()?, row.take()?));
            Ok(())
        })?;
        for (((entity, ..), [start, end]), blocks) in ranges.into_iter().zip(key_ranges).zip(results) {
            let has_oldest_block =
                blocks.len() < MAX_BLOCKS_PER_ENTITY && blocks.last().is_none_or(|(key, _)| *key > start);
            cache.byte_count +=
                size_of::<CachedBlocks>() + blocks.iter().map(|(_, entries)| entries.len()).sum::<usize>();
            cache.timelines.insert(entity, Arc::new(CachedBlocks { blocks, key_range: start..end, has_oldest_block }));
        }
        Ok(())
    }
}
