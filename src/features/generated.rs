//! Computes the features that a policy names. Only entries that precede the scored payment on a timeline are used.

use std::rc::Rc;

use anyhow::Result;
use serde_json::{Map, Value};

use super::columns::IndexedEntry;
use super::current_payment::CurrentPaymentFilter;
use super::entity_measures::{EntityHistory, divide};
use super::reader::FeatureReader;
use super::timeline_cache::Window;
use crate::domain::entities::NamedEntity;
use crate::domain::evidence::{CaseFile, DataSource, HISTORY_WINDOW};
use crate::domain::feature_values::FeatureValues;
use crate::domain::ids::CustomerId;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::policy::{Feature, FeatureGroup, Measure, MeasureScope, Subject, Unit};

/// What features are computed from, besides the timelines.
pub(super) struct FeatureInputs<'a> {
    pub case: &'a CaseFile,
    pub current_payment: &'a CurrentPaymentFilter,
    pub attributes: &'a Map<String, Value>,
    pub entities: &'a [(NamedEntity, bool)],
}

/// Rounds to the precision at which a value of `unit` is recorded.
fn round_value(value: f64, unit: Unit) -> f64 {
    let scale = if unit == Unit::Percent { 10.0 } else { 1e5 };
    (value * scale).round() / scale
}

fn compute_attribute_feature(feature: &Feature, group: &FeatureGroup, inputs: &FeatureInputs) -> Option<f64> {
    let value = group.attributes.iter().find_map(|definition| inputs.attributes.get(&definition.name))?;
    match feature.measure {
        Measure::AmountMultiple => divide(inputs.case.amount?.to_f64(), value.as_f64()?),
        _ => Some((inputs.case.as_of - value.as_str()?.parse::<Time>().ok()?).as_days()).filter(|age| *age >= 0.0),
    }
}

fn list_entities(group: &FeatureGroup, inputs: &FeatureInputs) -> Vec<Entity> {
    let CaseFile { customer_id, details, .. } = inputs.case;
    let entity = match group.subject {
        Subject::Customer | Subject::CustomerIn => Some(Entity::from_customer(customer_id)),
        Subject::Payee => details.get_payee_key().map(|payee| Entity::from_payee(&payee)),
        Subject::PayeeOut => details.get_counterparty_account().map(|account| Entity::from_customer(&account.into())),
        Subject::Card => details.card_id.as_ref().map(|card| Entity::from_card(card, customer_id)),
        Subject::Device => details.device_id.as_ref().map(Entity::from_device),
        Subject::Country | Subject::TimeOfDay => None,
        Subject::Named(_) => {
            let entities = inputs.entities.iter().filter(|(named, _)| Some(&named.kind) == group.entity_kind.as_ref());
            return entities.map(|(named, _)| named.entity.clone()).collect();
        }
    };
    Vec::from_iter(entity)
}

impl FeatureReader<'_> {
    /// Sets the entity features of `group` in `values`. If the case has several entities of one kind, a feature takes
    /// the shortest time or else the highest value.
    fn merge_entity_features<T: IndexedEntry>(
        &self,
        window: &Window<T>,
        group: &FeatureGroup,
        inputs: &FeatureInputs,
        values: &mut [Option<f64>],
    ) {
        let entries = window.select().until(|entry| inputs.current_payment.matches(entry.as_ref()));
        let history = EntityHistory::new(self, inputs.case, &group.subject, entries);
        for (feature, value) in group.features.iter().zip(values) {
            let merge =
                if matches!(feature.measure.get_unit(), Unit::Hours | Unit::Days) { f64::min } else { f64::max };
            *value = history.compute_feature(feature).into_iter().chain(*value).reduce(merge);
        }
    }

    /// False if `account` has no outgoing payment, so that the many credits of a merchant need not be read.
    fn can_have_debits(&mut self, account: &CustomerId) -> Result<bool> {
        Ok(self.data_sources.contains(DataSource::Inbound) || self.has_recorded_entries(account)?)
    }

    fn compute_entity_features(
        &mut self,
        group: &FeatureGroup,
        inputs: &FeatureInputs,
        values: &mut [Option<f64>],
    ) -> Result<()> {
        let iter_measures = || group.features.iter().map(|feature| feature.measure);
        if iter_measures().all(|measure| measure.get_scope() != MeasureScope::Entity) {
            return Ok(());
        }
        let needs_details =
            iter_measures().any(|measure| matches!(measure, Measure::Payees | Measure::Cards | Measure::Devices));
        let as_of = inputs.case.as_of;
        for entity in list_entities(group, inputs) {
            let window = match entity.to_customer_id() {
                Some(account) if group.subject == Subject::PayeeOut && !self.can_have_debits(&account)? => {
                    Window::empty()
                }
                Some(account) => self.get_customer_window(&account, as_of)?,
                None if needs_details => self.detailed_timelines.get_window(entity, HISTORY_WINDOW, as_of)?,
                None => {
                    let window = self.shared_timelines.get_window(entity, HISTORY_WINDOW, as_of)?;
                    self.merge_entity_features(&window, group, inputs, values);
                    continue;
                }
            };
            self.merge_entity_features(&window, group, inputs, values);
        }
        Ok(())
    }

    pub(super) fn compute_features(&mut self, inputs: &FeatureInputs) -> Result<FeatureValues> {
        let plan = Rc::clone(&self.evidence_plan);
        if plan.feature_groups.is_empty() {
            return Ok(FeatureValues::default());
        }
        let customer_window = self.get_customer_window(&inputs.case.customer_id, inputs.case.as_of)?;
        let habits = self
            .load_habits(inputs.case, customer_window.select().until(|entry| inputs.current_payment.matches(entry)))?;
        let mut all_values = vec![None; plan.feature_names.len()];
        let mut remaining_values = &mut all_values[..];
        for (group_index, group) in plan.feature_groups.iter().enumerate() {
            let values = remaining_values.split_off_mut(..group.features.len()).unwrap_or_default();
            self.compute_entity_features(group, inputs, values)?;
            let habit =
                std::cell::LazyCell::new(|| habits.as_ref()?.select_habit((group_index, group), inputs.attributes));
            for (feature, value) in group.features.iter().zip(values) {
                let exact_value = match feature.measure.get_scope() {
                    MeasureScope::Entity => *value,
                    MeasureScope::Habit => habit.as_ref().and_then(|habit| habit.compute_feature(feature)),
                    _ => compute_attribute_feature(feature, group, inputs),
                };
                *value = exact_value
                    .map(|value| round_value(value, feature.measure.get_unit()))
                    .filter(|value| value.is_finite());
            }
        }
        Ok(FeatureValues::new(&plan.feature_names, all_values))
    }
}
