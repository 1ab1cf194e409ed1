//! Works out every change that erasing one customer makes, and applies them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::identity::{CustomerRecords, Identity};
use super::mentions::Mentions;
use super::record_changes::RecordChange;
use super::scrubbing::Scope;
use crate::audit::{self, AuditErasure, ChainWriter};
use crate::domain::audit_format::{ERASED_TEXT, get_kind, is_format_1};
use crate::domain::erasure::{ErasureSubject, LegalHolds};
use crate::domain::event::{Actor, EventPayload};
use crate::domain::ids::{ActionId, AlertId, CustomerId, UserName};
use crate::domain::lists::ListEntry;
use crate::domain::records::{Alert, Customer, Payment};
use crate::domain::timeline::Entity;
use crate::pipeline::{PendingRevision, score_cases};
use crate::storage::{
    AuditQuery, ImportTable, ProjectionWriter, ReadTransaction, StoredEvent, StoredRecord, StoredRevision,
    WriteTransaction,
};

/// The kinds of event whose texts a person has written.
const WRITTEN_KINDS: [&str; 6] = ["note", "investigation", "call", "decision", "reviewed", "question"];

/// A record before and after the erasure.
type Change<R> = (R, R);

#[derive(Default)]
pub(super) struct ErasurePlan {
    pub customers: Vec<Change<Customer>>,
    pub payments: Vec<Change<Payment>>,
    pub alerts: Vec<Change<Alert>>,
    pub audit: AuditErasure,
    pub drafts: Vec<(AlertId, UserName)>,
    pub alerts_with_model_notes: Vec<AlertId>,
    alerts_with_group_reasons: Vec<AlertId>,
    alerts_with_payee: Vec<AlertId>,
    action_remarks: Vec<ActionId>,
    /// The entries in force, with their reasons erased.
    pub list_entries: Vec<ListEntry>,
    pub list_proposals: Vec<ListEntry>,
    /// The stored alerts that involve or mention the customer.
    examined_alert_ids: Vec<AlertId>,
    /// The alerts of other customers, or of a shared group, that lose a text.
    pub other_alert_ids: BTreeSet<AlertId>,
    /// The other customers whose records mention this one, and stay as they are.
    pub held_customer_ids: BTreeSet<CustomerId>,
}

struct Planner<'a> {
    db: &'a ReadTransaction,
    identity: &'a Identity,
    legal_holds: LegalHolds,
    /// For each examined alert, how much of its texts is erased. `None` is nothing.
    alert_scopes: BTreeMap<AlertId, Option<Scope<'a>>>,
    /// The alerts that involve the customer, and the others in their groups.
    related_alert_ids: BTreeSet<AlertId>,
    plan: ErasurePlan,
}

