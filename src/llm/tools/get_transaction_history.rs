//! The `get_transaction_history` tool.

use super::definition::ToolDefinition;
use super::output::{format_fraud_count, format_usual_amount, join_parts};
use super::parameters::bind_customer;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, Evidence};
use crate::domain::text::format_count;

pub struct GetTransactionHistory;

impl ToolDefinition for GetTransactionHistory {
    fn description(&self) -> &'static str {
        "The customer's recent payments."
    }

    fn heading(&self) -> &'static str {
        "History"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("usual spending")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer(case)
    }

    fn format_evidence(&self, evidence: &Evidence) -> Option<String> {
        Some(format_history(evidence))
    }
}

fn format_history(evidence: &Evidence) -> String {
    let Evidence { case, history, post_alert_activity, .. } = evidence;
    let noun = if case.details.is_inbound() { "credit" } else { "payment" };
    let usual_amount = history.baseline.as_ref().map(|baseline| evidence.get_usual_amount().unwrap_or(baseline.mean));
    join_parts([
        Some(match history.payment_count {
            0 => format!("no earlier {noun}s on record"),
            payment_count => {
                format!("{} in 90 days, {} in the last day", format_count(payment_count, noun), history.last_day_count)
            }
        }),
        usual_amount.map(|amount| format_usual_amount(case, amount)),
        format_fraud_count(history.fraud_stats.fraud_count),
        (post_alert_activity.payment_count > 0).then(|| format!("{} since", post_alert_activity.payment_count)),
    ])
}
