//! An edit equals the same edit on the model, and rewrites only the pages that it touches.

use axml_tree::{
    ANY, Builder, Document, ELEMENTS, Edit, Fixup, Name, Node, NodeId, Position, Sink, Test, TreeError,
};
use fastrand::Rng;
use sxd_document::dom::{self, ChildOfElement};
use sxd_xpath::nodeset::Node as ModelNode;

use crate::axes::assert_lookups;
use crate::model::{self, build, new_pages, outline, random_element, random_name, random_text, table};

/// A change to the model, and the stage at which the Update Facility applies it.
type Change<'d> = (u8, Box<dyn FnOnce() + 'd>);

fn as_child(node: ModelNode<'_>) -> Option<ChildOfElement<'_>> {
    match node {
        ModelNode::Element(element) => Some(element.into()),
        ModelNode::Text(text) => Some(text.into()),
        ModelNode::Comment(comment) => Some(comment.into()),
        ModelNode::ProcessingInstruction(pi) => Some(pi.into()),
        _ => None,
    }
}

/// Replaces `removed` children, from `offset` after `child`, unless `child` has been detached.
fn splice<'d>(
    parent: dom::Element<'d>,
    child: ChildOfElement<'d>,
    offset: usize,
    removed: usize,
    new: Vec<ChildOfElement<'d>>,
) {
    let mut children = parent.children();
    if let Some(at) = children.iter().position(|&other| other == child) {
        children.splice(at + offset..at + offset + removed, new);
        parent.replace_children(children);
    }
}

fn random_content<'d>(rng: &mut Rng, model: dom::Document<'d>) -> (Vec<ChildOfElement<'d>>, Vec<Node>) {
    let one = |_| {
        let size = [0, 3, 60][rng.usize(..3)];
        let child: ChildOfElement<'d> = match rng.bool() {
            true => model.create_text(&random_text(rng)).into(),
            false => random_element(rng, model, size).into(),
        };
        (child, build(child).into_root())
    };
    (0..2).map(one).unzip()
}

/// One of several kinds of edit, if it suits the node. `unique` names a new attribute.
fn random_edit<'d>(
    rng: &mut Rng,
    choice: u8,
    target: NodeId,
    twin: ModelNode<'d>,
    unique: String,
) -> Option<(Edit, Change<'d>)> {
    let model = twin.document();
    let (new, nodes) = random_content(rng, model);
    let (value, name) = (if rng.bool() { random_text(rng) } else { String::new() }, random_name(rng));
    let set = Edit::SetValue { target, value: value.clone() };
    let insert = |position| Edit::Insert { target, position, nodes: nodes.clone() };
    let place = twin.parent().and_then(|parent| parent.element()).zip(as_child(twin));
    Some(match (choice, twin, place) {
        (0, _, Some((parent, child))) => {
            (Edit::Delete(target), (5, Box::new(move || splice(parent, child, 0, 1, vec![]))))
        }
        (1, _, Some((parent, child))) => {
            (insert(Position::Before), (2, Box::new(move || splice(parent, child, 0, 0, new))))
        }
        (2, _, Some((parent, child))) => {
            (insert(Position::After), (1, Box::new(move || splice(parent, child, 1, 0, new))))
        }
        (3, _, Some((parent, child))) => {
            (Edit::Replace { target, nodes }, (3, Box::new(move || splice(parent, child, 0, 1, new))))
        }
        (4, ModelNode::Element(e), _) => {
            (insert(Position::First), (2, Box::new(move || e.replace_children([new, e.children()].concat()))))
        }
        (5, ModelNode::Element(e), _) => {
            (insert(Position::Last), (2, Box::new(move || e.append_children(new))))
        }
        (6, ModelNode::Element(e), _) => {
            (set, (4, Box::new(move || e.replace_children([model.create_text(&value)]))))
        }
        (6, ModelNode::Text(text), _) => (set, (0, Box::new(move || text.set_text(&value)))),
        (6, ModelNode::Attribute(a), _) => {
            (set, (0, Box::new(move || _ = a.parent().map(|e| e.set_attribute_value(a.name(), &value)))))
        }
        (0, ModelNode::Attribute(a), _) => {
            let parent = a.parent()?;
            (Edit::Delete(target), (5, Box::new(move || parent.remove_attribute(a.name()))))
        }
        (7, ModelNode::Element(e), _) => {
            (Edit::Rename { target, name: model::name(name) }, (0, Box::new(move || e.set_name(name))))
        }
        (8, ModelNode::Element(e), _) => {
            let attribute = model.create_element("holder").set_attribute_value(("urn:q", &*unique), &value);
            let edit = Edit::InsertAttributes { target, nodes: vec![build(attribute).into_root()] };
            (edit, (0, Box::new(move || _ = e.set_attribute_value(attribute.name(), &value))))
        }
        _ => return None,
    })
}

