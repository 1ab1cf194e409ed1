use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::Context;
use super::output::StdoutWriter;
use crate::casework::{CustomerErasure, ErasurePreview};
use crate::domain::ids::CustomerId;
use crate::domain::text::{format_thousands, join};
use crate::storage::{AccessMode, Storage};

/// Erase a customer's personal data; without --confirm, only show what would go
///
/// Names, contact details, attributes, free text and notes go. Ids, amounts, times and who decided what stay.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk erase CUST-1003\n  triagedesk erase CUST-1003 --confirm CUST-1003")]
pub struct Args {
    customer: String,
    /// The customer's id again. An erasure cannot be undone
    #[arg(long, value_name = "CUSTOMER")]
    confirm: Option<String>,
    /// Another directory with rejects files, besides the default one
    #[arg(long, value_name = "DIRECTORY")]
    rejects: Vec<PathBuf>,
}

/// Removes deleted data from the files, or says how to on PostgreSQL.
pub(super) fn purge_deleted_data(storage: &Storage, out: &mut StdoutWriter) -> Result<()> {
    let purge_result = storage.purge_deleted_data();
    match purge_result
        .context("the data is erased, but the database's files may still hold it; run this command again")?
    {
        true => Ok(()),
        false => out.write_line(
            "The server keeps deleted rows in its files until the owner runs VACUUM (FULL, ANALYZE), and in its WAL.",
        ),
    }
}

fn write_preview(preview: &ErasurePreview, out: &mut StdoutWriter) -> Result<()> {
    for (label, count) in &preview.counts {
        out.write_line(format!("  {label:32}{:>7}", format_thousands(count)))?;
    }
    if !preview.identifier_kinds.is_empty() {
        out.write_line(format!(
            "That includes other texts that have their {}.",
            join(&preview.identifier_kinds, ", ")
        ))?;
    }
    if !preview.other_alert_ids.is_empty() {
        out.write_line(format!("Such texts go whole, also on {}.", join(&preview.other_alert_ids, " ")))?;
    }
    preview.remaining_lines.iter().try_for_each(|line| out.write_line(format!("Stays: {line}.")))
}

impl Args {
    pub fn run(mut self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        ensure!(
            self.confirm.as_ref().is_none_or(|id| *id == self.customer),
            "--confirm must repeat the customer's id; nothing was erased"
        );
        let storage =
            context.open_storage(if self.confirm.is_some() { AccessMode::Write } else { AccessMode::Read })?;
        self.rejects.iter().try_for_each(|path| {
            path.read_dir().map(drop).with_context(|| format!("cannot read {}", path.display()))
        })?;
        self.rejects.push(context.get_location()?.get_rejects_directory()?);
        let customer_id = CustomerId::new(self.customer);
        let erasure = CustomerErasure::prepare(&storage, &customer_id, &self.rejects)?;
        let preview = erasure.preview()?;
        if self.confirm.is_some() {
            erasure.commit()?;
            out.write_line(format!("Erased the personal data of {customer_id}. The records that had any:"))?;
            write_preview(&preview, out)?;
            return purge_deleted_data(&storage, out);
        }
        out.write_line(format!("This would erase the personal data of {customer_id}. The records that have any:"))?;
        write_preview(&preview, out)?;
        preview.blockers.iter().try_for_each(|blocker| out.write_line(format!("Prevented by {blocker}.")))?;
        out.write_line(format!(
            "Nothing was erased.{}",
            if preview.blockers.is_empty() { " To erase it, add --confirm and the id again." } else { "" }
        ))
    }
}
