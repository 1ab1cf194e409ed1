//! The limits of the API, documented in `docs/api.md`.

use std::time::Duration;

pub const MAX_BODY_BYTES: usize = 4 << 20;
pub const MAX_HEADER_BYTES: usize = 32 << 10;
/// The bodies of all requests that are being read, queued or processed.
pub const MAX_PENDING_BYTES: usize = 32 << 20;
/// A webhook is read before it is authenticated, so webhooks have a budget of their own.
pub const MAX_PENDING_WEBHOOK_BYTES: usize = 8 << 20;
pub const MAX_CONNECTIONS: usize = 512;
/// Connections beyond `MAX_CONNECTIONS` that are accepted only to be answered with 503.
pub const MAX_REFUSED_CONNECTIONS: usize = 256;
pub const MAX_DECISIONS_PER_PAGE: usize = 1000;

/// For the TLS handshake, for a request's headers, and for an idle connection.
pub const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// From a request's headers to its reply.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a shutdown waits for the requests in progress.
pub const SHUTDOWN_TIMEOUT: Duration = REQUEST_TIMEOUT.saturating_add(Duration::from_secs(1));
