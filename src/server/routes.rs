//! The routes and their handlers. `assets/openapi.json` describes them.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{MatchedPath, Path, RawQuery, Request as HttpRequest, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::auth::Credentials;
use super::body::BodyBudget;
use super::error::{ApiError, build_json_response};
use super::intake::Job;
use super::limits::{MAX_DECISIONS_PER_PAGE, REQUEST_TIMEOUT};
use super::metrics::Metrics;
use super::screener::{Reply, Waiter};
use crate::casework::case_to_json;
use crate::domain::ids::AlertId;
use crate::domain::records::RecordKind;
use crate::ingest::{Request, RequestKind};
use crate::outbox::list_decision_objects;
use crate::pipeline::{CaseView, rescore_case};
use crate::storage::AsyncStorage;

const OPENAPI_JSON: &str = include_str!("../../assets/openapi.json");
const STRIPE_PATH: &str = "/v1/webhooks/stripe";
/// The routes that need no bearer token. Every other path does.
const PUBLIC_PATHS: [&str; 3] = ["/healthz", "/openapi.json", STRIPE_PATH];
const DEFAULT_DECISIONS_PER_PAGE: usize = 100;

pub struct AppState {
    pub credentials: Credentials,
    pub job_tx: Sender<Job>,
    pub budget: BodyBudget,
    pub webhook_budget: BodyBudget,
    pub metrics: Arc<Metrics>,
    /// For cases and decisions.
    pub storage: AsyncStorage,
    /// For health and metrics, which must not wait behind other requests.
    pub status_storage: AsyncStorage,
    pub report: fn(String),
}

type SharedState = State<Arc<AppState>>;
type ApiResult = Result<Response, ApiError>;

pub fn build_router(state: Arc<AppState>) -> Router {
    let route_records = |kind| post(move |state, body| post_records(kind, state, body));
    let reply_with = |status, message| move || async move { ApiError::new(status, message) };
    Router::new()
        .route("/v1/payments", route_records(RecordKind::Transactions))
        .route("/v1/alerts", route_records(RecordKind::Alerts))
        .route("/v1/customers", route_records(RecordKind::Customers))
        .route("/v1/outcomes", route_records(RecordKind::Outcomes))
        .route(STRIPE_PATH, post(post_stripe_event))
        .route("/v1/alerts/{id}", get(get_case))
        .route("/v1/decisions", get(get_decisions))
        .route("/healthz", get(get_health))
        .route("/metrics", get(get_metrics))
        .route("/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI_JSON)))
        .fallback(reply_with(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(reply_with(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method"))
        .layer(from_fn_with_state(Arc::clone(&state), guard_request))
        .with_state(state)
}

/// Applies the token and the timeout to every request, and records its metrics.
async fn guard_request(State(state): SharedState, request: HttpRequest, next: Next) -> Response {
    let (started_at, matched_path) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let route = matched_path.as_ref().map_or("other", MatchedPath::as_str);
    let authorisation =
        if PUBLIC_PATHS.contains(&route) { Ok(()) } else { state.credentials.verify_token(request.headers()) };
    let response = match authorisation {
        Ok(()) => tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| {
            ApiError::new_unavailable(format!(
                "no result within {REQUEST_TIMEOUT:?}; it is safe to send the request again"
            ))
            .into_response()
        }),
        Err(error) => error.into_response(),
    };
    if response.status().is_server_error() {
        tracing::warn!(route, status = response.status().as_u16(), "request failed");
        response
            .extensions()
            .get::<ApiError>()
            .into_iter()
            .for_each(|error| (state.report)(format!("error: {}", error.message)));
    }
    state.metrics.record_request(route, response.status(), started_at.elapsed());
    response
}

async fn submit_request(state: &AppState, kind: RequestKind, (body, permit): (Bytes, OwnedSemaphorePermit)) -> Reply {
    let (reply_tx, reply_rx) = oneshot::channel();
    // A failed send drops `reply_tx`.
    let _ = state.job_tx.send((Request { kind, body }, Waiter { reply_tx, _permit: permit }));
    reply_rx.await.unwrap_or_else(|_| Err(ApiError::new_unavailable("the server is stopping")))
}

/// Answers in the shape of the request.
fn build_list_response(items: &[impl Serialize], is_array: bool) -> Response {
    if is_array { build_json_response(&items) } else { build_json_response(&items.first()) }
}

async fn post_records(kind: RecordKind, State(state): SharedState, body: Body) -> ApiResult {
    let (request, scores) =
        submit_request(&state, RequestKind::Records(kind), state.budget.read_body(body).await?).await?;
    if kind == RecordKind::Transactions {
        return Ok(build_list_response(&scores, request.is_array));
    }
    let ids = request.ids.iter().map(|(field, id)| json!({ field.name(): id }));
    Ok(build_list_response(&Vec::from_iter(ids), request.is_array))
}

async fn post_stripe_event(State(state): SharedState, headers: HeaderMap, body: Body) -> ApiResult {
    let verify_signature = state.credentials.prepare_stripe_check(&headers, state.storage.now())?;
    let (body, permit) = state.webhook_budget.read_body(body).await?;
    verify_signature(&body)?;
    let (_, scores) = submit_request(&state, RequestKind::StripeEvent, (body, permit)).await?;
    Ok(build_json_response(&json!({ "received": true, "payments": scores })))
}

async fn get_case(State(state): SharedState, id: Result<Path<String>, PathRejection>) -> ApiResult {
    let Path(id) = id.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "id is not UTF-8").with_field("id"))?;
    let case = state.storage.call(move |storage| {
        let alert_id = AlertId::new(id);
        if storage.read(|db| db.queue().get_row(&alert_id, db.now()))?.is_none() {
            return Ok(None);
        }
        rescore_case(storage, &alert_id)?;
        case_to_json(&storage.read(|db| CaseView::load(db, &alert_id, db.now()))?).map(Some)
    });
    Ok(build_json_response(
        &case
            .await?
            .ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "there is no alert with that id").with_field("id"))?,
    ))
}

