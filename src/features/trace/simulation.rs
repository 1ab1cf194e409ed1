//! Attributes money to the payments that follow it.
//!
//! Balances are unknown, so an account's pool is the money that arrived recently and has not left. A payment out of the
//! pool takes the traced money in proportion. Tracing towards the source is the same with time reversed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;
use foldhash::HashSet;

use super::transfer::{FlowDirection, Party, Transfer};
use super::types::StopReason;
use crate::domain::entities::MAX_COUNTERPARTIES;
use crate::domain::ids::{CustomerId, DeviceId, PaymentId};
use crate::domain::money::{Currency, Rates};
use crate::domain::records::PaymentStatus;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::ReadTransaction;

/// An account or a flow with less than this share of the traced money is not followed or listed.
pub(super) const MIN_TRACED_SHARE: f64 = 0.01;
const MAX_FOLLOWED_ACCOUNTS: usize = 60;
const MAX_ACCOUNT_PAYMENTS: usize = 1000;
/// How long money is followed after its arrival, and how long before its departure its source is looked for.
const FORWARD_HORIZON: TimeDelta = TimeDelta::days(30);
const BACKWARD_HORIZON: TimeDelta = TimeDelta::days(7);
/// Other money that arrived this long before the traced money is in the same pool.
const POOL_PERIOD: TimeDelta = TimeDelta::days(3);

/// A party that traced money has reached. Amounts are in the base currency.
#[derive(Default)]
pub(super) struct Pool {
    hop: u32,
    /// That of the first traced money.
    pub currency: Option<Currency>,
    pub is_paid_by_card: bool,
    pub traced_inflow: f64,
    pub traced_balance: f64,
    balance: f64,
    /// The simulation times and amounts of the inflows that are not in `balance` yet.
    later_inflows: VecDeque<(i64, f64)>,
    pub first_inflow_time: i64,
    /// The simulation time and the traced amount of each outflow.
    pub traced_outflows: Vec<(i64, f64)>,
    /// `None` until it has been looked up.
    pub is_customer: Option<bool>,
    pub is_followed: bool,
    pub stop_reason: Option<StopReason>,
    pub payer_count: usize,
    pub fraud_count: usize,
    pub devices: BTreeSet<DeviceId>,
}

impl Pool {
    /// Takes `amount` out at `time`, and returns its traced part.
    fn withdraw(&mut self, time: i64, amount: f64) -> f64 {
        while let Some((_, inflow)) = self.later_inflows.pop_front_if(|(inflow_time, _)| *inflow_time <= time) {
            self.balance += inflow;
        }
        self.balance = self.balance.max(self.traced_balance);
        let traced =
            if amount >= self.balance { self.traced_balance } else { self.traced_balance * amount / self.balance };
        (self.balance, self.traced_balance) = ((self.balance - amount).max(0.0), self.traced_balance - traced);
        self.traced_outflows.push((time, traced));
        traced
    }
}

/// A payment that carries traced money.
pub(super) struct TracedTransfer {
    pub transfer: Transfer,
    pub hop: u32,
    pub traced: f64,
    pub is_seed: bool,
}

pub(super) struct Simulation<'a> {
    db: &'a ReadTransaction,
    rates: &'a Rates,
    pub direction: FlowDirection,
    max_hop: u32,
    /// The payments to process, by simulation time, and whether each is a seed.
    agenda: BTreeMap<(i64, PaymentId), (Transfer, bool)>,
    scheduled_ids: HashSet<PaymentId>,
    last_seed_at: Time,
    pub seed_total: f64,
    followed_count: usize,
    pub pools: BTreeMap<Party, Pool>,
    pub traced_transfers: Vec<TracedTransfer>,
}

impl<'a> Simulation<'a> {
    pub fn new(db: &'a ReadTransaction, rates: &'a Rates, direction: FlowDirection, max_hop: u32) -> Self {
        let (agenda, scheduled_ids, pools, traced_transfers) = Default::default();
        let (last_seed_at, seed_total, followed_count) = (Time::EPOCH, 0.0, 0);
        Self {
            db,
            rates,
            direction,
            max_hop,
            agenda,
            scheduled_ids,
            last_seed_at,
            seed_total,
            followed_count,
            pools,
            traced_transfers,
        }
    }

    /// Increases in the direction of the trace.
    fn to_simulation_time(&self, at: Time) -> i64 {
        if self.direction == FlowDirection::Out { at.as_micros() } else { -at.as_micros() }
    }

    fn schedule(&mut self, transfer: Transfer, is_seed: bool) {
        if self.scheduled_ids.insert(transfer.id.clone()) {
            self.agenda.insert((self.to_simulation_time(transfer.at), transfer.id.clone()), (transfer, is_seed));
        }
    }

