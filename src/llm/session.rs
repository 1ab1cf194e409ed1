//! The context of one model session on one case: sends requests, executes tools and records audit events.

use std::sync::Arc;

use anyhow::Result;
use ollama_rs::generation::tools::ToolInfo;
use serde::Serialize;
use serde_json::Value;

use super::client::{ModelCapabilities, ModelClient, ModelError, ModelReply};
use super::message::Message;
use super::raw_call::{RawToolCall, parse_inline_calls};
use super::tools::{Tool, ToolOutput, ValidatedToolCall, format_payment_line};
use crate::audit::AlertAuditWriter;
use crate::config::ToolCalling;
use crate::domain::card::Tokeniser;
use crate::domain::case::Revision;
use crate::domain::event::{Actor, EventPayload, ToolArguments};
use crate::domain::text::join;
use crate::features::FeatureReader;
use crate::policy::Policy;
use crate::storage::AsyncReader;

const MAX_CALLS_PER_TURN: usize = 12;
const MAX_REPLY_CHARS: usize = 4000;

pub struct ModelSession<'a> {
    pub model: &'a ModelClient,
    pub capabilities: &'a ModelCapabilities,
    pub storage: AsyncReader,
    pub audit_writer: AlertAuditWriter,
    pub tokeniser: &'a Tokeniser,
    pub revision: Arc<Revision>,
    pub policy: Arc<Policy>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ExecutedToolCall {
    pub tool: Tool,
    pub args: ToolArguments,
    pub result: String,
    /// True if the application executed the call because the model skipped it.
    pub backfill: bool,
    #[serde(skip)]
    pub call: ValidatedToolCall,
    #[serde(skip)]
    pub(super) output: ToolOutput,
}

impl ModelSession<'_> {
    pub(super) fn is_constrained(&self) -> bool {
        self.model.config.tool_calls == ToolCalling::Constrained
    }

    /// The system message of enrichment. It never varies, so that Ollama can reuse its prompt cache.
    fn build_system_message(&self) -> Message {
        let tools = Tool::REQUIRED;
        let mut text = include_str!("../../assets/prompts/system.txt").to_owned();
        if self.is_constrained() {
            let tool_list = join(tools.iter().map(|tool| format!("{tool}: {}", tool.definition().description())), "\n");
            text = format!(
                "{text}\n{}",
                include_str!("../../assets/prompts/constrained.txt").replace("{tools}", &tool_list)
            );
        }
        Message::system(text)
    }

    /// The messages with which the tool loop starts.
    pub(super) fn build_enrichment_messages(&self) -> Vec<Message> {
        let tool_lines = (1..).zip(Tool::REQUIRED).map(|(number, tool)| format!("{number}. {tool}"));
        let prompt = include_str!("../../assets/prompts/enrich.txt")
            .replace("{tools}", &join(tool_lines, "\n"))
            .replace("{payment}", &format_payment_line(&self.revision.evidence.case));
        vec![self.build_system_message(), Message::user(prompt)]
    }

    /// Sends one request and audits it. Truncates the reply and scrubs card numbers from it.
    /// The outer error is a storage error.
    pub(super) async fn send_turn(
        &self,
        turn_number: u32,
        messages: &[Message],
        specs: Vec<ToolInfo>,
        schema: Option<Value>,
        max_tokens: i32,
    ) -> Result<Result<ModelReply, ModelError>> {
        let expects_calls = schema.is_none() && !specs.is_empty();
        let specs = if self.is_constrained() { Vec::new() } else { specs };
        let mut reply = match self.model.send_chat(self.capabilities, messages, specs, schema, max_tokens).await {
            Ok(reply) => reply,
            Err(error) => {
                return self
                    .audit_writer
                    .record_events([(Actor::Code, EventPayload::StageFailed { message: error.to_string() })])
                    .await
                    .map(|()| Err(error));
            }
        };
        reply.content = self.tokeniser.scrub_text(&reply.content).chars().take(MAX_REPLY_CHARS).collect();
        if reply.calls.is_empty() && expects_calls {
            reply.calls = parse_inline_calls(&reply.content);
        }
        reply.calls.truncate(MAX_CALLS_PER_TURN);
        reply.calls.iter_mut().for_each(|call| call.sanitise(self.tokeniser));
        let ModelReply { prompt_tokens, reply_tokens, elapsed_millis, .. } = reply;
        let turn_event = EventPayload::ModelTurn {
            turn: turn_number,
            call_count: reply.calls.len() as u32,
            prompt_tokens,
            reply_tokens,
            duration_ms: elapsed_millis,
        };
        self.audit_writer.record_events([(Actor::Model, turn_event)]).await.map(|()| Ok(reply))
    }

    pub(super) async fn with_feature_reader<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut FeatureReader, &Revision) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (revision, policy) = (Arc::clone(&self.revision), Arc::clone(&self.policy));
        self.storage.read(move |db| operation(&mut FeatureReader::new(db, &policy.rules, db.now())?, &revision)).await
    }

    /// Executes and audits `call`. `raw_call` is `None` if the application, not the model, initiated it.
    pub async fn execute_tool_call(
        &self,
        call: ValidatedToolCall,
        raw_call: Option<&RawToolCall>,
        is_backfill: bool,
    ) -> Result<ExecutedToolCall> {
        tracing::debug!(tool = call.tool.name(), is_denied = false, is_from_model = raw_call.is_some(), "tool call");
        let args = call.build_arguments(&self.revision.evidence.case, &self.revision.assessment.compute_signature());
        let matches_bound_argument =
            |(name, value): (&String, &Value)| args.get(name).is_some_and(|bound_value| value == bound_value.as_str());
        let has_different_arguments = |raw_call: &&RawToolCall| {
            raw_call.parse_arguments().is_none_or(|arguments| !arguments.iter().all(matches_bound_argument))
        };
        let proposed = raw_call
            .filter(has_different_arguments)
            .map(|raw_call| raw_call.parse_arguments().map_or_else(|| raw_call.arguments.clone(), Value::Object));
        let tool = call.tool;
        let actor = if raw_call.is_some() { Actor::Model } else { Actor::Code };
        let call_event = EventPayload::ToolCall { tool: tool.to_string(), args: args.clone(), proposed, is_backfill };
        self.audit_writer.record_events([(actor, call_event)]).await?;
        let output = self
            .with_feature_reader({
                let call = call.clone();
                move |reader, revision| call.tool.definition().execute(&call.parameters, reader, revision)
            })
            .await?;
        let result = output.format_lines();
        let result_event = EventPayload::ToolResult { tool: tool.to_string(), result: result.clone() };
        self.audit_writer.record_events([(Actor::Code, result_event)]).await?;
        Ok(ExecutedToolCall { tool, args, result, backfill: is_backfill, call, output })
    }
}
