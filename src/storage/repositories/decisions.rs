//! The decisions that analysts record.

use std::ops::ControlFlow;

use anyhow::Result;
use sea_query::Order;

use super::macros::declare_repository;
use crate::domain::case::QueueRow;
use crate::domain::decision::{Decision, DecisionId, DecisionPayload};
use crate::domain::ids::AlertId;
use crate::domain::time::Time;
use crate::storage::sql::{Row, ValueRef, params};

/// The number of rows fetched per round trip.
const READ_BATCH_SIZE: usize = 256;

fn read_decision(row: &mut Row) -> Result<Decision> {
    Ok(Decision {
        id: row.take()?,
        alert_id: row.take()?,
        at: row.take()?,
        actor: row.take()?,
        payload: row.take_json()?,
    })
}

declare_repository!(DecisionRepository, decisions, DecisionRepositoryMut, decisions_mut);

impl DecisionRepository<'_> {
    pub fn list_decisions(&self, alert: &AlertId) -> Result<Vec<Decision>> {
        self.db.query_all("SELECT * FROM decision WHERE alert_id = ?1 ORDER BY id", params![alert], read_decision)
    }

    pub fn get_decision(&self, id: DecisionId) -> Result<Option<Decision>> {
        self.db.query_first("SELECT * FROM decision WHERE id = ?1", params![id], read_decision)
    }

    pub fn list_decisions_after(&self, id: DecisionId, limit: usize) -> Result<Vec<Decision>> {
        self.db.query_all(
            "SELECT * FROM decision WHERE id > ?1 ORDER BY id LIMIT ?2",
            params![id, limit],
            read_decision,
        )
    }

    /// Returns the alerts that were decided in one confirmation. Their decisions are consecutive.
    pub fn list_batch_alerts(&self, batch_id: DecisionId) -> Result<Vec<AlertId>> {
        let mut alert_ids = Vec::new();
        self.db.driver.stream("SELECT * FROM decision WHERE id >= ?1 ORDER BY id", params![batch_id], &mut |row| {
            let decision = read_decision(row)?;
            if decision.payload.batch_id != Some(batch_id) {
                return Ok(ControlFlow::Break(()));
            }
            alert_ids.push(decision.alert_id);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(alert_ids)
    }

    pub fn count_decisions(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM decision", &[])
    }

    /// Returns up to `READ_BATCH_SIZE` decisions starting at `first_id`, in descending id order. A decision that cannot
    /// be parsed is `None`.
    pub fn list_decisions_from(&self, first_id: DecisionId) -> Result<Vec<(DecisionId, Option<Decision>)>> {
        let sql = "SELECT id, * FROM decision WHERE id >= ?1 ORDER BY id LIMIT ?2";
        let mut batch = self
            .db
            .query_all(sql, params![first_id, READ_BATCH_SIZE], |row| Ok((row.take()?, read_decision(row).ok())))?;
        batch.reverse();
        Ok(batch)
    }

    /// Calls `visit` with the decisions and queue row of each alert that has a decision.
    pub fn for_each_decided_alert(
        &self,
        now: Time,
        mut visit: impl FnMut(&[Decision], Option<QueueRow>) -> Result<()>,
    ) -> Result<()> {
        let mut flush_batch = |batch: &mut Vec<Vec<Decision>>| {
            let alerts = batch.iter().map(|decisions| &decisions[0].alert_id);
            let mut rows = self
                .db
                .queue()
                .list_rows_by_id(alerts, READ_BATCH_SIZE, [("alert_id", Order::Asc)], now)?
                .into_iter()
                .peekable();
            batch
                .drain(..)
                .try_for_each(|decisions| visit(&decisions, rows.next_if(|row| row.alert_id == decisions[0].alert_id)))
        };
        let mut batch = Vec::new();
        self.for_each_decision_group("", &[], |decisions| {
            batch.push(decisions);
            if batch.len() == READ_BATCH_SIZE { flush_batch(&mut batch) } else { Ok(()) }
        })?;
        flush_batch(&mut batch)
    }

    /// Calls `visit` with the decisions of each alert whose payment time is in `period`.
    pub fn for_each_decided_alert_in_period(
        &self,
        period: (Time, Time),
        mut visit: impl FnMut(&[Decision]) -> Result<()>,
    ) -> Result<()> {
        let where_clause = "WHERE alert_id IN (SELECT alert_id FROM queue WHERE anchor BETWEEN ?1 AND ?2)";
        self.for_each_decision_group(where_clause, params![period.0, period.1], |decisions| visit(&decisions))
    }

    fn for_each_decision_group(
        &self,
        where_clause: &str,
        params: &[ValueRef],
        mut visit: impl FnMut(Vec<Decision>) -> Result<()>,
    ) -> Result<()> {
        let mut group: Vec<Decision> = Vec::new();
        self.db.for_each_row(
            &format!("SELECT * FROM decision {where_clause} ORDER BY alert_id, id"),
            params,
            |row| {
                let decision = read_decision(row)?;
                if group.last().is_some_and(|last| last.alert_id != decision.alert_id) {
                    visit(std::mem::take(&mut group))?;
                }
                group.push(decision);
                Ok(())
            },
        )?;
        if group.is_empty() { Ok(()) } else { visit(group) }
    }

    /// Returns an alert whose queue row is closed or has `last_decision` set, but that has no decision row.
    pub fn find_closed_alert_without_decision(&self) -> Result<Option<AlertId>> {
        self.db.query_value(
            "SELECT alert_id FROM queue WHERE (status = 'closed' OR last_decision IS NOT NULL)
             AND NOT EXISTS (SELECT 1 FROM decision WHERE decision.alert_id = queue.alert_id) LIMIT 1",
            &[],
        )
    }
}

impl DecisionRepositoryMut<'_> {
    /// The last audit event must be the record of the erasure that does this.
    pub fn replace_decision_texts(&self, id: DecisionId, payload: &DecisionPayload) -> Result<()> {
        self.tx.execute("UPDATE decision SET ruling = ?2 WHERE id = ?1", params![id, serde_json::to_string(payload)?])
    }

    pub fn append_decision(&self, decision: &Decision) -> Result<()> {
        let Decision { id, alert_id, at, actor, payload } = decision;
        self.tx.execute(
            "INSERT INTO decision VALUES (?1, ?2, ?3, ?4, ?5)",
            params![id, alert_id, at, actor, serde_json::to_string(payload)?],
        )?;
        for issued in &payload.actions {
            self.tx.execute("INSERT INTO action_use VALUES (?1, ?2)", params![issued.id, id])?;
        }
        Ok(())
    }
}
