//! Writes parsed records to the database, in transactions sized to keep a console responsive.

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::chunks::Chunk;
use super::merge::Loader;
use super::rejects::Rejection;
use super::retry::{RetryWait, retry_transient};
use super::session::ImportSession;
use super::totals::ImportTotals;
use crate::domain::card::Tokeniser;
use crate::domain::event::Actor;
use crate::domain::time::TimeDelta;
use crate::ingest::inference::settings::ImportSettings;
use crate::ingest::record::{ParsedRecord, Record};
use crate::storage::{MAX_LOG_BYTES, Setting, Storage, Workload};

/// Without alerts there are no decisions to block, and one long transaction writes each timeline only once.
pub const MAX_INITIAL_LOAD_ROWS: usize = 20_000_000;
/// Limits the records buffered until commit so that the transaction can be retried.
const MAX_RETRYABLE_ROWS: usize = 20_000;

/// Keeps the timeline edits of one transaction well below `MAX_LOG_BYTES`, so that they are appended to the log.
const MAX_APPENDED_ROWS: usize = 40_000;

/// Screens the queued payments, and returns the number of alerts raised.
pub type ScreenPayments = Box<dyn FnMut(&Storage) -> Result<u64> + Send>;

/// The storage and metadata shared by all transactions of one import.
pub struct WriteContext<'a> {
    pub storage: &'a Storage,
    pub session: &'a ImportSession<'a>,
    pub tokeniser: &'a Tokeniser,
    pub settings: &'a ImportSettings,
    pub label_delay: Option<TimeDelta>,
}

pub struct BatchWriter<'a> {
    receiver: Receiver<Chunk>,
    /// Received records that are not yet written, or are retained for a retry.
    chunks: VecDeque<Vec<ParsedRecord>>,
    /// The index in `chunks`, and the index in that chunk, of the next record.
    cursor: (usize, usize),
    totals: &'a mut ImportTotals,
    on_rejection: &'a mut dyn FnMut(&Rejection) -> Result<()>,
    /// True for a regular file, whose reads cannot block indefinitely as a pipe's can.
    pub is_finite_source: bool,
    /// How long an open transaction waits for more rows.
    pub row_timeout: Duration,
    pub retry_wait: Option<RetryWait>,
    pub screen_payments: Option<ScreenPayments>,
    pub raised_alert_count: u64,
}

impl<'a> BatchWriter<'a> {
    pub fn new(
        receiver: Receiver<Chunk>,
        totals: &'a mut ImportTotals,
        on_rejection: &'a mut dyn FnMut(&Rejection) -> Result<()>,
    ) -> Self {
        Self {
            receiver,
            chunks: VecDeque::new(),
            cursor: (0, 0),
            totals,
            on_rejection,
            is_finite_source: false,
            row_timeout: Duration::ZERO,
            retry_wait: None,
            screen_payments: None,
            raised_alert_count: 0,
        }
    }

    fn get_remaining_records(&self) -> &[ParsedRecord] {
        self.chunks.get(self.cursor.0).map_or(&[], |chunk| &chunk[self.cursor.1..])
    }

    fn drop_written_chunks(&mut self) {
        self.chunks.drain(..std::mem::take(&mut self.cursor.0));
    }

    /// True if there is a record to write, after waiting at most `timeout`. Rejected rows do not extend the wait.
    fn wait_for_record(&mut self, timeout: Duration) -> Result<bool> {
        let (started_at, mut has_received_chunk) = (Instant::now(), false);
        while self.get_remaining_records().is_empty() {
            if self.cursor.0 < self.chunks.len() {
                self.cursor = (self.cursor.0 + 1, 0);
                continue;
            }
            if self.retry_wait.is_none() {
                self.drop_written_chunks();
            }
            let remaining_timeout = timeout.saturating_sub(started_at.elapsed());
            if std::mem::replace(&mut has_received_chunk, true) && remaining_timeout.is_zero() {
                return Ok(false);
            }
            let Ok(mut chunk) = self.receiver.recv_timeout(remaining_timeout) else { return Ok(false) };
            chunk.append_waiting_chunks(&self.receiver);
            chunk.failure.take().map_or(Ok(()), Err)?;
            self.totals.rejected += chunk.rejections.len() as u64;
            chunk.rejections.iter().try_for_each(&mut *self.on_rejection)?;
            self.chunks.extend(Some(chunk.records).filter(|records| !records.is_empty()));
        }
        Ok(true)
    }

    /// Counts each record as added, and writes nothing.
    pub fn count_records(&mut self) -> Result<()> {
        while self.wait_for_record(Duration::MAX)? {
            self.totals.added += self.get_remaining_records().len() as u64;
            self.cursor.1 += self.get_remaining_records().len();
        }
        Ok(())
    }

