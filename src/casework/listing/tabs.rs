//! Listings for the tabs of the case pane.

use std::collections::BTreeMap;

use anyhow::Result;

use super::builder::{ListingBuilder, MAX_LISTING_ROWS, MAX_SEARCH_RESULTS, format_alert_state};
use super::types::{Chart, Link, Listing, Tab};
use crate::domain::evidence::{CaseFile, HISTORY_WINDOW, MAX_PAYMENTS_PER_WINDOW, POST_ALERT_WINDOW};
use crate::domain::ids::{AlertId, CardId, DeviceId};
use crate::domain::money::{Amount, Money};
use crate::domain::text::{format_count, format_or_unknown};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::features::{FeatureReader, SimilarCaseSearch};
use crate::storage::{EncodedEntries, EntryRef};

impl ListingBuilder<'_> {
    pub(super) fn build_tab_listing(&self, alert: &AlertId, tab: Tab) -> Result<Listing> {
        let revision = self.load_revision(alert)?;
        let case = &revision.evidence.case;
        let mut feature_reader = FeatureReader::new(self.db, self.rules, self.now)?;
        let mut listing = Listing::default();
        match (tab, case.details.get_payee_key()) {
            (Tab::Payments, _) => {
                return self
                    .build_payments_tab(case, revision.evidence.get_usual_amount().map(|baseline| baseline.to_f64()));
            }
            (Tab::Devices, _) => return self.build_devices_tab(case),
            (Tab::Payee, None) => listing.summary_lines.push("The payment names no payee.".to_owned()),
            (Tab::Payee, Some(key)) => {
                listing = self.build_entity_payments_listing(
                    String::new(),
                    &Entity::from_payee(&key),
                    case.as_of + POST_ALERT_WINDOW,
                    case.txn_id.as_ref(),
                )?;
                listing.summary_lines[0] = format!(
                    "{} · {}",
                    format_or_unknown(case.details.get_payee_display_name()),
                    listing.summary_lines[0]
                );
            }
            (Tab::Links, _) => return self.build_links_tab(case, &mut feature_reader),
            _ => {
                listing.headings = &["Alert", "Ended", "Why it is listed"];
                for similar_case in
                    SimilarCaseSearch::new(self.db, self.now)?.search(case, &revision.assessment.compute_signature())?
                {
                    let shared_signals = if similar_case.shared_signals.is_empty() {
                        "no signal on either".to_owned()
                    } else {
                        similar_case.shared_signals.join(", ").replace('_', " ")
                    };
                    listing.rows.push((
                        vec![
                            similar_case.alert_id.to_string(),
                            similar_case.outcome.as_str().to_owned(),
                            shared_signals,
                        ],
                        Some(Link::Alert(similar_case.alert_id)),
                    ));
                }
                let similar_count = listing.rows.len();
                for related_alert in feature_reader.list_prior_alerts(case, MAX_SEARCH_RESULTS)? {
                    let relation = if related_alert.customer_id == case.customer_id {
                        "same customer"
                    } else {
                        "same device or card"
                    };
                    let cells = vec![
                        related_alert.alert_id.to_string(),
                        format_alert_state(&related_alert),
                        format!("{relation}, {}", self.format_time(related_alert.raised_at)),
                    ];
                    listing.rows.push((cells, Some(Link::Alert(related_alert.alert_id))));
                }
                listing.summary_lines.push(format!(
                    "{}, {}",
                    format_count(similar_count, "similar case"),
                    format_count(listing.rows.len() - similar_count, "related alert")
                ));
            }
        }
        Ok(listing)
    }

    /// Loads the customer's timeline entries in the history and post-alert windows around `case.as_of`.
    fn load_history_window(&self, case: &CaseFile) -> Result<EncodedEntries> {
        let (from, to) = (case.as_of - HISTORY_WINDOW, case.as_of + POST_ALERT_WINDOW);
        self.db.timelines().get_encoded_entries(
            &Entity::from_customer(&case.customer_id),
            from,
            to,
            MAX_PAYMENTS_PER_WINDOW,
        )
    }

    fn build_payments_tab(&self, case: &CaseFile, baseline_amount: Option<f64>) -> Result<Listing> {
        let encoded_entries = self.load_history_window(case)?;
        let entries = encoded_entries.iter_entry_refs().collect::<Result<Vec<_>>>()?;
        let entries: Vec<&EntryRef> = entries.iter().rev().filter(|entry| !entry.is_label_only()).collect();
        let later_count = entries.partition_point(|entry| entry.at > case.as_of);
        let nearest_entries =
            entries.iter().skip(later_count.saturating_sub(MAX_LISTING_ROWS / 2)).take(MAX_LISTING_ROWS);
        let nearest_entries = nearest_entries.map(|entry| entry.decode()).collect::<Result<Vec<TimelineEntry>>>()?;
        let mut listing =
            self.build_customer_payments_listing(String::new(), &nearest_entries, case.txn_id.as_ref())?;
        let truncation_text = if entries.len() > MAX_LISTING_ROWS {
            format!("; the nearest {MAX_LISTING_ROWS} are listed")
        } else {
            String::new()
        };
        let baseline_text = baseline_amount
            .map(|amount| format!(" · usual {}", Money::new(Amount::from_f64_rounded(amount), case.details.currency)));
        listing.summary_lines.push(format!(
            "{} in 90 days, {later_count} since{}{truncation_text}",
            format_count(entries.len() - later_count, "payment"),
            baseline_text.unwrap_or_default()
        ));
        let to_chart_point =
            |entry: &&EntryRef| Some((entry.at, self.rules.rates.convert(entry.money(), case.details.currency)?));
        let payments = entries
            .iter()
            .filter(|entry| entry.has_direction(case.details.is_inbound()))
            .filter_map(to_chart_point)
            .collect();
        listing.chart = case.amount.map(|amount| Chart {
            payments,
            alerted_payment: (case.as_of, amount.to_f64()),
            baseline_amount,
        });
        Ok(listing)
    }

    fn build_devices_tab(&self, case: &CaseFile) -> Result<Listing> {
        /// First-seen time and payment count.
        type UsageStats = (Option<Time>, usize);
        let (mut device_usage, mut card_usage): (BTreeMap<DeviceId, UsageStats>, BTreeMap<CardId, UsageStats>) =
            Default::default();
        device_usage.extend(
            self.db
                .customers()
                .list_customer_devices(&case.customer_id)?
                .into_iter()
                .map(|link| (link.device_id, (link.first_seen, 0))),
        );
        let encoded_entries = self.load_history_window(case)?;
        let payments = encoded_entries.iter_entry_refs().collect::<Result<Vec<_>>>()?;
        for same_instrument_payments in
            payments.chunk_by(|a, b| a.decode_device_and_card() == b.decode_device_and_card())
        {
            let (at, TimelineEntry { device_id, card_id, .. }) =
                (same_instrument_payments[0].at, same_instrument_payments[0].decode()?);
            let record_usage = |usage: &mut UsageStats| {
                *usage = (
                    Some(usage.0.map_or(at, |first_seen| first_seen.min(at))),
                    usage.1 + same_instrument_payments.len(),
                )
            };
            device_id.into_iter().for_each(|device| record_usage(device_usage.entry(device).or_default()));
            card_id.into_iter().for_each(|card| record_usage(card_usage.entry(card).or_default()));
        }
        case.details.device_id.iter().for_each(|device| _ = device_usage.entry(device.clone()).or_default());
        case.details.card_id.iter().for_each(|card| _ = card_usage.entry(card.clone()).or_default());
        let build_row = |name: String, (first_seen, payment_count): UsageStats, is_alerted_instrument: bool, link| {
            (
                vec![
                    name,
                    format_or_unknown(first_seen.map(|first_seen| self.format_time(first_seen))),
                    payment_count.to_string(),
                    if is_alerted_instrument { "this payment" } else { "" }.to_owned(),
                ],
                Some(link),
            )
        };
        let summary_lines = vec![format!(
            "{} and {} of {}",
            format_count(device_usage.len(), "device"),
            format_count(card_usage.len(), "card"),
            case.customer_id
        )];
        let device_rows = device_usage.into_iter().map(|(id, usage)| {
            build_row(
                format!("device {id}"),
                usage,
                Some(&id) == case.details.device_id.as_ref(),
                Link::Device(id.clone()),
            )
        });
        let card_rows = card_usage.into_iter().map(|(id, usage)| {
            build_row(
                format!("card {}", id.format_display_name()),
                usage,
                Some(&id) == case.details.card_id.as_ref(),
                Link::Card(id.clone(), case.customer_id.clone()),
            )
        });
        Ok(Listing {
            summary_lines,
            headings: &["", "First seen", ">Payments", ""],
            rows: device_rows.chain(card_rows).take(MAX_LISTING_ROWS).collect(),
            ..Listing::default()
        })
    }
}
