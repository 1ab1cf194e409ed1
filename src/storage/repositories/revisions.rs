//! Case revisions, their model notes, and labelled precedent cases.

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::macros::declare_repository;
use crate::domain::case::{Assessment, ModelNotes, Revision};
use crate::domain::decision::Decision;
use crate::domain::evidence::Evidence;
use crate::domain::ids::{AlertId, CustomerId, PaymentId, PolicyHash};
use crate::domain::text::join;
use crate::domain::time::Time;
use crate::domain::timeline::Labels;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::{Row, ValueRef, params};

/// The number of hex digits stored in `queue.digest` to detect an unchanged result. The audit log has the full digest.
const DIGEST_PREFIX_LENGTH: usize = 20;

/// A serialised revision. The audit log holds its digest.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredRevision {
    pub alert_id: AlertId,
    pub number: u32,
    pub created_at: Time,
    pub policy: PolicyHash,
    pub facts_version: u32,
    /// The evidence and the assessment, as a JSON pair.
    pub body: String,
}

impl StoredRevision {
    pub fn serialise_body(evidence: &Evidence, assessment: &Assessment) -> Result<String> {
        Ok(serde_json::to_string(&(evidence, assessment))?)
    }

    pub fn compute_digest(&self) -> String {
        let prefix = format!("{} {} ", self.policy, self.facts_version);
        hex::encode(Sha256::new().chain_update(prefix).chain_update(&self.body).finalize())
    }

    pub fn into_revision(self) -> Result<Revision> {
        let Self { alert_id, number, created_at, policy, facts_version, body } = self;
        let (evidence, assessment) =
            serde_json::from_str(&body).with_context(|| format!("revision {number} of {alert_id} cannot be read"))?;
        Ok(Revision { number, created_at, policy, facts_version, evidence, assessment })
    }
}

fn encode_revision(revision: &StoredRevision) -> [ValueRef<'_>; 6] {
    let StoredRevision { alert_id, number, created_at, policy, facts_version, body } = revision;
    *params![*alert_id, *number, *created_at, *policy, *facts_version, *body]
}

fn read_revision(row: &mut Row) -> Result<StoredRevision> {
    Ok(StoredRevision {
        alert_id: row.take()?,
        number: row.take()?,
        created_at: row.take()?,
        policy: row.take()?,
        facts_version: row.take()?,
        body: row.take()?,
    })
}

/// The sort keys that a revision gives its queue row, besides those in its assessment.
#[derive(Debug, Clone, Copy)]
pub struct QueueKeys {
    pub base_amount: f64,
    pub loss_rank: f64,
    pub deadline: Option<Time>,
}

pub type NewRevision<'a> = (&'a StoredRevision, &'a Assessment, &'a QueueKeys);

/// A case whose outcome is known.
#[derive(Debug, Clone)]
pub struct Precedent {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    pub txn_id: Option<PaymentId>,
    pub labels: Labels,
}

// An alert that was removed by an undo and imported again continues the numbers of its earlier revisions.
define_lookup!(
    REVISION_NUMBER_BY_ALERT,
    "CASE WHEN revision > 0 THEN revision
     ELSE (SELECT coalesce(max(number), 0) FROM revision earlier WHERE earlier.alert_id = queue.alert_id) END, digest",
    "queue",
    "alert_id",
    "AND status <> 'closed'"
);
define_lookup!(LATEST_REVISION_BY_ALERT, "*", "revision", "alert_id", "ORDER BY number DESC LIMIT 1");

declare_repository!(RevisionRepository, revisions, RevisionRepositoryMut, revisions_mut);

