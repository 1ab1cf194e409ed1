//! Reads request bodies within a budget of memory that all requests share.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::ApiError;
use super::limits::{BODY_TIMEOUT, MAX_BODY_BYTES};

/// What a request costs besides its body. It bounds the number of requests whose clients have disconnected.
const REQUEST_OVERHEAD_BYTES: usize = 1024;

pub struct BodyBudget(Arc<Semaphore>);

impl BodyBudget {
    pub fn new(byte_count: usize) -> Self {
        Self(Arc::new(Semaphore::new(byte_count)))
    }

    fn reserve(&self, byte_count: usize) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.0).try_acquire_many_owned(byte_count as u32).ok()
    }

    /// The body counts against the budget until the permit is dropped.
    pub async fn read_body(&self, body: Body) -> Result<(Bytes, OwnedSemaphorePermit), ApiError> {
        let read_chunks = async {
            let mut byte_count = 0;
            let is_too_large = body.size_hint().lower() > MAX_BODY_BYTES as u64;
            let mut buffer =
                self.reserve(REQUEST_OVERHEAD_BYTES).filter(|_| !is_too_large).map(|permit| (Vec::new(), permit));
            // A refused body is read and discarded, since closing the connection would hide the reply from a client that
            // is still sending.
            let (is_drained, mut chunks) =
                (body.size_hint().lower() <= MAX_BODY_BYTES as u64 * 8, body.into_data_stream());
            while is_drained
                && byte_count <= MAX_BODY_BYTES * 8
                && let Some(chunk) = chunks.next().await
            {
                let chunk = chunk.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the body is incomplete"))?;
                byte_count += chunk.len();
                buffer = buffer.filter(|_| byte_count <= MAX_BODY_BYTES).and_then(|(mut bytes, mut permit)| {
                    permit.merge(self.reserve(chunk.len())?);
                    bytes.extend_from_slice(&chunk);
                    Some((bytes, permit))
                });
            }
            match buffer {
                Some((bytes, permit)) => Ok((bytes.into(), permit)),
                None if is_too_large || byte_count > MAX_BODY_BYTES => Err(ApiError::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body is larger than {MAX_BODY_BYTES} bytes"),
                )),
                None => Err(ApiError::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too many records are waiting; nothing was stored",
                )),
            }
        };
        tokio::time::timeout(BODY_TIMEOUT, read_chunks).await.unwrap_or_else(|_| {
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {BODY_TIMEOUT:?}")))
        })
    }
}

#[cfg(test)]
#[tokio::test]
async fn refuses_a_body_until_the_budget_is_released() {
    let budget = BodyBudget::new(REQUEST_OVERHEAD_BYTES * 2 + 100);
    let read_body = async |length| budget.read_body(Body::from(vec![b' '; length])).await.map_err(|error| error.status);
    let first = read_body(60).await.unwrap();
    assert_eq!(read_body(41).await.unwrap_err(), StatusCode::TOO_MANY_REQUESTS);
    assert_eq!(read_body(40).await.unwrap().0.len(), 40);
    drop(first);
    assert_eq!(read_body(100).await.unwrap().0.len(), 100);
    assert_eq!(read_body(MAX_BODY_BYTES + 1).await.unwrap_err(), StatusCode::PAYLOAD_TOO_LARGE);
}
