//! The result of a tool call, and the formatting that several tools share.

use crate::domain::case::LeadTarget;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::CustomerId;
use crate::domain::money::{Amount, Money};
use crate::domain::records::Direction;
use crate::domain::text::{escape_control_chars, format_count, join};
use crate::domain::time::Time;
use crate::features::Neighbour;

/// Maximum records listed in a result. Counts still include every record.
pub const MAX_LISTED_RECORDS: usize = 4;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolOutput {
    pub text: String,
    /// Further lines of the result.
    pub detail_lines: Vec<String>,
    /// True if `text` says why the tool has no result.
    pub is_failure: bool,
    /// Set by a tool that names other customers. The model reads their handles instead of `text`.
    pub neighbours: Option<Vec<Neighbour>>,
    /// The record that the result opens as a lead.
    pub target: Option<LeadTarget>,
}

impl ToolOutput {
    pub fn from_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// Control characters are escaped, so that a record's text cannot add a line of its own.
    pub fn format_lines(&self) -> String {
        join([&self.text].into_iter().chain(&self.detail_lines).map(|line| escape_control_chars(line)), "\n")
    }

    /// Lists the first `neighbours` of `customer_id`. `total_count` includes those that were not examined.
    pub fn from_neighbours(
        (neighbours, total_count): (Vec<Neighbour>, usize),
        customer_id: &CustomerId,
        noun: &str,
    ) -> Self {
        let format_neighbour = |Neighbour { customer_id: id, relation, fraud_count, .. }: &Neighbour| {
            let fraud_text = format_fraud_count(*fraud_count as u32).map(|text| format!(", and has {text}"));
            Some(format!("{id} {relation} {customer_id}{}", fraud_text.unwrap_or_default()))
        };
        let listed_texts = neighbours.iter().take(MAX_LISTED_RECORDS).map(format_neighbour);
        let unexamined_count = total_count - neighbours.len();
        let unexamined_text = (unexamined_count > 0).then(|| format!("the outcomes of {unexamined_count} are unknown"));
        Self {
            text: join_parts(
                [Some(format_count(total_count, noun))].into_iter().chain(listed_texts).chain([unexamined_text]),
            ),
            target: neighbours.first().map(|neighbour| LeadTarget::Customer(neighbour.customer_id.clone())),
            neighbours: Some(neighbours),
            ..Self::default()
        }
    }
}

pub fn join_parts(parts: impl IntoIterator<Item = Option<String>>) -> String {
    join(parts.into_iter().flatten(), " · ")
}

/// Returns `None` if `fraud_count` is 0.
pub fn format_fraud_count(fraud_count: u32) -> Option<String> {
    (fraud_count > 0).then(|| format_count(fraud_count, "confirmed fraud"))
}

/// Formats the duration from `start_time` to the payment of `case`.
pub fn format_age(case: &CaseFile, start_time: Time) -> String {
    (case.as_of - start_time).format_long()
}

pub fn format_usual_amount(case: &CaseFile, amount: Amount) -> String {
    format!("usual {}", Money::new(amount, case.details.currency))
}

/// Formats the payment of `case`, omitting the payee name.
pub fn format_payment_line(case: &CaseFile) -> String {
    let details = &case.details;
    let is_inbound = details.direction == Some(Direction::In);
    let parts = [
        Some(case.to_money().map_or("an unknown amount".to_owned(), |money| money.to_string())),
        Some(if is_inbound { "received" } else { "paid" }.to_owned()),
        details.country.map(|country| format!("{} {country}", if is_inbound { "from" } else { "to" })),
        Some(format!("on {}", case.as_of.format_date())),
        details.card_present.map(|is_present| format!("with the card {}present", if is_present { "" } else { "not " })),
        details.status.map(|status| format!("({status})")),
    ];
    join(parts.into_iter().flatten(), " ")
}
