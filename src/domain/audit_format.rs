//! The stored form of an audit event.
//!
//! In format 2 each personal text in the hashed body is replaced by a digest, and the body ends with their count. The
//! event's `texts` have one line for each: a random salt, a space and the JSON value. The digest is the SHA-256 of that
//! line. Erasing a text replaces its line by its digest, so the event's hash stays valid.
//!
//! In format 1 the texts are in the body. Erasing them replaces the body by its skeleton, which no longer matches its
//! hash. The migration from that format seals all skeletons, so that nothing else can change with them.

use std::borrow::Cow;

use serde_json::Value;
use sha2::{Digest, Sha256};

pub const FORMAT_VERSION: u32 = 2;
/// Stands for an erased text when an event or a record is read.
pub const ERASED_TEXT: &str = "[erased]";
/// The `texts` of an event of format 1 whose body is its skeleton.
pub const SKELETON_MARKER: &str = "erased";

pub type Hash = [u8; 32];

/// `fields_json` is the JSON array of the fields after `seq`.
pub fn write_body(buffer: &mut String, seq: i64, fields_json: &str) {
    buffer.extend([format!("[{FORMAT_VERSION},{seq},").as_str(), &fields_json[1..]]);
}

pub fn compute_event_hash(previous_hash: &[u8], body: &[u8]) -> Hash {
    Sha256::new().chain_update(previous_hash).chain_update(body).finalize().into()
}

pub fn is_format_1(body: &[u8]) -> bool {
    body.starts_with(b"[1,")
}

/// Returns the event's kind without parsing the body. Quotes inside strings are escaped, so no text can imitate it.
pub fn get_kind(body: &[u8]) -> Option<&str> {
    let rest = &body[memchr::memmem::find(body, b"\",{\"")? + 4..];
    std::str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()
}

/// Returns the paths of the personal texts in the detail of `kind`. `*` is any member, except one that holds an id.
///
/// Stored seals depend on the paths of the kinds that format 1 has, so those must not change.
pub fn list_text_paths(kind: &str) -> &'static [&'static str] {
    match kind {
        "stage_failed" => &["cause"],
        "tool_call" => &["args/*", "proposed"],
        "tool_result" => &["result"],
        "tool_denied" => &["proposed", "reason"],
        "model_summary" | "question" | "note" => &["text"],
        "sentence_withheld" => &["sentence", "reason"],
        "answer" => &["text", "question"],
        "decision" => &["reason", "note", "summary"],
        "action_state" => &["remark"],
        "action_done_proposed" => &["reference"],
        "call" => &["statement"],
        "investigation" => &["change/note/text"],
        "list_entry_added" | "list_entry_removed" => &["value", "key", "reason"],
        "record_changed" | "change_refused" => &["changes/*/was", "changes/*/now"],
        "sample_drawn" => &["filter"],
        "reviewed" | "legal_hold_placed" => &["reason"],
        _ => &[],
    }
}

fn visit_path(value: &mut Value, path: &str, visit: &mut impl FnMut(&mut Value)) {
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    match (name, value) {
        ("", Value::Null) => {}
        ("", value) if value.as_str() == Some("") => {}
        ("", value) => visit(value),
        ("*", Value::Array(elements)) => elements.iter_mut().for_each(|element| visit_path(element, rest, visit)),
        ("*", Value::Object(members)) => members
            .iter_mut()
            .filter(|(name, _)| !name.ends_with("_id") && *name != "signals")
            .for_each(|(_, member)| visit_path(member, rest, visit)),
        (name, value) => value.get_mut(name).into_iter().for_each(|member| visit_path(member, rest, visit)),
    }
}

/// `payload` is `{kind: detail}`.
pub fn for_each_text(payload: &mut Value, mut visit: impl FnMut(&mut Value)) {
    for (kind, detail) in payload.as_object_mut().into_iter().flatten() {
        list_text_paths(kind).iter().for_each(|path| visit_path(detail, path, &mut visit));
    }
}

/// One line of an event's `texts`.
#[derive(Debug, Clone, Copy)]
pub struct TextLine<'a>(pub &'a str);

impl<'a> TextLine<'a> {
    pub fn iter_lines(texts: Option<&'a str>) -> impl Iterator<Item = Self> + Clone {
        texts.into_iter().flat_map(|texts| texts.split('\n')).map(Self)
    }

    /// Returns `None` if the text is erased.
    pub fn get_json(self) -> Option<&'a str> {
        self.0.split_once(' ').map(|(_salt, json)| json)
    }

    pub fn compute_digest(self) -> Cow<'a, str> {
        self.get_json().map_or(self.0.into(), |_| hex::encode(Sha256::digest(self.0)).into())
    }
}

/// Returns the number of texts that a body of format 2 declares.
pub fn get_text_count(body: &[u8]) -> usize {
    let last_element = body.strip_suffix(b"]").and_then(|body| body.rsplit(|byte| *byte == b',').next());
    last_element.and_then(|digits| std::str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0)
}

/// Returns `body` with its texts in place of their digests, and without their count.
pub fn restore_body<'a>(body: &'a [u8], texts: Option<&str>) -> Cow<'a, [u8]> {
    if get_text_count(body) == 0 {
        return body.into();
    }
    let mut restored = String::from_utf8_lossy(&body[..memchr::memrchr(b',', body).unwrap_or(0)]).into_owned() + "]";
    for line in TextLine::iter_lines(texts) {
        let json = line.get_json().map_or_else(|| Cow::from(format!("\"{ERASED_TEXT}\"")), Cow::from);
        restored = restored.replacen(&format!("\"{}\"", line.compute_digest()), &json, 1);
    }
    restored.into_bytes().into()
}

/// Returns a body of format 1 with `ERASED_TEXT` for each text, which it first passes to `on_text`.
pub fn build_skeleton(body: &[u8], mut on_text: impl FnMut(&Value)) -> Cow<'_, [u8]> {
    let has_texts = get_kind(body).is_some_and(|kind| !list_text_paths(kind).is_empty());
    let Some(mut fields) = has_texts.then(|| serde_json::from_slice::<Value>(body).ok()).flatten() else {
        return body.into();
    };
    if let Some(payload) = fields.get_mut(6) {
        for_each_text(payload, |text| on_text(&std::mem::replace(text, ERASED_TEXT.into())));
    }
    fields.sort_all_objects();
    fields.to_string().into_bytes().into()
}

/// Computes the digest that seals the events of format 1.
#[derive(Default)]
pub struct SealHasher(Sha256);

impl SealHasher {
    pub fn add_event(&mut self, body: &[u8], hash: &[u8]) {
        self.0.update(compute_event_hash(hash, &build_skeleton(body, |_| {})));
    }

    pub fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}
