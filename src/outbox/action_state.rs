//! Changes the state of an action, together with its audit event.

use crate::audit::{self, Checkpoint};
use crate::domain::card::Tokeniser;
use crate::domain::decision::{Action, ActionState};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::ActionId;
use crate::domain::time::Time;
use crate::storage::{Setting, Storage, WriteTransaction};
use anyhow::{Context, Result, ensure};

/// Stores the action's new state with its audit event.
pub fn set_action_state(
    tx: &WriteTransaction,
    action: &mut Action,
    state: ActionState,
    remark: Option<String>,
    actor: &Actor,
    now: Time,
) -> Result<()> {
    (action.state, action.remark) = (state, remark.clone());
    if matches!(state, ActionState::Recorded | ActionState::Queued) || !state.is_outstanding() {
        action.due_at = (state == ActionState::Queued).then_some(Time::EPOCH);
    }
    tx.actions_mut().update_action(action)?;
    let event_payload =
        EventPayload::ActionState { id: action.id.clone(), action: action.action_request.action, state, remark };
    audit::record_event(tx, now, Some(&action.alert_id), Stage::Action, actor, &event_payload).map(drop)
}

/// Suspends delivery of `action` until a user confirms it again. Preserves a failed or unknown result of earlier
/// attempts.
pub(super) fn suspend_delivery(tx: &WriteTransaction, action: &mut Action, reason: &str, now: Time) -> Result<()> {
    let state = match action.state {
        ActionState::Sending | ActionState::Unknown => ActionState::Unknown,
        ActionState::Failed => ActionState::Failed,
        _ => ActionState::Recorded,
    };
    action.due_at = None;
    set_action_state(tx, action, state, Some(reason.to_owned()), &Actor::Code, now)
}

/// Runs `operation` in a write transaction that may change actions. If the database was restored or moved, all
/// scheduled actions are first suspended, since the original database may have sent them.
pub fn run_action_transaction<T>(
    storage: &Storage,
    operation: impl FnOnce(&WriteTransaction) -> Result<T>,
) -> Result<T> {
    let suspension_reason = if storage.is_on_server() {
        "this desk is a copy, or its server has recovered from a crash"
    } else {
        "this desk is a copy"
    };
    let (result, audit_head) = storage.write(|tx| {
        let (instance_id, mut is_rolled_back) = (tx.get_instance_id()?, false);
        for high_water_mark in storage
            .read_high_water_marks()
            .iter()
            .filter_map(|high_water_mark| high_water_mark.parse::<Checkpoint>().ok())
        {
            is_rolled_back |= Checkpoint::load_at(tx, high_water_mark.seq)? != high_water_mark;
        }
        let stored_instance_id = tx.settings().get_setting(Setting::InstanceId)?;
        if is_rolled_back || stored_instance_id.as_ref().is_some_and(|stored_id| *stored_id != instance_id) {
            for mut action in
                tx.actions().list_outstanding_actions()?.into_iter().filter(|action| action.due_at.is_some())
            {
                suspend_delivery(tx, &mut action, suspension_reason, tx.now())?;
            }
        }
        if stored_instance_id.as_ref() != Some(&instance_id) {
            tx.settings_mut().set_setting(Setting::InstanceId, &instance_id)?;
        }
        Ok((operation(tx)?, Checkpoint::load_head(tx)?))
    })?;
    storage.write_high_water_mark(&audit_head.to_string());
    Ok(result)
}

/// If the action was approved by two accounts, two must also mark it as done: the first call leaves it outstanding.
pub fn mark_done_manually(storage: &Storage, tokeniser: &Tokeniser, id: &ActionId, reference: &str) -> Result<Action> {
    let (current_user, reference) = (storage.get_current_user()?, tokeniser.scrub_text(reference.trim()).into_owned());
    let actor = Actor::User(current_user.clone());
    ensure!(!reference.is_empty(), "the reference must not be empty");
    run_action_transaction(storage, |tx| {
        let (mut action, now) =
            (tx.actions().get_action(id)?.with_context(|| format!("there is no action {id}"))?, tx.now());
        ensure!(action.state.is_outstanding(), "action {id} is already {}", action.state.get_display_text());
        ensure!(!action.is_being_sent(now), "action {id} is being sent; try again in a moment");
        let first_user = tx.actions().get_done_by(id)?;
        ensure!(
            first_user.as_ref() != Some(&current_user),
            "you have marked it as done; another account must do the same"
        );
        if first_user.is_none() && tx.actions().has_second_approval(&action)? {
            action.remark =
                Some(format!("{current_user} marked it as done ({reference}); another account must do the same"));
            tx.actions_mut().set_done_by(id, &current_user)?;
            tx.actions_mut().update_action(&action)?;
            let event_payload =
                EventPayload::ActionDoneProposed { id: id.clone(), action: action.action_request.action, reference };
            audit::record_event(tx, now, Some(&action.alert_id), Stage::Action, &actor, &event_payload)?;
        } else {
            set_action_state(tx, &mut action, ActionState::DoneManually, Some(reference), &actor, now)?;
        }
        tx.settings_mut().record_key_fingerprint(tokeniser).map(|()| action)
    })
}
