//! One peer: commits, names, snapshots and history.

use std::time::Duration;

use super::world::World;
use super::{ledger, name, xml};
use crate::{Change, Expect, Idempotency, Pattern, Settings, Space, check_name, write_diff};

#[test]
fn a_document_survives_a_power_cut_with_everything_in_it() {
    World::run(1, 0, async |world| {
        let text = "<?p q?><!--c--><a xmlns=\"urn:a\" xmlns:b=\"urn:b\" b:x=\"1&#xA;2\"> <b:c/>\n é </a>";
        let before = xml(&format!("<!DOCTYPE a [<!ENTITY e 'v'>]>{text}"));
        world.at(1).put("d", before.clone(), Expect::Any).unwrap();
        world.at(1).put_service("d", "", Expect::Any).unwrap();
        world.put(1, "big", &ledger(20_000, 0));
        world.restart(1);
        let snapshot = world.at(1).snapshot();
        let after = snapshot.document(snapshot.get(Space::Document, &name("d@p1")).unwrap()).unwrap();
        assert_eq!(
            (after.to_xml(), after.doctype(), after.uri()),
            (before.to_xml(), before.doctype(), Some("d@p1"))
        );
        assert_eq!(&*snapshot.service(snapshot.get(Space::Service, &name("d@p1")).unwrap()).unwrap(), "");
        assert!(world.held(1, "big@p1").unwrap() == ledger(20_000, 0));
    });
}

#[test]
fn a_commit_applies_whole_or_not_at_all_and_snapshots_do_not_move() {
    World::run(1, 0, async |world| {
        let (peer, first) = (world.at(1), world.put(1, "a", "<one/>"));
        let before = peer.snapshot();
        let both =
            |expect| vec![Change::put("b", xml("<b/>")), Change::put("a", xml("<two/>")).expecting(expect)];
        assert_eq!(peer.commit(both(Expect::Absent)).unwrap_err().status(), 412);
        assert_eq!(world.held(1, "b@p1"), None);
        let syncs = world.disk(1).syncs();
        let entries = peer.commit(both(Expect::Version(first.version))).unwrap();
        assert_eq!((world.disk(1).syncs() - syncs, entries[0].step), (1, entries[1].step));
        assert_eq!(peer.commit(both(Expect::Version(first.version))).unwrap_err().status(), 412);
        assert_eq!(peer.remove(Space::Service, "a", Expect::Any).unwrap_err().status(), 404);
        let listed = before.list(Space::Document, &Pattern::everything());
        assert_eq!(
            listed.iter().map(|d| before.document(d).unwrap().to_xml()).collect::<Vec<_>>(),
            ["<one/>"]
        );
    });
}

#[test]
fn writers_that_wait_together_share_a_sync() {
    World::run(1, 0, async |world| {
        let (peer, syncs) = (world.at(1), world.disk(1).syncs());
        std::thread::scope(|threads| {
            let turn = peer.transaction();
            for number in 0..8 {
                let peer = &peer;
                threads.spawn(move || peer.put(&format!("d{number}"), xml("<d/>"), Expect::Absent).unwrap());
            }
            while peer.0.queue.waiting() < 8 {
                std::thread::yield_now();
            }
            drop(turn);
        });
        assert_eq!(world.disk(1).syncs() - syncs, 1);
        assert_eq!(peer.snapshot().list(Space::Document, &Pattern::everything()).len(), 8);
    });
}

#[test]
fn an_edit_writes_little_and_gives_the_root_that_a_put_would() {
    World::run(1, 0, async |world| {
        let (peer, mut random) = (world.at(1), fastrand::Rng::with_seed(3));
        world.put(1, "d", &ledger(20_000, 0));
        for _ in 0..12 {
            let (snapshot, size) = (peer.snapshot(), world.disk(1).used());
            let listed = snapshot.get(Space::Document, &name("d@p1")).unwrap();
            let tree = snapshot.document(listed).unwrap();
            let target = tree.at_rank(random.u64(2..tree.node_count() as u64));
            let (after, splices) = tree.edit_with_splices(&[axml_tree::Edit::Delete(target)]).unwrap();
            let edited =
                peer.commit(vec![Change::edit(listed.entry(), after.clone(), splices)]).unwrap().remove(0);
            assert!(world.disk(1).used() - size < edited.bytes() / 10 && peer.is_whole(&edited));
            assert_eq!(peer.put("copy", after, Expect::Any).unwrap().content, edited.content);
        }
    });
}

