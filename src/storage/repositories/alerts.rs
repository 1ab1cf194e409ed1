//! Alerts as they were imported.

use anyhow::{Context, Result};

use super::macros::declare_repository;
use super::payment_columns::{encode_detail_flags, encode_details, read_detail_flags, read_details};
use super::record_versions::{encode_version, read_version};
use crate::domain::evidence::CaseFile;
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::records::{Alert, MIN_ACCOUNT_NUMBER_DIGITS};
use crate::domain::time::Time;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, ValueRef, params};

/// An alert's `txn_id`, `at` and `raised_at`.
type AlertTimes = (String, Option<Time>, Option<Time>);

/// Builds the condition that the `payee_id` of `txn` is a customer's account.
pub(super) fn build_transfer_condition() -> String {
    format!(
        "coalesce(txn.is_transfer = 1, txn.card_id IS NULL
           AND (length(txn.payee_id) >= {MIN_ACCOUNT_NUMBER_DIGITS} OR ltrim(txn.payee_id, '0123456789') <> ''))"
    )
}

/// Builds the SQL equivalent of `Payment::involves_customer`, on `txn` and the `customer_id` of `table`.
pub(super) fn build_involvement_condition(table: &str) -> String {
    format!(
        "(txn.customer_id = {table}.customer_id OR txn.payee_id = {table}.customer_id AND {})",
        build_transfer_condition()
    )
}

/// Reads a whole row of `alert`.
pub(in crate::storage) fn read_alert(row: &mut Row) -> Result<(Alert, Time)> {
    let mut alert = Alert {
        alert_id: row.take()?,
        customer_id: row.take()?,
        rule: row.take()?,
        raised_at: row.take()?,
        txn_id: row.take()?,
        at: row.take()?,
        amount: row.take()?,
        details: read_details(row)?,
        attributes: row.take()?,
        version: Default::default(),
    };
    let imported_at = row.take()?;
    read_detail_flags(&mut alert.details, row)?;
    alert.version = read_version(row)?;
    Ok((alert, imported_at))
}

define_lookup!(ALERT_BY_ID, "*", "alert", "alert_id");
define_lookup!(ALERTS_BY_PAYMENT, "alert_id, customer_id, rule", "alert", "txn_id", "ORDER BY alert_id");

declare_repository!(AlertRepository, alerts, AlertRepositoryMut, alerts_mut);

impl AlertRepository<'_> {
    /// Returns the alert and the time of its first import.
    pub fn get_alert(&self, id: &AlertId) -> Result<Option<(Alert, Time)>> {
        self.db.look_up_first(&ALERT_BY_ID, id.as_str(), read_alert)
    }

    /// Builds the case file from the alert and its payment as they are stored now.
    pub fn load_case_file(&self, id: &AlertId) -> Result<CaseFile> {
        let (alert, imported_at) = self.get_alert(id)?.with_context(|| format!("alert {id} not found"))?;
        let payment = alert.txn_id.as_ref().map(|id| self.db.payments().get_payment(id)).transpose()?.flatten();
        Ok(CaseFile::from_alert(&alert, payment.as_ref(), imported_at))
    }

    pub fn list_alerts_on_payment(&self, payment_id: &PaymentId, customer: &CustomerId) -> Result<Vec<AlertId>> {
        let alerts = self.list_referencing_alerts(payment_id)?.into_iter();
        Ok(alerts.filter(|(_, customer_id)| customer_id == customer).map(|(alert_id, _)| alert_id).collect())
    }

    /// Returns each alert that references `payment_id`, with its customer.
    pub fn list_referencing_alerts(&self, payment_id: &PaymentId) -> Result<Vec<(AlertId, CustomerId)>> {
        self.db.look_up_all(&ALERTS_BY_PAYMENT, payment_id.as_str(), |row| Ok((row.take()?, row.take()?)))
    }

    /// Returns `(txn_id, at, raised_at)` of up to `limit` alerts that reference a payment.
    pub fn list_alert_times(&self, limit: usize) -> Result<Vec<AlertTimes>> {
        let sql = "SELECT txn_id, at, raised_at FROM alert WHERE txn_id IS NOT NULL LIMIT ?1";
        self.db.query_all(sql, params![limit], |row| Ok((row.take()?, row.take()?, row.take()?)))
    }

    pub fn list_rules_on_payment(&self, payment_id: &PaymentId) -> Result<Vec<String>> {
        let read_rule =
            |row: &mut Row| row.take_value().and(row.take_value()).and_then(|_| row.take::<Option<String>>());
        Ok(self.db.look_up_all(&ALERTS_BY_PAYMENT, payment_id.as_str(), read_rule)?.into_iter().flatten().collect())
    }
}

impl AlertRepositoryMut<'_> {
    pub(in crate::storage) fn insert_alerts(&self, alerts: &[&Alert], imported_at: Time) -> Result<()> {
        let rows = alerts.iter().map(|alert| {
            let Alert { alert_id, customer_id, rule, raised_at, txn_id, at, amount, details, attributes, version } =
                alert;
            let mut values = [ValueRef::Null; 23];
            values[..7].copy_from_slice(params![*alert_id, *customer_id, *rule, *raised_at, *txn_id, *at, *amount]);
            values[7..16].copy_from_slice(&encode_details(details));
            values[16..18].copy_from_slice(params![*attributes.as_json().unwrap_or("{}"), imported_at]);
            values[18..20].copy_from_slice(&encode_detail_flags(details));
            values[20..].copy_from_slice(&encode_version(version, self.tx));
            values
        });
        self.tx.insert_rows("alert", &Vec::from_iter(rows))
    }

    /// Returns the time of the alert's first import, or `None` if it is not stored.
    pub(in crate::storage) fn delete_alert(&self, id: &AlertId) -> Result<Option<Time>> {
        self.tx.query_value("DELETE FROM alert WHERE alert_id = ?1 RETURNING imported_at", params![id])
    }
}
