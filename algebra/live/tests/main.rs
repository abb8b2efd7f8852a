//! After any sequence of edits, a maintained answer equals a fresh one.

use std::sync::Arc;

use axml_live::{Bag, Collector, Difference, Index, Maintained, Running, Shape, analyse, inputs};
use axml_tree::Document;
use axml_xdm::{Item, Moment, Result, Sequence};
use axml_xquery::{Control, Host, Inputs, Options, Query, check};
use fastrand::Rng;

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
];

/// Maintained until the data makes that inexact.
const GUARDED: &[&str] = &[
    r#"sum(doc("a")//t ! (. * 0.1))"#,
    r#"for $o in doc("a")//o return <x>{doc("b")//c[@id = $o/@c]/likes}</x>"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id group by $t := $c/@tier return $t || sum($o/t)"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/@c = $c/@id group by $t := $o/@c return count($c/likes)"#,
    r#"for $o in doc("a")//o, $c in doc("b")//c where $o/t[1] + 0 = $c/likes return 1"#,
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
];

#[derive(Clone)]
struct Pair([Document; 2]);

impl Host for Pair {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<axml_tree::Node> {
        Ok(self.0[usize::from(uri == "b")].clone().into_root())
    }

    fn collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Sequence> {
        Ok(self.0.iter().map(|doc| Item::from(doc.clone().into_root())).collect())
    }
}

impl Pair {
    fn inputs(&self) -> Inputs {
        Inputs { host: Arc::new(self.clone()), ..Inputs::default() }
    }
}

fn module(text: &str) -> axml_xquery::Module {
    check(text, &Options::default()).unwrap()
}

fn covers(feed: &axml_live::Feed, number: usize) -> bool {
    feed.origin.glob || feed.origin.uri == ["a", "b"][number]
}

