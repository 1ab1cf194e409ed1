//! The facts that a database's attribute definitions add to the built-in ones.

use std::collections::BTreeSet;

use super::condition::{Predicate, parse_float};
use super::entity_facts::CROSS_KIND_FACTS;
use super::evidence_plan::{EvidencePlan, FeatureGroup};
use super::fact_name::{ENTITY_PREFIX, EntityMeasure, FactName};
use super::facts::Fact;
use super::feature::{Feature, Subject};
use super::measure::{Measure, MeasureScope};
use crate::domain::attributes::names::COLLISION_PREFIX;
use crate::domain::attributes::values::parse_boolean;
use crate::domain::attributes::{AttributeDefinition, AttributeType};
use crate::domain::entities::EntitySchema;
use crate::domain::entity_values::STANDARD_KINDS;
use crate::domain::feature_values::FeatureNames;
use crate::domain::records::RecordKind;
use crate::domain::text::join;

const MIN_SUGGESTION_SIMILARITY: f64 = 0.6;
const MAX_SUGGESTIONS: usize = 3;

/// One row of `policy facts`.
pub struct FactDescription {
    pub name: String,
    pub unit: String,
    pub meaning: String,
}

#[derive(Debug, Default)]
pub struct FactCatalog(Vec<AttributeDefinition>);

impl FactCatalog {
    pub fn new(definitions: Vec<AttributeDefinition>) -> Self {
        Self(definitions)
    }

    fn iter_attribute_definitions(&self, name: &str) -> impl Iterator<Item = &AttributeDefinition> {
        let short_name = name.strip_prefix(COLLISION_PREFIX);
        self.0.iter().filter(move |definition| definition.name == name || Some(&*definition.name) == short_name)
    }

    fn list_entity_kinds(&self) -> BTreeSet<&str> {
        self.0.iter().filter_map(|definition| definition.entity_kind.as_deref()).collect()
    }

    /// Returns the built-in facts, the attributes, the facts of each entity kind, and the measures of features.
    pub fn list_facts(&self) -> Vec<FactDescription> {
        let describe = |name: String, unit: String, meaning: String| FactDescription { name, unit, meaning };
        let built_in_facts =
            Fact::ALL.iter().map(|fact| describe(fact.to_string(), fact.unit().to_string(), fact.meaning().into()));
        let attributes = self.0.iter().map(|AttributeDefinition { record_kind, name, value_type, .. }| {
            let prefix = if name.parse::<Fact>().is_ok() { COLLISION_PREFIX } else { "" };
            describe(format!("{prefix}{name}"), value_type.to_string(), format!("an attribute of {record_kind}"))
        });
        let entity_facts = self.list_entity_kinds().into_iter().flat_map(|kind| {
            EntityMeasure::ALL.iter().map(move |measure| {
                let (name, (unit, meaning)) = (format!("{kind}_{measure}"), measure.get_description());
                let is_shadowed = name.parse::<Fact>().is_ok() || self.iter_attribute_definitions(&name).count() > 0;
                let prefix = if is_shadowed { ENTITY_PREFIX } else { "" };
                describe(format!("{prefix}{name}"), unit.to_string(), format!("{meaning} {kind}"))
            })
        });
        let features = Measure::ALL.iter().map(|measure| {
            let definition = measure.get_definition();
            let subject = match definition.scope {
                MeasureScope::Entity => "ENTITY",
                MeasureScope::Habit => "FIELD",
                MeasureScope::NumberAttribute => "NUMBER",
                MeasureScope::TimestampAttribute => "TIMESTAMP",
            };
            let suffix = if definition.has_window { "_WINDOW" } else { "" };
            describe(format!("{subject}.{measure}{suffix}"), definition.unit.to_string(), definition.meaning.into())
        });
        built_in_facts.chain(attributes).chain(entity_facts).chain(features).collect()
    }

    /// Returns the attributes and the entity kind that `subject` stands for.
    fn resolve_subject(&self, subject: &Subject) -> (Vec<AttributeDefinition>, Option<String>) {
        let Subject::Named(name) = subject else { return (Vec::new(), None) };
        let mut attributes = Vec::from_iter(self.iter_attribute_definitions(name).cloned());
        if attributes.is_empty() {
            attributes.extend(self.0.iter().filter(|other| other.entity_kind.as_deref() == Some(name)).cloned());
        }
        let entity_kind = attributes.iter().find_map(|definition| definition.entity_kind.clone());
        (attributes, entity_kind)
    }

