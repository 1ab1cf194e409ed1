//! Processes pending scoring jobs with one writer thread and several reader threads.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::case::PendingRevision;
use super::run::{RevisionThreshold, StageError};
use super::scoring::Scorer;
use crate::audit::{ChainWriter, EventDraft};
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::ids::AlertId;
use crate::domain::time::{Time, TimeDelta};
use crate::runtime::count_parallel_threads;
use crate::storage::{AccessMode, BulkBatch, Job, JobKind, Storage, WriteTransaction};

/// Jobs sent to the writer in one batch. Also the round size while a console is open.
const JOBS_PER_BATCH: usize = 100;
/// Jobs written between two checks of the time budget while a console is open.
const JOBS_PER_CONTENDED_STEP: usize = 10;
/// Jobs fetched per round. Their rows are adjacent in the database and are written in arbitrary order.
const JOBS_PER_ROUND: usize = 20_000;
/// Jobs that share one read snapshot and its timeline cache.
const JOBS_PER_SNAPSHOT: usize = 2000;
/// Maximum time that an open write transaction waits for the next batch from the readers.
const RECV_TIMEOUT: Duration = Duration::from_millis(100);
const LEASE_DURATION: TimeDelta = TimeDelta::seconds(20);
const RETRY_DELAY: TimeDelta = TimeDelta::minutes(5);

#[derive(Debug, Default)]
pub struct ScoringStats {
    pub processed_count: u64,
    pub revised_count: u64,
    /// Alerts that failed to score, with the error message. They are retried after `RETRY_DELAY`.
    pub failures: Vec<(AlertId, String)>,
}

#[derive(Clone, Copy)]
pub(super) struct JobSelection<'a> {
    /// `None` selects every due job.
    pub alert_ids: Option<&'a [AlertId]>,
    pub threshold: RevisionThreshold,
    /// True if the caller relies on the result, so that it also runs the jobs that other workers have leased.
    pub includes_leased_jobs: bool,
}

struct JobResult {
    job: Job,
    run_result: Result<Option<PendingRevision>>,
    next_due_at: Option<Time>,
}

/// Runs `jobs` on one snapshot and passes each batch of results to `on_batch`.
fn run_jobs(
    storage: &Storage,
    (jobs, threshold): (&[Job], RevisionThreshold),
    mut on_batch: impl FnMut(Vec<JobResult>) -> Result<()>,
) -> Result<()> {
    storage.read(|db| {
        let policy = db.policies().get_current()?;
        let mut scorer = Scorer::new(db, &policy, db.clock().clone())?;
        scorer.set_threshold(threshold);
        scorer.expect_alert_count(jobs.len());
        for chunk in jobs.chunks(JOBS_PER_BATCH) {
            scorer.prefetch(chunk.iter().map(|job| &job.alert_id))?;
            let run_job = |job: &Job| JobResult {
                run_result: scorer.score_alert(&job.alert_id),
                next_due_at: scorer.feature_reader_mut().next_change(),
                job: job.clone(),
            };
            on_batch(chunk.iter().map(run_job).collect())?;
        }
        Ok(())
    })
}

fn commit_job_results(
    tx: &WriteTransaction,
    chain_writer: &mut ChainWriter,
    job_results: &[JobResult],
    stats: &mut ScoringStats,
) -> Result<()> {
    let revisions = job_results.iter().filter_map(|result| result.run_result.as_ref().ok()?.as_ref());
    let mut is_written = PendingRevision::commit_all(tx, chain_writer, &Vec::from_iter(revisions))?.into_iter();
    let mut finished_jobs = Vec::with_capacity(job_results.len());
    for JobResult { job, run_result, next_due_at } in job_results {
        stats.processed_count += 1;
        let next_due_at = match run_result {
            Ok(None) => *next_due_at,
            Ok(Some(_)) if is_written.next() == Some(true) => {
                stats.revised_count += 1;
                *next_due_at
            }
            // A concurrent run or decision committed first. Keep the job so that the next round re-evaluates the alert.
            Ok(Some(_)) => Some(Time::EPOCH),
            Err(error) => {
                let stage = error.downcast_ref::<StageError>().map_or(Stage::Intake, |stage_error| stage_error.0);
                let payload = EventPayload::StageFailed { message: format!("{error:#}") };
                chain_writer.append(&EventDraft::new(tx.now(), Some(&job.alert_id), stage, &Actor::Code, &payload)?)?;
                stats.failures.push((job.alert_id.clone(), format!("{error:#}")));
                Some(tx.now() + RETRY_DELAY)
            }
        };
        finished_jobs.push((job, next_due_at));
    }
    tx.jobs_mut().finish_jobs(JobKind::Score, &finished_jobs)
}

