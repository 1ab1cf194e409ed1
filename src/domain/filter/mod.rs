//! The filter language of the queue and of the payment list.

mod alerts;
mod attributes;
mod comparison;
mod entity_term;
mod evaluation;
mod operands;
mod parser;
mod payments;
mod properties;

pub use alerts::{AlertPredicate, AlertTextField, QueueFilter, ReviewResult, Sort, View};
pub use comparison::Comparison;
pub use entity_term::format_entity_term;
pub use evaluation::FilterInput;
pub use operands::TimeComparison;
pub use parser::{FieldPredicate, Filter, Predicate, Term, format_term, get_term_field, split_terms};
pub use payments::{PaymentFilter, PaymentPredicate, PaymentTextField};
pub use properties::PaymentProperty;
