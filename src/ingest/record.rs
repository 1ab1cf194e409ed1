//! The records that parsing produces and the loader stores.

use crate::domain::attributes::Attributes;
use crate::domain::records::*;
use crate::domain::time::Time;
use crate::storage::{StoredRecord, UnresolvedRecord};

#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most records are payments, and boxing would allocate for each")]
pub enum Record {
    /// The second field is an alias by which the payment processor refers to the payment.
    Payment(Payment, Option<Box<str>>),
    Customer(Box<Customer>),
    Device(DeviceLink),
    Outcome(Outcome),
    Alert(Box<Alert>, Option<ReportedOutcome>),
    Unresolved(Box<UnresolvedRecord>),
    /// Valid input with nothing to store.
    Ignored,
}

#[derive(Debug, Clone)]
pub struct ParsedRecord {
    pub line: u64,
    /// Orders copies of a record within one file: a greater version is newer.
    pub version: i64,
    pub record: Record,
}

impl ParsedRecord {
    /// This is the fastest insertion order for the database. Copies of a record are ordered oldest first.
    pub fn sort_by_key(records: &mut [Self]) {
        records.sort_by(|a, b| a.record.get_sort_key().cmp(b.record.get_sort_key()).then(a.version.cmp(&b.version)));
    }

    pub fn new(line: u64, record: Record) -> Self {
        let updated_at = match &record {
            Record::Payment(payment, _) => payment.version.updated_at,
            Record::Customer(customer) => customer.version.updated_at,
            Record::Alert(alert, _) => alert.version.updated_at,
            Record::Unresolved(unresolved) => unresolved.updated_at,
            _ => None,
        };
        Self { line, version: updated_at.map_or(0, Time::as_micros), record }
    }
}

impl Record {
    pub(crate) fn as_payment(&self) -> Option<&Payment> {
        if let Self::Payment(payment, _) = self { Some(payment) } else { None }
    }

    /// Returns `None` for a kind of record that has no attributes.
    pub(crate) fn get_attributes_mut(&mut self) -> Option<&mut Attributes> {
        match self {
            Self::Payment(payment, _) => Some(&mut payment.attributes),
            Self::Customer(customer) => Some(&mut customer.attributes),
            Self::Alert(alert, _) => Some(&mut alert.attributes),
            _ => None,
        }
    }

    /// Copies of a record share this key, so they sort adjacently.
    pub(crate) fn get_sort_key(&self) -> &str {
        match self {
            Self::Payment(payment, _) => payment.txn_id.as_str(),
            Self::Customer(customer) => customer.customer_id.as_str(),
            Self::Device(link) => link.device_id.as_str(),
            Self::Alert(alert, _) => alert.alert_id.as_str(),
            Self::Outcome(Outcome { subject: OutcomeSubject::Payment(id), .. }) => id.as_str(),
            Self::Outcome(Outcome { subject: OutcomeSubject::Alert(id), .. }) => id.as_str(),
            // Sorts after all payments, which these records may reference.
            Self::Unresolved(_) | Self::Ignored => "\u{10ffff}",
        }
    }

    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Payment(a, _), Self::Payment(b, _)) => a.sort_key() == b.sort_key(),
            (Self::Customer(a), Self::Customer(b)) => a.sort_key() == b.sort_key(),
            (Self::Device(a), Self::Device(b)) => a.sort_key() == b.sort_key(),
            (Self::Outcome(a), Self::Outcome(b)) => a.sort_key() == b.sort_key(),
            (Self::Alert(a, _), Self::Alert(b, _)) => a.sort_key() == b.sort_key(),
            _ => false,
        }
    }
}
