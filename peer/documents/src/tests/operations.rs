//! Damage and its repair, backups, and salvage.

use std::path::Path;

use axml_store::Store;

use super::world::World;
use super::{ledger, name};
use crate::records::{scan, table};
use crate::{Listed, STORE_FOLDER, Space, restore_backup, salvage, verify_backup};

/// The text of each document that a folder holds, by name.
pub fn texts_in(store: &Store) -> Vec<(String, String)> {
    let listed = scan::<Listed>(store, table::LISTED, b"").unwrap();
    let text = |entry| crate::content::read(store, entry, None).unwrap().to_xml();
    let mut texts: Vec<_> = listed
        .iter()
        .filter_map(|(_, listed)| Some((listed.name().to_string(), text(listed.held()?))))
        .collect();
    texts.sort();
    texts
}

fn open(dir: &Path) -> axml_store::Result<Store> {
    Store::open(&dir.join(STORE_FOLDER), false)
}

#[test]
fn damage_is_an_error_until_check_repairs_it_from_a_replica() {
    World::run(2, 0, async |world| {
        world.put(1, "copied", &ledger(3000, 1500));
        world.put(1, "alone", "<a>irreplaceable</a>");
        world.replicate(2, "copied@p1").await;
        world.at(1).flush().unwrap();
        assert!(world.disk(1).damage(b"changed") && world.disk(1).damage(b"irreplaceable"));
        world.restart(1);
        let snapshot = world.at(1).snapshot();
        let error =
            snapshot.document(snapshot.get(Space::Document, &name("copied@p1")).unwrap()).unwrap_err();
        assert_eq!(error.code(), "axml:damaged");
        assert_eq!(world.read(1, "alone@p1").await, "axml:damaged");
        let verdicts = async || {
            let damage = world.at(1).check().await.unwrap().damage;
            damage
                .into_iter()
                .map(|damage| format!("{} {}", damage.name, damage.repaired))
                .collect::<Vec<_>>()
        };
        assert_eq!(verdicts().await, ["alone@p1 false", "copied@p1 true"]);
        world.put(1, "alone", "<a>irreplaceable</a>");
        world.restart(1);
        assert!(verdicts().await.is_empty());
        assert!(world.held(1, "copied@p1").unwrap() == ledger(3000, 1500));
    });
}

#[test]
fn check_and_backup_report_an_own_version_whose_pages_are_lost() {
    World::run(2, 0, async |world| {
        world.put(1, "d", "<old/>");
        let older = world.disk(1).after_power_cut(0);
        world.put(1, "d", "<lost/>");
        world.settle().await;
        world.crash_onto(1, older);
        world.start(1);
        world.settle().await;
        let damage = world.at(1).check().await.unwrap().damage;
        assert_eq!(
            damage.iter().map(|damage| (damage.version, damage.repaired)).collect::<Vec<_>>(),
            [(2, false)]
        );
        let mut backup = Vec::new();
        world.at(1).backup(Vec::new(), &mut backup).unwrap();
        assert_eq!(verify_backup(&mut &backup[..]).unwrap().damaged, ["d@p1"]);
        world.at(1).restore(Space::Document, "d", None).await.unwrap();
        assert_eq!(world.read(2, "d@p1").await, "<old/>");
        assert!(world.at(1).check().await.unwrap().damage.is_empty());
    });
}

#[test]
fn check_repairs_pages_and_records_from_memory() {
    World::run(1, 0, async |world| {
        world.put(1, "d", "<a>irreplaceable</a>");
        assert!(world.disk(1).damage(b"irreplaceable") && world.disk(1).damage(b"listed/"));
        let checked = world.at(1).check().await.unwrap();
        assert_eq!((checked.damage[0].repaired, checked.mended.len()), (true, 1));
        world.restart(1);
        assert_eq!(world.held(1, "d@p1").unwrap(), "<a>irreplaceable</a>");
    });
}

#[test]
fn a_backup_restores_whole_or_not_at_all() {
    World::run(1, 0, async |world| {
        world.put(1, "a", &ledger(3000, 0));
        world.put(1, "b", "<b/>");
        let mut backup = Vec::new();
        world.at(1).backup(vec![("key".into(), "secret".into())], &mut backup).unwrap();
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("restored");
        let mut flipped = backup.clone();
        flipped[backup.len() / 2] ^= 1;
        for bad in [&backup[..backup.len() - 1], &backup[..40], &flipped, b"<xml/>"] {
            assert!(restore_backup(&mut &*bad, &dir).is_err());
            assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
        }
        assert_eq!(restore_backup(&mut &backup[..], &dir).unwrap().held, 2);
        assert!(
            texts_in(&open(&dir).unwrap())
                == [("a@p1".into(), ledger(3000, 0)), ("b@p1".into(), "<b/>".into())]
        );
        assert_eq!(std::fs::read(dir.join("key")).unwrap(), b"secret");
        assert!(restore_backup(&mut &backup[..], &dir).unwrap_err().to_string().contains("not empty"));

        assert!(world.disk(1).damage(b"changed"));
        backup.clear();
        world.at(1).backup(Vec::new(), &mut backup).unwrap();
        assert_eq!(verify_backup(&mut &backup[..]).unwrap().damaged, ["a@p1"]);
    });
}

#[test]
fn salvage_keeps_what_can_be_read_and_the_old_store() {
    World::run(1, 0, async |world| {
        world.put(1, "lost-record", "<a/>");
        world.put(1, "kept", "<b/>");
        assert!(world.disk(1).damage(b"lost-record"));
        let dir = tempfile::tempdir().unwrap();
        let packs = dir.path().join("store/packs");
        std::fs::create_dir_all(&packs).unwrap();
        std::fs::write(packs.join("00000001.pack"), super::format::first_pack(&world.disk(1))).unwrap();
        assert!(open(dir.path()).is_err());
        assert_eq!(salvage(dir.path()).unwrap().len(), 1);
        assert_eq!(texts_in(&open(dir.path()).unwrap()), [("kept@p1".into(), "<b/>".into())]);
        assert!(dir.path().join("store.damaged/packs/00000001.pack").exists());
    });
}
