//! Translates a queue view, filter and sort order to SQL.

use sea_query::{BinOper, Expr, ExprTrait, Func, Order, Query, SelectStatement, UnionType};

use super::search_text::build_value_prefilter;
use crate::domain::case::{Recommendation, Status};
use crate::domain::filter::{AlertPredicate, AlertTextField, Predicate, QueueFilter, ReviewResult, Sort, Term, View};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::investigation::Folding;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::repositories::alerts::build_involvement_condition;
use crate::storage::repositories::field_terms::{build_property_condition, build_time_condition};
use crate::storage::sql::{bind_value, build_comparison, build_like_condition, build_term_condition};

#[derive(Debug, Clone, PartialEq)]
pub struct QueueQuery {
    pub view: View,
    pub sort: Sort,
    pub filter: QueueFilter,
    pub current_user: UserName,
}

impl QueueQuery {
    /// Returns `None` for `View::Closed`, which is always sorted by last decision.
    pub fn get_effective_sort(&self) -> Option<Sort> {
        (self.view != View::Closed).then_some(self.sort)
    }

    /// True if a page shows each group as one row. A filter or another order asks about single alerts.
    pub fn is_grouped(&self) -> bool {
        self.view == View::Open && self.sort == Sort::Loss && self.filter.0.is_empty()
    }

    /// Builds the condition for the rows of a page.
    pub(super) fn build_condition(&self, now: Time) -> Expr {
        let is_visible = Expr::col("folding").ne(Expr::Constant((Folding::Hidden as i64).into()));
        self.is_grouped().then_some(is_visible).into_iter().fold(self.build_match_condition(now), ExprTrait::and)
    }

    /// Returns the sort column, and true if the order is descending.
    pub(super) fn get_sort_column(&self) -> (&'static str, bool) {
        match self.get_effective_sort() {
            None => ("last_decision", true),
            Some(Sort::Loss) if self.is_grouped() => ("group_rank", true),
            Some(Sort::Loss) => ("loss_rank", true),
            Some(Sort::Score) => ("rank", true),
            Some(Sort::Money) => ("worth", true),
            Some(Sort::Age) => ("raised_at", false),
            Some(Sort::Deadline) => ("deadline", false),
        }
    }

