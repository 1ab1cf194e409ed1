//! Timeline entries. A payment has one entry on the timeline of each entity involved.

use std::ops::Deref;

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::entity_values::PHONE_KIND;
use super::ids::{CardId, CustomerId, DeviceId, PayeeKey, PaymentId};
use super::money::{Amount, Country, Currency, Money};
use super::named_enum;
use super::records::{Direction, PaymentDetails, PaymentStatus, ReportedOutcome, is_transfer_by_default};
use super::time::Time;

named_enum! {
    /// The source of a label, in ascending order of precedence.
    LabelSource as "snake_case" {
        /// An analyst's decision.
        Decision,
        /// `is_fraud` on the transaction, without a date.
        Column,
        /// An outcome record without a date.
        Undated,
        /// An imported outcome with its `outcome_at`.
        Dated,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub is_fraud: bool,
    pub known_at: Time,
    pub source: LabelSource,
}

impl Label {
    pub fn from_reported_outcome(reported: ReportedOutcome, paid_at: Time, undated_source: LabelSource) -> Self {
        let (known_at, source) = reported
            .outcome_at
            .map_or((paid_at + reported.label_delay, undated_source), |outcome_at| (outcome_at, LabelSource::Dated));
        Self { is_fraud: reported.is_fraud, known_at, source }
    }

    pub fn as_str(self) -> &'static str {
        if self.is_fraud { "fraud" } else { "genuine" }
    }
}

pub type Labels = SmallVec<[Label; 1]>;

/// Returns the label in effect at `as_of`: the highest `LabelSource`, then the latest `known_at`.
pub fn get_effective_label(labels: &[Label], as_of: Time) -> Option<Label> {
    let known_labels = labels.iter().filter(|label| label.known_at <= as_of);
    known_labels.max_by_key(|label| (label.source, label.known_at, label.is_fraud)).copied()
}

/// Returns the latest label that does not come from a decision.
pub fn get_imported_label(labels: &[Label]) -> Option<Label> {
    get_effective_label(labels, Time::FAR_FUTURE).filter(|label| label.source != LabelSource::Decision)
}

/// The core fields of a timeline entry. Payee, device and card features need only these.
#[derive(Debug, Clone, PartialEq)]
pub struct PaymentSummary {
    pub at: Time,
    /// The payment id, or the alert id if `is_label_only`.
    pub id: PaymentId,
    /// True if the entry is not a payment, and only attaches an alert and its outcome to an entity that no stored
    /// payment links to the alert.
    pub is_label_only: bool,
    /// True for the other leg of a transfer that is recorded for the counterparty.
    pub is_derived: bool,
    pub customer_id: CustomerId,
    pub amount: Amount,
    pub currency: Option<Currency>,
    pub is_inbound: bool,
    pub status: Option<PaymentStatus>,
    pub labels: Labels,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TimelineEntry {
    pub summary: PaymentSummary,
    pub card_present: Option<bool>,
    pub country: Option<Country>,
    pub payee: Option<PayeeKey>,
    pub device_id: Option<DeviceId>,
    pub card_id: Option<CardId>,
    pub transfer_override: Option<bool>,
}

impl Deref for TimelineEntry {
    type Target = PaymentSummary;

    fn deref(&self) -> &PaymentSummary {
        &self.summary
    }
}

impl AsRef<PaymentSummary> for PaymentSummary {
    fn as_ref(&self) -> &PaymentSummary {
        self
    }
}

impl AsRef<PaymentSummary> for TimelineEntry {
    fn as_ref(&self) -> &PaymentSummary {
        &self.summary
    }
}

impl TimelineEntry {
    pub fn new(
        id: PaymentId,
        customer_id: CustomerId,
        at: Time,
        amount: Amount,
        details: &PaymentDetails,
        labels: Labels,
    ) -> Self {
        let (currency, is_inbound, status) =
            (details.currency, details.direction == Some(Direction::In), details.status);
        Self {
            summary: PaymentSummary {
                at,
                id,
                is_label_only: false,
                is_derived: false,
                customer_id,
                amount,
                currency,
                is_inbound,
                status,
                labels,
            },
            card_present: details.card_present,
            country: details.country,
            payee: details.get_payee_key(),
            device_id: details.device_id.clone(),
            card_id: details.card_id.clone(),
            transfer_override: details.transfer_override,
        }
    }

    /// Returns the payee id if this is a transfer to or from another account.
    pub fn get_counterparty_account(&self) -> Option<&str> {
        let payee_id = self.payee.as_ref()?.as_payee_id().filter(|id| *id != self.customer_id.as_str())?;
        let is_transfer = self.transfer_override.unwrap_or(is_transfer_by_default(payee_id, self.card_id.is_some()));
        (is_transfer && !self.is_label_only).then_some(payee_id)
    }

    /// Returns this transfer as its counterparty's entry, or `None` if it is not a transfer between two accounts.
    pub fn derive_other_leg(&self) -> Option<Self> {
        self.get_counterparty_account().map(|payee_id| Self {
            summary: PaymentSummary {
                customer_id: payee_id.into(),
                is_derived: true,
                is_inbound: !self.is_inbound,
                ..self.summary.clone()
            },
            payee: Some(self.customer_id.as_str().into()),
            transfer_override: Some(true),
            // These belong to the customer who made the recorded leg.
            card_present: None,
            country: None,
            device_id: None,
            card_id: None,
        })
    }

