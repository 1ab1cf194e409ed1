//! Plans imports against a database, and checks them against its payments.

use anyhow::Result;

use super::conflicts::check_conflicts;
use super::import::Import;
use super::inference::zone_resolution::resolve_zones;
use super::loader::retry::{RetryWait, retry_transient};
use super::option_validation::validate_column_options;
use super::planner::{ImportPlanner, ImportRequest};
use super::presets::library::PresetLibrary;
use super::question::Question;
use crate::clock::Clock;
use crate::domain::card::Tokeniser;
use crate::storage::{ReadTransaction, Storage};

pub struct StoragePlanner<'a> {
    /// Has the database's saved settings, and can be sent to another thread.
    pub planner: ImportPlanner,
    /// `None` if the database does not exist yet.
    storage: Option<&'a Storage>,
    is_dry_run: bool,
    can_roll_back: bool,
}

fn read_if_present<T>(
    storage: Option<&Storage>,
    read: impl FnOnce(Option<&ReadTransaction>) -> Result<T>,
) -> Result<T> {
    match storage {
        Some(storage) => storage.read(|db| read(Some(db))),
        None => read(None),
    }
}

impl<'a> StoragePlanner<'a> {
    /// If `may_roll_back`, a first import of a large file can fail with `ReusedIdError` instead of being read twice.
    pub fn new(
        presets: &PresetLibrary,
        clock: &Clock,
        storage: Option<&'a Storage>,
        is_dry_run: bool,
        may_roll_back: bool,
    ) -> Result<Self> {
        read_if_present(storage, |db| {
            let has_alerts = db.map_or(Ok(false), |db| db.queue().has_alerts())?;
            let can_roll_back = may_roll_back && !has_alerts;
            Ok(Self { planner: ImportPlanner::new(presets, clock, db)?, storage, is_dry_run, can_roll_back })
        })
    }

    /// Returns the imports in the order in which they must run, not yet checked for conflicts.
    pub fn plan(&self, requests: &[ImportRequest]) -> Result<Vec<Import>> {
        let mut imports = self.planner.open_files(requests)?;
        validate_column_options(&imports)?;
        read_if_present(self.storage, |db| resolve_zones(&mut imports, db)).map(|()| imports)
    }

    pub fn check_conflicts(&self, imports: &mut [Import]) -> Result<()> {
        let tokeniser = self
            .storage
            .filter(|_| !self.is_dry_run)
            .map_or(Ok(Tokeniser::new_temporary()), Storage::load_tokeniser)?;
        read_if_present(self.storage, |db| check_conflicts(imports, &tokeniser, db, self.can_roll_back))
    }

    pub fn plan_and_check(&self, requests: &[ImportRequest]) -> Result<Vec<Import>> {
        let mut imports = self.plan(requests)?;
        self.check_conflicts(&mut imports).map(|()| imports)
    }

    /// A stream is opened only once, whatever is retried. A file of a directory may lack the column of an option.
    pub fn plan_followed_files(
        &self,
        requests: &[ImportRequest],
        retry_wait: Option<RetryWait>,
    ) -> Result<Vec<Import>> {
        let mut imports = self.planner.open_files(requests)?;
        if imports.iter().all(|import| import.source.live) {
            validate_column_options(&imports)?;
        }
        retry_transient(retry_wait, || read_if_present(self.storage, |db| resolve_zones(&mut imports, db)))?;
        retry_transient(retry_wait, || self.check_conflicts(&mut imports)).map(|()| imports)
    }

    /// Returns the questions about `request`, each after the first answer to the one before.
    pub fn list_questions(&self, request: ImportRequest) -> Vec<Question> {
        read_if_present(self.storage, |db| Ok(self.planner.assume_first_answers(request, db).0)).unwrap_or_default()
    }
}
