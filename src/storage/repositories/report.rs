//! The queries of the report. Those over many rows read only a covering index.

use anyhow::Result;

use super::macros::declare_repository;
use super::payment_columns::read_money;
use crate::domain::case::Recommendation;
use crate::domain::decision::{DecisionPayload, Verdict};
use crate::domain::ids::{AlertId, CustomerId, PaymentId, UserName};
use crate::domain::money::Money;
use crate::domain::records::PaymentStatus;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::sql::{ToValue, params};

pub struct ClosedCase<'a> {
    pub decided_at: Time,
    pub raised_at: Time,
    pub deadline: Time,
    pub verdict: Verdict,
    pub recommendation: Recommendation,
    pub is_overruled: Option<bool>,
    /// Whether the imported outcome is fraud.
    pub outcome: Option<bool>,
    pub decided_by: &'a str,
    pub rule: Option<&'a str>,
    /// Separated by spaces.
    pub signals: &'a str,
}

pub struct UndoneDecision {
    pub actor: UserName,
    pub verdict: Verdict,
    pub rule: Option<String>,
    pub signals: String,
}

pub struct KnownFraud {
    /// The time of the payment.
    pub at: Time,
    pub alert_id: Option<AlertId>,
    pub txn_id: Option<PaymentId>,
    pub money: Option<Money>,
    pub verdict: Option<Verdict>,
    /// True if the decision holds the payment.
    pub is_held: bool,
    /// True if the payment was declined or cancelled.
    pub is_void: bool,
    pub customer_id: CustomerId,
    pub has_card: bool,
}

declare_repository!(ReportRepository, report);

