//! The rows of `docs/limits.md` at their edges: the last size works, the next is refused with its
//! cause, and the peer keeps serving.
//!
//! Those that take gigabytes or minutes in a debug build are ignored by default:
//! `AXML_UNDER_TEST=$PWD/target/release/axml cargo test --test main limits:: -- --ignored --test-threads 1`

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::harness::{Peer, Site, assert_contains};

/// The answer, or the refusal.
type Outcome = Result<String, String>;

/// `attempt` works for `most`, and for `past` fails with `cause`.
#[track_caller]
fn between(peer: &Peer, [most, past]: [usize; 2], cause: &str, attempt: impl Fn(usize) -> Outcome) -> String {
    let answer = attempt(most).unwrap_or_else(|refusal| panic!("{most} is refused: {refusal:.300}"));
    assert_contains(&attempt(past).map(drop).expect_err(cause), cause);
    assert_eq!(peer.values("1 + 1"), ["2"]);
    answer
}

#[track_caller]
fn edge(peer: &Peer, most: usize, cause: &str, attempt: impl Fn(usize) -> Outcome) -> String {
    between(peer, [most, most + 1], cause, attempt)
}

/// For a query of each size. Gives the answer at the edge.
#[track_caller]
fn query_edge(peer: &Peer, most: usize, cause: &str, query: impl Fn(usize) -> String) -> String {
    edge(peer, most, cause, |size| ask(peer, query(size)))
}

fn ask(peer: &Peer, query: String) -> Outcome {
    peer.ask(json!({"query": query})).map(|(values, _)| values.join(" "))
}

fn send(peer: &Peer, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Outcome {
    let reply = peer.request(method, path, headers, body);
    if reply.status < 300 { Ok(reply.body) } else { Err(reply.body) }
}

fn put(peer: &Peer, name: &str, body: String) -> Outcome {
    send(peer, "PUT", &format!("/docs/{name}"), &[], &body)
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + core + &close.repeat(depth)
}

fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

/// `local:f($n)` calls itself until `$n` is 1, each time inside `around`.
fn recursion(around: &str, calls: usize) -> String {
    format!(
        "declare function local:f($n) {{ if ($n = 1) then 1 else {around} local:f($n - 1) }}; local:f({calls})"
    )
}

#[test]
fn documents() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    edge(peer, 10_000, "line 1, column 30002", |depth| put(peer, "deep", nest("<a>", "", "</a>", depth)));
    assert_eq!(peer.values("count(doc('deep')//a)"), ["10000"]);
    edge(peer, 10_000, "limit of 10000", |depth| put(peer, "a.json", nest("[", "", "]", depth)));
    // `html` and `body` are the first two levels.
    edge(peer, 1024, "limit of 1024", |depth| put(peer, "a.html", "<div>".repeat(depth - 2)));
    edge(peer, 65_535, "65,535 bytes", |length| put(peer, "a", format!("<{}/>", "a".repeat(length))));
    edge(peer, 1024, "axml:bad-name", |length| put(peer, &"a".repeat(length), "<a/>".into()));
    edge(peer, 64, "limit of 64", |depth| {
        let entities = each(depth - 1, |n| format!("<!ENTITY e{} '&e{n};'>", n + 1));
        put(peer, "a", format!("<!DOCTYPE a [<!ENTITY e0 'x'>{entities}]><a>&e{};</a>", depth - 1))
    });
    between(peer, [1024, 1060], "16 MiB plus 20 times", |uses| {
        put(
            peer,
            "a",
            format!("<!DOCTYPE a [<!ENTITY e '{}'>]><a>{}</a>", "x".repeat(16 << 10), "&e;".repeat(uses)),
        )
    });
}

