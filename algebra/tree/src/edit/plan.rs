//! Turns a set of edits into steps: disjoint runs of rows to replace, in document order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::changes::{AllChanges, Changes};
use super::{Edit, Position};
use crate::{Document, ELEMENTS, Kind, Name, Node, NodeId, TreeError};

pub(super) enum Content<'a> {
    /// Copies of nodes, as children of `parent`.
    Nodes {
        parent: NodeId,
        nodes: Vec<&'a Node>,
    },
    /// The children of a node as they are, whose namespaces need no mending.
    Children(&'a Node),
    Leaf {
        kind: Kind,
        name: Option<Name>,
        value: &'a str,
    },
    /// The start tag of this element, after its changes.
    Tag(NodeId),
}

/// The order of steps at one position. Those that end a subtree come innermost first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Opening,
    Closing(Reverse<u32>, Closer),
    Before,
    Itself,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closer {
    Last,
    After,
}

pub(super) struct Step<'a> {
    pub removed: Range<NodeId>,
    pub phase: Phase,
    pub depth: u32,
    pub content: Content<'a>,
}

#[derive(Default)]
pub(super) struct Plan<'a> {
    pub changes: AllChanges<'a>,
    pub steps: Vec<Step<'a>>,
    /// The elements that a rename gives a default namespace. Their old children do not inherit it.
    pub new_defaults: BTreeMap<NodeId, &'a str>,
}

/// Finds the renames that bring in a default namespace, and marks the children that must undeclare it.
fn new_defaults<'a>(doc: &Document, all: &mut AllChanges<'a>) -> BTreeMap<NodeId, &'a str> {
    let renames = all.iter().filter_map(|(id, changes)| Some((id, changes.ok()?.name?)));
    let defaults: BTreeMap<_, _> = renames
        .filter(|&(id, name)| {
            doc.kind(id) == Kind::Element && name.prefix().is_empty() && !name.uri().is_empty()
        })
        .filter(|&(id, _)| doc.in_scope_namespaces(id).iter().all(|(prefix, _)| !prefix.is_empty()))
        .map(|(id, name)| (id, name.uri()))
        .collect();
    all.retag(defaults.keys().flat_map(|&id| doc.children(id, &ELEMENTS)));
    defaults
}

pub(super) fn plan<'a>(doc: &'a Document, edits: &'a [Edit]) -> Result<Plan<'a>, TreeError> {
    let mut all = AllChanges::gather(doc, edits)?;
    let mut plan = Plan { new_defaults: new_defaults(doc, &mut all), ..Plan::default() };
    plan.steps.reserve_exact(edits.len());
    let mut gone = doc.root()..doc.root();
    for (id, changes) in all.iter() {
        let (changes, in_a_tag) = (changes?, doc.kind(id) == Kind::Attribute && id != doc.root());
        if !gone.contains(&id) && !in_a_tag {
            gone = plan.add(doc, id, &changes).unwrap_or(gone);
        }
    }
    plan.steps.sort_by(|a, b| (a.removed.start, &a.phase).cmp(&(b.removed.start, &b.phase)));
    Ok(Plan { changes: all, ..plan })
}

impl<'a> Plan<'a> {
    /// Adds the steps for one node, and gives the nodes that they remove.
    fn add(&mut self, doc: &'a Document, id: NodeId, changes: &Changes<'a>) -> Option<Range<NodeId>> {
        let (kind, depth, end) = (doc.kind(id), doc.depth(id), doc.end(id));
        let (parent, inside) = (doc.parent(id).unwrap_or(id), doc.content_start(id));
        let mut step =
            |removed, phase, depth, content| self.steps.push(Step { removed, phase, depth, content });
        let inserted = |position: Position, parent| {
            let nodes = &changes.inserts[position as usize];
            (!nodes.is_empty()).then(|| Content::Nodes { parent, nodes: nodes.clone() })
        };

        if let Some(content) = inserted(Position::Before, parent) {
            step(id..id, Phase::Before, depth, content);
        }
        if let Some(content) = inserted(Position::After, parent) {
            step(end..end, Phase::Closing(Reverse(depth), Closer::After), depth, content);
        }
        if changes.delete || changes.replace.is_some() {
            let nodes = changes.replace.unwrap_or_default().iter().collect();
            step(id..end, Phase::Itself, depth, Content::Nodes { parent, nodes });
            return Some(id..end);
        }
        if !kind.is_container() {
            if changes.name.is_some() || changes.value.is_some() {
                let name = changes.name.cloned().or_else(|| doc.name(id));
                let value = changes.value.unwrap_or_else(|| doc.value(id));
                step(id..end, Phase::Itself, depth, Content::Leaf { kind, name, value });
            }
            return None;
        }
        if changes.retag {
            step(id..inside, Phase::Itself, depth, Content::Tag(id));
        }
        if let Some(value) = changes.value {
            step(
                inside..end,
                Phase::Opening,
                depth + 1,
                Content::Leaf { kind: Kind::Text, name: None, value },
            );
            return Some(inside..end);
        }
        if let Some(content) = inserted(Position::First, id) {
            step(inside..inside, Phase::Opening, depth + 1, content);
        }
        if let Some(content) = inserted(Position::Last, id) {
            step(end..end, Phase::Closing(Reverse(depth), Closer::Last), depth + 1, content);
        }
        None
    }
}
