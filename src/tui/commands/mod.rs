//! Command handlers. Each navigates the workspace or returns what the console must do next.

mod decisions;
mod handler;
mod investigation;
mod outcome;

pub use decisions::resume_command;
pub use handler::CommandHandler;
pub use outcome::CommandOutcome;
