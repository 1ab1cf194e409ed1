//! Erasure of a customer's personal data, retention, and the legal holds that prevent both.

mod customer;
mod identity;
mod legal_hold;
mod mentions;
mod plan;
mod record_changes;
mod retention;
mod scrubbing;

pub use customer::{CustomerErasure, ErasurePreview};
pub use legal_hold::{list_legal_holds, set_legal_hold};
pub use retention::{RetentionTotals, apply_retention, set_retention};
