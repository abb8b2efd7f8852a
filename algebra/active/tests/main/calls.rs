//! Calls that are on no cycle.

use std::sync::atomic::Ordering::Relaxed;

use axml_active::check_calls;

use crate::network::{Network, xml};

fn stocked() -> Network {
    let network = Network::default();
    network
        .put("stock@p2", "<s><n ref='a'>1</n><n ref='a'>1</n><n ref='b'>7</n></s>")
        .service("stock@p2", "declare variable $ref external; doc('stock')/s/n[@ref = $ref]")
        .service("echo@p2", "declare variable $x external; $x")
        .service("fail@p2", "error(xs:QName('broken'), 'no luck')");
    network
}

fn echo(param: &str) -> String {
    format!("<axml:call service='echo@p2'><axml:param name='x'{param}</axml:param></axml:call>")
}

#[test]
fn equal_calls_are_made_once_and_all_share_a_message() {
    let network = stocked();
    let line = |n: usize| {
        format!(
            "<l ref='{}'><axml:call service='stock@p2'><axml:param name='ref' select='../@ref'/></axml:call></l>",
            ["a", "b", "c"][n % 3]
        )
    };
    network.put("d", &format!("<o>{}</o>", (0..30).map(line).collect::<String>()));
    assert_eq!(network.ask("sum(doc('d')/o/l/n)"), "90");
    assert_eq!((network.calls(), network.0.invocations.load(Relaxed)), (3, 1));
    assert_eq!(
        network.ask("sum(for $n in 1 to 50 return axml:call('echo@p2', map { 'x': $n mod 10 }))"),
        "225"
    );
    assert_eq!((network.calls(), network.0.invocations.load(Relaxed)), (10, 1));
}

#[test]
fn results_are_copied_as_a_constructor_would() {
    let network = Network::default();
    for (before, query, expanded) in [
        ("x", "1, 2, &lt;a/>, [3, [4]]", "<r>x1 2<a/>3 4</r>"),
        ("", "document { &lt;a/>, 'b' }, comment { 'c' }", "<r><a/>b<!--c--></r>"),
        ("", "attribute k { 1 }, 2", "<r k=\"1\">2</r>"),
    ] {
        network.put("d", &format!("<r>{before}<axml:call query=\"{query}\"/></r>"));
        assert_eq!(network.ask("doc('d')"), expanded);
    }
    assert_eq!(network.ask("doc('d')/r[@k = 1]/name()"), "r");
    for (query, code) in [("attribute k { 1 }", "XQTY0024"), ("map {}", "XQTY0105"), ("true#0", "XPTY0004")] {
        network.put("d", &format!("<r><a/><axml:call query=\"{query}\"/></r>"));
        assert!(network.refusal("doc('d')").starts_with(code), "{query}");
    }
    network.put("d", "<r xmlns='urn:n'><axml:call query='&lt;a/>'/></r>");
    assert_eq!(network.ask("doc('d')/*/a/name()"), "a");
}

#[test]
fn copies_keep_their_namespaces() {
    let network = Network::default();
    network
        .put("e@p2", "<r xmlns='urn:d' xmlns:p='urn:p'><a/><b xmlns='' xmlns:p='urn:q'><c/><p:c/></b></r>");
    network.put("d", "<r xmlns='urn:o'><axml:call query=\"doc('e@p2')/*//*\"/></r>");
    let names = "a urn:d urn:p b  urn:q c  urn:q c urn:q urn:q c  urn:q c urn:q urn:q";
    assert_eq!(
        network.ask("doc('d')/*//* ! (local-name(), namespace-uri(), namespace-uri-for-prefix('p', .))"),
        names
    );
    assert_eq!(network.ask("doc('e@p2')/*/b/c ! string-join(sort(in-scope-prefixes(.)), ',')"), "axml,p,xml");
}

