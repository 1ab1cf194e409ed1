//! The state that the transactions of one import share: its id and its attribute definitions.

use std::cell::Cell;

use anyhow::Result;

use crate::domain::attributes::AttributeDefinition;
use crate::domain::event::Actor;
use crate::domain::time::Time;
use crate::ingest::attributes::catalog::AttributeCatalog;
use crate::storage::{ImportDescription, ProjectionWriter, WriteTransaction};

pub struct ImportSession<'a> {
    pub file_name: &'a str,
    pub rejects_reused_ids: bool,
    started_at: Time,
    pub catalog: AttributeCatalog,
    /// The id with which the import's row was last inserted. That transaction may have been rolled back.
    inserted_id: Cell<Option<i64>>,
}

impl<'a> ImportSession<'a> {
    pub fn new(file_name: &'a str, started_at: Time, catalog: &AttributeCatalog) -> Self {
        Self {
            file_name,
            rejects_reused_ids: false,
            started_at,
            catalog: catalog.clone(),
            inserted_id: Cell::new(None),
        }
    }

    fn describe<'d>(&'d self, account: &'d str) -> ImportDescription<'d> {
        ImportDescription { file: self.file_name, account, started_at: self.started_at }
    }

    /// Attributes the writes of `tx` to this import. Returns its id if `insert_row` must still create it.
    pub fn begin_transaction(&self, tx: &WriteTransaction, actor: &Actor) -> Result<Option<i64>> {
        let (id, is_stored) = match self.inserted_id.get() {
            Some(id) if tx.imports().has_import(id, self.describe(&actor.to_string()))? => (id, true),
            _ => (tx.imports_mut().get_next_id()?, false),
        };
        tx.imports_mut().attribute_writes_to(id);
        Ok((!is_stored).then_some(id))
    }

    pub fn insert_row(&self, tx: &WriteTransaction, actor: &Actor, id: i64) -> Result<()> {
        self.inserted_id.set(Some(id));
        tx.imports_mut().insert_import(id, self.describe(&actor.to_string()))
    }

    /// Saves the catalog's changes from index `*cursor` on. If a concurrent import has defined an attribute since this
    /// one started, its definition stays, unless this one adds an entity kind. Returns true if any was saved.
    pub fn save_definitions(&self, projection: &mut ProjectionWriter, cursor: &mut usize) -> Result<bool> {
        let mut changes = self.catalog.list_changes(cursor);
        if changes.is_empty() {
            return Ok(false);
        }
        let stored = projection.tx.attributes().list_definitions()?;
        let is_superseded = |change: &AttributeDefinition| {
            let mut namesakes =
                stored.iter().filter(|stored| stored.record_kind == change.record_kind && stored.name == change.name);
            namesakes.any(|stored| stored.entity_kind.is_some() || change.entity_kind.is_none())
        };
        changes.retain(|change| !is_superseded(change));
        projection.define_attributes(&changes).map(|()| !changes.is_empty())
    }
}
