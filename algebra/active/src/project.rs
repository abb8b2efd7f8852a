//! Projection: a copy of a tree with only the marked nodes, in their order and under their ancestors.

use axml_tree::{ANY, Document, Kind, NodeId, Sink};
use axml_xdm::Result;

use crate::analysis::Reach;
use crate::call::Programs;
use crate::demand::Demand;
use crate::marks::{Marker, Marks, Reached};
use crate::matcher::{Pattern, Tree};
use crate::origins::{Traced, Tracer};
use crate::splice::Splices;

/// The part of a stored document on which a query with this demand has the same answer.
/// The calls that can affect the answer are kept as written, with what their parameters read.
pub fn project(doc: &Document, demand: &Demand) -> Result<Traced> {
    project_tree(&Tree::new(doc), demand)
}

/// As [`project`], for a query that sees calls as plain elements.
pub fn project_raw(doc: &Document, demand: &Demand) -> Result<Traced> {
    project_tree(&Tree::raw(doc), demand)
}

fn project_tree(tree: &Tree, demand: &Demand) -> Result<Traced> {
    let from = Traced::new(tree.doc.clone());
    if demand.whole {
        return Ok(from);
    }
    let (programs, pattern) = (Programs::default(), Pattern::new(demand));
    let marks = Marker::new(tree).with_inputs(&programs).at(tree.doc.root(), &pattern);
    Ok(rebuild(&from, &marks, &Splices::default(), &[])?.0)
}

/// The part of a tree that holds some nodes and all that is reached from them, with their ids there.
/// The seeds are in document order. Calls are plain elements.
pub fn project_from(doc: &Document, seeds: &[NodeId], reach: &Reach) -> Result<(Document, Vec<NodeId>)> {
    let (tree, reached) = (Tree::raw(doc), Reached::new(reach));
    let mut marker = Marker::new(&tree);
    for &seed in seeds {
        marker.reach(seed, &reached);
        // Something must stand between two text nodes.
        if doc.kind(seed) == Kind::Text {
            doc.following_siblings(seed, &ANY).take(1).for_each(|next| marker.keep(next));
        }
    }
    let (traced, ids) = rebuild(&Traced::new(doc.clone()), &marker.finish(), &Splices::default(), seeds)?;
    Ok((traced.doc, ids))
}

/// The marked part of a tree, and the new ids of some of its nodes, which are in document order.
pub(crate) fn rebuild(
    from: &Traced,
    marks: &Marks,
    splices: &Splices,
    wanted: &[NodeId],
) -> Result<(Traced, Vec<NodeId>)> {
    let root = from.doc.root();
    if marks.kept.get(&root) == Some(&true) || !from.doc.kind(root).is_container() {
        return Ok((from.clone(), wanted.to_vec()));
    }
    let mut tracer = Tracer::like(from);
    let ranks = write(&mut tracer, from, root, marks, splices, wanted);
    let traced = tracer.finish()?;
    let ids = ranks.into_iter().map(|rank| traced.doc.at_rank(rank)).collect();
    Ok((traced, ids))
}

/// Writes `top` and the marked nodes below it. A document node stands for its children.
/// Gives the ranks that the `wanted` nodes now have.
pub(crate) fn write(
    out: &mut Tracer,
    from: &Traced,
    top: NodeId,
    marks: &Marks,
    splices: &Splices,
    wanted: &[NodeId],
) -> Vec<u64> {
    let doc = &from.doc;
    let mut ranks = Vec::with_capacity(wanted.len());
    let mut open: Vec<NodeId> = Vec::new();
    let mut done = top;
    let is_whole = marks.kept.get(&top) == Some(&true);
    let below = marks.kept.range(doc.next(top)..doc.end(top)).map(|(&id, &whole)| (id, whole));
    for (id, whole) in [(top, is_whole)].into_iter().chain(below) {
        if id < done {
            continue;
        }
        while open.pop_if(|end| *end <= id).is_some() {
            out.sink.end_element();
        }
        let (kind, start) = (doc.kind(id), out.rows());
        if wanted.get(ranks.len()) == Some(&id) {
            ranks.push(if kind == Kind::Document { 0 } else { start });
        }
        if splices.replace(id, out) {
            done = doc.end(id);
        } else if kind == Kind::Document {
            if whole {
                doc.children(id, &ANY).for_each(|child| out.copy(from, child));
                done = doc.end(id);
            }
        } else if whole || kind != Kind::Element {
            out.copy_in(from, id, id != top);
            done = doc.end(id);
            let shift = out.rows().wrapping_sub(doc.rank(done));
            let inside = wanted[ranks.len()..].iter().take_while(|&&inner| inner < done);
            ranks.extend(inside.map(|&inner| doc.rank(inner).wrapping_add(shift)).collect::<Vec<_>>());
        } else {
            out.open(from, id, id != top);
            open.push(doc.end(id));
        }
    }
    open.iter().for_each(|_| out.sink.end_element());
    ranks
}
