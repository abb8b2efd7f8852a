//! Edits whole runs of siblings, at a cost that does not depend on how many nodes are in them.

use std::ops::Range;

use super::plan::{Content, Phase, Plan, Step};
use super::{Splice, apply};
use crate::{ANY, Document, Kind, Node, NodeId, TreeError};

impl Document {
    /// The version in which the element `parent` has lost some runs of its children, and ends with
    /// copies of the children of `batch`. If those stand as deep there as here, their pages are shared.
    ///
    /// Each run is of whole children, and follows the one before it.
    pub fn slide(
        &self,
        parent: NodeId,
        dropped: &[Range<NodeId>],
        batch: Option<&Node>,
    ) -> Result<(Self, Vec<Splice>), TreeError> {
        if !self.contains(parent) || self.kind(parent) != Kind::Element {
            return Err(TreeError::BadEdit("the target is not an element"));
        }
        let (depth, end) = (self.depth(parent) + 1, self.end(parent));
        let is_boundary = |id| id == end || self.contains(id) && self.depth(id) == depth;
        let (mut steps, mut free) = (Vec::new(), self.content_start(parent));
        let mut step = |removed, content| steps.push(Step { removed, phase: Phase::Itself, depth, content });
        for run in dropped {
            if ![free, run.start, run.end, end].is_sorted()
                || !is_boundary(run.start)
                || !is_boundary(run.end)
            {
                return Err(TreeError::BadEdit("a run is not of whole children, in order"));
            }
            step(run.clone(), Content::Nodes { parent, nodes: Vec::new() });
            free = run.end;
        }
        let one_by_one: Vec<Node>;
        if let Some(batch @ Node { doc, id }) = batch {
            let (here, there) = (self.in_scope_namespaces(parent), doc.in_scope_namespaces(*id));
            let gains_default = here.iter().any(|binding| binding.0.is_empty() && !there.contains(binding));
            if gains_default || there.iter().any(|binding| !here.contains(binding)) {
                one_by_one = doc.children(*id, &ANY).map(|child| doc.node(child)).collect();
                step(end..end, Content::Nodes { parent, nodes: one_by_one.iter().collect() });
            } else {
                step(end..end, Content::Children(batch));
            }
        }
        apply::apply(self, &Plan { steps, ..Plan::default() }, None)
    }
}
