//! Power cuts, full disks, damage, compaction and the catalog.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::disk::{Disk, MemoryDisk};
use crate::{Block, Durability, Hash, Options, Result, Store, StoreError};

type Records = BTreeMap<Bytes, Bytes>;

fn open(disk: &MemoryDisk) -> Result<Store> {
    Store::on(Arc::new(disk.clone()), Options { pack_bytes: 6000, ..Options::default() })
}

/// Points each key at a new block with this content.
fn put(store: &Store, keys: &[&str], content: &[u8], durability: Durability) -> Result<()> {
    let block = Block::new(content.to_vec());
    let write = |key: &&str| (Bytes::from(key.to_string()), Some(Bytes::copy_from_slice(&block.hash.0)));
    let mut writer = store.writer();
    writer.add([&block])?;
    writer.commit(keys.iter().map(write).collect(), durability)
}

fn hash_in(value: &[u8]) -> Hash {
    Hash(value.try_into().unwrap())
}

/// Each key with the content that it points at.
fn contents(store: &Store) -> Records {
    store.records(b"").into_iter().map(|(key, value)| (key, store.block(&hash_in(&value)).unwrap())).collect()
}

fn compact(store: &Store, waste: f64) -> Result<u64> {
    store.compact(
        waste,
        || Ok(store.records(b"").iter().map(|(_, value)| hash_in(value)).collect()),
        Default::default,
    )
}

/// Commits until the disk fails. Returns every state since the last acknowledged one, that one first.
fn workload(store: &Store, seed: u64) -> Vec<Records> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut states = vec![contents(store)];
    for _ in 0..25 {
        let keys = [["a", "b"], ["b", "c"], ["d", "a"]][random.usize(..3)];
        let content: Bytes = (0..random.usize(1..2500)).map(|_| random.u8(..)).collect();
        let durability = if random.u8(..4) == 0 { Durability::Later } else { Durability::Now };
        let mut next = states[states.len() - 1].clone();
        next.extend(keys.map(|key| (Bytes::from(key), content.clone())));
        states.push(next);
        if put(store, &keys, &content, durability).is_err() {
            break;
        }
        if durability == Durability::Now {
            states.drain(..states.len() - 1);
        }
        if random.u8(..8) == 0 && compact(store, 0.3).is_err() {
            break;
        }
    }
    states
}

#[test]
fn a_power_cut_at_any_sync_loses_nothing_acknowledged_and_tears_no_commit() {
    for seed in 0..6 {
        let rehearsal = MemoryDisk::default();
        workload(&open(&rehearsal).unwrap(), seed);
        for syncs in 0..=rehearsal.syncs() {
            let disk = MemoryDisk::default();
            disk.fail_after_syncs(Some(syncs));
            let allowed = open(&disk).map_or_else(|_| vec![Records::new()], |store| workload(&store, seed));
            for cut in 0..6 {
                let after = disk.after_power_cut(seed * 1000 + syncs * 10 + cut);
                let store = open(&after).unwrap_or_else(|error| panic!("seed {seed}, sync {syncs}: {error}"));
                let mut found = contents(&store);
                assert!(allowed.contains(&found), "seed {seed}, sync {syncs}, cut {cut}");
                // What recovery settled on must itself survive, with the next commit on top.
                put(&store, &["next"], b"next", Durability::Now).unwrap();
                found.insert("next".into(), "next".into());
                assert_eq!(contents(&open(&after.after_power_cut(cut)).unwrap()), found);
            }
        }
    }
}

#[test]
fn a_commit_syncs_once_and_stores_a_block_once() {
    let disk = MemoryDisk::default();
    let store = open(&disk).unwrap();
    let syncs = disk.syncs();
    put(&store, &["a"], &[7; 2000], Durability::Now).unwrap();
    let size = disk.used();
    put(&store, &["b"], &[7; 2000], Durability::Now).unwrap();
    assert_eq!(disk.syncs() - syncs, 2);
    assert!(disk.used() - size < 200);
}

