use std::io::IsTerminal;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use super::output::{StdoutWriter, print_stderr};
use super::{Context, triage};
use crate::domain::text::{format_count, format_thousands};
use crate::ingest::undo_import;
use crate::storage::{AccessMode, Storage, StoredImport, Workload};

/// List the imports, newest first, or take one back
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk imports --json\n  triagedesk imports undo 4")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Remove what an import added, restore what it overwrote, and rescore
    ///
    /// A record stays, and is listed, if a decision or a later import rests on it.
    #[command(after_help = "Example:\n  triagedesk imports undo 4")]
    Undo {
        /// The import's id, as listed by `triagedesk imports`
        id: i64,
        /// Do not ask for confirmation in a terminal
        #[arg(long)]
        yes: bool,
    },
}

fn format_import(import: &StoredImport) -> String {
    let at = import.started_at.format(&TimeZone::system(), "%Y-%m-%d %H:%M");
    let [added, updated] = [import.added_count, import.updated_count].map(format_thousands);
    let state = if import.undone_at.is_some() { "; undone" } else { "" };
    format!("{:>4} {at} {:10} {}: {added} added, {updated} updated{state}", import.id, import.account, import.file)
}

fn confirm_undo(storage: &Storage, id: i64) -> Result<()> {
    let imports = storage.read(|db| db.imports().list_imports())?;
    let Some(import) = imports.iter().find(|import| import.id == id) else { return Ok(()) };
    print_stderr(format_import(import));
    print_stderr("Type yes to take this import back.");
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(answer.trim() == "yes", "cancelled; nothing was undone");
    Ok(())
}

fn run_undo(context: &Context, id: i64, is_confirmed: bool, out: &mut StdoutWriter) -> Result<()> {
    let storage = context.open_storage(AccessMode::Write)?;
    if !is_confirmed && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        confirm_undo(&storage, id)?;
    }
    storage.set_workload(Workload::Bulk)?;
    let totals = undo_import(&storage, id, &mut |line| out.write_line_best_effort(format!("left {line}")))?;
    let stats = triage::score_alerts(&storage, None)?;
    let [removed, restored, left] =
        [totals.removed_count, totals.restored_count, totals.left_count].map(format_thousands);
    let screened_text = match totals.screened_alert_count {
        0 => String::new(),
        alert_count => format!(" with {}", format_count(alert_count, "screened alert")),
    };
    let rescored = format_count(stats.revised_count, "open case");
    out.write_line(format!(
        "import {id}: {removed} removed{screened_text}, {restored} restored, {left} left; {rescored} changed"
    ))
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        if let Some(Command::Undo { id, yes }) = self.command {
            return run_undo(context, id, yes, out);
        }
        let imports = context.open_storage(AccessMode::Read)?.read(|db| db.imports().list_imports())?;
        if imports.is_empty() {
            print_stderr("No import is on record.");
        }
        imports.iter().try_for_each(|import| {
            if self.json { out.write_json(import) } else { out.write_line(format_import(import)) }
        })
    }
}
