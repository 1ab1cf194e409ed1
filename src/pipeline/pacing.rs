//! Limits the share of the machine that background work takes.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::storage::Storage;

/// About 3 ms per payment.
const PAUSE_PER_LOG_BYTE: Duration = Duration::from_micros(50);
const MAX_FEED_PAUSE: Duration = Duration::from_millis(600);

/// Spaces the rounds of a recurring job, so that under constant load it takes a bounded share of the time.
pub(super) struct Throttle {
    min_pause: Duration,
    /// The pause after a round, as a multiple of the round's duration.
    pause_factor: u32,
    next_round_at: Instant,
}

impl Throttle {
    pub fn new(min_pause: Duration, pause_factor: u32) -> Self {
        Self { min_pause, pause_factor, next_round_at: Instant::now() }
    }

    pub fn get_remaining_pause(&self) -> Duration {
        self.next_round_at.saturating_duration_since(Instant::now())
    }

    pub fn finish_round(&mut self, started_at: Instant) {
        const MAX_PAUSE: Duration = Duration::from_secs(30);
        self.next_round_at =
            Instant::now() + (started_at.elapsed() * self.pause_factor).clamp(self.min_pause, MAX_PAUSE);
    }
}

/// Measures a live feed by the growth of the timeline log. Its new payments come before background work.
pub(super) struct FeedMeter {
    min_interval: Duration,
    last_reading: Option<(Instant, u64)>,
    pause: Option<Duration>,
}

impl FeedMeter {
    /// Calls within `min_interval` of a reading repeat its result.
    pub fn new(min_interval: Duration) -> Self {
        Self { min_interval, last_reading: None, pause: None }
    }

    /// Returns how long to pause, if the feed has been busy since the last reading.
    pub fn measure_pause(&mut self, storage: &Storage) -> Result<Option<Duration>> {
        let position = storage.get_timeline_log_position()?;
        let (read_at, last_position) = *self.last_reading.get_or_insert((Instant::now(), position));
        let pause = PAUSE_PER_LOG_BYTE.mul_f64(position.saturating_sub(last_position) as f64);
        if read_at.elapsed() >= self.min_interval {
            self.last_reading = Some((Instant::now(), position));
            self.pause = (pause > read_at.elapsed() / 4).then_some(pause.min(MAX_FEED_PAUSE));
        }
        Ok(self.pause)
    }
}
