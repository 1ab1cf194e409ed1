//! The `explain_score` tool.

use anyhow::Result;

use super::definition::ToolDefinition;
use super::output::ToolOutput;
use super::parameters::build_arguments;
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::text::join;
use crate::features::FeatureReader;
use crate::policy::EvidenceGap;

pub struct ExplainScore;

impl ToolDefinition for ExplainScore {
    fn description(&self) -> &'static str {
        "The signals behind the score, and what is unknown."
    }

    fn heading(&self) -> &'static str {
        "Score"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("reasons for the score")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        build_arguments(&[("alert_id", Some(case.alert_id.as_str()))])
    }

    fn execute(
        &self,
        _parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let (assessment, explanation) = (&revision.assessment, reader.explain_score(revision)?);
        let pattern = assessment.pattern.as_ref().map(|pattern| format!(", likely {pattern}")).unwrap_or_default();
        let headline = format!("{} at {}{pattern}", assessment.recommendation, assessment.score);
        let mut lines =
            Vec::from_iter(assessment.signals.iter().map(|signal| format!("  {:+} {}", signal.points, signal.text)));
        lines.extend(assessment.allow_blockers.iter().map(|reason| format!("Not ALLOW: {reason}")));
        let smallest_change = explanation.smallest_change.filter(|_| assessment.allow_blockers.is_empty());
        lines.extend(smallest_change.map(|text| format!("What if: {text}")));
        let unknown_texts = explanation.gaps.iter().filter_map(|gap| match gap {
            EvidenceGap::Unknown(text) | EvidenceGap::NotSupplied(text) => Some(text),
            EvidenceGap::NotApplicable(_) => None,
        });
        lines.extend(
            Some(join(unknown_texts, "; ")).filter(|text| !text.is_empty()).map(|text| format!("Unknown: {text}")),
        );
        Ok(ToolOutput { detail_lines: lines, ..ToolOutput::from_text(headline) })
    }
}