impl RevisionRepository<'_> {
    pub fn get_stored_revision(&self, alert: &AlertId, number: u32) -> Result<Option<StoredRevision>> {
        self.db.query_first(
            "SELECT * FROM revision WHERE alert_id = ?1 AND number = ?2",
            params![alert, number],
            read_revision,
        )
    }

    pub fn list_stored_revisions(&self, alert: &AlertId) -> Result<Vec<StoredRevision>> {
        self.db.query_all("SELECT * FROM revision WHERE alert_id = ?1 ORDER BY number", params![alert], read_revision)
    }

    pub fn get_revision(&self, alert: &AlertId, number: u32) -> Result<Option<Revision>> {
        self.get_stored_revision(alert, number)?.map(StoredRevision::into_revision).transpose()
    }

    pub fn get_latest_revision(&self, alert: &AlertId) -> Result<Option<Revision>> {
        let revision = self.db.look_up_first(&LATEST_REVISION_BY_ALERT, alert.as_str(), read_revision)?;
        revision.map(StoredRevision::into_revision).transpose()
    }

    /// Returns the revision of the last of `decisions`, if that is a first approval on a revision before
    /// `latest_revision`.
    pub fn get_first_approval_revision(
        &self,
        decisions: &[Decision],
        latest_revision: u32,
    ) -> Result<Option<Revision>> {
        let first_approval = decisions
            .last()
            .filter(|last| last.payload.pending_actions.is_some() && last.payload.revision != latest_revision);
        first_approval.map_or(Ok(None), |first_approval| {
            self.get_revision(&first_approval.alert_id, first_approval.payload.revision)
        })
    }

    pub fn count_revisions(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM revision", &[])
    }

    /// Returns the number and digest prefix of the latest revision of `alert`: without a digest if it is unscored, and
    /// `None` if it is closed or does not exist.
    pub fn get_open_alert_revision(&self, alert: &AlertId) -> Result<Option<(u32, Option<String>)>> {
        self.db.look_up_first(&REVISION_NUMBER_BY_ALERT, alert.as_str(), |row| Ok((row.take()?, row.take()?)))
    }

    pub fn get_model_notes(&self, alert: &AlertId, revision: u32) -> Result<Option<ModelNotes>> {
        self.db.query_first(
            "SELECT notes FROM model_notes WHERE alert_id = ?1 AND revision = ?2",
            params![alert, revision],
            |row| row.take_json(),
        )
    }

    /// Returns each distinct signal signature of the labelled cases, using a loose index scan.
    pub fn list_signatures(&self) -> Result<Vec<String>> {
        const FROM_LABELLED_SQL: &str = "FROM queue WHERE labelled_at IS NOT NULL AND signature IS NOT NULL";
        let sql = format!(
            "WITH RECURSIVE signatures (latest) AS (SELECT min(signature) {FROM_LABELLED_SQL}
               UNION ALL SELECT (SELECT min(signature) {FROM_LABELLED_SQL} AND signature > latest)
               FROM signatures WHERE latest IS NOT NULL)
             SELECT latest FROM signatures WHERE latest IS NOT NULL"
        );
        self.db.query_column(&sql, &[])
    }

    /// Returns up to `limit` cases with `signature` that were labelled by `known_by`, most recently labelled first.
    pub fn list_precedents(&self, signature: &str, known_by: Time, limit: usize) -> Result<Vec<Precedent>> {
        let sql = "SELECT alert_id, customer_id, txn_id, labels FROM queue
                   WHERE labelled_at IS NOT NULL AND signature IS NOT NULL
                   AND signature = ?1 AND labelled_at <= ?2 ORDER BY labelled_at DESC LIMIT ?3";
        self.db.query_all(sql, params![signature, known_by, limit], |row| {
            Ok(Precedent {
                alert_id: row.take()?,
                customer_id: row.take()?,
                txn_id: row.take()?,
                labels: row.take_json::<Vec<_>>()?.into(),
            })
        })
    }
}

impl RevisionRepositoryMut<'_> {
    /// Returns for each revision whether it was written. It is not if the alert was closed or got another revision
    /// since it was read.
    pub fn append_revisions(&self, revisions: &[NewRevision]) -> Result<Vec<bool>> {
        let format_texts = |(revision, assessment, _): &NewRevision| {
            let mut digest = revision.compute_digest();
            digest.truncate(DIGEST_PREFIX_LENGTH);
            let signal_ids = assessment.signals.iter().map(|signal| &signal.id).filter(|id| !id.starts_with('_'));
            [digest, join(&assessment.actions, " "), assessment.compute_signature(), join(signal_ids, " ")]
        };
        let texts = Vec::from_iter(revisions.iter().map(format_texts));
        let queue_rows = revisions.iter().zip(&texts).map(
            |((revision, assessment, keys), [digest, actions, signature, signals])| {
                let Assessment { score, rank, recommendation, pattern, .. } = assessment;
                let deadline = keys.deadline.as_ref().unwrap_or(&Time::FAR_FUTURE);
                *params![
                    revision.alert_id,
                    revision.number,
                    *digest,
                    *score,
                    *rank,
                    *recommendation,
                    *actions,
                    *signature,
                    keys.base_amount,
                    *deadline,
                    *signals,
                    keys.loss_rank,
                    *pattern
                ]
            },
        );
        let updated_counts = self.tx.execute_each(
            "UPDATE queue SET revision = ?2, digest = ?3, score = ?4, rank = ?5, recommendation = ?6, actions = ?7,
                signature = ?8, worth = ?9, deadline = ?10, signals = ?11, loss_rank = ?12, pattern = ?13,
                group_rank = CASE WHEN folding = 1 AND group_rank > ?12 THEN group_rank ELSE ?12 END
             WHERE alert_id = ?1 AND (revision + 1 = ?2 OR revision = 0) AND status <> 'closed'",
            &Vec::from_iter(queue_rows),
        )?;
        let is_written = Vec::from_iter(updated_counts.into_iter().map(|count| count == 1));
        let written = revisions.iter().zip(&is_written).filter(|(_, is_written)| **is_written);
        let rows = written.map(|((revision, ..), _)| encode_revision(revision));
        self.tx.insert_rows("revision", &Vec::from_iter(rows)).map(|()| is_written)
    }

    /// Replaces the revision's body, or removes the revision. The last audit event must be the record of that erasure.
    pub fn erase_revision(&self, alert: &AlertId, number: u32, body: Option<&str>) -> Result<()> {
        match body {
            Some(body) => self.tx.execute(
                "UPDATE revision SET body = ?3 WHERE alert_id = ?1 AND number = ?2",
                params![alert, number, body],
            ),
            None => self.tx.execute("DELETE FROM revision WHERE alert_id = ?1 AND number = ?2", params![alert, number]),
        }
    }

    pub fn delete_model_notes(&self, alert: &AlertId) -> Result<()> {
        self.tx.execute("DELETE FROM model_notes WHERE alert_id = ?1", params![alert])
    }

    pub fn attach_model_notes(&self, alert: &AlertId, revision: u32, notes: &ModelNotes) -> Result<()> {
        let sql = "INSERT INTO model_notes VALUES (?1, ?2, ?3) ON CONFLICT (alert_id, revision)
                   DO UPDATE SET notes = excluded.notes";
        self.tx.execute(sql, params![alert, revision, serde_json::to_string(notes)?])
    }
}
