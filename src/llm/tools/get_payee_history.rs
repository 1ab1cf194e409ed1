//! The `get_payee_history` tool.

use super::definition::ToolDefinition;
use super::output::{format_age, format_fraud_count, join_parts};
use super::parameters::build_arguments;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, DataSource, Evidence};
use crate::domain::text::format_count;

pub struct GetPayeeHistory;

impl ToolDefinition for GetPayeeHistory {
    fn description(&self) -> &'static str {
        "Earlier payments to this payee, and fraud there."
    }

    fn heading(&self) -> &'static str {
        "The alert's payee"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("payee reputation")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        match case.details.payee_id.as_deref() {
            Some(payee_id) => build_arguments(&[("payee_id", Some(payee_id))]),
            None => build_arguments(&[("payee", case.details.payee.as_deref())]),
        }
    }

    fn format_evidence(&self, evidence: &Evidence) -> Option<String> {
        Some(format_payee_history(evidence))
    }
}

fn format_payee_history(evidence: &Evidence) -> String {
    let Evidence { case, history, .. } = evidence;
    let Some(payee) = &evidence.payee else { return "no payee".to_owned() };
    join_parts([
        history.payee.as_ref().map(|payee_stats| match payee_stats.first_at {
            _ if case.details.is_inbound() => {
                format!("{} from this sender in 90 days", format_count(payee_stats.payment_count, "earlier credit"))
            }
            Some(first_at) => {
                format!(
                    "paid {} by this customer, first {} before",
                    format_count(payee_stats.payment_count, "time"),
                    format_age(case, first_at)
                )
            }
            None => "not paid by this customer in 90 days".to_owned(),
        }),
        Some(match payee.payment_count {
            0 => "no history".to_owned(),
            payment_count => format!("{} from anyone in 60 days", format_count(payment_count, "payment")),
        }),
        format_fraud_count(payee.fraud_stats.fraud_count)
            .or((payee.payment_count > 0 && evidence.data_sources.contains(DataSource::Outcomes))
                .then(|| "no confirmed fraud".to_owned())),
    ])
}
