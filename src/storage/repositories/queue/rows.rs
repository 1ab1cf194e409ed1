//! Queue rows: upserts, queries and workflow state.

use anyhow::{Context, Result};
use sea_query::{Expr, ExprTrait, Order, SelectStatement};

use super::query::{QueueQuery, select_queue_rows};
use super::search_text::{build_payee_search, build_search_text};
use crate::domain::attributes::Attributes;
use crate::domain::case::{Claim, QueueRow, Status};
use crate::domain::case_result::CaseResult;
use crate::domain::decision::DecisionId;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::{AlertId, UserName};
use crate::domain::investigation::InvestigationId;
use crate::domain::text::join;
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, Label, get_imported_label};
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::repositories::attribute_terms::{build_attribute_columns, match_attribute_columns};
use crate::storage::repositories::macros::declare_repository;
use crate::storage::sql::{Row, Statement, ToValue, ValueRef, bind_value, params};

const COLUMNS: &str =
    "queue.alert_id, customer_id, amount, currency, raised_at, status, snoozed_until, score, recommendation, actions,
    rank, revision, rule, payee, card_id, deadline, owner, claimed_by, claimed_until, mark, last_decision,
    pattern, investigation, folding";
/// Recomputes the contents of `queue_tally`.
const COUNT_BY_KIND_SQL: &str = "SELECT coalesce(recommendation, 'unscored') AS kind, count(*) AS alerts FROM queue
    WHERE status <> 'closed' GROUP BY recommendation
    UNION ALL SELECT 'closed', count(*) FROM queue WHERE status = 'closed'";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct QueueCounts {
    pub open: u64,
    pub flagged: u64,
    pub unscored: u64,
    pub closed: u64,
}

/// The columns of a queue row that users modify.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkflowState {
    pub status: Status,
    pub tag: Option<String>,
    pub last_decision: Option<DecisionId>,
    pub owner: Option<UserName>,
    pub snoozed_until: Option<Time>,
    pub claim: Option<Claim>,
}

impl From<&QueueRow> for WorkflowState {
    fn from(row: &QueueRow) -> Self {
        let QueueRow { status, tag, last_decision, owner, snoozed_until, claim, .. } = row.clone();
        let status = if row.is_escalated { Status::Escalated } else { status };
        Self { status, tag, last_decision, owner, snoozed_until, claim }
    }
}

/// An alert's queue row before an update.
pub(in crate::storage) struct PreviousQueueState {
    pub is_closed: bool,
    pub as_of: Time,
    pub is_labelled: bool,
    pub decision_label: Option<Label>,
}

fn read_queue_row(row: &mut Row, now: Time) -> Result<QueueRow> {
    let (alert_id, customer_id, amount, currency, raised_at) =
        (row.take()?, row.take()?, row.take()?, row.take()?, row.take()?);
    let stored_status = row.take()?;
    let snoozed_until = row.take::<Option<Time>>()?.filter(|until| *until > now);
    Ok(QueueRow {
        alert_id,
        customer_id,
        amount,
        currency,
        raised_at,
        status: if snoozed_until.is_some() { Status::Snoozed } else { stored_status },
        is_escalated: stored_status == Status::Escalated,
        snoozed_until,
        score: row.take()?,
        recommendation: row.take()?,
        actions: row
            .take::<Option<&str>>()?
            .unwrap_or("")
            .split(' ')
            .filter_map(|action| action.parse().ok())
            .collect(),
        rank: row.take()?,
        revision: row.take()?,
        rule: row.take()?,
        payee: row.take()?,
        card_id: row.take()?,
        deadline: Some(row.take()?).filter(|deadline| *deadline != Time::FAR_FUTURE),
        owner: row.take()?,
        claim: row
            .take::<Option<UserName>>()?
            .zip(row.take()?)
            .map(|(holder, expires_at)| Claim { holder, expires_at }),
        tag: row.take()?,
        last_decision: row.take()?,
        pattern: row.take()?,
        investigation_id: row.take()?,
        folding: row.take()?,
    })
}

fn build_entity_alerts_query(is_open: bool) -> String {
    let is_open = u8::from(is_open);
    format!(
        "SELECT anchor, alert_id FROM alert_entity WHERE is_open = {is_open} AND entity = ?1
         ORDER BY anchor DESC LIMIT ?2"
    )
}

define_lookup!(STATE_BY_ALERT, "status, anchor, labelled_at, decided_label", "queue", "alert_id");
define_lookup!(DISPUTE_BY_ALERT, "1", "queue", "alert_id", "AND is_disputed = 1");

declare_repository!(QueueRepository, queue, QueueRepositoryMut, queue_mut);

