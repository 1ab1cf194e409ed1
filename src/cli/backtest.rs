use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Context;
use super::arguments::read_policy_file;
use super::backtest_output::{print_rankings, print_rule_stats};
use super::date_range::DateRangeArgs;
use super::output::{StdoutWriter, create_progress_callback};
use crate::analytics::{compare_with_decisions, run_backtest};
use crate::domain::text::format_thousands;
use crate::ingest::escape_for_spreadsheet;
use crate::storage::AccessMode;

const MAX_PRINTED_CHANGES: usize = 30;

/// Score past payments as of their own time, and judge the ranking, the thresholds and each rule
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk policy backtest fitted.toml --from 2026-12-01 --to 2026-12-14 \
        --scores scores.csv")]
pub struct Args {
    /// The policy file to test [default: the current policy]
    file: Option<PathBuf>,
    #[command(flatten)]
    period: DateRangeArgs,
    /// Write txn_id and the unrounded score of every payment
    #[arg(long, value_name = "OUT.csv")]
    scores: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let candidate =
            self.file.as_deref().map(|path| read_policy_file(context, path)).transpose()?.map(|policy| policy.rules);
        let scores_file =
            self.scores.as_deref().map(|path| context.validate_output_path(path, self.file.as_slice())).transpose()?;
        let (storage, period) = (context.open_storage(AccessMode::Read)?, self.period.to_period()?);
        let result = run_backtest(&storage, candidate.as_ref(), period, &create_progress_callback("scoring"))?;
        ensure!(!result.payments.is_empty(), "the desk has no payments in the --from/--to date range");
        if let Some(scores_file) = scores_file {
            scores_file.write(|file, _| {
                let mut csv_writer = csv::Writer::from_writer(file);
                csv_writer.write_record(["txn_id", "score"])?;
                for payment in &result.payments {
                    csv_writer.write_record([
                        escape_for_spreadsheet(payment.txn_id.as_str()).as_ref(),
                        &payment.rank.to_string(),
                    ])?;
                }
                Ok(csv_writer.flush()?)
            })?;
        }
        print_rankings(&result, out)?;
        print_rule_stats(&result.rule_stats, out)?;
        let (decided_count, changes) = compare_with_decisions(&storage, candidate.as_ref(), period)?;
        out.write_line("")?;
        out.write_line(format!(
            "Your own decisions: {} of {} would get other advice",
            format_thousands(changes.len()),
            format_thousands(decided_count)
        ))?;
        for change in changes.iter().take(MAX_PRINTED_CHANGES) {
            out.write_line(format!(
                "  {}  decided {}: {} → {}",
                change.alert_id, change.verdict, change.recorded_recommendation, change.tested_recommendation
            ))?;
        }
        Ok(())
    }
}
