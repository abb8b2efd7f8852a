//! Requests against scripted servers, and predictions from what they answered.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use axml_functions::Need;
use axml_functions::output::value_text;
use axml_xdm::{Atomic, MapBuilder, Result};

use crate::mock::{Server, Visit};
use crate::reply::Reply;
use crate::{Access, Limits, Request, Secret, Session, Web};

pub fn request(url: &str, params: &[(&str, &str)]) -> Request {
    let mut map = MapBuilder::new();
    params.iter().for_each(|(name, value)| map.push(Atomic::string(*name), (*value).into()));
    Request::new(url, &map.finish(), false).unwrap()
}

fn limits() -> Limits {
    Limits { size: 1 << 20, back_off: Duration::from_millis(1), ..Limits::default() }
}

/// The secret `key` belongs to the first server.
pub fn web(servers: &[&Server], limits: Limits) -> Web {
    let hosts: Vec<crate::HostRule> = servers.iter().map(|server| server.host().parse().unwrap()).collect();
    let secret = Secret::new(hosts[0].clone(), "Authorization: Bearer opensesame").unwrap();
    Web::new(Access { hosts, secrets: [("key".into(), secret)].into() }, limits)
}

pub fn finish(session: &Session, request: &Request) -> Result<String> {
    let mut seen = 0;
    loop {
        match session.poll(request, Need::Now)? {
            Some(value) => {
                return Ok(value.iter().map(|item| value_text(&item).unwrap().to_string()).collect());
            }
            None => seen = session.wait(seen, || false),
        }
    }
}

