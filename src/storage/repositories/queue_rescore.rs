//! Enqueues scoring jobs for the whole queue in steps, so that a decision never waits for more than one of them.

use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::jobs::{JobRepository, JobRepositoryMut, generate_job_version};
use super::settings::Setting;
use crate::domain::ids::AlertId;
use crate::domain::time::Time;
use crate::storage::connection::Storage;
use crate::storage::sql::params;

const ALERTS_PER_STEP: usize = 300;
const REMAINING_ALERTS: &str =
    "FROM queue WHERE status <> 'closed' AND (raised_at, alert_id) > (?1, ?2) ORDER BY raised_at, alert_id";

/// The progress of a pass over the open alerts. Times are in microseconds.
#[derive(Serialize, Deserialize)]
struct RescorePass {
    /// Alerts on earlier payments are skipped.
    from: i64,
    last_raised_at: i64,
    last_alert_id: AlertId,
}

impl JobRepository<'_> {
    fn get_rescore_pass(&self) -> Result<Option<RescorePass>> {
        let json = self.db.settings().get_setting(Setting::RescorePass)?.filter(|json| !json.is_empty());
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn has_rescore_pass(&self) -> Result<bool> {
        Ok(self.get_rescore_pass()?.is_some())
    }
}

impl JobRepositoryMut<'_> {
    pub fn enqueue_full_rescore(&self) -> Result<()> {
        self.enqueue_rescore_since(Time::MIN)
    }

    /// Starts a pass over the open alerts on payments made at `from` or later, which includes any unfinished pass.
    pub(super) fn enqueue_rescore_since(&self, from: Time) -> Result<()> {
        let from = self.tx.jobs().get_rescore_pass()?.map_or(i64::MAX, |pass| pass.from).min(from.as_micros());
        let pass = RescorePass { from, last_raised_at: Time::MIN.as_micros(), last_alert_id: AlertId::new("") };
        self.run_rescore_step(&pass).map(drop)
    }

    /// Returns the rest of `pass`, which it also stores.
    fn run_rescore_step(&self, pass: &RescorePass) -> Result<Option<RescorePass>> {
        let RescorePass { from, last_raised_at, last_alert_id } = pass;
        let sql = format!(
            "INSERT INTO work SELECT alert_id, 'score', 0, CAST(?4 AS BIGINT), CAST(?5 AS BIGINT), NULL
             FROM (SELECT alert_id, anchor {REMAINING_ALERTS} LIMIT {ALERTS_PER_STEP}) step WHERE anchor >= ?3
             ON CONFLICT (alert_id, kind) DO UPDATE SET stamp = excluded.stamp, due_at = 0"
        );
        self.tx.execute(&sql, params![last_raised_at, last_alert_id, from, self.tx.now(), generate_job_version()])?;
        let sql = format!("SELECT raised_at, alert_id {REMAINING_ALERTS} LIMIT 1 OFFSET {}", ALERTS_PER_STEP - 1);
        let remaining_pass = self.tx.query_first(&sql, params![last_raised_at, last_alert_id], |row| {
            Ok(RescorePass { from: *from, last_raised_at: row.take()?, last_alert_id: row.take()? })
        })?;
        let json = remaining_pass.as_ref().map(serde_json::to_string).transpose()?;
        self.tx.settings_mut().set_setting(Setting::RescorePass, &json.unwrap_or_default())?;
        Ok(remaining_pass)
    }
}

impl Storage {
    /// Continues an unfinished pass for one transaction. Returns true if it is still unfinished.
    pub fn advance_rescore_pass(&self) -> Result<bool> {
        if !self.read(|db| db.jobs().has_rescore_pass())? {
            return Ok(false);
        }
        let batch = self.begin_batch()?;
        let time_budget = batch.time_budget / 2;
        let is_unfinished = batch.write(|tx| {
            let (started_at, mut remaining_pass) = (Instant::now(), tx.jobs().get_rescore_pass()?);
            while let Some(pass) = &remaining_pass {
                remaining_pass = tx.jobs_mut().run_rescore_step(pass)?;
                if started_at.elapsed() >= time_budget {
                    break;
                }
            }
            Ok(remaining_pass.is_some())
        })?;
        batch.finish(is_unfinished);
        Ok(is_unfinished)
    }
}
