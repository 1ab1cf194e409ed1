//! The `get_customer_profile` tool.

use super::definition::ToolDefinition;
use super::output::{format_age, format_usual_amount, join_parts};
use super::parameters::bind_customer;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::{CaseFile, Evidence};

pub struct GetCustomerProfile;

impl ToolDefinition for GetCustomerProfile {
    fn description(&self) -> &'static str {
        "The customer's home country, usual amount, account age and contact changes."
    }

    fn heading(&self) -> &'static str {
        "Customer"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("customer profile")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer(case)
    }

    fn format_evidence(&self, evidence: &Evidence) -> Option<String> {
        Some(format_profile(evidence))
    }
}

fn format_profile(evidence: &Evidence) -> String {
    let case = &evidence.case;
    let Some(profile) = &evidence.profile else { return "no profile".to_owned() };
    let contact_changed_at = profile.contact_changed_at.filter(|at| *at <= case.as_of);
    join_parts([
        Some(profile.home_country.map_or("home unknown".to_owned(), |home_country| format!("home {home_country}"))),
        evidence.get_usual_amount().map(|amount| format_usual_amount(case, amount)),
        profile.opened_at.map(|at| format!("customer for {}", format_age(case, at))),
        contact_changed_at.map(|at| format!("contact details changed {} before", format_age(case, at))),
    ])
}
