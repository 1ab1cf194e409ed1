//! Copies a whole database from SQLite to PostgreSQL, preserving stored bytes.

use anyhow::{Result, ensure};

use super::connection::Storage;
use super::location::Location;
use super::repositories::settings::Setting;
use super::sql::Value;

const TABLES: [&str; 34] = [
    "setting",
    "policy",
    "attribute",
    "import",
    "replaced_row",
    "legal_hold",
    "review",
    "txn",
    "alert",
    "customer",
    "customer_entity",
    "device",
    "outcome",
    "txn_alias",
    "waiting",
    "notice",
    "timeline",
    "timeline_log",
    "screening_batch",
    "daily_amounts",
    "revision",
    "model_notes",
    "queue",
    "alert_entity",
    "work",
    "draft",
    "audit",
    "decision",
    "action",
    "action_use",
    "investigation",
    "investigation_event",
    "list_entry",
    "list_proposal",
];
const VALUES_PER_BATCH: usize = 30_000;

impl Storage {
    /// Atomically copies all tables and the card-token key into `target`, which must have no records.
    pub fn copy_into(&self, target: &Self) -> Result<()> {
        ensure!(
            matches!((self.location(), target.location()), (Location::File(_), Location::Server(_))),
            "a desk is copied from a SQLite file to a postgres:// URL"
        );
        let key = self.read_verified_key()?;
        target.write(|tx| {
            ensure!(
                !tx.queue().has_records()?,
                "{} has records already, and a copy never overwrites",
                target.location()
            );
            // Triggers reject rows attributed to other accounts. Only the table owner can disable them.
            let set_triggers = |trigger_action: &str| {
                TABLES.iter().try_for_each(|table| {
                    tx.execute(&format!("ALTER TABLE {table} {trigger_action} TRIGGER USER"), &[])
                })
            };
            set_triggers("DISABLE")?;
            self.read(|db| {
                for table in TABLES {
                    tx.execute(&format!("DELETE FROM {table}"), &[])?;
                    let (mut values, mut column_count) = (Vec::new(), 1);
                    let insert_values = |values: Vec<Value>, column_count| {
                        tx.prefetch_cache.take();
                        tx.driver.insert_rows(
                            table,
                            column_count,
                            &values.iter().map(Value::as_value_ref).collect::<Vec<_>>(),
                        )
                    };
                    db.for_each_row(&format!("SELECT * FROM {table}"), &[], |row| {
                        column_count = row.column_count();
                        (0..column_count).try_for_each(|_| {
                            row.take_value().map(|value| values.push(Value::from_value_ref(value)))
                        })?;
                        if values.len() < VALUES_PER_BATCH {
                            Ok(())
                        } else {
                            insert_values(std::mem::take(&mut values), column_count)
                        }
                    })?;
                    insert_values(values, column_count)?;
                    tx.execute(&format!("ANALYZE {table}"), &[])?;
                }
                Ok(())
            })?;
            tx.queue_mut().recompute_counts()?;
            tx.settings_mut().set_setting(Setting::Key, &hex::encode(key))?;
            set_triggers("ENABLE")
        })
    }
}

#[cfg(test)]
#[test]
fn copies_every_table() {
    let created_tables = super::schema::SHARED_MIGRATIONS
        .iter()
        .flat_map(|sql| sql.split("CREATE TABLE ").skip(1))
        .filter_map(|definition| definition.split(' ').next())
        .filter(|table| *table != "queue_tally");
    assert_eq!(created_tables.collect::<std::collections::BTreeSet<_>>(), TABLES.into());
}
