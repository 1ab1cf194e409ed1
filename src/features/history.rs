//! Features computed from the customer's payments.

use anyhow::Result;

use super::baseline::MIN_ESTABLISHED_AGE;
use super::columns::{IndexedEntry, KeyField, flag};
use super::current_payment::CurrentPaymentFilter;
use super::reader::FeatureReader;
use super::selection::Selection;
use crate::domain::evidence::{CaseFile, CustomerHistory, CustomerPayeeStats, MIN_PAYMENT_RUN_PAYEES, NOVELTY_PERIOD};
use crate::domain::money::Amount;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::TimelineEntry;

const SPIKE_Z_SCORE: f64 = 4.0;

type Payments<'w> = Selection<'w, TimelineEntry>;

/// Counts the distinct values of `field`, other than `except`, that `payments` first have at `since` or later.
fn count_new_values(payments: Payments, field: KeyField, since: Time, except: Option<&str>) -> u32 {
    let has_recent_value = payments.since(since).iter().any(|entry| entry.get_key(field).is_some());
    if has_recent_value { payments.count_new_keys(&payments.get_keys(field), since, except) } else { 0 }
}

impl FeatureReader<'_> {
    pub(super) fn compute_history(
        &mut self,
        case: &CaseFile,
        current_payment: &CurrentPaymentFilter,
    ) -> Result<CustomerHistory> {
        let (details, as_of) = (&case.details, case.as_of);
        let window = self.get_customer_window(&case.customer_id, as_of)?;
        let entries = self.select_other_entries(&window, current_payment);
        let payments = entries.with_direction(details.is_inbound());
        let amounts = window.get_amounts(details.currency, &self.rules.rates);
        let baseline = self.compute_baseline(payments, &amounts, as_of);
        let (hour_start, week_start) = (as_of - TimeDelta::hours(1), as_of - NOVELTY_PERIOD);
        let (last_hour, last_day) = (payments.since(hour_start), payments.since(as_of - TimeDelta::days(1)));
        let small_amount_threshold = baseline.as_ref().map_or(0.0, |baseline| baseline.mean.to_f64() / 10.0);
        let spike_threshold =
            baseline.as_ref().map_or(f64::INFINITY, |baseline| baseline.compute_threshold_at_z_score(SPIKE_Z_SCORE));
        let spikes =
            payments.since(as_of - TimeDelta::days(14)).with_amount(&amounts, spike_threshold.next_up(), f64::MAX);
        let credits = entries.with_direction(true).without(flag::VOID).since(as_of - TimeDelta::days(2));
        let last_hour_payee_count =
            if last_hour.count() > 0 { count_new_values(last_hour, KeyField::Payee, hour_start, None) } else { 0 };
        let (new_sender_count, new_sender_amount) = Self::summarise_new_senders(entries, &amounts, as_of);
        Ok(CustomerHistory {
            new_sender_count,
            new_sender_amount: Amount::from_f64_rounded(new_sender_amount),
            payment_count: payments.count(),
            unconverted_count: payments.count() - payments.with_amount(&amounts, f64::MIN, f64::MAX).count(),
            established_count: self.count_non_frauds(payments.before(as_of - MIN_ESTABLISHED_AGE).without(flag::VOID)),
            first_at: payments.get_first_time(),
            last_hour_count: last_hour.count(),
            last_day_count: last_day.count(),
            last_hour_payee_count,
            last_hour_new_payee_count: match last_hour_payee_count {
                MIN_PAYMENT_RUN_PAYEES.. => count_new_values(payments, KeyField::Payee, hour_start, None),
                _ => 0,
            },
            last_hour_small_count: last_hour
                .with_amount(&amounts, f64::MIN, small_amount_threshold.next_down())
                .count(),
            last_day_declined_count: last_day.with(flag::DECLINED).count(),
            spike_count: spikes.iter().filter(|entry| self.get_verdict(entry) != Some(false)).count() as u32,
            other_card_count: count_new_values(
                payments,
                KeyField::Card,
                week_start,
                details.card_id.as_ref().map(|id| id.as_str()),
            ),
            other_device_count: count_new_values(
                payments,
                KeyField::Device,
                week_start,
                details.device_id.as_ref().map(|id| id.as_str()),
            ),
            payee: self.compute_customer_payee_stats(case, payments, &amounts),
            with_country_count: payments.with(flag::HAS_COUNTRY).count(),
            country_first_at: details.country.and_then(|country| {
                let countries = payments.get_keys(KeyField::Country);
                let mut in_country = payments.with_key(&countries, country.as_str()).iter();
                in_country.find(|entry| self.get_verdict(entry) != Some(true)).map(|entry| entry.at)
            }),
            sender_count: if credits.count() > 0 {
                count_new_values(credits, KeyField::Payee, Time::MIN, None)
            } else {
                0
            },
            received_amount: Amount::from_f64_rounded(
                credits.iter_indexes().rev().map(|index| amounts[index]).filter(|amount| !amount.is_nan()).sum(),
            ),
            fraud_stats: self.compute_fraud_stats(entries, as_of),
            baseline,
        })
    }

    fn compute_customer_payee_stats(
        &self,
        case: &CaseFile,
        payments: Payments,
        amounts: &[f64],
    ) -> Option<CustomerPayeeStats> {
        let payee = case.details.get_payee_key()?;
        // Payees keyed by name and payees keyed by id are not comparable; require history with the same key type.
        payments
            .with(if payee.as_payee_id().is_some() { flag::HAS_PAYEE_ID } else { flag::HAS_PAYEE_NAME })
            .iter()
            .next()?;
        let payees = payments.get_keys(KeyField::Payee);
        let payee_payments = payments.with_key(&payees, payee.as_str()).without(flag::VOID);
        let amount = case.amount.map_or(f64::NAN, Amount::to_f64);
        let similar_payments = payee_payments.before(case.as_of - NOVELTY_PERIOD).with_amount(
            amounts,
            amount - amount / 10.0,
            amount + amount / 10.0,
        );
        let mut next_amount = amount;
        let increasing_run = payee_payments
            .iter_indexes()
            .rev()
            .take_while(|index| amounts[*index] * 1.2 < std::mem::replace(&mut next_amount, amounts[*index]));
        Some(CustomerPayeeStats {
            increasing_amount_count: increasing_run.count() as u32,
            payment_count: payee_payments.count(),
            first_at: payee_payments.get_first_time(),
            similar_amount_count: self.count_non_frauds(similar_payments),
        })
    }
}
