//! Recognises a payee who is a customer and a confirmed money mule.
//!
//! A victim's payments and a mule's are both labelled as fraud. They differ in whose money they move: a mule passes on
//! what new senders have just paid in.

use anyhow::Result;
use foldhash::HashSet;

use super::columns::{KeyField, flag};
use super::current_payment::CurrentPaymentFilter;
use super::reader::FeatureReader;
use super::selection::Selection;
use crate::domain::evidence::{CaseFile, FRAUD_LOOKBACK, FraudStats, NOVELTY_PERIOD};
use crate::domain::ids::CustomerId;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::TimelineEntry;

/// How long before a fraud the money that it passes on may have arrived.
const PASS_THROUGH_PERIOD: TimeDelta = TimeDelta::days(3);
/// The least share of the fraud's amount that new senders paid in.
const MIN_FUNDED_SHARE: f64 = 0.7;
/// The least share of the new senders' money that left again.
const MIN_FORWARDED_SHARE: f64 = 0.5;
/// A credit with at least this share of what new senders paid in is a lone one.
const LONE_CREDIT_SHARE: f64 = 0.9;
const MAX_LONE_CREDIT_AGE: TimeDelta = TimeDelta::hours(6);
/// Bounds the work for an account with many frauds. The latest ones are examined.
const MAX_EXAMINED_FRAUDS: usize = 20;
/// An earlier credit below this share of a later one was a test, and leaves its sender new.
const MAX_TEST_CREDIT_SHARE: f64 = 0.05;
const MAX_EXAMINED_CREDITS: usize = 200;

/// Returns the indexes of the credits in the `period` before `paid_at` whose senders were new a week before it.
fn list_new_sender_credits(
    payments: Selection<TimelineEntry>,
    amounts: &[f64],
    period: TimeDelta,
    paid_at: Time,
) -> Vec<usize> {
    let credits = payments.with_direction(true).before(paid_at + TimeDelta::from_micros(1));
    let recent_credits = credits.since(paid_at - period);
    if recent_credits.count() == 0 {
        return Vec::new();
    }
    let (senders, earlier_credits) = (credits.get_keys(KeyField::Payee), credits.before(paid_at - NOVELTY_PERIOD));
    let is_from_new_sender = |index: &usize| {
        let real_credits = earlier_credits.with_amount(amounts, amounts[*index] * MAX_TEST_CREDIT_SHARE, f64::MAX);
        let sender = credits.get_entry(*index).payee.as_ref();
        sender.is_some_and(|sender| real_credits.with_key(&senders, sender.as_str()).iter().next_back().is_none())
    };
    recent_credits.iter_indexes().rev().take(MAX_EXAMINED_CREDITS).filter(is_from_new_sender).collect()
}

impl FeatureReader<'_> {
    /// Returns the confirmed frauds in which the counterparty of `case` passed on other people's money.
    pub(super) fn compute_mule_stats(
        &mut self,
        case: &CaseFile,
        current_payment: &CurrentPaymentFilter,
    ) -> Result<FraudStats> {
        let account = case.details.get_counterparty_account().filter(|_| !case.details.is_inbound());
        let Some(account) = account.map(CustomerId::from).filter(|account| *account != case.customer_id) else {
            return Ok(FraudStats::default());
        };
        if !self.has_recorded_entries(&account)? {
            return Ok(FraudStats::default());
        }
        let window = self.get_customer_window(&account, case.as_of)?;
        let entries = self.select_other_entries(&window, current_payment).since(case.as_of - FRAUD_LOOKBACK);
        let frauds = self.iter_frauds(entries).rev().take(MAX_EXAMINED_FRAUDS);
        let is_pass_through = |fraud: &&TimelineEntry| {
            let amounts = window.get_amounts(fraud.currency, &self.rules.rates);
            let payments = window.select().without(flag::VOID).with_amount(&amounts, 0.0, f64::MAX);
            let (inflow, arrived_at) = match fraud.is_inbound {
                true => (fraud.amount.to_f64(), fraud.at),
                false => (self.sum_suspect_credits(payments, &amounts, fraud.at), fraud.at - PASS_THROUGH_PERIOD),
            };
            let debits = payments.with_direction(false).since(arrived_at).before(fraud.at + PASS_THROUGH_PERIOD);
            let outflow: f64 = debits.iter_indexes().map(|index| amounts[index]).sum();
            inflow > 0.0
                && inflow >= fraud.amount.to_f64() * MIN_FUNDED_SHARE
                && outflow >= inflow * MIN_FORWARDED_SHARE
        };
        let mut mule_payments = frauds.filter(is_pass_through).peekable();
        Ok(FraudStats {
            latest_at: mule_payments.peek().map(|entry| entry.at),
            fraud_count: mule_payments.count() as u32,
        })
    }

    /// Returns the number of new senders in the week before `paid_at`, and the sum of their credits.
    pub(super) fn summarise_new_senders(
        entries: Selection<TimelineEntry>,
        amounts: &[f64],
        paid_at: Time,
    ) -> (u32, f64) {
        let indexes = list_new_sender_credits(
            entries.without(flag::VOID).with_amount(amounts, 0.0, f64::MAX),
            amounts,
            NOVELTY_PERIOD,
            paid_at,
        );
        let senders = HashSet::from_iter(indexes.iter().map(|index| &entries.get_entry(*index).payee));
        (senders.len() as u32, indexes.iter().fold(0.0, |sum, index| sum + amounts[*index]))
    }

    /// Sums the credits from new senders in the period before `paid_at`. A lone credit, such as a first salary, counts
    /// only if it is a fraud or has only just arrived.
    fn sum_suspect_credits(&self, payments: Selection<TimelineEntry>, amounts: &[f64], paid_at: Time) -> f64 {
        let indexes = list_new_sender_credits(payments, amounts, PASS_THROUGH_PERIOD, paid_at);
        let total: f64 = indexes.iter().map(|index| amounts[*index]).sum();
        let is_suspect = |index: &&usize| {
            let credit = payments.get_entry(**index);
            amounts[**index] < total * LONE_CREDIT_SHARE
                || paid_at - credit.at <= MAX_LONE_CREDIT_AGE
                || self.get_verdict(credit) == Some(true)
        };
        indexes.iter().filter(is_suspect).map(|index| amounts[*index]).sum()
    }

    /// False for a payee that is not a customer, whose many credits then need not be read as a customer's.
    pub(super) fn has_recorded_entries(&mut self, account: &CustomerId) -> Result<bool> {
        if let Some(has_entries) = self.account_cache.get(account) {
            return Ok(*has_entries);
        }
        let has_entries = self.db.timelines().has_customer_entries(account)?;
        Ok(*self.account_cache.entry(account.clone()).or_insert(has_entries))
    }
}
