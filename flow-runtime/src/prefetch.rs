//! Asking for memory ahead of its use.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

/// Loads `value` into the cache. Called for many values in a tight loop, it makes their misses overlap.
///
/// It reads rather than hints, because a processor may drop hints that come in a burst: on AMD EPYC, 256 hinted
/// misses took up to three times as long.
#[inline(always)]
pub(crate) fn prefetch<T: Copy>(value: &T) {
    // SAFETY: a `Copy` type has no `UnsafeCell`, so nothing writes to it while it is borrowed.
    unsafe { read_ends(value) }
}

/// As [`prefetch`], for any type.
#[inline(always)]
pub(crate) fn prefetch_exclusive<T>(value: &mut T) {
    // SAFETY: nothing else can reach the value.
    unsafe { read_ends(value) }
}

/// # Safety
///
/// Nothing may be writing to the value, even through an atomic.
#[inline(always)]
unsafe fn read_ends<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<MaybeUninit<u8>>();
    // SAFETY: both bytes lie within the value, and are read as bytes that may be padding.
    unsafe {
        if size_of::<T>() > 0 {
            start.read_volatile();
        }
        if size_of::<T>() > align_of::<T>() {
            start.add(size_of::<T>() - 1).read_volatile();
        }
    }
}

/// Suggests loading a cache line, without waiting for it.
#[inline(always)]
#[allow(unused_variables, reason = "other architectures take no hint")]
fn hint(address: *const u8) {
    // SAFETY: a hint neither faults nor changes memory, whatever the address, and both instructions are in their
    // architecture's baseline.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Suggests loading the first and the last of some bytes.
#[inline(always)]
pub(crate) fn hint_ends(start: *const u8, size: usize) {
    hint(start);
    hint(start.wrapping_add(size.saturating_sub(1)));
}
