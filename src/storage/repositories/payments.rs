//! Payments and their aliases.

use std::collections::HashMap;

use anyhow::Result;

use super::labels::format_subject_key;
use super::macros::declare_repository;
use super::payment_columns::{
    encode_detail_flags, encode_details, encode_reported_outcome, read_detail_flags, read_details,
    read_reported_outcome,
};
use super::record_versions::{encode_version, read_version};
use crate::domain::ids::PaymentId;
use crate::domain::records::{OutcomeSubject, Payment};
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, ToValue, ValueRef, build_placeholders, params};
use crate::storage::transaction::WriteTransaction;

define_lookup!(PAYMENT_BY_ID, "*", "txn", "txn_id");

declare_repository!(PaymentRepository, payments, PaymentRepositoryMut, payments_mut);

fn encode_payment<'a>(payment: &'a Payment, tx: &WriteTransaction) -> [ValueRef<'a>; 23] {
    let mut values = [ValueRef::Null; 23];
    values[..4].copy_from_slice(params![payment.txn_id, payment.customer_id, payment.at, payment.amount]);
    values[4..13].copy_from_slice(&encode_details(&payment.details));
    values[13..16].copy_from_slice(&encode_reported_outcome(payment.outcome.as_ref()));
    values[16..18].copy_from_slice(&encode_detail_flags(&payment.details));
    values[18..20].copy_from_slice(params![payment.attributes, payment.first_attributes]);
    values[20..].copy_from_slice(&encode_version(&payment.version, tx));
    values
}

/// Reads a whole row of `txn`.
pub(in crate::storage) fn read_payment(row: &mut Row) -> Result<Payment> {
    let mut payment = Payment::new(row.take()?, row.take()?, row.take()?, row.take()?, read_details(row)?);
    payment.outcome = read_reported_outcome(row)?;
    read_detail_flags(&mut payment.details, row)?;
    (payment.attributes, payment.first_attributes) = (row.take()?, row.take()?);
    payment.version = read_version(row)?;
    Ok(payment)
}

