//! Validates, reviews, executes and audits the tool calls of the model's turns.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::denial::{Denial, ValidationCheck};
use super::message::Message;
use super::raw_call::RawToolCall;
use super::session::{ExecutedToolCall, ModelSession};
use super::tools::{Tool, ValidatedToolCall, build_tool_specs};
use super::validation::ToolCallValidator;
use crate::domain::event::{Actor, EventPayload};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DeniedToolCall {
    pub tool: String,
    pub proposed: Value,
    pub check: ValidationCheck,
    pub reason: String,
}

pub enum CallOutcome<'r> {
    Executed(&'r ExecutedToolCall),
    /// The same call has been executed before.
    Duplicate,
    Denied(String),
}

pub struct CallRunner<'a> {
    pub session: &'a ModelSession<'a>,
    pub executed_calls: Vec<ExecutedToolCall>,
    /// Each distinct call once.
    pub denied_calls: Vec<DeniedToolCall>,
}

impl<'a> CallRunner<'a> {
    pub fn new(session: &'a ModelSession<'a>) -> Self {
        Self { session, executed_calls: Vec::new(), denied_calls: Vec::new() }
    }

    pub fn has_executed(&self, tool: Tool) -> bool {
        self.executed_calls.iter().any(|executed_call| executed_call.tool == tool)
    }

    /// Executes a call that code, not the model, has chosen. `is_backfill` means that the model should have.
    pub async fn run_own_call(&mut self, call: ValidatedToolCall, is_backfill: bool) -> Result<()> {
        self.executed_calls.push(self.session.execute_tool_call(call, None, is_backfill).await?);
        Ok(())
    }

    /// `messages` are those that led to `raw_call`, for SPARC.
    pub async fn run_model_call(
        &mut self,
        validator: &ToolCallValidator<'_>,
        raw_call: &RawToolCall,
        messages: &[Message],
    ) -> Result<CallOutcome<'_>> {
        let session = self.session;
        let call = match validator.validate_call(&session.revision.evidence.case, raw_call) {
            Ok(call) => call,
            Err(denial) => return self.record_denial(raw_call, denial).await,
        };
        if self.executed_calls.iter().any(|executed_call| executed_call.call == call) {
            tracing::debug!(tool = call.tool.name(), is_denied = false, is_duplicate = true, "tool call");
            return Ok(CallOutcome::Duplicate);
        }
        if let Some(sparc) = &session.model.sparc {
            // Send SPARC the effective arguments defined by the schema, not the discarded ones.
            let specs = build_tool_specs(validator.allowed_tools);
            if let Err(denial) = sparc.review_call(messages, &specs, call.tool.name(), &json!(call.parameters)).await {
                let reason = session.tokeniser.scrub_text(&denial.reason).into_owned();
                return self.record_denial(raw_call, Denial { reason, ..denial }).await;
            }
        }
        let index = self.executed_calls.len();
        self.executed_calls.push(session.execute_tool_call(call, Some(raw_call), false).await?);
        Ok(CallOutcome::Executed(&self.executed_calls[index]))
    }

    async fn record_denial(
        &mut self,
        raw_call: &RawToolCall,
        Denial { check, reason }: Denial,
    ) -> Result<CallOutcome<'_>> {
        // An unknown tool name is model output, which can contain record values.
        let tool_name = Tool::find_by_name(&raw_call.tool).map_or("unknown", Tool::name);
        tracing::debug!(tool = tool_name, is_denied = true, %check, "tool call");
        let RawToolCall { tool, arguments } = raw_call.clone();
        let denied_call =
            DeniedToolCall { tool: tool.clone(), proposed: arguments.clone(), check, reason: reason.clone() };
        if !self.denied_calls.contains(&denied_call) {
            let event = EventPayload::ToolDenied {
                tool,
                proposed: arguments,
                check: check.to_string(),
                reason: reason.clone(),
            };
            self.session.audit_writer.record_events([(Actor::Model, event)]).await?;
            self.denied_calls.push(denied_call);
        }
        Ok(CallOutcome::Denied(reason))
    }
}
