//! The process's allocator: mimalloc, with a count of what each thread holds, and spare blocks.
//!
//! This is the crate's one module with `unsafe`. It is sound because:
//! - the thread's state has no destructor, so using it neither allocates nor panics;
//! - every small size is padded to whole words, so the blocks on one shelf are interchangeable;
//! - a spare block belongs to nobody, so its first word can link it to the next;
//! - the other foreign calls take no pointer, and what runs at load time needs nothing set up.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr;

use mimalloc::MiMalloc;

use crate::thrift;

const WORD: usize = size_of::<usize>();
/// There is a shelf of spare blocks for each number of words below this.
const SHELVES: usize = 128;
const WORDS_ON_A_SHELF: usize = 1024;

struct Shelf {
    top: Cell<*mut u8>,
    /// In words. It is 0 outside [`with_spares`].
    room: Cell<usize>,
}

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
    static SPARES: [Shelf; SHELVES] =
        const { [const { Shelf { top: Cell::new(ptr::null_mut()), room: Cell::new(0) } }; SHELVES] };
}

/// Runs `work` with small blocks reused last in, first out, so that they are still in the processor's
/// cache. mimalloc goes round whole pages, which for dozens of threads no cache holds.
pub fn with_spares<T>(work: impl FnOnce() -> T) -> T {
    SPARES.with(|shelves| shelves.iter().for_each(|shelf| shelf.room.set(WORDS_ON_A_SHELF)));
    let outcome = work();
    for words in 1..SHELVES {
        let layout = Layout::array::<usize>(words).expect("a small size");
        while let Some(block) = take_spare(layout) {
            unsafe { MiMalloc.dealloc(block, layout) }
        }
        SPARES.with(|shelves| shelves[words].room.set(0));
    }
    outcome
}

#[inline(always)]
fn padded(size: usize, align: usize) -> Layout {
    // A size near the greatest could not be padded, and no shelf holds it.
    let (size, align) =
        if size < SHELVES * WORD { (size.next_multiple_of(WORD), align.max(WORD)) } else { (size, align) };
    unsafe { Layout::from_size_align_unchecked(size, align) }
}

#[inline(always)]
fn on_shelf<T>(layout: Layout, work: impl FnOnce(&Shelf, usize) -> Option<T>) -> Option<T> {
    let words = layout.size() / WORD;
    SPARES.with(|shelves| work(shelves.get(words).filter(|_| layout.align() == WORD)?, words))
}

#[inline(always)]
fn take_spare(layout: Layout) -> Option<*mut u8> {
    on_shelf(layout, |shelf, words| {
        let block = Some(shelf.top.get()).filter(|block| !block.is_null())?;
        shelf.top.set(unsafe { block.cast::<*mut u8>().read() });
        shelf.room.set(shelf.room.get() + words);
        Some(block)
    })
}

/// Takes a block that has been freed, if there is room for it.
#[inline(always)]
unsafe fn keep_spare(block: *mut u8, layout: Layout) -> Option<()> {
    on_shelf(layout, |shelf, words| {
        shelf.room.set(shelf.room.get().checked_sub(words)?);
        unsafe { block.cast::<*mut u8>().write(shelf.top.replace(block)) };
        Some(())
    })
}

/// The bytes that this thread has allocated, less those that it has freed.
pub fn allocated() -> isize {
    HELD.get().cast_signed()
}

/// Runs before mimalloc sets itself up, which would tie up two huge pages for as long as a peer runs.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array.00100")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn start_small() {
        thrift::forgo_huge_pages();
    }
    start_small
};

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

// Inlined, these would be copied to every allocation of the program.
unsafe impl GlobalAlloc for Counting {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        let layout = padded(layout.size(), layout.align());
        take_spare(layout).unwrap_or_else(|| match layout.align() {
            // Every block is aligned to a word, and this entry is shorter.
            ..=WORD => unsafe { libmimalloc_sys::mi_malloc(layout.size()).cast() },
            _ => unsafe { MiMalloc.alloc(layout) },
        })
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        unsafe { MiMalloc.alloc_zeroed(padded(layout.size(), layout.align())) }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let [old, new] = [layout.size(), size].map(|size| padded(size, layout.align()));
        let Some(spare) = take_spare(new) else {
            count(size, layout.size());
            return unsafe { MiMalloc.realloc(block, old, new.size()) };
        };
        count(size, 0);
        unsafe {
            spare.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.dealloc(block, layout);
        }
        spare
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        let layout = padded(layout.size(), layout.align());
        unsafe { keep_spare(block, layout).unwrap_or_else(|| MiMalloc.dealloc(block, layout)) }
    }
}

#[cfg(test)]
#[test]
fn spare_blocks_keep_contents_apart_and_the_count_right() {
    let before = allocated();
    with_spares(|| {
        let mut lists: Vec<Vec<u8>> = vec![Vec::new(); 61];
        for step in 0..20_000usize {
            let (mark, length) = (step % 61, step * step % 1201);
            assert!(lists[mark].iter().all(|byte| usize::from(*byte) == mark));
            if step % 7 == 0 {
                lists[mark] = Vec::new();
            }
            lists[mark].resize(length, mark as u8);
            lists[mark].shrink_to_fit();
        }
        let held: usize = lists.iter().map(|list| list.capacity() + size_of_val(list)).sum();
        assert_eq!(allocated() - before, held as isize);
    });
    assert_eq!(allocated(), before);
    assert!(SPARES.with(|shelves| shelves.iter().all(|shelf| shelf.top.get().is_null())));
}
