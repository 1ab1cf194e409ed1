//! Analysis of historical data: audit replay and export, policy backtesting and fitting, and the team report.

mod backtest;
mod coverage;
mod export;
mod fit;
mod outcomes;
mod ranking;
mod replay;
mod report;
mod rule_stats;

pub use backtest::{BacktestResult, compare_with_decisions, run_backtest};
pub use coverage::Coverage;
pub use export::{ExportFormat, export_audit, write_html_page};
pub use fit::{AttributeChoices, Capacity, Exclusion, FitResult, fit_policy, format_fit_advice, suggest_rules};
pub use outcomes::Period;
pub use replay::replay_revisions;
pub use report::{Page, Report, RowTarget};
pub use rule_stats::{DraftBacktest, RuleStats, backtest_draft, format_daily_rate, format_share};
