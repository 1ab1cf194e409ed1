use anyhow::Result;
use jiff::tz::TimeZone;

use super::Context;
use super::output::{StdoutWriter, print_stderr};
use crate::casework::{case_presenter, case_to_json};
use crate::domain::ids::AlertId;
use crate::pipeline::{CaseView, rescore_case, score_current_evidence};
use crate::storage::{AccessMode, Storage};

/// Show one case
#[derive(clap::Args)]
#[command(after_help = "Example:\n  triagedesk case ALERT-101 --json")]
pub struct Args {
    alert: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Opens the database for writing only if the case has changed.
fn refresh_case(context: &Context, storage: &Storage, alert_id: &AlertId) -> Result<()> {
    match score_current_evidence(storage, alert_id)? {
        Some(_) => rescore_case(&context.open_storage(AccessMode::Write)?, alert_id),
        None => Ok(()),
    }
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (storage, alert_id) = (context.open_storage(AccessMode::Read)?, self.alert.as_str().into());
        // A read-only account cannot record a revision, but can still read the latest one.
        if let Err(error) = refresh_case(context, &storage, &alert_id) {
            print_stderr(format!("New records have changed {alert_id}, and it is shown as last scored: {error:#}."));
        }
        let now = context.clock.now();
        let case = storage.read(|db| CaseView::load(db, &alert_id, now))?;
        if !self.json {
            return case_presenter::format_case_lines(&case, &TimeZone::system(), now)
                .iter()
                .try_for_each(|line| out.write_line(line));
        }
        out.write_json(&case_to_json(&case)?)
    }
}
