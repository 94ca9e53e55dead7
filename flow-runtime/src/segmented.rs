//! A vector that grows without being copied.
//!
//! When a `Vec` of millions of keys doubles, it copies them all into fresh memory while the other workers wait.

use std::ops::{Index, IndexMut};

/// A power of two, so that finding an item costs a shift and a mask.
const SEGMENT_ITEMS: usize = 1 << 16;

/// Every segment but the last is full. Only the first starts small, so that a short vector takes little memory.
pub(crate) struct SegmentedVec<T>(Vec<Vec<T>>);

impl<T> Default for SegmentedVec<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> SegmentedVec<T> {
    /// Appends what `fill` makes until there are at least `len` items.
    pub(crate) fn grow(&mut self, len: usize, mut fill: impl FnMut() -> T) {
        for number in self.0.len().saturating_sub(1)..len.div_ceil(SEGMENT_ITEMS) {
            if number == self.0.len() {
                self.0.push(Vec::with_capacity(if number == 0 { 0 } else { SEGMENT_ITEMS }));
            }
            let (segment, wanted) = (&mut self.0[number], SEGMENT_ITEMS.min(len - number * SEGMENT_ITEMS));
            // A capacity that is a power of two never overshoots the segment's size.
            segment.reserve_exact(wanted.next_power_of_two().saturating_sub(segment.len()));
            segment.resize_with(wanted.max(segment.len()), &mut fill);
        }
    }
}

impl<T> Index<usize> for SegmentedVec<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, at: usize) -> &T {
        &self.0[at / SEGMENT_ITEMS][at % SEGMENT_ITEMS]
    }
}

impl<T> IndexMut<usize> for SegmentedVec<T> {
    #[inline(always)]
    fn index_mut(&mut self, at: usize) -> &mut T {
        &mut self.0[at / SEGMENT_ITEMS][at % SEGMENT_ITEMS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_values_and_those_past_the_first_segment_never_move() {
        let (mut items, mut next) = (SegmentedVec::default(), 0..);
        let mut grow = |items: &mut SegmentedVec<usize>, len| items.grow(len, || next.next().unwrap());
        [0, 3, 1, SEGMENT_ITEMS, SEGMENT_ITEMS + 1].into_iter().for_each(|len| grow(&mut items, len));
        let address = &raw const items[SEGMENT_ITEMS];
        [4 * SEGMENT_ITEMS + 5, 7].into_iter().for_each(|len| grow(&mut items, len));
        assert_eq!(&raw const items[SEGMENT_ITEMS], address);
        assert!((0..4 * SEGMENT_ITEMS + 5).all(|at| items[at] == at));
    }
}
