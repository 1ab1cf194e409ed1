//! Loads records in one transaction: merges them with stored records and audits the changes.

use anyhow::Result;

use super::raised_alerts::unsnooze_customer_alerts;
use super::rejects::Rejection;
use super::reused_ids::{format_reused_id, is_different_payment};
use super::session::ImportSession;
use super::totals::ImportTotals;
use crate::audit;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::AlertId;
use crate::domain::records::*;
use crate::domain::text::join;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;
use crate::ingest::record::{ParsedRecord, Record};
use crate::storage::{ProjectionWriter, StoredRecord, UnresolvedRecord, WriteTransaction};

const RECORDS_PER_PREFETCH: usize = 512;

#[derive(Debug, Clone, PartialEq)]
enum LoadResult {
    Added,
    Updated,
    Unchanged,
    Rejected(String),
}

pub struct Loader<'a> {
    projection: ProjectionWriter<'a>,
    session: &'a ImportSession<'a>,
    /// The import's id, if it has no row yet. The row is inserted only if something is written.
    unsaved_import_id: Option<i64>,
    /// The number of the import's attribute definitions that this transaction has handled.
    definition_cursor: usize,
    has_saved_definitions: bool,
    actor: &'a Actor,
    now: Time,
    has_snoozed_alerts: bool,
    totals: ImportTotals,
    rejections: Vec<Rejection>,
}

impl<'a> Loader<'a> {
    pub fn open(
        tx: &'a WriteTransaction<'a>,
        session: &'a ImportSession<'a>,
        actor: &'a Actor,
        now: Time,
    ) -> Result<Self> {
        let projection = ProjectionWriter::new(tx, now)?;
        let has_snoozed_alerts = tx.queue_mut().has_snoozed_alerts(now)?;
        Ok(Self {
            projection,
            session,
            unsaved_import_id: session.begin_transaction(tx, actor)?,
            definition_cursor: 0,
            has_saved_definitions: false,
            actor,
            now,
            has_snoozed_alerts,
            totals: ImportTotals::default(),
            rejections: Vec::new(),
        })
    }

    /// `records` must be sorted by key, with copies of a record ordered oldest first.
    pub fn load(&mut self, records: &[ParsedRecord]) -> Result<()> {
        fn as_single_payment(copies: &[ParsedRecord]) -> Option<&Payment> {
            if let [ParsedRecord { record: Record::Payment(payment, None), .. }] = copies {
                Some(payment)
            } else {
                None
            }
        }
        fn as_single_alert(copies: &[ParsedRecord]) -> Option<&Alert> {
            if let [ParsedRecord { record: Record::Alert(alert, None), .. }] = copies { Some(alert) } else { None }
        }
        self.has_saved_definitions |=
            self.session.save_definitions(&mut self.projection, &mut self.definition_cursor)?;
        let mut groups: Vec<&[ParsedRecord]> = records.chunk_by(|a, b| a.record.is_copy_of(&b.record)).collect();
        let mut payments: Vec<&Payment> = groups.iter().copied().filter_map(as_single_payment).collect();
        if !payments.is_sorted_by(|a, b| a.txn_id < b.txn_id) {
            payments.clear();
        }
        let mut is_payment_new = self.projection.insert_new_payments(&payments)?.into_iter();
        let mut alerts: Vec<&Alert> = groups.iter().copied().filter_map(as_single_alert).collect();
        if self.has_snoozed_alerts || !alerts.is_sorted_by(|a, b| a.alert_id < b.alert_id) {
            alerts.clear();
        }
        let mut is_alert_new = self.projection.insert_new_alerts(&alerts)?.into_iter();
        let group_count = groups.len();
        groups.retain(|copies| {
            let is_new = as_single_payment(copies).and_then(|_| is_payment_new.next());
            is_new.or_else(|| as_single_alert(copies).and_then(|_| is_alert_new.next())) != Some(true)
        });
        self.totals.added += (group_count - groups.len()) as u64;
        for chunk in groups.chunks(RECORDS_PER_PREFETCH) {
            prefetch_stored_records(self.projection.tx, chunk.iter().map(|copies| &copies[0].record))?;
            chunk.iter().try_for_each(|copies| self.load_copies(copies))?;
        }
        Ok(())
    }

