//! Documents that change: updates, history, owners, operations and sudden death.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Peer, Site, assert_contains, eventually};

fn get(peer: &Peer, arguments: &[&str]) -> String {
    peer.cli(&[&["get"], arguments].concat()).success().trim_end().to_owned()
}

#[test]
fn updates_leave_a_history_that_can_be_read_compared_and_restored() {
    let site = Site::new();
    let [mut p1] = site.network();
    p1.put("d", "<d><e>1</e></d>");
    let insert = ["update", "insert node <e>2</e> into doc('d')/d", "--idempotency-key", "k"];
    assert_contains(&p1.cli(&insert).stderr, "updated d to version 2-");
    p1.restart();
    assert_contains(&p1.cli(&insert).stderr, "had already updated d to version 2-");
    assert_contains(&p1.cli(&["update", "doc('d')"]).failure(), "not an update");
    assert_eq!(get(&p1, &["d"]), "<d><e>1</e><e>2</e></d>");
    assert_eq!(get(&p1, &["d", "--version", "1"]), "<d><e>1</e></d>");
    assert!(p1.cli(&["diff", "d"]).success().ends_with("@@ /d\n+ <e>\n+   \"2\"\n"));
    p1.cli(&["rm", "d"]).success();
    let history = p1.cli(&["history", "d"]).success();
    assert_eq!((history.lines().count(), history.contains("deleted")), (4, true));
    p1.cli(&["restore", "d"]).success();
    assert_eq!(p1.values("count(doc('d')//e)"), ["2"]);
    assert_contains(
        &p1.cli(&["config", "--keep-versions", "0", "--quota", "5MB"]).success(),
        "keep-days      30",
    );
    p1.cli(&["reclaim"]).success();
    assert_contains(&p1.cli(&["restore", "d", "1"]).failure(), "has no version 1");
}

#[test]
fn a_file_with_an_at_sign_keeps_its_name() {
    let site = Site::new();
    let [p1] = site.network();
    site.write("logo@2x.svg", "<svg/>");
    p1.cli(&["put", "logo@2x.svg"]).success();
    assert_eq!(get(&p1, &["logo@2x.svg@p1"]), "<svg/>");
    assert_contains(&p1.cli(&["rm", "logo@2x.svg"]).failure(), "write logo@2x.svg@p1");
}

#[test]
fn a_lost_owner_is_replaced_and_its_unseen_write_shows_as_a_conflict() {
    let site = Site::new();
    let [mut p1, mut p2] = site.network();
    p1.put("d", "<d>first</d>");
    assert_contains(&p1.cli(&["replicate", "d", "--copies", "2"]).stderr, "its owner, p2");
    p1.cli(&["update", "replace value of node doc('d')/d with 'copied'", "--copies", "2"]).success();
    assert_contains(&p1.cli(&["status"]).success(), "current");
    p2.kill();
    let late = p1.request("PUT", "/docs/d?copies=2&timeout=1s", &[], "<d>unseen</d>");
    assert_eq!(late.status, 504);
    p1.kill();
    p2.restart();
    p2.cli(&["promote", "d@p1"]).success();
    p1.restart();
    eventually("the conflict", || p2.cli(&["conflicts"]).stdout.ends_with("- \"copied\"\n+ \"unseen\"\n"));
    assert_eq!(get(&p1, &["d"]), "<d>copied</d>");
    p2.cli(&["conflicts", "--resolve", "d"]).success();
    p2.cli(&["move", "d", "--to", "p1"]).success();
    p1.put("d", "<d><home/></d>");
    p1.cli(&["externalise", "doc('d')//home", "--to", "p2", "--as", "home"]).success();
    assert_eq!(get(&p2, &["home"]), "<home/>");
    p1.cli(&["internalise", "d"]).success();
    assert_eq!(get(&p2, &["d@p2"]), "<d><home/></d>");
    assert_contains(&p1.cli(&["conflicts"]).stderr, "no conflicts");
}

