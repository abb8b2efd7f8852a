//! Input channels into documents: events become the last children of the root, within a window.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axml_documents::{Change, Documents, Entry, FullName, Idempotency, Record, Snapshot, Space, Version};
use axml_tree::{Builder, Document, ELEMENTS, Name, Node, NodeId, Page, Sink, Test};
use axml_xdm::{Result, ns};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::batch::{Batch, EXPIRES, invalid};
use crate::Engine;
use crate::cache::Cache;
use crate::errors::from_documents;

/// The documents that hold events with a time to live.
const EXPIRING: &str = "expiring";
const TICK: Duration = Duration::from_millis(250);

/// Which events stay.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// The oldest go until this many are left.
    pub keep: Option<usize>,
    /// These events go after this long.
    pub within: Option<Duration>,
}

impl Window {
    /// The attribute that says when an event of this moment goes. Events that are read with it are stored
    /// without a copy.
    pub fn mark(&self) -> Result<Option<(Name, String)>> {
        let end =
            self.within.map(|within| Timestamp::now().checked_add(within)).transpose().map_err(invalid)?;
        Ok(end.map(|end| (Name::new("axml", ns::AXML, EXPIRES), format!("{end:.3}"))))
    }
}

pub struct Windows {
    expiring: Mutex<BTreeSet<String>>,
    bell: Notify,
    /// How many events some versions hold, so that a window is not counted again for each batch.
    lengths: Cache<Version, usize>,
}

impl Default for Windows {
    fn default() -> Self {
        Self { expiring: Mutex::default(), bell: Notify::new(), lengths: Cache::new(256) }
    }
}

pub fn top(tree: &Document) -> NodeId {
    tree.children(tree.root(), &ELEMENTS).next().unwrap_or(tree.root())
}

/// One of this peer's documents, if it is there.
pub fn own(engine: &Engine, state: &Snapshot, name: &str) -> Result<Option<(Arc<Entry>, Document)>> {
    let found = state.find(Space::Document, &FullName::new(name, engine.network().name()));
    let open = |tree: Document| Ok((state.stored_as(&tree)?.clone(), tree));
    found.map(|listed| state.document(listed).and_then(open)).transpose().map_err(from_documents)
}

/// Events as runs of neighbours.
fn runs(tree: &Document, events: impl Iterator<Item = NodeId>) -> Vec<Range<NodeId>> {
    let mut runs: Vec<Range<NodeId>> = Vec::new();
    for event in events {
        match runs.last_mut() {
            Some(run) if run.end == event => run.end = tree.end(event),
            _ => runs.push(event..tree.end(event)),
        }
    }
    runs
}

/// The oldest events, as far as their time is up. `None` means that no event has a time.
fn due(tree: &Document) -> Option<Vec<Range<NodeId>>> {
    let test = Test::attribute(ns::AXML, EXPIRES);
    let marks = tree.descendant_attributes(tree.root(), &test).filter(|&mark| tree.depth(mark) == 3);
    // The events of one batch have one text.
    let mut last = ("", None);
    let ends = marks.filter_map(|mark| {
        if last.0 != tree.value(mark) {
            last = (tree.value(mark), tree.value(mark).parse::<Timestamp>().ok());
        }
        last.1.zip(tree.parent(mark))
    });
    let (mut ends, now) = (ends.peekable(), Timestamp::now());
    ends.peek()?;
    Some(runs(tree, ends.take_while(|(end, _)| *end <= now).map(|(_, event)| event)))
}

/// The change that adds a batch to a document, which is made if need be, and drops its `excess` oldest events.
pub fn appending(
    store: &Documents,
    name: &str,
    stored: Option<(Arc<Entry>, Document)>,
    batch: &Batch,
    excess: usize,
) -> Result<Change> {
    let (entry, tree) = stored.unzip();
    let tree = tree.map_or_else(|| empty(batch), Ok)?;
    let dropped = runs(&tree, tree.children(top(&tree), &ELEMENTS).take(excess));
    let events = batch.fitted(&tree.node(top(&tree)), store)?;
    let (after, splices) = tree.slide(top(&tree), &dropped, Some(&events)).map_err(invalid)?;
    Ok(match entry {
        Some(entry) => Change::edit(&entry, after, splices),
        None => Change::put(name, after),
    })
}

