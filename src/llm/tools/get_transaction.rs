//! The `get_transaction` tool.

use anyhow::Result;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;

use super::definition::{CallContext, ResolvedCall, ToolDefinition};
use super::output::{ToolOutput, format_payment_line, join_parts};
use super::parameters::{bind_customer, build_arguments, generate_schema, parse_parameters};
use crate::domain::attribute_values::format_attribute_summary;
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::ids::PaymentId;
use crate::domain::records::Payment;
use crate::features::FeatureReader;
use crate::llm::denial::{Denial, ValidationCheck, deny_call, format_out_of_scope};

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    txn_id: String,
}

pub struct GetTransaction;

impl ToolDefinition for GetTransaction {
    fn description(&self) -> &'static str {
        "One transaction, by its id."
    }

    fn heading(&self) -> &'static str {
        "Transaction"
    }

    fn question_label(&self) -> Option<&'static str> {
        Some("details of one payment")
    }

    fn bind_case_arguments(&self, case: &CaseFile, _signature: &str) -> ToolArguments {
        bind_customer(case)
    }

    fn execute(
        &self,
        parameters: &ToolArguments,
        reader: &mut FeatureReader,
        revision: &Revision,
    ) -> Result<ToolOutput> {
        let case = &revision.evidence.case;
        let Parameters { txn_id } = parse_parameters(parameters)?;
        let payment = reader.find_customer_payment(case, &txn_id)?;
        Ok(ToolOutput::from_text(
            payment.map_or("no such transaction".to_owned(), |payment| format_payment(payment, case)),
        ))
    }

    fn build_parameter_schema(&self) -> Schema {
        generate_schema::<Parameters>()
    }

    fn list_parameter_names(&self) -> &'static [&'static str] {
        &["txn_id"]
    }

    fn resolve_parameters(
        &self,
        arguments: ToolArguments,
        context: CallContext,
        case: &CaseFile,
    ) -> Result<ResolvedCall, Denial> {
        let (Some(scope), Some(txn_id)) = (context.as_question(), arguments.get("txn_id")) else {
            return deny_call(ValidationCheck::Missing, "txn_id is missing; the analyst will be asked for it");
        };
        scope.check_source(txn_id)?;
        let alerted_id = case.txn_id.iter().filter(|_| !case.has_customer_mismatch);
        match scope.payment_ids.iter().chain(alerted_id).find(|id| id.as_str().eq_ignore_ascii_case(txn_id)) {
            Some(id) => Ok(build_payment_parameters(id).into()),
            None => deny_call(ValidationCheck::Scope, format_out_of_scope(txn_id)),
        }
    }
}

pub fn build_payment_parameters(id: &PaymentId) -> ToolArguments {
    build_arguments(&[("txn_id", Some(id.as_str()))])
}

fn format_payment(Payment { txn_id, at, amount, details, attributes, .. }: Payment, case: &CaseFile) -> String {
    let is_alert_payee = details.get_payee_key() == case.details.get_payee_key();
    let role = if details.is_inbound() { "sender" } else { "payee" };
    let payee_text = (details.get_payee_display_name())
        .map(|name| format!("{role} {name}{}", if is_alert_payee { ", as in the alert" } else { "" }));
    let payment_line = format_payment_line(&CaseFile { as_of: at, amount: Some(amount), details, ..case.clone() });
    join_parts([
        Some(format!("{txn_id}: {payment_line}")),
        payee_text,
        format_attribute_summary(&attributes.list_entries()),
    ])
}
