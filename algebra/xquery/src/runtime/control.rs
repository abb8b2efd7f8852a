//! Cancellation, and the limits of one evaluation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
