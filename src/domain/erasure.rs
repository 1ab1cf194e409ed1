//! The record of an erasure, which lists all that it changed in the audit log and the revisions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::{AlertId, CustomerId};
use super::records::Payment;
use super::text::{format_count, label_id};
use super::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErasureSubject {
    Customer(CustomerId),
    /// Retention has removed payments and closed cases from before this time.
    Before(Time),
}

/// An alert, the number of its revision, and that revision's new digest, or `None` if it was removed.
pub type ErasedRevision = (AlertId, u32, Option<String>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Erasure {
    pub subject: ErasureSubject,
    /// The number of imported records that were changed or removed.
    #[serde(rename = "records")]
    pub record_count: u64,
    /// The `seq` of each changed event, with the number of texts that it lost.
    pub events: Vec<(i64, u32)>,
    pub revisions: Vec<ErasedRevision>,
}

impl Erasure {
    /// Example: `customer 7: 45 records, the texts of 12 events, 2 revisions`.
    pub fn format_description(&self) -> String {
        let subject = match &self.subject {
            ErasureSubject::Customer(id) => label_id("customer", id.as_str()),
            ErasureSubject::Before(cutoff) => format!("data from before {}", cutoff.format_date()),
        };
        format!(
            "{subject}: {}, the texts of {}, {}",
            format_count(self.record_count, "record"),
            format_count(self.events.len(), "event"),
            format_count(self.revisions.len(), "revision")
        )
    }
}

/// The customers whose records must not be removed, each with the `seq` of the event that placed the hold.
pub struct LegalHolds(pub BTreeMap<CustomerId, i64>);

impl LegalHolds {
    pub fn covers_customer(&self, customer_id: &CustomerId) -> bool {
        self.0.contains_key(customer_id)
    }

    /// Returns a held customer who made or received `payment`.
    pub fn find_held_party(&self, payment: &Payment) -> Option<&CustomerId> {
        self.0.keys().find(|customer_id| payment.involves_customer(customer_id))
    }
}
