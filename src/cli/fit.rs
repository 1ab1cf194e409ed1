use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::Context;
use super::attribute_choices::{AttributeArgs, format_exclusions};
use super::backtest_output::{print_coverage, print_rankings};
use super::date_range::DateRangeArgs;
use super::output::{StdoutWriter, create_progress_callback};
use crate::analytics::{Capacity, FitResult, fit_policy, run_backtest};
use crate::domain::text::{format_count, format_thousands};
use crate::policy::Policy;
use crate::storage::AccessMode;

const FILE_COMMENT: &str = "\
# A score is base_points, plus the points of each signal that fires, plus one cell of each table.
# A table's rows are the bins of its first fact, and its columns those of the second. \"5 to 20\" includes 5 and not 20.
# `lift` is each cell's fraud rate over the usual one. It is quoted on the case and does not change the score.";

/// Fit a policy and its thresholds to your own outcomes; nothing is adopted
///
/// Without dates, the latest payments are held out and the result is tested on them.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk policy fit --out fitted.toml --alerts-per-day 200")]
pub struct Args {
    #[command(flatten)]
    period: DateRangeArgs,
    /// The policy file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The most payments a day at REVIEW or above [default: 3 per fraud]
    #[arg(long, value_name = "COUNT", value_parser = parse_positive_number)]
    alerts_per_day: Option<f64>,
    /// The least share of FLAGs that are fraud, such as 90% or 0.9 [default: 80%]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    flag_precision: Option<f64>,
    #[command(flatten)]
    attributes: AttributeArgs,
}

fn parse_positive_number(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0)
        .ok_or("expected a positive number")
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let number = parse_positive_number(text.trim_end_matches('%'))?;
    let share = if text.ends_with('%') || number > 1.0 { number / 100.0 } else { number };
    if share <= 1.0 { Ok(share) } else { Err("expected at most 100%") }
}

fn list_notes(result: &FitResult) -> Vec<String> {
    let format_ids =
        |heading: &str, ids: &[String]| (!ids.is_empty()).then(|| format!("{heading}: {}.", ids.join(", ")));
    let mut notes = format_exclusions(&result.exclusions);
    notes.extend(format_ids("Removed, since the data gives them no support", &result.record.removed_signals));
    notes.extend(format_ids("Not fitted, so kept as they are", &result.unchanged_signal_ids));
    notes
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (output, storage) =
            (context.validate_output_path(&self.out, &[])?, context.open_storage(AccessMode::Read)?);
        let period = self.period.is_set().then(|| self.period.to_period()).transpose()?;
        let capacity = Capacity { alerts_per_day: self.alerts_per_day, flag_precision: self.flag_precision };
        let options = (&self.attributes.into_choices(), capacity);
        let result = fit_policy(&storage, period, options, &create_progress_callback("fitting"))?;
        let summary = format!(
            "Fitted on {}, {} of them fraud",
            format_count(result.record.payments, "payment"),
            format_thousands(result.record.frauds)
        );
        let text = result.rules.to_toml().map_err(|error| anyhow!(error))?;
        let rules = Policy::parse(&text).map_err(|error| anyhow!("the fitted policy is invalid: {error}"))?.rules;
        output.write(|file, _| Ok(write!(file, "# {summary}.\n{FILE_COMMENT}\n\n{text}")?))?;
        let (signal_count, table_count) =
            (format_count(rules.signals.len(), "signal"), format_count(rules.tables.len(), "table"));
        out.write_line(format!("{summary}, from {}: {signal_count} and {table_count}.", result.split.fitted))?;
        list_notes(&result).into_iter().try_for_each(|line| out.write_line(line))?;
        let path = self.out.display();
        let Some(held_out) = result.split.held_out else {
            print_coverage(&result.coverage, out)?;
            out.write_line("")?;
            let reason = if period.is_none() { " There are too few frauds to hold any out." } else { "" };
            return out.write_line(format!(
                "These figures are from the fitted days.{reason} Try {path} on later days with `policy backtest`, then \
                 `policy adopt` it."
            ));
        };
        out.write_line("")?;
        out.write_line(format!("Held out: {held_out}"))?;
        let backtest = run_backtest(&storage, Some(&rules), held_out, &create_progress_callback("testing"))?;
        print_rankings(&backtest, out)?;
        out.write_line("")?;
        let get_precision = |index: usize| backtest.rankings[index].compute_average_precision();
        out.write_line(match get_precision(0) < get_precision(1) {
            true => format!("Wrote {path}, but the current policy ranks the held-out days better."),
            false => format!("Wrote {path}. `triagedesk policy adopt {path}` puts it in force."),
        })
    }
}
