//! Collections that are spread by key.

use std::collections::BTreeSet;

use axml_xdm::{Result, Sequence};
use fastrand::Rng;

use super::{Cluster, eventually};
use crate::{Control, Format, Request};

const JOINS: [&str; 9] = [
    "for $c in C, $o in O where $o/@c = $c/@id and $o/@n > 3 return $c/@id || ':' || $o/@n",
    "count(for $o in O, $c in C[@id = $o/@c] return 1)",
    "for $c in C return <c id='{$c/@id}'>{ sum(O[@c = $c/@id]/@n) }</c>",
    "for $c in C let $own := for $o in O where $c/@id eq $o/@c return $o return count($own)",
    "C[not(@id = O/@c)]/string(@id)",
    "sum(for $c in C, $o in O[@c = $c/@id], $p in O[@c = $c/@id] return $o/@n * $p/@n)",
    "for $c in C, $o in O where $o/@c = $c/@id group by $n := string($o/@n) return $n || ':' || count($c) || ':' || sum($c/@id)",
    "for $c in C, $o in O[@c = $c/@id] order by number($o/@n) descending return $c/@id || ':' || $o/@n",
    "(for $c in C let $own := O[@c = $c/@id] order by count($own) descending return <c>{$c/@id, $own}</c>)[position() <= 3]",
];

/// Joins on another key, or that also read a side whole.
const OTHERS: [&str; 3] = [
    "for $c in C, $o in O where $o/@n = $c/@id return string($o/@c)",
    "for $c in C return count(O[@c = $c/@id]) + count(O)",
    "for $c in C, $o at $i in O where $o/@c = $c/@id return $i",
];

fn spread(cluster: &Cluster, records: &str, key: &str, name: &str, peers: &[&str]) -> Result<Vec<String>> {
    let peers: Vec<_> = peers.iter().map(ToString::to_string).collect();
    let entries = cluster.at(1).partition(&Request::new(records), key, name, &peers, Control::default())?;
    Ok(entries.iter().map(|entry| entry.name.to_string()).collect())
}

fn shop(seed: u64) -> Cluster {
    let (cluster, mut rng) = (Cluster::new(3), Rng::with_seed(seed));
    let customers: String = (0..25).map(|id| format!("<c id='{id}'/>")).collect();
    let orders: String = (0..40).map(|_| format!("<o c='{}' n='{}'/>", rng.u8(..30), rng.u8(..10))).collect();
    cluster.put(1, "shop", &format!("<shop>{customers}{orders}</shop>"));
    spread(&cluster, "doc('shop')//c", "@id", "customers", &[]).unwrap();
    spread(&cluster, "doc('shop')//o", "@c", "orders", &[]).unwrap();
    cluster
}

/// Checks a query against its evaluation over whole documents, and gives the rules that answered it.
fn agree(cluster: &Cluster, asker: usize, query: &str) -> Vec<&'static str> {
    let query =
        query.replace('C', "collection('customers/*@*')//c").replace('O', "collection('orders/*@*')//o");
    let answer = |optimize| cluster.ask(asker, &Request { optimize, ..Request::new(&query) }).unwrap().0;
    assert_eq!(answer(true), answer(false), "{query}");
    assert_ne!(answer(true), "", "{query}");
    cluster.rules(asker, &query)
}

/// Compares joins in one random world, and gives the rules that fired.
pub fn compare(seed: u64) -> BTreeSet<&'static str> {
    let (cluster, mut fired) = (shop(seed), BTreeSet::new());
    for (index, query) in JOINS.into_iter().chain(OTHERS).enumerate() {
        let rules = agree(&cluster, 1 + index % 3, query);
        assert_eq!(rules.contains(&"local-join"), index < JOINS.len(), "{query}: {rules:?}");
        fired.extend(rules);
    }
    fired
}

#[test]
fn a_record_on_the_wrong_peer_is_still_joined() {
    let cluster = shop(1);
    for stray in 1..=3 {
        assert!(stray > 1 || (1..=3).all(|asker| agree(&cluster, asker, JOINS[0]).contains(&"local-join")));
        let orders: String = (0..25).map(|id| format!("<o c='{id}' n='9'/>")).collect();
        cluster.put(stray, "orders/late", &format!("<part>{orders}</part>"));
        (1..=3).for_each(|asker| assert!(!agree(&cluster, asker, JOINS[0]).contains(&"local-join")));
    }
}

