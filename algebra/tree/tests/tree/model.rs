//! Random documents in sxd-document, and the means to compare them with ours.

use axml_tree::{ANY, Builder, Document, Fixup, Kind, Name, NodeId, Sink};
use fastrand::Rng;
use sxd_document::{Package, QName, dom};
use sxd_xpath::nodeset::Node as ModelNode;

pub const LOCALS: [&str; 4] = ["a", "b", "c", "a-rather-long-element-name"];
pub const URIS: [&str; 3] = ["", "urn:p", "urn:q"];

pub fn random_text(rng: &mut Rng) -> String {
    let word = ["x", "y", " ", "é€", "<&>\"", "\n\t"][rng.usize(..6)];
    // Long values make a document of a few hundred nodes span many pages.
    if rng.usize(..6) == 0 {
        format!("{}{}", rng.u32(..), word.repeat(rng.usize(..3000)))
    } else {
        word.into()
    }
}

pub fn random_name(rng: &mut Rng) -> QName<'static> {
    let uri = URIS[rng.usize(..8).saturating_sub(5)];
    QName::with_namespace_uri(Some(uri).filter(|uri| !uri.is_empty()), LOCALS[rng.usize(..LOCALS.len())])
}

/// Our form of a model name. The prefix is the namespace's last letter.
pub fn name(model: QName<'_>) -> Name {
    let uri = model.namespace_uri().unwrap_or("");
    Name::new(uri.strip_prefix("urn:").unwrap_or(""), uri, model.local_part())
}

pub fn random_element<'d>(rng: &mut Rng, doc: dom::Document<'d>, size: usize) -> dom::Element<'d> {
    let new = |rng: &mut Rng| {
        let element = doc.create_element(random_name(rng));
        for _ in 0..rng.usize(..5).saturating_sub(2) {
            element.set_attribute_value(random_name(rng), &random_text(rng));
        }
        element
    };
    let mut open = vec![new(rng)];
    let closing = rng.usize(1..4);
    for _ in 0..size {
        let parent = open[open.len() - 1];
        match rng.usize(..10) {
            choice if choice < closing => open.truncate((open.len() - 1).max(1)),
            0..6 => {
                open.push(new(rng));
                parent.append_child(open[open.len() - 1]);
                open.truncate(open.len() - rng.usize(..2));
            }
            6 if rng.bool() => parent.append_child(doc.create_comment("note")),
            6 => parent.append_child(doc.create_processing_instruction("a", Some("data"))),
            _ if parent.children().last().is_some_and(|last| last.text().is_some()) => {}
            _ => parent.append_child(doc.create_text(&random_text(rng))),
        }
    }
    open[0]
}

pub fn random_document(rng: &mut Rng) -> Package {
    let package = Package::new();
    let doc = package.as_document();
    let size = [0, 5, 40, 400][rng.usize(..4)];
    doc.root().append_child(doc.create_comment("first"));
    doc.root().append_child(random_element(rng, doc, size));
    package
}

fn attributes(node: ModelNode<'_>) -> Vec<ModelNode<'_>> {
    node.element().map_or(Vec::new(), |element| element.attributes().into_iter().map(Into::into).collect())
}

fn send(sink: &mut impl Sink, node: ModelNode<'_>) {
    match node {
        ModelNode::Element(element) => sink.start_element(&name(element.name())),
        ModelNode::Attribute(attribute) => sink.attribute(&name(attribute.name()), attribute.value()),
        ModelNode::Text(text) => sink.text(text.text()),
        ModelNode::Comment(comment) => sink.comment(comment.text()),
        ModelNode::ProcessingInstruction(pi) => sink.pi(pi.target(), pi.value().unwrap_or("")),
        ModelNode::Root(_) | ModelNode::Namespace(_) => {}
    }
    for child in attributes(node).into_iter().chain(node.children()) {
        send(sink, child);
    }
    if node.element().is_some() {
        sink.end_element();
    }
}

/// Our tree for a model node.
pub fn build<'d>(node: impl Into<ModelNode<'d>>) -> Document {
    let node = node.into();
    let mut sink = Fixup::new(if node.root().is_some() { Builder::document() } else { Builder::new() });
    send(&mut sink, node);
    sink.into_inner().finish().unwrap()
}

/// The nodes of a model tree in document order.
fn model_nodes(node: ModelNode<'_>) -> Vec<ModelNode<'_>> {
    let below = attributes(node).into_iter().chain(node.children()).flat_map(model_nodes);
    std::iter::once(node).chain(below).collect()
}

/// Our nodes in document order, less namespace declarations.
pub fn nodes(doc: &Document) -> Vec<NodeId> {
    doc.scan(doc.root()..doc.limit(), &ANY).filter(|&id| doc.kind(id) != Kind::Namespace).collect()
}

/// Each of our nodes with its twin in the model.
pub fn twins<'d>(doc: &Document, model: dom::Document<'d>) -> Vec<(NodeId, ModelNode<'d>)> {
    let (ours, theirs) = (nodes(doc), model_nodes(model.root().into()));
    assert_eq!(ours.len(), theirs.len());
    ours.into_iter().zip(theirs).collect()
}

/// A line a node, blind to prefixes and to the order of attributes.
pub fn outline(doc: &Document) -> Vec<String> {
    let line = |id| {
        let name = doc.name_ref(id);
        format!("{} {:?} {{{}}}{} {}", doc.depth(id), doc.kind(id), name.uri(), name.local(), doc.value(id))
    };
    let with_attributes = |id| {
        let mut lines: Vec<String> = doc.attributes(id, &ANY).map(line).collect();
        lines.sort();
        line(id) + &lines.concat()
    };
    std::iter::once(doc.root()).chain(doc.descendants(doc.root(), &ANY)).map(with_attributes).collect()
}

/// Checks that our XML for a document parses, in the model, to the same tree.
pub fn assert_round_trip(doc: &Document) {
    let parsed = sxd_document::parser::parse(&doc.to_xml()).unwrap();
    assert_eq!(outline(&build(parsed.as_document().root())), outline(doc));
}

/// `<rows>` of `<row id="r…"><note>…</note></row>`, with notes that depend on the row's number alone.
pub fn table(rows: impl Iterator<Item = u64>) -> Document {
    let [rows_name, row, id, note] = ["rows", "row", "id", "note"].map(Name::local_only);
    let mut builder = Builder::document();
    builder.start_element(&rows_name);
    for number in rows {
        builder.start_element(&row);
        builder.attribute(&id, &format!("r{number}"));
        builder.start_element(&note);
        builder.text(&format!("{:x}", Rng::with_seed(number).u128(..)).repeat(2));
        builder.end_element();
        builder.end_element();
    }
    builder.end_element();
    builder.finish().unwrap()
}

/// The number of pages of `new` that `old` lacks.
pub fn new_pages(old: &Document, new: &Document) -> usize {
    let known: std::collections::HashSet<_> = old.pages().iter().map(|page| page.hash()).collect();
    new.pages().iter().filter(|page| !known.contains(&page.hash())).count()
}
