//! The bearer token, and the signatures of Stripe's webhooks.

use anyhow::{Context, Result, ensure};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::ApiError;
use crate::domain::time::Time;

const TOKEN_VARIABLE: &str = "TRIAGEDESK_API_TOKEN";
const STRIPE_SECRET_VARIABLE: &str = "TRIAGEDESK_STRIPE_SECRET";
const STRIPE_SIGNATURE_HEADER: &str = "Stripe-Signature";
/// The default of Stripe's own libraries.
const STRIPE_TOLERANCE_SECONDS: u64 = 300;
const MIN_EXPOSED_TOKEN_LENGTH: usize = 16;

pub struct Credentials {
    /// Digests have one length, so comparing them reveals nothing about the token's.
    token_digest: [u8; 32],
    stripe_secret: Option<String>,
}

fn read_secret(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Credentials {
    /// `is_exposed` is true if other machines can reach the server.
    pub fn from_environment(is_exposed: bool) -> Result<Self> {
        let token = read_secret(TOKEN_VARIABLE).with_context(|| {
            format!("serve needs a token; set {TOKEN_VARIABLE}, for example to the output of `openssl rand -hex 32`")
        })?;
        ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "{TOKEN_VARIABLE} must be ASCII without spaces");
        ensure!(
            !is_exposed || token.len() >= MIN_EXPOSED_TOKEN_LENGTH,
            "{TOKEN_VARIABLE} needs at least {MIN_EXPOSED_TOKEN_LENGTH} characters if other machines can connect"
        );
        Ok(Self { token_digest: Sha256::digest(token).into(), stripe_secret: read_secret(STRIPE_SECRET_VARIABLE) })
    }

    pub(super) fn verify_token(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let message = match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")) {
            Some((_, token)) if Sha256::digest(token.trim())[..].ct_eq(&self.token_digest).into() => return Ok(()),
            Some(_) => "the bearer token is wrong",
            None => "the header `Authorization: Bearer TOKEN` is missing",
        };
        Err(ApiError::new(StatusCode::UNAUTHORIZED, message))
    }

    /// Checks what needs no body, and returns the check of the body.
    pub(super) fn prepare_stripe_check(
        &self,
        headers: &HeaderMap,
        now: Time,
    ) -> Result<impl FnOnce(&[u8]) -> Result<(), ApiError> + use<>, ApiError> {
        let build_error = |message: &str| {
            ApiError::new(StatusCode::BAD_REQUEST, format!("{STRIPE_SIGNATURE_HEADER} {message}"))
                .with_field(STRIPE_SIGNATURE_HEADER)
        };
        let mac = self.stripe_secret.as_ref().and_then(|secret| Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok());
        let mac = mac.ok_or_else(|| {
            ApiError::new(StatusCode::NOT_FOUND, format!("the server was started without {STRIPE_SECRET_VARIABLE}"))
        })?;
        let header = headers.get(STRIPE_SIGNATURE_HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let iter_values = |name| header.split(',').filter_map(move |item| item.trim().strip_prefix(name));
        let timestamp: i64 = iter_values("t=")
            .next()
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| build_error("is missing or has no timestamp"))?;
        if timestamp.abs_diff(now.as_micros() / 1_000_000) > STRIPE_TOLERANCE_SECONDS {
            return Err(build_error(&format!(
                "has a timestamp more than {STRIPE_TOLERANCE_SECONDS} seconds from this server's time"
            )));
        }
        // While a secret is being replaced, there is a signature under each.
        let signatures = Vec::from_iter(iter_values("v1=").filter_map(|text| hex::decode(text).ok()));
        Ok(move |body: &[u8]| {
            let expected = mac.chain_update(format!("{timestamp}.")).chain_update(body).finalize().into_bytes();
            let is_valid = signatures.iter().any(|signature| expected[..].ct_eq(signature).into());
            if is_valid { Ok(()) } else { Err(build_error("does not match the body and the secret")) }
        })
    }
}