#[test]
fn a_folder_of_small_files_is_loaded_replicated_promoted_and_taken_back() {
    let site = Site::new();
    let [mut p1, p2] = site.network();
    let long = format!("o/{}/a@b.xml", "long".repeat(40));
    (0..80).for_each(|number| _ = site.write(&format!("o/{number}.xml"), format!("<o n='{number}'/>")));
    site.write(&long, "<o n='long'/>");
    site.write("o/data.json", "[1]");
    site.write("o/torn.xml", "<o>");
    site.write("o/call.xml", "<o xmlns:axml='urn:axml:1'><e/><e><axml:call servce='s'/></e></o>");
    let failure = p1.cli(&["put", "o"]).failure();
    for part in ["o/torn.xml", "o/call.xml: the call /o/e[2]/axml:call[1]", "2 of 84 files were refused"] {
        assert_contains(&failure, part);
    }
    let found = "count(collection('o/*@*')), collection('o/*@*')/o[@n = 'long']/document-uri(..)";
    assert_eq!(p2.values(found), ["82".to_owned(), format!("{long}@p1")]);
    p2.cli(&["replicate", "o/?.xml@p1"]).success();
    assert_contains(&p2.cli(&["promote", "o/*@p1"]).failure(), "is up");
    p1.kill();
    assert_contains(&p2.cli(&["promote", "o/*@p1"]).failure(), "changed the owner of 10 documents");
    p2.put("o/7.xml", "<o n='changed'/>");
    p1.restart();
    assert_contains(&p1.cli(&["promote", "o/*@p2"]).stderr, "changed the owner of 10 documents");
    assert_eq!(p1.values("count(collection('o/*')), string(doc('o/7.xml')/o/@n)"), ["82", "changed"]);
    p1.cli(&["move", "o/1?.xml", "--to", "p2"]).success();
    assert_eq!(p1.values("count(collection('o/*@p2'))"), ["10"]);
}

#[test]
fn an_archive_is_stored_but_for_the_files_at_fault() {
    let site = Site::new();
    let [p1] = site.network();
    p1.put("taken.xml", "<old/>");
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in
        [("./a.xml", "<a/>"), ("taken.xml", "<new/>"), ("what?.xml", "<w/>"), ("b.csv", "x\n1\n2\n")]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap();
    let post = |body: &[u8]| p1.try_request("POST", "/docs", &[("If-None-Match", "*")], body).unwrap();
    for bad in [&b"<not-an-archive/>"[..], &archive[..7 * 512 + 4]] {
        assert_eq!(post(bad).status, 400);
    }
    let reply = post(&archive);
    assert_eq!(reply.status, 207);
    for part in [r#""stored":2"#, "axml:precondition", "axml:bad-name"] {
        assert_contains(&reply.body, part);
    }
    assert_eq!([get(&p1, &["a.xml"]), get(&p1, &["taken.xml"])], ["<a/>", "<old/>"]);
}

#[test]
fn a_peer_that_was_away_during_a_move_and_the_new_owners_removal_knows_that_it_is_stale() {
    let site = Site::new();
    let [p1, p2, mut p3] = site.network();
    p1.put("d", "<d>old</d>");
    for holder in ["p2", "p3"] {
        p1.cli(&["replicate", "d", "--to", holder]).success();
    }
    p3.kill();
    p1.cli(&["move", "d", "--to", "p2"]).success();
    p1.cli(&["replicate", "d@p2"]).success();
    p2.cli(&["update", "replace value of node doc('d')/d with 'new'", "--copies", "2"]).success();
    p1.cli(&["members", "remove", "p2"]).success();
    p3.restart();
    let read = p3.cli(&["query", "string(doc('d@p1'))"]);
    assert_contains(&read.stderr, "stale");
    assert_eq!(read.success(), "new\n");
    p3.cli(&["query", "--fresh", "string(doc('d@p1'))"]).failure();
}

