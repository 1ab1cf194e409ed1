//! Appends audit events. An event's hash is the SHA-256 of the previous hash and the event's stored bytes.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::domain::audit_format::{self, TextLine, compute_event_hash, write_body};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::AlertId;
use crate::domain::time::Time;
use crate::storage::{ReadTransaction, StoredEvent, Topic, WriteTransaction};

const SALT_BYTES: usize = 16;

/// A position in the hash chain. Before the first event, `seq` is 0 and `hash` is all zeros.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Checkpoint {
    pub seq: i64,
    pub hash: [u8; 32],
}

impl Checkpoint {
    pub fn load_head(db: &ReadTransaction) -> Result<Self> {
        Self::load_at(db, i64::MAX)
    }

    /// Loads the chain head as of event `seq`.
    pub fn load_at(db: &ReadTransaction, seq: i64) -> Result<Self> {
        let Some((seq, hash)) = db.audit().get_head(seq)? else { return Ok(Self::default()) };
        Ok(Self {
            seq,
            hash: hash.try_into().ok().with_context(|| {
                format!("the hash of audit event {seq} is not 32 bytes; run `triagedesk audit verify`")
            })?,
        })
    }

    pub(super) fn compute_next_checkpoint(&self, body: &[u8]) -> Self {
        Self { seq: self.seq + 1, hash: compute_event_hash(&self.hash, body) }
    }
}

pub(super) fn check_checkpoint_hash(checkpoint: Option<Checkpoint>, head: Checkpoint) -> Result<()> {
    let is_mismatch = checkpoint.is_some_and(|expected| expected.seq == head.seq && expected.hash != head.hash);
    ensure!(!is_mismatch, "event {} does not match the checkpoint: the chain was rewritten at or before it", head.seq);
    Ok(())
}

pub(super) fn check_checkpoint_reached(checkpoint: Option<Checkpoint>, head: Checkpoint) -> Result<()> {
    match checkpoint {
        Some(expected) if expected.seq > head.seq => {
            bail!("event {} is missing: the checkpoint is at event {}", head.seq + 1, expected.seq)
        }
        _ => Ok(()),
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, hex::encode(self.hash))
    }
}

impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.trim().split_once(':').and_then(|(seq, hash)| {
            Some(Self {
                seq: seq.parse().ok().filter(|seq| *seq >= 0)?,
                hash: hex::decode(hash).ok()?.try_into().ok()?,
            })
        });
        parsed.ok_or("expected SEQ:HASH, as printed by `triagedesk audit checkpoint`")
    }
}

/// An event that is serialised, except for its `seq`, before the write lock is acquired.
pub struct EventDraft {
    alert_id: Option<AlertId>,
    topic: Option<Topic>,
    /// A JSON array of all event fields except the format version and `seq`.
    fields_json: String,
    texts: Option<String>,
}

pub(super) fn get_topic(stage: Stage, kind: &str) -> Option<Topic> {
    match (stage, kind) {
        (Stage::Ask, _) => Some(Topic::Ask),
        (_, "note" | "call" | "reviewed") => Some(Topic::Note),
        (_, "erased") => Some(Topic::Erasure),
        _ => None,
    }
}

/// Replaces each personal text in `payload` by its digest, and returns their lines.
fn extract_text_lines(payload: &mut Value) -> Result<Vec<String>> {
    let (mut lines, mut salt_result) = (Vec::new(), Ok(()));
    audit_format::for_each_text(payload, |text| {
        let mut salt = [0; SALT_BYTES];
        salt_result = salt_result.and_then(|()| getrandom::fill(&mut salt));
        *text = TextLine(lines.push_mut(format!("{} {text}", hex::encode(salt)))).compute_digest().into();
    });
    salt_result.map(|()| lines).map_err(|error| anyhow!("cannot generate a random salt: {error}"))
}

impl EventDraft {
    pub fn new(
        at: Time,
        alert_id: Option<&AlertId>,
        stage: Stage,
        actor: &Actor,
        payload: &EventPayload,
    ) -> Result<Self> {
        let (mut payload_value, mut lines) = (Value::Null, Vec::new());
        if !audit_format::list_text_paths(payload.kind()).is_empty() {
            payload_value = serde_json::to_value(payload)?;
            lines = extract_text_lines(&mut payload_value)?;
        }
        let fields_json = match lines.len() {
            0 => serde_json::to_string(&(at, alert_id, stage, actor, payload))?,
            text_count => serde_json::to_string(&(at, alert_id, stage, actor, payload_value, text_count))?,
        };
        let texts = (!lines.is_empty()).then(|| lines.join("\n"));
        Ok(Self { alert_id: alert_id.cloned(), topic: get_topic(stage, payload.kind()), fields_json, texts })
    }
}

/// Appends to the chain within one transaction. Caches the head, so only one writer may be in use at a time.
pub struct ChainWriter<'a> {
    tx: &'a WriteTransaction<'a>,
    head: Checkpoint,
    body_buffer: String,
}

impl<'a> ChainWriter<'a> {
    pub fn open(tx: &'a WriteTransaction<'a>) -> Result<Self> {
        Ok(Self { tx, head: Checkpoint::load_head(tx)?, body_buffer: String::new() })
    }

    /// Returns the event's `seq`.
    pub fn append(&mut self, draft: &EventDraft) -> Result<i64> {
        self.append_all(std::slice::from_ref(draft)).map(|()| self.head.seq)
    }

    pub fn append_all<'d>(&mut self, drafts: impl IntoIterator<Item = &'d EventDraft>) -> Result<()> {
        let drafts = Vec::from_iter(drafts);
        let mut checkpoints = Vec::with_capacity(drafts.len());
        self.body_buffer.clear();
        for draft in &drafts {
            let start = self.body_buffer.len();
            write_body(&mut self.body_buffer, self.head.seq + 1, &draft.fields_json);
            self.head = self.head.compute_next_checkpoint(&self.body_buffer.as_bytes()[start..]);
            checkpoints.push((self.head, start..self.body_buffer.len()));
        }
        self.tx.audit_mut().insert_events(drafts.iter().zip(&checkpoints).map(|(draft, (checkpoint, body_range))| {
            StoredEvent {
                seq: checkpoint.seq,
                alert_id: draft.alert_id.as_ref().map(AlertId::as_str),
                topic: draft.topic.map(Topic::name),
                body: &self.body_buffer.as_bytes()[body_range.clone()],
                hash: &checkpoint.hash,
                texts: draft.texts.as_deref(),
            }
        }))
    }
}

/// Appends one event and returns its `seq`.
pub fn record_event(
    tx: &WriteTransaction,
    at: Time,
    alert_id: Option<&AlertId>,
    stage: Stage,
    actor: &Actor,
    payload: &EventPayload,
) -> Result<i64> {
    ChainWriter::open(tx)?.append(&EventDraft::new(at, alert_id, stage, actor, payload)?)
}
