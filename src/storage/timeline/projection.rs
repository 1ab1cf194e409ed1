//! Updates the projections derived from records: timelines, queue rows and jobs.

use anyhow::Result;

use super::labels::{collect_payment_labels, get_column_labels};
use super::write_buffer::{ENTITY_QUERY_BATCH_SIZE, TimelineWriteBuffer, drain_log};
use crate::domain::entities::EntitySchema;
use crate::domain::evidence::{AvailableDataSources, DataSource, FRAUD_LOOKBACK};
use crate::domain::ids::{AlertId, PaymentId};
use crate::domain::money::Money;
use crate::domain::records::{DeviceLink, OutcomeSubject, Payment, PaymentDetails, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, LabelSource, Labels, TimelineEntry};
use crate::storage::repositories::daily_amounts::DailyAmountsWriter;
use crate::storage::transaction::WriteTransaction;

const MIN_PAYMENTS_FOR_THREAD: usize = 1000;
const ID_QUERY_BATCH_SIZE: usize = 128;
/// The maximum number of later payments on a fraud-labelled entity whose customers are rescored.
const MAX_AFFECTED_CUSTOMERS: usize = 500;

/// Buffers the projection updates of one transaction. They are incomplete until `flush` is called.
pub struct ProjectionWriter<'a> {
    pub tx: &'a WriteTransaction<'a>,
    pub(in crate::storage) now: Time,
    pub(super) timeline_buffer: TimelineWriteBuffer,
    daily_amounts: DailyAmountsWriter,
    changed_entities: Vec<Entity>,
    /// Customers who paid the payee after a fraud. Their alerts are rescored by a fan-out job, to keep random I/O out
    /// of the decision transaction.
    affected_customers: Vec<Entity>,
    /// Buffered `alert_entity` rows. They are inserted in sorted order, so each index page is written once.
    pub(super) pending_alert_entities: Vec<(Entity, Time, AlertId)>,
    pub(super) data_sources: AvailableDataSources,
    /// If false, a payment can be projected without querying alerts or outcomes.
    pub(super) has_alerts_or_outcomes: bool,
    pub(super) entity_schema: EntitySchema,
}

fn build_timeline_entry(payment: &Payment, labels: Labels) -> TimelineEntry {
    TimelineEntry::new(
        payment.txn_id.clone(),
        payment.customer_id.clone(),
        payment.at,
        payment.amount,
        &payment.details,
        labels,
    )
}

/// Returns the entities on whose timelines `payment` is.
pub(super) fn iter_payment_entities(schema: &EntitySchema, payment: &Payment) -> impl Iterator<Item = Entity> + use<> {
    let details @ PaymentDetails { device_id, card_id, .. } = &payment.details;
    Entity::iter_from_ids(&payment.customer_id, details.get_payee_key().as_ref(), device_id.as_ref(), card_id.as_ref())
        .chain(schema.extract_entities(RecordKind::Transactions, &payment.attributes))
}

impl<'a> ProjectionWriter<'a> {
    pub fn new(tx: &'a WriteTransaction<'a>, now: Time) -> Result<Self> {
        let has_alerts_or_outcomes =
            tx.has_rows("SELECT 1 FROM alert LIMIT 1", &[])? || tx.has_rows("SELECT 1 FROM outcome LIMIT 1", &[])?;
        Ok(Self {
            tx,
            now,
            timeline_buffer: TimelineWriteBuffer::default(),
            daily_amounts: DailyAmountsWriter::default(),
            changed_entities: Vec::new(),
            affected_customers: Vec::new(),
            pending_alert_entities: Vec::new(),
            data_sources: AvailableDataSources::default(),
            has_alerts_or_outcomes,
            entity_schema: tx.attributes().get_entity_schema()?,
        })
    }

