//! Evaluates the fraud labels of timeline entries as of the reader's `known_by`.

use super::columns::IndexedEntry;
use super::current_payment::CurrentPaymentFilter;
use super::reader::FeatureReader;
use super::selection::Selection;
use super::timeline_cache::Window;
use crate::domain::evidence::{FRAUD_LOOKBACK, FraudStats};
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::PaymentSummary;

impl FeatureReader<'_> {
    /// When to rescore because a label that the last `collect_evidence` call excluded becomes known.
    pub fn next_change(&self) -> Option<Time> {
        self.next_change.get()
    }

    fn schedule_change(&self, known_at: Time, is_fraud: bool) {
        // Rescore for genuine labels at most every 6 hours: a high-volume payee can get one every second.
        let due_at = if is_fraud { known_at } else { known_at.max(self.known_by + TimeDelta::hours(6)) };
        self.schedule_rescore(due_at);
    }

    pub(super) fn schedule_rescore(&self, due_at: Time) {
        self.next_change.set(Some(self.next_change.get().map_or(due_at, |next_change_at| next_change_at.min(due_at))));
    }

    /// Returns the entries of `window` without the scored payment, and schedules rescoring for their genuine labels.
    pub(super) fn select_other_entries<'w, T: IndexedEntry>(
        &self,
        window: &'w Window<T>,
        current_payment: &CurrentPaymentFilter,
    ) -> Selection<'w, T> {
        let entries = window.select().exclude(|entry| current_payment.matches(entry.as_ref()));
        if !self.is_point_in_time
            && let Some(known_at) = entries.find_next_genuine_time(self.known_by)
        {
            self.schedule_change(known_at, false);
        }
        entries
    }

    /// `Some(true)` for fraud, `Some(false)` for genuine, `None` if no label is known at `known_by`.
    #[inline]
    pub(super) fn get_verdict(&self, entry: &PaymentSummary) -> Option<bool> {
        match entry.labels[..] {
            [] => None,
            [single_label] if !single_label.is_fraud => (single_label.known_at <= self.known_by).then_some(false),
            _ => self.resolve_labels(entry),
        }
    }

    fn resolve_labels(&self, entry: &PaymentSummary) -> Option<bool> {
        if self.masked_payment_id.as_ref() == Some(&entry.id) {
            return None;
        }
        let future_labels = entry.labels.iter().filter(|label| label.known_at > self.known_by);
        future_labels.for_each(|label| self.schedule_change(label.known_at, label.is_fraud));
        entry.is_fraud(self.known_by)
    }

    /// Yields the entries that are known to be fraud, oldest first.
    pub(super) fn iter_frauds<'w, T: IndexedEntry>(
        &self,
        entries: Selection<'w, T>,
    ) -> impl DoubleEndedIterator<Item = &'w T> {
        let suspects = entries.iter_suspect_indexes().map(move |index| entries.get_entry(index));
        suspects.filter(|entry| self.get_verdict(entry.as_ref()) == Some(true))
    }

    pub(super) fn count_non_frauds<T: IndexedEntry>(&self, entries: Selection<T>) -> u32 {
        entries.count() - self.iter_frauds(entries).count() as u32
    }

    pub(super) fn compute_fraud_stats<T: IndexedEntry>(&self, entries: Selection<T>, as_of: Time) -> FraudStats {
        let mut frauds = self.iter_frauds(entries.since(as_of - FRAUD_LOOKBACK)).rev().peekable();
        FraudStats { latest_at: frauds.peek().map(|entry| entry.as_ref().at), fraud_count: frauds.count() as u32 }
    }
}
