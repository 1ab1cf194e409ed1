//! The features that compare a payment with the customer's earlier payments that have the same value of a field.

use std::hash::BuildHasher;
use std::rc::Rc;

use anyhow::Result;
use serde_json::{Map, Value};

use super::columns::{HASH_CHUNK_LENGTH, HashChunk, IndexedEntry, KeyField};
use super::entity_measures::divide;
use super::reader::FeatureReader;
use super::selection::Selection;
use crate::domain::attributes::format_attribute_value;
use crate::domain::evidence::CaseFile;
use crate::domain::money::Amount;
use crate::domain::text::fold_case;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::TimelineEntry;
use crate::policy::{Feature, FeatureGroup, Measure, MeasureScope, Subject};

/// A habit is taken from the customer's latest entries, since each costs a read of its payment's attributes.
const MAX_HABIT_ENTRIES: usize = 500;
const TIME_OF_DAY_PERIOD: TimeDelta = TimeDelta::hours(4);
/// The hash of a missing value.
const NO_VALUE: u64 = 0;

fn has_habits(group: &FeatureGroup) -> bool {
    group.features.iter().any(|feature| feature.measure.get_scope() == MeasureScope::Habit)
}

/// Hashes the value of `group`'s subject in a payment.
fn hash_value(group: &FeatureGroup, entry: &TimelineEntry, attributes: &Map<String, Value>) -> u64 {
    let hash_text = |text: &str| foldhash::quality::FixedState::default().hash_one(text) | 1;
    let hash_key = |field| entry.get_key(field).map_or(NO_VALUE, hash_text);
    match group.subject {
        Subject::Payee => hash_key(KeyField::Payee),
        Subject::Card => hash_key(KeyField::Card),
        Subject::Device => hash_key(KeyField::Device),
        Subject::Country => hash_key(KeyField::Country),
        Subject::TimeOfDay => {
            let time_of_day = entry.at.as_micros().rem_euclid(TimeDelta::days(1).as_micros());
            (1 + time_of_day / TIME_OF_DAY_PERIOD.as_micros()).cast_unsigned()
        }
        _ => {
            let mut values = group.attributes.iter().filter_map(|definition| attributes.get(&definition.name));
            let value = values.find(|value| !value.is_null());
            value.map_or(NO_VALUE, |value| hash_text(&fold_case(&format_attribute_value(value))))
        }
    }
}

/// The customer's entries that precede the scored payment.
pub(super) struct CustomerHabits<'w> {
    case: &'w CaseFile,
    /// The scored payment, without labels.
    current_entry: TimelineEntry,
    entries: Selection<'w, TimelineEntry>,
    amounts: Rc<[f64]>,
    /// The chunks that `entries` span.
    chunks: Vec<HashChunk>,
}

impl FeatureReader<'_> {
    fn load_hash_chunk(&self, entries: &[TimelineEntry]) -> Result<HashChunk> {
        let groups = &self.evidence_plan.feature_groups;
        let definitions = groups.iter().filter(|group| has_habits(group)).flat_map(|group| &group.attributes);
        let mut names = Vec::from_iter(definitions.map(|definition| definition.name.as_str()));
        names.sort_unstable();
        let mut attributes = vec![Map::new(); entries.len()];
        if !names.is_empty() {
            let records = self.db.attributes().list_first_payment_attributes(entries.iter().map(|entry| &entry.id))?;
            let is_used = |name: &str| names.binary_search(&name).is_ok();
            attributes = records.iter().map(|record| record.select_values(is_used)).collect();
        }
        let hash_group = |group: &FeatureGroup| {
            let mut hashes = [NO_VALUE; HASH_CHUNK_LENGTH];
            if has_habits(group) {
                let payments = entries.iter().zip(&attributes).zip(&mut hashes);
                payments.for_each(|((entry, attributes), hash)| *hash = hash_value(group, entry, attributes));
            }
            hashes
        };
        Ok(groups.iter().map(hash_group).collect())
    }

    /// Returns `None` if no feature is a habit.
    pub(super) fn load_habits<'w>(
        &self,
        case: &'w CaseFile,
        entries: Selection<'w, TimelineEntry>,
    ) -> Result<Option<CustomerHabits<'w>>> {
        if !self.evidence_plan.feature_groups.iter().any(has_habits) {
            return Ok(None);
        }
        let entries = entries.limit_to_latest(MAX_HABIT_ENTRIES);
        let (range, span, mut chunks) = (entries.get_range(), entries.get_span(), Vec::new());
        let mut cache = range.value_hashes.borrow_mut();
        cache.resize(range.entries.len().div_ceil(HASH_CHUNK_LENGTH), None);
        let slots = range.entries.chunks(HASH_CHUNK_LENGTH).zip(cache.iter_mut());
        for (chunk_entries, slot) in
            slots.take(span.end.div_ceil(HASH_CHUNK_LENGTH)).skip(span.start / HASH_CHUNK_LENGTH)
        {
            let chunk = slot.take().map_or_else(|| self.load_hash_chunk(chunk_entries), Ok)?;
            chunks.push(Rc::clone(slot.insert(chunk)));
        }
        let (id, customer_id) = ("".into(), case.customer_id.clone());
        let current_entry =
            TimelineEntry::new(id, customer_id, case.as_of, Amount::default(), &case.details, Default::default());
        let amounts = range.get_amounts(case.details.currency, &self.rules.rates);
        Ok(Some(CustomerHabits { case, current_entry, entries, amounts, chunks }))
    }
}

