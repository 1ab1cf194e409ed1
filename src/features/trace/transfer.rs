//! A payment as an edge between two parties.

use crate::domain::evidence::CaseFile;
use crate::domain::ids::{CustomerId, PayeeKey, PaymentId};
use crate::domain::money::Money;
use crate::domain::named_enum;
use crate::domain::records::PaymentStatus;
use crate::domain::time::Time;
use crate::domain::timeline::TimelineEntry;

named_enum! {
    /// `Out` follows money to where it went, and `In` to where it came from.
    FlowDirection as "snake_case" { In, Out }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Party {
    /// An account here or at another institution.
    Account(CustomerId),
    /// A payee that is not known to be an account, such as a merchant.
    Payee(PayeeKey),
    /// The payment names no other party.
    Unknown,
}

impl Party {
    fn from_counterparty(account: Option<&str>, payee: Option<PayeeKey>) -> Self {
        account.map(|id| Self::Account(id.into())).or(payee.map(Self::Payee)).unwrap_or(Self::Unknown)
    }

    /// The id, or the name of a payee that has none.
    pub fn get_id(&self) -> Option<&str> {
        match self {
            Self::Account(id) => Some(id.as_str()),
            Self::Payee(key) => Some(key.to_parts().1.unwrap_or(key.as_str())),
            Self::Unknown => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Transfer {
    /// The payment's id, or the alert's if it names no payment.
    pub id: PaymentId,
    pub from: Party,
    pub to: Party,
    pub at: Time,
    pub money: Money,
    pub status: Option<PaymentStatus>,
    pub is_card_payment: bool,
    pub is_fraud: bool,
}

fn order_parties(customer_id: &CustomerId, counterparty: Party, is_inbound: bool) -> (Party, Party) {
    let customer = Party::Account(customer_id.clone());
    if is_inbound { (counterparty, customer) } else { (customer, counterparty) }
}

impl Transfer {
    /// Returns `None` unless `entry` is a payment that moved money.
    pub(super) fn from_entry(entry: &TimelineEntry) -> Option<Self> {
        (!entry.is_label_only && !entry.is_void()).then(|| {
            let counterparty = Party::from_counterparty(entry.get_counterparty_account(), entry.payee.clone());
            let (from, to) = order_parties(&entry.customer_id, counterparty, entry.is_inbound);
            Self {
                id: entry.id.clone(),
                from,
                to,
                at: entry.at,
                money: entry.to_money(),
                status: entry.status,
                is_card_payment: entry.card_id.is_some(),
                is_fraud: entry.is_fraud(Time::FAR_FUTURE) == Some(true),
            }
        })
    }

    /// Returns `None` if `case` has no amount.
    pub fn from_case(case: &CaseFile, is_fraud: bool) -> Option<Self> {
        let details = &case.details;
        let counterparty = Party::from_counterparty(details.get_counterparty_account(), details.get_payee_key());
        let (from, to) = order_parties(&case.customer_id, counterparty, details.is_inbound());
        let txn_id = case.txn_id.clone().filter(|_| !case.has_customer_mismatch);
        Some(Self {
            id: txn_id.unwrap_or_else(|| case.alert_id.as_str().into()),
            from,
            to,
            at: case.as_of,
            money: case.to_money()?,
            status: details.status,
            is_card_payment: details.card_id.is_some(),
            is_fraud,
        })
    }

    pub fn is_void(&self) -> bool {
        self.status.is_some_and(PaymentStatus::is_void)
    }

    /// Returns the party that is nearer to the start of a trace in `direction`, and the further one.
    pub fn get_ends(&self, direction: FlowDirection) -> (&Party, &Party) {
        if direction == FlowDirection::Out { (&self.from, &self.to) } else { (&self.to, &self.from) }
    }
}
