//! The point-in-time facts of a sample of labelled payments, by column.

use std::hash::BuildHasher;
use std::sync::{PoisonError, RwLock};

use anyhow::Result;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::binning::{BinnedColumn, Shape};
use super::candidates::Candidate;
use crate::analytics::outcomes::{OutcomeHistory, Period, get_final_label};
use crate::domain::money::Currency;
use crate::domain::time::Time;
use crate::domain::timeline::TimelineEntry;
use crate::features::PaymentSelection;
use crate::pipeline::replay_payments;
use crate::policy::{Bin, BinInput, FactName, Facts, Measure, Rules, can_list_value};
use crate::storage::Storage;

/// Above these counts, payments are sampled and weighted.
const MAX_GENUINE_ROWS: u64 = 60_000;
const MAX_FRAUD_ROWS: u64 = 20_000;
/// Bounds the memory for a database with hundreds of attributes.
const MAX_GENUINE_VALUES: u64 = 30_000_000;
/// An entity that is older than this is established, and its age mostly measures that of the database.
const MAX_FITTED_AGE_DAYS: f32 = 30.0;
const TRANSPOSED_ROWS_PER_STEP: usize = 64;

pub(super) struct Row {
    pub at: Time,
    pub is_fraud: bool,
    /// The number of payments that the row stands for.
    pub weight: f64,
    pub base_amount: f64,
    pub customer_hash: u64,
    /// `(signal_index, input)` for each signal that fired.
    pub signal_inputs: Vec<(u16, f32)>,
}

pub(super) struct Column {
    pub candidate: Candidate,
    /// NaN if unknown. For a category, the index in `levels`. For a timestamp, the days before the payment.
    pub values: Vec<f32>,
    /// In alphabetical order, with their case folded.
    pub levels: Vec<String>,
    pub binned: BinnedColumn,
}

impl Column {
    /// True if the column holds an attribute as it was imported.
    pub fn is_attribute(&self) -> bool {
        matches!(self.candidate.fact, FactName::Dynamic(_))
    }

    /// Returns the policy's bin for a group of this column's bins, which are adjacent unless it is categorical.
    pub fn describe_bins(&self, bins: &[usize]) -> Bin {
        let edges = &self.binned.edges;
        let (first, last) = (bins.iter().copied().min().unwrap_or(0), bins.iter().copied().max().unwrap_or(0));
        match self.binned.shape {
            _ if last == self.binned.get_unknown_bin() => Bin::Unknown,
            Shape::Categorical if last == edges.len() => Bin::Other,
            Shape::Categorical => {
                let mut levels = Vec::from_iter(bins.iter().map(|bin| self.levels[edges[*bin] as usize].clone()));
                levels.sort_unstable();
                Bin::OneOf(levels)
            }
            _ if first == 0 && last == edges.len() => Bin::Other,
            _ => Bin::Range {
                from: first.checked_sub(1).map_or(f64::NEG_INFINITY, |index| edges[index]),
                to: edges.get(last).copied().unwrap_or(f64::INFINITY),
            },
        }
    }
}

pub(super) struct Dataset {
    pub rows: Vec<Row>,
    pub columns: Vec<Column>,
    /// The currency of the monetary columns.
    pub currency: Option<Currency>,
}

type LevelSet = RwLock<IndexSet<String, foldhash::fast::RandomState>>;

pub(super) fn hash_id(id: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(id)
}

fn encode_value(input: BinInput, shape: Shape, levels: &LevelSet, paid_at: Time) -> f32 {
    let level = match input {
        BinInput::Unknown => return f32::NAN,
        BinInput::Number(number) if shape != Shape::Categorical => return number as f32,
        BinInput::Text(text) if shape != Shape::Categorical => {
            return text.parse::<Time>().map_or(f32::NAN, |at| (paid_at - at).as_days() as f32);
        }
        BinInput::Boolean(_) if shape != Shape::Categorical => return f32::NAN,
        BinInput::Number(number) => number.to_string(),
        BinInput::Boolean(is_true) => is_true.to_string(),
        BinInput::Text(text) => text,
    };
    let index = levels.read().unwrap_or_else(PoisonError::into_inner).get_index_of(&level);
    index.unwrap_or_else(|| levels.write().unwrap_or_else(PoisonError::into_inner).insert_full(level).0) as f32
}

