//! The HTTP interface.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::{PATIENCE, Peer, Site, assert_contains, eventually};

/// Fails only after far more than one buffer of output.
const FAILS_LATE: &str =
    "for $n in 1 to 40000 return if ($n < 40000) then <n>{$n}</n> else error((), 'too late')";

/// Sends the head and the start of a request by hand.
pub fn begin(peer: &Peer, line: &str, length: usize, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(peer.url.trim_start_matches("http://")).unwrap();
    socket.write_all(written(peer, line, length, body).as_bytes()).unwrap();
    socket
}

fn written(peer: &Peer, line: &str, length: usize, body: &str) -> String {
    let fields = format!("host: x\r\nauthorization: Bearer {}\r\ncontent-length: {length}", peer.token);
    format!("{line} HTTP/1.1\r\n{fields}\r\n\r\n{body}")
}

#[test]
fn every_request_needs_the_token() {
    let site = Site::new();
    let [mut p1] = site.network();
    for token in [String::new(), "wrong".into(), p1.token[..10].into()] {
        p1.token = token;
        for (method, path) in
            [("GET", "/status"), ("PUT", "/docs/d"), ("POST", "/invite"), ("GET", "/nowhere")]
        {
            assert_eq!(p1.request(method, path, &[], "").status, 401, "{method} {path}");
        }
    }
}

#[test]
fn versions_guard_writes_and_spare_reads() {
    let site = Site::new();
    let [p1] = site.network();
    let first = p1.request("PUT", "/docs/a/b%20c.xml", &[("if-none-match", "*")], "<one/>");
    assert_eq!(first.status, 201);
    let tag = first.header("etag");
    let status = |method, header, value, body| {
        p1.request(method, "/docs/a/b%20c.xml", &[(header, value)], body).status
    };
    assert_eq!(status("GET", "if-none-match", tag, ""), 304);
    assert_eq!(status("PUT", "if-none-match", "*", "<lost/>"), 412);
    assert_eq!(status("PUT", "if-match", "\"nonsense\"", "<lost/>"), 412);
    assert_eq!(status("PUT", "if-match", tag, "<two/>"), 200);
    assert_eq!(status("PUT", "if-match", tag, "<lost/>"), 412);
    assert_eq!(status("DELETE", "if-match", tag, ""), 412);
    assert_eq!(p1.request("GET", "/docs/a/b%20c.xml@p1", &[], "").success(), "<two/>\n");
    assert_eq!(status("DELETE", "if-match", "*", ""), 204);
    assert_eq!(status("GET", "accept", "*/*", ""), 404);
}

