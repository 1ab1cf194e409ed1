//! Which kinds of record the database has at all. Most databases lack most of them, which saves a query per case.

use anyhow::{Context, Result};

use crate::storage::transaction::ReadTransaction;

#[derive(Debug, Clone, Copy)]
pub struct RecordPresence {
    pub has_notices: bool,
    pub has_actions: bool,
    pub has_disputes: bool,
    pub has_list_entries: bool,
    pub has_attribute_list_entries: bool,
}

impl ReadTransaction {
    pub fn get_record_presence(&self) -> Result<RecordPresence> {
        let sql = "SELECT (SELECT 1 FROM notice LIMIT 1), (SELECT 1 FROM action LIMIT 1),
            (SELECT 1 FROM queue WHERE is_disputed = 1 LIMIT 1), (SELECT 1 FROM list_entry LIMIT 1),
            (SELECT 1 FROM list_entry WHERE entity >= 'e' AND entity < 'f' LIMIT 1)";
        let presence = self.query_first(sql, &[], |row| {
            let mut take_flag = || row.take::<Option<bool>>().map(|flag| flag.is_some());
            Ok(RecordPresence {
                has_notices: take_flag()?,
                has_actions: take_flag()?,
                has_disputes: take_flag()?,
                has_list_entries: take_flag()?,
                has_attribute_list_entries: take_flag()?,
            })
        })?;
        presence.context("a query without a table returned no row")
    }
}
