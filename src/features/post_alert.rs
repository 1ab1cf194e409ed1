//! The customer's activity after the alerted payment.

use std::cmp::Reverse;

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::case::Recommendation;
use crate::domain::evidence::{
    CaseFile, Evidence, LaterPayment, MAX_PAYMENTS_PER_WINDOW, POST_ALERT_WINDOW, PostAlertActivity,
};
use crate::domain::money::Amount;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::policy::Facts;

/// Upper bound on the cost of scoring a customer's later payments: payment count times history length.
const LATER_PAYMENT_BUDGET: usize = 100_000;
/// Maximum entries in each payee, device and card window when a later payment is scored.
const LATER_PAYMENT_WINDOW_ENTRIES: usize = 500;

/// Keeps only the largest and the newest of `later_payments` if scoring all would exceed `LATER_PAYMENT_BUDGET`.
fn sample_within_budget(later_payments: &mut Vec<&TimelineEntry>, history_length: usize) {
    let max_payments = (LATER_PAYMENT_BUDGET / (history_length + later_payments.len())).max(10);
    if later_payments.len() > max_payments {
        let newest_payments = later_payments.split_off(later_payments.len() - max_payments / 2);
        let mut amounts = Vec::from_iter(later_payments.iter().map(|entry| Reverse(entry.amount)).zip(0_usize..));
        let largest_amounts = amounts.select_nth_unstable(max_payments / 2).0;
        largest_amounts.sort_unstable();
        *later_payments = largest_amounts.iter().map(|(_, index)| later_payments[*index]).collect();
        later_payments.extend(newest_payments);
    }
}

impl FeatureReader<'_> {
    pub(super) fn compute_post_alert_activity(&mut self, evidence: &Evidence) -> Result<PostAlertActivity> {
        let case = &evidence.case;
        let current_payment = self.build_payment_filter(case)?;
        let window = self.customer_timelines.get_window(
            Entity::from_customer(&case.customer_id),
            POST_ALERT_WINDOW,
            case.as_of + POST_ALERT_WINDOW,
        )?;
        let mut later_payments: Vec<&TimelineEntry> = window
            .iter()
            .filter(|entry| entry.at > case.as_of && entry.is_outbound() && !current_payment.matches(entry))
            .collect();
        let paid_amounts = later_payments
            .iter()
            .filter(|entry| !entry.is_void())
            .filter_map(|entry| self.convert_to_case_currency(entry.to_money(), case));
        let mut activity = PostAlertActivity {
            payment_count: later_payments.len() as u32,
            total_amount: Amount::from_f64_rounded(paid_amounts.sum()),
            fraud_count: later_payments.iter().filter(|entry| self.get_verdict(entry) == Some(true)).count() as u32,
            flagged_payment: None,
        };
        if later_payments.is_empty()
            || self.rules.recommend(evidence, &Facts::from_evidence(evidence)) != Recommendation::Allow
        {
            return Ok(activity);
        }
        sample_within_budget(&mut later_payments, evidence.history.payment_count as usize);
        let prior_window = self.get_customer_window(&case.customer_id, case.as_of)?;
        let mut suspects = [&prior_window, &window].into_iter().flat_map(|window| {
            let entries = window.select();
            entries.iter_suspect_indexes().map(move |index| entries.get_entry(index))
        });
        let current_fraud_entry =
            suspects.find(|entry| current_payment.matches(entry) && entry.is_fraud(self.known_by) == Some(true));
        self.masked_payment_id = current_fraud_entry.map(|entry| entry.id.clone());
        self.shared_timelines.max_window_entries = LATER_PAYMENT_WINDOW_ENTRIES;
        let flagged_payment = self.find_first_flagged_payment(&later_payments);
        self.masked_payment_id = None;
        self.shared_timelines.max_window_entries = MAX_PAYMENTS_PER_WINDOW;
        activity.flagged_payment = flagged_payment?;
        Ok(activity)
    }

    fn find_first_flagged_payment(&mut self, later_payments: &[&TimelineEntry]) -> Result<Option<LaterPayment>> {
        let is_cacheable = self.masked_payment_id.is_none();
        let unscored =
            Vec::from_iter(later_payments.iter().copied().filter(|entry| !self.flag_cache.contains_key(&entry.id)));
        self.prefetch_entries(unscored.into_iter())?;
        for entry in later_payments {
            let is_flagged = match self.flag_cache.get(&entry.id).filter(|_| is_cacheable) {
                Some(cached) => *cached,
                None => {
                    let evidence = self.collect_prior_evidence(CaseFile::from_timeline_entry(entry), drop)?;
                    self.rules.get_score_band(&Facts::from_evidence(&evidence)) == Recommendation::Flag
                }
            };
            if is_cacheable {
                self.flag_cache.insert(entry.id.clone(), is_flagged);
            }
            if is_flagged {
                return Ok(Some(LaterPayment { txn_id: entry.id.clone(), at: entry.at }));
            }
        }
        Ok(None)
    }
}
