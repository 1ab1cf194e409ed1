//! Raises alerts from payments, each scored as of its own time.

use anyhow::Result;
use foldhash::HashSet;

use super::batch::score_pending_alerts;
use super::replay::{replay_customers, replay_payments};
use crate::domain::event::Actor;
use crate::domain::evidence::Evidence;
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::lists::ListKind;
use crate::domain::records::Alert;
use crate::domain::time::Time;
use crate::domain::timeline::TimelineEntry;
use crate::features::PaymentSelection;
use crate::ingest::raise_alerts;
use crate::policy::{Facts, Rules};
use crate::storage::{Storage, WriteTransaction};

/// Bounds the memory of screening a large import. Each batch reads its customers' timelines once.
const MAX_PAYMENTS_PER_BATCH: usize = 200_000;
/// Fewer customers do not repay the cost of another connection.
const MIN_CUSTOMERS_PER_THREAD: usize = 1000;

/// Returns the alert that `rules` raise on `entry`, if any.
pub(super) fn build_screening_alert(
    rules: &Rules,
    entry: &TimelineEntry,
    (evidence, facts): (&Evidence, &Facts),
) -> Option<Alert> {
    // A policy need not have rules on the lists.
    let is_listed = evidence.is_on_list(ListKind::Block) || evidence.is_on_list(ListKind::Watch);
    let should_raise_alert = is_listed || rules.should_raise_alert(facts);
    (should_raise_alert || rules.is_missing_comparison_rate(evidence)).then(|| {
        let assessment = rules.assess(evidence);
        let top_signal_id = assessment.signals.first().map_or("score", |signal| &signal.id);
        let top_signal_id = if should_raise_alert { top_signal_id } else { "no_rate" };
        let base_alert = Alert::from_ids(AlertId::new(format!("S-{}", entry.id)), entry.customer_id.clone());
        Alert {
            rule: Some(format!("SCREEN_{}", top_signal_id.to_uppercase())),
            txn_id: Some(entry.id.clone()),
            ..base_alert
        }
    })
}

/// Inserts those of `candidates` whose payment has no alert, and returns their ids.
pub(super) fn raise_screening_alerts(
    tx: &WriteTransaction,
    candidates: &[Alert],
    actor: &Actor,
) -> Result<Vec<AlertId>> {
    let (now, mut alerts) = (tx.now(), Vec::new());
    tx.prefetch(|prefetcher| {
        prefetcher.fetch_alerts_on_payments(candidates.iter().filter_map(|alert| alert.txn_id.as_ref()))
    })?;
    for alert in candidates {
        let list_alerts = |payment_id| tx.alerts().list_alerts_on_payment(payment_id, &alert.customer_id);
        if alert.txn_id.as_ref().map(list_alerts).transpose()?.is_none_or(|ids| ids.is_empty()) {
            alerts.push(Alert { raised_at: Some(now), ..alert.clone() });
        }
    }
    Ok(raise_alerts(tx, Vec::from_iter(&alerts), actor, now)?.into_iter().map(|alert| alert.alert_id.clone()).collect())
}

/// Runs `raise_screening_alerts` in short transactions. `finish` runs in the last.
fn store_alerts(
    storage: &Storage,
    mut candidates: &[Alert],
    finish: impl Fn(&WriteTransaction) -> Result<()>,
) -> Result<Vec<AlertId>> {
    let (actor, mut raised_ids) = (Actor::User(storage.get_current_user()?), Vec::new());
    loop {
        let batch = storage.begin_batch()?;
        let max_alert_count = batch.time_budget.as_millis().min(1000) as usize * 5;
        let alerts = candidates.split_off(..candidates.len().min(max_alert_count)).unwrap_or_default();
        batch.write(|tx| {
            raised_ids.extend(raise_screening_alerts(tx, alerts, &actor)?);
            if candidates.is_empty() { finish(tx) } else { Ok(()) }
        })?;
        batch.finish(!candidates.is_empty());
        if candidates.is_empty() {
            tracing::debug!(raised_count = raised_ids.len(), "payments screened");
            return Ok(raised_ids);
        }
    }
}

/// Raises an alert on each payment in `range` that matches the screening rules and has no alert. Returns the count.
pub fn screen_payments(
    storage: &Storage,
    range: (Time, Time),
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<u64> {
    let rules = &storage.read(|db| db.policies().get_current())?.rules;
    let build_alert =
        |entry: &_, evidence: &_| build_screening_alert(rules, entry, (evidence, &Facts::from_evidence(evidence)));
    let selection = PaymentSelection { list_time: Some(storage.now()), ..PaymentSelection::from_range(range) };
    let candidates = replay_payments(storage, rules, &selection, on_progress, build_alert)?;
    Ok(store_alerts(storage, &candidates, |_| Ok(()))?.len() as u64)
}

/// Screens the payments that `import --screen` queued by `queued_by`, and scores the alerts that this raises. Returns
/// their count.
pub fn screen_queued_payments(storage: &Storage, queued_by: Time) -> Result<u64> {
    let mut raised_count = 0;
    loop {
        let batch = storage.read(|db| db.screening().get_batch(queued_by, MAX_PAYMENTS_PER_BATCH))?;
        let iter_times = || batch.payments.iter().map(|(_, at, _)| *at);
        let Some(range) = iter_times().min().zip(iter_times().max()) else { return Ok(raised_count) };
        let mut customers: Vec<CustomerId> = batch.payments.iter().map(|(customer, ..)| customer.clone()).collect();
        customers.sort_unstable();
        customers.dedup();
        let ids = HashSet::from_iter(batch.payments.iter().map(|(.., id)| id));
        let selection = PaymentSelection {
            is_selected: &|entry| ids.contains(&entry.id),
            list_time: Some(storage.now()),
            ..PaymentSelection::from_range(range)
        };
        let rules = &storage.read(|db| db.policies().get_current())?.rules;
        let build_alert =
            |entry: &_, evidence: &_| build_screening_alert(rules, entry, (evidence, &Facts::from_evidence(evidence)));
        let candidates = replay_customers(
            storage,
            rules,
            (&customers, MIN_CUSTOMERS_PER_THREAD),
            &selection,
            &|_, _| {},
            build_alert,
        )?;
        let raised_ids = store_alerts(storage, &candidates, |tx| tx.screening_mut().delete_rows(&batch.rows))?;
        score_pending_alerts(storage, Some(&raised_ids), |_| true)?;
        raised_count += raised_ids.len() as u64;
    }
}
