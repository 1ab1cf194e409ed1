//! Suggests which open alerts belong together.

mod components;
mod entity_links;
mod plan;
mod transfer_links;

pub use plan::{GroupPlan, GroupTarget, plan_groups};