/// Renumbers the levels alphabetically, since their first numbers depend on the timing of threads.
fn build_column(candidate: Candidate, mut values: Vec<f32>, levels: LevelSet, fraud_rows: &[u32]) -> Column {
    let mut levels = Vec::from_iter(levels.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().zip(0..));
    levels.sort_unstable();
    let mut new_indexes = vec![0.0; levels.len()];
    levels.iter().enumerate().for_each(|(new_index, (_, index))| new_indexes[*index] = new_index as f32);
    if !levels.is_empty() {
        values.iter_mut().filter(|value| !value.is_nan()).for_each(|value| *value = new_indexes[*value as usize]);
    }
    let levels = Vec::from_iter(levels.into_iter().map(|(level, _)| level));
    if matches!(&candidate.fact, FactName::Feature(feature) if feature.measure == Measure::SinceFirst) {
        values.iter_mut().filter(|days| **days > MAX_FITTED_AGE_DAYS).for_each(|days| *days = MAX_FITTED_AGE_DAYS);
    }
    let binned = BinnedColumn::new(&values, candidate.shape, fraud_rows, |level| can_list_value(&levels[level]));
    Column { candidate, values, levels, binned }
}

pub(super) fn collect_dataset(
    storage: &Storage,
    rules: &Rules,
    candidates: Vec<Candidate>,
    (history, period): (&OutcomeHistory, Period),
    on_progress: &(impl Fn(usize, usize) + Sync),
) -> Result<Dataset> {
    let (counts, now, currency) = (history.count_outcomes(period), storage.now(), history.main_currency);
    let max_genuine_rows = MAX_GENUINE_ROWS.min(MAX_GENUINE_VALUES / candidates.len() as u64);
    let get_weight = |is_fraud| match is_fraud {
        true => (counts.fraud_count as f64 / MAX_FRAUD_ROWS as f64).max(1.0),
        false => (counts.genuine_count as f64 / max_genuine_rows as f64).max(1.0),
    };
    let is_selected = |entry: &TimelineEntry| {
        let draw = hash_id(entry.id.as_str()) as f64 / u64::MAX as f64;
        get_final_label(entry, now, history.label_delay).is_some_and(|is_fraud| draw * get_weight(is_fraud) <= 1.0)
    };
    let extra_facts = Vec::from_iter(candidates.iter().map(|candidate| candidate.fact.clone()));
    let selection = PaymentSelection {
        is_selected: &is_selected,
        extra_facts: &extra_facts,
        ..PaymentSelection::from_range(period.to_range())
    };
    let level_sets = Vec::from_iter(candidates.iter().map(|_| LevelSet::default()));
    let records = replay_payments(storage, rules, &selection, on_progress, |entry, evidence| {
        let (facts, is_fraud) = (Facts::from_evidence(evidence), get_final_label(entry, now, history.label_delay)?);
        let signal_inputs = (0..).zip(&rules.signals).filter_map(|(signal_index, signal)| {
            Some((signal_index, signal.evaluate_input(&facts, &rules.rates)? as f32))
        });
        let row = Row {
            at: entry.at,
            is_fraud,
            weight: get_weight(is_fraud),
            base_amount: rules.rates.to_base_currency(entry.to_money()),
            customer_hash: hash_id(entry.customer_id.as_str()),
            signal_inputs: signal_inputs.collect(),
        };
        let values = candidates.iter().zip(&level_sets).map(|(candidate, levels)| {
            encode_value(
                facts.get_bin_input(&candidate.fact, currency, &rules.rates),
                candidate.shape,
                levels,
                entry.at,
            )
        });
        Some((row, Box::<[f32]>::from_iter(values)))
    })?;
    let (rows, values_by_row): (Vec<Row>, Vec<_>) = records.into_iter().unzip();
    let mut values_by_column = Vec::from_iter(candidates.iter().map(|_| Vec::with_capacity(rows.len())));
    for chunk in values_by_row.chunks(TRANSPOSED_ROWS_PER_STEP) {
        for (index, values) in values_by_column.iter_mut().enumerate() {
            values.extend(chunk.iter().map(|row_values| row_values[index]));
        }
    }
    drop(values_by_row);
    let fraud_rows = Vec::from_iter((0..).zip(&rows).filter(|(_, row)| row.is_fraud).map(|(index, _)| index));
    let columns = (candidates.into_par_iter().zip(values_by_column).zip(level_sets))
        .map(|((candidate, values), levels)| build_column(candidate, values, levels, &fraud_rows));
    Ok(Dataset { columns: columns.collect(), rows, currency })
}
