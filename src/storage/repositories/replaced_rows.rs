//! The rows that each import wrote, with those that it replaced.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;

use super::import_tables::ImportTable;
use super::macros::declare_repository;
use crate::domain::identifier_matcher::IdentifierMatcher;
use crate::domain::ids::CustomerId;
use crate::domain::text::join;
use crate::storage::sql::{Row, Value, ValueRef, params};

/// The values of a row's primary key, as a JSON array.
#[derive(Debug, Clone, PartialEq)]
pub struct RowKey(String);

/// What a key held before an import wrote it.
pub(in crate::storage) enum PreviousRow {
    Absent,
    Erased,
    Stored(Vec<Value>),
}

/// A row that is as an import left it.
pub struct ImportedRow {
    pub(in crate::storage) table: ImportTable,
    pub(in crate::storage) key: RowKey,
    /// `None` if the import deleted it.
    pub(in crate::storage) current: Option<Vec<Value>>,
    pub(in crate::storage) previous: PreviousRow,
}

fn decode_values(json: &str) -> Result<Vec<Value>> {
    let decode_value = |value| {
        Ok(match value {
            Json::Null => Value::Scalar(ValueRef::Null),
            Json::String(text) => Value::Text(text),
            value => Value::Scalar(ValueRef::Int(
                value.as_i64().context("a replaced row has a value that is not an integer")?,
            )),
        })
    };
    serde_json::from_str::<Vec<Json>>(json)?.into_iter().map(decode_value).collect()
}

impl RowKey {
    pub(in crate::storage) fn new(values: &[ValueRef]) -> Result<Self> {
        let encode_value = |value: &ValueRef| match *value {
            ValueRef::Text(text) => Ok(Json::from(text)),
            ValueRef::Int(number) => Ok(number.into()),
            other => bail!("{other:?} cannot be part of a key"),
        };
        Ok(Self(values.iter().map(encode_value).collect::<Result<Json>>()?.to_string()))
    }

    pub(in crate::storage) fn to_values(&self) -> Result<Vec<Value>> {
        decode_values(&self.0)
    }

    /// Names the row as a user would, such as `payment T-1`.
    pub fn format_description(&self, table: ImportTable) -> String {
        let parts: Vec<Json> = serde_json::from_str(&self.0).unwrap_or_default();
        let [first, second] = [0, 1].map(|index| parts.get(index).and_then(Json::as_str).unwrap_or_default());
        match table {
            ImportTable::Waiting | ImportTable::Notice => format!("event {second} on {first}"),
            ImportTable::Outcome => format!("outcome of {first}"),
            ImportTable::Txn => format!("payment {first}"),
            ImportTable::Device => format!("device {first} of {second}"),
            ImportTable::Attribute => format!("attribute {second}"),
            ImportTable::Alert | ImportTable::Customer => format!("{table} {first}"),
        }
    }
}

pub(in crate::storage) fn to_params(values: &[Value]) -> Vec<ValueRef<'_>> {
    values.iter().map(Value::as_value_ref).collect()
}

declare_repository!(ReplacedRowRepository, replaced_rows, ReplacedRowRepositoryMut, replaced_rows_mut);

