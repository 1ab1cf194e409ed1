//! Notes, calls, snoozes, assignments, claims and manually raised alerts. None of these closes an alert or issues an action.

use anyhow::{Result, ensure};

use super::investigations::{InvestigationCommand, run_investigation_command};
use super::lists::ListWriter;
use super::user_text::{sanitise_text, validate_text};
use crate::audit;
use crate::domain::call::Call;
use crate::domain::card::{Tokeniser, truncate_partial_card_numbers};
use crate::domain::case::{Claim, Status};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::{AlertId, CustomerId, PaymentId, UserName};
use crate::domain::lists::ListChange;
use crate::domain::records::Alert;
use crate::domain::time::{Time, TimeDelta};
use crate::ingest::raise_alerts;
use crate::storage::{Storage, WorkflowState, WriteTransaction};

#[derive(Debug, Clone, PartialEq)]
pub enum CaseCommand {
    Note(String),
    /// Saves a draft note.
    Draft(String),
    /// Snoozes the alert until the given time. `None` cancels the snooze.
    Snooze(Option<Time>),
    /// Sets the alert's owner. `to: None` returns the alert to the shared queue.
    Assign {
        to: Option<UserName>,
        escalate: bool,
    },
    /// Claims the alert, or releases the current user's claim. To take over a claim, `from` must equal its current
    /// holder.
    Claim {
        from: Option<UserName>,
    },
    Rerun,
    Call(Call),
    /// Applies to the investigation of the alert.
    Investigation(InvestigationCommand),
}

pub struct CaseCommandHandler<'a> {
    pub storage: &'a Storage,
    pub tokeniser: &'a Tokeniser,
    pub claim_duration: TimeDelta,
}

