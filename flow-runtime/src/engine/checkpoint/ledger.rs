//! What a shard has changed since the last checkpoint, and where on disk each of its keys is.
//!
//! Handlers only flip a bit here. A key that comes and goes between two checkpoints leaves no trace.

use std::collections::BTreeMap;
use std::mem;

use crate::engine::key_table::KeyTable;
use crate::engine::keys::trimmed;
use crate::engine::vacancies::ones;
use crate::prefetch::prefetch;

#[derive(Default)]
pub(in crate::engine) struct Ledger {
    changed: Bits,
    stored: Bits,
    /// By slot, for those that are stored.
    places: Vec<Place>,
    /// By segment: about how many of its bytes are the current form of a key.
    live: BTreeMap<u32, u64>,
    /// By the segment that has their last form: removed keys, each after its length.
    graves: BTreeMap<u32, (Vec<u32>, Vec<u8>)>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    segment: u32,
    bytes: u32,
}

#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    fn set(&mut self, slot: u32) {
        self.0[slot as usize / 64] |= 1 << (slot % 64);
    }

    #[inline(always)]
    fn has(&self, slot: u32) -> bool {
        self.0[slot as usize / 64] & 1 << (slot % 64) != 0
    }

    /// Says whether it was set.
    #[inline(always)]
    fn clear(&mut self, slot: u32) -> bool {
        let (word, bit) = (&mut self.0[slot as usize / 64], 1 << (slot % 64));
        mem::replace(word, *word & !bit) & bit != 0
    }
}

impl Ledger {
    pub(in crate::engine) fn grow(&mut self, slots: usize) {
        self.changed.0.resize(slots.div_ceil(64), 0);
        self.stored.0.resize(slots.div_ceil(64), 0);
        self.places.resize(slots, Place::default());
    }

    #[inline(always)]
    pub(in crate::engine) fn touch(&mut self, slot: u32) {
        self.changed.set(slot);
    }

    pub(in crate::engine) fn remove(&mut self, keys: &mut KeyTable, slots: &[u32]) {
        slots
            .iter()
            .filter(|&&slot| self.stored.has(slot))
            .for_each(|&slot| prefetch(&self.places[slot as usize]));
        keys.remove(slots, |slot, key| {
            self.changed.clear(slot);
            if self.stored.clear(slot) {
                let (segment, key) = (self.retire(slot), trimmed(key));
                let (lengths, bytes) = self.graves.entry(segment).or_default();
                lengths.push(key.len() as u32);
                bytes.extend_from_slice(key);
            }
        });
    }

    /// Stops counting a slot's stored form as live. Returns the segment that it is in.
    fn retire(&mut self, slot: u32) -> u32 {
        let place = &mut self.places[slot as usize];
        if let Some(live) = self.live.get_mut(&place.segment) {
            *live -= u64::from(mem::take(&mut place.bytes));
        }
        place.segment
    }

    /// By segment: the bytes that will still be live once the changed keys are written anew.
    pub(super) fn lasting(&mut self) -> BTreeMap<u32, u64> {
        let replaced: Vec<_> =
            ones(self.changed.0.iter().zip(&self.stored.0).map(|(changed, stored)| changed & stored))
                .collect();
        replaced.into_iter().for_each(|slot| _ = self.retire(slot));
        self.live.clone()
    }

    /// The slots to write when the segments before `first_kept` are dropped.
    pub(super) fn take_due(&mut self, first_kept: u32) -> Vec<u32> {
        let kept = self.live.split_off(&first_kept);
        if mem::replace(&mut self.live, kept).values().any(|&bytes| bytes > 0) {
            let moved = ones(self.stored.0.iter().copied())
                .filter(|&slot| self.places[slot as usize].segment < first_kept);
            moved.for_each(|slot| self.changed.set(slot));
        }
        ones(self.changed.0.iter_mut().map(mem::take)).collect()
    }

    /// The removed keys that a kept segment still has.
    pub(super) fn take_graves(
        &mut self,
        first_kept: u32,
    ) -> impl Iterator<Item = (Vec<u32>, Vec<u8>)> + use<> {
        mem::take(&mut self.graves).split_off(&first_kept).into_values()
    }

    /// Notes that these slots are now in `segment`, and take about `bytes` each.
    pub(super) fn place(&mut self, slots: &[u32], segment: u32, bytes: usize) {
        let bytes = bytes.clamp(1, u32::MAX as usize) as u32;
        for &slot in slots {
            if self.stored.clear(slot) {
                self.retire(slot);
            }
            self.stored.set(slot);
            self.places[slot as usize] = Place { segment, bytes };
        }
        *self.live.entry(segment).or_default() += u64::from(bytes) * slots.len() as u64;
    }

    /// After a checkpoint is loaded: the keys that it removed need not be removed again.
    pub(super) fn forget_graves(&mut self) {
        self.graves.clear();
    }
}
