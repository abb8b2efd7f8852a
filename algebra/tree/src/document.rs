//! One immutable version of a tree, and what can be asked of a single node.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::index::Indexes;
use crate::node::MAX_PAGES;
use crate::outline::Outline;
use crate::{Kind, Name, NameRef, Node, NodeId, Page, Test, TreeError};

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
    /// The whole declaration, from `<!DOCTYPE` to `>`.
    pub doctype: Option<Arc<str>>,
    pub identity: Option<Identity>,
}

static NO_META: Meta = Meta { uri: None, base: None, doctype: None, identity: None };

/// A shared handle to an immutable tree. Handles are equal when they are to the same tree.
///
/// Methods that take a [`NodeId`] panic unless it is one of this document's; see [`Self::contains`].
#[derive(Clone)]
pub struct Document(Arc<Inner>);

struct Inner {
    pages: SmallVec<[Page; 1]>,
    outline: Outline,
    stamp: u64,
    has_namespaces: bool,
    meta: Option<Box<Meta>>,
    indexes: OnceLock<Arc<Indexes>>,
}

impl Document {
    pub(crate) fn assemble(
        pages: SmallVec<[Page; 1]>,
        meta: Option<Box<Meta>>,
        indexes: Option<Arc<Indexes>>,
    ) -> Self {
        static STAMPS: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Inner {
            outline: Outline::new(&pages),
            stamp: STAMPS.fetch_add(1, Ordering::Relaxed),
            has_namespaces: pages.iter().any(|page| page.holds(Kind::Namespace.bit())),
            pages,
            meta,
            indexes: indexes.map_or_else(OnceLock::new, OnceLock::from),
        }))
    }

    /// The document made of these pages, if they join into one tree.
    pub fn from_pages(pages: Vec<Page>, meta: Meta) -> Result<Self, TreeError> {
        if pages.len() > MAX_PAGES {
            return Err(TreeError::TooLarge("a document takes over 1,048,575 pages"));
        }
        Page::check_sequence(&pages)?;
        Ok(Self::assemble(pages.into(), Some(Box::new(meta)), None))
    }

    /// A distinct tree with the same nodes, ids and indexes, and other metadata.
    pub fn with_meta(&self, meta: Meta) -> Self {
        Self::assemble(self.0.pages.clone(), Some(Box::new(meta)), Some(self.indexes().clone()))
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
        Self::assemble(
            self.pages().iter().map(moved).collect(),
            self.0.meta.clone(),
            Some(self.indexes().clone()),
        )
    }

    /// The pages, in document order. There is at least one.
    #[inline(always)]
    pub fn pages(&self) -> &[Page] {
        &self.0.pages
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
        self.meta().doctype.as_deref()
    }

    /// The document of the network that this tree is, or was derived from.
    pub fn identity(&self) -> Option<&Identity> {
        self.meta().identity.as_ref()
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

    /// A node's kind.
    #[inline]
    pub fn kind(&self, id: NodeId) -> Kind {
        self.page(id).kind(id.row())
    }

    /// A node's depth. The root is at 0, and an attribute is one below its element.
    #[inline]
    pub fn depth(&self, id: NodeId) -> u32 {
        self.page(id).depth(id.row())
    }

    /// A node's name with no allocation. Every part is empty for a node that has none. An instruction
    /// is named by its target, and a namespace by its prefix.
    #[inline]
    pub fn name_ref(&self, id: NodeId) -> NameRef<'_> {
        let page = self.page(id);
        page.name(page.tag(id.row()))
    }

    /// A node's name, if it has one.
    pub fn name(&self, id: NodeId) -> Option<Name> {
        Some(self.name_ref(id)).filter(|name| !name.text.is_empty()).map(NameRef::to_name)
    }

    /// The local part of a node's name, or the empty string.
    #[inline]
    pub fn local_name(&self, id: NodeId) -> &str {
        self.name_ref(id).local()
    }

    /// Whether a node passes a test.
    #[inline]
    pub fn matches(&self, id: NodeId, test: &Test) -> bool {
        let page = self.page(id);
        test.accepts(u8::MAX, page, page.tag(id.row()))
    }

    /// The value that a node holds itself: empty for a document or an element.
    #[inline]
    pub fn value(&self, id: NodeId) -> &str {
        self.page(id).value(id.row())
    }

    /// A node's string value. It is borrowed unless its text spans pages.
    #[inline]
    pub fn string_value(&self, id: NodeId) -> Cow<'_, str> {
        let (page, row) = (self.page(id), id.row());
        match page.size(row) {
            1 => page.value(row).into(),
            0 => self.long_string_value(id),
            size => page.text(row..row + size).into(),
        }
    }

    fn long_string_value(&self, id: NodeId) -> Cow<'_, str> {
        let mut pieces = self.string_pieces(id);
        match (pieces.next(), pieces.next()) {
            (first, None) => first.unwrap_or_default().into(),
            _ => self.string_pieces(id).collect::<SmallVec<[&str; 4]>>().concat().into(),
        }
    }

    /// A node's string value in pieces, none of them empty, with no copying.
    pub fn string_pieces(&self, id: NodeId) -> impl Iterator<Item = &str> {
        let end = if self.kind(id).is_container() { self.end(id) } else { id };
        let texts = self.spans(id..end).map(|(_, page, rows)| page.text(rows));
        std::iter::once(self.value(id)).chain(texts).filter(|piece| !piece.is_empty())
    }

    /// A node's parent. That of an attribute is its element.
    #[inline]
    pub fn parent(&self, id: NodeId) -> Option<NodeId> {
        self.last_at_most(id, self.depth(id).checked_sub(1)?)
    }

    /// The first position after a node's subtree: a node, or the end of the document.
    #[inline]
    pub fn end(&self, id: NodeId) -> NodeId {
        let (page, row) = (self.page(id), id.row());
        match page.size(row) {
            0 => self.long_end(id),
            size => NodeId(id.0 + size as u32),
        }
    }

    fn long_end(&self, id: NodeId) -> NodeId {
        let depth = self.depth(id);
        if depth == 0 {
            return self.limit();
        }
        if let Some(row) = self.page(id).first_at_most(id.row() + 1, depth) {
            return NodeId::at(id.page(), row);
        }
        let number = self.0.outline.first_reaching(id.page() + 1, depth);
        let row = self.pages().get(number).and_then(|page| page.first_at_most(0, depth));
        NodeId::at(number, row.unwrap_or(0))
    }

    /// Whether `a` is a proper ancestor of `b`.
    #[inline]
    pub fn is_ancestor(&self, a: NodeId, b: NodeId) -> bool {
        a < b && b < self.end(a)
    }

    /// The position after the last node.
    #[inline]
    pub fn limit(&self) -> NodeId {
        NodeId::at(self.pages().len(), 0)
    }

    /// The position after a node in document order: a node of any kind, or [`Self::limit`].
    #[inline]
    pub fn next(&self, id: NodeId) -> NodeId {
        if id.row() + 1 < self.page(id).rows() { NodeId(id.0 + 1) } else { NodeId::at(id.page() + 1, 0) }
    }

    /// The node before a position in document order, of any kind.
    #[inline]
    pub fn previous(&self, id: NodeId) -> Option<NodeId> {
        if id.row() > 0 {
            return Some(NodeId(id.0 - 1));
        }
        let number = id.page().checked_sub(1)?;
        Some(NodeId::at(number, self.pages()[number].rows() - 1))
    }

    /// The first position after a node and its attributes and namespaces.
    #[inline]
    pub fn content_start(&self, id: NodeId) -> NodeId {
        let next = self.next(id);
        if self.kind(id) != Kind::Element {
            return next;
        }
        let mut at = next;
        while at < self.limit() && self.kind(at).is_in_tag() {
            at = self.next(at);
        }
        at
    }

    /// The value of an element's attribute.
    pub fn attribute(&self, id: NodeId, uri: &str, local: &str) -> Option<&str> {
        let named = |&attribute: &NodeId| {
            let name = self.name_ref(attribute);
            name.local() == local && name.uri() == uri
        };
        self.attributes(id, &crate::ANY).find(named).map(|attribute| self.value(attribute))
    }

    /// The prefixes and namespaces in scope on an element, nearest first. The binding of `xml` is
    /// left out, and so is a default namespace that was undeclared.
    pub fn in_scope_namespaces(&self, id: NodeId) -> Vec<(&str, &str)> {
        if !self.has_namespaces() {
            return Vec::new();
        }
        let elements = std::iter::successors(Some(id), |&id| self.parent(id));
        let mut bindings: Vec<_> = elements.flat_map(|element| self.declared_namespaces(element)).collect();
        let mut seen = foldhash::HashSet::default();
        let distinct = bindings.len() < 2;
        bindings
            .retain(|&(prefix, uri)| (distinct || seen.insert(prefix)) && !uri.is_empty() && prefix != "xml");
        bindings
    }

    /// The prefixes and namespaces that an element declares itself.
    pub fn declared_namespaces(&self, id: NodeId) -> impl Iterator<Item = (&str, &str)> {
        self.namespace_nodes(id).map(|row| (self.local_name(row), self.value(row)))
    }

    #[inline(always)]
    pub(crate) fn page(&self, id: NodeId) -> &Page {
        &self.pages()[id.page()]
    }

    pub(crate) fn indexes(&self) -> &Arc<Indexes> {
        self.0.indexes.get_or_init(Arc::default)
    }

    /// A range of positions, page by page: the page's number, the page and the rows.
    #[inline]
    pub(crate) fn spans(&self, range: Range<NodeId>) -> impl Iterator<Item = (usize, &Page, Range<usize>)> {
        let Range { start, end } = range;
        let last = if start < end { end.page() + usize::from(end.row() > 0) } else { 0 };
        (start.page()..last).map(move |number| {
            let page = &self.pages()[number];
            let from = if number == start.page() { start.row() } else { 0 };
            (number, page, from..if number == end.page() { end.row() } else { page.rows() })
        })
    }

    /// The first page from `number` on with a node no deeper than `depth`, or the number of pages.
    pub(crate) fn first_page_reaching(&self, number: usize, depth: u32) -> usize {
        self.0.outline.first_reaching(number, depth)
    }

    /// The last node before `id` that is no deeper than `depth`.
    pub(crate) fn last_at_most(&self, id: NodeId, depth: u32) -> Option<NodeId> {
        if let Some(row) = self.page(id).last_at_most(id.row(), depth) {
            return Some(NodeId::at(id.page(), row));
        }
        let number = self.0.outline.last_reaching(id.page().checked_sub(1)?, depth);
        let page = &self.pages()[number];
        page.last_at_most(page.rows(), depth).map(|row| NodeId::at(number, row))
    }
}

impl PartialEq for Document {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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
