//! The synthetic data set in `fixtures/demo/`, with timestamps shifted to the current time.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::domain::decision::Verdict;
use crate::domain::ids::AlertId;
use crate::domain::text::join;
use crate::domain::time::{Time, TimeDelta};
use crate::gate::record_demo_history;
use crate::ingest::{Import, Mapping, Source};
use crate::pipeline::{score_pending_alerts, update_groups};
use crate::runtime::{TaskGroup, Wakeup};
use crate::storage::{AccessMode, Database, Location, Setting, Storage};

/// The fixture time that maps to the demo's start time. Later rows are imported while the demo runs.
const FIXTURE_START_TIME: &str = "2026-12-14T10:00:00Z";
const FIXTURE_FILES: [(&str, &str); 4] = [
    ("transactions.csv", include_str!("../fixtures/demo/transactions.csv")),
    ("customers.csv", include_str!("../fixtures/demo/customers.csv")),
    ("devices.csv", include_str!("../fixtures/demo/devices.csv")),
    ("alerts.csv", include_str!("../fixtures/demo/alerts.csv")),
];
const DECISIONS_CSV: &str = include_str!("../fixtures/demo/decisions.csv");

pub struct DemoBank {
    storage: Storage,
    time_offset: TimeDelta,
}

impl DemoBank {
    pub const MAX_AGE: TimeDelta = TimeDelta::hours(12);

    /// Opens the demo in `database`. Recreates it if it is missing or `is_stale` returns true for its age.
    pub fn open(database: &Database, is_stale: impl Fn(TimeDelta) -> bool) -> Result<Self> {
        let Database { location, clock } = database;
        ensure!(matches!(location, Location::File(_)), "the demo requires a dedicated SQLite file");
        let (storage, fixture_start_time) = (database.open(AccessMode::Create)?, FIXTURE_START_TIME.parse::<Time>()?);
        let (started_at, has_records) =
            storage.read(|db| Ok((db.settings().get_setting(Setting::Demo)?, db.queue().has_records()?)))?;
        match started_at.as_deref().map(str::parse::<Time>) {
            None if has_records => {
                bail!("{location} holds your own records, and the demo needs a database of its own; leave out --db")
            }
            Some(Ok(started_at)) if !is_stale(clock.now() - started_at) => {
                return Ok(Self { storage, time_offset: started_at - fixture_start_time });
            }
            _ => {}
        }
        drop(storage);
        location.erase()?;
        let now = Time::from_micros(clock.now().as_micros() / 1_000_000 * 1_000_000);
        let bank = Self { storage: database.open(AccessMode::Create)?, time_offset: now - fixture_start_time };
        // The start time is stored last, so an interrupted set-up is repeated on the next run.
        bank.storage.write(|tx| tx.settings_mut().set_setting(Setting::Demo, "unfinished"))?;
        bank.import_rows(|at| at <= now)?;
        record_demo_history(&bank.storage, &bank.parse_decisions()?)?;
        score_pending_alerts(&bank.storage, None, |_| true)?;
        update_groups(&bank.storage, || true)?;
        bank.storage.write(|tx| tx.settings_mut().set_setting(Setting::Demo, &now.to_string()))?;
        Ok(bank)
    }

    /// Returns `row` with `time_offset` added to each timestamp, and the latest shifted timestamp.
    fn shift_row_times(&self, row: &str) -> (String, Time) {
        let parse_shifted_time = |cell: &str| cell.parse::<Time>().ok().map(|at| at + self.time_offset);
        let cells = row.split(',').map(|cell| parse_shifted_time(cell).map_or(cell.to_owned(), |at| at.to_string()));
        (join(cells, ","), row.split(',').filter_map(parse_shifted_time).max().unwrap_or(Time::EPOCH))
    }

    fn parse_decisions(&self) -> Result<Vec<(AlertId, Verdict, Time)>> {
        let parse_row = |row: &str| {
            let (shifted_row, at) = self.shift_row_times(row);
            let mut cells = shifted_row.split(',');
            Some((cells.next()?.into(), cells.next()?.parse().ok()?, at))
        };
        DECISIONS_CSV
            .lines()
            .skip(1)
            .map(parse_row)
            .collect::<Option<_>>()
            .context("invalid row in fixtures/demo/decisions.csv")
    }

    fn import_rows(&self, should_import: impl Fn(Time) -> bool) -> Result<()> {
        let tokeniser = self.storage.load_tokeniser()?;
        for (name, text) in FIXTURE_FILES {
            let (header, rows) = text.split_once('\n').unwrap_or_default();
            let rows = join(
                rows.lines()
                    .map(|row| self.shift_row_times(row))
                    .filter(|(_, at)| should_import(*at))
                    .map(|(row, _)| row),
                "\n",
            );
            if !rows.is_empty() {
                let import =
                    Import::prepare(Source::from_text(name, format!("{header}\n{rows}\n")), &Mapping::default())?;
                let report = import.run(Some(&self.storage), &tokeniser, &mut |row| {
                    Err(anyhow!("{name}, line {}: {}", row.line, row.reason))
                });
                report.failure.map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    /// Spawns a task that imports each future row at its timestamp.
    pub fn spawn_live_import(self, tasks: &mut TaskGroup) -> Result<()> {
        let start_time = FIXTURE_START_TIME.parse::<Time>()? + self.time_offset;
        let row_times = FIXTURE_FILES[3].1.lines().map(|row| self.shift_row_times(row).1);
        let arrival_times: BTreeSet<Time> = row_times.filter(|at| *at > start_time).collect();
        tasks.spawn_blocking("demo_import", move |shutdown| {
            let mut previous_time = start_time;
            for due_at in arrival_times {
                let wakeup =
                    shutdown.block_on_timeout((due_at - self.storage.now()).to_std(), std::future::pending::<()>());
                if matches!(wakeup, Wakeup::Shutdown)
                    || self.import_rows(|at| previous_time < at && at <= due_at).is_err()
                {
                    return;
                }
                previous_time = due_at;
            }
        });
        Ok(())
    }
}
