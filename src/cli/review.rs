use anyhow::{Context as _, Result};
use jiff::tz::TimeZone;

use super::Context;
use super::arguments::build_enum_parser;
use super::output::{StdoutWriter, print_stderr};
use crate::casework::{ReviewCase, SampleRequest, draw_sample, submit_review};
use crate::domain::decision::{DecisionId, Verdict};
use crate::domain::filter::format_term;
use crate::domain::text::{format_count, join};
use crate::storage::{AccessMode, Storage};

/// Quality review: list the sampled decisions, draw a sample, or review one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk review draw --size 20 --verdict genuine\n  triagedesk review --json")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Draw a random sample of the closed alerts that have not been drawn before
    #[command(after_help = "Example:\n  triagedesk review draw 'decided>=2026-12-01' --analyst ana --size 10 --seed 7")]
    Draw {
        /// Further terms of a queue filter
        filter: Vec<String>,
        /// Only the alerts that this account closed
        #[arg(long, value_name = "NAME")]
        analyst: Option<String>,
        #[arg(long, value_parser = build_enum_parser(&[Verdict::Fraud, Verdict::Genuine, Verdict::Duplicate]), ignore_case = true)]
        verdict: Option<Verdict>,
        #[arg(long, default_value_t = 20)]
        size: usize,
        /// The same seed draws the same alerts [default: a random one, which is recorded]
        #[arg(long)]
        seed: Option<u32>,
    },
    /// Show a sampled alert as it was decided
    #[command(after_help = "Example:\n  triagedesk review show ALERT-101")]
    Show { alert: String },
    /// Agree with the decision on a sampled alert
    #[command(after_help = "Example:\n  triagedesk review agree ALERT-101")]
    Agree {
        alert: String,
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Disagree with it. Only the console can reopen the alert
    #[command(after_help = "Example:\n  triagedesk review disagree ALERT-101 --reason 'the customer was not called'")]
    Disagree {
        alert: String,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
}

fn find_decision(storage: &Storage, alert: &str) -> Result<DecisionId> {
    let review =
        storage.read(|db| db.reviews().list_reviews())?.into_iter().find(|review| review.alert_id.as_str() == alert);
    Ok(review
        .with_context(|| format!("{alert} is in no sample; `triagedesk review` lists those that are"))?
        .decision_id)
}

impl Args {
    fn list_reviews(&self, storage: &Storage, out: &mut StdoutWriter) -> Result<()> {
        let reviews = storage.read(|db| db.reviews().list_reviews())?;
        if reviews.is_empty() {
            print_stderr("No sample has been drawn; `triagedesk review draw` draws one.");
        }
        reviews.iter().try_for_each(|review| {
            let state = review.reviewer.as_ref().zip(review.agrees);
            let state = state.map_or("waiting".to_owned(), |(reviewer, agrees)| {
                format!("{reviewer} {}", if agrees { "agrees" } else { "disagrees" })
            });
            match self.json {
                true => out.write_json(review),
                false => out.write_line(format!(
                    "{:12} {} {:10} {state}",
                    review.alert_id,
                    review.decided_at.format_date(),
                    review.decided_by
                )),
            }
        })
    }

    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let is_read = matches!(self.command, None | Some(Command::Show { .. }));
        let storage = &context.open_storage(if is_read { AccessMode::Read } else { AccessMode::Write })?;
        match &self.command {
            None => self.list_reviews(storage, out),
            Some(Command::Draw { filter, analyst, verdict, size, seed }) => {
                let terms = [
                    analyst.as_deref().map(|name| format_term("decided_by", name)),
                    verdict.map(|verdict| format_term("verdict", verdict.name())),
                ];
                let filter = join(terms.iter().flatten().chain(filter), " ");
                let request = SampleRequest { filter, size: *size, seed: seed.unwrap_or_else(|| fastrand::u32(..)) };
                let count = draw_sample(storage, &storage.load_tokeniser()?, &request)?;
                out.write_line(format!("Drew {} with seed {}.", format_count(count, "decision"), request.seed))
            }
            Some(Command::Show { alert }) => {
                let decision_id = find_decision(storage, alert)?;
                let case = storage.read(|db| ReviewCase::load(db, decision_id, &TimeZone::system()))?;
                case.paragraphs.iter().try_for_each(|(label, text)| out.write_line(format!("{label}{text}")))
            }
            Some(command @ (Command::Agree { alert, reason } | Command::Disagree { alert, reason })) => {
                let opinion = (matches!(command, Command::Agree { .. }), reason.as_str());
                out.write_line(submit_review(
                    storage,
                    &storage.load_tokeniser()?,
                    find_decision(storage, alert)?,
                    opinion,
                )?)
            }
        }
    }
}
