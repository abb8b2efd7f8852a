//! How long a text that is written in memory may grow.
//!
//! An array can hold one long string a million times, so a small value may have a text that no
//! memory holds, and nothing can interrupt its writing.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_xdm::{Error, Result};

static LONGEST: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Sets the most bytes of one serialised value, for the whole process. At first there is no limit.
pub fn limit_text(bytes: usize) {
    LONGEST.store(bytes, Relaxed);
}

/// Fails once the length of a text has outgrown the limit.
#[inline]
pub(super) fn check(bytes: usize) -> Result<()> {
    if bytes > LONGEST.load(Relaxed) { Err(refusal()) } else { Ok(()) }
}

#[cold]
fn refusal() -> Error {
    let message = format!(
        "one value's text needs more memory than the {} MiB it may take",
        LONGEST.load(Relaxed) >> 20
    );
    Error::new("XPDY0130", message)
        .with_hint("return it as several items, or as plain XML, which is streamed")
        .fatal()
}
