//! Calls that store their results, input channels, alerters and publishers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Peer, Site, assert_contains, eventually};
use crate::watches::Stream;

fn with_call(attributes: &str) -> String {
    format!(r#"<r xmlns:axml="urn:axml:1"><axml:call {attributes}/></r>"#)
}

#[track_caller]
pub fn becomes(peer: &Peer, query: &str, answer: &[&str]) {
    let mut last = None;
    eventually(query, || {
        let values = peer.ask(json!({"query": query})).map(|(values, _)| values);
        if last.as_ref() != Some(&values) {
            println!("{query} gives {values:?}");
        }
        last.insert(values).as_ref().is_ok_and(|values| values == answer)
    });
}

fn status(peer: &Peer, document: &str, attribute: &str) -> String {
    let query = format!(r#"doc("{document}")//axml:call/@axml:{attribute}"#);
    peer.ask(json!({"query": query, "raw": true})).unwrap().0.concat()
}

#[test]
fn a_manual_call_replaces_appends_or_merges_by_key() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    p2.service("all", r#"doc("d")/d/*"#);
    let modes =
        [("replace", "", "B c"), ("append", r#"merge="append""#, "a b B c"), ("key", r#"key="@k""#, "a B c")];
    let shown = |name| p1.values(&format!(r#"string-join(doc("{name}")/r/e, " ")"#)).concat();
    for (name, attribute, _) in modes {
        p1.put(name, &with_call(&format!(r#"service="all@p2" mode="manual" {attribute}"#)));
        assert_eq!(shown(name), "");
    }
    for records in [r#"<e k="1">a</e><e k="2">b</e>"#, r#"<e k="2">B</e><e k="3">c</e>"#] {
        p2.put("d", &format!("<d>{records}</d>"));
        modes.iter().for_each(|(name, ..)| drop(p1.cli(&["activate", name]).success()));
    }
    modes.iter().for_each(|(name, _, answer)| assert_eq!(shown(name), *answer));

    p2.put("d", r#"<d><e k="1">x</e><e k="1">y</e></d>"#);
    assert_contains(&p1.cli(&["activate", "key"]).failure(), "two results have the key");
    let refreshed = status(&p1, "replace", "refreshed");
    p2.kill();
    assert_contains(&p1.cli(&["activate", "replace"]).failure(), "p2");
    assert_contains(&status(&p1, "replace", "error"), "p2");
    assert_eq!(
        [shown("replace"), shown("key"), status(&p1, "replace", "refreshed")],
        ["B c", "a B c", &refreshed]
    );
    p2.restart();
    p1.cli(&["activate", "replace"]).success();
    assert_eq!([shown("replace"), status(&p1, "replace", "error")], ["x y", ""]);
}

#[test]
fn timed_and_pushed_calls_go_on_after_a_restart() {
    let site = Site::new();
    let [mut p1, p2] = site.network();
    p2.put("d", "<d><e>1</e></d>");
    p2.service("all", r#"doc("d")/d/e"#);
    p1.put("timed", &with_call(r#"service="all@p2" every="200ms""#));
    p1.put("daily", &with_call(r#"service="all@p2" every="1d""#));
    p1.put("pushed", &with_call(r#"service="all@p2" mode="push""#));
    p1.put("log", &with_call(r#"service="all@p2" mode="push" merge="append""#));
    let all = r#"("timed", "daily", "pushed", "log") ! string(doc(.)/r)"#;
    becomes(&p1, all, &["1", "1", "1", "1"]);
    p2.put("d", "<d><e>2</e></d>");
    becomes(&p1, all, &["2", "1", "2", "12"]);
    p1.kill();
    p2.put("d", "<d><e>2</e><e>3</e></d>");
    p1.restart();
    becomes(&p1, all, &["23", "1", "23", "123"]);
}

#[test]
fn a_source_pushes_only_what_changes_and_keeps_the_order() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    let mut rng = fastrand::Rng::with_seed(6);
    let mut record = |key: u32| {
        format!(r#"<e k="{key}">{}</e>"#, String::from_iter((0..2000).map(|_| rng.alphanumeric())))
    };
    p2.put("d", &format!("<d>{}</d>", (0..200).map(&mut record).collect::<String>()));
    p2.service("over", r#"declare variable $least as xs:integer external; doc("d")/d/e[@k > $least]"#);
    let call =
        r#"<axml:call service="over@p2" mode="push"><axml:param name="least">9</axml:param></axml:call>"#;
    p1.put("copy", &format!(r#"<r xmlns:axml="urn:axml:1">{call}</r>"#));
    let shown = |path| format!(r#"string-join({path} ! (@k || substring(., 1, 9)), " ")"#);
    let follows = |source: &Peer| {
        becomes(
            &p1,
            &shown(r#"doc("copy")/r/e"#),
            &[&source.values(&shown(r#"doc("d")/d/e[@k > 9]"#)).concat()],
        );
    };
    let received = || {
        let metrics = p1.request("GET", "/metrics", &[], "").success();
        let line = metrics.lines().find(|line| line.starts_with("axml_member_received_bytes_total")).unwrap();
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    follows(&p2);
    let (any, mut stream) =
        (r#"doc("d")/d/e"#, Stream::open(&p1, json!({"query": r#"count(doc("copy")/r/e)"#})));
    assert_contains(&p1.cli(&["explain", r#"doc("copy")/r/e"#]).success(), "a watch is incremental");
    let before = received();
    for update in [
        format!("insert node {} before {any}[50]", record(500)),
        format!(
            "delete node {any}[position() = (3, 20, 21, 199)], insert node {} after {any}[last()]",
            record(501)
        ),
        format!("replace value of node {any}[2]/@k with 77, replace value of node {any}[90] with 'new'"),
    ] {
        p2.update(&update);
        follows(&p2);
    }
    assert!(received() - before < 100_000.0, "{} bytes for changes to 400,000", received() - before);
    stream.reach(0, vec!["190".into()]);

    p1.request(
        "POST",
        "/update",
        &[],
        &json!({"query": r#"delete node doc("copy")//e[1]"#, "raw": true}).to_string(),
    )
    .success();
    p2.update(&format!("delete node {any}[100]"));
    follows(&p2);
    p2.restart();
    p2.update(&format!("delete node {any}[101]"));
    follows(&p2);
}

#[test]
fn documents_that_push_to_each_other_settle_or_are_stopped() {
    let site = Site::new();
    let [p1, p2] = site.network();
    let mirror = |own, other| {
        let call = format!(r#"<axml:call mode="push" query="doc('both@{other}')/r/e[. != '{own}']"/>"#);
        format!(r#"<r xmlns:axml="urn:axml:1"><e>{own}</e>{call}</r>"#)
    };
    p1.put("both", &mirror("a", "p2"));
    p2.put("both", &mirror("b", "p1"));
    becomes(&p1, r#"string(doc("both@p1")), string(doc("both@p2"))"#, &["ab", "ba"]);

    p1.put("up", &with_call(r#"mode="push" query="sum(doc('down')/r/text()) + 1""#));
    p1.put("down", &with_call(r#"mode="push" query="sum(doc('up')/r/text()) + 1""#));
    eventually("the loop was stopped", || {
        ["up", "down"].iter().any(|name| status(&p1, name, "error").contains("endless"))
    });
}

#[test]
fn events_flow_into_a_document_within_their_window() {
    let site = Site::new();
    let [mut p1] = site.network();
    let append = |options: &[&str], input: &str| {
        site.cli_with_input(&[&["--dir", "p1", "append"], options].concat(), input)
    };
    append(&["e", "--keep", "3"], "\u{feff}<e>1</e>\r\n\r\n<e>2</e>\r\n").success();
    append(&["e", "--keep", "3", "--format", "jsonl"], "{\"n\": 3}\n{\"n\": 4}").success();
    assert_contains(&append(&["e"], "<e>5</e>\n<e>6").failure(), "1 line stored");
    assert_contains(&append(&["e"], "words\n").failure(), "outside any");
    for _ in 0..2 {
        let headers = [("content-type", "application/json"), ("idempotency-key", "k")];
        p1.request("POST", "/events/e", &headers, r#"{"a": 6, "b": 7}"#).success();
    }
    assert_eq!(p1.values(r#"doc("e")/events/*/string()"#), ["2", "3", "4", "5", "67"]);

    // Batches of many pages go into a root with a default namespace and a note, and their window passes the note.
    p1.put("log", r#"<log xmlns="urn:log"><old/>note<old/></log>"#);
    let batch = |first: u32| {
        (first..first + 3000).map(|n| format!("<e n='{n}'><m>{n}</m></e>\n")).collect::<String>()
    };
    for (name, first) in [("log", 0), ("wide", 0), ("log", 3000), ("wide", 3000), ("wide", 6000)] {
        p1.request("POST", &format!("/events/{name}?keep=4000"), &[], &batch(first)).success();
    }
    let summary =
        r#"("log", "wide") ! doc(.)/* ! string-join((count(e), e[1]/@n, sum(e/m) idiv 1, text()), " ")"#;
    assert_eq!(p1.values(summary), ["4000 2000 15998000 note", "4000 5000 27998000"]);

    append(&["calls"], &with_call(r#"query="1" every="1s""#)).success();
    assert_eq!(p1.values(r#"doc("calls")/*/r/*/name()"#), ["inert:call"]);

    let own = r#"<e/><e xmlns:axml="urn:other" axml:expires="x"/><e xmlns:a="urn:axml:1" a:expires="x"/>"#;
    for (name, headers) in
        [("marked", &[][..]), ("keyed", &[("idempotency-key", "m")]), ("keyed", &[("idempotency-key", "m")])]
    {
        p1.request("POST", &format!("/events/{name}?within=1h"), headers, own).success();
        let ends = format!(r#"doc("{name}")/*/e/xs:dateTime(@Q{{urn:axml:1}}expires)"#);
        assert_eq!(p1.values(&format!("count({ends}[. > current-dateTime()])")), ["3"]);
    }
    append(&["recent", "--within", "1s"], "<e>1</e>").success();
    append(&["recent", "--within", "1h"], "<e>2</e>").success();
    p1.restart();
    becomes(&p1, r#"doc("recent")/events/e/string()"#, &["2"]);
}

#[test]
fn the_monitoring_example_publishes_each_alert_once() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/monitoring");
    let (site, file) = (Site::new(), |name: &str| example.join(name).to_str().unwrap().to_owned());
    let [p1, p2, p3, mut p4] = site.network();
    for peer in [&p1, &p2, &p3] {
        peer.cli(&["put", &file(&format!("{}/orders.xml", peer.name))]).success();
    }
    p4.cli(&["put", &file("p4/limits.xml")]).success();
    p4.put("notes", "<notes/>");
    p4.service(
        "note",
        r#"declare variable $removed external; insert node $removed?* ! <gone/> into doc("notes")/*"#,
    );
    for (name, outlet, to) in
        [("a", "--feed", "alerts"), ("b", "--document", "log"), ("c", "--service", "note")]
    {
        p4.cli(&["subscribe", name, "-f", &file("alerts.xq"), outlet, to]).success();
    }
    assert_contains(&p4.cli(&["subscribe", "d", "1", "--feed", "notes"]).failure(), "not an Atom feed");
    let both = r#"doc("alerts")//*:entry/*:title/string(), doc("log")/*/alert/string(@order)"#;
    becomes(&p4, both, &["ada ordered 1200, over the limit of 1000", "a2"]);
    p4.kill();
    p3.request("POST", "/events/orders.xml", &[], r#"<order id="c9" customer="bo" total="900"/>"#).success();
    p1.update(r#"delete node doc("orders.xml")//order[@id = "a2"]"#);
    p4.restart();
    becomes(
        &p4,
        both,
        &["bo ordered 900, over the limit of 500", "ada ordered 1200, over the limit of 1000", "a2", "c9"],
    );
    becomes(&p4, r#"count(doc("notes")//gone)"#, &["1"]);

    let feed = p4.request("GET", "/feeds/alerts", &[], "").success();
    let feed: atom_syndication::Feed = feed.parse().unwrap();
    assert_eq!((feed.entries().len(), feed.authors()[0].name()), (2, "p4"));
    assert_ne!(feed.entries()[0].id(), feed.entries()[1].id());
    assert_contains(feed.entries()[0].content().unwrap().value().unwrap(), r#"<alert order="c9">"#);
    p4.cli(&["unsubscribe", "b"]).success();
    assert_eq!(p4.cli(&["subscriptions"]).success().matches("running").count(), 2);
}

#[test]
fn a_subscription_publishes_rss() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("d", "<d><e>one</e></d>");
    assert_contains(&p1.cli(&["subscribe", "s", "1", "--rss", "d"]).failure(), "not an RSS feed");
    p1.cli(&["subscribe", "s", "doc('d')/d/e", "--rss", "news"]).success();
    let titles = "doc('news')/rss[@version = '2.0']/channel[title][link][description]/item/string(title)";
    becomes(&p1, titles, &["one"]);
    p1.update("insert node <e>a &amp; b</e> into doc('d')/d");
    becomes(&p1, titles, &["a & b", "one"]);
    let facts = "doc('news')/rss/channel ! (string(item[1]/description),
        count(distinct-values(item/guid[@isPermaLink = 'false'])), count(item/parse-ietf-date(pubDate)))";
    assert_eq!(p1.values(facts), ["&lt;e>a &amp;amp; b&lt;/e>", "2", "2"]);
    assert_contains(p1.request("GET", "/feeds/news", &[], "").header("content-type"), "application/rss+xml");
    assert_contains(&p1.cli(&["subscribe", "t", "1", "--feed", "news"]).failure(), "not an Atom feed");
}

#[test]
fn a_subscription_that_feeds_itself_settles_or_is_stopped() {
    let site = Site::new();
    let [p1] = site.network();
    let subscribe = |name, query, outlet, to| p1.cli(&["subscribe", name, query, outlet, to]).success();
    let stopped = |count| {
        eventually("the loop was stopped", || {
            p1.cli(&["subscriptions"]).success().matches("stopped as endless").count() == count
        })
    };
    for name in ["settles", "direct", "served", "ping", "pong"] {
        p1.put(name, "<r><item>1</item></r>");
    }
    subscribe("settles", "doc('settles')/r/item[. < 5] ! (. + 1)", "--document", "settles");
    becomes(&p1, "string(doc('settles'))", &["12345"]);

    let length = || p1.values("count(doc('direct')/r/item)").concat().parse::<u32>().unwrap();
    subscribe("direct", "doc('direct')/r/item", "--document", "direct");
    stopped(1);
    let first = length();
    subscribe("direct", "doc('direct')/r/item", "--document", "direct");
    stopped(1);
    assert!(first > 200 && length() > first + 100);

    p1.service("grow", "insert node <item/> into doc('served')/r");
    subscribe("served", "count(doc('serv' || 'ed')/r/item)", "--service", "grow");
    stopped(2);

    p1.put("doubles", &format!("<r>{}</r>", "x".repeat(100_000)));
    subscribe("doubles", "string(doc('doubles'))", "--document", "doubles");
    stopped(3);

    subscribe("ping", "doc('ping')/r/item", "--document", "pong");
    subscribe("pong", "doc('pong')/r/item", "--document", "ping");
    eventually("the pair was stopped", || {
        let table = p1.cli(&["subscriptions"]).success();
        table.lines().any(|line| line.starts_with('p') && line.contains("stopped as endless"))
    });
}

#[test]
fn a_busy_subscription_that_does_not_feed_itself_goes_on() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("in", "<r/>");
    p1.cli(&["subscribe", "copy", "doc('in')/r/e", "--document", "out"]).success();
    becomes(&p1, "count(doc('out')/*/e)", &["0"]);
    (0..250).for_each(|number| p1.update(&format!("insert node <e>{number}</e> into doc('in')/r")));
    becomes(&p1, "count(doc('out')/*/e)", &["250"]);
}

#[test]
fn a_folder_and_the_peer_itself_are_sources() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    site.write("in/a.xml", "<a>1</a>");
    let _follow = site.background(&["--dir", "p1", "put", "--follow", "in"], &site.path().join("follow.log"));
    becomes(&p1, r#"collection("in/*") ! string()"#, &["1"]);
    site.write("in/a.xml", "<a>22</a>");
    site.write("in/bad.xml", "<unclosed>");
    site.write("in/c.csv", "n\n3\n");
    becomes(&p1, r#"collection("in/*") ! string()"#, &["22", "3"]);

    p1.put("axml/events", "<events/>");
    p1.put("copied", "<c/>");
    p1.cli(&["replicate", "copied@p1", "--to", "p2"]).success();
    p2.cli(&["config", "--quota", "1KB"]).success();
    p1.put("copied", &format!("<c>{}</c>", "x".repeat(10_000)));
    becomes(&p1, r#"doc("axml/events")/*/lag/string-join((@document, @peer), " ")"#, &["copied@p1 p2"]);
    p2.kill();
    p1.put("view", &with_call(r#"service="s@p2" every="1h""#));
    becomes(
        &p1,
        r#"doc("axml/events")/*/(away[1]/@peer/string(), call-failed/@document/string())"#,
        &["p2", "view@p1"],
    );
}

/// Answers one request, and gives its body.
fn receive(listener: &TcpListener, status: &str) -> Value {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let lengths: Vec<_> =
        head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).collect();
    let body = serde_json::from_reader(stream.by_ref().take(lengths[0])).unwrap();
    write!(stream.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").unwrap();
    body
}

#[test]
fn a_webhook_is_tried_until_it_accepts() {
    let (site, listener) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let host = listener.local_addr().unwrap().to_string();
    let statuses = ["500 No", "503 No", "204 No Content", "204 No Content"];
    let server = std::thread::spawn(move || statuses.map(|status| receive(&listener, status)));
    let p1 = site.peer("p1", &["--allow-http", &host]);
    p1.put("d", r#"<d>a&amp;"b</d>"#);
    assert_contains(&p1.cli(&["subscribe", "bad", "1", "--webhook", "nowhere"]).failure(), "not a URL");
    p1.put("axml/events", "<events/>");
    p1.cli(&["subscribe", "hook", r#"string(doc("d"))"#, "--webhook", &format!("http://{host}/hook")])
        .success();
    becomes(&p1, r#"doc("axml/events")//subscription-failed/string(@name)"#, &["hook"]);
    p1.put("d", "<d>c</d>");
    eventually("the webhook had both batches", || server.is_finished());
    let [first, second, third, next] = server.join().unwrap();
    assert_eq!([&first, &first], [&second, &third]);
    assert_eq!((&next["added"], &next["removed"]), (&json!(["c"]), &json!(["a&\"b"])));
}
