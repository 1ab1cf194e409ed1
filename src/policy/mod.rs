//! Evidence → facts → signals → score → recommendation. Pure functions with no clock, storage or model access.

mod attribute_names;
mod bin;
mod catalog;
mod condition;
mod drafting;
mod entity_facts;
mod evidence_plan;
mod expected_loss;
mod explain;
mod fact_extraction;
mod fact_name;
mod facts;
mod feature;
mod file;
mod list_facts;
mod measure;
mod message_template;
mod next_step;
mod patterns;
mod payment_run;
mod phrases;
mod rules;
mod scale;
mod score;
mod table;
mod validation;

pub use attribute_names::build_attribute_name;
pub use bin::{Bin, BinInput, can_list_value};
pub use catalog::FactCatalog;
pub use condition::Condition;
pub use drafting::{build_id, convert_bin_to_conditions};
pub use evidence_plan::{EvidencePlan, FeatureGroup};
pub use expected_loss::POINTS_PER_LOGIT;
pub use explain::{EvidenceGap, Explanation};
pub use fact_name::FactName;
pub use facts::{FACTS_VERSION, Fact, Facts, Unit, Value};
pub use feature::{Feature, Subject};
pub use file::DEFAULT_POLICY;
pub use file::FORMER_DEFAULT_POLICY_HASHES;
pub use file::Policy;
pub use measure::{Measure, MeasureScope};
pub use rules::Rules;
pub use rules::SecondApprovalRule;
pub use rules::SignalRule;
pub use rules::{FitRecord, Thresholds};
pub use scale::Scale;
pub use score::{convert_points_to_rank, round_to_score};
pub use table::{Table, TableRows};

#[cfg(test)]
mod tests;