    fn load_copies(&mut self, copies: &[ParsedRecord]) -> Result<()> {
        // Re-importing must be idempotent even if the file has conflicting copies of a record.
        if copies.len() > 1 && self.is_merge_noop(copies)? {
            self.totals.unchanged += copies.len() as u64;
            return Ok(());
        }
        for ParsedRecord { line, record, .. } in copies {
            match self.load_record(record)? {
                LoadResult::Added => self.totals.added += 1,
                LoadResult::Updated => self.totals.updated += 1,
                LoadResult::Unchanged => self.totals.unchanged += 1,
                LoadResult::Rejected(reason) => {
                    self.totals.rejected += 1;
                    self.rejections.push(Rejection { line: *line, reason, cells: Vec::new() });
                }
            }
        }
        Ok(())
    }

    fn is_merge_noop(&self, copies: &[ParsedRecord]) -> Result<bool> {
        fn is_noop_for_stored<'r, R: StoredRecord + 'r>(
            tx: &WriteTransaction,
            copies: impl Iterator<Item = &'r R>,
        ) -> Result<bool> {
            let mut copies = copies.peekable();
            let Some(stored) = copies.peek().map(|first| first.load_stored(tx)).transpose()?.flatten() else {
                return Ok(false);
            };
            let mut merged = stored.clone();
            copies.for_each(|copy| drop(merged.merge_from(copy)));
            Ok(merged == stored)
        }
        macro_rules! is_noop_for_variant {
            ($pattern:pat => $record:expr) => {
                copies.iter().all(|copy| matches!(&copy.record, $pattern))
                    && is_noop_for_stored(
                        self.projection.tx,
                        copies.iter().filter_map(|copy| if let $pattern = &copy.record { Some($record) } else { None }),
                    )?
            };
        }
        Ok(is_noop_for_variant!(Record::Payment(_payment, _) => _payment)
            || is_noop_for_variant!(Record::Customer(_customer) => _customer.as_ref())
            || is_noop_for_variant!(Record::Device(_link) => _link)
            || is_noop_for_variant!(Record::Outcome(_outcome) => _outcome)
            || is_noop_for_variant!(Record::Alert(_alert, None) => _alert.as_ref()))
    }

    fn load_record(&mut self, record: &Record) -> Result<LoadResult> {
        match record {
            Record::Payment(payment, alias) => {
                if self.session.rejects_reused_ids
                    && let Some(stored) = payment.load_stored(self.projection.tx)?
                    && is_different_payment(&stored, payment)
                {
                    return Ok(LoadResult::Rejected(format!(
                        "{} (--force replaces it)",
                        format_reused_id(&stored, payment)
                    )));
                }
                alias
                    .iter()
                    .try_for_each(|alias| self.projection.tx.payments_mut().add_alias(alias, &payment.txn_id))?;
                self.upsert_record(payment)
            }
            Record::Customer(customer) => self.upsert_record(customer.as_ref()),
            Record::Device(link) => self.upsert_record(link),
            Record::Outcome(outcome) => self.upsert_record(outcome),
            Record::Alert(alert, reported) => {
                let change = self.load_alert(alert)?;
                let outcome = reported
                    .map(|reported| Outcome { subject: OutcomeSubject::Alert(alert.alert_id.clone()), reported });
                let is_outcome_changed = outcome
                    .map(|outcome| self.upsert_record(&outcome))
                    .transpose()?
                    .is_some_and(|change| change != LoadResult::Unchanged);
                Ok(if change == LoadResult::Unchanged && is_outcome_changed { LoadResult::Updated } else { change })
            }
            Record::Unresolved(unresolved) => self.resolve_or_defer(unresolved),
            Record::Ignored => Ok(LoadResult::Unchanged),
        }
    }

    fn load_alert(&mut self, alert: &Alert) -> Result<LoadResult> {
        let change = self.upsert_record(alert)?;
        if change == LoadResult::Added && self.has_snoozed_alerts {
            unsnooze_customer_alerts(self.projection.tx, alert, self.now)?;
        }
        Ok(change)
    }

