//! Compact columns over a cached range of a timeline, each built at first use.
//!
//! A window of a busy entity has thousands of entries, and moves by one for each payment that is scored. Counting on
//! these columns is vectorised, and about a hundred times as fast as visiting the entries.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use compact_str::CompactString;
use foldhash::HashMap;

use super::totals::Totals;
use crate::domain::money::{Currency, Rates};
use crate::domain::time::Time;
use crate::domain::timeline::{PaymentSummary, TimelineEntry};
use crate::storage::FromEntryRef;

/// The bits of the flags column.
pub(super) mod flag {
    pub const INBOUND: u8 = 1;
    pub const LABEL_ONLY: u8 = 1 << 1;
    pub const VOID: u8 = 1 << 2;
    pub const DECLINED: u8 = 1 << 3;
    pub const HAS_COUNTRY: u8 = 1 << 4;
    pub const HAS_DEVICE: u8 = 1 << 5;
    pub const HAS_PAYEE_ID: u8 = 1 << 6;
    pub const HAS_PAYEE_NAME: u8 = 1 << 7;
}

/// The entries per element of `LabelColumns::chunk_minima`.
pub(super) const CHUNK_LENGTH: usize = 128;
pub(super) const HASH_CHUNK_LENGTH: usize = 32;
const MAX_INITIAL_KEY_CAPACITY: usize = 200;
/// In `KeyColumn::ids`, an entry without the key.
pub(super) const NO_KEY: u32 = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyField {
    Customer,
    Payee,
    Card,
    Device,
    Country,
}

/// An entry type that can be indexed. `PaymentSummary` has only the customer key, and none of the `HAS_` flags.
pub(super) trait IndexedEntry: FromEntryRef {
    fn get_key(&self, field: KeyField) -> Option<&str>;

    fn get_detail_flags(&self) -> u8 {
        0
    }
}

impl IndexedEntry for PaymentSummary {
    fn get_key(&self, field: KeyField) -> Option<&str> {
        (field == KeyField::Customer).then(|| self.customer_id.as_str())
    }
}

impl IndexedEntry for TimelineEntry {
    fn get_key(&self, field: KeyField) -> Option<&str> {
        match field {
            KeyField::Customer => Some(self.customer_id.as_str()),
            KeyField::Payee => self.payee.as_ref().map(|payee| payee.as_str()),
            KeyField::Card => self.card_id.as_ref().map(|card| card.as_str()),
            KeyField::Device => self.device_id.as_ref().map(|device| device.as_str()),
            KeyField::Country => self.country.as_ref().map(|country| country.as_str()),
        }
    }

    fn get_detail_flags(&self) -> u8 {
        let get_payee_flag = |has_id| if has_id { flag::HAS_PAYEE_ID } else { flag::HAS_PAYEE_NAME };
        self.country.map_or(0, |_| flag::HAS_COUNTRY)
            | self.device_id.as_ref().map_or(0, |_| flag::HAS_DEVICE)
            | self.payee.as_ref().map_or(0, |payee| get_payee_flag(payee.as_payee_id().is_some()))
    }
}

/// Selects the entries whose flags equal `value` in the bits of `mask`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct FlagFilter {
    pub mask: u8,
    pub value: u8,
}

impl FlagFilter {
    #[inline(always)]
    pub fn matches(self, flags: u8) -> bool {
        flags & self.mask == self.value
    }
}

/// One field of the entries that match a `FlagFilter`, with its values numbered.
pub(super) struct KeyColumn {
    pub ids: Vec<u32>,
    /// One more than the index of the previous entry with the same id, 0 if there is none, and `u32::MAX` for `NO_KEY`.
    pub previous_ends: Vec<u32>,
    pub id_by_key: HashMap<CompactString, u32>,
}

pub(super) struct LabelColumns {
    /// The entries with a fraud label or with several labels, whose verdict has to be evaluated.
    pub suspect_indexes: Vec<usize>,
    /// For an entry whose only label is genuine, the time at which it is known. `Time::FAR_FUTURE` for the others.
    pub genuine_times: Vec<Time>,
    pub chunk_minima: Vec<Time>,
}

/// Returns the value for `key` in `cache`, which is built if absent.
fn get_or_build<K: PartialEq, V: ?Sized>(
    cache: &RefCell<Vec<(K, Rc<V>)>>,
    key: K,
    build: impl FnOnce() -> Rc<V>,
) -> Rc<V> {
    let cached = cache.borrow().iter().find(|(other, _)| *other == key).map(|(_, value)| Rc::clone(value));
    cached.unwrap_or_else(|| Rc::clone(&cache.borrow_mut().push_mut((key, build())).1))
}

/// For each feature group, the hashes of the values of one chunk of entries.
pub(super) type HashChunk = Rc<[[u64; HASH_CHUNK_LENGTH]]>;

