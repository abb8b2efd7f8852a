//! One immutable version of a tree.

mod nodes;

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::index::Indexes;
use crate::node::MAX_PAGES;
use crate::outline::Outline;
use crate::{Kind, Node, NodeId, Page, TreeError};

/// Which version of which document of the network a tree is, or is a part of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub owner: String,
    pub name: String,
    pub version: u64,
}

/// What is known of a document besides its nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Meta {
    /// The document's URI.
    pub uri: Option<Arc<str>>,
    /// The base URI, if it is not the document's URI.
    pub base: Option<Arc<str>>,
    /// The whole declaration, from `<!DOCTYPE` to `>`, and then a line feed for each node that stands
    /// between it and the element.
    pub doctype: Option<Arc<str>>,
    pub identity: Option<Identity>,
}

static NO_META: Meta = Meta { uri: None, base: None, doctype: None, identity: None };

/// A shared handle to an immutable tree. Handles are equal when they are to the same tree.
///
/// Methods that take a [`NodeId`] panic unless it is one of this document's; see [`Self::contains`].
#[derive(Clone)]
pub struct Document(Arc<Inner>);

#[derive(Clone)]
enum Pages {
    One([Page; 1]),
    Many(Arc<[Page]>),
}

#[derive(Clone)]
struct Inner {
    pages: Pages,
    outline: Outline,
    stamp: u64,
    has_namespaces: bool,
    meta: Option<Box<Meta>>,
    indexes: OnceLock<Arc<Indexes>>,
}

fn new_stamp() -> u64 {
    static STAMPS: AtomicU64 = AtomicU64::new(0);
    STAMPS.fetch_add(1, Ordering::Relaxed)
}

impl Document {
    pub(crate) fn assemble(
        pages: SmallVec<[Page; 1]>,
        meta: Option<Box<Meta>>,
        indexes: Option<Arc<Indexes>>,
    ) -> Self {
        Self(Arc::new(Inner {
            outline: Outline::new(&pages),
            stamp: new_stamp(),
            has_namespaces: pages.iter().any(|page| page.holds(Kind::Namespace.bit())),
            pages: pages.into_inner().map_or_else(|pages| Pages::Many(pages.into_vec().into()), Pages::One),
            meta,
            indexes: indexes.map_or_else(OnceLock::new, OnceLock::from),
        }))
    }

    /// The document made of these pages, if they join into one tree.
    pub fn from_pages(pages: Vec<Page>, meta: Meta) -> Result<Self, TreeError> {
        if pages.len() > MAX_PAGES {
            return Err(TreeError::TOO_MANY_PAGES);
        }
        Page::check_sequence(&pages)?;
        Ok(Self::assemble(pages.into(), Some(Box::new(meta)), None))
    }

    /// A distinct tree with the same nodes, ids and indexes, and other metadata.
    pub fn with_meta(&self, meta: Meta) -> Self {
        let mut inner = self.shared();
        if meta.doctype != self.meta().doctype {
            inner.indexes.take();
        }
        Self(Arc::new(Inner { stamp: new_stamp(), meta: Some(Box::new(meta)), ..inner }))
    }

    /// A copy that has the same indexes, also those that are yet to be built.
    fn shared(&self) -> Inner {
        self.indexes();
        Inner::clone(&self.0)
    }

    /// As [`Self::with_meta`], changing only the URI.
    pub fn with_uri(&self, uri: &str) -> Self {
        self.with_meta(Meta { uri: Some(uri.into()), ..self.meta().clone() })
    }

    /// The same tree, with each page for which `copy` gives equal bytes moved onto them.
    /// A store calls it to trade heap memory for a mapped file and keep the indexes.
    pub fn moved(&self, mut copy: impl FnMut(&Page) -> Option<bytes::Bytes>) -> Self {
        let moved =
            |page: &Page| copy(page).and_then(|bytes| page.moved_to(bytes)).unwrap_or_else(|| page.clone());
        let pages = match &self.0.pages {
            Pages::One(page) => Pages::One(page.each_ref().map(moved)),
            Pages::Many(pages) => Pages::Many(pages.iter().map(moved).collect()),
        };
        Self(Arc::new(Inner { pages, ..self.shared() }))
    }

    /// The pages, in document order. There is at least one.
    #[inline(always)]
    pub fn pages(&self) -> &[Page] {
        match &self.0.pages {
            Pages::One(page) => page,
            Pages::Many(pages) => pages,
        }
    }

    /// What is known of the document besides its nodes.
    pub fn meta(&self) -> &Meta {
        self.0.meta.as_deref().unwrap_or(&NO_META)
    }

    /// The document's URI.
    pub fn uri(&self) -> Option<&str> {
        self.meta().uri.as_deref()
    }

