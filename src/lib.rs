//! triagedesk: a terminal console for fraud alert triage.
//!
//! `docs/architecture.md` describes the module layers. The library is internal to the binary and has no stable API.

pub mod analytics;
pub mod audit;
pub mod casework;
pub mod cli;
pub mod clock;
pub mod config;
pub mod demo;
pub mod domain;
pub mod features;
pub mod gate;
pub mod http;
pub mod ingest;
pub mod llm;
pub mod logging;
pub mod outbox;
pub mod output;
pub mod pipeline;
pub mod policy;
pub mod runtime;
pub mod server;
pub mod storage;
pub mod tls;
pub mod tui;

#[cfg(test)]
mod tests;
