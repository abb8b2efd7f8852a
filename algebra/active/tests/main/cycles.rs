//! Calls that read their own results.

use std::sync::atomic::Ordering::Relaxed;

use crate::network::{Network, show};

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
fn calls_nest_to_the_limit() {
    let network = Network::default();
    network.service(
        "s",
        "declare variable $n external; if ($n = 1) then 'end' else axml:call('s', map { 'n': $n - 1 })",
    );
    assert_eq!(network.ask("axml:call('s', map { 'n': 1000 })"), "end");
    assert!(network.refusal("axml:call('s', map { 'n': 1001 })").contains("calls nest more than 1000 deep"));
}

/// A cycle that adds one `t` a round reaches its fixpoint after `most` rounds, and is refused at `past`.
#[track_caller]
fn assert_rounds([most, past]: [usize; 2], cause: &str, service: impl Fn(&str) -> String) {
    let network = |rounds: usize| looping("<t n='0'/>", &service(&format!("doc('d')/r/t[@n < {rounds}]")));
    assert_eq!(network(most).ask("count(doc('d')/r/t[@n > 0])"), most.to_string());
    let refusal = network(past).refusal("count(doc('d')/r/t[@n > 0])");
    assert!(refusal.starts_with("axml:endless") && refusal.contains(cause), "{refusal}");
}

#[test]
fn a_result_changes_for_so_many_rounds() {
    assert_rounds([2000, 2001], "after 2000 rounds", |last| format!("{last} ! <t n='{{@n + 1}}'/>"));
}

#[test]
fn a_changing_result_nests_to_the_limit() {
    assert_rounds([127, 128], "more than 128 deep", |last| format!("{last} ! <t n='{{@n + 1}}'>{{.}}</t>"));
}

#[test]
fn a_finite_part_of_an_endless_document_can_be_read() {
    let network = Network::default();
    network.put("d", "<r><t><n>x</n><axml:call query=\"doc('d')/r/t\"/></t></r>");
    assert_eq!(network.ask("doc('d')/r/t/t/t/t/n"), "<n>x</n>");
    assert!(network.refusal("doc('d')").starts_with("axml:endless"));
}

/// The rounds of a linear cycle see only new results. A function that reads the document hides that
/// the cycle is linear, so that it is evaluated in full.
#[test]
fn a_cycle_has_the_same_fixpoint_semi_naively_as_in_full() {
    let bodies = [
        "for $p in D/r/p, $e in doc('g')//e where $p/@b = $e/@a return <p a='{$p/@a}' b='{$e/@b}'/>",
        "for $p in D/r/p, $e in D/r/e where $p/@b = $e/@a return <p a='{$p/@a}' b='{$e/@b}'/>",
        "for $p in D/r/p, $q in D//p where $p/@b = $q/@a return <p a='{$p/@a}' b='{$q/@b}'/>",
        "doc('g')//e[@a = D/r/*/@b]",
        "let $d := D return (doc('g')//e[@a = $d//e/@b] ! <e>{@*}</e>, $d/r/p[@a > 1])",
        "for $e in doc('g')//e where exists(D/r/p[@b = $e/@a]) return <p a='0' b='{$e/@b}'><x/></p>",
        "D/r/p ! (<p a='{@b}' b='{@a}'/>, <e a='{@a}' b='{(@b + 1) mod 6}'/>)",
        "for $p in D/r/p, $e in D/r/e where $p/@b = $e/@a return <e a='{$e/@b}' b='{$p/@a}'/> | <p>{$e/@*}</p>",
        "for $p in D/r/p where $p/following-sibling::p/@a = $p/@b or true() return $p",
        "D/r/p/string(@a), D/r/p",
    ];
    let mut answered = 0;
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let edges = |name: &str, count: usize, rng: &mut fastrand::Rng| -> String {
            (0..count).map(|_| format!("<{name} a='{}' b='{}'/>", rng.u8(..6), rng.u8(..6))).collect()
        };
        let [semi_naive, full] = [Network::default(), Network::default()];
        let mut log = String::new();
        for peer in 1..=2 {
            let call = |rng: &mut fastrand::Rng, callee: u8| {
                format!("<axml:call service='s@p{callee}'{}/>", ["", "", " distinct='true'"][rng.usize(..3)])
            };
            let calls = [call(&mut rng, 3 - peer), edges("p", 2, &mut rng), call(&mut rng, peer)].concat();
            let (doc, graph) =
                (format!("<r>{}{calls}</r>", edges("e", 3, &mut rng)), edges("e", 7, &mut rng));
            let body = bodies[if peer == 1 { seed as usize % bodies.len() } else { rng.usize(..7) }];
            let hidden = format!("declare function local:all() {{ {body} }}; local:all()");
            for (network, service) in [(&semi_naive, body), (&full, &hidden)] {
                network
                    .put(&format!("d@p{peer}"), &doc)
                    .put(&format!("g@p{peer}"), &format!("<g>{graph}</g>"));
                network.service(&format!("s@p{peer}"), &service.replace('D', "doc('d')"));
            }
            log += &format!("\n{doc}\n{body}");
        }
        for query in ["doc('d')", "doc('d@p2')/r/p[@a = '1']/string(@b)"] {
            let answer = |network: &Network| {
                network
                    .evaluate(query, true)
                    .map(|items| show(&items))
                    .map_err(|error| error.code_text().to_string())
            };
            let found = answer(&semi_naive);
            assert_eq!(found, answer(&full), "seed {seed}: {query}{log}");
            answered += usize::from(found.is_ok());
        }
    }
    assert!(answered > 80, "{answered}");
}

#[test]
fn a_linear_cycle_reads_each_result_once() {
    let edges: String = (0..300).map(|n| format!("<e a='{n}' b='{}'/>", n + 1)).collect();
    // Evaluated in full, the rounds together would pass the limit on superseded results.
    let step =
        "for $p in doc('d')/r/p, $e in doc('g')/g/e[@a = $p/@b] return <p b='{$e/@b}'>{doc('g')/g/x}</p>";
    let network = looping("<p b='0'/>", step);
    network.put("g", &format!("<g>{edges}<x>{}</x></g>", "x".repeat(30_000)));
    assert_eq!(network.ask("count(doc('d')/r/p[x != ''])"), "300");
}
