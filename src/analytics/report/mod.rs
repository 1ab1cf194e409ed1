//! The team's report. The console's dashboard and `report`, as text and HTML, all show its pages.

mod drift;
mod fraud_value;
mod html;
mod pages;
mod performance;
mod proportion;
mod summary;
mod text_layout;
mod trend;

pub use pages::{Page, RowTarget};
pub use summary::Report;
