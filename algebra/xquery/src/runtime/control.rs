//! Cancellation, and the limits of one evaluation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axml_xdm::{Error, Result};

/// The deepest nesting of function calls.
pub const MAX_CALL_DEPTH: usize = 100_000;
/// The longest chain of calls in tail position, which take no stack.
pub const MAX_TAIL_CALLS: usize = 50_000_000;

/// Lets another thread stop an evaluation.
#[derive(Clone, Debug, Default)]
pub struct Control(Arc<AtomicBool>);

impl Control {
    /// Makes every evaluation under this control fail soon with `axml:cancelled`.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] was called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails once cancelled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            Err(Error::axml("cancelled", "the query was cancelled").fatal())
        } else {
            Ok(())
        }
    }
}

/// How short of memory the process is. The evaluator cannot tell, so its host says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// Queries that are gathering many items fail.
    High,
    /// Queries that are gathering any fail.
    Critical,
}

static MOST_ITEMS: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Pressure {
    /// Applies to every evaluation in the process, until the next call.
    pub fn announce(self) {
        MOST_ITEMS.store([usize::MAX, 10_000, 0][self as usize], Ordering::Relaxed);
    }
}

/// Asks to keep so many items in memory.
#[inline]
pub fn hold(items: usize) -> Result<()> {
    #[cold]
    fn refusal() -> Error {
        let error = Error::new("XPDY0130", "the query needs more memory than is left").fatal();
        error.with_hint(
            "a result that is counted or written as it is made takes none; sorts, groups and variables do",
        )
    }
    if items > MOST_ITEMS.load(Ordering::Relaxed) { Err(refusal()) } else { axml_xdm::hold(items) }
}
