//! Executes the console's tasks. Each is committed before its outcome is reported.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use tokio::sync::{mpsc, oneshot};

use super::case_refresher::CaseRefresher;
use crate::casework::{
    CaseCommand, CaseCommandHandler, Dossier, DossierFiles, InvestigationCommand, ReviewCase, draw_sample,
    list_pending_reviews, submit_review,
};
use crate::domain::card::Tokeniser;
use crate::domain::ids::AlertId;
use crate::domain::investigation::MAX_GROUP_ALERTS;
use crate::domain::text::{format_count, format_thousands};
use crate::domain::time::TimeDelta;
use crate::gate::{Gate, Receipt};
use crate::output::ProtectedFiles;
use crate::pipeline::worker::{BackgroundWorkers, WorkerCommand};
use crate::pipeline::{CaseView, rescore_cases};
use crate::runtime::{ShutdownSignal, Wakeup};
use crate::storage::{CommitOutcomeUnknown, Location, QueueQuery, ReadTransaction, Storage};
use crate::tui::message::{CaseSelection, LoadPurpose, PendingReview, Task, TaskOutcome};

/// How long a decision is still expected after the last key in a confirmation dialog.
const EXPECTED_DECISION_TIMEOUT: Duration = Duration::from_secs(2);

pub enum WriterCommand {
    RunTask(Box<Task>),
    /// True while a confirmation is open, so that a decision may be committed shortly.
    SetDecisionExpected(bool),
    /// Cancels the expected decision and postpones the next refresh, then drops the sender as an acknowledgement.
    PrepareForSuspend(oneshot::Sender<()>),
    /// Keeps this alert up to date from now on, because the gate rejects decisions on stale facts.
    SetDisplayedAlert(Option<AlertId>),
}

pub struct TaskWriter {
    pub storage: Storage,
    pub tokeniser: Arc<Tokeniser>,
    pub has_connector: bool,
    pub claim_duration: TimeDelta,
    pub workers: Option<BackgroundWorkers>,
}

impl TaskWriter {
    /// Runs until shutdown, after the commands that were queued before it.
    pub fn run_command_loop(
        &self,
        mut command_rx: mpsc::Receiver<WriterCommand>,
        shutdown: &ShutdownSignal,
        on_outcome: impl Fn(Result<TaskOutcome, String>),
    ) {
        let (mut decision_expected_until, mut refresher) = (None, None::<CaseRefresher>);
        loop {
            decision_expected_until = decision_expected_until.filter(|until| Instant::now() < *until);
            self.storage.set_write_expected(decision_expected_until.is_some());
            let deadline =
                decision_expected_until.into_iter().chain(refresher.as_ref().map(|refresher| refresher.due_at)).min();
            let timeout = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            match shutdown.block_on_timeout(timeout, command_rx.recv()) {
                Wakeup::Ready(Some(WriterCommand::RunTask(task))) => {
                    on_outcome(self.run_task(*task));
                    decision_expected_until = None;
                }
                Wakeup::Ready(Some(WriterCommand::SetDecisionExpected(is_expected))) => {
                    decision_expected_until = is_expected.then(|| Instant::now() + EXPECTED_DECISION_TIMEOUT)
                }
                Wakeup::Ready(Some(WriterCommand::PrepareForSuspend(_done_tx))) => {
                    decision_expected_until = None;
                    refresher.iter_mut().for_each(CaseRefresher::postpone);
                    self.storage.set_write_expected(false);
                }
                Wakeup::Ready(Some(WriterCommand::SetDisplayedAlert(alert_id))) => {
                    refresher = refresher
                        .filter(|refresher| Some(&refresher.alert_id) == alert_id.as_ref())
                        .or_else(|| alert_id.map(CaseRefresher::new))
                }
                Wakeup::Timeout => refresher.iter_mut().for_each(|refresher| refresher.refresh_if_due(&self.storage)),
                Wakeup::Ready(None) | Wakeup::Shutdown => return,
            }
        }
    }

    pub fn run_task(&self, task: Task) -> Result<TaskOutcome, String> {
        self.try_run_task(task).map_err(|error| {
            format!("{}: {error:#}.", if error.is::<CommitOutcomeUnknown>() { "Unknown" } else { "Not done" })
        })
    }

