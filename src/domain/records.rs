//! The five kinds of imported record.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::attribute_values::format_attribute_summary;
use super::attributes::Attributes;
use super::ids::{AlertId, CardId, CustomerId, DeviceId, PayeeKey, PaymentId};
use super::money::{Amount, Country, Currency};
use super::named_enum;
pub use super::record_kind::RecordKind;
use super::time::{Time, TimeDelta};

pub const DEFAULT_LABEL_DELAY: TimeDelta = TimeDelta::days(7);
pub const MIN_ACCOUNT_NUMBER_DIGITS: usize = 8;

named_enum! { Direction as "snake_case" { Out, In } }
named_enum! { PaymentStatus as "snake_case" { Pending, Settled, Declined, Cancelled } }

/// The optional fields common to a payment and an alert.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PaymentDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<Currency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<PaymentStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payee: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payee_id: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country: Option<Country>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<DeviceId>,
    #[serde(flatten, with = "super::card_id::with_masked_flag")]
    pub card_id: Option<CardId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card_present: Option<bool>,
    /// Whether `payee_id` is an account of the same kind as `customer_id`. It is set only where the source
    /// contradicts `is_transfer_by_default`, or where `--payees` states it.
    #[serde(rename = "transfer", skip_serializing_if = "Option::is_none")]
    pub transfer_override: Option<bool>,
}

/// Whether a payee id that equals a customer id is that customer, if the source does not say. Merchants and customers
/// are often numbered independently, so a short number is not.
pub fn is_transfer_by_default(payee_id: &str, has_card: bool) -> bool {
    !has_card && (payee_id.len() >= MIN_ACCOUNT_NUMBER_DIGITS || !payee_id.bytes().all(|byte| byte.is_ascii_digit()))
}

impl PaymentStatus {
    pub fn is_void(self) -> bool {
        matches!(self, Self::Declined | Self::Cancelled)
    }
}

impl PaymentDetails {
    pub fn is_inbound(&self) -> bool {
        self.direction == Some(Direction::In)
    }

    /// True if no money moved: the payment was declined or cancelled.
    pub fn is_void(&self) -> bool {
        self.status.is_some_and(PaymentStatus::is_void)
    }

    /// Returns the payee id if it may be a customer's id.
    pub fn get_counterparty_account(&self) -> Option<&str> {
        let is_transfer =
            |id: &&str| self.transfer_override.unwrap_or(is_transfer_by_default(id, self.card_id.is_some()));
        self.payee_id.as_deref().filter(is_transfer)
    }

    pub fn get_payee_key(&self) -> Option<PayeeKey> {
        PayeeKey::from_id_or_name(self.payee_id.as_deref(), self.payee.as_deref())
    }

    pub fn get_payee_display_name(&self) -> Option<&str> {
        self.payee.as_deref().or(self.payee_id.as_deref())
    }
}

/// An imported fraud or genuine label for a payment.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ReportedOutcome {
    pub is_fraud: bool,
    pub outcome_at: Option<Time>,
    /// The delay after the payment at which the label counts as known, if `outcome_at` is `None`.
    #[serde(rename = "delay")]
    pub label_delay: TimeDelta,
}

/// The source's event times of a record's values.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RecordVersion {
    /// The time of the newest event. `None` if the source has no event times.
    pub updated_at: Option<Time>,
    /// A JSON object with the event time, in microseconds, of each value that only an older event supplied.
    pub value_times: Option<Box<str>>,
    /// True for a row that stands in for a fuller one: it sets the status, and otherwise only missing values. Not stored.
    pub is_provisional: bool,
    /// True if the row's time is that of one of the payment's events, of which the earliest counts. Not stored.
    pub has_event_time: bool,
}

impl RecordVersion {
    pub fn new(updated_at: Option<Time>) -> Self {
        Self { updated_at, ..Self::default() }
    }

