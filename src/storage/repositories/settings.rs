//! Settings that are stored in the database.

use std::collections::BTreeMap;

use anyhow::Result;

use super::alerts::build_transfer_condition;
use super::macros::declare_repository;
use crate::domain::card::Tokeniser;
use crate::domain::evidence::{AvailableDataSources, DataSource};
use crate::domain::records::DEFAULT_LABEL_DELAY;
use crate::domain::text::join;
use crate::domain::time::TimeDelta;
use crate::storage::prefetch_cache::define_lookup;
use crate::storage::sql::params;

#[derive(Debug, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Setting {
    Policy,
    PolicyVersion,
    /// A proposed policy that weakens the four-eyes rule, and the account that proposed it.
    ProposedPolicy,
    /// The active policy's four-eyes rule, as the JSON that PostgreSQL enforces.
    FourEyes,
    /// The `AvailableDataSources` that imports have provided.
    #[strum(serialize = "supplies")]
    DataSources,
    LabelDelay,
    /// The fingerprint of the card-token key, set when the first token is stored.
    KeyFingerprint,
    /// The card-token key. Stored only on PostgreSQL, where several hosts share it.
    Key,
    /// The instance id of the database in which the actions were approved.
    #[strum(serialize = "home")]
    InstanceId,
    /// Set in a demo database, whose actions are never delivered.
    Demo,
    /// The hash of the built-in policy that the database last started with or was updated to.
    BuiltinPolicy,
    /// The id fields in which schema 3 or earlier stored tokens, joined by spaces.
    FieldsWithOldTokens,
    /// The state of the delivery of decisions to the connector, as JSON.
    DecisionFeed,
    /// The position in the timeline log up to which affected alerts have been queued for scoring.
    RescoreCursor,
    /// The progress of enqueuing scoring jobs for all open alerts, as JSON, or empty.
    RescorePass,
    /// The end position of the running merge of the timeline log and its last merged entity, or empty.
    MergeProgress,
    /// The first day whose amounts have changed by too little to rescore the later cases at once, or empty.
    StaleDistributionDay,
    /// A random number that changes with the amounts of any day but the last of their currency and direction.
    PastAmountsVersion,
    /// The number of the latest investigation, suggested or accepted.
    LastInvestigationId,
    /// The audit event as of which the suggested groups are up to date.
    GroupingCursor,
    /// How long payments and closed cases are kept, or empty.
    Retention,
}

/// Most transactions read several of these, so they are fetched together.
const FREQUENT_SETTINGS: [Setting; 6] = [
    Setting::Policy,
    Setting::DataSources,
    Setting::LabelDelay,
    Setting::Demo,
    Setting::InstanceId,
    Setting::PastAmountsVersion,
];

/// Returns the tables and conditions of the rows that make `source` available.
fn list_source_rows(source: DataSource) -> Vec<String> {
    let in_details = |condition: &str| {
        Vec::from(
            ["txn", "alert"].map(|table| format!("{table} WHERE {}", condition.replace("txn.", &format!("{table}.")))),
        )
    };
    match source {
        DataSource::Profiles => vec!["customer".to_owned()],
        DataSource::ContactChanges => vec!["customer WHERE contact_changed_at IS NOT NULL".to_owned()],
        DataSource::Devices => [vec!["device".to_owned()], in_details("device_id IS NOT NULL")].concat(),
        DataSource::Cards => in_details("card_id IS NOT NULL"),
        DataSource::CardPresence => in_details("card_present IS NOT NULL"),
        DataSource::Countries => in_details("country IS NOT NULL"),
        DataSource::Payees => in_details("coalesce(payee, payee_id) IS NOT NULL"),
        DataSource::Statuses => in_details("status IS NOT NULL"),
        DataSource::Inbound => in_details("direction = 'in'"),
        DataSource::Transfers => in_details(&format!("payee_id IS NOT NULL AND {}", build_transfer_condition())),
        DataSource::Outcomes => {
            let outcomes = "outcome JOIN txn ON txn_id = substr(subject, 5) WHERE subject LIKE 'txn %'";
            ["queue WHERE outcome IS NOT NULL", outcomes, "txn WHERE is_fraud IS NOT NULL"].map(str::to_owned).into()
        }
    }
}

define_lookup!(SETTING_BY_NAME, "value", "setting", "name");

declare_repository!(SettingRepository, settings, SettingRepositoryMut, settings_mut);

