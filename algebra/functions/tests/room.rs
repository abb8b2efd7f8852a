//! The limit on one value's text. It holds for a whole process, so this test has one to itself.

use axml_functions::output::{Method, Output, Parameters, Style, Writer, limit_text, serialize};
use axml_xdm::{Array, Item, Map, Result, Sequence};

const LIMIT: usize = 1 << 20;

#[track_caller]
fn assert_refused<T>(outcome: Result<T>) {
    let error = outcome.map(drop).unwrap_err();
    assert!(error.is("XPDY0130") && error.is_fatal() && error.message().contains("1 MiB"), "{error}");
}

fn text(length: usize) -> Sequence {
    "x".repeat(length).into()
}

#[test]
fn a_text_ends_at_its_limit() {
    limit_text(LIMIT);
    let mut parameters = Parameters::default();
    for (method, quotes) in [(Method::Xml, 0), (Method::Text, 0), (Method::Json, 2), (Method::Adaptive, 2)] {
        parameters.method = method;
        assert_eq!(serialize(&text(LIMIT - quotes), &parameters).unwrap().len(), LIMIT);
        assert_refused(serialize(&text(LIMIT - quotes + 1), &parameters));
    }

    // Each of these is a small value whose text would take gigabytes.
    let (long, node) =
        (text(LIMIT / 2), axml_formats::read_xml(&b"<a/>"[..], &Default::default()).unwrap().into_root());
    let members = [long.clone(), node.into()].into_iter().cycle().take(20_000);
    let array = Item::from(Array::from_iter(members));
    assert_refused(serialize(&array.clone().into(), &Parameters::default()));
    for style in [Style::Indented, Style::Json, Style::Csv] {
        assert_refused(Writer::new(Vec::new(), style).item(array.clone()));
    }
    let characters = Map::from_iter([("x".into(), long)]);
    let mapping = Map::from_iter([("use-character-maps".into(), characters.into())]);
    assert_refused(serialize(&text(10_000), &Parameters::from_map(&mapping).unwrap()));
}