    pub fn write_all(&mut self, context: &WriteContext) -> Result<()> {
        let storage = context.storage;
        let actor = Actor::User(retry_transient(self.retry_wait, || storage.get_current_user())?);
        storage.set_workload(Workload::Bulk)?;
        // The final flush dominates a batch's duration, so batch size is based on the previous batch's throughput.
        let mut rows_per_second = None;
        while self.wait_for_record(Duration::MAX)? {
            self.drop_written_chunks();
            let start_cursor = self.cursor;
            let (batch, rejections) = retry_transient(self.retry_wait, || {
                self.cursor = start_cursor;
                self.write_batch(context, &actor, rows_per_second)
            })?;
            rows_per_second = batch.next_rows_per_second.or(rows_per_second);
            *self.totals += batch.totals;
            rejections.iter().try_for_each(&mut *self.on_rejection)?;
            // A file is screened at its end, so that the order of its rows does not matter.
            if !self.is_finite_source {
                self.screen_committed_payments(storage)?;
            }
            retry_transient(self.retry_wait, || storage.merge_timeline_log(MAX_LOG_BYTES))?;
        }
        self.screen_committed_payments(storage)
    }

    fn screen_committed_payments(&mut self, storage: &Storage) -> Result<()> {
        if let Some(screen_payments) = &mut self.screen_payments {
            self.raised_alert_count += retry_transient(self.retry_wait, || screen_payments(storage))?;
        }
        Ok(())
    }

    /// Commits the next batch of records, and returns its result and the rejected rows.
    fn write_batch(
        &mut self,
        context: &WriteContext,
        actor: &Actor,
        measured_rows_per_second: Option<f64>,
    ) -> Result<(BatchResult, Vec<Rejection>)> {
        let WriteContext { storage, session, tokeniser, settings, label_delay } = *context;
        let batch = storage.begin_batch()?;
        let (initial_rows_per_second, max_growth_factor) =
            if batch.is_contended { (1000.0, 1.5) } else { (20_000.0, 20.0) };
        let (rows_per_second, max_duration) =
            (measured_rows_per_second.unwrap_or(initial_rows_per_second), batch.time_budget);
        let is_initial_load =
            matches!(self.get_remaining_records(), [ParsedRecord { record: Record::Payment(..), .. }, ..])
                && !storage.read(|db| db.queue().has_alerts())?;
        let planned_rows = if is_initial_load {
            MAX_INITIAL_LOAD_ROWS
        } else {
            ((rows_per_second * max_duration.as_secs_f64()) as usize).clamp(16, MAX_APPENDED_ROWS)
        };
        let planned_rows = if self.retry_wait.is_some() { planned_rows.min(MAX_RETRYABLE_ROWS) } else { planned_rows };
        let timeout = if is_initial_load && self.is_finite_source {
            Duration::MAX
        } else {
            self.row_timeout.min(max_duration / 4)
        };
        let started_at = Instant::now();
        let ((totals, rejections), saved_settings) = batch.write(|tx| {
            let (mut loader, mut loaded_count) = (Loader::open(tx, session, actor, tx.now())?, 0);
            // Records that are sparse among rejected rows must not keep the write lock either.
            let mut remaining_wait = if is_initial_load { Duration::MAX } else { max_duration };
            while loaded_count < planned_rows && !remaining_wait.is_zero() {
                let wait_started_at = Instant::now();
                if !self.wait_for_record(timeout)? {
                    break;
                }
                remaining_wait = remaining_wait.saturating_sub(wait_started_at.elapsed());
                let remaining_records = self.get_remaining_records();
                let mut record_count = remaining_records.len().min(planned_rows - loaded_count);
                record_count += remaining_records[record_count..]
                    .iter()
                    .take_while(|next| next.record.is_copy_of(&remaining_records[record_count - 1].record))
                    .count();
                loader.load(&remaining_records[..record_count])?;
                if self.screen_payments.is_some() {
                    let payments =
                        remaining_records[..record_count].iter().filter_map(|parsed| parsed.record.as_payment());
                    tx.screening_mut().enqueue_payments(&Vec::from_iter(payments))?;
                }
                (self.cursor.1, loaded_count) = (self.cursor.1 + record_count, loaded_count + record_count);
            }
            let result = loader.finish()?;
            label_delay
                .iter()
                .try_for_each(|delay| tx.settings_mut().set_setting(Setting::LabelDelay, &delay.to_string()))?;
            tx.settings_mut().record_key_fingerprint(tokeniser)?;
            Ok((result, settings.save(tx)?))
        })?;
        settings.mark_saved(&saved_settings);
        let is_full = totals.count_read_rows() as usize >= planned_rows;
        let throughput = totals.count_read_rows() as f64 / started_at.elapsed().as_secs_f64();
        batch.finish(is_full);
        let next_rows_per_second = is_full.then(|| throughput.min(rows_per_second * max_growth_factor));
        Ok((BatchResult { totals, next_rows_per_second }, rejections))
    }
}

struct BatchResult {
    totals: ImportTotals,
    /// The throughput to plan the next batch with. `None` if this one ended for lack of records.
    next_rows_per_second: Option<f64>,
}

#[cfg(test)]
#[test]
fn chunks_without_records_do_not_extend_the_timeout() {
    let (sender, receiver) = std::sync::mpsc::sync_channel(10);
    (0..10).for_each(|_| sender.send(Chunk { byte_count: usize::MAX, ..Chunk::default() }).unwrap());
    let (mut totals, mut on_rejection) = (ImportTotals::default(), |_: &Rejection| Ok(()));
    let mut writer = BatchWriter::new(receiver, &mut totals, &mut on_rejection);
    assert!(!writer.wait_for_record(Duration::ZERO).unwrap());
    assert_eq!(writer.receiver.try_iter().count(), 9);
}
