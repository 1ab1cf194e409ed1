//! Connects to the first host that accepts, with or without TLS as its `sslmode` says.

use std::time::Duration;

use anyhow::Result;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::config::{HostConfig, ServerConfig};
use super::error::convert_error;
use super::tls::{TlsFiles, TlsMode};
use crate::storage::error::ConnectionError;

const MIN_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Session {
    pub client: Client,
    pub connection: tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>,
    /// Needed again to cancel a query.
    pub tls: MakeRustlsConnect,
}

/// The outer error is one in the settings or a timeout.
async fn connect_once(
    server: &ServerConfig,
    host: &HostConfig,
    ssl_mode: SslMode,
) -> Result<Result<Session, tokio_postgres::Error>> {
    let tls = match ssl_mode {
        SslMode::Disable => TlsFiles::default().build_connector(TlsMode::Disable)?,
        _ => server.tls_files.build_connector(host.tls_mode)?,
    };
    let timeout = host.config.get_connect_timeout().copied().unwrap_or_default().max(MIN_HANDSHAKE_TIMEOUT);
    let mut config = host.config.clone();
    let result = tokio::time::timeout(timeout, config.ssl_mode(ssl_mode).connect(tls.clone()))
        .await
        .map_err(|_| ConnectionError(format!("connecting to {server} timed out after {timeout:?}")))?;
    Ok(result.map(|(client, connection)| Session { client, connection, tls }))
}

async fn connect_to_host(server: &ServerConfig, host: &HostConfig) -> Result<Session> {
    let (first_mode, second_mode) = match host.tls_mode {
        TlsMode::Disable => (SslMode::Disable, None),
        TlsMode::Allow => (SslMode::Disable, Some(SslMode::Require)),
        TlsMode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
        _ => (SslMode::Require, None),
    };
    let mut error = match connect_once(server, host, first_mode).await? {
        Ok(session) => return Ok(session),
        Err(error) => error,
    };
    // `pg_hba.conf` can accept only one of the two kinds of connection.
    let is_refused = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
    if let Some(mode) = second_mode.filter(|_| is_refused || first_mode == SslMode::Prefer && error.code().is_none()) {
        match connect_once(server, host, mode).await? {
            Ok(session) => return Ok(session),
            Err(second_error)
                if second_error.code().is_some()
                    || mode == SslMode::Require && server.tls_files.root_certificate.is_some() =>
            {
                error = second_error
            }
            Err(_) => {}
        }
    }
    Err(convert_error(&server.to_string(), &error))
}

/// If no host accepts, the error has the reason of each.
pub(super) async fn open_session(server: &ServerConfig) -> Result<Session> {
    let mut reasons = Vec::new();
    for host in &server.hosts {
        match connect_to_host(server, host).await {
            Err(error) if server.hosts.len() > 1 && error.is::<ConnectionError>() => reasons.push(error.to_string()),
            result => return result,
        }
    }
    reasons.dedup();
    Err(ConnectionError(reasons.join("; ")).into())
}
