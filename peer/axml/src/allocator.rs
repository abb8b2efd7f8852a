//! The process's allocator, which counts what each thread holds, so that a greedy query can be named.
//!
//! This is the crate's one module with `unsafe`. It is sound because each call goes to mimalloc
//! unchanged, and because the counter has no destructor, so using it neither allocates nor panics.
//! The other foreign calls take no pointer.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use mimalloc::MiMalloc;

use crate::thrift;

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
}

/// The bytes that this thread has allocated, less those that it has freed.
pub fn allocated() -> isize {
    HELD.get().cast_signed()
}

pub fn release_free_memory() {
    // mimalloc ignores a thread that has never allocated.
    drop(std::hint::black_box(Box::new(0u8)));
    unsafe { libmimalloc_sys::mi_collect(true) }
}

#[cfg(target_os = "linux")]
fn control(option: libc::c_int, value: bool) -> libc::c_int {
    let unused: libc::c_ulong = 0;
    unsafe { libc::prctl(option, libc::c_ulong::from(value), unused, unused, unused) }
}

pub fn huge_pages_allowed() -> bool {
    cfg_select! {
        target_os = "linux" => control(libc::PR_GET_THP_DISABLE, false) == 0,
        _ => false,
    }
}

pub fn allow_huge_pages(_allowed: bool) {
    #[cfg(target_os = "linux")]
    control(libc::PR_SET_THP_DISABLE, !_allowed);
}

#[inline(always)]
fn count(taken: usize, freed: usize) {
    if taken >= thrift::LARGE {
        thrift::note_large(taken);
    }
    HELD.with(|held| held.set(held.get().wrapping_add(taken).wrapping_sub(freed)));
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        unsafe { MiMalloc.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}
