//! The key of each slot, and room for its timers beside it.

use super::free_slots::FreeSlots;
use super::key_codec::{CELL, hash};
use crate::prefetch::prefetch;
use crate::segmented::SegmentedVec;

/// Room is made for this many slots at once. It is even, so that they fill whole cache lines.
pub(super) const ADDED_SLOTS: usize = 64;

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

/// The cell starts with the key's position in `KeyCells::long`, and then its hash.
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
}

pub(crate) struct KeyCells {
    /// Each slot has a cell for its key, and then one for each timer stream.
    cells: SegmentedVec<CacheLine>,
    cells_per_slot: usize,
    slots: usize,
    free: FreeSlots,
    long: Vec<Box<[u8]>>,
    free_long: Vec<usize>,
}

impl KeyCells {
    pub(super) fn new(timer_streams: usize) -> Self {
        Self {
            cells: SegmentedVec::default(),
            cells_per_slot: 1 + timer_streams,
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
        self.cell(slot, 0).marker() != FREE
    }

    pub(crate) fn live_slots(&self) -> Vec<u32> {
        (0..self.slots as u32).filter(|&slot| self.is_live(slot)).collect()
    }

    #[inline(always)]
    pub(crate) fn key(&self, slot: u32) -> &[u8] {
        let cell = self.cell(slot, 0);
        if cell.marker() == LONG { &self.long[cell.position()] } else { &cell.0 }
    }

    pub(crate) fn keys(&self, slots: &[u32]) -> Vec<&[u8]> {
        self.prefetch(slots);
        slots.iter().map(|&slot| self.key(slot)).collect()
    }

    #[inline(always)]
    pub(super) fn hash(&self, slot: u32) -> u64 {
        let cell = self.cell(slot, 0);
        if cell.marker() == LONG { u64::from_le_bytes(cell.0.as_chunks().0[1]) } else { hash(&cell.0) }
    }

    #[inline(always)]
    pub(super) fn holds(&self, slot: u32, key: &[u8]) -> bool {
        let words = |cell: &[u8; CELL]| [0, 1, 2, 3].map(|at| u64::from_ne_bytes(cell.as_chunks().0[at]));
        match key.as_array().map(words) {
            Some(short) => {
                words(&self.cell(slot, 0).0).iter().zip(short).fold(0, |all, (a, b)| all | (a ^ b)) == 0
            }
            None => self.key(slot) == key,
        }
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
        &self.cell(slot, 1 + stream).0
    }

    #[inline(always)]
    pub(super) fn timer_cell_mut(&mut self, slot: u32, stream: usize) -> &mut InlineTimerCell {
        &mut self.cell_mut(slot, 1 + stream).0
    }

    /// Loads these slots' keys and inline timers into the cache.
    #[inline(never)]
    pub(super) fn prefetch(&self, slots: &[u32]) {
        for offset in (0..self.cells_per_slot).step_by(2) {
            for slots in slots.chunks(64) {
                // Finding a cell's segment takes many instructions. With those out of the way, and kept there by
                // `black_box`, the loop of loads is short enough for its cache misses to overlap.
                let mut cells = [self.cell(slots[0], offset); 64];
                cells.iter_mut().zip(slots).for_each(|(cell, &slot)| *cell = self.cell(slot, offset));
                std::hint::black_box(&cells)[..slots.len()].iter().for_each(|cell| prefetch(*cell));
            }
        }
    }

    /// Loads the cells that so many new keys would get.
    pub(super) fn prefetch_free(&self, count: usize) {
        self.prefetch(self.free.upcoming(count));
    }

    /// Gives a key a slot. Only a long key needs its hash.
    #[inline(always)]
    pub(super) fn add(&mut self, key: &[u8], hash: impl FnOnce() -> u64) -> u32 {
        let slot = self.free.take(self.slots).unwrap_or_else(|| self.add_slot());
        match key.as_array() {
            Some(short) => self.cell_mut(slot, 0).0 = *short,
            None => *self.cell_mut(slot, 0) = self.keep_long(key, hash()),
        }
        slot
    }

    #[inline(always)]
    pub(super) fn release(&mut self, slot: u32) {
        let cell = *self.cell(slot, 0);
        if cell.marker() == LONG {
            self.long[cell.position()] = Box::default();
            self.free_long.push(cell.position());
        }
        self.cell_mut(slot, 0).0[CELL - 1] = FREE;
        self.free.add(slot);
    }

    #[inline(always)]
    fn cell(&self, slot: u32, offset: usize) -> &KeyCell {
        let at = slot as usize * self.cells_per_slot + offset;
        &self.cells[at / 2].0[at % 2]
    }

    #[inline(always)]
    fn cell_mut(&mut self, slot: u32, offset: usize) -> &mut KeyCell {
        let at = slot as usize * self.cells_per_slot + offset;
        &mut self.cells[at / 2].0[at % 2]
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
}