#[test]
fn staged_pages_are_written_once() {
    World::run(1, 0, async |world| {
        let staging = world.at(1).stage();
        let options = axml_formats::Options { on_page: Some(staging.observer()), ..Default::default() };
        let tree = axml_formats::read_xml(ledger(30_000, 0).as_bytes(), &options).unwrap();
        staging.finish().unwrap();
        assert!(world.disk(1).used() > 1 << 20);
        let entry = world.at(1).put("big", tree, Expect::Any).unwrap();
        assert!(world.disk(1).used() < entry.bytes() * 102 / 100);
    });
}

#[test]
fn large_documents_leave_the_heap_and_stay_the_same() {
    World::run(1, 0, async |world| {
        let (peer, mut noise) = (world.at(1), fastrand::Rng::with_seed(1));
        let (staging, mut builder) = (peer.stage(), axml_tree::Builder::document());
        builder.on_page(staging.observer());
        for _ in 0..400 {
            axml_tree::Sink::comment(&mut builder, &format!("{:016x}", noise.u64(..)).repeat(6_250));
        }
        let tree = builder.finish().unwrap();
        staging.finish().unwrap();
        assert!(!tree.pages()[0].is_built(), "early pages are exchanged while the rest are built");
        peer.put("big", tree.clone(), Expect::Any).unwrap();
        let snapshot = peer.snapshot();
        let held = snapshot.document(snapshot.find(Space::Document, &name("big@p1")).unwrap()).unwrap();
        assert!(held.pages().iter().all(|page| !page.is_built()));
        let entry = snapshot.find(Space::Document, &name("big@p1")).unwrap().entry();
        let opened = crate::content::read(peer.store(), entry, None).unwrap();
        assert!(
            opened.pages().iter().map(|page| page.hash()).eq(tree.pages().iter().map(|page| page.hash()))
        );
        assert!(
            held.pages().iter().map(|page| page.bytes()).eq(tree.pages().iter().map(|page| page.bytes()))
        );
    });
}

#[test]
fn staging_on_a_full_disk_stops_its_input() {
    World::run(1, 0, async |world| {
        let staging = world.at(1).stage();
        let options = axml_formats::Options { on_page: Some(staging.observer()), ..Default::default() };
        let text = format!("<a>{}</a>", format!("<b>{}</b>", "x".repeat(60_000)).repeat(600));
        world.disk(1).set_capacity(Some(world.disk(1).used()));
        let mut input = text.as_bytes();
        assert!(axml_formats::read(staging.gate(&mut input), Default::default(), &options).is_err());
        assert!(!input.is_empty() && staging.finish().is_err());
    });
}

#[test]
fn a_key_applies_once_across_a_restart() {
    World::run(1, 0, async |world| {
        let once = |request: &[u8]| {
            let peer = world.at(1);
            let mut transaction = peer.transaction();
            match transaction.once(Idempotency::new("key", request)?)? {
                Some(entries) => Ok(entries),
                None => transaction.commit(vec![Change::put("d", xml("<d/>"))], Vec::new()),
            }
        };
        let first = once(b"request").unwrap();
        world.restart(1);
        assert_eq!(once(b"request").unwrap(), first);
        assert!(once(b"another").unwrap_err().to_string().contains("another request"));
    });
}

