//! `fn:path`

use std::fmt::Write;

use axml_tree::{ANY, Document, Kind, Node, NodeId};
use axml_xdm::ns;
use foldhash::HashMap;

/// So many first children are counted anew each time.
const FEW: usize = 32;
/// The most parents whose children are remembered.
const PARENTS: usize = 4096;

/// By document and parent, its first children, each with its position among those like it.
pub(crate) type Positions = HashMap<(u64, NodeId), Vec<(NodeId, u32)>>;

pub(crate) fn path(node: &Node, known: &mut Positions) -> String {
    let doc = &node.doc;
    let mut path = String::new();
    if doc.kind(doc.root()) != Kind::Document {
        path = format!("Q{{{}}}root()", ns::FN);
    }
    let chain: Vec<_> = [node.id].into_iter().chain(doc.ancestors(node.id, &ANY)).collect();
    for &id in chain.iter().rev().skip(1) {
        write_step(doc, id, known, &mut path).expect("a string accepts every write");
    }
    if path.is_empty() { "/".to_owned() } else { path }
}

fn write_step(doc: &Document, id: NodeId, known: &mut Positions, path: &mut String) -> std::fmt::Result {
    let (kind, name) = (doc.kind(id), doc.name_ref(id));
    let (uri, local) = (name.uri(), name.local());
    match kind {
        Kind::Attribute if uri.is_empty() => return write!(path, "/@{local}"),
        Kind::Attribute => return write!(path, "/@Q{{{uri}}}{local}"),
        Kind::Namespace if local.is_empty() => {
            return write!(path, "/namespace::*[Q{{{}}}local-name()=\"\"]", ns::FN);
        }
        Kind::Namespace => return write!(path, "/namespace::{local}"),
        Kind::Element | Kind::Document => write!(path, "/Q{{{uri}}}{local}"),
        Kind::Text => write!(path, "/text()"),
        Kind::Comment => write!(path, "/comment()"),
        Kind::Pi => write!(path, "/processing-instruction({local})"),
    }?;
    write!(path, "[{}]", position(doc, id, known))
}

/// A node's position among the siblings of its kind and name.
fn position(doc: &Document, id: NodeId, known: &mut Positions) -> usize {
    let Some(parent) = doc.parent(id) else { return 1 };
    let (children, step) = (doc.children(parent, &ANY), |id| (doc.kind(id) as u8, doc.name_ref(id)));
    if children.clone().take(FEW).any(|other| other == id) {
        return children.take_while(|&other| other <= id).filter(|&other| step(other) == step(id)).count();
    }
    if known.len() > PARENTS {
        known.clear();
    }
    let counted = known.entry((doc.stamp(), parent)).or_default();
    if counted.last().is_none_or(|&(last, _)| last < id) {
        // Each count goes twice as far as the one before, so that all of them take linear time.
        let (least, mut counts) = (2 * counted.len(), HashMap::<_, u32>::default());
        let wanted = children.enumerate().take_while(|&(index, child)| child <= id || index < least);
        *counted = wanted
            .map(|(_, child)| {
                (child, *counts.entry(step(child)).and_modify(|count| *count += 1).or_insert(1))
            })
            .collect();
    }
    counted[counted.partition_point(|&(child, _)| child < id)].1 as usize
}