    pub fn iter_entities(&self) -> impl Iterator<Item = Entity> {
        Entity::iter_from_ids(&self.customer_id, self.payee.as_ref(), self.device_id.as_ref(), self.card_id.as_ref())
    }
}

impl PaymentSummary {
    pub fn to_money(&self) -> Money {
        Money::new(self.amount, self.currency)
    }

    /// True for an outbound payment, including a declined one.
    pub fn is_outbound(&self) -> bool {
        !self.is_label_only && !self.is_inbound
    }

    /// True for a payment whose direction matches `is_inbound`. False for a label-only entry.
    pub fn has_direction(&self, is_inbound: bool) -> bool {
        !self.is_label_only && self.is_inbound == is_inbound
    }

    pub fn is_declined(&self) -> bool {
        self.status == Some(PaymentStatus::Declined)
    }

    /// True if no money moved: the payment was declined or cancelled.
    pub fn is_void(&self) -> bool {
        self.status.is_some_and(PaymentStatus::is_void)
    }

    pub fn is_fraud(&self, as_of: Time) -> Option<bool> {
        get_effective_label(&self.labels, as_of).map(|label| label.is_fraud)
    }
}

/// The key of a timeline: a one-letter kind prefix followed by the id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entity(CompactString);

impl Entity {
    fn new(kind: char, id: &str) -> Self {
        let mut key = CompactString::with_capacity(id.len() + 1);
        key.push(kind);
        key.push_str(id);
        Self(key)
    }

    pub fn from_customer(id: &CustomerId) -> Self {
        Self::new('c', id.as_str())
    }

    pub fn from_payee(key: &PayeeKey) -> Self {
        Self::new('p', key.as_str())
    }

    pub fn is_payee(&self) -> bool {
        self.0.starts_with('p')
    }

    pub fn to_customer_id(&self) -> Option<CustomerId> {
        self.0.strip_prefix('c').map(CustomerId::from)
    }

    /// If this is a customer, returns the payee with the same id.
    pub fn to_customer_as_payee(&self) -> Option<Self> {
        self.0.strip_prefix('c').map(|id| Self::new('p', id))
    }

    /// If this is a payee with an id, returns the customer with the same id.
    pub fn to_payee_as_customer(&self) -> Option<Self> {
        PayeeKey::from(self.0.strip_prefix('p')?).as_payee_id().map(|id| Self::new('c', id))
    }

    pub fn from_device(id: &DeviceId) -> Self {
        Self::new('d', id.as_str())
    }

    /// A masked number is unique only per customer, so its key includes `customer_id`.
    pub fn from_card(id: &CardId, customer_id: &CustomerId) -> Self {
        if id.is_masked() { Self(format_compact!("m{id}\u{1f}{customer_id}")) } else { Self::new('k', id.as_str()) }
    }

    /// `value` must be normalised for `kind`.
    pub fn from_attribute(kind: &str, value: &str) -> Self {
        Self(format_compact!("e{kind}\u{1f}{value}"))
    }

    /// Describes the entity from its key alone, so an attribute's value is the normalised one.
    pub fn format_description(&self) -> String {
        let (prefix, key) = self.0.split_at_checked(1).unwrap_or_default();
        match (prefix, key.split_once('\u{1f}')) {
            // The key has no calling code and no leading zero.
            ("e", Some((PHONE_KIND, digits))) => format!("phone ending {digits}"),
            ("e", Some((kind, value))) => format!("{kind} {value}"),
            ("k" | "m", parts) => {
                format!("card {}", CardId::from(parts.map_or(key, |(card, _)| card)).format_display_name())
            }
            ("p", _) => format!("payee {}", PayeeKey::from(key).to_parts().1.unwrap_or(key)),
            ("d", _) => format!("device {key}"),
            _ => format!("customer {key}"),
        }
    }

    pub fn to_payee_key(&self) -> Option<PayeeKey> {
        self.0.strip_prefix('p').map(PayeeKey::from)
    }

    pub fn is_attribute(&self) -> bool {
        self.0.starts_with('e')
    }

    pub fn is_card_ending_in(&self, last_four: &str) -> bool {
        self.0.starts_with(['k', 'm']) && self.0.split('\u{1f}').next().is_some_and(|card| card.ends_with(last_four))
    }

    pub fn iter_from_ids(
        customer: &CustomerId,
        payee: Option<&PayeeKey>,
        device: Option<&DeviceId>,
        card: Option<&CardId>,
    ) -> impl Iterator<Item = Self> + use<> {
        let card = card.map(|card| Self::from_card(card, customer));
        [Some(Self::from_customer(customer)), payee.map(Self::from_payee), device.map(Self::from_device), card]
            .into_iter()
            .flatten()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The inverse of `Entity::as_str`.
impl From<&str> for Entity {
    fn from(key: &str) -> Self {
        Self(key.into())
    }
}
