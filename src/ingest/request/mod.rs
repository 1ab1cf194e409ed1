//! Loads the records of API requests, with the parsers and the loader of a file import.

mod loader;
mod parser;
mod rows;
mod types;

pub use loader::RequestLoader;
pub use types::{LoadedRequest, Request, RequestError, RequestKind};