#[test]
fn requests() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    edge(peer, 255, "1 to 255 bytes", |length| {
        send(peer, "POST", "/update", &[("idempotency-key", &"k".repeat(length))], r#"{"query": "()"}"#)
    });
    // The body and its `vars` are the first two levels.
    edge(peer, 127, "recursion limit", |depth| {
        let body = format!(r#"{{"query": "1", "vars": {{"v": {}}}}}"#, nest("[", "", "]", depth - 2));
        send(peer, "POST", "/query", &[], &body)
    });
    let answer = edge(peer, 1000, "more than 1000 nodes", |size| {
        let sender = |n| json!({"id": format!("n{n}"), "query": "1", "send": {"channel": "c"}});
        let root = json!({"id": "root", "query": "count(axml:receive('c'))"});
        let plan = json!({"nodes": Vec::from_iter((1..size).map(sender).chain([root]))});
        send(peer, "POST", "/run", &[], &json!({"query": plan.to_string()}).to_string())
    });
    assert_eq!(answer.trim(), "999");
}

#[test]
fn the_text_of_a_query() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    query_edge(peer, 1000, "1000 levels deep", |depth| nest("(", "1", ")", depth - 1));
    query_edge(peer, 1000, "1000 clauses", |count| "let $a := 1 ".repeat(count) + "return $a");
    query_edge(peer, 1_000_000, "at most 1000000", |arity| format!("function-arity(concat#{arity})"));
    query_edge(peer, 50, "at most 50 deep", |depth| {
        format!("matches('a', '{}')", nest("(", "a", ")", depth))
    });

    site.write("a.xml", "<a/>");
    let import = |n| format!("import module namespace m{n} = 'm{n}' at 'm{n}.xq';");
    for n in 0..=1000 {
        site.write(
            &format!("m{n}.xq"),
            format!("module namespace m = 'm{n}'; declare variable $m:v := {n};"),
        );
    }
    let answer = edge(peer, 1000, "at most 1000 modules", |count| {
        site.write("main.xq", each(count, import) + "$m999:v");
        let ran = site.cli(&["query", "-f", "main.xq", "a.xml"]);
        if ran.status == Some(0) { Ok(ran.stdout) } else { Err(ran.stderr) }
    });
    assert_eq!(answer, "999\n");
}

#[test]
fn values() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    query_edge(peer, 100_000, "FOAR0002", |digits| format!("{} > 0", "9".repeat(digits)));
    query_edge(peer, i32::MAX as usize, "FODT0001", |year| format!("xs:date('{year}-12-31')"));
    query_edge(peer, i32::MAX as usize, "FODT0002", |months| format!("xs:duration('P{months}M')"));
    query_edge(peer, i64::MAX as usize, "FODT0002", |seconds| format!("xs:duration('PT{seconds}S')"));
    query_edge(peer, u32::MAX as usize, "XPDY0130", |items| format!("count(1 to {items})"));
    query_edge(peer, 10_000, "FOFD1340", |width| format!("format-date(current-date(), '[Y,{width}]')"));
    assert_eq!(query_edge(peer, 100_000, "100000 deep", |calls| recursion("1 +", calls)), "100000");
}

#[test]
fn the_changes_of_an_update() {
    let site = Site::new();
    let peer = &site.peer("p1", &["--max-memory", "100MiB"]);
    let delete =
        |count| json!({"query": format!("let $b := doc('a')/a/b return delete nodes (1 to {count}) ! $b")});
    edge(peer, 204_800, "more than the 204800 changes", |count| {
        peer.put("a", "<a><b/></a>");
        send(peer, "POST", "/update", &[], &delete(count).to_string())
    });
    assert_eq!(peer.values("count(doc('a')/a/b)"), ["1"]);
}

#[test]
fn arrays_and_maps_nest_without_limit() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    let query = "let $a := fold-left(1 to 100000, [7], function($a, $n) { [$a] })
        let $m := fold-left(1 to 100000, map { 1: 8 }, function($m, $n) { map { 0: $m } })
        return (data($a), $a + 1, string(<a>{ $a }</a>), map:find($m, 1)?*, deep-equal($m, $m))";
    assert_eq!(peer.values(query), ["7", "8", "7", "8", "true"]);
}

