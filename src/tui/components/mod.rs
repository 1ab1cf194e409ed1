//! The parts of the screen. Each component owns its state, update and rendering, and reports to its parent through
//! return values.

mod audit;
mod case;
pub mod dashboard;
pub mod dialog;
pub mod header;
pub mod key_hints;
pub mod movement;
mod queue;
pub mod status_line;
pub mod welcome;
pub mod workspace;
