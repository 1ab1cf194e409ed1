//! Buffers the timeline edits of one transaction, and appends them to the log or, in a bulk load, applies them.
//!
//! A time-ordered input file touches each entity repeatedly, so a bulk load is sorted by entity and spills to disk.
//! Otherwise each flush of a full buffer would rewrite the whole `timeline` table.

use std::fs::File;
use std::sync::mpsc::sync_channel;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::blocks::apply_edits;
use super::changes::{enqueue_stale_ranges, list_logged_stale_ranges, list_stale_ranges};
use super::codec::{
    CORRUPT_BLOCK_MESSAGE, RawEntry, encode_entry, encode_log_record, encode_tombstone, parse_first_entry,
    split_entries,
};
use super::log;
use super::merge::merge_entities;
use super::runs::{EntityEdits, EntitySortKey, MAX_MERGE_BATCH_BYTES, RunMerger, write_run};
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::transaction::WriteTransaction;

pub const ENTITY_QUERY_BATCH_SIZE: usize = 256;
const LOG_ROW_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = u16::MAX as usize;
/// Peak memory is twice this size, since a second `MemTable` may be spilling to disk.
const MAX_MEM_TABLE_BYTES: usize = 32 << 20;
/// The estimated size of an entity's hash map entry and sort list element.
const BYTES_PER_ENTITY: usize = 100;
const SPILL_ERROR_MESSAGE: &str =
    "cannot read or write a temporary file for the import; check that the disk is not full";

/// The entity index and the `[page, offset]` of an encoded edit. Later edits have greater locations.
type EditRef = (u32, [u16; 2]);

/// The in-memory edits. An edit that applies to several timelines is stored once.
#[derive(Default)]
struct MemTable {
    entity_indexes: HashMap<Entity, u32>,
    edit_refs: Vec<EditRef>,
    pages: Vec<Vec<u8>>,
}

impl MemTable {
    fn insert_edit(&mut self, edit: &[u8], entities: impl Iterator<Item = Entity>) {
        if self.pages.last().is_none_or(|page| page.len() + edit.len() > PAGE_BYTES) {
            self.pages.push(Vec::with_capacity(PAGE_BYTES));
        }
        let page = self.pages.len() - 1;
        let location = [page as u16, self.pages[page].len() as u16];
        self.pages[page].extend_from_slice(edit);
        for entity in entities {
            let next_index = self.entity_indexes.len() as u32;
            self.edit_refs.push((*self.entity_indexes.entry(entity).or_insert(next_index), location));
        }
    }

    fn estimate_size(&self) -> usize {
        self.entity_indexes.len() * BYTES_PER_ENTITY
            + self.edit_refs.len() * size_of::<EditRef>()
            + self.pages.len() * PAGE_BYTES
    }

    /// Encodes the edits in insertion order, as rows of the log.
    fn encode_log_rows(&self) -> Vec<Vec<u8>> {
        let mut entities = vec![""; self.entity_indexes.len()];
        self.entity_indexes.iter().for_each(|(entity, index)| entities[*index as usize] = entity.as_str());
        let mut rows: Vec<Vec<u8>> = Vec::new();
        for edit_refs in self.edit_refs.chunk_by(|a, b| a.1 == b.1) {
            let [page, offset] = edit_refs[0].1.map(usize::from);
            let edit = parse_first_entry(&self.pages[page][offset..]).map_or(&[][..], |edit| edit.encoded);
            let row = match rows.last_mut() {
                Some(row) if row.len() < LOG_ROW_BYTES => row,
                _ => rows.push_mut(Vec::new()),
            };
            encode_log_record(row, edit, edit_refs.iter().map(|(index, _)| entities[*index as usize]));
        }
        rows
    }

    fn into_sorted_edits(self) -> impl Iterator<Item = EntityEdits> + Send {
        let Self { entity_indexes, mut edit_refs, pages } = self;
        let mut entities = Vec::from_iter(
            entity_indexes.into_iter().map(|(entity, entity_index)| (EntitySortKey::from(entity), entity_index)),
        );
        entities.sort_unstable();
        let mut ranks = vec![0; entities.len()];
        entities.iter().zip(0..).for_each(|((_, entity_index), rank)| ranks[*entity_index as usize] = rank);
        edit_refs.iter_mut().for_each(|(entity_index, _)| *entity_index = ranks[*entity_index as usize]);
        edit_refs.sort_unstable_by_key(|&(rank, [page, offset])| {
            u64::from(rank) << 32 | u64::from(page) << 16 | u64::from(offset)
        });
        let mut consumed_count = 0;
        entities.into_iter().zip(0..).map(move |((EntitySortKey { entity, .. }, _), rank)| {
            let entity_refs = edit_refs[consumed_count..].iter().take_while(|edit_ref| edit_ref.0 == rank);
            let parse_edit =
                |&(_, [page, offset]): &EditRef| parse_first_entry(&pages[usize::from(page)][offset.into()..]);
            let edits: SmallVec<[&[u8]; 4]> =
                entity_refs.inspect(|_| consumed_count += 1).filter_map(parse_edit).map(|edit| edit.encoded).collect();
            (entity, edits.concat())
        })
    }
}

