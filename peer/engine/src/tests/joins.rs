//! The strategies for large joins.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Cluster, EAGER};
use crate::{Request, Tuning};

const JOINS: &[&str] = &[
    "count(for $x in X, $y in Y where $x/@k = $y/@k return $y/v)",
    "count(for $x in X, $y in Y where $x/@k = $y/v and $y/@n > $x/@n return 1)",
    "count(for $x in X, $y in Y where $x/v = $y/v return 1)",
    "count(for $x at $i in X, $y in Y where $x/@k = $y/@k and $i < 9 return 1)",
    "count(for $x in X, $y in X where $x/@k = $y/v and $x << $y return 1)",
    "count(for $x in X where empty(Y[v = $x/@k]) return $x)",
    "count(X[not(@k = Y/@k)])",
    "count(X[@k = Y/v][position() < 4])",
    "sum(for $x in X, $y in Y where $x/@k = $y/@k and $x/@n > 2 return $y/@n * count($x/preceding-sibling::*))",
    "sum(for $x in X, $y in Y where $x/@k = $y/@k return $y/@n div 7)",
    "avg(for $x in X return count(Y[@k = $x/@k]))",
    "for $x in X, $y in Y where $x/@k = $y/v and $x/@n > 7 return $x/@n || $y/@n",
    "max(for $x in X, $y in Y where $x/@k = $y/@k return $x/@n * $y/@n)",
    "min(for $x in X, $y in Y where $x/@k = $y/@k return 0 * ($x/@n - $y/@n))",
    "exists(for $x in X, $y in Y where string($x/@k) = string($y/@k) and $x/@n = $y/@n return 1)",
    "count(for $x in X, $y in Y where number($x/@n) = xs:integer($y/@n) return 1)",
    "count(for $x in X, $y in Y where $x/@n = xs:integer($y/@n) return 1)",
    "count(for $x in X, $y in Y, $z in doc('y@p3')//e[@n = 1] where $x/@k = $y/@k and $z/@k = $y/v return 1)",
    "for $x in X return <x>{count(Y[@k = $x/@k]), Y[@k = $x/@k]/v}</x>",
    "for $x in X let $all := Y[v = $x/@k] where $all return ($all, $x/@n/string())",
    "for $x in X, $y in Y where $x/@k = $y/@k group by $n := $y/@n return ($n, count($x), sum($y/@n), max($x/@n))",
    "for $x in X, $y in Y where $x/@k = $y/v group by $n := $x/@n return ($n, count($y/v), count($x/v))",
    "for $x in X, $y in Y where $x/@k = $y/@k group by $n := $x/@n return ($n, count($x/..), $y[1]/v)",
    "for $x in X, $y in Y let $n := $y/@n div 3 where $x/@k = $y/@k group by $k := $x/@n return sum($n)",
];

/// Records with no key or one in `@k`, and with up to two in `v`.
fn records(rng: &mut Rng) -> String {
    let record = |_| {
        let key = if rng.u8(..9) == 0 { String::new() } else { format!("k='k{}'", rng.u8(..40)) };
        let values: String = (0..rng.u8(..3)).map(|_| format!("<v>k{}</v>", rng.u8(..40))).collect();
        format!("<e {key} n='{}'>{values}</e>", rng.u8(..10))
    };
    format!("<r>{}</r>", (0..30).map(record).collect::<String>())
}

fn over_collections(join: &str) -> String {
    join.replace('X', "collection('x@*')//e").replace('Y', "collection('y@*')//e")
}

fn agrees(cluster: &Cluster, asker: usize, query: &str) {
    let answer = |optimize| cluster.ask(asker, &Request { optimize, ..Request::new(query) }).unwrap().0;
    assert_eq!(answer(true), answer(false), "at p{asker}: {query}");
}

/// Compares joins of collections with their unoptimised answers, and gives the rules that fired.
pub fn compare(seed: u64) -> BTreeSet<&'static str> {
    let (cluster, rng) = (Cluster::new(4), &mut Rng::with_seed(seed));
    for (owner, name) in [(1, "x"), (2, "x"), (2, "y"), (3, "y")] {
        cluster.put(owner, name, &records(rng));
    }
    let mut fired = BTreeSet::new();
    for query in JOINS.iter().map(|join| over_collections(join)) {
        [2, 4].into_iter().for_each(|asker| agrees(&cluster, asker, &query));
        fired.extend(cluster.rules(4, &query));
    }
    fired
}

