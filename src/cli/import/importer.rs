//! Runs one planned import, and prints its progress and its result.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::cli::output::{StdoutWriter, create_progress_bar, print_stderr};
use crate::domain::card::{Tokeniser, mask_card_numbers};
use crate::domain::text::format_count;
use crate::domain::time::Time;
use crate::ingest::{
    Import, ImportReport, ImportRequest, Mapping, Rejection, RejectsWriter, RetryWait, ReusedIdError, Source,
    retry_transient,
};
use crate::output::ProtectedFiles;
use crate::pipeline::screen_queued_payments;
use crate::storage::Storage;

const MAX_PRINTED_REJECTIONS: u64 = 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(125);

/// Returns a request for each file in `source`, which can be a zip archive.
pub fn expand_source(source: Source, mapping: &Mapping) -> Result<Vec<ImportRequest>> {
    let name = source.name();
    let (sources, note) = source.expand_archive().context(name.clone())?;
    note.inspect(|note| print_stderr(format!("{name}: {note}")));
    Ok(sources.into_iter().map(|source| ImportRequest::new(source, mapping)).collect())
}

pub struct Importer<'a> {
    /// None in a dry run.
    pub storage: Option<&'a Storage>,
    pub tokeniser: Tokeniser,
    pub rejects_directory: &'a Path,
    pub protected_files: ProtectedFiles,
    /// Set with `--follow`, where transient errors are retried.
    pub retry_wait: Option<RetryWait>,
    pub should_screen: bool,
    pub out: &'a mut StdoutWriter,
}

impl Importer<'_> {
    pub fn run_import(&mut self, mut import: Import) -> ImportReport {
        if self.should_screen {
            import.screen_payments = Some(Box::new(|storage| screen_queued_payments(storage, Time::FAR_FUTURE)));
        }
        let (name, source) = (import.source.name(), import.source.clone());
        let mut lines = import.format_summary().into_iter();
        print_stderr(format!("{name}: {}", lines.next().unwrap_or_default()));
        lines.for_each(|line| print_stderr(format!("  {line}")));
        let columns = import.list_columns().iter().map(|column| mask_card_numbers(column)).collect();
        let mut rejects_writer = RejectsWriter::new(
            self.rejects_directory,
            &mask_card_numbers(&source.file_name()),
            columns,
            import.get_rejects_mapping(),
            &self.protected_files,
        );
        let progress_bar = source
            .get_size()
            .map_or_else(indicatif::ProgressBar::hidden, |size| create_progress_bar(&source.file_name(), size));
        let mut rejection_count = 0;
        let mut on_rejection = |rejection: &Rejection| {
            rejection_count += 1;
            if rejection_count <= MAX_PRINTED_REJECTIONS || source.live || self.storage.is_none() {
                progress_bar.suspend(|| print_stderr(format!("{name}, line {}: {}", rejection.line, rejection.reason)));
            }
            if self.storage.is_some() {
                retry_transient(self.retry_wait, || rejects_writer.write(rejection))
            } else {
                Ok(())
            }
        };
        let report = std::thread::scope(|scope| {
            let (_done_sender, done_receiver) = sync_channel::<()>(0);
            let (progress_bar, position) = (&progress_bar, &source.position);
            scope.spawn(move || {
                while done_receiver.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    progress_bar.set_position(position.load(Ordering::Relaxed));
                }
            });
            import.run(self.storage, &self.tokeniser, &mut on_rejection)
        });
        progress_bar.finish_and_clear();
        if report.failure.as_ref().is_some_and(anyhow::Error::is::<ReusedIdError>) {
            let _ = rejects_writer.path().map(std::fs::remove_file);
            return report;
        }
        report.messages.notes.iter().for_each(|note| print_stderr(format!("  note: {note}")));
        report.messages.assumptions.iter().for_each(|assumption| print_stderr(format!("  assumed: {assumption}")));
        let dry_run_suffix = if self.storage.is_none() {
            " (dry run: nothing was written, and every good row counts as added)"
        } else {
            ""
        };
        self.out.write_line_best_effort(format!("{}: {}{dry_run_suffix}", mask_card_numbers(&name), report.totals));
        if let Some(raised_count) = report.raised_alert_count {
            self.out.write_line_best_effort(format!("{} raised", format_count(raised_count, "alert")));
        }
        if let Some(path) = rejects_writer.path() {
            print_stderr(format!("  {} in {}", format_count(report.totals.rejected, "rejected row"), path.display()));
        }
        if let Some(failure) = &report.failure {
            print_stderr(format!(
                "error: {name}: {failure:#}. The rows counted above are loaded; it is safe to import the file again."
            ));
        }
        report
    }
}
