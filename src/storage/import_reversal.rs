//! Reads an `ImportedRow` as its record, and returns it to its state before the import.

use anyhow::{Context, Result};

use super::repositories::alerts::read_alert;
use super::repositories::attributes::read_definition;
use super::repositories::customers::{read_customer, read_device};
use super::repositories::import_tables::ImportTable;
use super::repositories::labels::read_outcome;
use super::repositories::payments::read_payment;
use super::repositories::replaced_rows::{ImportedRow, PreviousRow, to_params};
use super::sql::{Row, Value, ValueRef, build_placeholders};
use super::stored_record::StoredRecord;
use super::timeline::projection::ProjectionWriter;
use crate::domain::attributes::AttributeDefinition;
use crate::domain::ids::CustomerId;
use crate::domain::records::{Alert, OutcomeSubject, Payment};

/// The content of an `ImportedRow`, as far as other data can rest on it.
pub enum ImportedRecord {
    Payment(Box<Payment>),
    Alert(Box<Alert>),
    /// The profile or a device of this customer.
    OfCustomer(CustomerId),
    /// An outcome or a notice.
    OfSubject(OutcomeSubject),
    Attribute(AttributeDefinition),
    Other,
}

impl ImportedRow {
    pub fn is_added(&self) -> bool {
        matches!(self.previous, PreviousRow::Absent)
    }

    pub fn is_previous_erased(&self) -> bool {
        matches!(self.previous, PreviousRow::Erased)
    }

    pub fn format_description(&self) -> String {
        self.key.format_description(self.table)
    }

    pub fn to_record(&self) -> Result<ImportedRecord> {
        let Some(row) = &mut self.current.as_ref().map(|values| Row::new(values)) else {
            return Ok(ImportedRecord::Other);
        };
        Ok(match self.table {
            ImportTable::Txn => ImportedRecord::Payment(read_payment(row)?.into()),
            ImportTable::Alert => ImportedRecord::Alert(read_alert(row)?.0.into()),
            ImportTable::Customer => ImportedRecord::OfCustomer(read_customer(row)?.customer_id),
            ImportTable::Device => ImportedRecord::OfCustomer(read_device(row)?.customer_id),
            ImportTable::Attribute => ImportedRecord::Attribute(read_definition(row)?),
            ImportTable::Outcome => ImportedRecord::OfSubject(read_outcome(row)?.subject),
            ImportTable::Notice => ImportedRecord::OfSubject(OutcomeSubject::Payment(row.take()?)),
            ImportTable::Waiting => ImportedRecord::Other,
        })
    }

    fn get_previous_values(&self) -> Option<&Vec<Value>> {
        if let PreviousRow::Stored(values) = &self.previous { Some(values) } else { None }
    }

    fn revert_record<R: StoredRecord>(
        &self,
        read: impl Fn(&mut Row) -> Result<R>,
        projection: &mut ProjectionWriter,
    ) -> Result<()> {
        let read_values = |values: Option<&Vec<Value>>| values.map(|values| read(&mut Row::new(values))).transpose();
        match (read_values(self.get_previous_values())?, read_values(self.current.as_ref())?) {
            (Some(previous), current) => previous.save(current.as_ref(), projection),
            (None, current) => current.context("a row that an import added is missing")?.delete(projection),
        }
    }

    /// Removes the row if `import_id` added it, and otherwise restores the previous one.
    pub fn revert(&self, import_id: i64, projection: &mut ProjectionWriter) -> Result<()> {
        let (tx, table, key_values) = (projection.tx, self.table, self.key.to_values()?);
        let (key, key_condition) = (to_params(&key_values), table.build_key_condition());
        match (table, self.get_previous_values()) {
            (ImportTable::Txn, _) => self.revert_record(read_payment, projection)?,
            (ImportTable::Alert, _) => self.revert_record(|row| Ok(read_alert(row)?.0), projection)?,
            (ImportTable::Customer, _) => self.revert_record(read_customer, projection)?,
            (ImportTable::Device, _) => self.revert_record(read_device, projection)?,
            (ImportTable::Outcome, _) => self.revert_record(read_outcome, projection)?,
            (ImportTable::Attribute, Some(values)) => {
                projection.define_attributes(&[read_definition(&mut Row::new(values))?])?
            }
            (ImportTable::Waiting | ImportTable::Notice | ImportTable::Attribute, values) => {
                tx.execute(&format!("DELETE FROM {table} WHERE {key_condition}"), &key)?;
                values.iter().try_for_each(|values| {
                    tx.execute(
                        &format!("INSERT INTO {table} VALUES {}", build_placeholders(1, values.len())),
                        &to_params(values),
                    )
                })?;
            }
        }
        let Some(values) = self.get_previous_values() else { return Ok(()) };
        let previous_import_id = values.last().map_or(ValueRef::Null, Value::as_value_ref);
        let sql = format!("UPDATE {table} SET import_id = ?{} WHERE {key_condition}", key.len() + 1);
        tx.execute(&sql, &[&key[..], &[previous_import_id]].concat())?;
        tx.replaced_rows_mut().delete_kept_row(import_id, table, &self.key)
    }
}
