//! Listings, and the routes and links that identify them.

use std::collections::BTreeMap;

use crate::domain::entities::NamedEntity;
use crate::domain::ids::{AlertId, CardId, CustomerId, DeviceId, PayeeKey, PaymentId};
use crate::domain::named_enum;
use crate::domain::payment_query::PaymentQuery;
use crate::domain::time::Time;

named_enum! { Tab as "snake_case" { Case, Payments, Devices, Payee, Links, Similar, Notes, Ask, #[strum(serialize = "attrs")] Attributes, Group, Money } }

/// The navigation target of a listing row.
#[derive(Debug, Clone, PartialEq)]
pub enum Link {
    Alert(AlertId),
    Customer(CustomerId),
    CustomerAttributes(CustomerId),
    Payment(PaymentId, CustomerId),
    Payee(PayeeKey),
    Device(DeviceId),
    Card(CardId, CustomerId),
    Entity(NamedEntity),
    Leads(AlertId),
    /// The payments behind an answer on this alert.
    Query(AlertId, PaymentQuery),
    /// The money that this customer paid and received in this period.
    Trace(CustomerId, (Time, Time)),
    /// The history of this alert's group.
    History(AlertId),
}

impl Link {
    /// Returns `None` unless the target can be put on a list.
    pub fn to_named_entity(&self) -> Option<NamedEntity> {
        match self {
            Self::Customer(id) | Self::Trace(id, _) => Some(NamedEntity::from_customer(id)),
            Self::Payee(key) => Some(NamedEntity::from_payee(key)),
            Self::Device(id) => Some(NamedEntity::from_device(id)),
            Self::Card(id, customer_id) => Some(NamedEntity::from_card(id, customer_id)),
            Self::Entity(named_entity) => Some(named_entity.clone()),
            _ => None,
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Alert(id) | Self::Leads(id) | Self::Query(id, _) | Self::History(id) => id.as_str(),
            Self::Customer(id) | Self::CustomerAttributes(id) | Self::Trace(id, _) => id.as_str(),
            Self::Payment(id, _) => id.as_str(),
            Self::Payee(key) => key.to_parts().1.unwrap_or(key.as_str()),
            Self::Device(id) => id.as_str(),
            Self::Card(id, _) => id.as_str(),
            Self::Entity(named_entity) => &named_entity.value,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    Tab(AlertId, Tab),
    Link(Link),
    Search(String),
    /// The entries of the block, watch and allow lists.
    Lists,
}

/// A customer's payments over time, in one currency.
#[derive(Debug, Clone, PartialEq)]
pub struct Chart {
    pub payments: Vec<(Time, f64)>,
    pub alerted_payment: (Time, f64),
    pub baseline_amount: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub title: String,
    pub summary_lines: Vec<String>,
    pub chart: Option<Chart>,
    /// Column headings. A `>` prefix marks a right-aligned numeric column.
    pub headings: &'static [&'static str],
    pub rows: Vec<(Vec<String>, Option<Link>)>,
    /// Index of the alerted payment in `rows`.
    pub alerted_row_index: Option<usize>,
    /// A line for each listed payment that has attributes. It is shown while the cursor is on that payment.
    pub attribute_summaries: BTreeMap<PaymentId, String>,
}
