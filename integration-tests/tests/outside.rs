//! Web sources, SQL tables and harvests, against scripted servers on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axml_web::mock::{Server, Visit};
use serde_json::json;

use crate::harness::{Site, assert_contains};

const NS: &str = "xmlns:axml='urn:axml:1'";

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

fn serve_file(example: &str, visit: Visit) {
    let page = read(&format!("examples/{example}/site{}", visit.path()));
    visit.xml(page);
}

/// With `n=N`, it answers only once N requests have come, so it shows overlap without a clock.
fn echo() -> Server {
    Server::start(|visit| {
        let number = |name| visit.field(name).and_then(|text| text.parse::<usize>().ok()).unwrap_or(0);
        let (wanted, page) = (number("n"), number("page"));
        let met = visit.hold_until(|seen| seen.len() >= wanted);
        let next = format!("next='http://{}/pages?page={}'", visit.stream.local_addr().unwrap(), page + 1);
        let body = match visit.path() {
            "/pages" => format!("<page {}><item>{page}</item></page>", if page < 2 { &next } else { "" }),
            "/trap" => format!("<r {NS}><axml:call query='1 + 1'/></r>"),
            _ => format!("<r met='{met}'>{}{}</r>", visit.field("q").unwrap_or_default(), visit.seen.body),
        };
        visit.xml(body);
    })
}

#[test]
fn the_car_agent_overlaps_its_requests_and_then_guesses_them() {
    let held = Arc::new(AtomicUsize::new(0));
    let wanted = held.clone();
    let server = Server::start(move |visit| {
        // The second step has six requests, and a speculating run has all thirteen before any reply.
        let least = if visit.path().starts_with("/cars") { wanted.load(SeqCst) } else { 7 };
        if visit.hold_until(|seen| seen.len() >= least) {
            serve_file("car-reviews", visit);
        }
    });
    let site = Site::new();
    let peer = site.peer("p1", &["--allow-http", &server.host()]);
    let (agent, at) = (project("examples/car-reviews/agent.xq"), format!("site={}", server.url("")));
    let ask = |words: &[&str]| {
        peer.cli(&[words, &["-f", agent.to_str().unwrap(), "--var", &at]].concat()).success()
    };
    assert_eq!(ask(&["query"]), read("examples/car-reviews/agent.out"));
    assert_eq!(server.take().len(), 13);
    held.store(13, SeqCst);
    assert_eq!(ask(&["query", "--speculate"]), read("examples/car-reviews/agent.out"));
    assert_eq!(server.take().len(), 13);
    assert_contains(&ask(&["explain", "--analyze", "--speculate"]), "12 hits, 0 misses");
}

#[test]
fn a_request_is_sent_by_the_peer_that_wrote_it_and_lends_no_rights() {
    let (server, site) = (echo(), Site::new());
    let p1 = site.peer("p1", &["--allow-http", &server.host()]);
    let p2 = site.peer("p2", &["--join", &p1.invite()]);
    let (url, http) = (server.url("/"), format!("axml:http('{}')", server.url("/")));
    let call = |q| {
        format!(
            "<c><q>{q}</q><axml:call url='{url}?n=2'><axml:param name='q' select='../q'/></axml:call></c>"
        )
    };
    let document = format!("<d {NS}>{}{}</d>", call("a"), call("b"));
    p1.put("d", &document);
    assert_eq!(p2.values("doc('d@p1')//r ! (@met || .)"), ["truea", "trueb"]);
    server.take();
    p1.service(
        "wrap",
        &format!("declare variable $q external; axml:http('{url}', map {{ 'q': $q, 'n': 3 }})/r"),
    );
    assert_eq!(
        p2.values("(1 to 3) ! axml:call('wrap@p1', map { 'q': . }) ! (@met || .)"),
        ["true1", "true2", "true3"]
    );
    let manual = read("docs/web.md");
    p1.service(
        "pages",
        manual.split("```xquery").find(|block| block.contains("@next")).unwrap().split("```").next().unwrap(),
    );
    p1.service("trap", &format!("axml:http('{}')/r", server.url("/trap")));
    for peer in [&p1, &p2] {
        assert_eq!(
            peer.values(&format!("axml:call('pages@p1', map {{ 'url': '{url}pages' }}) ! string()")),
            ["0", "1", "2"]
        );
        assert_eq!(peer.values("axml:call('trap@p1')/* ! namespace-uri()"), ["urn:axml:inert"]);
    }
    p2.put("words", "<words><w>a</w><w>z</w></words>");
    let joined = format!(
        "for $r in axml:http('{url}?q=a')/r, $w in doc('words@p2')//w where $w = $r return string($w)"
    );
    assert_eq!(p1.values(&joined), ["a"]);

    server.take();
    p2.put("d", &document);
    p2.put("q", &format!("<d {NS}><axml:call query=\"doc('d@p1')/*/name(), {http}\"/></d>"));
    p1.service("same", "declare variable $x external; $x");
    assert_contains(&p2.refusal(&http), "--allow-http");
    assert_contains(&p1.refusal("doc('d@p2')//r"), "--allow-http");
    assert_contains(&p2.refusal("doc('q')"), "--allow-http");
    assert_contains(&p1.refusal("doc('q@p2')"), "on its word alone");
    assert_contains(
        &p2.refusal(&format!("axml:call('same@p1', map {{ 'x': <axml:call url='{url}'/> }})")),
        "on its word alone",
    );
    let nodes = format!("<node id='a' peer='p1'><query>{http}</query><send channel='c'/></node>");
    let root = "<node id='b' peer='p2'><query>axml:receive('c')</query></node>";
    site.write("plan.xml", format!("<plan xmlns='urn:axml:1'>{nodes}{root}</plan>"));
    assert_contains(&p2.cli(&["run", "plan.xml"]).failure(), "on its word alone");
    assert!(server.take().is_empty());
}

