//! The source's side of watches: from each commit to the rows that it changes in each feed.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axml_documents::{DocumentId, Entry, FullName, Listed, Pattern, Snapshot, Space};
use axml_live::{Feed, Outline, Rows, Standing, Versions};
use axml_tree::{Document, Hash};
use axml_xdm::{Error, Moment, Result};
use axml_xquery::{Control, Inputs};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::link::{Outlet, Update};
use super::wakers::Topic;
use super::{BACKLOG, Cancel};
use crate::Engine;
use crate::errors::from_documents;

/// Documents of one owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    Document(FullName),
    Glob(String),
}

/// All that one watch asks of one owner, so that it sees each commit whole.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub feeds: Vec<Share>,
    pub now: Moment,
    pub raw: bool,
}

/// A feed over one owner's documents.
#[derive(Serialize, Deserialize)]
pub struct Share {
    /// The number of its rows.
    pub number: usize,
    pub place: Place,
    /// The digest of the calls that the watcher expects there.
    pub outline: Option<Hash>,
    pub feed: Feed,
}

pub const BUG: &str = "the source met an internal error";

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
    /// The number of the rows of each feed, and its place.
    feeds: Vec<(usize, Place)>,
    raw: bool,
    outlet: Outlet,
}

/// A subscriber, and the position of one of its feeds.
type Key = (u64, usize);

struct Hub {
    engine: Engine,
    /// As of the last commit that was passed on.
    state: Snapshot,
    subscribers: HashMap<u64, Subscriber>,
    /// By place, and by whether they are raw.
    standing: HashMap<(Place, bool), Standing<Key>>,
    globs: HashMap<String, Pattern>,
}

