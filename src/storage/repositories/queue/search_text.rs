//! Builds `queue.search`, the text in which find and the words of a filter are looked up.

use anyhow::Result;
use sea_query::{Expr, ExprTrait};

use crate::domain::attribute_values::list_searchable_values;
use crate::domain::attributes::Attributes;
use crate::domain::evidence::CaseFile;
use crate::domain::records::PaymentDetails;
use crate::domain::text::join;
use crate::storage::sql::build_like_condition;
use crate::storage::transaction::ReadTransaction;

/// The limit for the fields, and again for the attribute values. `search` is in the index that every filter scans.
const MAX_PART_BYTES: usize = 1000;
/// Ends a text that omits some attribute values.
const TRUNCATION_MARKER: &str = "\x1f";

/// Builds `queue.payee_search`.
pub(in crate::storage) fn build_payee_search(details: &PaymentDetails) -> String {
    join([&details.payee, &details.payee_id].into_iter().flatten(), " ").to_lowercase()
}

/// Joins the ids and names of `case` with the values of `attributes` and of the customer's attributes.
pub(super) fn build_search_text(
    db: &ReadTransaction,
    case: &CaseFile,
    payee_text: &str,
    attributes: &[&Attributes],
) -> Result<String> {
    let customer = db.customers().get_customer(&case.customer_id)?;
    let (customer_name, customer_attributes) =
        customer.map(|customer| (customer.name, customer.attributes)).unwrap_or_default();
    let fields = [
        Some(case.alert_id.as_str()),
        Some(case.customer_id.as_str()),
        case.txn_id.as_ref().map(|id| id.as_str()),
        customer_name.as_deref(),
        case.rule.as_deref(),
        case.details.card_id.as_ref().map(|card| card.last_four().unwrap_or(card.as_str())),
        case.details.device_id.as_ref().map(|id| id.as_str()),
        Some(payee_text),
    ];
    let values = list_searchable_values(attributes.iter().copied().chain([&customer_attributes]));
    // SQLite's LIKE stops at a NUL.
    let [mut text, value_text] =
        [join(fields.into_iter().flatten(), " "), join(values, " ")].map(|part| part.to_lowercase().replace('\0', " "));
    text.truncate(text.floor_char_boundary(MAX_PART_BYTES));
    if !value_text.is_empty() {
        let marker = if value_text.len() > MAX_PART_BYTES { TRUNCATION_MARKER } else { "" };
        text.extend([" ", &value_text[..value_text.floor_char_boundary(MAX_PART_BYTES)], marker]);
    }
    Ok(text)
}

/// Matches every row whose attribute values can contain `word`, without reading its records.
pub(super) fn build_value_prefilter(word: &str) -> Expr {
    let is_truncated = build_like_condition(Expr::col("search"), "%", TRUNCATION_MARKER, "");
    build_like_condition(Expr::col("search"), "%", word, "%").or(is_truncated)
}
