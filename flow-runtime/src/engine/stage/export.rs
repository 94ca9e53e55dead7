//! A state's rows in key order, with the work spread over the workers.
//!
//! Each shard sorts its slots into runs. Then, over and over, the shards load the next rows of each run, those rows are
//! cut into ranges of keys, and the ranges are merged side by side. Only the order of the slots is ever whole in memory.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::row::Rows;

use super::computation::Stage;
use crate::engine::batch::beside;
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::sink::{Emit, PART_BYTES, RunPart, comparable, key_order, merge_runs};
use crate::engine::store::KeyedStore;
use crate::error::Error;
use crate::size::{BATCH_BYTES, batch_bytes};
use crate::system::lock;

/// A shard sorts this much of its keys at once. Tests have few keys, and must meet many runs.
const RUN_KEY_BYTES: usize = if cfg!(test) { 64 << 10 } else { 4 << 20 };

/// Slots in key order.
#[derive(Default)]
struct SlotRun {
    /// Those that are not loaded yet.
    slots: VecDeque<u32>,
    loaded: VecDeque<LoadedPart>,
}

struct LoadedPart {
    keys: RecordBatch,
    comparable: Rows,
    rows: RecordBatch,
    average_bytes: usize,
    /// The rows that no range has taken. There is at least one.
    left: Range<usize>,
}

/// The keys and the whole rows that one run has in a range.
type RunSlices = Vec<(RecordBatch, RecordBatch)>;

impl Stage {
    /// Gives `emit` a state's rows, in key order.
    pub(crate) fn read_state(&mut self, name: &str, pool: &Pool, emit: Emit<'_>) -> Result<(), Error> {
        let Some(state) = self.node().state_schema(name)?.0 else { return Ok(()) };
        let inline = self.keys() < FEW_ROWS;
        let runs = self.each_store(pool, inline, move |store, _| sorted_runs(store, state))?;
        let by_shard: Arc<[_]> = runs.into_iter().map(Mutex::new).collect();
        loop {
            let shared = by_shard.clone();
            self.each_store(pool, inline, move |store, shard| {
                lock(&shared[shard]).iter_mut().try_for_each(|run| run.load(store, state))
            })?;
            let mut locked: Vec<_> = by_shard.iter().map(lock).collect();
            let mut runs: Vec<_> = locked.iter_mut().flat_map(|runs| runs.iter_mut()).collect();
            let ends = range_ends(&runs, if inline { 1 } else { pool.workers() });
            let Some(last) = ends.last() else { return Ok(()) };
            // Where keys came in order, most runs have nothing in any of the ranges.
            runs.retain(|run| run.first_key().is_some_and(|first| first <= last.as_slice()));
            let range = |end: Vec<u8>| runs.iter_mut().map(|run| run.take_through(&end)).collect();
            let merged = pool.map(ends.into_iter().map(range).collect(), inline, merge_range)?;
            merged.into_iter().flatten().try_for_each(&mut *emit)?;
        }
    }
}

/// The slots that have a state, in runs that are each in key order.
fn sorted_runs(store: &KeyedStore, state: usize) -> Result<Vec<SlotRun>, Error> {
    let (mut rest, mut runs) = (&store.slots_with(state)[..], Vec::new());
    while !rest.is_empty() {
        let run = store.keys().within(rest, RUN_KEY_BYTES);
        let slots = key_order(&store.key_rows(run)?)?.into_iter().map(|at| run[at as usize]).collect();
        runs.push(SlotRun { slots, ..SlotRun::default() });
        rest = &rest[run.len()..];
    }
    Ok(runs)
}

/// The last key of each of at most `count` ranges. Every row is at hand only up to the least key at which a run's
/// loading has stopped short, so the ranges end there.
fn range_ends(runs: &[&mut SlotRun], count: usize) -> Vec<Vec<u8>> {
    let unfinished = runs.iter().filter(|run| !run.slots.is_empty()).min_by_key(|run| run.last_key());
    let Some(limit) = unfinished.or_else(|| runs.iter().max_by_key(|run| run.last_key())) else {
        return Vec::new();
    };
    let keys = limit.loaded.iter().flat_map(|part| part.left.clone().map(|row| part.key(row)));
    let step = limit.loaded.iter().map(|part| part.left.len()).sum::<usize>().div_ceil(count).max(1);
    let mut ends: Vec<_> = keys.rev().step_by(step).map(<[u8]>::to_vec).collect();
    ends.reverse();
    ends
}

fn merge_range(runs: Vec<RunSlices>) -> Result<Vec<RecordBatch>, Error> {
    let part = |(keys, rows)| Ok(RunPart { keys, load: Box::new(|| Ok(rows)) });
    let mut batches = Vec::new();
    merge_runs(runs.into_iter().map(|slices| slices.into_iter().map(part)), BATCH_BYTES, &mut |batch| {
        batches.push(batch);
        Ok(())
    })?;
    Ok(batches)
}

impl SlotRun {
    /// Has at least a part's worth of rows at hand, so that no run holds the others up with a few that are left.
    fn load(&mut self, store: &KeyedStore, state: usize) -> Result<(), Error> {
        let mut bytes: usize = self.loaded.iter().map(LoadedPart::bytes_left).sum();
        while bytes < PART_BYTES && !self.slots.is_empty() {
            let mut slots = store.keys().within(self.slots.make_contiguous(), PART_BYTES / 2);
            let (_, values) = store.values(state, &mut slots, PART_BYTES)?;
            let (keys, left) = (store.key_rows(slots)?, 0..slots.len());
            self.slots.drain(left.clone());
            let rows = beside(&keys, &values)?;
            let average_bytes = batch_bytes(&rows) / left.len() + 1;
            let part = LoadedPart { comparable: comparable(&keys)?, keys, rows, average_bytes, left };
            bytes += part.bytes_left();
            self.loaded.push_back(part);
        }
        Ok(())
    }

    fn first_key(&self) -> Option<&[u8]> {
        self.loaded.front().map(|part| part.key(part.left.start))
    }

    fn last_key(&self) -> Option<&[u8]> {
        self.loaded.back().map(|part| part.key(part.left.end - 1))
    }

    fn take_through(&mut self, end: &[u8]) -> RunSlices {
        let take = || {
            let part = self.loaded.front_mut()?;
            let taken = part.left.start..part.first_after(end);
            let slice = |batch: &RecordBatch| batch.slice(taken.start, taken.len());
            let slices = (!taken.is_empty()).then(|| (slice(&part.keys), slice(&part.rows)))?;
            part.left.start = taken.end;
            self.loaded.pop_front_if(|part| part.left.is_empty());
            Some(slices)
        };
        iter::from_fn(take).collect()
    }
}

impl LoadedPart {
    fn key(&self, row: usize) -> &[u8] {
        self.comparable.row(row).data()
    }

    fn bytes_left(&self) -> usize {
        self.average_bytes * self.left.len()
    }

    /// The first row that is left and has a greater key, or else the end.
    fn first_after(&self, key: &[u8]) -> usize {
        let Range { mut start, mut end } = self.left;
        while start < end {
            let middle = start.midpoint(end);
            if self.key(middle) <= key { start = middle + 1 } else { end = middle }
        }
        start
    }
}
