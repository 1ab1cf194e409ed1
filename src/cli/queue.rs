use anyhow::{Result, anyhow, ensure};

use super::Context;
use super::arguments::{build_enum_parser, parse_filter};
use super::output::{StdoutWriter, print_stderr};
use crate::casework::case_presenter::format_unresolved_alerts;
use crate::domain::card::mask_card_numbers;
use crate::domain::filter::{QueueFilter, Sort, View};
use crate::domain::text::{format_count, format_or_unknown, join, pad_to_width};
use crate::llm::{ModelClient, ProposedFilter, propose_queue_filter};
use crate::runtime;
use crate::storage::{AccessMode, AsyncStorage, QueueQuery, Storage};

/// List the alerts that are not closed, by rank
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  triagedesk queue\n  triagedesk queue 'score>70 !country:au' --json\n  \
        triagedesk queue status:closed\n  triagedesk queue mcc:7995")]
pub struct Args {
    /// Search terms, field:value and comparisons such as score>70; ! negates
    filter: Vec<String>,
    /// [default: unclosed, or all if the filter names a status or a decision]
    #[arg(long, value_parser = build_enum_parser(View::ALL), ignore_case = true)]
    view: Option<View>,
    /// The sort order
    #[arg(long, value_parser = build_enum_parser(Sort::ALL), ignore_case = true, default_value = "score")]
    sort: Sort,
    /// Print the filter that the model proposes for these plain words, and list nothing
    #[arg(long, value_name = "WORDS", conflicts_with_all = ["filter", "view"])]
    propose: Option<String>,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

fn propose_filter(context: &Context, storage: Storage, words: &str) -> Result<ProposedFilter> {
    ensure!(context.config.model.enabled, "--propose needs a model, which is turned off");
    let (model, words) = (ModelClient::new(&context.config)?, mask_card_numbers(words));
    runtime::block_on(async {
        let capabilities =
            model.probe().await.map_err(|error| anyhow!("{}. To fix that: {}", error.problem, error.fix))?;
        propose_queue_filter(&model, &capabilities, &AsyncStorage::from(storage).to_reader(), &words).await
    })
}

impl Args {
    pub fn run(self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let (storage, now) = (context.open_storage(AccessMode::Read)?, context.clock.now());
        if let Some(words) = &self.propose {
            let proposal = propose_filter(context, storage, words)?;
            proposal.format_unused_notice().into_iter().for_each(print_stderr);
            return if self.json { out.write_json(&proposal) } else { out.write_line(proposal.filter) };
        }
        let filter: QueueFilter = storage.read(|db| parse_filter(db, &self.filter))?;
        let view = self.view.unwrap_or(if filter.has_status_term() { View::All } else { View::Unclosed });
        let query = QueueQuery { view, sort: self.sort, filter, current_user: storage.get_current_user()? };
        let (mut listed_count, mut unscored_count) = (0, 0);
        storage.read(|db| {
            db.queue().for_each_row(&query, now, |row| {
                listed_count += 1;
                unscored_count += u64::from(row.score.is_none());
                if self.json {
                    return out.write_json(&row);
                }
                let recommendation = row
                    .score
                    .zip(row.recommendation)
                    .map_or("  ? -".to_owned(), |(score, recommendation)| format!("{score:>3} {recommendation}"));
                let description = join(
                    [row.payee.clone(), row.rule.clone(), row.format_handling_status(now)].into_iter().flatten(),
                    " · ",
                );
                let (age, money_text) = ((now - row.raised_at).format_short(), format_or_unknown(row.to_money()));
                out.write_line(format!(
                    "{} {money_text:>17} {age:>4}  {:12} {:12} {description}",
                    pad_to_width(&recommendation, 10),
                    row.alert_id,
                    row.customer_id
                ))
            })
        })?;
        match (listed_count, unscored_count) {
            (0, _) => print_stderr("No alert matches."),
            (_, 1..) => print_stderr(format!(
                "Not scored yet: {}. Run `triagedesk triage`.",
                format_count(unscored_count, "alert")
            )),
            _ => {}
        }
        if let Some(unresolved_text) =
            format_unresolved_alerts(storage.read(|db| db.notices().count_unresolved_alerts())?)
        {
            print_stderr(format!("Not listed: {unresolved_text}."));
        }
        Ok(())
    }
}
