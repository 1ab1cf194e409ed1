//! Attribute entities: attribute values that link customers, such as phone numbers. Their kinds are data.

use serde::Serialize;

use super::attributes::{AttributeDefinition, Attributes, format_attribute_value};
use super::entity_values::normalise_entity_value;
use super::ids::{CardId, CustomerId, DeviceId, PayeeKey};
use super::records::RecordKind;
use super::timeline::Entity;

/// A value with at least this many customers is common: it is counted, and links nobody.
pub const COMMON_ENTITY_CUSTOMER_COUNT: u32 = 1000;
/// The maximum number of customers whose own payments are read because their profiles have an entity.
pub const MAX_PROFILES_PER_ENTITY: usize = 20;

/// An account with more counterparties in two months is a hub, such as an employer. No chain of transfers crosses it.
pub const MAX_COUNTERPARTIES: usize = 200;
const DEVICE_KIND: &str = "device";

pub fn is_common_entity(other_customer_count: u32) -> bool {
    other_customer_count + 1 >= COMMON_ENTITY_CUSTOMER_COUNT
}

/// An entity with the text that describes it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NamedEntity {
    pub kind: String,
    /// As the record spells it. It is never included in a prompt.
    pub value: String,
    #[serde(skip)]
    pub entity: Entity,
}

impl NamedEntity {
    pub fn from_customer(id: &CustomerId) -> Self {
        Self { kind: "customer".to_owned(), value: id.to_string(), entity: Entity::from_customer(id) }
    }

    pub fn from_payee(key: &PayeeKey) -> Self {
        let value = key.to_parts().1.unwrap_or(key.as_str()).to_owned();
        Self { kind: "payee".to_owned(), value, entity: Entity::from_payee(key) }
    }

    pub fn from_device(id: &DeviceId) -> Self {
        Self { kind: DEVICE_KIND.to_owned(), value: id.to_string(), entity: Entity::from_device(id) }
    }

    pub fn from_card(id: &CardId, customer_id: &CustomerId) -> Self {
        Self { kind: "card".to_owned(), value: id.format_display_name(), entity: Entity::from_card(id, customer_id) }
    }

    pub fn to_device_id(&self) -> Option<DeviceId> {
        (self.kind == DEVICE_KIND && !self.entity.is_attribute()).then(|| self.value.as_str().into())
    }
}

impl std::fmt::Display for NamedEntity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.value)
    }
}

/// An entity that a case shares with other customers.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EntityLink {
    #[serde(flatten)]
    pub named_entity: NamedEntity,
    /// The other customers, beginning with those who have a fraud. Empty if `is_common`.
    pub customer_ids: Vec<CustomerId>,
    /// The number of other customers, which can exceed the length of `customer_ids`.
    pub customer_count: u32,
    pub is_common: bool,
    /// Confirmed frauds, excluding the case's payment. `None` if `is_common`.
    pub fraud_count: Option<u32>,
    /// The other customers who have one of these frauds.
    pub fraud_customer_count: Option<u32>,
}

/// The attribute definitions that have an entity kind.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EntitySchema(Vec<AttributeDefinition>);

impl EntitySchema {
    pub fn new(definitions: impl IntoIterator<Item = AttributeDefinition>) -> Self {
        Self(definitions.into_iter().filter(|definition| definition.entity_kind.is_some()).collect())
    }

    /// Returns the name and the entity kind of each attribute of `record_kind`.
    pub fn iter_attributes(&self, record_kind: RecordKind) -> impl Iterator<Item = (&str, &str)> {
        let definitions = self.0.iter().filter(move |definition| definition.record_kind == record_kind);
        definitions.filter_map(|definition| Some((definition.name.as_str(), definition.entity_kind.as_deref()?)))
    }

    pub fn has_entities(&self, record_kind: RecordKind) -> bool {
        self.iter_attributes(record_kind).next().is_some()
    }

    /// Returns the distinct entities of a record of `record_kind` that has `attributes`.
    pub fn extract_named_entities(&self, record_kind: RecordKind, attributes: &Attributes) -> Vec<NamedEntity> {
        let mut entities: Vec<NamedEntity> = Vec::new();
        if !self.has_entities(record_kind) {
            return entities;
        }
        let values = attributes.select_values(|name| self.iter_attributes(record_kind).any(|(other, _)| other == name));
        for (name, kind) in self.iter_attributes(record_kind) {
            let Some(value) = values.get(name).map(format_attribute_value) else { continue };
            let entity = normalise_entity_value(kind, &value).map(|key| Entity::from_attribute(kind, &key));
            if let Some(entity) = entity.filter(|entity| entities.iter().all(|other| other.entity != *entity)) {
                entities.push(NamedEntity { kind: kind.to_owned(), value, entity });
            }
        }
        entities
    }

    pub fn extract_entities(&self, record_kind: RecordKind, attributes: &Attributes) -> Vec<Entity> {
        self.extract_named_entities(record_kind, attributes).into_iter().map(|named| named.entity).collect()
    }
}
