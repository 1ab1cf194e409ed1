//! Case management other than decisions: case commands, investigations, lists, dossiers, listings of related records, case presentation and policy
//! adoption.

mod case_json;
pub mod case_presenter;
mod commands;
mod dossier;
mod draft_check;
mod erasure;
mod investigations;
mod listing;
mod lists;
mod policy_adoption;
mod review;
mod user_text;

pub use case_json::{action_to_json, case_to_json};
pub use commands::{CaseCommand, CaseCommandHandler};
pub use dossier::{Dossier, DossierFiles};
pub use draft_check::{EvidenceFigures, MODEL_DRAFT_MARK};
pub use erasure::{
    CustomerErasure, ErasurePreview, RetentionTotals, apply_retention, list_legal_holds, set_legal_hold, set_retention,
};
pub use investigations::InvestigationCommand;
pub use listing::{Chart, Link, Listing, Route, Tab, TraceSubject, build_listing, build_trace_listing, load_trace};
pub use lists::{ListWriter, import_list_rows};
pub use policy_adoption::{AdoptionOutcome, adopt_policy, is_builtin_policy_current, update_builtin_policy};
pub use review::{ReviewCase, SampleRequest, draw_sample, list_pending_reviews, submit_review};
pub use user_text::MAX_NOTE_BYTES;
