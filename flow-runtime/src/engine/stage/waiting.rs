//! The rows of one shard that wait for the watermark in an ordered computation.
//!
//! A row stays in the chunk that brought it, and is listed under its second. Releasing takes whole seconds, so its cost
//! follows the rows released and not those that wait.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::Buffer;
use foldhash::HashMap;

use crate::engine::exchange::Chunk;
use crate::engine::ids::{NodeId, StreamId};
use crate::error::Error;
use crate::operator::StreamHandler;
use crate::prefetch::prefetch;

/// Rows that come with at least so many to a second are listed without a search for each.
const DENSE: u64 = 4;

#[derive(Clone, Copy)]
pub(super) struct WaitingRow {
    pub seq: u64,
    /// Its turn within its second.
    pub turn: u32,
    /// The number under which its chunk is held.
    pub chunk: u32,
    pub row: u32,
    /// Some bits of its key's hash, kept here since the chunk has left the cache when the row is due.
    pub key: u32,
}

pub(super) struct HeldChunk {
    pub stream: StreamId,
    pub chunk: Arc<Chunk>,
    /// The event times and the columns of numbers, each with the width of a value.
    numbers: Vec<(Buffer, usize)>,
    /// The latest second of its rows that have waited here.
    latest: u64,
}

impl HeldChunk {
    fn new(stream: StreamId, chunk: &Arc<Chunk>) -> Self {
        let columns = chunk.batch.columns().iter().filter_map(|column| {
            let (width, data) = (column.data_type().primitive_width()?, column.to_data());
            Some((data.buffers()[0].slice(data.offset() * width), width))
        });
        let numbers = columns.chain([(chunk.event_times.inner().clone(), size_of::<u64>())]).collect();
        Self { stream, chunk: chunk.clone(), numbers, latest: 0 }
    }

    /// Loads rows into the cache all at once, where a handler would wait for each in turn.
    pub(super) fn prefetch(&self, rows: &[u32]) {
        for (bytes, width) in &self.numbers {
            let bytes = bytes.as_slice();
            rows.iter().for_each(|&row| prefetch(&bytes[row as usize * width]));
        }
    }
}

/// Waiting rows of one chunk, as a checkpoint writes and reads them.
pub(crate) struct WaitingPart {
    pub stream: StreamId,
    pub chunk: Arc<Chunk>,
    /// Each row of the chunk that waits, ascending, with its number among the computation's messages.
    pub rows: Vec<(u32, u64)>,
}

#[derive(Default)]
pub(crate) struct WaitingRows {
    chunks: Vec<Option<HeldChunk>>,
    /// The number of each held chunk, by its address.
    numbers: HashMap<usize, u32>,
    free_numbers: Vec<u32>,
    /// The rows of each second, in the order of their arrival.
    seconds: BTreeMap<u64, Vec<WaitingRow>>,
    len: usize,
}

impl WaitingRows {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds rows of a chunk. `seq` gives the number of a row.
    pub(super) fn add(
        &mut self,
        (node, handler): (NodeId, &StreamHandler),
        (stream, chunk): (StreamId, &Arc<Chunk>),
        rows: &[u32],
        seq: impl Fn(u32) -> u64,
    ) -> Result<(), Error> {
        let order = handler.route.order.as_ref().expect("every input of an ordered computation has an order");
        let (route, seconds) = (chunk.route(node), &chunk.event_times[..]);
        let (turn, second_of) = (order.turns(&route.rows, seconds)?, |&row: &u32| seconds[row as usize]);
        let Some((first, last)) = rows.iter().map(second_of).min().zip(rows.iter().map(second_of).max())
        else {
            return Ok(());
        };
        let number = self.hold(stream, chunk, last);
        let new = |&row: &u32| WaitingRow {
            seq: seq(row),
            turn: turn(row as usize).within_second(),
            chunk: number,
            row,
            key: route.keys.hash(row as usize) as u32,
        };
        let waiting: Vec<_> = rows.iter().map(new).collect();
        self.len += rows.len();
        if (last - first + 1) * DENSE > rows.len() as u64 {
            // A row may well be alone in its second, and a vector would start with room for four.
            let new_list = || Vec::with_capacity(1);
            waiting
                .into_iter()
                .for_each(|it| self.seconds.entry(second_of(&it.row)).or_insert_with(new_list).push(it));
        } else if first == last {
            self.seconds.entry(first).or_default().extend(waiting);
        } else {
            let take = |second| self.seconds.get_mut(&second).map(mem::take).unwrap_or_default();
            let mut lists: Vec<_> = (first..=last).map(take).collect();
            waiting.into_iter().for_each(|it| lists[(second_of(&it.row) - first) as usize].push(it));
            self.seconds.extend((first..).zip(lists).filter(|(_, list)| !list.is_empty()));
        }
        Ok(())
    }

    /// Keeps a chunk until the watermark has passed `second`, and returns its number.
    fn hold(&mut self, stream: StreamId, chunk: &Arc<Chunk>, second: u64) -> u32 {
        let number = *self.numbers.entry(Arc::as_ptr(chunk).addr()).or_insert_with(|| {
            self.free_numbers.pop().unwrap_or_else(|| {
                self.chunks.push(None);
                self.chunks.len() as u32 - 1
            })
        });
        let held = self.chunks[number as usize].get_or_insert_with(|| HeldChunk::new(stream, chunk));
        held.latest = held.latest.max(second);
        number
    }

    /// A checkpoint brings rows back chunk by chunk, and not as they arrived.
    pub(super) fn sort_by_arrival(&mut self) {
        self.seconds.values_mut().for_each(|rows| rows.sort_unstable_by_key(|row| row.seq));
    }

    /// Takes the first second, if the watermark has passed it. The chunks of its rows stay until [`free`](Self::free).
    pub(super) fn take_second(&mut self, watermark: u64) -> Option<(u64, Vec<WaitingRow>)> {
        let (second, rows) = self.seconds.first_entry().filter(|it| *it.key() < watermark)?.remove_entry();
        self.len -= rows.len();
        Some((second, rows))
    }

    pub(super) fn chunk(&self, number: u32) -> &HeldChunk {
        self.chunks[number as usize].as_ref().expect("a chunk is held while a row of it waits")
    }

    /// Lets go of the chunks whose rows have all been taken.
    pub(super) fn free(&mut self, watermark: u64) {
        self.numbers.retain(|_, &mut number| {
            let is_done = self.chunks[number as usize].take_if(|held| held.latest < watermark).is_some();
            self.free_numbers.extend(is_done.then_some(number));
            !is_done
        });
    }

    /// The rows whose numbers are at least `first_seq`.
    pub(crate) fn parts(&self, first_seq: u64) -> Vec<WaitingPart> {
        let mut of_chunks = vec![Vec::new(); self.chunks.len()];
        for rows in self.seconds.values() {
            let new = &rows[rows.partition_point(|row| row.seq < first_seq)..];
            new.iter().for_each(|it| of_chunks[it.chunk as usize].push((it.row, it.seq)));
        }
        let part = |(number, mut rows): (u32, Vec<_>)| {
            rows.sort_unstable();
            let HeldChunk { stream, chunk, .. } = self.chunk(number);
            WaitingPart { stream: *stream, chunk: chunk.clone(), rows }
        };
        (0..).zip(of_chunks).filter(|(_, rows)| !rows.is_empty()).map(part).collect()
    }
}
