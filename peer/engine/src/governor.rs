//! Keeps heavy queries from killing a peer or starving light ones.
//!
//! A query that outlasts one period is interrupted once a period. On its own thread, it then accounts
//! for the time and memory that it has used. Once it is heavy it also waits for a turn, and a period
//! has as many turns as the machine has cores. A query that ends sooner pays for none of this.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use axml_xdm::{Error, Result};
use axml_xquery::Control;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

const PERIOD: Duration = Duration::from_millis(25);
/// The processor time after which a query is heavy.
const HEAVY: Duration = Duration::from_millis(50);
/// The processor time that a turn is sure to give, so that a query that mostly waits needs few.
const TURN: Duration = Duration::from_millis(10);
/// A query yields to lighter ones that came up to this much later.
const MOST_DEFERENCE: Duration = Duration::from_secs(1);
/// If no period ends for this long, the runtime has stopped, and no turn will come.
const STALLED: Duration = Duration::from_secs(10);

/// What the queries on one peer may use.
#[derive(Clone, Copy, Debug)]
pub struct QueryLimits {
    /// The processor time of one query on this peer. Waiting does not count.
    pub time: Duration,
    /// How many queries may be under way that have each used 50 ms of it.
    pub heavy: usize,
    /// The bytes that the calling thread has allocated and not freed, if the allocator counts them.
    pub allocated: fn() -> isize,
}

impl Default for QueryLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(600), heavy: 128, allocated: || 0 }
    }
}

#[derive(Default)]
struct Usage {
    time: Duration,
    bytes: isize,
    /// The last readings of each thread that has worked on the query.
    threads: HashMap<ThreadId, (Duration, isize)>,
    is_listed: bool,
    is_heavy: bool,
    /// The period of its last turn, and the time that it had used by then.
    turn: (u64, Duration),
    refusal: Option<Error>,
}

/// What one query has used on this peer.
#[derive(Default)]
pub struct Account(Mutex<Usage>);

/// A piece of work on a query. It is governed until this is dropped.
pub struct Governed {
    control: Control,
    account: Arc<Account>,
}

#[derive(Default)]
struct State {
    limits: QueryLimits,
    /// The queries that have been interrupted.
    accounts: Vec<Weak<Account>>,
    period: u64,
    free_turns: usize,
    /// Those that wait for a turn, first in line first.
    line: BTreeMap<(Instant, usize), Arc<Account>>,
}

/// The state's lock is taken before an account's.
#[derive(Default)]
pub struct Governor {
    /// To be interrupted when this period ends. It is the only lock that a light query takes, so
    /// that none waits behind a heavy one that was preempted while it held the state.
    due: Mutex<Vec<Weak<Governed>>>,
    state: Mutex<State>,
    turns_given: Condvar,
    has_work: Notify,
}

impl Governor {
    pub fn set_limits(&self, limits: QueryLimits) {
        self.state.lock().limits = limits;
    }

    pub fn govern(&self, control: &Control, account: &Arc<Account>) -> Arc<Governed> {
        let work = Arc::new(Governed { control: control.clone(), account: account.clone() });
        self.make_due(&work);
        work
    }

    fn make_due(&self, work: &Arc<Governed>) {
        let mut due = self.due.lock();
        let is_first = due.is_empty();
        // The query before has usually ended, and is cheaper to free now than from another thread.
        due.pop_if(|last| last.strong_count() == 0);
        due.push(Arc::downgrade(work));
        drop(due);
        if is_first {
            self.has_work.notify_one();
        }
    }

