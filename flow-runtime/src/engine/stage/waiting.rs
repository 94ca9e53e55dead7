//! The rows of one shard that wait for the watermark in an ordered computation.
//!
//! A row stays in the chunk that brought it. The rows of each step make one run of positions, sorted by second.
//! Releasing takes the front off the runs that have one to give, so the cost follows the rows released and not those that wait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{mem, vec};

use foldhash::HashMap;

use crate::engine::exchange::Chunk;
use crate::engine::ids::{NodeId, StreamId};
use crate::error::Error;
use crate::operator::{StreamHandler, Turn};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaitingRow {
    pub turn: Turn,
    pub seq: u64,
    /// The address of its chunk, which no other has while that is held.
    pub chunk: usize,
    pub row: u32,
    /// Some bits of its key's hash, kept here since the chunk has left the cache when the row is due.
    key: u32,
}

pub(super) struct HeldChunk {
    pub stream: StreamId,
    pub chunk: Arc<Chunk>,
    /// The latest second of its rows that have waited here.
    latest: u64,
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
    chunks: HashMap<usize, HeldChunk>,
    /// Each run is found by its first row.
    runs: BTreeMap<WaitingRow, vec::IntoIter<WaitingRow>>,
    /// The rows that are in no run yet.
    arrived: Vec<WaitingRow>,
    len: usize,
}

impl WaitingRows {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds rows of a chunk, each with its number. They cannot be taken before [`end_run`](Self::end_run).
    pub(super) fn add(
        &mut self,
        (node, handler): (NodeId, &StreamHandler),
        stream: StreamId,
        chunk: &Arc<Chunk>,
        rows: impl Iterator<Item = (u32, u64)>,
    ) -> Result<(), Error> {
        let order = handler.route.order.as_ref().expect("every input of an ordered computation has an order");
        let (turn, address) =
            (order.turns(&chunk.route(node).rows, &chunk.event_times)?, Arc::as_ptr(chunk).addr());
        let (start, keys) = (self.arrived.len(), &chunk.route(node).keys);
        self.arrived.reserve(rows.size_hint().1.unwrap_or(0));
        self.arrived.extend(rows.map(|(row, seq)| WaitingRow {
            turn: turn(row as usize),
            seq,
            chunk: address,
            row,
            key: keys.hash(row as usize) as u32,
        }));
        if let Some(latest) = self.arrived[start..].iter().map(|row| row.turn.second()).max() {
            let held = self.chunks.entry(address).or_insert_with(|| HeldChunk {
                stream,
                chunk: chunk.clone(),
                latest,
            });
            held.latest = held.latest.max(latest);
        }
        Ok(())
    }

    pub(super) fn end_run(&mut self) {
        let mut run = mem::take(&mut self.arrived);
        // Rows come in the order of their numbers, unless a checkpoint brings them back.
        run.sort_unstable_by_key(|row| row.seq);
        run.sort_by_key(|row| row.turn.second());
        self.len += run.len();
        self.keep(run.into_iter());
    }

    fn keep(&mut self, run: vec::IntoIter<WaitingRow>) {
        if let Some(&first) = run.as_slice().first() {
            self.runs.insert(first, run);
        }
    }

    /// Takes the rows that the watermark has passed, in order. Their chunks stay until [`free`](Self::free).
    pub(super) fn take_before(&mut self, watermark: u64) -> Vec<WaitingRow> {
        let (mut runs, mut due) = (Vec::new(), Vec::new());
        while let Some(first) = self.runs.first_entry().filter(|it| it.key().turn.second() < watermark) {
            runs.push(first.remove_entry());
        }
        // Rows with equal turns are gathered in the order of their arrival, which a stable sort keeps.
        runs.sort_unstable_by_key(|(first, _)| first.seq);
        for (_, mut run) in runs {
            let count = run.as_slice().partition_point(|row| row.turn.second() < watermark);
            due.extend_from_slice(&run.as_slice()[..count]);
            run.nth(count - 1);
            self.keep(run);
        }
        self.len -= due.len();
        sorted_by_turn(due)
    }

