//! The next step for a REVIEW case that shows no pattern.

use crate::domain::evidence::{AdverseRecords, Evidence};

/// `has_allow_blockers` is true if the score alone would be ALLOW.
pub(super) fn select_review_step(evidence: &Evidence, has_allow_blockers: bool) -> &'static str {
    let (details, adverse_records) = (&evidence.case.details, &evidence.adverse_records);
    let is_reported =
        adverse_records.is_known_fraud || adverse_records.issuer_report.is_some() || adverse_records.is_disputed;
    match () {
        () if is_reported => "It is reported as fraud: check the customer's other recent payments, then decide.",
        () if *adverse_records != AdverseRecords::default() => {
            "Find out why the block or restriction was made, and whether this payment is part of the same fraud."
        }
        () if evidence.case.has_customer_mismatch => "Find the payment that the alert means, and correct the alert.",
        () if evidence.case.amount.is_none() => "Find the payment behind the alert among the customer's payments.",
        () if evidence.post_alert_activity.flagged_payment.is_some() => "Look at the later payment first.",
        () if details.is_inbound() => "Check where the money came from, and where it went next.",
        () if has_allow_blockers => "The records are too few to judge by: check who the customer and the payee are.",
        () if details.card_id.is_some() || details.card_present.is_some() => {
            "Compare it with the customer's payments, and ask whether they made this purchase."
        }
        () => "Check the payee's history, and ask the customer whether they made this payment, and why.",
    }
}
