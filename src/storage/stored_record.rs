//! One interface for loading, saving and deleting the five record kinds. `ProjectionWriter` updates the data derived from them.

use anyhow::Result;

use super::repositories::import_tables::ImportTable;
use super::repositories::labels::{format_subject_key, get_date_key};
use super::sql::{ValueRef, params};
use super::timeline::projection::ProjectionWriter;
use super::transaction::ReadTransaction;
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::merge::Merge;
use crate::domain::records::{Alert, Customer, DeviceLink, Outcome, Payment, RecordKind};

/// A record that an import can add or update.
pub trait StoredRecord: Merge {
    const KIND: RecordKind;

    /// The key that records are sorted by. It is equal for two versions of the same record.
    fn sort_key(&self) -> impl Ord;
    /// Formats the record's id for audit events.
    fn format_id(&self) -> String;
    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>>;

    /// Writes the record, replacing `previous` if given.
    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()>;

    /// `self` must be the stored version.
    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()>;

    /// Inserts the record if it is new, and otherwise returns the stored version.
    fn insert_if_absent(&self, projection: &mut ProjectionWriter) -> Result<Option<Self>> {
        match self.load_stored(projection.tx)? {
            None => self.save(None, projection).map(|()| None),
            stored => Ok(stored),
        }
    }

    /// The customer of a payment or an alert.
    fn customer_id(&self) -> Option<&CustomerId> {
        None
    }

    /// The record's id if it is an alert.
    fn alert_id(&self) -> Option<&AlertId> {
        None
    }
}

fn keep_previous<R>(
    previous: Option<&R>,
    projection: &ProjectionWriter,
    table: ImportTable,
    key: &[ValueRef],
) -> Result<()> {
    previous.map_or(Ok(()), |_| projection.tx.replaced_rows_mut().keep_row(table, key))
}

impl StoredRecord for Payment {
    const KIND: RecordKind = RecordKind::Transactions;

    fn sort_key(&self) -> impl Ord {
        &self.txn_id
    }

    fn format_id(&self) -> String {
        self.txn_id.to_string()
    }

    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>> {
        db.payments().get_payment(&self.txn_id)
    }

    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()> {
        keep_previous(previous, projection, ImportTable::Txn, params![self.txn_id])?;
        projection.tx.payments_mut().replace_payment(self)?;
        projection.apply_payment_change(previous, self)
    }

    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()> {
        projection.tx.payments_mut().delete_payment(&self.txn_id)?;
        projection.apply_payment_removal(self)
    }

    fn customer_id(&self) -> Option<&CustomerId> {
        Some(&self.customer_id)
    }
}

impl StoredRecord for Alert {
    const KIND: RecordKind = RecordKind::Alerts;

    fn sort_key(&self) -> impl Ord {
        &self.alert_id
    }

    fn format_id(&self) -> String {
        self.alert_id.to_string()
    }

    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>> {
        Ok(db.alerts().get_alert(&self.alert_id)?.map(|(alert, _)| alert))
    }

    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()> {
        keep_previous(previous, projection, ImportTable::Alert, params![self.alert_id])?;
        let alerts = projection.tx.alerts_mut();
        let first_imported_at = if previous.is_some() { alerts.delete_alert(&self.alert_id)? } else { None };
        let imported_at = first_imported_at.unwrap_or(projection.now);
        alerts.insert_alerts(&[self], imported_at)?;
        projection.apply_alert_change(previous, self, imported_at)
    }

    /// Its revisions and audit events stay. It must have no decision.
    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()> {
        projection.tx.alerts_mut().delete_alert(&self.alert_id)?;
        projection.apply_alert_removal(self)
    }

    fn customer_id(&self) -> Option<&CustomerId> {
        Some(&self.customer_id)
    }

    fn alert_id(&self) -> Option<&AlertId> {
        Some(&self.alert_id)
    }
}

impl StoredRecord for Customer {
    const KIND: RecordKind = RecordKind::Customers;

    fn sort_key(&self) -> impl Ord {
        &self.customer_id
    }

    fn format_id(&self) -> String {
        self.customer_id.to_string()
    }

    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>> {
        db.customers().get_customer(&self.customer_id)
    }

    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()> {
        keep_previous(previous, projection, ImportTable::Customer, params![self.customer_id])?;
        projection.tx.customers_mut().save_customer(previous, self)?;
        projection.apply_customer_change(previous, self)
    }

    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()> {
        projection.tx.customers_mut().delete_customer(&self.customer_id)?;
        projection.apply_customer_change(Some(self), &self.without_personal_data())
    }
}

impl StoredRecord for DeviceLink {
    const KIND: RecordKind = RecordKind::Devices;

    fn sort_key(&self) -> impl Ord {
        (&self.device_id, &self.customer_id)
    }

    fn format_id(&self) -> String {
        format!("{} of {}", self.device_id, self.customer_id)
    }

    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>> {
        db.customers().get_device_link(&self.device_id, &self.customer_id)
    }

    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()> {
        keep_previous(previous, projection, ImportTable::Device, params![self.device_id, self.customer_id])?;
        projection.apply_device_change(self);
        projection.tx.customers_mut().save_device_link(self)
    }

    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()> {
        projection.apply_device_change(self);
        projection.tx.customers_mut().delete_device_link(self)
    }
}

/// Outcomes with different dates are all stored, so that a backtest can use the labels known at each time.
impl StoredRecord for Outcome {
    const KIND: RecordKind = RecordKind::Outcomes;

    fn sort_key(&self) -> impl Ord {
        (self.format_id(), get_date_key(self))
    }

    fn format_id(&self) -> String {
        format_subject_key(&self.subject)
    }

    fn load_stored(&self, db: &ReadTransaction) -> Result<Option<Self>> {
        let same_date = db
            .labels()
            .list_outcomes(&self.subject)?
            .into_iter()
            .find(|other| other.outcome_at == self.reported.outcome_at);
        Ok(same_date.map(|reported| Self { subject: self.subject.clone(), reported }))
    }

    fn save(&self, previous: Option<&Self>, projection: &mut ProjectionWriter) -> Result<()> {
        keep_previous(previous, projection, ImportTable::Outcome, params![self.format_id(), get_date_key(self)])?;
        projection.tx.labels_mut().save_outcome(self)?;
        projection.apply_outcome_change(&self.subject)
    }

    fn delete(&self, projection: &mut ProjectionWriter) -> Result<()> {
        let key = (self.format_id(), get_date_key(self));
        projection.tx.replaced_rows_mut().keep_row(ImportTable::Outcome, params![key.0, key.1])?;
        projection.tx.labels_mut().delete_outcome(self)?;
        projection.apply_outcome_change(&self.subject)
    }
}
