//! The source's side of watches: from each commit to the rows that it changes in each feed.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axml_documents::{DocumentId, FullName, Listed, Pattern, Snapshot, Space};
use axml_live::{Bag, Difference, Feed, Index, Running};
use axml_tree::Document;
use axml_xdm::{Error, Item, Moment, Result};
use axml_xquery::{Control, Inputs};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{BACKLOG, Cancel};
use crate::Engine;
use crate::errors::from_documents;
use crate::wire::Packed;

/// Documents of one owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    Document(FullName),
    Glob(String),
}

/// All that one watch asks of one owner, so that it sees each commit whole.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Each with its number in the watch.
    pub feeds: Vec<(usize, Place, Feed)>,
    pub variables: Vec<(axml_tree::Name, Packed)>,
    pub now: Moment,
    pub raw: bool,
}

/// By the number of the feed.
pub type Rows = BTreeMap<usize, Bag>;

/// Rows add up in any order, so a change may overtake the first rows.
#[derive(Serialize, Deserialize)]
pub enum Update {
    First(Rows),
    Change(Rows),
    /// The feeds have stopped, for this reason.
    Broken(String),
}

/// Must not wait.
pub type Outlet = Arc<dyn Fn(Update) + Send + Sync>;

enum Job {
    Commit(Snapshot, BTreeSet<DocumentId>),
    Open(u64, Order, Outlet, Control),
    Close(u64),
}

#[derive(Default)]
pub struct Jobs {
    queue: Mutex<VecDeque<Job>>,
    bell: Notify,
}

impl Jobs {
    fn push(&self, job: Job) {
        let mut queue = self.queue.lock();
        let is_long = queue.len() > BACKLOG;
        match (queue.back_mut(), job) {
            (Some(Job::Commit(state, ids)), Job::Commit(later, more)) if is_long => {
                *state = later;
                ids.extend(more);
            }
            (_, job) => queue.push_back(job),
        }
        self.bell.notify_one();
    }

    fn pop(&self) -> Option<Job> {
        self.queue.lock().pop_front()
    }

    /// The first rows reflect every commit acknowledged before this call.
    pub fn open(self: &Arc<Self>, order: Order, outlet: Outlet) -> Opened {
        let (key, cancel) = (fastrand::u64(..), Cancel::default());
        self.push(Job::Open(key, order, outlet, cancel.0.clone()));
        Opened { jobs: self.clone(), key, _cancel: cancel }
    }
}

/// Stops the feeds when dropped.
pub struct Opened {
    jobs: Arc<Jobs>,
    key: u64,
    _cancel: Cancel,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.jobs.push(Job::Close(self.key));
    }
}

struct Subscriber {
    feeds: HashMap<usize, (Place, Running)>,
    inputs: Inputs,
    raw: bool,
    outlet: Outlet,
}

/// A subscriber, and the number of one of its feeds.
type Key = (u64, usize);

struct Hub {
    engine: Engine,
    /// As of the last commit that was passed on.
    state: Snapshot,
    subscribers: HashMap<u64, Subscriber>,
    indexes: HashMap<Place, Index<Key>>,
    globs: HashMap<String, Pattern>,
}

pub fn start(engine: &Engine) {
    let jobs = engine.live().jobs.clone();
    let queue = Arc::downgrade(&jobs);
    let state = engine.documents().observe(Box::new(move |state, changed| {
        queue.upgrade().inspect(|jobs| jobs.push(Job::Commit(state, changed.clone())));
    }));
    let (subscribers, indexes, globs) = Default::default();
    let mut hub = Hub { engine: engine.clone(), state, subscribers, indexes, globs };
    engine.network().runtime().spawn(async move {
        loop {
            jobs.bell.notified().await;
            let Ok(rested) = tokio::task::spawn_blocking(move || hub.work()).await else { return };
            hub = rested;
        }
    });
}

/// Feeds never see a restricted document. A watcher that may read one evaluates its query again instead.
fn is_restricted(listed: &Listed) -> bool {
    listed.entry().is_restricted()
}

/// A live document under its present name.
fn named<'a>(state: &'a Snapshot, name: &FullName) -> Option<&'a Listed> {
    state.find(Space::Document, name).filter(|listed| listed.name() == name)
}

pub fn obstacle(name: &FullName, what: &str) -> Error {
    Error::axml("not-incremental", format!("{name} {what}"))
}