    /// The base URI of the root.
    pub fn base_uri(&self) -> Option<&str> {
        self.meta().base.as_deref().or(self.uri())
    }

    /// The whole DOCTYPE declaration.
    pub fn doctype(&self) -> Option<&str> {
        self.meta().doctype.as_deref().map(str::trim_ascii_end)
    }

    /// The child of the root that the DOCTYPE stands before.
    pub(crate) fn after_doctype(&self) -> Option<NodeId> {
        let between = self.meta().doctype.as_ref()?.len() - self.doctype()?.len();
        let children = || self.children(self.root(), &crate::ANY);
        let element = children().position(|child| self.kind(child) == Kind::Element)?;
        children().nth(element.saturating_sub(between))
    }

    /// The document of the network that this tree is, or was derived from.
    pub fn identity(&self) -> Option<&Identity> {
        self.meta().identity.as_ref()
    }

    /// The same tree under a reference count of its own, for another thread to clone freely.
    pub fn twin(&self) -> Self {
        Self(Arc::new(self.shared()))
    }

    /// How many handles share this tree.
    #[inline]
    pub fn handles(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// Makes a tree that has just been read back the same tree as the one that was written, which had
    /// this [stamp](Self::stamp).
    pub fn restored(mut self, stamp: u64) -> Self {
        Arc::get_mut(&mut self.0).expect("a tree that was just read has one handle").stamp = stamp;
        self
    }

    /// A number that no other tree of this process has.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.0.stamp
    }

    /// The number of nodes, with attributes and namespace declarations.
    pub fn node_count(&self) -> usize {
        self.rank(self.limit()) as usize
    }

    /// The number of nodes of every kind before a position.
    pub fn rank(&self, id: NodeId) -> u64 {
        let before = match id.page().checked_sub(1) {
            Some(previous) => self.0.outline.rank(previous) + self.pages()[previous].rows(),
            None => 0,
        };
        (before + id.row()) as u64
    }

    /// The node with this many before it, or [`Self::limit`] if there is none.
    pub fn at_rank(&self, rank: u64) -> NodeId {
        let number = self.0.outline.page_at_rank(rank);
        match rank - self.0.outline.rank(number) as u64 {
            row if row < self.pages()[number].rows() as u64 => NodeId::at(number, row as usize),
            _ => self.limit(),
        }
    }

    /// The size of the pages in bytes.
    pub fn byte_size(&self) -> usize {
        self.pages().iter().map(|page| page.bytes().len()).sum()
    }

    /// Whether any element declares a namespace.
    pub fn has_namespaces(&self) -> bool {
        self.0.has_namespaces
    }

    /// The root, which may be of any kind.
    #[inline]
    pub fn root(&self) -> NodeId {
        NodeId::ROOT
    }

    /// A node that keeps this document alive.
    #[inline]
    pub fn node(&self, id: NodeId) -> Node {
        Node { doc: self.clone(), id }
    }

    /// The root, as a node that keeps this document alive.
    pub fn into_root(self) -> Node {
        Node { doc: self, id: NodeId::ROOT }
    }

    /// Whether an id, perhaps from another peer, is a node of this document.
    pub fn contains(&self, id: NodeId) -> bool {
        self.pages().get(id.page()).is_some_and(|page| id.row() < page.rows())
    }

    #[inline(always)]
    pub(crate) fn page(&self, id: NodeId) -> &Page {
        &self.pages()[id.page()]
    }

    pub(crate) fn indexes(&self) -> &Arc<Indexes> {
        self.0.indexes.get_or_init(Arc::default)
    }
}

impl PartialEq for Document {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.stamp() == other.stamp()
    }
}

impl Eq for Document {}

/// Documents of the network come first, by identity, so that every peer orders them alike.
/// The others follow in the order they were made.
impl Ord for Document {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let (a, b) = (self.identity(), other.identity());
        (a.is_none(), a, self.stamp()).cmp(&(b.is_none(), b, other.stamp()))
    }
}

impl PartialOrd for Document {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// A document travels as its metadata and its pages, which are checked when read back.
impl Serialize for Document {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.meta(), self.pages().iter().map(Page::bytes).collect::<Vec<_>>()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (meta, pages) = <(Meta, Vec<bytes::Bytes>)>::deserialize(deserializer)?;
        let pages = pages.into_iter().map(Page::from_bytes).collect::<Result<_, _>>();
        pages.and_then(|pages| Self::from_pages(pages, meta)).map_err(serde::de::Error::custom)
    }
}

impl std::hash::Hash for Document {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.stamp().hash(state);
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({}, {} pages)", self.uri().unwrap_or("no URI"), self.pages().len())
    }
}
