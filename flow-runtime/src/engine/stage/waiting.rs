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
        let start = self.arrived.len();
        self.arrived.reserve(rows.size_hint().1.unwrap_or(0));
        self.arrived.extend(rows.map(|(row, seq)| WaitingRow {
            turn: turn(row as usize),
            seq,
            chunk: address,
            row,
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
        due.sort_by_key(|row| row.turn);
        self.len -= due.len();
        due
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

    /// Rearranges rows into long stretches of one chunk, since a call takes rows of only one. Each row joins the
    /// latest stretch of its chunk unless its key is in a later one, so every key keeps its order.
    pub(super) fn group_by_chunk(&self, node: NodeId, rows: &mut [WaitingRow]) {
        let mut of_chunk = HashMap::default();
        // Keys that share a place here are kept in order with each other too, which does no harm.
        let mut of_key = vec![1_u32; rows.len().next_power_of_two()];
        // Stretches are numbered from 1, and this has the length of each.
        let mut lengths = vec![0];
        let mut assigned = Vec::with_capacity(rows.len());
        for neighbours in rows.chunk_by(|left, right| left.chunk == right.chunk) {
            let keys = &self.chunk(neighbours[0].chunk).chunk.route(node).keys;
            let stretch: &mut u32 = of_chunk.entry(neighbours[0].chunk).or_default();
            for row in neighbours {
                let place = keys.hash(row.row as usize) as usize & (of_key.len() - 1);
                if *stretch < of_key[place] {
                    *stretch = lengths.len() as u32;
                    lengths.push(0);
                }
                of_key[place] = *stretch;
                lengths[*stretch as usize] += 1;
                assigned.push((*stretch as usize, *row));
            }
        }
        let mut next: Vec<_> =
            lengths.iter().scan(0, |end, length| Some(mem::replace(end, *end + length))).collect();
        for (stretch, row) in assigned {
            rows[next[stretch]] = row;
            next[stretch] += 1;
        }
    }
}
