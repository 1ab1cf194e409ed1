//! The persistent job queue. It holds at most one job per alert and kind, and a job survives a crash of its worker.

use anyhow::Result;

use super::macros::declare_repository;
use crate::domain::ids::AlertId;
use crate::domain::named_enum;
use crate::domain::time::{Time, TimeDelta};
use crate::domain::timeline::Entity;
use crate::storage::connection::Storage;
use crate::storage::driver::TransactionMode;
use crate::storage::sql::{Row, ToValue, params};
use crate::storage::transaction::ReadTransaction;

named_enum! {
    JobKind as "snake_case" {
        Score,
        Model,
        #[serde(rename = "spread")]
        #[strum(serialize = "spread")]
        Fanout,
    }
}

const MAX_INLINE_RESCORE_JOBS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Job {
    pub alert_id: AlertId,
    /// Regenerated on each enqueue, so that `finish_jobs` does not delete a job that was enqueued again while running.
    job_version: i64,
}

fn read_job(row: &mut Row) -> Result<Job> {
    Ok(Job { alert_id: row.take()?, job_version: row.take()? })
}

pub(super) fn generate_job_version() -> i64 {
    fastrand::i64(0..1 << 47)
}

/// A running job keeps its lease when it is enqueued again.
const ON_CONFLICT_UPDATE_VERSION: &str =
    "ON CONFLICT (alert_id, kind) DO UPDATE SET stamp = excluded.stamp, priority = excluded.priority,
    due_at = CASE WHEN work.holder IS NULL THEN 0 ELSE work.due_at END";

const IS_UNFINISHED_SCORING_JOB: &str = "kind = 'score' AND (due_at <= ?1 OR holder IS NOT NULL)";

declare_repository!(JobRepository, jobs, JobRepositoryMut, jobs_mut);

impl JobRepository<'_> {
    /// Returns up to `limit` due jobs. Priority ties are selected in id order, for row locality. The result is sorted
    /// by customer, since one customer's alerts read the same payments.
    pub fn list_due_jobs(&self, kind: JobKind, now: Time, limit: usize) -> Result<Vec<Job>> {
        let sql = "SELECT due.alert_id, stamp FROM (SELECT alert_id, stamp FROM work WHERE kind = ?1 AND due_at <= ?2
                   ORDER BY due_at, priority LIMIT ?3) due LEFT JOIN queue ON queue.alert_id = due.alert_id
                     ORDER BY customer_id, anchor";
        self.db.query_all(sql, params![kind.name(), now, limit], read_job)
    }

    /// Returns up to `limit` scoring jobs that are due or that a worker has leased.
    pub fn list_unfinished_scoring_jobs(&self, now: Time, limit: usize) -> Result<Vec<Job>> {
        let sql = format!("SELECT alert_id, stamp FROM work WHERE {IS_UNFINISHED_SCORING_JOB} LIMIT ?2");
        self.db.query_all(&sql, params![now, limit], read_job)
    }

    pub fn get_unfinished_scoring_job(&self, alert: &AlertId, now: Time) -> Result<Option<Job>> {
        let sql = format!("SELECT alert_id, stamp FROM work WHERE {IS_UNFINISHED_SCORING_JOB} AND alert_id = ?2");
        self.db.query_first(&sql, params![now, alert], read_job)
    }

    fn get_due_job(&self, kind: JobKind, alert: &AlertId, now: Time) -> Result<Option<Job>> {
        let sql = "SELECT alert_id, stamp FROM work WHERE alert_id = ?1 AND kind = ?2 AND due_at <= ?3";
        self.db.query_first(sql, params![alert, kind.name(), now], read_job)
    }

    /// Counts the open alerts of each `(entity, from)` with `as_of >= from`, up to `limit`.
    fn count_open_alerts<'a>(
        &self,
        ranges: impl Iterator<Item = (&'a Entity, &'a Time)>,
        limit: &usize,
    ) -> Result<Vec<Option<u64>>> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM alert_entity WHERE entity = ?1 AND is_open = 1 AND anchor >= ?2
                   LIMIT ?3) open_alerts";
        let param_lists = ranges.map(|(entity, from)| [entity.to_value(), from.to_value(), limit.to_value()]);
        self.db.query_value_batch(sql, &Vec::from_iter(param_lists))
    }

    pub(in crate::storage) fn retain_ranges_with_open_alerts(
        &self,
        mut ranges: Vec<(Entity, Time)>,
    ) -> Result<Vec<(Entity, Time)>> {
        let mut counts = self.count_open_alerts(ranges.iter().map(|(entity, from)| (entity, from)), &1)?.into_iter();
        ranges.retain(|_| counts.next().flatten() > Some(0));
        Ok(ranges)
    }

    pub fn count_due_jobs(&self, kind: JobKind, now: Time) -> Result<u64> {
        self.db.query_count("SELECT count(*) FROM work WHERE kind = ?1 AND due_at <= ?2", params![kind.name(), now])
    }

    pub fn get_next_due_time(&self, kind: JobKind) -> Result<Option<Time>> {
        self.db.query_value("SELECT min(due_at) FROM work WHERE kind = ?1", params![kind.name()])
    }

    pub fn list_lease_holders(&self) -> Result<Vec<String>> {
        self.db.query_column(
            "SELECT DISTINCT holder FROM work WHERE kind = 'model' AND due_at > 0 AND holder IS NOT NULL",
            &[],
        )
    }
}

