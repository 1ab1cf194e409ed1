//! Decodes and queries stored audit events.

use anyhow::{Context, Result};

use crate::domain::audit_format::restore_body;
use crate::domain::event::Event;
use crate::storage::{AuditQuery, ReadTransaction, StoredEvent};

pub fn decode_event(stored_event: &StoredEvent) -> Result<Event> {
    let (_format, seq, at, alert_id, stage, actor, payload): (u32, _, _, _, _, _, _) =
        serde_json::from_slice(&restore_body(stored_event.body, stored_event.texts)).with_context(|| {
            format!("audit event {} cannot be read; run `triagedesk audit verify`", stored_event.seq)
        })?;
    Ok(Event { seq, at, alert_id, stage, actor, payload })
}

/// Returns the first `limit` events in the order of `query`, sorted oldest first.
pub fn list_events(db: &ReadTransaction, query: &AuditQuery, limit: usize) -> Result<Vec<Event>> {
    let mut events = db.audit().map_first_events(query, limit, |stored_event| decode_event(&stored_event))?;
    if query.is_newest_first {
        events.reverse();
    }
    Ok(events)
}

/// Parses `stage:gate kind:tool !actor:code word` into substrings that an event must contain (true) or not (false).
/// Quotes inside JSON strings are escaped, so free text cannot match a field term.
pub fn parse_search_terms(text: &str) -> Vec<(String, bool)> {
    let parse_term = |token: &str| {
        let unprefixed = token.trim_start_matches('!');
        let needle = match unprefixed.split_once(':') {
            Some(("stage", stage)) => format!(",\"{stage}\",\""),
            Some(("kind", kind)) => format!("\",{{\"{kind}"),
            Some(("actor", actor)) => format!(",\"{actor}\",{{\""),
            _ => unprefixed.to_owned(),
        };
        (!unprefixed.is_empty() && !unprefixed.ends_with(':')).then_some((needle, unprefixed.len() == token.len()))
    };
    text.split_whitespace().filter_map(parse_term).collect()
}
