//! ENRICHMENT: runs the read-only look-ups on the case's entities.

use anyhow::Result;

use super::run::{ModelRun, ScoringRun, build_tool_call_event};
use crate::domain::event::{EventPayload, Stage};
use crate::domain::evidence::{CaseFile, Evidence};
use crate::features::Lookup;
use crate::llm;
use crate::llm::tools::{Tool, format_tool_result};

pub(super) trait EnrichmentStage {
    async fn collect_evidence(&mut self, case: CaseFile) -> Result<Evidence>;
}

fn get_tool(lookup: Lookup) -> Tool {
    match lookup {
        Lookup::Profile => Tool::GetCustomerProfile,
        Lookup::Fingerprint => Tool::CheckDeviceFingerprint,
        Lookup::History => Tool::GetTransactionHistory,
        Lookup::PayeeHistory => Tool::GetPayeeHistory,
    }
}

impl EnrichmentStage for ScoringRun<'_, '_> {
    async fn collect_evidence(&mut self, case: CaseFile) -> Result<Evidence> {
        let (mut started_at, mut finished_lookups) = (self.record_stage_start(Stage::Enrichment), Vec::new());
        let (reader, clock) = (&mut self.snapshot.feature_reader, &self.snapshot.clock);
        let evidence =
            reader.collect_evidence(case, |lookup| finished_lookups.push((get_tool(lookup), clock.now())))?;
        if self.is_rescore() {
            return Ok(evidence);
        }
        // A result's text can quote another look-up, such as the usual amount, so it is formatted after all of them.
        for (tool, finished_at) in finished_lookups {
            let result =
                EventPayload::ToolResult { tool: tool.to_string(), result: format_tool_result(tool, &evidence) };
            self.events.push((started_at, Stage::Enrichment, build_tool_call_event(tool, &evidence.case, "")));
            self.events.push((finished_at, Stage::Enrichment, result));
            started_at = finished_at;
        }
        Ok(evidence)
    }
}

impl EnrichmentStage for ModelRun<'_> {
    /// Runs the model's tool loop. Collects its leads, and returns the revision's evidence unchanged.
    async fn collect_evidence(&mut self, case: CaseFile) -> Result<Evidence> {
        self.record_stage_start(Stage::Enrichment).await?;
        self.leads = llm::enrich_case(&self.session).await?;
        Ok(Evidence { case, ..self.session.revision.evidence.clone() })
    }
}