impl QueueRepository<'_> {
    fn query_rows(&self, sql_suffix: &str, params: &[ValueRef], now: Time) -> Result<Vec<QueueRow>> {
        self.db.query_all(&format!("SELECT {COLUMNS} FROM queue {sql_suffix}"), params, |row| read_queue_row(row, now))
    }

    /// Returns up to `limit` rows of `select`, which must have no result columns.
    pub(in crate::storage) fn fetch_rows(
        &self,
        select: &mut SelectStatement,
        limit: usize,
        now: Time,
    ) -> Result<Vec<QueueRow>> {
        let statement = Statement::build(select.expr(Expr::cust(COLUMNS)))?.with_limit(limit);
        self.db.query_all(&statement.sql, &statement.to_params(), |row| read_queue_row(row, now))
    }

    /// Returns the rows of up to `limit` `alerts`. The ids are padded with NULL to `limit`, to reuse one prepared
    /// statement.
    pub(in crate::storage) fn list_rows_by_id<'a>(
        &self,
        alerts: impl Iterator<Item = &'a AlertId>,
        limit: usize,
        ordering: impl IntoIterator<Item = (&'static str, Order)>,
        now: Time,
    ) -> Result<Vec<QueueRow>> {
        let padded_ids = alerts.map(Some).chain(std::iter::repeat(None)).take(limit);
        let mut select = select_queue_rows(Expr::col("alert_id").is_in(padded_ids.map(bind_value)));
        self.fetch_rows(select.order_by_columns(ordering), limit, now)
    }

    pub(in crate::storage) fn get_previous_state(&self, alert: &AlertId) -> Result<Option<PreviousQueueState>> {
        self.db.look_up_first(&STATE_BY_ALERT, alert.as_str(), |row| {
            let is_closed = row.take::<&str>()? == "closed";
            Ok(PreviousQueueState {
                is_closed,
                as_of: row.take()?,
                is_labelled: row.take::<Option<Time>>()?.is_some(),
                decision_label: row.take_json()?,
            })
        })
    }

    pub fn get_row(&self, alert: &AlertId, now: Time) -> Result<Option<QueueRow>> {
        Ok(self.query_rows("WHERE alert_id = ?1", params![alert], now)?.pop())
    }

    /// Returns the time of each alert's payment, or `None` for an alert that is not stored.
    pub fn get_payment_times(&self, alerts: &[AlertId]) -> Result<Vec<Option<Time>>> {
        let param_lists = Vec::from_iter(alerts.iter().map(|alert| [alert.to_value()]));
        self.db.query_value_batch("SELECT anchor FROM queue WHERE alert_id = ?1", &param_lists)
    }

    pub fn require_row(&self, alert: &AlertId, now: Time) -> Result<QueueRow> {
        self.get_row(alert, now)?.with_context(|| format!("there is no alert {alert}; `triagedesk queue` lists them"))
    }

    /// Runs the `select` of `query`'s rows, with the columns and order that `complete_select` adds.
    fn for_each_match(
        &self,
        (query, now): (&QueueQuery, Time),
        complete_select: impl FnOnce(&mut SelectStatement) -> &mut SelectStatement,
        mut visit: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        let mut select = select_queue_rows(query.build_listing_condition(now));
        select.exprs(build_attribute_columns(self.db, &query.filter, "queue"));
        let statement = Statement::build(complete_select(&mut select))?;
        self.db.for_each_row(&statement.sql, &statement.to_params(), |row| {
            if match_attribute_columns(&query.filter, row)? { visit(row) } else { Ok(()) }
        })
    }

    pub fn for_each_row(
        &self,
        query: &QueueQuery,
        now: Time,
        mut visit: impl FnMut(QueueRow) -> Result<()>,
    ) -> Result<()> {
        self.for_each_match(
            (query, now),
            |select| select.expr(Expr::cust(COLUMNS)).order_by_columns(query.build_ordering(false)),
            |row| visit(read_queue_row(row, now)?),
        )
    }

    /// Like `for_each_row`, in no order. An index covers the ids, so it is much faster.
    pub fn for_each_alert_id(&self, query: &QueueQuery, now: Time, mut visit: impl FnMut(&str)) -> Result<()> {
        self.for_each_match((query, now), |select| select.column("alert_id"), |row| row.take().map(&mut visit))
    }

    pub fn get_counts(&self) -> Result<QueueCounts> {
        let sql = "SELECT * FROM queue_tally";
        let counts_by_kind: Vec<(String, u64)> = self.db.query_all(sql, &[], |row| Ok((row.take()?, row.take()?)))?;
        let get_count = |kind: &str| {
            counts_by_kind.iter().find(|(name, _)| name == kind).map_or(0, |(_, alert_count)| *alert_count)
        };
        let (flagged, unscored) = (get_count("FLAG"), get_count("unscored"));
        Ok(QueueCounts {
            open: flagged + unscored + get_count("REVIEW") + get_count("ALLOW"),
            flagged,
            unscored,
            closed: get_count("closed"),
        })
    }

    /// True if the database has any imported record or audit event.
    pub fn has_records(&self) -> Result<bool> {
        let tables = ["txn", "alert", "customer", "device", "outcome", "waiting", "audit"];
        self.db.has_rows(
            &format!("SELECT 1 WHERE {}", join(tables.map(|table| format!("EXISTS (SELECT 1 FROM {table})")), " OR ")),
            &[],
        )
    }

    pub fn has_alerts(&self) -> Result<bool> {
        self.db.has_rows("SELECT 1 FROM queue LIMIT 1", &[])
    }

    /// Returns up to `limit` alerts linked to `entity`, newest first.
    pub fn list_entity_alerts(&self, entity: &Entity, limit: usize, now: Time) -> Result<Vec<QueueRow>> {
        let sql_suffix = format!(
            "WHERE alert_id IN (SELECT alert_id FROM ({}) open_alerts
               UNION ALL SELECT alert_id FROM ({}) closed_alerts)
             ORDER BY raised_at DESC, alert_id DESC LIMIT ?2",
            build_entity_alerts_query(true),
            build_entity_alerts_query(false)
        );
        self.query_rows(&sql_suffix, params![entity, limit], now)
    }

    /// Returns the open and the closed alerts that are linked to `entity`.
    pub fn list_entity_alert_ids(&self, entity: &Entity) -> Result<Vec<AlertId>> {
        self.db
            .query_column("SELECT alert_id FROM alert_entity WHERE is_open IN (0, 1) AND entity = ?1", params![entity])
    }

    /// Returns the payment time and id of up to `limit` open alerts linked to `entity`, newest first.
    pub fn list_open_entity_alerts(&self, entity: &Entity, limit: usize) -> Result<Vec<(Time, AlertId)>> {
        self.db
            .query_all(&build_entity_alerts_query(true), params![entity, limit], |row| Ok((row.take()?, row.take()?)))
    }

    /// Returns the rows that the lead of `id` hides, by descending `loss_rank`.
    pub(super) fn list_hidden_rows(&self, id: InvestigationId, now: Time) -> Result<Vec<QueueRow>> {
        self.query_rows(
            "WHERE investigation = ?1 AND folding = 2 ORDER BY loss_rank DESC, alert_id DESC",
            params![id],
            now,
        )
    }

    pub fn is_disputed(&self, alert: &AlertId) -> Result<bool> {
        Ok(self.db.look_up_first(&DISPUTE_BY_ALERT, alert.as_str(), |_| Ok(()))?.is_some())
    }
}