impl SettingRepository<'_> {
    fn get_setting_by_name(&self, name: &str) -> Result<Option<String>> {
        self.db.look_up_first(&SETTING_BY_NAME, name, |row| row.take())
    }

    pub fn get_setting(&self, setting: Setting) -> Result<Option<String>> {
        if self.db.prefetch_cache.borrow().get_rows(&SETTING_BY_NAME, setting.into()).is_none() {
            let names = FREQUENT_SETTINGS.into_iter().chain([setting]).map(<&str>::from);
            self.db.prefetch(|prefetcher| prefetcher.fetch_rows(&[&SETTING_BY_NAME], names))?;
        }
        self.get_setting_by_name(setting.into())
    }

    pub(in crate::storage) fn get_parsed_setting<T: std::str::FromStr>(&self, setting: Setting) -> Result<Option<T>> {
        Ok(self.get_setting(setting)?.and_then(|value| value.parse().ok()))
    }

    pub(in crate::storage) fn get_stored_key(&self) -> Result<Option<[u8; 32]>> {
        Ok(self.get_setting(Setting::Key)?.and_then(|key| hex::decode(key).ok()?.try_into().ok()))
    }

    pub fn get_data_sources(&self) -> Result<AvailableDataSources> {
        Ok(AvailableDataSources(self.get_parsed_setting(Setting::DataSources)?.unwrap_or(0)))
    }

    pub fn get_label_delay(&self) -> Result<TimeDelta> {
        Ok(self.get_parsed_setting(Setting::LabelDelay)?.unwrap_or(DEFAULT_LABEL_DELAY))
    }

    /// Returns `None` if retention is off.
    pub fn get_retention_period(&self) -> Result<Option<TimeDelta>> {
        self.get_parsed_setting(Setting::Retention)
    }

    /// Returns the size and modification time of `file` at its last import. Card numbers in `file` must be tokenised.
    pub fn get_followed_file_state(&self, file: &str) -> Result<Option<String>> {
        self.get_setting_by_name(&format!("followed {file}"))
    }

    pub fn list_import_settings(&self) -> Result<BTreeMap<String, String>> {
        let sql = "SELECT substr(name, 8), value FROM setting WHERE name > 'import ' AND name < 'import!'";
        Ok(self.db.query_all(sql, &[], |row| Ok((row.take()?, row.take()?)))?.into_iter().collect())
    }
}

impl SettingRepositoryMut<'_> {
    fn set_setting_by_name(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO setting VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = excluded.value
                   WHERE setting.value <> excluded.value";
        self.tx.execute(sql, params![name, value])
    }

    pub fn set_setting(&self, setting: Setting, value: &str) -> Result<()> {
        self.set_setting_by_name(setting.into(), value)
    }

    pub fn set_import_setting(&self, key: &str, value: &str) -> Result<()> {
        self.set_setting_by_name(&format!("import {key}"), value)
    }

    pub fn set_followed_file_state(&self, file: &str, state: &str) -> Result<()> {
        self.set_setting_by_name(&format!("followed {file}"), state)
    }

    /// Stores the key's fingerprint once `tokeniser` has issued a token, which binds the database to that key.
    pub fn record_key_fingerprint(&self, tokeniser: &Tokeniser) -> Result<()> {
        match tokeniser.compute_key_fingerprint().filter(|_| tokeniser.has_issued_token()) {
            Some(fingerprint) => self.set_setting(Setting::KeyFingerprint, &fingerprint),
            None => Ok(()),
        }
    }

    /// Forgets the data sources that no stored record has any longer.
    pub fn remove_unused_data_sources(&self) -> Result<()> {
        let (stored_sources, mut used_sources) =
            (self.tx.settings().get_data_sources()?, AvailableDataSources::default());
        for &source in DataSource::ALL.iter().filter(|source| stored_sources.contains(**source)) {
            let selects = list_source_rows(source).into_iter().map(|rows| format!("EXISTS (SELECT 1 FROM {rows})"));
            used_sources
                .insert_if(source, self.tx.has_rows(&format!("SELECT 1 WHERE {}", join(selects, " OR ")), &[])?);
        }
        self.tx.invalidate_caches();
        self.set_setting(Setting::DataSources, &used_sources.0.to_string())
    }

    /// Records `imported_sources`. A new source changes which facts are unknown, so all open cases are rescored.
    pub fn add_data_sources(&self, imported_sources: AvailableDataSources) -> Result<()> {
        let stored_sources = self.tx.settings().get_data_sources()?;
        if stored_sources.0 | imported_sources.0 != stored_sources.0 {
            self.set_setting(Setting::DataSources, &(stored_sources.0 | imported_sources.0).to_string())?;
            self.tx.invalidate_caches();
            self.tx.jobs_mut().enqueue_full_rescore()?;
        }
        Ok(())
    }
}
