//! Validates each tool call from the model before it is executed. Holds the rules that apply to every tool.

use serde_json::Value;

use super::denial::{Denial, ValidationCheck, deny_call, format_out_of_scope};
use super::raw_call::RawToolCall;
use super::scope::QuestionScope;
use super::tools::{CallContext, Tool, ValidatedToolCall};
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::text::{join, truncate_to_width};

/// Validates tool calls against the permissions of one turn.
pub struct ToolCallValidator<'a> {
    pub allowed_tools: &'a [Tool],
    pub context: CallContext<'a>,
}

impl ToolCallValidator<'_> {
    pub fn validate_call(&self, case: &CaseFile, raw_call: &RawToolCall) -> Result<ValidatedToolCall, Denial> {
        let tool = self.validate_tool_name(&raw_call.tool)?;
        let (parameter_names, mut parameters) = (tool.definition().list_parameter_names(), ToolArguments::new());
        let scope = self.context.as_question();
        // Enrichment discards every argument that the tool does not take.
        if scope.is_none() && parameter_names.is_empty() {
            return Ok(tool.into());
        }
        for (name, value) in parse_text_arguments(raw_call)? {
            if parameter_names.contains(&name.as_str()) {
                parameters.insert(name, value);
            } else if let Some(scope) = scope {
                validate_case_id(&name, &value, case, scope)?;
            }
        }
        let call = tool.definition().resolve_parameters(parameters, self.context, case)?;
        match scope.and_then(|scope| scope.found.unknown_ids.first()) {
            // An answer from this case would seem to describe that record.
            Some(id) if tool != Tool::GetTransaction => deny_call(ValidationCheck::Scope, format_out_of_scope(id)),
            _ => Ok(ValidatedToolCall { tool, parameters: call.parameters, unused_texts: call.unused_texts }),
        }
    }

    fn validate_tool_name(&self, name: &str) -> Result<Tool, Denial> {
        let (check, problem) = match Tool::find_by_name(name) {
            Some(tool) if self.allowed_tools.contains(&tool) => return Ok(tool),
            Some(_) if self.context.as_question().is_some() => {
                (ValidationCheck::Intent, "not offered for this request;")
            }
            Some(_) => (ValidationCheck::Form, "not offered for this request;"),
            None => (ValidationCheck::Form, "unknown tool; only the analyst acts, at the gate, and"),
        };
        deny_call(check, format!("{problem} the look-ups here are {}", join(self.allowed_tools, ", ")))
    }
}

/// Omits empty arguments.
fn parse_text_arguments(raw_call: &RawToolCall) -> Result<ToolArguments, Denial> {
    let Some(arguments) = raw_call.parse_arguments() else {
        return deny_call(ValidationCheck::Form, "the arguments are not a JSON object");
    };
    let mut text_arguments = ToolArguments::new();
    for (name, value) in arguments {
        let text = match value {
            Value::Null => continue,
            Value::Object(fields) if fields.is_empty() => continue,
            Value::String(text) if matches!(text.trim(), "" | "{}") => continue,
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            _ => return deny_call(ValidationCheck::Form, format!("{} must be text", truncate_to_width(&name, 40))),
        };
        text_arguments.insert(name, text);
    }
    Ok(text_arguments)
}

/// Accepts an argument that the tool does not take only if it repeats an id of `case`.
fn validate_case_id(name: &str, value: &str, case: &CaseFile, scope: &QuestionScope) -> Result<(), Denial> {
    let expected_id = match name {
        "customer_id" => Some(case.customer_id.as_str()),
        "alert_id" => Some(case.alert_id.as_str()),
        "device_id" => case.details.device_id.as_ref().map(|id| id.as_str()),
        "card_id" => case.details.card_id.as_ref().map(|id| id.as_str()),
        "payee_id" => case.details.payee_id.as_deref(),
        _ => return deny_call(ValidationCheck::Form, format!("it has no argument {}", truncate_to_width(name, 40))),
    };
    if expected_id.is_some_and(|expected_id| expected_id.eq_ignore_ascii_case(value)) {
        return Ok(());
    }
    scope.check_source(value)?;
    deny_call(ValidationCheck::Scope, format_out_of_scope(value))
}
