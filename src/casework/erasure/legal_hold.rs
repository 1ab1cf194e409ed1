//! Places and releases legal holds.

use anyhow::{Result, ensure};

use crate::audit;
use crate::casework::user_text::validate_text;
use crate::domain::event::{Actor, Event, EventPayload, Stage};
use crate::domain::ids::CustomerId;
use crate::storage::{AuditQuery, ReadTransaction, Storage};

/// Places a hold for `reason`, or releases it if that is `None`.
pub fn set_legal_hold(storage: &Storage, customer_id: &CustomerId, reason: Option<&str>) -> Result<()> {
    let (actor, tokeniser) = (Actor::User(storage.get_current_user()?), storage.load_tokeniser()?);
    let reason = reason.map(|reason| validate_text(&tokeniser, "the reason for a legal hold", reason)).transpose()?;
    storage.write(|tx| {
        let record_event = |payload| audit::record_event(tx, tx.now(), None, Stage::Casework, &actor, &payload);
        let is_held = tx.legal_holds().list_holds()?.covers_customer(customer_id);
        let Some(reason) = reason else {
            ensure!(is_held, "{customer_id} is not under a legal hold");
            record_event(EventPayload::LegalHoldReleased { customer_id: customer_id.clone() })?;
            return tx.legal_holds_mut().delete_hold(customer_id);
        };
        ensure!(!is_held, "{customer_id} is under a legal hold already");
        super::identity::require_customer(tx, customer_id)?;
        tx.settings_mut().record_key_fingerprint(&tokeniser)?;
        let seq = record_event(EventPayload::LegalHoldPlaced { customer_id: customer_id.clone(), reason })?;
        tx.legal_holds_mut().insert_hold(customer_id, seq)
    })
}

/// Returns the event that placed each hold.
pub fn list_legal_holds(db: &ReadTransaction) -> Result<Vec<Event>> {
    let load_event = |seq: i64| audit::list_events(db, &AuditQuery::from_seq(seq), 1);
    Ok(db.legal_holds().list_holds()?.0.into_values().map(load_event).collect::<Result<Vec<_>>>()?.concat())
}
