//! Collections of many small documents, whose order and indexes outlive a query.

use axml_documents::{Change, Expect, Space};

use super::{Cluster, xml};
use crate::{Control, Request};

const QUERIES: [&str; 9] = [
    "collection('c/*@p1')/d[@k = ('1', '2')]/document-uri(..)",
    "collection('c/*@p1')//e[. = '3']/../@k/string()",
    "let $all := collection('c/*@p1') return ($all/d[e = '4']/@k/string(), count($all//e), count($all/d/e))",
    "for $d in collection('c/*@p1') where $d/d/@k = '5' return document-uri($d)",
    "for $k in ('6', '7', 'none') return count(collection('c/*@p1')/d[@k = $k])",
    "count(collection('c/*@p1')/d[@k = 8])",
    "count(collection('c/*@p1')//e)",
    "collection('c/*@p1')[d/@k = '9'][last()] ! (. is doc(document-uri(.)))",
    "count(tail(collection('c/*@p1'))/d[@k = '0'])",
];

fn text(random: &mut fastrand::Rng) -> String {
    let children: String = (0..random.usize(..4)).map(|_| format!("<e>{}</e>", random.u8(..10))).collect();
    format!("<d k='{}'>{children}</d>", random.u8(..10))
}

fn filled(peers: usize, random: &mut fastrand::Rng) -> Cluster {
    let cluster = Cluster::new(peers);
    let changes = (0..100).map(|number| Change::put(&format!("c/{number}"), xml(&text(random))));
    cluster.at(1).documents().commit(changes.collect()).unwrap();
    cluster
}

fn check(cluster: &Cluster, asker: usize) {
    for query in QUERIES {
        let plain = cluster.ask(1, &Request { optimize: false, ..Request::new(query) }).unwrap().0;
        assert_eq!(cluster.ask(asker, &Request::new(query)).unwrap().0, plain, "{query}");
    }
}

#[test]
fn an_indexed_collection_answers_as_a_scan_does_through_any_changes() {
    let mut random = fastrand::Rng::with_seed(1);
    let cluster = filled(1, &mut random);
    cluster.put(
        1,
        "c/large",
        &format!("<d k='1'>{}<e>3</e></d>", format!("<f>{}</f>", "x".repeat(40_000)).repeat(20)),
    );
    for round in 0..30 {
        check(&cluster, 1);
        for _ in 0..random.usize(..4) {
            let name = format!("{}/{}", ["c", "c", "other"][random.usize(..3)], random.u8(..120));
            match random.u8(..3) {
                0 => _ = cluster.at(1).documents().remove(Space::Document, &name, Expect::Any),
                _ => cluster.put(1, &name, &text(&mut random)),
            }
        }
        let call = r#"<d xmlns:axml="urn:axml:1" k="2"><axml:call query="element e { 3 }"/></d>"#;
        let update =
            Request::new("for $d in collection('c/*')/d[@k = '4'] return replace value of node $d/@k with 5");
        match round % 10 {
            3 => cluster.put(1, "c/call", call),
            4 => cluster.put(1, "c/call", "<d/>"),
            7 => _ = cluster.at(1).update(&update, None, Control::default()).unwrap(),
            _ => {}
        }
    }
}

#[test]
fn replicas_of_a_collection_answer_when_current_and_say_when_stale() {
    let mut random = fastrand::Rng::with_seed(2);
    let cluster = filled(2, &mut random);
    cluster.runtime.block_on(cluster.at(2).documents().replicate("c/*@p1", None)).unwrap();
    for number in 98..102 {
        check(&cluster, 2);
        cluster.put(1, &format!("c/{number}"), &text(&mut random));
    }
    cluster.runtime.block_on(cluster.at(2).documents().replicate("c/*@p1", None)).unwrap();
    let expected = cluster.ask(1, &Request::new(QUERIES[0])).unwrap().0;
    cluster.stop(1);
    let (answer, stats) = cluster.ask(2, &Request::new(QUERIES[0])).unwrap();
    assert_eq!((answer, Vec::from_iter(stats.stale)), (expected, vec!["c/*@p1".to_owned()]));
    assert!(cluster.ask(2, &Request { fresh: true, ..Request::new(QUERIES[0]) }).is_err());
}

#[test]
fn a_restricted_document_stays_out_of_a_collection_that_its_owner_has_read() {
    let cluster = filled(2, &mut fastrand::Rng::with_seed(3));
    let counts = || [1, 2].map(|asker| cluster.answer(asker, "count(collection('c/*@p1')//d)"));
    assert_eq!(counts(), ["100", "100"]);
    let restrict = |rights: &mut axml_documents::Rights| {
        rights.rules.insert((axml_documents::Right::Read, "c/7".into()), Vec::new());
        Ok(())
    };
    cluster.at(1).documents().change_rights(restrict).unwrap();
    assert_eq!(counts(), ["100", "99"]);
}
