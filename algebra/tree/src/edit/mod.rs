//! Edits, with the meaning that the XQuery Update Facility gives a pending update list.

mod apply;
mod changes;
mod plan;
mod slide;
mod tag;

use std::ops::Range;

use crate::{Document, Name, Node, NodeId, PageObserver, TreeError};

/// Where new nodes go, relative to the target of an [`Edit::Insert`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Before,
    After,
    /// As its first children.
    First,
    /// As its last children.
    Last,
}

/// One change. Targets are nodes of the version being edited, and new nodes are copied.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Removes a subtree or an attribute. Deleting the root does nothing.
    Delete(NodeId),
    /// Adds children or siblings. A document node stands for its children.
    Insert { target: NodeId, position: Position, nodes: Vec<Node> },
    /// Adds attributes to an element.
    InsertAttributes { target: NodeId, nodes: Vec<Node> },
    /// Replaces an attribute by attributes, or a child by children.
    Replace { target: NodeId, nodes: Vec<Node> },
    /// Sets the value of a leaf, or replaces the children of an element by text.
    SetValue { target: NodeId, value: String },
    /// Renames an element, an attribute or a processing instruction.
    Rename { target: NodeId, name: Name },
}

impl Edit {
    /// The node that the edit is aimed at.
    pub fn target(&self) -> NodeId {
        match *self {
            Self::Delete(target)
            | Self::Insert { target, .. }
            | Self::InsertAttributes { target, .. }
            | Self::Replace { target, .. }
            | Self::SetValue { target, .. }
            | Self::Rename { target, .. } => target,
        }
    }
}

/// A run of nodes that went, and the run that came in its place. Either may be empty.
///
/// Text that merges with its neighbour belongs to the text node just before `inserted` ends.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Splice {
    /// Positions in the old version.
    pub removed: Range<NodeId>,
    /// Positions in the new version.
    pub inserted: Range<NodeId>,
}

impl Document {
    /// The version that results from applying all the edits at once.
    ///
    /// It shares the pages that no edit touched, and keeps the metadata and the value indexes.
    /// Edits inside a subtree that is deleted or replaced are lost with it.
    pub fn edit(&self, edits: &[Edit]) -> Result<Self, TreeError> {
        self.edit_with_splices(edits).map(|(doc, _)| doc)
    }

    /// As [`Self::edit`], with what changed, in document order.
    pub fn edit_with_splices(&self, edits: &[Edit]) -> Result<(Self, Vec<Splice>), TreeError> {
        self.edit_observed(edits, None)
    }

    /// As [`Self::edit_with_splices`], showing the new version's pages to an observer as they are made.
    pub fn edit_observed(
        &self,
        edits: &[Edit],
        observer: Option<PageObserver>,
    ) -> Result<(Self, Vec<Splice>), TreeError> {
        apply::apply(self, &plan::plan(self, edits)?, observer)
    }
}