/// A document for events like these. If they are marked, its root declares the mark's namespace for them all.
fn empty(Batch { parent, .. }: &Batch) -> Result<Document> {
    let mut builder = Builder::document();
    builder.start_element(&Name::local_only("events"));
    if parent.doc.in_scope_namespaces(parent.id).contains(&("axml", ns::AXML)) {
        builder.namespace("axml", ns::AXML);
    }
    builder.end_element();
    builder.finish().map_err(invalid)
}

impl Engine {
    /// Adds the child elements of `batch` to one of this peer's documents, and returns once they are
    /// durable. A batch with a `key` is added once. The pages of a batch that is a root element are
    /// stored as they are.
    pub fn append(&self, name: &str, batch: &Node, window: Window, key: Option<&str>) -> Result<Arc<Entry>> {
        let name = self.documents().own_name(name).map_err(from_documents)?;
        let asked = key.map(|key| {
            let pages = batch.doc.pages().iter().flat_map(|page| page.hash().0);
            Idempotency::new(key, &Vec::from_iter(format!("{name} {window:?}").bytes().chain(pages)))
        });
        let (batch, windows) = (Batch::admit(batch, window, Some(self.documents()))?, &self.live().windows);
        let mut transaction = self.documents().transaction();
        if let Some(asked) = asked {
            let done = asked.and_then(|key| transaction.once(key)).map_err(from_documents)?;
            if let Some(entry) = done.and_then(|mut entries| entries.pop()) {
                return Ok(entry);
            }
        }
        let stored = own(self, &transaction.snapshot(), &name)?;
        let count = |(entry, tree): &(Arc<Entry>, Document)| {
            windows.lengths.get(&entry.version).unwrap_or_else(|| tree.children(top(tree), &ELEMENTS).count())
        };
        let lengths = window.keep.map(|keep| (keep, stored.as_ref().map_or(0, count) + batch.length));
        let excess = lengths.map_or(0, |(keep, all)| all.saturating_sub(keep));
        let change = appending(self.documents(), &name, stored, &batch, excess)?;
        let records = window.within.map(|_| Record::set(EXPIRING, name.as_bytes(), &name));
        if window.within.is_some() {
            windows.expiring.lock().insert(name);
            windows.bell.notify_one();
        }
        let entry =
            transaction.commit(vec![change], Vec::from_iter(records)).map_err(from_documents)?.remove(0);
        lengths.inspect(|(keep, all)| windows.lengths.insert(entry.version, *keep.min(all)));
        Ok(entry)
    }

    /// Removes the events whose time is up. Writers go on while it looks for them.
    fn expire(&self, name: &str) -> Result<()> {
        let seen =
            own(self, &self.documents().snapshot(), name)?.and_then(|(_, tree)| due(&tree).zip(Some(tree)));
        if seen.as_ref().is_some_and(|(dropped, _)| dropped.is_empty()) {
            return Ok(());
        }
        let transaction = self.documents().transaction();
        if let Some((entry, tree)) = own(self, &transaction.snapshot(), name)? {
            let holds = |(dropped, earlier): &(Vec<Range<NodeId>>, Document)| {
                let pages = dropped.last().map_or(0, |run| run.end.page() + 1);
                earlier.pages().iter().take(pages).map(Page::hash).eq(tree
                    .pages()
                    .iter()
                    .take(pages)
                    .map(Page::hash))
            };
            if let Some(dropped) = seen.filter(holds).map(|(dropped, _)| dropped).or_else(|| due(&tree)) {
                if !dropped.is_empty() {
                    let (after, splices) = tree.slide(top(&tree), &dropped, None).map_err(invalid)?;
                    transaction
                        .commit(vec![Change::edit(&entry, after, splices)], Vec::new())
                        .map_err(from_documents)?;
                }
                return Ok(());
            }
        }
        self.live().windows.expiring.lock().remove(name);
        self.documents().set_records(vec![Record::remove(EXPIRING, name.as_bytes())]).map_err(from_documents)
    }
}

pub async fn expire(engine: Engine) {
    let windows = &engine.live().windows;
    let saved = engine.documents().records::<String>(EXPIRING).unwrap_or_default();
    windows.expiring.lock().extend(saved.into_iter().map(|(_, name)| name));
    loop {
        let (names, here) = (windows.expiring.lock().clone(), engine.clone());
        if names.is_empty() {
            windows.bell.notified().await;
            continue;
        }
        let sweep = move || {
            for error in names.iter().filter_map(|name| here.expire(name).err()) {
                tracing::debug!(%error, "events were not expired");
            }
        };
        _ = tokio::task::spawn_blocking(sweep).await;
        tokio::time::sleep(TICK).await;
    }
}
