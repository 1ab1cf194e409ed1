//! Takes back an import, except for the records that something else rests on.
//!
//! It commits in batches. An undo that is interrupted, or that had to leave records, can be run again.

use anyhow::{Context, Result};

use crate::audit;
use crate::domain::attributes::AttributeDefinition;
use crate::domain::erasure::LegalHolds;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::records::{Alert, OutcomeSubject, Payment};
use crate::storage::{
    AlertUse, ImportTable, ImportedRecord, ImportedRow, MAX_LOG_BYTES, ProjectionWriter, RowKey, Storage, StoredImport,
    StoredRecord, WriteTransaction,
};

/// About half of what one core takes back.
const ROWS_PER_BUDGET_MILLISECOND: usize = 10;

#[derive(Debug, Default, Clone, Copy)]
pub struct UndoTotals {
    pub removed_count: u64,
    pub restored_count: u64,
    pub left_count: u64,
    /// The alerts that screening had raised on the removed payments.
    pub screened_alert_count: u64,
}

/// Either the screened alerts that are removed with a record, or why the record must stay.
type RowVerdict = Result<Vec<AlertId>, String>;

struct UndoBatch<'a> {
    tx: &'a WriteTransaction<'a>,
    import: &'a StoredImport,
    legal_holds: LegalHolds,
}

