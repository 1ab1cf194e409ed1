//! Listings of a customer, a payment or the payments of an entity.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use super::attributes::{build_attribute_rows, summarise_payment_attributes};
use super::types::{Link, Listing};
use crate::domain::case::{QueueRow, Revision};
use crate::domain::evidence::MAX_PAYMENTS_PER_WINDOW;
use crate::domain::ids::{AlertId, CardId, CustomerId, DeviceId, PayeeKey, PaymentId};
use crate::domain::money::Money;
use crate::domain::text::{format_count, format_or_unknown, join};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, LabelSource, TimelineEntry, get_effective_label};
use crate::policy::Rules;
use crate::storage::ReadTransaction;

/// Maximum number of rows in a listing. Truncation is reported in its summary lines.
pub const MAX_LISTING_ROWS: usize = 300;
pub const MAX_SEARCH_RESULTS: usize = 50;

pub struct ListingBuilder<'a> {
    pub db: &'a ReadTransaction,
    pub rules: &'a Rules,
    pub time_zone: &'a TimeZone,
    pub now: Time,
}

pub fn format_alert_state(row: &QueueRow) -> String {
    let recommendation_text =
        row.recommendation.zip(row.get_points()).map(|(recommendation, points)| format!("{recommendation} {points}"));
    row.tag.clone().or(recommendation_text).unwrap_or_else(|| row.status.to_string())
}