fn order(rng: &mut Rng, padding: usize) -> String {
    let (id, customer, total) = (rng.u32(..), rng.u8(..8), rng.u8(..100));
    let pad: String = (0..padding).map(|_| rng.alphabetic()).collect();
    let more = ["", "", "", "<t>7</t>", r#"<o id="n" c="c1"><t>60</t></o>"#][rng.usize(..5)];
    format!(r#"<o id="o{id}" c="c{customer}" pad="{pad}"><t>{total}</t>{more}</o>"#)
}

fn documents(rng: &mut Rng, padding: usize) -> Pair {
    let mut section = || format!("<s>{}</s>", (0..12).map(|_| order(rng, padding)).collect::<String>());
    let a = format!("<r>{}</r>", [section(), section(), section()].concat());
    let customer = |n| format!(r#"<c id="c{n}" tier="gold"><likes>{n}</likes><likes>7</likes></c>"#);
    let b = format!("<cs>{}</cs>", (0..6).map(customer).collect::<String>());
    Pair([a, b].map(|text| axml_formats::parse_xml(&text, false, &Default::default()).unwrap()))
}

fn edit(rng: &mut Rng, padding: usize) -> String {
    let mut any = |path: &str| {
        format!("let $all := {path} for $x in $all[{} mod max((1, count($all))) + 1] return", rng.u16(..))
    };
    let (o, c, s) = (any(r#"doc("a")//o"#), any(r#"doc("b")//c"#), any(r#"doc("a")/*/*"#));
    match rng.u8(..13) {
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
        _ => format!(
            r#"for $t in doc("a")//t[. mod 17 = {}] return replace value of node $t with 99"#,
            rng.u8(..17)
        ),
    }
}

struct Watch {
    text: &'static str,
    fresh: Query,
    maintained: Maintained,
    running: Vec<Running>,
    answer: Result<Bag>,
}

fn follow(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    // Padding spreads the records over many pages.
    let padding = [0, 3000][seed as usize % 2];
    let (mut pair, base) =
        (documents(&mut rng, padding), inputs(Vec::new(), Moment::from_unix(0, 0, 0), Control::default()));
    let (mut indexes, mut watches) = ([Index::default(), Index::default()], Vec::new());
    for (number, text) in STEADY.iter().chain(GUARDED).enumerate() {
        let mut maintained = analyse(&module(text), &[]).unwrap_or_else(|error| panic!("{text}: {error}"));
        let mut rows = Vec::new();
        for (at, feed) in maintained.feeds.iter().enumerate() {
            let covered: Vec<_> = (0..2).filter(|&doc| covers(feed, doc)).collect();
            covered.iter().for_each(|&doc| indexes[doc].insert((number, at), feed.records.clone()));
            rows.push(feed.start(&base, covered.iter().map(|&doc| pair.0[doc].clone())).unwrap());
        }
        let running = maintained.feeds.iter().map(|feed| feed.compile().unwrap()).collect();
        let (answer, fresh) = (maintained.flow.apply(&base, rows), Query::compile(&module(text)).unwrap());
        watches.push(Watch { text, fresh, maintained, running, answer });
    }
    for step in 0..15 {
        for watch in &watches {
            let Ok(answer) = &watch.answer else {
                assert!(GUARDED.contains(&watch.text), "seed {seed}: {}: {:?}", watch.text, watch.answer);
                continue;
            };
            let mut fresh = Bag::default();
            watch
                .fresh
                .run(pair.inputs(), &mut Collector { bag: &mut fresh, shape: Shape::Items, count: 1 })
                .unwrap();
            fresh.subtract(answer);
            assert!(fresh.is_empty(), "seed {seed}, step {step}: {}: {fresh:?}", watch.text);
        }
        let before = pair.clone();
        for _ in 0..rng.u8(1..4) {
            for updated in
                Query::compile(&module(&edit(&mut rng, padding))).unwrap().update(pair.inputs()).unwrap()
            {
                pair.0[usize::from(updated.before != pair.0[0])] = updated.after;
            }
        }
        let mut changes: Vec<_> =
            watches.iter().map(|watch| vec![Bag::default(); watch.running.len()]).collect();
        for ((old, new), index) in before.0.iter().zip(&pair.0).zip(&indexes) {
            let difference = Difference::between(Some(old), Some(new));
            for (doc, runs, count) in [(old, &difference.removed, -1), (new, &difference.inserted, 1)] {
                for ((watch, feed), ids) in index.changed(doc, runs) {
                    let records = ids.into_iter().map(|id| Item::from(doc.node(id))).collect();
                    watches[watch].running[feed]
                        .add(&base, records, count, &mut changes[watch][feed])
                        .unwrap();
                }
            }
        }
        for (watch, rows) in watches.iter_mut().zip(changes) {
            if let Ok(answer) = &mut watch.answer {
                match watch.maintained.flow.apply(&base, rows) {
                    Ok(change) => answer.absorb(change),
                    Err(error) => watch.answer = Err(error),
                }
            }
        }
    }
}

#[test]
fn a_maintained_answer_equals_a_fresh_one() {
    (0..4).for_each(follow);
}

#[test]
fn what_depends_on_order_or_identity_is_refused() {
    for text in REFUSED {
        assert!(analyse(&module(text), &[]).is_err(), "{text}");
    }
}

#[test]
fn a_change_reaches_only_the_feeds_and_records_that_it_concerns() {
    let pair = documents(&mut Rng::with_seed(1), 6000);
    assert!(pair.0[0].pages().len() > 4);
    let mut index = Index::default();
    for number in 0..200 {
        let text = [format!(r#"doc("a")//o[@c = "k{number}"]"#), format!(r#"doc("a")/r/other{number}"#)];
        index.insert(number, analyse(&module(&text[number % 2]), &[]).unwrap().feeds.remove(0).records);
    }
    (100..200).chain([1]).for_each(|number| index.remove(number));
    let update = module(r#"insert node <o c="k42"/> into doc("a")/r/s[2]"#);
    let after = Query::compile(&update).unwrap().update(pair.inputs()).unwrap().remove(0).after;
    let difference = Difference::between(Some(&pair.0[0]), Some(&after));
    let woken: Vec<_> =
        index.changed(&after, &difference.inserted).into_iter().map(|(key, ids)| (key, ids.len())).collect();
    assert_eq!(woken, [(42, 1)]);
    assert!(index.changed(&pair.0[0], &difference.removed).is_empty());
}
