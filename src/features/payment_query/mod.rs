//! Runs a `PaymentQuery` on a case, and words its figures.

mod execution;
mod figures;
mod rows;

pub use rows::QueryRow;
