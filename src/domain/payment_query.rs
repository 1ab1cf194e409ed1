//! A typed query over the payments of one of a case's entities.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::event::ToolArguments;
use super::named_enum;

/// The subject of a query that names none.
pub const CUSTOMER_SUBJECT: &str = "customer";

named_enum! {
    /// The figure that a question asks for. It comes first in the answer, which has the others too.
    #[derive(JsonSchema)]
    Measure as "snake_case" { Count, Total, Largest, Smallest, Average, First, Last, List }
}

named_enum! {
    /// The built-in values by which payments can be grouped.
    GroupField as "snake_case" {
        Payee, Customer, Country, Currency, Device, Card, Status, Direction, Month, Day, Weekday, Hour,
    }
}

/// The field names are those of the tool's arguments in the audit log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PaymentQuery {
    /// `customer`, `payee`, `device`, `card` or the kind of an attribute entity. The case supplies the id.
    #[serde(rename = "of")]
    pub subject: String,
    /// In the syntax of `PaymentFilter`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub filter: String,
    /// A `GroupField` or the name of a payment attribute.
    #[serde(rename = "by", default, skip_serializing_if = "Option::is_none")]
    pub group_by: Option<String>,
    pub measure: Measure,
}

impl Default for PaymentQuery {
    fn default() -> Self {
        Self { subject: CUSTOMER_SUBJECT.to_owned(), filter: String::new(), group_by: None, measure: Measure::Count }
    }
}

impl PaymentQuery {
    /// Returns `None` if `arguments` are those of another tool.
    pub fn from_arguments(arguments: &ToolArguments) -> Option<Self> {
        serde_json::to_value(arguments).and_then(serde_json::from_value).ok()
    }

    pub fn to_arguments(&self) -> ToolArguments {
        serde_json::to_value(self).and_then(serde_json::from_value).unwrap_or_default()
    }
}
