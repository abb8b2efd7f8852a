//! Every axis, string value and look-up equals the model's.

use std::collections::HashMap;

use axml_tree::{ANY, Document, ELEMENTS, Edit, Kind, Name, NodeId, Test};
use fastrand::Rng;
use sxd_xpath::{Context, Factory, Value};

use crate::model::{self, build, random_document, twins};

fn node_tests() -> Vec<(&'static str, Test)> {
    vec![
        ("node()", Test::any()),
        ("*", Test::kind(Kind::Element)),
        ("a", Test::element("", "a")),
        ("p:b", Test::element("urn:p", "b")),
        ("q:*", Test::new(Kind::Element, Some("urn:q"), None)),
        ("*[local-name() = 'c']", Test::new(Kind::Element, None, Some("c"))),
        ("a-rather-long-element-name", Test::element("", "a-rather-long-element-name")),
        (
            "*[self::b or self::p:*]",
            Test::either(vec![Test::element("", "b"), Test::new(Kind::Element, Some("urn:p"), None)]),
        ),
        ("absent", Test::element("", "absent")),
        ("text()", Test::kind(Kind::Text)),
        ("comment()", Test::kind(Kind::Comment)),
        ("processing-instruction('a')", Test::new(Kind::Pi, None, Some("a"))),
    ]
}

/// Our answers, each with the path that gives it in the model, and all in document order.
fn answers(doc: &Document, id: NodeId, text: &str, test: &Test) -> Vec<(String, Vec<NodeId>)> {
    let reversed = |nodes: Vec<NodeId>| nodes.into_iter().rev().collect();
    // sxd-xpath does not take `following` and `preceding` from an attribute, so those are spelled out.
    let (following, preceding) = match doc.kind(id) {
        Kind::Attribute => {
            (format!("../descendant::{text} | ../following::{text}"), format!("../preceding::{text}"))
        }
        _ => (format!("following::{text}"), format!("preceding::{text}")),
    };
    let (named, element) = (Test::attribute("", "a"), Test::element("", "a"));
    vec![
        (format!("self::{text}"), Some(id).filter(|&id| doc.matches(id, test)).into_iter().collect()),
        (format!("child::{text}"), doc.children(id, test).collect()),
        (format!("descendant::{text}"), doc.descendants(id, test).collect()),
        (format!("ancestor::{text}"), reversed(doc.ancestors(id, test).collect())),
        (format!("following-sibling::{text}"), doc.following_siblings(id, test).collect()),
        (format!("preceding-sibling::{text}"), reversed(doc.preceding_siblings(id, test).collect())),
        (following, doc.following(id, test).collect()),
        (preceding, reversed(doc.preceding(id, test).collect())),
        (format!("*/a/{text}"), doc.chain(id, [&ELEMENTS, &element].into_iter(), test).collect()),
        ("..".into(), doc.parent(id).into_iter().collect()),
        ("@*".into(), doc.attributes(id, &ANY).collect()),
        ("@a".into(), doc.attributes(id, &named).collect()),
        (".//@a".into(), doc.descendant_attributes(id, &named).collect()),
    ]
}

