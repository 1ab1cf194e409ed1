//! The features that are computed from all payments of one entity.

use std::cell::OnceCell;
use std::rc::Rc;

use super::baseline::MIN_ESTABLISHED_AGE;
use super::columns::{IndexedEntry, KeyField, flag};
use super::reader::FeatureReader;
use super::selection::Selection;
use super::totals::Totals;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::PayeeKey;
use crate::domain::money::Amount;
use crate::domain::time::{Time, TimeDelta};
use crate::policy::{Feature, Measure, Subject};

/// The period with which `Measure::Activity` compares its window.
const ACTIVITY_PERIOD: TimeDelta = TimeDelta::days(30);

pub(super) fn divide(numerator: f64, denominator: f64) -> Option<f64> {
    (denominator > 0.0).then(|| numerator / denominator)
}

/// The entries of one subject that precede the scored payment.
pub(super) struct EntityHistory<'w, T> {
    reader: &'w FeatureReader<'w>,
    case: &'w CaseFile,
    subject: &'w Subject,
    /// Includes label-only entries.
    entries: Selection<'w, T>,
    payments: Selection<'w, T>,
    running_totals: OnceCell<Rc<[Totals]>>,
    /// Those of the scored payment, if it is one of the subject's.
    current_totals: Totals,
}

impl<'w, T: IndexedEntry> EntityHistory<'w, T> {
    pub fn new(reader: &'w FeatureReader, case: &'w CaseFile, subject: &'w Subject, entries: Selection<'w, T>) -> Self {
        let is_inbound = if subject.is_flow() { *subject == Subject::CustomerIn } else { case.details.is_inbound() };
        let entries = if is_inbound { entries.with(flag::INBOUND) } else { entries.without(flag::INBOUND) };
        let payments = entries.with_direction(is_inbound);
        let amount = case.amount.filter(|_| !case.details.is_void()).map(Amount::to_f64);
        let current_totals = if subject.is_flow() { Totals::default() } else { Totals::from_payment(amount) };
        Self { reader, case, subject, entries, payments, running_totals: OnceCell::new(), current_totals }
    }

    fn compute_totals(&self, payments: Selection<T>) -> Totals {
        let load_totals = || self.payments.get_running_totals(self.case.details.currency, &self.reader.rules.rates);
        let (running_totals, span) = (self.running_totals.get_or_init(load_totals), payments.get_span());
        running_totals[span.end] - running_totals[span.start]
    }

    /// Returns the totals since `start`, with the scored payment.
    fn compute_totals_with_current(&self, start: Time) -> Totals {
        self.compute_totals(self.payments.since(start)) + self.current_totals
    }

    fn compute_usual_totals(&self) -> Totals {
        self.compute_totals(self.payments.before(self.case.as_of - MIN_ESTABLISHED_AGE))
    }

    /// Counts the values of `field` that `payments` first have at `since` or later, and the scored payment's if they
    /// lack it.
    fn count_keys(&self, payments: Selection<T>, field: KeyField, since: Time) -> f64 {
        let details = &self.case.details;
        let payee = (field == KeyField::Payee).then(|| details.get_payee_key()).flatten();
        let current_key = match field {
            _ if self.subject.is_flow() => None,
            KeyField::Customer => Some(self.case.customer_id.as_str()),
            KeyField::Card => details.card_id.as_ref().map(|card| card.as_str()),
            KeyField::Device => details.device_id.as_ref().map(|device| device.as_str()),
            KeyField::Payee | KeyField::Country => payee.as_ref().map(PayeeKey::as_str),
        };
        let keys = self.payments.get_keys(field);
        let is_current_new = current_key.is_some_and(|key| payments.with_key(&keys, key).iter().next_back().is_none());
        (payments.count_new_keys(&keys, since, None) + u32::from(is_current_new)).into()
    }

    /// Returns the percentage of frauds among the entries since `start` that have a label or are past the label delay.
    fn compute_fraud_rate(&self, start: Time) -> Option<f64> {
        let (entries, reader) = (self.entries.since(start), self.reader);
        let delay_start = self.case.as_of - reader.label_delay;
        let recent = entries.since(delay_start);
        let has_verdict = |index: &usize| reader.get_verdict(entries.get_entry(*index).as_ref()).is_some();
        let labelled_count = recent.iter_genuine_indexes(reader.known_by).count()
            + recent.iter_suspect_indexes().filter(has_verdict).count();
        let resolved_count = f64::from(entries.before(delay_start).count()) + labelled_count as f64;
        divide(100.0 * reader.iter_frauds(entries).count() as f64, resolved_count)
    }

    pub fn compute_feature(&self, feature: &Feature) -> Option<f64> {
        let (case, payments, reader) = (self.case, self.payments, self.reader);
        let (start, amount) = (case.as_of - feature.window, case.amount.map(Amount::to_f64));
        let get_age = |entry: &T| case.as_of - entry.as_ref().at;
        let count_distinct = |field| Some(self.count_keys(payments.since(start), field, Time::MIN));
        let count_payments = |start| f64::from(self.compute_totals_with_current(start).payment_count);
        let get_last_amount =
            || reader.convert_to_case_currency(payments.iter().next_back()?.as_ref().to_money(), case);
        match feature.measure {
            Measure::Count => Some(count_payments(start)),
            Measure::Sum => Some(self.compute_totals_with_current(start).get_sum()),
            Measure::Mean => self.compute_totals_with_current(start).compute_mean(),
            Measure::MeanRatio => divide(
                self.compute_totals_with_current(start).compute_mean()?,
                self.compute_usual_totals().compute_mean()?,
            ),
            Measure::Activity => divide(100.0 * count_payments(start), count_payments(case.as_of - ACTIVITY_PERIOD)),
            Measure::Declines => Some(payments.since(start).with(flag::DECLINED).count().into()),
            Measure::Customers => count_distinct(KeyField::Customer),
            Measure::Payees => count_distinct(KeyField::Payee),
            Measure::Cards => count_distinct(KeyField::Card),
            Measure::Devices => count_distinct(KeyField::Device),
            Measure::NewCounterparties => {
                let is_account = *self.subject == Subject::Customer || self.subject.is_flow();
                Some(self.count_keys(payments, if is_account { KeyField::Payee } else { KeyField::Customer }, start))
            }
            Measure::AmountShare => divide(amount?, self.compute_totals(payments.since(start)).get_sum()),
            Measure::Frauds => Some(reader.iter_frauds(self.entries.since(start)).count() as f64),
            Measure::FraudRate => self.compute_fraud_rate(start),
            Measure::SinceFraud => reader.iter_frauds(self.entries).next_back().map(|entry| get_age(entry).as_days()),
            Measure::SinceLast => payments.iter().next_back().map(|entry| get_age(entry).as_hours()),
            Measure::SinceFirst => payments.iter().next().map(|entry| get_age(entry).as_days()),
            Measure::LastAmount => get_last_amount(),
            Measure::LastRatio => divide(amount?, get_last_amount()?),
            Measure::AmountRatio => divide(amount?, self.compute_usual_totals().compute_mean()?),
            Measure::AmountDeviation => self.compute_usual_totals().compute_log_deviation(amount?),
            _ => None,
        }
    }
}
