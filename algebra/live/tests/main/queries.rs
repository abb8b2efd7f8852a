//! Queries over stored documents.

use axml_live::{List, Standing, Versions, listing};
use axml_tree::Test;
use axml_xdm::{Item, ns};
use axml_xquery::Query;
use fastrand::Rng;

use crate::seeds;
use crate::watches::{Watches, base, maintained};
use crate::world::{Peer, module};

/// Maintained through every edit below.
const STEADY: &[&str] = &[
    r#"doc("a")//o[t > 50]/string(@id)"#,
    r#"doc("a")/r/s/o[@c = "c1"]"#,
    r#"doc("a")//s/o[t = 7]/t/text()"#,
    r#"doc("a")/*/*/*[1]/@id"#,
    r#"doc("a")/r/s[o/t > 95]//t"#,
    r#"for $o in collection("*")//o where $o/@c = "c2" order by $o/@id return <x>{$o/@id, count($o//t)}</x>"#,
    r#"doc("a")//o[t < 3]/@id | doc("b")//c/@tier"#,
    r#"(1, count(doc("a")//o), doc("b")//c/string(@id))"#,
    r#"<n s="{sum(doc("a")//t)}" m="{min(doc("a")//t)}">{max(doc("a")//t), avg(doc("a")//t), empty(doc("b")//c)}</n>"#,
    r#"sum(doc("a")//t ! (xs:decimal(.) * 0.01))"#,
    r#"distinct-values(doc("a")//o/@c)"#,
    r#"let $d := doc("a") for $o in $d//o group by $c := string($o/@c) return $c || "=" || sum($o/t)"#,
    r#"for $o in doc("a")//o let $row := [string($o/@c), count($o/t)] group by $c := $row?1 return $c || sum($row?2)"#,
    r#"for $o in doc("a")//o group by $c := $o/@c, $big := $o/t > 50 where count($o) > 1
       return [$c instance of xs:string, $c, $big, max($o/t), avg($o/t)]"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id and $c/@tier = "gold" return $o/@id || $c/@id"#,
    r#"for $c in doc("b")//c for $o in doc("a")//o[@c = $c/@id][t > 80] return <p>{$c, $o}</p>"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/t = $c/likes return $o/@id || $c/@id"#,
    r#"for $o in doc("a")//o where not($o/@c = doc("b")//c/@id) return string($o/@id)"#,
    r#"for $c in doc("b")//c where empty(doc("a")//o[@c = $c/@id and t > 90]) return $c"#,
    r#"for $c in doc("b")//c return $c/@id || count(for $o in doc("a")//o where $o/@c = $c/@id return $o/t)"#,
    r#"for $c in doc("b")//c where some $o in doc("a")//o satisfies $o/@c eq $c/@id and $o/t > 97 return $c"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id group by $t := $c/@tier return $t || count($o)"#,
    r#"count(for $x in doc("a")//o[t < 9], $y in doc("a")//o where $x/t = $y/t return 1)"#,
    // Predicates that read another source.
    r#"doc("a")//o[not(@c = doc("b")//c/@id)][t > 20]/string(@id)"#,
    r#"for $c in doc("b")//c[@id = doc("a")//o[t > 80]/@c] group by $t := $c/@tier return $t || sum($c/likes)"#,
    // Three sources or more, in any order.
    r#"for $o in doc("a")//o[t > 60], $c in doc("b")//c, $d in doc("c")//d
       where $o/@c = $c/@id and $c/@tier = $d/@tier return <x>{$o/@id, $c/likes, $d}</x>"#,
    r#"for $o in doc("a")//o[t > 70], $d in doc("c")//d, $c in doc("b")//c, $p in doc("a")//o[t < 20]
       let $tier := $c/@tier where $o/@c = $c/@id and $tier = $d/@tier and $p/@c = $o/@c return $o/@id || $p/@id || $d/@off"#,
    r#"for $c in doc("b")//c where exists(doc("c")//d[@tier = $c/@tier]) and empty(doc("a")//o[@c = $c/@id][t > 90])
       return <x n="{count(doc("a")//o[@c = $c/@id])}" m="{count(doc("c")//d[@tier = $c/@tier])}"/>"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c[@id = $o/@c], $d in doc("c")//d[@tier = $c/@tier]
       group by $off := $d/@off return $off || "=" || sum($o/number(t[1]))"#,
    r#"for $c in doc("b")//c, $l at $n in $c/likes, $o in doc("a")//o where $l = $o/t return [$n, $l/text(), $o/@id]"#,
    // Queries over queries.
    r#"let $all := for $o in doc("a")//o group by $c := string($o/@c) return <g c="{$c}" n="{count($o)}"/>
       for $g in $all, $c in doc("b")//c where $g/@c = $c/@id and $g/@n > 3 return $c/@tier || $g/@n"#,
    r#"max(for $o in doc("a")//o group by $c := $o/@c return count($o)), distinct-values(doc("a")//t)[. > 90] ! (. + 1)"#,
    r#"for $m in (for $o in doc("a")//o[t > 80], $c in doc("b")//c where $o/@c = $c/@id
         return map { QName("urn:q", "q:k"): [$o/@id, (), document { $c, comment { "c" } }], 1.5: $o/t/text() })
       return serialize($m(QName("urn:q", "k")), map { "method": "adaptive" }) || $m(1.5)[1]"#,
];

