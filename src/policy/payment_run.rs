//! Recognises a payment that belongs to a run of transfers, such as a payroll.

use crate::domain::evidence::{Evidence, MIN_PAYMENT_RUN_PAYEES, NOVELTY_PERIOD};

/// The payees in an hour from which a run may include a new payee, such as a new employee.
const MIN_PAYEES_WITH_NEW_PAYEE: u32 = 10;
/// The payees in an hour from which a payer without history is making a run.
const MIN_PAYEES_WITHOUT_HISTORY: u32 = 20;
/// The most that a repeated transfer can be of the usual amount and open a run.
const MAX_OPENING_AMOUNT_RATIO: f64 = 2.0;

pub(super) fn is_payment_run(evidence: &Evidence) -> bool {
    let (Evidence { case, history, .. }, details) = (evidence, &evidence.case.details);
    if details.card_id.is_some() || details.card_present.is_some() || details.is_inbound() {
        return false;
    }
    let payee_count = history.last_hour_payee_count;
    if history.established_count == 0 {
        return payee_count >= MIN_PAYEES_WITHOUT_HISTORY;
    }
    let payee = history.payee.as_ref();
    let is_payee_known = payee.and_then(|payee| payee.first_at).is_some_and(|at| case.as_of - at > NOVELTY_PERIOD);
    let min_payee_count = if is_payee_known { MIN_PAYMENT_RUN_PAYEES } else { MIN_PAYEES_WITH_NEW_PAYEE };
    if payee_count >= min_payee_count {
        return history.last_hour_new_payee_count * 2 <= payee_count;
    }
    // The first payments of a run have too few before them, and show only as repeats.
    let amounts = case.amount.zip(evidence.get_usual_amount());
    details.get_counterparty_account().is_some()
        && payee.is_some_and(|payee| payee.similar_amount_count > 0)
        && amounts.is_some_and(|(amount, usual)| amount.to_f64() <= MAX_OPENING_AMOUNT_RATIO * usual.to_f64())
}
