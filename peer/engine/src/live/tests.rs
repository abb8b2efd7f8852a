//! Events, feeds and running plans on a real peer.

use std::time::Duration;

use axml_live::{Bag, Shape};
use axml_tree::{Builder, Document, Name, Node, Sink};
use axml_xdm::{Atomic, Item};

use super::batch::Batch;
use super::events::top;
use super::stored_call::{self, Results};
use super::{Event, Outlet, Trouble, Window};
use crate::tests::{Cluster, eventually, xml};
use crate::{Control, Request};

const NS: &str = r#"xmlns:axml="urn:axml:1""#;
const HOUR: Window = Window { keep: None, within: Some(Duration::from_secs(3600)) };

/// One string.
pub fn bag(text: &str) -> Bag {
    Shape::Items.rows(&Atomic::string(text).into()).unwrap().into_iter().map(|row| (row, 1)).collect()
}

/// One row that counts as so many bytes.
pub fn bag_of(bytes: usize) -> Bag {
    bag(&"x".repeat(bytes - bag("").byte_size()))
}

fn root(text: &str) -> Node {
    let tree = xml(text);
    tree.node(top(&tree))
}

#[test]
fn events_are_made_inert_as_documents_are() {
    let names = |doc: &Document| {
        let elements = doc.descendants(top(doc), &axml_tree::ELEMENTS);
        Vec::from_iter(elements.map(|id| doc.name_ref(id).to_name()))
    };
    for event in ["<axml:call><axml:param/></axml:call>", "<e><axml:process/><call/></e>", "<axml:step/>"] {
        let posted = root(&format!("<events {NS}>{event}</events>"));
        let admitted = Batch::admit(&posted, Window::default(), None).unwrap();
        assert_eq!(names(&admitted.parent.doc), names(&axml_web::make_inert(&posted.doc).unwrap()));
    }
}

#[test]
fn a_large_batch_keeps_its_names_and_shares_its_pages_under_any_root() {
    let (cluster, padding) = (Cluster::new(1), "x".repeat(4000));
    let events = (0..400).map(|n| format!("<e {NS} n='{n}'><axml:call query='1'/>{n}{padding}</e>"));
    let (posted, store) = (root(&format!("<events>{}</events>", String::from_iter(events))), cluster.at(1));
    for log in ["<log/>", "<log xmlns='urn:log'/>", "<log xmlns:axml='urn:other'/>", &format!("<log {NS}/>")]
    {
        let (batch, target) = (Batch::admit(&posted, HOUR, Some(store.documents())).unwrap(), root(log));
        let fitted = batch.fitted(&target, store.documents()).unwrap();
        let (after, _) = target.doc.slide(target.id, &[], Some(&fitted)).unwrap();
        let place = |page: &axml_tree::Page| page.bytes().as_ptr();
        let places = Vec::from_iter(fitted.doc.pages().iter().map(place));
        let rewritten = after.pages().iter().filter(|page| !places.contains(&place(page))).count();
        assert!(places.len() > 20 && rewritten <= 4, "{log}: {rewritten} of {}", places.len());

        cluster.put(1, "log", log);
        store.append("log", &posted, HOUR, None).unwrap();
        let query = "doc('log')/*/e[@axml:expires][*/name() = 'inert:call']/xs:integer(@n)";
        assert_eq!(cluster.answer(1, &format!("deep-equal({query}, 0 to 399)")), "true", "{log}");
    }
}

#[test]
fn a_feed_keeps_its_last_thousand_entries() {
    let cluster = Cluster::new(1);
    for outlet in [Outlet::Feed("atom".into()), Outlet::Rss("rss".into())] {
        let (Outlet::Feed(name) | Outlet::Rss(name)) = &outlet else { continue };
        let deliver = |numbers: std::ops::Range<u32>| {
            let mut change = Bag::default();
            numbers.for_each(|number| change.absorb(bag(&number.to_string())));
            outlet.send(cluster.at(1), &change, "c", Vec::new(), &Control::default()).unwrap();
            let titles = format!("doc('{name}')//(*:entry | item)/*:title");
            cluster.answer(1, &format!("let $t := {titles} return (count($t), min($t), max($t))"))
        };
        assert_eq!(
            [0..1000, 1000..1001, 2000..3001].map(deliver),
            ["1000 0 999", "1000 1 1000", "1000 2001 3000"]
        );
    }
}

#[test]
fn the_journal_keeps_its_last_thousand_events() {
    let cluster = Cluster::new(1);
    cluster.put(1, "axml/events", "<events/>");
    for (numbers, kept) in [(0..1000, "1000 0"), (1000..1001, "1000 1")] {
        numbers.for_each(|number| cluster.at(1).journal("joined", [("peer", number.to_string())]));
        eventually(|| cluster.answer(1, "doc('axml/events')/* ! (count(*), string(*[1]/@peer))") == kept);
    }
}

#[test]
fn a_node_that_keeps_failing_passes_on_only_its_latest_error() {
    let cluster = Cluster::new(1);
    cluster.put(1, "d", "<d>0</d>");
    let plan = r#"<plan xmlns="urn:axml:1">
        <node id="a"><query>xs:integer(doc('d'))</query><send channel="c"/></node>
        <node id="b"><query>axml:receive('c')</query></node></plan>"#;
    let mut watcher = cluster.at(1).watcher();
    watcher.add(&Request::new(plan), None).unwrap();
    for value in ["0", "first", "second", "third"] {
        cluster.put(1, "d", &format!("<d>{value}</d>"));
        let is_awaited = |(_, event): &(_, Event)| match event {
            Event::Trouble(Trouble::Failed(error)) => error.message().contains(value),
            _ => value == "0",
        };
        let told = async { while !watcher.next().await.iter().any(is_awaited) {} };
        let told = async { tokio::time::timeout(Duration::from_secs(60), told).await };
        cluster.at(1).network().runtime().block_on(told).unwrap();
    }
    assert_eq!(watcher.troubles(0).len(), 1);
}

#[test]
#[ignore = "takes some ten seconds in a debug build"]
fn a_pushed_call_holds_results_up_to_its_limit() {
    let doc = xml(&format!("<d {NS}><axml:call query='1' mode='push'/></d>"));
    let merged = |nodes| {
        let (mut builder, name) = (Builder::new(), Name::local_only("e"));
        builder.start_element(&name);
        (1..nodes).for_each(|_| builder.comment(""));
        builder.end_element();
        let results = Results::Whole(Item::from(builder.finish().unwrap().into_root()).into());
        stored_call::find(&doc)[0].merge(&doc, &results).map(drop).map_err(|error| error.code_text())
    };
    assert_eq!([8_388_608, 8_388_609].map(merged), [Ok(()), Err("axml:limit".into())]);
}
