//! Imports entries for the lists. Those for the block and allow lists become proposals, which wait for the gate.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use super::writer::ListWriter;
use crate::domain::card::Tokeniser;
use crate::domain::entities::NamedEntity;
use crate::domain::entity_values::{EMAIL_KIND, IP_KIND, PHONE_KIND, STANDARD_KINDS, normalise_entity_value};
use crate::domain::ids::{CardId, PayeeKey};
use crate::domain::lists::{ListChange, ListEntry};
use crate::domain::text::join;
use crate::domain::time::Time;
use crate::domain::timeline::Entity;
use crate::ingest::ListRow;
use crate::storage::{ReadTransaction, Storage};

#[derive(Debug, Default)]
pub struct ListImportCounts {
    pub added_count: usize,
    pub proposed_count: usize,
    pub unchanged_count: usize,
}

struct EntityResolver<'a> {
    db: &'a ReadTransaction,
    tokeniser: &'a Tokeniser,
    attribute_kinds: BTreeSet<String>,
}

impl EntityResolver<'_> {
    /// `value` is the payee's name if payments have that name and not that id, or if it has a space and neither.
    fn resolve_payee(&self, value: &str) -> Result<PayeeKey> {
        let has_payments = |key: &PayeeKey| {
            let entries = self.db.timelines().get_timeline(&Entity::from_payee(key), Time::MIN, Time::FAR_FUTURE, 1);
            entries.map(|entries| !entries.is_empty())
        };
        let (id_key, name_key) = (PayeeKey::new(value), PayeeKey::from_name(value));
        Ok(if !has_payments(&id_key)? && (value.contains(' ') || has_payments(&name_key)?) { name_key } else { id_key })
    }

    fn resolve_entity(&self, kind: &str, value: &str) -> Result<NamedEntity> {
        let kind = match kind {
            "e_mail" | "email_address" | "e_mail_address" => EMAIL_KIND,
            "phone_number" => PHONE_KIND,
            "ip_address" => IP_KIND,
            _ if self.attribute_kinds.contains(kind) => kind,
            _ => kind.trim_end_matches("_id"),
        };
        Ok(match kind {
            "customer" | "account" => NamedEntity::from_customer(&value.into()),
            "payee" | "merchant" => NamedEntity::from_payee(&self.resolve_payee(value)?),
            "payee_name" => NamedEntity::from_payee(&PayeeKey::from_name(&self.tokeniser.scrub_text(value))),
            "device" => NamedEntity::from_device(&value.into()),
            "card" => {
                let card = CardId::new(self.tokeniser.tokenise_cell(value), None);
                ensure!(
                    !card.is_masked(),
                    "a masked number does not identify a card; list it from its case in the console"
                );
                NamedEntity::from_card(&card, &"".into())
            }
            kind => {
                ensure!(
                    self.attribute_kinds.contains(kind),
                    "there is no entity kind \"{kind}\"; the kinds are customer, payee, payee_name, card, device, {}",
                    join(&self.attribute_kinds, ", ")
                );
                let value = self.tokeniser.scrub_national_ids(&self.tokeniser.scrub_text(value)).into_owned();
                let key = normalise_entity_value(kind, &value)
                    .with_context(|| format!("the {kind} \"{value}\" identifies nobody"))?;
                NamedEntity { kind: kind.to_owned(), entity: Entity::from_attribute(kind, &key), value }
            }
        })
    }
}

/// Stores all of `rows` or none. Of several rows for one entity and list, the last counts.
pub fn import_list_rows(storage: &Storage, tokeniser: &Tokeniser, rows: Vec<ListRow>) -> Result<ListImportCounts> {
    let (current_user, mut counts) = (storage.get_current_user()?, ListImportCounts::default());
    let entries = storage.read(|db| {
        let kinds = db.attributes().list_definitions()?.into_iter().filter_map(|definition| definition.entity_kind);
        let resolver =
            EntityResolver { db, tokeniser, attribute_kinds: kinds.chain(STANDARD_KINDS.map(str::to_owned)).collect() };
        let (mut entries, row_count) = (BTreeMap::new(), rows.len());
        for ListRow { line, list, kind, value, reason, expires_at } in rows {
            let NamedEntity { kind, value, entity } =
                resolver.resolve_entity(&kind, &value).with_context(|| format!("line {line}"))?;
            let (reason, key) = (tokeniser.scrub_text(&reason).into_owned(), (entity.clone(), list));
            let is_same =
                |other: &ListEntry| (other.list, &other.reason, other.expires_at) == (list, &reason, expires_at);
            if db.lists().list_entity_entries(&entity)?.iter().any(is_same) {
                entries.remove(&key);
            } else {
                let (author, added_at) = (current_user.clone(), db.now());
                entries.insert(key, ListEntry { list, kind, value, entity, reason, author, added_at, expires_at });
            }
        }
        counts.unchanged_count = row_count - entries.len();
        Ok(entries)
    })?;
    let (proposals, additions): (Vec<_>, Vec<_>) =
        entries.into_values().partition(|entry| entry.list.needs_confirmation());
    (counts.proposed_count, counts.added_count) = (proposals.len(), additions.len());
    storage.write(|tx| {
        proposals.iter().try_for_each(|entry| tx.lists_mut().save_proposal(entry))?;
        let changes = Vec::from_iter(additions.into_iter().map(ListChange::Add));
        ListWriter { tx, tokeniser, current_user: &current_user }.apply_watch_changes(&changes)
    })?;
    Ok(counts)
}
