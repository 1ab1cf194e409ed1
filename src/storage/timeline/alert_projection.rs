//! Projects an alert to its queue row, its `alert_entity` rows and its label-only timeline entries.

use anyhow::Result;

use super::labels::{collect_alert_labels, collect_payment_labels, list_reported_labels};
use super::projection::{ProjectionWriter, iter_payment_entities};
use crate::domain::case_result::CaseResult;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::notice::is_issuer_report;
use crate::domain::records::{Alert, OutcomeSubject, Payment, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, Label, Labels, TimelineEntry};
use crate::storage::repositories::queue::PreviousQueueState;
use crate::storage::sql::{ToValue, params};

const ALERTS_PER_STEP: usize = 512;
const MAX_PENDING_ALERT_ENTITIES: usize = 200_000;

impl ProjectionWriter<'_> {
    pub(super) fn flush_alert_entities(&mut self) -> Result<()> {
        self.pending_alert_entities.sort_unstable();
        for chunk in std::mem::take(&mut self.pending_alert_entities).chunks(1024) {
            let rows = chunk
                .iter()
                .map(|(entity, as_of, alert)| [alert.to_value(), entity.to_value(), true.to_value(), as_of.to_value()]);
            self.tx.insert_rows("alert_entity", &rows.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Inserts the `alerts` that are not stored yet, and returns for each whether it was new. Their ids must be distinct.
    pub fn insert_new_alerts(&mut self, alerts: &[&Alert]) -> Result<Vec<bool>> {
        let (tx, mut is_new) = (self.tx, Vec::with_capacity(alerts.len()));
        for chunk in alerts.chunks(ALERTS_PER_STEP) {
            tx.prefetch(|prefetcher| prefetcher.fetch_alerts(chunk.iter().map(|alert| &alert.alert_id)))?;
            let mut new_alerts = Vec::new();
            for alert in chunk {
                new_alerts.extend(is_new.push_mut(tx.alerts().get_alert(&alert.alert_id)?.is_none()).then_some(*alert));
            }
            tx.alerts_mut().insert_alerts(&new_alerts, self.now)?;
            tx.prefetch(|prefetcher| {
                let payment_ids = Vec::from_iter(new_alerts.iter().filter_map(|alert| alert.txn_id.as_ref()));
                prefetcher.fetch_projection_inputs(
                    &payment_ids,
                    &Vec::from_iter(new_alerts.iter().map(|alert| &alert.alert_id)),
                )?;
                prefetcher.fetch_customers(new_alerts.iter().map(|alert| &alert.customer_id))
            })?;
            new_alerts.iter().try_for_each(|alert| self.apply_alert_change(None, alert, self.now))?;
        }
        Ok(is_new)
    }

    pub(in crate::storage) fn apply_alert_change(
        &mut self,
        previous: Option<&Alert>,
        alert: &Alert,
        imported_at: Time,
    ) -> Result<()> {
        self.has_alerts_or_outcomes = true;
        self.data_sources.insert_from_details(&alert.details);
        let has_labels = !collect_alert_labels(self.tx, &alert.alert_id, imported_at)?.is_empty();
        self.project_alert(alert, imported_at)?;
        if alert.rule.as_deref().is_some_and(is_issuer_report) {
            self.mark_entity_changed(Entity::from_customer(&alert.customer_id));
        }
        // The alert's outcome may have been imported before the alert, or may now apply to a different payment.
        if has_labels {
            for payment_id in previous.and_then(|previous| previous.txn_id.as_ref()).into_iter().chain(&alert.txn_id) {
                self.reproject_payment(payment_id)?;
            }
        }
        Ok(())
    }

    /// Sets how `alert` was closed and the label that this gives it. `result` is `None` if it is open again.
    pub fn set_case_result(
        &mut self,
        alert: &AlertId,
        result: Option<&CaseResult>,
        label: Option<Label>,
    ) -> Result<()> {
        self.tx.queue_mut().set_case_result(alert, result, label)?;
        self.refresh_labels(alert)
    }

    pub(super) fn refresh_labels(&mut self, alert: &AlertId) -> Result<()> {
        let Some((alert, imported_at)) = self.tx.alerts().get_alert(alert)? else { return Ok(()) };
        match &alert.txn_id {
            Some(payment_id) if self.reproject_payment(payment_id)? => Ok(()),
            _ => self.project_alert(&alert, imported_at),
        }
    }

    pub(super) fn reproject_customer_alerts(&mut self, customer_id: &CustomerId) -> Result<()> {
        if !self.has_alerts_or_outcomes {
            return Ok(());
        }
        self.flush_alert_entities()?;
        let alerts = self.tx.queue().list_entity_alert_ids(&Entity::from_customer(customer_id))?;
        alerts.iter().try_for_each(|alert| self.reproject_alert(alert))
    }

    pub(super) fn reproject_alert(&mut self, alert: &AlertId) -> Result<()> {
        self.tx
            .alerts()
            .get_alert(alert)?
            .map_or(Ok(()), |(alert, imported_at)| self.project_alert(&alert, imported_at))
    }

    /// Returns the entities under which the alert is indexed.
    fn remove_label_entries(&mut self, id: &AlertId, state: &PreviousQueueState) -> Result<Vec<Entity>> {
        let sql = "SELECT entity FROM alert_entity WHERE alert_id = ?1 ORDER BY entity";
        let indexed_entities: Vec<Entity> = self.tx.query_column(sql, params![id])?;
        let entities = indexed_entities.iter().filter(|entity| has_label_entry(entity, state.is_labelled));
        if entities.clone().next().is_some() {
            self.timeline_buffer.remove_entry(state.as_of, true, id.as_str(), entities.cloned());
        }
        Ok(indexed_entities)
    }

    pub(in crate::storage) fn apply_alert_removal(&mut self, alert: &Alert) -> Result<()> {
        let (tx, id) = (self.tx, &alert.alert_id);
        let Some(state) = tx.queue().get_previous_state(id)? else { return Ok(()) };
        let investigation_id = tx.queue().require_row(id, self.now)?.investigation_id;
        self.flush_alert_entities()?;
        self.remove_label_entries(id, &state)?;
        for table in ["queue", "alert_entity", "model_notes", "draft"] {
            tx.execute(&format!("DELETE FROM {table} WHERE alert_id = ?1"), params![id])?;
        }
        tx.execute("DELETE FROM work WHERE alert_id = ?1 AND kind <> 'spread'", params![id])?;
        investigation_id.into_iter().try_for_each(|id| tx.investigations_mut().refresh_folding(id, self.now))?;
        // Its outcome may have labelled its payment.
        alert
            .txn_id
            .iter()
            .filter(|_| state.is_labelled)
            .try_for_each(|payment_id| self.reproject_payment(payment_id).map(drop))
    }

    /// `payment` is the alert's payment, if it is stored and involves the alert's customer.
    fn collect_case_labels(&self, case: &CaseFile, payment: Option<&Payment>) -> Result<Labels> {
        if let Some(payment) = payment {
            let alerts = self.tx.alerts().list_referencing_alerts(&payment.txn_id)?;
            return collect_payment_labels(self.tx, payment, &alerts);
        }
        let mut labels = collect_alert_labels(self.tx, &case.alert_id, case.as_of)?;
        if let Some(missing_payment_id) = case.txn_id.clone().filter(|_| !case.has_customer_mismatch) {
            labels.extend(list_reported_labels(self.tx, OutcomeSubject::Payment(missing_payment_id), case.as_of)?);
        }
        Ok(labels)
    }

    pub(super) fn project_alert(&mut self, alert: &Alert, imported_at: Time) -> Result<()> {
        let (tx, id) = (self.tx, &alert.alert_id);
        let payment = alert.txn_id.as_ref().map(|payment| tx.payments().get_payment(payment)).transpose()?.flatten();
        let case = CaseFile::from_alert(alert, payment.as_ref(), imported_at);
        let payment = payment.filter(|_| !case.has_customer_mismatch);
        let labels = self.collect_case_labels(&case, payment.as_ref())?;
        let previous_state = tx.queue().get_previous_state(id)?;
        let is_new = previous_state.is_none();
        if !is_new || self.pending_alert_entities.len() > MAX_PENDING_ALERT_ENTITIES {
            self.flush_alert_entities()?;
        }
        let indexed_entities =
            previous_state.as_ref().map(|state| self.remove_label_entries(id, state)).transpose()?.unwrap_or_default();
        let was_labelled = previous_state.as_ref().is_some_and(|state| state.is_labelled);
        let is_closed = previous_state.as_ref().is_some_and(|previous_state| previous_state.is_closed);
        let attributes = Vec::from_iter(payment.iter().map(|payment| &payment.attributes).chain([&alert.attributes]));
        tx.queue_mut().upsert_row(&case, &attributes, alert.raised_at.unwrap_or(case.as_of), &labels, is_closed)?;

        let mut alert_entities = self.entity_schema.extract_entities(RecordKind::Alerts, &alert.attributes);
        alert_entities.extend(case.iter_entities());
        let own_payment = payment.as_ref().filter(|payment| payment.customer_id == case.customer_id);
        let payment_entities = Vec::from_iter(
            own_payment.into_iter().flat_map(|payment| iter_payment_entities(&self.entity_schema, payment)),
        );
        let mut entities = self.list_profile_entities(&case.customer_id)?;
        if payment.is_none() && (was_labelled || !labels.is_empty()) {
            self.mark_profile_entities_changed(&case.customer_id)?;
        }
        entities.extend(payment_entities.iter().filter(|entity| entity.is_attribute()).chain(&alert_entities).cloned());
        entities.sort_unstable();
        entities.dedup();
        if is_new {
            self.pending_alert_entities.extend(entities.into_iter().map(|entity| (entity, case.as_of, id.clone())));
        } else if entities != indexed_entities || previous_state.is_some_and(|state| state.as_of != case.as_of) {
            tx.execute("DELETE FROM alert_entity WHERE alert_id = ?1", params![id])?;
            for entity in entities {
                let sql = "INSERT INTO alert_entity VALUES (?1, ?2, ?3, ?4)";
                tx.execute(sql, params![id, entity, !is_closed, case.as_of])?;
            }
        }
        if !is_closed {
            tx.jobs_mut().enqueue_changed_rescore(id)?;
        }
        // The labels of a transfer reach its other leg through the payment's own entry.
        let is_other_leg = payment.is_some() && own_payment.is_none();
        alert_entities.retain(|entity| {
            has_label_entry(entity, !labels.is_empty() && !is_other_leg) && !payment_entities.contains(entity)
        });
        self.put_label_entry(&case, labels, alert_entities)
    }

    fn put_label_entry(&mut self, case: &CaseFile, labels: Labels, entities: Vec<Entity>) -> Result<()> {
        if entities.is_empty() {
            return Ok(());
        }
        let (id, amount) = (case.alert_id.as_str().into(), case.amount.unwrap_or_default());
        let mut entry = TimelineEntry::new(id, case.customer_id.clone(), case.as_of, amount, &case.details, labels);
        entry.summary.is_label_only = true;
        self.put_entry(&entry, entities)
    }
}

/// An attribute entity has an entry for an alert without a label too, so that alerts alone can link customers.
fn has_label_entry(entity: &Entity, is_labelled: bool) -> bool {
    is_labelled || entity.is_attribute()
}
