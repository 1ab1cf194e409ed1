//! Chooses the time zone of each file whose times specify none.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::fields::Field;
use super::sample::SampledTable;
use super::settings::ImportSettings;
use super::time_zones::{
    ASSUMED_UTC_SETTING, HAS_ZONED_KEY, ZONE_PREFIX, ZoneStatus, get_layout_key, list_assumed_layouts,
};
use super::utc_offset::{InferredOffset, infer_offset};
use crate::ingest::import::Import;
use crate::ingest::question::{Answer, Question, ZONE_PLACEHOLDER};
use crate::storage::ReadTransaction;

const UTC: &str = "UTC";

/// Resolves each file's zone from `--timezone`, a saved setting or shared payments. Fails if a zone is ambiguous.
pub fn resolve_zones(imports: &mut [Import], db: Option<&ReadTransaction>) -> Result<()> {
    // The files of one command share their settings.
    let Some(settings) = &imports.first().map(|import| import.settings.clone()) else { return Ok(()) };
    let has_stored_zoned_times = settings.get(HAS_ZONED_KEY).is_some();
    if imports.iter().any(Import::has_explicit_utc_zone) {
        confirm_assumed_utc(settings);
    }
    for import in imports.iter_mut() {
        let result = import.get_table_mut().map_or(Ok(()), |table| apply_saved_zone(table, settings));
        result.map_err(|error| import.locate_error(error))?;
    }
    let has_zoned_times =
        has_stored_zoned_times || imports.iter().any(|import| import.has_time_with_zone_status(ZoneStatus::Known));
    for index in 0..imports.len() {
        if has_zoned_times && imports[index].has_time_with_zone_status(ZoneStatus::AssumedUtc) {
            let offset =
                infer_offset(&imports[index], imports, db.filter(|_| has_stored_zoned_times), ZoneStatus::AssumedUtc)?;
            apply_offset(&mut imports[index], offset, settings).map_err(|error| imports[index].locate_error(error))?;
        }
    }
    let assumed_layouts = list_assumed_layouts(settings);
    let zoned_imports: Vec<&Import> =
        imports.iter().filter(|import| import.has_time_with_zone_status(ZoneStatus::Known)).collect();
    let Some(first_import) = zoned_imports.first().filter(|_| !assumed_layouts.is_empty()) else { return Ok(()) };
    for import in &zoned_imports {
        if infer_offset(import, &[], db, ZoneStatus::Known)? == InferredOffset::Zero {
            confirm_assumed_utc(settings);
            return Ok(());
        }
    }
    let text = "its times have a zone, but times imported earlier had none and were read as UTC. If they were not UTC, \
                first import those earlier files again with their --timezone and --force";
    let answer = Answer::new("the earlier times were UTC").with_option("timezone", UTC);
    Err(first_import.locate_error(Question::new(text, [answer]).into()))
}

/// Records that the times which were read as UTC for lack of a zone are in UTC.
pub fn confirm_assumed_utc(settings: &ImportSettings) {
    list_assumed_layouts(settings).iter().for_each(|key| settings.set(key, UTC));
}

/// Returns the distinct zones of the earlier files whose times had none.
pub fn list_saved_zones(settings: &ImportSettings) -> Vec<String> {
    let zones = settings.list_by_prefix(ZONE_PREFIX).into_iter().map(|(_, zone)| zone);
    Vec::from_iter(BTreeSet::from_iter(zones.filter(|zone| zone != ASSUMED_UTC_SETTING)))
}

fn list_time_columns(table: &SampledTable) -> Vec<usize> {
    [Field::At, Field::RaisedAt].map(|field| table.plan.get_columns(field)).concat()
}

fn apply_saved_zone(table: &mut SampledTable, settings: &ImportSettings) -> Result<()> {
    let key = get_layout_key(&table.plan);
    if !table.has_local_times() {
        return Ok(());
    } else if let Some(zone) = &table.plan.mapping.timezone {
        settings.set(&key, zone);
        return Ok(());
    }
    let mut zones = settings.get(&key).map_or_else(|| list_saved_zones(settings), |zone| vec![zone]);
    zones.retain(|zone| zone != ASSUMED_UTC_SETTING);
    match &zones[..] {
        [zone] => table.plan.set_zone(zone),
        [_, _, ..] if table.has_time_with_zone_status(ZoneStatus::AssumedUtc) => {
            let text = format!("its times have no zone, and earlier files were in {}", zones.join(" and in "));
            let names = zones.iter().map(String::as_str).chain([ZONE_PLACEHOLDER.text]);
            let answers = names.map(|zone| Answer::new("").with_option("timezone", zone));
            bail!(Question::new(text, answers).about_columns(list_time_columns(table)))
        }
        _ => Ok(()),
    }
}

fn apply_offset(import: &mut Import, offset: InferredOffset, settings: &ImportSettings) -> Result<()> {
    let Some(table) = import.get_table_mut() else { return Ok(()) };
    let hint = match offset {
        InferredOffset::Zero => {
            settings.set(&get_layout_key(&table.plan), UTC);
            return table.plan.set_zone(UTC);
        }
        // Not saved: with daylight saving time, the next file can have another offset.
        InferredOffset::WholeFile(offset) => return table.plan.set_zone(&offset),
        InferredOffset::Partial(offset) => format!(". The payments that both have are at {offset}"),
        InferredOffset::Unknown => String::new(),
    };
    let text = format!("its times have no zone, but other records' times have one{hint}");
    bail!(Question::from_missing_zone(text).about_columns(list_time_columns(table)))
}
