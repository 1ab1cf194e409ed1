//! The queue: one row per alert, with its latest assessment and its workflow state.

mod grouped_page;
mod paging;
mod query;
pub(super) mod rows;
pub(super) mod search_text;

pub use paging::{PageCursor, QueuePage};
pub use query::QueueQuery;
pub(in crate::storage) use rows::PreviousQueueState;
pub use rows::{QueueCounts, WorkflowState};
