//! Lists where a text has some bytes, a stretch at a time, with the widest vectors that the processor has.

use crate::vector::matches;

const BLOCK: usize = 64;
/// A stretch is short enough to be in the first-level cache still when its records are read.
const STRETCH: usize = 64 * BLOCK;
/// A block's places are written in groups of this many, however many it has, which spares a branch for each.
const GROUP: usize = 4;

/// The places of all the needles, in order.
pub(super) struct Marks<'a, const N: usize> {
    text: &'a [u8],
    needles: [u8; N],
    /// Where the next stretch starts.
    scanned: usize,
    places: Vec<u32>,
    /// How many of the places have been passed.
    passed: usize,
}

impl<'a, const N: usize> Marks<'a, N> {
    pub(super) fn new(text: &'a [u8], from: usize, needles: [u8; N]) -> Self {
        Self { text, needles, scanned: from, places: Vec::new(), passed: 0 }
    }

    /// Goes on from another place in the text.
    pub(super) fn restart(&mut self, from: usize) {
        if self.places.first().is_some_and(|&first| first as usize <= from) && from <= self.scanned {
            self.passed = self.places.partition_point(|&place| (place as usize) < from);
        } else {
            *self = Self::new(self.text, from, self.needles);
        }
    }

    /// The next `count` places, if there are that many.
    #[inline(always)]
    pub(super) fn peek(&mut self, count: usize) -> Option<&[u32]> {
        if self.places.len() < self.passed + count {
            self.scan(count, self.text.len());
        }
        self.places.get(self.passed..self.passed + count)
    }

    /// The next places: about `count`, or fewer if there are not so many up to about the byte at `end`.
    pub(super) fn peek_some(&mut self, count: usize, end: usize) -> &[u32] {
        self.scan(count, end.min(self.text.len()));
        &self.places
    }

    #[inline(always)]
    pub(super) fn pass(&mut self, count: usize) {
        self.passed += count;
    }

    #[inline(never)]
    fn scan(&mut self, count: usize, end: usize) {
        self.places.drain(..std::mem::take(&mut self.passed));
        while self.places.len() < count && self.scanned < end {
            let stretch = &self.text[self.scanned..self.text.len().min(self.scanned + STRETCH)];
            let (blocks, rest) = stretch.as_chunks();
            list_widest(blocks, self.needles, self.scanned as u32, &mut self.places);
            self.scanned += stretch.len();
            let rest = ((self.scanned - rest.len()) as u32..).zip(rest);
            self.places.extend(rest.filter(|(_, byte)| self.needles.contains(byte)).map(|(place, _)| place));
        }
    }
}

impl<const N: usize> Iterator for Marks<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = self.peek(1)?[0];
        self.pass(1);
        Some(place as usize)
    }
}

#[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "only so can vectors be chosen at run time"))]
fn list_widest<const N: usize>(blocks: &[[u8; BLOCK]], needles: [u8; N], start: u32, places: &mut Vec<u32>) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("popcnt") {
        if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2") {
            // SAFETY: the processor has the features that the function is compiled for.
            return unsafe { x86::list_avx512(blocks, needles, start, places) };
        } else if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { x86::list_avx2(blocks, needles, start, places) };
        }
    }
    list_portably(blocks, needles, start, places);
}

fn list_portably<const N: usize>(
    blocks: &[[u8; BLOCK]],
    needles: [u8; N],
    start: u32,
    places: &mut Vec<u32>,
) {
    list(blocks, start, places, |block| {
        block.as_chunks().0.iter().rfold(0, |mask, &chunk| mask << 16 | u64::from(matches(chunk, needles)))
    });
}