impl ReportRepository<'_> {
    /// Visits the alerts that were closed at `from` or later, in that order.
    pub fn for_each_closed_case(&self, from: Time, mut visit: impl FnMut(ClosedCase)) -> Result<()> {
        let sql = "SELECT decided_at, raised_at, deadline, verdict, decided_recommendation, is_overruled, outcome, decided_by, rule, signals
                   FROM queue WHERE decided_at >= ?1 ORDER BY decided_at";
        self.db.for_each_row(sql, params![from], |row| {
            visit(ClosedCase {
                decided_at: row.take()?,
                raised_at: row.take()?,
                deadline: row.take()?,
                verdict: row.take()?,
                recommendation: row.take()?,
                is_overruled: row.take()?,
                outcome: row.take()?,
                decided_by: row.take()?,
                rule: row.take()?,
                signals: row.take::<Option<_>>()?.unwrap_or_default(),
            });
            Ok(())
        })
    }

    /// Returns when each open alert was raised, its deadline and its recommendation.
    pub fn list_open_alerts(&self) -> Result<Vec<(Time, Time, Option<Recommendation>)>> {
        let sql = "SELECT raised_at, deadline, recommendation FROM queue WHERE status <> 'closed'";
        self.db.query_all(sql, &[], |row| Ok((row.take()?, row.take()?, row.take()?)))
    }

    pub fn find_last_decision_time(&self, until: Time) -> Result<Option<Time>> {
        self.db.query_value("SELECT max(decided_at) FROM queue WHERE decided_at <= ?1", params![until])
    }

    /// Returns the time of the latest payment up to `until` that has an alert.
    pub fn find_last_payment_time(&self, until: Time) -> Result<Option<Time>> {
        self.db.query_value("SELECT max(anchor) FROM queue WHERE anchor <= ?1", params![until])
    }

    /// Returns the closing decisions of `period` that have been undone.
    pub fn list_undone_decisions(&self, (from, to): (Time, Time)) -> Result<Vec<UndoneDecision>> {
        let sql = r#"SELECT ruling FROM decision WHERE ruling LIKE '%"undoes":%' ORDER BY id"#;
        let undone_ids =
            self.db.query_all(sql, &[], |row| Ok(row.take_json::<DecisionPayload>()?.undone_decision_id))?;
        let sql = "SELECT at, actor, ruling, rule, signals FROM decision JOIN queue ON queue.alert_id = decision.alert_id WHERE id = ?1";
        let mut decisions = Vec::new();
        self.db.driver.query_each(
            sql,
            1,
            &Vec::from_iter(undone_ids.iter().map(ToValue::to_value)),
            &mut |_, row| {
                let (at, actor, payload): (Time, _, DecisionPayload) = (row.take()?, row.take()?, row.take_json()?);
                if let Some(verdict) =
                    payload.verdict.filter(|verdict| verdict.is_closing() && (from..=to).contains(&at))
                {
                    decisions.push(UndoneDecision {
                        actor,
                        verdict,
                        rule: row.take()?,
                        signals: row.take::<Option<_>>()?.unwrap_or_default(),
                    });
                }
                Ok(())
            },
        )?;
        Ok(decisions)
    }

    /// Returns the alerts on payments of `period` that are fraud by their imported outcome, or else by their verdict.
    pub fn list_alerted_frauds(&self, (from, to): (Time, Time)) -> Result<Vec<KnownFraud>> {
        let sql =
            "SELECT anchor, alert_id, txn_id, amount, currency, verdict, coalesce(is_held, 0), is_void, customer_id, card_id FROM queue
                   WHERE (outcome = 1 OR outcome IS NULL AND verdict = 'fraud') AND anchor BETWEEN ?1 AND ?2";
        self.db.query_all(sql, params![from, to], |row| {
            Ok(KnownFraud {
                at: row.take()?,
                alert_id: row.take()?,
                txn_id: row.take()?,
                money: read_money(row)?,
                verdict: row.take()?,
                is_held: row.take()?,
                is_void: row.take()?,
                customer_id: row.take()?,
                has_card: row.take::<Option<&str>>()?.is_some(),
            })
        })
    }

    /// Returns the payments of `period` whose latest imported label is fraud, with or without an alert. One that has
    /// several such labels may occur twice.
    pub fn list_reported_frauds(&self, (from, to): (Time, Time)) -> Result<Vec<KnownFraud>> {
        // As in `get_effective_label`: a later date wins, and then an outcome record over the payment's own column.
        let sql = "SELECT at, txn_id, amount, currency, status, customer_id, card_id FROM txn WHERE is_fraud = 1 AND at BETWEEN ?1 AND ?2
                     AND NOT EXISTS (SELECT 1 FROM outcome WHERE subject = 'txn ' || txn_id AND (txn.outcome_at IS NULL OR dated > txn.outcome_at))
                   UNION ALL SELECT at, txn_id, amount, currency, status, customer_id, card_id FROM outcome CROSS JOIN txn
                   WHERE outcome.is_fraud = 1 AND subject LIKE 'txn %' AND txn_id = substr(subject, 5) AND at BETWEEN ?1 AND ?2
                     AND (txn.outcome_at IS NULL OR dated >= txn.outcome_at)
                     AND NOT EXISTS (SELECT 1 FROM outcome later WHERE later.subject = outcome.subject AND later.dated > outcome.dated)";
        self.db.query_all(sql, params![from, to], |row| {
            let (at, txn_id, money) = (row.take()?, row.take()?, read_money(row)?);
            let is_void = row.take::<Option<PaymentStatus>>()?.is_some_and(PaymentStatus::is_void);
            let (customer_id, has_card) = (row.take()?, row.take::<Option<&str>>()?.is_some());
            Ok(KnownFraud {
                at,
                alert_id: None,
                txn_id,
                money,
                verdict: None,
                is_held: false,
                is_void,
                customer_id,
                has_card,
            })
        })
    }

    /// Returns the payments that an outcome on their alert has cleared, whatever their own label.
    pub fn list_cleared_payments(&self) -> Result<Vec<PaymentId>> {
        let sql = "SELECT txn_id FROM outcome CROSS JOIN queue WHERE is_fraud = 0 AND subject LIKE 'alert %'
                     AND alert_id = substr(subject, 7) AND queue.outcome = 0 AND txn_id IS NOT NULL";
        self.db.query_column(sql, &[])
    }

    /// Calls `visit` with the index of each of `alert_ids` and each of that alert's entities.
    pub fn for_each_alert_entity(&self, alert_ids: &[&AlertId], mut visit: impl FnMut(usize, Entity)) -> Result<()> {
        let (sql, values) = (
            "SELECT entity FROM alert_entity WHERE alert_id = ?1",
            Vec::from_iter(alert_ids.iter().map(ToValue::to_value)),
        );
        self.db.driver.query_each(sql, 1, &values, &mut |index, row| row.take().map(|entity| visit(index, entity)))
    }

    /// Returns up to `limit` of the alerts on payments in `from..to`, spread evenly over that time.
    pub fn sample_alerts(&self, (from, to): (Time, Time), limit: usize) -> Result<Vec<AlertId>> {
        let sql = "SELECT alert_id FROM queue WHERE anchor >= ?1 AND anchor < ?2 ORDER BY anchor LIMIT ?3";
        let first_ids = self.db.query_column(sql, params![from, to, limit + 1])?;
        if first_ids.len() <= limit {
            return Ok(first_ids);
        }
        let step = (to - from).as_micros() / limit as i64;
        let starts = Vec::from_iter((0..limit as i64).map(|index| Time::from_micros(from.as_micros() + step * index)));
        let param_lists =
            Vec::from_iter(starts.iter().map(|start| [start.to_value(), to.to_value(), 1_i64.to_value()]));
        let mut ids = Vec::from_iter(self.db.query_value_batch::<AlertId, 3>(sql, &param_lists)?.into_iter().flatten());
        ids.dedup();
        Ok(ids)
    }
}
