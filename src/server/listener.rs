//! Accepts connections, with TLS if it is configured, and bounds their number and their lifetime.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::error::ApiError;
use super::limits::{
    HEADER_TIMEOUT, MAX_CONNECTIONS, MAX_HEADER_BYTES, MAX_REFUSED_CONNECTIONS, REQUEST_TIMEOUT, SHUTDOWN_TIMEOUT,
};
use crate::runtime::ShutdownSignal;
use crate::tls::{build_crypto_provider, read_certificates, read_private_key};

/// After an error such as a lack of file descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn load_tls_acceptor(certificate_path: &Path, key_path: &Path) -> Result<TlsAcceptor> {
    let config = rustls::ServerConfig::builder_with_provider(build_crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(read_certificates(certificate_path)?, read_private_key(key_path)?)
        .with_context(|| format!("cannot use {} with the key {}", certificate_path.display(), key_path.display()))?;
    Ok(Arc::new(config).into())
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    is_refused: bool,
    shutdown: ShutdownSignal,
) {
    let (router, has_new_request) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|request| {
        has_new_request.store(true, Ordering::Relaxed);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .keep_alive(!is_refused);
    let (mut connection, mut is_stopping) = (pin!(builder.serve_connection(TokioIo::new(stream), service)), false);
    loop {
        tokio::select! {
            _ = &mut connection => return,
            () = shutdown.wait(), if !is_stopping => {
                is_stopping = true;
                connection.as_mut().graceful_shutdown();
            }
            // The other timeouts leave only a client that does not read its reply.
            () = sleep(REQUEST_TIMEOUT + HEADER_TIMEOUT * 2) => {
                if !has_new_request.swap(false, Ordering::Relaxed) {
                    return;
                }
            }
        }
    }
}

/// After `shutdown`, returns once the requests in progress are answered.
pub async fn accept_connections(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: ShutdownSignal,
) {
    let refusing_router = Router::new()
        .fallback(async || ApiError::new_unavailable(format!("the server has {MAX_CONNECTIONS} connections already")));
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            biased;
            () = shutdown.wait() => break,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS + MAX_REFUSED_CONNECTIONS => accepted,
        };
        let Ok((stream, _)) = accepted else {
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let is_refused = connections.len() >= MAX_CONNECTIONS;
        let (router, tls, shutdown) =
            (if is_refused { &refusing_router } else { &router }.clone(), tls.clone(), shutdown.clone());
        let _ = stream.set_nodelay(true);
        connections.spawn(async move {
            match tls {
                None => serve_connection(stream, router, is_refused, shutdown).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(HEADER_TIMEOUT, tls.accept(stream)).await {
                        serve_connection(stream, router, is_refused, shutdown).await;
                    }
                }
            }
        });
    }
    drop(listener);
    let _ = timeout(SHUTDOWN_TIMEOUT, connections.join_all()).await;
}
