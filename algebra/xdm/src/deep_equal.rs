//! `fn:deep-equal`.

use axml_tree::{ANY, Document, Kind, Node, NodeId};

use crate::{Atomic, Collation, Error, Item, Result, Sequence, equal, recurse};

/// Whether two sequences are deep-equal. A function other than a map or an array is `FOTY0015`.
pub fn deep_equal(a: &Sequence, b: &Sequence, collation: &Collation, timezone: i16) -> Result<bool> {
    DeepEqual { collation, timezone, tick: || Ok(()) }.sequences(a, b)
}

/// Whether two items are deep-equal.
pub fn deep_equal_items(a: &Item, b: &Item, collation: &Collation, timezone: i16) -> Result<bool> {
    DeepEqual { collation, timezone, tick: || Ok(()) }.items(a, b)
}

/// A comparison that can be stopped. Maps and arrays share their parts, so small ones may take for ever.
pub struct DeepEqual<'a, F> {
    /// How strings compare.
    pub collation: &'a Collation,
    /// The implicit timezone.
    pub timezone: i16,
    /// Called for each member of a map or an array. Its error ends the comparison.
    pub tick: F,
}

impl<F: FnMut() -> Result<()>> DeepEqual<'_, F> {
    /// As [`deep_equal`].
    pub fn sequences(&mut self, a: &Sequence, b: &Sequence) -> Result<bool> {
        if let Some((a, b)) = a.as_range().zip(b.as_range()) {
            return Ok(a == b);
        }
        Ok(a.len() == b.len() && all(a.iter().zip(b), |(a, b)| self.items(&a, &b))?)
    }

    fn members(&mut self, a: &Sequence, b: &Sequence) -> Result<bool> {
        (self.tick)()?;
        recurse(|| self.sequences(a, b))
    }

    fn items(&mut self, a: &Item, b: &Item) -> Result<bool> {
        Ok(match (a, b) {
            (Item::Atomic(a), Item::Atomic(b)) => same_value(a, b, self.collation, self.timezone),
            (Item::Node(a), Item::Node(b)) => a == b || same_tree(a, b, self.collation),
            (Item::Array(a), Item::Array(b)) => {
                a.len() == b.len() && all(a.iter().zip(b.iter()), |(a, b)| self.members(a, b))?
            }
            (Item::Map(a), Item::Map(b)) => {
                a.len() == b.len()
                    && all(a.iter(), |(key, a)| b.get(key).map_or(Ok(false), |b| self.members(a, b)))?
            }
            (Item::Function(_), _) | (_, Item::Function(_)) => {
                return Err(Error::new("FOTY0015", "functions cannot be compared"));
            }
            _ => false,
        })
    }
}

fn all<T>(items: impl Iterator<Item = T>, test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    items.map(test).find(|outcome| !matches!(outcome, Ok(true))).unwrap_or(Ok(true))
}

#[inline]
pub(crate) fn same_value(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> bool {
    equal(a, b, collation, timezone) == Some(true) || a.is_nan() && b.is_nan()
}

#[inline]
fn pairwise<T>(
    mut left: impl Iterator<Item = T>,
    mut right: impl Iterator<Item = T>,
    same: impl Fn(T, T) -> bool,
) -> bool {
    left.all(|a| right.next().is_some_and(|b| same(a, b))) && right.next().is_none()
}

/// Two trees are equal if their elements and texts, in document order, are equal and equally deep.
fn same_tree(a: &Node, b: &Node, collation: &Collation) -> bool {
    let pair = Pair { left: &a.doc, right: &b.doc, collation };
    pair.same_node(a.id, b.id)
        && pairwise(content(a), content(b), |(a, depth), (b, other)| depth == other && pair.same_node(a, b))
}

/// The elements and texts below a node, each with how far below it is.
#[inline]
fn content(Node { doc, id }: &Node) -> impl Iterator<Item = (NodeId, u32)> {
    let top = doc.depth(*id);
    let counts = |&id: &NodeId| matches!(doc.kind(id), Kind::Element | Kind::Text);
    doc.descendants(*id, &ANY).filter(counts).map(move |id| (id, doc.depth(id) - top))
}

/// Compares nodes of one document with nodes of another.
struct Pair<'a> {
    left: &'a Document,
    right: &'a Document,
    collation: &'a Collation,
}

impl Pair<'_> {
    /// Leaves out the children.
    #[inline]
    fn same_node(&self, a: NodeId, b: NodeId) -> bool {
        match self.left.kind(a) {
            kind if kind != self.right.kind(b) => false,
            Kind::Document => true,
            Kind::Text => self.same_text(a, b),
            Kind::Element => self.same_name(a, b) && self.same_attributes(a, b),
            _ => self.same_name(a, b) && self.same_text(a, b),
        }
    }

    #[inline]
    fn same_name(&self, a: NodeId, b: NodeId) -> bool {
        self.left.name_ref(a) == self.right.name_ref(b)
    }

    #[inline]
    fn same_text(&self, a: NodeId, b: NodeId) -> bool {
        self.collation.equal(self.left.value(a), self.right.value(b))
    }

    fn same_attributes(&self, a: NodeId, b: NodeId) -> bool {
        let same = |a, b| self.same_name(a, b) && self.same_text(a, b);
        pairwise(self.left.attributes(a, &ANY), self.right.attributes(b, &ANY), same)
            || pairwise(attributes_by_name(self.left, a), attributes_by_name(self.right, b), same)
    }
}

fn attributes_by_name(doc: &Document, element: NodeId) -> impl Iterator<Item = NodeId> {
    let mut attributes: Vec<_> = doc.attributes(element, &ANY).collect();
    attributes.sort_unstable_by_key(|&id| (doc.local_name(id), doc.name_ref(id).uri()));
    attributes.into_iter()
}