#[test]
fn bad_requests_get_a_status_a_code_and_a_cause() {
    let site = Site::new();
    let [p1, _p2] = site.network();
    let malformed_and_long = format!("<a></b>{}", " ".repeat(8 << 20));
    for (method, path, body, status, code, cause) in [
        ("POST", "/query", "1 + 1", 400, "axml:bad-request", "JSON"),
        ("POST", "/query", r#"{"query": "1", "frehs": true}"#, 400, "axml:bad-request", "frehs"),
        ("POST", "/query", r#"{"query": "1 + 'a'"}"#, 400, "XPTY0004", "xs:string"),
        ("POST", "/query?output=yaml", r#"{"query": "1"}"#, 400, "axml:bad-request", "output"),
        ("GET", "/query", "", 405, "axml:no-route", "POST"),
        ("GET", "/nowhere", "", 404, "axml:no-route", "/nowhere"),
        ("PUT", "/docs/d", &malformed_and_long, 400, "axml:malformed", "line 1"),
        ("PUT", "/docs/d@p2", "<d/>", 403, "axml:not-owner", "p2"),
        ("PUT", "/docs/%ff", "<d/>", 400, "axml:bad-request", "UTF-8"),
        ("PUT", "/services/s", "for $x in", 400, "XPST0003", "s: "),
    ] {
        let reply = p1.request(method, path, &[], body);
        let error = &serde_json::from_str::<Value>(&reply.body).unwrap()["error"];
        assert_eq!((reply.status, error["code"].as_str().unwrap()), (status, code), "{method} {path}");
        assert_contains(error["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_failure_midway_never_looks_like_an_answer() {
    let site = Site::new();
    let [p1] = site.network();
    assert!(
        p1.try_request("POST", "/query", &[], json!({"query": FAILS_LATE}).to_string().as_bytes()).is_err()
    );
    assert_contains(&p1.refusal(FAILS_LATE), "too late");
    assert_contains(&p1.cli(&["query", FAILS_LATE]).failure(), "too late");
}

#[test]
fn a_long_answer_arrives_whole() {
    let site = Site::new();
    let [p1] = site.network();
    let want: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(p1.request("POST", "/query", &[], r#"{"query": "1 to 100000"}"#).success() == want);
}

#[test]
fn an_upload_that_is_cut_short_stores_nothing() {
    let site = Site::new();
    let [p1] = site.network();
    let mut socket = begin(&p1, "PUT /docs/cut.csv", 1000, "a,b\n1,2\n");
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    let _ = socket.read_to_end(&mut Vec::new());
    assert_eq!(p1.request("GET", "/docs/cut.csv", &[], "").status, 404);
}

#[test]
fn hanging_up_cancels_the_query() {
    let site = Site::new();
    let [p1] = site.network();
    let running = || {
        serde_json::from_str::<Value>(&p1.request("GET", "/status", &[], "").success()).unwrap()["requests"]
            .take()
    };
    let endless = "count(for $a in 1 to 1000000, $b in 1 to 1000000 where string($a * $b) = string($a + $b) || 'x' return 1)";
    let body = json!({"query": endless}).to_string();
    let socket = begin(&p1, "POST /query", body.len(), &body);
    eventually("the query began", || running() == 1);
    drop(socket);
    eventually("the query ended", || running() == 0);
}

#[test]
fn quick_connections_keep_their_order_and_wait_for_no_slow_one() {
    let site = Site::new();
    let [p1] = site.network();
    let ask = |client: &mut BufReader<TcpStream>, queries: &[&str]| {
        let bodies = queries.iter().map(|query| json!({"query": query}).to_string());
        let requests: String = bodies.map(|body| written(&p1, "POST /query", body.len(), &body)).collect();
        client.get_mut().write_all(requests.as_bytes()).unwrap();
    };
    let answer = |client: &mut BufReader<TcpStream>| {
        client.lines().map(Result::unwrap).skip_while(|line| !line.is_empty()).nth(1).unwrap()
    };
    let connect = |_| {
        let socket = TcpStream::connect(p1.url.trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        BufReader::new(socket)
    };
    let (mut clients, mut slow): (Vec<_>, _) = ((0..8).map(connect).collect(), Vec::new());
    for round in 0..160 {
        let [first, second] = [round, -1 - round].map(|number: i32| number.to_string());
        clients.iter_mut().for_each(|client| ask(client, &[&first, &second]));
        for client in &mut clients {
            assert_eq!([answer(client), answer(client)], [&*first, &*second]);
        }
        if round % 40 == 30 {
            slow.extend(clients.pop());
            ask(slow.last_mut().unwrap(), &["some $n in 1 to 4000000000 satisfies string($n) = ''"]);
        }
    }
    let running = || p1.request("GET", "/queries", &[], "").success().matches("satisfies").count();
    eventually("the slow queries ran", || running() == 4);
    drop(slow);
    eventually("the slow queries were cancelled", || running() == 0);
}

#[test]
fn a_json_number_is_a_decimal_where_one_is_declared() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p2.put("d", "<d><e>0.1</e><e>0.2</e></d>");
    let ask = |declared: &str, body: &str, value: serde_json::Value| {
        let query = format!("declare variable $x {declared} external; {body}");
        p1.ask(json!({"query": query, "vars": {"x": value}})).map(|(values, _)| values.concat())
    };
    assert_eq!(ask("as xs:decimal", "$x * 3", json!(0.1)).unwrap(), "0.3");
    assert_eq!(ask("as xs:decimal?", "$x", json!(-1e-7)).unwrap(), "-0.0000001");
    assert_eq!(ask("as xs:decimal", "$x", json!(u64::MAX)).unwrap(), u64::MAX.to_string());
    assert_eq!(ask("as xs:int", "$x", json!(7)).unwrap(), "7");
    let remote = "doc('d@p2')//e[xs:decimal(.) = $x * 2]/string()";
    assert_eq!(ask("as xs:decimal", remote, json!(0.1)).unwrap(), "0.2");
    assert_eq!(ask("", "$x instance of xs:double", json!(0.1)).unwrap(), "true");
    assert_contains(&ask("as xs:integer", "$x", json!(0.5)).unwrap_err(), "FORG0001");
    assert_contains(&ask("as xs:decimal", "$x", json!(1.0 / 3.0)).unwrap_err(), "more than 15 digits");
}
