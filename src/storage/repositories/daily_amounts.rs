//! Daily histograms of amounts by currency and direction, for point-in-time percentiles.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::settings::Setting;
use crate::domain::distribution::{AmountDistribution, MIN_SAMPLE_SIZE, get_bin_index};
use crate::domain::evidence::HISTORY_WINDOW;
use crate::domain::money::Money;
use crate::domain::time::Time;
use crate::storage::connection::Storage;
use crate::storage::sample_cache::{DayKey, MICROS_PER_DAY, Sample, SampleCache};
use crate::storage::sql::{Row, params};
use crate::storage::transaction::{ReadTransaction, WriteTransaction};

/// The number of a day's first payments stored individually. They extend a sample that has fewer payments than this.
const MAX_EARLIEST_PAYMENTS: usize = 500;
/// Without a batch run, open cases are rescored each time a currency's payment count grows by this factor.
const RESCORE_GROWTH_FACTOR: f64 = 1.05;
const MAX_CACHED_DAYS: usize = 2000;
const PAIR_BYTES: usize = 6;

fn get_millisecond_of_day(at: Time) -> u32 {
    (at.as_micros().rem_euclid(MICROS_PER_DAY) / 1000) as u32
}

/// Encodes `(bin, number)` pairs. `number` is a count in `histogram`, and the millisecond of the day in `earliest`.
fn encode_pairs(pairs: impl Iterator<Item = (u16, u32)>) -> Vec<u8> {
    pairs.flat_map(|(bin, number)| bin.to_le_bytes().into_iter().chain(number.to_le_bytes())).collect()
}

fn decode_pairs(bytes: &[u8]) -> impl Iterator<Item = (u16, u32)> {
    let pairs = bytes.as_chunks::<PAIR_BYTES>().0.iter();
    pairs.map(|&[low, high, ref number @ ..]| (u16::from_le_bytes([low, high]), u32::from_le_bytes(*number)))
}

#[derive(Default)]
struct DayChanges {
    count_by_bin: HashMap<u16, i64>,
    /// The millisecond of the day and the bin of each payment.
    added: Vec<(u32, u16)>,
    removed: Vec<(u32, u16)>,
}

/// Buffers the changes of one transaction.
#[derive(Default)]
pub(in crate::storage) struct DailyAmountsWriter {
    changes: HashMap<DayKey, DayChanges>,
}

impl DailyAmountsWriter {
    pub fn add(&mut self, money: Money, is_inbound: bool, at: Time) {
        let changes = self.changes.entry(DayKey::new(money.currency, is_inbound, at)).or_default();
        let bin = get_bin_index(money.amount);
        *changes.count_by_bin.entry(bin).or_default() += 1;
        changes.added.push((get_millisecond_of_day(at), bin));
        if changes.added.len() >= MAX_EARLIEST_PAYMENTS * 4 && changes.removed.is_empty() {
            changes.added.select_nth_unstable(MAX_EARLIEST_PAYMENTS);
            changes.added.truncate(MAX_EARLIEST_PAYMENTS);
        }
    }

    pub fn remove(&mut self, money: Money, is_inbound: bool, at: Time) {
        let changes = self.changes.entry(DayKey::new(money.currency, is_inbound, at)).or_default();
        let bin = get_bin_index(money.amount);
        *changes.count_by_bin.entry(bin).or_default() -= 1;
        changes.removed.push((get_millisecond_of_day(at), bin));
    }

