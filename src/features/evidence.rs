//! Collects a payment's evidence as of a point in time. Used by triage, screening, fitting and backtests.

use anyhow::Result;

use super::prefetch::TIMELINE_MARGIN;
use super::reader::FeatureReader;
use crate::domain::evidence::DataSource;
use crate::domain::evidence::{
    AdverseRecords, CaseFile, Evidence, HISTORY_WINDOW, POST_ALERT_WINDOW, PostAlertActivity,
};
use crate::domain::ids::CustomerId;
use crate::domain::lists::ListKind;
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::policy::{FactName, Rules};
use crate::storage::ReadTransaction;

const CUSTOMERS_PER_PREFETCH: usize = 128;
const PAYMENTS_PER_PREFETCH: usize = 256;
const REPLAY_CACHE_CAPACITY: usize = 400_000;

/// The look-ups that make up the evidence of every case.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lookup {
    Profile,
    Fingerprint,
    History,
    PayeeHistory,
}

/// The payments that a replay visits.
pub struct PaymentSelection<'a> {
    /// Inclusive at both ends.
    pub range: (Time, Time),
    pub is_selected: &'a (dyn Fn(&TimelineEntry) -> bool + Sync),
    /// The facts that the evidence must suffice for, besides those of the policy.
    pub extra_facts: &'a [FactName],
    /// If set, the lists apply as of this time, instead of as of each payment.
    pub list_time: Option<Time>,
    /// Adds the records that prevent ALLOW, as they are now.
    pub includes_adverse_records: bool,
}

impl PaymentSelection<'_> {
    pub fn from_range(range: (Time, Time)) -> Self {
        Self { range, is_selected: &|_| true, extra_facts: &[], list_time: None, includes_adverse_records: false }
    }
}

impl<'a> FeatureReader<'a> {
    /// Calls `visit` for each selected payment of `customers`, with its evidence as of that payment's timestamp.
    /// `on_progress` receives the number of customers finished since its last call.
    pub fn replay(
        db: &'a ReadTransaction,
        rules: &'a Rules,
        (customers, on_progress): (&[CustomerId], impl Fn(usize)),
        selection: &PaymentSelection,
        mut visit: impl FnMut(&TimelineEntry, Evidence),
    ) -> Result<()> {
        let (from, to) = selection.range;
        let is_selected = |entry: &TimelineEntry| !entry.is_label_only && (selection.is_selected)(entry);
        let evidence_plan =
            db.attributes().get_fact_catalog()?.plan_evidence(rules.iter_facts().chain(selection.extra_facts)).into();
        let mut feature_reader = Self {
            is_point_in_time: true,
            evidence_plan,
            list_time: selection.list_time,
            ..Self::new(db, rules, from)?
        };
        feature_reader.set_cache_capacity(REPLAY_CACHE_CAPACITY);
        feature_reader.set_prefetch_range(from, to);
        let mut entries: Vec<TimelineEntry> = Vec::new();
        for chunk in customers.chunks(CUSTOMERS_PER_PREFETCH) {
            let ranges = chunk.iter().map(|customer| (Entity::from_customer(customer), from - HISTORY_WINDOW, to));
            db.prefetch(|prefetcher| prefetcher.fetch_timelines(ranges.collect(), TIMELINE_MARGIN))?;
            for (customer, remaining_count) in chunk.iter().zip((0..chunk.len()).rev()) {
                let timeline =
                    db.timelines().get_recorded_entries(&Entity::from_customer(customer), from, to, usize::MAX)?;
                entries.extend(timeline.decode()?.into_iter().filter(is_selected));
                if remaining_count == 0 || entries.len() >= PAYMENTS_PER_PREFETCH {
                    entries
                        .chunks(PAYMENTS_PER_PREFETCH * 2)
                        .try_for_each(|entries| feature_reader.replay_entries(entries, selection, &mut visit))?;
                    entries.clear();
                }
            }
            on_progress(chunk.len());
        }
        Ok(())
    }

    fn replay_entries(
        &mut self,
        entries: &[TimelineEntry],
        selection: &PaymentSelection,
        visit: &mut impl FnMut(&TimelineEntry, Evidence),
    ) -> Result<()> {
        self.prefetch_entries(entries.iter())?;
        if selection.includes_adverse_records {
            self.prefetch_adverse_records(&Vec::from_iter(entries.iter().map(CaseFile::from_timeline_entry)))?;
        }
        for (index, entry) in entries.iter().enumerate() {
            self.known_by = entry.at;
            let mut evidence = self.collect_prior_evidence(CaseFile::from_timeline_entry(entry), drop)?;
            let is_known_fraud = entry.is_fraud(Time::FAR_FUTURE) == Some(true);
            // Screening must not let an allow list hide a payment that is known to be fraud.
            if selection.list_time.is_some() && is_known_fraud {
                evidence.lists.retain(|list_match| list_match.list != ListKind::Allow);
            }
            if selection.includes_adverse_records {
                evidence.adverse_records = AdverseRecords { is_known_fraud, ..self.find_adverse_records(&evidence)? };
            }
            visit(entry, evidence);
            if entries.get(index + 1).is_some_and(|next| next.customer_id != entry.customer_id) {
                self.customer_timelines.release_if_small(Entity::from_customer(&entry.customer_id));
            }
        }
        Ok(())
    }

    /// Collects all evidence for `case`, including adverse records and post-alert activity.
    ///
    /// `on_lookup_done` is called as each `Lookup` finishes.
    pub fn collect_evidence(&mut self, case: CaseFile, on_lookup_done: impl FnMut(Lookup)) -> Result<Evidence> {
        self.next_change.set(None);
        self.set_prefetch_range(case.as_of, case.as_of + POST_ALERT_WINDOW);
        let mut evidence = self.collect_prior_evidence(case, on_lookup_done)?;
        evidence.adverse_records = self.find_adverse_records(&evidence)?;
        evidence.post_alert_activity = self.compute_post_alert_activity(&evidence)?;
        Ok(evidence)
    }

    /// Collects the evidence that precedes the payment.
    pub(super) fn collect_prior_evidence(
        &mut self,
        case: CaseFile,
        mut on_lookup_done: impl FnMut(Lookup),
    ) -> Result<Evidence> {
        let current_payment = self.build_payment_filter(&case)?;
        let percentile = case
            .to_money()
            .map(|money| self.distributions.compute_percentile(money, case.details.is_inbound(), case.as_of));
        let mut evidence = Evidence {
            amount_percentile: percentile.transpose()?.flatten(),
            adverse_records: AdverseRecords::default(),
            data_sources: self.data_sources,
            profile: self.get_profile(&case).inspect(|_| on_lookup_done(Lookup::Profile))?,
            fingerprint: self
                .compute_fingerprint(&case, &current_payment)
                .inspect(|_| on_lookup_done(Lookup::Fingerprint))?,
            history: self.compute_history(&case, &current_payment).inspect(|_| on_lookup_done(Lookup::History))?,
            payee: self
                .compute_payee_history(&case, &current_payment)
                .inspect(|_| on_lookup_done(Lookup::PayeeHistory))?,
            post_alert_activity: PostAlertActivity::default(),
            attributes: Default::default(),
            entities: Default::default(),
            features: Default::default(),
            lists: self.find_list_matches(&case)?,
            case,
        };
        // The receiving side of a transfer is an incoming payment, even if none has been imported.
        evidence.data_sources.insert_if(DataSource::Inbound, evidence.case.details.is_inbound());
        self.add_planned_evidence(&mut evidence, &current_payment)?;
        Ok(evidence)
    }
}
