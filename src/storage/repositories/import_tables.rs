//! The tables that an import writes. Each row names the import that last wrote it, in its last column.

use crate::domain::named_enum;
use crate::domain::text::join;

named_enum! {
    /// Declared in the order in which an undo takes them back, so that a row goes before those that it refers to.
    ImportTable as "snake_case" { Waiting, Notice, Outcome, Alert, Txn, Device, Customer, Attribute }
}

impl ImportTable {
    /// All columns in their stored order, and how many of the first form the primary key.
    fn get_columns(self) -> (&'static str, usize) {
        match self {
            Self::Waiting => ("reference, id, record, is_alert, import_id", 2),
            Self::Notice => ("txn_id, id, body, import_id", 2),
            Self::Outcome => ("subject, dated, is_fraud, outcome_at, label_delay_seconds, import_id", 2),
            Self::Alert => (
                "alert_id, customer_id, rule, raised_at, txn_id, at, amount, currency, direction, status, payee, payee_id, \
                 country, device_id, card_id, card_present, extra, imported_at, card_masked, is_transfer, updated_at, \
                 value_times, import_id",
                1,
            ),
            Self::Txn => (
                "txn_id, customer_id, at, amount, currency, direction, status, payee, payee_id, country, device_id, card_id, \
                 card_present, is_fraud, outcome_at, label_delay_seconds, card_masked, is_transfer, attributes, \
                 first_attributes, updated_at, value_times, import_id",
                1,
            ),
            Self::Device => ("device_id, customer_id, first_seen, import_id", 2),
            Self::Customer => (
                "customer_id, name, home_country, avg_txn_amount, currency, opened_at, contact_changed_at, extra, search, \
                 updated_at, value_times, import_id",
                1,
            ),
            Self::Attribute => ("record_kind, name, value_type, entity_kind, import_id", 2),
        }
    }

    /// True if an import can delete a row. From another table, only retention or an undo does.
    pub fn has_deletions(self) -> bool {
        matches!(self, Self::Waiting | Self::Outcome)
    }

    pub(in crate::storage) fn get_column_list(self) -> &'static str {
        self.get_columns().0
    }

    pub(in crate::storage) fn list_key_columns(self) -> Vec<&'static str> {
        let (columns, key_length) = self.get_columns();
        columns.split(", ").take(key_length).collect()
    }

    /// Compares the key columns with the first parameters.
    pub(in crate::storage) fn build_key_condition(self) -> String {
        join(self.list_key_columns().iter().zip(1..).map(|(column, number)| format!("{column} = ?{number}")), " AND ")
    }
}

#[cfg(test)]
#[test]
fn column_lists_match_the_schema() {
    let database = crate::tests::TestDatabase::new();
    for table in ImportTable::ALL {
        let list_columns = |suffix: &str| {
            let sql = format!("SELECT name FROM pragma_table_info('{table}') {suffix}");
            database.storage.read(|db| db.query_column::<String>(&sql, &[])).unwrap()
        };
        assert_eq!(list_columns("ORDER BY cid").join(", "), table.get_column_list());
        assert_eq!(list_columns("WHERE pk > 0 ORDER BY pk"), table.list_key_columns());
    }
}
