//! The patterns of some queries, and containment.

use axml_active::{Demand, Source, TreePattern, analyse, project};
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
fn long_choices_and_runs_of_descendant_edges_are_compared_in_polynomial_time() {
    let choice = |values: std::ops::Range<usize>| {
        demand(&format!("/r/t[{}]", Vec::from_iter(values.map(|n| format!("a = {n}"))).join(" or ")))
    };
    assert!(choice(0..21).contains(&choice(1..21)));
    assert!(!choice(0..20).contains(&choice(50..70)));
    let run = |steps: usize, last: &str| {
        let module = check(&format!(".{}//{last}", "//a".repeat(steps)), &Options::default()).unwrap();
        TreePattern::of(&module.body).unwrap().1
    };
    assert!(run(25, "b").contains(&run(50, "b")));
    assert!(!run(25, "b").contains(&run(50, "c")));
}

#[test]
fn a_run_of_descendant_edges_is_matched_in_polynomial_time() {
    let call = "<call xmlns='urn:axml:1' query='1'/>";
    for (core, kept) in [("", 0), ("<b/>", 1), (call, 1)] {
        let doc = xml(&format!("<r><t>{}{core}{}</t></r>", "<a>".repeat(60), "</a>".repeat(60)));
        let cut = project(&doc, &demand(&format!("/r/t[.{}//b]", "//a".repeat(12)))).unwrap().doc;
        assert_eq!(cut.to_xml().matches("<t>").count(), kept, "{core}");
    }
}

#[test]
fn a_channel_meets_a_source_where_identity_or_order_is_used() {
    let options = Options { fragment: true, ..Options::default() };
    let meetings = |query: &str| analyse(&check(query, &options).unwrap()).meetings;
    let pair = (Source::Channel("a".into()), Source::Doc("b".into()));
    assert_eq!(meetings("(doc('b')/x, axml:receive('a')/x)/y"), [pair]);
    assert_eq!(meetings("axml:receive('a')/x, doc('b')/x[. = axml:receive('a')/y]"), []);
    let many = Vec::from_iter((0..5000).map(|n| format!("doc('{n}')"))).join(", ");
    // The context item is a source too.
    assert_eq!(meetings(&format!("[axml:receive('a'), {many}]")).len(), 5001);
}
