//! LRU cache of timeline ranges, so that overlapping windows share one database read.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::ops::{Deref, Range};
use std::rc::Rc;

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::columns::{IndexedEntry, IndexedRange};
use super::selection::Selection;
use crate::domain::evidence::MAX_PAYMENTS_PER_WINDOW;
use crate::domain::money::{Currency, Rates};
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;
use crate::storage::ReadTransaction;

const TIME_RESOLUTION: TimeDelta = TimeDelta::from_micros(1);
/// Maximum entries loaded for `prefetch_range`. For an entity with more, windows are loaded on demand.
const MAX_PREFETCH_ENTRIES: usize = 1000;
/// How far a speculative load extends beyond the time range that is known to be needed.
const SPECULATIVE_MARGIN: TimeDelta = TimeDelta::days(15);

pub(super) struct Window<T> {
    indexed: Rc<IndexedRange<T>>,
    range: Range<usize>,
}

impl<T> Deref for Window<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.indexed.entries[self.range.clone()]
    }
}

impl<T: IndexedEntry> Window<T> {
    pub fn empty() -> Self {
        Self { indexed: Rc::new(IndexedRange::new(Vec::new())), range: 0..0 }
    }

    pub fn select(&self) -> Selection<'_, T> {
        Selection::new(&self.indexed, self.range.clone())
    }

    /// Returns the column of amounts in `currency`, for the indexes of this window's selections.
    pub fn get_amounts(&self, currency: Option<Currency>, rates: &Rates) -> Rc<[f64]> {
        self.indexed.get_amounts(currency, rates)
    }
}

/// A contiguous time range of one timeline.
struct CachedRange<T> {
    indexed: Rc<IndexedRange<T>>,
    /// `indexed` contains every entry in `from..=to`.
    from: Time,
    to: Time,
    /// The cache's `access_count` when this range was last used.
    last_access: u64,
}

impl<T: IndexedEntry> CachedRange<T> {
    fn load(db: &ReadTransaction, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<Self> {
        let entries: Vec<T> = db.timelines().get_encoded_entries(entity, from, to, limit)?.decode()?;
        let truncated_from =
            entries.first().filter(|_| entries.len() == limit).map(|first| first.as_ref().at + TIME_RESOLUTION);
        Ok(Self {
            from: truncated_from.unwrap_or(from),
            to,
            indexed: Rc::new(IndexedRange::new(entries)),
            last_access: 0,
        })
    }

    fn size(&self) -> usize {
        self.indexed.entries.len() + 1
    }

    fn get_window(&self, from: Time, to: Time, limit: usize) -> Option<Window<T>> {
        if to > self.to || to + TIME_RESOLUTION < self.from {
            return None;
        }
        let end = self.indexed.times.partition_point(|at| *at <= to);
        let start = end.saturating_sub(limit);
        let start = start + self.indexed.times[start..end].partition_point(|at| *at < from);
        let is_complete = self.from <= from || end - start == limit;
        is_complete.then(|| Window { indexed: Rc::clone(&self.indexed), range: start..end })
    }
}

struct CachedTimeline<T> {
    ranges: Vec<CachedRange<T>>,
    /// The entries returned in windows, less those loaded speculatively. It limits the next speculative load, so the
    /// cache never loads more than twice the entries that it returns.
    load_budget: usize,
}

impl<T: IndexedEntry> CachedTimeline<T> {
    /// Loads a range that has the latest `limit` entries in `from..=to`, and others that are likely to be needed.
    fn load_range(
        &mut self,
        db: &ReadTransaction,
        entity: &Entity,
        (from, to, limit): (Time, Time, usize),
        prefetch_range: Option<(Time, Time)>,
        max_entries: usize,
    ) -> Result<CachedRange<T>> {
        let load_range = |from, to, limit| CachedRange::load(db, entity, from, to, limit);
        let has_window = |range: &CachedRange<T>| range.get_window(from, to, limit).is_some();
        let (prefetch_from, prefetch_to) = prefetch_range.unwrap_or((to, to));
        let (wide_from, wide_to) = (from.min(prefetch_from - (to - from)), to.max(prefetch_to) + SPECULATIVE_MARGIN);
        if self.ranges.iter().all(|range| range.size() <= MAX_PREFETCH_ENTRIES) {
            let lookback = if self.ranges.is_empty() { TimeDelta::ZERO } else { SPECULATIVE_MARGIN };
            let prefetched_range = load_range(wide_from - lookback, wide_to, MAX_PREFETCH_ENTRIES)?;
            if has_window(&prefetched_range) {
                return Ok(prefetched_range);
            }
        }
        let (exact_range, wide_limit) = (load_range(from, to, limit)?, self.load_budget.min(max_entries));
        if wide_limit < exact_range.size() * 2 {
            return Ok(exact_range);
        }
        let ahead_count = (wide_limit - exact_range.size()) * 3 / 4;
        let wide_to = wide_to.min(db.timelines().estimate_time_after(entity, to, ahead_count)?);
        let wide_range = load_range(wide_from.min(from - SPECULATIVE_MARGIN), wide_to, wide_limit)?;
        self.load_budget = self.load_budget.saturating_sub(wide_range.size());
        Ok(if has_window(&wide_range) { wide_range } else { exact_range })
    }
}

pub(super) struct TimelineCache<'a, T> {
    db: &'a ReadTransaction,
    timelines: HashMap<Entity, CachedTimeline<T>>,
    cached_size: usize,
    access_count: u64,
    /// Maximum number of cached entries.
    pub capacity: usize,
    /// Time range of the payments to be scored. The first read of an entity covers all of it.
    pub prefetch_range: Option<(Time, Time)>,
    pub max_window_entries: usize,
}

