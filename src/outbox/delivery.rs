//! Selects and leases the next due action, sends it and records the result of each attempt.

use anyhow::{Context, Result};
use serde_json::json;

use super::action_state::{run_action_transaction, set_action_state, suspend_delivery};
use super::attempt::{DeliveryOutcome, LEASE_MARGIN, compute_backoff, list_approvers};
use super::connector::{AttemptResult, Connector};
use super::decision_feed::deliver_next_decision;
use crate::audit::Checkpoint;
use crate::domain::decision::{Action, ActionState};
use crate::domain::event::Actor;
use crate::domain::time::{Time, TimeDelta};
use crate::runtime;
use crate::storage::{ReadTransaction, Storage, WriteTransaction};

/// Maximum tolerated clock difference between hosts.
const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(1);

/// Returns the reason why `action` needs a new confirmation before it is sent, or `None` if it has not expired.
fn get_expiry_reason(action: &Action, connector: &Connector, now: Time) -> Option<String> {
    let is_leased = action.state == ActionState::Sending
        && action.due_at > Some(now)
        && action.confirmed_at <= now + MAX_CLOCK_SKEW;
    match now - action.confirmed_at {
        _ if action.due_at.is_none() || is_leased => None,
        age if age > connector.max_age => Some(format!("it has waited over {}", connector.max_age)),
        _ if action.confirmed_at > now + MAX_CLOCK_SKEW => {
            Some("the clock has gone back, so its age is unknown".to_owned())
        }
        _ => None,
    }
}

/// Returns the pending actions that need a new confirmation, each with its expiry reason.
fn list_expired_actions(db: &ReadTransaction, connector: &Connector, now: Time) -> Result<Vec<(String, Action)>> {
    let candidates = db.actions().list_pending_actions_outside(now - connector.max_age, now + MAX_CLOCK_SKEW)?;
    Ok(candidates
        .into_iter()
        .filter_map(|action| Some((get_expiry_reason(&action, connector, now)?, action)))
        .collect())
}

/// Builds the request body, which is byte-identical on every attempt.
fn build_request_body(db: &ReadTransaction, action: &Action) -> Result<String> {
    let decision = db
        .decisions()
        .get_decision(action.decision_id)?
        .with_context(|| format!("decision {} of action {} not found", action.decision_id, action.id))?;
    let approvers = list_approvers(db, &decision)?;
    let action_request = &action.action_request;
    let data = json!({
        "idempotency_key": action.id,
        "action": action_request.action,
        "target": action_request.get_target_id(),
        "customer_id": action_request.customer_id,
        "txn_id": action_request.txn_id,
        "card_id": action_request.card_id,
        "last_four": action_request.last_four,
        "payee": action_request.payee,
        "alert_id": action.alert_id,
        "approved_by": approvers,
        "audit_head": Checkpoint::load_at(db, decision.id)?.to_string(),
    });
    Ok(json!({"type": format!("action.{}", action_request.action), "timestamp": decision.at, "data": data}).to_string())
}

/// Sends the next action that is due or else, if the connector subscribes to them, the next decision.
pub fn deliver_next_message(storage: &Storage, connector: &Connector) -> Result<DeliveryOutcome> {
    match deliver_next_action(storage, connector)? {
        DeliveryOutcome::Idle(action_due_at) if connector.sends_decisions => {
            match deliver_next_decision(storage, connector)? {
                DeliveryOutcome::Idle(due_at) => {
                    Ok(DeliveryOutcome::Idle(due_at.into_iter().chain(action_due_at).min()))
                }
                decision_outcome => Ok(decision_outcome),
            }
        }
        action_outcome => Ok(action_outcome),
    }
}