#[test]
fn records_and_folders_are_spread_with_nothing_lost() {
    let cluster = shop(2);
    assert_eq!(
        cluster.answer(2, "count(collection('orders/*@*')/part/o), count(doc('shop@p1')//o)"),
        "40 40"
    );
    (1..=6).for_each(|n| cluster.put(2, &format!("in/{n}"), &format!("<f k='{n}'/>")));
    assert_eq!(
        spread(&cluster, "collection('in/*@p2')", "@k", "out", &["p3", "p2"]).unwrap(),
        ["out/part-1@p2", "out/part-2@p3"]
    );
    assert_eq!(cluster.answer(1, "collection('out/*@*') ! count(part/f)"), "3 3");
    for (records, key, name, peer, cause) in [
        ("doc('shop')//o", "@c", "orders", "p1", "already holds orders/part-1@p1"),
        ("doc('shop')//o", "@*", "new", "p1", "record 1: the key"),
        ("doc('shop')//@c", ".", "new", "p1", "a record is an element"),
        ("doc('shop')//o", "@c", "new", "p9", "no member is named p9"),
    ] {
        let error = spread(&cluster, records, key, name, &[peer]).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    assert_eq!(cluster.answer(1, "count(collection('new/*@*'))"), "0");
}

#[test]
fn whole_documents_are_spread_under_their_own_names() {
    let cluster = Cluster::new(3);
    (1..=6).for_each(|n| {
        cluster.put(2, &format!("in/2027/{}/{n}.xml", n % 2), &format!("<!--{n}--><f k='{}'/>", n % 3))
    });
    let spread = |query: &str, name| {
        cluster.at(1).partition_documents(&Request::new(query), "@k", name, &[], Control::default())
    };
    assert_eq!(spread("collection('in/*@p2')", "out").unwrap().len(), 6);
    assert_eq!(
        cluster.answer(3, "collection('out/*@*') ! (document-uri() || '=' || comment())"),
        "out/0/2.xml@p1=2 out/1/5.xml@p1=5 out/0/6.xml@p2=6 out/1/3.xml@p2=3 out/0/4.xml@p3=4 out/1/1.xml@p3=1"
    );
    assert!(spread("collection('in/*@p2')/f", "new").unwrap_err().message().contains("no stored document"));
    assert!(spread("(1, 2) ! collection('in/*@p2')", "new").unwrap_err().message().contains("both be named"));
}

#[test]
fn a_look_up_by_key_asks_one_peer_and_still_finds_a_record_that_was_put_elsewhere() {
    let cluster = shop(3);
    let look_up = |id: &str| Request {
        vars: [("id".to_owned(), id.into())].into_iter().collect(),
        ..Request::new("count(collection('customers/*@*')//c[@id = $id])")
    };
    let ask = |id| {
        cluster.ask(1, &look_up(id)).map(|(answer, stats)| (answer, Vec::from_iter(stats.peers))).unwrap()
    };
    eventually(|| ask("7") == ("1".into(), vec!["p3".into()]));
    assert_eq!(ask("none"), ("0".into(), vec![]));

    let plan = cluster.at(1).explain(&look_up("7"), false, Control::default()).unwrap().render(Format::Xml);
    let run = |id| {
        let request = Request { query: plan.clone(), ..look_up(id) };
        cluster
            .at(1)
            .run(&request, &mut Sequence::empty(), Control::default())
            .map(drop)
            .map_err(|error| error.message().to_owned())
    };
    assert_eq!(run("7"), Ok(()));
    assert!(run("8").unwrap_err().contains("another value"));
    cluster.put(2, "customers/late", "<c id='7'/>");
    assert_eq!(ask("7").0, "2");
    assert!(run("7").unwrap_err().contains("customers/*@p2 that are no longer current"));
}

#[test]
fn a_peer_is_skipped_by_its_range_or_for_having_no_share_until_that_changes() {
    let cluster = Cluster::new(4);
    cluster.put(2, "log", "<r><e t='1'/><e t='20'/></r>");
    cluster.put(3, "log", "<r><e t='30'/><e t='100'/></r>");
    let query = "for $e in collection('log@*')//e where $e/@t > 25 return string($e/@t)";
    let peers = || {
        let explained = cluster.at(1).explain(&Request::new(query), true, Control::default()).unwrap();
        Vec::from_iter(explained.plan.nodes.into_iter().map(|node| node.peer))
    };
    assert_eq!(peers(), ["p3", "p1"]);
    cluster.put(2, "log", "<r><e t='26'/></r>");
    assert_eq!(cluster.answer(1, query), "26 30 100");
    cluster.put(4, "log", "<r><e t='27'/></r>");
    assert_eq!(cluster.answer(1, query), "26 30 100 27");
    cluster.put(2, "log", "<r/>");
    eventually(|| peers() == ["p3", "p4", "p1"]);
    cluster.stop(2);
    let fresh = Request { fresh: true, ..Request::new(query) };
    assert_eq!(cluster.ask(1, &fresh).unwrap_err().code_text(), "axml:away");
}
