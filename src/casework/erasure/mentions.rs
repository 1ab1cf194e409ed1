//! Finds the rows that may refer to a customer. That reads whole tables, so it is done without the write lock.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anyhow::Result;

use super::identity::{CustomerRecords, Identity};
use super::record_changes::RecordChange;
use crate::audit::{self, Checkpoint};
use crate::domain::audit_format::is_format_1;
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::storage::{AccessMode, AuditQuery, EventClass, ReadTransaction, Storage};

pub(super) struct Mentions {
    pub payment_ids: Vec<PaymentId>,
    pub customer_ids: Vec<CustomerId>,
    pub alert_ids: Vec<AlertId>,
    /// The events that match, and those that have no alert by which they could be found.
    pub event_seqs: Vec<i64>,
    pub last_seq: i64,
}

impl Mentions {
    /// Searches the audit log and the records at the same time, on two connections.
    pub fn find(storage: &Storage, identity: &Identity) -> Result<Self> {
        let (database, matcher) = (storage.database(), &identity.exclusive_matcher);
        let search_records = |db: &ReadTransaction| {
            let erasure = db.erasure();
            let alert_ids = erasure.find_mentioning_alerts(matcher, &identity.customer_id)?;
            Ok((erasure.find_mentioning_payments(matcher)?, erasure.find_mentioning_customers(matcher)?, alert_ids))
        };
        let (record_result, event_result) = rayon::join(
            || database.open(AccessMode::Read)?.read(search_records),
            || database.open(AccessMode::Read)?.read(|db| Self::search_events(db, identity)),
        );
        let ((payment_ids, customer_ids, alert_ids), (event_seqs, last_seq)) = (record_result?, event_result?);
        Ok(Self { payment_ids, customer_ids, alert_ids, event_seqs, last_seq })
    }

    /// Returns `event_seqs` and `last_seq`.
    fn search_events(db: &ReadTransaction, identity: &Identity) -> Result<(Vec<i64>, i64)> {
        let (matcher, mut event_seqs) = (&identity.exclusive_matcher, Vec::new());
        let records = CustomerRecords::load(db, &identity.customer_id)?;
        let own_ids = BTreeSet::from_iter(records.payments.iter().map(|payment| payment.txn_id.as_str()));
        db.audit().for_each_event(
            &AuditQuery { class: Some(EventClass::WithTexts), ..AuditQuery::default() },
            |event| {
                let json = if is_format_1(event.body) { std::str::from_utf8(event.body).ok() } else { event.texts };
                let is_candidate = match (json, event.alert_id) {
                    (None, _) => false,
                    (Some(json), _) if matcher.may_match_json(json) => true,
                    (Some(_), Some(_)) => false,
                    (Some(_), None) => match RecordChange::from_event(audit::decode_event(&event)?) {
                        Some(change) => {
                            change.customer_id.as_ref() == Some(&identity.customer_id)
                                || own_ids.contains(change.id.as_str())
                        }
                        None => event.texts.is_some(),
                    },
                };
                event_seqs.extend(is_candidate.then_some(event.seq));
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok((event_seqs, Checkpoint::load_head(db)?.seq))
    }
}
