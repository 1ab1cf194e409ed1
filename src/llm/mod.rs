//! LLM integration: the Ollama client, the tool loop, case questions, queue filters and drafts.
//!
//! This module can only read from storage and append to the audit log.

mod ask;
mod call_runner;
mod client;
mod conversation;
mod denial;
mod draft;
mod enrichment;
mod examples;
mod findings;
mod grammar;
mod lead_graph;
mod mentions;
mod message;
mod plan;
mod queue_filter;
mod raw_call;
mod scope;
mod session;
mod sparc;
mod tags;
mod tool_loop;
mod tool_selection;
pub mod tools;
mod typed_questions;
mod validation;

pub use ask::{Answer, CANNOT_ANSWER, answer_question};
pub use client::{ModelCapabilities, ModelClient, ModelError, ModelUnavailable};
pub use draft::draft_note;
pub use enrichment::enrich_case;
pub use findings::{FoundLead, select_findings};
pub use queue_filter::{ProposedFilter, propose_queue_filter};
pub use session::ModelSession;
pub use typed_questions::list_help_lines;