impl CaseCommandHandler<'_> {
    /// Applies `case_command` to `alert` in one transaction and returns the status message.
    pub fn run_command(&self, alert: &AlertId, case_command: &CaseCommand) -> Result<String> {
        let current_user = self.storage.get_current_user()?;
        let warning = match case_command {
            CaseCommand::Assign { to: Some(name), .. }
            | CaseCommand::Investigation(InvestigationCommand::Assign(Some(name)))
                if !self.storage.has_account(name)? =>
            {
                " No account has that name."
            }
            _ => "",
        };
        self.storage.write(|tx| {
            let now = tx.now();
            let (event, message) = self.apply_command(tx, alert, case_command, &current_user, now)?;
            tx.settings_mut().record_key_fingerprint(self.tokeniser)?;
            event.iter().try_for_each(|event| {
                audit::record_event(tx, now, Some(alert), Stage::Gate, &Actor::User(current_user.clone()), event)
                    .map(drop)
            })?;
            Ok(message + warning)
        })
    }

    fn apply_command(
        &self,
        tx: &WriteTransaction,
        alert: &AlertId,
        case_command: &CaseCommand,
        current_user: &UserName,
        now: Time,
    ) -> Result<(Option<EventPayload>, String)> {
        let row = tx.queue().require_row(alert, now)?;
        ensure!(
            !row.is_closed()
                || matches!(
                    case_command,
                    CaseCommand::Note(_) | CaseCommand::Draft(_) | CaseCommand::Call(_) | CaseCommand::Investigation(_)
                ),
            "{alert} is closed"
        );
        let mut workflow_state = WorkflowState::from(&row);
        let (event, message) = match case_command {
            CaseCommand::Draft(text) => {
                return tx
                    .drafts_mut()
                    .save_draft(
                        alert,
                        current_user,
                        &truncate_partial_card_numbers(&sanitise_text(self.tokeniser, text)),
                    )
                    .map(|()| (None, String::new()));
            }
            CaseCommand::Note(text) => {
                tx.drafts_mut().save_draft(alert, current_user, "")?;
                tx.queue_mut().set_note_flag(alert)?;
                return Ok((
                    Some(EventPayload::Note { text: validate_text(self.tokeniser, "a note", text)? }),
                    format!("Note added to {alert}."),
                ));
            }
            CaseCommand::Call(call) => {
                let statement = call
                    .statement
                    .as_deref()
                    .map(|statement| validate_text(self.tokeniser, "a note", statement))
                    .transpose()?;
                call.is_recognised
                    .iter()
                    .try_for_each(|is_recognised| tx.queue_mut().set_disputed(alert, !is_recognised))?;
                tx.queue_mut().set_note_flag(alert)?;
                if !row.is_closed() {
                    tx.jobs_mut().enqueue_priority_rescore(alert)?;
                    statement.iter().try_for_each(|_| tx.jobs_mut().enqueue_model_job(alert, row.rank))?;
                }
                return Ok((
                    Some(EventPayload::Call(Call { statement, ..call.clone() })),
                    format!("Call recorded on {alert}."),
                ));
            }
            CaseCommand::Investigation(command) => {
                let command = match command {
                    InvestigationCommand::Note(text) => {
                        tx.drafts_mut().save_draft(alert, current_user, "")?;
                        InvestigationCommand::Note(validate_text(self.tokeniser, "a note", text)?)
                    }
                    InvestigationCommand::Assign(owner) => {
                        InvestigationCommand::Assign(self.validate_account_name(owner.as_ref())?)
                    }
                    command => command.clone(),
                };
                return Ok((None, run_investigation_command(tx, current_user, alert, &command)?));
            }
            CaseCommand::Rerun => {
                tx.jobs_mut().enqueue_priority_rescore(alert)?;
                tx.jobs_mut().enqueue_model_job(alert, row.rank)?;
                return Ok((
                    Some(EventPayload::Rerun {}),
                    format!("Running {alert} again. Only changed facts make a new revision."),
                ));
            }
            CaseCommand::Snooze(Some(until)) => {
                ensure!(*until > now, "snooze time {until} is not in the future");
                (workflow_state.snoozed_until, workflow_state.claim) = (Some(*until), None);
                (
                    EventPayload::Snoozed { until: *until },
                    format!("{alert} snoozed for {}.", (*until + TimeDelta::seconds(5) - now).format_long()),
                )
            }
            CaseCommand::Snooze(None) => {
                workflow_state.snoozed_until = None;
                (EventPayload::Woken { message: "by hand".to_owned() }, format!("{alert} is back in the queue."))
            }
            CaseCommand::Assign { to, escalate } => {
                let to = self.validate_account_name(to.as_ref())?;
                ensure!(to.is_some() || !escalate, "escalation requires an account name");
                workflow_state = WorkflowState {
                    status: if *escalate { Status::Escalated } else { Status::Open },
                    owner: to.clone(),
                    claim: None,
                    snoozed_until: None,
                    ..workflow_state
                };
                let event = EventPayload::Assigned { assignee: to, is_escalated: *escalate };
                let message = format!("{alert} {}.", event.format_description());
                (event, message)
            }
            CaseCommand::Claim { .. } if row.get_claim_holder(now) == Some(current_user) => {
                workflow_state.claim = None;
                (EventPayload::Released {}, format!("You have released your claim on {alert}."))
            }
            CaseCommand::Claim { from } => {
                let holder = row.get_claim_holder(now).cloned();
                if let Some(holder) = holder.as_ref().filter(|holder| from.as_ref() != Some(holder)) {
                    anyhow::bail!("{holder} has just claimed {alert}");
                }
                workflow_state.claim =
                    Some(Claim { holder: current_user.clone(), expires_at: now + self.claim_duration });
                (
                    EventPayload::Claimed { previous_holder: holder },
                    format!("{alert} is yours for {}.", self.claim_duration.format_long()),
                )
            }
        };
        tx.queue_mut().set_workflow_state(alert, &workflow_state)?;
        row.investigation_id.into_iter().try_for_each(|id| tx.investigations_mut().refresh_folding(id, now))?;
        Ok((Some(event), message))
    }

    /// Returns the sanitised name.
    fn validate_account_name(&self, name: Option<&UserName>) -> Result<Option<UserName>> {
        let name = name.map(|name| UserName::new(sanitise_text(self.tokeniser, name.as_str())));
        ensure!(name.as_ref().is_none_or(|name| name.as_str().len() <= 100), "the account name exceeds 100 bytes");
        Ok(name)
    }

    /// Returns the status message.
    pub fn change_watch_list(&self, change: ListChange) -> Result<String> {
        let current_user = &self.storage.get_current_user()?;
        self.storage
            .write(|tx| ListWriter { tx, tokeniser: self.tokeniser, current_user }.apply_watch_changes(&[change]))
    }

    /// Returns the id of the new alert.
    pub fn raise_alert(&self, customer: &CustomerId, txn_id: Option<&PaymentId>, reason: &str) -> Result<AlertId> {
        let text = validate_text(self.tokeniser, "the reason for an alert", reason)?;
        let actor = Actor::User(self.storage.get_current_user()?);
        self.storage.write(|tx| {
            let now = tx.now();
            if let Some(existing_alert) = txn_id
                .map(|txn_id| tx.alerts().list_alerts_on_payment(txn_id, customer))
                .transpose()?
                .and_then(|mut alerts| alerts.pop())
            {
                anyhow::bail!("that payment already has the alert {existing_alert}");
            }
            let base_alert = Alert::from_ids(
                AlertId::new(format!("M-{}", audit::Checkpoint::load_head(tx)?.seq + 1)),
                customer.clone(),
            );
            let alert = Alert {
                rule: Some("RAISED_BY_HAND".to_owned()),
                raised_at: Some(now),
                txn_id: txn_id.cloned(),
                ..base_alert
            };
            let is_raised = !raise_alerts(tx, vec![&alert], &actor, now)?.is_empty();
            ensure!(is_raised, "alert id {} already exists; try again", alert.alert_id);
            tx.queue_mut().set_note_flag(&alert.alert_id)?;
            audit::record_event(tx, now, Some(&alert.alert_id), Stage::Intake, &actor, &EventPayload::Note { text })?;
            tx.settings_mut().record_key_fingerprint(self.tokeniser).map(|()| alert.alert_id)
        })
    }
}
