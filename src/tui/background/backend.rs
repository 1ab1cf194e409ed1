//! Spawns the console's background tasks, and passes the app's requests to them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use tokio::sync::{mpsc, oneshot, watch};

use super::loader::{self, CaseReader};
use super::single_query::SingleQuery;
use super::subscription::QuerySubscription;
use super::task_writer::{TaskWriter, WriterCommand};
use crate::analytics::{Period, Report, backtest_draft};
use crate::config::Config;
use crate::domain::ids::AlertId;
use crate::outbox::{Connector, spawn_delivery};
use crate::pipeline::ModelScope;
use crate::pipeline::worker::{BackgroundWorkers, WorkerCommand, WorkerEvent};
use crate::runtime::{self, TaskGroup};
use crate::storage::{AccessMode, Storage, Workload, spawn_change_watcher};
use crate::tui::message::{CaseRequest, Message, QueueRequest};

const MAX_QUEUED_WRITES: usize = 1024;

/// The channels on which background tasks report to the app.
#[derive(Clone)]
pub struct AppSenders {
    pub message_tx: mpsc::Sender<Message>,
    pub worker_event_tx: mpsc::Sender<WorkerEvent>,
}

pub struct Backend {
    queue_subscription: QuerySubscription<QueueRequest>,
    case_subscription: QuerySubscription<CaseRequest>,
    rule_backtest: SingleQuery,
    report_query: SingleQuery,
    /// `None` in a read-only console.
    write_side: Option<WriteSide>,
}

struct WriteSide {
    writer_tx: mpsc::Sender<WriterCommand>,
    workers: BackgroundWorkers,
}

impl WriteSide {
    /// The writer is spawned after the workers, so that at shutdown it commits its queue before they stop.
    fn spawn(
        tasks: &mut TaskGroup,
        storage: Storage,
        config: &Config,
        connector: Option<Connector>,
        change_tx: watch::Sender<()>,
        AppSenders { message_tx, worker_event_tx }: AppSenders,
    ) -> Result<Self> {
        storage.set_workload(Workload::Interactive)?;
        let (tokeniser, has_connector) = (Arc::new(storage.load_tokeniser()?), connector.is_some());
        let (change_rx, event_tx) = (change_tx.subscribe(), worker_event_tx.clone());
        let inputs = (change_rx, ModelScope::Alerts(Vec::new()));
        let workers = BackgroundWorkers::spawn(tasks, &storage, config, Arc::clone(&tokeniser), inputs, event_tx)?;
        if let Some(connector) = connector {
            let report_error = move |message| drop(worker_event_tx.blocking_send(WorkerEvent::Error(message)));
            spawn_delivery(tasks, storage.database(), connector, change_tx.subscribe(), report_error)?;
        }
        let claim_duration = config.casework.claim_duration;
        let writer = TaskWriter { storage, tokeniser, has_connector, claim_duration, workers: Some(workers.clone()) };
        let (writer_tx, writer_rx) = mpsc::channel(MAX_QUEUED_WRITES);
        let writer_task = tasks.spawn_blocking("writer", move |shutdown| {
            writer.run_command_loop(writer_rx, &shutdown, |outcome| {
                let _ = message_tx.blocking_send(Message::TaskFinished(outcome));
                change_tx.send_replace(());
            });
        });
        // Abandoning the writer would lose a queued draft or decision.
        writer_task.shutdown_timeout = Duration::MAX;
        Ok(Self { writer_tx, workers })
    }
}

impl Backend {
    pub fn spawn(
        tasks: &mut TaskGroup,
        storage: Storage,
        config: &Config,
        is_read_only: bool,
        connector: Option<Connector>,
        senders: &AppSenders,
    ) -> Result<Self> {
        // Connecting to a server is slow, so the read connections are opened while the write side starts.
        let handle = runtime::get_handle()?;
        let connections = [(); 3].map(|()| {
            let database = storage.database().clone();
            handle.spawn_blocking(move || database.open(AccessMode::Read))
        });
        let (mut case_reader, change_tx) =
            (CaseReader::new(storage.get_current_user()?, TimeZone::system()), watch::Sender::new(()));
        let [rule_backtest, report_query] =
            [(); 2].map(|()| SingleQuery::new(storage.database().clone(), senders.message_tx.clone()));
        let write_side = (!is_read_only)
            .then(|| WriteSide::spawn(tasks, storage, config, connector, change_tx.clone(), senders.clone()))
            .transpose()?;
        let [queue_storage, case_storage, watcher_storage] =
            connections.map(|connection| runtime::block_on(async { connection.await? }));
        let (queue_tx, case_tx) = (senders.message_tx.clone(), senders.message_tx.clone());
        let queue_subscription = QuerySubscription::spawn(
            tasks,
            "queue_query",
            queue_storage?,
            change_tx.subscribe(),
            |db, request, _| loader::load_queue(db, request, db.now()),
            move |request, data| drop(queue_tx.blocking_send(Message::QueueLoaded(request, data))),
        )?;
        let case_subscription = QuerySubscription::spawn(
            tasks,
            "case_query",
            case_storage?,
            change_tx.subscribe(),
            move |db, request, previous| case_reader.load_case(db, request, previous, db.now()),
            move |request, data| drop(case_tx.blocking_send(Message::CaseLoaded(request, Box::new(data)))),
        )?;
        spawn_change_watcher(tasks, watcher_storage?, change_tx);
        Ok(Self { queue_subscription, case_subscription, rule_backtest, report_query, write_side })
    }

    pub fn set_requests(&self, queue_request: QueueRequest, case_request: CaseRequest) {
        self.queue_subscription.set_request(queue_request);
        self.case_subscription.set_request(case_request);
    }

    /// Cancels the running backtest of a drafted rule, and starts one on the conditions in `text`, if any.
    pub fn replace_backtest(&mut self, text: Option<String>) -> Result<()> {
        self.rule_backtest.cancel();
        let Some((text, tested_text)) = text.clone().zip(text) else { return Ok(()) };
        self.rule_backtest.start(
            move |storage, is_cancelled| backtest_draft(storage, &text, is_cancelled),
            |result| Message::RuleBacktested(tested_text, result),
        )
    }

    pub fn load_report(&mut self, period: Period) -> Result<()> {
        let compute_report = move |storage: &Storage, _: &_| Report::compute(storage, period, storage.now());
        self.report_query.start(compute_report, move |result| Message::ReportLoaded(period, result))
    }

    /// The model works on `alert_ids` in order, and is idle afterwards.
    pub fn set_model_alerts(&self, alert_ids: Vec<AlertId>) {
        if let Some(side) = &self.write_side {
            side.workers.set_model_scope(ModelScope::Alerts(alert_ids));
        }
    }

    /// Returns false if the channel is full or closed, or the console is read-only.
    pub fn send_writer_command(&self, command: WriterCommand) -> bool {
        self.write_side.as_ref().is_some_and(|side| side.writer_tx.try_send(command).is_ok())
    }

    /// Returns false if the channel is full or closed, or the console is read-only.
    pub fn send_worker_command(&self, command: WorkerCommand) -> bool {
        self.write_side.as_ref().is_some_and(|side| side.workers.send_command(command))
    }

    /// Waits up to `timeout` for the writer to become idle, since a stopped process would block other writers.
    pub async fn prepare_for_suspend(&self, timeout: Duration) {
        let (done_tx, done_rx) = oneshot::channel();
        self.send_writer_command(WriterCommand::PrepareForSuspend(done_tx));
        let _ = tokio::time::timeout(timeout, done_rx).await;
    }
}
