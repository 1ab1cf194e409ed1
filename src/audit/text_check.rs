//! Checks each event against its hash and its texts, and that every missing text is on the record of an erasure.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::chain::Checkpoint;
use super::read::decode_event;
use crate::domain::audit_format::{
    SKELETON_MARKER, SealHasher, TextLine, build_skeleton, get_kind, get_text_count, is_format_1,
};
use crate::domain::event::{Event, EventPayload};
use crate::storage::StoredEvent;

/// What has been erased from a log that verifies.
#[derive(Debug, Default)]
pub struct ErasureSummary {
    pub erasure_count: u64,
    pub erased_event_count: u64,
    /// The event that sealed the log of format 1, if an event before it has been erased.
    pub seal: Option<Event>,
}

/// Receives events in order.
#[derive(Default)]
pub(super) struct TextChecker {
    summary: ErasureSummary,
    /// By `seq`, the number of missing texts that no erasure has accounted for yet.
    missing_counts: BTreeMap<i64, u32>,
    /// Set from the first event of format 1 until the first of format 2.
    seal_hasher: Option<SealHasher>,
    first_skeleton_seq: Option<i64>,
    has_format_2: bool,
    /// True if the events are not the whole log, so that erasures and the seal may be missing.
    pub is_partial: bool,
}

impl TextChecker {
    /// `previous` is the head before `event`. Returns the head after it.
    pub fn check_event(&mut self, previous: Checkpoint, event: &StoredEvent) -> Result<Checkpoint> {
        let (mut head, seq) = (previous.compute_next_checkpoint(event.body), event.seq);
        let is_skeleton = is_format_1(event.body) && event.texts == Some(SKELETON_MARKER);
        if let Some(hash) =
            event.hash.try_into().ok().filter(|_| is_skeleton && build_skeleton(event.body, |_| {}) == event.body)
        {
            head.hash = hash;
        }
        ensure!(event.hash == head.hash, "event {seq} does not match its hash: it was changed, moved or inserted");
        let missing_count = match is_format_1(event.body) {
            true => self.check_format_1(event, is_skeleton)?,
            false => self.check_format_2(event)?,
        };
        if missing_count > 0 {
            self.missing_counts.insert(seq, missing_count);
            self.summary.erased_event_count += 1;
        }
        Ok(head)
    }

    fn check_format_1(&mut self, event: &StoredEvent, is_skeleton: bool) -> Result<u32> {
        ensure!(!self.has_format_2, "event {} has format 1, which an earlier event has replaced", event.seq);
        ensure!(is_skeleton || event.texts.is_none(), "event {} has texts that its body does not have", event.seq);
        self.seal_hasher.get_or_insert_default().add_event(event.body, event.hash);
        self.first_skeleton_seq = self.first_skeleton_seq.or(is_skeleton.then_some(event.seq));
        Ok(is_skeleton.into())
    }

    fn check_format_2(&mut self, event: &StoredEvent) -> Result<u32> {
        self.has_format_2 = true;
        if let Some(hasher) = self.seal_hasher.take().filter(|_| !self.is_partial) {
            let seal = decode_event(event)?;
            ensure!(
                seal.payload == EventPayload::LogSealed { digest: hasher.finish() },
                "event {} is not the seal of the events before it: one of them was changed",
                event.seq
            );
            self.summary.seal = self.first_skeleton_seq.map(|_| seal);
        }
        if event.alert_id.is_none() && get_kind(event.body) == Some("erased") {
            self.apply_erasure(decode_event(event)?)?;
        }
        let lines = TextLine::iter_lines(event.texts);
        let mut digests = Vec::from_iter(lines.clone().map(TextLine::compute_digest));
        digests.sort_unstable();
        digests.dedup();
        let is_in_body =
            |digest: &str| digest.len() == 64 && memchr::memmem::find(event.body, digest.as_bytes()).is_some();
        ensure!(
            [digests.len(), lines.clone().count()] == [get_text_count(event.body); 2]
                && digests.iter().all(|digest| is_in_body(digest)),
            "event {} has a text that was changed, added or removed",
            event.seq
        );
        Ok(lines.filter(|line| line.get_json().is_none()).count() as u32)
    }

    fn apply_erasure(&mut self, event: Event) -> Result<()> {
        let EventPayload::Erased(erasure) = event.payload else { return Ok(()) };
        self.summary.erasure_count += 1;
        for (seq, erased_count) in erasure.events {
            match self.missing_counts.remove(&seq).and_then(|missing_count| missing_count.checked_sub(erased_count)) {
                Some(0) => {}
                Some(remaining_count) => _ = self.missing_counts.insert(seq, remaining_count),
                None => bail!("event {seq} has a text that event {} records as erased", event.seq),
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ErasureSummary> {
        match self.missing_counts.first_key_value().filter(|_| !self.is_partial) {
            Some((seq, _)) => bail!("event {seq} has lost a text, and no erasure records that"),
            None => Ok(self.summary),
        }
    }
}
