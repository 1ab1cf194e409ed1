//! Verifies the integrity of the audit log and the consistency of the tables with it.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};

use super::chain::{Checkpoint, check_checkpoint_hash, check_checkpoint_reached, get_topic};
use super::read::decode_event;
use super::text_check::{ErasureSummary, TextChecker};
use crate::domain::audit_format::{FORMAT_VERSION, is_format_1};
use crate::domain::case::find_closing_decision;
use crate::domain::decision::{ActionRequest, ActionState, Decision, DecisionId};
use crate::domain::event::{Actor, Event, EventPayload, Stage};
use crate::domain::ids::{ActionId, AlertId, CustomerId, PolicyHash};
use crate::domain::lists::{ListEntry, ListKind};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::{AuditQuery, ReadTransaction, StoredEvent, Topic};

#[derive(Debug, Default)]
pub struct VerificationSummary {
    pub head: Checkpoint,
    pub decision_count: u64,
    pub action_count: u64,
    pub erasures: ErasureSummary,
}

/// An action as reconstructed from the log.
struct LoggedAction {
    action_request: ActionRequest,
    decision_id: DecisionId,
    alert_id: AlertId,
    state: Option<ActionState>,
}

struct Verifier<'a> {
    db: &'a ReadTransaction,
    summary: VerificationSummary,
    actions: HashMap<ActionId, LoggedAction>,
    /// The next stored decisions in descending id order, so that `pop` returns the lowest id.
    prefetched_decisions: Vec<(DecisionId, Option<Decision>)>,
    adopted_policy_hash: Option<PolicyHash>,
    list_entries: HashMap<(Entity, ListKind), ListEntry>,
    /// The `seq` of the event that placed each hold.
    legal_holds: BTreeMap<CustomerId, i64>,
    text_checker: TextChecker,
    prefix_buffer: Vec<u8>,
}

/// The error identifies the first invalid event.
pub fn verify_chain(db: &ReadTransaction, checkpoint: Option<Checkpoint>) -> Result<VerificationSummary> {
    let mut verifier = Verifier {
        db,
        summary: VerificationSummary::default(),
        actions: HashMap::new(),
        prefetched_decisions: Vec::new(),
        adopted_policy_hash: None,
        list_entries: HashMap::new(),
        legal_holds: BTreeMap::new(),
        text_checker: TextChecker::default(),
        prefix_buffer: Vec::new(),
    };
    db.audit().for_each_event(&AuditQuery::default(), |stored_event| {
        verifier.verify_event(&stored_event)?;
        check_checkpoint_hash(checkpoint, verifier.summary.head).map(ControlFlow::Continue)
    })?;
    check_checkpoint_reached(checkpoint, verifier.summary.head)?;
    verifier.summary.erasures = std::mem::take(&mut verifier.text_checker).finish()?;
    verifier.verify_tables()
}

