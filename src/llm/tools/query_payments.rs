//! The `query_payments` tool.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use schemars::Schema;

use super::definition::{CallContext, ResolvedCall, ToolDefinition};
use super::output::ToolOutput;
use super::parameters::{bind_customer, generate_schema};
use crate::domain::case::Revision;
use crate::domain::event::ToolArguments;
use crate::domain::evidence::CaseFile;
use crate::domain::payment_query::PaymentQuery;
use crate::features::FeatureReader;
use crate::llm::denial::{Denial, ValidationCheck, deny_call};

/// The model's arguments. Each is a list of the labels of a `QuestionScope`.
pub const FIGURES_ARGUMENT: &str = "show";
pub const CONDITIONS_ARGUMENT: &str = "where";
pub const LABEL_SEPARATOR: &str = "; ";

pub struct QueryPayments;

impl ToolDefinition for QueryPayments {
    fn description(&self) -> &'static str {
        "Figures on the payments of the case's customer, payee, device, card or other entity that match a filter."
    }

    fn heading(&self) -> &'static str {
        "Understood as"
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
        let query = PaymentQuery::from_arguments(parameters).context("the parameters are not a query")?;
        Ok(match reader.run_payment_query(&revision.evidence.case, &query, &TimeZone::system())? {
            Ok(result) => ToolOutput { detail_lines: result.figure_lines, ..ToolOutput::from_text(result.description) },
            Err(reason) => ToolOutput { is_failure: true, ..ToolOutput::from_text(reason) },
        })
    }

    fn build_parameter_schema(&self) -> Schema {
        generate_schema::<PaymentQuery>()
    }

    fn list_parameter_names(&self) -> &'static [&'static str] {
        &[FIGURES_ARGUMENT, CONDITIONS_ARGUMENT]
    }

    fn resolve_parameters(
        &self,
        arguments: ToolArguments,
        context: CallContext,
        _case: &CaseFile,
    ) -> Result<ResolvedCall, Denial> {
        let Some(scope) = context.as_question() else { return deny_call(ValidationCheck::Form, "it needs a question") };
        let list_labels =
            |name| Vec::from_iter(arguments.get(name).into_iter().flat_map(|labels| labels.split(LABEL_SEPARATOR)));
        let (query, unused_texts) =
            scope.build_query(&list_labels(FIGURES_ARGUMENT), &list_labels(CONDITIONS_ARGUMENT))?;
        Ok(ResolvedCall { parameters: query.to_arguments(), unused_texts })
    }
}