#[test]
fn a_query_gets_any_value_from_a_service() {
    let network = stocked();
    let query = "let $v := (1.5, [<a>x</a>, ()], map { 'k': (1, attribute b { 2 }) }, document { <c/> }, text { 't' }) \
                 return deep-equal($v, axml:call('echo@p2', map { 'x': $v }))";
    assert_eq!(network.ask(query), "true");
    let call = "axml:call('stock@p2', map { 'ref': 'b' })";
    assert_eq!(network.ask(&format!("{call} is {call}, count({call}/..)")), "true 0");
    assert_eq!(network.ask("try { axml:call('fail@p2') } catch broken { 'caught' }"), "caught");
}

#[test]
fn a_call_that_cannot_matter_is_not_made() {
    let network = stocked();
    let dead = "<axml:call service='any@p9'/>";
    network.0.away.lock().unwrap().insert("p9");
    let hotel = |stars, nearby: &str| {
        format!("<h><stars>{}</stars><near>{nearby}</near></h>", echo(&format!(">{stars}")))
    };
    let typed = "<axml:call service='any@p9' returns='(u*)'/>";
    network.put(
        "d",
        &format!(
            "<r><a>1</a><b>{dead}</b><c k='1'>{dead}</c><c k='2'>2</c>{}{}{typed}</r>",
            hotel(3, dead),
            hotel(5, "sea")
        ),
    );
    assert_eq!(
        network.ask("string(doc('d')/r/a), count(doc('d')/r/b), string(doc('d')/r/c[@k = 2])"),
        "1 1 2"
    );
    assert_eq!(network.calls(), 0);
    assert_eq!(network.ask("doc('d')/r/h[stars = 5]/string(near)"), "sea");
    for query in ["doc('d')/r/b", "doc('d')/r/u", "doc('d')//a"] {
        assert!(network.refusal(query).contains("p9 is away"), "{query}");
    }
}

#[test]
fn declared_types_skip_calls_and_are_checked() {
    let network = Network::default();
    network.service("s@p2", "declare option axml:returns '(title, t*)'; <title/>, <t>1</t>, <t>2</t>");
    network.put("d", "<r><x/><axml:call service='s@p2'/></r>");
    assert_eq!((network.ask("count(doc('d')/r/x)").as_str(), network.calls()), ("1", 0));
    assert_eq!(network.ask("doc('d')/r/t[. = 2]"), "<t>2</t>");
    network.put("e", "<r><axml:call service='s@p2' returns='(t*, title)'/></r>");
    assert!(network.refusal("doc('e')/r/t").contains("it returned (title, t, t), but declares (t*, title)"));
    network.service("s@p2", "declare option axml:returns '(title, t*)'; <t/>");
    assert!(network.refusal("doc('d')/r/t").starts_with("axml:returns"));
}

#[test]
fn parameters_and_results_may_hold_calls() {
    let network = stocked();
    network.service(
        "more@p2",
        "<w>{ <axml:call service='stock'><axml:param name='ref'>b</axml:param></axml:call> }</w>",
    );
    let nested = echo(&format!("> {} ", echo(" select='string(ancestor::a/@k)'>")));
    let city = echo(" select='string(../city)'>");
    network.put(
        "d",
        &format!(
            "<r><a k='1'>{nested}</a><b><city>{}</city>{city}</b><axml:call service='more@p2'/></r>",
            echo(">Paris")
        ),
    );
    assert_eq!(
        network.ask("doc('d')/r/*"),
        "<a k=\"1\">1</a> <b><city>Paris</city>Paris</b> <w><n ref=\"b\">7</n></w>"
    );
}

#[test]
fn a_select_sees_other_calls_but_not_its_own() {
    let network = stocked();
    let call = |query, select| {
        format!("<axml:call query='{query}'><axml:param name='x' select='{select}'/></axml:call>")
    };
    network.put("d", &format!("<r><n>1</n>{}</r>", call("&lt;n>{$x + 1}&lt;/n>", "../n")));
    assert_eq!(network.ask("doc('d')/r/n/string()"), "1 2");
    let (weather, city) = (
        call("&lt;temp>{string(exactly-one($x))}&lt;/temp>", "../city"),
        call("&lt;city>{data($x)}&lt;/city>", "../name"),
    );
    for calls in [format!("{weather}{city}"), format!("{city}{weather}")] {
        network.put("d", &format!("<r><name>Brel</name>{calls}</r>"));
        assert_eq!(network.ask("doc('d')/r/temp"), "<temp>Brel</temp>");
    }
}