pub fn start(engine: &Engine) {
    let jobs = engine.live().jobs.clone();
    let queue = Arc::downgrade(&jobs);
    let state = engine.documents().observe(Box::new(move |state, changed| {
        queue.upgrade().inspect(|jobs| jobs.push(Job::Commit(state, changed.clone())));
    }));
    let (subscribers, standing, globs) = Default::default();
    let mut hub = Hub { engine: engine.clone(), state, subscribers, standing, globs };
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

/// One of this peer's documents, if any member may have it.
pub fn open(state: &Snapshot, name: &FullName) -> Result<(Arc<Entry>, Document)> {
    let listed = named(state, name).filter(|listed| !is_restricted(listed) && listed.is_current());
    let listed = listed.ok_or_else(|| obstacle(name, "is not there"))?;
    Ok((listed.entry().clone(), state.document(listed).map_err(from_documents)?))
}

/// The calls of one of this peer's documents.
pub fn outline(state: &Snapshot, name: &FullName) -> Result<Outline> {
    open(state, name).and_then(|(entry, tree)| Outline::of(&tree, &entry.author))
}

pub fn digest(outline: &Outline) -> Hash {
    Hash::of(&postcard::to_stdvec(outline).unwrap_or_default())
}

/// The documents of a share, if they hold the calls that it expects.
fn documents(state: &Snapshot, share: &Share, raw: bool) -> Result<Vec<Document>> {
    let mut found = covered(state, &share.place);
    found.retain(|listed| !is_restricted(listed));
    if let (Place::Document(name), []) = (&share.place, &found[..]) {
        return Err(obstacle(name, "is not there"));
    }
    let tree = |listed: &Listed| {
        let calls =
            (!raw && listed.entry().has_calls()).then(|| outline(state, listed.name())).transpose()?;
        match calls.as_ref().map(digest) == share.outline {
            true => state.document(listed).map_err(from_documents),
            false => Err(obstacle(listed.name(), "holds other calls than before")),
        }
    };
    found.into_iter().map(tree).collect()
}

fn first_rows(state: &Snapshot, order: &Order, inputs: &Inputs) -> Result<Rows> {
    let rows = |share: &Share| {
        Ok((share.number, share.feed.start(inputs, documents(state, share, order.raw)?, order.raw)?))
    };
    order.feeds.iter().map(rows).collect()
}

impl Hub {
    fn work(mut self) -> Self {
        while let Some(job) = self.engine.live().jobs.pop() {
            let perform = AssertUnwindSafe(|| match job {
                Job::Commit(state, changed) => self.commit(state, &changed),
                Job::Close(key) => drop(self.close(key)),
                Job::Open(key, order, outlet, control) => {
                    if let Err(error) = self.open(key, order, outlet, control) {
                        self.break_off(key, error.message());
                    }
                }
            });
            if catch_unwind(perform).is_err() {
                let keys: Vec<_> = self.subscribers.keys().copied().collect();
                keys.into_iter().for_each(|key| self.break_off(key, BUG));
            }
        }
        self
    }

    fn open(&mut self, key: u64, order: Order, outlet: Outlet, control: Control) -> Result<()> {
        let (inputs, raw) = (axml_live::inputs(order.now, control), order.raw);
        let feeds = order.feeds.iter().map(|share| (share.number, share.place.clone())).collect();
        self.subscribers.insert(key, Subscriber { feeds, raw, outlet: outlet.clone() });
        for (at, Share { place, feed, .. }) in order.feeds.iter().enumerate() {
            let standing = self.standing.entry((place.clone(), raw)).or_insert_with(|| Standing::new(raw));
            standing.insert((key, at), feed, &inputs)?;
            if let Place::Glob(glob) = place {
                self.globs.insert(glob.clone(), Pattern::parse(glob, ""));
            }
        }
        let (engine, state) = (self.engine.clone(), self.state.clone());
        self.engine.network().runtime().spawn(async move {
            let send = outlet.clone();
            let scan = move || match first_rows(&state, &order, &inputs) {
                Ok(rows) => send(Update::First(rows)),
                Err(error) => send(Update::Broken(error.message().into())),
            };
            if engine.live().heavy.run(scan).await.is_none() {
                outlet(Update::Broken(BUG.into()));
            }
        });
        Ok(())
    }

    fn close(&mut self, key: u64) -> Option<Outlet> {
        let Subscriber { feeds, raw, outlet } = self.subscribers.remove(&key)?;
        for (at, (_, place)) in feeds.into_iter().enumerate() {
            let Some(standing) = self.standing.get_mut(&(place.clone(), raw)) else { continue };
            standing.remove((key, at));
            if standing.keys().len() == 0 {
                self.standing.remove(&(place.clone(), raw));
                if let (Place::Glob(glob), false) =
                    (&place, self.standing.contains_key(&(place.clone(), !raw)))
                {
                    self.globs.remove(glob);
                }
            }
        }
        Some(outlet)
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
        let (mut names, mut renamed) = (BTreeSet::new(), BTreeSet::new());
        for id in changed {
            let [old, new] = [&before, &self.state].map(|state| state.by_id(id).map(Listed::entry));
            if old.map(|entry| entry.version) != new.map(|entry| entry.version) {
                let all = || old.into_iter().chain(new).flat_map(|entry| entry.names()).cloned();
                let stays = |(old, new): (&Arc<Entry>, &Arc<Entry>)| {
                    old.space == Space::Document
                        && old.name == new.name
                        && old.content.is_some() == new.content.is_some()
                };
                names.extend(all());
                renamed.extend(all().filter(|_| !old.zip(new).is_some_and(stays)));
            }
        }
        let mut changes = HashMap::new();
        for name in names.iter().filter(|name| name.owner == *self.engine.network().name()) {
            self.compare(name, &before, &mut changes);
            let has_calls = named(&self.state, name).is_some_and(|listed| listed.entry().has_calls());
            self.engine.live().schedule.review(name, has_calls);
        }
        for (key, mut change) in changes {
            change.iter_mut().for_each(|rows: &mut Rows| rows.retain(|_, bag| !bag.is_empty()));
            match change {
                Ok(rows) if rows.is_empty() => {}
                Ok(rows) => (self.subscribers[&key].outlet)(Update::Change(rows)),
                Err(error) => self.break_off(key, error.message()),
            }
        }
        self.engine.live().wakers.ring(Topic::Content, &names);
        self.engine.live().wakers.ring(Topic::Meaning, &renamed);
    }

    /// Adds to each subscriber's rows what became of one document.
    fn compare(&self, name: &FullName, before: &Snapshot, changes: &mut HashMap<u64, Result<Rows>>) {
        let [old, new] =
            [before, &self.state].map(|state| named(state, name).filter(|listed| !is_restricted(listed)));
        let globs = self.globs.iter().filter(|(_, pattern)| pattern.matches(name));
        let places = globs.map(|(glob, _)| Place::Glob(glob.clone())).chain([Place::Document(name.clone())]);
        let places = places.flat_map(|place| [(place.clone(), false), (place, true)]);
        let concerned: Vec<_> = places.filter_map(|place| self.standing.get_key_value(&place)).collect();
        if concerned.is_empty() {
            return;
        }
        let tree = |state: &Snapshot, listed: Option<&Listed>| {
            listed.map(|listed| state.document(listed)).transpose()
        };
        let versions = tree(before, old).and_then(|old| Ok(Versions::new(old, tree(&self.state, new)?)));
        let versions = versions.map_err(from_documents);
        let [before, after] = [old, new].map(|listed| {
            listed.map(Listed::entry).filter(|entry| entry.has_calls()).map(|entry| &entry.author)
        });
        for ((place, raw), standing) in concerned {
            let stop = |error: Error| standing.keys().map(|key| (key, Err(error.clone()))).collect();
            let found = match &versions {
                Err(error) => stop(error.clone()),
                Ok(_) if new.is_none() && matches!(place, Place::Document(_)) => {
                    stop(obstacle(name, "is not there"))
                }
                Ok(_) if !raw && before != after => stop(obstacle(name, "holds other calls than before")),
                Ok(versions) => standing.changes(versions),
            };
            for ((key, at), rows) in found {
                match (changes.entry(key).or_insert(Ok(Rows::new())), rows) {
                    (Ok(all), Ok(rows)) => {
                        all.entry(self.subscribers[&key].feeds[at].0).or_default().absorb(rows)
                    }
                    (change, Err(error)) => *change = Err(error),
                    (Err(_), Ok(_)) => {}
                }
            }
        }
    }
}
