//! Absent peers, replicas, cancellation and snapshots.

use axml_xdm::{Error, Item, Result};
use axml_xquery::Output;

use super::{Cluster, REMOTE, eventually};
use crate::{Control, Request};

/// Runs a closure on each item.
struct Each<F>(F);

impl<F: FnMut(Item) -> Result<()>> Output for Each<F> {
    fn item(&mut self, item: Item) -> Result<()> {
        self.0(item)
    }
}

#[test]
fn a_replica_answers_for_an_absent_owner_and_says_so() {
    let cluster = Cluster::new(3);
    cluster.put(1, "copied", "<r>1</r>");
    cluster.put(1, "alone", "<r>2</r>");
    cluster.put(2, "other", "<r>3</r>");
    cluster.replicate(2, "copied@p1");
    cluster.put(1, "copied", "<r>4</r>");
    let (answer, stats) = cluster.ask(2, &Request::new("string(doc('copied@p1'))")).unwrap();
    assert_eq!((answer.as_str(), stats.stale.len()), ("4", 0));
    assert_eq!(cluster.answer(3, "doc-available('alone')"), "true");
    eventually(|| cluster.rules(2, "doc('copied@p1')").contains(&"replica"));
    cluster.stop(1);

    for (asker, optimize) in [(2, true), (3, true), (3, false)] {
        let request = |query: &str| Request { optimize, ..Request::new(query) };
        let (answer, stats) = cluster.ask(asker, &request("string(doc('copied@p1'))")).unwrap();
        assert_eq!((answer.as_str(), Vec::from_iter(stats.stale)), ("4", vec!["copied@p1".into()]));
        let everything = request("collection('*@*')/string()");
        let refused = [
            Request { fresh: true, ..request("doc('copied@p1')") },
            request("try { doc('alone@p1') } catch * { 0 }"),
            request("doc-available('alone@p1')"),
            everything.clone(),
        ];
        for request in refused {
            let error = cluster.ask(asker, &request).unwrap_err();
            assert!(error.code_text() == "axml:away" && error.message().contains("peer p1"), "{error}");
        }
        let (answer, stats) = cluster.ask(asker, &Request { partial: true, ..everything }).unwrap();
        assert_eq!((answer.as_str(), Vec::from_iter(stats.missing)), ("4\n3", vec!["alone@p1".into()]));
    }
}

#[test]
fn cancelling_a_query_stops_it_on_every_peer() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r>2000000000</r>");
    cluster.put(3, "a", "<r>2000000000</r>");
    let endless = "collection('a@*') ! count((1 to xs:integer(.)) ! (1 to 1000)[. mod 7 = 9])";
    let control = Control::default();
    std::thread::scope(|threads| {
        let query = threads
            .spawn(|| cluster.at(1).query(&Request::new(endless), &mut Each(|_| Ok(())), control.clone()));
        eventually(|| (2..=3).all(|peer| cluster.shared_queries(peer) == 1));
        control.cancel();
        assert_eq!(query.join().unwrap().unwrap_err().code_text(), "axml:cancelled");
    });
    eventually(|| (1..=3).all(|peer| cluster.shared_queries(peer) == 0));
}

#[test]
fn an_endless_answer_streams_and_ends_with_its_reader() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r>2000000000</r>");
    let mut seen = 0;
    let mut output = Each(|_| {
        seen += 1;
        if seen < 50_000 { Ok(()) } else { Err(Error::axml("closed", "enough").fatal()) }
    });
    let endless = Request::new("for $n in 1 to xs:integer(doc('a@p2')) return <n>{$n}</n>");
    assert_eq!(
        cluster.at(1).query(&endless, &mut output, Control::default()).unwrap_err().message(),
        "enough"
    );
    eventually(|| cluster.shared_queries(2) == 0);
}