#[test]
#[allow(clippy::mutable_key_type, reason = "model nodes hash by address")]
fn axes_equal_the_model() {
    let mut context = Context::new();
    context.set_namespace("p", "urn:p");
    context.set_namespace("q", "urn:q");
    let (tests, mut most_pages) = (node_tests(), 0);
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let package = random_document(&mut rng);
        let doc = build(package.as_document().root());
        most_pages = most_pages.max(doc.pages().len());
        let twins = twins(&doc, package.as_document());
        let ours: HashMap<_, _> = twins.iter().map(|&(id, twin)| (twin, id)).collect();
        // The edges of pages are where navigation can go wrong.
        let at_edge = |id: NodeId| id.row() == 0 || doc.next(id).row() == 0;
        for &(id, twin) in &twins {
            assert_eq!(doc.string_value(id), twin.string_value(), "seed {seed}");
            assert_eq!(doc.at_rank(doc.rank(id)), id);
            if !at_edge(id) && rng.usize(..twins.len()) > 12 {
                continue;
            }
            let (text, test) = &tests[rng.usize(..tests.len())];
            // In sxd-xpath, `self::*` wrongly takes an attribute.
            for (path, found) in
                answers(&doc, id, text, test).into_iter().skip(usize::from(twin.attribute().is_some()))
            {
                let compiled = Factory::new().build(&path).unwrap().unwrap();
                let Ok(Value::Nodeset(nodes)) = compiled.evaluate(&context, twin) else { panic!("{path}") };
                let mut expected: Vec<NodeId> = nodes.iter().map(|node| ours[&node]).collect();
                expected.sort();
                assert_eq!(found, expected, "seed {seed}: {path} from {:?}", doc.node(id));
            }
            assert_eq!(
                doc.count_descendants(id, test),
                doc.descendants(id, test).fold(0, |count, _| count + 1)
            );
        }
    }
    assert!(most_pages > 5);
}

/// Checks look-ups against a scan, for the values of some nodes that pass each test.
pub fn assert_lookups(doc: &Document, rng: &mut Rng) {
    for test in [Test::element("", "a"), Test::attribute("", "b"), Test::kind(Kind::Text)] {
        let nodes = model::nodes(doc).into_iter().filter(|&id| doc.matches(id, &test));
        let values: Vec<_> = nodes.map(|id| (id, doc.string_value(id))).collect();
        let sample = values.iter().filter(|(id, _)| doc.end(*id).page() > id.page() || rng.usize(..8) == 0);
        for value in sample.map(|(_, value)| &**value).chain(["", "absent"]) {
            let expected: Vec<_> =
                values.iter().filter(|found| found.1 == value).map(|found| found.0).collect();
            assert_eq!(doc.lookup(&test, value).collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn lookups_equal_a_scan() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        assert_lookups(&build(random_document(&mut rng).as_document().root()), &mut rng);
    }
}

#[test]
fn counts_over_many_pages_are_exact() {
    let doc = model::table(0..10_000);
    assert!(doc.pages().len() > 40);
    let (rows, note) = (Test::element("", "row"), Test::element("", "note"));
    assert_eq!(doc.count_descendants(doc.root(), &note), 10_000);
    assert_eq!(doc.count_descendants(doc.root(), &ANY), 30_001);
    assert_eq!(doc.descendant_attributes(doc.root(), &ANY).count(), 10_000);
    for (before, row) in doc.descendants(doc.root(), &rows).enumerate().step_by(97) {
        assert_eq!(doc.following(row, &note).count(), 9_999 - before);
        assert_eq!(doc.scan(doc.root()..row, &note).count(), before);
    }
}

#[test]
fn scans_find_rare_names_among_many_pages() {
    let doc = model::table(0..10_000);
    let notes: Vec<_> = doc.descendants(doc.root(), &Test::element("", "note")).collect();
    let rename = |number: usize| Edit::Rename { target: notes[number], name: Name::local_only("rare") };
    let doc = doc.edit(&[5, 4_000, 4_001, 7_000, 9_999].map(rename)).unwrap();
    let rare = Test::element("", "rare");
    let all: Vec<_> = model::nodes(&doc).into_iter().filter(|&id| doc.local_name(id) == "rare").collect();
    assert_eq!(all.len(), 5);
    for (from, to) in [(0, 40_002), (100, 40_001), (100, 20_000), (16_008, 39_000), (29_000, 39_000)] {
        let range = doc.at_rank(from)..doc.at_rank(to);
        let expected: Vec<_> = all.iter().copied().filter(|id| range.contains(id)).collect();
        assert_eq!(doc.scan(range.clone(), &rare).collect::<Vec<_>>(), expected);
        let mut scan = doc.scan(range, &rare);
        assert_eq!(scan.next().into_iter().count() + scan.count(), expected.len());
    }
}
