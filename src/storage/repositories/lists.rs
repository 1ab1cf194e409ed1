//! The entries of the block, watch and allow lists, and the imported entries that await confirmation.

use anyhow::Result;

use super::macros::declare_repository;
use crate::domain::lists::{ListEntry, ListKind};
use crate::domain::timeline::Entity;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::params;

define_lookup!(ENTRIES_BY_ENTITY, "body", "list_entry", "entity", "ORDER BY list");

declare_repository!(ListRepository, lists, ListRepositoryMut, lists_mut);

impl ListRepository<'_> {
    /// Includes expired entries.
    pub fn list_entity_entries(&self, entity: &Entity) -> Result<Vec<ListEntry>> {
        self.db.look_up_all(&ENTRIES_BY_ENTITY, entity.as_str(), |row| row.take_json())
    }

    /// Returns up to `limit` entries, newest first.
    pub fn list_entries(&self, limit: usize) -> Result<Vec<ListEntry>> {
        let sql = "SELECT body FROM list_entry ORDER BY added_at DESC, entity, list LIMIT ?1";
        self.db.query_all(sql, params![limit], |row| row.take_json())
    }

    /// Visits each entry with the key under which it is stored.
    pub fn for_each_keyed_entry(
        &self,
        mut visit: impl FnMut((Entity, ListKind), ListEntry) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT entity, list, body FROM list_entry";
        self.db.for_each_row(sql, &[], |row| visit((row.take()?, row.take()?), row.take_json()?))
    }

    pub fn count_proposals(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM list_proposal", &[])
    }

    pub fn list_proposals(&self) -> Result<Vec<ListEntry>> {
        self.db.query_all("SELECT body FROM list_proposal ORDER BY entity, list", &[], |row| row.take_json())
    }
}

impl ListRepositoryMut<'_> {
    fn upsert_entry(&self, table: &str, entry: &ListEntry) -> Result<()> {
        let sql = format!(
            "INSERT INTO {table} VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (entity, list) DO UPDATE SET added_at = excluded.added_at, body = excluded.body"
        );
        self.tx.execute(&sql, params![entry.entity, entry.list, entry.added_at, serde_json::to_string(entry)?])
    }

    /// Inserts `entry`, or replaces the one for the same entity and list.
    pub fn save_entry(&self, entry: &ListEntry) -> Result<()> {
        self.upsert_entry("list_entry", entry)
    }

    /// Returns false if there is no such entry.
    pub fn delete_entry(&self, entry: &ListEntry) -> Result<bool> {
        let sql = "DELETE FROM list_entry WHERE entity = ?1 AND list = ?2";
        Ok(self.tx.execute_and_count(sql, params![entry.entity, entry.list])? == 1)
    }

    pub fn save_proposal(&self, entry: &ListEntry) -> Result<()> {
        self.upsert_entry("list_proposal", entry)
    }

    /// Returns false if the stored proposal differs from `entry`, or there is none.
    pub fn delete_proposal(&self, entry: &ListEntry) -> Result<bool> {
        let sql = "DELETE FROM list_proposal WHERE entity = ?1 AND list = ?2 AND body = ?3";
        Ok(self.tx.execute_and_count(sql, params![entry.entity, entry.list, serde_json::to_string(entry)?])? == 1)
    }

    /// Returns their count.
    pub fn delete_all_proposals(&self) -> Result<u64> {
        self.tx.execute_and_count("DELETE FROM list_proposal", &[])
    }
}