impl<'a, T: IndexedEntry> TimelineCache<'a, T> {
    pub fn new(db: &'a ReadTransaction, capacity: usize) -> Self {
        Self {
            db,
            timelines: HashMap::default(),
            cached_size: 0,
            access_count: 0,
            capacity,
            prefetch_range: None,
            max_window_entries: MAX_PAYMENTS_PER_WINDOW,
        }
    }

    pub fn get_window(&mut self, entity: Entity, duration: TimeDelta, to: Time) -> Result<Window<T>> {
        self.get_latest_entries(entity, duration, to, self.max_window_entries)
    }

    /// Returns the latest `limit` entries of `entity` in `to - duration..=to`.
    fn get_latest_entries(&mut self, entity: Entity, duration: TimeDelta, to: Time, limit: usize) -> Result<Window<T>> {
        let request @ (from, ..) = (to - duration, to, limit);
        self.access_count += 1;
        let timeline =
            self.timelines.entry(entity.clone()).or_insert(CachedTimeline { ranges: Vec::new(), load_budget: 0 });
        let has_window = |cached_range: &CachedRange<T>| cached_range.get_window(from, to, limit).is_some();
        let cached_range = match timeline.ranges.iter().rposition(has_window) {
            Some(index) => &mut timeline.ranges[index],
            None => {
                let new_range =
                    timeline.load_range(self.db, &entity, request, self.prefetch_range, self.capacity / 2)?;
                let is_superseded =
                    |range: &mut CachedRange<T>| new_range.from <= range.from && range.to <= new_range.to;
                self.cached_size -=
                    timeline.ranges.extract_if(.., is_superseded).map(|range| range.size()).sum::<usize>();
                self.cached_size += new_range.size();
                timeline.ranges.push_mut(new_range)
            }
        };
        let window = cached_range.get_window(from, to, limit).with_context(|| {
            format!("timeline range {from}..={to} is incomplete after loading it from one snapshot")
        })?;
        cached_range.last_access = self.access_count;
        timeline.load_budget += window.len();
        if self.cached_size > self.capacity {
            self.evict_least_recently_used();
        }
        Ok(window)
    }

    /// Frees the timeline of `entity` if it is cheap to load again. The next one then reuses its memory while that is
    /// still in the processor's cache.
    pub fn release_if_small(&mut self, entity: Entity) {
        if let Entry::Occupied(timeline) = self.timelines.entry(entity)
            && let size @ ..=MAX_PREFETCH_ENTRIES = timeline.get().ranges.iter().map(CachedRange::size).sum()
        {
            timeline.remove();
            self.cached_size -= size;
        }
    }

    fn iter_ranges(&self) -> impl Iterator<Item = &CachedRange<T>> {
        self.timelines.values().flat_map(|timeline| &timeline.ranges)
    }

