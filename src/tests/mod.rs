//! Support for unit tests: a temporary database with a manual clock, and the settings of property tests.

use proptest::test_runner::{Config, RngSeed};

use crate::clock::{Clock, ManualClock};
use crate::domain::event::Event;
use crate::ingest::{Import, Mapping, Source};
use crate::pipeline::score_pending_alerts;
use crate::storage::{AccessMode, AuditQuery, Database, Location, Storage};

/// A fixed seed makes every run the same.
pub fn build_proptest_config(case_count: u32) -> Config {
    Config { cases: case_count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct TestDatabase {
    pub storage: Storage,
    pub clock: ManualClock,
    _directory: tempfile::TempDir,
}

impl TestDatabase {
    pub fn new() -> Self {
        let (directory, clock) =
            (tempfile::tempdir().unwrap(), ManualClock::new("2026-12-14T12:00:00Z".parse().unwrap()));
        let location = Location::File(directory.path().join("test.db"));
        let storage = Database { location, clock: Clock::Manual(clock.clone()) }.open(AccessMode::Create).unwrap();
        Self { storage, clock, _directory: directory }
    }

    /// The ten alerts of `fixtures/desk`, not yet scored.
    pub fn with_sample() -> Self {
        let database = Self::new();
        database.import_text(include_str!("../../fixtures/desk/transactions.csv"));
        database.import_text(include_str!("../../fixtures/desk/customers.csv"));
        database.import_text(include_str!("../../fixtures/desk/devices.csv"));
        database.import_text(include_str!("../../fixtures/desk/alerts.jsonl"));
        database
    }

    pub fn import_text(&self, text: &str) {
        let import = Import::prepare(Source::from_text("test", text.to_owned()), &Mapping::default()).unwrap();
        let report =
            import.run(Some(&self.storage), &self.storage.load_tokeniser().unwrap(), &mut |row| panic!("{row:?}"));
        assert!(report.failure.is_none());
    }

    /// Returns the number of new revisions.
    pub fn score_alerts(&self) -> u64 {
        score_pending_alerts(&self.storage, None, |_| true).unwrap().revised_count
    }

    pub fn list_events(&self, alert_id: &str) -> Vec<Event> {
        let query = AuditQuery { alert: Some(alert_id.into()), ..AuditQuery::default() };
        self.storage.read(|db| crate::audit::list_events(db, &query, 1000)).unwrap()
    }
}
