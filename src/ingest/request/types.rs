//! A request to store records, and its result.

use bytes::Bytes;

use crate::domain::ids::PaymentId;
use crate::domain::records::RecordKind;
use crate::ingest::inference::fields::Field;
use crate::storage::PaymentKey;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RequestKind {
    /// One JSON object or an array of them, in the product's field names.
    Records(RecordKind),
    StripeEvent,
}

pub struct Request {
    pub kind: RequestKind,
    pub body: Bytes,
}

/// A request whose records are all committed.
#[derive(Debug, Default)]
pub struct LoadedRequest {
    pub is_array: bool,
    /// The id field and the id of each record, in the request's order.
    pub ids: Vec<(Field, String)>,
    /// The stored state of each payment, and whether this request changed it.
    pub payments: Vec<(PaymentKey, bool)>,
}

impl LoadedRequest {
    pub fn iter_payment_ids(&self) -> impl Iterator<Item = &PaymentId> {
        self.payments.iter().map(|((.., id), _)| id)
    }
}

/// Why none of a request's records was stored. No message quotes a card number.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    TooLarge(String),
    /// `is_conflict` is true if the record is valid and contradicts a stored one.
    #[error("{message}")]
    Rejected { index: usize, field: Option<String>, message: String, is_conflict: bool },
    /// The database failed. If `is_transient`, a retry may succeed.
    #[error("{message}")]
    Storage { message: String, is_transient: bool },
}

impl RequestError {
    /// The parsers' reasons begin with the name of the field, if they concern one.
    pub(super) fn from_reason(index: usize, reason: String) -> Self {
        let field = reason.split(' ').next().filter(|word| word.parse::<Field>().is_ok()).map(str::to_owned);
        let message = reason.replace("pass --date-order", "write it as in 2026-01-31T09:30:00Z");
        Self::Rejected { index, field, message, is_conflict: false }
    }
}

impl From<anyhow::Error> for RequestError {
    fn from(error: anyhow::Error) -> Self {
        Self::Storage { message: format!("{error:#}"), is_transient: crate::storage::is_transient_error(&error) }
    }
}
