//! The notes that analysts have begun and not saved.

use anyhow::Result;

use super::macros::declare_repository;
use crate::domain::ids::{AlertId, UserName};
use crate::storage::sql::params;

declare_repository!(DraftRepository, drafts, DraftRepositoryMut, drafts_mut);

impl DraftRepository<'_> {
    pub fn get_draft(&self, alert: &AlertId, author: &UserName) -> Result<Option<String>> {
        self.db.query_value("SELECT text FROM draft WHERE alert_id = ?1 AND author = ?2", params![alert, author])
    }

    pub fn list_drafts(&self, alert: &AlertId) -> Result<Vec<(UserName, String)>> {
        self.db.query_all("SELECT author, text FROM draft WHERE alert_id = ?1", params![alert], |row| {
            Ok((row.take()?, row.take()?))
        })
    }
}

impl DraftRepositoryMut<'_> {
    /// Replaces the draft. An empty `text` deletes it.
    pub fn save_draft(&self, alert: &AlertId, author: &UserName, text: &str) -> Result<()> {
        self.tx.execute("DELETE FROM draft WHERE alert_id = ?1 AND author = ?2", params![alert, author])?;
        if !text.is_empty() {
            self.tx.execute("INSERT INTO draft VALUES (?1, ?2, ?3)", params![alert, author, text])?;
        }
        Ok(())
    }
}