#[test]
fn a_full_disk_fails_the_write_and_all_resumes_once_there_is_room() {
    for room in (0..3300).step_by(37) {
        let disk = MemoryDisk::default();
        let store = open(&disk).unwrap();
        put(&store, &["a"], b"good", Durability::Now).unwrap();
        disk.set_capacity(Some(disk.used() + room));
        let outcome = put(&store, &["a"], &[1; 3000], Durability::Now);
        let expected = match outcome {
            Ok(()) => Bytes::from(vec![1; 3000]),
            Err(StoreError::Full { .. }) => "good".into(),
            Err(other) => panic!("{other}"),
        };
        assert_eq!(contents(&store)[&b"a"[..]], expected);
        assert_eq!(contents(&open(&disk.after_power_cut(room)).unwrap())[&b"a"[..]], expected);
        disk.set_capacity(None);
        put(&store, &["b"], &[1; 3000], Durability::Now).unwrap();
        let reopened = contents(&open(&disk.after_power_cut(room)).unwrap());
        assert_eq!((&reopened[&b"a"[..]], reopened[&b"b"[..]].len()), (&expected, 3000));
    }
}

#[test]
fn a_damaged_block_is_an_error_and_is_stored_again_when_offered() {
    let disk = MemoryDisk::default();
    put(&open(&disk).unwrap(), &["a"], b"precious", Durability::Now).unwrap();
    open(&disk).unwrap();
    assert!(disk.damage(b"precious"));
    let store = open(&disk).unwrap();
    assert!(matches!(store.block(&Hash::of(b"precious")), Err(StoreError::DamagedBlock(_))));
    put(&store, &["a"], b"precious", Durability::Now).unwrap();
    assert_eq!(contents(&open(&disk).unwrap())[&b"a"[..]], "precious");
}

#[test]
fn a_damaged_commit_is_refused_even_if_it_is_the_last() {
    for victim in ["first", "last"] {
        let disk = MemoryDisk::default();
        for key in ["first", "last"] {
            put(&open(&disk).unwrap(), &[key], b"content", Durability::Now).unwrap();
        }
        let running = open(&disk).unwrap();
        assert!(disk.damage(victim.as_bytes()));
        let copy = disk.after_power_cut(0);
        assert!(matches!(open(&copy), Err(StoreError::DamagedLog { .. })));
        let salvaged = Store::on(Arc::new(copy), Options { salvage: true, ..Options::default() }).unwrap();
        assert_eq!((salvaged.skipped().len(), contents(&salvaged).len()), (1, 1));
        // A store that is open still has the record, and writes it again.
        assert_eq!(running.check_log().unwrap().len(), 1);
        compact(&running, 0.0).unwrap();
        assert_eq!(contents(&open(&disk).unwrap()).len(), 2);
    }
}

#[test]
fn a_missing_pack_is_refused() {
    let disk = MemoryDisk::default();
    let store = open(&disk).unwrap();
    (0..6).for_each(|fill| put(&store, &["a"], &[fill; 4000], Durability::Now).unwrap());
    disk.remove(1).unwrap();
    assert!(
        open(&disk).err().unwrap().to_string().contains("pack 1 is damaged at byte 0: the file is missing")
    );
}

#[test]
fn a_later_format_is_refused_by_name() {
    let disk = MemoryDisk::default();
    let mut header = [&b"AXMLPACK"[..], &2u32.to_le_bytes(), &1u32.to_le_bytes(), &[0; 8]].concat();
    header.extend_from_slice(&Hash::of(&header).0[..8]);
    disk.open(1).unwrap().write_at(0, &header).unwrap();
    assert!(matches!(open(&disk), Err(StoreError::Format { found: 2, .. })));
}

