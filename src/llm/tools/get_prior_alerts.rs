//! The `get_prior_alerts` tool.

use anyhow::Result;

use super::definition::ToolDefinition;
use super::output::{MAX_LISTED_RECORDS, ToolOutput};
use super::parameters::bind_customer_device_and_card;
use crate::domain::case::{LeadTarget, QueueRow, Revision};
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::text::{format_count, join};
use crate::features::FeatureReader;

const MAX_COUNTED_ALERTS: usize = 100;

pub struct GetPriorAlerts;

impl ToolDefinition for GetPriorAlerts {
    fn description(&self) -> &'static str {
        "Earlier alerts on this customer."
    }

    fn heading(&self) -> &'static str {
        "Alerts"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("other alerts")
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
        let alerts = reader.list_prior_alerts(&revision.evidence.case, MAX_COUNTED_ALERTS)?;
        let summary = match alerts.len() {
            MAX_COUNTED_ALERTS => format!("{MAX_COUNTED_ALERTS} or more other alerts"),
            alert_count => format_count(alert_count, "other alert"),
        };
        let records = alerts.iter().take(MAX_LISTED_RECORDS).map(format_alert);
        let target = alerts.first().map(|alert| LeadTarget::Alert(alert.alert_id.clone()));
        Ok(ToolOutput { target, ..ToolOutput::from_text(join([summary].into_iter().chain(records), " · ")) })
    }

    fn has_leads(&self, reader: &mut FeatureReader, case: &CaseFile) -> Result<bool> {
        Ok(!reader.list_prior_alerts(case, 1)?.is_empty())
    }
}

fn format_alert(alert: &QueueRow) -> String {
    format!("{} of {}, {}", alert.alert_id, alert.raised_at.format_date(), alert.tag.as_deref().unwrap_or("open"))
}
