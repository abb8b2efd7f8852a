//! A query or a call, and the inlets through which rows reach its operators.

use axml_xdm::{Atomic, Item, Result};
use axml_xquery::Inputs;

use super::{Family, Operator, Rows};
use crate::program::Program;
use crate::{Bag, Cell, Row, refusal};

/// What the items of a query are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gives {
    /// Some of the records of its feeds.
    Records,
    /// Values, and nodes that it builds.
    Built,
    Other,
}

pub(crate) struct Unit {
    pub root: Operator,
    pub inlets: Vec<Inlet>,
    pub kind: Gives,
}

/// One source of a unit: a channel, a call, or a feed with the calls in its documents.
pub(crate) struct Inlet {
    /// The number of the rows that come from outside.
    pub number: usize,
    /// The unit whose results it gives as they are.
    pub call: Option<usize>,
    /// The families in whose results it has records, and the feed as a query on a whole document.
    pub families: Vec<usize>,
    pub query: Option<Program>,
    /// If it is traced, how many records of each kind are stored.
    kinds: Option<Bag>,
}

impl Inlet {
    pub fn new(number: usize) -> Self {
        Self { number, call: None, families: Vec::new(), query: None, kinds: None }
    }

    /// Has each of its rows say which stored node it is.
    pub(super) fn trace(&mut self) {
        self.kinds = Some(Bag::default());
    }

    pub(super) fn is_traced(&self) -> bool {
        self.kinds.is_some()
    }

    /// The units whose results it reads.
    pub(super) fn reads<'a>(&'a self, families: &'a [Family]) -> impl Iterator<Item = usize> + 'a {
        self.families.iter().flat_map(|&at| families[at].units()).chain(self.call)
    }

    /// The change to its rows, but for those from its families.
    pub(super) fn take(&mut self, rows: &mut Rows, results: &[Bag]) -> Bag {
        let change = self
            .call
            .map_or_else(|| rows.remove(&self.number).unwrap_or_default(), |call| results[call].clone());
        let Some(kinds) = &mut self.kinds else { return change };
        let mut numbered = Bag::default();
        for (row, count) in change.iter() {
            let before = kinds.count(row);
            kinds.add(row.clone(), count);
            for ordinal in before.min(before + count)..before.max(before + count) {
                let origin = row.column(1).iter().cloned().chain([Cell::atom(&Atomic::Integer(ordinal))]);
                numbered.add(Row::new(vec![row.column(0).to_vec(), origin.collect()]), count.signum());
            }
        }
        numbered
    }

    /// Adds the rows of results that have come to a family or gone from it.
    pub(super) fn read(
        &self,
        inputs: &Inputs,
        family: &Family,
        results: &Bag,
        change: &mut Bag,
    ) -> Result<()> {
        let Some(query) = &self.query else { return Ok(()) };
        for (count, rows) in results.by_count() {
            let (doc, placed) = family.place(rows)?;
            let root = vec![Item::from(doc.into_root()).into()];
            if !self.is_traced() {
                query.run(inputs, root, count, change)?;
                continue;
            }
            for item in query.evaluate(inputs, root)? {
                let at =
                    item.as_node().and_then(|node| placed.binary_search_by_key(&node.id, |(id, _)| *id).ok());
                let (_, row) = placed[at.ok_or_else(|| refusal("a record on a cycle is inside another"))?];
                change.add(Row::new(vec![vec![Cell::of(&item)?], row.column(1).to_vec()]), count);
            }
        }
        Ok(())
    }
}