    /// Writes all buffered updates, and enqueues scoring jobs for the open cases whose facts may have changed.
    pub fn flush(mut self) -> Result<()> {
        self.flush_alert_entities()?;
        let Self {
            tx,
            timeline_buffer,
            daily_amounts,
            mut changed_entities,
            mut affected_customers,
            has_alerts_or_outcomes,
            data_sources,
            ..
        } = self;
        let enqueue_rescores = |changed: Vec<(&Entity, Time)>| {
            if has_alerts_or_outcomes { tx.jobs_mut().enqueue_entity_rescores(&changed) } else { Ok(()) }
        };
        tx.settings_mut().add_data_sources(data_sources)?;
        timeline_buffer.flush(tx, has_alerts_or_outcomes)?;
        for entities in [&mut changed_entities, &mut affected_customers] {
            entities.sort_unstable();
            entities.dedup();
        }
        affected_customers.iter().try_for_each(|customer| tx.jobs_mut().enqueue_fanout_job(customer, Time::MIN))?;
        for chunk in changed_entities.chunks(ENTITY_QUERY_BATCH_SIZE) {
            enqueue_rescores(chunk.iter().map(|entity| (entity, Time::MIN)).collect())?;
        }
        daily_amounts.flush(tx)
    }

    /// Like `flush`, and merges the timeline log, so that it holds no earlier version of a record.
    pub fn flush_and_merge(self) -> Result<()> {
        let tx = self.tx;
        self.flush().and_then(|()| drain_log(tx))
    }