    fn resolve_or_defer(&mut self, unresolved: &UnresolvedRecord) -> Result<LoadResult> {
        let Some(payment) = self.projection.tx.payments().get_payment_by_reference(&unresolved.reference)? else {
            return Ok(if self.projection.tx.notices_mut().insert_unresolved(unresolved)? {
                LoadResult::Added
            } else {
                LoadResult::Unchanged
            });
        };
        let tx = self.projection.tx;
        unresolved.alias.iter().try_for_each(|alias| tx.payments_mut().add_alias(alias, &payment.txn_id))?;
        let results = [
            self.apply_status(unresolved, &payment)?,
            self.apply_notice(unresolved, &payment)?,
            self.apply_alert(unresolved, payment)?,
        ];
        Ok(results.into_iter().find(|result| *result != LoadResult::Unchanged).unwrap_or(LoadResult::Unchanged))
    }

    fn apply_status(&mut self, event: &UnresolvedRecord, payment: &Payment) -> Result<LoadResult> {
        if event.status.is_none()
            || event.updated_at.is_none() && payment.details.status != Some(PaymentStatus::Pending)
        {
            return Ok(LoadResult::Unchanged);
        }
        let details = PaymentDetails { status: event.status, ..PaymentDetails::default() };
        self.upsert_record(&Payment {
            details,
            version: RecordVersion::new_provisional(event.updated_at),
            ..payment.clone()
        })
    }

    fn apply_alert(&mut self, event: &UnresolvedRecord, payment: Payment) -> Result<LoadResult> {
        let Some((rule, raised_at)) = &event.alert else { return Ok(LoadResult::Unchanged) };
        let minimal_alert = Alert::from_ids(AlertId::new(event.id.as_str()), payment.customer_id);
        self.load_alert(&Alert {
            rule: Some(rule.clone()),
            raised_at: Some(*raised_at),
            txn_id: Some(payment.txn_id),
            ..minimal_alert
        })
    }

    /// Applies the notice of `event` and the outcome that goes with it, unless a later state is stored.
    fn apply_notice(&mut self, event: &UnresolvedRecord, payment: &Payment) -> Result<LoadResult> {
        let (tx, subject, mut change) =
            (self.projection.tx, OutcomeSubject::Payment(payment.txn_id.clone()), LoadResult::Unchanged);
        let mut withdrawn_dates = Vec::from_iter(event.withdraws_outcome_at);
        if let Some(notice) = &event.notice {
            let stored = tx.notices().list_notices(&payment.txn_id)?.into_iter().find(|stored| stored.id == notice.id);
            if stored.as_ref().is_some_and(|stored| stored.supersedes(notice)) {
                return Ok(LoadResult::Unchanged);
            }
            withdrawn_dates
                .extend(stored.as_ref().and_then(|stored| stored.outcome_at).filter(|_| !notice.is_fraud_report));
            if stored.as_ref() != Some(notice) {
                tx.notices_mut().save_notice(&payment.txn_id, notice)?;
                self.projection.mark_entity_changed(Entity::from_customer(&payment.customer_id));
                change = if stored.is_some() { LoadResult::Updated } else { LoadResult::Added };
            }
        }
        for outcome_at in withdrawn_dates {
            let reported =
                ReportedOutcome { is_fraud: true, outcome_at: Some(outcome_at), label_delay: TimeDelta::ZERO };
            let stored = Outcome { subject: subject.clone(), reported }.load_stored(tx)?;
            if let Some(outcome) = stored.filter(|outcome| outcome.reported.is_fraud) {
                outcome.delete(&mut self.projection)?;
                let changes = vec![Conflict {
                    field: "is_fraud".to_owned(),
                    old_value: "true".to_owned(),
                    new_value: "withdrawn".to_owned(),
                }];
                let (id, file) = (format!("txn {}", payment.txn_id), self.session.file_name.to_owned());
                self.record_audit_event(
                    None,
                    &EventPayload::RecordChanged { record: RecordKind::Outcomes, id, customer_id: None, file, changes },
                )?;
            }
        }
        let outcome_change =
            event.outcome.map(|reported| self.upsert_record(&Outcome { subject, reported })).transpose()?;
        Ok(outcome_change.filter(|_| change == LoadResult::Unchanged).unwrap_or(change))
    }