    fn evict_least_recently_used(&mut self) {
        let mut ranges_by_recency: Vec<(u64, usize)> =
            self.iter_ranges().map(|cached_range| (cached_range.last_access, cached_range.size())).collect();
        ranges_by_recency.sort_unstable_by_key(|(last_access, _)| Reverse(*last_access));
        let mut remaining_capacity = self.capacity / 4 * 3;
        let retained_accesses = ranges_by_recency.iter().map_while(|(last_access, size)| {
            remaining_capacity.checked_sub(*size).map(|remaining| remaining_capacity = remaining).map(|()| *last_access)
        });
        let min_retained_access = retained_accesses.last().unwrap_or(self.access_count).max(1);
        self.timelines.retain(|_, timeline| {
            timeline.ranges.retain(|cached_range| cached_range.last_access >= min_retained_access);
            !timeline.ranges.is_empty()
        });
        self.cached_size = self.iter_ranges().map(CachedRange::size).sum();
    }
}

#[cfg(test)]
#[test]
fn window_is_independent_of_cache_state() {
    use crate::domain::records::Payment;
    use crate::domain::timeline::PaymentSummary;
    use crate::storage::{AccessMode, Location, ProjectionWriter};

    let directory = tempfile::tempdir().unwrap();
    let storage = crate::storage::Database {
        location: Location::File(directory.path().join("desk.db")),
        clock: crate::clock::Clock::System,
    }
    .open(AccessMode::Create)
    .unwrap();
    let mut rng = fastrand::Rng::with_seed(5);
    let to_timestamp = |minutes: i64| Time::EPOCH + TimeDelta::minutes(minutes);
    // Many timestamps are equal, so window boundaries fall between payments with the same timestamp.
    let build_payment = |n: u32| Payment {
        txn_id: format!("T{n:05}").as_str().into(),
        customer_id: ["busy", "busy", "busy", "quiet"][n as usize % 4].into(),
        at: to_timestamp(rng.i64(0..100).pow(2)),
        amount: Default::default(),
        details: Default::default(),
        outcome: None,
        attributes: Default::default(),
        first_attributes: None,
        version: Default::default(),
    };
    let payments: Vec<Payment> = (0..24_000).map(build_payment).collect();
    let check_windows = |tx: &crate::storage::WriteTransaction| {
        let mut projection = ProjectionWriter::new(tx, Time::EPOCH)?;
        projection.insert_new_payments(&payments.iter().collect::<Vec<_>>())?;
        projection.flush()?;
        let mut cache = TimelineCache::<PaymentSummary>::new(tx, 12_000);
        for _ in 0..200 {
            let (customer, limit) = (["busy", "quiet"][rng.usize(..2)], [1, 70, 500, 3000][rng.usize(..4)]);
            let (to, duration) = (to_timestamp(rng.i64(0..105).pow(2)), TimeDelta::minutes(rng.i64(0..90).pow(2)));
            cache.prefetch_range = rng.bool().then(|| (to, to + TimeDelta::minutes(rng.i64(0..5000))));
            let is_in_window = |record: &&Payment| {
                record.customer_id.as_str() == customer && (to - duration..=to).contains(&record.at)
            };
            let mut expected: Vec<_> =
                payments.iter().filter(is_in_window).map(|record| (record.at, &record.txn_id)).collect();
            expected.sort_by_key(|(timestamp, _)| *timestamp);
            let window = cache.get_latest_entries(Entity::from_customer(&customer.into()), duration, to, limit)?;
            let actual: Vec<_> = window.iter().map(|entry| (entry.at, &entry.id)).collect();
            assert!(actual == expected[expected.len().saturating_sub(limit)..]);
        }
        // Short windows on either side of a long window must not evict or copy its cached range.
        let mut cache = TimelineCache::<PaymentSummary>::new(tx, 12_000);
        let mut get_window = |to, limit| {
            cache.get_latest_entries(Entity::from_customer(&"busy".into()), TimeDelta::days(9), to_timestamp(to), limit)
        };
        let long_window = get_window(6000, 3000)?;
        get_window(8000, 70).and(get_window(1500, 70))?;
        assert!(Rc::ptr_eq(&long_window.indexed, &get_window(6000, 3000)?.indexed));
        Ok(())
    };
    storage.write(check_windows).unwrap();
}
