//! The model's part of the ENRICHMENT stage.

use anyhow::Result;

use super::call_runner::CallRunner;
use super::findings::FoundLead;
use super::lead_graph::LeadGraph;
use super::session::ModelSession;
use super::tags::tag_free_texts;
use super::tool_loop::ToolLoop;
use super::tools::Tool;
use crate::domain::case::Lead;

/// Runs the tool loop, executes each required tool that the model skipped, and tags the case's free text. Returns the
/// leads that were found. A failure of the model is a `ModelError`.
pub async fn enrich_case(session: &ModelSession<'_>) -> Result<Vec<FoundLead>> {
    let case = &session.revision.evidence.case;
    let mut candidate_tools = Tool::REQUIRED.to_vec();
    for tool in Tool::OPTIONAL {
        let has_leads = session
            .with_feature_reader(move |reader, revision| tool.definition().has_leads(reader, &revision.evidence.case))
            .await?;
        candidate_tools.extend(has_leads.then_some(tool));
    }
    let messages = session.build_enrichment_messages();
    let mut tool_loop =
        ToolLoop { runner: CallRunner::new(session), graph: LeadGraph::default(), messages, candidate_tools };
    let loop_result = tool_loop.run_turns().await?;
    let ToolLoop { mut runner, graph, .. } = tool_loop;
    for tool in Tool::REQUIRED {
        if !runner.has_executed(tool) {
            runner.run_own_call(tool.into(), true).await?;
        }
    }
    loop_result?;
    let mut leads = graph.list_fraud_leads(&case.customer_id);
    for call in runner.executed_calls.into_iter().filter(|call| Tool::OPTIONAL.contains(&call.tool)) {
        // A list of one customer would repeat that customer's lead.
        let has_single_customer = call.output.neighbours.is_some_and(|neighbours| neighbours.len() == 1);
        let is_repeat = has_single_customer && leads.iter().any(|lead| lead.target == call.output.target);
        leads.extend(
            (call.output.target.is_some() && !is_repeat)
                .then_some(Lead { text: call.result, target: call.output.target }),
        );
    }
    let found_leads = leads.into_iter().map(|lead| FoundLead { prompt_text: lead.text.clone(), lead });
    Ok(found_leads.chain(tag_free_texts(session).await?).collect())
}
