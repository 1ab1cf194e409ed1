//! Delivers decisions to a connector that subscribes to them: in order, one at a time, at least once.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attempt::{DeliveryOutcome, LEASE_MARGIN, compute_backoff, list_approvers};
use super::connector::{AttemptResult, Connector};
use crate::audit::{self, Checkpoint};
use crate::domain::decision::{Choice, Decision, DecisionId};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::text::encode_base26;
use crate::domain::time::Time;
use crate::runtime;
use crate::storage::{ReadTransaction, Setting, Storage, WriteTransaction};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct FeedState {
    /// The last decision that the connector has accepted.
    cursor: DecisionId,
    #[serde(rename = "attempts")]
    attempt_count: u32,
    /// The time of the next attempt, or the end of the sender's lease.
    due_at: Option<Time>,
}

fn load_feed_state(db: &ReadTransaction) -> Result<Option<FeedState>> {
    let state = db.settings().get_setting(Setting::DecisionFeed)?.map(|json| serde_json::from_str(&json));
    state.transpose().context("invalid JSON in the setting decision_feed")
}

fn save_feed_state(tx: &WriteTransaction, state: &FeedState) -> Result<()> {
    tx.settings_mut().set_setting(Setting::DecisionFeed, &serde_json::to_string(state)?)
}

/// Initialises the cursor at the audit head, unless it already exists. Earlier decisions are never sent.
pub fn start_decision_feed(storage: &Storage, connector: &Connector) -> Result<()> {
    if !connector.sends_decisions || storage.read(load_feed_state)?.is_some() {
        return Ok(());
    }
    storage.write(|tx| match load_feed_state(tx)? {
        Some(_) => Ok(()),
        None => {
            save_feed_state(tx, &FeedState { cursor: Checkpoint::load_head(tx)?.seq, attempt_count: 0, due_at: None })
        }
    })
}

/// Returns `None` for a decision without effect: a first approval, or a decline that leaves the alert open.
fn get_event_type(Decision { payload, .. }: &Decision) -> Option<&'static str> {
    match (payload.verdict, payload.choice) {
        _ if payload.pending_actions.is_some() => None,
        (Some(verdict), _) => Some(verdict.name()),
        (None, Choice::Undo) => Some("undone"),
        (None, _) => None,
    }
}

fn find_next_decision(db: &ReadTransaction) -> Result<Option<(FeedState, Decision)>> {
    let Some(state) = load_feed_state(db)? else { return Ok(None) };
    let mut cursor = state.cursor;
    while let Some(decision) = db.decisions().list_decisions_after(cursor, 1)?.pop() {
        if get_event_type(&decision).is_some() {
            return Ok(Some((state, decision)));
        }
        cursor = decision.id;
    }
    Ok(None)
}

pub fn has_unsent_decisions(db: &ReadTransaction) -> Result<bool> {
    Ok(find_next_decision(db)?.is_some())
}

/// Returns the idempotency key and the data that other systems get about `decision`. Neither ever changes.
fn describe_decision(db: &ReadTransaction, decision: &Decision) -> Result<(String, Value)> {
    let (decision_payload, checkpoint) = (&decision.payload, Checkpoint::load_at(db, decision.id)?);
    let case = db
        .revisions()
        .get_revision(&decision.alert_id, decision_payload.revision)?
        .with_context(|| format!("revision {} of alert {} not found", decision_payload.revision, decision.alert_id))?
        .evidence
        .case;
    let idempotency_key = format!("dec_{}", encode_base26(&checkpoint.hash[..24]));
    let actions: Vec<_> = decision_payload
        .actions
        .iter()
        .map(|issued_action| json!({"id": issued_action.id, "action": issued_action.action_request.action}))
        .collect();
    let data = json!({
        "idempotency_key": idempotency_key,
        "decision": decision.id,
        "verdict": decision_payload.verdict,
        "undoes": decision_payload.undone_decision_id,
        "alert_id": decision.alert_id,
        "customer_id": case.customer_id,
        "txn_id": case.txn_id.filter(|_| !case.has_customer_mismatch),
        "actions": actions,
        "approved_by": list_approvers(db, decision)?,
        "audit_head": checkpoint.to_string(),
    });
    Ok((idempotency_key, data))
}