#[test]
fn compaction_frees_what_is_unused_and_leaves_views_readable() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), false).unwrap();
    (0..20).for_each(|fill| put(&store, &["a"], &[fill; 10_000], Durability::Now).unwrap());
    let view = store.block(&Hash::of(&[3; 10_000])).unwrap();
    assert!(compact(&store, 0.5).unwrap() > 185_000);
    assert_eq!(compact(&store, 0.5).unwrap(), 0);
    assert_eq!(view, [3; 10_000][..]);
    assert!(Store::open(folder.path(), false).err().unwrap().to_string().contains("another process"));
    drop(store);
    assert_eq!(contents(&Store::open(folder.path(), false).unwrap())[&b"a"[..]], [19; 10_000][..]);
}

#[test]
fn a_compaction_that_fills_the_disk_loses_nothing() {
    for room in (0..16_000).step_by(500) {
        let disk = MemoryDisk::default();
        let store = Store::on(Arc::new(disk.clone()), Options::default()).unwrap();
        (0..5).for_each(|fill| put(&store, &[&fill.to_string()], &[fill; 3000], Durability::Now).unwrap());
        let before = contents(&store);
        disk.set_capacity(Some(disk.used() + room));
        _ = compact(&store, 0.0);
        assert_eq!(contents(&store), before);
        disk.set_capacity(None);
        compact(&store, 0.0).unwrap();
        assert_eq!(contents(&open(&disk).unwrap()), before);
    }
}

#[test]
fn a_block_that_a_writer_revives_during_a_compaction_is_kept() {
    let disk = MemoryDisk::default();
    let store = open(&disk).unwrap();
    (0..3).for_each(|fill| put(&store, &["a"], &[fill; 1000], Durability::Now).unwrap());
    let live = || {
        put(&store, &["b"], &[0; 1000], Durability::Now)?;
        Ok::<_, StoreError>([Hash::of(&[2; 1000])].into_iter().collect())
    };
    let mut revived = vec![vec![Hash::of(&[0; 1000])], Vec::new()];
    store.compact(0.0, live, || revived.pop().into_iter().flatten().collect()).unwrap();
    assert_eq!(contents(&open(&disk).unwrap()).len(), 2);
    assert!(!store.contains(&Hash::of(&[1; 1000])));
}

#[test]
fn the_catalog_is_used_when_sound_and_rebuilt_when_behind_ahead_broken_or_gone() {
    let folder = tempfile::tempdir().unwrap();
    let (catalog, pack) = (folder.path().join("catalog"), folder.path().join("packs/00000001.pack"));
    let reopen = |expected: &[&str], from_catalog: Option<bool>| {
        let store = Store::open(folder.path(), false).unwrap();
        assert_eq!(contents(&store).keys().collect::<Vec<_>>(), expected);
        // sled lets go of its lock some time after it is dropped, and is then rebuilt without need.
        assert!(from_catalog.is_none_or(|expected| store.used_catalog() == expected));
        store
    };
    let store = reopen(&[], Some(false));
    put(&store, &["a"], b"1", Durability::Now).unwrap();
    let older_log = std::fs::read(&pack).unwrap();
    put(&store, &["b"], b"2", Durability::Later).unwrap();
    store.checkpoint(1).unwrap();
    put(&store, &["c"], b"3", Durability::Now).unwrap();
    drop(store);
    let used = (0..50).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        reopen(&["a", "b", "c"], None).used_catalog()
    });
    assert!(used);
    let log = std::fs::read(&pack).unwrap();
    std::fs::write(&pack, older_log).unwrap();
    reopen(&["a"], Some(false));
    std::fs::write(&pack, log).unwrap();
    for file in ["db", "conf"] {
        std::fs::write(catalog.join(file), [0x5a; 5000]).unwrap();
        reopen(&["a", "b", "c"], Some(false)).checkpoint(1).unwrap();
    }
    std::fs::remove_dir_all(&catalog).unwrap();
    reopen(&["a", "b", "c"], Some(false));
}

#[test]
fn a_store_of_few_entries_does_not_gather_changes_for_ever() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), false).unwrap();
    for round in 0..4u8 {
        for _ in 0..30 {
            put(&store, &["a"], &[round], Durability::Later).unwrap();
        }
        store.checkpoint(20).unwrap();
        assert_eq!(store.log.lock().changed.count(), 0);
    }
}
