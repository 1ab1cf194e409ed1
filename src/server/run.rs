//! Starts the server and its background tasks, and stops them in order.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio_rustls::TlsAcceptor;

use super::auth::Credentials;
use super::body::BodyBudget;
use super::intake::Intake;
use super::limits::{MAX_PENDING_BYTES, MAX_PENDING_WEBHOOK_BYTES};
use super::listener::accept_connections;
use super::metrics::Metrics;
use super::routes::{AppState, build_router};
use crate::ingest::Mapping;
use crate::outbox::{Connector, spawn_delivery, start_decision_feed};
use crate::pipeline::worker::spawn_scoring;
use crate::runtime::{self, TaskGroup};
use crate::storage::{AccessMode, Storage, spawn_change_watcher};

pub struct ServerOptions {
    pub listener: TcpListener,
    pub tls: Option<TlsAcceptor>,
    pub credentials: Credentials,
    /// The options that apply to every record, as they would to a file.
    pub mapping: Mapping,
    pub connector: Option<Connector>,
    /// Prints a message for the operator.
    pub report: fn(String),
}

/// Serves until SIGINT or SIGTERM. Calls `on_ready` once requests can be answered.
pub fn run_server(storage: Storage, options: ServerOptions, on_ready: impl FnOnce()) -> Result<()> {
    let ServerOptions { listener, tls, credentials, mapping, connector, report } = options;
    let (database, mut tasks, change_tx) = (storage.database().clone(), TaskGroup::new()?, watch::Sender::new(()));
    let report_error = move |message| report(format!("error: {message}"));
    if let Some(connector) = connector {
        start_decision_feed(&storage, &connector)?;
        spawn_delivery(&mut tasks, &database, connector, change_tx.subscribe(), report_error)?;
    }
    spawn_scoring(&mut tasks, &database, &change_tx.subscribe(), report_error)?;
    spawn_change_watcher(&mut tasks, database.open(AccessMode::Read)?, change_tx);
    let ((job_tx, job_rx), (ready_tx, ready_rx), metrics) = (channel(), oneshot::channel(), Arc::new(Metrics::new()));
    let state = AppState {
        credentials,
        job_tx,
        budget: BodyBudget::new(MAX_PENDING_BYTES),
        webhook_budget: BodyBudget::new(MAX_PENDING_WEBHOOK_BYTES),
        metrics: Arc::clone(&metrics),
        storage: storage.into(),
        status_storage: database.open(AccessMode::Read)?.into(),
        report,
    };
    let mut intake = runtime::get_handle()?.spawn_blocking(move || {
        Intake { job_rx, metrics: &metrics, report }.run(&database, &mapping, || _ = ready_tx.send(()))
    });
    runtime::block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        if ready_rx.await.is_err() {
            return intake.await?;
        }
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        // Spawned last, so that it stops first. That drops `job_tx`, which stops the intake.
        let router = build_router(Arc::new(state));
        tasks.spawn("listener", |shutdown| accept_connections(listener, tls, router, shutdown)).shutdown_timeout =
            Duration::MAX;
        on_ready();
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            result = &mut intake => return result?.and(Err(anyhow!("the writer thread has stopped"))),
        }
        tasks.shut_down().await;
        intake.await?
    })
}