#[test]
fn a_peer_comes_back_from_a_backup_and_then_from_its_replicas() {
    let site = Site::new();
    let [mut p1, p2] = site.network();
    for name in ["a", "a.xml", "a/b"] {
        p1.put(name, &format!("<d>{name}</d>"));
    }
    p1.service("s", "1 + 1");
    p1.cli(&["export", "out"]).success();
    let exported = ["a.xml", "a~2.xml", "a/b.xml", "s.xq"]
        .map(|file| fs::read_to_string(site.path().join("out/p1").join(file)).unwrap());
    assert_eq!(exported, ["<d>a.xml</d>\n", "<d>a</d>\n", "<d>a/b</d>\n", "1 + 1"]);
    assert_contains(&p1.cli(&["export", "out"]).failure(), "not empty");
    p1.cli(&["backup", "p1.backup"]).success();
    p1.put("a", "<after-the-backup/>");
    p2.cli(&["replicate", "*@p1"]).success();
    p1.kill();
    assert_contains(&p1.cli(&["restore", "--backup", "p1.backup"]).failure(), "not empty");
    fs::remove_dir_all(&p1.dir).unwrap();
    p1.cli(&["restore", "--backup", "p1.backup"]).success();
    p1.restart();
    assert_eq!(p1.request("GET", "/services/s", &[], "").success(), "1 + 1");
    eventually("recovery", || p1.cli(&["get", "a"]).stdout == "<after-the-backup/>\n");
    p1.kill();
    fs::remove_dir_all(p1.dir.join("store")).unwrap();
    p1.restart();
    eventually("recovery", || p1.cli(&["query", "string(doc('a/b'))"]).stdout == "a/b\n");
}

#[test]
fn damage_on_disk_is_reported_and_repaired() {
    let site = Site::new();
    let [mut p1, p2] = site.network();
    p1.put("ledger", "<d>precious</d>");
    p2.cli(&["replicate", "ledger@p1"]).success();
    let damage = |peer: &mut Peer, text: &[u8]| {
        peer.kill();
        let pack = peer.dir.join("store/packs/00000001.pack");
        let mut bytes = fs::read(&pack).unwrap();
        let at = bytes.windows(text.len()).position(|window| window == text).unwrap();
        bytes[at] ^= 1;
        fs::write(pack, bytes).unwrap();
    };
    damage(&mut p1, b"precious");
    p1.restart();
    assert_contains(&p1.refusal("string(doc('ledger'))"), "axml check");
    assert_contains(&p1.cli(&["check"]).success(), "repaired  document ledger@p1, version 1");
    assert_eq!(p1.values("string(doc('ledger'))"), ["precious"]);
    damage(&mut p1, b"ledger");
    _ = fs::remove_dir_all(p1.dir.join("store/catalog"));
    assert_contains(&p1.cli(&["serve"]).failure(), "--salvage");
    assert_contains(&p1.cli(&["check", "--salvage"]).success(), "left out");
    p1.restart();
    eventually("recovery", || p1.cli(&["get", "ledger"]).stdout == "<d>precious</d>\n");
}

/// `AXML_KILLS=1000` runs it at length.
#[test]
fn no_acknowledged_update_is_lost_to_a_kill() {
    let kills = std::env::var("AXML_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(5));
    let [mut peer] = site.network();
    peer.put("a", "<log/>");
    peer.put("b", "<log/>");
    let (mut acknowledged, mut number) = (BTreeSet::new(), 0);
    for kill in 0..kills {
        // A peer that is asked to stop writes its catalog, so that later kills find one to start from.
        let signal = if kill % 4 == 1 { "TERM" } else { "KILL" };
        let pause = Duration::from_micros(random.u64(..60_000));
        std::thread::scope(|threads| {
            threads.spawn(|| {
                std::thread::sleep(pause);
                peer.signal(signal);
            });
            loop {
                number += 1;
                let query =
                    format!("for $d in ('a', 'b') return insert node <e>{number}</e> into doc($d)/log");
                match peer.try_request("POST", "/update", &[], json!({"query": query}).to_string().as_bytes())
                {
                    Ok(reply) if reply.status == 200 => acknowledged.insert(number.to_string()),
                    _ => break,
                };
            }
        });
        peer.kill();
        if kill % 7 == 6 {
            _ = fs::remove_dir_all(peer.dir.join("store/catalog"));
        }
        peer.restart();
    }
    let [a, b] = ["a", "b"].map(|name| peer.values(&format!("doc('{name}')//e/string()")));
    let stored: BTreeSet<String> = a.iter().cloned().collect();
    println!("{} updates acknowledged, {} stored, {kills} stops", acknowledged.len(), stored.len());
    assert!(a == b && stored.len() == a.len(), "an update is all or nothing");
    assert!(!acknowledged.is_empty() && acknowledged.is_subset(&stored));
}
