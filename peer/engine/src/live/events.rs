//! Input channels: events become the last children of a document's root, within a window.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axml_documents::{Change, Entry, FullName, Idempotency, Record, Snapshot, Space};
use axml_tree::{ANY, Builder, Document, ELEMENTS, Edit, Kind, Name, Node, NodeId, Position, Sink, Test};
use axml_xdm::{Error, Result, lexical, ns};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::stored_call::{edited, set_status};
use crate::Engine;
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

#[derive(Default)]
pub struct Expiring {
    names: Mutex<BTreeSet<String>>,
    bell: Notify,
}

fn invalid(cause: impl ToString) -> Error {
    Error::axml("malformed", cause.to_string())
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

/// The children of `batch`, with their calls made inert and their time to live marked.
fn admitted(batch: &Node, window: Window) -> Result<Vec<Node>> {
    let Node { doc, id } = batch;
    let is_text = |child| doc.kind(child) == Kind::Text && !lexical::trim(doc.value(child)).is_empty();
    if let Some(text) = doc.children(*id, &ANY).find(|&child| is_text(child)) {
        let text = axml_xdm::quoted(lexical::trim(doc.value(text)));
        return Err(invalid(format!("an event is an element, but the text {text} is outside any")));
    }
    let inert = doc.has_namespaces().then(|| axml_web::make_inert(doc)).transpose()?;
    let (rank, doc) = (doc.rank(*id), inert.as_ref().unwrap_or(doc));
    let mut edits = Vec::new();
    let end =
        window.within.map(|within| Timestamp::now().checked_add(within)).transpose().map_err(invalid)?;
    let end = end.map(|end| format!("{end:.3}"));
    for event in doc.children(doc.at_rank(rank), &ELEMENTS).filter(|_| end.is_some() || doc.has_namespaces())
    {
        edits.extend(set_status(doc, event, &[("expires", end.as_deref())])?);
    }
    let ready = if edits.is_empty() { doc.clone() } else { edited(doc, &edits)?.0 };
    Ok(ready.children(ready.at_rank(rank), &ELEMENTS).map(|event| ready.node(event)).collect())
}

/// The change that adds the children of `batch` to a document, which is made if need be.
pub fn appending(
    engine: &Engine,
    state: &Snapshot,
    name: &str,
    batch: &Node,
    window: Window,
) -> Result<Change> {
    let (entry, tree) = own(engine, state, name)?.unzip();
    let tree = tree.map_or_else(empty, Ok)?;
    let (target, mut nodes) = (top(&tree), admitted(batch, window)?);
    let mut edits = Vec::new();
    if let Some(keep) = window.keep {
        nodes.drain(..nodes.len().saturating_sub(keep));
        let excess = (tree.children(target, &ELEMENTS).count() + nodes.len()).saturating_sub(keep);
        edits.extend(tree.children(target, &ELEMENTS).take(excess).map(Edit::Delete));
    }
    edits.push(Edit::Insert { target, position: Position::Last, nodes });
    let (after, splices) = edited(&tree, &edits)?;
    Ok(match entry {
        Some(entry) => Change::edit(&entry, after, splices),
        None => Change::put(name, after),
    })
}

fn empty() -> Result<Document> {
    let mut builder = Builder::document();
    builder.start_element(&Name::local_only("events"));
    builder.end_element();
    builder.finish().map_err(invalid)
}

impl Engine {
    /// Adds the child elements of `batch` to one of this peer's documents, and returns once they are
    /// durable. A batch with a `key` is added once.
    pub fn append(&self, name: &str, batch: &Node, window: Window, key: Option<&str>) -> Result<Arc<Entry>> {
        let name = self.documents().own_name(name).map_err(from_documents)?;
        let mut transaction = self.documents().transaction();
        if let Some(key) = key {
            let asked = Idempotency::new(key, format!("{name} {window:?} {}", batch.to_xml()).as_bytes());
            let done = asked.and_then(|key| transaction.once(key)).map_err(from_documents)?;
            if let Some(entry) = done.and_then(|mut entries| entries.pop()) {
                return Ok(entry);
            }
        }
        let change = appending(self, &transaction.snapshot(), &name, batch, window)?;
        let records = window.within.map(|_| Record::set(EXPIRING, name.as_bytes(), &name));
        if window.within.is_some() {
            self.live().expiring.names.lock().insert(name);
            self.live().expiring.bell.notify_one();
        }
        Ok(transaction.commit(vec![change], Vec::from_iter(records)).map_err(from_documents)?.remove(0))
    }

    /// Removes the events whose time is up, oldest first.
    fn expire(&self, name: &str) -> Result<()> {
        let (transaction, test) = (self.documents().transaction(), Test::attribute(ns::AXML, "expires"));
        if let Some((entry, tree)) = own(self, &transaction.snapshot(), name)? {
            let marks = tree.descendant_attributes(tree.root(), &test).filter(|&mark| tree.depth(mark) == 3);
            let ends =
                marks.filter_map(|mark| tree.value(mark).parse::<Timestamp>().ok().zip(tree.parent(mark)));
            let (mut ends, now) = (ends.peekable(), Timestamp::now());
            if ends.peek().is_some() {
                let edits: Vec<_> =
                    ends.take_while(|(end, _)| *end <= now).map(|(_, event)| Edit::Delete(event)).collect();
                if !edits.is_empty() {
                    let (after, splices) = edited(&tree, &edits)?;
                    transaction
                        .commit(vec![Change::edit(&entry, after, splices)], Vec::new())
                        .map_err(from_documents)?;
                }
                return Ok(());
            }
        }
        self.live().expiring.names.lock().remove(name);
        self.documents().set_records(vec![Record::remove(EXPIRING, name.as_bytes())]).map_err(from_documents)
    }
}

pub async fn expire(engine: Engine) {
    let expiring = &engine.live().expiring;
    let saved = engine.documents().records::<String>(EXPIRING).unwrap_or_default();
    expiring.names.lock().extend(saved.into_iter().map(|(_, name)| name));
    loop {
        let (names, here) = (expiring.names.lock().clone(), engine.clone());
        if names.is_empty() {
            expiring.bell.notified().await;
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