pub fn covered<'a>(state: &'a Snapshot, place: &Place) -> Vec<&'a Listed> {
    match place {
        Place::Document(name) => Vec::from_iter(named(state, name)),
        Place::Glob(glob) => state.list(Space::Document, &Pattern::parse(glob, "")),
    }
}

/// The documents of a place, if feeds can run over them as they are stored.
fn documents<'a>(state: &'a Snapshot, place: &Place, raw: bool) -> Result<Vec<&'a Listed>> {
    let mut found = covered(state, place);
    found.retain(|listed| !is_restricted(listed));
    if let (Place::Document(name), []) = (place, &found[..]) {
        return Err(obstacle(name, "is not there"));
    }
    match found.iter().find(|listed| !raw && listed.entry().has_calls()) {
        Some(listed) => Err(obstacle(listed.name(), "holds calls")),
        None => Ok(found),
    }
}

fn first_rows(state: &Snapshot, feeds: &[(usize, Place, Feed)], inputs: &Inputs, raw: bool) -> Result<Rows> {
    let rows = |(number, place, feed): &(usize, Place, Feed)| {
        let trees = documents(state, place, raw)?.into_iter().map(|listed| state.document(listed));
        let trees: Vec<_> = trees.collect::<axml_documents::Result<_>>().map_err(from_documents)?;
        Ok((*number, feed.start(inputs, trees)?))
    };
    feeds.iter().map(rows).collect()
}

impl Hub {
    fn work(mut self) -> Self {
        while let Some(job) = self.engine.live().jobs.pop() {
            let perform = AssertUnwindSafe(|| match job {
                Job::Commit(state, changed) => self.commit(state, &changed),
                Job::Close(key) => drop(self.close(key)),
                Job::Open(key, order, outlet, control) => {
                    if let Err(error) = self.open(key, order, outlet.clone(), control) {
                        outlet(Update::Broken(error.message().into()));
                    }
                }
            });
            if catch_unwind(perform).is_err() {
                let keys: Vec<_> = self.subscribers.keys().copied().collect();
                keys.into_iter().for_each(|key| self.break_off(key, "the source met an internal error"));
            }
        }
        self
    }

    fn open(&mut self, key: u64, order: Order, outlet: Outlet, control: Control) -> Result<()> {
        let Order { feeds, variables, now, raw } = order;
        let variables = variables.into_iter().map(|(name, value)| Ok((name, value.unpack()?)));
        let inputs = axml_live::inputs(variables.collect::<Result<_>>()?, now, control);
        let running =
            feeds.iter().map(|(number, place, feed)| Ok((*number, (place.clone(), feed.compile()?))));
        let running = running.collect::<Result<_>>()?;
        self.subscribers
            .insert(key, Subscriber { feeds: running, inputs: inputs.clone(), raw, outlet: outlet.clone() });
        for (number, place, feed) in &feeds {
            self.indexes.entry(place.clone()).or_default().insert((key, *number), feed.records.clone());
            if let Place::Glob(glob) = place {
                self.globs.insert(glob.clone(), Pattern::parse(glob, ""));
            }
        }
        let (engine, state) = (self.engine.clone(), self.state.clone());
        self.engine.network().runtime().spawn(async move {
            let send = outlet.clone();
            let scan = move || match first_rows(&state, &feeds, &inputs, raw) {
                Ok(rows) => send(Update::First(rows)),
                Err(error) => send(Update::Broken(error.message().into())),
            };
            if engine.live().heavy.run(scan).await.is_none() {
                outlet(Update::Broken("the source met an internal error".into()));
            }
        });
        Ok(())
    }

    fn close(&mut self, key: u64) -> Option<Outlet> {
        let subscriber = self.subscribers.remove(&key)?;
        for (number, (place, _)) in subscriber.feeds {
            let Some(index) = self.indexes.get_mut(&place) else { continue };
            index.remove((key, number));
            if index.keys().len() == 0 {
                self.indexes.remove(&place);
                if let Place::Glob(glob) = &place {
                    self.globs.remove(glob);
                }
            }
        }
        Some(subscriber.outlet)
    }

    fn break_off(&mut self, key: u64, reason: &str) {
        self.close(key).inspect(|outlet| outlet(Update::Broken(reason.into())));
    }