    /// Any other row replaces the values of a provisional one, even if it is older.
    pub fn new_provisional(updated_at: Option<Time>) -> Self {
        let fields =
            ["amount", "at", "card_id", "country", "currency", "customer_id", "direction", "payee", "payee_id"];
        let entries = fields.map(|field| format!("\"{field}\":{}", Time::MIN.as_micros()));
        let value_times = updated_at.map(|_| format!("{{{}}}", entries.join(",")).into());
        Self { updated_at, value_times, is_provisional: true, has_event_time: false }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub txn_id: PaymentId,
    pub customer_id: CustomerId,
    pub at: Time,
    pub amount: Amount,
    #[serde(flatten)]
    pub details: PaymentDetails,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<ReportedOutcome>,
    pub attributes: Attributes,
    /// The attributes as they first arrived, if an update has changed them since.
    pub first_attributes: Option<Attributes>,
    #[serde(skip)]
    pub version: RecordVersion,
}

impl Payment {
    pub fn new(txn_id: PaymentId, customer_id: CustomerId, at: Time, amount: Amount, details: PaymentDetails) -> Self {
        let (outcome, attributes, first_attributes, version) = Default::default();
        Self { txn_id, customer_id, at, amount, details, outcome, attributes, first_attributes, version }
    }

    /// True if `customer_id` made this payment, or is the counterparty of this transfer.
    pub fn involves_customer(&self, customer_id: &CustomerId) -> bool {
        self.customer_id == *customer_id || self.details.get_counterparty_account() == Some(customer_id.as_str())
    }

    /// Returns this payment from the side of `customer_id`, or `None` if that customer is not involved.
    pub fn to_customer_leg(&self, customer_id: &CustomerId) -> Option<Self> {
        if self.customer_id == *customer_id {
            return Some(self.clone());
        }
        // The device, card and country belong to the customer who made the recorded leg.
        let details = PaymentDetails {
            currency: self.details.currency,
            direction: Some(if self.details.is_inbound() { Direction::Out } else { Direction::In }),
            status: self.details.status,
            payee_id: Some(self.customer_id.as_str().into()),
            transfer_override: Some(true),
            ..PaymentDetails::default()
        };
        self.involves_customer(customer_id).then(|| Self { customer_id: customer_id.clone(), details, ..self.clone() })
    }

    /// The attributes for a backtest or a fit, since a later update often carries the outcome.
    pub fn get_first_attributes(&self) -> &Attributes {
        self.first_attributes.as_ref().unwrap_or(&self.attributes)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub alert_id: AlertId,
    pub customer_id: CustomerId,
    pub rule: Option<String>,
    pub raised_at: Option<Time>,
    pub txn_id: Option<PaymentId>,
    pub at: Option<Time>,
    pub amount: Option<Amount>,
    pub details: PaymentDetails,
    pub attributes: Attributes,
    #[serde(skip)]
    pub version: RecordVersion,
}

impl Alert {
    pub fn from_ids(alert_id: AlertId, customer_id: CustomerId) -> Self {
        let (details, attributes, version) = Default::default();
        Self {
            alert_id,
            customer_id,
            rule: None,
            raised_at: None,
            txn_id: None,
            at: None,
            amount: None,
            details,
            attributes,
            version,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Customer {
    pub customer_id: CustomerId,
    pub name: Option<String>,
    pub home_country: Option<Country>,
    pub avg_txn_amount: Option<Amount>,
    pub currency: Option<Currency>,
    pub opened_at: Option<Time>,
    pub contact_changed_at: Option<Time>,
    pub attributes: Attributes,
    #[serde(skip)]
    pub version: RecordVersion,
}

impl Customer {
    pub fn without_personal_data(&self) -> Self {
        Self { name: None, attributes: Attributes::default(), ..self.clone() }
    }

    /// For display only, since it includes the name and the attributes.
    pub fn format_description(&self, time_zone: &jiff::tz::TimeZone) -> String {
        let parts = [
            self.name.clone(),
            self.home_country.map(|country| format!("home {country}")),
            self.opened_at.map(|opened_at| format!("since {}", opened_at.format(time_zone, "%Y-%m-%d"))),
            format_attribute_summary(&self.attributes.list_entries()),
        ];
        super::text::join(parts.into_iter().flatten(), " · ")
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct DeviceLink {
    pub device_id: DeviceId,
    pub customer_id: CustomerId,
    pub first_seen: Option<Time>,
}

/// The record that an outcome refers to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutcomeSubject {
    #[serde(rename = "Txn")]
    Payment(PaymentId),
    Alert(AlertId),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub subject: OutcomeSubject,
    pub reported: ReportedOutcome,
}

/// A stored value that an import replaced with another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub field: String,
    #[serde(rename = "was")]
    pub old_value: String,
    #[serde(rename = "now")]
    pub new_value: String,
}
