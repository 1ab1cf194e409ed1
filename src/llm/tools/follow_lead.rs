//! The `follow_lead` tool.

use anyhow::{Context, Result};
use schemars::{JsonSchema, Schema};

use super::definition::{CallContext, ResolvedCall, ToolDefinition};
use super::output::ToolOutput;
use super::parameters::{build_arguments, generate_schema};
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::CustomerId;
use crate::features::{FeatureReader, RelationKind};
use crate::llm::denial::{Denial, ValidationCheck, deny_call};

pub const HANDLE_PARAMETER: &str = "handle";

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Parameters {
    handle: String,
}

pub struct FollowLead;

impl ToolDefinition for FollowLead {
    fn description(&self) -> &'static str {
        "That customer's links."
    }

    fn heading(&self) -> &'static str {
        "Further links"
    }

    fn bind_case_arguments(&self, _case: &CaseFile, _signature: &str) -> ToolArguments {
        ToolArguments::new()
    }

    fn execute(
        &self,
        parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let customer_id = CustomerId::from(parameters.get("customer_id").context("customer_id is missing")?.as_str());
        let kinds = [RelationKind::SharedEntity, RelationKind::Transfer];
        let neighbours = reader.list_neighbours(&revision.evidence.case, &customer_id, &kinds)?;
        Ok(ToolOutput::from_neighbours(neighbours, &customer_id, "linked customer"))
    }

    fn build_parameter_schema(&self) -> Schema {
        generate_schema::<Parameters>()
    }

    fn list_parameter_names(&self) -> &'static [&'static str] {
        &[HANDLE_PARAMETER]
    }

    fn resolve_parameters(
        &self,
        arguments: ToolArguments,
        context: CallContext,
        _case: &CaseFile,
    ) -> Result<ResolvedCall, Denial> {
        match (context, arguments.get(HANDLE_PARAMETER)) {
            (CallContext::Enrichment(graph), Some(handle)) if let Some((handle, id)) = graph.resolve_handle(handle) => {
                Ok(build_arguments(&[(HANDLE_PARAMETER, Some(&handle)), ("customer_id", Some(id.as_str()))]).into())
            }
            _ => deny_call(ValidationCheck::Source, "handle must be one that a result has offered"),
        }
    }
}
