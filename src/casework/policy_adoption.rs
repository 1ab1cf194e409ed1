//! Policy adoption and updates of the built-in policy.

use anyhow::{Result, anyhow, bail};

use crate::audit;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::policy::{DEFAULT_POLICY, FORMER_DEFAULT_POLICY_HASHES, Policy};
use crate::storage::{ReadTransaction, Setting, Storage};

#[derive(Debug, PartialEq)]
pub enum AdoptionOutcome {
    AlreadyActive,
    /// The policy weakens the four-eyes rule, so another account must adopt the same file.
    AwaitingSecondApproval,
    Adopted {
        version: u32,
    },
}

pub fn adopt_policy(storage: &Storage, policy: &Policy) -> Result<AdoptionOutcome> {
    let current_user = storage.get_current_user()?;
    storage.write(|tx| {
        let record_event = |payload| {
            audit::record_event(tx, tx.now(), None, Stage::Casework, &Actor::User(current_user.clone()), &payload)
        };
        let current_policy = tx.policies().get_current()?;
        if current_policy.hash == policy.hash {
            return Ok(AdoptionOutcome::AlreadyActive);
        }
        if current_policy.rules.is_weakened_by(&policy.rules) {
            let stored_proposal = tx.settings().get_setting(Setting::ProposedPolicy)?.unwrap_or_default();
            match stored_proposal.strip_prefix(policy.hash.as_str()).map(str::trim_start) {
                Some(proposer) if proposer == current_user.as_str() => {
                    bail!("you proposed this policy; it weakens the four-eyes rule, so another account must adopt it")
                }
                Some(_) => {}
                None => {
                    tx.policies_mut().insert_policy(policy)?;
                    tx.settings_mut()
                        .set_setting(Setting::ProposedPolicy, &format!("{} {current_user}", policy.hash))?;
                    return record_event(EventPayload::PolicyProposed { policy: policy.hash.clone() })
                        .map(|_| AdoptionOutcome::AwaitingSecondApproval);
                }
            }
        }
        let version = tx.policies_mut().activate_policy(policy)?;
        tx.settings_mut().set_setting(Setting::BuiltinPolicy, Policy::compute_hash(DEFAULT_POLICY).as_str())?;
        record_event(EventPayload::PolicyAdopted { policy: policy.hash.clone(), version, is_builtin_update: false })
            .map(|_| AdoptionOutcome::Adopted { version })
    })
}

/// Returns false if the active policy is an earlier release's built-in policy, unless it was re-adopted after an
/// update.
pub fn is_builtin_policy_current(db: &ReadTransaction) -> Result<bool> {
    let is_former_builtin = |hash: &str| FORMER_DEFAULT_POLICY_HASHES.contains(&hash);
    let active_hash = db.policies().get_current_hash()?;
    let last_builtin_hash = db.settings().get_setting(Setting::BuiltinPolicy)?;
    Ok(!is_former_builtin(active_hash.as_str()) || last_builtin_hash.is_some_and(|hash| hash != active_hash.as_str()))
}

/// Replaces an earlier built-in policy with this release's and records an audit event. Returns the new policy version,
/// or `None` if no update was needed.
pub fn update_builtin_policy(storage: &Storage) -> Result<Option<u32>> {
    let (actor, policy) =
        (Actor::User(storage.get_current_user()?), Policy::parse_default().map_err(|error| anyhow!(error))?);
    storage.write(|tx| {
        if is_builtin_policy_current(tx)? {
            return Ok(None);
        }
        let version = tx.policies_mut().activate_policy(&policy)?;
        tx.settings_mut().set_setting(Setting::BuiltinPolicy, policy.hash.as_str())?;
        let event = EventPayload::PolicyAdopted { policy: policy.hash.clone(), version, is_builtin_update: true };
        audit::record_event(tx, tx.now(), None, Stage::Casework, &actor, &event).map(|_| Some(version))
    })
}
