//! Links an alerted transfer with the alerts on the accounts that its money reaches.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::components::Components;
use crate::domain::entities::MAX_COUNTERPARTIES;
use crate::domain::ids::CustomerId;
use crate::domain::money::Rates;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::ReadTransaction;

/// An account with more counterparties links only if at least half of them have an alerted transfer with it.
const MAX_PRIVATE_COUNTERPARTIES: usize = 50;
const COUNTERPARTY_WINDOW: TimeDelta = TimeDelta::days(30);
const MAX_READ_PAYMENTS: usize = 1000;
/// How long after its arrival money counts as being passed on.
const MAX_FORWARDING_DELAY: TimeDelta = TimeDelta::days(7);
/// The other leg of a transfer can be dated this much earlier.
const MAX_CLOCK_DIFFERENCE: TimeDelta = TimeDelta::days(1);
/// A chain crosses at most this many accounts that have no alert.
const MAX_INTERMEDIARIES: usize = 2;
/// A payment out of such an account continues the chain if its amount is in this range, relative to what arrived.
const FORWARDED_SHARE_RANGE: std::ops::RangeInclusive<f64> = 0.3..=20.0;
const MAX_BRANCHES: usize = 5;

pub(super) struct TransferLinker<'a> {
    db: &'a ReadTransaction,
    rates: &'a Rates,
    /// The indexes of each customer's alerts, in ascending order.
    customer_indexes: &'a HashMap<&'a CustomerId, Vec<usize>>,
    /// By account and week.
    counterparty_counts: HashMap<(CustomerId, i64), usize>,
}

/// Money that reaches `account` at `at`.
struct Arrival {
    account: CustomerId,
    at: Time,
    base_amount: f64,
    intermediary_count: usize,
}

impl<'a> TransferLinker<'a> {
    pub fn new(
        db: &'a ReadTransaction,
        rates: &'a Rates,
        customer_indexes: &'a HashMap<&'a CustomerId, Vec<usize>>,
    ) -> Self {
        Self { db, rates, customer_indexes, counterparty_counts: HashMap::default() }
    }

    fn is_account(&self, id: &CustomerId) -> Result<bool> {
        Ok(self.customer_indexes.contains_key(id) || self.db.timelines().has_customer_entries(id)?)
    }

    fn list_payments(&self, account: &CustomerId, from: Time, to: Time) -> Result<Vec<TimelineEntry>> {
        self.db.timelines().get_timeline(&Entity::from_customer(account), from, to, MAX_READ_PAYMENTS)
    }

    fn count_counterparties(&mut self, account: &CustomerId, at: Time) -> Result<usize> {
        let week_micros = TimeDelta::days(7).as_micros();
        let key = (account.clone(), at.as_micros().div_euclid(week_micros));
        if let Some(counterparty_count) = self.counterparty_counts.get(&key) {
            return Ok(*counterparty_count);
        }
        let week_start = Time::from_micros(key.1 * week_micros);
        let payments =
            self.list_payments(account, week_start - COUNTERPARTY_WINDOW, week_start + COUNTERPARTY_WINDOW)?;
        let counterparty_count = match payments.len() {
            MAX_READ_PAYMENTS => usize::MAX,
            _ => HashSet::from_iter(payments.iter().filter_map(TimelineEntry::get_counterparty_account)).len(),
        };
        Ok(*self.counterparty_counts.entry(key).or_insert(counterparty_count))
    }

    /// Follows the alerts at `indexes`, whose payee has the id `account`.
    pub fn link_transfers(
        &mut self,
        components: &mut Components,
        account: &CustomerId,
        indexes: &[usize],
    ) -> Result<()> {
        if !self.is_account(account)? {
            return Ok(());
        }
        let alerted_count = components.count_customers(indexes);
        let max_counterparties = (alerted_count * 2).clamp(MAX_PRIVATE_COUNTERPARTIES, MAX_COUNTERPARTIES);
        for &index in indexes {
            let (member, at) = (&components.alerts[index].member, components.alerts[index].as_of);
            if member.customer_id == *account || self.count_counterparties(account, at)? > max_counterparties {
                continue;
            }
            let details = self.db.alerts().load_case_file(&member.alert_id)?.details;
            if details.get_counterparty_account().is_none()
                || self.count_counterparties(&member.customer_id, at)? > MAX_COUNTERPARTIES
            {
                continue;
            }
            if details.is_inbound() {
                self.link_to_account(
                    components,
                    index,
                    account,
                    (at - MAX_FORWARDING_DELAY, at + MAX_CLOCK_DIFFERENCE),
                );
            } else {
                let base_amount = member.money.map_or(0.0, |money| self.rates.to_base_currency(money));
                self.follow_arrival(
                    components,
                    index,
                    Arrival { account: account.clone(), at, base_amount, intermediary_count: 0 },
                )?;
            }
        }
        Ok(())
    }

    /// Returns false if `account` has no alert in `from..=to`.
    fn link_to_account(
        &self,
        components: &mut Components,
        index: usize,
        account: &CustomerId,
        (from, to): (Time, Time),
    ) -> bool {
        let indexes = self.customer_indexes.get(account).map_or(&[][..], Vec::as_slice);
        let next_index = indexes.get(indexes.partition_point(|other| components.alerts[*other].as_of < from));
        let next_index = next_index.filter(|other| components.alerts[**other].as_of <= to);
        next_index.map(|other| components.link(&[index, *other], &format!("transfers through {account}"))).is_some()
    }

    fn follow_arrival(&mut self, components: &mut Components, index: usize, arrival: Arrival) -> Result<()> {
        let Arrival { account, at, base_amount, intermediary_count } = arrival;
        let is_linked =
            self.link_to_account(components, index, &account, (at - MAX_CLOCK_DIFFERENCE, at + MAX_FORWARDING_DELAY));
        if is_linked || intermediary_count == MAX_INTERMEDIARIES {
            return Ok(());
        }
        let to_arrival = |payment: &TimelineEntry| {
            let forwarded_amount = self.rates.to_base_currency(payment.to_money());
            let is_forwarded = payment.is_outbound()
                && !payment.is_void()
                && FORWARDED_SHARE_RANGE.contains(&(forwarded_amount / base_amount));
            let account = payment.get_counterparty_account().filter(|_| is_forwarded)?.into();
            Some(Arrival {
                account,
                at: payment.at,
                base_amount: forwarded_amount,
                intermediary_count: intermediary_count + 1,
            })
        };
        let payments = self.list_payments(&account, at, at + MAX_FORWARDING_DELAY)?;
        for next in Vec::from_iter(payments.iter().filter_map(to_arrival).take(MAX_BRANCHES)) {
            if self.is_account(&next.account)?
                && self.count_counterparties(&next.account, next.at)? <= MAX_PRIVATE_COUNTERPARTIES
            {
                self.follow_arrival(components, index, next)?;
            }
        }
        Ok(())
    }
}
