//! End-to-end tests that run the compiled binary against real databases, a pseudo-terminal and mock HTTP servers.
//!
//! Tests that need PostgreSQL or Ollama are `#[ignore]`d by default; `.ci/run` starts both.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod support;

mod action_reversal;
mod api;
mod api_crashes;
mod api_limits;
mod architecture;
mod ask;
mod ask_queries;
mod attribute_display;
mod attribute_filters;
mod attribute_privacy;
mod attribute_rules;
mod attributes_import;
mod audit_pane;
mod audit_verification;
mod bulk_decisions;
mod calls;
mod card_data;
mod casework;
mod commands;
mod configuration;
mod confirmation;
mod crashes;
mod delivery;
mod demo;
mod dossier;
mod entities;
mod features;
mod fitting;
mod four_eyes;
mod gate;
mod held_actions;
mod import_ambiguity;
mod import_conflicts;
mod import_containers;
mod import_follow;
mod import_formats;
mod import_graph;
mod import_inference;
mod import_limits;
mod import_merge;
mod import_order;
mod investigations;
mod lists;
mod live_feed;
mod logging;
mod mapping_screen;
mod migrations;
mod model;
mod model_availability;
mod model_drafts;
mod model_leads;
mod output_files;
mod paging;
mod patterns;
mod payments;
mod policy;
mod postgres_connection;
mod postgres_parameters;
mod postgres_restore;
mod postgres_roles;
mod postgres_sets;
mod presets;
mod queue_filters;
mod recommendations;
mod record_versions;
mod rejects_files;
mod rescoring;
mod revalidation;
mod screening;
mod search;
mod stripe;
mod terminal;
mod time_zones;
mod trace;
mod transfers;
mod transfers_import;
mod workers;