    pub(super) fn build_ordering(&self, is_reversed: bool) -> [(&'static str, Order); 2] {
        let (column, is_descending) = self.get_sort_column();
        let order = if is_descending != is_reversed { Order::Desc } else { Order::Asc };
        [(column, order.clone()), ("alert_id", order)]
    }

    /// Builds the condition for the view and all filter terms. A term on an attribute only narrows the rows, and
    /// `match_attribute_columns` evaluates it.
    fn build_match_condition(&self, now: Time) -> Expr {
        self.filter.0.iter().fold(self.build_view_condition(now), |condition, term| {
            let term_condition = match &term.predicate {
                Predicate::Substring(word) => build_substring_condition(word),
                Predicate::Field(predicate) => build_field_condition(predicate, now),
                Predicate::Attribute(predicate) => match predicate.get_required_word().filter(|_| !term.is_negated) {
                    Some(word) => build_value_prefilter(word),
                    None => return condition,
                },
            };
            // `IS TRUE` would keep the planner from starting with the few alerts that such a term lists.
            match lists_alerts(term) {
                true => condition.and(term_condition),
                false => condition.and(build_term_condition(term_condition, term.is_negated)),
            }
        })
    }

    fn build_view_condition(&self, now: Time) -> Expr {
        let not_closed = build_not_closed_condition();
        match self.view {
            View::Open => not_closed.and(coalesce_with_zero("snoozed_until").lte(bind_value(now))),
            View::Mine => {
                let is_current_user = |column: &'static str| Expr::col(column).eq(bind_value(&self.current_user));
                let has_claim = is_current_user("claimed_by").and(Expr::col("claimed_until").gt(bind_value(now)));
                not_closed.and(is_current_user("owner").or(has_claim))
            }
            View::Snoozed => not_closed.and(build_snoozed_condition(now)),
            View::Escalated => not_closed.and(build_status_condition(Status::Escalated)),
            View::Handover => build_handover_condition(now),
            View::Closed => build_status_condition(Status::Closed),
            View::Unclosed => not_closed,
            View::All => Expr::Constant(true.into()),
        }
    }

    /// Like `build_match_condition`, for reading every matching row in sort order.
    pub(super) fn build_listing_condition(&self, now: Time) -> Expr {
        let condition = self.build_match_condition(now);
        if self.filter.0.is_empty() || matches!(self.view, View::Closed | View::All) {
            return condition;
        }
        // Filtering in one scan of the open alerts is faster than fetching each row in sort order.
        Expr::col("alert_id").in_subquery(select_queue_rows(condition).column("alert_id").take())
    }

    /// Selects the few rows that a term on an entity or on reviews leaves, by index.
    pub(in crate::storage) fn select_listed_rows(&self) -> Option<SelectStatement> {
        let term = self.filter.0.iter().find(|term| lists_alerts(term))?;
        let Predicate::Field(predicate) = &term.predicate else { return None };
        Some(select_queue_rows(build_field_condition(predicate, Time::EPOCH)))
    }

    /// Returns the terms for FTS prefiltering. A matching row contains all of them in `search`, or has one as its tag
    /// or owner.
    pub(in crate::storage) fn list_required_terms(&self) -> Vec<String> {
        let required_terms =
            self.filter.0.iter().filter(|term| !term.is_negated).filter_map(|term| match &term.predicate {
                // The index on `lower(owner)` folds only ASCII.
                Predicate::Substring(word) => {
                    (word.is_ascii() && build_state_condition(word).is_none()).then_some(word)
                }
                Predicate::Field(AlertPredicate::Text(
                    AlertTextField::Alert | AlertTextField::Customer | AlertTextField::Payment,
                    id,
                )) => id.is_ascii().then_some(id),
                _ => None,
            });
        required_terms.cloned().collect()
    }

    /// Matches the rows before `pivot` if `is_before`, otherwise `pivot` and the rows after it. An undecided alert
    /// sorts after all decided alerts.
    pub(super) fn build_keyset_condition(&self, pivot: &AlertId, is_before: bool, now: Time) -> Expr {
        let (column, is_descending) = self.get_sort_column();
        let operator = match (is_descending, is_before) {
            (true, true) => BinOper::GreaterThan,
            (true, false) => BinOper::SmallerThanOrEqual,
            (false, true) => BinOper::SmallerThan,
            (false, false) => BinOper::GreaterThanOrEqual,
        };
        let row_key = Expr::tuple([Expr::col(column), Expr::col("alert_id")]);
        let pivot_key = Expr::tuple([select_alert_value(pivot, coalesce_with_zero(column)), bind_value(pivot)]);
        self.build_condition(now).and(row_key.binary(operator, pivot_key))
    }

    /// Matches the closed alerts before or after `alert`. `last_decision` is unique, so unlike
    /// `build_keyset_condition` this needs no tie-breaker.
    pub(super) fn build_closed_keyset_condition(&self, alert: &AlertId, is_before: bool, now: Time) -> Expr {
        let operator = if is_before { BinOper::GreaterThan } else { BinOper::SmallerThan };
        let pivot_decision = select_alert_value(alert, Expr::col("last_decision"));
        self.build_condition(now).and(Expr::col("last_decision").binary(operator, pivot_decision))
    }
}

/// True if the condition of `term` is a list of alert ids, which does not depend on the time.
fn lists_alerts(term: &Term<AlertPredicate>) -> bool {
    !term.is_negated
        && matches!(term.predicate, Predicate::Field(AlertPredicate::Entity(_) | AlertPredicate::Review(_)))
}

/// Returns a statement without result columns.
pub(super) fn select_queue_rows(condition: Expr) -> SelectStatement {
    Query::select().from("queue").and_where(condition).take()
}

/// Builds a scalar subquery that evaluates `expression` on the queue row of `alert`.
fn select_alert_value(alert: &AlertId, expression: Expr) -> Expr {
    select_queue_rows(Expr::col("alert_id").eq(bind_value(alert))).expr(expression).take().into()
}

/// Builds a scalar subquery that evaluates `sql` on a queue row's `alert` and its `txn`, which may be missing.
fn select_payment_value(sql: &str) -> Expr {
    Expr::cust(format!(
        "(SELECT {sql} FROM alert LEFT JOIN txn ON txn.txn_id = alert.txn_id AND {} WHERE alert.alert_id = queue.alert_id)",
        build_involvement_condition("alert")
    ))
}

fn coalesce_with_zero(column: &'static str) -> Expr {
    Func::coalesce([Expr::col(column), Expr::Constant(0.into())]).into()
}

/// Must match the partial indexes' predicate literally, or the planner does not use them.
fn build_not_closed_condition() -> Expr {
    Expr::col("status").ne(Expr::Constant(Status::Closed.name().into()))
}

fn build_status_condition(status: Status) -> Expr {
    Expr::col("status").eq(Expr::Constant(status.name().into()))
}

fn build_snoozed_condition(now: Time) -> Expr {
    Expr::col("snoozed_until").gt(bind_value(now))
}

/// Matches the alerts that have an outstanding action, and the open alerts that an analyst has worked on.
fn build_handover_condition(now: Time) -> Expr {
    let is_in_progress = (Expr::col("mark").is_not_null())
        .or(Expr::col("owner").is_not_null())
        .or(Expr::col("noted").eq(Expr::Constant(1.into())))
        .or(build_snoozed_condition(now))
        .or(Expr::col("claimed_until").gt(bind_value(now)));
    let in_progress_alerts =
        select_queue_rows(build_not_closed_condition().and(is_in_progress)).column("alert_id").take();
    let alerts = Query::select()
        .column("alert_id")
        .from("action")
        .and_where(Expr::col("outstanding").eq(Expr::Constant(1.into())))
        .union(UnionType::Distinct, in_progress_alerts)
        .take();
    Expr::col("alert_id").in_subquery(alerts)
}

/// Returns the condition for the recommendation or status named `word`, if any.
fn build_state_condition(word: &str) -> Option<Expr> {
    let recommendation =
        Recommendation::ALL.iter().find(|recommendation| recommendation.name().eq_ignore_ascii_case(word));
    let status = Status::ALL.iter().find(|status| status.name() == word);
    recommendation
        .map(|recommendation| Expr::col("recommendation").eq(Expr::Constant(recommendation.name().into())))
        .or(status.copied().map(build_status_condition))
}

fn build_field_condition(predicate: &AlertPredicate, now: Time) -> Expr {
    match predicate {
        AlertPredicate::Text(field, text) => {
            let (operand, prefix, suffix) = get_text_operand(*field, now);
            build_like_condition(operand, prefix, text, suffix)
        }
        AlertPredicate::ExactText(field, text) if text.is_empty() => get_text_operand(*field, now).0.is_null(),
        AlertPredicate::ExactText(AlertTextField::Signal, id) => {
            build_like_condition(Expr::cust("(' ' || signals || ' ')"), "% ", id, " %")
        }
        AlertPredicate::ExactText(AlertTextField::Payee, name) => {
            build_like_condition(Expr::col("payee"), "", name, "")
        }
        AlertPredicate::ExactText(field, text) => build_like_condition(get_text_operand(*field, now).0, "", text, ""),
        AlertPredicate::Entity(entities) => build_entity_condition(entities),
        AlertPredicate::Fraud(is_fraud) => {
            Expr::cust("coalesce(outcome, CASE verdict WHEN 'fraud' THEN 1 WHEN 'genuine' THEN 0 END)")
                .eq(bind_value(is_fraud))
        }
        AlertPredicate::Decided(comparison) => build_time_condition("decided_at", comparison),
        AlertPredicate::Review(result) => Expr::cust(format!(
            "alert_id IN (SELECT alert_id FROM review CROSS JOIN decision WHERE decision.id = review.decision AND agrees {})",
            match result {
                ReviewResult::Pending => "IS NULL",
                ReviewResult::Agreed => "= 1",
                ReviewResult::Disagreed => "= 0",
            }
        )),
        AlertPredicate::Score(comparison, score) => {
            build_comparison(Expr::col("score"), *comparison, bind_value(score))
        }
        AlertPredicate::Amount(comparison, amount) => {
            build_comparison(Expr::col("amount"), *comparison, bind_value(amount))
        }
        AlertPredicate::Age(comparison, age) => {
            build_comparison(bind_value(now - *age), *comparison, Expr::col("raised_at"))
        }
        AlertPredicate::Time(comparison) => build_time_condition("raised_at", comparison),
        AlertPredicate::Property(property) => {
            let card_present =
                "coalesce(alert.card_present, CASE WHEN txn.customer_id = alert.customer_id THEN txn.card_present END)";
            build_property_condition(*property, "queue", select_payment_value(card_present))
        }
        AlertPredicate::Overdue => build_not_closed_condition().and(Expr::col("deadline").lt(bind_value(now))),
    }
}

fn build_substring_condition(word: &str) -> Expr {
    let is_owner = Expr::col("owner").is_not_null().and(build_like_condition(Expr::col("owner"), "", word, ""));
    let condition = build_like_condition(Expr::col("search"), "%", word, "%")
        .or(Expr::col("mark").eq(bind_value(word)))
        .or(is_owner);
    // The condition is evaluated for every open alert, so state names are resolved here instead of in SQL.
    build_state_condition(word).into_iter().fold(condition, ExprTrait::or)
}

fn build_entity_condition(entities: &[Entity]) -> Expr {
    let mut alerts = Query::select();
    alerts.column("alert_id").from("alert_entity").and_where(Expr::cust("is_open IN (0, 1)"));
    Expr::col("alert_id")
        .in_subquery(alerts.and_where(Expr::col("entity").is_in(entities.iter().map(bind_value))).take())
}

/// Returns what a term on `field` is compared with, and the patterns before and after its text.
fn get_text_operand(field: AlertTextField, now: Time) -> (Expr, &'static str, &'static str) {
    match field {
        AlertTextField::Alert => (Expr::col("alert_id"), "", ""),
        AlertTextField::Customer => (Expr::col("customer_id"), "", ""),
        AlertTextField::Payment => (Expr::col("txn_id"), "", ""),
        AlertTextField::Device => (Expr::col("device_id"), "", ""),
        AlertTextField::Card => (Expr::col("card_id"), "%", ""),
        AlertTextField::Payee => (Expr::col("payee_search"), "%", "%"),
        AlertTextField::Rule => (Expr::col("rule"), "%", "%"),
        AlertTextField::Signal => (Expr::col("signals"), "%", "%"),
        AlertTextField::Country => (Expr::col("country"), "", "%"),
        AlertTextField::Currency => (Expr::col("currency"), "", "%"),
        AlertTextField::Recommendation => (Expr::col("recommendation"), "", "%"),
        AlertTextField::Status => {
            let snoozed = Expr::Constant(Status::Snoozed.name().into());
            (Expr::case(build_snoozed_condition(now), snoozed).finally(Expr::col("status")).into(), "", "%")
        }
        AlertTextField::Tag => (Expr::col("mark"), "", "%"),
        // A payment without a direction is outbound, and an alert on the counterparty of a transfer has its other leg.
        AlertTextField::Direction => {
            let is_inbound = "(coalesce(txn.direction, 'out') = 'in') = (txn.customer_id = alert.customer_id)";
            let sql = format!("coalesce(alert.direction, CASE WHEN {is_inbound} THEN 'in' ELSE 'out' END)");
            (select_payment_value(&sql), "", "%")
        }
        AlertTextField::Owner => (Expr::col("owner"), "", "%"),
        AlertTextField::DecidedBy => (Expr::col("decided_by"), "", ""),
        // Only the tag has the verdict `suspected`, which leaves the alert open.
        AlertTextField::Verdict => (Expr::cust("coalesce(verdict, mark)"), "", "%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::sql::Statement;

    fn render_sql(view: View, filter: &str, now: Time) -> String {
        let filter = QueueFilter::parse(filter, &[], &jiff::tz::TimeZone::UTC).unwrap();
        let query = QueueQuery { view, sort: Sort::Score, filter, current_user: "kim".into() };
        Statement::build(select_queue_rows(query.build_condition(now)).column("alert_id")).unwrap().sql
    }

    #[test]
    fn renders_partial_index_predicates_as_literals() {
        for view in [View::Open, View::Mine, View::Snoozed, View::Escalated, View::Handover, View::Unclosed] {
            assert!(render_sql(view, "", Time::EPOCH).contains(r#""status" <> 'closed'"#), "{view:?}");
        }
        assert!(render_sql(View::Closed, "", Time::EPOCH).contains(r#""status" = 'closed'"#));
        assert!(render_sql(View::Handover, "", Time::EPOCH).contains(r#""outstanding" = 1"#));
    }

    #[test]
    fn renders_same_sql_for_different_values() {
        assert_eq!(
            render_sql(View::Open, "smith amount>5 customer:C-1", Time::EPOCH),
            render_sql(View::Open, "jones amount>70 customer:C-22", Time::FAR_FUTURE)
        );
    }
}
