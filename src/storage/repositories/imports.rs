//! The imports that have written records, and what rests on their records.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::import_tables::ImportTable;
use super::labels::format_subject_key;
use super::macros::declare_repository;
use crate::domain::attributes::AttributeDefinition;
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::records::{OutcomeSubject, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::sql::{Row, ToValue, params};

/// The settings that an import saves.
const IS_IMPORT_SETTING: &str = "name > 'import ' AND name < 'import!' OR name = 'label_delay'";

/// One run of `import` on one file or stream.
#[derive(Debug, Clone, Copy)]
pub struct ImportDescription<'a> {
    pub file: &'a str,
    pub account: &'a str,
    pub started_at: Time,
}

#[derive(Debug, Clone, Serialize)]
pub struct StoredImport {
    pub id: i64,
    pub file: String,
    pub account: String,
    pub started_at: Time,
    /// The last audit event before its first commit.
    #[serde(skip)]
    pub audit_seq: i64,
    #[serde(rename = "added")]
    pub added_count: u64,
    #[serde(rename = "updated")]
    pub updated_count: u64,
    pub undone_at: Option<Time>,
}

/// What has been done on an alert.
#[derive(Debug, Clone)]
pub struct AlertUse {
    pub last_decision: Option<i64>,
    /// True if it has a note or a call, or an analyst has put it in an investigation.
    pub is_worked_on: bool,
    pub import_id: Option<i64>,
    /// The latest import that has an outcome for it.
    pub outcome_import_id: Option<i64>,
}

declare_repository!(ImportRepository, imports, ImportRepositoryMut, imports_mut);

impl ImportRepository<'_> {
    pub fn has_import(&self, id: i64, import: ImportDescription) -> Result<bool> {
        let sql = "SELECT 1 FROM import WHERE id = ?1 AND file = ?2 AND account = ?3 AND started_at = ?4";
        self.db.has_rows(sql, params![id, import.file, import.account, import.started_at])
    }

    /// Newest first.
    pub fn list_imports(&self) -> Result<Vec<StoredImport>> {
        let sql =
            "SELECT id, file, account, started_at, audit_seq, added, updated, undone_at FROM import ORDER BY id DESC";
        self.db.query_all(sql, &[], |row| {
            Ok(StoredImport {
                id: row.take()?,
                file: row.take()?,
                account: row.take()?,
                started_at: row.take()?,
                audit_seq: row.take()?,
                added_count: row.take()?,
                updated_count: row.take()?,
                undone_at: row.take()?,
            })
        })
    }

    pub fn get_alert_use(&self, alert: &AlertId) -> Result<Option<AlertUse>> {
        let sql = "SELECT last_decision, noted + is_manual, import_id, (SELECT max(import_id) FROM outcome WHERE subject = ?2)
                   FROM queue JOIN alert ON alert.alert_id = queue.alert_id WHERE queue.alert_id = ?1";
        let read_use = |row: &mut Row| {
            Ok(AlertUse {
                last_decision: row.take()?,
                is_worked_on: row.take()?,
                import_id: row.take()?,
                outcome_import_id: row.take()?,
            })
        };
        self.db.query_first(sql, params![alert, format_subject_key(&OutcomeSubject::Alert(alert.clone()))], read_use)
    }

    /// Returns for each payment the latest import that has an outcome or a notice for it.
    pub fn list_dependent_imports(&self, ids: &[&PaymentId]) -> Result<Vec<Option<i64>>> {
        let sql = "SELECT max(import_id) FROM (SELECT import_id FROM outcome WHERE subject = 'txn ' || ?1
                   UNION ALL SELECT import_id FROM notice WHERE txn_id = ?1) dependents";
        self.db.query_value_batch(sql, &Vec::from_iter(ids.iter().map(|id| [id.to_value()])))
    }

    /// Returns an alert of `customer` that has a decision after the event `seq`.
    pub fn find_decided_alert(&self, customer: &CustomerId, seq: i64) -> Result<Option<AlertId>> {
        let sql = "SELECT queue.alert_id FROM alert_entity CROSS JOIN queue
                   WHERE is_open IN (0, 1) AND entity = ?1 AND queue.alert_id = alert_entity.alert_id AND last_decision > ?2 LIMIT 1";
        self.db.query_value(sql, params![Entity::from_customer(customer), seq])
    }

    /// Reads all records of the attribute's kind if none has it.
    pub fn is_attribute_stored(
        &self,
        AttributeDefinition { record_kind, name, .. }: &AttributeDefinition,
    ) -> Result<bool> {
        let (table, column) = match record_kind {
            RecordKind::Transactions => (ImportTable::Txn, "attributes"),
            RecordKind::Customers => (ImportTable::Customer, "extra"),
            _ => (ImportTable::Alert, "extra"),
        };
        let sql = format!("SELECT 1 FROM {table} WHERE replace({column}, ?1, '') <> {column} LIMIT 1");
        self.db.has_rows(&sql, params![serde_json::to_string(name)? + ":"])
    }
}