/// Maintained until the data makes that inexact.
const GUARDED: &[&str] = &[
    r#"sum(doc("a")//t ! (. * 0.1))"#,
    r#"for $o in doc("a")//o return <x>{doc("b")//c[@id = $o/@c]/likes}</x>"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id group by $t := $c/@tier return $t || sum($o/t)"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id group by $t := $o/@c return count($c/likes)"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/t[1] + 0 = $c/likes return 1"#,
    r#"for $d in doc("c")//d, $c in doc("b")//c, $o in doc("a")//o where $o/@c = $c/@id and $c/@tier = $d/@tier
       group by $off := $d/@off return $off || "=" || sum($o/t)"#,
    r#"for $o in doc("a")//o, $d in doc("c")//d let $c := doc("b")//c[@id = $o/@c] where $o/t = $d/@off return ($c, $d)"#,
];

const REFUSED: &[&str] = &[
    r#"(doc("a")//o)[1]"#,
    r#"doc("a")//o/.."#,
    r#"doc("a")//o[@c = "c1"]//t"#,
    r#"doc("a")//o/position()"#,
    r#"doc("a")//o | doc("a")//s/o"#,
    r#"doc("a")//o[t = max(doc("a")//t)]"#,
    r#"string-join(doc("a")//t)"#,
    r#"for $o at $n in doc("a")//o return $n"#,
    r#"for $o in doc("a")//o group by $c := $o/@c return string-join($o/t)"#,
    r#"for $o in doc("a")//o, $t in $o/t group by $c := $o/@c return sum($o/t)"#,
    r#"for $x in doc("a")//o, $y in doc("a")//o where $x/t = $y/t and $x << $y return 1"#,
    r#"doc("a")//o[@at < current-dateTime()]"#,
    r#"for $x in doc("a")//o, $c in doc("b")//c, $y in doc("a")//o where $x/@c = $c/@id and $y/@c = $c/@id and $x is $y return 1"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c, $d in doc("c")//d where $o/@c = $c/@id return 1"#,
];

