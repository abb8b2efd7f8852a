//! The patterns of some queries, and containment.

use axml_active::{Demand, Source, analyse, project};
use axml_xquery::{Options, check};

use crate::network::xml;

fn demand(query: &str) -> Demand {
    analyse(&check(query, &Options::default()).unwrap()).document(|_| true)
}

#[test]
fn queries_have_these_patterns() {
    for (query, pattern) in [
        ("/r/t/title", "/r/t/title#"),
        ("count(//t)", "//t"),
        ("//t[singer = 'Brel']/string(title)", "{//t?/singer#, //t[singer[. = \"Brel\"]]!/title#}"),
        ("for $t in /r/t where $t/@y < 1970 return $t/n", "/r{/t?/@y#, /t[@y[. < 1970]]/n#}"),
        ("/r/t[2]/@k", "/r/t!/@k#"),
        ("for-each(/r/t, function($t) { $t/n })", "/r/t#"),
        ("for-each(/r/t, function($t) { $t/.. })", "#"),
    ] {
        assert_eq!(demand(query).to_string(), pattern, "{query}");
    }
}

#[test]
fn a_projection_keeps_ancestors_and_namespaces() {
    let doc = xml(
        "<r xmlns:n='urn:n' id='0'><g><t k='1'><n:a>x</n:a><b/></t><t k='2'><n:a>y</n:a></t></g><u/></r>",
    );
    let cut = project(&doc, &demand("//t[@k = 2]/*:a")).unwrap().doc;
    assert_eq!(cut.to_xml(), "<r xmlns:n=\"urn:n\"><g><t k=\"2\"><n:a>y</n:a></t></g></r>");
}

#[test]
fn an_index_finds_what_a_scan_finds() {
    let rows: String = (0..12_000).map(|n| format!("<t><s>{}</s></t>", n % 5000)).collect();
    let cut = project(&xml(&format!("<r>{rows}<u><s>7</s></u></r>")), &demand("/r/t[s = '7']")).unwrap().doc;
    assert_eq!(cut.to_xml(), format!("<r>{}</r>", "<t><s>7</s></t>".repeat(3)));
}

#[test]
fn containment_follows_edges_labels_and_tests() {
    for (larger, smaller) in [("//t", "/t"), ("/r/*", "/r/t"), ("/r", "/r/t/u"), ("/r/t", "/r/t[@k = 1]")] {
        assert!(demand(larger).contains(&demand(smaller)), "{larger} contains {smaller}");
        assert!(!demand(smaller).contains(&demand(larger)), "{smaller} does not contain {larger}");
    }
}

#[test]
fn sources_meet_where_identity_or_order_is_used() {
    let meetings = |query: &str| analyse(&check(query, &Options::default()).unwrap()).meetings;
    assert_eq!(meetings("(doc('a')/x, doc('b')/x)/y"), [(Source::Doc("a".into()), Source::Doc("b".into()))]);
    assert_eq!(meetings("doc('a')/x, doc('b')/x[. = doc('a')/y]"), []);
}
