//! The edges of what the command line and HTTP take: their limits, and inputs that are odd but possible.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use crate::harness::{PATIENCE, Site, assert_contains, eventually};

/// White space makes an input long without making it costly to read.
fn padded(text: &str, length: usize) -> String {
    text.to_owned() + &" ".repeat(length - text.len())
}

#[test]
fn a_body_that_is_held_whole_is_refused_past_64_mib() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let body = " ".repeat((64 << 20) + 1);
    for (method, path, headers) in [
        ("POST", "/query", &[][..]),
        ("PUT", "/services/s", &[]),
        ("POST", "/channels/in", &[]),
        ("POST", "/events/e?within=1m&format=jsonl", &[]),
        ("POST", "/events/e?within=1m", &[("idempotency-key", "k")]),
    ] {
        let reply = peer.request(method, path, headers, &body);
        assert_eq!(reply.status, 413, "{path}");
        assert_contains(&reply.body, "limit of 64 MiB");
    }
    assert_eq!(peer.request("POST", "/query", &[], &padded(r#"{"query": "1"}"#, 64 << 20)).success(), "1\n");
}

#[test]
#[ignore = "is slow in a debug build"]
fn a_service_or_a_batch_of_events_may_have_64_mib() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.service("s", &padded("7", 64 << 20));
    assert_eq!(peer.values("axml:call('s', map {})"), ["7"]);
    peer.request("POST", "/events/e?within=1h", &[("idempotency-key", "k")], &padded("<e/>", 64 << 20))
        .success();
    assert_eq!(peer.values("count(doc('e')/*/e)"), ["1"]);
}

#[test]
fn a_line_of_append_may_have_32_mib() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let append =
        |length| site.cli_with_input(&["append", "e"], &format!("<a/>\n{}\n<c/>\n", padded("<b/>", length)));
    assert_contains(&append((32 << 20) + 1).failure(), "line 2 is longer than the limit of 32 MiB");
    append(32 << 20).success();
    assert_eq!(peer.values("doc('e')/*/*/name()"), ["a", "a", "b", "c"]);
}

#[test]
fn a_safeguard_that_is_not_ascii_fails_the_write() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.put("a", "<a/>");
    for (route, header) in
        [("PUT /docs/a", "if-match"), ("PUT /docs/a", "if-none-match"), ("POST /events/a", "idempotency-key")]
    {
        let mut socket = TcpStream::connect(peer.url.trim_start_matches("http://")).unwrap();
        let fields = format!("authorization: Bearer {}\r\n{header}: é\r\nconnection: close", peer.token);
        write!(socket, "{route} HTTP/1.1\r\nhost: x\r\n{fields}\r\ncontent-length: 4\r\n\r\n<b/>").unwrap();
        assert_contains(&std::io::read_to_string(socket).unwrap(), &format!("{header} must be ASCII"));
    }
    assert_eq!(peer.values("doc('a')//*/name()"), ["a"]);
}

#[test]
fn a_write_may_wait_for_ever_and_says_whose_it_is() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p1.put("a", "<a/>");
    p2.cli(&["replicate", "a@p1"]).success();
    let reply = p1.request("PUT", "/docs/a?copies=2&timeout=500000000000y", &[], "<b/>").success();
    assert_contains(&reply, r#""copy":"own""#);
    p1.cli(&["allow", "write", "a", "p2"]).success();
    assert_contains(&p2.request("PUT", "/docs/a@p1", &[], "<c/>").success(), r#""copy":"remote""#);
}

#[test]
fn the_shell_runs_an_update_that_a_module_of_the_peer_makes() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.put("a", "<a/>");
    peer.service(
        "m",
        "module namespace m = 'm'; declare %updating function m:f() { insert node <b/> into doc('a')/a };",
    );
    let script = "import module namespace m = 'm' at 'm'; m:f()\ncount(doc('a')/a/b)\n";
    assert_eq!(site.cli_with_input(&["shell"], script).success(), "1\n");
}

#[test]
fn up_refuses_a_65th_peer() {
    let ran = Site::new().cli(&["up", "--peers", "65"]);
    assert_eq!(ran.status, Some(2));
    assert_contains(&ran.stderr, "1..=64");
}

#[test]
#[ignore = "starts 64 processes"]
fn up_starts_64_peers() {
    let site = Site::new();
    let log = site.path().join("log");
    let mut up = site.background(&["up", "--peers", "64"], &log);
    while !std::fs::read_to_string(&log).unwrap().contains("64 peers running") {
        assert_eq!(up.0.try_wait().unwrap(), None);
        std::thread::sleep(PATIENCE / 100);
    }
    eventually("the last peer reached all others", || {
        site.cli(&["--at", "p64", "members"]).success().matches("connected").count() == 63
    });
}

#[test]
#[ignore = "waits for a minute"]
fn an_idle_connection_is_closed_after_60_seconds() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let start = Instant::now();
    let mut socket = TcpStream::connect(peer.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(2 * PATIENCE)).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    assert!((60..70).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
}
