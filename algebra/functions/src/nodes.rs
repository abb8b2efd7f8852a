//! Functions on nodes.

use axml_tree::{ANY, ELEMENTS, Kind, Node};
use axml_xdm::{Atomic, Item, Result, Sequence, Str, ns, uri};

use crate::args::Args;
use crate::builtin::on_node;
use crate::path::path;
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