fn get(web: &Web, url: &str, params: &[(&str, &str)]) -> String {
    finish(&web.session(), &request(url, params))
        .unwrap_or_else(|error| format!("error: {}", error.message()))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[track_caller]
fn assert_fails(answer: String, cause: &str) {
    assert!(answer.starts_with("error") && answer.contains(cause), "{answer}");
}

#[test]
fn replies_are_read_by_their_type_and_parameters_stay_text() {
    let server = Server::start(|visit| match visit.path() {
        "/json" => visit.reply(200, &["Content-Type: application/ld+json"], r#"{"a":[1]}"#),
        "/html" => visit.reply(200, &["Content-Type: text/html; charset=latin1"], b"<p>caf\xE9"),
        "/csv" => visit.reply(200, &["Content-Type: text/csv"], "a,b\n1,2\n"),
        "/calls" => visit.xml("<r xmlns:a='urn:axml:1'><a:call service='s'/><a:process/></r>"),
        "/gzip" => visit.reply(200, &["Content-Encoding: gzip"], gzip(b"packed")),
        "/empty" => visit.reply(204, &["Content-Encoding: gzip"], ""),
        _ => {
            let echo = format!("{:?} {:?}", visit.field("fixed"), visit.field("q"));
            visit.reply(200, &[], echo);
        }
    });
    let web = web(&[&server], limits());
    let get = |path, params| get(&web, &server.url(path), params);
    assert_eq!(get("/json", &[]), r#"{"a":[1]}"#);
    assert!(get("/html", &[]).contains("<p>café</p>"));
    assert_eq!(get("/csv", &[]), "a,b\n1,2\n");
    assert_eq!(get("/csv", &[("axml:format", "csv")]), "<csv><row><a>1</a><b>2</b></row></csv>");
    assert!(get("/calls", &[]).contains("<inert:call xmlns:inert=\"urn:axml:inert\""));
    assert!(get("/calls", &[]).contains("<inert:process"));
    assert_eq!(get("/gzip", &[]), "packed");
    assert_eq!(get("/empty", &[]), "");
    assert_eq!(get("/?fixed=1", &[("q", "a&fixed=2 #é\r\n")]), r#"Some("1") Some("a&fixed=2 #é\r\n")"#);
}

#[test]
fn every_redirect_is_checked_and_a_secret_stays_with_its_host() {
    let (friend, stranger) =
        (Server::start(|visit| visit.xml("<f/>")), Server::start(|visit| visit.xml("<s/>")));
    let server = Server::start(|visit| match (visit.field("to"), visit.path()) {
        (Some(to), _) => visit.reply(302, &[&format!("Location: {to}")], ""),
        (_, "/charset") => visit.reply(200, &["Content-Type: text/plain; charset=opensesame"], "x"),
        (_, "/type") => visit.reply(200, &["Content-Type: image/opensesame"], [0]),
        (_, "/loop") => visit.reply(307, &["Location: /loop"], ""),
        _ => {
            let head = visit.seen.head.clone();
            visit.reply(200, &[], head);
        }
    });
    let web = web(&[&server, &friend], limits());
    let key = ("axml:secret", "key");
    assert_eq!(get(&web, &server.url("/"), &[("to", &friend.url("/")), key]), "<f/>");
    assert!(server.take()[0].head.contains("bearer opensesame"));
    assert!(!friend.take()[0].head.contains("opensesame"));
    assert_fails(get(&web, &friend.url("/"), &[key]), "goes only to");
    for path in ["/echo", "/charset", "/type"] {
        assert_fails(get(&web, &server.url(path), &[key]), "withheld");
    }
    assert_fails(get(&web, &stranger.url("/"), &[]), "--allow-http");
    assert_fails(get(&web, &server.url("/"), &[("to", &stranger.url("/"))]), "--allow-http");
    assert_fails(get(&web, &server.url("/"), &[("to", "file:///nothing")]), "only http and https");
    assert_fails(get(&web, &format!("http://{}@{}/", server.host(), stranger.host()), &[]), "credentials");
    assert_fails(get(&web, &server.url("/loop"), &[]), "more than 10 redirects");
    assert!(stranger.take().is_empty() && friend.take().is_empty());
}

#[test]
fn failures_that_may_pass_are_retried_but_a_post_is_not() {
    let server = Server::start(|visit| match (visit.path(), visit.times()) {
        ("/busy", 1) => visit.reply(429, &["Retry-After: 1"], ""),
        ("/flaky", 1) => drop(visit),
        ("/flaky", 2) | ("/down", _) => visit.reply(503, &[], ""),
        ("/closed", _) => visit.reply(503, &["Retry-After: Fri, 01 Jan 2100 00:00:00 GMT"], ""),
        ("/absent", _) => visit.reply(404, &[], ""),
        _ => visit.xml("<ok/>"),
    });
    let (web, started) = (web(&[&server], limits()), Instant::now());
    assert_eq!(get(&web, &server.url("/busy"), &[]), "<ok/>");
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(get(&web, &server.url("/flaky"), &[]), "<ok/>");
    server.take();
    for (path, method, cause, attempts) in [
        ("/down", "GET", "503", 4),
        ("/down", "POST", "503", 1),
        ("/closed", "GET", "pause", 1),
        ("/absent", "GET", "404", 1),
    ] {
        assert_fails(get(&web, &server.url(path), &[("axml:method", method)]), cause);
        assert_eq!(server.take().len(), attempts, "{method} {path}");
    }
}

#[test]
fn slow_endless_and_malformed_replies_fail_with_their_cause() {
    fn flood(mut visit: Visit, chunk: &[u8], pause: Duration) {
        _ = visit.stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while visit.stream.write_all(chunk).is_ok() {
            std::thread::sleep(pause);
        }
    }
    let server = Server::start(|mut visit| match visit.path() {
        "/silent" => std::thread::sleep(Duration::from_secs(5)),
        "/drip" => flood(visit, b"x", Duration::from_millis(10)),
        "/endless" => flood(visit, &[b'x'; 65536], Duration::ZERO),
        "/short" => drop(visit.stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc")),
        "/babble" => drop(visit.stream.write_all(b"what?\r\n\r\n")),
        "/json" => visit.reply(200, &["Content-Type: application/json"], "{"),
        "/binary" => visit.reply(200, &["Content-Type: image/png"], [0, 1]),
        _ => visit.xml("<a><b></a>"),
    });
    let hasty = web(&[&server], Limits { time: Duration::from_millis(200), ..limits() });
    for path in ["/silent", "/drip"] {
        assert_fails(get(&hasty, &server.url(path), &[]), "within 200ms");
    }
    let web = web(&[&server], limits());
    for (path, cause) in [
        ("/endless", "larger than"),
        ("/short", "/short"),
        ("/babble", "protocol"),
        ("/json", "cannot be read"),
        ("/binary", "not text"),
        ("/xml", "cannot be read"),
    ] {
        assert_fails(get(&web, &server.url(path), &[]), cause);
    }
}

#[test]
fn the_limits_of_a_request_hold_at_their_edges() {
    let server = Server::start(|visit| {
        let number = visit.field("n").map_or(0, |n| n.parse().unwrap());
        match visit.path() {
            "/plain" => visit.reply(200, &[], vec![b'x'; number]),
            "/coded" => visit.reply(200, &["Content-Encoding: gzip"], gzip(&vec![b'x'; number])),
            "/file.gz" => visit.reply(200, &[], gzip(&vec![b'x'; number])),
            "/twice.gz" => visit.reply(200, &[], gzip(&gzip(b"x"))),
            "/secret.gz" => visit.reply(200, &[], gzip(&b"opensesame".repeat(9))),
            "/hops" if number > 0 => visit.reply(302, &[&format!("Location: /hops?n={}", number - 1)], ""),
            _ => visit.reply(200, &[], "there"),
        }
    });
    let web = web(&[&server], Limits { size: 1000, ..limits() });
    let get = |path, params: &[_]| get(&web, &server.url(path), params);
    for path in ["/plain", "/coded", "/file.gz"] {
        assert_eq!(get(path, &[("n", "1000")]).len(), 1000, "{path}");
        assert_fails(get(path, &[("n", "1001")]), "larger than 1000 bytes");
    }
    assert_fails(get("/twice.gz", &[]), "inside a gzip file");
    assert_fails(get("/secret.gz", &[("axml:secret", "key")]), "withheld");
    assert_eq!(get("/hops", &[("n", "10")]), "there");
    assert_fails(get("/hops", &[("n", "11")]), "more than 10 redirects");

    let address = |length: usize| format!("{:x<length$}", server.url("/"));
    let is_accepted = |length| Request::new(&address(length), &MapBuilder::new().finish(), false).is_ok();
    assert_eq!([32 << 10, (32 << 10) + 1].map(is_accepted), [true, false]);
}

#[test]
fn an_unchanged_reply_is_not_sent_again() {
    let server = Server::start(|visit| match visit.seen.head.contains("if-none-match: \"1\"") {
        true => visit.reply(304, &[], ""),
        false if visit.times() == 1 => visit.reply(200, &["ETag: \"1\""], "first"),
        false => visit.reply(200, &[], "unconditional"),
    });
    let web = web(&[&server], limits());
    assert_eq!([(); 2].map(|()| get(&web, &server.url("/"), &[])), ["first", "first"]);
    assert_eq!(server.take().len(), 2);
}

#[test]
fn a_host_is_asked_so_much_at_once_and_real_requests_go_first() {
    let (open, peak) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let highest = peak.clone();
    let server = Server::start(move |visit| {
        highest.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        visit.hold_until(|seen| seen.len() >= 4 && seen.iter().any(|seen| seen.target == "/real"));
        open.fetch_sub(1, SeqCst);
        visit.xml("<a/>");
    });
    let session = web(&[&server], Limits { per_host: 4, ..limits() }).session();
    let guesses: Vec<_> = (0..20).map(|number| request(&server.url(&format!("/{number}")), &[])).collect();
    guesses.iter().for_each(|guess| drop(session.poll(guess, Need::Guess)));
    assert_eq!(finish(&session, &request(&server.url("/real"), &[])).unwrap(), "<a/>");
    guesses.iter().for_each(|guess| drop(finish(&session, guess).unwrap()));
    let seen = server.take();
    assert_eq!((peak.load(SeqCst), seen.len()), (4, 21));
    assert!(seen[..4].iter().any(|seen| seen.target == "/real"));
}

#[test]
fn only_so_many_guesses_are_unconfirmed() {
    let server = Server::start(|visit| visit.xml("<a/>"));
    let session = web(&[&server], limits()).session();
    let numbered = |number: usize| request(&server.url(&format!("/{number}")), &[]);
    let misses_after = |number| {
        session.poll(&numbered(number), Need::Guess).unwrap();
        session.tally().misses
    };
    assert_eq!(Vec::from_iter((1..=257).map(misses_after))[254..], [255, 256, 256]);
    finish(&session, &numbered(1)).unwrap();
    assert_eq!([session.tally().misses, misses_after(257)], [255, 256]);
}

#[test]
fn a_guess_has_no_effect_and_no_error() {
    let server =
        Server::start(|visit| if visit.times() == 1 { visit.reply(404, &[], "") } else { visit.xml("<a/>") });
    let session = web(&[&server], limits()).session();
    let (post, page) =
        (request(&server.url("/post"), &[("axml:method", "post")]), request(&server.url("/"), &[]));
    for (request, need) in [(&post, Need::Guess), (&post, Need::Soon), (&page, Need::Guess)] {
        assert!(session.poll(request, need).unwrap().is_none());
    }
    session.wait(0, || false);
    assert!(session.poll(&page, Need::Guess).unwrap().is_none());
    assert_eq!(finish(&session, &page).unwrap(), "<a/>");
    assert!(server.take().iter().all(|seen| seen.method == "GET"));
}

/// The predictor and its reply for `path`, after these paths had these replies.
fn predicted(examples: &[(&str, &str)], path: &str) -> Option<(&'static str, String)> {
    let (memory, at) =
        (crate::memory::Memory::default(), |path| request(&format!("http://site.test{path}"), &[]));
    for (path, body) in examples {
        memory.learn(&at(path), Reply { body: body.to_string().into(), ..Reply::default() });
    }
    memory
        .predict(&at(&path))
        .map(|made| (made.by.name(), String::from_utf8(made.reply.body.into()).unwrap()))
}

#[test]
fn predictors_repeat_classify_and_rebuild() {
    let is = |by, body: &str| Some((by, body.to_owned()));
    let classes = [
        ("/p?city=a&kind=coupe", "fast"),
        ("/p?city=b&kind=coupe", "fast"),
        ("/p?city=b&kind=van", "slow"),
        ("/p?city=c&kind=van", "slow"),
    ];
    assert_eq!(predicted(&classes, "/p?city=b&kind=van"), is("cache", "slow"));
    assert_eq!(predicted(&classes, "/p?city=c&kind=coupe"), is("classifier", "fast"));
    assert_eq!(predicted(&classes, "/other?city=c"), None);
    let slugs = [("/f?m=Dodge+Neon", "see /cars/dodge-neon.html"), ("/f?m=Kia", "see /cars/kia.html")];
    assert_eq!(predicted(&slugs, "/f?m=Ford+Focus"), is("transducer", "see /cars/ford-focus.html"));
    let chance = [("/item/7", "version=1 next=/review/7"), ("/item/1", "version=1 next=/review/1")];
    assert_eq!(predicted(&chance, "/item/42"), is("transducer", "version=1 next=/review/42"));
    assert_eq!(predicted(&[("/s/Neon-2", "/full/Neon")], "/s/Focus-2"), is("transducer", "/full/Focus"));
}
