//! Inputs (`Message`) and outputs (`Effect`) of `Console::update`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use crossterm::event::KeyEvent;
use ratatui::layout::Size;

use crate::analytics::{DraftBacktest, Period, Report};
use crate::casework::{CaseCommand, Listing, ReviewCase, Route, SampleRequest};
use crate::domain::attributes::AttributeDefinition;
use crate::domain::decision::{Decision, DecisionId};
use crate::domain::entities::NamedEntity;
use crate::domain::event::{Event, Stage};
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::investigation::InvestigationId;
use crate::domain::lists::{ListChange, ListEntry};
use crate::domain::time::{Time, TimeDelta};
use crate::gate::{Confirmed, DecisionProposal, Receipt};
use crate::pipeline::CaseView;
use crate::pipeline::worker::{WorkerCommand, WorkerEvent};
use crate::storage::{PageCursor, QueuePage, QueueQuery};

/// The queue page to display. A `QuerySubscription` loads it, and reloads it when the database changes.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueRequest {
    pub query: QueueQuery,
    pub page_cursor: PageCursor<AlertId>,
    pub unfolded_ids: BTreeSet<InvestigationId>,
    /// Incremented to invalidate previously loaded data.
    pub generation: u64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct QueueData {
    pub page: QueuePage,
    pub outstanding_action_count: u64,
    /// Number of alerts excluded from the queue because their payment has not been imported.
    pub unresolved_alert_count: u64,
    /// Number of imported list entries that wait for confirmation.
    pub list_proposal_count: u64,
    pub has_alerts: bool,
    pub has_payments: bool,
    pub has_stale_groups: bool,
    pub attribute_definitions: Vec<AttributeDefinition>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AuditRequest {
    pub shows_all_alerts: bool,
    pub filter_text: String,
    pub page_cursor: PageCursor<i64>,
}

/// The data for the case and audit panes, which is loaded in one transaction.
#[derive(Debug, Clone, PartialEq)]
pub struct CaseRequest {
    pub alert: Option<AlertId>,
    pub route: Option<Route>,
    pub audit: AuditRequest,
    pub generation: u64,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CaseData {
    pub case: Option<CaseView>,
    pub draft: String,
    pub listing: Listing,
    pub audit: AuditPage,
    pub progress: PipelineProgress,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct AuditPage {
    pub events: Vec<Event>,
    pub has_earlier: bool,
    pub has_later: bool,
}

/// Progress of the alert's latest pipeline run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PipelineProgress {
    /// Duration of each stage; `None` if it has started but not finished.
    pub stage_durations: Vec<(Stage, Option<TimeDelta>)>,
    pub failed_stage: Option<Stage>,
}

#[derive(Debug)]
pub enum Message {
    /// A key and the time at which it was read from the terminal.
    Key(KeyEvent, Instant),
    /// Text keys read in one batch: a paste without bracketed-paste support, or typing over a slow connection.
    KeyBurst(Vec<KeyEvent>, Instant),
    Paste(String),
    Resize(Size),
    Tick(Time),
    /// The frame has been written to the terminal.
    FrameDrawn(Instant),
    Suspend,
    Quit,
    QueueLoaded(QueueRequest, Result<QueueData, String>),
    CaseLoaded(CaseRequest, Box<Result<CaseData, String>>),
    TaskFinished(Result<TaskOutcome, String>),
    WorkerEvent(WorkerEvent),
    EditorClosed(Result<String, String>),
    /// Status message of a clipboard copy.
    Copied(String),
    /// The conditions of a drafted rule, and their backtest.
    RuleBacktested(String, Box<Result<DraftBacktest, String>>),
    ReportLoaded(Period, Box<Result<Report, String>>),
}

/// A task for the writer thread.
#[derive(Debug)]
pub enum Task {
    Commit(Confirmed),
    DeclineAndKeepOpen(DecisionProposal),
    CaseCommand(AlertId, CaseCommand),
    Raise {
        customer: CustomerId,
        txn_id: Option<PaymentId>,
        reason: String,
    },
    LoadCases(CaseSelection, LoadPurpose),
    /// Lists the alerts that match, in order to mark them.
    ListMatches(QueueQuery),
    LoadListEntries(Vec<NamedEntity>),
    LoadListProposals,
    ChangeWatchList(ListChange),
    ExportDossier(AlertId, PathBuf),
    /// Loads the pending review with this index, which wraps around.
    LoadReview(usize),
    DrawSample(SampleRequest),
    SubmitReview {
        position: usize,
        decision: Box<Decision>,
        agrees: bool,
        reason: String,
        should_reopen: bool,
    },
}

#[derive(Debug)]
pub enum CaseSelection {
    Alerts(Vec<AlertId>),
    /// The alerts that were decided in one confirmation.
    Batch(DecisionId),
}

/// The dialog that `Task::LoadCases` loads its cases for.
#[derive(Debug, Clone)]
pub enum LoadPurpose {
    Burst,
    Marked,
    Group(InvestigationId),
    Undo,
    /// Undoes the batch that this alert was decided in, or only this alert.
    UndoBatch(AlertId),
    /// Undoes this decision, which a review disagrees with.
    Reopen(DecisionId),
}

#[derive(Debug)]
pub enum TaskOutcome {
    Receipt(Receipt),
    Raised(AlertId),
    Cases(Vec<CaseView>, LoadPurpose),
    Matches(Vec<AlertId>),
    /// The marked alerts have been merged or split. Holds the status message.
    Regrouped(String),
    ListEntries(Vec<NamedEntity>, Vec<ListEntry>),
    ListProposals(Vec<ListEntry>),
    /// `message` is the result of the task that led here. Without one, and with nothing pending, a sample can be drawn.
    Review {
        message: Option<String>,
        next: Option<Box<PendingReview>>,
    },
}

#[derive(Debug)]
pub struct PendingReview {
    pub case: ReviewCase,
    pub position: usize,
    pub pending_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ExitReason {
    Quit,
    Demo,
    Import,
}

#[derive(Debug)]
pub enum Effect {
    Task(Box<Task>),
    /// True while a confirmation dialog is open, so that a decision may be committed shortly.
    SetDecisionExpected(bool),
    SetDisplayedAlert(Option<AlertId>),
    WorkerCommand(WorkerCommand),
    Copy {
        label: String,
        text: String,
    },
    /// Cancels the running backtest of a drafted rule, and starts one on these conditions, if any.
    BacktestRule(Option<String>),
    LoadReport(Period),
    OpenEditor(String),
    Suspend,
    Exit(ExitReason),
}
