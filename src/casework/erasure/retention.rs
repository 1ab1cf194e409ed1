//! Removes the payments and closed cases that are older than the retention period.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::record_changes::for_each_record_change;
use crate::audit::{self, AuditErasure};
use crate::domain::erasure::{ErasureSubject, LegalHolds};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::evidence::HISTORY_WINDOW;
use crate::domain::ids::{AlertId, CustomerId, PaymentId};
use crate::domain::investigation::InvestigationId;
use crate::domain::records::{Alert, Payment, PaymentDetails};
use crate::domain::time::{Time, TimeDelta};
use crate::ingest::list_rejects_files;
use crate::storage::{
    AuditQuery, MAX_LOG_BYTES, ProjectionWriter, ReadTransaction, Setting, Storage, StoredRecord, WriteTransaction,
};

const CASES_PER_BUDGET_MILLISECOND: usize = 1;
const PAYMENTS_PER_BUDGET_MILLISECOND: usize = 10;

#[derive(Debug, Default, PartialEq)]
pub struct RetentionTotals {
    pub case_count: usize,
    pub payment_count: usize,
    pub rejects_file_count: usize,
}

/// `None` turns retention off.
pub fn set_retention(storage: &Storage, period: Option<TimeDelta>) -> Result<()> {
    ensure!(
        period.is_none_or(|period| period >= HISTORY_WINDOW),
        "the period must be at least {HISTORY_WINDOW}, which scoring looks back"
    );
    let actor = Actor::User(storage.get_current_user()?);
    storage.write(|tx| {
        audit::record_event(tx, tx.now(), None, Stage::Casework, &actor, &EventPayload::RetentionSet { period })?;
        tx.settings_mut().set_setting(Setting::Retention, &period.map(|period| period.to_string()).unwrap_or_default())
    })
}

/// What may be removed, as of one transaction.
struct Expiry<'a> {
    db: &'a ReadTransaction,
    cutoff: Time,
    legal_holds: LegalHolds,
    alerts_with_unsent_actions: BTreeSet<AlertId>,
    /// The results of `is_group_kept`.
    kept_groups: RefCell<BTreeMap<InvestigationId, bool>>,
}

impl<'a> Expiry<'a> {
    fn load(db: &'a ReadTransaction, cutoff: Time) -> Result<Self> {
        Ok(Self {
            db,
            cutoff,
            kept_groups: RefCell::default(),
            legal_holds: db.legal_holds().list_holds()?,
            alerts_with_unsent_actions: db
                .actions()
                .list_outstanding_actions()?
                .into_iter()
                .map(|action| action.alert_id)
                .collect(),
        })
    }

    /// True if the alert's customer, or the other party of its payment, is under a legal hold.
    fn is_held(&self, alert_id: &AlertId) -> Result<bool> {
        if self.legal_holds.0.is_empty() {
            return Ok(false);
        }
        let Some((alert, _)) = self.db.alerts().get_alert(alert_id)? else { return Ok(false) };
        let payment = alert.txn_id.map(|id| self.db.payments().get_payment(&id)).transpose()?.flatten();
        Ok(self.legal_holds.covers_customer(&alert.customer_id)
            || payment.is_some_and(|payment| self.legal_holds.find_held_party(&payment).is_some()))
    }

    /// A group's shared notes are recorded under any of its alerts, so all of them stay while one is open or held.
    fn is_group_kept(&self, id: InvestigationId) -> Result<bool> {
        if let Some(is_kept) = self.kept_groups.borrow().get(&id) {
            return Ok(*is_kept);
        }
        let mut is_kept = false;
        for member in
            self.db.investigations().get_investigation(id, self.db.now())?.iter().flat_map(|group| &group.members)
        {
            is_kept = is_kept || !member.is_closed || self.is_held(&member.alert_id)?;
        }
        self.kept_groups.borrow_mut().insert(id, is_kept);
        Ok(is_kept)
    }

    /// True if the alert is closed or removed, and nothing has happened on it since the cutoff.
    fn is_case_expired(&self, alert_id: &AlertId) -> Result<bool> {
        let row = self.db.queue().get_row(alert_id, self.db.now())?;
        if row.as_ref().is_some_and(|row| !row.is_closed())
            || self.alerts_with_unsent_actions.contains(alert_id)
            || self.is_held(alert_id)?
            || row.and_then(|row| row.investigation_id).map_or(Ok(false), |id| self.is_group_kept(id))?
        {
            return Ok(false);
        }
        let query = AuditQuery { alert: Some(alert_id.clone()), is_newest_first: true, ..AuditQuery::default() };
        Ok(audit::list_events(self.db, &query, 1)?.iter().all(|event| event.at < self.cutoff))
    }

