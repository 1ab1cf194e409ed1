//! The entities that a case shares with other customers. Unlike the evidence, they include the post-alert window.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;

use super::current_payment::CurrentPaymentFilter;
use super::entity_usage::count_other_customers;
use super::reader::{FeatureReader, Holders};
use crate::domain::entities::{EntityLink, NamedEntity, is_common_entity};
use crate::domain::evidence::{CaseFile, HISTORY_WINDOW, POST_ALERT_WINDOW};
use crate::domain::ids::CustomerId;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;

const LINK_WINDOW: TimeDelta = TimeDelta::from_micros(HISTORY_WINDOW.as_micros() + POST_ALERT_WINDOW.as_micros());

#[derive(Debug, Clone, PartialEq)]
pub struct LinkedCustomer {
    pub customer_id: CustomerId,
    pub shared_entity: NamedEntity,
    pub fraud_count: usize,
}

impl FeatureReader<'_> {
    /// Returns the shared device, card and attribute entities, each with at most `max_customer_ids` ids. Those with
    /// the most customers with a fraud come first, and common ones last.
    pub fn list_links(&mut self, case: &CaseFile, max_customer_ids: usize) -> Result<Vec<EntityLink>> {
        let device = case.details.device_id.iter().map(NamedEntity::from_device);
        let card = case.details.card_id.iter().map(|id| NamedEntity::from_card(id, &case.customer_id));
        let entities = device.chain(card).chain(self.list_attribute_entities(case)?).collect();
        self.list_entity_links(entities, case, max_customer_ids)
    }

    /// Like `list_links`, for any `entities` of the customer of `case`.
    pub(super) fn list_entity_links(
        &mut self,
        entities: Vec<NamedEntity>,
        case: &CaseFile,
        max_customer_ids: usize,
    ) -> Result<Vec<EntityLink>> {
        let mut links = Vec::new();
        for named_entity in entities {
            let holders = match named_entity.to_device_id() {
                Some(device) => {
                    let users = self.db.customers().list_device_users(&device)?.into_iter();
                    users.map(|link| (Time::MIN, link.customer_id)).collect()
                }
                None if named_entity.entity.is_attribute() => self.get_holders(&named_entity.entity)?,
                None => Holders::default(),
            };
            links.extend(self.build_link(named_entity, &holders, case, max_customer_ids)?);
        }
        links.sort_by_key(|link| Reverse(link.fraud_customer_count));
        Ok(links)
    }

    /// Returns `None` if no other customer has the entity.
    fn build_link(
        &mut self,
        named_entity: NamedEntity,
        holders: &[(Time, CustomerId)],
        case: &CaseFile,
        max_customer_ids: usize,
    ) -> Result<Option<EntityLink>> {
        let to = case.as_of + POST_ALERT_WINDOW;
        let window = self.shared_timelines.get_window(named_entity.entity.clone(), LINK_WINDOW, to)?;
        let customer_count = count_other_customers(window.select(), holders, &case.customer_id);
        let mut link = EntityLink {
            named_entity,
            customer_ids: Vec::new(),
            customer_count,
            is_common: is_common_entity(customer_count),
            fraud_count: None,
            fraud_customer_count: None,
        };
        if customer_count == 0 || link.is_common {
            return Ok(link.is_common.then_some(link));
        }
        let profiles = if link.named_entity.entity.is_attribute() { holders } else { &[] };
        let current_payment = CurrentPaymentFilter::from_case_ids(case);
        let frauds = self.list_frauds(&link.named_entity.entity, profiles, (LINK_WINDOW, to), &current_payment)?;
        let is_other_customer = |id: &&CustomerId| **id != case.customer_id;
        let fraud_customers: BTreeSet<_> = frauds.iter().map(|(_, id)| id).filter(is_other_customer).collect();
        let payers = window.iter().map(|entry| &entry.customer_id);
        let customers: BTreeSet<_> = payers.chain(holders.iter().map(|(_, id)| id)).filter(is_other_customer).collect();
        let ordered_customers = fraud_customers.iter().chain(customers.difference(&fraud_customers));
        link.customer_ids = ordered_customers.take(max_customer_ids).map(|id| (*id).clone()).collect();
        (link.fraud_count, link.fraud_customer_count) = (Some(frauds.len() as u32), Some(fraud_customers.len() as u32));
        Ok(Some(link))
    }

    /// Returns the first `limit` distinct customers of `links`, and their total count.
    pub fn list_linked_customers(
        &mut self,
        case: &CaseFile,
        links: &[EntityLink],
        limit: usize,
    ) -> Result<(Vec<LinkedCustomer>, usize)> {
        let (mut linked_customers, mut visited_ids) = (Vec::new(), BTreeSet::new());
        for (link, customer_id) in links.iter().flat_map(|link| link.customer_ids.iter().map(move |id| (link, id))) {
            if visited_ids.insert(customer_id) && linked_customers.len() < limit {
                let entity = Entity::from_customer(customer_id);
                let window = self.shared_timelines.get_window(entity, LINK_WINDOW, case.as_of + POST_ALERT_WINDOW)?;
                let frauds = self.iter_frauds(window.select()).filter(|entry| !entry.is_derived);
                linked_customers.push(LinkedCustomer {
                    customer_id: customer_id.clone(),
                    shared_entity: link.named_entity.clone(),
                    fraud_count: frauds.count(),
                });
            }
        }
        linked_customers.sort_by_key(|customer| Reverse(customer.fraud_count));
        Ok((linked_customers, visited_ids.len()))
    }
}
