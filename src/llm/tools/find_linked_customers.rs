//! The `find_linked_customers` tool.

use anyhow::Result;

use super::definition::ToolDefinition;
use super::output::ToolOutput;
use super::parameters::bind_customer_device_and_card;
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::features::{FeatureReader, RelationKind};

pub struct FindLinkedCustomers;

impl ToolDefinition for FindLinkedCustomers {
    fn description(&self) -> &'static str {
        "Other customers who share the device or card."
    }

    fn heading(&self) -> &'static str {
        "Links"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("linked customers")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer_device_and_card(case)
    }

    fn execute(
        &self,
        _parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let case = &revision.evidence.case;
        let neighbours = reader.list_neighbours(case, &case.customer_id, &[RelationKind::SharedEntity])?;
        Ok(ToolOutput::from_neighbours(neighbours, &case.customer_id, "linked customer"))
    }

    fn has_leads(&self, reader: &mut FeatureReader, case: &CaseFile) -> Result<bool> {
        Ok(reader.list_links(case, 0)?.iter().any(|link| !link.is_common))
    }
}
