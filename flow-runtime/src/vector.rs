//! Comparing 16 bytes at once.
//!
//! On x86-64 this does without `wide`, which would add six seconds of CPU time to every first build.

/// A bit for each byte that is one of the needles.
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "a function that enables a target feature cannot be `inline(always)`")]
#[inline(always)]
pub(crate) fn matches<const N: usize>(bytes: [u8; 16], needles: [u8; N]) -> u32 {
    use std::arch::x86_64::*;

    // SAFETY: every x86-64 processor has SSE2, and no pointer is involved.
    unsafe {
        let mut found = _mm_setzero_si128();
        for needle in needles {
            found = _mm_or_si128(found, _mm_cmpeq_epi8(bytemuck::cast(bytes), _mm_set1_epi8(needle as i8)));
        }
        _mm_movemask_epi8(found) as u32
    }
}

/// A bit for each byte that is one of the needles.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn matches<const N: usize>(bytes: [u8; 16], needles: [u8; N]) -> u32 {
    use wide::u8x16;

    let (bytes, mut found) = (u8x16::from_array(bytes), u8x16::ZERO);
    for needle in needles {
        found |= bytes.simd_eq(u8x16::splat(needle));
    }
    found.to_bitmask()
}