/// Scores the alerts that are new or whose records have changed, or only those of them in `alert_filter` that have a
/// job. `should_continue` receives the statistics as results are committed, and returns false to stop.
pub fn score_pending_alerts(
    storage: &Storage,
    alert_filter: Option<&[AlertId]>,
    should_continue: impl FnMut(&ScoringStats) -> bool,
) -> Result<ScoringStats> {
    let threshold = match alert_filter {
        Some(_) => RevisionThreshold::Evidence,
        None => {
            storage.enqueue_logged_changes()?;
            storage.enqueue_distribution_changes()?;
            RevisionThreshold::Score
        }
    };
    run_due_jobs(
        storage,
        JobSelection { alert_ids: alert_filter, threshold, includes_leased_jobs: true },
        should_continue,
    )
}

pub(super) fn run_due_jobs(
    storage: &Storage,
    JobSelection { alert_ids: mut remaining_ids, threshold, includes_leased_jobs }: JobSelection,
    mut should_continue: impl FnMut(&ScoringStats) -> bool,
) -> Result<ScoringStats> {
    let mut stats = ScoringStats::default();
    loop {
        let has_unfinished_pass = match remaining_ids {
            Some([]) => return Ok(stats),
            Some(_) => false,
            None => process_fanout_jobs(storage).and_then(|()| storage.advance_rescore_pass())?,
        };
        let (batch, now) = (storage.begin_batch()?, storage.now());
        let max_jobs = if batch.is_contended { JOBS_PER_BATCH } else { JOBS_PER_ROUND };
        let jobs: Vec<Job> = match &mut remaining_ids {
            Some(remaining_ids) => storage.read(|db| {
                let get_job = |alert_id| db.jobs().get_unfinished_scoring_job(alert_id, now).transpose();
                std::iter::from_fn(|| remaining_ids.split_off_first()).filter_map(get_job).take(max_jobs).collect()
            })?,
            // Scoring is idempotent; the lease only prevents duplicate work by consoles that share a server.
            None if storage.is_on_server() => {
                match storage.lease_jobs(JobKind::Score, None, max_jobs, "scorer", now + LEASE_DURATION)? {
                    jobs if jobs.is_empty() && includes_leased_jobs => {
                        storage.read(|db| db.jobs().list_unfinished_scoring_jobs(now, max_jobs))?
                    }
                    jobs => jobs,
                }
            }
            None => storage.read(|db| db.jobs().list_due_jobs(JobKind::Score, now, max_jobs))?,
        };
        match jobs.len() {
            0 if has_unfinished_pass => {}
            0 => return Ok(stats),
            1..=JOBS_PER_BATCH => {
                let mut job_results = Vec::new();
                run_jobs(storage, (&jobs, threshold), |chunk| {
                    job_results.extend(chunk);
                    Ok(())
                })?;
                let mut job_results = job_results.into_iter().map(Ok);
                while job_results.len() > 0 {
                    commit_within_time_budget(&batch, &mut job_results, &mut stats)?;
                }
            }
            _ => score_in_parallel(storage, (&jobs, threshold), &mut stats, &mut should_continue)?,
        }
        if !should_continue(&stats) {
            return Ok(stats);
        }
        tracing::debug!(job_count = jobs.len(), "scoring batch committed");
        batch.finish(jobs.len() == max_jobs);
    }
}

