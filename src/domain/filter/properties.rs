//! The filter fields that a payment and an alert have in common, besides their text fields.

use super::comparison::Comparison;
use super::operands::{parse_boolean, require_equality};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PaymentProperty {
    /// Whether the payment's country differs from its customer's home country.
    Foreign(bool),
    CardPresent(bool),
    /// The payment has a card id, or states whether the card was present.
    HasCard,
    HasDevice,
}

impl PaymentProperty {
    pub(super) const FIELD_NAMES: [&str; 3] = ["foreign", "card_present", "has"];

    /// Returns `None` if `name` is not in `FIELD_NAMES`.
    pub(super) fn parse(name: &str, comparison: Comparison, value: &str) -> Option<Result<Self, String>> {
        let property = match (name, value.to_lowercase().as_str()) {
            ("foreign", _) => parse_boolean(value).map(Self::Foreign),
            ("card_present", _) => parse_boolean(value).map(Self::CardPresent),
            ("has", "card") => Ok(Self::HasCard),
            ("has", "device") => Ok(Self::HasDevice),
            ("has", _) => Err(format!("has takes card or device, not \"{value}\"")),
            _ => return None,
        };
        Some(require_equality(name, comparison, value).and(property))
    }
}
