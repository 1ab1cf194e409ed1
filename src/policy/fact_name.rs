//! The name of a fact in a policy, and the look-up of its value.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;

use super::facts::{Fact, Facts, Unit, Value};
use super::feature::Feature;
use super::measure::MeasureScope;
use crate::domain::attributes::names::COLLISION_PREFIX;
use crate::domain::entity_values::STANDARD_KINDS;
use crate::domain::{named_enum, serde_as_text};

/// Selects an entity fact whose name is also that of an attribute.
pub(super) const ENTITY_PREFIX: &str = "entities.";

const MISSING_VALUE: &Value = &Value::Unknown("no value");

named_enum! {
    /// A fact that exists for every entity kind. Its name is `KIND_MEASURE`, such as `ip_frauds`.
    EntityMeasure as "snake_case" { OtherCustomers, Payments, PaymentsLastDay, Age, Frauds, FraudAge }
}

impl EntityMeasure {
    /// Returns the unit and the meaning, which the entity kind completes.
    pub(super) fn get_description(self) -> (Unit, &'static str) {
        match self {
            Self::OtherCustomers => (Unit::Count, "other customers who share this"),
            Self::Payments => (Unit::Count, "earlier payments from anyone with this"),
            Self::PaymentsLastDay => (Unit::Count, "payments in the day before with this"),
            Self::Age => (Unit::Hours, "time since the customer first used this"),
            Self::Frauds => (Unit::Count, "confirmed frauds on this"),
            Self::FraudAge => (Unit::Days, "time since the latest confirmed fraud on this"),
        }
    }

    /// Returns `None` unless `name` is that of a fact of the entity kind `kind`.
    pub(super) fn from_fact_name(name: &str, kind: &str) -> Option<Self> {
        strip_entity_prefix(name).strip_prefix(kind)?.strip_prefix('_')?.parse().ok()
    }
}

fn strip_entity_prefix(name: &str) -> &str {
    name.strip_prefix(ENTITY_PREFIX).unwrap_or(name)
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum FactName {
    BuiltIn(Fact),
    Feature(Feature),
    /// An attribute or an entity fact. Only a `FactCatalog` can tell which, or that it is neither.
    Dynamic(CompactString),
}

impl FactName {
    pub fn as_built_in(&self) -> Option<Fact> {
        if let Self::BuiltIn(fact) = self { Some(*fact) } else { None }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::BuiltIn(fact) => fact.name(),
            Self::Feature(feature) => &feature.name,
            Self::Dynamic(name) => name,
        }
    }

    /// Returns `None` if the unit depends on the database.
    pub fn get_static_unit(&self) -> Option<Unit> {
        match self {
            Self::BuiltIn(fact) => Some(fact.unit()),
            Self::Feature(feature) => Some(feature.measure.get_unit()),
            Self::Dynamic(_) => None,
        }
    }
}

impl FromStr for FactName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.parse() {
            Ok(fact) => Ok(Self::BuiltIn(fact)),
            Err(_)
                if !name.is_empty()
                    && name.chars().all(|c| !c.is_ascii() || c.is_alphanumeric() || "_.".contains(c)) =>
            {
                let name = name.to_lowercase();
                let unprefixed = strip_entity_prefix(name.strip_prefix(COLLISION_PREFIX).unwrap_or(&name));
                if unprefixed.contains('.') { name.parse().map(Self::Feature) } else { Ok(Self::Dynamic(name.into())) }
            }
            Err(_) => Err(format!("there is no fact \"{name}\"; `triagedesk policy facts` lists them")),
        }
    }
}

impl fmt::Display for FactName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

serde_as_text!(FactName);

impl Facts {
    pub fn get_named_value(&self, name: &FactName) -> &Value {
        let name = match name {
            FactName::BuiltIn(fact) => return self.get(*fact),
            FactName::Feature(feature) => return self.feature_values.get(&feature.name).unwrap_or(MISSING_VALUE),
            FactName::Dynamic(name) => name.as_str(),
        };
        let get_entity_value = || self.entity_values.get(strip_entity_prefix(name)).map(|(_, value)| value);
        self.attribute_values.get(name).or_else(get_entity_value).unwrap_or_else(|| {
            // A policy may name a standard kind that the database does not have.
            let is_standard = STANDARD_KINDS.iter().any(|kind| EntityMeasure::from_fact_name(name, kind).is_some());
            if is_standard { &Value::NotApplicable(None) } else { MISSING_VALUE }
        })
    }

    /// Setting a feature makes the other features unknown.
    pub(super) fn set_named_value(&mut self, name: &FactName, value: Value) {
        match name {
            FactName::BuiltIn(fact) => self.set(*fact, value),
            FactName::Feature(feature) => self.feature_values = [(feature.name.clone(), value)].into_iter().collect(),
            FactName::Dynamic(name) => match self.entity_values.get_mut(strip_entity_prefix(name)) {
                Some((_, entity_value)) if !self.attribute_values.contains_key(name) => *entity_value = value,
                _ => _ = self.attribute_values.insert(name.clone(), value),
            },
        }
    }

    fn is_attribute(&self, name: &FactName) -> bool {
        self.attribute_values.contains_key(name.as_str())
    }

    /// True if the value of `name` is an attribute's or is free text, neither of which may be in a prompt.
    pub(super) fn is_private(&self, name: &FactName) -> bool {
        match name {
            FactName::BuiltIn(fact) => *fact == Fact::Payee,
            FactName::Feature(feature) => {
                matches!(feature.measure.get_scope(), MeasureScope::NumberAttribute | MeasureScope::TimestampAttribute)
            }
            FactName::Dynamic(_) => self.is_attribute(name),
        }
    }

    pub(super) fn get_unit(&self, name: &FactName) -> Unit {
        name.get_static_unit().unwrap_or_else(|| {
            let entity_value = self.entity_values.get(strip_entity_prefix(name.as_str()));
            entity_value.filter(|_| !self.is_attribute(name)).map_or(Unit::Number, |(unit, _)| *unit)
        })
    }

    /// An attribute's text counts as a number if it is one, since a code such as an MCC is stored as text.
    pub(super) fn get_named_number(&self, name: &FactName) -> Option<f64> {
        match self.get_named_value(name) {
            Value::Number(number) => Some(*number),
            Value::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        }
    }

    /// Formats the value of `name` for use in a message.
    pub(super) fn format_named_value(&self, name: &FactName) -> String {
        self.get_named_value(name).format(self.get_unit(name), self.currency, self.version)
    }
}
