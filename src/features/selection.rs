//! A filtered view of a timeline window, which is counted and searched on the columns of its range.

use std::ops::Range;

use super::columns::{CHUNK_LENGTH, FlagFilter, IndexedEntry, IndexedRange, KeyColumn, KeyField, NO_KEY, flag};
use super::totals::Totals;
use crate::domain::money::{Currency, Rates};
use crate::domain::time::{Time, TimeDelta};

pub(super) struct Selection<'w, T> {
    range: &'w IndexedRange<T>,
    flags: &'w [u8],
    start: usize,
    end: usize,
    /// The indexes of the scored payment and of its alert's label-only entry.
    excluded_indexes: [Option<usize>; 2],
    filter: FlagFilter,
    /// A column's ids, and the id to match.
    key: Option<(&'w [u32], u32)>,
    /// A column of amounts, and the inclusive bounds to match.
    amounts: Option<(&'w [f64], f64, f64)>,
}

impl<T> Clone for Selection<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Selection<'_, T> {}

fn count_true(results: impl Iterator<Item = bool>) -> u32 {
    results.map(u32::from).fold(0, u32::wrapping_add)
}

impl<'w, T: IndexedEntry> Selection<'w, T> {
    pub fn new(range: &'w IndexedRange<T>, Range { start, end }: Range<usize>) -> Self {
        let (excluded_indexes, filter, key, amounts) = Default::default();
        Self { range, flags: range.get_flags(), start, end, excluded_indexes, filter, key, amounts }
    }

    /// Excludes the last payment and the last label-only entry that satisfy `is_excluded`.
    pub fn exclude(self, is_excluded: impl Fn(&T) -> bool) -> Self {
        let find_index = |entries: Self| entries.iter_indexes().rfind(|index| is_excluded(&self.range.entries[*index]));
        Self { excluded_indexes: [self.without(flag::LABEL_ONLY), self.with(flag::LABEL_ONLY)].map(find_index), ..self }
    }

    fn find_first_index_at(&self, at: Time) -> usize {
        self.start + self.range.times[self.start..self.end].partition_point(|other| *other < at)
    }

    /// The entries at `at` or later.
    pub fn since(self, at: Time) -> Self {
        Self { start: self.find_first_index_at(at), ..self }
    }

    /// The entries strictly before `at`.
    pub fn before(self, at: Time) -> Self {
        Self { end: self.find_first_index_at(at), ..self }
    }

    /// The entries strictly after `at`.
    pub fn after(self, at: Time) -> Self {
        self.since(at + TimeDelta::from_micros(1))
    }

    /// The entries that follow the one at `index`.
    pub fn after_index(self, index: usize) -> Self {
        Self { start: (index + 1).clamp(self.start, self.end), ..self }
    }

    /// The entries that precede the last one that satisfies `is_end`, or all if none does.
    pub fn until(self, is_end: impl Fn(&T) -> bool) -> Self {
        let offset = self.range.entries[self.start..self.end].iter().rposition(is_end);
        Self { end: offset.map_or(self.end, |offset| self.start + offset), ..self }
    }

    /// The latest `count` entries of the time span, before they are filtered.
    pub fn limit_to_latest(self, count: usize) -> Self {
        Self { start: self.start.max(self.end.saturating_sub(count)), ..self }
    }

    /// Returns the indexes of the time span, before they are filtered.
    pub fn get_span(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn get_range(&self) -> &'w IndexedRange<T> {
        self.range
    }

    /// Returns the running totals of the entries that match this selection's flags.
    pub fn get_running_totals(&self, currency: Option<Currency>, rates: &Rates) -> std::rc::Rc<[Totals]> {
        self.range.get_running_totals(currency, self.filter, rates)
    }

    pub fn with(self, flags: u8) -> Self {
        Self { filter: FlagFilter { mask: self.filter.mask | flags, value: self.filter.value | flags }, ..self }
    }

    pub fn without(self, flags: u8) -> Self {
        Self { filter: FlagFilter { mask: self.filter.mask | flags, value: self.filter.value & !flags }, ..self }
    }

    /// The payments, not label-only entries, in one direction.
    pub fn with_direction(self, is_inbound: bool) -> Self {
        let payments = self.without(flag::LABEL_ONLY);
        if is_inbound { payments.with(flag::INBOUND) } else { payments.without(flag::INBOUND) }
    }

    /// Returns the column of `field` for the entries that match this selection's flags.
    pub fn get_keys(&self, field: KeyField) -> std::rc::Rc<KeyColumn> {
        self.range.get_keys(field, self.filter)
    }

    pub fn with_key(self, column: &'w KeyColumn, key: &str) -> Self {
        match column.id_by_key.get(key) {
            Some(id) => Self { key: Some((&column.ids, *id)), ..self },
            None => Self { end: self.start, ..self },
        }
    }

    /// The entries whose element of `amounts` is in `min..=max`, which NaN never is.
    pub fn with_amount(self, amounts: &'w [f64], min: f64, max: f64) -> Self {
        Self { amounts: Some((amounts, min, max)), ..self }
    }

    #[inline]
    fn matches_columns(&self, index: usize) -> bool {
        self.filter.matches(self.flags[index])
            && self.key.is_none_or(|(ids, id)| ids[index] == id)
            && self.amounts.is_none_or(|(amounts, min, max)| (min..=max).contains(&amounts[index]))
    }

    #[inline]
    fn is_selected(&self, index: usize) -> bool {
        self.matches_columns(index) && !self.excluded_indexes.contains(&Some(index))
    }

    fn iter_excluded_indexes(&self) -> impl Iterator<Item = usize> {
        let is_match = |index: &usize| (self.start..self.end).contains(index) && self.matches_columns(*index);
        self.excluded_indexes.into_iter().flatten().filter(is_match)
    }

    /// Counts the matches in `indexes`, including the excluded entries.
    fn count_in_columns(&self, indexes: Range<usize>) -> u32 {
        let filter = self.filter;
        let flags = self.flags[indexes.clone()].iter().map(|flags| filter.matches(*flags));
        let keys = self.key.map(|(ids, id)| ids[indexes.clone()].iter().map(move |other| *other == id));
        let amounts = (self.amounts)
            .map(|(amounts, min, max)| amounts[indexes].iter().map(move |amount| (min <= *amount) & (*amount <= max)));
        let and = |(a, b): (bool, bool)| a & b;
        match (keys, amounts) {
            (None, None) => count_true(flags),
            (Some(keys), None) => count_true(flags.zip(keys).map(and)),
            (None, Some(amounts)) => count_true(flags.zip(amounts).map(and)),
            (Some(keys), Some(amounts)) => count_true(flags.zip(keys).map(and).zip(amounts).map(and)),
        }
    }

    pub fn count(&self) -> u32 {
        self.count_in_columns(self.start..self.end) - self.iter_excluded_indexes().count() as u32
    }

    /// Yields the selection's indexes, split at the multiples of `CHUNK_LENGTH`.
    fn iter_chunks(self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        (self.start / CHUNK_LENGTH..self.end.div_ceil(CHUNK_LENGTH))
            .map(move |chunk| (chunk * CHUNK_LENGTH).max(self.start)..((chunk + 1) * CHUNK_LENGTH).min(self.end))
    }

    /// Yields indexes into the range, oldest first.
    pub fn iter_indexes(self) -> impl DoubleEndedIterator<Item = usize> {
        // Counting is vectorised, so it is the faster way to skip the many chunks of a long window that have no match.
        let is_short = self.end.saturating_sub(self.start) <= CHUNK_LENGTH * 4;
        let chunks = self.iter_chunks().filter(move |chunk| is_short || self.count_in_columns(chunk.clone()) > 0);
        chunks.flatten().filter(move |index| self.is_selected(*index))
    }

    pub fn get_entry(&self, index: usize) -> &'w T {
        &self.range.entries[index]
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'w T> {
        self.iter_indexes().map(move |index| self.get_entry(index))
    }

    pub fn get_first_time(self) -> Option<Time> {
        self.iter().next().map(|entry| entry.as_ref().at)
    }

    /// Yields the indexes of the entries that have a fraud label or several labels.
    pub fn iter_suspect_indexes(self) -> impl DoubleEndedIterator<Item = usize> {
        let indexes = &self.range.get_labels().suspect_indexes;
        let [start, end] = [self.start, self.end].map(|bound| indexes.partition_point(|index| *index < bound));
        indexes[start..end].iter().copied().filter(move |index| self.is_selected(*index))
    }

    /// Returns the column of the times at which an entry's only label, if it is genuine, is known.
    pub fn get_genuine_times(&self) -> &'w [Time] {
        &self.range.get_labels().genuine_times
    }

    /// Yields the indexes of the entries whose only label is genuine and known by `known_by`.
    pub fn iter_genuine_indexes(self, known_by: Time) -> impl DoubleEndedIterator<Item = usize> {
        let labels = self.range.get_labels();
        let chunks =
            self.iter_chunks().filter(move |chunk| labels.chunk_minima[chunk.start / CHUNK_LENGTH] <= known_by);
        chunks.flatten().filter(move |index| labels.genuine_times[*index] <= known_by && self.is_selected(*index))
    }

    /// Returns the first time after `known_by` at which an entry in the selection's time span becomes known as genuine.
    pub fn find_next_genuine_time(&self, known_by: Time) -> Option<Time> {
        let times = self.range.get_labels().genuine_times[self.start..self.end].iter().copied();
        times.filter(|at| *at > known_by).min().filter(|at| *at != Time::FAR_FUTURE)
    }

    /// Counts those of the distinct `keys` that no entry in the selection's time span has.
    pub fn count_absent_keys<'k>(self, column: &KeyColumn, keys: impl Iterator<Item = &'k str>) -> u32 {
        let mut keys = keys.peekable();
        if keys.peek().is_none() {
            return 0;
        }
        let mut is_present = vec![false; column.id_by_key.len() + 1];
        column.ids[self.start..self.end].iter().for_each(|id| is_present[*id as usize] = true);
        count_true(keys.map(|key| column.id_by_key.get(key).is_none_or(|id| !is_present[*id as usize])))
    }

    /// Counts the distinct keys, other than `except`, whose first entry in this selection is at `since` or later.
    /// `column` must come from this selection's `get_keys`.
    pub fn count_new_keys(self, column: &KeyColumn, since: Time, except: Option<&str>) -> u32 {
        let recent_start = self.find_first_index_at(since);
        let is_first = |previous_end: &u32| *previous_end <= self.start as u32;
        let count = count_true(column.previous_ends[recent_start..self.end].iter().map(is_first));
        // The keys of `except` and of the excluded entries are recounted by the exact rule.
        let except_id = except.and_then(|key| column.id_by_key.get(key).copied());
        let mut special_ids =
            Vec::from_iter(self.iter_excluded_indexes().map(|index| column.ids[index]).chain(except_id));
        special_ids.sort_unstable();
        special_ids.dedup();
        special_ids.into_iter().filter(|id| *id != NO_KEY).fold(count, |count, id| {
            let with_id = Selection { key: Some((&column.ids[..], id)), ..self };
            let is_new =
                |entries: Selection<T>| entries.iter_indexes().next().is_some_and(|index| index >= recent_start);
            let was_counted = is_new(Selection { excluded_indexes: [None; 2], ..with_id });
            count - u32::from(was_counted) + u32::from(Some(id) != except_id && is_new(with_id))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::domain::money::{Amount, Rates};
    use crate::domain::records::{Direction, PaymentDetails};
    use crate::domain::timeline::{Label, LabelSource, TimelineEntry};
    use crate::tests::build_proptest_config;

    fn to_time(minutes: i64) -> Time {
        Time::EPOCH + TimeDelta::minutes(minutes)
    }

    prop_compose! {
        fn generate_entry()(
            minutes in 0..100_i64,
            amount in 0..9_i64,
            (is_inbound, is_label_only) in (any::<bool>(), prop::bool::weighted(0.05)),
            device in prop::option::of("[a-z][ab]"),
            label in prop::option::of((prop::bool::weighted(0.2), 0..100_i64)),
        ) -> TimelineEntry {
            let direction = is_inbound.then_some(Direction::In);
            let details = PaymentDetails { direction, device_id: device.as_deref().map(Into::into), ..Default::default() };
            let label = label.map(|(is_fraud, minutes)| Label { is_fraud, known_at: to_time(minutes), source: LabelSource::Dated });
            let amount = Amount::from_f64_rounded(amount as f64);
            let mut entry = TimelineEntry::new("".into(), "C".into(), to_time(minutes), amount, &details, label.into_iter().collect());
            entry.summary.is_label_only = is_label_only;
            entry
        }
    }

    proptest! {
        #![proptest_config(build_proptest_config(200))]

        #[test]
        fn selection_equals_a_scan_of_the_entries(
            mut entries in prop::collection::vec(generate_entry(), 1..400),
            [from, recent_from, known_by] in prop::array::uniform3((0..100_i64).prop_map(to_time)),
            (excluded_index, key) in (any::<prop::sample::Index>(), "[a-z][ab]"),
        ) {
            entries.sort_by_key(|entry| entry.at);
            excluded_index.get_mut(&mut entries).summary.id = "current".into();
            let range = IndexedRange::new(entries.clone());
            let is_current = |entry: &TimelineEntry| entry.id.as_str() == "current";
            let debits = Selection::new(&range, 0..entries.len()).exclude(is_current).since(from).with_direction(false);
            entries.retain(|entry| !is_current(entry) && entry.at >= from && entry.is_outbound());
            let list_expected = |is_match: &dyn Fn(&TimelineEntry) -> bool| Vec::from_iter(entries.iter().filter(|entry| is_match(entry)));

            let (devices, amounts) = (debits.get_keys(KeyField::Device), range.get_amounts(None, &Rates::default()));
            let selection = debits.with_key(&devices, &key).with_amount(&amounts, 2.0, 7.0);
            let expected = list_expected(&|entry| {
                entry.get_key(KeyField::Device) == Some(&key) && (2.0..=7.0).contains(&entry.amount.to_f64())
            });
            prop_assert_eq!(selection.count() as usize, expected.len());
            prop_assert_eq!(Vec::from_iter(selection.iter()), expected);

            let genuine = debits.iter_genuine_indexes(known_by).map(|index| debits.get_entry(index));
            prop_assert_eq!(Vec::from_iter(genuine), list_expected(&|entry| entry.is_fraud(known_by) == Some(false)));
            let suspects = debits.iter_suspect_indexes().map(|index| debits.get_entry(index));
            prop_assert_eq!(Vec::from_iter(suspects), list_expected(&|entry| entry.is_fraud(Time::FAR_FUTURE) == Some(true)));

            let list_devices = |is_recent: bool| {
                let period = entries.iter().filter(|entry| (entry.at >= recent_from) == is_recent);
                BTreeSet::from_iter(period.filter_map(|entry| entry.get_key(KeyField::Device)).filter(|device| *device != key))
            };
            let new_device_count = list_devices(true).difference(&list_devices(false)).count();
            prop_assert_eq!(debits.count_new_keys(&devices, recent_from, Some(&key)) as usize, new_device_count);
        }
    }
}