impl ReplacedRowRepository<'_> {
    /// Returns the first `limit` keys after `previous_key` of the rows that `import_id` wrote last.
    pub fn list_written_keys(
        &self,
        import_id: i64,
        table: ImportTable,
        previous_key: Option<&RowKey>,
        limit: usize,
    ) -> Result<Vec<RowKey>> {
        let (columns, mut values) =
            (table.list_key_columns().join(", "), previous_key.map(RowKey::to_values).transpose()?.unwrap_or_default());
        let placeholders = join((1..=values.len()).map(|number| format!("?{number}")), ", ");
        let range = previous_key.map(|_| format!("({columns}) > ({placeholders}) AND")).unwrap_or_default();
        values.push(Value::Scalar(ValueRef::Int(import_id)));
        let sql = format!(
            "SELECT {columns} FROM {table} WHERE {range} import_id = ?{} ORDER BY {columns} LIMIT {limit}",
            values.len()
        );
        self.db.query_all(&sql, &to_params(&values), |row| RowKey::new(&to_params(&row.take_remaining_values()?)))
    }

    /// Returns the keys of the rows that `import_id` overwrote or deleted.
    pub fn list_replaced_keys(&self, import_id: i64, table: ImportTable) -> Result<Vec<RowKey>> {
        let sql = "SELECT row_key FROM replaced_row WHERE import_id = ?1 AND table_name = ?2 ORDER BY row_key";
        self.db.query_all(sql, params![import_id, table.name()], |row| row.take().map(RowKey))
    }

    /// Returns the rows of `import_id` that another import has overwritten or deleted, each with that import.
    pub fn list_superseded_rows(&self, import_id: i64) -> Result<Vec<(ImportTable, RowKey, i64)>> {
        let sql = "SELECT table_name, row_key, import_id FROM replaced_row WHERE previous_import_id = ?1 ORDER BY 1, 2";
        self.db.query_all(sql, params![import_id], |row| {
            Ok((row.take::<&str>()?.parse()?, RowKey(row.take()?), row.take()?))
        })
    }

    /// Loads those of `keys` whose latest change is that of `import_id`.
    pub fn load_rows(&self, import_id: i64, table: ImportTable, keys: &[RowKey]) -> Result<Vec<ImportedRow>> {
        let build_row =
            |key: &RowKey| ImportedRow { table, key: key.clone(), current: None, previous: PreviousRow::Absent };
        let mut rows = Vec::from_iter(keys.iter().map(build_row));
        let key_values = keys.iter().map(RowKey::to_values).collect::<Result<Vec<_>>>()?;
        let sql = format!("SELECT * FROM {table} WHERE {}", table.build_key_condition());
        let values = Vec::from_iter(key_values.iter().flatten().map(Value::as_value_ref));
        self.db.driver.query_each(&sql, table.list_key_columns().len(), &values, &mut |index, row| {
            row.take_remaining_values().map(|values| rows[index].current = Some(values))
        })?;
        let sql = "SELECT row_values FROM replaced_row WHERE import_id = ?1 AND table_name = ?2 AND row_key = ?3";
        let values = keys
            .iter()
            .flat_map(|key| [ValueRef::Int(import_id), ValueRef::Text(table.name()), ValueRef::Text(&key.0)]);
        self.db.driver.query_each(sql, 3, &Vec::from_iter(values), &mut |index, row: &mut Row| {
            let values = row.take::<Option<&str>>()?.map(decode_values).transpose()?;
            rows[index].previous = values.map_or(PreviousRow::Erased, PreviousRow::Stored);
            Ok(())
        })?;
        rows.retain(|row| match &row.current {
            Some(values) => matches!(values.last(), Some(Value::Scalar(ValueRef::Int(id))) if *id == import_id),
            None => table.has_deletions() && matches!(row.previous, PreviousRow::Stored(_)),
        });
        Ok(rows)
    }
}

