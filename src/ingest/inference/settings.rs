//! Settings persisted by earlier imports, so that the user specifies each option only once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::storage::{ReadTransaction, Setting, WriteTransaction};

#[derive(Debug, Clone, Default)]
struct Entries {
    values: BTreeMap<String, String>,
    unsaved_keys: BTreeSet<String>,
}

/// Shared by the files of one command, and by the threads that parse and write them.
#[derive(Debug, Clone, Default)]
pub struct ImportSettings {
    entries: Arc<Mutex<Entries>>,
    /// The id fields in which release 0.3.0 or earlier stored tokens, joined by spaces.
    pub(crate) fields_with_legacy_tokens: String,
}

impl ImportSettings {
    pub(crate) fn load(db: &ReadTransaction) -> Result<Self> {
        let entries = Entries { values: db.settings().list_import_settings()?, unsaved_keys: BTreeSet::new() };
        let fields_with_legacy_tokens = db.settings().get_setting(Setting::FieldsWithOldTokens)?.unwrap_or_default();
        Ok(Self { entries: Arc::new(entries.into()), fields_with_legacy_tokens })
    }

    /// Returns a copy whose changes do not affect `self`.
    pub(crate) fn detach(&self) -> Self {
        Self { entries: Arc::new(self.lock().clone().into()), ..self.clone() }
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, key: &str) -> Option<String> {
        self.lock().values.get(key).cloned()
    }

    /// The keys that begin with `prefix`, and their values.
    pub(crate) fn list_by_prefix(&self, prefix: &str) -> Vec<(String, String)> {
        let entries = self.lock();
        entries
            .values
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub(crate) fn set(&self, key: &str, value: &str) {
        let mut entries = self.lock();
        if entries.values.insert(key.to_owned(), value.to_owned()).as_deref() != Some(value) {
            entries.unsaved_keys.insert(key.to_owned());
        }
    }

    pub(crate) fn has_unsaved_entries(&self) -> bool {
        !self.lock().unsaved_keys.is_empty()
    }

    /// True if another process has saved a setting that `self` lacks.
    pub(crate) fn is_outdated(&self, db: &ReadTransaction) -> Result<bool> {
        let (stored, entries) = (db.settings().list_import_settings()?, self.lock());
        Ok(stored
            .iter()
            .any(|(key, value)| entries.values.get(key) != Some(value) && !entries.unsaved_keys.contains(key)))
    }

    /// Writes the changed entries, and returns them for `mark_saved` once the transaction has committed.
    pub(crate) fn save(&self, tx: &WriteTransaction) -> Result<Vec<(String, String)>> {
        let entries = self.lock();
        let changed =
            entries.unsaved_keys.iter().filter_map(|key| Some((key.clone(), entries.values.get(key)?.clone())));
        let changed: Vec<(String, String)> = changed.collect();
        drop(entries);
        changed.iter().try_for_each(|(key, value)| tx.settings_mut().set_import_setting(key, value)).map(|()| changed)
    }

    pub(crate) fn mark_saved(&self, saved: &[(String, String)]) {
        let mut entries = self.lock();
        for (key, value) in saved {
            if entries.values.get(key) == Some(value) {
                entries.unsaved_keys.remove(key);
            }
        }
    }
}
