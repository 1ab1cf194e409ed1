//! Migrates an older database to the current schema in one transaction.

mod audit_seal;
mod case_results;
mod extra_columns;
mod progress;

use std::collections::BTreeSet;

use anyhow::Result;

use super::connection::Storage;
use super::driver::TransactionMode;
use super::repositories::daily_amounts::DailyAmountsWriter;
use super::repositories::settings::Setting;
use super::schema::SCHEMA_VERSION;
use super::stored_record::StoredRecord;
use super::timeline::projection::ProjectionWriter;
use super::transaction::WriteTransaction;
use crate::domain::evidence::{AvailableDataSources, DataSource};
use crate::domain::ids::{AlertId, CardId, PaymentId};
use crate::domain::money::Money;
use crate::domain::records::{Direction, PaymentDetails, is_transfer_by_default};
use crate::domain::text::join;
use extra_columns::{count_row_visits, migrate_extra_columns};
use progress::MigrationProgress;
pub use progress::set_migration_progress_factory;

const ROWS_PER_PROGRESS_REPORT: usize = 4096;
/// The id columns of each table, in which schema 3 and earlier tokenised any value that passed the Luhn check.
const ID_COLUMNS: [(&str, &[&str]); 3] = [
    ("txn", &["txn_id", "customer_id", "payee_id", "device_id", "card_id"]),
    ("alert", &["alert_id", "txn_id", "customer_id", "payee_id", "device_id", "card_id"]),
    ("customer", &["customer_id"]),
];

impl Storage {
    /// `is_reported` enables the progress report, which a new database does not need.
    pub(super) fn migrate(&self, is_reported: bool) -> Result<()> {
        let mut progress = MigrationProgress::start(is_reported);
        let previous_version = self.run_transaction(TransactionMode::Migration, || {
            let previous_version = self.db.driver.apply_migrations()?;
            let tx = WriteTransaction::new(&self.db);
            if (1..4).contains(&previous_version) {
                migrate_data_to_schema_4(&tx, &mut progress)?;
            }
            tx.policies_mut().initialise_default_policy()?;
            Ok(previous_version)
        })?;
        if previous_version < SCHEMA_VERSION {
            tracing::info!(from_version = previous_version, to_version = SCHEMA_VERSION, "schema migrated");
        }
        Ok(())
    }
}

fn migrate_data_to_schema_4(tx: &WriteTransaction, progress: &mut MigrationProgress) -> Result<()> {
    progress.total_row_count = (tx.query_count("SELECT count(*) FROM txn", &[])? + count_row_visits(tx)?) as usize;
    migrate_extra_columns(tx, progress)?;
    let has_changed_masking = |card: &CardId| card.is_masked() != CardId::from_schema_3(card.as_str()).is_masked();
    let (mut amounts, mut affected_payments) = (DailyAmountsWriter::default(), Vec::<PaymentId>::new());
    let (mut data_sources, mut row_count) = (AvailableDataSources::default(), 0);
    tx.for_each_row("SELECT amount, currency, direction, at, card_id, txn_id, payee_id FROM txn", &[], |row| {
        row_count += 1;
        if row_count % ROWS_PER_PROGRESS_REPORT == 0 {
            progress.advance(ROWS_PER_PROGRESS_REPORT);
        }
        let money = Money::new(row.take()?, row.take()?);
        amounts.add(money, row.take::<Option<Direction>>()? == Some(Direction::In), row.take()?);
        let (card, id, payee_id): (Option<CardId>, &str, Option<&str>) = (row.take()?, row.take()?, row.take()?);
        if card.as_ref().is_some_and(has_changed_masking) {
            affected_payments.push(id.into());
        }
        data_sources
            .insert_if(DataSource::Transfers, payee_id.is_some_and(|id| is_transfer_by_default(id, card.is_some())));
        Ok(())
    })?;
    amounts.flush(tx)?;
    tx.settings_mut().add_data_sources(data_sources)?;
    let mut affected_alerts = Vec::<AlertId>::new();
    tx.for_each_row("SELECT card_id, alert_id FROM alert WHERE card_id IS NOT NULL", &[], |row| {
        if has_changed_masking(&row.take()?) {
            affected_alerts.push(row.take()?);
        }
        Ok(())
    })?;
    reproject_card_records(tx, &affected_payments, &affected_alerts)?;
    tx.settings_mut().set_setting(Setting::FieldsWithOldTokens, &join(find_fields_with_tokens(tx)?, " "))?;
    case_results::fill_case_results(tx)?;
    audit_seal::seal_audit_log(tx)?;
    // Rescore, so that the evidence of every open case includes the preconditions for ALLOW.
    tx.jobs_mut().enqueue_full_rescore()
}

/// Moves `payments` and `alerts` to the card timelines that match their current masking.
fn reproject_card_records(tx: &WriteTransaction, payments: &[PaymentId], alerts: &[AlertId]) -> Result<()> {
    let restore_masking = |details: &mut PaymentDetails| {
        details.card_id = details.card_id.take().map(|card| CardId::from_schema_3(card.as_str()))
    };
    let mut projection = ProjectionWriter::new(tx, tx.now())?;
    for id in payments {
        let Some(payment) = tx.payments().get_payment(id)? else { continue };
        let mut previous = payment.clone();
        restore_masking(&mut previous.details);
        payment.save(Some(&previous), &mut projection)?;
    }
    for id in alerts {
        let Some((alert, _)) = tx.alerts().get_alert(id)? else { continue };
        alert.save(Some(&alert), &mut projection)?;
    }
    projection.flush()
}

fn find_fields_with_tokens(tx: &WriteTransaction) -> Result<BTreeSet<&'static str>> {
    let mut fields = BTreeSet::new();
    if tx.settings().get_setting(Setting::KeyFingerprint)?.is_none() {
        return Ok(fields);
    }
    for (table, columns) in ID_COLUMNS {
        for column in columns {
            if tx.has_rows(&format!("SELECT 1 FROM {table} WHERE {column} LIKE '%tok\\_%' ESCAPE '\\' LIMIT 1"), &[])? {
                fields.insert(*column);
            }
        }
    }
    Ok(fields)
}
