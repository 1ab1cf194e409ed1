//! The HTTP API. It stores and scores records and reads cases and decisions. It cannot import `gate`, so no route decides.
//!
//! `listener` accepts connections, and `routes` checks each request (`auth`, `body`). Records go to `intake`, whose
//! writer commits them in groups and hands their payments to the `screener` threads.

mod auth;
mod body;
mod error;
mod intake;
mod limits;
mod listener;
mod metrics;
mod routes;
mod run;
mod screener;

pub use auth::Credentials;
pub use listener::load_tls_acceptor;
pub use run::{ServerOptions, run_server};
