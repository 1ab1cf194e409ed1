//! The PostgreSQL backend.

pub(super) mod config;
mod connection;
pub(super) mod driver;
mod error;
mod handshake;
mod migrations;
mod parameters;
mod password_file;
mod tls;
mod value;
