//! Verifies an exported log without the database.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::chain::{Checkpoint, check_checkpoint_hash, check_checkpoint_reached};
use super::read::decode_event;
use super::text_check::{ErasureSummary, TextChecker};
use crate::storage::StoredEvent;

#[derive(Deserialize)]
struct ExportedEvent {
    seq: i64,
    previous: String,
    hash: String,
    body: String,
    texts: Option<String>,
}

/// Verifies JSON Lines. Returns the event count, the last checkpoint and what has been erased.
pub fn verify_export(lines: impl BufRead, checkpoint: Option<Checkpoint>) -> Result<(u64, Checkpoint, ErasureSummary)> {
    let (mut event_count, mut head) = (0, Checkpoint::default());
    let (mut checker, mut alert_ids) = (TextChecker::default(), Vec::new());
    for (index, line) in lines.lines().enumerate() {
        let line: ExportedEvent =
            serde_json::from_str(&line?).with_context(|| format!("line {} is not an exported event", index + 1))?;
        let seq = line.seq;
        let previous: Checkpoint = format!("{}:{}", seq.saturating_sub(1), line.previous)
            .parse()
            .ok()
            .with_context(|| format!("event {seq} has no valid previous hash"))?;
        ensure!(seq > head.seq, "event {seq} is out of order");
        ensure!(
            previous.seq != head.seq || previous == head,
            "event {seq} has a previous hash that does not match the preceding event"
        );
        let (body, hash, texts) =
            (line.body.as_bytes(), &hex::decode(&line.hash).unwrap_or_default(), line.texts.as_deref());
        let stored_event = StoredEvent { seq, alert_id: None, topic: None, body, hash, texts };
        let event = decode_event(&stored_event)?;
        checker.is_partial |= previous.seq != head.seq;
        if alert_ids.len() < 2 && !alert_ids.contains(&event.alert_id) {
            alert_ids.push(event.alert_id);
        }
        // Only the export of a single alert may skip events.
        ensure!(!checker.is_partial || matches!(alert_ids[..], [Some(_)]), "an event before event {seq} is missing");
        ensure!(event.seq == seq, "event {seq} does not match its hash");
        head = checker.check_event(previous, &stored_event)?;
        check_checkpoint_hash(checkpoint, head)?;
        event_count += 1;
    }
    ensure!(
        checkpoint.is_none() || !checker.is_partial,
        "a checkpoint can be checked only against an export of the whole log"
    );
    check_checkpoint_reached(checkpoint, head)?;
    Ok((event_count, head, checker.finish()?))
}