impl UndoBatch<'_> {
    fn check_legal_hold(&self, customer: &CustomerId) -> Option<String> {
        self.legal_holds.covers_customer(customer).then(|| format!("{customer} is under a legal hold"))
    }

    fn check_payment_hold(&self, payment: &Payment) -> Option<String> {
        self.legal_holds.find_held_party(payment).and_then(|id| self.check_legal_hold(id))
    }

    fn check_subject_hold(&self, subject: &OutcomeSubject) -> Result<Option<String>> {
        Ok(match subject {
            _ if self.legal_holds.0.is_empty() => None,
            OutcomeSubject::Payment(id) => {
                self.tx.payments().get_payment(id)?.and_then(|payment| self.check_payment_hold(&payment))
            }
            OutcomeSubject::Alert(id) => {
                self.tx.alerts().get_alert(id)?.and_then(|(alert, _)| self.check_legal_hold(&alert.customer_id))
            }
        })
    }

    fn check_dependent_import(&self, import_id: Option<i64>) -> Option<String> {
        import_id.filter(|id| *id > self.import.id).map(|id| format!("import {id} refers to it"))
    }

    fn check_decision(&self, alert_id: &AlertId, alert_use: &AlertUse) -> Option<String> {
        (alert_use.last_decision > Some(self.import.audit_seq))
            .then(|| format!("the decision on {alert_id} rests on it"))
    }

    /// Returns why the alert cannot be removed.
    fn check_removal(&self, alert_id: &AlertId, alert_use: &AlertUse) -> Option<String> {
        (alert_use.last_decision.map(|_| format!("the decision on {alert_id} rests on it")))
            .or(alert_use.is_worked_on.then(|| format!("an analyst has worked on {alert_id}")))
            .or(self.check_dependent_import(alert_use.outcome_import_id))
    }

    fn judge_alert(&self, Alert { alert_id, customer_id, .. }: &Alert, is_added: bool) -> Result<Option<String>> {
        let alert_use = self.tx.imports().get_alert_use(alert_id)?;
        let check_use = |alert_use| {
            if is_added { self.check_removal(alert_id, &alert_use) } else { self.check_decision(alert_id, &alert_use) }
        };
        Ok(self.check_legal_hold(customer_id).or(alert_use.and_then(check_use)))
    }

    fn judge_payment(&self, payment: &Payment, is_added: bool, dependent_import_id: Option<i64>) -> Result<RowVerdict> {
        let mut reason = (self.check_payment_hold(payment))
            .or(self.check_dependent_import(dependent_import_id).filter(|_| is_added));
        let mut screened_ids = Vec::new();
        for (alert_id, _) in self.tx.alerts().list_referencing_alerts(&payment.txn_id)? {
            let Some(alert_use) = self.tx.imports().get_alert_use(&alert_id)? else { continue };
            reason = reason.or(self.check_decision(&alert_id, &alert_use));
            // An alert without an import is from an older release, or was raised here on this payment.
            let is_raised_here = alert_use.import_id.is_none()
                && (alert_id.as_str().strip_prefix("S-") == Some(payment.txn_id.as_str())
                    || alert_id.as_str().starts_with("M-"));
            if is_added && (is_raised_here || alert_use.import_id == Some(self.import.id)) {
                reason = reason.or(self.check_removal(&alert_id, &alert_use));
                screened_ids.push(alert_id);
            } else if is_added {
                reason = reason.or(self.check_dependent_import(alert_use.import_id));
            }
        }
        Ok(reason.map_or(Ok(screened_ids), Err))
    }

    fn judge_attribute(&self, definition: &AttributeDefinition) -> Result<Option<String>> {
        let is_in_policy =
            self.tx.policies().get_current()?.rules.iter_facts().filter(|fact| fact.as_built_in().is_none()).any(
                |fact| fact.as_str().split('.').any(|part| part == definition.name.trim_start_matches("attributes.")),
            );
        Ok(match is_in_policy {
            true => Some("the policy uses it".to_owned()),
            false => self.tx.imports().is_attribute_stored(definition)?.then(|| "other records have it".to_owned()),
        })
    }

    fn judge_rows(&self, rows: &[ImportedRow]) -> Result<Vec<RowVerdict>> {
        let records = rows.iter().map(ImportedRow::to_record).collect::<Result<Vec<_>>>()?;
        let payment_ids = Vec::from_iter(records.iter().filter_map(|record| match record {
            ImportedRecord::Payment(payment) => Some(&payment.txn_id),
            _ => None,
        }));
        self.tx.prefetch(|prefetcher| prefetcher.fetch_alerts_on_payments(payment_ids.iter().copied()))?;
        let mut dependent_imports = self.tx.imports().list_dependent_imports(&payment_ids)?.into_iter();
        let mut verdicts = Vec::with_capacity(rows.len());
        for (row, record) in rows.iter().zip(&records) {
            let to_verdict = |reason: Option<String>| reason.map_or(Ok(Vec::new()), Err);
            let verdict = match record {
                ImportedRecord::Payment(payment) => {
                    self.judge_payment(payment, row.is_added(), dependent_imports.next().flatten())?
                }
                ImportedRecord::Alert(alert) => to_verdict(self.judge_alert(alert, row.is_added())?),
                ImportedRecord::OfCustomer(customer) => {
                    let alert_id = self.tx.imports().find_decided_alert(customer, self.import.audit_seq)?;
                    to_verdict(
                        self.check_legal_hold(customer)
                            .or(alert_id.map(|id| format!("the decision on {id} rests on it"))),
                    )
                }
                ImportedRecord::OfSubject(subject) => to_verdict(self.check_subject_hold(subject)?),
                ImportedRecord::Attribute(definition) if row.is_added() => {
                    to_verdict(self.judge_attribute(definition)?)
                }
                ImportedRecord::Attribute(_) | ImportedRecord::Other => Ok(Vec::new()),
            };
            verdicts.push(if row.is_previous_erased() {
                Err("its earlier version has been erased".to_owned())
            } else {
                verdict
            });
        }
        Ok(verdicts)
    }

    /// Returns the totals, and a line for each row that stays.
    fn revert_rows(&self, table: ImportTable, keys: &[RowKey]) -> Result<(UndoTotals, Vec<String>)> {
        let (tx, mut totals, mut left_lines) = (self.tx, UndoTotals::default(), Vec::new());
        let rows = tx.replaced_rows().load_rows(self.import.id, table, keys)?;
        let mut projection = ProjectionWriter::new(tx, tx.now())?;
        for (row, verdict) in rows.iter().zip(self.judge_rows(&rows)?) {
            let Ok(screened_ids) =
                verdict.map_err(|reason| left_lines.push(format!("{}: {reason}", row.format_description())))
            else {
                continue;
            };
            for alert_id in &screened_ids {
                tx.alerts().get_alert(alert_id)?.iter().try_for_each(|(alert, _)| alert.delete(&mut projection))?;
            }
            row.revert(self.import.id, &mut projection)?;
            totals.screened_alert_count += screened_ids.len() as u64;
            // A definition is not a record, and the import did not count it.
            *if row.is_added() { &mut totals.removed_count } else { &mut totals.restored_count } +=
                u64::from(table != ImportTable::Attribute);
        }
        projection.flush().map(|()| (totals, left_lines))
    }
}

