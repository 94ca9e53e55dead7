//! A running computation's state and timers as tables.

use std::iter;

use arrow::array::RecordBatch;

use super::computation::Stage;
use crate::engine::batch::{beside, table_error};
use crate::engine::pool::{FEW_ROWS, Pool};
use crate::engine::sink::{Emit, PART_BYTES, RunPart, key_order, merge_runs};
use crate::engine::store::KeyedStore;
use crate::error::Error;
use crate::size::BATCH_BYTES;

/// A shard sorts this much of its keys at once.
const RUN_KEY_BYTES: usize = 4 << 20;

/// The pending timers of one stream, in the order in which they would fire.
pub(crate) struct TimerRows {
    pub stream: String,
    pub keys: RecordBatch,
    pub triggers: Vec<u64>,
    pub event_times: Vec<u64>,
}

impl Stage {
    /// Gives `emit` a state's rows, in key order. Only the order of the slots is ever whole in memory.
    pub(crate) fn read_state(&mut self, name: &str, pool: &Pool, emit: Emit<'_>) -> Result<(), Error> {
        let Some(state) = self.node().state_schema(name)?.0 else { return Ok(()) };
        let runs =
            self.each_store(pool, self.keys() < FEW_ROWS, move |store, _| sorted_runs(store, state))?;
        let parts = self.stores().zip(&runs).flat_map(|(store, runs)| {
            runs.iter().map(Vec::as_slice).map(move |mut run| {
                iter::from_fn(move || (!run.is_empty()).then(|| next_part(store, state, &mut run)))
            })
        });
        merge_runs(parts, BATCH_BYTES, emit)
    }

    pub(crate) fn timer_rows(&self) -> Result<Vec<TimerRows>, Error> {
        let layout = &self.node().layout;
        let of_stream = |(stream, (name, _)): (usize, &(String, bool))| {
            let mut timers = Vec::new();
            for store in self.stores() {
                for slot in store.keys().live_slots() {
                    let key = store.keys().key(slot);
                    timers
                        .extend(store.timers_of(stream, slot).map(|(trigger, timer)| (trigger, timer, key)));
                }
            }
            timers.sort_by_key(|&(trigger, timer, _)| (trigger, timer.seq));
            Ok(TimerRows {
                stream: name.clone(),
                keys: layout
                    .codec
                    .decode(timers.iter().map(|&(.., key)| key).collect())
                    .map_err(table_error)?,
                triggers: timers.iter().map(|&(trigger, ..)| trigger).collect(),
                event_times: timers.iter().map(|(_, timer, _)| timer.event_time.seconds()).collect(),
            })
        };
        layout.timers.iter().enumerate().map(of_stream).collect()
    }
}

/// The slots that have a state, in runs that are each in key order.
fn sorted_runs(store: &KeyedStore, state: usize) -> Result<Vec<Vec<u32>>, Error> {
    let (mut rest, mut runs) = (&store.slots_with(state)[..], Vec::new());
    while !rest.is_empty() {
        let run = store.keys().within(rest, RUN_KEY_BYTES);
        runs.push(key_order(&store.key_rows(run)?)?.into_iter().map(|at| run[at as usize]).collect());
        rest = &rest[run.len()..];
    }
    Ok(runs)
}

/// Takes the next few rows off a sorted run.
fn next_part(store: &KeyedStore, state: usize, run: &mut &[u32]) -> Result<RunPart<'static>, Error> {
    let mut slots = store.keys().within(run, PART_BYTES / 2);
    let (_, values) = store.values(state, &mut slots, PART_BYTES)?;
    *run = &run[slots.len()..];
    let keys = store.key_rows(slots)?;
    let rows = beside(&keys, &values);
    Ok(RunPart { keys, load: Box::new(|| rows) })
}
