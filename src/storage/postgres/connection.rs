//! A blocking PostgreSQL connection with pipelined writes and a statement cache.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::config::{SESSION_SETTINGS, ServerConfig};
use super::error::convert_error;
use super::handshake::{Session, open_session};
use crate::storage::sql::{Value, ValueRef};

const MAX_PENDING_WRITES: usize = 512;
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Drives one socket on the thread that waits for it. The shared runtime would add two thread switches to each round trip.
struct ConnectionRuntime(Option<Runtime>);

impl ConnectionRuntime {
    fn get(&self) -> Result<&Runtime> {
        self.0.as_ref().context("the connection is closed")
    }
}

impl Drop for ConnectionRuntime {
    /// Dropping a runtime would panic inside an async task.
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

pub struct Connection {
    pub client: Client,
    tls: MakeRustlsConnect,
    statement_cache: RefCell<HashMap<String, Statement>>,
    /// Writes to pipeline before the next request, in the same round trip.
    pending_writes: RefCell<Vec<(Statement, Vec<Value>)>>,
    /// Incremented for each `NOTIFY` received.
    pub notification_count: Arc<AtomicI64>,
    /// While this is set, raising the flag cancels the running request on the server.
    pub cancel_flag: RefCell<Option<Arc<AtomicBool>>>,
    /// True if a cancellation was sent and has not hit its request. It could then hit any later one.
    pub has_stray_cancellation: Cell<bool>,
    runtime: ConnectionRuntime,
    server_name: String,
}

/// Sends `requests` in their order without waiting for any, and then returns their results.
pub async fn pipeline_requests<T, E>(
    requests: impl Iterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    let mut requests = Vec::from_iter(requests.map(|request| Box::pin(maybe_done(request))));
    // A request is sent on its first poll.
    requests.iter_mut().for_each(|request| _ = request.now_or_never());
    let mut results = Vec::with_capacity(requests.len());
    for mut request in requests {
        request.as_mut().await;
        results.extend(request.as_mut().take_output().transpose()?);
    }
    Ok(results)
}

impl Connection {
    pub fn connect(server: &ServerConfig) -> Result<Self> {
        let runtime = ConnectionRuntime(Some(Builder::new_current_thread().enable_all().build()?));
        let Session { client, mut connection, tls } = runtime.get()?.block_on(open_session(server))?;
        let notification_count = Arc::new(AtomicI64::new(fastrand::i64(0..1 << 60)));
        let counter = Arc::clone(&notification_count);
        runtime.get()?.spawn(async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                counter.fetch_add(matches!(message, AsyncMessage::Notification(_)).into(), Ordering::Relaxed);
            }
        });
        let session = Self {
            client,
            tls,
            statement_cache: RefCell::default(),
            pending_writes: RefCell::default(),
            notification_count,
            cancel_flag: RefCell::default(),
            has_stray_cancellation: Cell::new(false),
            runtime,
            server_name: server.to_string(),
        };
        session
            .execute_batch(&SESSION_SETTINGS.map(|(name, value)| format!("SET {name} = {value}")).join("; "))
            .map(|()| session)
    }

    async fn cancel_when_flagged(&self, cancel_flag: Option<Arc<AtomicBool>>) -> Infallible {
        if let Some(cancel_flag) = cancel_flag {
            while {
                tokio::time::sleep(CANCEL_POLL_INTERVAL).await;
                !cancel_flag.load(Ordering::Relaxed)
            } {}
            self.has_stray_cancellation.set(true);
            // If this fails, the request runs to its end.
            let _ = self.client.cancel_token().cancel_query(self.tls.clone()).await;
        }
        std::future::pending().await
    }

    pub fn execute_request<T>(&self, request: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let (pending_writes, cancel_flag) = (self.pending_writes.take(), self.cancel_flag.borrow().clone());
        let writes = pending_writes
            .iter()
            .map(|(statement, values)| self.client.execute_raw(statement, values.iter().map(Value::as_value_ref)));
        let round_trip = async { tokio::try_join!(biased; pipeline_requests(writes), request) };
        let had_stray_cancellation = self.has_stray_cancellation.get();
        let result = self.runtime.get()?.block_on(async {
            tokio::select! {
                biased;
                result = round_trip => result,
                never = self.cancel_when_flagged(cancel_flag) => match never {},
            }
        });
        if result.as_ref().is_err_and(|error| error.code() == Some(&SqlState::QUERY_CANCELED)) {
            self.has_stray_cancellation.set(had_stray_cancellation);
        }
        result.map(|(_, response)| response).map_err(|error| convert_error(&self.server_name, &error))
    }

    /// Handles what the server has sent since the last request: notifications, or the end of the connection.
    pub fn poll_messages(&self) -> Result<()> {
        self.runtime.get().map(|runtime| runtime.block_on(async { tokio::time::sleep(Duration::from_micros(1)).await }))
    }

    pub fn queue_write(&self, sql: &str, params: &[ValueRef]) -> Result<()> {
        let write = (self.prepare_cached(sql)?, params.iter().copied().map(Value::from_value_ref).collect());
        self.pending_writes.borrow_mut().push(write);
        let is_full = self.pending_writes.borrow().len() == MAX_PENDING_WRITES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn flush(&self) -> Result<()> {
        self.execute_request(async { Ok(()) })
    }

    pub fn discard_pending_writes(&self) {
        self.pending_writes.take();
    }

    pub fn execute_batch(&self, sql: &str) -> Result<()> {
        self.execute_request(self.client.batch_execute(sql))
    }

    /// Returns the only value of `sql`, which must be text.
    pub fn query_text(&self, sql: &str) -> Result<String> {
        Ok(self.execute_request(self.client.query_one(&self.prepare_cached(sql)?, &[]))?.try_get(0)?)
    }

    pub fn prepare_cached(&self, sql: &str) -> Result<Statement> {
        /// Capacity of the statement cache. User filters generate an unbounded number of distinct statements.
        const MAX_CACHED_STATEMENTS: usize = 300;
        let mut cache = self.statement_cache.borrow_mut();
        if let Some(statement) = cache.get(sql) {
            return Ok(statement.clone());
        }
        if cache.len() == MAX_CACHED_STATEMENTS {
            cache.clear();
        }
        // SQLite's LIKE ignores the case of A to Z, and so does ILIKE under the columns' collation.
        let statement =
            self.execute_request(self.client.prepare(&sql.replace('?', "$").replace(" LIKE ", " ILIKE ")))?;
        Ok(cache.entry(sql.to_owned()).or_insert(statement).clone())
    }
}
