//! Keeps a peer at rest small, without slowing one at work.
//!
//! Huge pages speed up queries that gather much, but a small heap spread over them holds several
//! times what it uses. And the allocator returns freed memory only while it is being called. So a
//! peer has huge pages only once it asks for a vast block, and tidies up when its work has stopped.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{io, thread};

use crate::allocator;

/// The least size of a block that counts as large.
pub const LARGE: usize = 256 << 10;
/// Beside a block of this size, what huge pages waste is little.
const VAST: usize = 16 << 20;
/// Large blocks that add up to this within one period mean work.
const AT_WORK: usize = 4 << 20;
const PERIOD: Duration = Duration::from_secs(5);

static ASKED: AtomicUsize = AtomicUsize::new(0);
/// Set while huge pages are off by this module's doing.
static RESTING: AtomicBool = AtomicBool::new(false);

/// Called by the allocator, so it must not allocate.
#[cold]
pub fn note_large(size: usize) {
    ASKED.fetch_add(size, Relaxed);
    if size >= VAST {
        take_huge_pages();
    }
}

/// A process that was started without them stays so.
pub fn forgo_huge_pages() {
    if allocator::huge_pages_allowed() {
        allocator::allow_huge_pages(false);
        RESTING.store(true, Relaxed);
    }
}

pub fn take_huge_pages() {
    if RESTING.swap(false, Relaxed) {
        allocator::allow_huge_pages(true);
    }
}

pub fn start() -> io::Result<()> {
    let tidy = || {
        loop {
            thread::sleep(PERIOD);
            if ASKED.swap(0, Relaxed) < AT_WORK {
                forgo_huge_pages();
                allocator::release_free_memory();
            }
        }
    };
    thread::Builder::new().name("thrift".into()).spawn(tidy).map(drop)
}
