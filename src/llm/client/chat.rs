//! Sends chat requests and parses their responses.

use std::time::Instant;

use ollama_rs::generation::chat::request::ChatMessageRequest;
use ollama_rs::generation::parameters::{FormatType, JsonStructure, KeepAlive, ThinkType, TimeUnit};
use ollama_rs::generation::tools::ToolInfo;
use ollama_rs::models::ModelOptions;
use serde::Deserialize;
use serde_json::Value;

use super::connection::ModelClient;
use super::error::{ModelError, ModelUnavailable, THINKING_TOKENS};
use super::probe::ModelCapabilities;
use crate::llm::message::Message;
use crate::llm::raw_call::RawToolCall;

/// Ollama notices a cancelled request only between batches. On a CPU, its default of 512 would make a question wait for
/// the whole prompt of the background run that it interrupts.
const PROMPT_BATCH_TOKENS: u32 = 64;

#[derive(Debug, Default)]
pub struct ModelReply {
    pub content: String,
    pub calls: Vec<RawToolCall>,
    pub prompt_tokens: u64,
    pub reply_tokens: u64,
    pub elapsed_millis: u64,
    /// Generation stopped at the token limit.
    pub is_truncated: bool,
}

#[derive(Deserialize)]
struct ChatResponse {
    /// Untyped, so that a malformed tool call is denied individually instead of failing the response.
    message: Value,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
}

fn parse_chat_response(
    body: &[u8],
    capabilities: &ModelCapabilities,
    elapsed_millis: u64,
) -> Result<ModelReply, ModelError> {
    let response: ChatResponse = serde_json::from_slice(body).map_err(|_| ModelError::InvalidResponse)?;
    let parse_call = |call: &Value| RawToolCall {
        tool: call["function"]["name"].as_str().unwrap_or("").to_owned(),
        arguments: call["function"]["arguments"].clone(),
    };
    let message = response.message.as_object().ok_or(ModelError::InvalidResponse)?;
    let get_text = |key: &str| message.get(key).and_then(Value::as_str).unwrap_or("");
    // If a model ignores `think: false`, Ollama includes its reasoning in `content`.
    let after_reasoning = get_text("content").rsplit_once("</think>").map(|(_, answer)| answer.trim_start());
    let content = after_reasoning.unwrap_or(get_text("content"));
    let calls: Vec<RawToolCall> =
        response.message["tool_calls"].as_array().into_iter().flatten().map(parse_call).collect();
    let is_truncated = response.done_reason.as_deref() == Some("length");
    let has_finished_reasoning = after_reasoning.is_some() || !get_text("thinking").is_empty() && !content.is_empty();
    if capabilities.supports_thinking && is_truncated && calls.is_empty() && !has_finished_reasoning {
        return Err(ModelError::ThinkingLimitReached);
    }
    Ok(ModelReply {
        content: content.to_owned(),
        calls,
        prompt_tokens: response.prompt_eval_count.unwrap_or(0),
        reply_tokens: response.eval_count.unwrap_or(0),
        elapsed_millis,
        is_truncated,
    })
}

impl ModelClient {
    /// Sends one chat request. `schema` constrains the reply to matching JSON.
    pub(in crate::llm) async fn send_chat(
        &self,
        capabilities: &ModelCapabilities,
        messages: &[Message],
        tools: Vec<ToolInfo>,
        schema: Option<Value>,
        max_tokens: i32,
    ) -> Result<ModelReply, ModelError> {
        let request_body = self.build_chat_request(capabilities, messages, tools, schema, max_tokens)?;
        let started_at = Instant::now();
        let response_body = self.post_json("api/chat", &request_body, self.config.timeout).await;
        let duration_ms = started_at.elapsed().as_millis() as u64;
        let result = response_body.and_then(|body| parse_chat_response(&body, capabilities, duration_ms));
        match &result {
            Ok(ModelReply { prompt_tokens, reply_tokens, .. }) => {
                tracing::debug!(duration_ms, prompt_tokens, reply_tokens, "model request completed");
            }
            Err(_) => tracing::debug!(duration_ms, "model request failed"),
        }
        result
    }

    fn build_chat_request(
        &self,
        capabilities: &ModelCapabilities,
        messages: &[Message],
        tools: Vec<ToolInfo>,
        schema: Option<Value>,
        max_tokens: i32,
    ) -> Result<Value, ModelError> {
        let thinking_tokens = if capabilities.supports_thinking { THINKING_TOKENS } else { 0 };
        let options = ModelOptions::default()
            .temperature(0.0)
            // Every reply repeats words of its prompt, which Ollama penalises by default.
            .repeat_penalty(1.0)
            .num_ctx(self.config.context_tokens + u64::from(thinking_tokens))
            .num_predict(max_tokens + i32::from(thinking_tokens));
        let mut request = ChatMessageRequest::new(
            self.config.name.clone(),
            messages.iter().map(|message| message.chat_message.clone()).collect(),
        )
        .tools(tools)
        .options(options)
        .keep_alive(KeepAlive::Until { time: 30, unit: TimeUnit::Minutes });
        request.think = capabilities.supports_thinking.then_some(ThinkType::False);
        request.format = schema
            .and_then(|schema| schema.try_into().ok())
            .map(|schema| FormatType::StructuredJson(Box::new(JsonStructure::new_for_schema(schema))));
        let mut body = serde_json::to_value(request).map_err(|_| ModelError::InvalidResponse)?;
        body["options"]["num_batch"] = PROMPT_BATCH_TOKENS.into();
        for (index, message) in messages.iter().enumerate() {
            if let Some(tool_name) = &message.tool_name {
                body["messages"][index]["tool_name"] = tool_name.as_str().into();
            }
        }
        Ok(body)
    }

    /// Checks that a thinking model produces an answer within `THINKING_TOKENS`. Sends no customer data.
    pub async fn check_thinking(&self, capabilities: &ModelCapabilities) -> Result<(), ModelUnavailable> {
        if !capabilities.supports_thinking {
            return Ok(());
        }
        let prompt = Message::user("Reply with the word ready.".to_owned());
        self.send_chat(capabilities, &[prompt], Vec::new(), None, 20)
            .await
            .map(drop)
            .map_err(|error| error.to_unavailable())
    }
}