/// Appends the place of each bit that `mask_of` sets. The first block is at `start`.
#[inline(always)]
fn list(blocks: &[[u8; BLOCK]], start: u32, places: &mut Vec<u32>, mask_of: impl Fn(&[u8; BLOCK]) -> u64) {
    let (mut masks, mut end) = ([0; STRETCH / BLOCK], places.len());
    let mut count = 0;
    for (mask, block) in masks.iter_mut().zip(blocks) {
        *mask = mask_of(block);
        count += mask.count_ones() as usize;
    }
    places.resize(end + count + 2 * GROUP, 0);
    for (mut mask, start) in masks[..blocks.len()].iter().copied().zip((start..).step_by(BLOCK)) {
        let mut at = end;
        end += mask.count_ones() as usize;
        let mut write_group = || {
            for place in &mut places[at..at + GROUP] {
                *place = start + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
            }
            at += GROUP;
            mask != 0
        };
        write_group();
        while write_group() {}
    }
    places.truncate(end);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{BLOCK, STRETCH, list};

    /// One instruction gathers the places of a block, where `list` takes several for each.
    #[target_feature(enable = "avx512bw,avx512vbmi2,popcnt")]
    pub(super) fn list_avx512<const N: usize>(
        blocks: &[[u8; BLOCK]],
        needles: [u8; N],
        start: u32,
        places: &mut Vec<u32>,
    ) {
        const LANES: usize = 16;
        let needles = needles.map(|needle| _mm512_set1_epi8(needle as i8));
        let (mut masks, mut count, mut end) = ([0; STRETCH / BLOCK], 0, places.len());
        for (mask, block) in masks.iter_mut().zip(blocks) {
            for needle in needles {
                *mask |= _mm512_cmpeq_epi8_mask(vector(*block), needle);
            }
            count += mask.count_ones() as usize;
        }
        places.resize(end + count + LANES, 0);
        let (room, offsets) = (&mut places[..], vector(std::array::from_fn(|at| at as u8)));
        for (&mask, start) in masks[..blocks.len()].iter().zip((start..).step_by(BLOCK)) {
            let (mut found, mut at) = (_mm512_maskz_compress_epi8(mask, offsets), end);
            end += mask.count_ones() as usize;
            loop {
                let first = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(found));
                let first = _mm512_add_epi32(first, _mm512_set1_epi32(start as i32));
                let first: [u32; LANES] =
                    cast([_mm512_castsi512_si256(first), _mm512_extracti64x4_epi64::<1>(first)]);
                room[at..at + LANES].copy_from_slice(&first);
                (found, at) = (_mm512_alignr_epi32::<4>(found, found), at + LANES);
                if at >= end {
                    break;
                }
            }
        }
        places.truncate(end);
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn vector(bytes: [u8; BLOCK]) -> __m512i {
        let [a, b, c, d, e, f, g, h]: [i64; 8] = cast(bytes);
        _mm512_setr_epi64(a, b, c, d, e, f, g, h)
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub(super) fn list_avx2<const N: usize>(
        blocks: &[[u8; BLOCK]],
        needles: [u8; N],
        start: u32,
        places: &mut Vec<u32>,
    ) {
        let needles = needles.map(|needle| _mm256_set1_epi8(needle as i8));
        list(blocks, start, places, |block| {
            let [low, high]: [__m256i; 2] = cast(*block);
            let (mut in_low, mut in_high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
            for needle in needles {
                in_low = _mm256_or_si256(in_low, _mm256_cmpeq_epi8(low, needle));
                in_high = _mm256_or_si256(in_high, _mm256_cmpeq_epi8(high, needle));
            }
            u64::from(_mm256_movemask_epi8(in_low) as u32)
                | u64::from(_mm256_movemask_epi8(in_high) as u32) << 32
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places_of(text: &[u8], from: usize) -> Vec<u32> {
        (from..text.len()).filter(|&at| b",\n".contains(&text[at])).map(|at| at as u32).collect()
    }

    #[test]
    fn every_needle_is_found_once_from_any_place() {
        let mut rng = fastrand::Rng::with_seed(1);
        for sparseness in [2, 3, 9, 80, 9000] {
            let byte = |_| b",\n".get(rng.usize(..sparseness)).copied().unwrap_or(0xff);
            let text: Vec<_> = (0..3 * STRETCH + 70).map(byte).collect();
            let mut marks = Marks::new(&text, 0, *b",\n");
            for _ in 0..20 {
                let (from, count) = (rng.usize(..=text.len()), rng.usize(..300));
                let expected = places_of(&text, from);
                marks.restart(from);
                assert_eq!(marks.peek(count), expected.get(..count));
                assert!(marks.by_ref().take(count).eq(expected.iter().take(count).map(|&at| at as usize)));
            }
            // The narrower vectors would otherwise go untested on a processor that has wider ones.
            let (stretch, mut found) = (&text[..STRETCH], Vec::new());
            list_portably(stretch.as_chunks().0, *b",\n", 0, &mut found);
            assert_eq!(found, places_of(stretch, 0));
            #[cfg(target_arch = "x86_64")]
            #[expect(unsafe_code, reason = "the function needs features of the processor")]
            if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") {
                found.clear();
                // SAFETY: the processor has them.
                unsafe { x86::list_avx2(stretch.as_chunks().0, *b",\n", 0, &mut found) };
                assert_eq!(found, places_of(stretch, 0));
            }
        }
    }
}
