//! Rows that a transaction has read ahead in sets, so that code written per record needs no round trip per record.

use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use super::sql::{Value, ValueRef};
use crate::domain::timeline::Entity;

const MAX_CACHE_BYTES: usize = 32 << 20;

/// A query whose result can be prefetched.
pub(super) struct Lookup {
    pub table: &'static str,
    pub key_column: &'static str,
    /// Reads only those rows of `table` whose `key_column` equals its one parameter.
    pub sql: &'static str,
}

/// Defines the `Lookup` `SELECT $columns FROM $table WHERE $key_column = ?1 $suffix`.
macro_rules! define_lookup {
    ($name:ident, $columns:literal, $table:literal, $key_column:literal $(, $suffix:literal)?) => {
        pub(in crate::storage) static $name: $crate::storage::prefetch_cache::Lookup = $crate::storage::prefetch_cache::Lookup {
            table: $table,
            key_column: $key_column,
            sql: concat!("SELECT ", $columns, " FROM ", $table, " WHERE ", $key_column, " = ?1" $(, " ", $suffix)?),
        };
    };
}
pub(super) use define_lookup;

pub(super) type CachedRows = Arc<[Vec<Value>]>;

/// The start key and the entries of a timeline block.
pub(super) type Block = (Vec<u8>, Vec<u8>);

/// Consecutive blocks of one timeline, newest first.
pub(super) struct CachedBlocks {
    pub blocks: Vec<Block>,
    /// The range of keys that was requested. The first of `blocks` is the last that starts before its end.
    pub key_range: std::ops::Range<Vec<u8>>,
    /// True if the timeline has no block before the last of `blocks`.
    pub has_oldest_block: bool,
}

#[derive(Default)]
pub(super) struct PrefetchCache {
    results: Vec<(&'static Lookup, HashMap<CompactString, CachedRows>)>,
    pub timelines: HashMap<Entity, Arc<CachedBlocks>>,
    /// The size of all that was inserted, including what has been evicted since.
    pub byte_count: usize,
}

impl PrefetchCache {
    pub fn clear_if_full(&mut self) {
        if self.byte_count > MAX_CACHE_BYTES {
            *self = Self::default();
        }
    }

    pub fn get_rows(&self, lookup: &Lookup, key: &str) -> Option<CachedRows> {
        self.results.iter().find(|(other, _)| std::ptr::eq(*other, lookup))?.1.get(key).cloned()
    }

    pub fn insert_rows(&mut self, lookup: &'static Lookup, key: &str, rows: CachedRows) {
        self.byte_count +=
            size_of::<(CompactString, CachedRows)>() + rows.iter().flatten().map(Value::get_size).sum::<usize>();
        let (_, rows_by_key) = match self.results.iter().position(|(other, _)| std::ptr::eq(*other, lookup)) {
            Some(index) => &mut self.results[index],
            None => self.results.push_mut((lookup, HashMap::default())),
        };
        rows_by_key.insert(key.into(), rows);
    }

    /// Evicts the results that `sql` may change, if it is a write.
    pub fn evict_for_statement(&mut self, sql: &str, params: &[ValueRef]) {
        if self.byte_count == 0 {
            return;
        }
        let clauses = ["INSERT INTO ", "UPDATE ", "DELETE FROM "].iter().find_map(|verb| sql.strip_prefix(verb));
        if let Some(table) = clauses.and_then(|clauses| clauses.split_whitespace().next()) {
            let is_insert = sql.starts_with("INSERT") && !sql.contains("SELECT");
            let condition = sql.split_once("WHERE ").map_or("", |(_, condition)| condition);
            let has_key_condition = |column: &str| {
                let rest = condition.strip_prefix(column).and_then(|rest| rest.strip_prefix(" = ?"));
                rest.is_some_and(|rest| !rest.contains(" OR "))
            };
            self.evict(table, params, |lookup| is_insert || has_key_condition(lookup.key_column));
        }
    }

    /// Evicts the results on `table`: those whose key is among `values` if `has_keys_in_values`, and otherwise all.
    pub fn evict(&mut self, table: &str, values: &[ValueRef], has_keys_in_values: impl Fn(&Lookup) -> bool) {
        if table == "timeline" {
            self.timelines.clear();
        }
        for (lookup, rows_by_key) in self.results.iter_mut().filter(|(lookup, _)| lookup.table == table) {
            if !has_keys_in_values(lookup) {
                rows_by_key.clear();
            }
            for value in values {
                if let ValueRef::Text(key) = value {
                    rows_by_key.remove(*key);
                }
            }
        }
    }
}

#[cfg(test)]
#[test]
fn a_write_evicts_the_results_that_it_may_change() {
    static LOOKUP: Lookup = Lookup { table: "alert", key_column: "txn_id", sql: "" };
    let list_remaining_keys = |sql: &str| {
        let mut cache = PrefetchCache::default();
        ["T1", "T2"].iter().for_each(|key| cache.insert_rows(&LOOKUP, key, Arc::new([])));
        cache.evict_for_statement(sql, &[ValueRef::Text("A1"), ValueRef::Text("T1")]);
        Vec::from_iter(["T1", "T2"].into_iter().filter(|key| cache.get_rows(&LOOKUP, key).is_some()))
    };
    for sql in ["SELECT * FROM alert", "DELETE FROM alert_entity"] {
        assert_eq!(list_remaining_keys(sql), ["T1", "T2"], "{sql}");
    }
    for sql in ["INSERT INTO alert VALUES (?1, ?2)", "UPDATE alert SET rule = ?1 WHERE txn_id = ?2"] {
        assert_eq!(list_remaining_keys(sql), ["T2"], "{sql}");
    }
    for sql in [
        "DELETE FROM alert WHERE alert_id = ?1 RETURNING imported_at",
        "DELETE FROM alert WHERE txn_id = ?2 OR rule = ?1",
        "INSERT INTO alert SELECT * FROM other",
    ] {
        assert!(list_remaining_keys(sql).is_empty(), "{sql}");
    }
}
