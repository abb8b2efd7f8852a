//! Cancellation, and the limits of one evaluation.

use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axml_xdm::{Error, Result};

use crate::Scratch;

/// The deepest nesting of function calls.
pub const MAX_CALL_DEPTH: usize = 100_000;
/// The longest chain of calls in tail position, which take no stack.
pub const MAX_TAIL_CALLS: usize = 50_000_000;

const CANCELLED: u8 = 1;
const INTERRUPTED: u8 = 2;

type Interruption = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
struct Signals {
    flags: AtomicU8,
    interruptions: Mutex<Vec<Interruption>>,
}

/// Lets another thread stop or interrupt an evaluation, and gives it room to spill to.
#[derive(Clone, Default)]
pub struct Control {
    signals: Arc<Signals>,
    scratch: Option<Arc<dyn Scratch>>,
}

impl Control {
    /// The same control, under which sorts, groups and joins spill to `scratch`. Without one they
    /// stay in memory.
    pub fn with_scratch(self, scratch: Arc<dyn Scratch>) -> Self {
        Self { scratch: Some(scratch), ..self }
    }

    #[inline]
    pub(crate) fn scratch(&self) -> Option<&dyn Scratch> {
        self.scratch.as_deref()
    }

    /// Makes every evaluation under this control fail soon with `axml:cancelled`.
    pub fn cancel(&self) {
        self.signals.flags.fetch_or(CANCELLED, Ordering::Relaxed);
    }

    /// Whether [`Self::cancel`] was called.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.signals.flags.load(Ordering::Relaxed) & CANCELLED != 0
    }

    /// Has the next [`Self::check`] run `work` on the evaluation's own thread, and fail if that does.
    /// The work must not hold this control, which would then never be freed.
    pub fn interrupt(&self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let mut waiting = self.interruptions();
        waiting.push(Box::new(work));
        self.signals.flags.fetch_or(INTERRUPTED, Ordering::Relaxed);
    }

    /// Fails once cancelled, and runs the interruptions that wait.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.signals.flags.load(Ordering::Relaxed) == 0 { Ok(()) } else { self.attend() }
    }

    #[cold]
    #[inline(never)]
    fn attend(&self) -> Result<()> {
        let waiting = {
            let mut waiting = self.interruptions();
            self.signals.flags.fetch_and(!INTERRUPTED, Ordering::Relaxed);
            std::mem::take(&mut *waiting)
        };
        let outcomes: Vec<_> = waiting.into_iter().map(|work| work()).collect();
        if self.is_cancelled() {
            return Err(Error::axml("cancelled", "the query was cancelled").fatal());
        }
        outcomes.into_iter().collect()
    }

    fn interruptions(&self) -> MutexGuard<'_, Vec<Interruption>> {
        self.signals.interruptions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("cancelled", &self.is_cancelled()).finish()
    }
}

/// How short of memory the process is. The evaluator cannot tell, so its host says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pressure {
    None,
    /// Queries that are gathering many items spill them, or else fail.
    High,
    /// Queries that are gathering any fail.
    Critical,
}

/// What a query may still gather under [`Pressure::High`].
pub const FEW_ITEMS: usize = 10_000;

static MOST_ITEMS: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Pressure {
    /// Applies to every evaluation in the process, until the next call.
    pub fn announce(self) {
        MOST_ITEMS.store([usize::MAX, FEW_ITEMS, 0][self as usize], Ordering::Relaxed);
    }
}

/// Asks to keep so many items in memory.
#[inline]
pub fn hold(items: usize) -> Result<()> {
    #[cold]
    fn refusal() -> Error {
        let error = Error::new("XPDY0130", "the query needs more memory than is left").fatal();
        error.with_hint(
            "a result that is counted or written as it is made takes none; variables and single groups do",
        )
    }
    if items > MOST_ITEMS.load(Ordering::Relaxed) { Err(refusal()) } else { axml_xdm::hold(items) }
}
