//! Which stored node a row is a copy of. A cycle of calls tells nodes apart by that, and not by value.
//!
//! Records that are equal, and whose ancestors have equal names, fare alike in every feed. So a row need
//! only say which of these kinds it is of, and the watcher numbers the rows of a kind.

use std::ops::Range;

use axml_tree::{ANY, Document, ELEMENTS, Hash, NodeId};
use axml_xdm::{AtomicType, Item, Result};
use indexmap::IndexSet;

use super::{calls, is_call, stores};
use crate::{Cell, Row, refusal};

/// The parents of a document's calls. Each with its children is a family, numbered in this order.
pub(super) fn parents(doc: &Document) -> IndexSet<NodeId> {
    calls(doc).into_iter().filter_map(|call| doc.parent(call)).collect()
}

/// Stands for a family of a document, or for all its nodes that are in none.
pub(super) fn home(uri: &str, family: Option<usize>) -> Cell {
    Cell::Atom(AtomicType::String, format!("{} {uri}", family.map_or(0, |number| number + 1)).into())
}

pub(crate) struct Tracer<'a> {
    doc: &'a Document,
    parents: IndexSet<NodeId>,
}

impl<'a> Tracer<'a> {
    pub fn new(doc: &'a Document) -> Self {
        Self { doc, parents: parents(doc) }
    }

    /// A record, and in a second column its home and its kind.
    pub fn row(&self, item: &Item) -> Result<Row> {
        let (doc, cell) = (self.doc, Cell::of(item)?);
        let record = item.as_node().ok_or_else(|| refusal("a record is no node"))?.id;
        let above: Vec<_> = doc.ancestors(record, &ELEMENTS).filter(|&id| !is_call(doc, id)).collect();
        let mut kind = String::new();
        above.iter().for_each(|&id| kind.extend([doc.name_ref(id).uri(), "\0", doc.local_name(id), "\0"]));
        let hash = Hash::of((kind + cell.text()).as_bytes());
        let kind =
            format!("{:032x}", hash.0[..16].iter().fold(0, |sum: u128, byte| sum << 8 | u128::from(*byte)));
        let home =
            home(doc.uri().unwrap_or_default(), above.first().and_then(|id| self.parents.get_index_of(id)));
        Ok(Row::new(vec![vec![cell], vec![home, Cell::Atom(AtomicType::String, kind.into())]]))
    }
}

/// Whether records outside these runs may have changed families with them.
pub(crate) fn moves_families(doc: &Document, runs: &[Range<NodeId>]) -> bool {
    let calls = calls(doc);
    let is_like_a_parent = |id| calls.iter().any(|call| doc.depth(*call) == doc.depth(id) + 1);
    let moves = |run: &Range<NodeId>| {
        let stays_open = run.end < doc.limit()
            && doc.ancestors(run.end, &ANY).any(|id| run.contains(&id) && is_like_a_parent(id));
        stays_open || calls.iter().any(|call| run.contains(call) && !stores(doc, *call))
    };
    !calls.is_empty() && runs.iter().any(moves)
}
