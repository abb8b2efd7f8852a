//! Calls that read their own results.

use std::sync::atomic::Ordering::Relaxed;

use crate::network::Network;

/// A document whose root holds some content and a call.
fn looping(content: &str, query: &str) -> Network {
    let network = Network::default();
    network.put("d", &format!("<r>{content}<axml:call service='s'/></r>")).service("s", query);
    network
}

#[test]
fn the_pattern_is_pushed_through_every_call() {
    let network = Network::default();
    let calls: String = (1..=3).map(|peer| format!("<axml:call service='songs@p{peer}'/>")).collect();
    for peer in 1..=3 {
        let songs: String =
            (0..2000).map(|n| format!("<t><title>{peer}.{n}</title><singer>s{n}</singer></t>")).collect();
        network
            .put(&format!("d@p{peer}"), &format!("<r>{songs}{calls}</r>"))
            .service(&format!("songs@p{peer}"), "doc('d')/r/t");
    }
    assert_eq!(network.ask("doc('d@p2')//t[singer = 's7']/string(title)"), "2.7 1.7 3.7");
    assert!(network.0.bytes.load(Relaxed) < 5000, "{:?}", network.0.bytes);
    assert_eq!(network.calls(), 3);
    assert_eq!(network.ask("axml:call('songs@p3')[singer = 's7']/string(title)"), "1.7 2.7 3.7");
    assert!(network.0.bytes.load(Relaxed) < 5000, "{:?}", network.0.bytes);
}

#[test]
fn built_nodes_come_last_merged_and_in_order() {
    let closure = "for $a in doc('d')/r/e, $b in doc('d')/r/e where $a/@to = $b/@from return <e from='{$a/@from}' to='{$b/@to}'/>";
    let network = looping("<e from='3' to='4'/><e from='2' to='3'/><e from='1' to='2'/>", closure);
    assert_eq!(network.ask("doc('d')/r/e/concat(@from, @to)"), "34 23 12 13 14 24");
    assert_eq!(network.ask("doc('d')/r/e[@to = 4]/string(@from)"), "3 1 2");
}

#[test]
fn services_recurse_through_axml_call() {
    let network = Network::default();
    network.put("g@p2", "<g><e a='1' b='2'/><e a='2' b='3'/><e a='3' b='1'/><e a='4' b='1'/></g>");
    let reach = "declare variable $n external; for $b in doc('g')//e[@a = $n]/string(@b) return ($b, axml:call('reach', map { 'n': $b }))";
    network.service("reach@p2", reach);
    assert_eq!(network.ask("axml:call('reach@p2', map { 'n': '2' })"), "1 2 3");
    network.service(
        "f",
        "declare variable $n external; if ($n = 0) then 1 else $n * axml:call('f', map { 'n': $n - 1 })",
    );
    assert_eq!(network.ask("axml:call('f', map { 'n': 10 })"), "3628800");
}

#[test]
fn reading_the_same_document_is_no_cycle() {
    let songs = "<t>b</t><t>a</t><t>b</t>";
    assert_eq!(looping(songs, "<n>{ count(doc('d')//t) }</n>").ask("doc('d')/r/n"), "<n>3</n>");
    assert_eq!(looping(songs, "doc('d')//t ! <li>{ string() }</li>").ask("doc('d')/r/li/string()"), "b a b");
    let network = Network::default();
    network.put(
        "d",
        &format!(
            "<r><a>{songs}</a><b><axml:call query=\"reverse(doc('d')/r/a/t)[position() > 1]\"/></b></r>"
        ),
    );
    assert_eq!(network.ask("doc('d')/r/b/t/string()"), "a b");
}

#[test]
fn negation_aggregation_and_position_on_a_cycle_are_refused() {
    for query in [
        "if (doc('d')/r/x) then () else <x/>",
        "<t>{ count(doc('d')/r/t) }</t>",
        "doc('d')/r/t[1]",
        "doc('d')/r/t[exists(../u) = false()] ! <u/>",
        "<t>{ max(doc('d')/r/t) }</t>",
    ] {
        let refusal = looping("<t>1</t>", query).refusal("doc('d')");
        assert!(
            refusal.starts_with("axml:not-monotone") && refusal.ends_with("service s@p1 -> service s@p1"),
            "{query}: {refusal}"
        );
    }
    let refusal = looping("<t>1</t>", "doc('d')/r[. = '1'] ! <u>2</u>").refusal("doc('d')");
    assert!(refusal.starts_with("axml:not-monotone: a result comes and goes"), "{refusal}");
    let within_each = "doc('d')/r/t[not(@hidden)][count(a) = 1][a[1] = 'x']";
    assert_eq!(looping("<t><a>x</a></t>", within_each).ask("count(doc('d')/r/t)"), "1");
}

#[test]
fn endless_growth_is_refused_with_the_chain() {
    for (query, cause) in [
        ("doc('d')/r/t ! <t>{ . }</t>", "nests more than"),
        ("doc('d')/r/t ! <t>{ string(), string() }</t>", "has reached"),
    ] {
        let refusal = looping("<t>1</t>", query).refusal("doc('d')");
        assert!(
            refusal.contains(cause) && refusal.contains("document d@p1 -> service s@p1"),
            "{query}: {refusal}"
        );
    }
}

#[test]
fn an_endless_chain_of_calls_is_refused() {
    let network = Network::default();
    network.service("s", "declare variable $n external; axml:call('s', map { 'n': $n + 1 })");
    assert!(network.refusal("axml:call('s', map { 'n': 0 })").contains("calls nest more than 1000 deep"));
}

#[test]
fn a_finite_part_of_an_endless_document_can_be_read() {
    let network = Network::default();
    network.put("d", "<r><t><n>x</n><axml:call query=\"doc('d')/r/t\"/></t></r>");
    assert_eq!(network.ask("doc('d')/r/t/t/t/t/n"), "<n>x</n>");
    assert!(network.refusal("doc('d')").starts_with("axml:endless"));
}
