use anyhow::Result;

use super::Context;
use super::output::StdoutWriter;
use crate::casework::{list_legal_holds, set_legal_hold};
use crate::storage::AccessMode;

/// List the customers whose data must be kept, or place or release such a hold
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  triagedesk legal-hold\n  triagedesk legal-hold place CUST-1001 --reason 'court order 17'"
)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the event that placed each hold, as one JSON object per line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Exempt a customer from erasure, retention and the undo of imports
    #[command(after_help = "Example:\n  triagedesk legal-hold place CUST-1001 --reason 'court order 17'")]
    Place {
        customer: String,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// End a hold
    #[command(after_help = "Example:\n  triagedesk legal-hold release CUST-1001")]
    Release { customer: String },
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (customer, reason) = match &self.command {
            Some(Command::Place { customer, reason }) => (customer, Some(reason.as_str())),
            Some(Command::Release { customer }) => (customer, None),
            None => {
                return context.open_storage(AccessMode::Read)?.read(list_legal_holds)?.iter().try_for_each(|event| {
                    match self.json {
                        true => out.write_json(event),
                        false => out.write_line(format!(
                            "{} ({}, {})",
                            event.payload.format_description(),
                            event.actor,
                            event.at.format_date()
                        )),
                    }
                });
            }
        };
        set_legal_hold(&context.open_storage(AccessMode::Write)?, &customer.as_str().into(), reason)?;
        out.write_line(format!(
            "{customer} is {} under a legal hold.",
            if reason.is_some() { "now" } else { "no longer" }
        ))
    }
}
