//! JSON replies, and the errors of the API.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::domain::card::mask_card_numbers;
use crate::ingest::RequestError;

pub fn build_json_response(value: &impl Serialize) -> Response {
    match serde_json::to_vec(value) {
        Ok(body) => ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    #[serde(rename = "error")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// The position of the record in the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), field: None, index: None }
    }

    pub fn new_unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn with_field(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        let (status, field, index) = match &error {
            RequestError::Malformed(_) => (StatusCode::BAD_REQUEST, None, None),
            RequestError::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, None, None),
            RequestError::Rejected { index, field, is_conflict: true, .. } => {
                (StatusCode::CONFLICT, field.clone(), Some(*index))
            }
            RequestError::Rejected { index, field, .. } => {
                (StatusCode::UNPROCESSABLE_ENTITY, field.clone(), Some(*index))
            }
            RequestError::Storage { is_transient: true, .. } => (StatusCode::SERVICE_UNAVAILABLE, None, None),
            RequestError::Storage { .. } => (StatusCode::INTERNAL_SERVER_ERROR, None, None),
        };
        Self { status, message: mask_card_numbers(&error.to_string()), field, index }
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        RequestError::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, build_json_response(&self)).into_response();
        let header = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}