#[test]
#[ignore = "takes gigabytes"]
fn large_documents() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    between(peer, [1 << 30, 1025 << 20], "too large", |length| {
        put(peer, "a", format!("<a>{}</a>", "x".repeat(length)))
    });
    between(peer, [511 << 20, 513 << 20], "512 MiB", |length| {
        put(peer, "a", format!("<a><!--{}--></a>", "x".repeat(length)))
    });
    between(peer, [1024, 1040], "lack more cells", |rows| {
        put(peer, "a.csv?header=1", each(1024, |n| format!("c{n},")) + "last" + &"\n1".repeat(rows))
    });
}

#[test]
#[ignore = "takes gigabytes"]
fn large_queries() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    edge(peer, 64 << 20, "64 MiB", |length| {
        let empty = r#"{"query": "1"}"#;
        send(
            peer,
            "POST",
            "/query",
            &[],
            &empty.replace('1', &format!("1{}", " ".repeat(length - empty.len()))),
        )
    });
    between(peer, [50_000_000, 50_000_002], "50000000 calls in a row", |calls| {
        ask(peer, recursion("", calls))
    });
    between(peer, [2, 1000], "32 MiB", |times| {
        ask(peer, format!(r"matches('a', '(\p{{L}}{{100}}){{{times}}}')"))
    });
    between(peer, [10, 40], "backtracks", |length| {
        ask(peer, format!(r"matches('{}', '^(a*)*\1b')", "a".repeat(length)))
    });
    query_edge(peer, 2048, "XPDY0130", |mebibytes| {
        format!(
            "let $s := string-join((1 to 1048576) ! 'x') return string-length(string-join((1 to {mebibytes}) ! $s))"
        )
    });
}

#[test]
#[ignore = "takes minutes in a debug build"]
fn many_calls() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    let call = |service, n: &str| {
        format!("<axml:call service='{service}'><axml:param name='n'>{n}</axml:param></axml:call>")
    };
    let again = call("down", "{ $n - 1 }");
    peer.service(
        "down",
        &format!("declare variable $n as xs:integer external; if ($n = 1) then <end/> else {again}"),
    );
    query_edge(peer, 1000, "more than 1000 deep", |depth| {
        format!("axml:call('down', map {{ 'n': {depth} }})")
    });
    peer.service("one", "declare variable $n external; <x/>");
    let answer = query_edge(peer, 250_000, "more than 250000 calls", |count| {
        peer.put(
            "wide",
            &format!("<r xmlns:axml='urn:axml:1'>{}</r>", each(count, |n| call("one", &n.to_string()))),
        );
        "count(doc('wide')//x)".into()
    });
    assert_eq!(answer, "250000");
}

#[test]
#[ignore = "takes minutes in a debug build"]
fn many_watches() {
    let site = Site::new();
    let peer = &site.peer("p1", &[]);
    peer.put("a", "<a/>");
    let watch = |n| json!({"query": format!("doc('a')/a/b[@id = '{n}']")});
    let request =
        ureq::post(format!("{}/watch", peer.url)).header("authorization", format!("Bearer {}", peer.token));
    let response =
        request.config().proxy(None).build().send(json!(Vec::from_iter((0..100_000).map(watch))).to_string());
    let mut lines = BufReader::new(response.unwrap().into_body().into_reader()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().filter(|line| line.contains("synced")).take(100_000).count(), 100_000);
    let refusal = send(peer, "POST", "/watch", &[], &watch(100_000).to_string()).unwrap_err();
    assert_contains(&refusal, "at most 100000 watches");
    peer.update("insert node <b id='99999'/> into doc('a')/a");
    assert_contains(&lines.find(|line| line.contains("add")).unwrap(), "99999");
}
