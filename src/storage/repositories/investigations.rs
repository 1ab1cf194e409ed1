//! Investigations: the membership and folding of queue rows, owners, and the index of their audit events.

use std::collections::BTreeMap;

use anyhow::Result;

use super::macros::declare_repository;
use super::payment_columns::read_money;
use super::settings::Setting;
use crate::domain::ids::{AlertId, PaymentId, UserName};
use crate::domain::investigation::{
    GroupSummary, Investigation, InvestigationId, Member, Membership, list_folding_changes,
};
use crate::domain::time::Time;
use crate::storage::sql::{Row, ToValue, build_placeholders, params};

const MEMBER_COLUMNS: &str = "alert_id, customer_id, amount, currency, status, snoozed_until, loss_rank, folding,
    group_rank, investigation, group_reasons, is_manual";
const IDS_PER_QUERY: usize = 64;

pub struct OpenAlert {
    pub member: Member,
    pub txn_id: Option<PaymentId>,
    /// The time of the payment.
    pub as_of: Time,
}

fn read_member(row: &mut Row, now: Time) -> Result<Member> {
    Ok(Member {
        alert_id: row.take()?,
        customer_id: row.take()?,
        money: read_money(row)?,
        is_closed: row.take::<&str>()? == "closed",
        is_snoozed: row.take::<Option<Time>>()? > Some(now),
        loss_rank: row.take()?,
        folding: row.take()?,
        group_rank: row.take()?,
        membership: Membership {
            investigation_id: row.take()?,
            reasons: row.take_json::<Option<_>>()?.unwrap_or_default(),
            is_manual: row.take()?,
        },
    })
}

declare_repository!(InvestigationRepository, investigations, InvestigationRepositoryMut, investigations_mut);

impl InvestigationRepository<'_> {
    pub fn get_member(&self, alert: &AlertId, now: Time) -> Result<Option<Member>> {
        let sql = format!("SELECT {MEMBER_COLUMNS} FROM queue WHERE alert_id = ?1");
        self.db.query_first(&sql, params![alert], |row| read_member(row, now))
    }

    fn list_members(&self, id: InvestigationId, now: Time) -> Result<Vec<Member>> {
        let sql = format!(
            "SELECT {MEMBER_COLUMNS} FROM queue WHERE investigation = ?1 ORDER BY loss_rank DESC, alert_id DESC"
        );
        self.db.query_all(&sql, params![id], |row| read_member(row, now))
    }

    /// Returns `None` if no alert belongs to `id`.
    pub fn get_investigation(&self, id: InvestigationId, now: Time) -> Result<Option<Investigation>> {
        let owner =
            self.db.query_first("SELECT owner FROM investigation WHERE id = ?1", params![id], |row| row.take())?;
        let members = Some(self.list_members(id, now)?).filter(|members| !members.is_empty());
        Ok(members.map(|members| Investigation { id, is_accepted: owner.is_some(), owner: owner.flatten(), members }))
    }

    /// Returns the ids of the groups that have an open alert, or of all groups, by descending `group_rank`.
    pub fn list_ids(&self, includes_closed: bool) -> Result<Vec<InvestigationId>> {
        let sql = format!(
            "SELECT investigation FROM queue WHERE investigation IS NOT NULL {}
             GROUP BY investigation ORDER BY max(group_rank) DESC, investigation",
            if includes_closed { "" } else { "AND status <> 'closed'" }
        );
        self.db.query_column(&sql, &[])
    }

    pub(super) fn list_summaries(&self, ids: &[InvestigationId]) -> Result<BTreeMap<InvestigationId, GroupSummary>> {
        let sql = format!(
            "SELECT investigation, alert_id, amount, currency FROM queue WHERE investigation IN {} AND folding <> 0",
            build_placeholders(1, IDS_PER_QUERY)
        );
        let mut summaries = BTreeMap::<InvestigationId, GroupSummary>::new();
        for chunk in ids.chunks(IDS_PER_QUERY) {
            // The ids are repeated to reuse one prepared statement.
            let values = Vec::from_iter(chunk.iter().cycle().take(IDS_PER_QUERY).map(ToValue::to_value));
            self.db.query_all(&sql, &values, |row| {
                let summary = summaries.entry(row.take()?).or_default();
                summary.alert_ids.push(row.take()?);
                read_money(row).map(|money| summary.totals.add(money))
            })?;
        }
        Ok(summaries)
    }

    /// Returns the group that hides `alert` and that group's lead, or `None` if `alert` is not hidden.
    pub(super) fn find_lead(&self, alert: &AlertId) -> Result<Option<(InvestigationId, AlertId)>> {
        let sql = "SELECT investigation, alert_id FROM queue WHERE folding = 1
            AND investigation = (SELECT investigation FROM queue WHERE alert_id = ?1 AND folding = 2)";
        self.db.query_first(sql, params![alert], |row| Ok((row.take()?, row.take()?)))
    }

    pub(super) fn count_hidden_alerts(&self) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM queue WHERE folding = 2", &[])
    }

    pub fn list_open_alerts(&self, now: Time) -> Result<Vec<OpenAlert>> {
        let (sql, mut alerts) =
            (format!("SELECT {MEMBER_COLUMNS}, txn_id, anchor FROM queue WHERE status <> 'closed'"), Vec::new());
        self.db.for_each_row(&sql, &[], |row| {
            alerts.push(OpenAlert { member: read_member(row, now)?, txn_id: row.take()?, as_of: row.take()? });
            Ok(())
        })?;
        Ok(alerts)
    }

    /// Visits the key of each entity of each open alert, with the alert's id, in the order of the keys.
    pub fn for_each_open_entity(&self, mut visit: impl FnMut(&str, &str)) -> Result<()> {
        let sql = "SELECT entity, alert_id FROM alert_entity WHERE is_open = 1 ORDER BY entity";
        self.db.for_each_row(sql, &[], |row| {
            visit(row.take()?, row.take()?);
            Ok(())
        })
    }
}

