//! The console's background tasks, which do all of its database and network I/O.

pub mod backend;
mod case_refresher;
pub mod loader;
mod single_query;
mod subscription;
pub mod task_writer;
