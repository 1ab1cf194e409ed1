//! Reads the columns of a result row.

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;

use super::value::{FromValue, Value, ValueRef};

pub(in crate::storage) trait RowValues {
    fn column_count(&self) -> usize;
    fn get_value(&self, index: usize) -> Result<ValueRef<'_>>;
}

impl RowValues for ValueRef<'_> {
    fn column_count(&self) -> usize {
        1
    }

    fn get_value(&self, _index: usize) -> Result<ValueRef<'_>> {
        Ok(*self)
    }
}

impl RowValues for Vec<Value> {
    fn column_count(&self) -> usize {
        self.len()
    }

    fn get_value(&self, index: usize) -> Result<ValueRef<'_>> {
        self.get(index).map(Value::as_value_ref).with_context(|| format!("the row has no column {index}"))
    }
}

/// A cursor that reads a row's values in column order.
pub(in crate::storage) struct Row<'a> {
    values: &'a dyn RowValues,
    next_index: usize,
}

impl<'a> Row<'a> {
    pub fn new(values: &'a dyn RowValues) -> Self {
        Self { values, next_index: 0 }
    }

    pub fn column_count(&self) -> usize {
        self.values.column_count()
    }

    pub fn take_value(&mut self) -> Result<ValueRef<'a>> {
        self.next_index += 1;
        self.values.get_value(self.next_index - 1)
    }

    pub fn take_remaining_values(&mut self) -> Result<Vec<Value>> {
        (self.next_index..self.column_count()).map(|_| self.take_value().map(Value::from_value_ref)).collect()
    }

    pub fn take<T: FromValue<'a>>(&mut self) -> Result<T> {
        let value = self.take_value()?;
        T::from_value(value).ok_or_else(|| {
            anyhow!("the database is corrupt: cannot convert {value:?} to {}", std::any::type_name::<T>())
        })
    }

    pub fn take_json<T: DeserializeOwned>(&mut self) -> Result<T> {
        let text: Option<&str> = self.take()?;
        serde_json::from_str(text.unwrap_or("null"))
            .context("the database is corrupt: it holds JSON that cannot be read")
    }
}
