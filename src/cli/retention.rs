use anyhow::Result;

use super::Context;
use super::erase::purge_deleted_data;
use super::output::StdoutWriter;
use crate::casework::{apply_retention, set_retention};
use crate::domain::text::format_count;
use crate::domain::time::TimeDelta;
use crate::storage::{AccessMode, Workload};

/// Show what is past the retention period, set that period, or apply it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  triagedesk retention set 1826d\n  triagedesk retention\n  triagedesk retention apply"
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand, PartialEq)]
enum Command {
    /// Set how long payments and closed cases are kept; removes nothing by itself
    #[command(after_help = "Example:\n  triagedesk retention set 1826d")]
    Set {
        /// From 90d to 3650d
        period: TimeDelta,
    },
    /// Keep everything, which is the default
    #[command(after_help = "Example:\n  triagedesk retention off")]
    Off,
    /// Remove what is past the period. This cannot be undone
    #[command(after_help = "Example:\n  triagedesk retention apply")]
    Apply,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let storage =
            context.open_storage(if self.command.is_some() { AccessMode::Write } else { AccessMode::Read })?;
        match self.command {
            Some(Command::Set { period }) => set_retention(&storage, Some(period))?,
            Some(Command::Off) => set_retention(&storage, None)?,
            Some(Command::Apply) => storage.set_workload(Workload::Bulk)?,
            None => {}
        }
        let Some(period) = storage.read(|db| db.settings().get_retention_period())? else {
            return out.write_line("Retention is off, so everything is kept.");
        };
        let (cutoff, is_preview) = (storage.now() - period, self.command != Some(Command::Apply));
        let totals = apply_retention(&storage, cutoff, is_preview)?;
        out.write_line(format!(
            "Data is kept for {period}. {} {}, {} and {} from before {}.",
            if is_preview { "`triagedesk retention apply` would remove" } else { "Removed" },
            format_count(totals.case_count, "closed case"),
            format_count(totals.payment_count, "payment"),
            format_count(totals.rejects_file_count, "rejects file"),
            cutoff.format_date()
        ))?;
        if is_preview { Ok(()) } else { purge_deleted_data(&storage, out) }
    }
}
