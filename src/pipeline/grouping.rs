//! Stores the suggested groups of alerts.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use anyhow::Result;

use crate::audit::Checkpoint;
use crate::domain::investigation::Membership;
use crate::features::{GroupPlan, GroupTarget, plan_groups};
use crate::storage::{ReadTransaction, Setting, Storage, WriteTransaction};

/// A group can have thousands of alerts, and a decision may have to wait for one step.
const CHANGES_PER_STEP: usize = 50;

/// Every import, score and decision has an audit event, so the groups are current while the log has not grown.
pub fn has_stale_groups(db: &ReadTransaction) -> Result<bool> {
    let cursor = db.settings().get_setting(Setting::GroupingCursor)?;
    Ok(db.queue().has_alerts()? && cursor != Some(Checkpoint::load_head(db)?.seq.to_string()))
}

/// Brings the suggestions up to date, in short transactions. It stops early once `should_continue` returns false.
pub fn update_groups(storage: &Storage, should_continue: impl Fn() -> bool) -> Result<()> {
    let plan_changes = |db: &ReadTransaction| {
        Ok((Checkpoint::load_head(db)?.seq, plan_groups(db, &db.policies().get_current()?.rules.rates, db.now())?))
    };
    let Some((seq, plans)) = storage.read(|db| has_stale_groups(db)?.then(|| plan_changes(db)).transpose())? else {
        return Ok(());
    };
    let (mut plans, mut has_backlog, mut has_conflict) = (VecDeque::from(plans), true, false);
    while has_backlog && should_continue() {
        let batch = storage.begin_batch()?;
        batch.write(|tx| {
            let started_at = Instant::now();
            while let Some(plan) = plans.pop_front() {
                match apply_step(tx, plan)? {
                    StepOutcome::Finished => {}
                    StepOutcome::Unfinished(remaining_plan) => plans.push_front(remaining_plan),
                    StepOutcome::Conflict => has_conflict = true,
                }
                if started_at.elapsed() >= batch.time_budget / 2 {
                    return Ok(());
                }
            }
            has_backlog = false;
            // After a conflict the groups stay stale, so that the next round plans them again.
            if has_conflict { Ok(()) } else { tx.settings_mut().set_setting(Setting::GroupingCursor, &seq.to_string()) }
        })?;
        batch.finish(has_backlog);
    }
    Ok(())
}

enum StepOutcome {
    Finished,
    Unfinished(GroupPlan),
    /// An analyst or another console has moved an alert since the plan was made. The rest of the plan is dropped, so
    /// that two consoles do not each build a part of one group.
    Conflict,
}

/// Applies the first `CHANGES_PER_STEP` changes of a plan.
fn apply_step(tx: &WriteTransaction, GroupPlan { mut target, mut changes }: GroupPlan) -> Result<StepOutcome> {
    let (investigations, now) = (tx.investigations_mut(), tx.now());
    let get_id = |target| if let GroupTarget::Existing(id) = target { Some(id) } else { None };
    let (mut affected_ids, mut has_conflict) = (BTreeSet::from_iter(get_id(target)), false);
    for (alert_id, stored_membership, reasons) in changes.drain(..changes.len().min(CHANGES_PER_STEP)) {
        let Some(member) = tx.investigations().get_member(&alert_id, now)?.filter(|member| !member.is_closed) else {
            continue;
        };
        has_conflict = member.membership != stored_membership;
        if has_conflict {
            break;
        }
        if target == GroupTarget::New {
            target = GroupTarget::Existing(investigations.allocate_id()?);
        }
        let investigation_id = get_id(target);
        investigations.set_membership(&alert_id, &Membership { investigation_id, reasons, is_manual: false })?;
        affected_ids.extend(investigation_id.into_iter().chain(stored_membership.investigation_id));
    }
    affected_ids.into_iter().try_for_each(|id| investigations.refresh_folding(id, now))?;
    Ok(match (has_conflict, changes.is_empty()) {
        (true, _) => StepOutcome::Conflict,
        (false, true) => StepOutcome::Finished,
        (false, false) => StepOutcome::Unfinished(GroupPlan { target, changes }),
    })
}
