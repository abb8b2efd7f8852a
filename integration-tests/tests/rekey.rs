//! A peer replaces its key.

use std::fs;

use crate::harness::{Peer, Site, assert_contains, eventually};

fn rekey(peer: &mut Peer) -> String {
    peer.kill();
    let key = peer.cli(&["rekey"]).success().trim().to_owned();
    peer.restart();
    key
}

fn knows(peer: &Peer, key: &str) -> bool {
    peer.cli(&["members", "--json"]).success().contains(key)
}

#[test]
fn a_peer_keeps_its_documents_replicas_and_grants() {
    let site = Site::new();
    let [mut p1, mut p2] = site.network();
    for (owner, other) in [(&p1, "p2"), (&p2, "p1")] {
        owner.cli(&["allow", "read", "vault", other]).success();
        owner.cli(&["allow", "write", "vault", other]).success();
        owner.put("vault", "<v>secret</v>");
        owner.put("open", "<o>first</o>");
        owner.put("open", &format!("<o>{}</o>", owner.name));
    }
    p1.put("gone", "<g/>");
    p1.cli(&["rm", "gone"]).success();
    p1.cli(&["replicate", "open@p2"]).success();
    p2.cli(&["replicate", "open@p1"]).success();
    assert_contains(&p1.cli(&["rekey"]).failure(), "stop");

    // Twice, with no start between.
    p1.kill();
    p1.cli(&["rekey"]).success();
    let key = rekey(&mut p1);
    eventually("p2 heard of the key", || knows(&p2, &key));
    for (peer, other) in [(&p1, "p2"), (&p2, "p1")] {
        assert_eq!(peer.values(&format!("string(doc('vault@{other}'))")), ["secret"]);
        assert_eq!(peer.values(&format!("string(doc('open@{other}?version=1'))")), ["first"]);
        peer.put(&format!("vault@{other}"), "<v>written</v>");
        peer.cli(&["check"]).success();
    }

    // A newcomer takes the replica's word while the owner is away.
    p2.cli(&["replicate", "open@p1"]).success();
    p1.kill();
    let p3 = site.peer("p3", &["--join", &p2.invite()]);
    eventually("p3 read the replica", || p3.cli(&["get", "open@p1"]).stdout.contains("<o>p1</o>"));
    p1.restart();
    assert_eq!(p3.values("doc-available('gone@p1'), doc-available('vault@p1')"), ["false", "false"]);
    p2.kill();
    assert_eq!(p1.values("string(doc('open@p2'))"), ["p2"]);

    // Its documents stay its own outside the network, and on coming back.
    p1.cli(&["leave"]).success();
    p1.put("open", "<o>alone</o>");
    drop(p1);
    let _p1 = site.peer("p1", &["--join", &p3.invite()]);
    assert_eq!(p3.values("string(doc('open@p1'))"), ["alone"]);
}

#[test]
fn the_old_key_has_no_rights() {
    let site = Site::new();
    let [p1, mut p2] = site.network();
    p1.cli(&["allow", "read", "vault", "p2"]).success();
    p1.put("vault", "<v>secret</v>");
    let old = ["key", "network"].map(|file| (file, fs::read(p2.dir.join(file)).unwrap()));
    let key = rekey(&mut p2);
    eventually("p1 heard of the key", || knows(&p1, &key));
    let dir = p2.dir.clone();
    drop(p2);

    fs::remove_dir_all(dir).unwrap();
    for (file, bytes) in old {
        site.write(&format!("p2/{file}"), bytes);
    }
    let copy = site.peer("p2", &[]);
    assert!(!copy.refusal("doc('vault@p1')").contains("secret"));
    eventually("the copy stood alone", || !copy.cli(&["members"]).success().contains("p1"));
    assert!(knows(&p1, &key));
    drop(copy);

    // Not even with the name free and a ticket.
    p1.cli(&["members", "remove", "p2"]).success();
    let ticket = p1.invite();
    let joined = site.cli(&["serve", "--until-stdin-closes", "--dir", "p2", "--join", &ticket]);
    assert_contains(&joined.failure(), "has been replaced");
    assert_contains(&site.cli(&["--dir", "nowhere", "rekey"]).failure(), "not the folder of a peer");
    assert!(!site.path().join("nowhere").exists());
}
