//! Gives each huge block a mapping of its own.
//!
//! Linux grows a mapping by moving its page tables. mimalloc would copy the block into fresh memory, while every
//! other worker waited for the one whose key table had doubled.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use mimalloc::MiMalloc;
use rustix::mm::{Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap, munmap};

use super::relocate;

/// Smaller blocks come and go often enough to be worth reusing.
const HUGE: usize = 32 << 20;
const SMALLEST_PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// Maps huge blocks, and leaves the rest to mimalloc.
pub(super) struct Large;

/// The length of the block's mapping, if it has one. The kernel aligns a whole number of huge pages to them.
#[inline(always)]
fn mapped_length(layout: Layout) -> Option<usize> {
    (layout.size() >= HUGE && layout.align() <= SMALLEST_PAGE)
        .then(|| layout.size().next_multiple_of(HUGE_PAGE))
}

/// A block of zeros, or null.
#[cold]
fn map(length: usize) -> *mut u8 {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a mapping at an address of the kernel's choice overlaps nothing, and the advice changes no contents.
    unsafe {
        let Ok(block) = mmap_anonymous(ptr::null_mut(), length, access, MapFlags::PRIVATE) else {
            return ptr::null_mut();
        };
        // A kernel without huge pages refuses, which only costs speed.
        let _ = madvise(block, length, Advice::LinuxHugepage);
        block.cast()
    }
}

// SAFETY: a block's layout alone says whether it is mapped and how long the mapping is, and a mapping is aligned to a
// page. No function here allocates.
unsafe impl GlobalAlloc for Large {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mapped_length(layout).map_or_else(|| unsafe { MiMalloc.alloc(layout) }, map)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        mapped_length(layout).map_or_else(|| unsafe { MiMalloc.alloc_zeroed(layout) }, map)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_length(layout) {
            // An allocator has no way to report a failure, which would only leak the block.
            Some(length) => _ = unsafe { munmap(block.cast(), length) },
            None => unsafe { MiMalloc.dealloc(block, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let new_layout = unsafe { Layout::from_size_align_unchecked(new_size, layout.align()) };
        match (mapped_length(layout), mapped_length(new_layout)) {
            (None, None) => unsafe { MiMalloc.realloc(block, layout, new_size) },
            (Some(old), Some(new)) => unsafe { mremap(block.cast(), old, new, MremapFlags::MAYMOVE) }
                .map_or(ptr::null_mut(), <*mut _>::cast),
            _ => unsafe { relocate(self, block, layout, new_layout) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::Allocator;

    #[test]
    fn a_block_keeps_its_contents_and_alignment_as_it_becomes_huge_and_small_again() {
        for align in [1, 64, 2 * SMALLEST_PAGE] {
            let mut layout = Layout::from_size_align(HUGE, align).unwrap();
            let mut block = unsafe { Allocator.alloc_zeroed(layout) };
            assert_eq!(unsafe { [*block, *block.add(HUGE - 1)] }, [0, 0]);
            for (mark, size) in (1..).zip([HUGE + 1, 3 * HUGE, HUGE, HUGE - 1, HUGE + 5, 100, HUGE]) {
                let last = layout.size().min(size) - 1;
                unsafe {
                    (*block, *block.add(last)) = (mark, !mark);
                    block = Allocator.realloc(block, layout, size);
                    assert_eq!(block.addr() % align, 0);
                    assert_eq!([*block, *block.add(last)], [mark, !mark]);
                    *block.add(size - 1) = 0;
                }
                layout = Layout::from_size_align(size, align).unwrap();
            }
            unsafe { Allocator.dealloc(block, layout) };
        }
    }

    #[test]
    fn a_block_that_cannot_grow_stays_as_it_was() {
        let layout = Layout::from_size_align(HUGE, 1).unwrap();
        unsafe {
            let block = Allocator.alloc(layout);
            *block = 7;
            assert!(Allocator.realloc(block, layout, isize::MAX as usize).is_null());
            assert_eq!(*block, 7);
            Allocator.dealloc(block, layout);
        }
    }
}