impl ListingBuilder<'_> {
    pub fn format_time(&self, at: Time) -> String {
        at.format(self.time_zone, "%Y-%m-%d %H:%M")
    }

    pub(super) fn load_revision(&self, alert: &AlertId) -> Result<Revision> {
        let row = self.db.queue().require_row(alert, self.now)?;
        self.db
            .revisions()
            .get_revision(alert, row.revision)?
            .with_context(|| format!("{alert}: {}", row.get_missing_revision_text()))
    }

    fn format_outcome(&self, entry: &TimelineEntry) -> String {
        let label = get_effective_label(&entry.labels, self.now)
            .filter(|label| label.is_fraud || label.source == LabelSource::Decision);
        let parts = [
            label.map(|label| label.as_str()),
            entry.status.filter(|_| entry.is_void()).map(|status| status.name()),
            entry.is_inbound.then_some("in"),
        ];
        join(parts.into_iter().flatten(), " ")
    }

    pub(super) fn list_latest_entries(&self, entity: &Entity, until: Time) -> Result<Vec<TimelineEntry>> {
        let entries = self.db.timelines().get_timeline(entity, Time::from_micros(i64::MIN), until, MAX_LISTING_ROWS)?;
        Ok(entries.into_iter().rev().filter(|entry| !entry.is_label_only).collect())
    }

    fn format_payment_counts(&self, entries: &[TimelineEntry]) -> String {
        let fraud_count = entries.iter().filter(|entry| entry.is_fraud(self.now) == Some(true)).count();
        let payment_count_text = format_count(entries.len(), "payment");
        format!(
            "{}{payment_count_text}, {} known",
            if entries.len() >= MAX_LISTING_ROWS - 1 { "The latest " } else { "" },
            format_count(fraud_count, "fraud")
        )
    }

    /// Formats the counterparty of a derived transfer leg, whose key is a customer id.
    fn format_customer_name(&self, counterparty: &PayeeKey) -> Result<String> {
        let id = CustomerId::from(counterparty.as_str());
        let name = self.db.customers().get_customer(&id)?.and_then(|customer| customer.name);
        Ok(name.map_or_else(|| id.to_string(), |name| format!("{name} ({id})")))
    }

    /// Builds a listing of one customer's payments from `entries`, which are ordered newest first.
    pub fn build_customer_payments_listing(
        &self,
        title: String,
        entries: &[TimelineEntry],
        alerted_txn_id: Option<&PaymentId>,
    ) -> Result<Listing> {
        let payees = self.db.payments().list_payee_names(entries.iter().map(|entry| &entry.id))?;
        let build_row = |(entry, payee): (&TimelineEntry, Option<String>)| {
            let country = entry.country.map(|country| country.to_string());
            let payee = if entry.is_derived {
                entry.payee.as_ref().map(|sender| self.format_customer_name(sender)).transpose()?
            } else {
                payee
            };
            let cells = vec![
                self.format_time(entry.at),
                entry.to_money().to_string(),
                self.format_outcome(entry),
                country.unwrap_or_default(),
                payee.unwrap_or_default(),
                entry.id.to_string(),
            ];
            Ok((cells, Some(Link::Payment(entry.id.clone(), entry.customer_id.clone()))))
        };
        Ok(Listing {
            title,
            headings: &["When", ">Amount", "", "", "Payee", "Id"],
            rows: entries.iter().zip(payees).map(build_row).collect::<Result<_>>()?,
            alerted_row_index: entries.iter().position(|entry| Some(&entry.id) == alerted_txn_id),
            attribute_summaries: summarise_payment_attributes(self.db, entries)?,
            ..Listing::default()
        })
    }

    pub fn build_entity_payments_listing(
        &self,
        title: String,
        entity: &Entity,
        until: Time,
        alerted_txn_id: Option<&PaymentId>,
    ) -> Result<Listing> {
        self.build_payments_listing(title, &self.list_latest_entries(entity, until)?, alerted_txn_id)
    }

    /// Builds a listing of several customers' payments from `entries`, which are ordered newest first.
    pub(super) fn build_payments_listing(
        &self,
        title: String,
        entries: &[TimelineEntry],
        alerted_txn_id: Option<&PaymentId>,
    ) -> Result<Listing> {
        let build_row = |entry: &TimelineEntry| {
            let cells = vec![
                self.format_time(entry.at),
                entry.to_money().to_string(),
                self.format_outcome(entry),
                entry.customer_id.to_string(),
                entry.id.to_string(),
            ];
            (cells, Some(Link::Payment(entry.id.clone(), entry.customer_id.clone())))
        };
        Ok(Listing {
            title,
            summary_lines: vec![self.format_payment_counts(entries)],
            headings: &["When", ">Amount", "", "Customer", "Id"],
            rows: entries.iter().map(build_row).collect(),
            alerted_row_index: entries.iter().position(|entry| Some(&entry.id) == alerted_txn_id),
            attribute_summaries: summarise_payment_attributes(self.db, entries)?,
            chart: None,
        })
    }

    pub fn build_customer_listing(&self, id: &CustomerId) -> Result<Listing> {
        let entity = Entity::from_customer(id);
        let entries = self.list_latest_entries(&entity, Time::FAR_FUTURE)?;
        let mut listing = self.build_customer_payments_listing(format!("Customer {id}"), &entries, None)?;
        let customer = self.db.customers().get_customer(id)?;
        let description = customer.as_ref().map(|customer| customer.format_description(self.time_zone));
        listing.summary_lines.push(description.unwrap_or_else(|| "No profile".to_owned()));
        listing.summary_lines.push(self.format_payment_counts(&entries));
        let build_alert_row = |row: QueueRow| {
            let cells = vec![
                self.format_time(row.raised_at),
                format_or_unknown(row.to_money()),
                format_alert_state(&row),
                String::new(),
                "alert".to_owned(),
                row.alert_id.to_string(),
            ];
            (cells, Some(Link::Alert(row.alert_id)))
        };
        listing
            .rows
            .splice(..0, self.db.queue().list_entity_alerts(&entity, 10, self.now)?.into_iter().map(build_alert_row));
        if customer.is_some_and(|customer| !customer.attributes.is_empty()) {
            listing.rows.insert(0, (vec!["All attributes".to_owned()], Some(Link::CustomerAttributes(id.clone()))));
        }
        Ok(listing)
    }

    pub fn build_payment_listing(&self, id: &PaymentId) -> Result<Listing> {
        let payment = self.db.payments().get_payment(id)?.with_context(|| format!("transaction {id} not found"))?;
        let (details, customer) = (&payment.details, &payment.customer_id);
        let entry = self
            .db
            .timelines()
            .get_timeline(&Entity::from_customer(customer), payment.at, payment.at, MAX_PAYMENTS_PER_WINDOW)?
            .into_iter()
            .find(|entry| entry.id == *id);
        let outcome = entry.and_then(|entry| get_effective_label(&entry.labels, self.now)).map(|label| label.as_str());
        let mut rows = vec![
            ("Customer", Some(customer.to_string()), Some(Link::Customer(customer.clone()))),
            ("When", Some(payment.at.format(self.time_zone, "%Y-%m-%d %H:%M:%S %Z")), None),
            ("Amount", Some(Money::new(payment.amount, details.currency).to_string()), None),
            ("Direction", details.direction.map(|direction| direction.to_string()), None),
            ("Status", details.status.map(|status| status.to_string()), None),
            ("Payee", details.get_payee_display_name().map(str::to_owned), details.get_payee_key().map(Link::Payee)),
            ("Country", details.country.map(|country| country.to_string()), None),
            (
                "Device",
                details.device_id.as_ref().map(DeviceId::to_string),
                details.device_id.clone().map(Link::Device),
            ),
            (
                "Card",
                details.card_id.as_ref().map(CardId::format_display_name),
                details.card_id.clone().map(|card| Link::Card(card, customer.clone())),
            ),
            (
                "Card present",
                details.card_present.map(|is_present| if is_present { "yes" } else { "no" }.to_owned()),
                None,
            ),
            ("Outcome", Some(format_or_unknown(outcome)), None),
        ];
        rows.extend(
            self.db
                .alerts()
                .list_referencing_alerts(id)?
                .into_iter()
                .filter(|(_, customer_id)| payment.involves_customer(customer_id))
                .map(|(alert, _)| ("Alert", Some(alert.to_string()), Some(Link::Alert(alert)))),
        );
        let rows = rows.into_iter().filter_map(|(name, value, link)| Some((vec![name.to_owned(), value?], link)));
        let rows = rows.chain(build_attribute_rows(&payment.attributes, "")).collect();
        Ok(Listing { title: format!("Transaction {id}"), headings: &["", ""], rows, ..Listing::default() })
    }
}