#[test]
fn globs_cover_each_side_and_list_by_owner_then_name() {
    World::run(2, 0, async |world| {
        for (peer, name) in
            [(2, "orders/1"), (1, "orders/2027/17.xml"), (1, "orders/1"), (1, "ordersx"), (1, "a@b")]
        {
            world.put(peer, name, "<d/>");
        }
        world.settle().await;
        let snapshot = world.at(1).snapshot();
        let list = |glob| {
            let listed = snapshot.list(Space::Document, &Pattern::parse(glob, "p1"));
            listed.iter().map(|listed| listed.name().to_string()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(list("orders/*@*"), "orders/1@p1 orders/2027/17.xml@p1 orders/1@p2");
        assert_eq!(list("orders/?"), "orders/1@p1");
        assert_eq!(list("*1@?2"), "orders/1@p2");
        assert_eq!(list("a@b@p1"), "a@b@p1");
    });
    for bad in ["", "/a", "a//b", "../a", "a/.", "a*", "a\n", "a\\b", &"x".repeat(1025)] {
        assert!(check_name(bad).is_err(), "{bad:?}");
    }
}

#[test]
fn history_is_read_restored_and_reclaimed_by_retention() {
    World::run(2, 0, async |world| {
        let numbers = async |peer| {
            let entries = world.at(peer).history(Space::Document, &name("d@p1")).await.unwrap();
            entries.iter().map(|entry| entry.version.number).collect::<Vec<_>>()
        };
        world.put(1, "d", &ledger(2000, 0));
        world.put(1, "d", "<two/>");
        world.put(1, "d", "<three/>");
        world.delete(1, "d");
        assert_eq!(numbers(2).await, [1, 2, 3, 4]);
        let absent = world.at(2).locate(Space::Document, &name("d@p1"), true).await.unwrap_err();
        assert!(absent.to_string().contains("was deleted"));
        let second = world.at(2).version(Space::Document, &name("d@p1"), "2").await.unwrap();
        assert_eq!(world.at(2).fetch_entry(second).await.unwrap().document().to_xml(), "<two/>");
        world.at(1).restore(Space::Document, "d", None).await.unwrap();
        assert_eq!(world.read(2, "d@p1").await, "<three/>");
        world.at(1).set_settings(Settings { keep_versions: 3, keep_days: 2, quota: 0 }).unwrap();
        assert!(world.at(1).reclaim().unwrap() > 100_000);
        world.restart(1);
        assert_eq!(
            world.at(1).restore(Space::Document, "d", Some("1")).await.unwrap_err().code(),
            "axml:no-version"
        );
        tokio::time::sleep(Duration::from_secs(3 * 24 * 3600)).await;
        world.at(1).restore(Space::Document, "d", Some("2")).await.unwrap();
        world.at(1).reclaim().unwrap();
        assert_eq!(numbers(1).await, [5, 6], "a version's age counts from when it was replaced");
        world.restart(1);
        assert_eq!(world.held(1, "d@p1").unwrap(), "<two/>");
    });
}

#[test]
fn a_diff_names_the_place_and_shows_only_what_changed() {
    let diff = |old: Option<&str>, new: &str| {
        let mut out = Vec::new();
        write_diff(old.map(xml).as_ref(), Some(&xml(new)), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    let expected = "@@ /ledger/row[8]/amount\n- \"changed\"\n+ \"7\"\n@@ /ledger/row[4001]/amount\n- \"4000\"\n+ \"changed\"\n";
    assert_eq!(diff(Some(&ledger(5000, 7)), &ledger(5000, 4000)), expected);
    assert_eq!(
        diff(Some("<a><b/></a>"), "<a><b/><c x='1'>t</c></a>"),
        "@@ /a\n+ <c>\n+   @x=\"1\"\n+   \"t\"\n"
    );
    assert_eq!(diff(None, "<!DOCTYPE a><a/>"), "@@ DOCTYPE\n+ <!DOCTYPE a>\n@@ /\n+ <a>\n");
    assert_eq!(diff(Some("<a/>"), "<a/>"), "");
}

#[test]
fn writes_that_reuse_dead_pages_while_space_is_reclaimed_stay_whole() {
    World::run(1, 0, async |world| {
        let (peer, texts) =
            (world.at(1), [0, 1, 2].map(|text| format!("<d>{}</d>", format!("<e>{text}</e>").repeat(3000))));
        peer.set_settings(Settings { keep_versions: 0, ..Settings::default() }).unwrap();
        let trees = texts.each_ref().map(|text| xml(text));
        std::thread::scope(|threads| {
            let writer = threads.spawn(|| {
                for tree in trees.iter().cycle().take(150) {
                    let entry = peer.put("d", tree.clone(), Expect::Any).unwrap();
                    std::thread::yield_now();
                    assert!(peer.is_whole(&entry));
                }
            });
            while !writer.is_finished() {
                peer.reclaim().unwrap();
            }
        });
        world.restart(1);
        assert!(world.held(1, "d@p1").unwrap() == texts[2]);
    });
}
