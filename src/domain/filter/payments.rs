//! The filter fields of the payment list.

use jiff::tz::TimeZone;

use super::comparison::Comparison;
use super::operands::{TimeComparison, parse_amount, parse_boolean, require_equality};
use super::parser::{FieldPredicate, Filter};
use super::properties::PaymentProperty;
use crate::domain::money::Amount;
use crate::domain::named_enum;
use crate::domain::records::RecordKind;

named_enum! {
    PaymentTextField as "snake_case" {
        #[strum(to_string = "txn", serialize = "txn_id", serialize = "id")]
        Payment,
        #[strum(to_string = "customer", serialize = "customer_id")]
        Customer,
        #[strum(to_string = "payee", serialize = "payee_id")]
        Payee,
        #[strum(to_string = "card", serialize = "card_id")]
        Card,
        #[strum(to_string = "device", serialize = "device_id")]
        Device,
        Currency,
        Country,
        Status,
        Direction,
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum PaymentPredicate {
    /// The text is as it was typed, since the key of a timeline is case-sensitive.
    Text(PaymentTextField, String),
    /// Compared in the payment's currency, without conversion.
    Amount(Comparison, Amount),
    Time(TimeComparison),
    /// The latest outcome.
    Fraud(bool),
    Property(PaymentProperty),
}

pub type PaymentFilter = Filter<PaymentPredicate>;

impl FieldPredicate for PaymentPredicate {
    const ATTRIBUTE_SOURCES: &[RecordKind] = &[RecordKind::Transactions, RecordKind::Customers];

    fn list_field_names() -> Vec<&'static str> {
        let text_fields = PaymentTextField::ALL.iter().map(|field| field.name());
        ["amount", "time", "fraud"].into_iter().chain(text_fields).chain(PaymentProperty::FIELD_NAMES).collect()
    }

    fn parse_field(
        name: &str,
        comparison: Comparison,
        value: &str,
        time_zone: &TimeZone,
    ) -> Option<Result<Self, String>> {
        Some(match name {
            "amount" => parse_amount(value).map(|amount| Self::Amount(comparison, amount)),
            "time" | "at" => TimeComparison::parse(comparison, value, time_zone).map(Self::Time),
            "fraud" | "is_fraud" => {
                require_equality(name, comparison, value).and_then(|()| parse_boolean(value)).map(Self::Fraud)
            }
            _ if let Some(property) = PaymentProperty::parse(name, comparison, value) => property.map(Self::Property),
            _ => {
                let field = name.parse().ok()?;
                let value = if field == PaymentTextField::Status && value.eq_ignore_ascii_case("canceled") {
                    "cancelled"
                } else {
                    value
                };
                require_equality(name, comparison, value).map(|()| Self::Text(field, value.to_owned()))
            }
        })
    }
}
