//! Stored policies, and which of them is active.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::macros::declare_repository;
use super::settings::Setting;
use crate::domain::ids::PolicyHash;
use crate::domain::money::{Amount, Currency, Money};
use crate::policy::{Policy, Rules};
use crate::storage::sql::params;

const MAX_CACHED_POLICIES: usize = 32;

declare_repository!(PolicyRepository, policies, PolicyRepositoryMut, policies_mut);

impl PolicyRepository<'_> {
    pub fn get_current_version(&self) -> Result<u32> {
        Ok(self.db.settings().get_parsed_setting(Setting::PolicyVersion)?.unwrap_or(1))
    }

    pub fn get_current_hash(&self) -> Result<PolicyHash> {
        self.db.settings().get_setting(Setting::Policy)?.map(PolicyHash::new).context("the desk has no policy yet")
    }

    pub fn get_policy(&self, hash: &PolicyHash) -> Result<Arc<Policy>> {
        if let Some(policy) = self.db.policy_cache.borrow().iter().find(|policy| policy.hash == *hash) {
            return Ok(Arc::clone(policy));
        }
        let text: Option<String> = self.db.query_value("SELECT text FROM policy WHERE hash = ?1", params![hash])?;
        let policy = Policy::parse(&text.with_context(|| format!("the policy {} is missing", hash.as_short_str()))?);
        let policy = (policy.ok().filter(|policy| policy.hash == *hash))
            .ok_or_else(|| anyhow!("the stored policy {} has been altered", hash.as_short_str()))?;
        let mut cache = self.db.policy_cache.borrow_mut();
        cache.truncate(MAX_CACHED_POLICIES - 1);
        Ok(Arc::clone(cache.insert_mut(0, Arc::new(policy))))
    }

    pub fn get_current(&self) -> Result<Arc<Policy>> {
        self.get_policy(&self.get_current_hash()?)
    }
}

/// Serialises the four-eyes actions and the limit in each currency that has a rate. Limits are rounded up, so that the
/// server's check is never stricter than the client's.
fn serialise_four_eyes_rule(rules: &Rules) -> String {
    let limits = rules.four_eyes.above.map(|threshold| {
        let compute_limit = |currency: &Currency| {
            let limit = rules.rates.convert(Money::new(threshold.amount, Some(threshold.currency)), Some(*currency))?;
            Some((*currency, Amount::from_f64_rounded(limit).units() + 1))
        };
        rules.rates.0.keys().chain([&threshold.currency]).filter_map(compute_limit).collect::<BTreeMap<_, _>>()
    });
    serde_json::json!({"actions": rules.four_eyes.actions, "limits": limits}).to_string()
}

impl PolicyRepositoryMut<'_> {
    pub fn insert_policy(&self, policy: &Policy) -> Result<()> {
        self.tx.execute("INSERT INTO policy VALUES (?1, ?2) ON CONFLICT DO NOTHING", params![policy.hash, policy.text])
    }

    /// Returns the policy's version.
    pub fn activate_policy(&self, policy: &Policy) -> Result<u32> {
        let version = self.tx.policies().get_current_version()? + 1;
        self.insert_policy(policy)?;
        self.tx.settings_mut().set_setting(Setting::Policy, policy.hash.as_str())?;
        self.tx.settings_mut().set_setting(Setting::PolicyVersion, &version.to_string())?;
        self.tx.settings_mut().set_setting(Setting::ProposedPolicy, "")?;
        self.tx.settings_mut().set_setting(Setting::FourEyes, &serialise_four_eyes_rule(&policy.rules))?;
        self.tx.jobs_mut().enqueue_full_rescore()?;
        Ok(version)
    }

    pub(in crate::storage) fn initialise_default_policy(&self) -> Result<()> {
        if self.tx.settings().get_setting(Setting::Policy)?.is_some() {
            return Ok(());
        }
        let policy = Policy::parse_default().map_err(|error| anyhow!("cannot parse the default policy: {error}"))?;
        self.insert_policy(&policy)?;
        self.tx.settings_mut().set_setting(Setting::BuiltinPolicy, policy.hash.as_str())?;
        self.tx.settings_mut().set_setting(Setting::Policy, policy.hash.as_str())
    }
}
