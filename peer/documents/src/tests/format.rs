//! Stores that earlier versions wrote, which every later version must open.
//!
//! The `.pack` files are never written again. A version that stores something new adds its own, made by
//! `cargo test -p axml-documents write_fixture -- --ignored`.

use std::time::Duration;

use axml_store::disk::{Disk, MemoryDisk};
use axml_tree::{Edit, Test};
use bytes::Bytes;

use super::world::World;
use super::{name, xml};
use crate::{Change, Idempotency, Settings, Space};

const RICH: &str = r#"<?p q?><!--c--><a xmlns="urn:a" xmlns:b="urn:b" b:x="1"> <b:c>é</b:c></a>"#;
const SETTINGS: Settings = Settings { keep_days: 7, keep_versions: 9, quota: 1000 };

/// Enough nodes for several pages.
fn long(last: &str) -> String {
    format!("<l>{}<last>{last}</last></l>", "<i/>".repeat(5000))
}

pub fn first_pack(disk: &MemoryDisk) -> Bytes {
    let pack = disk.open(1).unwrap();
    pack.read_at(0, pack.size().unwrap() as usize).unwrap()
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    World::run(3, 0, async |world| {
        let peer = world.at(1);
        peer.set_settings(SETTINGS).unwrap();
        let rich = Change::put("rich", xml(&format!("<!DOCTYPE a>{RICH}")));
        peer.commit(vec![rich, Change::put_service("songs", "doc('rich')//*").unwrap()]).unwrap();
        let (entry, tree) = (world.put(1, "long", &long("old")), xml(&long("old")));
        let target = tree.descendants(tree.root(), &Test::element("", "last")).next().unwrap();
        let (after, splices) =
            tree.edit_with_splices(&[Edit::SetValue { target, value: "new".into() }]).unwrap();
        let mut transaction = peer.transaction();
        transaction.once(Idempotency::new("key", b"request").unwrap()).unwrap();
        transaction.commit(vec![Change::edit(&entry, after, splices)], Vec::new()).unwrap();
        world.put(1, "deleted", "<deleted/>");
        world.delete(1, "deleted");
        world.put(2, "theirs", "<theirs/>");
        world.put(2, "moved", "<moved/>");
        world.replicate(1, "theirs@p2").await;
        world.at(2).move_to(Space::Document, "moved", "p1", Some("taken")).await.unwrap();
        peer.replicate_times("rich", 2).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/new.pack");
        std::io::Write::write_all(&mut std::fs::File::create_new(path).unwrap(), &first_pack(&world.disk(1)))
            .unwrap();
    });
}

#[test]
fn a_store_in_the_first_format_opens_and_takes_writes() {
    opens_whole(include_bytes!("format-1.pack"), &RICH.replace("<a ", "<!DOCTYPE a><a "));
}

#[test]
fn so_does_one_whose_entries_share_a_signature() {
    opens_whole(include_bytes!("format-1-batches.pack"), &format!("<!DOCTYPE a>{RICH}"));
}

fn opens_whole(pack: &[u8], rich: &str) {
    World::run(3, 1, async |world| {
        let disk = MemoryDisk::default();
        disk.open(1).unwrap().write_at(0, pack).unwrap();
        world.crash_onto(1, disk);
        world.start(1);
        let peer = world.at(1);
        for (name, text) in [
            ("rich@p1", rich),
            ("long@p1", &long("new")),
            ("theirs@p2", "<theirs/>"),
            ("moved@p2", "<moved/>"),
        ] {
            let held = world.held(1, name).unwrap();
            assert!(held == xml(text).to_xml(), "{name} is {held:.200}");
        }
        let snapshot = peer.snapshot();
        let listed = |space, text| snapshot.get(space, &name(text)).unwrap();
        assert_eq!(
            snapshot.document(listed(Space::Document, "rich@p1")).unwrap().doctype(),
            Some("<!DOCTYPE a>")
        );
        assert_eq!(&*snapshot.service(listed(Space::Service, "songs@p1")).unwrap(), "doc('rich')//*");
        assert_eq!(peer.past(&listed(Space::Document, "long@p1").entry().id).unwrap()[1].splices.len(), 1);
        assert_eq!(
            (peer.settings().unwrap(), peer.rules().unwrap().len(), peer.placements().unwrap().len()),
            (SETTINGS, 1, 1)
        );
        assert!(peer.transaction().once(Idempotency::new("key", b"request").unwrap()).unwrap().is_some());
        peer.restore(Space::Document, "deleted", None).await.unwrap();
        assert!(peer.check().await.unwrap().damage.is_empty());
        // The signatures still verify: p2 takes its own lost entries back from this store.
        world.settle().await;
        assert_eq!(world.held(2, "theirs@p2").unwrap(), "<theirs/>");
        assert_eq!(world.read(3, "deleted@p1").await, "<deleted/>");
    });
}

#[test]
fn a_record_of_a_name_with_no_version_is_not_read() {
    assert!(postcard::from_bytes::<crate::Listed>(&[0, 0]).is_err());
}