struct ImportUndo<'a> {
    storage: &'a Storage,
    import: StoredImport,
    actor: Actor,
    totals: UndoTotals,
    on_left: &'a mut dyn FnMut(String),
}

impl ImportUndo<'_> {
    fn record_event(
        &self,
        tx: &WriteTransaction,
        UndoTotals { removed_count, restored_count, .. }: UndoTotals,
    ) -> Result<()> {
        let payload = EventPayload::ImportUndone {
            import: self.import.id,
            file: self.import.file.clone(),
            removed_count,
            restored_count,
        };
        audit::record_event(tx, tx.now(), None, Stage::Intake, &self.actor, &payload).map(drop)
    }

    fn report_left(&mut self, line: String) {
        self.totals.left_count += 1;
        (self.on_left)(line);
    }

    /// `list_keys` returns the next keys, up to the given count, and none at the end.
    fn undo_keys(&mut self, table: ImportTable, mut list_keys: impl FnMut(usize) -> Result<Vec<RowKey>>) -> Result<()> {
        loop {
            let batch = self.storage.begin_batch()?;
            let keys = list_keys(batch.time_budget.as_millis() as usize * ROWS_PER_BUDGET_MILLISECOND)?;
            if keys.is_empty() {
                return Ok(());
            }
            let (totals, left_lines) = batch.write(|tx| {
                let batch = UndoBatch { tx, import: &self.import, legal_holds: tx.legal_holds().list_holds()? };
                let (totals, left_lines) = batch.revert_rows(table, &keys)?;
                if totals.removed_count + totals.restored_count > 0 {
                    self.record_event(tx, totals)?;
                }
                Ok((totals, left_lines))
            })?;
            batch.finish(true);
            self.totals.removed_count += totals.removed_count;
            self.totals.restored_count += totals.restored_count;
            self.totals.screened_alert_count += totals.screened_alert_count;
            left_lines.into_iter().for_each(|line| self.report_left(line));
            self.storage.merge_timeline_log(MAX_LOG_BYTES)?;
        }
    }

    fn undo_table(&mut self, table: ImportTable) -> Result<()> {
        let (storage, import_id, mut last_key) = (self.storage, self.import.id, None);
        self.undo_keys(table, |limit| {
            let keys =
                storage.read(|db| db.replaced_rows().list_written_keys(import_id, table, last_key.as_ref(), limit))?;
            last_key = keys.last().cloned();
            Ok(keys)
        })?;
        if !table.has_deletions() {
            return Ok(());
        }
        let mut deleted_keys = storage.read(|db| db.replaced_rows().list_replaced_keys(import_id, table))?.into_iter();
        self.undo_keys(table, |limit| Ok(deleted_keys.by_ref().take(limit).collect()))
    }
}

/// Calls `on_left` with a line for each record that stays. The caller must then score the queued alerts.
pub fn undo_import(storage: &Storage, import_id: i64, on_left: &mut dyn FnMut(String)) -> Result<UndoTotals> {
    let import = (storage.read(|db| db.imports().list_imports())?.into_iter().find(|import| import.id == import_id))
        .with_context(|| format!("there is no import {import_id}; `triagedesk imports` lists them"))?;
    let actor = Actor::User(storage.get_current_user()?);
    let mut undo = ImportUndo { storage, import, actor, totals: UndoTotals::default(), on_left };
    // PostgreSQL checks the account's role at this event, before anything has changed.
    storage.write(|tx| undo.record_event(tx, UndoTotals::default()))?;
    ImportTable::ALL.iter().try_for_each(|table| undo.undo_table(*table))?;
    for (table, key, later_id) in storage.read(|db| db.replaced_rows().list_superseded_rows(import_id))? {
        undo.report_left(format!("{}: import {later_id} has changed it since", key.format_description(table)));
    }
    storage.write(|tx| {
        // A later import may rely on the saved mappings and time zones.
        if tx.imports().list_imports()?.iter().all(|other| other.id <= import_id || other.undone_at.is_some()) {
            tx.imports_mut().restore_settings(import_id)?;
        }
        tx.payments_mut().delete_orphaned_aliases()?;
        tx.settings_mut().remove_unused_data_sources()?;
        tx.jobs_mut().enqueue_full_rescore()?;
        tx.imports_mut().mark_undone(import_id)
    })?;
    Ok(undo.totals)
}
