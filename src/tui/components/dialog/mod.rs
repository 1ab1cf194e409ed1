//! Modal dialogs, which capture key input while open.

mod call_form;
mod confirmation;
mod decision_draft;
mod field_form;
mod form;
mod list_form;
mod modal;
mod note_editor;
mod pager;
mod popup;
mod prompt;
mod review;
mod role_form;
mod rule_editor;
mod time_input;
mod transition;

pub use call_form::build_call_form;
pub use decision_draft::DecisionDraft;
pub use list_form::build_list_form;
pub use modal::Dialog;
pub use note_editor::NoteEditor;
pub use pager::Pager;
pub use prompt::{Prompt, PromptPurpose};
pub use review::{ReviewDialog, build_sample_form};
pub use role_form::build_role_form;
pub use rule_editor::RuleEditor;
pub use transition::{DialogEvent, Transition};
