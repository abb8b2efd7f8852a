//! Building, copying and writing, and documents of extreme shapes.

use axml_tree::{
    ANY, Builder, Document, ELEMENTS, Fixup, Kind, Name, Page, Sink, Symbol, Test, TreeError, XmlWriter,
    replay,
};
use fastrand::Rng;

use crate::model::{self, build, outline};
use crate::pages::reopen;

fn built(events: impl FnOnce(&mut Fixup<Builder>)) -> Result<Document, TreeError> {
    let mut sink = Fixup::new(Builder::new());
    events(&mut sink);
    sink.into_inner().finish()
}

#[test]
fn written_xml_parses_to_the_same_tree() {
    for seed in 0..40 {
        let doc = build(model::random_document(&mut Rng::with_seed(seed)).as_document().root());
        model::assert_round_trip(&doc);
        let mut by_events = XmlWriter::new(Vec::new());
        replay(&mut by_events, &doc, doc.next(doc.root())..doc.limit());
        let parsed = sxd_document::parser::parse(std::str::from_utf8(&by_events.finish().unwrap()).unwrap());
        assert_eq!(outline(&build(parsed.unwrap().as_document().root())), outline(&doc));
    }
}

#[test]
fn a_copy_equals_its_source() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let package = model::random_document(&mut rng);
        let doc = build(package.as_document().root());
        for (id, twin) in model::twins(&doc, package.as_document()) {
            if doc.depth(id) < 3 || rng.usize(..20) == 0 {
                let mut builder = if id == doc.root() { Builder::document() } else { Builder::new() };
                builder.copy(&doc, id);
                let copy = reopen(&builder.finish().unwrap()).unwrap();
                assert_eq!(outline(&copy), outline(&build(twin)), "seed {seed}");
                assert_eq!(copy.to_xml(), doc.node(id).to_xml());
            }
        }
    }
}

#[test]
fn a_very_deep_document_works() {
    const DEPTH: usize = 100_000;
    let name = Name::local_only("a");
    let doc = built(|sink| {
        (0..DEPTH).for_each(|_| sink.start_element(&name));
        for _ in 0..DEPTH {
            sink.text("x");
            sink.end_element();
        }
    });
    let doc = reopen(&doc.unwrap()).unwrap();
    let deepest = doc.at_rank(DEPTH as u64 - 1);
    assert_eq!(doc.ancestors(deepest, &ANY).count(), DEPTH - 1);
    assert_eq!(doc.string_value(doc.at_rank(1_000)).len(), DEPTH - 1_000);
    assert_eq!(doc.children(doc.root(), &ANY).count(), 2);
    assert_eq!(doc.to_xml(), "<a>".repeat(DEPTH) + &"x</a>".repeat(DEPTH));
}

#[test]
fn huge_values_and_many_names_work() {
    let huge = "é".repeat(2 << 20);
    let doc = built(|sink| {
        sink.start_element(&Name::local_only("a"));
        (0..5_000).for_each(|number| sink.attribute(&Name::local_only(&format!("a{number}")), "v"));
        sink.attribute(&Name::local_only("huge"), &huge);
        sink.text(&huge);
        sink.text(&huge);
        for number in 0..20_000 {
            sink.start_element(&Name::local_only(&format!("e{number}")));
            sink.end_element();
        }
        sink.end_element();
    });
    let doc = reopen(&doc.unwrap()).unwrap();
    assert_eq!(doc.attributes(doc.root(), &ANY).count(), 5_001);
    assert_eq!(doc.attribute(doc.root(), "", "huge"), Some(&*huge));
    assert_eq!(doc.children(doc.root(), &Test::kind(Kind::Text)).count(), 1);
    assert_eq!(doc.string_value(doc.root()), huge.repeat(2));
    assert_eq!(doc.count_descendants(doc.root(), &ELEMENTS), 20_000);
    assert_eq!(doc.children(doc.root(), &Test::element("", "e19998")).count(), 1);
}

