//! The attributes, entities and features that must be in the evidence to evaluate a set of facts.

use std::collections::{BTreeMap, BTreeSet};

use super::feature::{Feature, Subject};
use crate::domain::attributes::AttributeDefinition;
use crate::domain::entities::EntitySchema;
use crate::domain::feature_values::FeatureNames;
use crate::domain::records::RecordKind;

/// The features that have one subject.
#[derive(Debug)]
pub struct FeatureGroup {
    pub subject: Subject,
    pub features: Vec<Feature>,
    /// The attributes that a named subject stands for.
    pub attributes: Vec<AttributeDefinition>,
    /// The entity kind that a named subject stands for.
    pub entity_kind: Option<String>,
}

#[derive(Debug, Default)]
pub struct EvidencePlan {
    /// Maps a name in the policy to the definitions of that attribute, of which each record kind can have one.
    pub attributes: BTreeMap<String, Vec<AttributeDefinition>>,
    pub entity_kinds: BTreeSet<String>,
    /// The definitions that have one of `entity_kinds`, or the entity kind of one of `feature_groups`.
    pub entity_schema: EntitySchema,
    /// The features of all groups are in the order of `feature_names`, which is sorted.
    pub feature_groups: Vec<FeatureGroup>,
    pub feature_names: FeatureNames,
    /// The names of the attributes in `attributes` and `feature_groups`, and the kinds of record that have them.
    pub attribute_names: BTreeSet<String>,
    pub record_kinds: BTreeSet<RecordKind>,
    pub needs_payee_name: bool,
}

impl EvidencePlan {
    pub fn needs_record(&self, record_kind: RecordKind) -> bool {
        self.entity_schema.has_entities(record_kind)
            || self.record_kinds.contains(&record_kind)
            || self.needs_payee_name && record_kind == RecordKind::Transactions
    }
}