    /// Ends one period after another, for as long as there are queries.
    pub async fn run(self: Arc<Self>) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        loop {
            if self.state.lock().line.is_empty() {
                self.has_work.notified().await;
            }
            tokio::time::sleep(PERIOD).await;
            self.end_period(cores);
        }
    }

    fn end_period(self: &Arc<Self>, turns: usize) {
        let mut state = self.state.lock();
        (state.period, state.free_turns) = (state.period + 1, turns);
        state.accounts.retain(|account| account.strong_count() > 0);
        while state.free_turns > 0
            && let Some((_, account)) = state.line.pop_first()
        {
            state.give_turn(&mut account.0.lock());
        }
        self.turns_given.notify_all();
        drop(state);
        let due = std::mem::take(&mut *self.due.lock());
        due.iter().filter_map(Weak::upgrade).for_each(|work| self.interrupt(&work));
    }

    fn interrupt(self: &Arc<Self>, work: &Arc<Governed>) {
        let (governor, weak) = (self.clone(), Arc::downgrade(work));
        work.control.interrupt(move || {
            let Some(work) = weak.upgrade() else { return Ok(()) };
            // A refusal is repeated at every check, since some callers pass over an error.
            governor.review(&work).inspect_err(|_| governor.interrupt(&work))
        });
    }

    /// Runs on the query's thread.
    fn review(&self, work: &Arc<Governed>) -> Result<()> {
        let (account, time) = (&work.account, cpu_time::ThreadTime::now().as_duration());
        let mut state = self.state.lock();
        let used = state.charge(account, time);
        let place = (Instant::now() + used.min(MOST_DEFERENCE), Arc::as_ptr(account).addr());
        let had = account.0.lock().turn;
        let outcome = loop {
            let mut usage = account.0.lock();
            if let Some(refusal) = &usage.refusal {
                break Err(refusal.clone());
            }
            let has_turn = usage.turn != had || had.0 == state.period || used < had.1 + TURN;
            if !usage.is_heavy || has_turn || work.control.is_cancelled() {
                break Ok(());
            }
            if state.free_turns > 0 {
                state.give_turn(&mut usage);
                break Ok(());
            }
            drop(usage);
            if state.line.insert(place, account.clone()).is_none() {
                self.has_work.notify_one();
            }
            if self.turns_given.wait_for(&mut state, STALLED).timed_out() {
                break Ok(());
            }
        };
        state.line.remove(&place);
        drop(state);
        outcome.inspect(|()| self.make_due(work))
    }

    /// Refuses the queries that hold most memory, until they hold `wanted` bytes between them.
    /// None that holds under `least` is refused. The answer is whether any memory will come free.
    pub fn shed(&self, wanted: u64, least: u64) -> bool {
        let state = self.state.lock();
        let accounts = state.accounts.iter().filter_map(Weak::upgrade);
        let mut holders: Vec<_> = accounts
            .map(|account| {
                let usage = account.0.lock();
                (usage.refusal.is_some(), usage.bytes.max(0).unsigned_abs() as u64, account.clone())
            })
            .filter(|(_, bytes, _)| *bytes >= least)
            .collect();
        holders.sort_by_key(|(is_refused, bytes, _)| (*is_refused, *bytes));
        let mut freed = 0;
        while freed < wanted
            && let Some((_, bytes, account)) = holders.pop()
        {
            account.0.lock().refusal.get_or_insert_with(|| out_of_memory(bytes));
            freed += bytes;
        }
        self.turns_given.notify_all();
        freed > 0
    }
}

impl State {
    fn give_turn(&mut self, usage: &mut Usage) {
        if usage.turn.0 != self.period {
            usage.turn = (self.period, usage.time);
            self.free_turns -= 1;
        }
    }

    /// Adds what this thread has used since its last reading, and gives the query's time in all.
    fn charge(&mut self, account: &Arc<Account>, time: Duration) -> Duration {
        let bytes = (self.limits.allocated)();
        let mut usage = account.0.lock();
        let before = usage.threads.insert(thread::current().id(), (time, bytes)).unwrap_or((time, bytes));
        usage.time += time.saturating_sub(before.0);
        usage.bytes += bytes.wrapping_sub(before.1);
        if !std::mem::replace(&mut usage.is_listed, true) {
            self.accounts.push(Arc::downgrade(account));
        }
        if usage.time > self.limits.time {
            usage.refusal.get_or_insert_with(|| out_of_time(self.limits.time));
        } else if usage.time > HEAVY && !usage.is_heavy && usage.refusal.is_none() {
            let others =
                self.accounts.iter().filter_map(Weak::upgrade).filter(|it| !Arc::ptr_eq(it, account));
            usage.is_heavy = others.filter(|other| other.0.lock().is_heavy).count() < self.limits.heavy;
            usage.refusal = (!usage.is_heavy).then(|| busy(self.limits.heavy));
        }
        usage.time
    }
}

