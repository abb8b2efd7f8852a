//! The threads that connections run on.
//!
//! A connection begins on a thread of its own. Once it sends only quick queries it joins a *lane*: one
//! thread for many connections, which goes from each to the next without sleeping, and with its caches
//! warm. If a request there turns out slow, it keeps that thread, and the lane goes on in a new one.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{io, thread};

use mio::{Events, Poll, Registry, Token};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::connection::Connection;
use super::driver::Change;
use crate::allocator;

const STACK: usize = 8 << 20;
/// A request holds up its lane for between one and two of these.
const PATROL: Duration = Duration::from_millis(2);
/// How often a lane closes the connections that have been idle too long.
const SWEEP: Duration = Duration::from_secs(10);

/// Whoever has this runs the lane.
struct Baton {
    poll: Poll,
    events: Events,
    ready: VecDeque<(Token, Change)>,
    /// The turns until it looks for events again: enough to answer and to send for all that were ready.
    round: usize,
    swept: Instant,
}

struct Lane {
    registry: Registry,
    waiting: Mutex<HashMap<Token, Box<Connection>>>,
    /// The baton lies here during a turn, with the turn's number.
    rest: Mutex<Option<(usize, Baton)>>,
    turns: AtomicUsize,
}

#[derive(Default)]
pub struct Lanes {
    /// One for each core, opened when first needed.
    open: Mutex<Vec<Arc<Lane>>>,
    joined: AtomicUsize,
    is_patrolled: AtomicBool,
    has_work: Notify,
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new()
        .name("http".into())
        .stack_size(STACK)
        .spawn(|| allocator::with_spares(work))
        .map(drop)
}

impl Lanes {
    /// To be called within the runtime.
    pub fn start() -> Arc<Self> {
        let lanes = Arc::<Self>::default();
        tokio::spawn(lanes.clone().patrol());
        lanes
    }

    pub fn give_thread(self: &Arc<Self>, connection: Box<Connection>) -> io::Result<()> {
        let lanes = self.clone();
        spawn(move || _ = lanes.attend(connection))
    }

    /// Serves one connection until it ends or joins a lane.
    fn attend(self: &Arc<Self>, mut connection: Box<Connection>) -> Option<()> {
        loop {
            if !connection.advance()? {
                if connection.is_quick() {
                    connection = self.join(connection)?;
                }
                connection.answer_next()?;
            }
        }
    }

    /// Gives the connection back if no lane can take it.
    fn join(self: &Arc<Self>, connection: Box<Connection>) -> Option<Box<Connection>> {
        let Ok(lane) = self.emptiest() else { return Some(connection) };
        let (token, mut waiting) = (Token(self.joined.fetch_add(1, SeqCst)), lane.waiting.lock());
        match connection.driver.report_to(&lane.registry, token) {
            Ok(()) => waiting.insert(token, connection),
            Err(_) => Some(connection),
        }
    }

    fn emptiest(self: &Arc<Self>) -> io::Result<Arc<Lane>> {
        let mut open = self.open.lock();
        let emptiest = open.iter().map(|lane| (lane.waiting.lock().len(), lane)).min_by_key(|it| it.0);
        if let Some((length, lane)) = emptiest
            && (length == 0 || open.len() >= thread::available_parallelism()?.get())
        {
            return Ok(lane.clone());
        }
        let (poll, (waiting, rest, turns)) = (Poll::new()?, Default::default());
        let lane = Arc::new(Lane { registry: poll.registry().try_clone()?, waiting, rest, turns });
        let (events, ready, swept) = (Events::with_capacity(64), VecDeque::new(), Instant::now());
        let (lanes, own) = (self.clone(), lane.clone());
        spawn(move || lanes.run(&own, Baton { poll, events, ready, round: 0, swept }))?;
        open.push(lane.clone());
        Ok(lane)
    }

    /// Serves a lane until another thread takes it over.
    fn run(self: &Arc<Self>, lane: &Lane, mut baton: Baton) {
        loop {
            let (token, change) = baton.next(lane);
            let Some(mut connection) = lane.waiting.lock().remove(&token) else { continue };
            let turn = lane.turns.fetch_add(1, SeqCst);
            *lane.rest.lock() = Some((turn, baton));
            if !self.is_patrolled.load(SeqCst) {
                self.has_work.notify_one();
            }
            connection.driver.note(change);
            let has_answer = connection.advance();
            let Some(rested) = lane.take(turn) else {
                connection.driver.stop_reporting_to(&lane.registry);
                if has_answer.is_some() {
                    self.attend(connection);
                }
                return;
            };
            baton = rested;
            let Some(has_answer) = has_answer else { continue };
            if has_answer {
                // Sending wakes a client, which may take this core, so the other requests come first.
                baton.ready.push_back((token, Change::default()));
            }
            if has_answer || connection.is_quick() {
                lane.waiting.lock().insert(token, connection);
            } else {
                connection.driver.stop_reporting_to(&lane.registry);
                _ = self.give_thread(connection).inspect_err(super::server::report);
            }
        }
    }

    /// While any lane has turns, finds a new thread for each that is held up.
    async fn patrol(self: Arc<Self>) {
        let mut seen = Vec::new();
        loop {
            let open = self.open.lock().clone();
            seen.resize(open.len(), 0);
            self.is_patrolled.store(false, SeqCst);
            let mut is_busy = false;
            for (lane, seen) in open.into_iter().zip(&mut seen) {
                let turns = lane.turns.load(SeqCst);
                let (has_moved, is_in_turn) =
                    (std::mem::replace(seen, turns) != turns, lane.rest.lock().is_some());
                is_busy |= has_moved || is_in_turn;
                if is_in_turn && !has_moved {
                    let lanes = self.clone();
                    _ = spawn(move || {
                        lane.take(turns - 1).into_iter().for_each(|baton| lanes.run(&lane, baton))
                    });
                }
            }
            if !is_busy {
                self.has_work.notified().await;
            }
            self.is_patrolled.store(true, SeqCst);
            tokio::time::sleep(PATROL).await;
        }
    }
}

impl Lane {
    /// The baton, if it still lies where this turn left it.
    fn take(&self, turn: usize) -> Option<Baton> {
        self.rest.lock().take_if(|(left_by, _)| *left_by == turn).map(|(_, baton)| baton)
    }
}

impl Baton {
    /// Waits for a connection to which something has happened.
    fn next(&mut self, lane: &Lane) -> (Token, Change) {
        loop {
            if self.round > 0
                && let Some(ready) = self.ready.pop_front()
            {
                self.round -= 1;
                return ready;
            } else if self.swept.elapsed() >= SWEEP {
                lane.waiting.lock().retain(|_, connection| !connection.has_expired());
                self.swept = Instant::now();
            }
            // It fails only if it is interrupted, and then has no events.
            _ = self
                .poll
                .poll(&mut self.events, Some(if self.ready.is_empty() { SWEEP } else { Duration::ZERO }));
            self.ready.extend(self.events.iter().map(|event| (event.token(), event.into())));
            self.round = 2 * self.ready.len();
        }
    }
}
