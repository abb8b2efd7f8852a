//! From a tree to blocks and back. A service is stored as a document that holds only its text.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use axml_net::PeerName;
use axml_store::{Block, Hash, Store};
use axml_tree::{Builder, Document, Identity, Kind, Meta, Page, Sink, Test, TreeError};
use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::merkle::{Blocks, Lowest, Merkle};
use crate::{Content, Documents, Entry, Error, FullName, Result};

/// Pages that were just built stay on the heap up to these totals, for one document and for all.
/// Beyond that they are exchanged for views of the log.
const BUILT_BYTES: u64 = 256 << 10;
const ALL_BUILT_BYTES: u64 = 32 << 20;

/// Fewer pages than this are checked by one thread.
const PAGES_FOR_THREADS: usize = 128;

pub(crate) const AXML: &str = "urn:axml:1";

pub(crate) fn call_test() -> Test {
    Test::element(AXML, "call")
}

pub(crate) fn text_tree(text: &str) -> Result<Document> {
    let mut builder = Builder::document();
    builder.text(text);
    builder.finish().map_err(|error| Error::Invalid(error.to_string()))
}

pub(crate) fn tree_text(tree: &Document) -> Arc<str> {
    tree.string_value(tree.root()).into()
}

/// A tree, hashed and ready to be logged.
pub(crate) struct Prepared {
    pub content: Content,
    pub blocks: Vec<Block>,
    pub lowest: Lowest,
}

impl Prepared {
    /// `stored` is of a version that will still be in the store when this one is committed.
    pub fn new(tree: &Document, author: &PeerName, stored: &Lowest) -> Result<Self> {
        if tree.kind(tree.root()) != Kind::Document {
            return Err(Error::Invalid("only a tree with a document node at its root can be stored".into()));
        }
        let Merkle { root, blocks, lowest } =
            Merkle::build(tree.pages(), tree.meta().doctype.as_deref().unwrap_or_default(), stored);
        let (mut calls, mut services) = (0, BTreeSet::new());
        if tree.has_namespaces() {
            for call in tree.descendants(tree.root(), &call_test()) {
                calls += 1;
                services.extend(
                    tree.attribute(call, "", "service")
                        .map(|name| (name, tree.attribute(call, "", "author"))),
                );
            }
        }
        let full_name = |(name, named): (&str, Option<&str>)| {
            FullName::parse(name, &named.map_or(Some(author.clone()), |named| named.parse().ok())?).ok()
        };
        let services = services.into_iter().filter_map(full_name).collect();
        let (bytes, rows) = (tree.byte_size() as u64, tree.node_count() as u64);
        Ok(Self { content: Content { root, bytes, rows, calls, services }, blocks, lowest })
    }
}

fn meta(entry: &Entry) -> Meta {
    let FullName { owner, name } = &entry.name;
    let identity = Identity { owner: owner.to_string(), name: name.to_string(), version: entry.version.tag };
    Meta { uri: Some(entry.name.to_string().into()), identity: Some(identity), ..Meta::default() }
}

/// The copy of a page that the store has mapped, if it has one.
pub(crate) fn stored_bytes(store: &Store, page: &Page) -> Option<Bytes> {
    store.view(&Hash(page.hash().0))
}

/// Opens a version, checking each page that it does not share with `previous`.
pub(crate) fn read(blocks: &dyn Blocks, entry: &Entry, previous: Option<&Document>) -> Result<Document> {
    let damaged = |cause: &dyn Display| Error::Damaged { name: entry.name.clone(), cause: cause.to_string() };
    let root = blocks.node(&entry.root()?).map_err(|error| damaged(&error))?;
    let open: HashMap<_, _> =
        previous.iter().flat_map(|tree| tree.pages()).map(|page| (page.hash().0, page)).collect();
    let hashes = root.pages(blocks).map_err(|error| damaged(&error))?;
    let is_new = |hash: &&Hash| !open.contains_key(&hash.0);
    let block = |&hash: &Hash| {
        Ok(Block { hash, bytes: blocks.read_unchecked(&hash).map_err(|error| damaged(&error))? })
    };
    let new = hashes.iter().filter(is_new).map(block).collect::<Result<Vec<_>>>()?;
    // Reading it again, checked, makes the store stop counting a damaged page as present.
    let blame = |(hash, error)| blocks.read(&hash).map_or_else(|cause| damaged(&cause), |_| damaged(&error));
    let mut new = verified(&new, None).map_err(blame)?.into_iter();
    let page = |hash: &Hash| open.get(&hash.0).map(|&page| page.clone()).or_else(|| new.next());
    let pages = hashes.iter().filter_map(page).collect();
    let doctype = (!root.doctype.is_empty()).then(|| root.doctype.into());
    Document::from_pages(pages, Meta { doctype, ..meta(entry) }).map_err(|error| damaged(&error))
}

