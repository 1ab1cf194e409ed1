//! Point-in-time features of a payment, computed from the stored timelines. Read-only.

mod adverse;
mod attributes;
mod baseline;
mod columns;
mod current_payment;
mod customer_payments;
mod entity_measures;
mod entity_usage;
mod evidence;
mod explanation;
mod fingerprint;
mod generated;
mod habits;
mod history;
mod labels;
mod links;
mod mule;
mod neighbours;
mod payee;
mod payment_query;
mod post_alert;
mod profile;
mod reader;
mod related;
mod selection;
mod similar;
mod timeline_cache;
mod totals;

pub use evidence::{Lookup, PaymentSelection};
pub use links::LinkedCustomer;
pub use neighbours::{Neighbour, Relation, RelationKind};
pub use payment_query::{QueryResult, QueryRow};
pub use reader::FeatureReader;
pub use similar::SimilarCaseSearch;
