//! The customers one link away from a customer: through a shared entity, or along the money.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::current_payment::CurrentPaymentFilter;
use super::reader::FeatureReader;
use crate::domain::entities::{MAX_COUNTERPARTIES, NamedEntity};
use crate::domain::evidence::{CaseFile, HISTORY_WINDOW, MAX_PAYMENTS_PER_WINDOW, POST_ALERT_WINDOW};
use crate::domain::ids::CustomerId;
use crate::domain::money::{Amount, Currency, Money};
use crate::domain::records::RecordKind;
use crate::domain::time::TimeDelta;
use crate::domain::timeline::{Entity, TimelineEntry};

/// Transfers count if they are this close to the alerted payment.
const TRANSFER_WINDOW: TimeDelta = TimeDelta::days(30);
/// Bounds the timelines that one look-up reads for outcomes. The other neighbours are only counted.
const MAX_EXAMINED_NEIGHBOURS: usize = 50;
/// The latest payments of a linked customer whose devices, cards and attribute entities are followed.
const MAX_LINKING_PAYMENTS: usize = 200;

/// Amount units by counterparty, direction (true is inbound) and currency.
type TransferTotals = BTreeMap<(CustomerId, bool, Option<Currency>), i64>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RelationKind {
    SharedEntity,
    Transfer,
}

/// How a neighbour is linked to the customer from whom it was reached.
#[derive(Debug, Clone, PartialEq)]
pub enum Relation {
    /// The kind of the entity.
    Shares(String),
    Sent(Money),
    Received(Money),
}

