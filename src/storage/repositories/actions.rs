//! The actions that decisions issue, and their delivery state.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;

use super::macros::declare_repository;
use crate::domain::decision::{Action, ActionKind, ActionRequest, ActionState, ActionUse, Decision};
use crate::domain::evidence::CaseFile;
use crate::domain::ids::{ActionId, UserName};
use crate::domain::text::join;
use crate::domain::time::Time;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, params};

const SELECT_ACTIONS: &str =
    "SELECT id, alert_id, decision, body, state, remark, attempts, confirmed_at, due_at FROM action";
/// The prefix matches the partial indexes' predicate. Audit verification covers only `state`, so the other columns
/// alone must not make an action due.
const PENDING_CONDITION: &str =
    "outstanding = 1 AND due_at IS NOT NULL AND state IN ('queued', 'sending', 'failed', 'unknown')";

define_lookup!(
    ACTIONS_BY_TARGET,
    "id, alert_id, decision, body, state, remark, attempts, confirmed_at, due_at",
    "action",
    "target",
    "AND state <> 'cancelled' ORDER BY decision"
);

declare_repository!(ActionRepository, actions, ActionRepositoryMut, actions_mut);

fn read_action(row: &mut Row) -> Result<Action> {
    let mut action = Action {
        id: row.take()?,
        alert_id: row.take()?,
        decision_id: row.take()?,
        action_request: row.take_json()?,
        state: row.take()?,
        remark: row.take()?,
        attempt_count: row.take()?,
        confirmed_at: row.take()?,
        due_at: row.take()?,
    };
    // Audit verification covers only `state`, so `due_at` alone must not make an action due.
    action.due_at.take_if(|_| action.state == ActionState::Recorded || !action.state.is_outstanding());
    Ok(action)
}

/// Yields the ids of the customer, the counterparty and the card of `case`.
pub(super) fn iter_action_targets(case: &CaseFile) -> impl Iterator<Item = &str> {
    let counterparty = case.details.payee_id.as_deref().or(case.details.payee.as_deref());
    [Some(case.customer_id.as_str()), counterparty, case.details.card_id.as_ref().map(|card| card.as_str())]
        .into_iter()
        .flatten()
}

fn read_action_use(row: &mut Row) -> Result<ActionUse> {
    Ok(ActionUse {
        action_id: row.take()?,
        action_request: row.take_json()?,
        decision_id: row.take()?,
        alert_id: row.take()?,
    })
}

