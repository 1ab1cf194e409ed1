//! Loads the payments of a case's entities, including the derived legs of transfers.

use std::collections::HashMap;

use anyhow::Result;

use crate::domain::entities::{MAX_PROFILES_PER_ENTITY, NamedEntity};
use crate::domain::evidence::{CaseFile, MAX_PAYMENTS_PER_WINDOW};
use crate::domain::ids::CustomerId;
use crate::domain::payment_query::CUSTOMER_SUBJECT;
use crate::domain::records::{Customer, Payment};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::features::reader::FeatureReader;

pub struct QueryRow {
    pub entry: TimelineEntry,
    /// From the side of the entry's customer.
    pub payment: Payment,
}

pub(super) type CustomerCache = HashMap<CustomerId, Option<Customer>>;

impl FeatureReader<'_> {
    /// Returns the entities whose payments a query on `case` can read.
    pub fn list_query_subjects(&self, case: &CaseFile) -> Result<Vec<NamedEntity>> {
        let (details, customer_id) = (&case.details, &case.customer_id);
        let name_entity =
            |kind: &str, value: &str, entity| NamedEntity { kind: kind.into(), value: value.into(), entity };
        let payee = details.get_payee_display_name().zip(details.get_payee_key());
        let built_in_subjects = [
            Some(name_entity(CUSTOMER_SUBJECT, customer_id.as_str(), Entity::from_customer(customer_id))),
            payee.map(|(name, key)| name_entity("payee", name, Entity::from_payee(&key))),
            details.device_id.as_ref().map(NamedEntity::from_device),
            details.card_id.as_ref().map(|id| NamedEntity::from_card(id, customer_id)),
        ];
        Ok(built_in_subjects.into_iter().flatten().chain(self.list_attribute_entities(case)?).collect())
    }

    /// Returns the latest `limit` payments of `entities` in `from..=to`, oldest first, and whether that is all of them.
    /// Those of a customer whose profile has one of `entities` count too.
    pub fn load_query_rows(
        &self,
        entities: &[&Entity],
        (from, to): (Time, Time),
        limit: usize,
    ) -> Result<(Vec<QueryRow>, bool)> {
        let (mut entries, mut is_complete) = (Vec::new(), true);
        for &entity in entities {
            let mut timelines = vec![entity.clone()];
            if entity.is_attribute() {
                let holders = self.db.entities().list_customers(entity, MAX_PROFILES_PER_ENTITY + 1)?;
                is_complete &= holders.len() <= MAX_PROFILES_PER_ENTITY;
                timelines.extend(holders.iter().map(|(_, id)| Entity::from_customer(id)));
            }
            for timeline in &timelines {
                entries.extend(self.db.timelines().get_timeline(timeline, from, to, limit + 1)?);
                entries.sort_by(|a, b| (a.at, &a.id, a.is_derived).cmp(&(b.at, &b.id, b.is_derived)));
                entries.dedup_by(|a, b| a.id == b.id && a.is_label_only == b.is_label_only);
                is_complete &= entries.drain(..entries.len().saturating_sub(limit)).count() == 0;
            }
        }
        entries.retain(|entry| !entry.is_label_only);
        let mut payments = self.db.payments().get_payments(&Vec::from_iter(entries.iter().map(|entry| &entry.id)))?;
        let (mut rows, mut customers) = (Vec::with_capacity(entries.len()), CustomerCache::new());
        for entry in entries {
            let get_leg = |payment: Payment| match entry.is_derived {
                true => payment.to_customer_leg(&entry.customer_id),
                false => Some(payment),
            };
            let Some(mut payment) = payments.remove(&entry.id).and_then(get_leg) else { continue };
            let details = &mut payment.details;
            if details.payee.is_none()
                && self.db.timelines().has_transfers()?
                && let Some(payee_id) = entry.payee.as_ref().and_then(|key| key.as_payee_id())
            {
                details.payee_id = Some(payee_id.into());
                if let Some(account) = details.get_counterparty_account().map(CustomerId::from) {
                    let counterparty = self.get_cached_customer(&mut customers, &account)?;
                    details.payee = counterparty.and_then(|customer| customer.name.as_deref()).map(Into::into);
                }
            }
            rows.push(QueryRow { entry, payment });
        }
        Ok((rows, is_complete))
    }

    /// Returns the latest payments of the case's customer, whose values a question can name.
    pub fn load_recent_rows(&self, case: &CaseFile) -> Result<Vec<QueryRow>> {
        let customer = Entity::from_customer(&case.customer_id);
        Ok(self.load_query_rows(&[&customer], (Time::MIN, Time::FAR_FUTURE), MAX_PAYMENTS_PER_WINDOW)?.0)
    }

    pub(super) fn get_cached_customer<'c>(
        &self,
        cache: &'c mut CustomerCache,
        id: &CustomerId,
    ) -> Result<Option<&'c Customer>> {
        if !cache.contains_key(id) {
            cache.insert(id.clone(), self.db.customers().get_customer(id)?);
        }
        Ok(cache.get(id).and_then(Option::as_ref))
    }
}
