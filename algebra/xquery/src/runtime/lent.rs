//! Items as operators pass and keep them, without touching a document's reference count.

use axml_tree::{Document, Node, NodeId};
use axml_xdm::{Atomic, Item, Number, Result, Sequence};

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
        match value.single() {
            Some(item) => each(item.into()),
            None => Self::each_of_several(value, each),
        }
    }

    fn each_of_several(value: &Sequence, each: Each) -> Result<Flow> {
        for item in value.as_slice().unwrap_or_default() {
            go!(each(item.into()));
        }
        for integer in value.as_range().into_iter().flat_map(|(first, last)| first..=last) {
            go!(each(Lent::Other(&integer.into())));
        }
        Ok(Flow::More)
    }
}

/// A value that is replaced often, as a loop's variable is.
#[derive(Clone)]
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
            (_, Lent::Other(item)) => match item.as_atomic().and_then(Number::of) {
                Some(number) => self.set_number(number),
                None => *self = Self::Value(item.clone().into()),
            },
        }
    }

    #[inline]
    pub fn set_value(&mut self, value: &Sequence) {
        match value.single() {
            Some(item) => self.set(item.into()),
            None => *self = Self::Value(value.clone()),
        }
    }

    #[inline(always)]
    pub fn set_number(&mut self, number: Number) {
        let old = if let Self::Value(value) = self { value.single_mut() } else { None };
        match (old, number) {
            (Some(Item::Atomic(Atomic::Integer(old))), Number::Integer(new)) => *old = new,
            (Some(Item::Atomic(Atomic::Double(old))), Number::Double(new)) => *old = new,
            _ => {
                drop(std::mem::take(self));
                // The old value is empty now, so the new one is written in its place with no copy.
                std::mem::forget(std::mem::replace(self, Self::Value(number.into())));
            }
        }
    }

    /// The only item, if there is exactly one.
    #[inline(always)]
    pub fn single(&self) -> Option<Lent<'_>> {
        match self {
            Self::Node(node) => Some(Lent::Node(&node.doc, node.id)),
            Self::Value(value) => value.single().map(Lent::from),
            Self::Unanswered => None,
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