async fn get_decisions(State(state): SharedState, RawQuery(query): RawQuery) -> ApiResult {
    let (mut cursor, mut limit) = (0, DEFAULT_DECISIONS_PER_PAGE);
    for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        let build_error = |expected: &str| {
            ApiError::new(StatusCode::BAD_REQUEST, format!("{name} must be {expected}")).with_field(&name)
        };
        match &*name {
            "after" if value.is_empty() => {}
            "after" => {
                cursor = value
                    .parse()
                    .ok()
                    .filter(|id| *id >= 0)
                    .ok_or_else(|| build_error("the next_cursor of an earlier reply, or 0"))?
            }
            "limit" => {
                let parsed = value.parse().ok().filter(|limit| (1..=MAX_DECISIONS_PER_PAGE).contains(limit));
                limit = parsed.ok_or_else(|| build_error(&format!("from 1 to {MAX_DECISIONS_PER_PAGE}")))?;
            }
            // A mistyped `after` would otherwise start from the beginning.
            _ => return Err(ApiError::new(StatusCode::BAD_REQUEST, "the only parameters are after and limit")),
        }
    }
    let mut decisions = state.storage.read(move |db| list_decision_objects(db, cursor, limit + 1)).await?;
    let has_more = decisions.drain(limit.min(decisions.len())..).count() > 0;
    let next_cursor = decisions.last().map_or(cursor, |(id, _)| *id);
    let decisions = Vec::from_iter(decisions.into_iter().map(|(_, object)| object));
    Ok(build_json_response(&json!({ "decisions": decisions, "next_cursor": next_cursor, "has_more": has_more })))
}

async fn get_health(State(state): SharedState) -> ApiResult {
    // The route is public, so the reply omits the error, which names the database.
    let result = state.status_storage.read(|db| db.policies().get_current_hash()).await;
    result.map_err(|_| ApiError::new_unavailable("the database cannot be read"))?;
    Ok(build_json_response(&json!({ "status": "ok" })))
}

async fn get_metrics(State(state): SharedState) -> ApiResult {
    let metrics = Arc::clone(&state.metrics);
    // During an outage the gauges keep their last values, so that the counters can still be read.
    let _ = state.status_storage.read(move |db| metrics.update_gauges(db)).await;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], state.metrics.encode()?)
        .into_response())
}