impl ReplacedRowRepositoryMut<'_> {
    /// Keeps the row of `table` that has `key`, if an import is about to replace it and did not write it itself.
    pub(in crate::storage) fn keep_row(&self, table: ImportTable, key: &[ValueRef]) -> Result<()> {
        let Some(import_id) = self.tx.import_id.get() else { return Ok(()) };
        let (id_number, key_number, row_key) = (key.len() + 1, key.len() + 2, RowKey::new(key)?);
        let sql = format!(
            "INSERT INTO replaced_row SELECT CAST(?{id_number} AS BIGINT), '{table}', CAST(?{key_number} AS TEXT), import_id,
               CAST({}({}) AS TEXT) FROM {table} WHERE {} AND coalesce(import_id, 0) <> ?{id_number}
             ON CONFLICT (import_id, table_name, row_key)
               DO UPDATE SET previous_import_id = excluded.previous_import_id, row_values = excluded.row_values",
            self.tx.driver.get_json_array_function(),
            table.get_column_list(),
            table.build_key_condition()
        );
        self.tx.execute(&sql, &[key, params![import_id, row_key.0]].concat())
    }

    pub(in crate::storage) fn delete_kept_row(&self, import_id: i64, table: ImportTable, key: &RowKey) -> Result<()> {
        let sql = "DELETE FROM replaced_row WHERE import_id = ?1 AND table_name = ?2 AND row_key = ?3";
        self.tx.execute(sql, params![import_id, table.name(), key.0])
    }

    /// Erases the kept rows for whose table and values `is_selected` holds, so that an undo cannot restore them.
    fn erase_rows(&self, is_selected: impl Fn(ImportTable, &str) -> Result<bool>) -> Result<()> {
        let mut keys = Vec::new();
        self.tx.for_each_row(
            "SELECT import_id, table_name, row_key, row_values FROM replaced_row WHERE row_values IS NOT NULL",
            &[],
            |row| {
                let (import_id, table, key): (i64, ImportTable, &str) =
                    (row.take()?, row.take::<&str>()?.parse()?, row.take()?);
                keys.extend(is_selected(table, row.take()?)?.then(|| (import_id, table, key.to_owned())));
                Ok(())
            },
        )?;
        let sql = "UPDATE replaced_row SET row_values = NULL WHERE import_id = ?1 AND table_name = ?2 AND row_key = ?3";
        keys.iter().try_for_each(|(import_id, table, key)| self.tx.execute(sql, params![import_id, table.name(), key]))
    }

    /// Erases the earlier versions of the records that belong to `customer`, are payments to them, or mention them,
    /// unless their customer or payee is under a legal hold.
    pub fn erase_customer_rows(&self, customer: &CustomerId, matcher: &IdentifierMatcher) -> Result<()> {
        let (customer_json, legal_holds) = (serde_json::to_string(customer)?, self.tx.legal_holds().list_holds()?);
        self.erase_rows(|table, json| {
            if !json.contains(&customer_json) && !matcher.may_match_json(json) {
                return Ok(false);
            }
            let values: Vec<Json> = serde_json::from_str(json)?;
            let get_text = |name| {
                values
                    .get(table.get_column_list().split(", ").position(|column| column == name)?)?
                    .as_str()
                    .map(CustomerId::new)
            };
            let ids = ["customer_id", "payee_id"].map(get_text);
            let has_id = table != ImportTable::Device && ids.iter().flatten().any(|id| id == customer);
            Ok(!ids.iter().flatten().any(|id| legal_holds.covers_customer(id))
                && (has_id || matcher.may_match_json(json)))
        })
    }

    /// Deletes the earlier versions of the payments that are no longer stored, and of the alerts that belong to no import.
    pub fn delete_orphaned_rows(&self) -> Result<()> {
        let mut keys = Vec::new();
        self.tx.for_each_row(
            "SELECT import_id, table_name, row_key FROM replaced_row WHERE table_name IN ('txn', 'alert')",
            &[],
            |row| {
                let (import_id, table, key): (i64, ImportTable, _) =
                    (row.take()?, row.take::<&str>()?.parse()?, RowKey(row.take()?));
                let sql =
                    format!("SELECT 1 FROM {table} WHERE {} AND import_id IS NOT NULL", table.build_key_condition());
                keys.extend(
                    (!self.tx.has_rows(&sql, &to_params(&key.to_values()?))?).then_some((import_id, table, key)),
                );
                Ok(())
            },
        )?;
        keys.iter().try_for_each(|(import_id, table, key)| self.delete_kept_row(*import_id, *table, key))
    }
}
