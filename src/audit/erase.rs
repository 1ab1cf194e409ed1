//! Erases personal texts from audit events, decisions and revisions, and records exactly what it erased.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::chain::{Checkpoint, record_event};
use super::read::decode_event;
use crate::domain::audit_format::{SKELETON_MARKER, TextLine, build_skeleton, get_kind, is_format_1};
use crate::domain::decision::DecisionPayload;
use crate::domain::erasure::{Erasure, ErasureSubject};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::AlertId;
use crate::storage::{ReadTransaction, StoredEvent, StoredRevision, WriteTransaction};

struct ErasedEvent {
    seq: i64,
    body: String,
    texts: String,
    erased_count: u32,
    /// The new content of the decision's own row.
    decision: Option<DecisionPayload>,
}

/// The changes of one erasure to the append-only tables. They must be collected in the transaction that commits them.
#[derive(Default)]
pub struct AuditErasure {
    events: Vec<ErasedEvent>,
    /// `None` removes the revision.
    revisions: Vec<(AlertId, u32, Option<StoredRevision>)>,
}

impl AuditErasure {
    pub fn count_events(&self) -> usize {
        self.events.len()
    }

    pub fn count_revisions(&self) -> usize {
        self.revisions.len()
    }

    /// Erases the texts of `event` that satisfy `is_selected`. An event of format 1 then loses all its texts. Each
    /// event may be added once.
    pub fn add_event(
        &mut self,
        db: &ReadTransaction,
        event: &StoredEvent,
        is_selected: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        let (mut body, mut erased_count) = (Cow::from(event.body), 0);
        let texts = if is_format_1(event.body) {
            let mut is_any_selected = false;
            body = build_skeleton(event.body, |text| is_any_selected |= is_selected(text));
            if !is_any_selected || event.texts.is_some() {
                return Ok(());
            }
            // Afterwards its hash cannot be checked, so an earlier change would go unnoticed.
            let expected_head = Checkpoint::load_at(db, event.seq - 1)?.compute_next_checkpoint(event.body);
            ensure!(
                expected_head.hash == event.hash,
                "event {} does not match its hash; run `triagedesk audit verify`",
                event.seq
            );
            erased_count = 1;
            SKELETON_MARKER.to_owned()
        } else {
            let mut lines = Vec::new();
            for line in TextLine::iter_lines(event.texts) {
                let is_erased =
                    line.get_json().is_some_and(|json| serde_json::from_str(json).is_ok_and(|text| is_selected(&text)));
                erased_count += u32::from(is_erased);
                lines.push(if is_erased { line.compute_digest() } else { line.0.into() });
            }
            lines.join("\n")
        };
        if erased_count == 0 {
            return Ok(());
        }
        let erased_event = StoredEvent { body: &body, texts: Some(&texts), ..*event };
        let decision = match (get_kind(&body) == Some("decision"))
            .then(|| decode_event(&erased_event))
            .transpose()?
            .map(|event| event.payload)
        {
            Some(EventPayload::Decision(payload)) => Some(payload),
            _ => None,
        };
        self.events.push(ErasedEvent {
            seq: event.seq,
            body: String::from_utf8(body.into_owned())?,
            texts,
            erased_count,
            decision,
        });
        Ok(())
    }

    pub fn replace_revision(&mut self, revision: StoredRevision) {
        self.revisions.push((revision.alert_id.clone(), revision.number, Some(revision)));
    }

    pub fn remove_revision(&mut self, alert_id: AlertId, number: u32) {
        self.revisions.push((alert_id, number, None));
    }

    /// Appends the erasure's event, and then applies the changes.
    pub fn commit(
        &self,
        tx: &WriteTransaction,
        actor: &Actor,
        subject: ErasureSubject,
        record_count: usize,
    ) -> Result<()> {
        let revisions = (self.revisions.iter()).map(|(alert_id, number, revision)| {
            (alert_id.clone(), *number, revision.as_ref().map(StoredRevision::compute_digest))
        });
        let erasure = Erasure {
            subject,
            record_count: record_count as u64,
            events: self.events.iter().map(|event| (event.seq, event.erased_count)).collect(),
            revisions: revisions.collect(),
        };
        record_event(tx, tx.now(), None, Stage::Casework, actor, &EventPayload::Erased(erasure))?;
        for ErasedEvent { seq, body, texts, decision, .. } in &self.events {
            tx.audit_mut().replace_event_texts(*seq, body, texts)?;
            decision.iter().try_for_each(|payload| tx.decisions_mut().replace_decision_texts(*seq, payload))?;
        }
        self.revisions.iter().try_for_each(|(alert_id, number, revision)| {
            tx.revisions_mut().erase_revision(
                alert_id,
                *number,
                revision.as_ref().map(|revision| revision.body.as_str()),
            )
        })
    }
}
