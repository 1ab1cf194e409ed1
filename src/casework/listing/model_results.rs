//! The listings behind the model's work: a case's leads, and the payments of an answer.

use anyhow::{Result, anyhow};

use super::builder::{ListingBuilder, MAX_LISTING_ROWS};
use super::types::{Link, Listing};
use crate::domain::case::{Lead, LeadTarget};
use crate::domain::ids::AlertId;
use crate::domain::payment_query::{CUSTOMER_SUBJECT, PaymentQuery};
use crate::domain::text::{capitalise_first, format_count};
use crate::features::FeatureReader;

impl ListingBuilder<'_> {
    pub(super) fn build_leads_listing(&self, alert: &AlertId) -> Result<Listing> {
        let row = self.db.queue().require_row(alert, self.now)?;
        let notes = self.db.revisions().get_model_notes(alert, row.revision)?.unwrap_or_default();
        let build_link = |target| match target {
            LeadTarget::Alert(id) => Link::Alert(id),
            LeadTarget::Customer(id) => Link::Customer(id),
            LeadTarget::Payment(id) => Link::Payment(id, row.customer_id.clone()),
        };
        let rows = Vec::from_iter(
            notes.list_leads().into_iter().map(|Lead { text, target }| (vec![text], target.map(build_link))),
        );
        let summary_lines = vec![format!("{}. They do not change the score.", format_count(rows.len(), "lead"))];
        Ok(Listing { title: format!("Leads on {alert}"), summary_lines, headings: &[""], rows, ..Listing::default() })
    }

    /// Runs `query` again, so payments that have arrived since the answer are listed too.
    pub(super) fn build_query_listing(&self, alert: &AlertId, query: &PaymentQuery) -> Result<Listing> {
        let (case, reader) =
            (self.load_revision(alert)?.evidence.case, FeatureReader::new(self.db, self.rules, self.now)?);
        let result = reader.run_payment_query(&case, query, self.time_zone)?.map_err(|reason| anyhow!(reason))?;
        let mut count_text = format_count(result.rows.len(), "payment");
        if result.rows.len() > MAX_LISTING_ROWS {
            count_text += &format!(", of which the latest {MAX_LISTING_ROWS} are listed");
        }
        let entries = Vec::from_iter(result.rows.into_iter().rev().take(MAX_LISTING_ROWS).map(|row| row.entry));
        let title = format!("Answer on {alert}");
        let listing = match query.subject.as_str() {
            CUSTOMER_SUBJECT => self.build_customer_payments_listing(title, &entries, case.txn_id.as_ref())?,
            _ => self.build_payments_listing(title, &entries, case.txn_id.as_ref())?,
        };
        Ok(Listing { summary_lines: vec![capitalise_first(&result.description), count_text], ..listing })
    }
}
