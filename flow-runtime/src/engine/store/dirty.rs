//! What a shard has changed since the last checkpoint, and where on disk each of its keys is.
//!
//! Handlers only flip a bit here. A key that comes and goes between two checkpoints leaves no trace.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;

use super::free_slots::set_bits;
use super::key_codec::trimmed;
use super::key_table::KeyTable;
use crate::prefetch::prefetch;
use crate::segmented::SegmentedVec;

#[derive(Default)]
pub(super) struct DirtyTracker {
    changed: Bits,
    stored: Bits,
    /// Where each slot's key is stored, if it is.
    forms: SegmentedVec<StoredForm>,
    /// About how many bytes of each segment are the current form of a key.
    live: BTreeMap<u32, u64>,
    /// The removed keys, under the segment that has their last form.
    tombstones: BTreeMap<u32, Tombstones>,
    /// The slots whose stored form has large collections. All its patches count as part of its first segment.
    large: HashMap<u32, LargeKey>,
}

#[derive(Clone, Copy)]
pub(super) struct LargeKey {
    /// The stamp that its first state was last written under. Those of the others count up from it.
    pub stamp: u64,
    /// How many items its large collections had then.
    pub items: usize,
}

/// Keys whose removal the next checkpoint must record.
#[derive(Default)]
pub(super) struct Tombstones {
    lengths: Vec<u32>,
    bytes: Vec<u8>,
}

impl Tombstones {
    /// The keys, in groups that end once they reach `bytes`.
    pub(super) fn in_groups(&self, bytes: usize) -> impl Iterator<Item = Vec<&[u8]>> {
        let (mut lengths, mut rest) = (self.lengths.iter(), &self.bytes[..]);
        std::iter::from_fn(move || {
            let (mut keys, mut size) = (Vec::new(), 0);
            while let Some(&length) = (size < bytes).then(|| lengths.next()).flatten() {
                keys.extend(rest.split_off(..length as usize));
                size += length as usize + size_of::<u32>();
            }
            (!keys.is_empty()).then_some(keys)
        })
    }
}

#[derive(Clone, Copy, Default)]
struct StoredForm {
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

    /// Clears the bit, and says whether it was set.
    #[inline(always)]
    fn clear(&mut self, slot: u32) -> bool {
        let (word, bit) = (&mut self.0[slot as usize / 64], 1 << (slot % 64));
        mem::replace(word, *word & !bit) & bit != 0
    }
}

impl DirtyTracker {
    pub(super) fn grow(&mut self, slots: usize) {
        self.changed.0.resize(slots.div_ceil(64), 0);
        self.stored.0.resize(slots.div_ceil(64), 0);
        self.forms.grow(slots, StoredForm::default);
    }

    #[inline(always)]
    pub(super) fn mark(&mut self, slot: u32) {
        self.changed.set(slot);
    }

    pub(super) fn remove(&mut self, keys: &mut KeyTable, slots: &[u32]) {
        slots
            .iter()
            .filter(|&&slot| self.stored.has(slot))
            .for_each(|&slot| prefetch(&self.forms[slot as usize]));
        keys.remove(slots, |slot, key| {
            self.changed.clear(slot);
            if self.stored.clear(slot) {
                let (segment, key) = (self.retire(slot), trimmed(key));
                let Tombstones { lengths, bytes } = self.tombstones.entry(segment).or_default();
                lengths.push(key.len() as u32);
                bytes.extend_from_slice(key);
            }
        });
    }

    /// Stops counting a slot's stored form as live. Returns the segment that it is in.
    fn retire(&mut self, slot: u32) -> u32 {
        if !self.large.is_empty() {
            self.large.remove(&slot);
        }
        let form = &mut self.forms[slot as usize];
        if let Some(live) = self.live.get_mut(&form.segment) {
            *live -= u64::from(mem::take(&mut form.bytes));
        }
        form.segment
    }

    /// The bytes of each segment that will still be live once the changed keys are written anew. A large key is
    /// likely to be patched, and so stays where it is.
    pub(super) fn live_bytes(&mut self) -> BTreeMap<u32, u64> {
        let replaced: Vec<_> =
            set_bits(self.changed.0.iter().zip(&self.stored.0).map(|(changed, stored)| changed & stored))
                .filter(|slot| !self.large.contains_key(slot))
                .collect();
        replaced.into_iter().for_each(|slot| _ = self.retire(slot));
        self.live.clone()
    }

    /// The slots to write when the segments before `first_kept` are dropped.
    pub(super) fn take_slots_to_write(&mut self, first_kept: u32) -> Vec<u32> {
        let kept = self.live.split_off(&first_kept);
        if mem::replace(&mut self.live, kept).values().any(|&bytes| bytes > 0) {
            let moved = set_bits(self.stored.0.iter().copied())
                .filter(|&slot| self.forms[slot as usize].segment < first_kept);
            moved.for_each(|slot| self.changed.set(slot));
        }
        set_bits(self.changed.0.iter_mut().map(mem::take)).collect()
    }

    /// Forgets all removed keys, and returns those that a kept segment still has.
    pub(super) fn take_tombstones(&mut self, first_kept: u32) -> Vec<Tombstones> {
        mem::take(&mut self.tombstones).split_off(&first_kept).into_values().collect()
    }

    /// The stamp of a large key whose forms are all in kept segments, so that it can be patched.
    pub(super) fn kept_stamp(&self, slot: u32, first_kept: u32) -> Option<u64> {
        self.large.get(&slot).filter(|_| self.forms[slot as usize].segment >= first_kept).map(|it| it.stamp)
    }

    /// Notes that a large key was written or loaded, whole or as a patch, which took `bytes` of `segment`.
    pub(super) fn note_large(
        &mut self,
        slot: u32,
        key: LargeKey,
        segment: u32,
        bytes: usize,
        is_patch: bool,
    ) {
        let (segment, bytes) = match self.large.get(&slot).filter(|_| is_patch) {
            // Only growth is live. What a patch replaces or removes is garbage, for the log to collect as any other.
            Some(former) => {
                let form = self.forms[slot as usize];
                let scaled = form.bytes as usize * key.items / former.items.max(1);
                (form.segment, scaled.clamp(bytes, form.bytes as usize + bytes))
            }
            None => (segment, bytes),
        };
        self.note_stored(&[slot], segment, bytes);
        self.large.insert(slot, key);
    }

    /// Notes that these slots are now in `segment`, and take about `bytes` each.
    pub(super) fn note_stored(&mut self, slots: &[u32], segment: u32, bytes: usize) {
        let bytes = bytes.clamp(1, u32::MAX as usize) as u32;
        for &slot in slots {
            if self.stored.clear(slot) {
                self.retire(slot);
            }
            self.stored.set(slot);
            self.forms[slot as usize] = StoredForm { segment, bytes };
        }
        *self.live.entry(segment).or_default() += u64::from(bytes) * slots.len() as u64;
    }
}
