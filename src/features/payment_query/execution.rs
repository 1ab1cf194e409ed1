//! Selects the payments that match a query.

use anyhow::Result;
use jiff::tz::TimeZone;

use super::figures::format_figures;
use super::rows::{CustomerCache, QueryRow};
use crate::domain::evidence::CaseFile;
use crate::domain::filter::{
    Comparison, FilterInput, PaymentFilter, PaymentPredicate, PaymentTextField, Predicate, split_terms,
};
use crate::domain::payment_query::{CUSTOMER_SUBJECT, GroupField, PaymentQuery};
use crate::domain::records::RecordKind;
use crate::domain::text::{format_count, format_thousands, join};
use crate::domain::time::Time;
use crate::features::reader::FeatureReader;

/// Bounds the time and memory of a query on a busy entity.
const MAX_QUERY_PAYMENTS: usize = 100_000;

pub struct QueryResult {
    /// The subject and the filter, in words.
    pub description: String,
    /// Oldest first.
    pub rows: Vec<QueryRow>,
    /// The figures of `rows`, and what they leave out.
    pub figure_lines: Vec<String>,
}

/// Returns a time range outside which no payment matches `filter`.
fn compute_time_range(filter: &PaymentFilter) -> (Time, Time) {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let (mut from, mut to) = (Time::MIN, Time::FAR_FUTURE);
    for term in filter.0.iter().filter(|term| !term.is_negated) {
        let Predicate::Field(PaymentPredicate::Time(time)) = &term.predicate else { continue };
        if matches!(time.comparison, Equal | Greater | GreaterOrEqual) {
            from = from.max(time.first);
        }
        if matches!(time.comparison, Equal | Less | LessOrEqual) {
            to = to.min(time.last);
        }
    }
    (from, to)
}

impl FeatureReader<'_> {
    /// The outer error is a storage error. The inner one says why `query` does not fit `case`.
    pub fn run_payment_query(
        &self,
        case: &CaseFile,
        query: &PaymentQuery,
        time_zone: &TimeZone,
    ) -> Result<Result<QueryResult, String>> {
        let definitions = self.list_attribute_definitions()?;
        let is_attribute = |name: &String| {
            definitions
                .iter()
                .any(|definition| definition.record_kind == RecordKind::Transactions && definition.name == *name)
        };
        if let Some(name) =
            query.group_by.as_ref().filter(|name| name.parse::<GroupField>().is_err() && !is_attribute(name))
        {
            return Ok(Err(format!(
                "by takes {} or a payment's attribute, not \"{name}\"",
                join(GroupField::ALL, ", ")
            )));
        }
        let filter = match PaymentFilter::parse(&query.filter, &definitions, time_zone) {
            Ok(filter) => filter,
            Err(error) => return Ok(Err(error)),
        };
        let mut subjects = self.list_query_subjects(case)?;
        subjects.retain(|subject| subject.kind == query.subject);
        if subjects.is_empty() {
            return Ok(Err(format!("the alert has no {}", query.subject)));
        }
        let entities = Vec::from_iter(subjects.iter().map(|subject| &subject.entity));
        let (rows, is_complete) = self.load_query_rows(&entities, compute_time_range(&filter), MAX_QUERY_PAYMENTS)?;
        let mut caveats = Vec::from_iter((!is_complete).then(|| {
            format!("Only {} of its payments were read, and the others are unknown.", format_thousands(rows.len()))
        }));
        let rows = self.filter_rows(rows, (&filter, &split_terms(&query.filter)), case, &mut caveats)?;
        let owner = match query.subject.as_str() {
            CUSTOMER_SUBJECT => format!("payments of {}", join(&subjects, " or ")),
            _ => format!("payments of all customers with {}", join(&subjects, " or ")),
        };
        let filter_text = (!query.filter.is_empty()).then(|| format!("where {}", query.filter));
        let group_text = query.group_by.as_ref().map(|field| format!("by {field}"));
        let description = join([Some(owner), filter_text, group_text].into_iter().flatten(), ", ");
        let figure_lines = [format_figures(&rows, query, case, &self.rules.rates, time_zone), caveats].concat();
        Ok(Ok(QueryResult { description, rows, figure_lines }))
    }

    /// Declined and cancelled payments moved no money, so they match only a filter that names a status or a payment.
    fn filter_rows(
        &self,
        rows: Vec<QueryRow>,
        (filter, term_texts): (&PaymentFilter, &[String]),
        case: &CaseFile,
        caveats: &mut Vec<String>,
    ) -> Result<Vec<QueryRow>> {
        use PaymentTextField::{Payment, Status};
        let terms = &filter.0;
        let includes_void = terms
            .iter()
            .any(|term| matches!(term.predicate, Predicate::Field(PaymentPredicate::Text(Status | Payment, _))));
        // `payee:"Shop 3"` must not match Shop 30 as well, even if only that one has payments in the period.
        let own_rows = self.load_recent_rows(case)?;
        let is_exact = Vec::from_iter(
            terms.iter().map(|term| rows.iter().chain(&own_rows).any(|row| term.is_whole_value_of(&row.payment))),
        );
        let (needs_customer, mut customers) = (terms.iter().any(|term| term.needs_customer()), CustomerCache::new());
        let (mut matching_rows, mut unknown_count, mut void_count) = (Vec::new(), 0, 0);
        let mut sole_rejection_counts = vec![0; terms.len()];
        for row in rows {
            let customer = match needs_customer {
                true => self.get_cached_customer(&mut customers, &row.entry.customer_id)?,
                false => None,
            };
            let input = FilterInput { payment: &row.payment, is_fraud: row.entry.is_fraud(self.known_by), customer };
            let results =
                Vec::from_iter(terms.iter().zip(&is_exact).map(|(term, is_exact)| term.evaluate(input, *is_exact)));
            match (results.contains(&Some(false)), results.contains(&None)) {
                (true, _) => {
                    let mut rejections = results.iter().enumerate().filter(|(_, result)| **result != Some(true));
                    if let (Some((index, _)), None) = (rejections.next(), rejections.next()) {
                        sole_rejection_counts[index] += usize::from(includes_void || !row.entry.is_void());
                    }
                }
                (_, true) => unknown_count += 1,
                _ if row.entry.is_void() && !includes_void => void_count += 1,
                _ => matching_rows.push(row),
            }
        }
        // An empty result often comes from one misread term. Time terms also limit which rows were read.
        if matching_rows.is_empty() && term_texts.len() == terms.len() {
            let near_misses = term_texts.iter().zip(terms).zip(sole_rejection_counts).filter(|((_, term), count)| {
                *count > 0
                    && !matches!(
                        term.predicate,
                        Predicate::Field(PaymentPredicate::Time(_) | PaymentPredicate::Text(Status | Payment, _))
                    )
            });
            caveats.extend(
                near_misses.map(|((text, _), count)| format!("Without {text}: {}.", format_count(count, "payment"))),
            );
        }
        caveats.extend((unknown_count > 0).then(|| {
            format!(
                "Unknown, and not counted: {} without a value that the filter tests.",
                format_count(unknown_count, "payment")
            )
        }));
        caveats.extend(
            (void_count > 0).then(|| format!("Not counted: {} declined or cancelled.", format_thousands(void_count))),
        );
        Ok(matching_rows)
    }
}
