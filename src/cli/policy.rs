use std::path::PathBuf;

use anyhow::Result;

use super::arguments::read_policy_file;
use super::output::{StdoutWriter, print_stderr};
use super::{Context, backtest, fit, suggest, triage};
use crate::casework::{AdoptionOutcome, adopt_policy};
use crate::domain::text::format_count;
use crate::policy::DEFAULT_POLICY;
use crate::storage::{AccessMode, Workload};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the current policy
    #[command(after_help = "Example:\n  triagedesk policy show > policy.toml")]
    Show {
        /// Print the built-in policy
        #[arg(long)]
        default: bool,
    },
    /// List the facts that a condition can use, including the desk's attributes
    #[command(after_help = "Example:\n  triagedesk policy facts")]
    Facts,
    /// Check a policy file
    #[command(after_help = "Example:\n  triagedesk policy check policy.toml")]
    Check {
        file: PathBuf,
    },
    /// Make a policy file the current policy, and rescore the open cases
    #[command(after_help = "Example:\n  triagedesk policy adopt policy.toml")]
    Adopt {
        file: PathBuf,
    },
    Fit(fit::Args),
    Suggest(suggest::Args),
    Backtest(backtest::Args),
}

impl Command {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        match self {
            Self::Show { default } if default || !context.get_location()?.may_exist() => {
                DEFAULT_POLICY.lines().try_for_each(|line| out.write_line(line))
            }
            Self::Show { .. } => {
                let (policy, version) = context
                    .open_storage(AccessMode::Read)?
                    .read(|db| Ok((db.policies().get_current()?, db.policies().get_current_version()?)))?;
                print_stderr(format!("Version {version}, {}", policy.hash));
                policy.text.replace('\t', "    ").lines().try_for_each(|line| out.write_line(line))
            }
            Self::Facts => (context.load_fact_catalog()?.list_facts().iter())
                .try_for_each(|fact| out.write_line(format!("{:32} {:10} {}", fact.name, fact.unit, fact.meaning))),
            Self::Check { file } => {
                let policy = read_policy_file(context, &file)?;
                let table_count = policy.rules.tables.len();
                out.write_line(format!(
                    "ok: {}{}; {}",
                    format_count(policy.rules.signals.len(), "signal"),
                    if table_count > 0 { format!(", {}", format_count(table_count, "table")) } else { String::new() },
                    policy.hash.as_short_str()
                ))
            }
            Self::Adopt { file } => {
                let (policy, storage) = (read_policy_file(context, &file)?, context.open_storage(AccessMode::Create)?);
                match adopt_policy(&storage, &policy)? {
                    AdoptionOutcome::AlreadyActive => out.write_line("That policy is in force already."),
                    AdoptionOutcome::AwaitingSecondApproval => out.write_line(
                        "Not adopted yet: it weakens the four-eyes rule, so another account must adopt the same file.",
                    ),
                    AdoptionOutcome::Adopted { version } => {
                        out.write_line_best_effort(format!(
                            "Adopted as version {version}, {}.",
                            policy.hash.as_short_str()
                        ));
                        storage.set_workload(Workload::Bulk)?;
                        triage::score_alerts(&storage, None)?;
                        // Consoles and workers score some of them.
                        let open_count = storage.read(|db| db.queue().get_counts())?.open;
                        out.write_line(format!("{} scored again.", format_count(open_count, "open case")))
                    }
                }
            }
            Self::Fit(args) => args.run(context, out),
            Self::Suggest(args) => args.run(context, out),
            Self::Backtest(args) => args.run(context, out),
        }
    }
}
