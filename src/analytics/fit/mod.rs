//! Learns from labelled payments: a whole policy, or a few rules. The results are ordinary policy text.
//!
//! `candidates` lists the facts, `exclusions` drops the unsafe ones, and `dataset` computes them. `scorecard` fits the
//! signals (`signal_points`) and boosts tables (`boosting`), which `coarsening` makes readable.

mod additive_model;
mod binning;
mod boosting;
mod candidates;
mod coarsening;
mod dataset;
mod exclusions;
mod leaks;
mod logistic;
mod policy_fit;
mod redundancy;
mod rule_search;
mod scorecard;
mod sensitive;
mod signal_points;
mod suggestions;
mod tables;
mod thresholds;
mod trees;

pub use exclusions::{AttributeChoices, Exclusion};
pub use policy_fit::{FitResult, fit_policy, format_fit_advice};
pub use suggestions::suggest_rules;
pub use thresholds::Capacity;
