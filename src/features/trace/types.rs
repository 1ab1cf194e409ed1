//! The result of a trace.

use std::collections::BTreeMap;

use super::transfer::{FlowDirection, Party, Transfer};
use crate::domain::entities::NamedEntity;
use crate::domain::money::{Amount, Money};
use crate::domain::time::{Time, TimeDelta};

/// The traced payments from one party to another in one currency.
#[derive(Debug, Clone, PartialEq)]
pub struct Flow {
    pub direction: FlowDirection,
    pub hop: u32,
    /// Oldest first, and never empty.
    pub transfers: Vec<Transfer>,
    /// The part of the payments that is attributed to the money at the start of the trace.
    pub traced: Money,
}

impl Flow {
    pub fn get_first(&self) -> &Transfer {
        &self.transfers[0]
    }

    pub fn get_period(&self) -> (Time, Time) {
        (self.get_first().at, self.transfers[self.transfers.len() - 1].at)
    }

    /// Returns the party that is nearer to the start of the trace, and the further one.
    pub fn get_ends(&self) -> (&Party, &Party) {
        self.get_first().get_ends(self.direction)
    }

    pub fn sum_amounts(&self) -> Money {
        let units =
            self.transfers.iter().fold(0_i64, |sum, transfer| sum.saturating_add(transfer.money.amount.units()));
        Money::new(Amount::from_units(units), self.traced.currency)
    }
}

/// Why the payments of a customer's account were not followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum StopReason {
    #[strum(to_string = "too busy")]
    Busy,
    #[strum(to_string = "at the hop limit")]
    HopLimit,
    #[strum(to_string = "past the limit on accounts")]
    AccountLimit,
    #[strum(to_string = "too small a share")]
    SmallShare,
}

/// What is known about a party.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Account {
    pub name: Option<String>,
    /// True if the database has the account's profile or its own payments.
    pub is_customer: bool,
    pub is_restricted: bool,
    pub stop_reasons: BTreeMap<FlowDirection, StopReason>,
    /// The share of the traced money that left again, and the time until most of that had.
    pub pass_through: Option<(f64, TimeDelta)>,
    /// The parties that paid it within three days of the traced money.
    pub payer_count: usize,
    /// Known frauds among its own payments that the trace read.
    pub fraud_count: usize,
    /// Its devices and profile entities that another party of the trace has too.
    pub shared_entities: Vec<NamedEntity>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HoldingKind {
    /// In a payment that has not settled.
    Pending,
    InAccount,
    /// Transferred to a party that is not a customer.
    Outside,
    CardPayment,
    /// In an account that was not followed, or in payments that are too small to list.
    NotFollowed,
}

/// Traced money and where it is now.
#[derive(Debug, Clone, PartialEq)]
pub struct Holding {
    pub kind: HoldingKind,
    pub party: Party,
    pub money: Money,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    /// By direction, hop and time.
    pub flows: Vec<Flow>,
    pub accounts: BTreeMap<Party, Account>,
    /// By kind, and then by descending amount.
    pub holdings: Vec<Holding>,
    /// What the limits have left out, as sentences.
    pub cuts: Vec<String>,
}

impl Trace {
    /// Example: `ACC9001 Kyle Marsh`.
    pub fn format_party(&self, party: &Party) -> String {
        let name = self.accounts.get(party).and_then(|account| account.name.as_deref());
        match (party, party.get_id(), name) {
            (Party::Account(_), Some(id), Some(name)) if name != id => format!("{id} {name}"),
            (_, id, name) => name.or(id).unwrap_or("an unnamed party").to_owned(),
        }
    }
}
