//! Previews and commits the erasure of one customer.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::identity::{Identity, require_customer};
use super::mentions::Mentions;
use super::plan::ErasurePlan;
use crate::domain::decision::Action;
use crate::domain::event::Actor;
use crate::domain::identifier_matcher::Identifier;
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::text::{format_count, format_id_list, join};
use crate::domain::timeline::Entity;
use crate::ingest::{RejectedRows, list_rejects_files};
use crate::storage::{ReadTransaction, Storage};

const MAX_ID_LIST_WIDTH: usize = 60;

pub struct ErasurePreview {
    /// What goes, as a label and a count.
    pub counts: Vec<(&'static str, usize)>,
    /// The kinds of identifier that other texts are searched for. The values are not shown, since output gets logged.
    pub identifier_kinds: Vec<String>,
    /// The alerts of other customers, or of a shared group, that lose a whole note or reason.
    pub other_alert_ids: Vec<AlertId>,
    pub remaining_lines: Vec<String>,
    /// Why the customer cannot be erased now.
    pub blockers: Vec<String>,
}

pub struct CustomerErasure<'a> {
    storage: &'a Storage,
    identity: Identity,
    mentions: Mentions,
    rejected_rows: Vec<RejectedRows>,
}

fn list_kinds(identifiers: &[Identifier]) -> Vec<String> {
    let get_kind = |identifier: &Identifier| match identifier {
        Identifier::Name(_) => "name".to_owned(),
        Identifier::Contact(contact) => contact.kind.clone(),
    };
    identifiers.iter().map(get_kind).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

impl<'a> CustomerErasure<'a> {
    /// Searches the whole database and the rejects files in `rejects_directories`. Changes nothing.
    pub fn prepare(storage: &'a Storage, customer_id: &CustomerId, rejects_directories: &[PathBuf]) -> Result<Self> {
        let identity = storage.read(|db| Identity::load(db, customer_id))?;
        let mentions = Mentions::find(storage, &identity)?;
        let paths = rejects_directories
            .iter()
            .map(|directory| list_rejects_files(directory))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let held_ids = Vec::from_iter(storage.read(|db| db.legal_holds().list_holds())?.0.into_keys());
        let find_rows = |path| RejectedRows::find(path, customer_id, &identity.exclusive_matcher, &held_ids);
        let rejected_rows = paths.into_iter().map(find_rows).collect::<Result<_>>()?;
        Ok(Self { storage, identity, mentions, rejected_rows })
    }

    fn list_blockers(&self, db: &ReadTransaction) -> Result<Vec<String>> {
        let (customer_id, matcher) = (&self.identity.customer_id, &self.identity.exclusive_matcher);
        let open_alerts = db.queue().list_open_entity_alerts(&Entity::from_customer(customer_id), usize::MAX)?;
        let open_ids = Vec::from_iter(open_alerts.into_iter().map(|(_, alert_id)| alert_id));
        let mut blockers = Vec::from_iter((!open_ids.is_empty()).then(|| {
            format!("{}: {}", format_count(open_ids.len(), "open alert"), format_id_list(&open_ids, MAX_ID_LIST_WIDTH))
        }));
        let mut actions = db.actions().list_outstanding_actions()?;
        actions.retain(|Action { action_request, .. }| {
            action_request.customer_id == *customer_id || action_request.payee.as_deref() == Some(customer_id.as_str())
        });
        blockers.extend((!actions.is_empty()).then(|| {
            let (count, ids) =
                (format_count(actions.len(), "unsent action"), join(actions.iter().map(|action| &action.id), ","));
            format!("{count}: send, undo, or record as done with `triagedesk actions done {ids} REFERENCE`")
        }));
        blockers.extend(db.legal_holds().list_holds()?.covers_customer(customer_id).then(|| "a legal hold".to_owned()));
        // Only the gate changes the block list and the allow list.
        let entries = db.lists().list_entries(usize::MAX)?.into_iter();
        let entries = entries.filter(|entry| matcher.is_match(&entry.value) || matcher.is_match(entry.entity.as_str()));
        blockers.extend(entries.map(|entry| format!("an entry for their {} on the {} list", entry.kind, entry.list)));
        Ok(blockers)
    }

    fn build_preview(&self, db: &ReadTransaction, plan: &ErasurePlan) -> Result<ErasurePreview> {
        let counts = vec![
            ("profiles", plan.customers.len()),
            ("payments", plan.payments.len()),
            ("alerts", plan.alerts.len()),
            ("revisions", plan.audit.count_revisions()),
            ("notes, reasons and other events", plan.audit.count_events()),
            ("drafts and model notes", plan.drafts.len() + plan.alerts_with_model_notes.len()),
            ("list entries", plan.list_entries.len() + plan.list_proposals.len()),
            ("rejected rows", self.rejected_rows.iter().map(RejectedRows::count_rows).sum()),
        ];
        let (matcher, mut remaining_lines) = (&self.identity.exclusive_matcher, Vec::new());
        let shared_kinds = list_kinds(&self.identity.shared_identifiers);
        remaining_lines.extend((!shared_kinds.is_empty()).then(|| {
            format!("the {} in the records of other customers who have the same", join(shared_kinds, " and "))
        }));
        remaining_lines
            .extend(plan.held_customer_ids.iter().map(|id| format!("the records of {id}, who is under a legal hold")));
        let mut identifiers = self.identity.exclusive_identifiers.iter().chain(&self.identity.shared_identifiers);
        remaining_lines.extend((!identifiers.any(|identifier| matches!(identifier, Identifier::Name(_)))).then(|| {
            "the name in other customers' records, if any has it, since no profile gives the name".to_owned()
        }));
        let policies = db.erasure().list_mentioning_policies(matcher)?;
        remaining_lines.extend(
            policies.iter().map(|hash| format!("a value in the policy {}, which replay needs", hash.as_short_str())),
        );
        db.actions().for_each_action(|action| {
            let names_customer = action.action_request.payee.is_some_and(|payee| matcher.is_match(&payee));
            remaining_lines.extend(names_customer.then(|| format!("the payee that the action {} names", action.id)));
            Ok(())
        })?;
        remaining_lines.extend(
            matcher
                .is_match(self.identity.customer_id.as_str())
                .then(|| "the customer id, which is a name or a contact detail".to_owned()),
        );
        let identifier_kinds = list_kinds(&self.identity.exclusive_identifiers);
        Ok(ErasurePreview {
            counts,
            identifier_kinds,
            other_alert_ids: plan.other_alert_ids.iter().cloned().collect(),
            remaining_lines,
            blockers: self.list_blockers(db)?,
        })
    }

    pub fn preview(&self) -> Result<ErasurePreview> {
        self.storage.read(|db| {
            let preview = self.build_preview(db, &ErasurePlan::build(db, &self.identity, &self.mentions)?)?;
            // An undone import leaves texts in the audit log, and no record.
            if preview.counts.iter().all(|(_, count)| *count == 0) {
                require_customer(db, &self.identity.customer_id)?;
            }
            Ok(preview)
        })
    }

    /// Erases in one transaction. The caller must then purge the deleted data from the files.
    pub fn commit(&self) -> Result<()> {
        let actor = Actor::User(self.storage.get_current_user()?);
        self.storage.write(|tx| {
            let blockers = self.list_blockers(tx)?;
            ensure!(
                blockers.is_empty(),
                "{} cannot be erased because of {}",
                self.identity.customer_id,
                join(blockers, "; ")
            );
            ErasurePlan::build(tx, &self.identity, &self.mentions)?.apply(tx, &self.identity, &actor)?;
            // After the commit nothing would tell which rows to look for.
            self.rejected_rows.iter().try_for_each(RejectedRows::erase).context("the database is unchanged")
        })
    }
}
