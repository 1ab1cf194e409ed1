//! The attribute definitions of one import, which its parser thread adds and its writer saves.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::domain::attributes::AttributeDefinition;
use crate::domain::records::RecordKind;
use crate::domain::text::join;

/// Clones share their definitions.
#[derive(Clone)]
pub struct AttributeCatalog {
    /// The database's definitions when the import started.
    pub stored: Arc<[AttributeDefinition]>,
    /// The definitions that this import uses. Each is added before the first record that has its attribute is sent.
    used: Arc<Mutex<Vec<AttributeDefinition>>>,
}

impl AttributeCatalog {
    pub fn new(stored: Vec<AttributeDefinition>) -> Self {
        Self { stored: stored.into(), used: Arc::default() }
    }

    fn lock_used(&self) -> MutexGuard<'_, Vec<AttributeDefinition>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_stored(&self, record_kind: RecordKind, name: &str) -> Option<&AttributeDefinition> {
        self.stored.iter().find(|stored| stored.record_kind == record_kind && stored.name == name)
    }

    /// True if `name` is its own entity kind on any kind of record, as `--entity` makes it.
    pub fn is_declared_entity(&self, name: &str) -> bool {
        self.stored.iter().any(|stored| stored.name == name && stored.entity_kind.as_deref() == Some(name))
    }

    pub fn add_definition(&self, definition: AttributeDefinition) {
        self.lock_used().push(definition);
    }

    /// Returns the new or changed definitions from index `*cursor` on, and advances `cursor` past them.
    pub fn list_changes(&self, cursor: &mut usize) -> Vec<AttributeDefinition> {
        let used = self.lock_used();
        let added = &used[std::mem::replace(cursor, used.len())..];
        added.iter().filter(|definition| !self.stored.contains(definition)).cloned().collect()
    }

    /// Returns the assumption that names the attributes that link customers, if there are any.
    pub fn format_entity_assumption(&self) -> Option<String> {
        let used = self.lock_used();
        let entities = used.iter().filter(|definition| definition.entity_kind.is_some());
        let names = join(entities.map(|definition| &definition.name), ", ");
        (!names.is_empty()).then(|| format!("customers are linked by equal values of {names} (--entity, --ignore)"))
    }
}
