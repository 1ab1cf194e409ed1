//! The loop of the background scorer: it follows the timeline log, scores due alerts and merges the log.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::batch::{JobSelection, ScoringStats, run_due_jobs};
use super::pacing::{FeedMeter, Throttle};
use super::run::RevisionThreshold;
use super::screening::screen_queued_payments;
use crate::domain::time::TimeDelta;
use crate::storage::{JobKind, LogMerge, MAX_LOG_BYTES, MIN_MERGE_BYTES, Storage};

/// The import that queues payments for screening normally screens them. After this time it may have been killed.
const SCREENING_TAKEOVER_DELAY: TimeDelta = TimeDelta::minutes(1);

pub(super) struct BackgroundScorer<'a> {
    storage: &'a Storage,
    /// Debounces rescoring: an alert is scored once per round, however many of its entities' payments arrived.
    rescore_throttle: Throttle,
    /// A pause lets edits accumulate, so that each block is rewritten less often.
    merge_throttle: Throttle,
    /// A later merge rewrites few more blocks, so under a busy feed it waits for as long as it may.
    merge_feed_meter: FeedMeter,
    running_merge: Option<(LogMerge, Instant)>,
    /// True if scoring stopped for a feed, in which case it continues at `resume_at`.
    is_interrupted: bool,
    resume_at: Instant,
}

impl<'a> BackgroundScorer<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        Self {
            storage,
            rescore_throttle: Throttle::new(Duration::from_millis(300), 2),
            merge_throttle: Throttle::new(Duration::from_secs(5), 4),
            merge_feed_meter: FeedMeter::new(Duration::from_millis(500)),
            running_merge: None,
            is_interrupted: false,
            resume_at: Instant::now(),
        }
    }

    /// Does the work that is due. Returns its statistics, and the time until more is due if the database is unchanged.
    pub fn run_due_work(&mut self, should_continue: impl Fn() -> bool) -> Result<(ScoringStats, Option<Duration>)> {
        let (storage, started_at) = (self.storage, Instant::now());
        screen_queued_payments(storage, storage.now() - SCREENING_TAKEOVER_DELAY)?;
        let may_score = self.resume_at <= started_at;
        let is_rescore_round = may_score
            && !self.is_interrupted
            && self.rescore_throttle.get_remaining_pause().is_zero()
            && storage.has_logged_changes()?;
        if is_rescore_round {
            storage.enqueue_logged_changes()?;
        }
        let stats = if may_score { self.score_until_pause(should_continue)? } else { ScoringStats::default() };
        if is_rescore_round {
            self.rescore_throttle.finish_round(started_at);
        }
        let remaining_pause = self.resume_at.saturating_duration_since(Instant::now());
        let delays = [
            storage.read(|db| db.jobs().has_rescore_pass())?.then_some(Duration::ZERO),
            storage.has_logged_changes()?.then(|| self.rescore_throttle.get_remaining_pause()),
            storage.read(|db| db.jobs().get_next_due_time(JobKind::Score))?.map(|at| (at - storage.now()).to_std()),
        ];
        let scoring_delay = delays.into_iter().flatten().min().map(|delay| delay.max(remaining_pause));
        Ok((stats, scoring_delay.into_iter().chain(self.run_merge_step()?).min()))
    }

    /// Scores the due alerts, unless a busy feed needs the processor. Its new payments come before rescoring.
    fn score_until_pause(&mut self, should_continue: impl Fn() -> bool) -> Result<ScoringStats> {
        let (storage, mut feed_meter) = (self.storage, FeedMeter::new(Duration::ZERO));
        feed_meter.measure_pause(storage)?;
        self.is_interrupted = false;
        let threshold = RevisionThreshold::Significant;
        run_due_jobs(storage, JobSelection { alert_ids: None, threshold, includes_leased_jobs: false }, |_| {
            if let Ok(Some(pause)) = feed_meter.measure_pause(storage) {
                (self.is_interrupted, self.resume_at) = (true, Instant::now() + pause);
            }
            !self.is_interrupted && should_continue()
        })
    }

    /// Commits at most one step, so that new alerts are scored between the steps. Returns the time until the next.
    fn run_merge_step(&mut self) -> Result<Option<Duration>> {
        let log_bytes = self.storage.get_timeline_log_size()?;
        let feed_pause = self.merge_feed_meter.measure_pause(self.storage)?;
        if log_bytes < MIN_MERGE_BYTES && self.running_merge.is_none() {
            return Ok(None);
        }
        let throttle_pause = Some(self.merge_throttle.get_remaining_pause()).filter(|pause| !pause.is_zero());
        if let Some(pause) =
            feed_pause.or(throttle_pause).filter(|_| self.running_merge.is_none() && log_bytes < MAX_LOG_BYTES / 2)
        {
            return Ok(Some(pause));
        }
        let (merge, started_at) = match self.running_merge.take() {
            Some(running_merge) => running_merge,
            None => (self.storage.begin_log_merge()?, Instant::now()),
        };
        if merge.run_step(self.storage)? {
            self.running_merge = Some((merge, started_at));
        } else {
            self.merge_throttle.finish_round(started_at);
        }
        Ok(Some(Duration::ZERO))
    }
}