#[test]
fn a_post_needs_an_update_or_an_activation_and_hosts_outlive_a_restart() {
    let (server, site) = (echo(), Site::new());
    let mut peer = site.peer("p1", &["--allow-http", &server.host()]);
    peer.restart();
    let post = format!("axml:http('{}', map {{ 'axml:method': 'POST', 'a': 1 }})/r", server.url("/"));
    for (name, mode) in [("lazy", "lazy"), ("manual", "manual")] {
        let params =
            "<axml:param name='axml:method'>POST</axml:param><axml:param name='axml:body'>hi</axml:param>";
        peer.put(
            name,
            &format!("<d {NS}><axml:call url='{}' mode='{mode}'>{params}</axml:call></d>", server.url("/")),
        );
    }
    assert_contains(&peer.refusal(&post), "a POST is sent only");
    assert_contains(&peer.refusal("doc('lazy')"), "a POST is sent only");
    assert!(server.take().is_empty());
    peer.cli(&["activate", "manual"]).success();
    peer.update(&format!("insert node {post} as last into doc('manual')/d"));
    assert_eq!(peer.values("doc('manual')/d/r/string()"), ["hi", "a=1"]);
    assert_eq!(server.take().len(), 2);
}

#[test]
fn the_operators_give_what_the_manual_says() {
    let (manual, site) = (read("docs/web.md"), Site::new());
    let (peer, section) = (site.peer("p1", &[]), manual.split("With these variables:").nth(1).unwrap());
    let prolog = section.split("```").nth(1).unwrap().trim_start_matches("xquery");
    let rows: Vec<Vec<_>> =
        section.split("\n## ").next().unwrap().lines().map(|line| line.split('`').collect()).collect();
    let rows: Vec<_> = rows.iter().filter(|cells| cells[0].starts_with('|') && cells.len() == 5).collect();
    assert_eq!(rows.len(), 15);
    for cells in rows {
        assert_eq!(peer.values(&format!("{prolog}{}", cells[1])).join(" "), cells[3], "{}", cells[0]);
    }
}

#[test]
fn the_catalogue_unites_a_harvest_a_table_and_another_peer() {
    let (server, site) = (Server::start(|visit| serve_file("catalogue", visit)), Site::new());
    let shop = rusqlite::Connection::open(site.path().join("shop.db")).unwrap();
    shop.execute_batch(&read("examples/catalogue/shop.sql")).unwrap();
    let portal = site.peer("portal", &["--allow-http", &server.host(), "--database", "shop=shop.db"]);
    let library = site.peer("library", &["--join", &portal.invite()]);
    library.put("marc.xml", &read("examples/catalogue/marc.xml"));
    portal.cli(&["harvest", "archive", "--oai", &server.url("/oai.xml")]).success();
    let query = read("examples/catalogue/catalogue.xq");
    for optimize in [true, false] {
        let answer = portal.ask(json!({"query": query, "optimize": optimize})).unwrap().0;
        assert_eq!(answer.join("\n") + "\n", read("examples/catalogue/catalogue.out"));
    }
    assert_contains(&portal.cli(&["explain", "--analyze", &query]).success(), "= ?1");
    portal
        .service("since", "declare variable $year external; doc('sql:shop/books')//row[year > $year]/title");
    let since = "axml:call('since@portal', map { 'year': 1880 }) ! string()";
    assert_eq!(library.values(since), ["Germinal"]);
    shop.execute_batch("UPDATE books SET year = 1890").unwrap();
    assert_eq!(library.values(since).len(), 2);
    assert_contains(&library.refusal("doc('sql:shop/books')"), "no database");
}

