//! Which stored node a row is a copy of. A cycle of calls tells nodes apart by that, and not by value.
//!
//! Records that are equal, and whose ancestors have equal names, fare alike in every feed. So a row need
//! only say which of these kinds it is of, and the watcher numbers the rows of a kind.

use std::ops::Range;

use axml_tree::{ANY, Document, ELEMENTS, Hash, NodeId};
use axml_xdm::{AtomicType, Item, Result};
use indexmap::IndexSet;

use super::{calls, is_call};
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
        let kind = &hash.to_string()[..32];
        let home =
            home(doc.uri().unwrap_or_default(), above.first().and_then(|id| self.parents.get_index_of(id)));
        Ok(Row::new(vec![vec![cell], vec![home, Cell::Atom(AtomicType::String, kind.into())]]))
    }
}

/// The families that are open where each run begins and where it ends. If two versions agree on these,
/// the records that they share are in the same families.
pub(crate) fn open_families(doc: &Document, runs: &[Range<NodeId>]) -> Vec<Vec<usize>> {
    let parents = parents(doc);
    let around = |id: Option<NodeId>| {
        let open = id
            .filter(|_| !parents.is_empty())
            .into_iter()
            .flat_map(|id| [id].into_iter().chain(doc.ancestors(id, &ANY)));
        open.filter_map(|id| parents.get_index_of(&id)).collect()
    };
    runs.iter()
        .flat_map(|run| [doc.previous(run.start), Some(run.end).filter(|end| *end < doc.limit())])
        .map(around)
        .collect()
}
