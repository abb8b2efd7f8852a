//! XQuery Update: expressions add to a pending list, which is applied once the query has ended.

mod primitives;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_syntax::Span;
use axml_tree::{Builder, Document, Edit, Kind, PageObserver, Sink, Splice};
use axml_xdm::{Error, Item, Result, Sequence};
use foldhash::HashMap;
pub use primitives::{Action, Change};

use crate::ops::At;
use crate::ops::content::tree_error;
use crate::runtime::{BoxOp, Cx, Op, Slot};

/// About the most memory that one edit takes while a list is applied, which nothing can interrupt.
const EDIT_BYTES: usize = 512;

static MOST_EDITS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Refuses, in the whole process, the updates that would take more than this much memory to apply.
pub fn limit_updates(bytes: usize) {
    MOST_EDITS.store(bytes / EDIT_BYTES, Relaxed);
}

pub fn admit_edits(count: usize) -> Result<()> {
    let most = MOST_EDITS.load(Relaxed);
    if count <= most {
        return Ok(());
    }
    let error =
        Error::new("XPDY0130", format!("the update makes more than the {most} changes that memory allows"));
    Err(error.with_hint("make them in several updates, or replace a node above them").fatal())
}

/// An entry of the pending update list.
pub struct Primitive {
    doc: Document,
    edit: Edit,
}

/// A tree that an update changes.
#[derive(Clone, Debug)]
pub struct Updated {
    pub before: Document,
    /// It shares every untouched page with `before`.
    pub after: Document,
    /// What went and what came, in document order.
    pub splices: Vec<Splice>,
    /// The edits that made `after`. Their targets are nodes of `before`.
    pub edits: Vec<Edit>,
}

/// Applies a list, each tree's edits at once, in the order the trees were first named.
pub fn apply(
    list: Vec<Primitive>,
    mut observer: impl FnMut(&Document) -> Option<PageObserver>,
) -> Result<Vec<Updated>> {
    let (mut trees, mut places) = (Vec::<(Document, Vec<Edit>)>::new(), HashMap::default());
    for Primitive { doc, edit } in list {
        let place = *places.entry(doc.stamp()).or_insert(trees.len());
        if place == trees.len() {
            trees.push((doc, Vec::new()));
        }
        trees[place].1.push(edit);
    }
    let edit = |(before, edits): (Document, Vec<Edit>)| {
        let (after, splices) = before.edit_observed(&edits, observer(&before)).map_err(tree_error)?;
        Ok(Updated { before, after, splices, edits })
    };
    trees.into_iter().map(edit).collect()
}

/// `copy ... modify ... return`.
pub struct Transform {
    pub copies: Vec<(Slot, BoxOp)>,
    pub modify: BoxOp,
    pub ret: BoxOp,
    pub span: Span,
}

fn copy_of(source: Sequence) -> Result<Document> {
    let Some(Item::Node(node)) = source.single() else {
        return Err(Error::new(
            "XUTY0013",
            format!("`copy` needs one node, and was given {}", source.describe()),
        ));
    };
    let mut builder = if node.kind() == Kind::Document { Builder::document() } else { Builder::new() };
    builder.meta().base = node.doc.base_uri().map(Arc::from);
    builder.copy(&node.doc, node.id);
    builder.finish().map_err(tree_error)
}

impl Transform {
    fn modify(&self, cx: &Cx) -> Result<()> {
        let mut copies = Vec::new();
        for (slot, source) in &self.copies {
            let copy = copy_of(source.eval(cx)?)?;
            cx.frame.set(*slot, copy.clone().into_root().into());
            copies.push((*slot, copy));
        }
        let outer = cx.run.swap_pending(Vec::new());
        let outcome = self.modify.eval(cx);
        let list = cx.run.swap_pending(outer);
        outcome?;
        for Updated { before, after, .. } in apply(list, |_| None)? {
            let Some((slot, _)) = copies.iter().find(|(_, copy)| *copy == before) else {
                return Err(Error::new(
                    "XUDY0014",
                    "`modify` may change only the nodes that its `copy` made",
                ));
            };
            cx.frame.set(*slot, after.into_root().into());
        }
        Ok(())
    }
}

impl Op for Transform {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.modify(cx).at(&self.span)?;
        self.ret.eval(cx)
    }
}
