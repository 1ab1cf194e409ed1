//! Explains a stored score, with the database's distribution of amounts.

use std::cell::RefCell;

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::case::Revision;
use crate::domain::money::{Amount, Money};
use crate::policy::Explanation;
use crate::storage::AmountDistributions;

impl FeatureReader<'_> {
    /// The reader's rules must be those that scored `revision`.
    pub fn explain_score(&self, Revision { evidence, assessment, .. }: &Revision) -> Result<Explanation> {
        let (case, distributions) = (&evidence.case, RefCell::new(AmountDistributions::new(self.db)));
        let compute_percentile = |amount| {
            let money = Money::new(amount, case.details.currency);
            distributions.borrow_mut().compute_percentile(money, case.details.is_inbound(), case.as_of)
        };
        // The first call loads and caches the distribution, so later calls cannot fail.
        compute_percentile(Amount::default())?;
        Ok(self.rules.explain(evidence, assessment, &|amount| compute_percentile(amount).ok().flatten()))
    }
}
