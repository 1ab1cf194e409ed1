//! The `search_similar_cases` tool.

use anyhow::Result;

use super::definition::ToolDefinition;
use super::output::ToolOutput;
use super::parameters::build_arguments;
use crate::domain::case::{Revision, SimilarCase};
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::text::format_count;
use crate::features::FeatureReader;

pub struct SearchSimilarCases;

impl ToolDefinition for SearchSimilarCases {
    fn description(&self) -> &'static str {
        "Similar cases and how they ended."
    }

    fn heading(&self) -> &'static str {
        "Similar"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("similar cases")
    }

    fn bind_case_arguments(&self, _case: &CaseFile, signature: &str) -> ToolArguments {
        build_arguments(&[("signals", Some(signature))])
    }

    fn execute(
        &self,
        _parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let similar_cases =
            reader.search_similar_cases(&revision.evidence.case, &revision.assessment.compute_signature())?;
        Ok(ToolOutput::from_text(format_similar_cases(&similar_cases)))
    }
}

pub fn format_similar_cases(similar_cases: &[SimilarCase]) -> String {
    if similar_cases.is_empty() {
        return "no similar case with a known outcome".to_owned();
    }
    let fraud_count = similar_cases.iter().filter(|case| case.outcome.is_fraud).count();
    let genuine_count = similar_cases.len() - fraud_count;
    format!("{}: {fraud_count} fraud, {genuine_count} genuine", format_count(similar_cases.len(), "similar case"))
}
