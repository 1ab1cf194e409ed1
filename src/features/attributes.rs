//! Adds the attributes, attribute entities and features that the policy uses to the evidence.

use std::rc::Rc;

use anyhow::Result;
use compact_str::CompactString;
use serde_json::{Map, Value};

use super::current_payment::CurrentPaymentFilter;
use super::generated::FeatureInputs;
use super::reader::FeatureReader;
use crate::domain::attributes::{AttributeDefinition, Attributes};
use crate::domain::entities::{EntitySchema, NamedEntity};
use crate::domain::evidence::{CaseFile, Evidence};
use crate::domain::records::RecordKind;
use crate::domain::time::Time;

/// The attributes of a case's alert, payment and customer, in that order of precedence.
pub(super) struct CaseAttributes {
    records: Vec<(RecordKind, Attributes)>,
    /// True if the payment was recorded for the counterparty, whose entities it therefore has.
    is_other_leg: bool,
    payee_name: Option<CompactString>,
}

impl CaseAttributes {
    /// Returns the distinct entities, and for each whether the customer's profile has it.
    pub fn extract_entities(&self, schema: &EntitySchema) -> Vec<(NamedEntity, bool)> {
        let mut entities: Vec<(NamedEntity, bool)> = Vec::new();
        for (record_kind, attributes) in
            self.records.iter().filter(|(kind, _)| !(self.is_other_leg && *kind == RecordKind::Transactions))
        {
            let is_profile = *record_kind == RecordKind::Customers;
            for named in schema.extract_named_entities(*record_kind, attributes) {
                match entities.iter_mut().find(|(other, _)| other.entity == named.entity) {
                    Some((_, is_in_profile)) => *is_in_profile |= is_profile,
                    None => entities.push((named, is_profile)),
                }
            }
        }
        entities
    }
}

impl FeatureReader<'_> {
    pub fn list_attribute_definitions(&self) -> Result<Vec<AttributeDefinition>> {
        self.db.attributes().list_definitions()
    }

    /// Returns the entities in the attributes of the case's alert, payment and customer.
    pub(super) fn list_attribute_entities(&self, case: &CaseFile) -> Result<Vec<NamedEntity>> {
        let schema = self.db.attributes().get_entity_schema()?;
        let case_attributes = self.load_case_attributes(case, |record_kind| schema.has_entities(record_kind))?;
        Ok(case_attributes.extract_entities(&schema).into_iter().map(|(entity, _)| entity).collect())
    }

    /// Reads only the records whose kind satisfies `is_needed`.
    pub(super) fn load_case_attributes(
        &self,
        case: &CaseFile,
        is_needed: impl Fn(RecordKind) -> bool,
    ) -> Result<CaseAttributes> {
        let (mut records, mut is_other_leg, mut payee_name) = (Vec::new(), false, None);
        if is_needed(RecordKind::Alerts)
            && !case.alert_id.as_str().is_empty()
            && let Some((alert, _)) = self.db.alerts().get_alert(&case.alert_id)?
        {
            records.push((RecordKind::Alerts, alert.attributes));
        }
        if is_needed(RecordKind::Transactions)
            && let Some(payment_id) = &case.txn_id
            && let Some(payment) = self.db.payments().get_payment(payment_id)?
            && payment.involves_customer(&case.customer_id)
        {
            is_other_leg = payment.customer_id != case.customer_id;
            let attributes = if self.is_point_in_time { payment.get_first_attributes() } else { &payment.attributes };
            records.push((RecordKind::Transactions, attributes.clone()));
            payee_name = payment.details.payee.filter(|_| !is_other_leg);
        }
        if is_needed(RecordKind::Customers) {
            let customer = self.get_customer(&case.customer_id)?;
            records.extend(customer.map(|customer| (RecordKind::Customers, customer.attributes.clone())));
        }
        Ok(CaseAttributes { records, is_other_leg, payee_name })
    }

    /// Adds the features of `evidence_plan`, and its attributes and entity kinds that `evidence` does not have.
    pub(super) fn add_planned_evidence(
        &mut self,
        evidence: &mut Evidence,
        current_payment: &CurrentPaymentFilter,
    ) -> Result<()> {
        let (plan, case) = (Rc::clone(&self.evidence_plan), &evidence.case);
        let case_attributes = self.load_case_attributes(case, |record_kind| plan.needs_record(record_kind))?;
        let mut values = Map::new();
        for (_, attributes) in case_attributes.records.iter().rev().filter(|_| !plan.attribute_names.is_empty()) {
            let record_values = attributes.select_values(|name| plan.attribute_names.contains(name));
            values.extend(record_values.into_iter().filter(|(_, value)| !value.is_null()));
        }
        for (name, definitions) in &plan.attributes {
            let value = definitions.iter().find_map(|definition| values.get(&definition.name));
            evidence.attributes.entry(name.clone()).or_insert(value.cloned().unwrap_or(Value::Null));
        }
        let entities = case_attributes.extract_entities(&plan.entity_schema);
        for kind in &plan.entity_kinds {
            if !evidence.entities.contains_key(kind) {
                let usages = entities.iter().filter(|(named, _)| named.kind == *kind).map(|(named, is_in_profile)| {
                    self.compute_entity_usage(&named.entity, *is_in_profile, case, current_payment)
                });
                evidence.entities.insert(kind.clone(), usages.collect::<Result<_>>()?);
            }
        }
        let inputs = FeatureInputs { case, current_payment, attributes: &values, entities: &entities };
        evidence.features = self.compute_features(&inputs)?;
        if plan.needs_payee_name && case.alert_id.as_str().is_empty() {
            // A timeline entry has only the payee's key.
            evidence.case.details.payee = case_attributes.payee_name;
        }
        Ok(())
    }

    /// Adds what this reader's policy needs to `evidence`, which was recorded under another policy at `recorded_at`.
    pub fn complete_recorded_evidence(&mut self, evidence: &mut Evidence, recorded_at: Time) -> Result<()> {
        (self.is_point_in_time, self.known_by) = (true, recorded_at);
        let current_payment = self.build_payment_filter(&evidence.case)?;
        self.add_planned_evidence(evidence, &current_payment)
    }
}
