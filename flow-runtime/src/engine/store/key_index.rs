//! Finds the slots that a hash may belong to.
//!
//! A bucket is one cache line, searched with one vector comparison, so that an operation seldom has a second cache
//! miss or a branch that is hard to predict. It is written by hand because a batch's buckets must be prefetched,
//! which no map crate allows.

use crate::prefetch::prefetch;
use crate::vector::matches;

const LANES: usize = 12;
/// Keys to a bucket, on average, beyond which too many buckets spill into the next.
const MOST_LOAD: usize = 9;
const VACANT: u8 = 0;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct TagBucket {
    /// Each lane has a byte of its key's hash here. The last four bytes count the keys that passed this bucket when
    /// it was full.
    head: [u8; 16],
    slots: [u32; LANES],
}

impl TagBucket {
    /// A bit for each lane that has the tag.
    #[inline(always)]
    fn lanes(&self, tag: u8) -> u32 {
        matches(self.head, [tag]) & ((1 << LANES) - 1)
    }

    #[inline(always)]
    fn lane_where(&self, tag: u8, is_wanted: impl Fn(u32) -> bool) -> Option<usize> {
        let mut lanes = self.lanes(tag);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            if is_wanted(self.slots[lane]) {
                return Some(lane);
            }
            lanes &= lanes - 1;
        }
        None
    }

    #[inline(always)]
    fn passed(&self) -> u32 {
        u32::from_ne_bytes(self.head.as_chunks().0[LANES / 4])
    }

    fn set_passed(&mut self, count: u32) {
        self.head[LANES..].copy_from_slice(&count.to_ne_bytes());
    }
}

/// The lowest bits of a hash choose its bucket, and the highest its shard.
#[inline(always)]
fn tag(hash: u64) -> u8 {
    ((hash >> 32) as u8).max(VACANT + 1)
}

pub(super) struct KeyIndex {
    /// Their number is a power of two.
    buckets: Vec<TagBucket>,
}

impl KeyIndex {
    pub(super) fn with_capacity(keys: usize) -> Self {
        Self { buckets: vec![TagBucket::default(); keys.div_ceil(MOST_LOAD).next_power_of_two()] }
    }

    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * MOST_LOAD
    }

    #[inline(always)]
    fn wrap(&self, position: usize) -> usize {
        position & (self.buckets.len() - 1)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, hashes: &[u64]) {
        hashes.iter().for_each(|&hash| prefetch(&self.buckets[self.wrap(hash as usize)]));
    }

    /// The slot that most likely has the hash, or 0 if none does.
    #[inline(always)]
    pub(super) fn guess(&self, hash: u64) -> u32 {
        let bucket = &self.buckets[self.wrap(hash as usize)];
        let lanes = bucket.lanes(tag(hash));
        let first = (lanes | 1 << (LANES - 1)).trailing_zeros() as usize;
        bucket.slots[first] * u32::from(lanes != 0)
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64, has_key: impl Fn(u32) -> bool + Copy) -> Option<u32> {
        // After removals, every bucket of a small index may have been passed.
        for step in 0..self.buckets.len() {
            let bucket = &self.buckets[self.wrap((hash as usize).wrapping_add(step))];
            if let Some(lane) = bucket.lane_where(tag(hash), has_key) {
                return Some(bucket.slots[lane]);
            }
            if bucket.passed() == 0 {
                break;
            }
        }
        None
    }

    /// The index must have fewer keys than its capacity.
    #[inline(always)]
    pub(super) fn insert(&mut self, hash: u64, slot: u32) {
        let mut at = self.wrap(hash as usize);
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lane_where(VACANT, |_| true) {
                (bucket.head[lane], bucket.slots[lane]) = (tag(hash), slot);
                return;
            }
            bucket.set_passed(bucket.passed() + 1);
            at = self.wrap(at + 1);
        }
    }

    /// The slot must have been inserted with this hash.
    #[inline(always)]
    pub(super) fn remove(&mut self, hash: u64, slot: u32) {
        let mut at = self.wrap(hash as usize);
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lane_where(tag(hash), |other| other == slot) {
                bucket.head[lane] = VACANT;
                return;
            }
            bucket.set_passed(bucket.passed().checked_sub(1).expect("a live slot is in the index"));
            at = self.wrap(at + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colliding_keys_are_found_as_buckets_fill_and_drain() {
        let (mut rng, mut index) = (fastrand::Rng::with_seed(1), KeyIndex::with_capacity(18));
        let hashes: Vec<_> = (0..60).map(|_| rng.u64(..3) << 32 | rng.u64(..2)).collect();
        let mut live = Vec::new();
        for _ in 0..5000 {
            let slot = rng.u32(..60);
            if let Some(at) = live.iter().position(|&it| it == slot) {
                index.remove(hashes[slot as usize], live.swap_remove(at));
            } else if live.len() < index.capacity() {
                index.insert(hashes[slot as usize], slot);
                live.push(slot);
            }
            for (slot, &hash) in (0..).zip(&hashes) {
                assert_eq!(index.find(hash, |it| it == slot), live.contains(&slot).then_some(slot));
            }
        }
        live.iter().for_each(|&slot| index.remove(hashes[slot as usize], slot));
        assert!(index.buckets.iter().all(|bucket| bucket.head == [0; 16]));
    }

    #[test]
    fn a_search_ends_when_every_bucket_has_been_passed() {
        let mut index = KeyIndex::with_capacity(18);
        (0..13).for_each(|slot| index.insert(0, slot));
        (0..12).for_each(|slot| index.remove(0, slot));
        (20..32).for_each(|slot| index.insert(1, slot));
        assert!(index.buckets.iter().all(|bucket| bucket.passed() > 0));
        assert_eq!(index.find(0, |_| false), None);
    }
}
