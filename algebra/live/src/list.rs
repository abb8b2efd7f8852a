//! A filter or a map over one document, kept in order: each change says where its items go.

use axml_tree::{Document, Hash, NodeId};
use axml_xdm::{Item, Result, Sequence};
use axml_xquery::Inputs;
use serde::{Deserialize, Serialize};

use crate::calls::has_calls;
use crate::feed::nodes;
use crate::index::{Index, Records};
use crate::program::{Program, Text};
use crate::{Cell, Difference, carry, refusal};

/// A query whose items are elements, in the order of the records that they come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub(crate) records: Records,
    /// Each record that has items, followed by an array of them.
    pub(crate) by_record: Text,
    /// The items are the records themselves, so their order holds even if one is inside another.
    pub(crate) passes: bool,
}

/// Replaces a run of a list's items.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Patch {
    /// How many items come before the run, in the list as it was before this and the patches beside it.
    pub at: usize,
    /// How many items go.
    pub removed: usize,
    inserted: Vec<Cell>,
}

impl Patch {
    /// The elements that come.
    pub fn inserted(&self) -> Result<Sequence> {
        carry::items(self.inserted.iter())
    }
}

/// An item, by the rank of its record and the hash of its text.
type Entry = (u64, Hash);

/// A [`Listing`] as of one version. It holds 40 bytes an item.
pub struct List {
    program: Program,
    passes: bool,
    index: Index<()>,
    version: Option<Document>,
    entries: Vec<Entry>,
}

impl List {
    /// The list of no document, which is empty.
    pub fn new(listing: &Listing) -> Result<Self> {
        let (program, mut index) = (listing.by_record.compile()?, Index::default());
        index.insert((), listing.records.clone());
        Ok(Self { program, passes: listing.passes, index, version: None, entries: Vec::new() })
    }

    /// The patches that lead to the list of another version, in order. After an error it is of no more use.
    pub fn advance(&mut self, inputs: &Inputs, new: Document) -> Result<Vec<Patch>> {
        if has_calls(&new) {
            return Err(refusal("the document holds calls"));
        }
        let Difference { removed, inserted } = Difference::between(self.version.as_ref(), Some(&new));
        let changed = |doc, runs| self.index.changed(doc, runs, true).remove(&()).unwrap_or_default();
        let (mut gone, mut shifts) = (Vec::new(), Vec::new());
        if let Some(old) = &self.version {
            gone.extend(changed(old, &removed).into_iter().map(|id| old.rank(id)));
            shifts.extend(
                removed.iter().zip(&inserted).map(|(went, came)| (old.rank(went.end), new.rank(came.end))),
            );
        }
        let came = self.items(inputs, &new, changed(&new, &inserted))?;
        let records: Vec<_> = came.iter().map(|(record, _)| *record).collect();
        let came = came.into_iter().map(|(record, cell)| (new.rank(record), cell));
        let patches = self.merge(&gone, &shifts, came);
        let holds_another = |&record: &NodeId| {
            let next = self.entries.get(self.entries.partition_point(|(rank, _)| *rank <= new.rank(record)));
            next.is_some_and(|(rank, _)| *rank < new.rank(new.end(record)))
        };
        if !self.passes && records.iter().any(holds_another) {
            return Err(refusal("one record is inside another"));
        }
        self.version = Some(new);
        Ok(patches)
    }

    /// The items of some records, each with its record.
    fn items(&self, inputs: &Inputs, doc: &Document, records: Vec<NodeId>) -> Result<Vec<(NodeId, Cell)>> {
        let (mut items, mut record) = (Vec::new(), doc.root());
        for part in self.program.evaluate(inputs, vec![nodes(doc, records)])? {
            let Item::Array(given) = &part else {
                record = part.as_node().map_or(record, |node| node.id);
                continue;
            };
            for item in given.iter().flat_map(Sequence::iter) {
                let cell = Cell::of(&item)?;
                if cell.element().is_none() || item.as_node().is_some_and(|node| has_calls(&node.doc)) {
                    return Err(refusal("an item is no element, or holds calls"));
                }
                items.push((record, cell));
            }
        }
        Ok(items)
    }

    /// Drops the entries of the records that are `gone`, and puts those that `came` among the others.
    /// Each of `shifts` is a rank in the old version, from which on the nodes have another in the new.
    fn merge(
        &mut self,
        gone: &[u64],
        shifts: &[(u64, u64)],
        came: impl Iterator<Item = (u64, Cell)>,
    ) -> Vec<Patch> {
        let (old, mut came) = (std::mem::take(&mut self.entries), came.peekable());
        let (mut patches, mut start) = (Vec::new(), 0);
        self.entries.reserve(old.len());
        for at in 0..=old.len() {
            let kept = match old.get(at) {
                Some((rank, _)) if gone.binary_search(rank).is_ok() => continue,
                Some(&(rank, hash)) => {
                    let last = shifts[..shifts.partition_point(|(from, _)| *from <= rank)].last();
                    Some((last.map_or(rank, |(from, to)| rank - from + to), hash))
                }
                None => None,
            };
            let (first, mut cells) = (self.entries.len(), Vec::new());
            while let Some((rank, cell)) = came.next_if(|(rank, _)| kept.is_none_or(|(next, _)| *rank < next))
            {
                self.entries.push((rank, Hash::of(cell.text().as_bytes())));
                cells.push(cell);
            }
            patches.extend(trimmed(start, &old[start..at], &self.entries[first..], cells));
            self.entries.extend(kept);
            start = at + 1;
        }
        patches
    }
}

/// The patch that turns one run of items into another, less those that both begin or end with.
fn trimmed(at: usize, went: &[Entry], came: &[Entry], mut inserted: Vec<Cell>) -> Option<Patch> {
    let head = went.iter().zip(came).take_while(|(a, b)| a.1 == b.1).count();
    let ends = went[head..].iter().rev().zip(came[head..].iter().rev());
    let tail = ends.take_while(|(a, b)| a.1 == b.1).count();
    inserted.truncate(came.len() - tail);
    inserted.drain(..head);
    let removed = went.len() - head - tail;
    (removed > 0 || !inserted.is_empty()).then_some(Patch { at: at + head, removed, inserted })
}
