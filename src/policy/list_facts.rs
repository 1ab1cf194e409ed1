//! The facts about the block, watch and allow lists.

use super::fact_extraction::FactExtractor;
use super::facts::{Fact, Facts, Value};
use crate::domain::evidence::AdverseRecords;
use crate::domain::lists::ListKind;

/// If one of these is positive, the case has a known fraud, which an allow list must not hide.
const FRAUD_FACTS: [Fact; 6] = [
    Fact::CustomerFrauds,
    Fact::CardFrauds,
    Fact::DeviceFrauds,
    Fact::LinkedFrauds,
    Fact::PayeeFraudStreak,
    Fact::PayeeMulePayments,
];

impl FactExtractor<'_> {
    /// Must run after the extraction of `FRAUD_FACTS`.
    pub(super) fn extract_list_facts(&mut self) {
        let evidence = self.evidence;
        let is_allow_list_void = |facts: &Facts| {
            evidence.is_on_list(ListKind::Block)
                || evidence.adverse_records != AdverseRecords::default()
                || evidence.post_alert_activity.fraud_count > 0
                || FRAUD_FACTS.iter().any(|fact| facts.get_number(*fact) > Some(0.0))
        };
        for (list, is_listed_fact, kind_fact) in [
            (ListKind::Block, Fact::OnBlockList, Fact::BlockListKind),
            (ListKind::Watch, Fact::OnWatchList, Fact::WatchListKind),
            (ListKind::Allow, Fact::OnAllowList, Fact::AllowListKind),
        ] {
            let is_listed = evidence.is_on_list(list) && !(list == ListKind::Allow && is_allow_list_void(&self.facts));
            self.facts.set(is_listed_fact, Value::Boolean(is_listed));
            if let Some(list_match) = evidence.lists.iter().find(|list_match| is_listed && list_match.list == list) {
                self.facts.set(kind_fact, Value::Text(list_match.kind.as_str().into()));
            }
        }
    }
}
