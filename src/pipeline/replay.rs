//! Computes the point-in-time evidence of many stored payments, on several threads.

use anyhow::{Result, anyhow};

use crate::domain::evidence::{Evidence, MAX_PAYMENTS_PER_WINDOW};
use crate::domain::ids::CustomerId;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::TimelineEntry;
use crate::features::{FeatureReader, PaymentSelection};
use crate::policy::Rules;
use crate::runtime::count_parallel_threads;
use crate::storage::{AccessMode, Storage};

const MAX_BUSY_ENTRIES_PER_RANGE: usize = 200_000;

/// Applies `map_payment` to each payment in `selection` and its point-in-time evidence. `on_progress` receives the
/// customer count increment and the total customer count.
pub fn replay_payments<T: Send>(
    storage: &Storage,
    rules: &Rules,
    selection: &PaymentSelection,
    on_progress: &(impl Fn(usize, usize) + Sync),
    map_payment: impl Fn(&TimelineEntry, &Evidence) -> Option<T> + Sync,
) -> Result<Vec<T>> {
    let (customers, busy_entries) = storage.read(|db| {
        let busy_entries = db.timelines().estimate_busy_entries(selection.range, MAX_PAYMENTS_PER_WINDOW)?;
        Ok((db.timelines().list_customers_with_timeline()?, busy_entries))
    })?;
    let (ranges, mut results) = (split_range(selection.range, busy_entries), Vec::new());
    let on_progress = |increment, total| on_progress(increment, total * ranges.len());
    for &range in &ranges {
        let selection = PaymentSelection { range, ..*selection };
        results.extend(replay_customers(storage, rules, (&customers, 1), &selection, &on_progress, &map_payment)?);
    }
    Ok(results)
}

/// Each customer's payments span the whole range, so the busy entities' entries in it must fit the timeline cache, or
/// they would be read again for every customer. Splits `from..=to` into ranges in which they do.
fn split_range((from, to): (Time, Time), busy_entries: Option<(usize, Time, Time)>) -> Vec<(Time, Time)> {
    let Some((entry_count, first_at, last_at)) = busy_entries else { return vec![(from, to)] };
    let range_count = entry_count.div_ceil(MAX_BUSY_ENTRIES_PER_RANGE) as i64;
    let step_micros = (last_at - first_at).as_micros() / range_count;
    let mut starts =
        Vec::from_iter((1..range_count).map(|index| first_at + TimeDelta::from_micros(step_micros * index)));
    starts.insert(0, from);
    starts.dedup();
    let ends = starts[1..].iter().map(|start| *start - TimeDelta::from_micros(1)).chain([to]);
    starts.iter().copied().zip(ends).collect()
}

/// Like `replay_payments`, for the payments of `customers` that are in `selection`. Each thread gets at least
/// `min_partition_size` customers.
pub(super) fn replay_customers<T: Send>(
    storage: &Storage,
    rules: &Rules,
    (customers, min_partition_size): (&[CustomerId], usize),
    selection: &PaymentSelection,
    on_progress: &(impl Fn(usize, usize) + Sync),
    map_payment: impl Fn(&TimelineEntry, &Evidence) -> Option<T> + Sync,
) -> Result<Vec<T>> {
    let replay_partition = |storage: &Storage, partition: &[CustomerId]| {
        let mut results = Vec::new();
        let on_progress = |increment| on_progress(increment, customers.len());
        storage.read(|db| {
            FeatureReader::replay(db, rules, (partition, on_progress), selection, |entry, evidence| {
                results.extend(map_payment(entry, &evidence))
            })
        })?;
        Ok(results)
    };
    let mut partitions = customers.chunks(customers.len().div_ceil(count_parallel_threads()).max(min_partition_size));
    let (first_partition, database) = (partitions.next().unwrap_or_default(), storage.database());
    std::thread::scope(|scope| {
        let workers: Vec<_> = partitions
            .map(|partition| scope.spawn(|| replay_partition(&database.open(AccessMode::Read)?, partition)))
            .collect();
        let mut results = replay_partition(storage, first_partition)?;
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|_| Err(anyhow!("a payment replay thread panicked")))?);
        }
        Ok(results)
    })
}

#[cfg(test)]
#[test]
fn split_ranges_cover_the_range_once() {
    let [from, first_at, last_at, to] = [-5, 0, 90, 200].map(Time::from_micros);
    let split = |entry_count, last_at| {
        let ranges = split_range((from, to), Some((entry_count, first_at, last_at)));
        Vec::from_iter(ranges.into_iter().map(|(start, end)| (start.as_micros(), end.as_micros())))
    };
    assert_eq!(split(500_000, last_at), [(-5, 29), (30, 59), (60, 200)]);
    assert_eq!(split(500_000, first_at), [(-5, -1), (0, 200)]);
    assert_eq!(split(20_000, last_at), [(-5, 200)]);
}