/// A page of `ListRecords`. An identifier that starts with `-` is deleted.
fn records(ids: &[&str], version: usize, token: &str) -> String {
    let record = |id: &&str| match id.strip_prefix('-') {
        Some(id) => {
            format!("<record><header status='deleted'><identifier>{id}</identifier></header></record>")
        }
        None => format!(
            "<record><header><identifier>{id}</identifier></header><metadata><v>{id}{version}</v></metadata></record>"
        ),
    };
    let records: String = ids.iter().map(record).collect();
    oai(&format!("<ListRecords>{records}<resumptionToken>{token}</resumptionToken></ListRecords>"))
}

fn oai(content: &str) -> String {
    let date = "<responseDate>2026-05-04T09:00:00Z</responseDate>";
    format!("<OAI-PMH xmlns='http://www.openarchives.org/OAI/2.0/'>{date}{content}</OAI-PMH>")
}

#[test]
fn a_harvest_resumes_follows_changes_and_notices_a_loop() {
    let server = Server::start(|visit| {
        let (token, from, times) = (visit.field("resumptionToken"), visit.field("from"), visit.times());
        let page = match (visit.path(), token.as_deref(), from.as_deref(), times) {
            ("/loop", ..) => records(&["a"], 1, "again"),
            (_, None, None, _) => records(&["a", "b"], 1, "t &amp; 1"),
            (_, Some("t & 1"), _, 1) => "<broken".into(),
            (_, Some("t & 1"), ..) => records(&["c"], 1, ""),
            (_, None, Some("2026-05-04"), 1) => records(&["-a"], 2, "expires"),
            (_, Some("expires"), ..) => oai("<error code='badResumptionToken'/>"),
            (_, None, Some("2026-05-04"), 2) => records(&["-a", "b", "d", "d"], 2, ""),
            _ => oai("<error code='noRecordsMatch'/>"),
        };
        visit.xml(page);
    });
    let site = Site::new();
    let mut peer = site.peer("p1", &["--allow-http", &server.host()]);
    let stored = "doc('r')/harvest/record/string()";
    assert_contains(&peer.cli(&["harvest", "r", "--oai", &server.url("/oai")]).failure(), "cannot be read");
    peer.restart();
    assert_eq!(peer.values(stored), ["a1", "b1"]);
    peer.cli(&["harvest", "r"]).success();
    assert_eq!(peer.values(stored), ["a1", "b1", "c1"]);
    assert_contains(&peer.cli(&["harvest", "r"]).failure(), "badResumptionToken");
    for _ in 0..2 {
        peer.cli(&["harvest", "r"]).success();
        assert_eq!(peer.values(stored), ["b2", "c1", "d2"]);
    }
    assert_eq!(
        server
            .take()
            .iter()
            .filter(|seen| !seen.target.contains("from") && seen.target.contains("oai_dc"))
            .count(),
        1
    );
    assert_contains(
        &peer.cli(&["harvest", "r", "--oai", &server.url("/loop")]).failure(),
        "not a harvest of these",
    );
    assert_contains(&peer.cli(&["harvest", "l", "--oai", &server.url("/loop")]).failure(), "in a loop");
}

#[test]
fn feeds_are_merged_by_identifier() {
    let server = Server::start(|visit| {
        let item = |id, title| format!("<item><guid>{id}</guid><title>{title}</title></item>");
        let page = match (visit.path(), visit.times()) {
            ("/rss", 1) => format!("<rss><channel>{}{}</channel></rss>", item(2, "two"), item(1, "one")),
            ("/rss", _) => format!("<rss><channel>{}</channel></rss>", item(2, "TWO")),
            _ => "<feed xmlns='http://www.w3.org/2005/Atom'><entry><id>3</id><title>three</title></entry></feed>".into(),
        };
        visit.reply(200, &["Content-Type: text/plain"], page);
    });
    let site = Site::new();
    let peer = site.peer("p1", &["--allow-http", &server.host()]);
    for titles in [["one", "two", "three"], ["one", "TWO", "three"]] {
        peer.cli(&["harvest", "news", "--feed", &server.url("/rss"), "--feed", &server.url("/atom")])
            .success();
        assert_eq!(peer.values("doc('news')//*:title/string()"), titles);
    }
}
