//! Payment processor notices, and records whose payment has not been imported yet.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::import_tables::ImportTable;
use super::macros::declare_repository;
use crate::domain::ids::PaymentId;
use crate::domain::notice::Notice;
use crate::domain::records::{PaymentStatus, ReportedOutcome};
use crate::domain::time::Time;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::params;

/// An alert, outcome, notice or change of status that identifies its payment by `reference` and takes its customer from that payment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UnresolvedRecord {
    pub reference: String,
    pub id: String,
    /// The rule and time of the alert to raise.
    pub alert: Option<(String, Time)>,
    pub outcome: Option<ReportedOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<Notice>,
    /// The date of the fraud outcome that this record withdraws.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdraws_outcome_at: Option<Time>,
    /// The payment's new status. Without `updated_at`, it applies only to a payment that is pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<PaymentStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    /// Another id by which later records refer to the payment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<String>,
}

define_lookup!(NOTICES_BY_PAYMENT, "body", "notice", "txn_id", "ORDER BY id");

declare_repository!(NoticeRepository, notices, NoticeRepositoryMut, notices_mut);

impl NoticeRepository<'_> {
    pub fn count_unresolved_records(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM waiting", &[])
    }

    pub fn count_unresolved_alerts(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM waiting WHERE is_alert = 1", &[])
    }

    pub fn list_notices(&self, payment_id: &PaymentId) -> Result<Vec<Notice>> {
        self.db.look_up_all(&NOTICES_BY_PAYMENT, payment_id.as_str(), |row| row.take_json())
    }
}

impl NoticeRepositoryMut<'_> {
    pub fn save_notice(&self, payment_id: &PaymentId, notice: &Notice) -> Result<()> {
        self.tx.replaced_rows_mut().keep_row(ImportTable::Notice, params![payment_id, notice.id])?;
        let sql = "INSERT INTO notice VALUES (?1, ?2, ?3, ?4) ON CONFLICT (txn_id, id) DO UPDATE SET body = ?3, import_id = ?4";
        self.tx.execute(sql, params![payment_id, notice.id, serde_json::to_string(notice)?, self.tx.import_id.get()])
    }

    /// Stores `record` until its payment is imported. Returns false if an identical record is already stored.
    pub fn insert_unresolved(&self, record: &UnresolvedRecord) -> Result<bool> {
        // Each state of a review or dispute has a key of its own, so that none overwrites another.
        let is_final = record.notice.as_ref().is_some_and(|notice| notice.is_final);
        let time = record.updated_at.map(|time| format!(" {}", time.as_micros())).unwrap_or_default();
        let key = format!("{}{}{time}", record.id, if is_final { " final" } else { "" });
        let json = serde_json::to_string(record)?;
        if self.tx.has_rows(
            "SELECT 1 FROM waiting WHERE reference = ?1 AND id = ?2 AND record = ?3",
            params![record.reference, key, json],
        )? {
            return Ok(false);
        }
        self.tx.replaced_rows_mut().keep_row(ImportTable::Waiting, params![record.reference, key])?;
        let sql = "INSERT INTO waiting VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (reference, id)
                   DO UPDATE SET record = ?3, is_alert = ?4, import_id = ?5";
        self.tx
            .execute(sql, params![record.reference, key, json, record.alert.is_some(), self.tx.import_id.get()])
            .map(|()| true)
    }

    /// Deletes and returns the records whose payment has been imported, oldest first.
    pub fn drain_resolved(&self) -> Result<Vec<UnresolvedRecord>> {
        let sql = "SELECT id, record FROM waiting WHERE EXISTS (SELECT 1 FROM txn WHERE txn_id = reference)
                   OR EXISTS (SELECT 1 FROM txn_alias WHERE alias = reference)";
        let mut records: Vec<(String, UnresolvedRecord)> =
            self.tx.query_all(sql, &[], |row| Ok((row.take()?, row.take_json()?)))?;
        for (key, record) in &records {
            self.tx.replaced_rows_mut().keep_row(ImportTable::Waiting, params![record.reference, key])?;
            self.tx.execute("DELETE FROM waiting WHERE reference = ?1 AND id = ?2", params![record.reference, key])?;
        }
        records.sort_by_key(|(_, record)| record.updated_at);
        Ok(records.into_iter().map(|(_, record)| record).collect())
    }
}
