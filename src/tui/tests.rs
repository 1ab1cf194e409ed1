//! Tests of console state and rendering on a real database. The tests run backend operations synchronously, in
//! arbitrary order.

mod attributes;
mod dashboard;
mod harness;
mod investigation;
mod outage;
mod random_input;
mod screens;
