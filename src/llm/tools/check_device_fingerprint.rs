//! The `check_device_fingerprint` tool.

use super::definition::ToolDefinition;
use super::output::{format_age, format_fraud_count, join_parts};
use super::parameters::bind_customer_device_and_card;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, Evidence, InstrumentUsage, NOVELTY_PERIOD};
use crate::domain::text::{format_count, join};

pub struct CheckDeviceFingerprint;

impl ToolDefinition for CheckDeviceFingerprint {
    fn description(&self) -> &'static str {
        "Whether the device and card are known, and how many others used them."
    }

    fn heading(&self) -> &'static str {
        "Device and card"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("device check")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer_device_and_card(case)
    }

    fn format_evidence(&self, evidence: &Evidence) -> Option<String> {
        Some(format_fingerprint(evidence))
    }
}

fn format_fingerprint(evidence: &Evidence) -> String {
    let Evidence { case, fingerprint, .. } = evidence;
    join_parts([
        Some(fingerprint.device.as_ref().map_or("no device".to_owned(), |usage| format_usage("device", usage, case))),
        fingerprint.card.as_ref().map(|usage| format_usage("card", usage, case)),
    ])
}

fn format_usage(name: &str, usage: &InstrumentUsage, case: &CaseFile) -> String {
    let first_seen_text = match usage.first_seen {
        Some(first_at) if case.as_of - first_at < NOVELTY_PERIOD => {
            format!("{name} new, first seen {} before", format_age(case, first_at))
        }
        Some(first_at) => format!("{name} first seen {} before", format_age(case, first_at)),
        None if usage.is_undated => format!("{name} known"),
        None => format!("{name} not seen before"),
    };
    let sharing_text = (usage.other_customer_count > 0)
        .then(|| format!("used by {}", format_count(usage.other_customer_count, "other customer")));
    join(
        [Some(first_seen_text), sharing_text, format_fraud_count(usage.fraud_stats.fraud_count)].into_iter().flatten(),
        ", ",
    )
}