#[test]
fn aggregates_groups_and_ordered_results_of_a_large_join_are_shuffled() {
    let cluster = Cluster::new(4);
    let records = |count: usize, from: usize| {
        let record = |n| format!("<e k='k{}' n='{}'><v>{n}</v></e>", (n * 7 + from) % 40, n % 9);
        format!("<r>{}</r>", (0..count).map(record).collect::<String>())
    };
    for owner in 1..=3 {
        cluster.put(owner, "x", &records(40, owner));
        cluster.put(owner, "y", &records(80, 2 * owner));
    }
    for join in [
        "max(for $x in X, $y in Y where $x/@k = $y/@k return $x/v + $y/v)",
        "for $x in X return <x>{$x/v, (Y[@k = $x/@k])[last()]/v}</x>",
        "for $x in X, $y in Y where $x/@k = $y/@k group by $n := $y/@n return ($n, count($x), sum($y/v), min($x/v))",
    ] {
        let query = over_collections(join);
        agrees(&cluster, 4, &query);
        assert!(cluster.rules(4, &query).contains(&"shuffle-join"), "{join}: {:?}", cluster.rules(4, &query));
    }
}

#[test]
fn a_shuffled_join_gives_way_when_an_item_gains_a_second_key() {
    let (cluster, query) =
        (Cluster::new(4), over_collections("count(for $x in X, $y in Y where $x/v = $y/v return 1)"));
    let records: String = (0..200).map(|n| format!("<e><v>k{n}</v></e>")).collect();
    for (owner, name) in [(1, "x"), (2, "x"), (2, "y"), (3, "y")] {
        cluster.put(owner, name, &format!("<r>{records}</r>"));
    }
    assert_eq!(cluster.answer(4, &query), "800");
    assert!(cluster.rules(4, &query).contains(&"shuffle-join"));
    cluster.put(1, "x", "<r><e><v>k1</v><v>k2</v><v>k3</v><v>k4</v></e></r>");
    assert_eq!(cluster.answer(4, &query), "408");
}

#[test]
fn a_bloom_filter_ships_a_fraction_of_its_keys() {
    let query = "for $x in doc('x@p1')//e, $y in doc('y@p2')//e where $x/@k = $y/@k return 1";
    let records = |count| {
        let mut rng = Rng::with_seed(1);
        format!("<r>{}</r>", (0..count).map(|_| format!("<e k='{:x}'/>", rng.u128(..))).collect::<String>())
    };
    let [keys, filter] = [f64::MAX, 100.0].map(|bloom_keys| {
        let cluster = Cluster::tuned(2, Tuning { bloom_keys, ..EAGER });
        cluster.put(1, "x", &records(1000));
        cluster.put(2, "y", &records(4000));
        let explained = cluster.at(1).explain(&Request::new(query), true, Default::default()).unwrap();
        let of = |node: &str| explained.measured.iter().find(|run| run.node == node).unwrap();
        assert_eq!(of("q0").items, 1000);
        of("q1").bytes
    });
    assert!(filter * 8 < keys, "{filter} bytes against {keys}");
}

#[test]
fn a_large_result_that_was_held_back_on_disk_arrives_whole() {
    let cluster = Cluster::new(3);
    cluster.put(1, "x", &format!("<r>{}</r>", (0..300).map(|n| format!("<e k='{n}'/>")).collect::<String>()));
    cluster.put(2, "y", "<r><e k='7' n='1'/><e k='8' n='0'/></r>");
    let query = "for $x in doc('x@p1')//e where not($x/@k = doc('y@p2')//e[@n = 1]/@k)
        return <o>{$x/@k, 1 to 300}</o>";
    agrees(&cluster, 3, query);
    let nodes = cluster.at(3).explain(&Request::new(query), true, Default::default()).unwrap().plan.nodes;
    assert!(nodes.iter().any(|node| node.peer == "p1" && node.tentative && node.query.contains("300")));
}
