//! Functions on nodes.

use std::fmt::Write;

use axml_tree::{ANY, Document, ELEMENTS, Kind, Node, NodeId, Siblings, Test};
use axml_xdm::{Atomic, Item, Result, Sequence, Str, ns, uri};
use foldhash::HashMap;

use crate::args::Args;
use crate::builtin::on_node;
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    on_node("fn:name([$arg as node()? := .]) as xs:string", |node| {
        Ok(node.map_or("", |(doc, id)| doc.name_ref(id).lexical()).into())
    }),
    on_node("fn:local-name([$arg as node()? := .]) as xs:string", |node| {
        Ok(node.map_or("", |(doc, id)| doc.local_name(id)).into())
    }),
    on_node("fn:namespace-uri([$arg as node()? := .]) as xs:anyURI", |node| {
        Ok(Atomic::AnyUri(node.map_or("", |(doc, id)| doc.name_ref(id).uri()).into()).into())
    }),
    on_node("fn:node-name([$arg as node()? := .]) as xs:QName?", |node| {
        Ok(node.and_then(|(doc, id)| doc.name(id)).filter(|name| !name.local().is_empty()).into())
    }),
    declare("fn:nilled([$arg as node()? := .]) as xs:boolean?", |_, args| {
        Ok(args.optional_node(0).filter(|node| node.kind() == Kind::Element).map(|_| false).into())
    }),
    declare("fn:base-uri([$arg as node()? := .]) as xs:anyURI?", |_, args| {
        Ok(args.optional_node(0).and_then(base_uri).map(Atomic::AnyUri).into())
    }),
    declare("fn:document-uri([$arg as node()? := .]) as xs:anyURI?", |_, args| {
        let document = args.optional_node(0).filter(|node| node.kind() == Kind::Document);
        Ok(document.and_then(|node| node.doc.uri()).map(|uri| Atomic::AnyUri(uri.into())).into())
    }),
    declare("fn:lang($language as xs:string?[, $node as node() := .]) as xs:boolean", lang),
    declare("fn:root([$arg as node()? := .]) as node()?", |_, args| {
        Ok(args.optional_node(0).map(Node::root).into())
    }),
    declare("fn:path([$arg as node()? := .]) as xs:string?", |context, args| {
        Ok(args.optional_node(0).map(|node| path(node, &mut context.memo().notes().positions)).into())
    }),
    on_node("fn:has-children([$node as node()? := .]) as xs:boolean", |node| {
        Ok(node.is_some_and(|(doc, id)| doc.children(id, &ANY).next().is_some()).into())
    }),
    declare("fn:generate-id([$arg as node()? := .]) as xs:string", |_, args| {
        Ok(args
            .optional_node(0)
            .map(|node| ecow::eco_format!("d{}n{}", node.doc.stamp(), node.id.0))
            .unwrap_or_default()
            .into())
    }),
    declare("fn:innermost($nodes as node()*) as node()*", |_, args| {
        let nodes = in_document_order(&args[0]);
        let inner =
            (0..nodes.len()).filter(|&at| !nodes.get(at + 1).is_some_and(|next| holds(nodes[at], next)));
        Ok(inner.map(|at| nodes[at].clone()).collect())
    }),
    declare("fn:outermost($nodes as node()*) as node()*", |_, args| {
        let mut nodes = in_document_order(&args[0]);
        nodes.dedup_by(|next, kept| holds(kept, next));
        Ok(nodes.into_iter().cloned().collect())
    }),
];

fn in_document_order(nodes: &Sequence) -> Vec<&Node> {
    let mut nodes: Vec<_> = nodes.as_slice().unwrap_or_default().iter().filter_map(Item::as_node).collect();
    nodes.sort();
    nodes.dedup();
    nodes
}

fn holds(outer: &Node, inner: &Node) -> bool {
    outer.doc.stamp() == inner.doc.stamp() && outer.doc.is_ancestor(outer.id, inner.id)
}

/// The values of an `xml:` attribute on a node and its ancestors, nearest first.
fn inherited<'a>(node: &'a Node, local: &'a str) -> impl Iterator<Item = &'a str> {
    let own = Some(node.id).filter(|_| node.kind() == Kind::Element);
    let elements = own.into_iter().chain(node.doc.ancestors(node.id, &ELEMENTS));
    elements.filter_map(move |id| node.doc.attribute(id, ns::XML, local))
}

fn base_uri(node: &Node) -> Option<Str> {
    if node.kind() == Kind::Namespace || !node.root().kind().is_container() {
        return None;
    }
    let references: Vec<_> = inherited(node, "base").chain(node.doc.base_uri()).collect();
    let resolve = |base: String, reference: String| uri::resolve(&base, &reference).unwrap_or(reference);
    references.into_iter().rev().map(str::to_owned).reduce(resolve).map(Str::from)
}

fn lang(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let Some(language) = inherited(args.node(1), "lang").next() else { return Ok(false.into()) };
    let mut language = language.chars().flat_map(char::to_lowercase);
    let starts =
        args.str(0).chars().flat_map(char::to_lowercase).all(|wanted| language.next() == Some(wanted));
    Ok((starts && language.next().is_none_or(|next| next == '-')).into())
}

/// By document, parent and kind of step, the child that `fn:path` last counted and its position.
pub(crate) type Positions = HashMap<(u64, NodeId, Test), (NodeId, usize)>;

/// A node's position among the siblings that pass a test, counted on from the last one asked about.
fn position(doc: &Document, id: NodeId, alike: &Test, known: &mut Positions) -> usize {
    let Some(parent) = doc.parent(id) else { return 1 };
    let up_to = |siblings: Siblings| siblings.take_while(|&other| other <= id).count();
    if doc.children(parent, alike).take(16).any(|other| other == id) {
        return up_to(doc.children(parent, alike));
    }
    if known.len() > 4096 {
        known.clear();
    }
    let key = (doc.stamp(), parent, alike.clone());
    let position = match known.get(&key) {
        Some(&(last, position)) if last <= id => position + up_to(doc.following_siblings(last, alike)),
        _ => up_to(doc.children(parent, alike)),
    };
    known.insert(key, (id, position));
    position
}

fn path(node: &Node, known: &mut Positions) -> String {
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
    let alike = if local.is_empty() { Test::kind(kind) } else { Test::new(kind, Some(uri), Some(local)) };
    write!(path, "[{}]", position(doc, id, &alike, known))
}
