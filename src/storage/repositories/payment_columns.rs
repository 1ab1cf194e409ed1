//! The columns that the `txn`, `alert` and `outcome` tables have in common.

use anyhow::Result;

use crate::domain::ids::CardId;
use crate::domain::money::Money;
use crate::domain::records::{PaymentDetails, ReportedOutcome};
use crate::domain::time::TimeDelta;
use crate::storage::sql::{Row, ToValue, ValueRef, params};

/// Reads an amount and its currency.
pub(super) fn read_money(row: &mut Row) -> Result<Option<Money>> {
    let (amount, currency) = (row.take::<Option<_>>()?, row.take()?);
    Ok(amount.map(|amount| Money::new(amount, currency)))
}

pub(super) fn read_details(row: &mut Row) -> Result<PaymentDetails> {
    Ok(PaymentDetails {
        currency: row.take()?,
        direction: row.take()?,
        status: row.take()?,
        payee: row.take()?,
        payee_id: row.take()?,
        country: row.take()?,
        device_id: row.take()?,
        card_id: row.take()?,
        card_present: row.take()?,
        transfer_override: None,
    })
}

/// Reads `card_masked` and `is_transfer`, which do not adjoin the other detail columns.
pub(super) fn read_detail_flags(details: &mut PaymentDetails, row: &mut Row) -> Result<()> {
    let is_masked = row.take()?;
    details.card_id = details.card_id.take().map(|card| CardId::new(card.as_str(), is_masked));
    details.transfer_override = row.take()?;
    Ok(())
}

pub(super) fn encode_detail_flags(details: &PaymentDetails) -> [ValueRef<'_>; 2] {
    let is_masked = details.card_id.as_ref().map_or(ValueRef::Null, |card| ValueRef::Int(card.is_masked().into()));
    [is_masked, details.transfer_override.to_value()]
}

pub(super) fn encode_details(details: &PaymentDetails) -> [ValueRef<'_>; 9] {
    *params![
        details.currency,
        details.direction,
        details.status,
        details.payee,
        details.payee_id,
        details.country,
        details.device_id,
        details.card_id,
        details.card_present
    ]
}

pub(super) fn read_reported_outcome(row: &mut Row) -> Result<Option<ReportedOutcome>> {
    let (is_fraud, outcome_at, delay): (Option<bool>, _, Option<i64>) = (row.take()?, row.take()?, row.take()?);
    Ok(is_fraud.map(|is_fraud| ReportedOutcome {
        is_fraud,
        outcome_at,
        label_delay: TimeDelta::seconds(delay.unwrap_or(0)),
    }))
}

pub(super) fn encode_reported_outcome(reported: Option<&ReportedOutcome>) -> [ValueRef<'_>; 3] {
    reported.map_or([ValueRef::Null; 3], |outcome| {
        [
            outcome.is_fraud.to_value(),
            outcome.outcome_at.to_value(),
            ValueRef::Int(outcome.label_delay.as_micros() / 1_000_000),
        ]
    })
}
