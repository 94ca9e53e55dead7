//! The keys that one shard owns, with their state, their timers, and what has changed since the last checkpoint.
//!
//! Every change goes through [`KeyedStore`], which keeps these rules:
//!
//! - Each state, and the record of changes, has a place for every slot that the key table has given out.
//! - A key whose state or timers change is written by the next checkpoint, and so is the removal of a stored key.
//! - A key is removed only when it has neither state nor timers, so its slot is clean for the next key.
//! - A lookup table that mirrors a state is up to date whenever no handler is running.

use std::cell::RefMut;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use flow_core::row::RowError;
use flow_core::state::EXPIRY;

use super::block::{Block, Mark, StateBlock, TimerBlock};
use super::dirty::DirtyTracker;
use super::key_codec::{KeyCodec, KeyList, Keys, trimmed};
use super::key_table::KeyTable;
use super::large::{NamedStates, warn_of_large_value};
use super::lookup::LookupTable;
use super::row_keys::RowKeys;
use super::timers::{QueuedTimer, TimerQueue};
use crate::engine::batch::beside;
use crate::engine::time::{EventTime, Watermark};
use crate::error::Error;
use crate::operator::{StateColumn, StateColumns};
use crate::size::BATCH_BYTES;

/// A block ends once its keys take this much, or the values of one state take [`BATCH_BYTES`].
const BLOCK_KEY_BYTES: usize = BATCH_BYTES / 4;

/// What all stores of one computation have in common. States and timer streams are known by their positions here.
pub(crate) struct StoreLayout {
    pub computation: String,
    pub codec: KeyCodec,
    pub states: Vec<String>,
    /// The name of each timer stream, and whether a key's equal timers are merged into one.
    pub timers: Vec<(String, bool)>,
    /// The states that other computations look rows up in, each with its table.
    pub mirrors: Vec<(usize, Arc<LookupTable>)>,
}

pub(crate) struct KeyedStore {
    layout: Arc<StoreLayout>,
    keys: KeyTable,
    states: StateColumns,
    timers: Vec<TimerQueue>,
    /// A run without checkpoints tracks no changes.
    dirty: Option<DirtyTracker>,
    scratch: Vec<u32>,
}

/// Keys.
impl KeyedStore {
    pub(crate) fn new(layout: Arc<StoreLayout>, states: StateColumns, durable: bool) -> Self {
        let timers =
            layout.timers.iter().enumerate().map(|(cell, &(_, merges))| TimerQueue::new(merges, cell));
        Self {
            keys: KeyTable::new(&layout.codec, layout.timers.len()),
            timers: timers.collect(),
            dirty: durable.then(DirtyTracker::default),
            scratch: Vec::new(),
            states,
            layout,
        }
    }

    pub(crate) fn keys(&self) -> &KeyTable {
        &self.keys
    }

    /// Replaces `slots` with the slot of each picked key, adding the keys that are new. Those stay until
    /// [`remove_empty`](Self::remove_empty) is given their slots.
    pub(crate) fn resolve(&mut self, keys: &impl KeyList, picks: &[u32], slots: &mut Vec<u32>) {
        let before = self.keys.slots();
        self.keys.resolve(keys, picks, slots);
        let count = self.keys.slots();
        if count > before {
            self.states.iter_mut().for_each(|state| state.get_mut().slots().grow(count));
            self.dirty.iter_mut().for_each(|dirty| dirty.grow(count));
        }
    }

    /// As [`resolve`](Self::resolve), for the keys of a chunk.
    pub(crate) fn resolve_rows(&mut self, keys: &RowKeys, picks: &[u32], slots: &mut Vec<u32>) {
        match keys {
            RowKeys::Same(_) => {
                self.resolve(&Keys::collect([&[][..]]), &[0], slots);
                slots.resize(picks.len(), slots[0]);
            }
            RowKeys::Words(keys) => self.resolve(keys, picks, slots),
            RowKeys::Encoded(keys) => self.resolve(keys, picks, slots),
        }
    }

    /// Removes the keys among these that have neither state nor timers.
    pub(crate) fn remove_empty(&mut self, slots: &[u32]) {
        slots.clone_into(&mut self.scratch);
        // State goes first: a handler has just had it in the cache, and most keys have some.
        self.states.iter_mut().for_each(|state| state.get_mut().slots().retain(&mut self.scratch, false));
        self.timers.iter().for_each(|queue| self.scratch.retain(|&slot| !queue.has_timers(&self.keys, slot)));
        match &mut self.dirty {
            Some(dirty) => dirty.remove(&mut self.keys, &self.scratch),
            None => self.keys.remove(&self.scratch, |_, _| {}),
        }
    }

