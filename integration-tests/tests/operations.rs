//! Running a peer as a service: health, metrics, logs, running queries, stopping and the description.

use std::{fs, thread};

use serde_json::Value;

use crate::harness::{Peer, Site, assert_contains, eventually};

const ENDLESS: &str = "some $n in 1 to 4000000000 satisfies string($n) = 'x'";

fn json(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

/// Waits until one query is running, and gives its row.
fn running(peer: &Peer) -> Value {
    let list = || json(peer.cli(&["ps", "--json"]).success());
    eventually("the query was listed", || list()[0].is_object());
    list()[0].take()
}

#[test]
fn metrics_count_requests_documents_and_members() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    p1.put("a", "<a/>");
    p1.refusal("1 +");
    let metrics = || p1.request("GET", "/metrics", &[], "").success();
    for line in [
        "axml_documents 1\n",
        "axml_member_up{peer=\"p2\"} 1\n",
        "axml_requests_total{method=\"PUT\",route=\"/docs/\",status=\"201\"} 1\n",
        "axml_requests_total{method=\"POST\",route=\"/query\",status=\"400\"} 1\n",
        "axml_request_seconds_bucket{method=\"POST\",route=\"/query\",le=\"+Inf\"} 1\n",
    ] {
        assert_contains(&metrics(), line);
    }
    p2.kill();
    eventually("p2 was seen to be away", || metrics().contains("axml_member_up{peer=\"p2\"} 0\n"));
}

#[test]
fn a_running_query_is_listed_and_can_be_cancelled() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    thread::scope(|scope| {
        let asker = scope.spawn(|| peer.refusal(ENDLESS));
        let row = running(&peer);
        assert_eq!(row["query"], ENDLESS);
        assert_contains(&peer.cli(&["ps"]).success(), ENDLESS);
        peer.cli(&["cancel", &row["id"].to_string()]).success();
        assert_contains(&asker.join().unwrap(), "axml:cancelled");
    });
    assert_contains(&peer.cli(&["cancel", "999999"]).failure(), "no query 999999");
}

#[test]
fn a_stopping_peer_answers_its_clients_and_logs_json() {
    let site = Site::new();
    let peer = site.peer("p1", &["--log", "debug", "--log-format", "json"]);
    thread::scope(|scope| {
        let asker = scope.spawn(|| peer.refusal(ENDLESS));
        running(&peer);
        peer.signal("TERM");
        assert_contains(&asker.join().unwrap(), "axml:cancelled");
    });
    let log = || fs::read_to_string(peer.dir.with_extension("log")).unwrap();
    eventually("it stopped", || log().contains("has stopped"));
    let lines: Vec<_> = log().lines().map(|line| json(line.into())).collect();
    assert!(lines.iter().any(|line| line["route"] == "/queries" && line["status"] == 200));
    assert_eq!(lines.last().unwrap()["level"], "info");
}

#[test]
fn the_description_has_each_routes_methods_and_its_need_for_a_token() {
    let site = Site::new();
    let mut peer = site.peer("p1", &[]);
    let description = json(peer.request("GET", "/openapi.json", &[], "").success());
    let paths = description["paths"].as_object().unwrap();
    assert_eq!(paths["/docs/{name}"]["put"]["summary"], "Store a document");
    for (path, operations) in paths {
        let allowed = peer.request("OPTIONS", &path.replace("{name}", "x"), &[], "");
        let mut allowed: Vec<_> = allowed.header("allow").split(", ").map(str::to_lowercase).collect();
        let mut described: Vec<_> = operations.as_object().unwrap().keys().cloned().collect();
        allowed.sort();
        described.sort();
        assert_eq!(allowed, described, "{path}");
    }
    peer.token = "wrong".into();
    for (path, operations) in paths {
        let is_open =
            operations.as_object().unwrap().values().all(|operation| operation["security"].is_array());
        let reply = peer.request("OPTIONS", &path.replace("{name}", "x"), &[], "");
        assert_eq!(reply.status, if is_open { 405 } else { 401 }, "{path}");
    }
    assert_eq!(peer.request("GET", "/health", &[], "").success(), "{\"status\":\"ok\"}\n");
}

#[test]
fn a_misspelt_parameter_is_refused() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    assert_contains(&peer.request("PUT", "/docs/a?copis=2", &[], "<a/>").body, "did you mean `copies`");
    assert_eq!(peer.request("GET", "/docs/a", &[], "").status, 404);
}

#[test]
fn http_beyond_loopback_needs_a_flag() {
    let ran = Site::new().cli(&["serve", "--name", "p1", "--http", "0.0.0.0:0"]);
    assert_eq!(ran.status, Some(2));
    assert_contains(&ran.stderr, "--insecure-http");
}

#[test]
fn up_loads_again_only_the_files_that_changed() {
    let site = Site::new();
    for name in ["edited", "removed", "changed"] {
        site.write(&format!("net/p1/{name}.xml"), "<a>file</a>");
    }
    let up = || {
        let log = site.path().join("up.log");
        let up = site.background(&["up", "net"], &log);
        eventually("the network was up", || fs::read_to_string(&log).unwrap().contains("running in"));
        up
    };
    let first = up();
    site.cli(&["update", "replace value of node doc('edited.xml')/a with 'work'"]).success();
    site.cli(&["rm", "removed.xml"]).success();
    drop(first);
    let lock = fs::File::open(site.path().join("home/local/p1/lock")).unwrap();
    eventually("p1 stopped", || lock.try_lock().is_ok());
    drop(lock);
    site.write("net/p1/changed.xml", "<a>new</a>");
    let _second = up();
    assert_eq!(site.cli(&["query", "collection('*') ! string()"]).success(), "new\nwork\n");
}
