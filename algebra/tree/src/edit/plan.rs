//! Turns a set of edits into steps: disjoint runs of rows to replace, in document order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::tag::{StartTag, start_tag};
use super::{Edit, Position};
use crate::{Document, ELEMENTS, Kind, Name, Node, NodeId, TreeError};

/// Everything that is asked of one node.
#[derive(Default)]
pub(super) struct Changes<'a> {
    pub delete: bool,
    pub replace: Option<&'a [Node]>,
    pub value: Option<&'a str>,
    pub name: Option<&'a Name>,
    pub attributes: Vec<&'a Node>,
    /// Indexed by `Position`.
    inserts: [Vec<&'a Node>; 4],
    /// Whether the element's name or any of its attributes changes.
    retag: bool,
}

pub(super) type AllChanges<'a> = BTreeMap<NodeId, Changes<'a>>;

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
    Tag(StartTag<'a>),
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

pub(super) struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// The elements that a rename gives a default namespace. Their old children do not inherit it.
    pub new_defaults: BTreeMap<NodeId, &'a str>,
}

fn check(doc: &Document, edit: &Edit) -> Result<(), TreeError> {
    let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(TreeError::BadEdit(otherwise)) };
    let target = edit.target();
    require(doc.contains(target), "the target is not a node of the document")?;
    let kind = doc.kind(target);
    require(kind != Kind::Namespace, "the target is a namespace")?;
    let attributes = |nodes: &[Node]| nodes.iter().all(|node| node.kind() == Kind::Attribute);
    let children = |nodes: &[Node]| nodes.iter().all(|node| !node.kind().is_in_tag());
    match edit {
        Edit::Delete(_) => Ok(()),
        Edit::Insert { position, nodes, .. } => {
            require(children(nodes), "an attribute or namespace cannot be a child")?;
            match position {
                Position::First | Position::Last => {
                    require(kind.is_container(), "the target cannot have children")
                }
                _ => require(target != doc.root() && !kind.is_in_tag(), "the target cannot have siblings"),
            }
        }
        Edit::InsertAttributes { nodes, .. } => require(
            kind == Kind::Element && attributes(nodes),
            "only attributes go into the start tag of an element",
        ),
        Edit::Replace { nodes, .. } => {
            require(target != doc.root(), "the root cannot be replaced")?;
            let suits = if kind == Kind::Attribute { attributes(nodes) } else { children(nodes) };
            require(suits, "attributes replace attributes, and children replace children")
        }
        Edit::SetValue { .. } => require(kind != Kind::Document, "a document node has no value to set"),
        Edit::Rename { name, .. } => {
            let plain = name.uri().is_empty() && name.prefix().is_empty();
            let suits = matches!(kind, Kind::Element | Kind::Attribute) || (kind == Kind::Pi && plain);
            require(suits, "the target cannot have this name")
        }
    }
}

fn gather<'a>(doc: &Document, edits: &'a [Edit]) -> Result<AllChanges<'a>, TreeError> {
    fn once<T>(slot: &mut Option<T>, value: T, twice: TreeError) -> Result<(), TreeError> {
        slot.replace(value).map_or(Ok(()), |_| Err(twice))
    }
    let mut all = AllChanges::new();
    for edit in edits {
        check(doc, edit)?;
        let target = edit.target();
        let changes = all.entry(target).or_default();
        match edit {
            Edit::Delete(_) => changes.delete = target != doc.root(),
            Edit::Insert { position, nodes, .. } => changes.inserts[*position as usize].extend(nodes),
            Edit::InsertAttributes { nodes, .. } => changes.attributes.extend(nodes),
            Edit::Replace { nodes, .. } => once(&mut changes.replace, nodes, TreeError::ReplacedTwice)?,
            Edit::SetValue { value, .. } => once(&mut changes.value, value, TreeError::SetTwice)?,
            Edit::Rename { name, .. } => once(&mut changes.name, name, TreeError::RenamedTwice)?,
        }
        let tag = match (doc.kind(target), edit) {
            (Kind::Attribute, _) => doc.parent(target),
            (Kind::Element, Edit::InsertAttributes { .. } | Edit::Rename { .. }) => Some(target),
            _ => None,
        };
        if let Some(element) = tag {
            all.entry(element).or_default().retag = true;
        }
    }
    Ok(all)
}

/// Finds the renames that bring in a default namespace, and marks the children that must undeclare it.
fn new_defaults<'a>(doc: &Document, all: &mut AllChanges<'a>) -> BTreeMap<NodeId, &'a str> {
    let renames = all.iter().filter_map(|(&id, changes)| Some((id, changes.name?)));
    let defaults: BTreeMap<_, _> = renames
        .filter(|&(id, name)| {
            doc.kind(id) == Kind::Element && name.prefix().is_empty() && !name.uri().is_empty()
        })
        .filter(|&(id, _)| doc.in_scope_namespaces(id).iter().all(|(prefix, _)| !prefix.is_empty()))
        .map(|(id, name)| (id, name.uri()))
        .collect();
    for child in defaults.keys().flat_map(|&id| doc.children(id, &ELEMENTS)) {
        all.entry(child).or_default().retag = true;
    }
    defaults
}

pub(super) fn plan<'a>(doc: &'a Document, edits: &'a [Edit]) -> Result<Plan<'a>, TreeError> {
    let mut all = gather(doc, edits)?;
    let mut plan = Plan { steps: Vec::new(), new_defaults: new_defaults(doc, &mut all) };
    let mut gone = doc.root()..doc.root();
    for &id in all.keys() {
        let in_a_tag = doc.kind(id) == Kind::Attribute && id != doc.root();
        if !gone.contains(&id) && !in_a_tag {
            gone = plan.add(doc, id, &all)?.unwrap_or(gone);
        }
    }
    plan.steps.sort_by(|a, b| (a.removed.start, &a.phase).cmp(&(b.removed.start, &b.phase)));
    Ok(plan)
}

impl<'a> Plan<'a> {
    /// Adds the steps for one node, and gives the nodes that they remove.
    fn add(
        &mut self,
        doc: &'a Document,
        id: NodeId,
        all: &AllChanges<'a>,
    ) -> Result<Option<Range<NodeId>>, TreeError> {
        let changes = &all[&id];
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
            return Ok(Some(id..end));
        }
        if !kind.is_container() {
            if changes.name.is_some() || changes.value.is_some() {
                let name = changes.name.cloned().or_else(|| doc.name(id));
                let value = changes.value.unwrap_or_else(|| doc.value(id));
                step(id..end, Phase::Itself, depth, Content::Leaf { kind, name, value });
            }
            return Ok(None);
        }
        if changes.retag {
            let undeclare = parent != id && self.new_defaults.contains_key(&parent);
            step(id..inside, Phase::Itself, depth, Content::Tag(start_tag(doc, id, all, undeclare)?));
        }
        if let Some(value) = changes.value {
            step(
                inside..end,
                Phase::Opening,
                depth + 1,
                Content::Leaf { kind: Kind::Text, name: None, value },
            );
            return Ok(Some(inside..end));
        }
        if let Some(content) = inserted(Position::First, id) {
            step(inside..inside, Phase::Opening, depth + 1, content);
        }
        if let Some(content) = inserted(Position::Last, id) {
            step(end..end, Phase::Closing(Reverse(depth), Closer::Last), depth + 1, content);
        }
        Ok(None)
    }
}
