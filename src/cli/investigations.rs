use anyhow::Result;
use serde_json::json;

use super::Context;
use super::output::{StdoutWriter, print_stderr};
use crate::domain::investigation::Investigation;
use crate::pipeline::{has_stale_groups, update_groups};
use crate::storage::{AccessMode, Storage};

/// List the suggested and open groups of alerts, the most urgent first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk investigations --json")]
pub struct Args {
    /// Also list the groups whose alerts are all closed
    #[arg(long)]
    all: bool,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

/// Opens the database, and brings its suggestions up to date if this account may write.
pub fn open_grouped_storage(context: &Context) -> Result<Storage> {
    let storage = context.open_storage(AccessMode::Read)?;
    if storage.read(has_stale_groups)?
        && let Err(error) = context.open_storage(AccessMode::Write).and_then(|storage| update_groups(&storage, || true))
    {
        print_stderr(format!("The suggested groups are as last stored, and may be out of date: {error:#}."));
    }
    Ok(storage)
}

impl Args {
    fn write_investigation(&self, investigation: &Investigation, out: &mut StdoutWriter) -> Result<()> {
        let totals = investigation.sum_amounts();
        if !self.json {
            return out.write_line(format!(
                "{} · {totals} · {}",
                investigation.format_headline(),
                investigation.format_reasons()
            ));
        }
        out.write_json(&json!({
            "id": investigation.id,
            "status": investigation.get_status(),
            "owner": investigation.owner,
            "alert_ids": Vec::from_iter(investigation.members.iter().map(|member| &member.alert_id)),
            "customer_ids": investigation.list_customer_ids(),
            "reasons": investigation.list_reasons(),
            "totals": Vec::from_iter(totals.iter().map(|money| json!({"amount": money.amount, "currency": money.currency}))),
        }))
    }

    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        open_grouped_storage(context)?.read(|db| {
            let ids = db.investigations().list_ids(self.all)?;
            if ids.is_empty() {
                print_stderr("No alerts are grouped.");
            }
            for id in ids {
                let investigation = db.investigations().get_investigation(id, db.now())?;
                investigation.iter().try_for_each(|investigation| self.write_investigation(investigation, out))?;
            }
            Ok(())
        })
    }
}
