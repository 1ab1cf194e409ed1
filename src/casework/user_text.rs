//! Prepares the notes and reasons that people write for storage.

use anyhow::{Result, ensure};

use crate::domain::card::Tokeniser;

pub const MAX_NOTE_BYTES: usize = 20_000;

/// Replaces card numbers, and removes NUL, which PostgreSQL cannot store.
pub(super) fn sanitise_text(tokeniser: &Tokeniser, text: &str) -> String {
    tokeniser.scrub_text(text.replace('\0', "").trim_end()).into_owned()
}

/// Returns the sanitised `text`, or fails if it is blank or too long. `label` names it in the error.
pub(super) fn validate_text(tokeniser: &Tokeniser, label: &str, text: &str) -> Result<String> {
    ensure!(text.len() <= MAX_NOTE_BYTES, "{label} must be at most {MAX_NOTE_BYTES} bytes (got {} bytes)", text.len());
    let sanitised_text = sanitise_text(tokeniser, text);
    ensure!(!sanitised_text.is_empty(), "{label} must not be blank");
    Ok(sanitised_text)
}
