//! How enrichment offers calls to the model, with native tool calling or through a response schema.

use ollama_rs::generation::tools::{ToolCall, ToolCallFunction};
use serde_json::{Value, json};

use super::message::Message;
use super::raw_call::RawToolCall;
use super::tools::{HANDLE_PARAMETER, Tool};
use crate::domain::text::truncate_to_width;

const MAX_RESULT_COLUMNS: usize = 400;

pub fn build_tool_call(tool: Tool) -> RawToolCall {
    RawToolCall { tool: tool.to_string(), arguments: json!({}) }
}

pub fn build_handle_call(handle: &str) -> RawToolCall {
    RawToolCall { tool: Tool::FollowLead.to_string(), arguments: json!({HANDLE_PARAMETER: handle}) }
}

/// The name of `call` in a constrained reply: its handle, or else its tool.
fn get_selection_name(call: &RawToolCall) -> &str {
    call.arguments[HANDLE_PARAMETER].as_str().unwrap_or(&call.tool)
}

pub fn format_offered_call(call: &RawToolCall) -> String {
    let description = Tool::find_by_name(&call.tool).map_or("", |tool| tool.definition().description());
    format!("{}: {description}", get_selection_name(call))
}

/// Returns the JSON Schema of a reply that lists at least one of `offered_calls`.
pub fn build_selection_schema(offered_calls: &[RawToolCall]) -> Value {
    let names = Vec::from_iter(offered_calls.iter().map(get_selection_name));
    let tools = json!({"type": "array", "items": {"enum": names}, "minItems": 1, "maxItems": names.len()});
    json!({"type": "object", "properties": {"tools": tools}, "required": ["tools"]})
}

/// Returns one unsanitised call per name in the reply `content`.
pub fn parse_tool_selection(content: &str, offered_calls: &[RawToolCall]) -> Vec<RawToolCall> {
    let selection: Value = serde_json::from_str(content).unwrap_or_default();
    let build_call = |name: &str| {
        let offered_call = offered_calls.iter().find(|call| get_selection_name(call) == name);
        offered_call.cloned().unwrap_or_else(|| RawToolCall { tool: name.to_owned(), arguments: json!({}) })
    };
    let names = selection["tools"].as_array().into_iter().flatten().filter_map(Value::as_str);
    names.take(Tool::ALL.len()).map(build_call).collect()
}

pub fn build_assistant_message(calls: &[RawToolCall], is_constrained: bool) -> Message {
    if is_constrained {
        let names = Vec::from_iter(calls.iter().map(get_selection_name));
        return Message::assistant(json!({"tools": names}).to_string(), Vec::new());
    }
    // Ollama rejects a message history whose tool call arguments are not JSON objects.
    let to_ollama_call = |call: &RawToolCall| ToolCall {
        function: ToolCallFunction {
            name: call.tool.clone(),
            arguments: call.parse_arguments().unwrap_or_default().into(),
        },
    };
    Message::assistant(String::new(), calls.iter().map(to_ollama_call).collect())
}

/// Repeats the tool name in the text, because some chat templates do not render `tool_name`.
pub fn build_result_message(tool: &str, result: &str, is_constrained: bool) -> Message {
    let text = format!("{tool}: {}", truncate_to_width(result, MAX_RESULT_COLUMNS));
    if is_constrained { Message::user(text) } else { Message::tool_result(tool, text) }
}