    fn commit(&mut self, state: Snapshot, changed: &BTreeSet<DocumentId>) {
        let before = std::mem::replace(&mut self.state, state);
        let hides = |state: &Snapshot, id| {
            state.by_id(id).is_some_and(|listed| is_restricted(listed) && !listed.is_deleted())
        };
        if changed.iter().any(|id| hides(&self.state, id) && !hides(&before, id)) {
            self.engine.live().wakers.ring_all();
        }
        let mut names = BTreeSet::new();
        for id in changed {
            let [old, new] = [&before, &self.state].map(|state| state.by_id(id).map(Listed::entry));
            if old.map(|entry| entry.version) != new.map(|entry| entry.version) {
                names.extend(old.into_iter().chain(new).flat_map(|entry| entry.names()).cloned());
            }
        }
        let mut changes = HashMap::new();
        for name in names.iter().filter(|name| name.owner == *self.engine.network().name()) {
            self.compare(name, &before, &mut changes);
            let has_calls = named(&self.state, name).is_some_and(|listed| listed.entry().has_calls());
            self.engine.live().schedule.review(name, has_calls);
        }
        for (key, change) in changes {
            match change
                .map(|rows: Rows| rows.into_iter().filter(|(_, bag)| !bag.is_empty()).collect::<Rows>())
            {
                Ok(rows) if rows.is_empty() => {}
                Ok(rows) => (self.subscribers[&key].outlet)(Update::Change(rows)),
                Err(error) => self.break_off(key, error.message()),
            }
        }
        self.engine.live().wakers.ring(&names);
    }

    /// Adds to each subscriber's rows what became of one document.
    fn compare(&self, name: &FullName, before: &Snapshot, changes: &mut HashMap<u64, Result<Rows>>) {
        let [old, new] =
            [before, &self.state].map(|state| named(state, name).filter(|listed| !is_restricted(listed)));
        let globs = self.globs.iter().filter(|(_, pattern)| pattern.matches(name));
        let places = globs.map(|(glob, _)| Place::Glob(glob.clone())).chain([Place::Document(name.clone())]);
        let indexes: Vec<_> = places.filter_map(|place| self.indexes.get_key_value(&place)).collect();
        if indexes.is_empty() {
            return;
        }
        let open = |state: &Snapshot, listed: Option<&Listed>| {
            listed.map(|listed| state.document(listed)).transpose()
        };
        let trees =
            open(before, old).and_then(|old| Ok([old, open(&self.state, new)?])).map_err(from_documents);
        let trees = trees.map(|[old, new]| (Difference::between(old.as_ref(), new.as_ref()), old, new));
        let has_calls = new.is_some_and(|listed| listed.entry().has_calls());
        for (place, index) in indexes {
            let mut stop = |error: Error, spares_raw: bool| {
                let keys = index.keys().filter(|(key, _)| !(spares_raw && self.subscribers[key].raw));
                changes.extend(keys.map(|(key, _)| (key, Err(error.clone()))));
            };
            match &trees {
                Err(error) => stop(error.clone(), false),
                Ok(_) if new.is_none() && matches!(place, Place::Document(_)) => {
                    stop(obstacle(name, "is not there"), false);
                }
                Ok((difference, old, new)) => {
                    if has_calls {
                        stop(obstacle(name, "holds calls"), true);
                    }
                    old.iter().for_each(|old| self.run_feeds(index, old, &difference.removed, -1, changes));
                    new.iter().for_each(|new| self.run_feeds(index, new, &difference.inserted, 1, changes));
                }
            }
        }
    }

    fn run_feeds(
        &self,
        index: &Index<Key>,
        tree: &Document,
        runs: &[std::ops::Range<axml_tree::NodeId>],
        count: i64,
        changes: &mut HashMap<u64, Result<Rows>>,
    ) {
        for ((key, number), records) in index.changed(tree, runs) {
            let (subscriber, change) =
                (&self.subscribers[&key], changes.entry(key).or_insert(Ok(Rows::new())));
            let Ok(rows) = change else { continue };
            let records = records.into_iter().map(|id| Item::from(tree.node(id))).collect();
            let (_, feed) = &subscriber.feeds[&number];
            if let Err(error) = feed.add(&subscriber.inputs, records, count, rows.entry(number).or_default())
            {
                *change = Err(error);
            }
        }
    }
}