    fn try_run_task(&self, task: Task) -> Result<TaskOutcome> {
        let (storage, tokeniser) = (&self.storage, self.tokeniser.as_ref());
        let (gate, handler) = (
            Gate { storage, tokeniser, has_connector: self.has_connector },
            CaseCommandHandler { storage, tokeniser, claim_duration: self.claim_duration },
        );
        Ok(match task {
            Task::Commit(confirmed) => TaskOutcome::Receipt(gate.commit(confirmed)?),
            Task::DeclineAndKeepOpen(proposal) => TaskOutcome::Receipt(gate.decline_and_keep_open(&proposal)?),
            Task::Raise { customer, txn_id, reason } => {
                TaskOutcome::Raised(handler.raise_alert(&customer, txn_id.as_ref(), &reason)?)
            }
            Task::CaseCommand(
                alert,
                command @ CaseCommand::Investigation(InvestigationCommand::Merge(_) | InvestigationCommand::Split(_)),
            ) => TaskOutcome::Regrouped(handler.run_command(&alert, &command)?),
            Task::CaseCommand(alert, case_command) => {
                let message = handler.run_command(&alert, &case_command)?;
                self.workers
                    .iter()
                    .filter(|_| case_command == CaseCommand::Rerun)
                    .for_each(|workers| _ = workers.send_command(WorkerCommand::Restart));
                let should_advance =
                    matches!(case_command, CaseCommand::Snooze(Some(_)) | CaseCommand::Assign { to: Some(_), .. });
                TaskOutcome::Receipt(Receipt { should_advance, ..Receipt::new(vec![alert], message) })
            }
            Task::LoadCases(selection, load_purpose) => TaskOutcome::Cases(self.load_cases(selection)?, load_purpose),
            Task::ListMatches(query) => TaskOutcome::Matches(storage.read(|db| list_matching_alerts(db, &query))?),
            Task::LoadListEntries(entities) => {
                let load_entries = |db: &ReadTransaction| -> Result<Vec<_>> {
                    entities.iter().map(|named| db.lists().list_entity_entries(&named.entity)).collect()
                };
                let entries = storage.read(load_entries)?.concat();
                TaskOutcome::ListEntries(entities, entries)
            }
            Task::LoadListProposals => TaskOutcome::ListProposals(storage.read(|db| db.lists().list_proposals())?),
            Task::ChangeWatchList(change) => {
                TaskOutcome::Receipt(Receipt::new(Vec::new(), handler.change_watch_list(change)?))
            }
            Task::LoadReview(position) => self.load_review(position, None)?,
            Task::DrawSample(request) => {
                let count = format_count(draw_sample(storage, tokeniser, &request)?, "decision");
                self.load_review(0, Some(format!("Drew {count} with seed {}.", request.seed)))?
            }
            Task::SubmitReview { position, decision, agrees, reason, should_reopen } => {
                let message = submit_review(storage, tokeniser, decision.id, (agrees, &reason))?;
                match should_reopen {
                    true => TaskOutcome::Cases(
                        self.load_cases(CaseSelection::Alerts(vec![decision.alert_id]))?,
                        LoadPurpose::Reopen(decision.id),
                    ),
                    false => self.load_review(position, Some(message))?,
                }
            }
            Task::ExportDossier(alert, path) => {
                TaskOutcome::Receipt(Receipt::new(Vec::new(), self.export_dossier(&alert, &path)?))
            }
        })
    }

    fn load_review(&self, position: usize, mut message: Option<String>) -> Result<TaskOutcome> {
        let reviewer = self.storage.get_current_user()?;
        let next = self.storage.read(|db| {
            let reviews = list_pending_reviews(db, &reviewer)?;
            let Some(position) = position.checked_rem(reviews.len()) else { return Ok(None) };
            let case = ReviewCase::load(db, reviews[position].decision_id, &TimeZone::system())?;
            Ok(Some(Box::new(PendingReview { case, position, pending_count: reviews.len() })))
        })?;
        message
            .iter_mut()
            .filter(|_| next.is_none())
            .for_each(|message| message.push_str(" No decision of another account waits for a review."));
        Ok(TaskOutcome::Review { message, next })
    }

    /// Brings the cases up to date first, since the gate refuses a decision on stale facts.
    fn load_cases(&self, selection: CaseSelection) -> Result<Vec<CaseView>> {
        let alert_ids = match selection {
            CaseSelection::Alerts(alert_ids) => alert_ids,
            CaseSelection::Batch(batch_id) => self.storage.read(|db| db.decisions().list_batch_alerts(batch_id))?,
        };
        rescore_cases(&self.storage, &alert_ids)?;
        self.storage.read(|db| CaseView::load_for_decision(db, &alert_ids, db.now()))
    }

    /// Returns the status message.
    fn export_dossier(&self, alert: &AlertId, path: &Path) -> Result<String> {
        let dossier = self.storage.read(|db| Dossier::load(db, alert.as_str()))?;
        let database = if let Location::File(path) = self.storage.location() { Some(path.clone()) } else { None };
        let files = DossierFiles::write(
            &dossier,
            &std::path::absolute(path)?,
            &ProtectedFiles { database, inputs: Vec::new() },
        )?;
        Ok(match files.record_export(&self.storage, &dossier) {
            Ok(()) => files.format_summary(),
            Err(error) => format!("{} The export is not recorded in the audit log: {error:#}.", files.format_summary()),
        })
    }
}

/// Fails as soon as more alerts match than one decision can cover.
fn list_matching_alerts(db: &ReadTransaction, query: &QueueQuery) -> Result<Vec<AlertId>> {
    let mut alert_ids = Vec::new();
    db.queue().for_each_row(query, db.now(), |row| {
        let limit = MAX_GROUP_ALERTS;
        ensure!(alert_ids.len() < limit, "more than {} alerts match; narrow the filter", format_thousands(limit));
        alert_ids.push(row.alert_id);
        Ok(())
    })?;
    Ok(alert_ids)
}
