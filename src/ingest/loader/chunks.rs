//! Groups parsed records into sorted chunks, which the parser thread sends to the writer.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Result, anyhow};

use super::rejects::Rejection;
use crate::ingest::record::ParsedRecord;

const MAX_CHUNK_ROWS: usize = 20_000;
/// The number of rows of a live feed that are parsed ahead of the writer.
const MAX_LIVE_ROWS: usize = 4096;
const MAX_CHUNK_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Chunk {
    pub records: Vec<ParsedRecord>,
    pub rejections: Vec<Rejection>,
    pub byte_count: usize,
    /// If set, the open transaction is rolled back.
    pub failure: Option<anyhow::Error>,
}

impl Chunk {
    /// Extends a small chunk with those that are already in the channel, since a live feed sends one row per chunk.
    pub fn append_waiting_chunks(&mut self, receiver: &Receiver<Chunk>) {
        let initial_count = self.records.len();
        while self.records.len() + self.rejections.len() < MAX_LIVE_ROWS
            && self.byte_count < MAX_CHUNK_BYTES
            && let Ok(next) = receiver.try_recv()
        {
            self.records.extend(next.records);
            self.rejections.extend(next.rejections);
            self.byte_count += next.byte_count;
            self.failure = next.failure;
        }
        if self.records.len() > initial_count {
            ParsedRecord::sort_by_key(&mut self.records);
        }
    }
}

pub struct ChunkSender {
    sender: SyncSender<Chunk>,
    chunk: Chunk,
    max_rows: usize,
}

impl ChunkSender {
    /// If `is_live`, each row is sent as soon as it is parsed.
    pub fn create_channel(is_live: bool) -> (Self, Receiver<Chunk>) {
        let (channel_capacity, max_rows) = if is_live { (MAX_LIVE_ROWS, 1) } else { (1, MAX_CHUNK_ROWS) };
        let (sender, receiver) = sync_channel(channel_capacity);
        (Self { sender, chunk: Chunk::default(), max_rows }, receiver)
    }

    pub fn push(&mut self, result: Result<ParsedRecord, Rejection>, byte_count: usize) -> Result<()> {
        match result {
            Ok(parsed) => self.chunk.records.push(parsed),
            Err(rejection) => self.chunk.rejections.push(rejection),
        }
        self.chunk.byte_count += byte_count;
        let is_full = self.chunk.records.len() + self.chunk.rejections.len() >= self.max_rows
            || self.chunk.byte_count >= MAX_CHUNK_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    pub fn abort(mut self, failure: anyhow::Error) -> Result<()> {
        self.chunk = Chunk { failure: Some(failure), ..Chunk::default() };
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        let next_chunk = Chunk { records: Vec::with_capacity(self.chunk.records.len()), ..Chunk::default() };
        let mut chunk = std::mem::replace(&mut self.chunk, next_chunk);
        ParsedRecord::sort_by_key(&mut chunk.records);
        self.sender.send(chunk).map_err(|_| anyhow!("the import was stopped"))
    }
}
