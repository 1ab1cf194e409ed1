//! The decisions that have been drawn for quality review, and whether a second person agreed.

use anyhow::Result;
use serde::Serialize;

use super::macros::declare_repository;
use crate::domain::decision::DecisionId;
use crate::domain::ids::{AlertId, UserName};
use crate::domain::time::Time;
use crate::storage::sql::params;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Review {
    #[serde(rename = "decision")]
    pub decision_id: DecisionId,
    pub alert_id: AlertId,
    pub decided_by: UserName,
    pub decided_at: Time,
    /// The `seq` of the event that drew it.
    pub sample: i64,
    /// `None` until it has been reviewed.
    pub reviewer: Option<UserName>,
    pub agrees: Option<bool>,
}

declare_repository!(ReviewRepository, reviews, ReviewRepositoryMut, reviews_mut);

impl ReviewRepository<'_> {
    /// In the order of drawing.
    pub fn list_reviews(&self) -> Result<Vec<Review>> {
        let sql = "SELECT id, alert_id, actor, at, sample, reviewer, agrees FROM review CROSS JOIN decision
                   WHERE decision.id = review.decision ORDER BY sample, position";
        self.db.query_all(sql, &[], |row| {
            Ok(Review {
                decision_id: row.take()?,
                alert_id: row.take()?,
                decided_by: row.take()?,
                decided_at: row.take()?,
                sample: row.take()?,
                reviewer: row.take()?,
                agrees: row.take()?,
            })
        })
    }
}

impl ReviewRepositoryMut<'_> {
    pub fn insert_sample(&self, sample: i64, decision_ids: &[DecisionId]) -> Result<()> {
        let sql = "INSERT INTO review (decision, sample, position) VALUES (?1, ?2, ?3)";
        decision_ids
            .iter()
            .enumerate()
            .try_for_each(|(position, id)| self.tx.execute(sql, params![id, sample, position]))
    }

    pub fn set_result(&self, decision_id: DecisionId, reviewer: &UserName, agrees: bool) -> Result<()> {
        self.tx.execute(
            "UPDATE review SET reviewer = ?2, agrees = ?3 WHERE decision = ?1",
            params![decision_id, reviewer, agrees],
        )
    }
}
