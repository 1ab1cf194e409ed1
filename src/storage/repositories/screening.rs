//! Payments that await screening. They are queued in the transaction that stores them, so a crash skips none.

use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashSet;

use super::macros::declare_repository;
use crate::domain::ids::{CustomerId, PaymentId};
use crate::domain::records::Payment;
use crate::domain::time::Time;
use crate::storage::sql::params;

/// What is needed to find a payment on its customer's timeline.
pub type PaymentKey = (CustomerId, Time, PaymentId);

/// Ids are reused once the table is empty, so a row is identified by its id and its creation time.
pub type ScreeningRowId = (i64, Time);

const PAYMENTS_PER_ROW: usize = 5000;

/// The oldest queued payments.
#[derive(Default)]
pub struct ScreeningBatch {
    pub payments: Vec<PaymentKey>,
    pub rows: Vec<ScreeningRowId>,
}

declare_repository!(ScreeningRepository, screening, ScreeningRepositoryMut, screening_mut);

impl ScreeningRepository<'_> {
    /// Returns about `limit` of the payments that were queued by `queued_by`.
    pub fn get_batch(&self, queued_by: Time, limit: usize) -> Result<ScreeningBatch> {
        let mut batch = ScreeningBatch::default();
        let sql = "SELECT id, created_at, payments FROM screening_batch WHERE created_at <= ?1 ORDER BY id";
        self.db.driver.stream(sql, params![queued_by], &mut |row| {
            batch.rows.push((row.take()?, row.take()?));
            let payments: Vec<(CustomerId, i64, PaymentId)> = row.take_json()?;
            batch.payments.extend(payments.into_iter().map(|(customer, at, id)| (customer, Time::from_micros(at), id)));
            Ok(if batch.payments.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(batch)
    }

    /// Returns those of `ids` that are queued.
    pub fn find_queued_ids(&self, ids: &HashSet<&PaymentId>) -> Result<HashSet<PaymentId>> {
        let mut queued_ids = HashSet::default();
        if !ids.is_empty() {
            self.db.for_each_row("SELECT payments FROM screening_batch", &[], |row| {
                let payments: Vec<(CustomerId, i64, PaymentId)> = row.take_json()?;
                queued_ids.extend(payments.into_iter().map(|(.., id)| id).filter(|id| ids.contains(id)));
                Ok(())
            })?;
        }
        Ok(queued_ids)
    }
}

impl ScreeningRepositoryMut<'_> {
    pub fn enqueue_payments(&self, payments: &[&Payment]) -> Result<Vec<ScreeningRowId>> {
        let last_id = self.tx.query_value::<i64>("SELECT max(id) FROM screening_batch", &[])?.unwrap_or(0);
        let insert_row = |(id, chunk): (i64, &[&Payment])| {
            let keys = chunk.iter().map(|payment| (&payment.customer_id, payment.at.as_micros(), &payment.txn_id));
            let (now, keys) = (self.tx.now(), serde_json::to_string(&Vec::from_iter(keys))?);
            self.tx
                .execute("INSERT INTO screening_batch VALUES (?1, ?2, ?3)", params![id, now, keys])
                .map(|()| (id, now))
        };
        (last_id + 1..).zip(payments.chunks(PAYMENTS_PER_ROW)).map(insert_row).collect()
    }

    pub fn delete_rows(&self, rows: &[ScreeningRowId]) -> Result<()> {
        let sql = "DELETE FROM screening_batch WHERE id = ?1 AND created_at = ?2";
        rows.iter().try_for_each(|(id, created_at)| self.tx.execute(sql, params![id, created_at]))
    }
}
