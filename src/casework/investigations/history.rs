//! The history of a group of alerts: what people have done with it, from the audit log.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::audit;
use crate::domain::decision::{Decision, DecisionId, Verdict};
use crate::domain::event::EventPayload;
use crate::domain::ids::AlertId;
use crate::domain::investigation::InvestigationId;
use crate::domain::text::{format_count, format_id_list};
use crate::domain::time::Time;
use crate::storage::{AuditQuery, ReadTransaction, Topic};

const ID_LIST_WIDTH: usize = 100;

pub struct HistoryEntry {
    pub seq: i64,
    pub at: Time,
    pub actor: String,
    pub text: String,
}

/// Describes `decisions`, which were made in one confirmation with one verdict.
fn describe_decisions(decisions: &[Decision]) -> HistoryEntry {
    let first = &decisions[0];
    let text = match decisions {
        [decision] => format!("{} {}", decision.alert_id, decision.payload.format_description()),
        _ => {
            let description = first.payload.format_without_actions();
            let alert_ids = Vec::from_iter(decisions.iter().map(|decision| &decision.alert_id));
            format!(
                "{description}, on {}: {}",
                format_count(decisions.len(), "alert"),
                format_id_list(&alert_ids, ID_LIST_WIDTH)
            )
        }
    };
    HistoryEntry { seq: first.id, at: first.at, actor: first.actor.to_string(), text }
}

/// Returns the changes to `investigation_id`, and the notes, calls and decisions on `alert_ids`, oldest first.
pub fn load_history<'a>(
    db: &ReadTransaction,
    investigation_id: Option<InvestigationId>,
    alert_ids: impl Iterator<Item = &'a AlertId>,
) -> Result<Vec<HistoryEntry>> {
    let mut queries =
        Vec::from_iter(investigation_id.map(|id| AuditQuery { investigation: Some(id), ..AuditQuery::default() }));
    let mut batches = BTreeMap::<(DecisionId, Option<Verdict>), Vec<Decision>>::new();
    for alert_id in alert_ids {
        queries.push(AuditQuery { alert: Some(alert_id.clone()), topic: Some(Topic::Note), ..AuditQuery::default() });
        for decision in db.decisions().list_decisions(alert_id)? {
            let key = (decision.payload.batch_id.unwrap_or(decision.id), decision.payload.verdict);
            batches.entry(key).or_default().push(decision);
        }
    }
    let mut entries = Vec::from_iter(batches.values().map(|decisions| describe_decisions(decisions)));
    for query in queries {
        for event in audit::list_events(db, &query, usize::MAX)? {
            let (alert_id, description) =
                (event.alert_id.as_ref().map_or("", AlertId::as_str), event.payload.format_description());
            let text = match event.payload {
                EventPayload::Note { .. } => format!("note on {alert_id}: {description}"),
                EventPayload::Call(_) => format!("call on {alert_id} {description}"),
                EventPayload::DossierExported { .. } => format!("exported the {description}"),
                _ => description,
            };
            entries.push(HistoryEntry { seq: event.seq, at: event.at, actor: event.actor.to_string(), text });
        }
    }
    entries.sort_by_key(|entry| entry.seq);
    Ok(entries)
}
