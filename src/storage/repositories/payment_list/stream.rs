//! Streams payments in time order. The database sorts only ids and the values that the filter tests, and the matching
//! payments are then fetched in batches.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use sea_query::{Expr, ExprTrait, Order, Query, SelectStatement};

use super::conditions::{build_field_word_condition, build_sql_filter};
use crate::domain::attributes::Attributes;
use crate::domain::filter::{PaymentFilter, PaymentPredicate, Predicate};
use crate::domain::ids::PaymentId;
use crate::domain::records::Payment;
use crate::domain::time::Time;
use crate::domain::timeline::{Label, LabelSource, get_effective_label};
use crate::storage::repositories::alerts::build_involvement_condition;
use crate::storage::repositories::attribute_terms::{
    build_attribute_columns, build_json_word_condition, match_attribute_columns,
};
use crate::storage::repositories::macros::declare_repository;
use crate::storage::repositories::payment_columns::read_reported_outcome;
use crate::storage::sql::{Row, Statement, bind_value};

const BATCH_SIZE: usize = 256;
const IS_LATEST_OUTCOME: &str = "outcome.subject = 'txn ' || txn.txn_id AND NOT EXISTS
    (SELECT 1 FROM outcome later WHERE later.subject = outcome.subject AND later.dated > outcome.dated)";

/// A matching payment's id and latest outcome.
type Match = (PaymentId, Option<bool>);

/// The sources of a payment's labels: its own columns, its latest outcome record, and an alert on it. The last has the
/// labels from all its alerts and their decisions.
fn build_label_columns() -> Expr {
    Expr::cust(format!(
        "txn.is_fraud, txn.outcome_at, txn.label_delay_seconds, outcome.is_fraud, outcome.outcome_at, outcome.label_delay_seconds,
         (SELECT labels FROM alert JOIN queue ON queue.alert_id = alert.alert_id WHERE alert.txn_id = txn.txn_id AND {} LIMIT 1)",
        build_involvement_condition("alert")
    ))
}

fn read_latest_outcome(row: &mut Row, paid_at: Time) -> Result<Option<bool>> {
    let mut labels = Vec::new();
    for source in [LabelSource::Column, LabelSource::Undated] {
        labels
            .extend(read_reported_outcome(row)?.map(|outcome| Label::from_reported_outcome(outcome, paid_at, source)));
    }
    labels.extend(row.take_json::<Option<Vec<Label>>>()?.unwrap_or_default());
    Ok(get_effective_label(&labels, Time::FAR_FUTURE).map(|label| label.is_fraud))
}

/// Reads a row of `select_matches`. Returns `None` if a term that SQL does not evaluate rejects it.
fn read_match(filter: &PaymentFilter, row: &mut Row) -> Result<Option<Match>> {
    let (id, at) = (row.take()?, row.take()?);
    let is_fraud = read_latest_outcome(row, at)?;
    let mut is_match = match_attribute_columns(filter, row)?;
    for term in &filter.0 {
        let is_true = match &term.predicate {
            Predicate::Field(PaymentPredicate::Fraud(expected)) => is_fraud == Some(*expected),
            Predicate::Substring(word) => {
                let (is_in_field, attributes): (Option<bool>, Attributes) = (row.take()?, row.take()?);
                is_in_field.is_some() || !attributes.find_words(&[word]).is_empty()
            }
            _ => continue,
        };
        is_match &= is_true != term.is_negated;
    }
    Ok(is_match.then_some((id, is_fraud)))
}

declare_repository!(PaymentListRepository, payment_list);

impl PaymentListRepository<'_> {
    /// Calls `visit` with each of the first `limit` matching payments and its latest outcome, by time and then by id.
    pub fn for_each_payment(
        &self,
        filter: &PaymentFilter,
        limit: Option<usize>,
        mut visit: impl FnMut(Payment, Option<bool>) -> Result<()>,
    ) -> Result<()> {
        let sql_filter = build_sql_filter(self.db, filter)?;
        let select = self.select_matches(filter, sql_filter.conditions);
        let statements: Box<dyn Iterator<Item = Result<Statement>>> = match &sql_filter.candidates {
            Some(candidates) => Box::new(candidates.chunks(BATCH_SIZE).map(|batch| {
                let is_in_batch = Expr::col("txn_id").is_in(batch.iter().map(|(_, id)| bind_value(id)));
                Statement::build(select.clone().and_where(is_in_batch))
            })),
            None => Box::new(std::iter::once(Statement::build(&select))),
        };
        let (mut batch, mut remaining_count) = (Vec::new(), limit.unwrap_or(usize::MAX));
        for statement in statements {
            if remaining_count == 0 {
                break;
            }
            let statement = match limit.filter(|_| sql_filter.is_complete) {
                Some(limit) => statement?.with_limit(limit),
                None => statement?,
            };
            self.db.driver.stream(&statement.sql, &statement.to_params(), &mut |row| {
                if let Some(matched) = read_match(filter, row)? {
                    batch.push(matched);
                    remaining_count -= 1;
                }
                if batch.len() == BATCH_SIZE {
                    self.visit_batch(std::mem::take(&mut batch), &mut visit)?;
                }
                Ok(if remaining_count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
        }
        self.visit_batch(batch, &mut visit)
    }

    fn select_matches(&self, filter: &PaymentFilter, conditions: Vec<Expr>) -> SelectStatement {
        let mut select = Query::select();
        select.columns(["txn_id", "at"]).expr(build_label_columns());
        select.exprs(build_attribute_columns(self.db, filter, "txn"));
        for term in &filter.0 {
            if let Predicate::Substring(word) = &term.predicate {
                select.expr(Expr::case(build_field_word_condition(word), Expr::Constant(1.into())));
                select.expr(Expr::case(build_json_word_condition("attributes", word), Expr::col("attributes")));
            }
        }
        select.from("txn").left_join("outcome", Expr::cust(IS_LATEST_OUTCOME));
        conditions.into_iter().for_each(|condition| _ = select.and_where(condition));
        select.order_by_columns([("at", Order::Asc), ("txn_id", Order::Asc)]).take()
    }

    fn visit_batch(
        &self,
        batch: Vec<Match>,
        visit: &mut impl FnMut(Payment, Option<bool>) -> Result<()>,
    ) -> Result<()> {
        let mut payments = self.db.payments().get_payments(&Vec::from_iter(batch.iter().map(|(id, _)| id)))?;
        for (id, is_fraud) in &batch {
            let payment =
                payments.remove(id).with_context(|| format!("the database is corrupt: payment {id} cannot be read"))?;
            visit(payment, *is_fraud)?;
        }
        Ok(())
    }
}
