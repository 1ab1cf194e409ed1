//! Computes the groups of all open alerts, and their differences from the stored ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashMap;

use super::components::Components;
use super::entity_links::link_by_entity;
use super::transfer_links::TransferLinker;
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::investigation::{InvestigationId, Membership, list_folding_changes};
use crate::domain::money::Rates;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::{OpenAlert, ReadTransaction};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GroupTarget {
    Existing(InvestigationId),
    New,
    /// The alert belongs to no group.
    Single,
}

/// The changes to one group. If there are none, only its folding is out of date.
#[derive(Debug)]
pub struct GroupPlan {
    pub target: GroupTarget,
    /// Each alert that changes, with its stored membership and its new reasons.
    pub changes: Vec<(AlertId, Membership, Vec<String>)>,
}

/// Returns the indexes of the alerts for each key, in ascending order.
fn index_by_key<'a, K: std::hash::Hash + Eq>(
    alerts: &'a [OpenAlert],
    get_key: impl Fn(&'a OpenAlert) -> Option<K>,
) -> HashMap<K, Vec<usize>> {
    let mut indexes = HashMap::<K, Vec<usize>>::default();
    for (index, key) in alerts.iter().enumerate().filter_map(|(index, alert)| Some((index, get_key(alert)?))) {
        indexes.entry(key).or_default().push(index);
    }
    indexes
}

/// Sorts by the first alert, so that the groups do not depend on the order of a hash map.
fn iter_shared<K>(indexes: &HashMap<K, Vec<usize>>) -> impl Iterator<Item = (&K, &Vec<usize>)> {
    let mut shared = Vec::from_iter(indexes.iter().filter(|(_, indexes)| indexes.len() > 1));
    shared.sort_unstable_by_key(|(_, indexes)| indexes[0]);
    shared.into_iter()
}

/// Returns each entity other than a customer with the indexes of its alerts. Payees come last.
fn list_entity_indexes(db: &ReadTransaction, alerts: &[OpenAlert]) -> Result<Vec<(Entity, Vec<usize>)>> {
    let alert_indexes =
        HashMap::from_iter(alerts.iter().enumerate().map(|(index, alert)| (alert.member.alert_id.as_str(), index)));
    let mut entities = Vec::<(Entity, Vec<usize>)>::new();
    db.investigations().for_each_open_entity(|key, alert_id| {
        match (entities.last_mut(), alert_indexes.get(alert_id)) {
            (Some((entity, indexes)), Some(index)) if entity.as_str() == key => indexes.push(*index),
            (_, Some(index)) => entities.push((key.into(), vec![*index])),
            (_, None) => {}
        }
    })?;
    entities.retain(|(entity, _)| entity.to_customer_id().is_none());
    entities.iter_mut().for_each(|(_, indexes)| indexes.sort_unstable());
    entities.sort_by(|(a, _), (b, _)| (a.is_payee(), a).cmp(&(b.is_payee(), b)));
    Ok(entities)
}

/// The stronger links come first, since a full group refuses further ones.
fn link_alerts(db: &ReadTransaction, rates: &Rates, components: &mut Components) -> Result<()> {
    let alerts = components.alerts;
    let customer_indexes = index_by_key(alerts, |alert| Some(&alert.member.customer_id));
    for (customer_id, indexes) in iter_shared(&customer_indexes) {
        for run in components.split_into_runs(indexes) {
            components.link(run, &format!("customer {customer_id}"));
        }
    }
    let get_manual_id =
        |alert: &OpenAlert| alert.member.membership.investigation_id.filter(|_| alert.member.membership.is_manual);
    for pair in iter_shared(&index_by_key(alerts, get_manual_id)).flat_map(|(_, indexes)| indexes.windows(2)) {
        components.join(pair[0], pair[1]);
    }
    for (txn_id, indexes) in iter_shared(&index_by_key(alerts, |alert| alert.txn_id.as_ref())) {
        components.link(indexes, &format!("payment {txn_id}"));
    }
    let entities = list_entity_indexes(db, alerts)?;
    if db.timelines().has_transfers()? {
        let mut linker = TransferLinker::new(db, rates, &customer_indexes);
        for (entity, indexes) in &entities {
            if let Some(account) = entity.to_payee_key().and_then(|key| key.as_payee_id().map(CustomerId::from)) {
                linker.link_transfers(components, &account, indexes)?;
            }
        }
    }
    entities.iter().try_for_each(|(entity, indexes)| link_by_entity(db, components, entity, indexes))
}

/// Returns the groups that differ from the stored ones, beginning with the most urgent.
pub fn plan_groups(db: &ReadTransaction, rates: &Rates, now: Time) -> Result<Vec<GroupPlan>> {
    let mut alerts = db.investigations().list_open_alerts(now)?;
    alerts.retain(|alert| alert.member.membership.investigation_id.is_some() || !alert.member.membership.is_manual);
    alerts.sort_unstable_by(|a, b| (a.as_of, &a.member.alert_id).cmp(&(b.as_of, &b.member.alert_id)));
    let mut components = Components::new(&alerts);
    link_alerts(db, rates, &mut components)?;

    let stored_indexes = index_by_key(&alerts, |alert| alert.member.membership.investigation_id);
    let mut groups = components.list_components();
    groups.sort_by_key(|(indexes, _)| (Reverse(indexes.len()), indexes[0]));
    let mut taken_ids = BTreeSet::from_iter(groups.iter().filter_map(|(_, manual_id)| *manual_id));
    let mut plans = Vec::new();
    for (indexes, manual_id) in groups {
        let members = indexes.iter().map(|index| &alerts[*index].member);
        // A group keeps the id that most of its members have. The last open member stays with the closed ones.
        let mut member_counts = BTreeMap::<InvestigationId, usize>::new();
        for id in members.clone().filter_map(|member| member.membership.investigation_id) {
            *member_counts.entry(id).or_default() += 1;
        }
        member_counts.retain(|id, _| !taken_ids.contains(id) && (indexes.len() > 1 || stored_indexes[id].len() == 1));
        let id =
            manual_id.or(member_counts.into_iter().max_by_key(|(id, count)| (*count, Reverse(*id))).map(|(id, _)| id));
        taken_ids.extend(id);
        let target =
            id.map_or(if indexes.len() > 1 { GroupTarget::New } else { GroupTarget::Single }, GroupTarget::Existing);
        let get_change = |index: &usize| {
            let (member, reasons) = (&alerts[*index].member, &components.reasons[*index]);
            let is_moved = member.membership.investigation_id != id || target == GroupTarget::New;
            let has_new_reason = reasons.iter().any(|reason| !member.membership.reasons.contains(reason));
            (!member.membership.is_manual && (is_moved || has_new_reason))
                .then(|| (member.alert_id.clone(), member.membership.clone(), reasons.clone()))
        };
        let changes = Vec::from_iter(indexes.iter().filter_map(get_change));
        if !changes.is_empty() || !list_folding_changes(members.clone()).is_empty() {
            plans
                .push((members.map(|member| member.loss_rank).fold(f64::MIN, f64::max), GroupPlan { target, changes }));
        }
    }
    plans.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(plans.into_iter().map(|(_, plan)| plan).collect())
}
