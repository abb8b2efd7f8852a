//! Collections that are spread by key.

use std::collections::BTreeSet;

use axml_xdm::Result;
use fastrand::Rng;

use super::Cluster;
use crate::{Control, Request};

const JOINS: [&str; 6] = [
    "for $c in C, $o in O where $o/@c = $c/@id and $o/@n > 3 return $c/@id || ':' || $o/@n",
    "count(for $o in O, $c in C[@id = $o/@c] return 1)",
    "for $c in C return <c id='{$c/@id}'>{ sum(O[@c = $c/@id]/@n) }</c>",
    "for $c in C let $own := for $o in O where $c/@id eq $o/@c return $o return count($own)",
    "C[not(@id = O/@c)]/string(@id)",
    "sum(for $c in C, $o in O[@c = $c/@id], $p in O[@c = $c/@id] return $o/@n * $p/@n)",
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
