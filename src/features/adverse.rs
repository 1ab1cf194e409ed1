//! Finds the records that prevent an ALLOW recommendation. They add no points and are excluded from backtests.

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::decision::{Action, ActionKind};
use crate::domain::evidence::{AdverseRecords, Evidence};
use crate::domain::lists::ListKind;
use crate::domain::notice::{get_issuer_reason, is_issuer_report};
use crate::domain::time::Time;
use crate::domain::timeline::get_effective_label;
use crate::storage::RecordPresence;

impl FeatureReader<'_> {
    pub(super) fn find_adverse_records(&mut self, evidence: &Evidence) -> Result<AdverseRecords> {
        let case = &evidence.case;
        let RecordPresence { has_notices, has_actions, has_disputes, .. } = self.get_presence()?;
        let current_payment = self.build_payment_filter(case)?;
        let mut labels = self.db.labels().get_alert_labels(&case.alert_id)?;
        if case.txn_id.is_none() {
            let window = self.get_customer_window(&case.customer_id, case.as_of)?;
            labels.extend(
                window
                    .iter()
                    .filter(|entry| current_payment.matches(entry))
                    .flat_map(|entry| entry.labels.iter().copied()),
            );
        }
        let mut rules = Vec::from_iter(case.rule.clone());
        let mut notices = Vec::new();
        if let Some(payment_id) = &current_payment.payment_id {
            rules.extend(self.db.alerts().list_rules_on_payment(payment_id)?);
            notices = if has_notices { self.db.notices().list_notices(payment_id)? } else { notices };
        }
        let issuer_reason = rules.iter().find(|rule| is_issuer_report(rule)).map(|rule| get_issuer_reason(rule));
        let actions = if has_actions { self.db.actions().list_active_actions(case)? } else { Vec::new() };
        let is_action_active = |kind, is_case_customer: Option<bool>| {
            let matches_customer = |action: &&Action| {
                is_case_customer
                    .is_none_or(|expected| (action.action_request.customer_id == case.customer_id) == expected)
            };
            actions.iter().filter(matches_customer).any(|action| action.action_request.action == kind)
        };
        Ok(AdverseRecords {
            // The label delay applies only to backtests. Here a label is effective as soon as it is imported.
            is_known_fraud: get_effective_label(&labels, Time::FAR_FUTURE).is_some_and(|label| label.is_fraud),
            issuer_report: issuer_reason
                .or_else(|| notices.iter().find(|notice| notice.is_fraud_report).map(|notice| notice.text.clone())),
            is_account_restricted: is_action_active(ActionKind::RestrictAccount, Some(true)),
            is_counterparty_restricted: is_action_active(ActionKind::RestrictAccount, Some(false)),
            is_card_blocked: is_action_active(ActionKind::BlockCard, None),
            is_payee_blocked: is_action_active(ActionKind::BlockPayee, None),
            is_on_block_list: evidence.is_on_list(ListKind::Block),
            is_disputed: has_disputes && self.db.queue().is_disputed(&case.alert_id)?,
        })
    }
}
