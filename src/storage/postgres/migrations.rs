//! The PostgreSQL part of each migration, and the roles and grants.

use anyhow::{Result, ensure};

use super::config::ServerConfig;
use super::connection::Connection;
use crate::storage::schema::{SCHEMA_VERSION, SHARED_MIGRATIONS};

const POSTGRES_MIGRATIONS: [&str; SCHEMA_VERSION] = [
    include_str!("../../../assets/schema/0001.postgres.sql"),
    include_str!("../../../assets/schema/0002.postgres.sql"),
    include_str!("../../../assets/schema/0003.postgres.sql"),
    include_str!("../../../assets/schema/0004.postgres.sql"),
];
const ROLES_SQL: &str = include_str!("../../../assets/schema/roles.postgres.sql");
const SEARCH_SQL: &str = include_str!("../../../assets/schema/search.postgres.sql");
const GRANTS_SQL: &str = include_str!("../../../assets/schema/grants.postgres.sql");

/// Returns 0 for a database without a schema.
pub(super) fn get_schema_version(connection: &Connection, server: &ServerConfig) -> Result<usize> {
    if connection.query_text("SELECT count(*)::text FROM pg_tables WHERE schemaname = 'triagedesk'")? == "0" {
        return Ok(0);
    }
    let version = connection.query_text("SELECT version::text FROM triagedesk.schema_version")?.parse()?;
    ensure!(
        version <= SCHEMA_VERSION,
        "{server} has schema version {version}, which is newer than this triagedesk's {SCHEMA_VERSION}; \
         upgrade triagedesk"
    );
    Ok(version)
}

/// Returns the previous schema version.
pub(super) fn apply_migrations(connection: &Connection, server: &ServerConfig) -> Result<usize> {
    let execute_template = |sql: &str| connection.execute_batch(&sql.replace("{desk}", server.database()));
    connection.execute_batch("CREATE SCHEMA IF NOT EXISTS triagedesk")?;
    let previous_version = get_schema_version(connection, server)?;
    if previous_version > 0 {
        // Take the global write lock, so that no write runs between two migration steps.
        connection.execute_batch("LOCK TABLE last_write IN EXCLUSIVE MODE")?;
    }
    execute_template(ROLES_SQL)?;
    for (shared_sql, backend_sql) in SHARED_MIGRATIONS.iter().zip(POSTGRES_MIGRATIONS).skip(previous_version) {
        // The "C" collation sorts text by bytes, as SQLite and Rust do.
        let dialect_replacements =
            [(" WITHOUT ROWID", ""), (" TEXT", " TEXT COLLATE \"C\""), (" BLOB", " BYTEA"), (" INTEGER", " BIGINT")];
        connection.execute_batch(
            &dialect_replacements.iter().fold((*shared_sql).to_owned(), |sql, (from, to)| sql.replace(from, to)),
        )?;
        execute_template(backend_sql)?;
    }
    execute_template(SEARCH_SQL)?;
    execute_template(GRANTS_SQL)?;
    connection
        .execute_batch(&format!("DELETE FROM schema_version; INSERT INTO schema_version VALUES ({SCHEMA_VERSION})"))?;
    Ok(previous_version)
}
