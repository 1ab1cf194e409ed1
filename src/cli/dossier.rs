use std::path::PathBuf;

use anyhow::Result;

use super::Context;
use super::investigations::open_grouped_storage;
use super::output::{StdoutWriter, print_stderr};
use crate::casework::{Dossier, DossierFiles};
use crate::storage::AccessMode;

/// Write the dossier of an investigation as HTML, and its payments as CSV
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk dossier I-3 --out ring.html")]
pub struct Args {
    /// An investigation, or an alert. An alert in a group stands for the group
    id: String,
    /// The HTML file, which must not exist. ring.html gets ring.payments.csv beside it [default: from the id and the time]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let dossier = open_grouped_storage(context)?.read(|db| Dossier::load(db, &self.id))?;
        let path =
            self.out.unwrap_or_else(|| DossierFiles::format_default_name(&dossier.subject, context.clock.now()).into());
        let files = DossierFiles::write(&dossier, &path, &context.get_protected_files(&[])?)?;
        if let Err(error) =
            context.open_storage(AccessMode::Write).and_then(|storage| files.record_export(&storage, &dossier))
        {
            print_stderr(format!("The export is not recorded in the audit log: {error:#}."));
        }
        out.write_line(files.format_summary())
    }
}
