//! Casting, validation and sending, on the newspaper example.

use crate::harness::{Peer, Site, assert_contains};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/newspaper");
const READER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/newspaper/reader.dtd");

fn newspaper(site: &Site) -> [Peer<'_>; 3] {
    let peers = site.network();
    for (at, file) in
        [(0, "p1/gazette.xml"), (1, "p2/town.xml"), (1, "p2/events.xq"), (1, "p2/temperature.xq")]
    {
        peers[at].cli(&["put", &format!("{EXAMPLE}/{file}")]).success();
    }
    peers
}

#[test]
fn the_temperature_is_filled_in_and_the_events_stay_a_call() {
    let site = Site::new();
    let [p1, p2, _] = newspaper(&site);
    assert_eq!(p1.cli(&["cast", "gazette.xml", "--to", READER, "--check"]).success(), "safe\n");
    let cast = p1.cli(&["cast", "gazette.xml", "--to", READER]).success();
    assert_contains(&cast, "<temperature>9</temperature>\n  <axml:call service=\"events@p2\"/>");
    site.write("cast.xml", cast);
    assert_eq!(site.cli(&["validate", "--file", "cast.xml", "--type", READER]).success(), "valid\n");
    let stored = p1.cli(&["validate", "gazette.xml", "--type", READER]);
    assert_eq!(stored.status, Some(3));
    assert_contains(&stored.stderr, "/gazette: child 2 is call:temperature");

    site.write("plain.dtd", std::fs::read_to_string(READER).unwrap().replace(" | call:events", ""));
    let risky = p1.cli(&["cast", "gazette.xml", "--to", "plain.dtd", "--check"]);
    assert_eq!((risky.status, &*risky.stdout), (Some(3), "possible\n"));
    assert_contains(&risky.stderr, "call:events returns (market)");
    assert_eq!(p1.cli(&["cast", "gazette.xml", "--to", "plain.dtd"]).status, Some(3));
    let attempt = ["cast", "gazette.xml", "--to", "plain.dtd", "--try"];
    assert_contains(
        &p1.cli(&attempt).failure(),
        "service events@p2 at /gazette/axml:call[2] returned (concert, market)",
    );
    p2.cli(&["update", "delete node doc('town.xml')//market"]).success();
    assert_contains(&p1.cli(&attempt).success(), "<concert>Brass on the bridge</concert>");

    p2.service(
        "temperature",
        "declare option axml:returns '(temperature)'; declare variable $town external; <rain/>",
    );
    assert_contains(
        &p1.cli(&["cast", "gazette.xml", "--to", READER]).failure(),
        "temperature@p2: it returned (rain)",
    );
}

#[test]
fn calls_in_answers_are_made_to_the_depth_and_keep_their_meaning() {
    let site = Site::new();
    let [p1, p2] = site.network();
    p2.service("first", "declare option axml:returns '(a, call:rest)'; <a/>, <axml:call service='rest'/>");
    p2.service("rest", "declare option axml:returns '(a)'; <a/>");
    p1.put("r", "<r xmlns:axml='urn:axml:1'><axml:call service='first@p2'/></r>");
    site.write("all.dtd", "\u{feff}<!ELEMENT r (a, a)>\r\n<!ELEMENT a EMPTY>\r\n");
    site.write("some.dtd", "<!ELEMENT r (a, call:rest)><!ELEMENT a EMPTY>");
    assert_contains(&p1.cli(&["cast", "r", "--to", "all.dtd"]).success(), "<a/><a/></r>");
    assert_eq!(p1.cli(&["cast", "r", "--to", "all.dtd", "--depth", "1", "--check"]).stdout, "impossible\n");
    assert_contains(&p1.cli(&["cast", "r", "--to", "some.dtd"]).success(), "service=\"rest@p2\"");
}

#[test]
fn a_sent_document_has_the_required_type_and_inert_calls() {
    let site = Site::new();
    let [p1, _p2, p3] = newspaper(&site);
    let send = |name, calls| p1.cli(&["send", "gazette.xml", "--to", "p3", "--as", name, "--calls", calls]);
    let children = |name: &str| p3.values(&format!("doc('{name}')/*/*/local-name()")).join(" ");
    p3.cli(&["require", "news/*", READER]).success();
    assert_contains(&send("news/1", "leave").failure(), "does not have the type that p3 requires");
    assert_contains(&send("news/1", "make").failure(), "market");
    send("news/1", "cast").success();
    assert_contains(&send("news/1", "cast").failure(), "exists already");
    assert_eq!(children("news/1"), "headline temperature call");
    p3.cli(&["accept", "news/1"]).success();
    assert_eq!(children("news/1"), "headline temperature concert market");
    p3.cli(&["require", "news/*", "--stop"]).success();
    send("news/2", "leave").success();
    send("news/3", "make").success();
    assert_eq!(
        [children("news/2"), children("news/3")],
        ["headline call call", "headline temperature concert market"]
    );
}
