//! Erases a customer's rows from rejects files.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::inference::fields::Field;
use super::loader::rejects::REJECTS_HEADINGS;
use super::mapping::Mapping;
use crate::domain::identifier_matcher::IdentifierMatcher;
use crate::domain::ids::CustomerId;

pub fn list_rejects_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", directory.display()))?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.to_string_lossy().ends_with(".rejected.csv"));
    Ok(paths)
}

/// The rows of one rejects file that are about a customer.
pub struct RejectedRows {
    path: PathBuf,
    byte_ranges: Vec<Range<u64>>,
}

impl RejectedRows {
    /// Finds the rows that have the id of `customer`, or a text that `matcher` matches, and none of `held_ids`.
    pub fn find(
        path: PathBuf,
        customer: &CustomerId,
        matcher: &IdentifierMatcher,
        held_ids: &[CustomerId],
    ) -> Result<Self> {
        let read_ranges = || {
            let mut reader = csv::ReaderBuilder::new().flexible(true).from_path(&path)?;
            let (headings, mut row, mut byte_ranges) =
                (reader.headers()?.clone(), csv::StringRecord::new(), Vec::new());
            while reader.read_record(&mut row)? {
                let mapping: Mapping = row
                    .get(REJECTS_HEADINGS.len() - 1)
                    .and_then(|json| serde_json::from_str(json).ok())
                    .unwrap_or_default();
                // In a row whose cells are shifted or whose mapping is unknown, any cell may be the id.
                let id_headings = mapping
                    .columns
                    .get(&Field::CustomerId)
                    .map(|columns| columns.names())
                    .filter(|_| row.len() == headings.len());
                let id_index = id_headings
                    .and_then(|names| headings.iter().position(|heading| names.iter().any(|name| name == heading)));
                let has_id = |id: &CustomerId| {
                    let mut cells = row.iter().enumerate().skip(REJECTS_HEADINGS.len());
                    cells.any(|(index, cell)| {
                        cell.trim() == id.as_str() && id_index.is_none_or(|id_index| id_index == index)
                    })
                };
                let is_mention = || row.iter().any(|cell| matcher.is_match(&cell.replace("\\n", " ")));
                if has_id(customer) || is_mention() && !held_ids.iter().any(has_id) {
                    byte_ranges.push(row.position().map_or(0, csv::Position::byte)..reader.position().byte());
                }
            }
            anyhow::Ok(byte_ranges)
        };
        Ok(Self { byte_ranges: read_ranges().with_context(|| format!("cannot read {}", path.display()))?, path })
    }

    pub fn count_rows(&self) -> usize {
        self.byte_ranges.len()
    }

    /// Overwrites the rows with empty lines. The file keeps its length, since an import may be appending to it.
    pub fn erase(&self) -> Result<()> {
        let erase_range = |range: &Range<u64>| {
            let file = OpenOptions::new().write(true).open(&self.path)?;
            file.write_all_at(&vec![b'\n'; (range.end - range.start) as usize], range.start)?;
            file.sync_data()
        };
        self.byte_ranges
            .iter()
            .try_for_each(erase_range)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
