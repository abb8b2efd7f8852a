//! Joining, restarting, leaving, and peers that die or freeze.

use serde_json::json;

use crate::harness::{Peer, Site, assert_contains, eventually};

fn members(peer: &Peer) -> Vec<String> {
    let table = peer.cli(&["members"]).success();
    table.lines().skip(1).map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_network_works_and_grows_without_its_first_peer() {
    let site = Site::new();
    let [mut p1, p2, mut p3] = site.network();
    p3.put("notes", "<n>kept</n>");
    p1.kill();
    let before = (p3.url.clone(), p3.token.clone());
    p3.restart();
    assert_eq!((p3.url.clone(), p3.token.clone()), before);
    let p4 = site.peer("p4", &["--join", &p2.invite()]);
    assert_eq!(p4.values("string(doc('notes@p3'))"), ["kept"]);
    eventually("p4 reached all that are up", || {
        members(&p4) == ["p1 away", "p2 connected", "p3 connected", "p4 self"]
    });
}

#[test]
fn a_crowd_answers_one_query_and_recovers_from_a_quarter_being_killed() {
    let site = Site::new();
    let mut peers: [Peer; 12] = site.network();
    for (number, peer) in (1..).zip(&peers) {
        peer.put("stock", &format!("<stock count='{number}'/>"));
    }
    let sum = |asker: &Peer, partial: bool| {
        let query = "sum(collection('stock@*')/stock/xs:integer(@count))";
        asker.ask(json!({"query": query, "partial": partial})).map(|(values, _)| values.concat())
    };
    eventually("all were counted", || sum(&peers[11], false) == Ok("78".into()));
    peers[..3].iter_mut().for_each(Peer::kill);
    assert!(sum(&peers[11], false).is_err());
    eventually("the survivors were counted", || sum(&peers[11], true) == Ok("72".into()));
    peers[..3].iter_mut().for_each(Peer::restart);
    for peer in &peers {
        eventually("none was away", || members(peer).iter().all(|member| !member.ends_with("away")));
    }
    eventually("all were counted again", || sum(&peers[0], false) == Ok("78".into()));
}

#[test]
fn a_ticket_works_once() {
    let site = Site::new();
    let [p1] = site.network();
    let ticket = p1.invite();
    let _p2 = site.peer("p2", &["--join", &ticket]);
    assert_contains(&site.cli(&["serve", "--name", "p3", "--join", &ticket]).failure(), "used up");
    assert_eq!(site.cli(&["serve", "--name", "p3", "--join", &ticket[..30]]).status, Some(2));
}

#[test]
fn a_folder_serves_one_peer_under_one_name() {
    let site = Site::new();
    let [mut p1] = site.network();
    assert_contains(&p1.cli(&["serve"]).failure(), "already running");
    assert_eq!(p1.values("1"), ["1"]);
    p1.kill();
    // The token must not go to whatever has the port now.
    let _successor = std::net::TcpListener::bind(p1.url.trim_start_matches("http://"));
    assert_contains(&p1.cli(&["ls"]).failure(), "no peer is running");
    assert_contains(
        &p1.cli(&["serve", "--name", "other", "--http", "127.0.0.1:0"]).failure(),
        "belongs to peer p1",
    );
}

#[test]
fn a_peer_that_is_removed_or_leaves_reads_nothing_more_and_keeps_its_own() {
    let site = Site::new();
    let [p1, p2, p3] = site.network();
    p1.put("secret", "<s/>");
    p2.put("mine", "<m/>");
    p1.cli(&["members", "remove", "p2"]).success();
    assert_contains(&p2.refusal("doc('secret@p1')"), "p1");
    eventually("p2 heard of its removal", || members(&p2) == ["p2 self"]);
    assert_eq!(p2.values("doc('mine')"), ["<m/>"]);
    p3.cli(&["leave"]).success();
    assert_eq!(members(&p1), ["p1 self"]);
    assert_contains(&p1.cli(&["members", "remove", "p9"]).failure(), "no member is named p9");
}

#[test]
fn a_frozen_owner_is_named_and_its_replica_says_that_it_is_stale() {
    let site = Site::new();
    let [p1, p2, p3] = site.network();
    p1.put("copied", "<c/>");
    p1.put("alone", "<a/>");
    p3.cli(&["replicate", "copied@p1", "--to", "p2"]).success();
    p1.signal("STOP");
    let ran = p3.cli(&["query", "doc('copied@p1')"]);
    assert_contains(&ran.stderr, "copied@p1");
    assert_eq!(ran.success(), "<c/>\n");
    assert_eq!(p2.request("GET", "/docs/copied@p1", &[], "").header("axml-stale"), "copied@p1");
    assert_contains(&p3.refusal("doc('alone@p1')").replace("alone@p1", ""), "p1");
    p1.signal("CONT");
    eventually("p1 answered again", || p3.ask(json!({"query": "doc('alone@p1')"})).is_ok());
}

#[test]
fn a_peer_asked_to_stop_withdraws_its_address() {
    let site = Site::new();
    let [p1] = site.network();
    let api = p1.dir.join("api.json");
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&api.metadata().unwrap()) & 0o777, 0o600);
    p1.signal("TERM");
    eventually("api.json was removed", || !api.exists());
}
