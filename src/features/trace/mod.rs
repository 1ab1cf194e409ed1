//! Follows money through accounts, in the order of time.

mod simulation;
mod tracer;
mod transfer;
mod types;

pub use tracer::Tracer;
pub use transfer::{FlowDirection, Party, Transfer};
pub use types::{Account, Flow, Holding, HoldingKind, Trace};