    /// The columns of these slots' keys.
    pub(crate) fn key_rows(&self, slots: &[u32]) -> Result<RecordBatch, Error> {
        let StoreLayout { computation, codec, .. } = &*self.layout;
        let rows = codec.decode(self.keys.keys(slots));
        rows.map_err(|error| Error::Failed(format!("cannot read a key of `{computation}`: {error}")))
    }
}

/// State.
impl KeyedStore {
    /// Lets a handler read and change the states, and takes note of what it changed.
    #[inline]
    pub(crate) fn lend_states(
        &mut self,
        handle: impl FnOnce(&mut StateColumns) -> Result<(), Error>,
    ) -> Result<(), Error> {
        handle(&mut self.states)?;
        for (state, table) in &self.layout.mirrors {
            let mut slots = self.state(*state).slots().changed().clone();
            slots.sort_unstable();
            slots.dedup();
            self.mirror(*state, table, &slots)?;
        }
        for state in &mut self.states {
            let changed = state.get_mut().slots().changed();
            self.dirty.iter_mut().for_each(|dirty| changed.iter().for_each(|&slot| dirty.mark(slot)));
            changed.clear();
        }
        Ok(())
    }

    /// Gives each slot its row of `rows` as the value of a state. It is for a store that no run is using.
    pub(crate) fn set_values(
        &mut self,
        state: usize,
        slots: &[u32],
        rows: &RecordBatch,
    ) -> Result<(), RowError> {
        self.dirty.iter_mut().for_each(|dirty| slots.iter().for_each(|&slot| dirty.mark(slot)));
        self.state(state).import(rows, &slots.iter().copied().zip(0..).collect::<Vec<_>>())
    }

    /// How many windows are open, or panes of sliding ones.
    pub(crate) fn open_windows(&self) -> usize {
        self.states.iter().filter_map(|state| Some(state.borrow().windows()?.count())).sum()
    }

    /// How many entries the collections have.
    pub(crate) fn entries(&self) -> usize {
        self.states.iter().filter_map(|state| state.borrow().entries()).sum()
    }

    /// How many values and entries have expired in this run.
    pub(crate) fn expired(&self) -> u64 {
        self.states
            .iter()
            .filter_map(|state| Some(state.borrow_mut().slots().expiry().as_ref()?.expired))
            .sum()
    }

    /// The slots that have a value of this state, ascending.
    pub(crate) fn slots_with(&self, state: usize) -> Vec<u32> {
        let mut slots = self.keys.live_slots();
        self.state(state).slots().retain(&mut slots, true);
        slots
    }

    /// The values that the slots have of this state, and the position of each among `slots`. If the values reach
    /// `bytes`, `slots` is cut short there.
    pub(crate) fn values(
        &self,
        state: usize,
        slots: &mut &[u32],
        bytes: usize,
    ) -> Result<(Vec<u32>, RecordBatch), Error> {
        self.state(state).export_within(slots, bytes).map_err(|error| {
            let (name, computation) = (&self.layout.states[state], &self.layout.computation);
            Error::Failed(format!(
                "cannot store the state `{name}` of `{computation}`: {}",
                error.without_row()
            ))
        })
    }

    fn state(&self, state: usize) -> RefMut<'_, Box<dyn StateColumn>> {
        self.states[state].borrow_mut()
    }

    fn mirror(&self, state: usize, table: &LookupTable, mut rest: &[u32]) -> Result<(), Error> {
        while !rest.is_empty() {
            let mut slots = self.keys.within(rest, BLOCK_KEY_BYTES);
            let (present, values) = self.values(state, &mut slots, BATCH_BYTES)?;
            let keys = self.key_rows(&present.iter().map(|&at| slots[at as usize]).collect::<Vec<_>>())?;
            table.mirror(&Keys::collect(self.keys.keys(slots)), &present, &beside(&keys, &values)?)?;
            rest = &rest[slots.len()..];
        }
        Ok(())
    }
}

/// Timers.
impl KeyedStore {
    /// Loads into the cache what adding timers to these slots takes, unless finding their keys has done so.
    pub(crate) fn prefetch_timers(&mut self, slots: impl Iterator<Item = u32>) {
        if self.keys.leaves_cells_uncached() {
            self.scratch.clear();
            self.scratch.extend(slots);
            self.keys.prefetch(&self.scratch);
        }
    }

    /// A timer that is `deferred` does not fire before [`release_deferred_timers`](Self::release_deferred_timers).
    #[inline(always)]
    pub(crate) fn add_timer(
        &mut self,
        stream: usize,
        slot: u32,
        trigger: u64,
        timer: QueuedTimer,
        deferred: bool,
    ) {
        if self.timers[stream].add(&mut self.keys, slot, trigger, timer, deferred)
            && let Some(dirty) = &mut self.dirty
        {
            dirty.mark(slot);
        }
    }