/// Expands deferred fan-out jobs on entities into scoring jobs on their alerts.
fn process_fanout_jobs(storage: &Storage) -> Result<()> {
    let mut is_due = storage.read(|db| db.jobs().get_next_due_time(JobKind::Fanout))?.is_some();
    while is_due {
        let batch = storage.begin_batch()?;
        let time_budget = batch.time_budget / 2;
        is_due = batch.write(|tx| {
            let started_at = Instant::now();
            while tx.jobs_mut().process_fanout_job()? && started_at.elapsed() < time_budget {}
            Ok(tx.jobs().get_next_due_time(JobKind::Fanout)?.is_some())
        })?;
        batch.finish(is_due);
    }
    Ok(())
}

/// Commits `job_results` in one transaction until the time budget for bulk writes is exhausted.
fn commit_within_time_budget(
    batch: &BulkBatch,
    job_results: &mut impl Iterator<Item = Result<JobResult>>,
    stats: &mut ScoringStats,
) -> Result<()> {
    // Reserve about half of the budget for the commit itself.
    let time_budget = batch.time_budget / 2;
    batch.write(|tx| {
        let (mut chain_writer, started_at) = (ChainWriter::open(tx)?, Instant::now());
        let step_size = if batch.is_contended { JOBS_PER_CONTENDED_STEP } else { JOBS_PER_BATCH };
        while let step @ [_, ..] = &job_results.by_ref().take(step_size).collect::<Result<Vec<_>>>()?[..] {
            commit_job_results(tx, &mut chain_writer, step, stats)?;
            if step.len() < step_size || started_at.elapsed() >= time_budget {
                break;
            }
        }
        Ok(())
    })
}

fn score_in_parallel(
    storage: &Storage,
    (jobs, threshold): (&[Job], RevisionThreshold),
    stats: &mut ScoringStats,
    should_continue: &mut impl FnMut(&ScoringStats) -> bool,
) -> Result<()> {
    let (chunks, database) = (Mutex::new(jobs.chunks(JOBS_PER_SNAPSHOT)), storage.database());
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(JOBS_PER_SNAPSHOT / JOBS_PER_BATCH);
        for sender in vec![sender; count_parallel_threads()] {
            let chunks = &chunks;
            scope.spawn(move || {
                let run_reader = || -> Result<()> {
                    let storage = database.open(AccessMode::Read)?;
                    while let Some(chunk) = chunks.lock().ok().and_then(|mut chunks| chunks.next()) {
                        run_jobs(&storage, (chunk, threshold), |batch| {
                            sender.send(Ok(batch)).map_err(|_| anyhow!("scoring result channel closed"))
                        })?;
                    }
                    Ok(())
                };
                run_reader().unwrap_or_else(|error| drop(sender.send(Err(error))));
            });
        }
        let flatten_batch = |chunk: Result<Vec<JobResult>>| {
            chunk.map_or_else(|error| vec![Err(error)], |chunk| chunk.into_iter().map(Ok).collect())
        };
        let mut pending_results = std::collections::VecDeque::new();
        while !pending_results.is_empty()
            || receiver.recv().map(|chunk| pending_results.extend(flatten_batch(chunk))).is_ok()
        {
            let mut job_results = std::iter::from_fn(|| {
                if pending_results.is_empty() {
                    pending_results.extend(flatten_batch(receiver.recv_timeout(RECV_TIMEOUT).ok()?));
                }
                pending_results.pop_front()
            });
            let batch = storage.begin_batch()?;
            commit_within_time_budget(&batch, &mut job_results, stats)?;
            // If a console has opened, end this round so that the next one uses the smaller round size.
            if !should_continue(stats) || batch.is_contended {
                break;
            }
            batch.finish(true);
        }
        Ok(())
    })
}
