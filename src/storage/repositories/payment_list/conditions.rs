//! Translates the terms of a payment filter to SQL.

use anyhow::Result;
use sea_query::{Expr, ExprTrait, Func};

use super::id_terms::{Candidates, resolve_id};
use crate::domain::filter::{PaymentFilter, PaymentPredicate, PaymentTextField, Predicate};
use crate::storage::repositories::attribute_terms::build_json_word_condition;
use crate::storage::repositories::field_terms::{build_property_condition, build_time_condition};
use crate::storage::sql::{bind_value, build_comparison, build_like_condition, build_term_condition};
use crate::storage::transaction::ReadTransaction;

/// The part of a filter that the database evaluates. It excludes outcomes and attribute values.
pub(super) struct SqlFilter {
    pub conditions: Vec<Expr>,
    /// The shortest candidate list of any term.
    pub candidates: Option<Candidates>,
    /// True if every row that meets `conditions` matches the filter.
    pub is_complete: bool,
}

pub(super) fn build_sql_filter(db: &ReadTransaction, filter: &PaymentFilter) -> Result<SqlFilter> {
    let (mut conditions, mut candidate_lists, mut is_complete) = (Vec::new(), Vec::new(), true);
    for term in &filter.0 {
        let condition = match &term.predicate {
            Predicate::Field(PaymentPredicate::Text(field, text)) => {
                let resolved_id = resolve_id(db, *field, text)?;
                candidate_lists.extend(resolved_id.candidates.filter(|_| !term.is_negated));
                resolved_id.exact_condition.unwrap_or_else(|| build_text_condition(*field, text))
            }
            Predicate::Field(PaymentPredicate::Amount(comparison, amount)) => {
                build_comparison(Expr::col("amount"), *comparison, bind_value(amount))
            }
            Predicate::Field(PaymentPredicate::Time(comparison)) => build_time_condition("at", comparison),
            Predicate::Field(PaymentPredicate::Property(property)) => {
                build_property_condition(*property, "txn", Expr::col("card_present"))
            }
            Predicate::Substring(word) if !term.is_negated => {
                is_complete = false;
                build_field_word_condition(word).or(build_json_word_condition("attributes", word))
            }
            Predicate::Substring(_) | Predicate::Attribute(_) | Predicate::Field(PaymentPredicate::Fraud(_)) => {
                is_complete = false;
                continue;
            }
        };
        conditions.push(build_term_condition(condition, term.is_negated));
    }
    Ok(SqlFilter { conditions, candidates: candidate_lists.into_iter().min_by_key(Vec::len), is_complete })
}

/// Matches a payment that has `word` in an id or in the payee's name.
pub(super) fn build_field_word_condition(word: &str) -> Expr {
    let contains_word = |column: &'static str| build_like_condition(Expr::col(column), "%", word, "%");
    let other_conditions = ["customer_id", "payee", "payee_id", "device_id"].map(contains_word);
    other_conditions.into_iter().fold(contains_word("txn_id"), ExprTrait::or)
}

fn build_text_condition(field: PaymentTextField, text: &str) -> Expr {
    let build_like =
        |column: &'static str, prefix, suffix| build_like_condition(Expr::col(column), prefix, text, suffix);
    match field {
        PaymentTextField::Payment => build_like("txn_id", "", ""),
        PaymentTextField::Customer => build_like("customer_id", "", ""),
        PaymentTextField::Device => build_like("device_id", "", ""),
        PaymentTextField::Card => build_like("card_id", "%", ""),
        PaymentTextField::Payee => build_like("payee", "%", "%").or(build_like("payee_id", "%", "%")),
        PaymentTextField::Currency => build_like("currency", "", "%"),
        PaymentTextField::Country => build_like("country", "", "%"),
        PaymentTextField::Status => build_like("status", "", "%"),
        // A payment without a direction is outbound.
        PaymentTextField::Direction => {
            let direction = Func::coalesce([Expr::col("direction"), Expr::Constant("out".into())]);
            build_like_condition(direction.into(), "", text, "%")
        }
    }
}
