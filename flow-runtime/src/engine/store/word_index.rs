//! Finds the slot of a key that is one 64-bit number.
//!
//! The numbers themselves are in the buckets, so a lookup takes one cache miss where a [`KeyIndex`] takes a second one
//! to compare the key.
//!
//! [`KeyIndex`]: super::key_index::KeyIndex

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use foldhash::quality::RandomState;

use crate::prefetch::prefetch;

const LANES: usize = 5;
/// Keys to two buckets, on average, beyond which too many buckets spill into the next.
const MOST_LOAD: usize = 7;

/// What [`WordIndex::guess`] gives for a number that is not in its first bucket.
pub(super) const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct WordBucket {
    words: [u64; LANES],
    /// Each is one more than a slot, or 0 in a vacant lane.
    slots: [u32; LANES],
    /// How many keys passed this bucket when it was full.
    passed: u32,
}

impl WordBucket {
    /// It has no branch, as no processor can predict the lane. A vacant lane may keep its number, and adds nothing.
    #[inline(always)]
    fn slot(&self, word: u64) -> u32 {
        let of_lane = |lane: usize| select_unpredictable(self.words[lane] == word, self.slots[lane], 0);
        (0..LANES).fold(0, |all, lane| all | of_lane(lane)).wrapping_sub(1)
    }

    #[inline(always)]
    fn lane_with(&self, stored: u32) -> Option<usize> {
        let lanes = (0..LANES).fold(0_u32, |all, lane| all | u32::from(self.slots[lane] == stored) << lane);
        (lanes != 0).then(|| lanes.trailing_zeros() as usize)
    }
}

/// A key of `None` is the null.
pub(super) struct WordIndex {
    /// Their number is a power of two.
    buckets: Vec<WordBucket>,
    null: Option<u32>,
    /// It is seeded anew for each index, so that no input can be made to collide.
    hasher: RandomState,
}

impl WordIndex {
    pub(super) fn with_capacity(keys: usize) -> Self {
        let buckets = vec![WordBucket::default(); (2 * keys).div_ceil(MOST_LOAD).next_power_of_two()];
        Self { buckets, null: None, hasher: RandomState::default() }
    }

    pub(super) fn capacity(&self) -> usize {
        self.buckets.len() * MOST_LOAD / 2
    }

    #[inline(always)]
    fn wrap(&self, position: usize) -> usize {
        position & (self.buckets.len() - 1)
    }

    /// The bucket at which a search starts.
    #[inline(always)]
    pub(super) fn home(&self, word: Option<u64>) -> u32 {
        self.wrap(self.hasher.hash_one(word.unwrap_or(0)) as usize) as u32
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, homes: &[u32]) {
        homes.iter().for_each(|&home| prefetch(&self.buckets[home as usize]));
    }

    /// The key's slot if it is in its first bucket, as most are, and otherwise [`UNKNOWN`].
    #[inline(always)]
    pub(super) fn guess(&self, word: Option<u64>, home: u32) -> u32 {
        word.map_or(UNKNOWN, |word| self.buckets[home as usize].slot(word))
    }

    #[inline(always)]
    pub(super) fn find(&self, word: Option<u64>, home: u32) -> Option<u32> {
        let Some(word) = word else { return self.null };
        // After removals, every bucket of a small index may have been passed.
        for step in 0..self.buckets.len() {
            let bucket = &self.buckets[self.wrap(home as usize + step)];
            match bucket.slot(word) {
                UNKNOWN if bucket.passed == 0 => break,
                UNKNOWN => {}
                slot => return Some(slot),
            }
        }
        None
    }

    /// The index must have fewer keys than its capacity.
    #[inline(always)]
    pub(super) fn insert(&mut self, word: Option<u64>, home: u32, slot: u32) {
        let Some(word) = word else { return self.null = Some(slot) };
        let mut at = home as usize;
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lane_with(0) {
                (bucket.words[lane], bucket.slots[lane]) = (word, slot + 1);
                return;
            }
            bucket.passed += 1;
            at = self.wrap(at + 1);
        }
    }

    /// The slot must have been inserted with this key.
    #[inline(always)]
    pub(super) fn remove(&mut self, home: u32, slot: u32) {
        if self.null.take_if(|null| *null == slot).is_some() {
            return;
        }
        let mut at = home as usize;
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(lane) = bucket.lane_with(slot + 1) {
                bucket.slots[lane] = 0;
                return;
            }
            bucket.passed = bucket.passed.checked_sub(1).expect("a live slot is in the index");
            at = self.wrap(at + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colliding_keys_are_found_as_buckets_fill_and_drain() {
        let (mut rng, mut index) = (fastrand::Rng::with_seed(1), WordIndex::with_capacity(14));
        let words = [None, Some(u64::MAX)].into_iter().chain((0..40).map(Some));
        let keys: Vec<_> = words.map(|word| (word, rng.u32(..2))).collect();
        let mut live = Vec::new();
        for _ in 0..5000 {
            let slot = rng.u32(..keys.len() as u32);
            let (word, home) = keys[slot as usize];
            if let Some(at) = live.iter().position(|&it| it == slot) {
                index.remove(home, live.swap_remove(at));
            } else if live.len() < index.capacity() {
                index.insert(word, home, slot);
                live.push(slot);
            }
            for (slot, &(word, home)) in (0..).zip(&keys) {
                let expected = live.contains(&slot).then_some(slot);
                assert_eq!(index.find(word, home), expected);
                assert!([expected.unwrap_or(UNKNOWN), UNKNOWN].contains(&index.guess(word, home)));
            }
        }
        live.iter().for_each(|&slot| index.remove(keys[slot as usize].1, slot));
        assert!(index.buckets.iter().all(|bucket| bucket.passed == 0 && bucket.slots == [0; LANES]));
    }
}