#[test]
fn an_empty_text_node_can_be_a_tree() {
    let doc = reopen(&built(|sink| sink.text("")).unwrap()).unwrap();
    assert_eq!((doc.kind(doc.root()), &*doc.string_value(doc.root())), (Kind::Text, ""));
}

#[test]
fn events_that_make_no_tree_are_refused() {
    let a = Name::local_only("a");
    let failures = [
        built(|_| {}),
        built(|sink| sink.start_element(&a)),
        built(|sink| sink.end_element()),
        built(|sink| (0..2).for_each(|_| sink.comment("root"))),
        built(|sink| {
            sink.start_element(&a);
            sink.text("content");
            sink.attribute(&a, "late");
            sink.end_element();
        }),
    ];
    assert!(failures.iter().all(|failure| matches!(failure, Err(TreeError::Malformed(_)))));
}

#[test]
fn namespaces_are_fixed_up() {
    let plain = model::table(0..0);
    let mut conflict = None;
    let doc = built(|sink| {
        sink.start_element(&Name::new("", "urn:d", "a"));
        sink.namespace("p", "urn:p");
        sink.start_element(&Name::new("p", "urn:p", "b"));
        sink.namespace("", "urn:d");
        sink.namespace("p", "urn:other");
        sink.attribute(&Name::new("p", "urn:other", "x"), "\"\n");
        sink.attribute(&Name::new("xml", axml_tree::XML_NAMESPACE, "lang"), "en");
        sink.copy(&plain, plain.root());
        sink.text("\r");
        (0..2).for_each(|_| sink.end_element());
        conflict = sink.take_conflict();
    });
    assert_eq!(conflict.as_deref(), Some("p"));
    assert_eq!(
        doc.unwrap().to_xml(),
        concat!(
            r#"<a xmlns="urn:d" xmlns:p="urn:p"><p:b xmlns:p_1="urn:other" p_1:x="&quot;&#xA;" xml:lang="en">"#,
            r#"<rows xmlns=""/>&#xD;</p:b></a>"#
        )
    );
}

#[test]
fn prefixes_hide_each_other_however_many_are_in_scope() {
    let prefixes: Vec<_> = (0..40).map(|number| format!("p{number}")).collect();
    let mut sink = Fixup::new(Builder::new());
    for uri in ["outer", "inner"] {
        sink.start_element(&Name::local_only("a"));
        prefixes.iter().for_each(|prefix| sink.namespace(prefix, uri));
    }
    sink.namespace("p39", "again");
    assert_eq!(sink.take_conflict().as_deref(), Some("p39"));
    for uri in ["inner", "outer", ""] {
        assert!(prefixes.iter().all(|prefix| sink.resolve(prefix) == uri));
        sink.end_element();
    }
}

#[test]
fn a_symbol_builds_what_its_name_does_in_any_builder() {
    let symbols: Vec<_> =
        (0..300).map(|number| Symbol::from(Name::local_only(&format!("n{number}")))).collect();
    let (mut rng, mut builders) = (Rng::with_seed(1), [(); 3].map(|()| Builder::new()));
    builders.iter_mut().for_each(|builder| builder.start_element(symbols[0].name()));
    for _ in 0..5_000 {
        let [element, attribute] = [(); 2].map(|()| &symbols[rng.usize(..300)]);
        for builder in &mut builders[1..] {
            builder.start_symbol(element);
            builder.attribute_symbol(attribute, "v");
        }
        builders[0].start_element(element.name());
        builders[0].attribute(attribute.name(), "v");
        builders.iter_mut().for_each(Sink::end_element);
    }
    let [plain, first, second] = builders.map(|mut builder| {
        builder.end_element();
        Vec::from_iter(builder.finish().unwrap().pages().iter().map(Page::hash))
    });
    assert!(plain.len() > 1 && first == plain && second == plain);
}