    pub fn plan_evidence<'a>(&self, facts: impl Iterator<Item = &'a FactName>) -> EvidencePlan {
        let (mut plan, kinds, mut features) = (EvidencePlan::default(), self.list_entity_kinds(), BTreeSet::new());
        for name in facts {
            match name {
                FactName::BuiltIn(fact) => {
                    plan.needs_payee_name |= *fact == Fact::Payee;
                    let used_kinds = kinds.iter().filter(|_| CROSS_KIND_FACTS.contains(fact));
                    plan.entity_kinds.extend(used_kinds.map(|kind| (*kind).to_owned()));
                }
                FactName::Feature(feature) => _ = features.insert(feature.clone()),
                FactName::Dynamic(name) => match Vec::from_iter(self.iter_attribute_definitions(name).cloned()) {
                    definitions if definitions.is_empty() => {
                        let used_kinds =
                            kinds.iter().filter(|kind| EntityMeasure::from_fact_name(name, kind).is_some());
                        plan.entity_kinds.extend(used_kinds.map(|kind| (*kind).to_owned()));
                    }
                    definitions => _ = plan.attributes.insert(name.to_string(), definitions),
                },
            }
        }
        plan.feature_names = FeatureNames::new(features.iter().map(|feature| feature.name.clone()).collect());
        for features in Vec::from_iter(features).chunk_by(|a, b| a.subject == b.subject) {
            let subject = features[0].subject.clone();
            let (attributes, entity_kind) = self.resolve_subject(&subject);
            plan.feature_groups.push(FeatureGroup { subject, features: features.to_vec(), attributes, entity_kind });
        }
        let feature_attributes = plan.feature_groups.iter().flat_map(|group| &group.attributes);
        (plan.attribute_names, plan.record_kinds) = (plan.attributes.values().flatten().chain(feature_attributes))
            .map(|definition| (definition.name.clone(), definition.record_kind))
            .unzip();
        let has_used_kind = |definition: &&AttributeDefinition| {
            definition.entity_kind.as_ref().is_some_and(|kind| {
                plan.entity_kinds.contains(kind)
                    || plan.feature_groups.iter().any(|group| group.entity_kind.as_ref() == Some(kind))
            })
        };
        plan.entity_schema = EntitySchema::new(self.0.iter().filter(has_used_kind).cloned());
        plan
    }

    /// Fails unless the subject of `feature` exists and has its measure.
    fn check_feature(&self, feature: &Feature) -> Result<(), String> {
        let Feature { name, subject, measure, .. } = feature;
        let (attributes, entity_kind) = self.resolve_subject(subject);
        if let Subject::Named(subject_name) = subject
            && attributes.is_empty()
        {
            return Err(format!(
                "in \"{name}\", there is no entity or attribute \"{subject_name}\"; `triagedesk policy facts` lists them"
            ));
        }
        let has_type = |value_type| attributes.iter().any(|definition| definition.value_type == value_type);
        let is_on_payments = attributes.iter().any(|definition| definition.record_kind == RecordKind::Transactions);
        let (is_valid, requirement) = match (measure.get_scope(), subject) {
            (MeasureScope::Entity, Subject::Named(_)) => (
                entity_kind.is_some() && is_on_payments,
                "an entity of payments; import their column with --entity to make it one",
            ),
            (MeasureScope::Entity, _) => (!matches!(subject, Subject::Country | Subject::TimeOfDay), "an entity"),
            (MeasureScope::Habit, Subject::Named(_)) => (is_on_payments, "an attribute of payments"),
            (MeasureScope::Habit, _) => {
                (*subject != Subject::Customer && !subject.is_flow(), "a field or an attribute of payments")
            }
            (MeasureScope::NumberAttribute, _) => (has_type(AttributeType::Number), "a number attribute"),
            (MeasureScope::TimestampAttribute, _) => (has_type(AttributeType::Timestamp), "a timestamp attribute"),
        };
        if is_valid { Ok(()) } else { Err(format!("in \"{name}\", the subject of {measure} must be {requirement}")) }
    }

    /// Fails if there is no fact `name`, or if its type does not allow `predicate`.
    pub(super) fn check_fact(&self, name: &FactName, predicate: &Predicate) -> Result<(), String> {
        let name = match name {
            FactName::BuiltIn(_) => return Ok(()),
            FactName::Feature(feature) => return self.check_feature(feature),
            FactName::Dynamic(name) => name,
        };
        let mut types: Vec<_> = self.iter_attribute_definitions(name).map(|definition| definition.value_type).collect();
        let mut kinds = self.list_entity_kinds().into_iter().chain(STANDARD_KINDS);
        if types.is_empty() && kinds.any(|kind| EntityMeasure::from_fact_name(name, kind).is_some()) {
            types.push(AttributeType::Number);
        }
        match types.first() {
            None => Err(self.format_unknown_fact_error(name)),
            Some(_) if types.iter().any(|value_type| is_predicate_allowed(*value_type, predicate)) => Ok(()),
            Some(value_type) => Err(format!("{name} has the type {value_type}, which does not allow this comparison")),
        }
    }

    fn format_unknown_fact_error(&self, name: &str) -> String {
        let score_name = |fact: FactDescription| (strsim::normalized_damerau_levenshtein(name, &fact.name), fact.name);
        let mut candidates: Vec<(f64, String)> = self.list_facts().into_iter().map(score_name).collect();
        candidates.retain(|(_, other)| !other.starts_with(char::is_uppercase));
        candidates.retain(|(similarity, other)| *similarity >= MIN_SUGGESTION_SIMILARITY || other.contains(name));
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        candidates.dedup();
        let suggestion = match join(candidates.iter().take(MAX_SUGGESTIONS).map(|(_, name)| name), " or ") {
            names if names.is_empty() => names,
            names => format!(" (did you mean {names}?)"),
        };
        format!(
            "there is no fact \"{name}\"{suggestion}; `triagedesk policy facts` lists the facts and the imported \
             attributes"
        )
    }
}

fn is_predicate_allowed(value_type: AttributeType, predicate: &Predicate) -> bool {
    use AttributeType::*;
    match (predicate, value_type) {
        (Predicate::Number(..), _) => matches!(value_type, Number | Category | Identifier),
        (Predicate::Time(..), _) => value_type == Timestamp,
        (Predicate::OneOf { items, .. }, Number) => items.iter().all(|item| parse_float(item).is_ok()),
        (Predicate::OneOf { items, .. }, Boolean) => items.iter().all(|item| parse_boolean(item).is_some()),
        _ => true,
    }
}