impl ImportRepositoryMut<'_> {
    /// Runs `rewrite_row`, after which the row with the key `id` still belongs to its import.
    pub fn preserve_import_id(
        &self,
        table: ImportTable,
        id: &str,
        rewrite_row: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT import_id FROM {table} WHERE {}", table.build_key_condition());
        let current_import_id = self.tx.import_id.replace(self.tx.query_value(&sql, params![id])?);
        let result = rewrite_row();
        self.tx.import_id.set(current_import_id);
        result
    }

    /// Returns an id that stays unused until this transaction ends, since it holds the write lock.
    pub fn get_next_id(&self) -> Result<i64> {
        Ok(self.tx.query_value::<i64>("SELECT max(id) FROM import", &[])?.unwrap_or(0) + 1)
    }

    /// Makes `id` the import of the rows that this transaction writes from now on, and keeps those that it replaces.
    pub fn attribute_writes_to(&self, id: i64) {
        self.tx.import_id.set(Some(id));
    }

    /// Call it before the import saves any setting.
    pub fn insert_import(&self, id: i64, import: ImportDescription) -> Result<()> {
        let sql = format!("SELECT name, value FROM setting WHERE {IS_IMPORT_SETTING}");
        let settings = self.tx.query_all(&sql, &[], |row| Ok((row.take::<String>()?, row.take::<String>()?)))?;
        let (settings, seq) = (
            serde_json::to_string(&BTreeMap::from_iter(settings))?,
            self.tx.audit().get_head(i64::MAX)?.map_or(0, |(seq, _)| seq),
        );
        let sql = "INSERT INTO import VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, 0, NULL)";
        self.tx.execute(sql, params![id, import.file, import.account, import.started_at, seq, settings])
    }

    /// Adds to the totals of the import that this transaction writes for.
    pub fn add_counts(&self, added_count: u64, updated_count: u64) -> Result<()> {
        let sql = "UPDATE import SET added = added + ?2, updated = updated + ?3, undone_at = NULL WHERE id = ?1";
        self.tx.execute(sql, params![self.tx.import_id.get(), added_count as i64, updated_count as i64])
    }

    pub fn mark_undone(&self, id: i64) -> Result<()> {
        self.tx.execute("UPDATE import SET undone_at = ?2 WHERE id = ?1", params![id, self.tx.now()])
    }

    /// Returns the saved column mappings, time zones and label delay to their state before the import `id`.
    pub fn restore_settings(&self, id: i64) -> Result<()> {
        let sql = "SELECT previous_settings FROM import WHERE id = ?1";
        let settings: Option<BTreeMap<String, String>> =
            self.tx.query_first(sql, params![id], |row| row.take_json())?;
        self.tx.execute(&format!("DELETE FROM setting WHERE ({IS_IMPORT_SETTING})"), &[])?;
        settings
            .iter()
            .flatten()
            .try_for_each(|(name, value)| self.tx.execute("INSERT INTO setting VALUES (?1, ?2)", params![name, value]))
    }
}
