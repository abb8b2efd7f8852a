//! Opens watches, and reads any number of them at once.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axml_live::Bag;
use axml_tree::Hash;
use axml_xdm::{Error, Result};
use axml_xquery::Control;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::answer::{Answer, Cursor, Event, Position, Trouble};
use super::history::{self, History};
use super::maintainer::{self, Job};
use super::{Cancel, Task, stage};
use crate::scope::Scope;
use crate::{Engine, Request};

/// How long a watch outlives its last reader, so that a cursor can resume it.
pub const LINGER: Duration = Duration::from_secs(60);
const MAX_WATCHES: usize = 100_000;

/// One maintained query. It stops when dropped.
pub struct Watch {
    engine: Engine,
    id: u64,
    /// Stands for what it answers.
    asked: Hash,
    answer: Arc<Answer>,
    /// The nodes of its plan that have read it.
    receivers: Mutex<BTreeSet<usize>>,
    _running: (Task, Cancel),
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watches = self.engine.live().watches.lock();
        if watches.get(&self.id).is_some_and(|watch| watch.strong_count() == 0) {
            watches.remove(&self.id);
        }
    }
}

/// The watches that have something to read.
#[derive(Default)]
struct Ready {
    numbers: Mutex<BTreeSet<usize>>,
    bell: Notify,
}

/// Reads the changes to the answers of some queries, which are numbered from 0 as they are added.
pub struct Watcher {
    engine: Engine,
    /// Its cursors may be given back.
    is_resumable: bool,
    watches: Vec<(Arc<Watch>, u64, Position)>,
    ready: Arc<Ready>,
}

impl Engine {
    /// A reader with no watch yet.
    pub fn watcher(&self) -> Watcher {
        Watcher::new(self, true)
    }

    /// Raises the static errors of a query or a plan that is to be watched.
    pub(super) fn job(&self, request: &Request) -> Result<Job> {
        let (scope, _finish) = Scope::begin(self, request.flags(), Control::default());
        if axml_plan::is_plan(&request.query) {
            return stage::root(&scope, request).map_err(Error::without_span);
        }
        match scope.prepare(request.text()?)?.module.updating {
            true => Err(Error::new("XUST0001", "an update cannot be watched")),
            false => Ok(Job { request: request.clone(), stage: None }),
        }
    }
}

impl Watcher {
    pub(super) fn new(engine: &Engine, is_resumable: bool) -> Self {
        Self { engine: engine.clone(), is_resumable, watches: Vec::new(), ready: Arc::default() }
    }

    /// Starts to read the answer of a query or a plan, or with a cursor the changes to it since then.
    /// This blocks.
    pub fn add(&mut self, request: &Request, cursor: Option<&str>) -> Result<()> {
        let asked = serde_json::to_vec(request).map_err(|error| Error::axml("invalid", error.to_string()))?;
        let (asked, mut position) =
            (Hash::of(&asked), cursor.map_or_else(Position::start, |_| Position::lost()));
        if let Some(Cursor { watch, batch, is_empty }) = cursor.and_then(Cursor::read) {
            let running = self.engine.live().watches.lock().get(&watch).and_then(Weak::upgrade);
            if let Some(watch) = running.filter(|watch| watch.asked == asked) {
                position.batch = Some(batch);
                self.attach(watch, position);
                return Ok(());
            }
            position.had = if is_empty {
                Some(Bag::default())
            } else {
                history::recall(&self.engine, watch, asked, batch)
            };
        }
        let watch = self.open(fastrand::u64(..), asked, self.engine.job(request)?)?;
        self.attach(watch, position);
        Ok(())
    }

    /// Starts to read the watch with this name, which is started if nobody reads it yet. A receiver gets
    /// every batch the first time, and only the present answer when it comes back.
    pub(super) fn share(&mut self, name: Hash, job: Job, receiver: usize) -> Result<()> {
        let watch = self.open(crate::cache::fingerprint(name.0), name, job)?;
        let is_new = watch.receivers.lock().insert(receiver);
        self.attach(watch, if is_new { Position::start() } else { Position::default() });
        Ok(())
    }

    fn open(&self, id: u64, asked: Hash, job: Job) -> Result<Arc<Watch>> {
        let (engine, mut watches) = (&self.engine, self.engine.live().watches.lock());
        if let Some(running) = watches.get(&id).and_then(Weak::upgrade) {
            drop(watches);
            return Some(running)
                .filter(|watch| watch.asked == asked)
                .ok_or_else(|| Error::axml("internal", "two watches have one id"));
        } else if watches.len() >= MAX_WATCHES {
            return Err(Error::axml("limit", format!("a peer keeps at most {MAX_WATCHES} watches")));
        }
        let answer = Arc::new(Answer::new(self.is_resumable.then(|| History::new(engine, id, asked))));
        let cancel = Cancel::default();
        let task = engine.spawn(maintainer::run(engine.clone(), job, answer.clone(), cancel.0.clone()));
        let watch = Arc::new(Watch {
            engine: engine.clone(),
            id,
            asked,
            answer,
            receivers: Mutex::default(),
            _running: (task, cancel),
        });
        watches.insert(id, Arc::downgrade(&watch));
        Ok(watch)
    }

    fn attach(&mut self, watch: Arc<Watch>, position: Position) {
        let (reader, number, ready) = (fastrand::u64(..), self.watches.len(), self.ready.clone());
        let alert = move || {
            ready.numbers.lock().insert(number);
            ready.bell.notify_one();
        };
        watch.answer.attach(reader, Box::new(alert));
        self.watches.push((watch, reader, position));
    }

    /// All that held a watch back when its last events were read.
    pub(super) fn troubles(&self, number: usize) -> &[Trouble] {
        self.watches[number].2.troubles()
    }

    /// Waits for events, each with the number of its watch. If it is abandoned, none is lost.
    pub async fn next(&mut self) -> Vec<(usize, Event)> {
        let mut events = Vec::new();
        while events.is_empty() {
            self.ready.bell.notified().await;
            let numbers = std::mem::take(&mut *self.ready.numbers.lock());
            for number in numbers {
                let (watch, _, position) = &mut self.watches[number];
                events.extend(watch.answer.read(watch.id, position).into_iter().map(|event| (number, event)));
            }
        }
        events
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let watches = std::mem::take(&mut self.watches);
        watches.iter().for_each(|(watch, reader, _)| watch.answer.detach(*reader));
        // One that has given no cursor cannot be resumed.
        let (lingering, ended): (Vec<_>, _) =
            watches.into_iter().partition(|(.., position)| self.is_resumable && position.has_read());
        // A peer that stops does not come to this, and so keeps the histories.
        let end = |watches: Vec<(Arc<Watch>, _, _)>| {
            watches
                .into_iter()
                .filter_map(|(watch, ..)| Arc::into_inner(watch))
                .for_each(|watch| watch.answer.forget());
        };
        end(ended);
        if !lingering.is_empty() {
            self.engine.network().runtime().spawn(async move {
                tokio::time::sleep(LINGER).await;
                tokio::task::spawn_blocking(move || end(lingering));
            });
        }
    }
}
