//! Prints the figures of a backtest or a fit.

use anyhow::Result;

use super::output::{StdoutWriter, format_bar, print_stderr};
use crate::analytics::{BacktestResult, Coverage, RuleStats, format_daily_rate, format_share};
use crate::domain::text::{format_count, format_thousands, join};
use crate::policy::SignalRule;

const QUEUE_SIZES: [usize; 6] = [25, 100, 250, 1000, 5000, 25_000];

pub(super) fn print_rankings(result: &BacktestResult, out: &mut StdoutWriter) -> Result<()> {
    let (labelled_count, fraud_count) =
        result.rankings.first().map_or((0, 0), |ranking| (ranking.labelled_count(), ranking.count_frauds()));
    out.write_line(format!(
        "{} scored, {} with an outcome, {}",
        format_count(result.payments.len(), "payment"),
        format_thousands(labelled_count),
        format_count(fraud_count, "fraud")
    ))?;
    let assumed_genuine_count =
        result.payments.iter().filter(|payment| payment.is_fraud.is_some() && !payment.has_explicit_label).count();
    if assumed_genuine_count > 0 {
        print_stderr(format!(
            "assumed: {} with no outcome past the label delay count as genuine",
            format_count(assumed_genuine_count, "payment")
        ));
    }
    if fraud_count == 0 {
        return out.write_line("With no known fraud on those days, the rankings cannot be judged.");
    }
    out.write_line("")?;
    out.write_line("Average precision")?;
    for ranking in &result.rankings {
        let precision = ranking.compute_average_precision();
        out.write_line(format!("  {:15} {precision:.3} {}", ranking.name, format_bar(precision, 40)))?;
    }
    out.write_line("")?;
    out.write_line("Precision / fraud value caught, in a queue of")?;
    let iter_queue_sizes = || QUEUE_SIZES.into_iter().filter(|size| *size <= labelled_count.max(QUEUE_SIZES[0]));
    out.write_line(format!(
        "  {:15}{}",
        "",
        join(iter_queue_sizes().map(|size| format!("{:>12}", format_thousands(size))), "")
    ))?;
    for ranking in &result.rankings {
        let format_cell = |(precision, amount_recall): (f64, f64)| {
            format!("{:>12}", format!("{:.0}% / {:.0}%", precision * 100.0, amount_recall * 100.0))
        };
        out.write_line(format!(
            "  {:15}{}",
            ranking.name,
            join(iter_queue_sizes().map(|size| format_cell(ranking.compute_precision_and_recall_at(size))), "")
        ))?;
    }
    print_coverage(&result.coverage, out)
}

pub(super) fn print_coverage(coverages: &[Coverage], out: &mut StdoutWriter) -> Result<()> {
    out.write_line("")?;
    out.write_line(format!(
        "{:19}{:>12}{:>11}{:>16}{:>11}",
        "Thresholds", "alerts a day", "precision", "frauds below", "by value"
    ))?;
    coverages.iter().try_for_each(|coverage| {
        out.write_line(format!(
            "  {:17}{:>12}{:>11}{:>16}{:>11}",
            format!("{} from {}", coverage.recommendation, coverage.threshold),
            format_daily_rate(coverage.alerts_per_day),
            format_share(coverage.precision),
            format!(
                "{} ({})",
                format_thousands(coverage.missed_count.round()),
                format_share(Some(coverage.missed_share))
            ),
            format_share(Some(coverage.missed_value_share))
        ))
    })
}

/// Prints the signals with `recommend` first, and the others by the fraud value that only they catch.
pub(super) fn print_rule_stats(rule_stats: &[(SignalRule, RuleStats)], out: &mut StdoutWriter) -> Result<()> {
    let (mut shown, unused): (Vec<_>, Vec<_>) =
        rule_stats.iter().partition(|(signal, stats)| stats.hit_count > 0 || signal.recommend.is_some());
    shown.sort_by_key(|(signal, stats)| {
        std::cmp::Reverse((signal.recommend.is_some(), stats.exclusive_fraud_value.amount, stats.fraud_count))
    });
    let width = shown.iter().map(|(signal, _)| signal.id.len()).max().unwrap_or(0).max(16);
    out.write_line("")?;
    out.write_line(format!(
        "{:width$}  {:>11}{:>11}{:>28}  examples",
        "Rules", "hits a day", "precision", "fraud that only it catches"
    ))?;
    for (signal, stats) in shown {
        let exclusive_fraud = match stats.exclusive_fraud_count {
            0 => "none".to_owned(),
            count => format!("{} in {}", stats.exclusive_fraud_value, format_thousands(count)),
        };
        let (hits, precision) = (format_daily_rate(stats.hits_per_day), format_share(stats.precision));
        let line = format!(
            "  {:width$}{hits:>11}{precision:>11}{exclusive_fraud:>28}  {}",
            signal.id,
            stats.format_examples()
        );
        out.write_line(line.trim_end())?;
    }
    match unused.is_empty() {
        true => Ok(()),
        false => out.write_line(format!("  No hits: {}", join(unused.iter().map(|(signal, _)| &signal.id), ", "))),
    }
}
