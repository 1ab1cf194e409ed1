//! The record of an attempt to contact a customer.

use serde::{Deserialize, Serialize};

use super::ids::UserName;
use super::named_enum;
use super::time::Time;

named_enum! { CallChannel as "snake_case" { Phone, Sms, Email, App, Branch } }

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub channel: CallChannel,
    #[serde(rename = "reached")]
    pub is_reached: bool,
    /// Whether the customer recognises the payment. `None` if they were not reached, or are unsure.
    #[serde(rename = "recognised")]
    pub is_recognised: Option<bool>,
    pub statement: Option<String>,
}

impl Call {
    /// Example: `by phone: reached, does not recognise the payment`.
    pub fn format_result(&self) -> String {
        let result = match (self.is_reached, self.is_recognised) {
            (false, _) => "not reached",
            (true, Some(true)) => "reached, recognises the payment",
            (true, Some(false)) => "reached, does not recognise the payment",
            (true, None) => "reached, unsure about the payment",
        };
        format!("by {}: {result}", self.channel)
    }

    pub fn format_description(&self) -> String {
        let statement = self.statement.as_ref().map(|statement| format!(" · \"{statement}\""));
        self.format_result() + &statement.unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RecordedCall {
    pub at: Time,
    pub author: UserName,
    #[serde(flatten)]
    pub call: Call,
}
