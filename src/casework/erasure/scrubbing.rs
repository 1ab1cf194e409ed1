//! Computes what remains of a record or a revision after an erasure.

use serde_json::Value;

use crate::domain::attributes::Attributes;
use crate::domain::audit_format::ERASED_TEXT;
use crate::domain::case::Revision;
use crate::domain::identifier_matcher::IdentifierMatcher;
use crate::domain::ids::CustomerId;
use crate::domain::records::{Alert, Payment, PaymentDetails};

/// How much of one record or case is erased.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub customer_id: &'a CustomerId,
    pub matcher: &'a IdentifierMatcher,
    /// True if it is the customer's own, so that all its attributes and texts go, and not only those that match.
    pub is_own: bool,
}

impl Scope<'_> {
    pub fn is_selected(&self, value: &Value) -> bool {
        self.is_own || self.matcher.is_match_in_value(value)
    }

    pub fn scrub_attributes(&self, attributes: &mut Attributes) {
        let mut values = attributes.to_map();
        let count = values.len();
        values.retain(|_, value| !self.is_selected(value));
        if values.len() < count {
            *attributes = Attributes::from_map(&values);
        }
    }

    /// The payee of the customer's own payment is someone else, and stays.
    pub fn scrub_payee(&self, details: &mut PaymentDetails) {
        let is_to_customer = details.get_counterparty_account() == Some(self.customer_id.as_str());
        details.payee.take_if(|name| is_to_customer || self.matcher.is_match(name));
    }

    pub fn scrub_payment(&self, mut payment: Payment) -> Payment {
        self.scrub_payee(&mut payment.details);
        self.scrub_attributes(&mut payment.attributes);
        payment.first_attributes.iter_mut().for_each(|attributes| self.scrub_attributes(attributes));
        payment.first_attributes.take_if(|attributes| attributes.is_empty());
        payment
    }

    pub fn scrub_alert(&self, mut alert: Alert) -> Alert {
        self.scrub_payee(&mut alert.details);
        self.scrub_attributes(&mut alert.attributes);
        alert
    }

    /// Keeps the score, the points and the aggregates, which explain the decision.
    pub fn scrub_revision(&self, mut revision: Revision) -> Revision {
        let Revision { evidence, assessment, .. } = &mut revision;
        self.scrub_payee(&mut evidence.case.details);
        evidence.attributes.values_mut().filter(|value| self.is_selected(value)).for_each(|value| *value = Value::Null);
        if self.is_own {
            // A feature can be an attribute's value in another form.
            evidence.features = Default::default();
        }
        let signal_texts =
            assessment.signals.iter_mut().map(|signal| (self.is_own && signal.has_attribute_value, &mut signal.text));
        let other_texts = assessment
            .allow_blockers
            .iter_mut()
            .chain(&mut assessment.next_step)
            .chain(&mut evidence.adverse_records.issuer_report);
        for (is_personal, text) in signal_texts.chain(other_texts.map(|text| (false, text))) {
            if is_personal || self.matcher.is_match(text) {
                ERASED_TEXT.clone_into(text);
            }
        }
        revision
    }
}
