//! Decides which attributes a fit must not use, and collects the training data without them.

use anyhow::{Result, anyhow};
use foldhash::HashSet;
use rayon::prelude::*;

use super::candidates::list_candidates;
use super::dataset::{Column, Dataset, Row, collect_dataset, hash_id};
use super::{leaks, redundancy, sensitive};
use crate::analytics::outcomes::{OutcomeHistory, Period};
use crate::domain::attributes::names::{COLLISION_PREFIX, to_snake_case};
use crate::domain::attributes::{AttributeDefinition, AttributeType};
use crate::domain::records::RecordKind;
use crate::policy::{FactName, Rules};
use crate::storage::Storage;

/// The attributes that the user named, by their name or their column's heading.
#[derive(Debug, Default)]
pub struct AttributeChoices {
    pub included: Vec<String>,
    pub excluded: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Exclusion {
    pub attribute_name: String,
    /// Completes a sentence whose subject is the attribute.
    pub reason: String,
}

fn is_named(definition: &AttributeDefinition, name: &str) -> bool {
    let strip_prefix = |name: &str| to_snake_case(name.strip_prefix(COLLISION_PREFIX).unwrap_or(name));
    strip_prefix(&definition.name) == strip_prefix(name)
}

fn format_sensitive_reason(characteristic: &str) -> String {
    format!("is a protected characteristic ({characteristic})")
}

impl AttributeChoices {
    fn is_included(&self, definition: &AttributeDefinition) -> bool {
        self.included.iter().any(|name| is_named(definition, name))
    }

    fn find_reason_by_definition(&self, definition: &AttributeDefinition) -> Option<String> {
        match definition {
            _ if self.excluded.iter().any(|name| is_named(definition, name)) => Some("was named in --exclude".into()),
            AttributeDefinition { record_kind: RecordKind::Alerts, .. } => Some("is on alerts, not on payments".into()),
            _ if self.is_included(definition) => None,
            _ if let Some(characteristic) = sensitive::find_characteristic_by_name(&definition.name) => {
                Some(format_sensitive_reason(characteristic))
            }
            AttributeDefinition { record_kind: RecordKind::Customers, name, .. } if leaks::has_outcome_name(name) => {
                Some("may be filled in afterwards: a profile has only today's value".into())
            }
            AttributeDefinition { value_type: AttributeType::Text, entity_kind: None, .. } => {
                Some("is free text".into())
            }
            _ => None,
        }
    }
}

fn find_reason_by_values(
    definition: &AttributeDefinition,
    column: &Column,
    rows: &[Row],
    fraud_customers: &HashSet<u64>,
) -> Option<String> {
    let AttributeDefinition { name, value_type, record_kind, entity_kind } = definition;
    let is_on_customer = *record_kind == RecordKind::Customers;
    let is_timestamp = *value_type == AttributeType::Timestamp;
    let reason = match () {
        () if column.values.iter().all(|value| value.is_nan()) => "had no value when these payments first arrived",
        () if let Some(characteristic) = sensitive::find_characteristic_by_levels(name, &column.levels) => {
            return Some(format_sensitive_reason(characteristic));
        }
        () if is_timestamp && sensitive::has_birth_date_ages(name, &column.values) => {
            return Some(format_sensitive_reason("birth"));
        }
        () if is_timestamp && leaks::is_later_than_payment(column, rows) => "is often later than its payment",
        // One IP address can make all the frauds. Only its aggregates are used, which know only the past.
        () if entity_kind.is_some() && column.values.iter().all(|value| !value.is_nan()) => return None,
        () if !is_timestamp && leaks::is_counter(column, rows) => "is a counter: it rises or falls with time",
        () if let Some(reason) =
            leaks::find_label_leak(name, column, rows, is_on_customer.then_some(fraud_customers)) =>
        {
            return Some(reason);
        }
        () if !is_timestamp && entity_kind.is_none() && leaks::is_row_id(column, rows) => "is a row id",
        () if redundancy::repeats_amount(column, rows) => "repeats the amount",
        () => return None,
    };
    Some(reason.to_owned())
}

/// Returns the dataset of `period` with only the columns that can be learnt from, and the attributes left out.
pub(super) fn collect_safe_dataset(
    storage: &Storage,
    rules: &Rules,
    (history, period): (&OutcomeHistory, Period),
    choices: &AttributeChoices,
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<(Dataset, Vec<Exclusion>)> {
    let (mut definitions, data_sources) =
        storage.read(|db| Ok((db.attributes().list_definitions()?, db.settings().get_data_sources()?)))?;
    for name in choices.included.iter().chain(&choices.excluded) {
        (definitions.iter().find(|definition| is_named(definition, name)))
            .ok_or_else(|| anyhow!("there is no attribute \"{name}\"; `triagedesk policy facts` lists them"))?;
    }
    let mut exclusions = Vec::new();
    let mut exclude_if = |definition: &AttributeDefinition, reason: Option<String>| {
        let attribute_name = definition.name.clone();
        reason.map(|reason| exclusions.push(Exclusion { attribute_name, reason })).is_some()
    };
    definitions.retain(|definition| !exclude_if(definition, choices.find_reason_by_definition(definition)));
    // A profile can reflect frauds from any time, not only those of `period`.
    let fraud_customers = match definitions.iter().any(|definition| definition.record_kind == RecordKind::Customers) {
        true => {
            OutcomeHistory::load(storage, Period::ALL)?.fraud_customers.iter().map(|id| hash_id(id.as_str())).collect()
        }
        false => HashSet::default(),
    };
    let candidates = list_candidates(&definitions, data_sources, history.label_delay);
    let mut dataset = collect_dataset(storage, rules, candidates, (history, period), on_progress)?;
    let is_from = |column: &Column, definition: &AttributeDefinition| {
        column.candidate.attribute_name.as_ref() == Some(&definition.name)
    };
    for definition in &definitions {
        let raw_column = dataset.columns.iter().find(|column| column.is_attribute() && is_from(column, definition));
        let reason = raw_column.filter(|_| !choices.is_included(definition));
        let is_excluded = exclude_if(
            definition,
            reason.and_then(|column| find_reason_by_values(definition, column, &dataset.rows, &fraud_customers)),
        );
        // The value of an id would name one customer, and that of a timestamp one day. Their features are used.
        let is_value_usable = match definition.value_type {
            AttributeType::Timestamp => false,
            AttributeType::Identifier => choices.is_included(definition),
            _ => definition.entity_kind.is_none(),
        };
        dataset.columns.retain(|column| {
            !is_from(column, definition) || !is_excluded && (is_value_usable || !column.is_attribute())
        });
    }
    redundancy::remove_constant_habits(&mut dataset.columns);
    let is_feature_useful = |column: &Column| {
        let is_redundant =
            matches!(column.candidate.fact, FactName::Feature(_)) && redundancy::repeats_amount(column, &dataset.rows);
        !is_redundant && !leaks::is_counter(column, &dataset.rows)
    };
    let is_usable =
        |column: &Column| !column.binned.is_constant() && (column.is_attribute() || is_feature_useful(column));
    dataset.columns = std::mem::take(&mut dataset.columns).into_par_iter().filter(is_usable).collect();
    exclusions.sort_by(|a, b| a.attribute_name.cmp(&b.attribute_name));
    exclusions.dedup();
    Ok((dataset, exclusions))
}
