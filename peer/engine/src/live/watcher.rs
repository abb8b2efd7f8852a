//! Opens watches, and reads any number of them at once.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axml_xdm::{Error, Result};
use axml_xquery::Control;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::answer::{Answer, Event, Position};
use super::{Cancel, Task, maintainer};
use crate::scope::Scope;
use crate::{Engine, Request};

/// How long a watch outlives its last reader, so that a cursor can resume it.
const LINGER: Duration = Duration::from_secs(60);
const MAX_WATCHES: usize = 100_000;

/// One maintained query. It stops when dropped.
pub struct Watch {
    engine: Engine,
    id: u64,
    /// The request, as JSON.
    asked: String,
    answer: Arc<Answer>,
    _running: (Task, Cancel),
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.engine.live().watches.lock().remove(&self.id);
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
    watches: Vec<(Arc<Watch>, u64, Position)>,
    ready: Arc<Ready>,
}

impl Engine {
    /// A reader with no watch yet.
    pub fn watcher(&self) -> Watcher {
        Watcher { engine: self.clone(), watches: Vec::new(), ready: Arc::default() }
    }

    /// Raises the static errors of a query that is to be watched.
    pub(super) fn check_watchable(&self, request: &Request) -> Result<()> {
        let (scope, _finish) = Scope::begin(self, request.flags(), Control::default());
        match scope.prepare(request.text()?)?.module.updating {
            true => Err(Error::new("XUST0001", "an update cannot be watched")),
            false => Ok(()),
        }
    }

    fn open_watch(&self, request: &Request, asked: String) -> Result<Arc<Watch>> {
        self.check_watchable(request)?;
        let mut watches = self.live().watches.lock();
        if watches.len() >= MAX_WATCHES {
            return Err(Error::axml("limit", format!("a peer keeps at most {MAX_WATCHES} watches")));
        }
        let (id, answer, cancel) = (fastrand::u64(..), Arc::<Answer>::default(), Cancel::default());
        let task =
            self.spawn(maintainer::run(self.clone(), request.clone(), answer.clone(), cancel.0.clone()));
        let watch = Arc::new(Watch { engine: self.clone(), id, asked, answer, _running: (task, cancel) });
        watches.insert(id, Arc::downgrade(&watch));
        Ok(watch)
    }

    /// The watch that a cursor belongs to, if it still runs, and the batch that it names.
    fn resume(&self, cursor: &str, asked: &str) -> Option<(Arc<Watch>, u64)> {
        let (id, batch) = cursor.split_once('-')?;
        let watch =
            self.live().watches.lock().get(&u64::from_str_radix(id, 16).ok()?).and_then(Weak::upgrade);
        watch.filter(|watch| watch.asked == asked).zip(batch.parse().ok())
    }
}

impl Watcher {
    /// Starts to read a query's answer, or with a cursor the changes to it since then. This blocks.
    pub fn add(&mut self, request: &Request, cursor: Option<&str>) -> Result<()> {
        let asked =
            serde_json::to_string(request).map_err(|error| Error::axml("invalid", error.to_string()))?;
        let mut position = Position::default();
        let watch = match cursor.and_then(|cursor| self.engine.resume(cursor, &asked)) {
            Some((watch, batch)) => {
                position.batch = Some(batch);
                watch
            }
            None => self.engine.open_watch(request, asked)?,
        };
        position.is_lost = cursor.is_some();
        let (reader, number, ready) = (fastrand::u64(..), self.watches.len(), self.ready.clone());
        let alert = move || {
            ready.numbers.lock().insert(number);
            ready.bell.notify_one();
        };
        watch.answer.attach(reader, Box::new(alert));
        self.watches.push((watch, reader, position));
        Ok(())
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
        let mut watches = std::mem::take(&mut self.watches);
        watches.iter().for_each(|(watch, reader, _)| watch.answer.detach(*reader));
        // One that has given no cursor cannot be resumed.
        watches.retain(|(.., position)| position.batch.is_some());
        self.engine.network().runtime().spawn(async move {
            tokio::time::sleep(LINGER).await;
            drop(watches);
        });
    }
}
