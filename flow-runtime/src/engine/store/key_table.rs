//! Gives each live key a slot number, which indexes its state and timers.

use super::free_slots::FreeSlots;
use super::key_codec::{CELL, KeyList, hash};
use super::key_index::KeyIndex;
use crate::prefetch::prefetch;
use crate::segmented::SegmentedVec;

/// How many keys are looked up together: enough for their cache misses to overlap, and few enough to stay cached.
const GROUP: usize = 256;
/// A table of this many slots stays in the cache, where one key at a time is quicker than the passes over a group.
/// Tests have few keys, and must meet both ways.
const CACHED_SLOTS: usize = if cfg!(test) { ADDED_SLOTS } else { 8192 };
/// The table makes room for this many slots at once. It is even, so that they fill whole cache lines.
const ADDED_SLOTS: usize = 64;

/// Room for a timer beside its key, so that one cache miss fetches both. The bytes start as zeros, and
/// stay as they are when the slot goes to another key.
pub(crate) type InlineTimerCell = [u8; CELL];

/// Holds a short key, whose last byte is always 0, or else has a marker there. The cells after a key's hold timers.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct KeyCell([u8; CELL]);

/// Two cells, aligned so that a key and its first timer never lie in two cache lines.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct CacheLine([KeyCell; 2]);

/// The cell starts with the key's position in `KeyTable::long`, and then its hash.
const LONG: u8 = 1;
const FREE: u8 = 2;

impl KeyCell {
    fn long(position: usize, hash: u64) -> Self {
        let words = [position as u64, hash, 0, u64::from(LONG) << 56];
        let mut cell = Self::default();
        cell.0.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        cell
    }

    #[inline(always)]
    fn marker(&self) -> u8 {
        self.0[CELL - 1]
    }

    #[inline(always)]
    fn position(&self) -> usize {
        u64::from_le_bytes(self.0.as_chunks().0[0]) as usize
    }

    #[inline(always)]
    fn hash(&self) -> u64 {
        if self.marker() == LONG { u64::from_le_bytes(self.0.as_chunks().0[1]) } else { hash(&self.0) }
    }
}

pub(crate) struct KeyTable {
    index: KeyIndex,
    /// Each slot has a cell for its key, and then one for each timer stream.
    cells: SegmentedVec<CacheLine>,
    cells_per_slot: usize,
    slots: usize,
    free: FreeSlots,
    long: Vec<Box<[u8]>>,
    free_long: Vec<usize>,
}

impl Default for KeyTable {
    fn default() -> Self {
        Self::with_timer_cells(0)
    }
}

