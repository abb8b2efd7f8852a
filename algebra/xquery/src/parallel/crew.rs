//! The helpers' threads: one for each core but the first, shared by every query of the process.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::runtime::Run;

/// The main run hands on every draft, so it could not keep up with more.
const MOST_THREADS: usize = 7;

/// How many helpers can work at once.
pub static THREADS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(0, |cores| MOST_THREADS.min(cores.get() - 1))
});

static BUSY: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HELPER: RefCell<Option<Arc<Run>>> = const { RefCell::new(None) };
}

/// The run that this thread is working in, if it is a helper's.
#[inline]
pub fn helper_of_thread() -> Option<Arc<Run>> {
    HELPER.with_borrow(Option::clone)
}

/// The right to a thread that is idle, so that work never queues.
pub struct Seat(&'static ThreadPool);

impl Seat {
    pub fn take() -> Option<Self> {
        static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
        BUSY.fetch_update(Relaxed, Relaxed, |busy| (busy < *THREADS).then_some(busy + 1)).ok()?;
        // A part at which a helper panics has no draft, like any other that it fails at.
        let builder = || ThreadPoolBuilder::new().thread_name(|_| "helper".into()).panic_handler(drop);
        POOL.get_or_init(|| builder().num_threads(*THREADS).build().ok()).as_ref().map(Self)
    }

    pub fn start(self, run: Run, work: impl FnOnce(&Run) + Send + 'static) {
        self.0.spawn(move || {
            let (_seat, run) = (self, Arc::new(run));
            HELPER.set(Some(run.clone()));
            work(&run);
        });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        HELPER.set(None);
        BUSY.fetch_sub(1, Relaxed);
    }
}