impl QueueRepositoryMut<'_> {
    /// Inserts or updates the queue row of `case`. If `is_closed`, updates only the time, search text and labels, to
    /// preserve the values that the decision was based on. `attributes` are those of the alert and its payment.
    pub(in crate::storage) fn upsert_row(
        &self,
        case: &CaseFile,
        attributes: &[&Attributes],
        raised_at: Time,
        labels: &[Label],
        is_closed: bool,
    ) -> Result<()> {
        let CaseFile { alert_id, customer_id, rule, txn_id, as_of, amount, details, .. } = case;
        let payee_search = build_payee_search(details);
        let search_text = build_search_text(self.tx, case, &payee_search, attributes)?;
        let imported_label = get_imported_label(labels);
        let labelled_at = labels.iter().map(|label| label.known_at).min();
        let labels = labelled_at.map(|_| serde_json::to_string(labels)).transpose()?;
        let (outcome, is_void) = (imported_label.map(|label| label.is_fraud), details.is_void());
        if is_closed {
            let sql =
                "UPDATE queue SET anchor = ?2, search = ?3, labels = ?4, labelled_at = ?5, outcome = ?6, is_void = ?7
                       WHERE alert_id = ?1";
            return self.tx.execute(sql, params![alert_id, as_of, search_text, labels, labelled_at, outcome, is_void]);
        }
        self.tx.execute(
            "INSERT INTO queue (alert_id, customer_id, txn_id, rule, payee, payee_search, card_id, device_id, country,
               amount, currency, raised_at, anchor, search, labels, labelled_at, deadline, outcome, is_void)
             VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?9,?10,?11,?12,?13,?14,?15,?16,?17,?18,?19)
             ON CONFLICT (alert_id) DO UPDATE SET customer_id = ?2, txn_id = ?3, rule = ?4, payee = ?5,
               payee_search = ?6, card_id = ?7, device_id = ?8, country = ?9, amount = ?10, currency = ?11,
               raised_at = ?12, anchor = ?13, search = ?14, labels = ?15, labelled_at = ?16,
               outcome = ?18, is_void = ?19",
            params![
                alert_id,
                customer_id,
                txn_id,
                rule,
                details.get_payee_display_name(),
                payee_search,
                details.card_id,
                details.device_id,
                details.country,
                amount,
                details.currency,
                raised_at,
                as_of,
                search_text,
                labels,
                labelled_at,
                Time::FAR_FUTURE,
                outcome,
                is_void
            ],
        )
    }

    /// `label` is the one that the closing decision gives the alert.
    pub(in crate::storage) fn set_case_result(
        &self,
        alert: &AlertId,
        result: Option<&CaseResult>,
        label: Option<Label>,
    ) -> Result<()> {
        self.tx.execute(
            "UPDATE queue SET decided_label = ?2, decided_at = ?3, decided_by = ?4, verdict = ?5,
               decided_recommendation = ?6, is_overruled = ?7, is_held = ?8 WHERE alert_id = ?1",
            params![
                alert,
                label.as_ref().map(serde_json::to_string).transpose()?,
                result.map(|result| result.decided_at),
                result.map(|result| &result.decided_by),
                result.map(|result| result.verdict),
                result.map(|result| result.recommendation),
                result.and_then(|result| result.is_overruled),
                result.map(|result| result.is_held)
            ],
        )
    }

    /// Rebuilds `queue_tally` after writes made with triggers disabled.
    pub(in crate::storage) fn recompute_counts(&self) -> Result<()> {
        self.tx.execute("UPDATE queue_tally SET alerts = 0", &[])?;
        let sql = format!(
            "UPDATE queue_tally SET alerts = counted.alerts FROM ({COUNT_BY_KIND_SQL}) counted
             WHERE counted.kind = queue_tally.kind"
        );
        self.tx.execute(&sql, &[])
    }

    pub fn set_workflow_state(&self, alert: &AlertId, workflow_state: &WorkflowState) -> Result<()> {
        let WorkflowState { status, tag, last_decision, owner, snoozed_until, claim } = workflow_state;
        // A snooze expires without a write, so it is derived from `snoozed_until` and not stored as a status.
        let status = if *status == Status::Snoozed { Status::Open } else { *status };
        let (holder, claimed_until) = claim.as_ref().map(|claim| (&claim.holder, claim.expires_at)).unzip();
        self.tx.execute(
            "UPDATE queue SET status = ?2, mark = ?3, last_decision = ?4, owner = ?5, snoozed_until = ?6,
             claimed_by = ?7, claimed_until = ?8
             WHERE alert_id = ?1",
            params![alert, status, tag, last_decision, owner, snoozed_until, holder, claimed_until],
        )?;
        let is_open = status != Status::Closed;
        self.tx.execute(
            "UPDATE alert_entity SET is_open = ?2 WHERE alert_id = ?1 AND is_open <> ?2",
            params![alert, is_open],
        )?;
        if !is_open {
            self.tx.execute("DELETE FROM work WHERE alert_id = ?1 AND kind <> 'spread'", params![alert])?;
        }
        Ok(())
    }

    /// Clears the active snoozes of the open alerts linked to `entity`, and returns their ids.
    pub fn clear_snoozes(&self, entity: &Entity, now: Time) -> Result<Vec<AlertId>> {
        let sql = "UPDATE queue SET snoozed_until = NULL WHERE snoozed_until > ?2
                   AND alert_id IN (SELECT alert_id FROM alert_entity WHERE entity = ?1 AND is_open = 1)
                   RETURNING alert_id";
        self.tx.query_column(sql, params![entity, now])
    }

    pub fn has_snoozed_alerts(&self, now: Time) -> Result<bool> {
        self.tx.has_rows("SELECT 1 FROM queue WHERE snoozed_until > ?1 LIMIT 1", params![now])
    }

    pub fn set_disputed(&self, alert: &AlertId, is_disputed: bool) -> Result<()> {
        self.tx.execute("UPDATE queue SET is_disputed = ?2 WHERE alert_id = ?1", params![alert, is_disputed])
    }

    pub fn set_note_flag(&self, alert: &AlertId) -> Result<()> {
        self.tx.execute("UPDATE queue SET noted = 1 WHERE alert_id = ?1", params![alert])
    }
}
