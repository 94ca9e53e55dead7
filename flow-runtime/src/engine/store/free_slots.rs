//! Which slot a new key gets.
//!
//! Keys that are born together are used and removed together, so they should lie together. Reusing each slot as
//! soon as it is free would scatter them over the whole table. Instead, free slots gather until they are a good
//! share of it, and are then given out in ascending order.

use std::mem;

/// A table grows until one slot in this many is free.
const SHARE: usize = 8;

#[derive(Default)]
pub(super) struct FreeSlots {
    /// The slots to give out, in descending order, so that the next is popped off the end.
    offered: Vec<u32>,
    /// A bit for each slot that was freed since the last offer.
    freed: Vec<u64>,
    freed_count: usize,
}

impl FreeSlots {
    pub(super) fn len(&self) -> usize {
        self.offered.len() + self.freed_count
    }

    #[inline(always)]
    pub(super) fn add(&mut self, slot: u32) {
        let word = slot as usize / 64;
        if word >= self.freed.len() {
            self.freed.resize(word + 1, 0);
        }
        self.freed[word] |= 1 << (slot % 64);
        self.freed_count += 1;
    }

    /// `None` if the table, which has this many slots, should grow instead.
    #[inline(always)]
    pub(super) fn take(&mut self, slots: usize) -> Option<u32> {
        if self.offered.is_empty() && self.freed_count * SHARE > slots {
            self.offer();
        }
        self.offered.pop()
    }

    /// The slots that are given out next, up to this many.
    pub(super) fn upcoming(&self, count: usize) -> &[u32] {
        &self.offered[self.offered.len().saturating_sub(count)..]
    }

    #[cold]
    fn offer(&mut self) {
        self.offered.extend(set_bits(self.freed.iter_mut().map(mem::take)));
        self.offered.reverse();
        self.freed_count = 0;
    }
}

/// The positions of the bits that are set.
pub(super) fn set_bits(words: impl Iterator<Item = u64>) -> impl Iterator<Item = u32> {
    (0..).zip(words).flat_map(|(number, word): (u32, u64)| {
        let rest = std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)));
        rest.take_while(|&word| word != 0).map(move |word| number * 64 + word.trailing_zeros())
    })
}