impl PaymentRepository<'_> {
    /// Runs `sql IN (keys)`. The keys are repeated up to a power of two, so that few statements are prepared.
    fn query_by_keys<T>(
        &self,
        sql: &str,
        keys: &[impl ToValue],
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let values = Vec::from_iter(keys.iter().cycle().take(keys.len().next_power_of_two()).map(ToValue::to_value));
        self.db.query_all(&format!("{sql} IN {}", build_placeholders(1, values.len())), &values, read)
    }

    /// Returns each payment's payee name, or its payee id if it has no name.
    pub fn list_payee_names<'a>(
        &self,
        payment_ids: impl Iterator<Item = &'a PaymentId>,
    ) -> Result<Vec<Option<String>>> {
        let sql = "SELECT coalesce(payee, payee_id) FROM txn WHERE txn_id = ?1";
        self.db.query_value_batch(sql, &Vec::from_iter(payment_ids.map(|id| [id.to_value()])))
    }

    pub fn get_payment(&self, id: &PaymentId) -> Result<Option<Payment>> {
        self.db.look_up_first(&PAYMENT_BY_ID, id.as_str(), read_payment)
    }

    /// Returns the stored payments among `ids`, by id.
    pub fn get_payments(&self, ids: &[&PaymentId]) -> Result<HashMap<PaymentId, Payment>> {
        let mut payments = HashMap::with_capacity(ids.len());
        for chunk in ids.chunks(512) {
            let rows = self.query_by_keys("SELECT * FROM txn WHERE txn_id", chunk, read_payment)?;
            payments.extend(rows.into_iter().map(|payment| (payment.txn_id.clone(), payment)));
        }
        Ok(payments)
    }

    /// Returns the stored versions of `payments`, which must be sorted by id.
    pub fn list_stored_versions(&self, payments: &[&Payment]) -> Result<Vec<Payment>> {
        let mut stored = Vec::new();
        for chunk in payments.chunks(512) {
            let mut ids = self.find_stored_payment_ids(chunk)?;
            ids.retain(|id| chunk.binary_search_by(|payment| payment.txn_id.cmp(id)).is_ok());
            stored.extend(self.query_by_keys("SELECT * FROM txn WHERE txn_id", &ids, read_payment)?);
        }
        Ok(stored)
    }

    /// `prefix` must be ASCII.
    pub fn list_payments_by_id_prefix(&self, prefix: &str, limit: usize) -> Result<Vec<Payment>> {
        let sql = "SELECT * FROM txn WHERE txn_id BETWEEN ?1 AND ?2 ORDER BY txn_id LIMIT ?3";
        self.db.query_all(sql, params![prefix, format!("{prefix}~"), limit], read_payment)
    }

    pub fn has_payments(&self) -> Result<bool> {
        self.db.has_rows("SELECT 1 FROM txn LIMIT 1", &[])
    }

    /// Returns the latest payment with the alias `reference`, preferring those not declined, or else the payment with
    /// that id.
    pub fn get_payment_by_reference(&self, reference: &str) -> Result<Option<Payment>> {
        let sql = "SELECT txn.txn_id FROM txn_alias JOIN txn ON txn.txn_id = txn_alias.txn_id WHERE alias = ?1
                   ORDER BY CASE WHEN status = 'declined' THEN 1 ELSE 0 END, at DESC LIMIT 1";
        self.get_payment(&self.db.query_value(sql, params![reference])?.unwrap_or_else(|| reference.into()))
    }

    /// Returns the ids of `payments` that occur in `table.column` with `prefix`. `payments` must be sorted by id. The
    /// result may include other ids in the same range.
    fn find_referenced_ids(
        &self,
        (table, column, prefix): (&str, &str, &str),
        payments: &[&Payment],
    ) -> Result<Vec<PaymentId>> {
        let Some((first, last)) = payments.first().zip(payments.last()) else { return Ok(Vec::new()) };
        let format_key = |payment: &Payment| format!("{prefix}{}", payment.txn_id);
        let read_id = |row: &mut Row| Ok(PaymentId::new(row.take::<&str>()?.strip_prefix(prefix).unwrap_or_default()));
        // Ids usually increase, so their range usually has few stored rows and one range query suffices.
        let sql = format!("SELECT {column} FROM {table} WHERE {column} BETWEEN ?1 AND ?2 ORDER BY {column} LIMIT ?3");
        let ids_in_range =
            self.db.query_all(&sql, params![format_key(first), format_key(last), payments.len() + 1], read_id)?;
        if ids_in_range.len() <= payments.len() {
            return Ok(ids_in_range);
        }
        let keys: Vec<String> = payments.iter().map(|payment| format_key(payment)).collect();
        let mut ids = self.query_by_keys(&format!("SELECT {column} FROM {table} WHERE {column}"), &keys, read_id)?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// Returns ids in ascending order.
    pub(in crate::storage) fn find_stored_payment_ids(&self, payments: &[&Payment]) -> Result<Vec<PaymentId>> {
        self.find_referenced_ids(("txn", "txn_id", ""), payments)
    }

    /// Returns the ids of the `payments` that an alert or an outcome references.
    pub(in crate::storage) fn find_linked_payment_ids(&self, payments: &[&Payment]) -> Result<Vec<PaymentId>> {
        let outcome_column = ("outcome", "subject", &*format_subject_key(&OutcomeSubject::Payment("".into())));
        Ok([
            self.find_referenced_ids(("alert", "txn_id", ""), payments)?,
            self.find_referenced_ids(outcome_column, payments)?,
        ]
        .concat())
    }
}

impl PaymentRepositoryMut<'_> {
    pub(in crate::storage) fn insert_payments(&self, payments: &[&Payment]) -> Result<()> {
        payments.chunks(1024).try_for_each(|chunk| {
            self.tx
                .insert_rows("txn", &chunk.iter().map(|payment| encode_payment(payment, self.tx)).collect::<Vec<_>>())
        })
    }

    /// Fails if the account may not store payments. It changes nothing.
    pub fn check_insert_permission(&self) -> Result<()> {
        self.tx.execute("INSERT INTO txn SELECT * FROM txn WHERE 1 = 0", &[])
    }

    pub fn add_alias(&self, alias: &str, payment_id: &PaymentId) -> Result<()> {
        self.tx.execute("INSERT INTO txn_alias VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![alias, payment_id])
    }

    pub(in crate::storage) fn replace_payment(&self, payment: &Payment) -> Result<()> {
        self.delete_payment(&payment.txn_id)?;
        self.insert_payments(&[payment])
    }

    pub(in crate::storage) fn delete_payment(&self, id: &PaymentId) -> Result<()> {
        self.tx.execute("DELETE FROM txn WHERE txn_id = ?1", params![id])
    }

    /// Deletes the outcomes and the notices of a payment that is being removed.
    pub fn delete_dependents(&self, id: &PaymentId) -> Result<()> {
        self.tx.execute(
            "DELETE FROM outcome WHERE subject = ?1",
            params![format_subject_key(&OutcomeSubject::Payment(id.clone()))],
        )?;
        self.tx.execute("DELETE FROM notice WHERE txn_id = ?1", params![id])
    }

    /// Deletes the aliases of removed payments.
    pub fn delete_orphaned_aliases(&self) -> Result<()> {
        self.tx.execute(
            "DELETE FROM txn_alias WHERE NOT EXISTS (SELECT 1 FROM txn WHERE txn.txn_id = txn_alias.txn_id)",
            &[],
        )
    }
}
