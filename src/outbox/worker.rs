//! The background task that delivers actions and decisions.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::attempt::DeliveryOutcome;
use super::connector::Connector;
use super::delivery::deliver_next_message;
use crate::runtime::{ShutdownSignal, TaskGroup};
use crate::storage::{AccessMode, Database, Storage};

const MAX_WAIT_INTERVAL: Duration = Duration::from_secs(15);

/// `change_rx` wakes the task after a database change.
pub fn spawn_delivery(
    tasks: &mut TaskGroup,
    database: &Database,
    connector: Connector,
    change_rx: watch::Receiver<()>,
    report_error: impl Fn(String) + Send + 'static,
) -> Result<()> {
    let storage = database.open(AccessMode::Write)?;
    tasks.spawn_blocking("delivery", move |shutdown| {
        run_delivery_loop(&storage, &connector, change_rx, &shutdown, report_error)
    });
    Ok(())
}

fn run_delivery_loop(
    storage: &Storage,
    connector: &Connector,
    mut change_rx: watch::Receiver<()>,
    shutdown: &ShutdownSignal,
    report_error: impl Fn(String),
) {
    while !shutdown.is_raised() {
        let timeout = match deliver_next_message(storage, connector) {
            Ok(DeliveryOutcome::DecisionAttempted { decision, error: Some(error) }) => {
                report_error(format!("The decision on {} is not delivered yet: {error}.", decision.alert_id));
                Duration::ZERO
            }
            Ok(DeliveryOutcome::ActionAttempted(_) | DeliveryOutcome::DecisionAttempted { .. }) => Duration::ZERO,
            Ok(DeliveryOutcome::Idle(next_due_at)) => {
                next_due_at.map_or(MAX_WAIT_INTERVAL, |due_at| (due_at - storage.now()).to_std().min(MAX_WAIT_INTERVAL))
            }
            Err(error) => {
                report_error(format!("Delivery failed: {error:#}"));
                MAX_WAIT_INTERVAL
            }
        };
        shutdown.block_on_timeout(timeout, change_rx.changed());
    }
}
