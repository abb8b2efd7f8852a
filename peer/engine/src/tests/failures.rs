//! Absent peers, replicas, cancellation and snapshots.

use axml_xdm::{Error, Item, Result};
use axml_xquery::Output;

use super::{Cluster, eventually};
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
        eventually(|| (2..=3).all(|peer| cluster.at(peer).shared_queries() == 1));
        control.cancel();
        assert_eq!(query.join().unwrap().unwrap_err().code_text(), "axml:cancelled");
    });
    eventually(|| (1..=3).all(|peer| cluster.at(peer).shared_queries() == 0));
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
    eventually(|| cluster.at(2).shared_queries() == 0);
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
    let mut items = Vec::new();
    let mut output = Each(|item: Item| {
        cluster.put(2, "b", "<r>new</r>");
        items.push(item.string_value()?.into_owned());
        Ok(())
    });
    let request =
        Request::new("for $name in string(doc('a@p2')) return ($name, string(doc($name || '@p2')))");
    cluster.at(1).query(&request, &mut output, Control::default()).unwrap();
    assert_eq!(items, ["b", "old"]);
}
