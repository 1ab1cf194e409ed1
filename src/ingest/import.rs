//! One file that has been opened and inspected, and is ready to load.

use anyhow::Result;

use super::mapping::Mapping;
use super::presets::library::PresetLibrary;
use super::question::{ColumnSummary, Question};
use crate::clock::Clock;
use crate::domain::records::RecordKind;
use crate::ingest::inference::column_options::is_column_named;
use crate::ingest::inference::plan::ImportPlan;
use crate::ingest::inference::sample::SampledTable;
use crate::ingest::inference::settings::ImportSettings;
use crate::ingest::inference::time_zones::ZoneStatus;
use crate::ingest::loader::batch_writer::ScreenPayments;
use crate::ingest::loader::retry::RetryWait;
use crate::ingest::sources::detection::TableOpener;
use crate::ingest::sources::source::Source;

/// When an import looks for ids that different payments share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum IdCheck {
    /// `check_conflicts` has looked, or the check is turned off.
    None,
    /// At the end of the file, before its only transaction commits.
    BeforeCommit,
    /// For a stream, which cannot be read ahead: a row is rejected if a different payment with its id is stored.
    PerRow,
}

pub struct Import {
    pub source: Source,
    /// The index of the file among those that are planned together.
    pub request_index: usize,
    /// The options that the user passed. The plan has them together with the saved answers and the preset's.
    pub(super) options: Mapping,
    /// `None` for an empty file.
    pub(super) table: Option<Box<SampledTable>>,
    pub(super) settings: ImportSettings,
    pub(super) id_check: IdCheck,
    /// If set, a transaction that fails with a transient error is retried.
    pub retry_wait: Option<RetryWait>,
    /// If set, the payments are queued for screening, and this screens them once they are committed.
    pub screen_payments: Option<ScreenPayments>,
    /// The reference for detecting times in the future.
    pub clock: Clock,
}

impl Import {
    /// Infers the record kind, the column bindings and their formats, without saved settings. Writes nothing.
    pub fn prepare(source: Source, mapping: &Mapping) -> Result<Self> {
        Self::open(
            TableOpener { source, mapping: mapping.clone(), presets: PresetLibrary::default() },
            &ImportSettings::default(),
        )
    }

    pub(super) fn open(opener: TableOpener, settings: &ImportSettings) -> Result<Self> {
        Ok(Self {
            source: opener.source.clone(),
            request_index: 0,
            options: opener.mapping.clone(),
            table: SampledTable::sample_and_infer_plan(opener, settings)?.map(Box::new),
            settings: settings.clone(),
            id_check: IdCheck::None,
            retry_wait: None,
            screen_payments: None,
            clock: Clock::System,
        })
    }

    /// Returns a copy that can be read without affecting this import, or `None` for a stream or an empty file.
    pub fn reopen(&self) -> Result<Option<Self>> {
        let settings = self.settings.detach();
        let table = self.get_table().map(|table| table.reopen(&settings)).transpose()?.flatten();
        Ok(table.map(|table| Self {
            source: self.source.clone(),
            options: self.options.clone(),
            table: Some(Box::new(table)),
            settings,
            screen_payments: None,
            clock: self.clock.clone(),
            ..*self
        }))
    }

    /// Adds the file's name to `error`, and to a `Question` also its columns.
    pub(super) fn locate_error(&self, mut error: anyhow::Error) -> anyhow::Error {
        error.downcast_mut::<Question>().into_iter().for_each(|question| question.request_index = self.request_index);
        self.get_table()
            .into_iter()
            .fold(error, |error, table| table.describe_question(error, &self.settings))
            .context(self.source.name())
    }

    pub fn kind(&self) -> Option<RecordKind> {
        self.get_plan().map(|plan| plan.kind)
    }

    pub(super) fn get_plan(&self) -> Option<&ImportPlan> {
        self.get_table().map(|table| &table.plan)
    }

    pub(crate) fn get_table(&self) -> Option<&SampledTable> {
        self.table.as_deref()
    }

    pub(crate) fn get_table_mut(&mut self) -> Option<&mut SampledTable> {
        self.table.as_deref_mut()
    }

    pub fn get_preset_name(&self) -> Option<&str> {
        Some(&self.get_table()?.preset.as_ref()?.name)
    }

    pub(crate) fn has_time_with_zone_status(&self, status: ZoneStatus) -> bool {
        self.get_table().is_some_and(|table| table.has_time_with_zone_status(status))
    }

    pub(crate) fn has_explicit_utc_zone(&self) -> bool {
        self.get_plan().map_or(&self.options, |plan| &plan.mapping).has_utc_zone()
    }

    pub fn list_columns(&self) -> Vec<String> {
        self.get_plan().map(|plan| plan.columns.clone()).unwrap_or_default()
    }

    pub fn summarise_columns(&self) -> Vec<ColumnSummary> {
        self.get_table().map(SampledTable::summarise_columns).unwrap_or_default()
    }

    pub fn format_summary(&self) -> Vec<String> {
        let Some(table) = self.get_table() else { return vec!["it is empty".to_owned()] };
        let Some(preset) = &table.preset else { return table.plan.format_summary() };
        // A preset has a column for every attribute that any of its records can have.
        let mut plan = table.plan.clone();
        plan.unbound_columns.retain(|index| table.column_samples[*index].fill_count > 0);
        let mut lines = plan.format_summary();
        lines[0] = format!("{} (--preset {})", preset.description, preset.name);
        lines
    }

    /// Returns a mapping that reads the file the same way again.
    pub fn mapping(&self) -> Mapping {
        match self.get_table() {
            Some(SampledTable { preset: Some(preset), .. }) => {
                Mapping { preset: Some(preset.name.clone()), ..self.options.clone() }
            }
            Some(table) => Mapping { timezone: self.options.timezone.clone(), ..table.plan.to_mapping() },
            None => self.options.clone(),
        }
    }

    /// The settings that read this file's rows the same way from a rejects file, which is always UTF-8 CSV.
    pub fn get_rejects_mapping(&self) -> Mapping {
        let Some(plan) = self.get_plan() else { return Mapping::default() };
        let select_present = |names: &[String]| {
            names
                .iter()
                .filter(|name| plan.columns.iter().any(|heading| is_column_named(name, heading)))
                .cloned()
                .collect()
        };
        Mapping {
            entity: select_present(&plan.mapping.entity),
            ignore: select_present(&plan.mapping.ignore),
            preset: None,
            encoding: None,
            sheet: None,
            no_header: false,
            ..plan.to_mapping()
        }
    }
}
