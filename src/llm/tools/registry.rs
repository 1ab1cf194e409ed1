//! The `Tool` enum, and the dispatch from each variant to its definition.

use ollama_rs::generation::tools::{ToolFunctionInfo, ToolInfo, ToolType};

use super::check_device_fingerprint::CheckDeviceFingerprint;
use super::definition::ToolDefinition;
use super::explain_score::ExplainScore;
use super::find_linked_customers::FindLinkedCustomers;
use super::follow_lead::FollowLead;
use super::follow_money::FollowMoney;
use super::get_customer_profile::GetCustomerProfile;
use super::get_payee_history::GetPayeeHistory;
use super::get_prior_alerts::GetPriorAlerts;
use super::get_transaction::GetTransaction;
use super::get_transaction_history::GetTransactionHistory;
use super::query_payments::QueryPayments;
use super::search_similar_cases::SearchSimilarCases;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, Evidence};
use crate::domain::named_enum;

named_enum! {
    Tool as "snake_case" {
        GetCustomerProfile,
        CheckDeviceFingerprint,
        GetTransactionHistory,
        GetPayeeHistory,
        FindLinkedCustomers,
        FollowMoney,
        GetPriorAlerts,
        FollowLead,
        SearchSimilarCases,
        GetTransaction,
        QueryPayments,
        ExplainScore,
    }
}

impl Tool {
    /// The tools that enrichment executes for every case, in order.
    pub const REQUIRED: [Self; 4] =
        [Self::GetCustomerProfile, Self::CheckDeviceFingerprint, Self::GetTransactionHistory, Self::GetPayeeHistory];
    /// The tools that enrichment suggests if they have something to return.
    pub const OPTIONAL: [Self; 3] = [Self::FindLinkedCustomers, Self::FollowMoney, Self::GetPriorAlerts];

    pub(in crate::llm) fn list_enrichment_tools() -> Vec<Self> {
        [&Self::REQUIRED[..], &Self::OPTIONAL, &[Self::FollowLead]].concat()
    }

    /// The match is exhaustive, so that a variant without a definition does not compile.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub(in crate::llm) fn definition(self) -> &'static dyn ToolDefinition {
        match self {
            Self::GetCustomerProfile => &GetCustomerProfile,
            Self::CheckDeviceFingerprint => &CheckDeviceFingerprint,
            Self::GetTransactionHistory => &GetTransactionHistory,
            Self::GetPayeeHistory => &GetPayeeHistory,
            Self::FindLinkedCustomers => &FindLinkedCustomers,
            Self::GetPriorAlerts => &GetPriorAlerts,
            Self::SearchSimilarCases => &SearchSimilarCases,
            Self::GetTransaction => &GetTransaction,
            Self::FollowMoney => &FollowMoney,
            Self::FollowLead => &FollowLead,
            Self::QueryPayments => &QueryPayments,
            Self::ExplainScore => &ExplainScore,
        }
    }

    /// The heading under which the tool's result is shown.
    pub fn heading(self) -> &'static str {
        self.definition().heading()
    }

    /// Case-sensitive, unlike `FromStr`.
    pub(in crate::llm) fn find_by_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|tool| tool.name() == name)
    }
}

/// Returns the `tools` field of a chat request.
pub fn build_tool_specs(tools: &[Tool]) -> Vec<ToolInfo> {
    let build_spec = |tool: &Tool| ToolInfo {
        tool_type: ToolType::Function,
        function: ToolFunctionInfo {
            name: tool.to_string(),
            description: tool.definition().description().to_owned(),
            parameters: tool.definition().build_parameter_schema(),
        },
    };
    tools.iter().map(build_spec).collect()
}

/// Formats the result of a required `tool` from `evidence`. Returns an empty string for other tools.
pub fn format_tool_result(tool: Tool, evidence: &Evidence) -> String {
    tool.definition().format_evidence(evidence).unwrap_or_default()
}

/// A tool call that is permitted to run. Customer, device, card and payee ids are bound from the case.
#[derive(Debug, Clone, PartialEq)]
pub struct ValidatedToolCall {
    pub tool: Tool,
    pub(in crate::llm) parameters: ToolArguments,
    /// The analyst's names, numbers and dates that the call does not use.
    pub(in crate::llm) unused_texts: Vec<String>,
}

impl From<Tool> for ValidatedToolCall {
    fn from(tool: Tool) -> Self {
        Self::new(tool, ToolArguments::new())
    }
}

impl ValidatedToolCall {
    pub(in crate::llm) fn new(tool: Tool, parameters: ToolArguments) -> Self {
        Self { tool, parameters, unused_texts: Vec::new() }
    }

    /// Returns the effective arguments, including those bound from `case`.
    pub fn build_arguments(&self, case: &CaseFile, signature: &str) -> ToolArguments {
        let mut arguments = self.tool.definition().bind_case_arguments(case, signature);
        arguments.extend(self.parameters.clone());
        arguments
    }
}

#[cfg(test)]
#[test]
fn enrichment_tools_take_no_id() {
    let no_parameters = r#"{"type":"object","properties":{}}"#;
    let specs = build_tool_specs(&Tool::list_enrichment_tools());
    let schemas = Vec::from_iter(specs.iter().map(|spec| serde_json::to_string(&spec.function.parameters).unwrap()));
    let handle = r#"{"type":"object","properties":{"handle":{"type":"string"}},"required":["handle"]}"#;
    assert_eq!(schemas, [&[no_parameters; 7][..], &[handle]].concat());
}