    /// Gives every key that has something to expire a timer that is due at once, and that sets the right one. It is for
    /// states that were imported, or stored under another `ttl`.
    pub(crate) fn restart_expiry(&mut self) {
        let Some(stream) = self.layout.timers.iter().position(|(name, _)| name == EXPIRY) else { return };
        let timer = QueuedTimer { seq: 0, event_time: EventTime::from_seconds(1), link: 0 };
        for state in 0..self.states.len() {
            if self.state(state).slots().expiry().is_some() {
                self.slots_with(state)
                    .into_iter()
                    .for_each(|slot| self.add_timer(stream, slot, 1, timer, false));
            }
        }
    }

    pub(crate) fn release_deferred_timers(&mut self) {
        self.timers.iter_mut().for_each(|queue| queue.release_deferred(&self.keys));
    }

    /// Removes a stream's timers that have the earliest trigger, and returns them in firing order with their slots.
    pub(crate) fn take_next_timers(&mut self, stream: usize) -> Vec<(u32, QueuedTimer)> {
        let due = self.timers[stream].take_next(&mut self.keys);
        self.dirty.iter_mut().for_each(|dirty| due.iter().for_each(|&(slot, _)| dirty.mark(slot)));
        due
    }

    pub(crate) fn next_trigger(&self, stream: usize) -> Option<u64> {
        self.timers[stream].next_trigger()
    }

    /// For each timer stream, the time that its watermark may not pass while its timers are pending.
    pub(crate) fn holds(&self) -> impl Iterator<Item = Watermark> {
        self.timers.iter().map(TimerQueue::hold)
    }

    pub(crate) fn timer_count(&self) -> usize {
        self.timers.iter().map(TimerQueue::len).sum()
    }

    /// A slot's timers in one stream, each after its trigger.
    pub(crate) fn timers_of(&self, stream: usize, slot: u32) -> impl Iterator<Item = (u64, QueuedTimer)> {
        self.timers[stream].of(&self.keys, slot)
    }
}

/// Checkpoints. Segments are the files that blocks are appended to, and are numbered in the order of their making.
impl KeyedStore {
    /// How many bytes of each segment will still be the current form of a key once the changes are written.
    pub(crate) fn live_bytes(&mut self) -> BTreeMap<u32, u64> {
        self.dirty().live_bytes()
    }

    /// Gives `write` all that has changed, and all that would be lost with the segments before `first_kept`.
    /// `write` appends a block to `segment`, and returns its size.
    pub(crate) fn write_changes(
        &mut self,
        first_kept: u32,
        segment: u32,
        mut write: impl FnMut(Block<Vec<&[u8]>>) -> Result<usize, Error>,
    ) -> Result<(), Error> {
        // Removals come first, as a removed key may have come back.
        for tombstones in self.dirty().take_tombstones(first_kept) {
            for keys in tombstones.in_groups(BLOCK_KEY_BYTES) {
                write(Block { keys, states: Vec::new(), timers: Vec::new(), marks: Vec::new() })?;
            }
        }
        let mut small = self.dirty().take_slots_to_write(first_kept);
        let (mut states, dirty) = self.tracked();
        let large = states.begin_patches(&small, dirty, first_kept);
        small.retain(|slot| !large.contains_key(slot));
        let mut rest = &small[..];
        while !rest.is_empty() {
            let block = self.block(self.keys.within(rest, BLOCK_KEY_BYTES))?;
            let slots = rest.split_off(..block.keys.len()).expect("the block has some of these slots");
            self.warn_of_large_values(&block);
            let bytes = write(block)?;
            self.dirty().note_stored(slots, segment, bytes / slots.len());
        }
        let mut rest = &Vec::from_iter(large.keys().copied())[..];
        while !rest.is_empty() {
            let mut block = self.block(self.keys.within(rest, BLOCK_KEY_BYTES))?;
            let slots = rest.split_off(..block.keys.len()).expect("the block has some of these slots");
            for (key, slot) in (0..).zip(slots) {
                block.marks.extend(large[slot].iter().map(|mark| Mark { key, ..mark.clone() }));
            }
            let sizes: Vec<_> =
                (0..).zip(&block.keys).map(|(at, key)| block.bytes_of(at, key.len())).collect();
            self.warn_of_large_values(&block);
            write(block)?;
            for (&slot, bytes) in slots.iter().zip(sizes) {
                self.note_large(slot, &large[&slot], segment, bytes);
            }
        }
        Ok(())
    }

    fn note_large(&mut self, slot: u32, marks: &[Mark], segment: u32, bytes: usize) {
        let (mut states, dirty) = self.tracked();
        let is_patch = marks.iter().any(|mark| mark.from.is_some());
        dirty.note_large(slot, states.track(slot, marks), segment, bytes, is_patch);
    }