impl ActionRepository<'_> {
    pub fn get_action(&self, id: &ActionId) -> Result<Option<Action>> {
        self.db.query_first(&format!("{SELECT_ACTIONS} WHERE id = ?1"), params![id], read_action)
    }

    /// Visits actions in approval order.
    pub fn for_each_action(&self, mut visit: impl FnMut(Action) -> Result<()>) -> Result<()> {
        self.db.for_each_row(&format!("{SELECT_ACTIONS} ORDER BY decision, lane"), &[], |row| visit(read_action(row)?))
    }

    pub fn list_outstanding_actions(&self) -> Result<Vec<Action>> {
        self.db.query_all(&format!("{SELECT_ACTIONS} WHERE outstanding = 1 ORDER BY decision, lane"), &[], read_action)
    }

    pub fn count_outstanding_actions(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM action WHERE outstanding = 1", &[])
    }

    /// Returns an action whose `outstanding` column disagrees with its `state`.
    pub fn find_inconsistent_action(&self) -> Result<Option<ActionId>> {
        let outstanding_states =
            ActionState::ALL.iter().filter(|state| state.is_outstanding()).map(|state| format!("'{state}'"));
        let sql = format!(
            "SELECT id FROM action WHERE (outstanding = 1) <> (state IN ({})) LIMIT 1",
            join(outstanding_states, ",")
        );
        self.db.query_value(&sql, &[])
    }

    /// Returns all actions on the same card, payment or account as `action_request`, in approval order.
    pub fn list_actions_on_target(&self, action_request: &ActionRequest) -> Result<Vec<Action>> {
        self.db.query_all(
            &format!("{SELECT_ACTIONS} WHERE lane = ?1 ORDER BY decision"),
            params![action_request.get_ordering_key()],
            read_action,
        )
    }

    /// Returns the actions that `decisions` issued, and all uses of uncancelled actions on the same targets.
    pub fn list_actions_and_uses<'d>(
        &self,
        decisions: impl Iterator<Item = &'d Decision>,
    ) -> Result<(Vec<Action>, Vec<ActionUse>)> {
        let (mut actions, mut uses) = (Vec::new(), Vec::new());
        let (mut visited_ids, mut visited_keys) = (HashSet::new(), HashSet::new());
        for issued in
            decisions.flat_map(|decision| &decision.payload.actions).filter(|issued| visited_ids.insert(&issued.id))
        {
            let ordering_key = issued.action_request.get_ordering_key();
            if visited_keys.insert(ordering_key.clone()) {
                let sql = "SELECT action.id, body, decision.id, decision.alert_id FROM action
                    JOIN action_use ON action_id = action.id JOIN decision ON decision.id = action_use.decision
                    WHERE lane = ?1 AND state <> 'cancelled' ORDER BY decision.id DESC";
                uses.extend(self.db.query_all(sql, params![ordering_key], read_action_use)?);
            }
            actions.extend(self.get_action(&issued.id)?);
        }
        Ok((actions, uses))
    }

    /// Returns the unreversed restrictions on the customer and counterparty of `case`, and the unreversed blocks on its
    /// card and its payee.
    pub fn list_active_actions(&self, case: &CaseFile) -> Result<Vec<Action>> {
        let card = case.details.card_id.as_ref();
        let counterparty = case.details.payee_id.as_ref().or(case.details.payee.as_ref());
        let mut actions = Vec::new();
        for target in iter_action_targets(case) {
            actions.extend(self.db.look_up_all(&ACTIONS_BY_TARGET, target, read_action)?);
        }
        actions.sort_by_key(|action| action.decision_id);
        let latest_by_ordering_key: BTreeMap<String, Action> =
            actions.into_iter().map(|action| (action.action_request.get_ordering_key(), action)).collect();
        let is_applicable = |Action { action_request, .. }: &Action| {
            let is_same_customer = action_request.customer_id == case.customer_id;
            match action_request.action {
                ActionKind::RestrictAccount => {
                    is_same_customer || counterparty.is_some_and(|id| id == action_request.get_target_id())
                }
                ActionKind::BlockPayee => counterparty.is_some_and(|id| id == action_request.get_target_id()),
                ActionKind::BlockCard => {
                    action_request.card_id.as_ref() == card
                        && card.is_some_and(|card| is_same_customer || !card.is_masked())
                }
                _ => false,
            }
        };
        Ok(latest_by_ordering_key.into_values().filter(is_applicable).collect())
    }

    /// True if an action of the protective `kind` on `target` is neither cancelled nor reversed.
    pub fn is_in_force(&self, kind: ActionKind, target: &str) -> Result<bool> {
        let kinds =
            self.db.look_up_all(&ACTIONS_BY_TARGET, target, |row| Ok(read_action(row)?.action_request.action))?;
        Ok(kinds.into_iter().rfind(|other| other.to_protective() == kind) == Some(kind))
    }

    /// Returns the pending action with the earliest `due_at`, among those with no earlier pending action on their
    /// target.
    pub fn get_next_pending_action(&self) -> Result<Option<Action>> {
        let sql = format!(
            "{SELECT_ACTIONS} WHERE {PENDING_CONDITION} AND NOT EXISTS (
               SELECT 1 FROM (SELECT id AS earlier_id, decision AS earlier_decision, lane AS earlier_lane FROM action
                 WHERE {PENDING_CONDITION}) earlier
               WHERE earlier_lane = action.lane AND (earlier_decision, earlier_id) < (action.decision, action.id)
             ) ORDER BY due_at, decision LIMIT 1"
        );
        self.db.query_first(&sql, &[], read_action)
    }

    /// Returns the pending actions that were last confirmed before `from` or after `to`.
    pub fn list_pending_actions_outside(&self, from: Time, to: Time) -> Result<Vec<Action>> {
        let build_select =
            |condition: &str| format!("{SELECT_ACTIONS} WHERE {PENDING_CONDITION} AND confirmed_at {condition}");
        self.db.query_all(
            &format!("{} UNION ALL {}", build_select("< ?1"), build_select("> ?2")),
            params![from, to],
            read_action,
        )
    }

    /// True if a decision that uses `action` was approved by two accounts.
    pub fn has_second_approval(&self, action: &Action) -> Result<bool> {
        let mut decision_ids =
            self.db.query_column("SELECT decision FROM action_use WHERE action_id = ?1", params![action.id])?;
        decision_ids.push(action.decision_id);
        let decisions = decision_ids
            .into_iter()
            .map(|id| self.db.decisions().get_decision(id))
            .collect::<Result<Vec<Option<Decision>>>>()?;
        Ok(decisions.iter().flatten().any(|decision| decision.payload.first_approval_id.is_some()))
    }

    /// Returns the first of the two accounts that must mark `action` as completed manually.
    pub fn get_done_by(&self, action: &ActionId) -> Result<Option<UserName>> {
        self.db.query_value("SELECT done_by FROM action WHERE id = ?1", params![action])
    }
}

impl ActionRepositoryMut<'_> {
    pub fn create_action(&self, action: &Action) -> Result<()> {
        let Action { id, alert_id, decision_id, action_request, state, remark, attempt_count, confirmed_at, due_at } =
            action;
        let (ordering_key, body) = (action_request.get_ordering_key(), serde_json::to_string(action_request)?);
        self.tx.execute(
            "INSERT INTO action VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, NULL)",
            params![
                id,
                alert_id,
                decision_id,
                ordering_key,
                body,
                state,
                state.is_outstanding(),
                remark,
                attempt_count,
                confirmed_at,
                due_at,
                action_request.get_target_id()
            ],
        )
    }

    /// Updates the delivery state of `action`. Its request is immutable.
    pub fn update_action(&self, action: &Action) -> Result<()> {
        let Action { id, state, remark, attempt_count, confirmed_at, due_at, .. } = action;
        self.tx.execute(
            "UPDATE action SET state = ?2, outstanding = ?3, remark = ?4, attempts = ?5, confirmed_at = ?6,
             due_at = ?7 WHERE id = ?1",
            params![id, state, state.is_outstanding(), remark, attempt_count, confirmed_at, due_at],
        )
    }

    pub fn delete_action_uses(&self, decision: &Decision) -> Result<()> {
        let sql = "DELETE FROM action_use WHERE action_id = ?1 AND decision = ?2";
        decision.payload.actions.iter().try_for_each(|issued| self.tx.execute(sql, params![issued.id, decision.id]))
    }

    pub fn set_done_by(&self, action: &ActionId, account: &UserName) -> Result<()> {
        self.tx.execute("UPDATE action SET done_by = ?2 WHERE id = ?1", params![action, account])
    }
}
