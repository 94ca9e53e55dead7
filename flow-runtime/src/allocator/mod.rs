//! mimalloc, with a stack of small free blocks for each worker.
//!
//! When a window closes, the strings of thousands of keys are freed, and as many are then allocated. mimalloc
//! chains free blocks through themselves, so each of those allocations waited for a cache miss: a tenth of the
//! join's time. Addresses on a stack can be fetched ahead.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod mapped;

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use mimalloc::MiMalloc;
#[cfg(not(target_os = "linux"))]
use mimalloc::MiMalloc as Large;

#[cfg(target_os = "linux")]
use self::mapped::Large;
use crate::prefetch::hint;

/// Small blocks come in this many sizes, a step apart, and are aligned to the step.
const SIZES: usize = 8;
const STEP: usize = 16;
/// How many blocks of one size a worker keeps.
const KEPT: usize = 32 << 10;
const AHEAD: usize = 4;

/// The global allocator that `main!` installs.
pub struct Allocator;

/// By size. They are never grown, as that would allocate.
type Stacks = [Vec<*mut u8>; SIZES];

thread_local! {
    /// Null, except within [`recycling`].
    static STACKS: Cell<*mut Stacks> = const { Cell::new(ptr::null_mut()) };
}

/// Runs `work` with stacks for this thread.
pub(crate) fn recycling(work: impl FnOnce()) {
    struct Guard(*mut Stacks);

    impl Drop for Guard {
        fn drop(&mut self) {
            STACKS.set(ptr::null_mut());
            // SAFETY: it came from `Box::into_raw`, and the allocator can no longer reach it.
            for (size, blocks) in unsafe { Box::from_raw(self.0) }.iter().enumerate() {
                // SAFETY: a stack holds only unused blocks that mimalloc gave for this layout.
                blocks.iter().for_each(|&block| unsafe { MiMalloc.dealloc(block, layout_of(size)) });
            }
        }
    }

    let guard = Guard(Box::into_raw(Box::new(std::array::from_fn(|_| Vec::with_capacity(KEPT)))));
    STACKS.set(guard.0);
    work();
}

/// Which of the small sizes holds it, if any does.
#[inline(always)]
fn size_for(layout: Layout) -> Option<usize> {
    Some(layout.size().wrapping_sub(1) / STEP).filter(|&size| size < SIZES && layout.align() <= STEP)
}

#[inline(always)]
fn layout_of(size: usize) -> Layout {
    // SAFETY: the alignment is a power of two, and the size is small.
    unsafe { Layout::from_size_align_unchecked((size + 1) * STEP, STEP) }
}

/// `change` must not allocate or free.
#[inline(always)]
fn with_stack<R>(size: usize, change: impl FnOnce(&mut Vec<*mut u8>) -> Option<R>) -> Option<R> {
    // SAFETY: only this thread has the pointer, its guard is alive, and `change` does not come back here.
    change(&mut unsafe { STACKS.get().as_mut() }?[size])
}

// SAFETY: every small block is mimalloc's, with the layout of its size, on whichever thread it was allocated. So any
// free block of a size serves any request for it. All else goes to `Large` unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(size) = size_for(layout) else { return unsafe { Large.alloc(layout) } };
        let recycled = with_stack(size, |stack| {
            if let Some(later) = stack.get(stack.len().wrapping_sub(AHEAD + 1)) {
                hint(*later);
                hint(later.wrapping_add((size + 1) * STEP - 1));
            }
            stack.pop()
        });
        recycled.unwrap_or_else(|| unsafe { MiMalloc.alloc(layout_of(size)) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(size) = size_for(layout) else { return unsafe { Large.dealloc(block, layout) } };
        if with_stack(size, |stack| (stack.len() < stack.capacity()).then(|| stack.push(block))).is_none() {
            unsafe { MiMalloc.dealloc(block, layout_of(size)) }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match size_for(layout) {
            Some(size) => unsafe { MiMalloc.alloc_zeroed(layout_of(size)) },
            None => unsafe { Large.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
        match (size_for(layout), size_for(new_layout)) {
            (None, None) => unsafe { Large.realloc(block, layout, new_size) },
            (old, new) if old == new => block,
            _ => unsafe { relocate(self, block, layout, new_layout) },
        }
    }
}

/// Reallocates by copying, for a block that changes its kind.
///
/// # Safety
///
/// As for [`GlobalAlloc::realloc`].
#[inline]
unsafe fn relocate(allocator: &impl GlobalAlloc, block: *mut u8, old: Layout, new: Layout) -> *mut u8 {
    unsafe {
        let moved = allocator.alloc(new);
        if !moved.is_null() {
            ptr::copy_nonoverlapping(block, moved, old.size().min(new.size()));
            allocator.dealloc(block, old);
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_contents_and_alignment_within_and_without_recycling() {
        let (mut rng, mut blocks) = (fastrand::Rng::with_seed(1), Vec::<(*mut u8, Layout, u8)>::new());
        let mut churn = || unsafe {
            for _ in 0..20_000 {
                let (size, fill) = (rng.usize(1..200), rng.u8(..));
                let (block, layout) = if blocks.len() > rng.usize(..500) {
                    let (block, old, fill) = blocks.swap_remove(rng.usize(..blocks.len()));
                    let moved = Allocator.realloc(block, old, size);
                    assert!(
                        std::slice::from_raw_parts(moved, size.min(old.size())).iter().all(|&it| it == fill)
                    );
                    (moved, Layout::from_size_align(size, old.align()).unwrap())
                } else {
                    let layout = Layout::from_size_align(size, 1 << rng.u8(..7)).unwrap();
                    (
                        if rng.bool() { Allocator.alloc(layout) } else { Allocator.alloc_zeroed(layout) },
                        layout,
                    )
                };
                assert_eq!(block.addr() % layout.align(), 0);
                block.write_bytes(fill, size);
                if rng.u8(..3) == 0 {
                    Allocator.dealloc(block, layout)
                } else {
                    blocks.push((block, layout, fill))
                }
            }
        };
        churn();
        recycling(&mut churn);
        churn();
    }
}