    fn tracked(&mut self) -> (NamedStates<'_>, &mut DirtyTracker) {
        let dirty = self.dirty.as_mut().expect("a run with checkpoints tracks changes");
        (NamedStates { names: &self.layout.states, columns: &mut self.states }, dirty)
    }

    fn warn_of_large_values<K>(&self, block: &Block<K>) {
        for (name, column) in self.layout.states.iter().zip(&self.states) {
            let is_plain = column.borrow().entries().is_none() && column.borrow().windows().is_none();
            if let Some(state) = block.states.iter().find(|state| is_plain && state.name == *name) {
                warn_of_large_value(&self.layout.computation, block, state);
            }
        }
    }

    /// The first of these slots as a block: all of them, unless their values are large.
    fn block(&self, mut slots: &[u32]) -> Result<Block<Vec<&[u8]>>, Error> {
        let mut states = Vec::new();
        for (state, name) in self.layout.states.iter().enumerate() {
            let (keys, rows) = self.values(state, &mut slots, BATCH_BYTES)?;
            states.push(StateBlock { name: name.clone(), keys, rows });
        }
        // A later state may have cut the slots shorter than an earlier one did.
        states.retain_mut(|StateBlock { keys, rows, .. }| {
            keys.truncate(keys.partition_point(|&key| (key as usize) < slots.len()));
            *rows = rows.slice(0, keys.len());
            !keys.is_empty()
        });
        let mut streams = Vec::new();
        for (stream, (name, _)) in self.layout.timers.iter().enumerate() {
            let mut timers = Vec::with_capacity(slots.len());
            for (key, &slot) in (0..).zip(slots) {
                self.timers_of(stream, slot).for_each(|(trigger, timer)| timers.push((key, trigger, timer)));
            }
            streams.extend((!timers.is_empty()).then(|| TimerBlock { stream: name.clone(), timers }));
        }
        let keys = slots.iter().map(|&slot| trimmed(self.keys.key(slot))).collect();
        Ok(Block { keys, states, timers: streams, marks: Vec::new() })
    }

    /// Loads the picked keys of a block that `segment` has, where each takes about `bytes`. After the last block
    /// comes [`finish_loading`](Self::finish_loading). A block with marks has one key, and no patches. An error
    /// names the state or timer stream, and the reason.
    pub(crate) fn load<'b>(
        &mut self,
        block: &'b Block<Keys>,
        picks: &[u32],
        segment: u32,
        bytes: usize,
    ) -> Result<(), (&'b str, String)> {
        let (mut slots, mut slot_of) = (Vec::new(), vec![None; block.keys.len()]);
        self.resolve(&block.keys, picks, &mut slots);
        picks.iter().zip(&slots).for_each(|(&key, &slot)| slot_of[key as usize] = Some(slot));
        let unknown = |name| (name, "the manifest lacks it".to_owned());

        self.states.iter_mut().for_each(|state| state.get_mut().clear(&slots));
        for StateBlock { name, keys, rows } in &block.states {
            let state =
                self.layout.states.iter().position(|it| it == name).ok_or_else(|| unknown(&**name))?;
            let places: Vec<_> =
                keys.iter().zip(0..).filter_map(|(&key, row)| Some((slot_of[key as usize]?, row))).collect();
            self.state(state)
                .import(rows, &places)
                .map_err(|error| (&**name, error.without_row().to_string()))?;
        }
        for queue in &mut self.timers {
            slots.iter().for_each(|&slot| queue.forget(&mut self.keys, slot));
        }
        for TimerBlock { stream, timers } in &block.timers {
            let position = self.layout.timers.iter().position(|(name, _)| name == stream);
            let queue = &mut self.timers[position.ok_or_else(|| unknown(stream))?];
            for &(key, trigger, timer) in timers {
                slot_of[key as usize]
                    .into_iter()
                    .for_each(|slot| queue.record(&mut self.keys, slot, trigger, timer));
            }
        }
        match slots[..] {
            [slot] if !block.marks.is_empty() => self.note_large(slot, &block.marks, segment, bytes),
            _ => self.dirty().note_stored(&slots, segment, bytes),
        }
        self.remove_empty(&slots);
        Ok(())
    }

    pub(crate) fn finish_loading(&mut self) -> Result<(), Error> {
        // The keys that the checkpoint removed need not be removed again.
        self.dirty().take_tombstones(u32::MAX);
        self.timers.iter_mut().for_each(|queue| queue.requeue(&self.keys));
        let mut mirrors = self.layout.mirrors.iter();
        mirrors.try_for_each(|(state, table)| self.mirror(*state, table, &self.keys.live_slots()))
    }

    fn dirty(&mut self) -> &mut DirtyTracker {
        self.tracked().1
    }
}