    /// Traces all the money of `seeds`, which count as hop `seed_hop`.
    pub fn run(mut self, seeds: Vec<Transfer>, seed_hop: u32) -> Result<Self> {
        seeds.into_iter().for_each(|seed| self.schedule(seed, true));
        self.seed_total = self.agenda.values().map(|(seed, _)| self.rates.to_base_currency(seed.money)).sum();
        self.last_seed_at = self.agenda.last_key_value().map_or(Time::EPOCH, |(_, (seed, _))| seed.at);
        while let Some(((time, _), (transfer, is_seed))) = self.agenda.pop_first() {
            let amount = if transfer.is_void() { 0.0 } else { self.rates.to_base_currency(transfer.money) };
            let (near_party, far_party) = transfer.get_ends(self.direction);
            let source = self.pools.get_mut(near_party).filter(|pool| pool.is_followed);
            let (hop, traced) = source.map_or((seed_hop, 0.0), |pool| (pool.hop + 1, pool.withdraw(time, amount)));
            let (hop, traced) = if is_seed { (seed_hop, amount) } else { (hop, traced) };
            if traced > 0.0 && !self.is_in_transit(&transfer) {
                self.deposit(far_party, &transfer, hop, traced)?;
            }
            if is_seed || traced > 0.0 {
                self.traced_transfers.push(TracedTransfer { transfer, hop, traced, is_seed });
            }
        }
        Ok(self)
    }

    /// True if the money of `transfer` has not reached its receiver.
    pub fn is_in_transit(&self, transfer: &Transfer) -> bool {
        self.direction == FlowDirection::Out && transfer.status == Some(PaymentStatus::Pending)
    }

    fn deposit(&mut self, party: &Party, transfer: &Transfer, hop: u32, traced: f64) -> Result<()> {
        let mut pool = self.pools.remove(party).unwrap_or_else(|| Pool {
            hop,
            currency: transfer.money.currency,
            is_paid_by_card: transfer.is_card_payment,
            first_inflow_time: self.to_simulation_time(transfer.at),
            ..Pool::default()
        });
        pool.hop = pool.hop.min(hop);
        pool.traced_inflow += traced;
        pool.traced_balance += traced;
        if let Party::Account(id) = party
            && !pool.is_followed
            && pool.stop_reason != Some(StopReason::Busy)
        {
            self.try_to_follow(id, &mut pool, transfer.at)?;
        }
        self.pools.insert(party.clone(), pool);
        Ok(())
    }

    fn try_to_follow(&mut self, id: &CustomerId, pool: &mut Pool, at: Time) -> Result<()> {
        if pool.traced_inflow < self.seed_total * MIN_TRACED_SHARE {
            pool.stop_reason = Some(StopReason::SmallShare);
            return Ok(());
        }
        let is_customer = pool.is_customer.map_or_else(|| is_customer(self.db, id), Ok)?;
        pool.is_customer = Some(is_customer);
        pool.stop_reason = match () {
            () if !is_customer => None,
            () if pool.hop >= self.max_hop => Some(StopReason::HopLimit),
            () if self.followed_count == MAX_FOLLOWED_ACCOUNTS => Some(StopReason::AccountLimit),
            () => self.follow_account(id, pool, at)?,
        };
        Ok(())
    }

    /// Schedules the payments that continue from `id` after `at`, unless the account is a hub.
    fn follow_account(&mut self, id: &CustomerId, pool: &mut Pool, at: Time) -> Result<Option<StopReason>> {
        self.followed_count += 1;
        let (from, to) = match self.direction {
            FlowDirection::Out => (at - POOL_PERIOD, at.max(self.last_seed_at) + FORWARD_HORIZON),
            FlowDirection::In => (at.min(self.last_seed_at) - BACKWARD_HORIZON, at + POOL_PERIOD),
        };
        let mut entries =
            self.db.timelines().get_timeline(&Entity::from_customer(id), from, to, MAX_ACCOUNT_PAYMENTS)?;
        let counterparties = HashSet::from_iter(entries.iter().filter_map(TimelineEntry::get_counterparty_account));
        if entries.len() == MAX_ACCOUNT_PAYMENTS || counterparties.len() > MAX_COUNTERPARTIES {
            return Ok(Some(StopReason::Busy));
        }
        let is_near_credit =
            |entry: &&TimelineEntry| entry.is_inbound && (at - POOL_PERIOD..=at + POOL_PERIOD).contains(&entry.at);
        pool.payer_count =
            HashSet::from_iter(entries.iter().filter(is_near_credit).filter_map(|entry| entry.payee.as_ref())).len();
        pool.fraud_count =
            entries.iter().filter(|entry| !entry.is_derived && entry.is_fraud(Time::FAR_FUTURE) == Some(true)).count();
        pool.devices = entries.iter().filter_map(|entry| entry.device_id.clone()).collect();
        pool.is_followed = true;
        if self.direction == FlowDirection::In {
            entries.reverse();
        }
        let arrival_time = self.to_simulation_time(at);
        for (entry, transfer) in entries.iter().filter_map(|entry| Some((entry, Transfer::from_entry(entry)?))) {
            let (time, amount) = (self.to_simulation_time(entry.at), self.rates.to_base_currency(transfer.money));
            match (entry.is_inbound == (self.direction == FlowDirection::Out), time < arrival_time) {
                (true, true) => pool.balance += amount,
                (true, false) => pool.later_inflows.push_back((time, amount)),
                (false, true) => pool.balance = (pool.balance - amount).max(0.0),
                (false, false) => self.schedule(transfer, false),
            }
        }
        Ok(None)
    }
}

pub(super) fn is_customer(db: &ReadTransaction, id: &CustomerId) -> Result<bool> {
    Ok(db.timelines().has_customer_entries(id)? || db.customers().get_customer(id)?.is_some())
}
