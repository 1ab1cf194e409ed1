//! Runs the simulations of a trace, and turns them into flows, accounts and holdings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::simulation::{MIN_TRACED_SHARE, Pool, Simulation, TracedTransfer, is_customer};
use super::transfer::{FlowDirection, Party, Transfer};
use super::types::{Account, Flow, Holding, HoldingKind, StopReason, Trace};
use crate::domain::decision::ActionKind;
use crate::domain::entities::NamedEntity;
use crate::domain::ids::CustomerId;
use crate::domain::money::{Currency, Rates};
use crate::domain::records::RecordKind;
use crate::domain::text::{format_count, format_thousands};
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;
use crate::storage::ReadTransaction;

const MAX_SEED_PAYMENTS: usize = 2000;
/// In each direction, besides the flows into accounts that were followed.
const MAX_LEAF_FLOWS: usize = 100;
/// Money has passed through an account once this share of what left it has.
const PASSED_ON_SHARE: f64 = 0.9;

pub struct Tracer<'a> {
    pub db: &'a ReadTransaction,
    pub rates: &'a Rates,
    pub max_hop: u32,
}

impl<'a> Tracer<'a> {
    pub const DEFAULT_HOP_COUNT: u32 = 3;

    fn simulate(
        &self,
        direction: FlowDirection,
        seeds: Vec<Transfer>,
        (seed_hop, max_hop): (u32, u32),
    ) -> Result<Simulation<'a>> {
        Simulation::new(self.db, self.rates, direction, max_hop).run(seeds, seed_hop)
    }

    /// Traces where `payment` went, and what funded it.
    pub fn trace_payment(&self, payment: &Transfer) -> Result<Trace> {
        self.trace_payments(vec![payment.clone()], vec![payment.clone()], self.max_hop)
    }

    /// Traces where `payments` went, and what funded `funded_payments`, up to `max_source_hop` hops back.
    pub fn trace_payments(
        &self,
        payments: Vec<Transfer>,
        funded_payments: Vec<Transfer>,
        max_source_hop: u32,
    ) -> Result<Trace> {
        let mut sources = self.simulate(FlowDirection::In, funded_payments, (0, max_source_hop))?;
        // A lower limit on the sources is the caller's choice, and so no cut.
        for pool in sources.pools.values_mut().filter(|_| max_source_hop < self.max_hop) {
            pool.stop_reason.take_if(|reason| *reason == StopReason::HopLimit);
        }
        self.build_trace([sources, self.simulate(FlowDirection::Out, payments, (1, self.max_hop))?], Vec::new())
    }

    /// Traces all that `customer` paid and received in `from..=to`.
    pub fn trace_customer(&self, customer: &CustomerId, (from, to): (Time, Time)) -> Result<Trace> {
        let entries =
            self.db.timelines().get_timeline(&Entity::from_customer(customer), from, to, MAX_SEED_PAYMENTS)?;
        let simulate = |direction| {
            let entries = entries.iter().filter(|entry| entry.is_inbound == (direction == FlowDirection::In));
            self.simulate(direction, entries.filter_map(Transfer::from_entry).collect(), (1, self.max_hop))
        };
        let cut = (entries.len() == MAX_SEED_PAYMENTS).then(|| {
            format!("only the latest {} payments of {customer} are traced", format_thousands(MAX_SEED_PAYMENTS))
        });
        self.build_trace([simulate(FlowDirection::In)?, simulate(FlowDirection::Out)?], Vec::from_iter(cut))
    }

    fn build_trace(&self, mut simulations: [Simulation; 2], cuts: Vec<String>) -> Result<Trace> {
        let (mut trace, mut omitted_count) = (Trace { cuts, ..Trace::default() }, 0);
        for simulation in &mut simulations {
            omitted_count += self.add_flows(simulation, &mut trace);
        }
        trace
            .flows
            .sort_by_cached_key(|flow| (flow.direction, flow.hop, flow.get_first().at, flow.get_first().id.clone()));
        self.add_accounts(&simulations, &mut trace)?;
        self.add_holdings(&simulations[1], &mut trace);

        let mut stop_counts = BTreeMap::<StopReason, usize>::new();
        for account in trace.accounts.values() {
            BTreeSet::from_iter(account.stop_reasons.values())
                .into_iter()
                .for_each(|reason| *stop_counts.entry(*reason).or_default() += 1);
        }
        let format_stop = |(reason, count)| format!("{} not followed: {reason}", format_count(count, "account"));
        trace.cuts.extend(stop_counts.into_iter().map(format_stop));
        trace.cuts.extend(
            (omitted_count > 0).then(|| format!("{} not listed", format_count(omitted_count, "smaller payment"))),
        );
        Ok(trace)
    }

    /// Adds the flows that matter, and the holdings in pending payments. Returns the number of payments left out.
    fn add_flows(&self, simulation: &mut Simulation, trace: &mut Trace) -> usize {
        let mut pairs = BTreeMap::<(Party, Party, Option<Currency>), Vec<TracedTransfer>>::new();
        for traced in std::mem::take(&mut simulation.traced_transfers).into_iter().filter(|traced| traced.hop > 0) {
            let Transfer { from, to, money, .. } = &traced.transfer;
            if simulation.is_in_transit(&traced.transfer) {
                let money = self.rates.convert_from_base_currency(traced.traced, money.currency);
                trace.holdings.push(Holding { kind: HoldingKind::Pending, party: to.clone(), money });
            }
            pairs.entry((from.clone(), to.clone(), money.currency)).or_default().push(traced);
        }
        let sum_traced = |transfers: &[TracedTransfer]| transfers.iter().map(|traced| traced.traced).sum::<f64>();
        let mut pairs = Vec::from_iter(pairs.into_values());
        pairs.sort_by(|a, b| sum_traced(b).total_cmp(&sum_traced(a)));
        let (mut leaf_count, mut omitted_count, direction) = (0, 0, simulation.direction);
        for pair in pairs {
            let (traced_amount, far_party) = (sum_traced(&pair), pair[0].transfer.get_ends(direction).1);
            let is_leaf = simulation.pools.get(far_party).is_none_or(|pool| !pool.is_followed);
            let is_material =
                pair.iter().any(|traced| traced.is_seed) || traced_amount >= simulation.seed_total * MIN_TRACED_SHARE;
            if is_leaf && (!is_material || leaf_count == MAX_LEAF_FLOWS) {
                omitted_count += pair.len();
                continue;
            }
            leaf_count += usize::from(is_leaf);
            let traced = self.rates.convert_from_base_currency(traced_amount, pair[0].transfer.money.currency);
            let hop = pair.iter().map(|traced| traced.hop).min().unwrap_or(1);
            let mut transfers = Vec::from_iter(pair.into_iter().map(|traced| traced.transfer));
            transfers.sort_by_key(|transfer| transfer.at);
            trace.flows.push(Flow { direction, hop, transfers, traced });
        }
        omitted_count
    }

    fn add_accounts(&self, simulations: &[Simulation; 2], trace: &mut Trace) -> Result<()> {
        let (db, mut named_payments) = (self.db, BTreeMap::new());
        for transfer in trace.flows.iter().map(Flow::get_first) {
            named_payments.entry(&transfer.from).or_insert(&transfer.id);
            named_payments.entry(&transfer.to).or_insert(&transfer.id);
        }
        let (schema, has_actions) = (db.attributes().get_entity_schema()?, db.get_record_presence()?.has_actions);
        let mut holder_counts = BTreeMap::<Entity, usize>::new();
        for (party, payment_id) in named_payments {
            let pools = Vec::from_iter(
                simulations.iter().filter_map(|simulation| Some((simulation.direction, simulation.pools.get(party)?))),
            );
            let (mut account, mut entities) = (Account::default(), Vec::new());
            if let Party::Account(id) = party {
                let profile = db.customers().get_customer(id)?;
                let known_status =
                    pools.iter().find_map(|(_, pool)| pool.is_customer).or(profile.as_ref().map(|_| true));
                account.is_customer = known_status.map_or_else(|| is_customer(db, id), Ok)?;
                account.is_restricted =
                    has_actions && db.actions().is_in_force(ActionKind::RestrictAccount, id.as_str())?;
                entities.extend(
                    profile
                        .iter()
                        .flat_map(|profile| schema.extract_named_entities(RecordKind::Customers, &profile.attributes)),
                );
                account.name = profile.and_then(|profile| profile.name);
            }
            if account.name.is_none() {
                let payment = db
                    .payments()
                    .get_payment(payment_id)?
                    .filter(|payment| Some(payment.customer_id.as_str()) != party.get_id());
                account.name = payment.and_then(|payment| Some(payment.details.payee?.into()));
            }
            for (direction, pool) in &pools {
                account
                    .stop_reasons
                    .extend(pool.stop_reason.filter(|_| account.is_customer).map(|reason| (*direction, reason)));
                account.fraud_count = account.fraud_count.max(pool.fraud_count);
                if *direction == FlowDirection::Out && pool.is_followed {
                    (account.pass_through, account.payer_count) = (measure_pass_through(pool), pool.payer_count);
                }
            }
            entities.extend(
                BTreeSet::from_iter(pools.iter().flat_map(|(_, pool)| &pool.devices))
                    .into_iter()
                    .map(NamedEntity::from_device),
            );
            entities.iter().for_each(|named| *holder_counts.entry(named.entity.clone()).or_default() += 1);
            trace.accounts.insert(party.clone(), Account { shared_entities: entities, ..account });
        }
        trace
            .accounts
            .values_mut()
            .for_each(|account| account.shared_entities.retain(|named| holder_counts[&named.entity] > 1));
        Ok(())
    }

    fn add_holdings(&self, simulation: &Simulation, trace: &mut Trace) {
        for (party, pool) in &simulation.pools {
            let kind = match trace.accounts.get(party) {
                _ if pool.is_followed => HoldingKind::InAccount,
                Some(account) if !account.is_customer && pool.is_paid_by_card => HoldingKind::CardPayment,
                Some(account) if !account.is_customer => HoldingKind::Outside,
                _ => HoldingKind::NotFollowed,
            };
            let money = self.rates.convert_from_base_currency(pool.traced_balance, pool.currency);
            trace.holdings.push(Holding { kind, party: party.clone(), money });
        }
        trace.holdings.retain(|holding| holding.money.amount.units() > 0);
        trace.holdings.sort_by_key(|holding| (holding.kind, Reverse(holding.money.amount)));
    }
}

/// Returns the share of the traced money that left `pool`, and the time until most of that had.
fn measure_pass_through(pool: &Pool) -> Option<(f64, TimeDelta)> {
    let (outflow, mut sum) = (pool.traced_inflow - pool.traced_balance, 0.0);
    let (time, _) = pool.traced_outflows.iter().find(|(_, traced)| {
        sum += traced;
        sum > 0.0 && sum >= outflow * PASSED_ON_SHARE
    })?;
    Some((outflow / pool.traced_inflow, TimeDelta::from_micros(time - pool.first_inflow_time)))
}
