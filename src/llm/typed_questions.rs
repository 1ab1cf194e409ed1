//! The questions that need no model: those of the menu, and queries in the filter syntax.

use super::tools::{Tool, ValidatedToolCall};
use crate::domain::filter::{get_term_field, split_terms};
use crate::domain::payment_query::PaymentQuery;
use crate::domain::text::fold_case;

enum MenuAnswer {
    Lookup(Tool),
    Query(&'static str),
}

const MENU: [(&str, MenuAnswer); 9] = [
    ("Why this score?", MenuAnswer::Lookup(Tool::ExplainScore)),
    ("Has the customer paid this payee before?", MenuAnswer::Lookup(Tool::GetPayeeHistory)),
    ("Are the device and card known?", MenuAnswer::Lookup(Tool::CheckDeviceFingerprint)),
    ("Who is linked to the customer?", MenuAnswer::Lookup(Tool::FindLinkedCustomers)),
    ("Were there earlier alerts?", MenuAnswer::Lookup(Tool::GetPriorAlerts)),
    ("Whom does the customer pay most?", MenuAnswer::Query("direction:out by:payee show:total")),
    ("Who has paid the customer?", MenuAnswer::Query("direction:in by:payee show:total")),
    ("Who else has paid this payee?", MenuAnswer::Query("of:payee by:customer")),
    ("What was paid abroad?", MenuAnswer::Query("foreign:yes by:country show:total")),
];

/// Returns the lines that say what can be asked.
pub fn list_help_lines() -> Vec<String> {
    let menu_lines = (1..).zip(&MENU).map(|(number, (question, _))| format!("  {number} {question}"));
    let heading = "Ask by number, or by a filter such as amount>100 time>=2026-12-01 by:payee".to_owned();
    [heading].into_iter().chain(menu_lines).collect()
}

/// Parses filter terms, with `of:SUBJECT`, `by:FIELD` and `show:MEASURE`. Returns `None` if `text` has other words.
fn parse_query(text: &str) -> Option<PaymentQuery> {
    let (mut query, mut filter_terms) = (PaymentQuery::default(), Vec::new());
    for term in split_terms(text) {
        let field = get_term_field(&term)?.to_lowercase();
        let value = term.to_lowercase().strip_prefix(&format!("{field}:")).map(str::to_owned);
        match (field.as_str(), value) {
            ("of", Some(subject)) => query.subject = subject,
            ("by", Some(group_field)) => query.group_by = Some(group_field),
            ("show", Some(measure)) if let Ok(measure) = measure.parse() => query.measure = measure,
            _ => filter_terms.push(term),
        }
    }
    Some(PaymentQuery { filter: filter_terms.join(" "), ..query })
}

/// Returns the call for a menu question's number or text, or for a query.
pub fn parse_typed_question(text: &str) -> Option<ValidatedToolCall> {
    let normalise_question = |question: &str| fold_case(question.trim_end_matches('?'));
    let is_asked = |number: usize, question| {
        text == number.to_string() || normalise_question(text) == normalise_question(question)
    };
    let query_text = match (1..).zip(&MENU).find(|(number, (question, _))| is_asked(*number, question)) {
        Some((_, (_, MenuAnswer::Lookup(tool)))) => return Some((*tool).into()),
        Some((_, (_, MenuAnswer::Query(query_text)))) => query_text,
        None => text,
    };
    parse_query(query_text).map(|query| ValidatedToolCall::new(Tool::QueryPayments, query.to_arguments()))
}
