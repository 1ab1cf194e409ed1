//! Attribute definitions, and reads of the values, which are stored with their records.

use anyhow::Result;

use super::alerts::build_involvement_condition;
use super::import_tables::ImportTable;
use super::macros::declare_repository;
use crate::domain::attributes::{AttributeDefinition, Attributes};
use crate::domain::entities::EntitySchema;
use crate::domain::ids::{AlertId, PaymentId};
use crate::policy::FactCatalog;
use crate::storage::sql::{Row, ToValue, params};

declare_repository!(AttributeRepository, attributes, AttributeRepositoryMut, attributes_mut);

pub(in crate::storage) fn read_definition(row: &mut Row) -> Result<AttributeDefinition> {
    Ok(AttributeDefinition {
        record_kind: row.take()?,
        name: row.take()?,
        value_type: row.take()?,
        entity_kind: row.take()?,
    })
}

impl AttributeRepository<'_> {
    pub fn list_definitions(&self) -> Result<Vec<AttributeDefinition>> {
        self.db.query_all("SELECT * FROM attribute ORDER BY record_kind, name", &[], read_definition)
    }

    pub fn get_fact_catalog(&self) -> Result<FactCatalog> {
        self.list_definitions().map(FactCatalog::new)
    }

    pub fn get_entity_schema(&self) -> Result<EntitySchema> {
        let sql = "SELECT * FROM attribute WHERE entity_kind IS NOT NULL ORDER BY record_kind, name";
        self.db.query_all(sql, &[], read_definition).map(EntitySchema::new)
    }

    /// Returns the attributes of `alert`, and those of its payment that it does not override.
    pub fn get_case_attributes(&self, alert: &AlertId) -> Result<Attributes> {
        let sql = format!(
            "SELECT alert.extra, txn.attributes FROM alert LEFT JOIN txn ON txn.txn_id = alert.txn_id AND {} WHERE alert_id = ?1",
            build_involvement_condition("alert")
        );
        let read_attributes = |row: &mut Row| Ok(row.take::<Attributes>()?.add_missing_from(row.take()?));
        Ok(self.db.query_first(&sql, params![alert], read_attributes)?.unwrap_or_default())
    }

    fn query_attributes<'a>(&self, sql: &str, ids: impl Iterator<Item = &'a PaymentId>) -> Result<Vec<Attributes>> {
        let attributes = self.db.query_value_batch(sql, &Vec::from_iter(ids.map(|id| [id.to_value()])))?;
        Ok(attributes.into_iter().map(Option::unwrap_or_default).collect())
    }

    pub fn list_payment_attributes<'a>(&self, ids: impl Iterator<Item = &'a PaymentId>) -> Result<Vec<Attributes>> {
        self.query_attributes("SELECT attributes FROM txn WHERE txn_id = ?1", ids)
    }

    /// Returns each payment's attributes as they first arrived.
    pub fn list_first_payment_attributes<'a>(
        &self,
        ids: impl Iterator<Item = &'a PaymentId>,
    ) -> Result<Vec<Attributes>> {
        self.query_attributes("SELECT coalesce(first_attributes, attributes) FROM txn WHERE txn_id = ?1", ids)
    }
}

impl AttributeRepositoryMut<'_> {
    /// Inserts `definition`, or replaces the one with the same record kind and name.
    pub(in crate::storage) fn save_definition(&self, definition: &AttributeDefinition) -> Result<()> {
        let AttributeDefinition { record_kind, name, value_type, entity_kind } = definition;
        self.tx.replaced_rows_mut().keep_row(ImportTable::Attribute, params![record_kind.name(), name])?;
        let sql = "INSERT INTO attribute VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (record_kind, name)
                   DO UPDATE SET value_type = ?3, entity_kind = ?4, import_id = ?5";
        self.tx.execute(sql, params![record_kind.name(), name, value_type.name(), entity_kind, self.tx.import_id.get()])
    }
}