    /// Inserts the `payments` that are not stored yet, and returns for each whether it was new. `payments` must be
    /// sorted by id, without duplicates.
    pub fn insert_new_payments(&mut self, payments: &[&Payment]) -> Result<Vec<bool>> {
        let mut is_new = Vec::with_capacity(payments.len());
        for chunk in payments.chunks(ID_QUERY_BATCH_SIZE) {
            let stored_ids = self.tx.payments().find_stored_payment_ids(chunk)?;
            is_new.extend(chunk.iter().map(|payment| stored_ids.binary_search(&payment.txn_id).is_err()));
        }
        let new_payments: Vec<&Payment> =
            payments.iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(payment, _)| *payment).collect();
        if new_payments.is_empty() {
            return Ok(is_new);
        }
        let mut referenced_ids = Vec::new();
        for chunk in new_payments.chunks(ID_QUERY_BATCH_SIZE).filter(|_| self.has_alerts_or_outcomes) {
            referenced_ids.extend(self.tx.payments().find_linked_payment_ids(chunk)?);
        }
        referenced_ids.sort_unstable();
        let has_alerts_or_outcomes = self.has_alerts_or_outcomes;
        let needs_lookups = |payment: &&Payment| {
            has_alerts_or_outcomes
                && (payment.outcome.is_some_and(|outcome| outcome.is_fraud)
                    || referenced_ids.binary_search(&payment.txn_id).is_ok())
        };
        let (timeline_buffer, data_sources, daily_amounts) =
            (&mut self.timeline_buffer, &mut self.data_sources, &mut self.daily_amounts);
        let entity_schema = &self.entity_schema;
        let mut buffer_entries = || {
            for payment in new_payments.iter().filter(|payment| !needs_lookups(payment)) {
                let entry = build_timeline_entry(payment, get_column_labels(payment));
                data_sources.insert_from_details(&payment.details);
                data_sources.insert_if(DataSource::Outcomes, payment.outcome.is_some());
                timeline_buffer.put_entry(&entry, iter_payment_entities(entity_schema, payment));
                daily_amounts.add(entry.to_money(), entry.is_inbound, entry.at);
            }
        };
        if new_payments.len() < MIN_PAYMENTS_FOR_THREAD {
            buffer_entries();
            self.tx.payments_mut().insert_payments(&new_payments)?;
        } else {
            std::thread::scope(|scope| {
                scope.spawn(buffer_entries);
                self.tx.payments_mut().insert_payments(&new_payments)
            })?;
        }
        let linked_payments = Vec::from_iter(new_payments.into_iter().filter(needs_lookups));
        let linked_ids = Vec::from_iter(linked_payments.iter().map(|payment| &payment.txn_id));
        self.tx.prefetch(|prefetcher| prefetcher.fetch_projection_inputs(&linked_ids, &[]))?;
        linked_payments.iter().try_for_each(|payment| self.apply_payment_change(None, payment))?;
        self.timeline_buffer.spill_if_full(self.tx).map(|()| is_new)
    }

    pub(in crate::storage) fn apply_payment_change(
        &mut self,
        previous: Option<&Payment>,
        payment: &Payment,
    ) -> Result<()> {
        if let Some(previous) = previous {
            self.remove_payment_entries(previous);
            if previous.customer_id != payment.customer_id {
                self.mark_profile_entities_changed(&previous.customer_id)?;
            }
        }
        self.daily_amounts.add(
            Money::new(payment.amount, payment.details.currency),
            payment.details.is_inbound(),
            payment.at,
        );
        self.data_sources.insert_from_details(&payment.details);
        self.project_payment(payment)?;
        self.timeline_buffer.spill_if_full(self.tx)
    }

    fn remove_payment_entries(&mut self, payment @ Payment { txn_id, at, amount, details, .. }: &Payment) {
        self.timeline_buffer.remove_entry(
            *at,
            false,
            txn_id.as_str(),
            iter_payment_entities(&self.entity_schema, payment),
        );
        self.daily_amounts.remove(Money::new(*amount, details.currency), details.is_inbound(), *at);
    }

    pub(in crate::storage) fn apply_payment_removal(&mut self, payment: &Payment) -> Result<()> {
        self.remove_payment_entries(payment);
        let referencing_alerts = self.tx.alerts().list_referencing_alerts(&payment.txn_id)?;
        referencing_alerts.iter().try_for_each(|(alert, _)| self.reproject_alert(alert))?;
        self.timeline_buffer.spill_if_full(self.tx)
    }

    /// Writes `payment` and its labels to its timelines, and updates the alerts that reference it.
    pub(super) fn project_payment(&mut self, payment: &Payment) -> Result<()> {
        let entities = iter_payment_entities(&self.entity_schema, payment).collect();
        if !self.has_alerts_or_outcomes {
            return self.put_entry(&build_timeline_entry(payment, get_column_labels(payment)), entities);
        }
        let referencing_alerts = self.tx.alerts().list_referencing_alerts(&payment.txn_id)?;
        let entry = build_timeline_entry(payment, collect_payment_labels(self.tx, payment, &referencing_alerts)?);
        self.put_entry(&entry, entities)?;
        // With an alert but no label, a decision may have been undone.
        if !entry.labels.is_empty() || !referencing_alerts.is_empty() {
            self.mark_profile_entities_changed(&payment.customer_id)?;
        }
        referencing_alerts.iter().try_for_each(|(alert, _)| self.reproject_alert(alert))
    }

    pub(super) fn put_entry(&mut self, entry: &TimelineEntry, entities: Vec<Entity>) -> Result<()> {
        self.data_sources
            .insert_if(DataSource::Outcomes, entry.labels.iter().any(|label| label.source != LabelSource::Decision));
        // A fraud label on a payee or an attribute entity can change the recommendation for another customer's later
        // payment on it.
        if self.has_alerts_or_outcomes && entry.labels.iter().any(|label| label.is_fraud) {
            for entity in entities.iter().filter(|entity| entity.is_payee() || entity.is_attribute()) {
                let later_payments = self.tx.timelines().get_timeline(
                    entity,
                    entry.at,
                    entry.at + FRAUD_LOOKBACK,
                    MAX_AFFECTED_CUSTOMERS,
                )?;
                self.affected_customers
                    .extend(later_payments.iter().map(|payment| Entity::from_customer(&payment.customer_id)));
            }
        }
        self.timeline_buffer.put_entry(entry, entities.into_iter());
        Ok(())
    }

    pub(super) fn reproject_payment(&mut self, payment: &PaymentId) -> Result<bool> {
        self.tx
            .payments()
            .get_payment(payment)?
            .map_or(Ok(false), |payment| self.project_payment(&payment).map(|()| true))
    }

    pub(in crate::storage) fn apply_outcome_change(&mut self, subject: &OutcomeSubject) -> Result<()> {
        self.has_alerts_or_outcomes = true;
        match subject {
            OutcomeSubject::Alert(alert) => self.refresh_labels(alert),
            OutcomeSubject::Payment(payment_id) if self.reproject_payment(payment_id)? => Ok(()),
            OutcomeSubject::Payment(payment_id) => {
                let alerts = self.tx.alerts().list_referencing_alerts(payment_id)?;
                alerts.iter().try_for_each(|(alert, _)| self.reproject_alert(alert))
            }
        }
    }

    /// Schedules the open alerts linked to `entity` for rescoring on `flush`.
    pub fn mark_entity_changed(&mut self, entity: Entity) {
        self.changed_entities.push(entity);
    }

    pub(in crate::storage) fn apply_device_change(&mut self, link: &DeviceLink) {
        self.data_sources.insert_if(DataSource::Devices, true);
        self.changed_entities.extend([Entity::from_device(&link.device_id), Entity::from_customer(&link.customer_id)]);
    }
}