impl Storage {
    /// Leases up to `limit` due jobs to `holder`, or only the job of `alert` if given. The leases end at `expires_at`
    /// unless renewed.
    pub fn lease_jobs(
        &self,
        kind: JobKind,
        alert: Option<&AlertId>,
        limit: usize,
        holder: &str,
        expires_at: Time,
    ) -> Result<Vec<Job>> {
        let (now, kind_name) = (self.now(), kind.name());
        let select_sql = format!(
            "SELECT due.alert_id, stamp
             FROM (SELECT alert_id, stamp FROM work WHERE kind = ?1 AND due_at <= ?2 {} ORDER BY due_at, priority LIMIT ?3 {}) due
             ORDER BY (SELECT customer_id FROM queue WHERE queue.alert_id = due.alert_id)",
            if alert.is_some() { "AND alert_id = ?4" } else { "" },
            self.db.driver.get_skip_locked_clause(),
        );
        let values = params![kind_name, now, limit, alert];
        // Check in a read transaction first, so that an idle worker never takes the write lock.
        let find_due_job = |db: &ReadTransaction| {
            alert.map_or_else(
                || db.jobs().list_due_jobs(kind, now, 1).map(|mut due_jobs| due_jobs.pop()),
                |alert| db.jobs().get_due_job(kind, alert, now),
            )
        };
        if self.read(find_due_job)?.is_none() {
            return Ok(Vec::new());
        }
        // With a single statement, PostgreSQL would scan all jobs while its statistics are stale after an import.
        self.run_transaction(TransactionMode::Lease, || {
            let jobs = self.db.query_all(&select_sql, &values[..3 + usize::from(alert.is_some())], read_job)?;
            let update_sql = "UPDATE work SET holder = ?3, due_at = ?4 WHERE alert_id = ?1 AND kind = ?2";
            jobs.iter().try_for_each(|job| {
                self.db.driver.execute_deferred(update_sql, params![job.alert_id, kind_name, holder, expires_at])
            })?;
            Ok(jobs)
        })
    }

    /// Extends the lease of a model job. Returns false if `holder` no longer holds it or the job was deleted.
    pub fn renew_lease(&self, job: &Job, holder: &str, expires_at: Time) -> Result<bool> {
        let sql = "UPDATE work SET due_at = ?3 WHERE alert_id = ?1 AND kind = 'model' AND holder = ?2";
        self.run_transaction(TransactionMode::Lease, || {
            Ok(self.db.driver.execute(sql, params![job.alert_id, holder, expires_at])? == 1)
        })
    }
}

