//! Items as operators pass and keep them, without touching a document's reference count.

use axml_tree::{Document, Node, NodeId};
use axml_xdm::{Atomic, Item, Result, Sequence};

use super::{Each, Flow, go};
use crate::ahead::unanswered;

/// An item that the consumer may read, and must clone to keep.
#[derive(Clone, Copy)]
pub enum Lent<'a> {
    Node(&'a Document, NodeId),
    /// Never a node.
    Other(&'a Item),
}

impl<'a> From<&'a Item> for Lent<'a> {
    #[inline]
    fn from(item: &'a Item) -> Self {
        match item {
            Item::Node(node) => Self::Node(&node.doc, node.id),
            _ => Self::Other(item),
        }
    }
}

impl Lent<'_> {
    #[inline]
    pub fn to_item(self) -> Item {
        match self {
            Self::Node(doc, id) => Item::Node(Node { doc: doc.clone(), id }),
            Self::Other(item) => item.clone(),
        }
    }

    /// Hands over each atomized value. Only an array has other than one.
    #[inline]
    pub fn atomize(self, mut each: impl FnMut(Atomic) -> Result<()>) -> Result<()> {
        match self {
            Self::Node(doc, id) => each(Item::typed_value_at(doc, id)),
            Self::Other(item) => item.atomize_with(&mut each),
        }
    }

    /// Lends each item of a sequence in turn.
    #[inline]
    pub fn each_of(value: &Sequence, each: Each) -> Result<Flow> {
        match value.as_slice() {
            Some(items) => {
                for item in items {
                    go!(each(item.into()));
                }
            }
            None => {
                for item in value {
                    go!(each(Lent::Other(&item)));
                }
            }
        }
        Ok(Flow::More)
    }
}

/// A value that is replaced often, as a loop's variable is.
pub enum Held {
    Node(Node),
    Value(Sequence),
    /// In a scout, the value waits for a call.
    Unanswered,
}

impl Default for Held {
    #[inline]
    fn default() -> Self {
        Self::Value(Sequence::empty())
    }
}

impl Held {
    #[inline]
    pub fn set(&mut self, item: Lent) {
        match (&mut *self, item) {
            (Self::Node(node), Lent::Node(doc, id)) if node.doc == *doc => node.id = id,
            (_, Lent::Node(doc, id)) => *self = Self::Node(Node { doc: doc.clone(), id }),
            (_, Lent::Other(item)) => *self = Self::Value(item.clone().into()),
        }
    }

    #[inline]
    pub fn value(&self) -> Result<Sequence> {
        match self {
            Self::Node(node) => Ok(node.clone().into()),
            Self::Value(value) => Ok(value.clone()),
            Self::Unanswered => Err(unanswered()),
        }
    }

    #[inline]
    pub fn each(&self, each: Each) -> Result<Flow> {
        match self {
            Self::Node(node) => each(Lent::Node(&node.doc, node.id)),
            Self::Value(value) => Lent::each_of(value, each),
            Self::Unanswered => Err(unanswered()),
        }
    }
}
