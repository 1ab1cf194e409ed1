//! The queue's views, sort orders and filter fields.

use jiff::tz::TimeZone;

use super::comparison::Comparison;
use super::entity_term::parse_entity;
use super::operands::{TimeComparison, parse_amount, parse_boolean, require_equality};
use super::parser::{FieldPredicate, Filter, Predicate};
use super::properties::PaymentProperty;
use crate::domain::money::Amount;
use crate::domain::named_enum;
use crate::domain::records::RecordKind;
use crate::domain::time::TimeDelta;
use crate::domain::timeline::Entity;

named_enum! {
    View as "snake_case" {
        /// Not closed and not snoozed.
        Open,
        Mine,
        Snoozed,
        Escalated,
        /// Open alerts that are in progress, and closed alerts with an outstanding action.
        Handover,
        Closed,
        /// Not closed, including snoozed alerts.
        Unclosed,
        All,
    }
}

named_enum! { Sort as "snake_case" { Loss, Score, Money, Age, Deadline } }

named_enum! { ReviewResult as "snake_case" { Pending, Agreed, Disagreed } }

named_enum! {
    AlertTextField as "snake_case" {
        #[strum(to_string = "alert", serialize = "id", serialize = "alert_id")]
        Alert,
        #[strum(to_string = "customer", serialize = "customer_id")]
        Customer,
        #[serde(rename = "txn")]
        #[strum(to_string = "txn", serialize = "txn_id")]
        Payment,
        Payee,
        Card,
        Device,
        Rule,
        Country,
        Currency,
        #[strum(to_string = "rec", serialize = "recommendation")]
        Recommendation,
        Status,
        #[serde(rename = "mark")]
        #[strum(serialize = "mark")]
        Tag,
        Owner,
        Signal,
        Direction,
        DecidedBy,
        Verdict,
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum AlertPredicate {
    /// The text is in lower case.
    Text(AlertTextField, String),
    /// Like `Text`, for the whole value. It is written `field:=value`. An empty text matches a missing value.
    ExactText(AlertTextField, String),
    /// Linked to one of these entities.
    Entity(Vec<Entity>),
    /// By the imported outcome, or else the verdict.
    Fraud(bool),
    /// When the alert was closed.
    Decided(TimeComparison),
    /// Has a decision in a review sample with this result.
    Review(ReviewResult),
    Score(Comparison, i64),
    /// Compared in the alert's currency, without conversion.
    Amount(Comparison, Amount),
    Age(Comparison, TimeDelta),
    /// When the alert was raised.
    Time(TimeComparison),
    Overdue,
    Property(PaymentProperty),
}

pub type QueueFilter = Filter<AlertPredicate>;

impl QueueFilter {
    /// True if a term asks about the status or about a decision, and so about closed alerts too.
    pub fn has_status_term(&self) -> bool {
        use AlertPredicate::{Decided, ExactText, Review, Text};
        use AlertTextField::{DecidedBy, Status, Tag, Verdict};
        self.0.iter().any(|term| match &term.predicate {
            Predicate::Field(Text(field, _) | ExactText(field, _)) => {
                matches!(field, Status | Tag | DecidedBy | Verdict)
            }
            predicate => matches!(predicate, Predicate::Field(Decided(_) | Review(_))),
        })
    }
}

impl FieldPredicate for AlertPredicate {
    const ATTRIBUTE_SOURCES: &[RecordKind] = &[RecordKind::Alerts, RecordKind::Transactions, RecordKind::Customers];

    fn list_field_names() -> Vec<&'static str> {
        let text_fields = AlertTextField::ALL.iter().map(|field| field.name());
        ["score", "amount", "age", "time", "decided", "fraud", "review", "entity"]
            .into_iter()
            .chain(text_fields)
            .chain(PaymentProperty::FIELD_NAMES)
            .collect()
    }

    fn parse_keyword(word: &str) -> Option<Self> {
        (word == "overdue").then_some(Self::Overdue)
    }

    fn parse_field(
        name: &str,
        comparison: Comparison,
        value: &str,
        time_zone: &TimeZone,
    ) -> Option<Result<Self, String>> {
        Some(match name {
            "score" => value
                .parse()
                .map(|score| Self::Score(comparison, score))
                .map_err(|_| format!("\"{value}\" is not a score")),
            "amount" => parse_amount(value).map(|amount| Self::Amount(comparison, amount)),
            "age" => value.parse().map(|age| Self::Age(comparison, age)),
            "time" => TimeComparison::parse(comparison, value, time_zone).map(Self::Time),
            "decided" => TimeComparison::parse(comparison, value, time_zone).map(Self::Decided),
            "fraud" => require_equality(name, comparison, value).and(parse_boolean(value)).map(Self::Fraud),
            "review" => require_equality(name, comparison, value).and_then(|()| {
                let result = value.to_lowercase().parse();
                result.map(Self::Review).map_err(|_| format!("\"{value}\" is not pending, agreed or disagreed"))
            }),
            "entity" => require_equality(name, comparison, value).and(parse_entity(value)).map(Self::Entity),
            _ if let Some(property) = PaymentProperty::parse(name, comparison, value) => property.map(Self::Property),
            _ => {
                let field = name.parse().ok()?;
                require_equality(name, comparison, value).map(|()| match value.to_lowercase() {
                    text if text.starts_with('=') => Self::ExactText(field, text[1..].to_owned()),
                    text => Self::Text(field, text),
                })
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_substrings_fields_comparisons_and_negation() {
        let parse = |text| QueueFilter::parse(text, &[], &TimeZone::UTC);
        let Filter(terms) = parse(r#"Nova !rec:allow Score >= 70 payee:"A b" age>2h fe80::1 10:30 amount<"#).unwrap();
        let predicates: Vec<_> = terms.into_iter().map(|term| (term.is_negated, term.predicate)).collect();
        assert_eq!(
            predicates,
            [
                (false, Predicate::Substring("nova".into())),
                (true, Predicate::Field(AlertPredicate::Text(AlertTextField::Recommendation, "allow".into()))),
                (false, Predicate::Field(AlertPredicate::Score(Comparison::GreaterOrEqual, 70))),
                (false, Predicate::Field(AlertPredicate::Text(AlertTextField::Payee, "a b".into()))),
                (false, Predicate::Field(AlertPredicate::Age(Comparison::Greater, TimeDelta::hours(2)))),
                (false, Predicate::Substring("fe80::1".into())),
                (false, Predicate::Substring("10:30".into())),
            ]
        );
        assert_eq!(parse(r#"device:"YQ==" score>5"#).unwrap().0.len(), 2);
        assert_eq!(parse("score != 70"), parse("score!=70"));
        assert_eq!(parse("score ! = 70"), parse("score!=70"));
        assert!(parse("colour:red").unwrap_err().contains("no field \"colour\""));
    }
}