impl JobRepositoryMut<'_> {
    fn enqueue_job(&self, kind: JobKind, alert: &AlertId, priority: f64) -> Result<()> {
        static SQL: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            format!("INSERT INTO work VALUES (?1, ?2, 0, ?3, ?4, NULL) {ON_CONFLICT_UPDATE_VERSION}")
        });
        self.tx.execute(&SQL, params![alert, kind.name(), priority, generate_job_version()])
    }

    /// Enqueues a scoring job at the highest priority, for a user who is waiting for the result.
    pub fn enqueue_priority_rescore(&self, alert: &AlertId) -> Result<()> {
        self.enqueue_job(JobKind::Score, alert, -1.0)
    }

    /// Enqueues a new or modified alert at the second-highest priority. All other scoring jobs run in enqueue order.
    pub(in crate::storage) fn enqueue_changed_rescore(&self, alert: &AlertId) -> Result<()> {
        self.enqueue_job(JobKind::Score, alert, 0.0)
    }

    pub fn enqueue_model_job(&self, alert: &AlertId, rank: f64) -> Result<()> {
        self.enqueue_job(JobKind::Model, alert, -rank)
    }

    /// For each `(entity, from)` in `changed`, enqueues scoring jobs for the open alerts with `as_of >= from`. At
    /// `MAX_INLINE_RESCORE_JOBS` alerts the rest is deferred to a fan-out job, to keep decision transactions short.
    pub(in crate::storage) fn enqueue_entity_rescores(&self, changed: &[(&Entity, Time)]) -> Result<()> {
        let ranges = changed.iter().map(|(entity, from)| (*entity, from));
        let open_counts = self.tx.jobs().count_open_alerts(ranges, &MAX_INLINE_RESCORE_JOBS)?;
        for (&(entity, from), open_count) in changed.iter().zip(open_counts) {
            if open_count > Some(0) {
                self.enqueue_rescore_range(entity, from, Time::FAR_FUTURE, MAX_INLINE_RESCORE_JOBS)?;
            }
            if open_count == Some(MAX_INLINE_RESCORE_JOBS as u64) {
                self.enqueue_fanout_job(entity, from)?;
            }
        }
        Ok(())
    }

    /// Enqueues a fan-out job for `entity` starting at `from`.
    pub(in crate::storage) fn enqueue_fanout_job(&self, entity: &Entity, from: Time) -> Result<()> {
        let sql = "INSERT INTO work VALUES (?1, 'spread', 0, 0, ?2, NULL) ON CONFLICT (alert_id, kind)
                   DO UPDATE SET stamp = excluded.stamp WHERE excluded.stamp < work.stamp";
        self.tx.execute(sql, params![entity, from])
    }

    fn enqueue_rescore_range(&self, entity: &Entity, from: Time, to: Time, limit: usize) -> Result<()> {
        let sql = "INSERT INTO work SELECT alert_id, 'score', 0, CAST(?6 AS BIGINT), CAST(?2 AS BIGINT), NULL
                   FROM alert_entity
                   WHERE entity = ?1 AND is_open = 1 AND anchor BETWEEN ?3 AND ?4 LIMIT ?5
                   ON CONFLICT (alert_id, kind) DO UPDATE SET stamp = excluded.stamp, due_at = 0";
        self.tx.execute(sql, params![entity, generate_job_version(), from, to, limit, self.tx.now()])
    }

    /// Enqueues the next batch of scoring jobs of one fan-out job. Returns false if there is no fan-out job. In its
    /// row, `alert_id` holds the entity and `stamp` holds the `as_of` time to resume from.
    pub fn process_fanout_job(&self) -> Result<bool> {
        let sql = "SELECT alert_id, stamp FROM work WHERE kind = 'spread' LIMIT 1";
        let Some((entity, from)) =
            self.tx.query_first(sql, &[], |row| Ok((row.take::<Entity>()?, row.take::<Time>()?)))?
        else {
            return Ok(false);
        };
        let sql = "SELECT anchor FROM alert_entity WHERE entity = ?1 AND is_open = 1 AND anchor >= ?2
                   ORDER BY anchor LIMIT 1 OFFSET ?3";
        let to: Option<Time> = self.tx.query_value(sql, params![entity, from, MAX_INLINE_RESCORE_JOBS * 3])?;
        self.enqueue_rescore_range(&entity, from, to.unwrap_or(Time::FAR_FUTURE), i32::MAX as usize)?;
        match to.map(|to| to + TimeDelta::from_micros(1)) {
            Some(next_from) => self.tx.execute(
                "UPDATE work SET stamp = ?2 WHERE alert_id = ?1 AND kind = 'spread'",
                params![entity, next_from],
            ),
            None => self.tx.execute("DELETE FROM work WHERE alert_id = ?1 AND kind = 'spread'", params![entity]),
        }
        .map(|()| true)
    }

    /// Deletes each job, or reschedules it for the time beside it. If it was enqueued again since it was read, it
    /// becomes due immediately.
    pub fn finish_jobs(&self, kind: JobKind, jobs: &[(&Job, Option<Time>)]) -> Result<()> {
        let kind_name = kind.name();
        let done_jobs = jobs.iter().filter(|(_, next_due_at)| next_due_at.is_none());
        let keys = Vec::from_iter(done_jobs.map(|(job, _)| *params![job.alert_id, *kind_name, job.job_version]));
        let sql = "DELETE FROM work WHERE alert_id = ?1 AND kind = ?2 AND stamp = ?3";
        let mut deleted_counts = self.tx.execute_each(sql, &keys)?.into_iter();
        for (job, next_due_at) in jobs {
            if next_due_at.is_some() || deleted_counts.next() == Some(0) {
                let sql =
                    "UPDATE work SET holder = NULL, due_at = CASE WHEN stamp = ?3 THEN CAST(?4 AS BIGINT) ELSE 0 END
                    WHERE alert_id = ?1 AND kind = ?2";
                self.tx.execute(
                    sql,
                    params![job.alert_id, kind_name, job.job_version, next_due_at.unwrap_or(Time::EPOCH)],
                )?;
            }
        }
        Ok(())
    }

    pub fn release_leases(&self, holder: &str) -> Result<()> {
        self.tx.execute(
            "UPDATE work SET holder = NULL, due_at = 0 WHERE kind = 'model' AND due_at > 0 AND holder = ?1",
            params![holder],
        )
    }
}
