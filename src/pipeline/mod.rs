//! The pipeline: INTAKE → ENRICHMENT → RISK → CASE → GATE.
//!
//! Each stage is a trait in its own file, implemented for the two kinds of run in `run.rs`. A `ScoringRun` computes a
//! revision without the model. A later `ModelRun` only adds optional tool results and a summary to that revision.

mod background;
mod batch;
mod case;
mod case_view;
mod enrichment;
mod gate;
mod grouping;
mod intake;
mod llm_jobs;
mod llm_worker;
mod pacing;
mod payment_scores;
mod replay;
mod risk;
mod run;
mod scoring;
mod screening;
mod summary;
pub mod worker;

use anyhow::Result;

use crate::domain::event::Stage;
use run::run_in_stage;

pub use batch::{ScoringStats, score_pending_alerts};
pub use case::PendingRevision;
pub use case_view::CaseView;
pub use grouping::{has_stale_groups, update_groups};
pub use llm_jobs::{EnrichmentOutcome, LlmJobRunner, ModelScope};
pub use payment_scores::{PaymentScore, PaymentScores};
pub use replay::replay_payments;
pub use scoring::{Scorer, rescore_case, rescore_cases, score_cases, score_current_evidence};
pub use screening::{screen_payments, screen_queued_payments};
pub use summary::{format_payment, format_template_summary};

/// Runs the five stages on one alert. Returns `None` if it is closed, or its evidence and score are unchanged.
async fn run_stages<R>(run: &mut R) -> Result<Option<R::Output>>
where
    R: intake::IntakeStage + enrichment::EnrichmentStage + risk::RiskStage + case::CaseStage + gate::GateStage,
{
    let Some(case) = run_in_stage(Stage::Intake, run.load_case()).await? else { return Ok(None) };
    let evidence = run_in_stage(Stage::Enrichment, run.collect_evidence(case)).await?;
    let Some(score) = run_in_stage(Stage::Risk, run.assess_evidence(&evidence)).await? else { return Ok(None) };
    let output = run_in_stage(Stage::Case, run.build_case(evidence, score)).await?;
    run_in_stage(Stage::Gate, run.submit_case(output)).await.map(Some)
}

#[cfg(test)]
mod tests;
