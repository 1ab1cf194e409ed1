//! Look-ups restricted to the payments of the case's customer.

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::evidence::CaseFile;
use crate::domain::records::Payment;

impl FeatureReader<'_> {
    /// Finds the customer's payment with `id`. Also tries upper case, since analysts may type ids in lower case.
    pub fn find_customer_payment(&self, case: &CaseFile, id: &str) -> Result<Option<Payment>> {
        for candidate_id in [id, &id.to_uppercase()] {
            let payment = self.db.payments().get_payment(&candidate_id.into())?;
            if let Some(payment) = payment.and_then(|payment| payment.to_customer_leg(&case.customer_id)) {
                return Ok(Some(payment));
            }
        }
        Ok(None)
    }
}
