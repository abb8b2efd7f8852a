//! Queries through calls: with parameters, with stored results, and on cycles.

use fastrand::Rng;

use crate::seeds;
use crate::watches::{Watches, maintained};
use crate::world::Peer;

const NAMESPACE: &str = r#"xmlns:axml="urn:axml:1""#;
const CLOSURE: &str = "for $a in doc('g')/r/e, $b in doc('g')/r/e where $a/@to = $b/@from return <e from='{$a/@from}' to='{$b/@to}'/>";

/// Few enough that equal records are common.
fn record(rng: &mut Rng) -> String {
    format!(r#"<e from="{}" to="{}"/>"#, rng.u8(..5), rng.u8(..5))
}

/// Puts a document with some records in place of each `*`.
fn put(peer: &mut Peer, rng: &mut Rng, name: &str, content: &str) {
    let parts = content.split('*').map(String::from);
    let filled =
        parts.reduce(|text, part| text + &(0..rng.u8(1..4)).map(|_| record(rng)).collect::<String>() + &part);
    peer.put(name, &format!("<r {NAMESPACE}>{}</r>", filled.unwrap()));
}

fn edit(peer: &mut Peer, rng: &mut Rng) {
    let doc = format!(r#"doc("{}")"#, rng.choice(peer.documents.keys()).unwrap());
    let any =
        format!("let $all := {doc}//e for $e in $all[{} mod max((1, count($all))) + 1] return", rng.u16(..));
    peer.update(&match rng.u8(..5) {
        0 | 1 => format!("{any} delete node $e"),
        2 => format!("{any} replace value of node $e/@to with {}", rng.u8(..5)),
        3 => format!("{any} insert node {} after $e", record(rng)),
        _ => format!("insert node {} as first into {doc}/r", record(rng)),
    });
}

/// Follows the queries through edits.
fn follow(documents: &[(&str, &str)], services: &[(&str, &str)], queries: &[&str], through: &str) {
    for seed in seeds(3) {
        let (rng, mut peer) = (&mut Rng::with_seed(seed), Peer::default());
        documents.iter().for_each(|(name, content)| put(&mut peer, rng, name, content));
        peer.services.extend(services.iter().map(|(name, text)| (name.to_string(), text.to_string())));
        assert!(maintained(&mut peer, queries[0]).unwrap().flow.describe().ends_with(through));
        let mut watches = Watches::open(&mut peer, queries);
        for step in 0..16 {
            let dropped = watches.check(&format!("seed {seed}, step {step}"));
            assert!(dropped.is_empty(), "seed {seed}, step {step}: {dropped:?}");
            (0..1 + usize::from(step % 4 == 0)).for_each(|_| edit(&mut peer, rng));
            watches.follow(&peer);
        }
    }
}

#[test]
fn calls_with_parameters_and_stored_results_are_followed() {
    let view = r#"*<s k="1">*<axml:call service="from"><axml:param name="n" select="../@k"/></axml:call></s>
        <s><k>2</k><axml:call service="like" when="../k > 1"><axml:param name="k" select="../k"/></axml:call></s>
        <s k="0"><axml:call service="from" when="../@k = 1"><axml:param name="n">0</axml:param></axml:call></s>
        <axml:call query="doc('a')//e[@to = $p/@v] ! &lt;e from='9'>{@to, $p}&lt;/e>"><axml:param name="p"><p v="3"/></axml:param></axml:call>
        <axml:call service="from" mode="push"><axml:param name="n"><p/></axml:param>*</axml:call>
        <u><axml:call query="doc('a')//e, doc('b')//e" distinct="true"/>*</u>"#;
    let services = [
        ("from", "declare variable $n as xs:integer external; doc('b')//e[@from >= $n]"),
        (
            "like",
            "declare variable $k external; for $e in doc('a')//e where $e/@from = $k return ($e, 'text')",
        ),
    ];
    let queries = [
        "doc('v')//e",
        "doc('v')/r/e/string(@to)",
        "for $e in doc('v')/r/s/e group by $k := $e/@from return $k || count($e)",
        "for $e in axml:call('from', map { 'n': 2 })[@to > 0], $f in doc('v')/r/u/e where $e/@to = $f/@from return $f",
    ];
    follow(
        &[("a", "*"), ("b", "**<axml:call query=\"doc('a')/r/e[@to != 1]\"/>"), ("v", view)],
        &services,
        &queries,
        "through calls",
    );
}

#[test]
fn stored_nodes_go_round_cycles_once() {
    let documents = [
        ("a", r#"*<axml:call service="b"/><axml:call service="c"/>"#),
        ("b", r#"*<axml:call service="c"/><axml:call query="doc('plain')//e[@to > 1]"/><s>*</s>"#),
        (
            "c",
            r#"<s>*<axml:call service="a"/><axml:call service="c"/></s><s>*</s><axml:call query="doc('plain')/r/e ! &lt;e from='7'>{@to}&lt;/e>"/>"#,
        ),
        ("plain", "*<s>*</s>"),
    ];
    let services = [
        ("a", "doc('a')/r/e"),
        ("b", "for $e in doc('b')/r/e where $e/@from != 0 return $e"),
        ("c", "doc('c')/r/*/e[@to != 4]"),
    ];
    let queries = ["doc('a')/r/e", "doc('b')//e", "doc('c')/r/s/e", "count(doc('c')//e[@from = 1])"];
    follow(&documents, &services, &queries, "through recursive calls");
    let own = r#"*<s>*<axml:call query="doc('a')//e[@to > 0]"/></s>"#;
    follow(&[("a", own)], &[], &["doc('a')//e", "doc('a')/r/s/e"], "through recursive calls");
}

#[test]
fn no_record_changes_its_parent_unseen() {
    let (record, call) = ("<e/>", r#"<axml:call query="doc('d')/r/s/e"/>"#);
    let versions = ["<s>eec</s><s>e</s>", "<s>e</s><s>ec</s><s>e</s>", "<s>eece</s>", "<s>ee</s><s>ce</s>"];
    let xml =
        |version: &str| format!("<r {NAMESPACE}>{}</r>", version.replace('e', record).replace('c', call));
    for (old, new) in versions.iter().flat_map(|old| versions.map(|new| (old, new))) {
        let mut peer = Peer::default();
        peer.put("d", &xml(old));
        let mut watches = Watches::open(&mut peer, &["doc('d')/r/s/e"]);
        peer.put("d", &xml(new));
        watches.follow(&peer);
        assert!(watches.check(&format!("{old} to {new}")).is_empty() || *old != new);
    }
}

#[test]
fn a_transitive_closure_follows_deletions_too() {
    for distinct in ["true", "false"] {
        let graph = format!(
            r#"**<axml:call query="doc('more')/r/e"/><axml:call service="closure" distinct="{distinct}"/>"#
        );
        let queries = ["doc('g')/r/e/concat(@from, @to)", "doc('g')/r/e[@from = @to]", "count(doc('g')//e)"];
        follow(&[("g", &graph), ("more", "*")], &[("closure", CLOSURE)], &queries, "through recursive calls");
    }
}

#[test]
fn calls_that_build_from_each_other_are_followed() {
    let step = |from| {
        format!(
            "for $a in doc('{from}')/r/e, $b in doc('g')/r/e where $a/@to = $b/@from return <e from='{{$a/@from}}' to='{{$b/@to}}'/>"
        )
    };
    let documents = [
        ("g", "**"),
        ("odd", r#"<axml:call query="doc('g')/r/e"/><axml:call service="odd"/>"#),
        ("even", r#"<axml:call service="even"/>"#),
    ];
    let (mut peer, rng) = (Peer::default(), &mut Rng::with_seed(1));
    documents.iter().for_each(|(name, content)| put(&mut peer, rng, name, content));
    peer.services.extend([("odd".into(), step("even")), ("even".into(), step("odd"))]);
    let (queries, mut maintained) = (["doc('odd')/r/e", "doc('even')/r/e"], 0);
    let mut watches = Watches::open(&mut peer, &queries);
    for step in 0..30 {
        // While one of them has no result, the other is on no cycle.
        match watches.check(&format!("step {step}")).is_empty() {
            true => maintained += 1,
            false => watches = Watches::open(&mut peer, &queries),
        }
        edit(&mut peer, rng);
        watches.follow(&peer);
    }
    assert!(maintained > 15, "{maintained}");
}

#[test]
fn what_cannot_be_followed_says_why() {
    let call = |query: &str| {
        format!(r#"<r {NAMESPACE}><e from="1"><x/></e><s><k/><axml:call query="{query}"/></s></r>"#)
    };
    let beside = r#"<axml:call query="1"><axml:param name="n" select="../k"/></axml:call></s>"#;
    for (xml, query, reason) in [
        (call("1"), "doc('d')/r/s", "inside a record"),
        (call("&lt;e n='{count(doc('d')//e)}'/>"), "doc('d')//e", "on a cycle"),
        (call("doc('d')//e[@from]/x"), "doc('d')//e", "on a cycle"),
        (call("doc('d')//e ! &lt;e from='{@from + 1}'/>"), "doc('d')/r/s/e", "keep growing"),
        (call("doc('d')//e ! &lt;other/>"), "doc('d')//other", "finds nothing"),
        (call("1").replace("</s>", beside), "doc('d')//e", "select"),
        (call("1").replace("query=", "valid='1s' query="), "doc('d')//e", "`valid`"),
    ] {
        let mut peer = Peer::default();
        peer.put("d", &xml);
        let why = match maintained(&mut peer, query) {
            Err(error) => error.message().to_owned(),
            Ok(_) => format!("{:?}", Watches::open(&mut peer, &[query]).check(query)),
        };
        assert!(why.contains(reason), "{xml}: {why}");
    }
}
