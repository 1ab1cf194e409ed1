//! Evaluates a payment filter on a loaded payment. SQL cannot do so for the derived leg of a transfer, which has no row.

use super::attributes::AttributePredicate;
use super::parser::{Predicate, Term};
use super::payments::{PaymentPredicate, PaymentTextField};
use super::properties::PaymentProperty;
use crate::domain::records::{Customer, Payment, RecordKind};
use crate::domain::text::fold_case;

/// A payment with the other values that a filter can test.
#[derive(Clone, Copy)]
pub struct FilterInput<'a> {
    pub payment: &'a Payment,
    pub is_fraud: Option<bool>,
    /// Read only by a term for which `needs_customer` is true.
    pub customer: Option<&'a Customer>,
}

/// A filter cannot contain a double quote, so a stored one is ignored.
fn normalise_text(text: &str) -> String {
    fold_case(text).replace('"', "")
}

impl PaymentTextField {
    /// Returns the stored values that a term on this field is compared with.
    fn get_values(self, payment: &Payment) -> [Option<&str>; 2] {
        let details = &payment.details;
        let value = match self {
            Self::Payee => return [details.payee.as_deref(), details.payee_id.as_deref()],
            Self::Payment => Some(payment.txn_id.as_str()),
            Self::Customer => Some(payment.customer_id.as_str()),
            Self::Card => details.card_id.as_ref().map(|id| id.as_str()),
            Self::Device => details.device_id.as_ref().map(|id| id.as_str()),
            Self::Currency => details.currency.as_ref().map(|currency| currency.as_str()),
            Self::Country => details.country.as_ref().map(|country| country.as_str()),
            Self::Status => details.status.map(|status| status.name()),
            Self::Direction => Some(if details.is_inbound() { "in" } else { "out" }),
        };
        [value, None]
    }

    fn evaluate(self, operand: &str, is_exact: bool, payment: &Payment) -> Option<bool> {
        let operand = normalise_text(operand);
        let is_match = |value: String| match self {
            _ if is_exact => value == operand,
            Self::Payment | Self::Customer | Self::Device => value == operand,
            Self::Card => value.ends_with(&operand),
            Self::Payee => value.contains(&operand),
            Self::Currency | Self::Country | Self::Status | Self::Direction => value.starts_with(&operand),
        };
        self.get_values(payment).into_iter().flatten().map(normalise_text).map(is_match).max()
    }
}

fn evaluate_property(property: PaymentProperty, FilterInput { payment, customer, .. }: FilterInput) -> Option<bool> {
    let details = &payment.details;
    Some(match property {
        PaymentProperty::Foreign(expected) => (details.country? != customer?.home_country?) == expected,
        PaymentProperty::CardPresent(expected) => details.card_present? == expected,
        PaymentProperty::HasCard => details.card_id.is_some() || details.card_present.is_some(),
        PaymentProperty::HasDevice => details.device_id.is_some(),
    })
}

fn evaluate_attribute(predicate: &AttributePredicate, input: FilterInput) -> Option<bool> {
    predicate.sources.iter().find_map(|(record_kind, name)| {
        let attributes = match record_kind {
            RecordKind::Customers => &input.customer?.attributes,
            _ => &input.payment.attributes,
        };
        let (_, value) = attributes.list_entries().into_iter().find(|(other_name, _)| other_name == name)?;
        Some(predicate.matches(value))
    })
}

impl Term<PaymentPredicate> {
    pub fn needs_customer(&self) -> bool {
        match &self.predicate {
            Predicate::Field(PaymentPredicate::Property(PaymentProperty::Foreign(_))) => true,
            Predicate::Attribute(predicate) => predicate.sources.iter().any(|(kind, _)| *kind == RecordKind::Customers),
            _ => false,
        }
    }

    /// True if this term is the whole id or name of a payee or card of `payment`.
    pub fn is_whole_value_of(&self, payment: &Payment) -> bool {
        matches!(&self.predicate, Predicate::Field(PaymentPredicate::Text(field, operand))
            if field.evaluate(operand, true, payment) == Some(true))
    }

    /// Returns `None` if the payment lacks the tested value, unless the term is negated. If `is_exact`, a term on a
    /// text field matches only the whole value.
    pub fn evaluate(&self, input: FilterInput, is_exact: bool) -> Option<bool> {
        let payment = input.payment;
        let result = match &self.predicate {
            Predicate::Substring(word) => {
                use PaymentTextField::{Customer, Device, Payee, Payment};
                let values = [Payment, Customer, Payee, Device].map(|field| field.get_values(payment));
                let is_in_field = values.iter().flatten().flatten().any(|value| fold_case(value).contains(word));
                Some(is_in_field || !payment.attributes.find_words(&[word]).is_empty())
            }
            Predicate::Attribute(predicate) => evaluate_attribute(predicate, input),
            Predicate::Field(PaymentPredicate::Text(field, operand)) => field.evaluate(operand, is_exact, payment),
            Predicate::Field(PaymentPredicate::Amount(comparison, amount)) => {
                Some(comparison.evaluate(payment.amount, *amount))
            }
            Predicate::Field(PaymentPredicate::Time(comparison)) => Some(comparison.matches(payment.at)),
            Predicate::Field(PaymentPredicate::Fraud(expected)) => input.is_fraud.map(|is_fraud| is_fraud == *expected),
            Predicate::Field(PaymentPredicate::Property(property)) => evaluate_property(*property, input),
        };
        if self.is_negated { Some(result != Some(true)) } else { result }
    }
}
