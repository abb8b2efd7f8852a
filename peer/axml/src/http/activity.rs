//! The requests under way, and totals of those that have ended.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axml_engine::Control;
use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

/// The upper bounds of the histogram of durations, in seconds.
pub const BUCKETS: [f64; 6] = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0];
/// On stopping, how long requests may go on, and then how long they get to notice their cancellation.
const GRACE: Duration = Duration::from_secs(2);

/// A request under way.
pub struct Task {
    pub id: u64,
    pub started: Instant,
    pub control: Control,
    /// Set once the request has a JSON body that has been read.
    pub body: OnceLock<(String, Bytes)>,
}

impl Task {
    /// For a wait on the client: one that has stopped reading does not keep a cancelled request alive.
    pub fn patience(&self) -> impl Fn(bool) -> bool {
        |is_still| !(is_still && self.control.is_cancelled())
    }
}

/// The requests that one route has answered.
#[derive(Clone, Default)]
pub struct Totals {
    pub by_status: BTreeMap<u16, u64>,
    pub within: [u64; BUCKETS.len()],
    pub seconds: f64,
}

/// A route's method and path, as the table of routes has them.
pub type RouteKey = (&'static str, &'static str);

#[derive(Default)]
struct State {
    begun: u64,
    running: BTreeMap<u64, Arc<Task>>,
    totals: BTreeMap<RouteKey, Totals>,
    stopping: bool,
}

#[derive(Default)]
pub struct Activity {
    state: Mutex<State>,
    idle: Condvar,
}

impl Activity {
    pub fn begin(&self) -> Arc<Task> {
        let mut state = self.state.lock();
        state.begun += 1;
        let task = Arc::new(Task {
            id: state.begun,
            started: Instant::now(),
            control: Control::default(),
            body: OnceLock::new(),
        });
        state.running.insert(task.id, task.clone());
        task
    }

    /// Gives the time at which it ended.
    pub fn end(&self, task: &Task, route: RouteKey, status: u16) -> Instant {
        let now = Instant::now();
        let seconds = (now - task.started).as_secs_f64();
        tracing::debug!(method = route.0, route = route.1, status, seconds, "request");
        let mut state = self.state.lock();
        state.running.remove(&task.id);
        let totals = state.totals.entry(route).or_default();
        *totals.by_status.entry(status).or_default() += 1;
        totals.seconds += seconds;
        for (count, bound) in totals.within.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
        if state.stopping && state.running.is_empty() {
            self.idle.notify_all();
        }
        now
    }

    /// Oldest first.
    pub fn running(&self) -> Vec<Arc<Task>> {
        self.state.lock().running.values().cloned().collect()
    }

    pub fn totals(&self) -> BTreeMap<RouteKey, Totals> {
        self.state.lock().totals.clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().stopping
    }

    /// Refuses new requests, lets those under way end, and cancels the ones that take too long.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        state.stopping = true;
        for _ in 0..2 {
            self.idle.wait_while_for(&mut state, |state| !state.running.is_empty(), GRACE);
            state.running.values().for_each(|task| task.control.cancel());
        }
    }
}
