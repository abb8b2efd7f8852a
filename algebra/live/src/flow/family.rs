//! The results of the calls under one parent, of which those on a cycle or `distinct` are merged.

use std::hash::BuildHasher;

use axml_tree::{ANY, Builder, Document, ELEMENTS, Fixup, NodeId, Sink};
use axml_xdm::{Item, Result, recurse};
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::Rows;
use crate::calls::{Tag, has_calls};
use crate::{Bag, Cell, Row, carry, refusal};

/// Results that the evaluator may take for the same.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Likeness {
    Stored(Vec<Cell>),
    /// A hash that ignores prefixes, and the order of attributes and children.
    Built(u64),
}

/// What supplies a child.
#[derive(Clone, Copy, PartialEq)]
enum Supplier {
    /// A call that keeps its duplicates.
    List,
    /// A call on a cycle.
    Set,
    Distinct,
    /// The document itself.
    Sibling,
}

/// How often each kind of supplier supplies a row.
struct Tally(Row, [i64; 4]);

pub(crate) struct Family {
    above: Vec<Tag>,
    /// What traced rows say of a node that is stored under this parent.
    home: Cell,
    calls: Vec<(usize, Supplier)>,
    /// The number of the feed of the stored children, if a call is `distinct`.
    pub siblings: Option<usize>,
    tallies: HashMap<Likeness, Tally>,
}

fn likeness(doc: &Document, id: NodeId) -> u64 {
    let parts = doc.attributes(id, &ANY).chain(doc.children(id, &ANY));
    let inside = parts.fold(0, |sum: u64, part| sum.wrapping_add(recurse(|| likeness(doc, part))));
    let name = doc.name_ref(id);
    FixedState::default().hash_one((doc.kind(id) as u8, name.uri(), name.local(), doc.value(id), inside))
}

impl Family {
    pub fn new(above: Vec<Tag>, home: Cell) -> Self {
        Self { above, home, calls: Vec::new(), siblings: None, tallies: HashMap::default() }
    }

    pub fn add(&mut self, unit: usize, is_distinct: bool) {
        self.calls.push((unit, if is_distinct { Supplier::Distinct } else { Supplier::List }));
    }

    /// The unit of each call.
    pub(super) fn units(&self) -> impl Iterator<Item = usize> {
        self.calls.iter().map(|(unit, _)| *unit)
    }

    /// Takes note of which units are on a cycle, and of whether stored nodes go round any.
    pub(super) fn mark_sets(&mut self, recursive: &[usize], is_traced: bool) -> Result<()> {
        for (unit, supplier) in &mut self.calls {
            if *supplier == Supplier::List && recursive.contains(unit) {
                *supplier = Supplier::Set;
            }
        }
        // Which of equal results stays would then depend on their order.
        match self.has(Supplier::Distinct) && (is_traced || self.has(Supplier::Set)) {
            true => Err(refusal("a `distinct` call stands beside a cycle that is not")),
            false => Ok(()),
        }
    }

    fn has(&self, kind: Supplier) -> bool {
        self.calls.iter().any(|(_, supplier)| *supplier == kind)
    }

    /// A document of some results under the parent's ancestors, and the place of each element among them.
    /// Text is in no record.
    pub(super) fn place<'a>(&self, mut rows: Vec<&'a Row>) -> Result<(Document, Vec<(NodeId, &'a Row)>)> {
        let is_text = |cell: &Cell| matches!(cell, Cell::Atom(..)) || cell.type_name() == "text()";
        rows.retain(|row| !row.cell().is_some_and(is_text));
        let results = carry::forest(rows.iter().filter_map(|row| row.cell()))?;
        if rows.iter().any(|row| row.cell().and_then(Cell::element).is_none()) || has_calls(&results) {
            return Err(refusal("a call returns calls, or more than elements and values"));
        }
        let mut sink = Fixup::new(Builder::document());
        for (name, declared) in &self.above {
            sink.start_element(name);
            declared.iter().for_each(|(prefix, uri)| sink.namespace(prefix, uri));
        }
        sink.copy_children(&results, results.root());
        self.above.iter().for_each(|_| sink.end_element());
        let doc = sink.into_inner().finish().map_err(carry::unfit)?;
        let parent =
            doc.descendants(doc.root(), &ELEMENTS).take(self.above.len()).last().unwrap_or(doc.root());
        let placed = doc.children(parent, &ELEMENTS).zip(rows).collect();
        Ok((doc, placed))
    }

    /// The change to the children that the calls put here, given the change to each unit's results.
    pub(super) fn apply(&mut self, rows: &mut Rows, results: &[Bag]) -> Result<Bag> {
        let mut change = Bag::default();
        if self.calls.iter().all(|(_, supplier)| *supplier == Supplier::List) {
            self.units().for_each(|unit| change.absorb(results[unit].clone()));
            return Ok(change);
        }
        let stored = self.siblings.and_then(|number| rows.remove(&number)).unwrap_or_default();
        let stored = stored.iter().filter(|(row, _)| row.column(1).first() == Some(&self.home));
        let stored: Bag =
            stored.map(|(row, count)| (Row::new(vec![row.column(0).to_vec()]), count)).collect();
        let calls = self.calls.iter().map(|(unit, supplier)| (&results[*unit], *supplier));
        let mut counted = Vec::new();
        for (supplied, supplier) in calls.chain([(&stored, Supplier::Sibling)]) {
            for (count, rows) in supplied.by_count() {
                let (doc, placed) = self.place(rows)?;
                for (id, row) in placed {
                    let origin = row.column(1).to_vec();
                    let key = match origin.is_empty() {
                        true if supplier == Supplier::List && self.siblings.is_none() => {
                            change.add(row.clone(), count);
                            continue;
                        }
                        true => Likeness::Built(likeness(&doc, id)),
                        false => Likeness::Stored(origin.clone()),
                    };
                    let row = Row::new(vec![vec![Cell::of(&Item::from(doc.node(id)))?], origin]);
                    counted.push((count, key, row, supplier));
                }
            }
        }
        // What goes makes room for what comes.
        counted.sort_by_key(|(count, ..)| *count > 0);
        for (count, key, row, supplier) in counted {
            let mut tally = self.tallies.remove(&key).unwrap_or_else(|| Tally(row.clone(), [0; 4]));
            if tally.0 != row {
                return Err(refusal("results that are merged are written in different ways"));
            }
            let before = self.shown(&tally);
            tally.1[supplier as usize] += count;
            change.add(row, self.shown(&tally) - before);
            self.tallies.extend((tally.1 != [0; 4]).then_some((key, tally)));
        }
        Ok(change)
    }

    /// How often the calls put a row among the children.
    fn shown(&self, Tally(row, [lists, sets, distinct, siblings]): &Tally) -> i64 {
        let is_there = *lists > 0 || *siblings > 0 || row.column(1).first() == Some(&self.home);
        lists + i64::from(*sets + *distinct > 0 && !is_there)
    }
}
