//! Finds the rows that an erasure or retention must change, and clears the copies of their texts.

use anyhow::Result;

use super::macros::declare_repository;
use super::queue::search_text::build_payee_search;
use crate::domain::audit_format::ERASED_TEXT;
use crate::domain::evidence::CaseFile;
use crate::domain::identifier_matcher::IdentifierMatcher;
use crate::domain::ids::{ActionId, AlertId, CustomerId, PaymentId, PolicyHash};
use crate::domain::time::Time;
use crate::storage::sql::{FromValue, params};

declare_repository!(ErasureRepository, erasure, ErasureRepositoryMut, erasure_mut);

impl ErasureRepository<'_> {
    /// `sql` selects a key and then texts. Returns the keys of the rows that have a text for which `is_match` holds.
    fn scan_texts<K: for<'a> FromValue<'a>>(&self, sql: &str, is_match: impl Fn(&str) -> bool) -> Result<Vec<K>> {
        let mut keys = Vec::new();
        self.db.for_each_row(sql, &[], |row| {
            let key = row.take_value()?;
            for _ in 1..row.column_count() {
                if row.take::<Option<&str>>()?.is_some_and(&is_match) {
                    keys.extend(K::from_value(key));
                    break;
                }
            }
            Ok(())
        })?;
        Ok(keys)
    }

    /// Like the two functions below, it reads whole tables and may return ids that do not match.
    pub fn find_mentioning_payments(&self, matcher: &IdentifierMatcher) -> Result<Vec<PaymentId>> {
        let sql = "SELECT txn_id, payee, attributes, first_attributes FROM txn WHERE payee IS NOT NULL OR attributes IS NOT NULL";
        self.scan_texts(sql, |text| matcher.may_match_json(text))
    }

    pub fn find_mentioning_customers(&self, matcher: &IdentifierMatcher) -> Result<Vec<CustomerId>> {
        self.scan_texts("SELECT customer_id, extra FROM customer", |text| matcher.may_match_json(text))
    }

    /// Also returns the alerts that have a revision on `customer`, including those that an undo has removed.
    pub fn find_mentioning_alerts(&self, matcher: &IdentifierMatcher, customer: &CustomerId) -> Result<Vec<AlertId>> {
        let customer_member = format!("\"customer_id\":{}", serde_json::to_string(customer)?);
        let mut alert_ids = self.scan_texts("SELECT alert_id, body FROM revision", |body| {
            body.contains(&customer_member) || matcher.may_match_json(body)
        })?;
        for sql in [
            "SELECT alert_id, payee, extra FROM alert",
            "SELECT alert_id, payee, group_reasons FROM queue",
            "SELECT alert_id, notes FROM model_notes",
            "SELECT alert_id, text FROM draft",
        ] {
            alert_ids.extend(self.scan_texts::<AlertId>(sql, |text| matcher.may_match_json(text))?);
        }
        Ok(alert_ids)
    }

    pub fn list_mentioning_policies(&self, matcher: &IdentifierMatcher) -> Result<Vec<PolicyHash>> {
        self.scan_texts("SELECT hash, text FROM policy", |text| matcher.is_match(text))
    }

    pub fn list_model_notes(&self, alert: &AlertId) -> Result<Vec<String>> {
        self.db.query_column("SELECT notes FROM model_notes WHERE alert_id = ?1", params![alert])
    }

    /// Returns the first `limit` alerts after `previous_id` that have a revision from before `cutoff`.
    pub fn list_alerts_with_old_revisions(
        &self,
        cutoff: Time,
        previous_id: &str,
        limit: usize,
    ) -> Result<Vec<AlertId>> {
        let sql =
            "SELECT DISTINCT alert_id FROM revision WHERE alert_id > ?1 AND created_at < ?2 ORDER BY alert_id LIMIT ?3";
        self.db.query_column(sql, params![previous_id, cutoff, limit])
    }

    /// Returns the first `limit` payments after `previous_id` that were made before `cutoff`.
    pub fn list_old_payments(&self, cutoff: Time, previous_id: &str, limit: usize) -> Result<Vec<PaymentId>> {
        let sql = "SELECT txn_id FROM txn WHERE txn_id > ?1 AND at < ?2 ORDER BY txn_id LIMIT ?3";
        self.db.query_column(sql, params![previous_id, cutoff, limit])
    }
}

impl ErasureRepositoryMut<'_> {
    /// Sets the payee in the queue row, which a closed alert otherwise keeps.
    pub fn reset_queue_payee(&self, CaseFile { alert_id, details, .. }: &CaseFile) -> Result<()> {
        let payee_search = build_payee_search(details);
        let sql = "UPDATE queue SET payee = ?2, payee_search = ?3 WHERE alert_id = ?1";
        self.tx.execute(sql, params![alert_id, details.get_payee_display_name(), payee_search])
    }

    /// Clears what the queue, the drafts and the pending reviews hold of a case that retention removes.
    pub fn clear_case(&self, alert: &AlertId) -> Result<()> {
        let statements = [
            "UPDATE queue SET payee = NULL, payee_search = '', card_id = NULL, device_id = NULL, country = NULL, group_reasons = NULL
             WHERE alert_id = ?1",
            "DELETE FROM draft WHERE alert_id = ?1",
            "DELETE FROM review WHERE reviewer IS NULL AND decision IN (SELECT id FROM decision WHERE alert_id = ?1)",
        ];
        statements.iter().try_for_each(|sql| self.tx.execute(sql, params![alert]))
    }

    pub fn clear_group_reasons(&self, alert: &AlertId) -> Result<()> {
        self.tx.execute("UPDATE queue SET group_reasons = NULL WHERE alert_id = ?1", params![alert])
    }

    pub fn erase_action_remark(&self, action: &ActionId) -> Result<()> {
        self.tx
            .execute("UPDATE action SET remark = ?2 WHERE id = ?1 AND remark IS NOT NULL", params![action, ERASED_TEXT])
    }
}