impl Verifier<'_> {
    fn verify_event(&mut self, stored_event: &StoredEvent) -> Result<()> {
        let seq = self.summary.head.seq + 1;
        ensure!(stored_event.seq >= seq, "event {} was inserted before the first event", stored_event.seq);
        ensure!(stored_event.seq == seq, "event {seq} is missing");
        self.summary.head = self.text_checker.check_event(self.summary.head, stored_event)?;
        let (stage, kind) = self
            .parse_event_header(stored_event)
            .with_context(|| format!("event {seq} has a seq or alert_id column that does not match its body"))?;
        ensure!(
            stored_event.topic == get_topic(stage, kind).map(Topic::name),
            "event {seq} has a topic column that does not match its body"
        );
        if matches!(kind, "decision" | "action_state" | "policy_adopted")
            || kind.starts_with("list_entry")
            || kind.starts_with("legal_hold")
        {
            self.apply_event(decode_event(stored_event)?)
        } else {
            Ok(())
        }
    }

    /// Returns the stage and kind, or `None` if the `seq` or `alert_id` column does not match the body.
    /// Scans only the prefix, because deserialising every event is much slower.
    fn parse_event_header<'e>(&mut self, stored_event: &StoredEvent<'e>) -> Option<(Stage, &'e str)> {
        let slice_after = |bytes: &'e [u8], marker: &[u8]| {
            memchr::memmem::find(bytes, marker).map(|offset| &bytes[offset + marker.len()..])
        };
        let read_until_quote = |bytes: &'e [u8]| std::str::from_utf8(&bytes[..memchr::memchr(b'"', bytes)?]).ok();
        self.prefix_buffer.clear();
        let format_version = if is_format_1(stored_event.body) { 1 } else { FORMAT_VERSION };
        serde_json::to_writer(&mut self.prefix_buffer, &(format_version, stored_event.seq)).ok()?;
        self.prefix_buffer.pop();
        let bytes_from_time = stored_event.body.strip_prefix(&self.prefix_buffer[..])?.strip_prefix(b",\"")?;
        self.prefix_buffer.clear();
        serde_json::to_writer(&mut self.prefix_buffer, &stored_event.alert_id).ok()?;
        let bytes_from_stage = bytes_from_time
            .get(read_until_quote(bytes_from_time)?.len() + 2..)?
            .strip_prefix(&self.prefix_buffer[..])?
            .strip_prefix(b",\"")?;
        Some((
            read_until_quote(bytes_from_stage)?.parse().ok()?,
            read_until_quote(slice_after(bytes_from_stage, b",{\"")?)?,
        ))
    }

    fn apply_event(&mut self, event: Event) -> Result<()> {
        let Event { seq, at, alert_id, actor, payload, .. } = event;
        match (payload, alert_id, actor) {
            (EventPayload::Decision(decision_payload), Some(alert_id), Actor::User(actor)) => {
                for issued_action in &decision_payload.actions {
                    let build_logged_action = || LoggedAction {
                        action_request: issued_action.action_request.clone(),
                        decision_id: seq,
                        alert_id: alert_id.clone(),
                        state: None,
                    };
                    self.actions.entry(issued_action.id.clone()).or_insert_with(build_logged_action);
                }
                let stored_decision = self.read_next_stored_decision(seq)?;
                ensure!(
                    stored_decision == Some(Decision { id: seq, alert_id, at, actor, payload: decision_payload }),
                    "the decision of event {seq} was changed or removed"
                );
                self.summary.decision_count += 1;
            }
            (EventPayload::Decision(_), ..) => bail!("event {seq} is a decision without a human actor or an alert id"),
            (EventPayload::ActionState { id, state, .. }, ..) => {
                let action = self.actions.get_mut(&id);
                let action =
                    action.with_context(|| format!("event {seq} refers to action {id}, which no decision issued"))?;
                ensure!(
                    action.state.is_none_or(ActionState::is_outstanding),
                    "event {seq} changes action {id}, which is already in a terminal state"
                );
                action.state = Some(state);
            }
            (EventPayload::ListEntryAdded(entry), ..) => {
                _ = self.list_entries.insert((entry.entity.clone(), entry.list), entry)
            }
            (EventPayload::ListEntryRemoved(entry), ..) => _ = self.list_entries.remove(&(entry.entity, entry.list)),
            (EventPayload::LegalHoldPlaced { customer_id, .. }, ..) => _ = self.legal_holds.insert(customer_id, seq),
            (EventPayload::LegalHoldReleased { customer_id }, ..) => _ = self.legal_holds.remove(&customer_id),
            (EventPayload::PolicyAdopted { policy, .. }, ..) => self.adopted_policy_hash = Some(policy),
            _ => {}
        }
        Ok(())
    }

    /// Must be called with increasing `id` values.
    fn read_next_stored_decision(&mut self, id: DecisionId) -> Result<Option<Decision>> {
        loop {
            if self.prefetched_decisions.is_empty() {
                self.prefetched_decisions = self.db.decisions().list_decisions_from(id)?;
            }
            match self.prefetched_decisions.pop() {
                // Skip decisions without an event; the count check in `verify_tables` reports them.
                Some((unlogged_id, _)) if unlogged_id < id => {}
                next => return Ok(next.and_then(|(_, decision)| decision)),
            }
        }
    }

    fn verify_lists(&mut self) -> Result<()> {
        self.db.lists().for_each_keyed_entry(|key, entry| {
            let is_logged = self.list_entries.remove(&key).as_ref() == Some(&entry);
            ensure!(
                is_logged,
                "the {} list has an entry for {} that the log does not have",
                key.1,
                key.0.format_description()
            );
            Ok(())
        })?;
        match self.list_entries.values().min_by_key(|entry| entry.added_at) {
            Some(entry) => {
                bail!("{} was removed from the {} list without an event", entry.to_named_entity(), entry.list)
            }
            None => Ok(()),
        }
    }

    fn verify_tables(mut self) -> Result<VerificationSummary> {
        let db = self.db;
        db.decisions().for_each_decided_alert(Time::EPOCH, |decisions, row| {
            let Some(last_decision) = decisions.last() else { return Ok(()) };
            ensure!(
                last_decision.id <= self.summary.head.seq,
                "event {} is missing: decision {} has no event",
                self.summary.head.seq + 1,
                last_decision.id
            );
            let is_consistent = row.is_some_and(|row| {
                row.last_decision == Some(last_decision.id)
                    && row.is_closed() == find_closing_decision(decisions).is_some()
            });
            ensure!(
                is_consistent,
                "the state of {} disagrees with its last decision, event {}",
                last_decision.alert_id,
                last_decision.id
            );
            Ok(())
        })?;
        ensure!(
            db.decisions().count_decisions()? == self.summary.decision_count,
            "there is a decision that the log does not have"
        );
        if let Some(alert_id) = db.decisions().find_closed_alert_without_decision()? {
            bail!("{alert_id} is marked as decided, but the log has no decision on it");
        }
        db.actions().for_each_action(|action| {
            let logged_action = self
                .actions
                .remove(&action.id)
                .with_context(|| format!("no decision in the log issued the action {}", action.id))?;
            let is_equal =
                (logged_action.action_request, logged_action.decision_id, logged_action.alert_id, logged_action.state)
                    == (action.action_request, action.decision_id, action.alert_id, Some(action.state));
            ensure!(
                is_equal,
                "the action {} disagrees with the log; see event {}",
                action.id,
                logged_action.decision_id
            );
            self.summary.action_count += 1;
            Ok(())
        })?;
        if let Some((id, logged_action)) =
            self.actions.iter().min_by_key(|(_, logged_action)| logged_action.decision_id)
        {
            bail!("the action {id} of event {} was removed", logged_action.decision_id);
        }
        if let Some(id) = db.actions().find_inconsistent_action()? {
            bail!("the action {id} is indexed with a state that does not match the log");
        }
        self.verify_lists()?;
        ensure!(db.legal_holds().list_holds()?.0 == self.legal_holds, "the legal holds are not those that the log has");
        let is_policy_consistent = self.adopted_policy_hash.map_or_else(
            || db.policies().get_current_version().map(|version| version == 1),
            |policy| db.policies().get_current_hash().map(|current_hash| current_hash == policy),
        )?;
        ensure!(is_policy_consistent, "the policy in force is not the one that the log last adopted");
        Ok(self.summary)
    }
}
