//! Reported outcomes, and the labels of alerts.

use anyhow::{Context, Result};

use super::macros::declare_repository;
use super::payment_columns::{encode_reported_outcome, read_reported_outcome};
use crate::domain::ids::AlertId;
use crate::domain::records::{Outcome, OutcomeSubject, ReportedOutcome};
use crate::domain::time::Time;
use crate::domain::timeline::Labels;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, params};

define_lookup!(LABELS_BY_ALERT, "labels", "queue", "alert_id");
define_lookup!(
    OUTCOMES_BY_SUBJECT,
    "is_fraud, outcome_at, label_delay_seconds",
    "outcome",
    "subject",
    "ORDER BY dated"
);

declare_repository!(LabelRepository, labels, LabelRepositoryMut, labels_mut);

pub(in crate::storage) fn format_subject_key(subject: &OutcomeSubject) -> String {
    match subject {
        OutcomeSubject::Payment(id) => format!("txn {id}"),
        OutcomeSubject::Alert(id) => format!("alert {id}"),
    }
}

/// Reads a whole row of `outcome`.
pub(in crate::storage) fn read_outcome(row: &mut Row) -> Result<Outcome> {
    let subject = match row.take::<&str>()?.split_once(' ').unwrap_or_default() {
        ("txn", id) => OutcomeSubject::Payment(id.into()),
        (_, id) => OutcomeSubject::Alert(id.into()),
    };
    row.take::<i64>()?;
    Ok(Outcome { subject, reported: read_reported_outcome(row)?.context("an outcome has no value")? })
}

/// Returns the value of `outcome.dated`, by which an undated outcome sorts first.
pub(in crate::storage) fn get_date_key(outcome: &Outcome) -> i64 {
    outcome.reported.outcome_at.map_or(i64::MIN, Time::as_micros)
}

impl LabelRepository<'_> {
    pub fn get_alert_labels(&self, alert: &AlertId) -> Result<Labels> {
        let labels =
            self.db.look_up_first(&LABELS_BY_ALERT, alert.as_str(), |row| row.take_json::<Option<Vec<_>>>())?;
        Ok(labels.flatten().unwrap_or_default().into())
    }

    /// Returns the most frauds that one source has: the payments' column, outcomes or decisions. Stops at `limit`.
    pub fn count_frauds(&self, limit: u64) -> Result<u64> {
        let mut max_count = 0;
        for rows in
            ["txn WHERE is_fraud = 1", "outcome WHERE is_fraud = 1", "queue WHERE status = 'closed' AND mark = 'fraud'"]
        {
            let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {limit}) frauds");
            max_count = max_count.max(self.db.query_count(&sql, &[])?);
        }
        Ok(max_count)
    }

    pub(in crate::storage) fn list_outcomes(&self, subject: &OutcomeSubject) -> Result<Vec<ReportedOutcome>> {
        Ok(self
            .db
            .look_up_all(&OUTCOMES_BY_SUBJECT, &format_subject_key(subject), read_reported_outcome)?
            .into_iter()
            .flatten()
            .collect())
    }
}

impl LabelRepositoryMut<'_> {
    pub(in crate::storage) fn save_outcome(&self, outcome: &Outcome) -> Result<()> {
        let subject_key = format_subject_key(&outcome.subject);
        let date_key = get_date_key(outcome);
        self.tx.execute(
            "INSERT INTO outcome VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (subject, dated)
             DO UPDATE SET is_fraud = excluded.is_fraud, label_delay_seconds = excluded.label_delay_seconds,
               import_id = excluded.import_id",
            &[
                &params![subject_key, date_key][..],
                &encode_reported_outcome(Some(&outcome.reported)),
                params![self.tx.import_id.get()],
            ]
            .concat(),
        )
    }

    pub(in crate::storage) fn delete_outcome(&self, outcome: &Outcome) -> Result<()> {
        let sql = "DELETE FROM outcome WHERE subject = ?1 AND dated = ?2";
        self.tx.execute(sql, params![format_subject_key(&outcome.subject), get_date_key(outcome)])
    }
}