#[test]
fn an_answer_that_breaks_off_is_an_error_that_names_the_peer() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r>2000000000</r>");
    let mut output = Each(|_| {
        cluster.at(2).network().shutdown();
        Ok(())
    });
    let endless = Request::new("1 to xs:integer(doc('a@p2'))");
    let error = cluster.at(1).query(&endless, &mut output, Control::default()).unwrap_err();
    assert!(error.code_text() == "axml:away" && error.message().contains("p2"), "{error}");
}

#[test]
fn a_query_sees_one_commit_of_each_owner() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r>b</r>");
    cluster.put(2, "b", "<r>old</r>");
    let query = "for $name in string(doc('a@p2')) return ($name, string(doc($name || '@p2')))";
    assert_eq!(while_changing(&cluster, query, || cluster.put(2, "b", "<r>new</r>")), ["b", "old"]);
}

/// The answer of a query at `p1`, during which `p2` changes its documents after each item.
fn while_changing(cluster: &Cluster, query: &str, change: impl Fn()) -> Vec<String> {
    let mut items = Vec::new();
    let mut output = Each(|item: Item| {
        change();
        items.push(item.string_value()?.into_owned());
        Ok(())
    });
    cluster.at(1).query(&Request::new(query), &mut output, Control::default()).unwrap();
    items
}

#[test]
fn a_replica_and_a_computed_name_show_one_commit() {
    for holder in [1, 3] {
        let cluster = Cluster::tuned(3, REMOTE);
        cluster.put(2, "a", "<r>b</r>");
        cluster.put(2, "b", "<r>old</r>");
        cluster.replicate(holder, "a@p2");
        let query = "for $name in string(doc('a@p2')) return ($name, string(doc($name || '@p2')))";
        eventually(|| cluster.rules(1, query).contains(&"replica"));
        assert_eq!(while_changing(&cluster, query, || cluster.put(2, "b", "<r>new</r>")), ["b", "old"]);
    }
}

#[test]
fn a_channel_that_is_left_unread_keeps_its_commit() {
    let cluster = Cluster::new(3);
    cluster.put(2, "a", "<r>b</r>");
    cluster.put(2, "b", "<r>old</r>");
    let plan = super::plans::plan(&[
        ("endless", "p2", "(1 to 1000000000) ! string(doc('a'))", "channel='all' copy='true'"),
        ("first", "p3", "head(axml:receive('all'))", "channel='name' copy='true'"),
        (
            "answer",
            "p1",
            "for $name in reverse(axml:receive('name')) return ($name, string(doc($name || '@p2')))",
            "",
        ),
    ]);
    let mut items = Vec::new();
    let mut output = Each(|item: Item| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        cluster.put(2, "b", "<r>new</r>");
        items.push(item.string_value()?.into_owned());
        Ok(())
    });
    cluster.at(1).run(&Request::new(plan), &mut output, Control::default()).unwrap();
    assert_eq!(items, ["b", "old"]);
}

#[test]
fn a_listing_and_its_documents_show_one_commit() {
    let cluster = Cluster::new(2);
    cluster.put(2, "a", "<r>old</r>");
    let query = "for $name in uri-collection('*@p2') return ($name, string(doc($name)))";
    assert_eq!(while_changing(&cluster, query, || cluster.put(2, "a", "<r>new</r>")), ["a@p2", "old"]);
}

#[test]
fn a_near_replica_answers_for_a_far_owner_only_while_it_is_current() {
    let cluster = Cluster::tuned(3, REMOTE);
    cluster.put(2, "c/1", "<r>0</r>");
    cluster.replicate(3, "c/1@p2");
    let request = Request::new("sum(collection('c/*@p2'))");
    let ask =
        || cluster.ask(1, &request).map(|(answer, stats)| (answer, Vec::from_iter(stats.peers))).unwrap();
    eventually(|| ask() == ("0".into(), vec!["p3".into()]));
    for number in 1..10 {
        cluster.put(2, "c/1", &format!("<r>{number}</r>"));
        assert_eq!(ask().0, number.to_string());
    }
    cluster.put(2, "c/2", "<r>100</r>");
    assert_eq!(ask(), ("109".into(), vec!["p2".into()]));
}
