//! Calls made one at a time, with the calls in their answers left as they are.

use std::collections::HashMap;

use axml_tree::{Document, NodeId};
use axml_xdm::{Result, Sequence, Str};

use super::graph::Graph;
use super::{Fetched, Session};
use crate::demand::Demand;
use crate::origins::Traced;

/// For whoever chooses which calls to make, as a cast does.
pub struct Steps<'a> {
    graph: Graph<'a>,
    /// By the stamp of their tree.
    views: HashMap<u64, usize>,
}

impl<'a> Steps<'a> {
    /// Makes its calls in this session.
    pub fn new(session: &'a Session) -> Self {
        Self { graph: Graph::new(session), views: HashMap::new() }
    }

    /// The answer to a call in a tree that `author` wrote, and the author of that answer. The guard
    /// and the parameters are evaluated as for a query.
    pub fn make(&mut self, tree: &Document, author: &Str, call: NodeId) -> Result<(Sequence, Str)> {
        let view = *self.views.entry(tree.stamp()).or_insert_with(|| {
            let fetched = Fetched { tree: Traced::new(tree.clone()), author: author.clone() };
            self.graph.add_view(None, fetched, &Demand::whole(), None)
        });
        self.graph.solve(|graph| graph.step(view, call))
    }
}