#[test]
fn edits_equal_the_model() {
    for seed in 0..80 {
        let mut rng = Rng::with_seed(seed);
        let package = model::random_document(&mut rng);
        let old = build(package.as_document().root());
        assert_lookups(&old, &mut rng);
        let twins = model::twins(&old, package.as_document());
        let mut picks: Vec<_> =
            (0..rng.usize(1..16)).map(|_| (rng.usize(..twins.len()), rng.u8(..9))).collect();
        picks.sort();
        picks.dedup();
        let edit = |(at, choice): (usize, u8)| {
            random_edit(&mut rng, choice, twins[at].0, twins[at].1, format!("n{at}"))
        };
        let (edits, mut changes): (Vec<_>, Vec<_>) = picks.into_iter().filter_map(edit).unzip();
        changes.sort_by_key(|change| change.0);
        changes.into_iter().for_each(|change| change.1());

        let (new, splices) = old.edit_with_splices(&edits).unwrap();
        assert_eq!(outline(&new), outline(&build(package.as_document().root())), "seed {seed}");
        model::assert_round_trip(&new);
        crate::pages::reopen(&new).unwrap();
        assert_lookups(&new, &mut rng);

        // A page is shared unless a splice is in it, or is beside it, or left a crumb just before it.
        for (number, page) in old.pages().iter().enumerate() {
            let near = |splice: &axml_tree::Splice| {
                let first = old.previous(splice.removed.start).map_or(0, NodeId::page);
                (first..=splice.removed.end.page() + 1).contains(&number)
            };
            let shared = new.pages().iter().any(|other| other.bytes().as_ptr() == page.bytes().as_ptr());
            assert!(shared || splices.iter().any(near), "seed {seed}: page {number} was rewritten");
        }
    }
}

#[test]
fn a_run_of_small_edits_keeps_pages_and_indexes_in_order() {
    let mut doc = table(0..8_000);
    let (id, note) = (Test::attribute("", "id"), Test::element("", "note"));
    let mut rng = Rng::with_seed(1);
    for round in 0..40 {
        let key = format!("r{}", round * 199);
        let row = doc.parent(doc.lookup(&id, &key).next().unwrap()).unwrap();
        let target = doc.children(row, &note).next().unwrap();
        let value = "z".repeat(rng.usize(1..30_000));
        let deletes = round % 3 == 0;
        let edit = if deletes { Edit::Delete(row) } else { Edit::SetValue { target, value: value.clone() } };
        let new = doc.edit(&[edit]).unwrap();
        assert!(new_pages(&doc, &new) <= 4);
        assert_eq!(new.lookup(&id, &key).len(), usize::from(!deletes));
        assert_eq!(new.lookup(&note, &value).len(), usize::from(!deletes));
        assert_eq!(new.count_descendants(new.root(), &note), 8_000 - (round / 3 + 1));
        doc = new;
    }
    for attribute in doc.descendant_attributes(doc.root(), &id) {
        assert_eq!(doc.lookup(&id, doc.value(attribute)).collect::<Vec<_>>(), [attribute]);
    }
}

/// `<p:a xmlns:p="urn:p" x="1" y="2"><b><c/></b></p:a>`, and the ids of `a`, `x` and `b`.
fn sample() -> (Document, [NodeId; 3]) {
    let mut sink = Fixup::new(Builder::document());
    sink.start_element(&Name::new("p", "urn:p", "a"));
    sink.attribute(&Name::local_only("x"), "1");
    sink.attribute(&Name::local_only("y"), "2");
    sink.start_element(&Name::local_only("b"));
    sink.start_element(&Name::local_only("c"));
    (0..3).for_each(|_| sink.end_element());
    let doc = sink.into_inner().finish().unwrap();
    let a = doc.children(doc.root(), &ANY).next().unwrap();
    let ids = [a, doc.attributes(a, &ANY).next().unwrap(), doc.children(a, &ELEMENTS).next().unwrap()];
    (doc, ids)
}

#[test]
fn renaming_into_a_default_namespace_leaves_the_children_outside_it() {
    let (doc, [a, x, b]) = sample();
    let insert = Edit::Insert { target: a, position: Position::Last, nodes: vec![doc.node(b)] };
    let renames = [(a, "a"), (x, "x")]
        .map(|(target, local)| Edit::Rename { target, name: Name::new("", "urn:d", local) });
    assert_eq!(
        doc.edit(&[&renames[..], &[insert]].concat()).unwrap().to_xml(),
        r#"<a xmlns:p="urn:p" xmlns="urn:d" xmlns:ns_1="urn:d" ns_1:x="1" y="2"><b xmlns=""><c/></b><b xmlns=""><c/></b></a>"#
    );
}

#[test]
fn conflicting_edits_are_refused() {
    let (doc, [a, x, b]) = sample();
    let rename = |target, prefix, uri, local| Edit::Rename { target, name: Name::new(prefix, uri, local) };
    let code = |edits: &[Edit]| doc.edit(edits).unwrap_err().code();
    let (set, replace) =
        (Edit::SetValue { target: b, value: "v".into() }, Edit::Replace { target: b, nodes: vec![] });
    assert_eq!(code(&[rename(b, "", "", "m"), rename(b, "", "", "n")]), Some("XUDY0015"));
    assert_eq!(code(&[replace.clone(), replace]), Some("XUDY0016"));
    assert_eq!(code(&[set.clone(), set]), Some("XUDY0017"));
    assert_eq!(code(&[rename(x, "", "", "y")]), Some("XUDY0021"));
    assert_eq!(code(&[rename(b, "p", "urn:other", "b")]), Some("XUDY0023"));
    assert_eq!(code(&[rename(a, "q", "urn:1", "a"), rename(x, "q", "urn:2", "x")]), Some("XUDY0024"));
    for edit in [Edit::Delete(NodeId(999)), Edit::Replace { target: b, nodes: vec![doc.node(x)] }] {
        assert!(matches!(doc.edit(&[edit]), Err(TreeError::BadEdit(_))));
    }
}