fn out_of_time(limit: Duration) -> Error {
    let message = format!("the query has used its {} s of processor time", limit.as_secs_f64());
    Error::axml("timeout", message).with_hint("`axml serve --max-query-time` sets the limit").fatal()
}

fn busy(limit: usize) -> Error {
    Error::axml("busy", format!("the peer has reached its limit of {limit} heavy queries at once"))
        .with_hint("try again later; `axml ps` lists them, and `axml cancel` stops one")
        .fatal()
}

fn out_of_memory(bytes: u64) -> Error {
    let message = format!("the query needs more memory than is left: it holds {} MiB", bytes >> 20);
    Error::new("XPDY0130", message).with_hint("`axml serve --max-memory` sets the limit").fatal()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A governor whose periods the test ends, and a query that has used so much.
    fn query(governor: &Governor, milliseconds: u64, bytes: isize) -> Arc<Governed> {
        let usage = Usage { time: Duration::from_millis(milliseconds), bytes, ..Usage::default() };
        governor.govern(&Control::default(), &Arc::new(Account(usage.into())))
    }

    fn code(work: &Governed) -> String {
        work.control.check().err().map(|error| error.code_text()).unwrap_or_default()
    }

    #[test]
    fn time_is_allowed_up_to_the_limit_and_the_refusal_stays() {
        let governor = Arc::<Governor>::default();
        let (within, past) = (query(&governor, 600_000, 0), query(&governor, 600_001, 0));
        governor.end_period(2);
        assert_eq!([code(&within), code(&past), code(&past)], ["", "axml:timeout", "axml:timeout"]);
        let control = past.control.clone();
        drop(past);
        assert!(control.check().is_ok());
    }

    #[test]
    fn one_heavy_query_too_many_is_refused_and_light_ones_never_are() {
        let governor = Arc::<Governor>::default();
        let mut heavy: Vec<_> = (0..129).map(|_| query(&governor, 51, 0)).collect();
        let (light, later) = (query(&governor, 50, 0), query(&governor, 51, 0));
        governor.end_period(1000);
        assert!(heavy[..128].iter().all(|work| code(work).is_empty()));
        assert_eq!([code(&heavy[128]), code(&light)], ["axml:busy", ""]);
        heavy.remove(0);
        assert_eq!(code(&later), "");
    }

    #[test]
    fn with_no_turn_free_only_heavy_queries_wait_and_the_lighter_goes_first() {
        let governor = Arc::<Governor>::default();
        let [light, heavier, heavy] = [1, 60_000, 60].map(|used| query(&governor, used, 0));
        governor.end_period(0);
        assert_eq!(code(&light), "");
        thread::scope(|threads| {
            let waiters = [&heavier, &heavy].map(|work| threads.spawn(|| code(work)));
            while governor.state.lock().line.len() < 2 && !waiters.iter().any(|it| it.is_finished()) {
                thread::yield_now();
            }
            governor.end_period(1);
            assert_eq!([&heavier, &heavy].map(|work| work.account.0.lock().turn.0), [0, 2]);
            governor.end_period(1);
        });
    }

    #[test]
    fn the_queries_that_hold_most_are_shed_and_no_more_than_needed() {
        let governor = Arc::<Governor>::default();
        let queries = [5, 300, 200, 100].map(|bytes| query(&governor, 0, bytes));
        let codes = || {
            governor.end_period(2);
            queries.each_ref().map(|work| code(work))
        };
        assert_eq!(codes(), [""; 4]);
        assert!(!governor.shed(400, 301));
        assert!(governor.shed(400, 10) && governor.shed(400, 10));
        assert_eq!(codes(), ["", "XPDY0130", "XPDY0130", ""]);
    }
}