impl<'a> Planner<'a> {
    fn build_scope(&self, is_own: bool, is_involved: bool) -> Scope<'a> {
        let Identity { customer_id, exclusive_matcher, full_matcher, .. } = self.identity;
        Scope { customer_id, matcher: if is_own || is_involved { full_matcher } else { exclusive_matcher }, is_own }
    }

    /// Returns `None` if `owner` is under a legal hold.
    fn get_scope(&mut self, owner: &CustomerId, is_involved: bool) -> Option<Scope<'a>> {
        if self.legal_holds.covers_customer(owner) && *owner != self.identity.customer_id {
            self.plan.held_customer_ids.insert(owner.clone());
            return None;
        }
        Some(self.build_scope(*owner == self.identity.customer_id, is_involved))
    }

    fn get_held_party_or_payer(&self, payment: &Payment) -> CustomerId {
        let held_party = self.legal_holds.find_held_party(payment).filter(|id| **id != self.identity.customer_id);
        held_party.unwrap_or(&payment.customer_id).clone()
    }

    fn add_customer(&mut self, id: &CustomerId) -> Result<()> {
        let Some((customer, scope)) = self.db.customers().get_customer(id)?.zip(self.get_scope(id, false)) else {
            return Ok(());
        };
        let mut erased = if scope.is_own { customer.without_personal_data() } else { customer.clone() };
        scope.scrub_attributes(&mut erased.attributes);
        self.plan.customers.extend((erased != customer).then_some((customer, erased)));
        Ok(())
    }

    fn add_payment(&mut self, payment: Payment) {
        let owner = self.get_held_party_or_payer(&payment);
        let scope = self.get_scope(&owner, payment.involves_customer(&self.identity.customer_id));
        let erased = scope.map(|scope| scope.scrub_payment(payment.clone())).filter(|erased| *erased != payment);
        self.plan.payments.extend(erased.map(|erased| (payment, erased)));
    }

    fn add_revisions(&mut self, stored_revisions: Vec<StoredRevision>, scope: Scope) -> Result<()> {
        for stored in stored_revisions {
            let revision = stored.clone().into_revision()?;
            // An import can have moved the alert to another customer since.
            let is_own = revision.evidence.case.customer_id == self.identity.customer_id;
            let erased = if is_own { self.build_scope(true, true) } else { scope }.scrub_revision(revision.clone());
            if erased != revision {
                let body = StoredRevision::serialise_body(&erased.evidence, &erased.assessment)?;
                self.plan.audit.replace_revision(StoredRevision { body, ..stored });
            }
        }
        Ok(())
    }

    fn add_alert(&mut self, id: &AlertId, is_involved: bool) -> Result<()> {
        let (db, revisions) = (self.db, self.db.revisions().list_stored_revisions(id)?);
        let alert = db.alerts().get_alert(id)?.map(|(alert, _)| alert);
        let scored_customer_id = revisions
            .last()
            .cloned()
            .map(StoredRevision::into_revision)
            .transpose()?
            .map(|revision| revision.evidence.case.customer_id);
        let Some(owner) = alert.as_ref().map(|alert| alert.customer_id.clone()).or(scored_customer_id) else {
            return Ok(());
        };
        let scope = self.get_scope(&owner, is_involved);
        self.alert_scopes.insert(id.clone(), scope);
        let Some(scope) = scope else { return Ok(()) };
        self.add_revisions(revisions, scope)?;
        let (plan, is_selected_json) =
            (&mut self.plan, |json: &String| scope.is_own || scope.matcher.is_match_in_json(json));
        plan.alerts_with_model_notes
            .extend(db.erasure().list_model_notes(id)?.iter().any(is_selected_json).then(|| id.clone()));
        let drafts =
            db.drafts().list_drafts(id)?.into_iter().filter(|(_, text)| scope.is_selected(&text.as_str().into()));
        plan.drafts.extend(drafts.map(|(author, _)| (id.clone(), author)));
        let Some(alert) = alert else { return Ok(()) };
        let (erased, row) = (scope.scrub_alert(alert.clone()), db.queue().require_row(id, db.now())?);
        plan.alerts.extend((erased != alert).then_some((alert, erased)));
        let reasons =
            db.investigations().get_member(id, db.now())?.map(|member| member.membership.reasons).unwrap_or_default();
        plan.alerts_with_group_reasons
            .extend(reasons.iter().any(|reason| scope.matcher.is_match(reason)).then(|| id.clone()));
        let mut details = db.alerts().load_case_file(id)?.details;
        details.payee = row.payee.map(Into::into);
        scope.scrub_payee(&mut details);
        plan.alerts_with_payee.extend(details.payee.is_none().then(|| id.clone()));
        plan.examined_alert_ids.push(id.clone());
        if is_involved && self.related_alert_ids.insert(id.clone()) {
            let group =
                row.investigation_id.map(|id| db.investigations().get_investigation(id, db.now())).transpose()?;
            self.related_alert_ids
                .extend(group.flatten().into_iter().flat_map(|group| group.members).map(|member| member.alert_id));
        }
        Ok(())
    }

    fn is_own_list_entry(&self, entry: &ListEntry) -> bool {
        let own_entity = Entity::from_customer(&self.identity.customer_id);
        // An event's texts are selected by value, and its entity must stay.
        [entry.value.as_str(), entry.entity.as_str()].iter().all(|text| *text != entry.reason)
            && (entry.entity == own_entity || Some(&entry.entity) == own_entity.to_customer_as_payee().as_ref())
    }

    fn add_event(&mut self, event: &StoredEvent) -> Result<()> {
        let (db, customer_id, default_scope) = (self.db, &self.identity.customer_id, self.build_scope(false, false));
        let mut own_reason = None;
        let scope = match (event.alert_id.map(AlertId::new), get_kind(event.body)) {
            // A shared note is about the whole group, and is recorded under any of its alerts.
            (Some(alert_id), Some("investigation")) => {
                let group_id = db.queue().get_row(&alert_id, db.now())?.and_then(|row| row.investigation_id);
                let group =
                    group_id.map(|id| db.investigations().get_investigation(id, db.now())).transpose()?.flatten();
                let has_others =
                    group.is_some_and(|group| group.members.iter().any(|member| member.customer_id != *customer_id));
                let scope = self.alert_scopes.get(&alert_id).copied().unwrap_or(Some(default_scope));
                scope.map(|scope| Scope { is_own: scope.is_own && !has_others, ..scope })
            }
            (Some(alert_id), _) => match self.alert_scopes.get(&alert_id) {
                Some(scope) => *scope,
                None => db
                    .queue()
                    .get_row(&alert_id, db.now())?
                    .map_or(Some(default_scope), |row| self.get_scope(&row.customer_id, false)),
            },
            (None, Some("record_changed")) => self.get_change_scope(event)?,
            (None, _) => Some(match audit::decode_event(event)?.payload {
                EventPayload::LegalHoldPlaced { customer_id: id, .. } => self.build_scope(id == *customer_id, false),
                EventPayload::ListEntryAdded(entry) | EventPayload::ListEntryRemoved(entry) => {
                    own_reason = self.is_own_list_entry(&entry).then_some(entry.reason);
                    default_scope
                }
                _ => default_scope,
            }),
        };
        let Some(scope) = scope else { return Ok(()) };
        let (alert_id, previous_count) = (event.alert_id.map(AlertId::new), self.plan.audit.count_events());
        let is_written_on_related_case = get_kind(event.body).is_some_and(|kind| WRITTEN_KINDS.contains(&kind))
            && alert_id.as_ref().is_some_and(|id| self.related_alert_ids.contains(id));
        self.plan.audit.add_event(db, event, |text| {
            scope.is_selected(text)
                || own_reason.as_ref().is_some_and(|reason| text == reason)
                || is_written_on_related_case && self.identity.name_part_matcher.is_match_in_value(text)
        })?;
        let is_changed = self.plan.audit.count_events() > previous_count;
        self.plan.other_alert_ids.extend(alert_id.filter(|_| is_changed && !scope.is_own));
        Ok(())
    }

    fn get_change_scope(&mut self, event: &StoredEvent) -> Result<Option<Scope<'a>>> {
        let change = RecordChange::from_event(audit::decode_event(event)?).context("the event is not a change")?;
        let payment = change.get_payment_id().map(|id| self.db.payments().get_payment(&id)).transpose()?.flatten();
        let is_involved = payment.as_ref().is_some_and(|payment| payment.involves_customer(&self.identity.customer_id));
        Ok(match change.customer_id.or(payment.map(|payment| payment.customer_id)) {
            Some(owner) => {
                self.get_scope(&owner, is_involved).map(|scope| Scope { is_own: scope.is_own || is_involved, ..scope })
            }
            None => Some(self.build_scope(false, false)),
        })
    }

    fn add_events(&mut self, mentions: &Mentions) -> Result<()> {
        let alert_queries = (self.alert_scopes.keys().chain(&self.related_alert_ids))
            .map(|id| AuditQuery { alert: Some(id.clone()), ..AuditQuery::default() });
        let seq_queries = mentions.event_seqs.iter().map(|seq| AuditQuery::from_seq(*seq));
        let later_query = AuditQuery { after_seq: Some(mentions.last_seq), ..AuditQuery::default() };
        let (db, mut seen_seqs) = (self.db, BTreeSet::new());
        for query in Vec::from_iter(alert_queries.chain(seq_queries).chain([later_query])) {
            db.audit().map_first_events(&query, usize::MAX, |event| match seen_seqs.insert(event.seq) {
                true if event.texts.is_some() || is_format_1(event.body) => self.add_event(&event),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn add_lists_and_actions(&mut self) -> Result<()> {
        let matcher = &self.identity.exclusive_matcher;
        let has_personal_reason = |entry: &ListEntry| {
            entry.reason != ERASED_TEXT && (self.is_own_list_entry(entry) || matcher.is_match(&entry.reason))
        };
        let entries = self.db.lists().list_entries(usize::MAX)?.into_iter().filter(has_personal_reason);
        let list_entries = entries.map(|entry| ListEntry { reason: ERASED_TEXT.to_owned(), ..entry }).collect();
        let mut proposals = self.db.lists().list_proposals()?;
        proposals.retain(|entry| has_personal_reason(entry) || matcher.is_match(&entry.value));
        (self.plan.list_entries, self.plan.list_proposals) = (list_entries, proposals);
        self.db.actions().for_each_action(|action| {
            let is_own = action.action_request.customer_id == self.identity.customer_id;
            let remark = action.remark.filter(|remark| remark != ERASED_TEXT && (is_own || matcher.is_match(remark)));
            self.plan.action_remarks.extend(remark.map(|_| action.id));
            Ok(())
        })
    }
}

impl ErasurePlan {
    pub fn build(db: &ReadTransaction, identity: &Identity, mentions: &Mentions) -> Result<Self> {
        let (customer_id, records) = (&identity.customer_id, CustomerRecords::load(db, &identity.customer_id)?);
        let mut planner = Planner {
            db,
            identity,
            legal_holds: db.legal_holds().list_holds()?,
            alert_scopes: BTreeMap::new(),
            related_alert_ids: BTreeSet::new(),
            plan: Self::default(),
        };
        BTreeSet::from_iter(mentions.customer_ids.iter().chain([customer_id]))
            .into_iter()
            .try_for_each(|id| planner.add_customer(id))?;
        let involved_ids = BTreeSet::from_iter(records.payments.iter().map(|payment| &payment.txn_id));
        let other_ids = Vec::from_iter(mentions.payment_ids.iter().filter(|id| !involved_ids.contains(id)));
        let mut is_involved_by_alert = BTreeMap::from_iter(mentions.alert_ids.iter().map(|id| (id.clone(), false)));
        for payment in records.payments.into_iter().chain(db.payments().get_payments(&other_ids)?.into_values()) {
            for (alert_id, _) in db.alerts().list_referencing_alerts(&payment.txn_id)? {
                *is_involved_by_alert.entry(alert_id).or_default() |= payment.involves_customer(customer_id);
            }
            planner.add_payment(payment);
        }
        for payee in Entity::from_customer(customer_id).to_customer_as_payee().iter() {
            for alert_id in db.queue().list_entity_alert_ids(payee)? {
                let is_transfer = db.alerts().load_case_file(&alert_id)?.details.get_counterparty_account().is_some();
                is_involved_by_alert.extend(is_transfer.then_some((alert_id, true)));
            }
        }
        is_involved_by_alert.extend(records.alert_ids.into_iter().map(|id| (id, true)));
        is_involved_by_alert.iter().try_for_each(|(id, is_involved)| planner.add_alert(id, *is_involved))?;
        planner.add_events(mentions)?;
        planner.add_lists_and_actions()?;
        Ok(planner.plan)
    }

    pub fn apply(&self, tx: &WriteTransaction, identity: &Identity, actor: &Actor) -> Result<()> {
        fn save_all<R: StoredRecord>(
            table: ImportTable,
            changes: &[Change<R>],
            projection: &mut ProjectionWriter,
        ) -> Result<()> {
            let tx = projection.tx;
            changes.iter().try_for_each(|(previous, erased)| {
                tx.imports_mut()
                    .preserve_import_id(table, &erased.format_id(), || erased.save(Some(previous), projection))
            })
        }
        let record_count = self.customers.len() + self.payments.len() + self.alerts.len();
        self.audit.commit(tx, actor, ErasureSubject::Customer(identity.customer_id.clone()), record_count)?;
        let mut projection = ProjectionWriter::new(tx, tx.now())?;
        save_all(ImportTable::Customer, &self.customers, &mut projection)?;
        save_all(ImportTable::Txn, &self.payments, &mut projection)?;
        save_all(ImportTable::Alert, &self.alerts, &mut projection)?;
        projection.flush_and_merge()?;
        tx.replaced_rows_mut().erase_customer_rows(&identity.customer_id, &identity.exclusive_matcher)?;
        self.drafts.iter().try_for_each(|(id, author)| tx.drafts_mut().save_draft(id, author, ""))?;
        self.alerts_with_model_notes.iter().try_for_each(|id| tx.revisions_mut().delete_model_notes(id))?;
        self.alerts_with_group_reasons.iter().try_for_each(|id| tx.erasure_mut().clear_group_reasons(id))?;
        self.alerts_with_payee
            .iter()
            .try_for_each(|id| tx.erasure_mut().reset_queue_payee(&tx.alerts().load_case_file(id)?))?;
        self.action_remarks.iter().try_for_each(|id| tx.erasure_mut().erase_action_remark(id))?;
        self.list_entries.iter().try_for_each(|entry| tx.lists_mut().save_entry(entry))?;
        self.list_proposals.iter().try_for_each(|entry| tx.lists_mut().delete_proposal(entry).map(drop))?;
        // A new revision also stops a scorer that read the earlier records from committing its own.
        let revisions = score_cases(tx, &self.examined_alert_ids)?;
        PendingRevision::commit_all(tx, &mut ChainWriter::open(tx)?, &Vec::from_iter(&revisions)).map(drop)
    }
}
