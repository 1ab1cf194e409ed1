//! The database snapshot and the caches that all feature computations share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashMap;

use super::timeline_cache::{TimelineCache, Window};
use crate::domain::evidence::{AvailableDataSources, CaseFile, HISTORY_WINDOW, MAX_PAYMENTS_PER_WINDOW};
use crate::domain::ids::{CustomerId, PaymentId};
use crate::domain::lists::ListEntry;
use crate::domain::money::Money;
use crate::domain::records::Customer;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, PaymentSummary, TimelineEntry};
use crate::policy::{EvidencePlan, Rules};
use crate::storage::{AmountDistributions, ReadTransaction, RecordPresence};

/// Entries per timeline cache. One cached range can take half of them.
const DEFAULT_CACHE_CAPACITY: usize = MAX_PAYMENTS_PER_WINDOW * 10;

/// Customers who have an entity without a payment, each with the earliest time at which that can have been so.
pub(super) type Holders = Rc<[(Time, CustomerId)]>;

/// Computes features from one database snapshot. Each feature group adds its methods in its own module.
pub struct FeatureReader<'a> {
    pub(super) db: &'a ReadTransaction,
    pub(super) rules: &'a Rules,
    pub(super) customer_timelines: TimelineCache<'a, TimelineEntry>,
    /// The timelines of which only summaries are needed: payees, devices, cards and attribute entities.
    pub(super) shared_timelines: TimelineCache<'a, PaymentSummary>,
    /// Those of the shared timelines whose cards, devices or payees a feature counts.
    pub(super) detailed_timelines: TimelineCache<'a, TimelineEntry>,
    /// The customers whose profile has an attribute entity.
    pub(super) holder_cache: HashMap<Entity, Holders>,
    pub(super) evidence_plan: Rc<EvidencePlan>,
    /// Labels with a later `known_at` are ignored.
    pub(super) known_by: Time,
    pub(super) label_delay: TimeDelta,
    /// Omits the current profile average and updates of attributes, which would leak future data into a backtest.
    pub(super) is_point_in_time: bool,
    pub(super) data_sources: AvailableDataSources,
    pub(super) distributions: AmountDistributions<'a>,
    /// Loaded at first use.
    pub(super) presence: Cell<Option<RecordPresence>>,
    pub(super) list_cache: HashMap<Entity, Vec<ListEntry>>,
    /// The time as of which the lists apply. `None` is the time of each payment.
    pub(super) list_time: Option<Time>,
    /// The scored payment. Its label is masked so that it cannot leak into its own case through a later payment.
    pub(super) masked_payment_id: Option<PaymentId>,
    pub(super) next_change: Cell<Option<Time>>,
    pub(super) cached_customer: RefCell<Option<(CustomerId, Option<Rc<Customer>>)>>,
    /// Whether each payee account that has been looked up has payments of its own.
    pub(super) account_cache: HashMap<CustomerId, bool>,
    /// Whether each later payment that has been scored is in the FLAG band.
    pub(super) flag_cache: HashMap<PaymentId, bool>,
}

impl<'a> FeatureReader<'a> {
    /// Creates a reader for live scoring, which uses every label known at `now`.
    pub fn new(db: &'a ReadTransaction, rules: &'a Rules, now: Time) -> Result<Self> {
        Ok(Self {
            db,
            rules,
            customer_timelines: TimelineCache::new(db, DEFAULT_CACHE_CAPACITY),
            shared_timelines: TimelineCache::new(db, DEFAULT_CACHE_CAPACITY),
            detailed_timelines: TimelineCache::new(db, DEFAULT_CACHE_CAPACITY),
            label_delay: db.settings().get_label_delay()?,
            holder_cache: HashMap::default(),
            evidence_plan: db.attributes().get_fact_catalog()?.plan_evidence(rules.iter_facts()).into(),
            known_by: now,
            is_point_in_time: false,
            data_sources: db.settings().get_data_sources()?,
            distributions: AmountDistributions::new(db),
            presence: Cell::new(None),
            list_cache: HashMap::default(),
            list_time: Some(now),
            masked_payment_id: None,
            next_change: Cell::new(None),
            cached_customer: RefCell::default(),
            account_cache: HashMap::default(),
            flag_cache: HashMap::default(),
        })
    }

    /// Applies to the shared timelines. Customers are processed sequentially, so their cache need not be larger.
    pub fn set_cache_capacity(&mut self, max_entries: usize) {
        self.shared_timelines.capacity = max_entries;
        self.detailed_timelines.capacity = max_entries;
    }

    pub(super) fn set_prefetch_range(&mut self, from: Time, to: Time) {
        self.customer_timelines.prefetch_range = Some((from, to));
        self.shared_timelines.prefetch_range = Some((from, to));
        self.detailed_timelines.prefetch_range = Some((from, to));
    }

    pub(super) fn get_presence(&self) -> Result<RecordPresence> {
        let presence = self.presence.get().map_or_else(|| self.db.get_record_presence(), Ok)?;
        self.presence.set(Some(presence));
        Ok(presence)
    }

    pub(super) fn get_customer_window(&mut self, customer: &CustomerId, to: Time) -> Result<Window<TimelineEntry>> {
        self.customer_timelines.get_window(Entity::from_customer(customer), HISTORY_WINDOW, to)
    }

    pub(super) fn get_customer(&self, customer_id: &CustomerId) -> Result<Option<Rc<Customer>>> {
        let mut cache = self.cached_customer.borrow_mut();
        if cache.as_ref().is_none_or(|(cached_id, _)| cached_id != customer_id) {
            *cache = Some((customer_id.clone(), self.db.customers().get_customer(customer_id)?.map(Rc::new)));
        }
        Ok(cache.as_ref().and_then(|(_, customer)| customer.clone()))
    }

    pub(super) fn convert_to_case_currency(&self, money: Money, case: &CaseFile) -> Option<f64> {
        self.rules.rates.convert(money, case.details.currency)
    }
}
