//! The tool loop of enrichment: the model requests tool calls, receives their results and can request more.

use anyhow::Result;
use ollama_rs::generation::tools::ToolCall;

use super::call_runner::{CallOutcome, CallRunner};
use super::client::ModelError;
use super::lead_graph::LeadGraph;
use super::message::Message;
use super::raw_call::RawToolCall;
use super::tool_selection::{
    build_assistant_message, build_handle_call, build_result_message, build_selection_schema, build_tool_call,
    format_offered_call, parse_tool_selection,
};
use super::tools::{CallContext, HANDLE_PARAMETER, Tool, build_tool_specs};
use super::validation::ToolCallValidator;
use crate::domain::text::join;

const MAX_TURNS: u32 = 6;
/// The reply token limit is this value times (offered call count + 1).
const TOKENS_PER_CALL: usize = 40;

pub struct ToolLoop<'a> {
    pub runner: CallRunner<'a>,
    pub graph: LeadGraph,
    pub messages: Vec<Message>,
    /// The tools to offer until they have been executed.
    pub candidate_tools: Vec<Tool>,
}

impl ToolLoop<'_> {
    /// Continues `messages` until nothing is left to offer or the model stops calling. The outer error is a storage error.
    pub async fn run_turns(&mut self) -> Result<Result<(), ModelError>> {
        for turn_number in 1..=MAX_TURNS {
            let offered_calls = self.list_offered_calls();
            if offered_calls.is_empty() || !self.is_within_context_limit() {
                break;
            }
            let calls = match self.request_calls(turn_number, &offered_calls).await? {
                Ok(calls) => calls,
                Err(error) => return Ok(Err(error)),
            };
            let count_calls = |runner: &CallRunner| runner.executed_calls.len() + runner.denied_calls.len();
            let previous_count = count_calls(&self.runner);
            self.run_calls(&calls).await?;
            if count_calls(&self.runner) == previous_count {
                break;
            }
        }
        Ok(Ok(()))
    }

    fn list_offered_calls(&self) -> Vec<RawToolCall> {
        let tools = self.candidate_tools.iter().copied().filter(|tool| !self.runner.has_executed(*tool));
        tools
            .map(build_tool_call)
            .chain(self.graph.list_open_handles().iter().map(|handle| build_handle_call(handle)))
            .collect()
    }

    async fn request_calls(
        &mut self,
        turn_number: u32,
        offered_calls: &[RawToolCall],
    ) -> Result<Result<Vec<RawToolCall>, ModelError>> {
        let session = self.runner.session;
        if turn_number > 1 {
            let calls = join(offered_calls.iter().map(format_offered_call), "\n");
            self.messages
                .push(Message::user(include_str!("../../assets/prompts/follow_up.txt").replace("{calls}", &calls)));
        }
        // Without a schema, small models paraphrase the results instead of following them up.
        let schema = (session.is_constrained() || turn_number > 1).then(|| build_selection_schema(offered_calls));
        let (specs, max_tokens) = (build_tool_specs(&Tool::REQUIRED), (offered_calls.len() + 1) * TOKENS_PER_CALL);
        let reply = session.send_turn(turn_number, &self.messages, specs, schema, max_tokens as i32).await?;
        Ok(reply.map(|reply| {
            let mut selected_calls = parse_tool_selection(&reply.content, offered_calls);
            selected_calls.iter_mut().for_each(|call| call.sanitise(session.tokeniser));
            [reply.calls, selected_calls].concat()
        }))
    }

    async fn run_calls(&mut self, calls: &[RawToolCall]) -> Result<()> {
        let (is_constrained, allowed_tools) = (self.runner.session.is_constrained(), Tool::list_enrichment_tools());
        let mut new_messages = vec![build_assistant_message(calls, is_constrained)];
        for raw_call in calls {
            let validator =
                ToolCallValidator { allowed_tools: &allowed_tools, context: CallContext::Enrichment(&self.graph) };
            let result = match self.runner.run_model_call(&validator, raw_call, &self.messages).await? {
                CallOutcome::Executed(call) => match &call.output.neighbours {
                    Some(neighbours) => {
                        self.graph.add_neighbours(call.args.get(HANDLE_PARAMETER).map(String::as_str), neighbours)
                    }
                    None => call.result.clone(),
                },
                CallOutcome::Duplicate => "already looked up; see the earlier result".to_owned(),
                CallOutcome::Denied(reason) => format!("error: {reason}"),
            };
            new_messages.push(build_result_message(&raw_call.tool, &result, is_constrained));
        }
        self.messages.extend(new_messages);
        Ok(())
    }

    /// Ollama silently truncates a prompt that exceeds the context size. Assumes a conservative 2 bytes per token.
    fn is_within_context_limit(&self) -> bool {
        let estimate_call_bytes =
            |call: &ToolCall| call.function.name.len() + call.function.arguments.to_string().len() + 40;
        let message_sizes = self.messages.iter().map(|Message { chat_message: message, .. }| {
            message.content.len() + 40 + message.tool_calls.iter().map(estimate_call_bytes).sum::<usize>()
        });
        (message_sizes.sum::<usize>() / 2 + 900) as u64 <= self.runner.session.model.config.context_tokens
    }
}
