//! The `import` subcommand.

mod follow;
mod importer;
mod options;
mod questions;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};

use super::context::Context;
use super::output::{SilentExit, StdoutWriter, print_stderr};
use crate::analytics::format_fit_advice;
use crate::config::get_config_directory;
use crate::domain::card::Tokeniser;
use crate::domain::text::format_count;
use crate::ingest::{Import, ImportRequest, PresetLibrary, Question, ReusedIdError, Source, StoragePlanner};
use crate::storage::{AccessMode, Storage};
use crate::tui::{prompt_for_file, run_mapping_screen};
use importer::{Importer, expand_source};
use options::FormatOptions;

/// Load alerts, transactions, customers, devices or outcomes
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    after_help = "\
Examples:
  triagedesk import export.csv --currency AUD
  triagedesk import payments.xlsx --map customer_id='Account No' --dry-run
  triagedesk import --follow --screen inbox/"
)]
pub struct Args {
    /// CSV, JSON, a workbook, Parquet or ISO 20022 XML, also in gzip or zip; - is stdin
    #[arg(required_unless_present = "review", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Validate and report without writing
    #[arg(long)]
    dry_run: bool,
    /// Keep importing from a watched directory or a pipe
    #[arg(long, conflicts_with_all = ["dry_run", "save_mapping"])]
    follow: bool,
    /// Score each payment as of its own time, and raise alerts
    #[arg(long, conflicts_with = "dry_run")]
    screen: bool,
    /// Open the mapping screen even if the files raise no question
    #[arg(long, conflicts_with_all = ["follow", "no_input"])]
    review: bool,
    /// Set by the console, which resumes after the import
    #[arg(long, hide = true, requires = "review")]
    pub then_console: bool,
    /// Never open the mapping screen; print the questions and fail
    #[arg(long)]
    no_input: bool,
    /// Discard the answers that the database remembers for these files' headers
    #[arg(long, conflicts_with = "follow")]
    forget_answers: bool,
    /// Write the inferred mapping, to edit and reuse
    #[arg(long, value_name = "FILE")]
    save_mapping: Option<PathBuf>,
    /// The directory for rejected rows [default: next to the database]
    #[arg(long, value_name = "DIRECTORY")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    format_options: FormatOptions,
}

impl Args {
    fn is_interactive(&self) -> bool {
        let has_terminal =
            std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
        has_terminal && !self.no_input && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    /// Plans every file before anything is written. A question opens the mapping screen, or is printed.
    fn settle_questions(
        &self,
        planner: &StoragePlanner,
        requests: &mut [ImportRequest],
        should_review: bool,
    ) -> Result<Vec<Import>> {
        let can_reopen = requests.iter().all(|request| request.source.get_size().is_some());
        let first_error = match (!should_review).then(|| planner.plan_and_check(requests)) {
            Some(Err(error)) if !error.is::<Question>() => return Err(error),
            Some(Err(error)) if !self.is_interactive() || !can_reopen => {
                return Err(questions::print_questions(&error, planner, requests, &self.files));
            }
            Some(Ok(imports)) => return Ok(imports),
            result => result.and_then(Result::err),
        };
        ensure!(can_reopen, "--review needs files that can be read twice");
        run_mapping_screen(planner, requests, first_error)?.context("the import was cancelled; nothing was written")
    }

    pub fn run(mut self, context: &Context, out: &mut StdoutWriter) -> Result<()> {
        let mapping = self.format_options.build_mapping()?;
        ensure!(
            !self.review || self.is_interactive(),
            "--review needs a terminal; --dry-run checks a file without one"
        );
        if self.files.is_empty() {
            self.files.push(prompt_for_file()?.context("the import was cancelled; nothing was written")?);
        }
        let mut requests = Vec::new();
        for file in self.files.iter().filter(|_| !self.follow) {
            requests.extend(expand_source(Source::new(file), &mapping)?);
        }
        requests.iter_mut().for_each(|request| request.should_forget_answers = self.forget_answers);
        if self.follow && self.files.len() > 1 || self.save_mapping.is_some() && requests.len() > 1 {
            bail!("--follow and --save-mapping take one FILE");
        }
        let inputs = [&self.files[..], self.format_options.mapping.as_slice()].concat();
        let presets = get_config_directory()
            .map(|directory| PresetLibrary::load(&directory.join("presets")))
            .transpose()?
            .unwrap_or_default();
        let location = context.get_location()?;
        // A dry run needs no database, so an unreachable or uninitialised one is ignored.
        let mut storage = match self.dry_run {
            true => context.open_read_only().ok(),
            false => location.may_exist().then(|| context.open_storage(AccessMode::Create)).transpose()?,
        };
        let rejects_directory = self.rejects.clone().map_or_else(|| location.get_rejects_directory(), Ok)?;
        let (mut can_roll_back, mut is_success) = (true, true);
        // The second pass, if any, follows a rollback, and reads the file before loading it.
        'passes: loop {
            let planner = StoragePlanner::new(&presets, &context.clock, storage.as_ref(), self.dry_run, can_roll_back)?;
            let imports = self.settle_questions(&planner, &mut requests, self.review && can_roll_back)?;
            if let Some((path, import)) = self.save_mapping.as_ref().zip(imports.first()) {
                let text = toml::to_string(&import.mapping())?;
                context.validate_output_path(path, &inputs)?.write(|file, _| Ok(file.write_all(text.as_bytes())?))?;
            }
            if storage.is_none() && !self.dry_run {
                storage = Some(context.open_storage(AccessMode::Create)?);
            }
            let storage = storage.as_ref().filter(|_| !self.dry_run);
            let mut importer = Importer {
                storage,
                tokeniser: storage.map_or(Ok(Tokeniser::new(None)), Storage::load_tokeniser)?,
                rejects_directory: &rejects_directory,
                protected_files: context.get_protected_files(&inputs)?,
                retry_wait: self.follow.then_some(follow::wait_before_retry),
                should_screen: self.screen,
                out,
            };
            for import in imports {
                let report = importer.run_import(import);
                if report.failure.as_ref().is_some_and(anyhow::Error::is::<ReusedIdError>) {
                    can_roll_back = false;
                    continue 'passes;
                }
                is_success &= report.failure.is_none() && report.totals.rejected == 0;
            }
            if let Some(storage) = storage {
                if self.follow {
                    is_success = follow::Follower {
                        importer,
                        storage,
                        presets: &presets,
                        clock: &context.clock,
                        mapping: &mapping,
                    }
                    .follow_path(&self.files[0])?;
                }
                print_next_steps(storage)?;
            }
            return if is_success { Ok(()) } else { Err(SilentExit.into()) };
        }
    }
}

fn print_next_steps(storage: &Storage) -> Result<()> {
    let (counts, has_payments, unresolved_count) = storage.read(|db| {
        Ok((db.queue().get_counts()?, db.payments().has_payments()?, db.notices().count_unresolved_records()?))
    })?;
    if unresolved_count > 0 {
        print_stderr(format!(
            "Waiting for their payment, which has not been imported: {}.",
            format_count(unresolved_count, "event")
        ));
    }
    print_stderr(match counts.open {
        0 if has_payments => {
            "The queue is empty. Import alerts, or raise them from the payments with `triagedesk screen`.".to_owned()
        }
        0 => "The queue is empty. Import alerts, or import payments and run `triagedesk screen`.".to_owned(),
        open_count => format!("{} in the queue. `triagedesk` opens the console.", format_count(open_count, "alert")),
    });
    storage.read(format_fit_advice)?.into_iter().for_each(print_stderr);
    Ok(())
}