fn order(rng: &mut Rng, padding: usize) -> String {
    let (id, customer, total) = (rng.u32(..), rng.u8(..8), rng.u8(..100));
    let pad: String = (0..padding).map(|_| rng.alphabetic()).collect();
    let more = ["", "", "", "<t>7</t>", r#"<o id="n" c="c1"><t>60</t></o>"#][rng.usize(..5)];
    format!(r#"<o id="o{id}" c="c{customer}" pad="{pad}"><t>{total}</t>{more}</o>"#)
}

fn documents(rng: &mut Rng, padding: usize) -> Peer {
    let mut section = || format!("<s>{}</s>", (0..12).map(|_| order(rng, padding)).collect::<String>());
    let a = format!("<r>{}</r>", [section(), section(), section()].concat());
    let customer = |n| format!(r#"<c id="c{n}" tier="gold"><likes>{n}</likes><likes>7</likes></c>"#);
    let b = format!("<cs>{}</cs>", (0..6).map(customer).collect::<String>());
    let mut peer = Peer::default();
    peer.put("a", &a);
    peer.put("b", &b);
    peer.put("c", r#"<ds><d tier="gold" off="60"/><d tier="plain" off="7"/></ds>"#);
    peer
}

fn edit(rng: &mut Rng, padding: usize) -> String {
    let mut any = |path: &str| {
        format!("let $all := {path} for $x in $all[{} mod max((1, count($all))) + 1] return", rng.u16(..))
    };
    let (o, c, s) = (any(r#"doc("a")//o"#), any(r#"doc("b")//c"#), any(r#"doc("a")/*/*"#));
    match rng.u8(..15) {
        0 => format!("{o} delete node $x"),
        1 => format!("{o} replace value of node $x/t[1] with {}", rng.u8(..100)),
        2 => format!("{o} insert node {} before $x", order(rng, padding)),
        3 => format!("{o} insert node {} into $x", order(rng, padding)),
        4 => format!(r#"{o} replace value of node $x/@c with "c{}""#, rng.u8(..8)),
        5 => format!("{o} replace node $x with <s>{{$x}}</s>"),
        6 => format!(r#"{s} rename node $x as "{}""#, ["s", "u"][rng.usize(..2)]),
        7 => format!("{s} insert node {} into $x", order(rng, padding)),
        8 => {
            format!(r#"{s} insert node attribute {{QName("urn:n{0}", "p{0}:a")}} {{1}} into $x"#, rng.u32(..))
        }
        9 => format!(r#"{c} replace value of node $x/@tier with "{}""#, ["gold", "plain"][rng.usize(..2)]),
        10 => format!("{c} delete node $x"),
        11 => format!(
            r#"insert node <c id="c{}" tier="gold"><likes>60</likes></c> into doc("b")/*"#,
            rng.u8(..8)
        ),
        12 => format!(r#"insert node <d tier="gold" off="{}"/> into doc("c")/*"#, rng.u8(..3)),
        13 => r#"delete node doc("c")//d[1]"#.into(),
        _ => format!(
            r#"for $t in doc("a")//t[. mod 17 = {}] return replace value of node $t with 99"#,
            rng.u8(..17)
        ),
    }
}

/// Padding spreads the records over many pages.
fn padding(seed: u64) -> usize {
    [0, 3000][seed as usize % 2]
}

#[test]
fn a_maintained_answer_equals_a_fresh_one() {
    for seed in seeds(4) {
        let rng = &mut Rng::with_seed(seed);
        let mut peer = documents(rng, padding(seed));
        let mut watches = Watches::open(&mut peer, &[STEADY, GUARDED].concat());
        for step in 0..15 {
            let dropped = watches.check(&format!("seed {seed}, step {step}"));
            assert!(dropped.iter().all(|(text, _)| GUARDED.contains(text)), "seed {seed}: {dropped:?}");
            (0..rng.u8(1..4)).for_each(|_| peer.update(&edit(rng, padding(seed))));
            watches.follow(&peer);
        }
    }
}

#[test]
fn what_depends_on_order_or_identity_is_refused() {
    let mut peer = documents(&mut Rng::with_seed(0), 0);
    for text in REFUSED {
        assert!(maintained(&mut peer, text).is_err(), "{text}");
    }
}

#[test]
fn a_change_reaches_only_the_feeds_that_it_concerns() {
    let (mut peer, mut standing) = (documents(&mut Rng::with_seed(1), 6000), Standing::new(false));
    for number in 0..200 {
        let text = [format!(r#"doc("a")//o[@c = "k{number}"]"#), format!(r#"doc("a")/r/other{number}"#)];
        standing
            .insert(number, &maintained(&mut peer, &text[number % 2]).unwrap().feeds[0].feed, &base())
            .unwrap();
    }
    (100..200).chain([1]).for_each(|number| standing.remove(number));
    let before = peer.documents["a"].clone();
    assert!(before.pages().len() > 4);
    peer.update(r#"insert node <o c="k42"/> into doc("a")/r/s[2]"#);
    let woken = standing.changes(&Versions::new(Some(before), Some(peer.documents["a"].clone())));
    assert_eq!(
        Vec::from_iter(woken.into_iter().map(|(key, rows)| (key, rows.unwrap().iter().count()))),
        [(42, 1)]
    );
}

#[test]
fn patches_keep_a_list_in_order() {
    let texts = [
        "doc('a')//o[t > 30]",
        "doc('a')/r/s/o/t",
        "for $o in doc('a')/r/*/o where $o/@c = 'c1' return ($o/t, $o)",
    ];
    let xml = |item: Item| item.as_node().unwrap().to_xml();
    for (seed, text) in seeds(6).zip(texts.iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let mut peer = documents(rng, padding(seed));
        peer.put("v", &format!(r#"<v><call xmlns="urn:axml:1" mode="push" query="{text}"/></v>"#));
        let (view, test) = (peer.documents["v"].clone(), Test::element(ns::AXML, "call"));
        let call = view.descendants(view.root(), &test).next().unwrap();
        let (mut list, mut held) =
            (List::new(&listing((&view, call), "p", &base(), &mut peer).unwrap().2).unwrap(), Vec::new());
        for step in 0..25 {
            let version = peer.documents["a"].clone();
            for patch in list.advance(&base(), version.clone()).unwrap().iter().rev() {
                held.splice(
                    patch.at..patch.at + patch.removed,
                    patch.inserted().unwrap().into_iter().map(xml),
                );
            }
            let fresh = Query::compile(&module(text)).unwrap().evaluate(peer.inputs(true)).unwrap();
            assert!(fresh.into_iter().map(xml).eq(held.iter().cloned()), "seed {seed}, step {step}: {text}");
            assert!(list.advance(&base(), version).unwrap().is_empty());
            (0..rng.u8(1..4)).for_each(|_| peer.update(&edit(rng, padding(seed))));
        }
    }
}