    fn is_payment_expired(&self, payment: &Payment) -> Result<bool> {
        let mut is_expired = payment.at < self.cutoff && self.legal_holds.find_held_party(payment).is_none();
        for (alert_id, _) in self.db.alerts().list_referencing_alerts(&payment.txn_id)? {
            is_expired = is_expired && self.is_case_expired(&alert_id)?;
        }
        Ok(is_expired)
    }

    fn select_cases(&self, alert_ids: &[AlertId]) -> Result<Vec<AlertId>> {
        alert_ids
            .iter()
            .filter_map(|id| self.is_case_expired(id).map(|is_expired| is_expired.then(|| id.clone())).transpose())
            .collect()
    }

    fn select_payments(&self, payment_ids: &[PaymentId]) -> Result<Vec<Payment>> {
        self.db.prefetch(|prefetcher| prefetcher.fetch_alerts_on_payments(payment_ids.iter()))?;
        let payments = self.db.payments().get_payments(&Vec::from_iter(payment_ids))?.into_values();
        payments
            .filter_map(|payment| {
                self.is_payment_expired(&payment).map(|is_expired| is_expired.then_some(payment)).transpose()
            })
            .collect()
    }
}

struct RetentionRun<'a> {
    storage: &'a Storage,
    cutoff: Time,
    /// `None` only counts.
    actor: Option<Actor>,
}