/// Merges the whole log in the current transaction.
pub(super) fn drain_log(tx: &WriteTransaction) -> Result<()> {
    if log::get_size_in_bytes(tx)? == 0 {
        return Ok(());
    }
    enqueue_stale_ranges(tx, &list_logged_stale_ranges(tx)?)?;
    let entities =
        Vec::from_iter(tx.load_tail()?.list_changed_entities(0).into_iter().map(|(entity, _)| entity.clone()));
    entities.chunks(ENTITY_QUERY_BATCH_SIZE).try_for_each(|chunk| merge_entities(tx, chunk))?;
    let end_position = log::get_end_position(tx)?;
    log::advance_rescore_cursor(tx, end_position)?;
    log::truncate_through(tx, end_position)
}

/// Buffers timeline edits so that each block is rewritten once.
#[derive(Default)]
pub(super) struct TimelineWriteBuffer {
    mem_table: MemTable,
    encoded: Vec<u8>,
    body_buffer: Vec<u8>,
    /// Sorted runs spilled to temporary files, oldest first.
    runs: Vec<File>,
    /// The thread that is sorting and writing the newest run.
    spill_thread: Option<JoinHandle<Result<File>>>,
}

impl TimelineWriteBuffer {
    /// Inserts `entry`, or replaces the entry with the same time and id.
    pub fn put_entry(&mut self, entry: &TimelineEntry, entities: impl Iterator<Item = Entity>) {
        self.encoded.clear();
        encode_entry(&mut self.encoded, &mut self.body_buffer, entry);
        self.mem_table.insert_edit(&self.encoded, entities);
    }

    pub fn remove_entry(&mut self, at: Time, is_label_only: bool, id: &str, entities: impl Iterator<Item = Entity>) {
        self.encoded.clear();
        encode_tombstone(&mut self.encoded, at, is_label_only, id);
        self.mem_table.insert_edit(&self.encoded, entities);
    }

    pub fn spill_if_full(&mut self, tx: &WriteTransaction) -> Result<()> {
        if self.mem_table.estimate_size() > MAX_MEM_TABLE_BYTES { self.spill(tx) } else { Ok(()) }
    }

    fn spill(&mut self, tx: &WriteTransaction) -> Result<()> {
        self.join_spill_thread()?;
        let (directory, mem_table) = (tx.driver.get_temp_directory(), std::mem::take(&mut self.mem_table));
        self.spill_thread = Some(std::thread::spawn(move || write_run(&directory, mem_table.into_sorted_edits())));
        Ok(())
    }

    fn join_spill_thread(&mut self) -> Result<()> {
        if let Some(thread) = self.spill_thread.take() {
            self.runs.push(
                thread
                    .join()
                    .map_err(|_| anyhow!("the thread that sorts timeline edits panicked"))?
                    .context(SPILL_ERROR_MESSAGE)?,
            );
        }
        Ok(())
    }

    /// Writes all edits. If `has_alerts` is false, no alert needs scoring because of them.
    pub fn flush(self, tx: &WriteTransaction, has_alerts: bool) -> Result<()> {
        if self.spill_thread.is_none() {
            if self.mem_table.edit_refs.is_empty() {
                return Ok(());
            }
            let is_small = self.mem_table.estimate_size() < log::MAX_LOG_BYTES as usize;
            if is_small && tx.has_rows("SELECT 1 FROM timeline LIMIT 1", &[])? {
                return log::append_rows(tx, &self.mem_table.encode_log_rows());
            }
        }
        // The log's edits are older, so they must not remain to override these.
        drain_log(tx)?;
        self.apply_to_blocks(tx, has_alerts)
    }

