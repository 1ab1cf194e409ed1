//! Inserts the alerts that this application raises.

use anyhow::Result;
use foldhash::HashSet;

use crate::audit::{self, ChainWriter, EventDraft};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::records::Alert;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::storage::{ProjectionWriter, WriteTransaction};

/// Ends the snoozes of the other alerts of `new_alert`'s customer.
pub(super) fn unsnooze_customer_alerts(tx: &WriteTransaction, new_alert: &Alert, now: Time) -> Result<()> {
    for alert_id in tx.queue_mut().clear_snoozes(&Entity::from_customer(&new_alert.customer_id), now)? {
        let reason = format!("{} is new on the same customer", new_alert.alert_id);
        audit::record_event(
            tx,
            now,
            Some(&alert_id),
            Stage::Gate,
            &Actor::Code,
            &EventPayload::Woken { message: reason },
        )?;
    }
    Ok(())
}

/// Inserts those of `alerts` whose id is new, and returns them.
pub fn raise_alerts<'a>(
    tx: &WriteTransaction,
    mut alerts: Vec<&'a Alert>,
    actor: &Actor,
    now: Time,
) -> Result<Vec<&'a Alert>> {
    let mut seen_ids = HashSet::default();
    alerts.retain(|alert| seen_ids.insert(&alert.alert_id));
    if alerts.is_empty() {
        return Ok(alerts);
    }
    let mut projection = ProjectionWriter::new(tx, now)?;
    let mut is_new = projection.insert_new_alerts(&alerts)?.into_iter();
    projection.flush()?;
    alerts.retain(|_| is_new.next() == Some(true));
    let build_draft = |alert: &&Alert| {
        let payload = EventPayload::Raised { rule: alert.rule.clone().unwrap_or_default() };
        EventDraft::new(now, Some(&alert.alert_id), Stage::Intake, actor, &payload)
    };
    ChainWriter::open(tx)?.append_all(&alerts.iter().map(build_draft).collect::<Result<Vec<_>>>()?)?;
    if tx.queue_mut().has_snoozed_alerts(now)? {
        alerts.iter().try_for_each(|alert| unsnooze_customer_alerts(tx, alert, now))?;
    }
    Ok(alerts)
}