    pub fn flush(self, tx: &WriteTransaction) -> Result<()> {
        let mut changes: Vec<(DayKey, DayChanges)> = self.changes.into_iter().collect();
        changes.sort_unstable_by_key(|(key, _)| *key);
        for series in changes.chunk_by_mut(|a, b| (a.0.currency, a.0.is_inbound) == (b.0.currency, b.0.is_inbound)) {
            let first_key = series[0].0;
            let sql = "SELECT CAST(sum(payment_count) AS BIGINT), max(day) FROM daily_amounts WHERE currency = ?1 AND inbound = ?2";
            let read_totals = |row: &mut Row| Ok((row.take::<Option<u64>>()?.unwrap_or(0), row.take::<Option<i64>>()?));
            let (previous_count, last_day) = tx
                .query_first(sql, params![first_key.get_currency_code(), first_key.is_inbound], read_totals)?
                .unwrap_or_default();
            if Some(first_key.day) < last_day {
                tx.settings_mut().set_setting(Setting::PastAmountsVersion, &fastrand::u64(..).to_string())?;
            }
            let count_delta: i64 = series.iter().flat_map(|(_, changes)| changes.count_by_bin.values()).sum();
            series.iter_mut().try_for_each(|(key, changes)| write_day(tx, key, std::mem::take(changes)))?;
            let compute_growth_step =
                |count: u64| (count.max(MIN_SAMPLE_SIZE - 1) as f64).log(RESCORE_GROWTH_FACTOR).floor();
            let count = previous_count.saturating_add_signed(count_delta);
            if compute_growth_step(count) != compute_growth_step(previous_count)
                || (previous_count..=count).contains(&MIN_SAMPLE_SIZE)
            {
                tx.jobs_mut().enqueue_rescore_since(Time::from_micros(first_key.day * MICROS_PER_DAY))?;
            } else if get_stale_day(tx)?.is_none_or(|stale_day| first_key.day < stale_day) {
                tx.settings_mut().set_setting(Setting::StaleDistributionDay, &first_key.day.to_string())?;
            }
        }
        Ok(())
    }
}

fn get_stale_day(db: &ReadTransaction) -> Result<Option<i64>> {
    db.settings().get_parsed_setting(Setting::StaleDistributionDay)
}

impl Storage {
    /// Enqueues scoring jobs for the open alerts whose amount percentile may have changed, however slightly.
    pub fn enqueue_distribution_changes(&self) -> Result<()> {
        if self.read(get_stale_day)?.is_none() {
            return Ok(());
        }
        self.write(|tx| {
            if let Some(day) = get_stale_day(tx)? {
                tx.jobs_mut().enqueue_rescore_since(Time::from_micros(day * MICROS_PER_DAY))?;
            }
            tx.settings_mut().set_setting(Setting::StaleDistributionDay, "")
        })
    }
}

fn write_day(tx: &WriteTransaction, key: &DayKey, changes: DayChanges) -> Result<()> {
    let DayChanges { count_by_bin, added: mut earliest, mut removed } = changes;
    let mut counts: BTreeMap<u16, i64> = count_by_bin.into_iter().collect();
    let sql = "SELECT histogram, earliest FROM daily_amounts WHERE currency = ?1 AND inbound = ?2 AND day = ?3";
    tx.query_first(sql, params![key.get_currency_code(), key.is_inbound, key.day], |row| {
        decode_pairs(row.take()?).for_each(|(bin, count)| *counts.entry(bin).or_default() += i64::from(count));
        earliest.extend(decode_pairs(row.take()?).map(|(bin, millisecond)| (millisecond, bin)));
        Ok(())
    })?;
    earliest.sort_unstable();
    removed.sort_unstable();
    let mut removed = removed.into_iter().peekable();
    earliest.retain(|payment| {
        while removed.next_if(|other| other < payment).is_some() {}
        removed.next_if_eq(payment).is_none()
    });
    counts.retain(|_, count| *count > 0);
    let payment_count: i64 = counts.values().sum();
    let histogram =
        encode_pairs(counts.into_iter().map(|(bin, count)| (bin, u32::try_from(count).unwrap_or(u32::MAX))));
    let earliest =
        encode_pairs(earliest.into_iter().take(MAX_EARLIEST_PAYMENTS).map(|(millisecond, bin)| (bin, millisecond)));
    tx.execute(
        "INSERT INTO daily_amounts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (currency, inbound, day)
         DO UPDATE SET payment_count = ?4, histogram = ?5, earliest = ?6",
        params![key.get_currency_code(), key.is_inbound, key.day, payment_count, histogram, earliest],
    )
}