/// The customer's earlier entries that have the scored payment's value.
pub(super) struct Habit<'w> {
    habits: &'w CustomerHabits<'w>,
    /// Ascending.
    indexes: Vec<usize>,
}

impl CustomerHabits<'_> {
    /// Returns `None` if the scored payment, which has `attributes`, has no value for `group`.
    pub fn select_habit(
        &self,
        (group_index, group): (usize, &FeatureGroup),
        attributes: &Map<String, Value>,
    ) -> Option<Habit<'_>> {
        let hash = Some(hash_value(group, &self.current_entry, attributes)).filter(|hash| *hash != NO_VALUE)?;
        let (span, mut indexes) = (self.entries.get_span(), Vec::new());
        for (chunk, chunk_index) in self.chunks.iter().zip(span.start / HASH_CHUNK_LENGTH..) {
            let matches = chunk[group_index].iter().zip(chunk_index * HASH_CHUNK_LENGTH..);
            indexes.extend(
                matches.filter(|(other, index)| **other == hash && span.contains(index)).map(|(_, index)| index),
            );
        }
        Some(Habit { habits: self, indexes })
    }
}

impl Habit<'_> {
    fn iter_payments(&self, is_inbound: bool) -> impl DoubleEndedIterator<Item = (usize, &TimelineEntry)> {
        let entries = self.indexes.iter().map(|index| (*index, self.habits.entries.get_entry(*index)));
        entries.filter(move |(_, entry)| entry.has_direction(is_inbound))
    }

    fn count_payments(&self, is_inbound: bool, start: Time) -> f64 {
        self.iter_payments(is_inbound).rev().take_while(|(_, entry)| entry.at >= start).count() as f64
    }

    pub fn compute_feature(&self, feature: &Feature) -> Option<f64> {
        let CustomerHabits { case, entries, amounts, .. } = self.habits;
        let (is_inbound, start) = (case.details.is_inbound(), case.as_of - feature.window);
        match feature.measure {
            Measure::OwnShare => divide(
                100.0 * self.count_payments(is_inbound, start),
                entries.with_direction(is_inbound).count().into(),
            ),
            Measure::OwnCount => Some(self.count_payments(is_inbound, start)),
            Measure::OwnCredits => Some(self.count_payments(!is_inbound, start)),
            Measure::OwnSinceLast => {
                self.iter_payments(is_inbound).next_back().map(|(_, entry)| (case.as_of - entry.at).as_hours())
            }
            Measure::OwnAmountRatio => {
                let paid = self
                    .iter_payments(is_inbound)
                    .filter(|(index, entry)| !entry.is_void() && !amounts[*index].is_nan());
                let (count, sum) =
                    paid.fold((0.0, 0.0), |(count, sum), (index, _)| (count + 1.0, sum + amounts[index]));
                divide(case.amount?.to_f64() * count, sum)
            }
            _ => None,
        }
    }
}
