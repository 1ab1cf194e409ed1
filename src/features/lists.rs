//! Looks up a case's entities on the block, watch and allow lists.

use anyhow::Result;

use super::reader::FeatureReader;
use crate::domain::entities::NamedEntity;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::PayeeKey;
use crate::domain::lists::{ListEntry, ListKind, ListMatch};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;

const MAX_CACHED_ENTITIES: usize = 100_000;

impl FeatureReader<'_> {
    /// Returns the entities of `case` that can be put on a list, beginning with the payee.
    pub fn list_case_entities(&self, case: &CaseFile) -> Result<Vec<NamedEntity>> {
        let details = &case.details;
        let built_in_entities = [
            details.get_payee_key().as_ref().map(NamedEntity::from_payee),
            Some(NamedEntity::from_customer(&case.customer_id)),
            details.card_id.as_ref().map(|card| NamedEntity::from_card(card, &case.customer_id)),
            details.device_id.as_ref().map(NamedEntity::from_device),
        ];
        Ok(built_in_entities.into_iter().flatten().chain(self.list_attribute_entities(case)?).collect())
    }

    /// Returns the entries on the entities of `case` that have not expired by `now`, block entries first.
    pub fn find_list_entries(&mut self, case: &CaseFile, now: Time) -> Result<Vec<ListEntry>> {
        let lists = self.db.lists();
        let presence = self.get_presence()?;
        if !presence.has_list_entries {
            return Ok(Vec::new());
        }
        let mut entities = Vec::from_iter(case.iter_entities().map(|entity| (entity, true)));
        if presence.has_attribute_list_entries {
            entities.extend(self.list_attribute_entities(case)?.into_iter().map(|named| (named.entity, true)));
        }
        // A payer can type any name, and trust in a customer does not extend to those who pay them.
        let name_key =
            case.details.payee_id.as_ref().and(PayeeKey::from_id_or_name(None, case.details.payee.as_deref()));
        let counterparty = case.details.get_counterparty_account().map(|id| Entity::from_customer(&id.into()));
        entities.extend(name_key.iter().map(Entity::from_payee).chain(counterparty).map(|entity| (entity, false)));
        let mut entries = Vec::new();
        for (entity, can_allow) in entities {
            if self.list_cache.len() == MAX_CACHED_ENTITIES {
                self.list_cache.clear();
            }
            if !self.list_cache.contains_key(&entity) {
                self.list_cache.insert(entity.clone(), lists.list_entity_entries(&entity)?);
            }
            let applies = |entry: &&ListEntry| !entry.is_expired(now) && (can_allow || entry.list != ListKind::Allow);
            entries.extend(self.list_cache[&entity].iter().filter(applies).cloned());
        }
        entries.sort_by_key(|entry| entry.list);
        entries.dedup();
        Ok(entries)
    }

    /// A backtest sees only the entries that existed at the time of the payment.
    pub(super) fn find_list_matches(&mut self, case: &CaseFile) -> Result<Vec<ListMatch>> {
        let mut entries = self.find_list_entries(case, self.list_time.unwrap_or(self.known_by))?;
        entries.retain(|entry| self.list_time.is_some() || entry.added_at <= self.known_by);
        entries.iter().filter_map(|entry| entry.expires_at).for_each(|at| self.schedule_rescore(at));
        let mut matches =
            Vec::from_iter(entries.into_iter().map(|entry| ListMatch { list: entry.list, kind: entry.kind }));
        matches.dedup();
        Ok(matches)
    }
}
