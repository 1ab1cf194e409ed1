//! Stores changes to the lists, each with its audit event.

use anyhow::{Result, ensure};

use crate::audit::{ChainWriter, EventDraft};
use crate::casework::user_text::validate_text;
use crate::domain::card::Tokeniser;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::UserName;
use crate::domain::lists::{ListChange, ListEntry};
use crate::domain::text::format_thousands;
use crate::storage::{ProjectionWriter, WriteTransaction};

pub struct ListWriter<'a> {
    pub tx: &'a WriteTransaction<'a>,
    pub tokeniser: &'a Tokeniser,
    pub current_user: &'a UserName,
}

impl ListWriter<'_> {
    /// Fails if one of `changes` must pass the gate.
    #[allow(clippy::disallowed_methods, reason = "these changes need no confirmation")]
    pub fn apply_watch_changes(&self, changes: &[ListChange]) -> Result<String> {
        let needs_confirmation = changes.iter().any(|change| change.get_entry().list.needs_confirmation());
        ensure!(!needs_confirmation, "a change to the block list or the allow list needs a confirmation");
        self.apply_confirmed_changes(changes)
    }

    /// Returns the status message.
    pub fn apply_confirmed_changes(&self, changes: &[ListChange]) -> Result<String> {
        let (tx, now, actor) = (self.tx, self.tx.now(), Actor::User(self.current_user.clone()));
        let mut chain_writer = ChainWriter::open(tx)?;
        for change in changes {
            let payload = match change {
                ListChange::Add(entry) => {
                    let reason = validate_text(self.tokeniser, "the reason for an entry on a list", &entry.reason)?;
                    let entry = ListEntry { reason, added_at: now, ..entry.clone() };
                    tx.lists_mut().save_entry(&entry)?;
                    EventPayload::ListEntryAdded(entry)
                }
                ListChange::Remove(entry) => {
                    let is_deleted = tx.lists_mut().delete_entry(entry)?;
                    ensure!(is_deleted, "{} is not on the {} list", entry.to_named_entity(), entry.list);
                    EventPayload::ListEntryRemoved(entry.clone())
                }
            };
            let stage = if change.get_entry().list.needs_confirmation() { Stage::Gate } else { Stage::Casework };
            chain_writer.append(&EventDraft::new(now, None, stage, &actor, &payload)?)?;
        }
        self.enqueue_rescores(changes)?;
        tx.settings_mut().record_key_fingerprint(self.tokeniser)?;
        Ok(match changes {
            [ListChange::Add(entry)] => format!("Added {} to the {} list.", entry.to_named_entity(), entry.list),
            [ListChange::Remove(entry)] => format!("Removed {} from the {} list.", entry.to_named_entity(), entry.list),
            changes => format!("Added {} entries to the lists.", format_thousands(changes.len())),
        })
    }

    fn enqueue_rescores(&self, changes: &[ListChange]) -> Result<()> {
        let entities = changes.iter().map(|change| &change.get_entry().entity);
        // An alert whose payee has an id is not indexed under the payee's name.
        if entities.clone().filter_map(|entity| entity.to_payee_key()).any(|key| key.as_payee_id().is_none()) {
            return self.tx.jobs_mut().enqueue_full_rescore();
        }
        let mut projection = ProjectionWriter::new(self.tx, self.tx.now())?;
        for entity in entities.flat_map(|entity| entity.to_customer_as_payee().into_iter().chain([entity.clone()])) {
            projection.mark_entity_changed(entity);
        }
        projection.flush()
    }
}
