//! Seals the audit events of format 1, so that their texts can later be erased without the rest losing its proof.

use std::ops::ControlFlow;

use anyhow::Result;

use crate::domain::audit_format::{SealHasher, compute_event_hash, write_body};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::storage::repositories::audit::{AuditQuery, StoredEvent};
use crate::storage::transaction::WriteTransaction;

pub(super) fn seal_audit_log(tx: &WriteTransaction) -> Result<()> {
    let Some((head_seq, head_hash)) = tx.audit().get_head(i64::MAX)? else { return Ok(()) };
    let (mut hasher, mut body, seq) = (SealHasher::default(), String::new(), head_seq + 1);
    tx.audit().for_each_event(&AuditQuery::default(), |event| {
        hasher.add_event(event.body, event.hash);
        Ok(ControlFlow::Continue(()))
    })?;
    let fields = (tx.now(), (), Stage::Casework, Actor::Code, EventPayload::LogSealed { digest: hasher.finish() });
    write_body(&mut body, seq, &serde_json::to_string(&fields)?);
    let (body, hash) = (body.as_bytes(), &compute_event_hash(&head_hash, body.as_bytes()));
    tx.audit_mut()
        .insert_events([StoredEvent { seq, alert_id: None, topic: None, body, hash, texts: None }].into_iter())
}