type ColumnCache<K, V> = RefCell<Vec<(K, Rc<V>)>>;

pub(super) struct IndexedRange<T> {
    pub entries: Vec<T>,
    pub times: Vec<Time>,
    flags: OnceCell<Vec<u8>>,
    labels: OnceCell<LabelColumns>,
    keys: ColumnCache<(KeyField, FlagFilter), KeyColumn>,
    amounts: ColumnCache<Option<Currency>, [f64]>,
    running_totals: ColumnCache<(Option<Currency>, FlagFilter), [Totals]>,
    /// Filled as habits are computed.
    pub value_hashes: RefCell<Vec<Option<HashChunk>>>,
}

impl<T: IndexedEntry> IndexedRange<T> {
    pub fn new(entries: Vec<T>) -> Self {
        let (flags, labels, keys, amounts, running_totals, value_hashes) = Default::default();
        let times = entries.iter().map(|entry| entry.as_ref().at).collect();
        Self { entries, times, flags, labels, keys, amounts, running_totals, value_hashes }
    }

    pub fn get_flags(&self) -> &[u8] {
        let compute_flags = |entry: &T| {
            let summary = entry.as_ref();
            (u8::from(summary.is_inbound) * flag::INBOUND)
                | (u8::from(summary.is_label_only) * flag::LABEL_ONLY)
                | (u8::from(summary.is_void()) * flag::VOID)
                | (u8::from(summary.is_declined()) * flag::DECLINED)
                | entry.get_detail_flags()
        };
        self.flags.get_or_init(|| self.entries.iter().map(compute_flags).collect())
    }

    pub fn get_labels(&self) -> &LabelColumns {
        self.labels.get_or_init(|| {
            let mut suspect_indexes = Vec::new();
            let get_genuine_time = |(index, entry): (usize, &T)| match entry.as_ref().labels[..] {
                [] => Time::FAR_FUTURE,
                [label] if !label.is_fraud => label.known_at,
                _ => {
                    suspect_indexes.push(index);
                    Time::FAR_FUTURE
                }
            };
            let genuine_times: Vec<Time> = self.entries.iter().enumerate().map(get_genuine_time).collect();
            let chunk_minima =
                genuine_times.chunks(CHUNK_LENGTH).filter_map(|chunk| chunk.iter().min().copied()).collect();
            LabelColumns { suspect_indexes, genuine_times, chunk_minima }
        })
    }

    pub fn get_keys(&self, field: KeyField, filter: FlagFilter) -> Rc<KeyColumn> {
        get_or_build(&self.keys, (field, filter), || {
            let length = self.entries.len();
            let mut column = KeyColumn {
                ids: vec![NO_KEY; length],
                previous_ends: vec![u32::MAX; length],
                id_by_key: HashMap::with_capacity_and_hasher(length.min(MAX_INITIAL_KEY_CAPACITY), Default::default()),
            };
            let mut last_ends = vec![0];
            for (index, (entry, flags)) in self.entries.iter().zip(self.get_flags()).enumerate() {
                let Some(key) = entry.get_key(field).filter(|_| filter.matches(*flags)) else { continue };
                let id = match column.id_by_key.get(key) {
                    Some(id) => *id,
                    None => {
                        column.id_by_key.insert(key.into(), last_ends.len() as u32);
                        last_ends.push(0);
                        last_ends.len() as u32 - 1
                    }
                };
                column.ids[index] = id;
                column.previous_ends[index] = std::mem::replace(&mut last_ends[id as usize], index as u32 + 1);
            }
            Rc::new(column)
        })
    }

    /// Returns the amounts in `currency`, with NaN where there is no rate. `rates` must be the same in every call.
    pub fn get_amounts(&self, currency: Option<Currency>, rates: &Rates) -> Rc<[f64]> {
        let convert_amount = |entry: &T| rates.convert(entry.as_ref().to_money(), currency).unwrap_or(f64::NAN);
        get_or_build(&self.amounts, currency, || self.entries.iter().map(convert_amount).collect())
    }

    /// Returns, for each index up to the length, the totals of the earlier entries that match `filter`.
    pub fn get_running_totals(&self, currency: Option<Currency>, filter: FlagFilter, rates: &Rates) -> Rc<[Totals]> {
        get_or_build(&self.running_totals, (currency, filter), || {
            let mut totals = Totals::default();
            let accumulate = |(entry, flags): (&T, &u8)| {
                if filter.matches(*flags) {
                    let amount = rates.convert(entry.as_ref().to_money(), currency);
                    totals = totals + Totals::from_payment(amount.filter(|_| flags & flag::VOID == 0));
                }
                totals
            };
            [Totals::default()].into_iter().chain(self.entries.iter().zip(self.get_flags()).map(accumulate)).collect()
        })
    }
}