    pub(super) fn chunk(&self, address: usize) -> &HeldChunk {
        &self.chunks[&address]
    }

    /// Lets go of the chunks whose rows have all been taken.
    pub(super) fn free(&mut self, watermark: u64) {
        self.chunks.retain(|_, held| held.latest >= watermark);
    }

    /// The rows whose numbers are at least `first_seq`, which is a number that a step started at.
    pub(crate) fn parts(&self, first_seq: u64) -> Vec<WaitingPart> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (_, run) in self.runs.iter().filter(|(first, _)| first.seq >= first_seq) {
            run.as_slice().iter().for_each(|it| rows.entry(it.chunk).or_default().push((it.row, it.seq)));
        }
        let part = |(address, mut rows): (usize, Vec<_>)| {
            rows.sort_unstable();
            let HeldChunk { stream, chunk, .. } = self.chunk(address);
            WaitingPart { stream: *stream, chunk: chunk.clone(), rows }
        };
        rows.into_iter().map(part).collect()
    }
}

/// A stable sort. Where a row's turn and position fit in one number, those are sorted, and each row moves only once.
fn sorted_by_turn(mut rows: Vec<WaitingRow>) -> Vec<WaitingRow> {
    let Some(first) = rows.iter().map(|row| row.turn.second()).min() else { return rows };
    let position_bits = rows.len().ilog2() + 1;
    let turn = |row: &WaitingRow| (row.turn.second() - first) << 32 | u64::from(row.turn.within_second());
    if rows.iter().any(|row| turn(row).leading_zeros() < position_bits) {
        rows.sort_by_key(|row| row.turn);
        return rows;
    }
    let mut packed: Vec<_> = rows.iter().zip(0..).map(|(row, at)| turn(row) << position_bits | at).collect();
    // The stable sort is the one that merges stretches which are in order already.
    packed.sort();
    packed.iter().map(|packed| rows[(packed & ((1 << position_bits) - 1)) as usize]).collect()
}

/// Rearranges rows into long stretches of one chunk, since a call takes rows of only one.
///
/// The chunks take turns, in passes. A row goes to its chunk's first turn that is not before the last row of its key,
/// so every key keeps its order.
pub(super) fn group_by_chunk(rows: &mut [WaitingRow]) {
    let mut ranks = HashMap::default();
    // A turn is a pass and a chunk's rank. Keys that share a place are kept in order with each other, which does no harm.
    let mut last_of_key = vec![(0_u16, 0_u16); 2 * rows.len().next_power_of_two()];
    let mut turns = Vec::with_capacity(rows.len());
    for neighbours in rows.chunk_by(|left, right| left.chunk == right.chunk) {
        let next = ranks.len() as u16;
        let rank = *ranks.entry(neighbours[0].chunk).or_insert(next);
        for row in neighbours {
            let place = row.key as usize & (last_of_key.len() - 1);
            let (pass, last_rank) = last_of_key[place];
            last_of_key[place] = (pass + u16::from(rank < last_rank), rank);
            turns.push(last_of_key[place]);
        }
    }
    let passes = turns.iter().map(|&(pass, _)| usize::from(pass) + 1).max().unwrap_or(0);
    // With more turns than rows, the stretches would be short whatever is done.
    if passes * ranks.len() > 4 * rows.len() {
        return;
    }
    let number = |&(pass, rank): &(u16, u16)| usize::from(pass) * ranks.len() + usize::from(rank);
    let mut starts = vec![0; passes * ranks.len()];
    turns.iter().for_each(|turn| starts[number(turn)] += 1);
    starts.iter_mut().fold(0, |end, count| end + mem::replace(count, end));
    let in_time_order = rows.to_vec();
    for (row, turn) in in_time_order.into_iter().zip(&turns) {
        let start = &mut starts[number(turn)];
        rows[*start] = row;
        *start += 1;
    }
}
