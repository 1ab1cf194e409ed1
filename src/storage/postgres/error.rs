//! Classifies the errors of the PostgreSQL client.

use std::error::Error;

use anyhow::anyhow;
use tokio_postgres::error::{Severity, SqlState};

use crate::storage::error::{ConnectionError, DatabaseUnavailable};

pub(super) fn convert_error(server_name: &str, error: &tokio_postgres::Error) -> anyhow::Error {
    let Some(db_error) = error.as_db_error() else {
        let source_error = error.source().map(|source_error| format!(": {source_error}")).unwrap_or_default();
        if source_error.ends_with("password missing") {
            return ConnectionError(format!("{server_name} needs a password: set PGPASSWORD, or put it in ~/.pgpass, which is ignored unless its mode is 0600"))
                .into();
        }
        return ConnectionError(format!("{server_name} cannot be reached ({error}{source_error})")).into();
    };
    let message = db_error.message();
    match *db_error.code() {
        SqlState::INSUFFICIENT_PRIVILEGE => anyhow!("your role on {server_name} may not do that ({message})"),
        SqlState::CHECK_VIOLATION => anyhow!("the database rejected the write: {message}"),
        SqlState::LOCK_NOT_AVAILABLE => DatabaseUnavailable(format!(
            "{server_name}: the database is locked by another session; try again when it has finished"
        ))
        .into(),
        // Insufficient resources, operator intervention, a system error, or a standby that is not promoted yet.
        ref code
            if db_error.parsed_severity() == Some(Severity::Error)
                && (["53", "57", "58"].iter().any(|class| code.code().starts_with(class))
                    || *code == SqlState::READ_ONLY_SQL_TRANSACTION) =>
        {
            DatabaseUnavailable(format!("{server_name}: {message}")).into()
        }
        _ if db_error.parsed_severity() == Some(Severity::Error) => anyhow!("{server_name}: {message}"),
        _ => ConnectionError(format!("{server_name}: {message}")).into(),
    }
}