impl RetentionRun<'_> {
    /// Leaves of each case its ids, its rule, its amount, and who decided what and when.
    fn remove_cases(&self, tx: &WriteTransaction, actor: &Actor, alert_ids: &[AlertId]) -> Result<()> {
        let mut erasure = AuditErasure::default();
        for id in alert_ids {
            let query = AuditQuery { alert: Some(id.clone()), ..AuditQuery::default() };
            tx.audit().map_first_events(&query, usize::MAX, |event| erasure.add_event(tx, &event, |_| true))?;
            tx.revisions()
                .list_stored_revisions(id)?
                .into_iter()
                .for_each(|revision| erasure.remove_revision(revision.alert_id, revision.number));
        }
        erasure.commit(tx, actor, ErasureSubject::Before(self.cutoff), alert_ids.len())?;
        let mut projection = ProjectionWriter::new(tx, tx.now())?;
        for id in alert_ids {
            let Some((alert, _)) = tx.alerts().get_alert(id)? else { continue };
            let case = tx.alerts().load_case_file(id)?;
            let details = PaymentDetails {
                currency: case.details.currency,
                status: case.details.status,
                ..PaymentDetails::default()
            };
            Alert {
                at: Some(case.as_of),
                amount: case.amount,
                details,
                attributes: Default::default(),
                ..alert.clone()
            }
            .save(Some(&alert), &mut projection)?;
            tx.revisions_mut().delete_model_notes(id)?;
            tx.erasure_mut().clear_case(id)?;
            let decisions = tx.decisions().list_decisions(id)?;
            decisions
                .iter()
                .flat_map(|decision| &decision.payload.actions)
                .try_for_each(|action| tx.erasure_mut().erase_action_remark(&action.id))?;
        }
        projection.flush()
    }

    fn remove_payments(&self, tx: &WriteTransaction, actor: &Actor, payments: &[Payment]) -> Result<()> {
        AuditErasure::default().commit(tx, actor, ErasureSubject::Before(self.cutoff), payments.len())?;
        let mut projection = ProjectionWriter::new(tx, tx.now())?;
        for payment in payments {
            tx.payments_mut().delete_dependents(&payment.txn_id)?;
            payment.delete(&mut projection)?;
        }
        projection.flush()
    }

    /// Pages through the candidates that `list_ids` returns after an id, and removes those that `select` returns.
    fn run_batches<Id: ToString, T>(
        &self,
        rows_per_millisecond: usize,
        list_ids: impl Fn(&ReadTransaction, &str, usize) -> Result<Vec<Id>>,
        select: impl Fn(&Expiry, &[Id]) -> Result<Vec<T>>,
        remove: impl Fn(&WriteTransaction, &Actor, &[T]) -> Result<()>,
    ) -> Result<usize> {
        let (mut last_id, mut count) = (String::new(), 0);
        loop {
            let batch = self.storage.begin_batch()?;
            let ids = self
                .storage
                .read(|db| list_ids(db, &last_id, batch.time_budget.as_millis() as usize * rows_per_millisecond))?;
            let Some(id) = ids.last() else { return Ok(count) };
            last_id = id.to_string();
            let select_expired = |db: &ReadTransaction| select(&Expiry::load(db, self.cutoff)?, &ids);
            let Some(actor) = &self.actor else {
                count += self.storage.read(select_expired)?.len();
                continue;
            };
            count += batch.write(|tx| match &select_expired(tx)?[..] {
                [] => Ok(0),
                expired => remove(tx, actor, expired).map(|()| expired.len()),
            })?;
            batch.finish(true);
            self.storage.merge_timeline_log(MAX_LOG_BYTES)?;
        }
    }

    /// Returns the events that changed a payment which is stored, or which are themselves from before the cutoff.
    fn list_payment_changes(&self) -> Result<Vec<(i64, PaymentId, Option<CustomerId>)>> {
        let mut changes = Vec::new();
        self.storage.read(|db| {
            for_each_record_change(db, |change| {
                if let Some(id) = change.get_payment_id()
                    && (change.at < self.cutoff || db.payments().get_payment(&id)?.is_some())
                {
                    changes.push((change.seq, id, change.customer_id));
                }
                Ok(())
            })
        })?;
        Ok(changes)
    }

    /// Erases what `payment_changes` and earlier imports still hold of the removed payments.
    fn remove_earlier_versions(
        &self,
        actor: &Actor,
        payment_changes: &[(i64, PaymentId, Option<CustomerId>)],
    ) -> Result<()> {
        self.storage.write(|tx| {
            let (mut erasure, legal_holds) = (AuditErasure::default(), tx.legal_holds().list_holds()?);
            let payments = tx.payments().get_payments(&Vec::from_iter(payment_changes.iter().map(|(_, id, _)| id)))?;
            for (seq, id, customer_id) in payment_changes {
                if !payments.contains_key(id) && !customer_id.as_ref().is_some_and(|id| legal_holds.covers_customer(id))
                {
                    tx.audit().map_first_events(&AuditQuery::from_seq(*seq), 1, |event| {
                        erasure.add_event(tx, &event, |_| true)
                    })?;
                }
            }
            if erasure.count_events() > 0 {
                erasure.commit(tx, actor, ErasureSubject::Before(self.cutoff), 0)?;
            }
            tx.payments_mut().delete_orphaned_aliases()?;
            tx.replaced_rows_mut().delete_orphaned_rows()?;
            ProjectionWriter::new(tx, tx.now())?.flush_and_merge()
        })
    }

    fn remove_rejects_files(&self) -> Result<usize> {
        // A held customer's rejected rows could be in any file.
        if !self.storage.read(|db| db.legal_holds().list_holds())?.0.is_empty() {
            return Ok(0);
        }
        let is_expired = |path: &PathBuf| {
            let modified_at = path
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|at| jiff::Timestamp::try_from(at).ok());
            modified_at.is_some_and(|at| Time::from(at) < self.cutoff)
        };
        let paths = Vec::from_iter(
            list_rejects_files(&self.storage.location().get_rejects_directory()?)?.into_iter().filter(is_expired),
        );
        for path in paths.iter().filter(|_| self.actor.is_some()) {
            std::fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(paths.len())
    }
}

/// Removes what is from before `cutoff`, in batches, or only counts it if `is_preview`. The caller must then purge the
/// deleted data from the files.
pub fn apply_retention(storage: &Storage, cutoff: Time, is_preview: bool) -> Result<RetentionTotals> {
    let run =
        RetentionRun { storage, cutoff, actor: Some(Actor::User(storage.get_current_user()?)).filter(|_| !is_preview) };
    let payment_changes = if is_preview { Vec::new() } else { run.list_payment_changes()? };
    let case_count = run.run_batches(
        CASES_PER_BUDGET_MILLISECOND,
        |db, last_id, limit| db.erasure().list_alerts_with_old_revisions(cutoff, last_id, limit),
        |expiry, ids| expiry.select_cases(ids),
        |tx, actor, ids| run.remove_cases(tx, actor, ids),
    )?;
    let payment_count = run.run_batches(
        PAYMENTS_PER_BUDGET_MILLISECOND,
        |db, last_id, limit| db.erasure().list_old_payments(cutoff, last_id, limit),
        |expiry, ids| expiry.select_payments(ids),
        |tx, actor, payments| run.remove_payments(tx, actor, payments),
    )?;
    run.actor.iter().try_for_each(|actor| run.remove_earlier_versions(actor, &payment_changes))?;
    Ok(RetentionTotals { case_count, payment_count, rejects_file_count: run.remove_rejects_files()? })
}
