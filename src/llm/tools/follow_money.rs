//! The `follow_money` tool.

use anyhow::Result;

use super::definition::ToolDefinition;
use super::output::ToolOutput;
use super::parameters::bind_customer;
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::features::{FeatureReader, RelationKind};

pub struct FollowMoney;

impl ToolDefinition for FollowMoney {
    fn description(&self) -> &'static str {
        "Customers who sent money to this one, or got money from it."
    }

    fn heading(&self) -> &'static str {
        "Transfers"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("money trail")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer(case)
    }

    fn execute(
        &self,
        _parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let case = &revision.evidence.case;
        if reader.is_transfer_hub(case, &case.customer_id)? {
            let text = "too many transfer partners to follow; the Money tab follows this payment".to_owned();
            return Ok(ToolOutput::from_text(text));
        }
        let neighbours = reader.list_neighbours(case, &case.customer_id, &[RelationKind::Transfer])?;
        Ok(ToolOutput::from_neighbours(neighbours, &case.customer_id, "transfer partner"))
    }

    fn has_leads(&self, reader: &mut FeatureReader, case: &CaseFile) -> Result<bool> {
        Ok(!reader.list_relations(case, &case.customer_id, &[RelationKind::Transfer])?.is_empty())
    }
}
