//! Kinds of node, positions in a document, and nodes that keep their document alive.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::Document;

/// The seven kinds of node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Kind {
    Document,
    Element,
    Attribute,
    Text,
    Comment,
    Pi,
    Namespace,
}

impl Kind {
    /// The kinds that can be a child.
    pub(crate) const CHILDREN: u8 =
        Self::Element.bit() | Self::Text.bit() | Self::Comment.bit() | Self::Pi.bit();

    #[inline]
    pub(crate) const fn bit(self) -> u8 {
        1 << self as u8
    }

    #[inline]
    pub(crate) fn of_print(print: u32) -> Self {
        match print & crate::name::KIND_BITS {
            0 => Self::Document,
            1 => Self::Element,
            2 => Self::Attribute,
            3 => Self::Text,
            4 => Self::Comment,
            5 => Self::Pi,
            _ => Self::Namespace,
        }
    }

    /// Whether nodes of this kind can have children.
    #[inline]
    pub fn is_container(self) -> bool {
        matches!(self, Self::Document | Self::Element)
    }

    /// Whether nodes of this kind belong to a start tag: attributes and namespaces.
    #[inline]
    pub fn is_in_tag(self) -> bool {
        matches!(self, Self::Attribute | Self::Namespace)
    }

    /// Whether the value lives in a page's aux heap, outside the string value of its ancestors.
    #[inline]
    pub(crate) fn is_aux(self) -> bool {
        !matches!(self, Self::Document | Self::Element | Self::Text)
    }
}

const ROW_BITS: u32 = 12;

/// The most rows that a page holds.
pub(crate) const MAX_ROWS: usize = 1 << ROW_BITS;

/// The most pages that a document holds. The position after the last one must fit a [`NodeId`].
pub(crate) const MAX_PAGES: usize = (1 << (32 - ROW_BITS)) - 1;

/// A position in one version of one document. Ids sort in document order, and are not dense.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The root of every document.
    pub const ROOT: Self = Self(0);

    #[inline]
    pub(crate) fn at(page: usize, row: usize) -> Self {
        Self(((page << ROW_BITS) + row) as u32)
    }

    /// The position of a page's first row.
    #[inline]
    pub fn start_of_page(page: usize) -> Self {
        Self::at(page, 0)
    }

    /// The number of the page that holds the node.
    #[inline]
    pub fn page(self) -> usize {
        (self.0 >> ROW_BITS) as usize
    }

    /// The node's row in its page.
    #[inline]
    pub fn row(self) -> usize {
        self.0 as usize & (MAX_ROWS - 1)
    }
}

/// A node with its document. Equality is identity, and order is document order.
#[derive(Clone)]
pub struct Node {
    pub doc: Document,
    pub id: NodeId,
}

impl Node {
    /// Another node of the same document.
    #[inline]
    pub fn at(&self, id: NodeId) -> Self {
        self.doc.node(id)
    }

    /// The node's kind.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.doc.kind(self.id)
    }

    /// The node's name, if it has one.
    pub fn name(&self) -> Option<crate::Name> {
        self.doc.name(self.id)
    }

    /// The node's string value.
    #[inline]
    pub fn string_value(&self) -> std::borrow::Cow<'_, str> {
        self.doc.string_value(self.id)
    }

    /// The node's parent.
    pub fn parent(&self) -> Option<Self> {
        self.doc.parent(self.id).map(|id| self.at(id))
    }

    /// The root of the node's tree.
    pub fn root(&self) -> Self {
        self.at(NodeId::ROOT)
    }
}

impl PartialEq for Node {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && self.doc == other.doc
    }
}

impl Eq for Node {}

impl Ord for Node {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.doc == other.doc { self.id.cmp(&other.id) } else { self.doc.cmp(&other.doc) }
    }
}

impl PartialOrd for Node {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.doc.stamp(), self.id).hash(state);
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({}) at {}", self.kind(), self.doc.local_name(self.id), self.id.0)
    }
}
