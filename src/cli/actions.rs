use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::Context;
use super::output::{StdoutWriter, print_stderr};
use crate::casework::action_to_json;
use crate::domain::decision::Action;
use crate::domain::text::format_count;
use crate::outbox::{
    Connector, DeliveryOutcome, deliver_next_message, has_unsent_decisions, mark_done_manually, start_decision_feed,
};
use crate::storage::AccessMode;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// List the approved actions, or deliver them
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk actions --json\n  triagedesk actions deliver")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON object per line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send due actions to the connector; fails if any action remains outstanding
    #[command(after_help = "Example:\n  triagedesk actions deliver --follow")]
    Deliver {
        /// Keep sending and retrying
        #[arg(long)]
        follow: bool,
    },
    /// Record that an action was carried out by hand
    #[command(after_help = "Example:\n  triagedesk actions done ID TICKET-4711")]
    Done {
        /// The action id, as listed by `triagedesk actions`, or several with commas between them
        id: String,
        /// An external reference, such as a ticket number
        reference: String,
    },
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let format_action = |action: &Action| match self.json {
            true => crate::domain::text::escape_json_control_chars(&action_to_json(action).to_string()),
            false => format!("{}  {}  {}", action.id, action.alert_id, action.format_status_line()),
        };
        match &self.command {
            None => context
                .open_storage(AccessMode::Read)?
                .read(|db| db.actions().for_each_action(|action| out.write_line(format_action(&action)))),
            Some(Command::Done { id, reference }) => {
                let storage = context.open_storage(AccessMode::Write)?;
                let tokeniser = storage.load_tokeniser()?;
                id.split(',').try_for_each(|id| {
                    out.write_line(format_action(&mark_done_manually(&storage, &tokeniser, &id.into(), reference)?))
                })
            }
            Some(Command::Deliver { follow }) => {
                let config = context
                    .config
                    .connector
                    .as_ref()
                    .context("there is no [connector] in the config, so actions are recorded, not sent")?;
                let (connector, storage) = (Connector::new(config)?, context.open_storage(AccessMode::Write)?);
                start_decision_feed(&storage, &connector)?;
                loop {
                    match deliver_next_message(&storage, &connector) {
                        Ok(DeliveryOutcome::ActionAttempted(action)) => {
                            out.write_line_best_effort(format_action(&action))
                        }
                        Ok(DeliveryOutcome::DecisionAttempted { decision, error }) => {
                            let status = error.map_or("delivered".to_owned(), |error_message| {
                                format!("failed ({error_message}; will retry)")
                            });
                            print_stderr(format!("Decision {} on {}: {status}", decision.id, decision.alert_id));
                        }
                        Ok(DeliveryOutcome::Idle(next_due_at)) if *follow => {
                            std::thread::sleep(
                                next_due_at.map_or(POLL_INTERVAL, |due_at| {
                                    (due_at - storage.now()).to_std().min(POLL_INTERVAL)
                                }),
                            );
                        }
                        Ok(DeliveryOutcome::Idle(_)) => break,
                        Err(error) if *follow => {
                            print_stderr(format!("error: {error:#}"));
                            std::thread::sleep(POLL_INTERVAL * 5);
                        }
                        Err(error) => return Err(error),
                    }
                }
                let outstanding_actions = storage.read(|db| db.actions().list_outstanding_actions())?;
                let unconfirmed_count = outstanding_actions.iter().filter(|action| action.needs_confirmation()).count();
                if !outstanding_actions.is_empty() {
                    bail!(
                        "{} outstanding: {} to be retried, {unconfirmed_count} to be confirmed again in the console",
                        format_count(outstanding_actions.len(), "action"),
                        outstanding_actions.len() - unconfirmed_count
                    );
                }
                let has_undelivered_decisions = connector.sends_decisions && storage.read(has_unsent_decisions)?;
                ensure!(
                    !has_undelivered_decisions,
                    "some decisions are undelivered; they are retried at the next delivery"
                );
                Ok(())
            }
        }
    }
}