#[test]
fn guards_distinct_manual_and_valid() {
    let network = stocked();
    let twins = "&lt;t>&lt;b/>&lt;a/>&lt;/t>, &lt;u/>, &lt;u/>";
    network.put(
        "d",
        &format!(
            "<r><g on='no'><axml:call service='fail@p2' when=\"../@on = 'yes'\"/></g>\
             <s><axml:call query='{twins}' distinct='true'/><t><a/><b/></t></s>\
             <m><axml:call service='fail@p2' mode='manual'/><axml:call service='fail@p2' mode='manual'><kept/></axml:call></m>\
             <v><axml:call query=\"doc('stock@p2')//n[last()]\" valid='10m'/></v></r>"
        ),
    );
    assert_eq!(
        network.ask("doc('d')/r/(g, s, m)"),
        "<g on=\"no\"/> <s><u/><t><a/><b/></t></s> <m><kept/></m>"
    );
    assert_eq!((network.ask("count(doc('d')/r/v/n)").as_str(), network.calls()), ("1", 1));
    network.put("stock@p2", "<s/>");
    assert_eq!((network.ask("string(doc('d')/r/v)").as_str(), network.calls()), ("7", 0));
}

#[test]
fn bare_names_mean_the_writer() {
    let network = Network::default();
    network.put("x@p1", "<x>one</x>").put("x@p2", "<x>two</x>").put("x@p3", "<x>three</x>");
    network
        .service("s@p3", "doc('x'), doc('x@p1')")
        .put("d@p2", "<r><axml:call query=\"doc('x')\"/><axml:call service='s@p3'/></r>");
    assert_eq!(network.ask("doc('d@p2')/r/x/string()"), "two three one");
}

#[test]
fn a_bad_call_is_refused_with_its_cause() {
    let network = stocked();
    for (call, cause) in [
        ("<axml:call/>", "exactly one of service, query and url"),
        ("<axml:call servce='s'/>", "no attribute \"servce\""),
        ("<axml:call service='echo@p2' valid='soon'/>", "not a duration"),
        ("<axml:call service='echo@p2' every='5'/>", "not a duration"),
        ("<axml:call url='http://localhost/'/>", "nothing outside the network can be reached"),
        ("<axml:call service='echo@p2'><axml:param name='y'/></axml:call>", "no parameter \"y\""),
        ("<axml:call service='echo@p2'><axml:param name='x' select='1 +'/></axml:call>", "select=\"1 +\""),
        ("<axml:call service='echo@p2'/>", "XPDY0002"),
        ("<axml:call service='none@p2'/>", "no service none@p2"),
        ("<axml:call query=\"unparsed-text('file:///a.txt')\"/>", "no access to files"),
        ("<axml:call service='fail@p2'/>", "broken: a call in d@p1: service fail@p2: no luck"),
    ] {
        network.put("d", &format!("<r><a>{call}</a><b/></r>"));
        let refusal = network.refusal("doc('d')");
        assert!(refusal.contains(cause), "{call}: {refusal}");
        assert_eq!(network.ask("doc('d')/r/b"), "<b/>");
    }
}

#[test]
fn a_parameter_given_twice_is_found_among_many() {
    let params: String = (0..=30_000).map(|n| format!("<param name='p{}'/>", n % 30_000)).collect();
    let doc = xml(&format!("<r><call xmlns='urn:axml:1' service='s'>{params}</call></r>"));
    let error = check_calls(&doc, Some(doc.root()..doc.limit())).unwrap_err();
    assert!(error.message().contains("\"p0\" is given twice"), "{error}");
}
