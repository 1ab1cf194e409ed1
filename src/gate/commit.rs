//! The entry point of the gate. It commits a confirmed request in one transaction.

use anyhow::{Result, ensure};

use super::confirmation::Confirmed;
use super::proposal::{DecisionProposal, GateRequest};
use super::receipt::Receipt;
use super::transaction::DecisionTransaction;
use super::validation::StaleRevisionError;
use crate::audit::{self};
use crate::casework::ListWriter;
use crate::domain::card::Tokeniser;
use crate::domain::lists::ListChange;
use crate::domain::time::TimeDelta;
use crate::outbox::{mark_done_manually, run_action_transaction};
use crate::pipeline::rescore_cases;
use crate::storage::{AuditQuery, Setting, Storage};

const MAX_CLOCK_SKEW: TimeDelta = TimeDelta::minutes(1);

pub struct Gate<'a> {
    pub storage: &'a Storage,
    pub tokeniser: &'a Tokeniser,
    /// True if a connector is configured.
    pub has_connector: bool,
}

impl Gate<'_> {
    pub fn commit(&self, confirmed: Confirmed) -> Result<Receipt> {
        match confirmed.request() {
            GateRequest::Decide(proposal) => self.commit_decision(proposal),
            GateRequest::Send(actions) => self.run_in_transaction(|transaction| transaction.resend_actions(actions)),
            GateRequest::ChangeLists { changes, is_import } => self.commit_list_changes(changes, *is_import),
            GateRequest::MarkDoneManually { action, reference } => {
                let action = mark_done_manually(self.storage, self.tokeniser, &action.id, reference)?;
                Ok(Receipt::new(vec![action.alert_id.clone()], format!("{}.", action.format_status_line())))
            }
        }
    }

    /// Commits a decline without a verdict. It needs no confirmation, since it closes no alert and creates no action.
    pub fn decline_and_keep_open(&self, proposal: &DecisionProposal) -> Result<Receipt> {
        ensure!(
            !proposal.has_effect() && proposal.list_distinct_action_requests().is_empty(),
            "a decision with a verdict or actions needs a confirmation"
        );
        self.commit_decision(proposal)
    }

    #[allow(clippy::disallowed_methods, reason = "the analyst has confirmed these changes")]
    fn commit_list_changes(&self, changes: &[ListChange], is_import: bool) -> Result<Receipt> {
        self.run_in_transaction(|DecisionTransaction { tx, current_user, .. }| {
            for change in changes.iter().filter(|_| is_import) {
                let is_unchanged = tx.lists_mut().delete_proposal(change.get_entry())?;
                ensure!(is_unchanged, "the imported entries have changed; look at them again");
            }
            let message =
                ListWriter { tx, tokeniser: self.tokeniser, current_user }.apply_confirmed_changes(changes)?;
            Ok(Receipt::new(Vec::new(), message))
        })
    }

    fn commit_decision(&self, proposal: &DecisionProposal) -> Result<Receipt> {
        let scrub_text =
            |text: &Option<String>| text.as_deref().map(|text| self.tokeniser.scrub_text(text).into_owned());
        let proposal = DecisionProposal {
            reason: scrub_text(&proposal.reason),
            note: scrub_text(&proposal.note),
            ..proposal.clone()
        };
        let result = self.run_in_transaction(|transaction| transaction.apply_proposal(&proposal));
        if result.as_ref().is_err_and(|error| error.is::<StaleRevisionError>()) {
            // Any member may have a change that was too small for the background scorer to record.
            rescore_cases(
                self.storage,
                &Vec::from_iter(proposal.members.iter().map(|member| member.alert_id.clone())),
            )?;
        }
        tracing::info!(alert_count = proposal.members.len(), is_committed = result.is_ok(), "decision submitted");
        result
    }

    fn run_in_transaction(&self, operation: impl FnOnce(&DecisionTransaction) -> Result<Receipt>) -> Result<Receipt> {
        let current_user = self.storage.get_current_user()?;
        run_action_transaction(self.storage, |tx| {
            let now = tx.now();
            let last_event =
                audit::list_events(tx, &AuditQuery { is_newest_first: true, ..AuditQuery::default() }, 1)?.pop();
            tx.settings_mut().record_key_fingerprint(self.tokeniser)?;
            let mut receipt = operation(&DecisionTransaction {
                tx,
                current_user,
                now,
                can_send: self.has_connector && tx.settings().get_setting(Setting::Demo)?.is_none(),
            })?;
            if let Some(event) = last_event.filter(|event| event.at > now + MAX_CLOCK_SKEW) {
                receipt.message += &format!(
                    " The clock is {} behind the audit's last event; check it.",
                    (event.at - now).format_long()
                );
            }
            Ok(receipt)
        })
    }
}
