//! Reads the audit events in which imports have overwritten values.

use std::ops::ControlFlow;

use anyhow::Result;

use crate::audit;
use crate::domain::event::{Event, EventPayload};
use crate::domain::ids::{CustomerId, PaymentId};
use crate::domain::records::{Conflict, RecordKind};
use crate::domain::time::Time;
use crate::storage::{AuditQuery, EventClass, ReadTransaction};

pub(super) struct RecordChange {
    pub seq: i64,
    pub at: Time,
    pub kind: RecordKind,
    pub id: String,
    /// The record's customer at that time. Events from 0.3.0 have it only for a profile.
    pub customer_id: Option<CustomerId>,
    pub changes: Vec<Conflict>,
}

impl RecordChange {
    pub fn from_event(Event { seq, at, payload, .. }: Event) -> Option<Self> {
        let EventPayload::RecordChanged { record: kind, id, customer_id, changes, .. } = payload else { return None };
        let customer_id = customer_id.or((kind == RecordKind::Customers).then(|| id.as_str().into()));
        Some(Self { seq, at, kind, id, customer_id, changes })
    }

    pub fn get_payment_id(&self) -> Option<PaymentId> {
        (self.kind == RecordKind::Transactions).then(|| self.id.as_str().into())
    }
}

pub(super) fn for_each_record_change(
    db: &ReadTransaction,
    mut visit: impl FnMut(RecordChange) -> Result<()>,
) -> Result<()> {
    let query = AuditQuery { class: Some(EventClass::RecordChange), ..AuditQuery::default() };
    db.audit().for_each_event(&query, |event| {
        RecordChange::from_event(audit::decode_event(&event)?).map_or(Ok(()), &mut visit).map(ControlFlow::Continue)
    })
}