/// Completes a sentence whose subject is the neighbour, and whose object follows.
impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Shares(kind) => write!(f, "has the same {kind} as"),
            Self::Sent(money) => write!(f, "sent {money} to"),
            Self::Received(money) => write!(f, "received {money} from"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Neighbour {
    pub customer_id: CustomerId,
    pub relation: Relation,
    /// Confirmed frauds that the neighbour made or received, other than the alerted payment.
    pub fraud_count: usize,
    /// The neighbour's own neighbours, other than the customer from whom it was reached.
    pub onward_ids: Vec<CustomerId>,
}

impl FeatureReader<'_> {
    /// Returns the examined neighbours of `customer_id` by each of `kinds`, and the count of all of them. Those with a
    /// fraud come first, and then those with links of their own.
    pub fn list_neighbours(
        &mut self,
        case: &CaseFile,
        customer_id: &CustomerId,
        kinds: &[RelationKind],
    ) -> Result<(Vec<Neighbour>, usize)> {
        let (relations, mut neighbours) = (self.list_relations(case, customer_id, kinds)?, Vec::new());
        let (total_count, current_payment) = (relations.len(), CurrentPaymentFilter::from_case_ids(case));
        for (neighbour_id, relation) in relations.into_iter().take(MAX_EXAMINED_NEIGHBOURS) {
            let entries = self.load_link_entries(case, &neighbour_id)?;
            let is_fraud =
                |entry: &&TimelineEntry| self.get_verdict(entry) == Some(true) && !current_payment.matches(entry);
            let fraud_count = entries.iter().filter(is_fraud).count();
            let onward_relations =
                self.list_relations(case, &neighbour_id, &[RelationKind::SharedEntity, RelationKind::Transfer])?;
            let onward_ids = onward_relations.into_iter().map(|(id, _)| id).filter(|id| id != customer_id).collect();
            neighbours.push(Neighbour { customer_id: neighbour_id, relation, fraud_count, onward_ids });
        }
        neighbours.sort_by_key(|neighbour| (Reverse(neighbour.fraud_count), neighbour.onward_ids.is_empty()));
        Ok((neighbours, total_count))
    }

    /// Returns each neighbour once, with its first relation.
    pub fn list_relations(
        &mut self,
        case: &CaseFile,
        customer_id: &CustomerId,
        kinds: &[RelationKind],
    ) -> Result<Vec<(CustomerId, Relation)>> {
        let mut relations = Vec::new();
        for kind in kinds {
            relations.extend(match kind {
                RelationKind::SharedEntity => self.list_entity_relations(case, customer_id)?,
                RelationKind::Transfer => self.list_transfer_relations(case, customer_id)?,
            });
        }
        let mut visited_ids = BTreeSet::from([case.customer_id.clone(), customer_id.clone()]);
        relations.retain(|(id, _)| visited_ids.insert(id.clone()));
        Ok(relations)
    }

    fn load_link_entries(&self, case: &CaseFile, customer_id: &CustomerId) -> Result<Vec<TimelineEntry>> {
        let (from, to) = (case.as_of - HISTORY_WINDOW, case.as_of + POST_ALERT_WINDOW);
        self.db.timelines().get_timeline(&Entity::from_customer(customer_id), from, to, MAX_PAYMENTS_PER_WINDOW)
    }

    /// The case's customer is linked by the entities of the alert, and another customer by those of its payments.
    fn list_entity_relations(
        &mut self,
        case: &CaseFile,
        customer_id: &CustomerId,
    ) -> Result<Vec<(CustomerId, Relation)>> {
        let links = match *customer_id == case.customer_id {
            true => self.list_links(case, usize::MAX)?,
            false => {
                let entities = self.list_customer_entities(case, customer_id)?;
                self.list_entity_links(
                    entities,
                    &CaseFile { customer_id: customer_id.clone(), ..case.clone() },
                    usize::MAX,
                )?
            }
        };
        let relations = links.into_iter().flat_map(|link| {
            link.customer_ids.into_iter().map(move |id| (id, Relation::Shares(link.named_entity.kind.clone())))
        });
        Ok(relations.collect())
    }

    fn list_customer_entities(&self, case: &CaseFile, customer_id: &CustomerId) -> Result<Vec<NamedEntity>> {
        let entries = self.load_link_entries(case, customer_id)?;
        let entries = Vec::from_iter(entries.iter().rev().filter(|entry| !entry.is_derived).take(MAX_LINKING_PAYMENTS));
        let registered_devices = self.db.customers().list_customer_devices(customer_id)?;
        let devices = entries.iter().filter_map(|entry| entry.device_id.as_ref());
        let devices =
            devices.chain(registered_devices.iter().map(|link| &link.device_id)).map(NamedEntity::from_device);
        let cards =
            entries.iter().filter_map(|entry| Some(NamedEntity::from_card(entry.card_id.as_ref()?, customer_id)));
        let (mut entities, schema) = (Vec::from_iter(devices.chain(cards)), self.db.attributes().get_entity_schema()?);
        if let Some(customer) = self.db.customers().get_customer(customer_id)? {
            entities.extend(schema.extract_named_entities(RecordKind::Customers, &customer.attributes));
        }
        if schema.has_entities(RecordKind::Transactions) {
            for payment in
                self.db.payments().get_payments(&Vec::from_iter(entries.iter().map(|entry| &entry.id)))?.values()
            {
                entities.extend(schema.extract_named_entities(RecordKind::Transactions, &payment.attributes));
            }
        }
        entities.sort_by(|a, b| a.entity.cmp(&b.entity));
        entities.dedup_by(|a, b| a.entity == b.entity);
        Ok(entities)
    }

    /// True if `customer_id` has too many counterparties around the time of `case` for its transfers to be followed.
    pub fn is_transfer_hub(&self, case: &CaseFile, customer_id: &CustomerId) -> Result<bool> {
        Ok(self.sum_transfers(case, customer_id)?.len() > MAX_COUNTERPARTIES)
    }

    fn sum_transfers(&self, case: &CaseFile, customer_id: &CustomerId) -> Result<TransferTotals> {
        let mut totals = TransferTotals::new();
        if !self.db.timelines().has_transfers()? {
            return Ok(totals);
        }
        for entry in self.load_link_entries(case, customer_id)? {
            let is_near = (case.as_of - TRANSFER_WINDOW..=case.as_of + TRANSFER_WINDOW).contains(&entry.at);
            if let Some(leg) = entry.derive_other_leg().filter(|_| is_near && !entry.is_void()) {
                let total = totals.entry((leg.summary.customer_id, entry.is_inbound, entry.currency)).or_default();
                *total = total.saturating_add(entry.amount.units());
            }
        }
        Ok(totals)
    }

    /// Returns the customers on the other side of transfers: the alert's counterparty, and then by amount. A hub, such
    /// as an employer, has none.
    fn list_transfer_relations(
        &mut self,
        case: &CaseFile,
        customer_id: &CustomerId,
    ) -> Result<Vec<(CustomerId, Relation)>> {
        let totals = self.sum_transfers(case, customer_id)?;
        if totals.len() > MAX_COUNTERPARTIES {
            return Ok(Vec::new());
        }
        let (mut totals, mut relations) = (Vec::from_iter(totals), Vec::new());
        let alert_counterparty = case.details.get_counterparty_account();
        totals.sort_by_key(|((id, ..), total)| (Some(id.as_str()) != alert_counterparty, Reverse(*total)));
        for ((counterparty, is_inbound, currency), total) in totals {
            if self.has_recorded_entries(&counterparty)? || self.db.customers().get_customer(&counterparty)?.is_some() {
                let money = Money::new(Amount::from_units(total), currency);
                relations
                    .push((counterparty, if is_inbound { Relation::Sent(money) } else { Relation::Received(money) }));
            }
        }
        Ok(relations)
    }
}