/// Computes percentiles on one snapshot, and caches what it reads.
pub struct AmountDistributions<'a> {
    db: &'a ReadTransaction,
    samples: HashMap<DayKey, Arc<Sample>>,
}

impl<'a> AmountDistributions<'a> {
    pub fn new(db: &'a ReadTransaction) -> Self {
        Self { db, samples: HashMap::default() }
    }

    /// Returns the start of the latest day that has a payment and is not in the future.
    pub fn find_latest_day(&self) -> Result<Option<Time>> {
        let sql = "SELECT max(day) FROM daily_amounts WHERE payment_count > 0 AND day <= ?1";
        let day: Option<i64> =
            self.db.query_value(sql, params![self.db.now().as_micros().div_euclid(MICROS_PER_DAY)])?;
        Ok(day.map(|day| Time::from_micros(day * MICROS_PER_DAY)))
    }

    /// Returns the percentile of `money` among all payments in its currency and direction in the 90 days before `at`.
    pub fn compute_percentile(&mut self, money: Money, is_inbound: bool, at: Time) -> Result<Option<f64>> {
        if self.samples.len() > MAX_CACHED_DAYS {
            self.samples.clear();
        }
        let key = DayKey::new(money.currency, is_inbound, at);
        let sample = match self.samples.entry(key) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(slot) => slot.insert(get_sample(self.db, key)?),
        };
        let earlier_count = sample.milliseconds.partition_point(|other| *other < get_millisecond_of_day(at));
        Ok(sample.earlier_days.compute_percentile(money.amount, &sample.bins[..earlier_count]))
    }
}

fn get_sample(db: &ReadTransaction, key: DayKey) -> Result<Arc<Sample>> {
    let (version, mut cache) = (db.settings().get_setting(Setting::PastAmountsVersion)?, db.sample_cache.borrow_mut());
    if cache.version != version || cache.samples.len() > MAX_CACHED_DAYS {
        *cache = SampleCache { version, ..SampleCache::default() };
    }
    if let Some(sample) = cache.samples.get(&key) {
        return Ok(Arc::clone(sample));
    }
    let sample = Arc::new(read_sample(db, &key)?);
    // The version stays when only the last day changes. That day is in a sample that is small, or is for a later day.
    let sql = "SELECT 1 FROM daily_amounts WHERE currency = ?1 AND inbound = ?2 AND day >= ?3 LIMIT 1";
    if sample.earlier_days.count_payments() >= MAX_EARLIEST_PAYMENTS as u64
        && db.has_rows(sql, params![key.get_currency_code(), key.is_inbound, key.day])?
    {
        cache.samples.insert(key, Arc::clone(&sample));
    }
    Ok(sample)
}

fn read_sample(db: &ReadTransaction, key: &DayKey) -> Result<Sample> {
    let (currency, first_day) = (key.get_currency_code(), key.day - HISTORY_WINDOW.as_micros() / MICROS_PER_DAY);
    let sql = "SELECT histogram FROM daily_amounts WHERE currency = ?1 AND inbound = ?2 AND day >= ?3 AND day < ?4";
    let histograms: Vec<Vec<u8>> = db.query_column(sql, params![currency, key.is_inbound, first_day, key.day])?;
    let earlier_days = AmountDistribution::from_bin_counts(histograms.iter().flat_map(|bytes| decode_pairs(bytes)));
    let mut earliest = Vec::new();
    if earlier_days.count_payments() < MAX_EARLIEST_PAYMENTS as u64 {
        let sql = "SELECT earliest FROM daily_amounts WHERE currency = ?1 AND inbound = ?2 AND day = ?3";
        earliest = db.query_value(sql, params![currency, key.is_inbound, key.day])?.unwrap_or_default();
    }
    let (bins, milliseconds) = decode_pairs(&earliest).unzip();
    Ok(Sample { earlier_days, milliseconds, bins })
}
