//! The interface that each tool implements.

use anyhow::{Context, Result};
use schemars::Schema;

use super::output::ToolOutput;
use super::parameters::{NoParameters, generate_schema};
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, Evidence};
use crate::features::FeatureReader;
use crate::llm::denial::Denial;
use crate::llm::lead_graph::LeadGraph;
use crate::llm::scope::QuestionScope;

/// The values that the model's arguments may refer to.
#[derive(Clone, Copy)]
pub enum CallContext<'a> {
    Enrichment(&'a LeadGraph),
    Question(&'a QuestionScope),
}

impl<'a> CallContext<'a> {
    pub fn as_question(self) -> Option<&'a QuestionScope> {
        if let Self::Question(scope) = self { Some(scope) } else { None }
    }
}

#[derive(Default)]
pub struct ResolvedCall {
    pub parameters: ToolArguments,
    /// The analyst's names, numbers and dates that the call does not use.
    pub unused_texts: Vec<String>,
}

impl From<ToolArguments> for ResolvedCall {
    fn from(parameters: ToolArguments) -> Self {
        Self { parameters, unused_texts: Vec::new() }
    }
}

/// Everything that is specific to one tool. The provided methods suit a tool without parameters.
///
/// A parameter is an argument that the model chooses. All other arguments are bound from the case.
pub trait ToolDefinition {
    /// The description that the model reads.
    fn description(&self) -> &'static str;

    /// The heading under which the result is shown.
    fn heading(&self) -> &'static str;

    /// The label by which the model chooses the tool for a question, or `None` if it has none of its own.
    fn question_label(&self) -> Option<&'static str> {
        None
    }

    /// Returns the arguments bound from `case` and its signal `signature`, for the audit log.
    fn bind_case_arguments(&self, case: &CaseFile, signature: &str) -> ToolArguments;

    /// The model reads the results of enrichment's tools, so those must not include free text from a record. The default
    /// is `format_evidence` on the current records.
    fn execute(
        &self,
        _parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let evidence = reader.collect_evidence(revision.evidence.case.clone(), drop)?;
        let text =
            self.format_evidence(&evidence).context("the tool implements neither execute nor format_evidence")?;
        Ok(ToolOutput::from_text(text))
    }

    /// Formats the result from `evidence`. Returns `None` if the tool's result is not part of the evidence.
    fn format_evidence(&self, _evidence: &Evidence) -> Option<String> {
        None
    }

    /// False if the tool would return no records, in which case it does not justify another enrichment turn.
    fn has_leads(&self, _reader: &mut FeatureReader, _case: &CaseFile) -> Result<bool> {
        Ok(true)
    }

    /// JSON Schema of the parameters. Bound arguments are omitted so that the model cannot fabricate them.
    fn build_parameter_schema(&self) -> Schema {
        generate_schema::<NoParameters>()
    }

    /// The names of the arguments that `resolve_parameters` takes.
    fn list_parameter_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// The last validation step: checks the source and scope of `arguments`, and turns them into parameters.
    fn resolve_parameters(
        &self,
        _arguments: ToolArguments,
        context: CallContext,
        _case: &CaseFile,
    ) -> Result<ResolvedCall, Denial> {
        let unused_texts = context.as_question().map(QuestionScope::list_mentioned_values).unwrap_or_default();
        Ok(ResolvedCall { unused_texts, ..ResolvedCall::default() })
    }
}