impl KeyTable {
    pub(super) fn with_timer_cells(count: usize) -> Self {
        Self {
            index: KeyIndex::with_capacity(0),
            cells: SegmentedVec::default(),
            cells_per_slot: 1 + count,
            slots: 0,
            free: FreeSlots::default(),
            long: Vec::new(),
            free_long: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots - self.free.len()
    }

    /// One more than the largest slot ever given out.
    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    #[inline(always)]
    pub(super) fn is_live(&self, slot: u32) -> bool {
        self.cell(slot).marker() != FREE
    }

    pub(crate) fn live_slots(&self) -> Vec<u32> {
        (0..self.slots as u32).filter(|&slot| self.is_live(slot)).collect()
    }

    #[inline(always)]
    pub(crate) fn key(&self, slot: u32) -> &[u8] {
        let cell = self.cell(slot);
        if cell.marker() == LONG { &self.long[cell.position()] } else { &cell.0 }
    }

    pub(crate) fn keys(&self, slots: &[u32]) -> Vec<&[u8]> {
        self.prefetch(slots);
        slots.iter().map(|&slot| self.key(slot)).collect()
    }

    /// The first of these slots, up to the one with which their keys reach `bytes`.
    pub(crate) fn within<'a>(&self, slots: &'a [u32], bytes: usize) -> &'a [u32] {
        if self.long.is_empty() {
            return &slots[..slots.len().min(bytes.div_ceil(CELL))];
        }
        let mut total = 0;
        let last = slots.iter().position(|&slot| {
            total += self.key(slot).len();
            total >= bytes
        });
        last.map_or(slots, |last| &slots[..=last])
    }

    #[inline(always)]
    pub(super) fn timer_cell(&self, slot: u32, stream: usize) -> &InlineTimerCell {
        &self.cell_at(slot, 1 + stream).0
    }

    #[inline(always)]
    pub(super) fn timer_cell_mut(&mut self, slot: u32, stream: usize) -> &mut InlineTimerCell {
        &mut self.cell_at_mut(slot, 1 + stream).0
    }

    /// Loads these slots' keys and inline timers into the cache.
    #[inline(never)]
    pub(super) fn prefetch(&self, slots: &[u32]) {
        for offset in (0..self.cells_per_slot).step_by(2) {
            for slots in slots.chunks(64) {
                // Finding a cell's segment takes many instructions. With those out of the way, and kept there by
                // `black_box`, the loop of loads is short enough for its cache misses to overlap.
                let mut cells = [self.cell_at(slots[0], offset); 64];
                cells.iter_mut().zip(slots).for_each(|(cell, &slot)| *cell = self.cell_at(slot, offset));
                std::hint::black_box(&cells)[..slots.len()].iter().for_each(|cell| prefetch(*cell));
            }
        }
    }

    /// Replaces `slots` with the slot of each picked key, adding the keys that are new.
    pub(crate) fn resolve(&mut self, keys: &impl KeyList, picks: &[u32], slots: &mut Vec<u32>) {
        if self.len() + picks.len() > self.index.capacity() {
            self.grow(self.len() + picks.len());
        }
        slots.resize(picks.len(), 0);
        if self.slots <= CACHED_SLOTS {
            keys.prefetch(picks);
            for (slot, &row) in slots.iter_mut().zip(picks) {
                *slot = self.find_or_insert(keys, row);
            }
            return;
        }
        let mut missed = [0; GROUP];
        for (rows, slots) in picks.chunks(GROUP).zip(slots.chunks_mut(GROUP)) {
            let missed = self.guess(keys, rows, slots, &mut missed);
            self.prefetch(self.free.upcoming(missed.len()));
            for &at in missed {
                slots[usize::from(at)] = self.find_or_insert(keys, rows[usize::from(at)]);
            }
        }
    }

    /// The slot of each picked key that has one.
    pub(super) fn find(&self, keys: &impl KeyList, picks: &[u32]) -> Vec<Option<u32>> {
        let (mut found, mut slots, mut missed) = (Vec::with_capacity(picks.len()), [0; GROUP], [0; GROUP]);
        for rows in picks.chunks(GROUP) {
            let (start, slots) = (found.len(), &mut slots[..rows.len()]);
            let missed = self.guess(keys, rows, slots, &mut missed);
            found.extend(slots.iter().copied().map(Some));
            for &at in missed {
                let row = rows[usize::from(at)] as usize;
                found[start + usize::from(at)] = self.search(keys.key(row).as_ref(), keys.hash(row));
            }
        }
        found
    }

    /// Frees the slots, which may repeat. `removed` sees each key once, just before it goes.
    pub(super) fn remove(&mut self, slots: &[u32], mut removed: impl FnMut(u32, &[u8])) {
        for slots in slots.chunks(GROUP) {
            let hashes = self.prefetch_buckets(slots.iter().map(|&slot| self.cell(slot).hash()));
            for (&hash, &slot) in hashes.iter().zip(slots) {
                if self.is_live(slot) {
                    removed(slot, self.key(slot));
                    self.index.remove(hash, slot);
                    self.release(slot);
                }
            }
        }
    }

    #[inline(always)]
    fn cell(&self, slot: u32) -> &KeyCell {
        self.cell_at(slot, 0)
    }

    #[inline(always)]
    fn cell_at(&self, slot: u32, offset: usize) -> &KeyCell {
        let at = slot as usize * self.cells_per_slot + offset;
        &self.cells[at / 2].0[at % 2]
    }

    #[inline(always)]
    fn cell_at_mut(&mut self, slot: u32, offset: usize) -> &mut KeyCell {
        let at = slot as usize * self.cells_per_slot + offset;
        &mut self.cells[at / 2].0[at % 2]
    }

    /// Loads the buckets of at most a group of hashes into the cache, and returns the hashes.
    #[inline(always)]
    fn prefetch_buckets(&self, hashes: impl ExactSizeIterator<Item = u64>) -> [u64; GROUP] {
        let (mut group, count) = ([0; GROUP], hashes.len());
        group.iter_mut().zip(hashes).for_each(|(place, hash)| *place = hash);
        self.index.prefetch(&group[..count]);
        group
    }

    /// Gives each row of a group its likeliest slot, and returns the positions where that is wrong.
    ///
    /// Each loop is short and has no branch on the data, so that many cache misses are under way at once.
    #[inline(always)]
    fn guess<'m>(
        &self,
        keys: &impl KeyList,
        rows: &[u32],
        slots: &mut [u32],
        missed: &'m mut [u8; GROUP],
    ) -> &'m [u8] {
        keys.prefetch(rows);
        let hashes = self.prefetch_buckets(rows.iter().map(|&row| keys.hash(row as usize)));
        slots.iter_mut().zip(&hashes).for_each(|(slot, &hash)| *slot = self.index.guess(hash));
        let has_slots = self.slots > 0;
        if has_slots {
            self.prefetch(slots);
        }
        // The comparisons come first, so that none waits to learn where the one before it is noted.
        let (mut is_right, mut count) = ([false; GROUP], 0);
        for ((is_right, &row), &slot) in is_right.iter_mut().zip(rows).zip(&*slots) {
            *is_right = has_slots && self.holds(slot, keys.key(row as usize).as_ref());
        }
        if is_right[..rows.len()].contains(&false) {
            for (at, is_right) in is_right[..rows.len()].iter().enumerate() {
                missed[count] = at as u8;
                count += usize::from(!is_right);
            }
        }
        &missed[..count]
    }

    #[inline(always)]
    fn holds(&self, slot: u32, key: &[u8]) -> bool {
        // Word by word, a key that was just made from a number stays in registers.
        let words = |cell: &[u8; CELL]| [0, 1, 2, 3].map(|at| u64::from_ne_bytes(cell.as_chunks().0[at]));
        match key.as_array().map(words) {
            Some(short) => {
                words(&self.cell(slot).0).iter().zip(short).fold(0, |all, (a, b)| all | (a ^ b)) == 0
            }
            None => self.key(slot) == key,
        }
    }

    #[inline(always)]
    fn search(&self, key: &[u8], hash: u64) -> Option<u32> {
        // Left to itself, the compiler makes a call for each comparison, and spills the key to memory for it.
        self.index.find(
            hash,
            #[inline(always)]
            |slot| self.holds(slot, key),
        )
    }

    #[inline(always)]
    fn find_or_insert(&mut self, keys: &impl KeyList, row: u32) -> u32 {
        let (key, hash) = (keys.key(row as usize), keys.hash(row as usize));
        self.search(key.as_ref(), hash).unwrap_or_else(|| self.insert(key.as_ref(), hash))
    }

    #[inline(always)]
    fn insert(&mut self, key: &[u8], hash: u64) -> u32 {
        let slot = self.free.take(self.slots).unwrap_or_else(|| self.add_slot());
        match key.as_array() {
            Some(short) => self.cell_at_mut(slot, 0).0 = *short,
            None => *self.cell_at_mut(slot, 0) = self.keep_long(key, hash),
        }
        self.index.insert(hash, slot);
        slot
    }

    fn add_slot(&mut self) -> u32 {
        if self.slots.is_multiple_of(ADDED_SLOTS) {
            self.cells.grow((self.slots + ADDED_SLOTS) * self.cells_per_slot / 2, CacheLine::default);
        }
        self.slots += 1;
        u32::try_from(self.slots).expect("a worker holds fewer than 2^32 keys") - 1
    }

    fn keep_long(&mut self, key: &[u8], hash: u64) -> KeyCell {
        let position = self.free_long.pop().unwrap_or_else(|| {
            self.long.push(Box::default());
            self.long.len() - 1
        });
        self.long[position] = key.into();
        KeyCell::long(position, hash)
    }

    #[inline(always)]
    fn release(&mut self, slot: u32) {
        let cell = *self.cell(slot);
        if cell.marker() == LONG {
            self.long[cell.position()] = Box::default();
            self.free_long.push(cell.position());
        }
        self.cell_at_mut(slot, 0).0[CELL - 1] = FREE;
        self.free.add(slot);
    }

    #[cold]
    fn grow(&mut self, keys: usize) {
        self.index = KeyIndex::with_capacity(keys);
        for slots in self.live_slots().chunks(GROUP) {
            let hashes = self.prefetch_buckets(slots.iter().map(|&slot| self.cell(slot).hash()));
            hashes.iter().zip(slots).for_each(|(&hash, &slot)| self.index.insert(hash, slot));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::engine::store::Keys;

    #[test]
    fn behaves_as_a_map_under_random_insertions_and_removals() {
        let mut rng = fastrand::Rng::with_seed(1);
        let names: Vec<_> =
            (0..600).map(|n| format!("{n:->width$}", width = [3, 31, 33, 200][n % 4])).collect();
        let keys = Keys::collect(names.iter().map(|name| name.as_bytes()));
        let all: Vec<u32> = (0..600).collect();
        let (mut table, mut model, mut slots) = (KeyTable::with_timer_cells(2), HashMap::new(), Vec::new());
        for _ in 0..300 {
            let picks: Vec<_> = (0..rng.usize(..300)).map(|_| rng.u32(..600)).collect();
            table.resolve(&keys, &picks, &mut slots);
            for (&row, &slot) in picks.iter().zip(&slots) {
                assert_eq!(*model.entry(row).or_insert(slot), slot);
                table.timer_cell_mut(slot, 0).fill(row as u8);
                table.timer_cell_mut(slot, 1).fill(!row as u8);
            }
            for (&row, &slot) in &model {
                assert_eq!(table.key(slot), keys.get(row as usize));
                assert_eq!(
                    [0, 1].map(|it| *table.timer_cell(slot, it)),
                    [[row as u8; CELL], [!row as u8; CELL]]
                );
            }
            let doomed: Vec<_> = (0..300).filter_map(|_| model.get(&rng.u32(..600)).copied()).collect();
            table.remove(&doomed, |_, _| {});
            model.retain(|_, slot| !doomed.contains(slot));
            let expected: Vec<_> = all.iter().map(|row| model.get(row).copied()).collect();
            assert_eq!(table.find(&keys, &all), expected);
            assert_eq!(table.len(), model.len());
        }
    }
}
