//! The `--include` and `--exclude` options of the commands that learn from outcomes.

use crate::analytics::{AttributeChoices, Exclusion};

#[derive(clap::Args)]
pub struct AttributeArgs {
    /// Use this attribute although it would be left out; can be repeated
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    include: Vec<String>,
    /// Leave this attribute out; can be repeated
    #[arg(long, value_name = "ATTRIBUTE", value_delimiter = ',')]
    exclude: Vec<String>,
}

impl AttributeArgs {
    pub fn into_choices(self) -> AttributeChoices {
        AttributeChoices { included: self.include, excluded: self.exclude }
    }
}

/// Returns a heading and one line per exclusion, or nothing if there are none.
pub fn format_exclusions(exclusions: &[Exclusion]) -> Vec<String> {
    let heading = exclusions.first().map(|_| "Left out, unless named with --include:".to_owned());
    let lines = exclusions.iter().map(|exclusion| format!("  {} {}", exclusion.attribute_name, exclusion.reason));
    heading.into_iter().chain(lines).collect()
}
