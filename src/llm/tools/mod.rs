//! The read-only tools. Each is one module that implements `ToolDefinition`, and one variant of `Tool` in `registry`.

mod definition;
mod output;
mod parameters;
mod registry;

mod check_device_fingerprint;
mod explain_score;
mod find_linked_customers;
mod follow_lead;
mod follow_money;
mod get_customer_profile;
mod get_payee_history;
mod get_prior_alerts;
mod get_transaction;
mod get_transaction_history;
mod query_payments;
mod search_similar_cases;

pub(super) use definition::CallContext;
pub(super) use follow_lead::HANDLE_PARAMETER;
pub(super) use get_transaction::build_payment_parameters;
pub(super) use output::{ToolOutput, format_payment_line};
pub(super) use query_payments::{CONDITIONS_ARGUMENT, FIGURES_ARGUMENT, LABEL_SEPARATOR};
pub(super) use registry::build_tool_specs;
pub use registry::{Tool, ValidatedToolCall, format_tool_result};
pub use search_similar_cases::format_similar_cases;