    fn upsert_record<R: StoredRecord>(&mut self, record: &R) -> Result<LoadResult> {
        let Some(stored) = record.insert_if_absent(&mut self.projection)? else { return Ok(LoadResult::Added) };
        let mut merged = stored.clone();
        let changes = merged.merge_from(record);
        if merged == stored {
            return Ok(LoadResult::Unchanged);
        }
        let file = self.session.file_name.to_owned();
        if let Some(alert_id) = record.alert_id()
            && self.projection.tx.revisions().get_open_alert_revision(alert_id)?.is_none()
        {
            if merged.has_same_values(&stored) {
                return Ok(LoadResult::Unchanged);
            }
            let differences = join(
                changes
                    .iter()
                    .map(|change| format!("; {} was {}, not {}", change.field, change.old_value, change.new_value)),
                "",
            );
            self.record_audit_event(Some(alert_id), &EventPayload::ChangeRefused { file, changes })?;
            return Ok(LoadResult::Rejected(format!("{alert_id} is closed, and stays as it was decided{differences}")));
        }
        merged.save(Some(&stored), &mut self.projection)?;
        if !changes.is_empty() {
            self.record_audit_event(
                record.alert_id(),
                &EventPayload::RecordChanged {
                    record: R::KIND,
                    id: record.format_id(),
                    customer_id: merged.customer_id().cloned(),
                    file,
                    changes,
                },
            )?;
        }
        Ok(LoadResult::Updated)
    }

    fn record_audit_event(&self, alert_id: Option<&AlertId>, payload: &EventPayload) -> Result<()> {
        audit::record_event(self.projection.tx, self.now, alert_id, Stage::Intake, self.actor, payload).map(drop)
    }

    /// Resolves deferred records, flushes the projection, and returns the totals and the rejected rows.
    pub fn finish(mut self) -> Result<(ImportTotals, Vec<Rejection>)> {
        let ImportTotals { added, updated, .. } = self.totals;
        if let Some(id) = self.unsaved_import_id.filter(|_| added + updated > 0 || self.has_saved_definitions) {
            self.session.insert_row(self.projection.tx, self.actor, id)?;
        }
        if added + updated > 0 {
            self.projection.tx.imports_mut().add_counts(added, updated)?;
            // A record can add the alias for which another one waits.
            while let records @ [_, ..] = &self.projection.tx.notices_mut().drain_resolved()?[..] {
                records.iter().try_for_each(|record| self.resolve_or_defer(record).map(drop))?;
            }
            self.record_audit_event(
                None,
                &EventPayload::Imported {
                    file: self.session.file_name.to_owned(),
                    added_count: added,
                    updated_count: updated,
                },
            )?;
        }
        self.projection.flush()?;
        Ok((self.totals, self.rejections))
    }
}

/// Prefetches the stored versions of `records`, and what projecting a change to them reads.
fn prefetch_stored_records<'r>(tx: &WriteTransaction, records: impl Iterator<Item = &'r Record>) -> Result<()> {
    tx.prefetch(|prefetcher| {
        let (mut payment_ids, mut alert_ids, mut customer_ids) = (Vec::new(), Vec::new(), Vec::new());
        for record in records {
            match record {
                Record::Payment(Payment { txn_id, .. }, _)
                | Record::Outcome(Outcome { subject: OutcomeSubject::Payment(txn_id), .. }) => payment_ids.push(txn_id),
                Record::Outcome(Outcome { subject: OutcomeSubject::Alert(alert_id), .. }) => alert_ids.push(alert_id),
                Record::Alert(alert, _) => {
                    alert_ids.push(&alert.alert_id);
                    payment_ids.extend(&alert.txn_id);
                    customer_ids.push(&alert.customer_id);
                }
                Record::Customer(customer) => customer_ids.push(&customer.customer_id),
                Record::Device(_) | Record::Unresolved(_) | Record::Ignored => {}
            }
        }
        prefetcher.fetch_projection_inputs(&payment_ids, &alert_ids)?;
        prefetcher.fetch_alerts(alert_ids.into_iter())?;
        prefetcher.fetch_customers(customer_ids.into_iter())
    })
}
