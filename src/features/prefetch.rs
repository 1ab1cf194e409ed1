//! Reads ahead, in sets, the records from which the evidence of several payments is computed.

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::evidence::{CaseFile, DataSource, HISTORY_WINDOW, POST_ALERT_WINDOW};
use crate::domain::records::RecordKind;
use crate::domain::time::TimeDelta;
use crate::domain::timeline::{Entity, TimelineEntry};

/// Covers what the timeline cache loads speculatively around a window.
pub(super) const TIMELINE_MARGIN: TimeDelta = TimeDelta::days(31);

impl FeatureReader<'_> {
    /// Prefetches for `collect_evidence`.
    pub fn prefetch_evidence(&mut self, cases: &[CaseFile]) -> Result<()> {
        self.prefetch_prior_evidence(cases, POST_ALERT_WINDOW)?;
        self.prefetch_adverse_records(cases)
    }

    pub(super) fn prefetch_adverse_records(&mut self, cases: &[CaseFile]) -> Result<()> {
        let db = self.db;
        db.prefetch(|prefetcher| {
            let (sources, payment_ids) = (self.get_presence()?, cases.iter().filter_map(|case| case.txn_id.as_ref()));
            prefetcher.fetch_alert_labels(cases)?;
            prefetcher.fetch_alerts_on_payments(payment_ids.clone())?;
            prefetcher.fetch_notices(payment_ids.filter(|_| sources.has_notices))?;
            prefetcher.fetch_active_actions(if sources.has_actions { cases } else { &[] })
        })
    }

    /// Prefetches for `collect_prior_evidence` on each of `entries`.
    pub(super) fn prefetch_entries<'e>(&mut self, entries: impl Iterator<Item = &'e TimelineEntry>) -> Result<()> {
        let db = self.db;
        db.prefetch(|_| {
            self.prefetch_prior_evidence(&Vec::from_iter(entries.map(CaseFile::from_timeline_entry)), TimeDelta::ZERO)
        })
    }

    /// The timelines extend to `lookahead` after each payment.
    fn prefetch_prior_evidence(&mut self, cases: &[CaseFile], lookahead: TimeDelta) -> Result<()> {
        let db = self.db;
        db.prefetch(|prefetcher| {
            let (plan, has_transfers) = (&self.evidence_plan, db.timelines().has_transfers()?);
            let needs_customers = self.data_sources.contains(DataSource::Profiles);
            prefetcher.fetch_customers(cases.iter().map(|case| &case.customer_id).filter(|_| needs_customers))?;
            let needs_payments = plan.needs_record(RecordKind::Transactions);
            prefetcher
                .fetch_payments(cases.iter().filter_map(|case| case.txn_id.as_ref()).filter(|_| needs_payments))?;
            let devices = cases.iter().filter_map(|case| Some((case.details.device_id.as_ref()?, &case.customer_id)));
            prefetcher.fetch_device_links(&Vec::from_iter(devices))?;
            let mut ranges = Vec::new();
            for case in cases {
                let account = case.details.get_counterparty_account().map(|id| Entity::from_customer(&id.into()));
                let credits = Entity::from_customer(&case.customer_id).to_customer_as_payee().filter(|_| has_transfers);
                let attribute_entities = match plan.entity_kinds.is_empty() {
                    true => Vec::new(),
                    false => self
                        .load_case_attributes(case, |kind| plan.needs_record(kind))?
                        .extract_entities(&plan.entity_schema),
                };
                let entities = case
                    .iter_entities()
                    .chain(account)
                    .chain(credits)
                    .chain(attribute_entities.into_iter().map(|(named, _)| named.entity));
                ranges.extend(entities.map(|entity| (entity, case.as_of - HISTORY_WINDOW, case.as_of + lookahead)));
            }
            let has_list_entries = self.get_presence()?.has_list_entries;
            prefetcher.fetch_list_entries(ranges.iter().map(|(entity, ..)| entity).filter(|_| has_list_entries))?;
            prefetcher.fetch_timelines(ranges, TIMELINE_MARGIN)
        })
    }
}