/// Returns up to `limit` of all decisions after `cursor`, including those without effect. Decisions commit in the order
/// of their ids, so a reader that resumes from the last id skips none.
pub fn list_decision_objects(
    db: &ReadTransaction,
    cursor: DecisionId,
    limit: usize,
) -> Result<Vec<(DecisionId, Value)>> {
    let build_object = |decision: Decision| {
        let (_, mut object) = describe_decision(db, &decision)?;
        let fallback_type = if decision.payload.pending_actions.is_some() { "first_approval" } else { "declined" };
        object["type"] = json!(get_event_type(&decision).unwrap_or(fallback_type));
        (object["id"], object["at"], object["actor"]) = (json!(decision.id), json!(decision.at), json!(decision.actor));
        object["choice"] = json!(decision.payload.choice);
        Ok((decision.id, object))
    };
    db.decisions().list_decisions_after(cursor, limit)?.into_iter().map(build_object).collect()
}

/// Returns the idempotency key and the request body.
fn build_request(db: &ReadTransaction, decision: &Decision) -> Result<(String, String)> {
    let (idempotency_key, data) = describe_decision(db, decision)?;
    let event_type = format!("decision.{}", get_event_type(decision).unwrap_or_default());
    Ok((idempotency_key, json!({"type": event_type, "timestamp": decision.at, "data": data}).to_string()))
}

pub(super) fn deliver_next_decision(storage: &Storage, connector: &Connector) -> Result<DeliveryOutcome> {
    let is_due = |state: &FeedState| state.due_at <= Some(storage.now());
    let (observed_state, decision) = match storage.read(find_next_decision)? {
        Some((state, decision)) if is_due(&state) => (state, decision),
        pending_decision => return Ok(DeliveryOutcome::Idle(pending_decision.and_then(|(state, _)| state.due_at))),
    };
    let lease_expires_at = storage.now() + connector.timeout + LEASE_MARGIN;
    let leased_state =
        FeedState { attempt_count: observed_state.attempt_count + 1, due_at: Some(lease_expires_at), ..observed_state };
    let acquire_lease = |tx: &WriteTransaction| match load_feed_state(tx)? {
        Some(state) if state == observed_state => {
            save_feed_state(tx, &leased_state).and(build_request(tx, &decision)).map(Some)
        }
        _ => Ok(None),
    };
    let Some((idempotency_key, body)) = storage.write(acquire_lease)? else {
        return Ok(DeliveryOutcome::Idle(Some(lease_expires_at)));
    };
    // A later decision may undo this one, so a rejected decision is retried rather than skipped.
    let (error, retry_after) =
        match runtime::block_on(connector.send(&idempotency_key, &body, &storage.database().clock))? {
            AttemptResult::Delivered => (None, None),
            AttemptResult::Retry { error_message, retry_after } => (Some(error_message), retry_after),
            AttemptResult::Rejected(error_message) | AttemptResult::Unknown(error_message) => {
                (Some(error_message), None)
            }
        };
    storage.write(|tx| {
        let now = tx.now();
        if load_feed_state(tx)?.as_ref() != Some(&leased_state) {
            return Ok(());
        }
        if error.is_some() {
            let delay = retry_after.unwrap_or_default().max(compute_backoff(leased_state.attempt_count));
            return save_feed_state(tx, &FeedState { due_at: Some(now + delay), ..leased_state });
        }
        let event_payload = EventPayload::DecisionSent { decision: decision.id };
        audit::record_event(tx, now, Some(&decision.alert_id), Stage::Action, &Actor::Code, &event_payload)?;
        save_feed_state(tx, &FeedState { cursor: decision.id, attempt_count: 0, due_at: None })
    })?;
    Ok(DeliveryOutcome::DecisionAttempted { decision: Box::new(decision), error })
}
