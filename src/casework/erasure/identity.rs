//! Collects a customer's records, and the names and contact details by which other texts can refer to them.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::record_changes::{RecordChange, for_each_record_change};
use crate::domain::attributes::Attributes;
use crate::domain::audit_format::ERASED_TEXT;
use crate::domain::evidence::MAX_PAYMENTS_PER_WINDOW;
use crate::domain::identifier_matcher::{Identifier, IdentifierMatcher};
use crate::domain::ids::{AlertId, CustomerId, PayeeKey, PaymentId};
use crate::domain::records::{Conflict, Payment, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::ReadTransaction;

/// Enough to find a namesake among the customers whose name has the same words.
const MAX_NAMESAKE_CANDIDATES: usize = 1000;

pub(super) struct CustomerRecords {
    /// Those that the customer made, and the transfers to them.
    pub payments: Vec<Payment>,
    pub alert_ids: BTreeSet<AlertId>,
}

impl CustomerRecords {
    pub fn load(db: &ReadTransaction, customer: &CustomerId) -> Result<Self> {
        let (own_entity, mut entries) = (Entity::from_customer(customer), Vec::new());
        for entity in [&own_entity, &Entity::from_payee(&PayeeKey::new(customer.as_str()))] {
            entries.extend(
                db.timelines()
                    .get_recorded_entries(entity, Time::MIN, Time::FAR_FUTURE, usize::MAX)?
                    .decode::<TimelineEntry>()?,
            );
        }
        let ids: Vec<&PaymentId> = entries.iter().filter(|entry| !entry.is_label_only).map(|entry| &entry.id).collect();
        let payments =
            db.payments().get_payments(&ids)?.into_values().filter(|payment| payment.involves_customer(customer));
        Ok(Self {
            payments: payments.collect(),
            alert_ids: db.queue().list_entity_alert_ids(&own_entity)?.into_iter().collect(),
        })
    }
}

pub(super) fn require_customer(db: &ReadTransaction, customer: &CustomerId) -> Result<()> {
    let records = CustomerRecords::load(db, customer)?;
    let is_known =
        db.customers().get_customer(customer)?.is_some() || records.payments.len() + records.alert_ids.len() > 0;
    ensure!(is_known, "there is no customer {customer}");
    Ok(())
}

pub(super) struct Identity {
    pub customer_id: CustomerId,
    /// Those that no other customer has.
    pub exclusive_identifiers: Vec<Identifier>,
    pub shared_identifiers: Vec<Identifier>,
    /// For any text in the database.
    pub exclusive_matcher: IdentifierMatcher,
    /// For the records and cases that involve the customer. It also has the names under which others have paid them.
    pub full_matcher: IdentifierMatcher,
    /// For what people have written on those cases and their groups, where a first name or a surname identifies the customer.
    pub name_part_matcher: IdentifierMatcher,
}

/// Returns the values that imports have replaced or refused on the profile and on the records with `record_ids`.
fn list_changed_values(
    db: &ReadTransaction,
    customer: &CustomerId,
    record_ids: &BTreeSet<&str>,
) -> Result<Vec<(RecordKind, Conflict)>> {
    let mut values = Vec::new();
    for_each_record_change(db, |RecordChange { kind, id, customer_id, changes, .. }| {
        if customer_id.as_ref() == Some(customer) || kind != RecordKind::Customers && record_ids.contains(id.as_str()) {
            values.extend(changes.into_iter().map(|change| (kind, change)));
        }
        Ok(())
    })?;
    Ok(values)
}

fn list_identifiers(db: &ReadTransaction, customer: &CustomerId, records: &CustomerRecords) -> Result<Vec<Identifier>> {
    let (mut names, mut attribute_sets) = (Vec::new(), Vec::new());
    if let Some(profile) = db.customers().get_customer(customer)? {
        names.extend(profile.name);
        attribute_sets.push((RecordKind::Customers, profile.attributes));
    }
    let own_payments = records.payments.iter().filter(|payment| payment.customer_id == *customer);
    let payment_attributes =
        own_payments.clone().flat_map(|payment| payment.first_attributes.iter().chain([&payment.attributes]));
    attribute_sets.extend(payment_attributes.map(|attributes| (RecordKind::Transactions, attributes.clone())));
    for alert_id in &records.alert_ids {
        attribute_sets
            .extend(db.alerts().get_alert(alert_id)?.map(|(alert, _)| (RecordKind::Alerts, alert.attributes)));
    }
    let record_ids =
        own_payments.map(|payment| payment.txn_id.as_str()).chain(records.alert_ids.iter().map(AlertId::as_str));
    for (record_kind, Conflict { field, old_value, new_value }) in
        list_changed_values(db, customer, &record_ids.collect())?
    {
        for value in [old_value, new_value].into_iter().filter(|value| value != ERASED_TEXT) {
            match (record_kind, field.as_str()) {
                (RecordKind::Customers, "name") => names.push(value),
                _ => attribute_sets
                    .push((record_kind, Attributes::from_json(&serde_json::json!({&field: value}).to_string()))),
            }
        }
    }
    let (schema, mut seen_entities) = (db.attributes().get_entity_schema()?, BTreeSet::new());
    let contacts = attribute_sets
        .iter()
        .flat_map(|(record_kind, attributes)| schema.extract_named_entities(*record_kind, attributes));
    let contacts = contacts.filter(|contact| seen_entities.insert(contact.entity.clone())).map(Identifier::Contact);
    Ok(BTreeSet::from_iter(names).into_iter().map(Identifier::Name).chain(contacts).collect())
}

/// True if `identifier` is another customer's too, and must stay in their records.
fn is_shared(db: &ReadTransaction, customer: &CustomerId, identifier: &Identifier) -> Result<bool> {
    Ok(match identifier {
        Identifier::Name(name) => {
            let (matcher, candidates) =
                (IdentifierMatcher::new([identifier])?, db.search().find_customers(name, MAX_NAMESAKE_CANDIDATES)?);
            candidates.iter().any(|other| {
                other.customer_id != *customer && other.name.as_ref().is_some_and(|name| matcher.is_match(name))
            })
        }
        Identifier::Contact(contact) => {
            let entries =
                db.timelines().get_timeline(&contact.entity, Time::MIN, Time::FAR_FUTURE, MAX_PAYMENTS_PER_WINDOW)?;
            entries.iter().any(|entry| {
                entry.customer_id != *customer && entry.get_counterparty_account() != Some(customer.as_str())
            }) || db.entities().list_customers(&contact.entity, 2)?.iter().any(|(_, other)| other != customer)
        }
    })
}

impl Identity {
    pub fn load(db: &ReadTransaction, customer: &CustomerId) -> Result<Self> {
        let (records, mut exclusive_identifiers, mut shared_identifiers) =
            (CustomerRecords::load(db, customer)?, Vec::new(), Vec::new());
        for identifier in list_identifiers(db, customer, &records)? {
            if is_shared(db, customer, &identifier)? { &mut shared_identifiers } else { &mut exclusive_identifiers }
                .push(identifier);
        }
        let transfers = records.payments.iter().filter(|payment| payment.customer_id != *customer);
        let payee_names = BTreeSet::from_iter(transfers.filter_map(|payment| payment.details.payee.as_deref()));
        let payee_names = Vec::from_iter(payee_names.into_iter().map(|name| Identifier::Name(name.to_owned())));
        Ok(Self {
            customer_id: customer.clone(),
            exclusive_matcher: IdentifierMatcher::new(&exclusive_identifiers)?,
            full_matcher: IdentifierMatcher::new(
                exclusive_identifiers.iter().chain(&shared_identifiers).chain(&payee_names),
            )?,
            name_part_matcher: IdentifierMatcher::from_name_parts(
                exclusive_identifiers.iter().chain(&shared_identifiers),
            )?,
            exclusive_identifiers,
            shared_identifiers,
        })
    }
}
