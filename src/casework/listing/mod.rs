//! Listings of the records related to a case. Each row can link to another listing.

mod attributes;
mod builder;
mod group;
mod links;
mod lists;
mod model_results;
mod money;
mod money_summary;
mod router;
mod search;
mod tabs;
mod types;

pub use money::{TraceSubject, build_trace_listing, load_trace};
pub(super) use money_summary::format_holding_lines;
pub use router::build_listing;
pub use types::{Chart, Link, Listing, Route, Tab};