/// The blocks as pages, or one that is damaged. A long run is shared out among `cores`, or all there are.
fn verified(blocks: &[Block], cores: Option<usize>) -> Result<Vec<Page>, (Hash, TreeError)> {
    let page = |Block { hash, bytes }: &Block| {
        Page::verified(bytes.clone(), axml_tree::Hash(hash.0)).map_err(|error| (*hash, error))
    };
    let all_cores = || thread::available_parallelism().map_or(1, usize::from);
    let cores = if blocks.len() < PAGES_FOR_THREADS { 1 } else { cores.unwrap_or_else(all_cores) };
    if cores < 2 {
        return blocks.iter().map(page).collect();
    }
    let (first, second) = blocks.split_at(blocks.len() / cores * (cores / 2));
    let later = || verified(second, Some(cores - cores / 2));
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, later);
        let mut pages = verified(first, Some(cores / 2))?;
        pages.extend(match helper {
            Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
            Err(_) => later()?,
        });
        Ok(pages)
    })
}

#[derive(Default)]
enum State {
    #[default]
    Closed,
    /// An earlier version is open, and will lend its pages.
    After(Document),
    Open(Document),
}

/// The held version of a document in memory. All readers of that version share one tree.
#[derive(Default)]
pub(crate) struct Opened {
    state: Mutex<State>,
    charge: Mutex<Option<Charge>>,
    /// Empty unless this peer wrote the version since it started.
    pub lowest: Lowest,
}

impl Opened {
    pub fn tree(&self, blocks: &dyn Blocks, entry: &Entry) -> Result<Document> {
        let mut state = self.state.lock();
        let tree = match &*state {
            State::Open(tree) => return Ok(tree.clone()),
            State::After(previous) => read(blocks, entry, Some(previous))?,
            State::Closed => read(blocks, entry, None)?,
        };
        *state = State::Open(tree.clone());
        Ok(tree)
    }

    pub fn open_tree(&self) -> Option<Document> {
        if let State::Open(tree) = &*self.state.lock() { Some(tree.clone()) } else { None }
    }

    /// For the version that replaces this one.
    pub fn next(&self) -> Self {
        let state = match self.state.try_lock().as_deref() {
            Some(State::Open(tree) | State::After(tree)) => State::After(tree.clone()),
            _ => State::Closed,
        };
        Self { state: Mutex::new(state), ..Self::default() }
    }

    /// Moves the chosen pages of an open tree onto the store's copies. Readers do not wait for it.
    fn map(&self, store: &Store, chosen: impl Fn(&Page) -> bool) {
        let Some(tree) = self.open_tree() else { return };
        let moved = tree.moved(|page| chosen(page).then(|| stored_bytes(store, page))?);
        *self.state.lock() = State::Open(moved);
    }
}

/// The size of the pages that stay in memory as their writers built them.
#[derive(Clone, Default)]
pub(crate) struct Heap(Arc<AtomicU64>);

/// One tree's part of the [`Heap`].
struct Charge(Heap, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

impl Heap {
    /// Keeps a tree that is being committed open, with its indexes.
    pub fn keep(&self, tree: Option<Document>, lowest: Lowest, entry: &Entry) -> Opened {
        let Some(tree) = tree else { return Opened::default() };
        let built =
            tree.pages().iter().filter(|page| page.is_built()).map(|page| page.bytes().len() as u64).sum();
        self.0.fetch_add(built, Relaxed);
        let tree = tree.with_meta(Meta { doctype: tree.meta().doctype.clone(), ..meta(entry) });
        Opened {
            state: Mutex::new(State::Open(tree)),
            charge: Mutex::new(Some(Charge(self.clone(), built))),
            lowest,
        }
    }
}

impl Documents {
    /// Gives back the heap of versions that have just been synced, where it is past the bounds.
    pub(crate) fn map_committed<'a>(&self, entries: impl Iterator<Item = &'a Arc<Entry>>) {
        let listing = self.listing();
        let is_excess =
            |Charge(all, own): &mut Charge| *own > BUILT_BYTES || all.0.load(Relaxed) > ALL_BUILT_BYTES;
        for listed in entries.filter_map(|entry| listing.get(&entry.id)) {
            if listed.opened.charge.lock().take_if(is_excess).is_some() {
                listed.opened.map(self.store(), Page::is_built);
            }
        }
    }

    /// Lets go of packs that have been removed: their room is free only once nothing maps them.
    pub(crate) fn map_again(&self) {
        self.listing().all().for_each(|listed| listed.opened.map(self.store(), |page| !page.is_built()));
    }
}
