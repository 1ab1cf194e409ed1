use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;

use super::output::{StdoutWriter, print_stderr};
use super::{Context, triage};
use crate::casework::{Link, Route, build_listing};
use crate::domain::ids::AlertId;
use crate::domain::payment_query::PaymentQuery;
use crate::domain::text::join;
use crate::pipeline::LlmJobRunner;
use crate::runtime;
use crate::storage::AccessMode;

/// Ask a question about one case, using read-only tools
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk ask ALERT-103 'has she paid this payee before?'\n  \
        triagedesk ask ALERT-103 'amount>100 by:payee' --rows\n  triagedesk ask ALERT-103 '?'")]
pub struct Args {
    alert: String,
    /// Plain words, a filter, the number of a standard question, or ? for their menu
    #[arg(required = true)]
    question: Vec<String>,
    /// Also list the payments behind the answer
    #[arg(long, conflicts_with = "json")]
    rows: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (storage, alert, question) =
            (context.open_storage(AccessMode::Write)?, AlertId::new(self.alert), self.question.join(" "));
        ensure!(!question.trim().is_empty(), "the question is empty");
        triage::score_alerts(&storage, Some(std::slice::from_ref(&alert)))?;
        let (job_runner, current_user) = (
            LlmJobRunner::open(&storage, &context.config, Arc::new(storage.load_tokeniser()?))?,
            storage.get_current_user()?,
        );
        let answer = runtime::block_on(async {
            let capabilities = if context.config.model.enabled { triage::probe_model(&job_runner).await } else { None };
            capabilities
                .iter()
                .flat_map(|capabilities| &capabilities.remote_destination)
                .for_each(|remote_host| print_stderr(format!("Customer data goes to {remote_host}.")));
            job_runner
                .answer_question(capabilities.as_ref(), &alert, &current_user, &question, std::future::pending::<()>())
                .await
        })?;
        let answer = answer.context("the question was cancelled")?;
        if self.json {
            return out.write_json(&answer);
        }
        answer.answer.lines().try_for_each(|line| out.write_line(line))?;
        answer.denied.iter().for_each(|denied| print_stderr(format!("A call failed the {} check.", denied.check)));
        let query = answer.calls.iter().find_map(|call| PaymentQuery::from_arguments(&call.args));
        let Some(query) = query.filter(|_| self.rows) else { return Ok(()) };
        let listing = storage.read(|db| {
            let policy = db.policies().get_policy(&db.policies().get_current_hash()?)?;
            build_listing(
                db,
                &policy.rules,
                &Route::Link(Link::Query(alert.clone(), query.clone())),
                &TimeZone::system(),
                db.now(),
            )
        })?;
        out.write_line(format!("{}:", listing.summary_lines.last().map_or("", String::as_str)))?;
        let format_row = |cells: &[String]| join(cells.iter().filter(|cell| !cell.is_empty()), "  ");
        listing.rows.iter().try_for_each(|(cells, _)| out.write_line(format!("  {}", format_row(cells))))
    }
}
