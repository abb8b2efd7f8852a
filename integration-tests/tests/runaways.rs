//! Queries and clients that take too much are refused, and the others are still served.

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Peer, Site, assert_contains, eventually};

const ENDLESS: &str = "some $n in 1 to 4000000000 satisfies string($n) = 'x'";

fn running(peer: &Peer) -> Vec<Value> {
    serde_json::from_str(&peer.request("GET", "/queries", &[], "").success()).unwrap()
}

fn cancel_all(peer: &Peer) {
    for query in running(peer) {
        peer.request("DELETE", &format!("/queries/{}", query["id"]), &[], "");
    }
}

#[test]
fn a_query_that_outruns_its_time_fails_wherever_it_runs_and_cannot_catch_that() {
    let site = Site::new();
    let p1 = site.peer("p1", &["--max-query-time", "300ms"]);
    let p2 = site.peer("p2", &["--join", &p1.invite()]);
    p1.service("endless", ENDLESS);
    assert_contains(&p1.refusal(&format!("try {{ {ENDLESS} }} catch * {{ 0 }}")), "axml:timeout");
    assert_contains(&p2.refusal("axml:call('endless@p1', map {})"), "0.3 s of processor time");
    assert_eq!(p1.values("sum(1 to 100)"), ["5050"]);
}

#[test]
fn one_heavy_query_too_many_is_refused_while_light_ones_are_answered() {
    let site = Site::new();
    let peer = site.peer("p1", &["--max-heavy-queries", "3"]);
    let body = json!({"query": ENDLESS}).to_string();
    let mut replies = thread::scope(|scope| {
        let askers = [(); 4].map(|()| scope.spawn(|| peer.request("POST", "/query", &[], &body)));
        eventually("one was refused", || askers.iter().any(|asker| asker.is_finished()));
        assert_eq!(peer.values("1 + 1"), ["2"]);
        cancel_all(&peer);
        askers.map(|asker| asker.join().unwrap())
    });
    replies.sort_by_key(|reply| reply.status);
    assert_eq!(replies.each_ref().map(|reply| reply.status), [400, 400, 400, 503]);
    assert_contains(&replies[3].body, "limit of 3 heavy queries");
    assert_eq!(replies[3].header("retry-after"), "1");
}

#[test]
#[cfg(target_os = "linux")]
fn the_query_that_exhausts_memory_fails_and_its_neighbour_goes_on() {
    let site = Site::new();
    let peer = site.peer("p1", &["--max-memory", "200MiB"]);
    let text = "string-join((1 to 2000) ! 'abcde')";
    let greedy = format!(
        "let $text := {text} return map:size(fold-left(1 to 500000, map {{}}, function($all, $n) {{ map:put($all, $n, $text || $n) }}))"
    );
    let modest = "some $n in 1 to 4000000000 satisfies count(sort(reverse($n to $n + 20000))) = 0";
    thread::scope(|scope| {
        let neighbour = scope.spawn(|| peer.refusal(modest));
        eventually("the neighbour began", || running(&peer).len() == 1);
        assert_contains(&peer.refusal(&greedy), "needs more memory than is left: it holds");
        cancel_all(&peer);
        assert_contains(&neighbour.join().unwrap(), "axml:cancelled");
    });
}

#[test]
fn a_small_value_with_a_vast_text_is_refused() {
    let site = Site::new();
    let peer = site.peer("p1", &["--max-memory", "100MiB"]);
    let vast = "(let $text := string-join((1 to 20000) ! 'abcde') return array { (1 to 1000000) ! $text })";
    assert_contains(&peer.refusal(&format!("serialize({vast}, map {{ 'method': 'text' }})")), "XPDY0130");
    assert_contains(&peer.refusal(vast), "XPDY0130");
}

#[test]
fn a_token_that_asks_too_fast_is_told_to_wait() {
    let site = Site::new();
    let peer = site.peer("p1", &["--max-request-rate", "1"]);
    let status = || peer.request("GET", "/status", &[], "").status;
    assert_eq!(status(), 200);
    eventually("it was refused", || status() == 429);
    assert_eq!(peer.request("GET", "/health", &[], "").status, 200);
    eventually("it was served again", || status() == 200);
}

#[test]
fn one_connection_too_many_is_refused_until_another_closes() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let connect = || TcpStream::connect(peer.url.trim_start_matches("http://")).unwrap();
    let served = || {
        let mut socket = connect();
        socket.write_all(b"GET /health HTTP/1.1\r\nhost: x\r\n\r\n").unwrap();
        let mut start = [0; 12];
        std::io::Read::read_exact(&mut socket, &mut start).unwrap();
        assert_eq!(&start, b"HTTP/1.1 200");
        socket
    };
    let mut open: Vec<_> = (0..512).map(|_| served()).collect();
    assert_contains(&peer.cli(&["status"]).failure(), "limit of 512 HTTP connections");
    open.pop();
    peer.cli(&["status"]).success();
}

#[test]
fn a_cancelled_query_ends_although_its_client_does_not_read() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let body =
        json!({"query": "let $text := string-join((1 to 9999) ! 'text') return (1 to 4000000000) ! $text"});
    let _unread = crate::http::begin(&peer, "POST /query", body.to_string().len(), &body.to_string());
    eventually("it had run for a while", || {
        running(&peer).iter().any(|it| it["seconds"].as_f64() > Some(0.5))
    });
    cancel_all(&peer);
    eventually("it ended", || running(&peer).is_empty());
}
