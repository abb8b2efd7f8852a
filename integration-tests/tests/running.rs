//! Plans that run without end over input channels.

use std::path::Path;

use serde_json::json;

use crate::harness::{Peer, Site, assert_contains, eventually};
use crate::live::becomes;
use crate::watches::Stream;

fn post(peer: &Peer, channel: &str, events: &str) {
    peer.request("POST", &format!("/channels/{channel}"), &[], events).success();
}

fn answer(items: &[&str]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

/// A plan of one node, which reads the channel `in` through a window.
fn windowed(window: &str, query: &str) -> String {
    format!(
        r#"<plan xmlns="urn:axml:1"><node id="n"><input channel="in" {window}/><query>{query}</query></node></plan>"#
    )
}

#[test]
fn events_are_partitioned_and_reduced_through_a_restart() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/monitoring/spending.plan.xml");
    let (site, plan, file) = (Site::new(), std::fs::read_to_string(&file).unwrap(), file.to_str().unwrap());
    let [p1, p2, mut p3, p4] = site.network();
    let sales = |total| {
        (0..6)
            .map(|customer| format!(r#"<sale customer="c{customer}" total="{total}"/>"#))
            .collect::<String>()
    };
    let totals = |total| (0..6).map(|customer| format!("c{customer} has spent {total}")).collect();
    let append = || site.cli_with_input(&["--dir", "p1", "append", "sales", "--channel"], &sales("60.5"));
    assert_contains(&append().failure(), "no running plan has an input");
    assert_contains(&p4.cli(&["run", file]).failure(), "axml watch");
    assert_contains(&p4.cli(&["explain", "-f", file]).success(), "node sum1 is incremental: group(filter)");

    let mut stream = Stream::open(&p4, json!({"query": plan}));
    assert_eq!(stream.batch(), [""; 0]);
    append().success();
    post(&p2, "sales", &sales("70"));
    stream.reach(0, totals("130.5"));
    p3.kill();
    assert_eq!(stream.until("away"), "p3");
    post(&p2, "sales", &sales("1"));
    p3.restart();
    stream.reach(0, totals("131.5"));
    post(&p1, "sales", &r#"<sale customer="z" total="1"/>"#.repeat(1000));
    stream.reach(0, answer(&["z has spent 1000"]));
    post(&p2, "sales", r#"<sale customer="z" total="many"/>"#);
    assert_eq!(stream.until("failed")["code"], "FORG0001");
    assert_eq!(p1.values(r#"count(collection("*@*"))"#), ["0"]);
}

#[test]
fn windows_slide_and_tumble_by_count_and_by_time() {
    let site = Site::new();
    let [p1] = site.network();
    let open = |window, query| {
        let mut stream = Stream::open(&p1, json!({"query": windowed(window, query)}));
        stream.batch();
        stream
    };
    let (sum, sorted) =
        (r#"sum(axml:receive("in"))"#, r#"string-join(sort(axml:receive("in") ! (. || ..)))"#);
    let (mut sliding, mut tumbling) = (open(r#"keep="3""#, sum), open(r#"keep="2" tumbling="true""#, sum));
    let mut evaluated = open(r#"keep="3""#, sorted);
    let mut timed =
        [r#"within="300ms""#, r#"within="300ms" tumbling="true""#].map(|window| open(window, sum));
    post(&p1, "in", "<e>1</e><e>2</e><e>3</e><e>4</e><e>5</e>");
    assert_eq!([sliding.batch(), sliding.batch()], [["-0", "+6"], ["-6", "+12"]]);
    assert_eq!([tumbling.batch(), tumbling.batch()], [["-0", "+3"], ["-3", "+7"]]);
    evaluated.reach(0, answer(&["345"]));
    for stream in &mut timed {
        assert_eq!([stream.batch(), stream.batch()], [["-0", "+15"], ["-15", "+0"]]);
    }
}

#[test]
fn events_that_come_before_every_node_has_begun_are_each_seen() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    let sender = |peer| {
        format!(
            r#"<node id="{peer}" peer="{peer}"><input channel="in" keep="1"/>
                 <query>axml:receive("in")</query><send channel="all"/></node>"#
        )
    };
    let (first, second) = (sender("p1"), sender("p2"));
    let plan = format!(
        r#"<plan xmlns="urn:axml:1">{first}{second}<node id="n"><query>axml:receive("all")</query></node></plan>"#
    );
    p2.kill();
    p1.cli(&["subscribe", "s", &plan, "--document", "seen"]).success();
    let events = r#"<e id="a"/><e id="b"/><e id="c"/>"#;
    eventually("the plan ran", || p1.request("POST", "/channels/in", &[], events).status == 200);
    p2.restart();
    becomes(&p1, r#"doc("seen")//@id/string()"#, &["a", "b", "c"]);
}

#[test]
fn a_stored_plan_joins_events_with_a_document_and_runs_again_after_a_restart() {
    let site = Site::new();
    let [mut p1] = site.network();
    p1.put("known", "<k><id>a</id></k>");
    let subscribe = |plan: &str| p1.cli(&["subscribe", "s", plan, "--document", "strangers"]);
    for (window, reason) in [
        ("", "no window"),
        (r#"keep="0""#, "at least one"),
        (r#"kept="1""#, "takes only"),
        (r#"within="soon""#, "not a duration"),
    ] {
        assert_contains(&subscribe(&windowed(window, r#"axml:receive("in")"#)).failure(), reason);
    }
    assert_contains(&subscribe(&windowed(r#"keep="1""#, "1")).failure(), "never receives");
    subscribe(&windowed(r#"keep="2""#, r#"axml:receive("in")[not(@id = doc("known")//id)]"#)).success();
    let deliver = |peer: &Peer, events: &str, all: &[&str]| {
        eventually("the plan ran", || peer.request("POST", "/channels/in", &[], events).status == 200);
        becomes(peer, r#"doc("strangers")//@id/string()"#, all);
    };
    deliver(&p1, r#"<e id="b"/><e id="a"/><e id="c"/><e id="a"/><e id="d"/>"#, &["b", "c", "d"]);
    p1.restart();
    deliver(&p1, r#"<e id="a"/><e id="e"/>"#, &["b", "c", "d", "e"]);
    p1.cli(&["unsubscribe", "s"]).success();
    eventually("the plan stopped", || p1.request("POST", "/channels/in", &[], "<e/>").status == 404);
}
