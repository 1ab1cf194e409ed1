//! The customers that enrichment has reached from the case. The model names each by a handle, never by its id.

use crate::domain::case::{Lead, LeadTarget};
use crate::domain::ids::CustomerId;
use crate::domain::text::{format_count, join};
use crate::features::Neighbour;

const MAX_LINK_COUNT: usize = 3;
/// Each handle costs prompt and reply tokens.
const MAX_HANDLES_PER_RESULT: usize = 4;
const MAX_FOLLOWED_HANDLES: usize = 8;
const MAX_FRAUD_LEADS: usize = 5;

struct Node {
    neighbour: Neighbour,
    /// The index of the node from which this one was reached, or `None` for the case's customer.
    parent_index: Option<usize>,
    is_followed: bool,
}

#[derive(Default)]
pub struct LeadGraph {
    nodes: Vec<Node>,
}

fn format_handle(index: usize) -> String {
    format!("L{}", index + 1)
}

impl LeadGraph {
    fn find_index(&self, handle: &str) -> Option<usize> {
        (0..self.nodes.len()).find(|index| format_handle(*index).eq_ignore_ascii_case(handle))
    }

    fn has_customer(&self, id: &CustomerId) -> bool {
        self.nodes.iter().any(|node| node.neighbour.customer_id == *id)
    }

    /// Yields the node at `index` and those through which it was reached.
    fn iter_path(&self, index: usize) -> impl Iterator<Item = &Neighbour> {
        std::iter::successors(self.nodes.get(index), |node| self.nodes.get(node.parent_index?))
            .map(|node| &node.neighbour)
    }

    fn count_unvisited_links(&self, index: usize) -> usize {
        self.nodes[index].neighbour.onward_ids.iter().filter(|id| !self.has_customer(id)).count()
    }

    fn can_follow(&self, index: usize) -> bool {
        let followed_count = self.nodes.iter().filter(|node| node.is_followed).count();
        self.nodes[index].is_followed
            || self.iter_path(index).count() < MAX_LINK_COUNT && followed_count < MAX_FOLLOWED_HANDLES
    }

    /// Returns the canonical form of `handle` and its customer, unless it was not issued or lies beyond the limits.
    pub fn resolve_handle(&self, handle: &str) -> Option<(String, &CustomerId)> {
        let index = self.find_index(handle).filter(|index| self.can_follow(*index))?;
        Some((format_handle(index), &self.nodes[index].neighbour.customer_id))
    }

    /// Returns the handles that lead to further customers. The search ends at a fraud beyond the direct links.
    pub fn list_open_handles(&self) -> Vec<String> {
        let has_distant_fraud =
            self.nodes.iter().any(|node| node.parent_index.is_some() && node.neighbour.fraud_count > 0);
        let is_open = |index: &usize| {
            !self.nodes[*index].is_followed && self.can_follow(*index) && self.count_unvisited_links(*index) > 0
        };
        let indexes = (0..self.nodes.len()).filter(|_| !has_distant_fraud).filter(is_open);
        indexes.take(MAX_HANDLES_PER_RESULT).map(format_handle).collect()
    }

    /// Issues handles for the first new `neighbours` of `handle`, or of the case's customer. Returns the result that the
    /// model reads, which has no ids.
    pub fn add_neighbours(&mut self, handle: Option<&str>, neighbours: &[Neighbour]) -> String {
        let (parent_index, first_index) = (handle.and_then(|handle| self.find_index(handle)), self.nodes.len());
        parent_index.into_iter().for_each(|index| self.nodes[index].is_followed = true);
        let new_neighbours =
            Vec::from_iter(neighbours.iter().filter(|neighbour| !self.has_customer(&neighbour.customer_id)));
        let build_node =
            |neighbour: &&Neighbour| Node { neighbour: (*neighbour).clone(), parent_index, is_followed: false };
        self.nodes.extend(new_neighbours.iter().take(MAX_HANDLES_PER_RESULT).map(build_node));
        let format_node = |index: usize| match self.nodes[index].neighbour.fraud_count {
            0 => {
                format!("{} has {}", format_handle(index), format_count(self.count_unvisited_links(index), "more link"))
            }
            fraud_count => format!("{} has {}", format_handle(index), format_count(fraud_count, "confirmed fraud")),
        };
        let summary = format_count(new_neighbours.len(), "customer");
        join([summary].into_iter().chain((first_index..self.nodes.len()).map(format_node)), " · ")
    }

    /// Returns a lead for each customer with a confirmed fraud, with the links from it to `case_customer_id`.
    pub fn list_fraud_leads(&self, case_customer_id: &CustomerId) -> Vec<Lead> {
        let build_lead = |index: usize| {
            let path = Vec::from_iter(self.iter_path(index));
            let next_ids = path.iter().skip(1).map(|neighbour| &neighbour.customer_id).chain([case_customer_id]);
            let steps =
                path.iter().zip(next_ids).map(|(neighbour, next_id)| format!("{} {next_id}", neighbour.relation));
            let summary = format!(
                "{}, {} away",
                format_count(path[0].fraud_count, "confirmed fraud"),
                format_count(path.len(), "link")
            );
            let customer_id = path[0].customer_id.clone();
            Lead {
                text: format!("{summary}: {customer_id} {}", join(steps, ", which ")),
                target: Some(LeadTarget::Customer(customer_id)),
            }
        };
        let indexes = (0..self.nodes.len()).filter(|index| self.nodes[*index].neighbour.fraud_count > 0);
        indexes.take(MAX_FRAUD_LEADS).map(build_lead).collect()
    }
}
