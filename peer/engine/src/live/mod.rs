//! Queries that keep answering, and documents that keep themselves current.
//!
//! - The `hub` hears of each commit. It runs the feeds of every watch on this peer's documents,
//!   and rings the `wakers` of whatever must be evaluated again.
//! - A `link` carries all the feeds between two peers.
//! - A watch's `maintainer` turns rows into changes to its `answer`, which readers take at their own pace.
//! - A running plan is a watch for each `stage`, joined by `channels` and driven by an `inflow` of events.
//! - The `schedule` runs the `activation` of timed and pushed calls, and a `subscription` is a
//!   stored watch with an `outlet`.
//!
//! Nothing here has a thread of its own while it waits.

mod activation;
mod answer;
mod batch;
mod channels;
mod events;
mod feedback;
mod history;
mod hub;
mod inbox;
mod inflow;
mod journal;
mod link;
mod maintainer;
mod outlet;
mod placement;
mod pushed;
mod schedule;
mod stage;
mod stored_call;
mod subscription;
mod syndication;
#[cfg(test)]
mod tests;
mod wakers;
mod watcher;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;

pub use activation::Activated;
pub use answer::{Event, Trouble};
pub use events::Window;
pub use outlet::Outlet;
pub use subscription::{Standing, Subscription};
pub use watcher::Watcher;

use crate::Engine;

/// Past this many, the commits or changes that wait for their turn are merged.
const BACKLOG: usize = 256;

#[derive(Default)]
pub(crate) struct Live {
    jobs: Arc<hub::Jobs>,
    links: link::Links,
    wakers: Arc<wakers::Wakers>,
    watches: Mutex<HashMap<u64, Weak<watcher::Watch>>>,
    schedule: schedule::Schedule,
    windows: events::Windows,
    inflows: inflow::Inflows,
    journal: journal::Journal,
    subscriptions: subscription::Subscriptions,
    /// For work that reads whole documents or waits for other peers.
    heavy: Turns,
    /// For work on a change, which must not wait behind that.
    light: Turns,
    /// For calls and deliveries, which may wait long for the web.
    outward: Turns,
}

struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(16))
    }
}

impl Turns {
    /// Runs work that blocks, once there is a turn for it. `None` means that it panicked.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let _turn = self.0.acquire().await.ok()?;
        tokio::task::spawn_blocking(work).await.ok()
    }
}

impl Engine {
    /// Starts the timed and pushed calls and the subscriptions. Call it once, after [`Self::reach`].
    pub fn run_stored_work(&self) {
        subscription::start(self);
        self.network().runtime().spawn(schedule::run(self.clone()));
    }

    fn live(&self) -> &Live {
        &self.0.live
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(self.network().runtime().spawn(task).abort_handle())
    }
}

/// How many rounds are done the slow way before the incremental way is tried again. Each failure in a row doubles it.
#[derive(Default)]
struct Backoff {
    failures: u32,
    rounds: u32,
}

impl Backoff {
    fn fail(&mut self) {
        (self.rounds, self.failures) = (1 << self.failures, 6.min(self.failures + 1));
    }

    fn is_over(&self) -> bool {
        self.rounds == 0
    }

    /// Counts a slow round, and says whether one is due.
    fn count_round(&mut self) -> bool {
        self.rounds.checked_sub(1).map(|left| self.rounds = left).is_some()
    }
}

/// Stops its task when dropped.
struct Task(tokio::task::AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Cancels its evaluation when dropped.
#[derive(Default)]
struct Cancel(axml_xquery::Control);

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Starts to follow commits and members.
pub(crate) fn start(engine: &Engine) {
    hub::start(engine);
    engine.listen(link::PROTOCOL, link::attend);
    history::sweep(engine);
    let runtime = engine.network().runtime();
    runtime.spawn(events::expire(engine.clone()));
    runtime.spawn(journal::write(engine.clone()));
    runtime.spawn(journal::watch_lag(engine.clone()));
    let (engine, mut members) = (engine.clone(), engine.network().events());
    runtime.spawn(async move {
        loop {
            match members.recv().await {
                Ok(event) => engine.journal_member(event),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
            engine.live().wakers.ring_all();
        }
    });
}
