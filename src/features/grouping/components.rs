//! The connected components of the open alerts, within the limits on the size of a group.

use std::collections::BTreeSet;

use petgraph::unionfind::UnionFind;

use crate::domain::investigation::{InvestigationId, MAX_GROUP_ALERTS};
use crate::domain::time::TimeDelta;
use crate::storage::OpenAlert;

/// Two alerts whose payments are further apart are not linked directly.
const MAX_LINK_GAP: TimeDelta = TimeDelta::days(30);
/// Keeps a chain of coincidences from joining the whole queue.
const MAX_GROUP_CUSTOMERS: usize = 200;
const MAX_REASONS_PER_ALERT: usize = 4;

#[derive(Clone, Copy)]
struct Component {
    alert_count: usize,
    customer_count: usize,
    /// The investigation into which an analyst has put one of the alerts.
    manual_id: Option<InvestigationId>,
}

/// Alerts are identified by their index in `alerts`, which is in the order of their payments.
pub(super) struct Components<'a> {
    pub alerts: &'a [OpenAlert],
    sets: UnionFind<usize>,
    /// Valid at the index of each set's representative.
    components: Vec<Component>,
    pub reasons: Vec<Vec<String>>,
}

impl<'a> Components<'a> {
    pub fn new(alerts: &'a [OpenAlert]) -> Self {
        let build_component = |alert: &OpenAlert| {
            let membership = &alert.member.membership;
            let manual_id = membership.investigation_id.filter(|_| membership.is_manual);
            Component { alert_count: 1, customer_count: 1, manual_id }
        };
        let (sets, reasons) = (UnionFind::new(alerts.len()), vec![Vec::new(); alerts.len()]);
        Self { alerts, sets, components: alerts.iter().map(build_component).collect(), reasons }
    }

    /// Splits the ascending `indexes` wherever two payments are too far apart to be linked.
    pub fn split_into_runs<'i>(&self, indexes: &'i [usize]) -> impl Iterator<Item = &'i [usize]> + use<'a, 'i> {
        let alerts = self.alerts;
        indexes.chunk_by(move |a, b| alerts[*b].as_of - alerts[*a].as_of <= MAX_LINK_GAP)
    }

    pub fn count_customers(&self, indexes: &[usize]) -> usize {
        BTreeSet::from_iter(indexes.iter().map(|index| &self.alerts[*index].member.customer_id)).len()
    }

    /// Returns false if the alerts must stay apart.
    pub fn join(&mut self, first: usize, second: usize) -> bool {
        let (first_root, second_root) = (self.sets.find_mut(first), self.sets.find_mut(second));
        if first_root == second_root {
            return true;
        }
        let (a, b) = (self.components[first_root], self.components[second_root]);
        let is_same_customer = self.alerts[first].member.customer_id == self.alerts[second].member.customer_id;
        let joined = Component {
            alert_count: a.alert_count + b.alert_count,
            customer_count: a.customer_count + b.customer_count - usize::from(is_same_customer),
            manual_id: a.manual_id.or(b.manual_id),
        };
        let can_join = match a.manual_id.zip(b.manual_id) {
            Some((a, b)) => a == b,
            None => joined.alert_count <= MAX_GROUP_ALERTS && joined.customer_count <= MAX_GROUP_CUSTOMERS,
        };
        if can_join {
            self.sets.union(first_root, second_root);
            self.components[self.sets.find_mut(first)] = joined;
        }
        can_join
    }

    /// Joins each of `indexes` with the next, and records `reason` on those that end up together.
    pub fn link(&mut self, indexes: &[usize], reason: &str) {
        for pair in indexes.windows(2) {
            for index in if self.join(pair[0], pair[1]) { pair } else { &[] } {
                let reasons = &mut self.reasons[*index];
                if reasons.len() < MAX_REASONS_PER_ALERT && reasons.iter().all(|other| other != reason) {
                    reasons.push(reason.to_owned());
                }
            }
        }
    }

    /// Returns the indexes of each component, and its investigation if an analyst has chosen one.
    pub fn list_components(&mut self) -> Vec<(Vec<usize>, Option<InvestigationId>)> {
        let mut indexes = Vec::from_iter((0..self.alerts.len()).map(|index| (self.sets.find_mut(index), index)));
        indexes.sort_unstable();
        let build_component = |chunk: &[(usize, usize)]| {
            (chunk.iter().map(|(_, index)| *index).collect(), self.components[chunk[0].0].manual_id)
        };
        indexes.chunk_by(|a, b| a.0 == b.0).map(build_component).collect()
    }
}
