//! Checks a set of edits, and gathers those of each node.

use super::{Edit, Position};
use crate::{Document, Kind, Name, Node, NodeId, TreeError};

/// Everything that is asked of one node.
#[derive(Default)]
pub(super) struct Changes<'a> {
    pub delete: bool,
    pub replace: Option<&'a [Node]>,
    pub value: Option<&'a str>,
    pub name: Option<&'a Name>,
    pub attributes: Vec<&'a Node>,
    /// Indexed by `Position`.
    pub inserts: [Vec<&'a Node>; 4],
    /// Whether the element's name or any of its attributes changes.
    pub retag: bool,
}

/// An edit and its target or, with no edit, an element whose start tag changes.
type Asked<'a> = (NodeId, Option<&'a Edit>);

/// The edits by node. An update may have millions, so a node's [`Changes`] are made only when needed.
#[derive(Default)]
pub(super) struct AllChanges<'a>(Vec<Asked<'a>>);

impl<'a> AllChanges<'a> {
    pub fn gather(doc: &Document, edits: &'a [Edit]) -> Result<Self, TreeError> {
        let mut all = Self(Vec::with_capacity(edits.len()));
        for edit in edits {
            check(doc, edit)?;
            all.0.push((edit.target(), Some(edit)));
        }
        all.retag(edits.iter().filter_map(|edit| match (doc.kind(edit.target()), edit) {
            (Kind::Attribute, _) => doc.parent(edit.target()),
            (Kind::Element, Edit::InsertAttributes { .. } | Edit::Rename { .. }) => Some(edit.target()),
            _ => None,
        }));
        Ok(all)
    }

    /// Has the start tags of these elements written again.
    pub fn retag(&mut self, elements: impl Iterator<Item = NodeId>) {
        self.0.extend(elements.map(|element| (element, None)));
        self.0.sort_by_key(|&(id, _)| id);
    }

    /// Each node that is named, in document order.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, Result<Changes<'a>, TreeError>)> {
        self.0.chunk_by(|a, b| a.0 == b.0).map(|asked| (asked[0].0, Changes::of(asked)))
    }

    pub fn get(&self, id: NodeId) -> Result<Changes<'a>, TreeError> {
        let rest = &self.0[self.0.partition_point(|asked| asked.0 < id)..];
        Changes::of(&rest[..rest.iter().take_while(|asked| asked.0 == id).count()])
    }
}

impl<'a> Changes<'a> {
    fn of(asked: &[Asked<'a>]) -> Result<Self, TreeError> {
        fn once<T>(slot: &mut Option<T>, value: T, twice: TreeError) -> Result<(), TreeError> {
            slot.replace(value).map_or(Ok(()), |_| Err(twice))
        }
        let mut changes = Self::default();
        for &(id, edit) in asked {
            match edit {
                None => changes.retag = true,
                Some(Edit::Delete(_)) => changes.delete = id != NodeId::ROOT,
                Some(Edit::Insert { position, nodes, .. }) => {
                    changes.inserts[*position as usize].extend(nodes)
                }
                Some(Edit::InsertAttributes { nodes, .. }) => changes.attributes.extend(nodes),
                Some(Edit::Replace { nodes, .. }) => {
                    once(&mut changes.replace, nodes, TreeError::ReplacedTwice)?
                }
                Some(Edit::SetValue { value, .. }) => once(&mut changes.value, value, TreeError::SetTwice)?,
                Some(Edit::Rename { name, .. }) => once(&mut changes.name, name, TreeError::RenamedTwice)?,
            }
        }
        Ok(changes)
    }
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
