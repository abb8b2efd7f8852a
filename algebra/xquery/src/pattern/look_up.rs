//! Matches `a/b[c/@k = "v"]` from the bottom: finds the value in the document's index, and climbs.

use axml_syntax::Axis;
use axml_tree::{Document, Kind, NodeId, Test};
use axml_xdm::{Atomic, Collection, Item, NodeTest, Result, Sequence};

use super::step::{Step, tree_test};
use crate::runtime::{BoxOp, Cx};

/// In a subtree of fewer nodes, a scan costs less than an index is worth.
const MIN_NODES: usize = 4096;
/// A hit costs about as much as a scan of so many nodes.
const NODES_PER_HIT: usize = 64;
/// And as a scan that compares so many values.
const SCANNED_PER_HIT: usize = 6;

pub struct LookUp {
    /// How many of the pattern's steps it stands in for. The last of them has the comparison.
    pub steps: usize,
    /// The tests from the indexed node up to that step's node, both included.
    climb: Vec<Test>,
    probe: BoxOp,
}

impl LookUp {
    /// `path` is the compared step's test, then those of the child and attribute steps to the value.
    pub fn new(steps: usize, path: &[NodeTest], probe: BoxOp) -> Self {
        Self { steps, climb: path.iter().rev().map(tree_test).collect(), probe }
    }

    /// The matches of `steps` from `start`, or `None` where a scan is better.
    #[inline]
    pub fn find(
        &self,
        cx: &Cx,
        doc: &Document,
        start: NodeId,
        steps: &[Step],
    ) -> Result<Option<Vec<NodeId>>> {
        let Some(values) = self.values(cx, doc, start) else { return Ok(None) };
        let end = doc.end(start);
        let inside = |id: &NodeId| start < *id && *id < end;
        let hits = values
            .as_slice()
            .unwrap_or_default()
            .iter()
            .filter_map(text)
            .flat_map(|text| doc.lookup(&self.climb[0], text));
        let mut ids: Vec<_> =
            hits.filter(inside).filter_map(|hit| self.climb(doc, hit)).filter(inside).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut found = Vec::new();
        for id in ids {
            if reaches(cx, doc, start, steps, id)? {
                found.push(id);
            }
        }
        Ok(Some(found))
    }

    /// At least the documents that have any of the values, if those are strings.
    pub fn documents<'c>(&self, cx: &Cx, collection: &'c Collection) -> Option<Vec<&'c Document>> {
        let values = self.probe.atoms(cx).ok()?;
        let texts = values.as_slice()?.iter().map(text);
        Some(collection.candidates(&self.climb[0], texts.collect::<Option<Vec<_>>>()?))
    }

    /// The values to look up, if they are strings that few nodes have.
    pub fn values(&self, cx: &Cx, doc: &Document, start: NodeId) -> Option<Sequence> {
        let nodes = (doc.rank(doc.end(start)) - doc.rank(start)) as usize;
        let most =
            (nodes >= MIN_NODES && doc.is_worth_indexing(&self.climb[0])).then_some(nodes / NODES_PER_HIT)?;
        // An error is left to the scan, which may never need the value.
        let values = self.probe.atoms(cx).ok().filter(|values| values.len() <= most)?;
        let hits =
            values.as_slice()?.iter().map(|value| Some(doc.lookup_bound(&self.climb[0], text(value)?)));
        let hits = hits.sum::<Option<usize>>()?;
        let is_rare = || hits * SCANNED_PER_HIT <= doc.scan(doc.root()..doc.limit(), &self.climb[0]).count();
        (hits <= most && (hits < MIN_NODES || is_rare())).then_some(values)
    }

    fn climb(&self, doc: &Document, hit: NodeId) -> Option<NodeId> {
        self.climb[1..]
            .iter()
            .try_fold(hit, |id, test| doc.parent(id).filter(|&parent| doc.matches(parent, test)))
    }
}

fn text(value: &Item) -> Option<&str> {
    if let Item::Atomic(Atomic::String(text) | Atomic::Untyped(text)) = value { Some(text) } else { None }
}

/// Says of each axis of a path in turn whether [`reaches`] is still quick with it.
pub fn can_climb() -> impl FnMut(Axis) -> bool {
    let (mut steps, mut descents) = (0, 0);
    move |axis| {
        (steps, descents) = (steps + 1, descents + usize::from(axis == Axis::Descendant));
        matches!(axis, Axis::Child | Axis::Attribute | Axis::Descendant) && steps <= 32 && descents <= 2
    }
}

/// Whether child, attribute and descendant `steps` lead from `start` to `id`, which is inside it.
pub fn reaches(cx: &Cx, doc: &Document, start: NodeId, steps: &[Step], id: NodeId) -> Result<bool> {
    let Some((last, earlier)) = steps.split_last() else { return Ok(id == start) };
    if id == start
        || !doc.matches(id, &last.test)
        || (last.axis == Axis::Attribute || last.finds_attributes) != (doc.kind(id) == Kind::Attribute)
    {
        return Ok(false);
    }
    let mut above = doc.parent(id).filter(|_| last.axis != Axis::Descendant || !earlier.is_empty());
    let mut reached = above.is_none();
    while let Some(parent) = above {
        reached = reaches(cx, doc, start, earlier, parent)?;
        above = (!reached && last.axis == Axis::Descendant && parent != start)
            .then(|| doc.parent(parent))
            .flatten();
    }
    // Conditions come last, so that a node off the path raises no error.
    Ok(reached && last.accepts(cx, doc, id)?)
}
