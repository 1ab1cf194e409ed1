use anyhow::{Result, anyhow};

use super::Context;
use super::attribute_choices::{AttributeArgs, format_exclusions};
use super::date_range::DateRangeArgs;
use super::output::{StdoutWriter, create_progress_callback, print_stderr};
use crate::analytics::suggest_rules;
use crate::storage::AccessMode;

/// Propose a few short rules from your own outcomes, with their held-out figures; nothing is adopted
///
/// The output is TOML that can be appended to a policy file.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk policy suggest")]
pub struct Args {
    #[command(flatten)]
    period: DateRangeArgs,
    #[command(flatten)]
    attributes: AttributeArgs,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (storage, choices) = (context.open_storage(AccessMode::Read)?, self.attributes.into_choices());
        let suggestions =
            suggest_rules(&storage, self.period.to_period()?, &choices, &create_progress_callback("searching"))?;
        format_exclusions(&suggestions.exclusions).into_iter().for_each(print_stderr);
        if suggestions.rules.is_empty() {
            return out.write_line(format!("# No short rule separates the frauds of {}.", suggestions.searched));
        }
        out.write_line(format!(
            "# Found on {}. The figures are from the held-out {}.",
            suggestions.searched, suggestions.held_out
        ))?;
        for (signal, stats) in &suggestions.rules {
            out.write_line("")?;
            stats.list_figures().iter().try_for_each(|(label, text)| out.write_line(format!("# {label:10} {text}")))?;
            signal.to_toml().map_err(|error| anyhow!(error))?.lines().try_for_each(|line| out.write_line(line))?;
        }
        print_stderr(
            "Nothing is adopted. Add the rules that you want to a policy file, and run `triagedesk policy adopt`.",
        );
        Ok(())
    }
}