    fn apply_to_blocks(mut self, tx: &WriteTransaction, has_alerts: bool) -> Result<()> {
        let mut sorted_edits: Box<dyn Iterator<Item = Result<EntityEdits>> + Send> = match self.spill_thread {
            None => Box::new(self.mem_table.into_sorted_edits().map(Ok)),
            Some(_) => {
                self.spill(tx)?;
                self.join_spill_thread()?;
                let mut merger = RunMerger::from_runs(self.runs).context(SPILL_ERROR_MESSAGE)?;
                Box::new(std::iter::from_fn(move || merger.read_next().context(SPILL_ERROR_MESSAGE).transpose()))
            }
        };
        // Collecting edits is dominated by cache misses, so a second thread does it while this one writes.
        std::thread::scope(|scope| {
            let (batch_tx, batch_rx) = sync_channel(4);
            scope.spawn(move || {
                let collect_batch = || {
                    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
                    while let Some(edits) = (batch_bytes < MAX_MERGE_BATCH_BYTES).then(|| sorted_edits.next()).flatten()
                    {
                        batch_bytes += edits.as_ref().map_or(MAX_MERGE_BATCH_BYTES, |(_, edits)| edits.len());
                        batch.push(edits);
                    }
                    Some(batch).filter(|batch| !batch.is_empty())
                };
                std::iter::from_fn(collect_batch).try_for_each(|batch| batch_tx.send(batch)).is_ok()
            });
            // When an entity's edits are split, each part but the last ends a batch, so no batch has an entity twice.
            for batch in batch_rx {
                for chunk in batch.into_iter().collect::<Result<Vec<EntityEdits>>>()?.chunks(ENTITY_QUERY_BATCH_SIZE) {
                    let mut timelines = Vec::with_capacity(chunk.len());
                    for (entity, edits) in chunk {
                        let mut edits = split_entries(edits).context(CORRUPT_BLOCK_MESSAGE)?;
                        edits.sort_by_key(|edit| edit.key);
                        timelines.push((entity, edits));
                    }
                    apply_edits(tx, timelines.iter().map(|(entity, edits)| (*entity, &edits[..])).collect())?;
                    let get_earliest_time = |edits: &[RawEntry]| edits.first().map_or(Time::MIN, RawEntry::decode_time);
                    if has_alerts {
                        let changes = timelines.iter().map(|(entity, edits)| (*entity, get_earliest_time(edits)));
                        enqueue_stale_ranges(tx, &list_stale_ranges(tx, changes)?)?;
                    }
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::clock::Clock;
    use crate::domain::money::Amount;
    use crate::domain::records::PaymentDetails;
    use crate::domain::time::TimeDelta;
    use crate::domain::timeline::Labels;
    use crate::storage::{AccessMode, Database, Location};

    const CUSTOMERS: [&str; 3] = ["A", "B", "C"];

    #[derive(Debug)]
    struct Edit {
        payment_number: i64,
        customer: &'static str,
        is_removal: bool,
    }

    /// Most edits are to the first customer, so that they exceed `MAX_MERGE_BATCH_BYTES`.
    fn generate_edit() -> impl Strategy<Value = Edit> {
        (0..9000_i64, 0..10_usize, prop::bool::weighted(0.2)).prop_map(|(payment_number, index, is_removal)| Edit {
            payment_number,
            customer: CUSTOMERS[index.saturating_sub(7)],
            is_removal,
        })
    }

    /// Writes `runs` and spills after each run but the last. Returns the stored entries and the expected entries.
    fn write_runs(tx: &WriteTransaction, runs: &[Vec<Edit>]) -> Result<[Vec<TimelineEntry>; 2]> {
        let mut write_buffer = TimelineWriteBuffer::default();
        let mut expected = BTreeMap::new();
        let mut version = 0;
        for (run_index, run) in runs.iter().enumerate() {
            if run_index > 0 {
                write_buffer.spill(tx)?;
            }
            for &Edit { payment_number, customer, is_removal } in run {
                version += 1;
                let id = format!("T{payment_number}");
                let at = Time::EPOCH + TimeDelta::seconds(payment_number);
                let amount = Amount::from_units(version);
                let details = PaymentDetails::default();
                let entry =
                    TimelineEntry::new(id.as_str().into(), customer.into(), at, amount, &details, Labels::new());
                if is_removal {
                    write_buffer.remove_entry(at, false, &id, entry.iter_entities());
                    expected.remove(&(customer, at));
                } else {
                    write_buffer.put_entry(&entry, entry.iter_entities());
                    expected.insert((customer, at), entry);
                }
            }
        }
        write_buffer.flush(tx, false)?;
        let mut stored = Vec::new();
        for customer in CUSTOMERS {
            let entity = Entity::from_customer(&customer.into());
            stored.extend(tx.timelines().get_timeline(&entity, Time::EPOCH, Time::FAR_FUTURE, usize::MAX)?);
        }
        Ok([stored, expected.into_values().collect()])
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3,
            rng_seed: RngSeed::Fixed(8),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn spilling_preserves_timeline_contents(
            runs in prop::collection::vec(prop::collection::vec(generate_edit(), 3000..5000), 5..8),
        ) {
            let directory = tempfile::tempdir().unwrap();
            let location = Location::File(directory.path().join("desk.db"));
            let storage = Database { location, clock: Clock::System }.open(AccessMode::Create).unwrap();
            let [stored, expected] = storage.write(|tx| write_runs(tx, &runs)).unwrap();
            prop_assert!(stored == expected);
        }
    }
}