impl InvestigationRepositoryMut<'_> {
    pub fn allocate_id(&self) -> Result<InvestigationId> {
        let number = self.tx.settings().get_parsed_setting(Setting::LastInvestigationId)?.unwrap_or(0_i64) + 1;
        self.tx.settings_mut().set_setting(Setting::LastInvestigationId, &number.to_string())?;
        Ok(InvestigationId(number))
    }

    /// Call `refresh_folding` afterwards, for the previous group and for the new one.
    pub fn set_membership(&self, alert: &AlertId, membership: &Membership) -> Result<()> {
        let Membership { investigation_id, reasons, is_manual } = membership;
        let reasons = investigation_id.map(|_| serde_json::to_string(reasons)).transpose()?;
        let sql = "UPDATE queue SET investigation = ?2, group_reasons = ?3, is_manual = ?4, folding = 0,
            group_rank = loss_rank WHERE alert_id = ?1";
        self.tx.execute(sql, params![alert, investigation_id, reasons, is_manual])
    }

    /// Must be called in each transaction that moves, closes, reopens or snoozes a member of `id`.
    pub fn refresh_folding(&self, id: InvestigationId, now: Time) -> Result<()> {
        let members = self.tx.investigations().list_members(id, now)?;
        list_folding_changes(members.iter()).into_iter().try_for_each(|(alert, folding, group_rank)| {
            let sql = "UPDATE queue SET folding = ?2, group_rank = ?3 WHERE alert_id = ?1";
            self.tx.execute(sql, params![alert, folding, group_rank])
        })
    }

    /// Marks `id` as accepted, and gives it and its open alerts to `owner`. An escalated alert keeps its own.
    pub fn save_owner(&self, id: InvestigationId, owner: Option<&UserName>) -> Result<()> {
        let sql = "INSERT INTO investigation VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET owner = excluded.owner";
        self.tx.execute(sql, params![id, owner])?;
        self.tx.execute("UPDATE queue SET owner = ?2 WHERE investigation = ?1 AND status = 'open'", params![id, owner])
    }

    pub fn index_event(&self, id: InvestigationId, seq: i64) -> Result<()> {
        self.tx.execute("INSERT INTO investigation_event VALUES (?1, ?2)", params![id, seq])
    }

    /// Moves the remaining alerts and the history of `source` to `target`, and deletes `source`.
    pub fn merge_into(&self, source: InvestigationId, target: InvestigationId) -> Result<()> {
        let sql = "UPDATE queue SET investigation = ?2, is_manual = 1 WHERE investigation = ?1";
        self.tx.execute(sql, params![source, target])?;
        self.tx.execute(
            "UPDATE investigation_event SET investigation = ?2 WHERE investigation = ?1",
            params![source, target],
        )?;
        self.tx.execute("DELETE FROM investigation WHERE id = ?1", params![source])
    }
}