/// Leases the next action that is due, sends it and records the result.
fn deliver_next_action(storage: &Storage, connector: &Connector) -> Result<DeliveryOutcome> {
    let check_due_actions = |db: &ReadTransaction| -> Result<Result<(), Option<Time>>> {
        let (next_due_at, now) = (db.actions().get_next_pending_action()?.and_then(|action| action.due_at), db.now());
        let has_expired_actions = !list_expired_actions(db, connector, now)?.is_empty();
        Ok(if has_expired_actions || next_due_at.is_some_and(|due_at| due_at <= now) {
            Ok(())
        } else {
            Err(next_due_at)
        })
    };
    let (mut action, body) = loop {
        if let Err(next_due_at) = storage.read(check_due_actions)? {
            return Ok(DeliveryOutcome::Idle(next_due_at));
        }
        if let Some(leased_action) = run_action_transaction(storage, |tx| lease_next_action(tx, connector))? {
            break leased_action;
        }
    };
    let attempt_result = runtime::block_on(connector.send(action.id.as_str(), &body, &storage.database().clock))?;
    run_action_transaction(storage, |tx| {
        let (now, stored_action) = (
            tx.now(),
            tx.actions().get_action(&action.id)?.with_context(|| format!("action {} not found", action.id))?,
        );
        // Another sender may have taken over an expired lease. Then record only a successful delivery of an action that
        // is still outstanding.
        if (stored_action.state, stored_action.attempt_count) != (ActionState::Sending, action.attempt_count)
            && (attempt_result != AttemptResult::Delivered || !stored_action.state.is_outstanding())
        {
            return Ok(DeliveryOutcome::ActionAttempted(Box::new(stored_action)));
        }
        let backoff = compute_backoff(action.attempt_count);
        let (state, remark, retry_delay) = match attempt_result {
            AttemptResult::Delivered => (ActionState::Delivered, None, None),
            AttemptResult::Retry { error_message, retry_after } => (
                ActionState::Failed,
                Some(format!("{error_message}; will retry")),
                Some(retry_after.unwrap_or_default().max(backoff)),
            ),
            AttemptResult::Unknown(error_message) => {
                (ActionState::Unknown, Some(format!("{error_message}; will retry")), Some(backoff))
            }
            AttemptResult::Rejected(error_message) => (ActionState::Failed, Some(error_message), None),
        };
        tracing::info!(?state, attempt_count = action.attempt_count, "delivery attempted");
        action.due_at = retry_delay.map(|retry_delay| now + retry_delay);
        set_action_state(tx, &mut action, state, remark, &Actor::Code, now)?;
        Ok(DeliveryOutcome::ActionAttempted(Box::new(action)))
    })
}

fn lease_next_action(tx: &WriteTransaction, connector: &Connector) -> Result<Option<(Action, String)>> {
    let now = tx.now();
    for (expiry_reason, mut action) in list_expired_actions(tx, connector, now)? {
        suspend_delivery(tx, &mut action, &expiry_reason, now)?;
    }
    let Some(mut action) = tx.actions().get_next_pending_action()?.filter(|action| action.due_at <= Some(now)) else {
        return Ok(None);
    };
    // Cancel older suspended or rejected actions on the same target: sent later, they would undo this action.
    let is_superseded =
        |prior_action: &Action| prior_action.decision_id < action.decision_id && prior_action.needs_confirmation();
    for mut prior_action in
        tx.actions().list_actions_on_target(&action.action_request)?.into_iter().filter(is_superseded)
    {
        let remark = format!(
            "superseded by {}; it stood as {}",
            action.action_request.action.format_name(),
            prior_action.state.get_display_text()
        );
        set_action_state(tx, &mut prior_action, ActionState::Cancelled, Some(remark), &Actor::Code, now)?;
    }
    if action.state == ActionState::Sending {
        set_action_state(
            tx,
            &mut action,
            ActionState::Unknown,
            Some("its sender stopped".to_owned()),
            &Actor::Code,
            now,
        )?;
    }
    action.attempt_count += 1;
    action.due_at = Some(now + connector.timeout + LEASE_MARGIN);
    set_action_state(tx, &mut action, ActionState::Sending, None, &Actor::Code, now)?;
    build_request_body(tx, &action).map(|body| Some((action, body)))
}
