//! Five to seven peers under delay, loss, partitions, power cuts, lost folders, removals, moves and promotions.
//!
//! `AXML_SEEDS=10000` runs more seeds, and `AXML_SEED=17` only that one. The ancestry of versions is
//! worked out here from their parents, apart from the lineages that the peers go by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axml_store::disk::MemoryDisk;

use super::world::World;
use super::xml;
use crate::{Documents, Entry, Expect, Listed, Past, Quorum, Space, Version};

const STEPS: usize = 60;

#[derive(Default)]
struct Model {
    parents: BTreeMap<Version, BTreeSet<Version>>,
    texts: BTreeMap<axml_store::Hash, String>,
    acknowledged: Vec<Arc<Entry>>,
    backups: BTreeMap<usize, MemoryDisk>,
    lost_a_folder: bool,
    removals: usize,
}

/// How often the runs got into the situations that they are meant to test.
#[derive(Debug, Default)]
struct Coverage {
    writes: usize,
    deletions: usize,
    changes_of_owner: usize,
    conflicts: usize,
    lost_folders: usize,
    removals: usize,
}

impl Model {
    fn observe(&mut self, world: &World) {
        for documents in world.running() {
            let past = documents.records::<Past>(crate::records::table::HISTORY).unwrap();
            for (_, Past { entry, .. }) in past {
                self.parents.entry(entry.version).or_default().extend(entry.parent);
            }
        }
    }

    fn descends(&self, version: Version, ancestor: Version) -> bool {
        let (mut open, mut seen) = (vec![version], BTreeSet::new());
        while let Some(version) = open.pop() {
            if seen.insert(version) {
                open.extend(self.parents.get(&version).into_iter().flatten());
            }
        }
        seen.contains(&ancestor)
    }

    fn is_kept_by(&self, documents: &Documents, entry: &Entry) -> bool {
        let listing = documents.listing();
        listing
            .get(&entry.id)
            .is_some_and(|listed| listed.heads.iter().any(|head| self.descends(head.version, entry.version)))
    }

    /// A write that only the lost folder knew of is lost with it. Every other must survive.
    /// With no other folder to start from, the peer is removed.
    fn lose_folder(&mut self, world: &World, size: usize, peer: usize, disk: Option<MemoryDisk>) {
        (1..=size).for_each(|peer| world.start(peer));
        self.observe(world);
        self.removals += usize::from(disk.is_none());
        match disk {
            Some(disk) => world.crash_onto(peer, disk),
            None => world.remove(peer),
        }
        world.start(peer);
        world.running().iter().for_each(|documents| documents.flush().unwrap());
        let mut acknowledged = std::mem::take(&mut self.acknowledged);
        acknowledged
            .retain(|entry| world.running().iter().any(|documents| self.is_kept_by(documents, entry)));
        (self.acknowledged, self.lost_a_folder) = (acknowledged, true);
    }
}

async fn step(world: &World, size: usize, model: &mut Model, random: &mut fastrand::Rng, careless: bool) {
    let (peer, other) = (random.usize(1..=size), random.usize(1..=size));
    let Some(documents) = world.try_at(peer) else { return world.start(peer) };
    let listing = documents.listing();
    let live: Vec<&Listed> = listing.all().filter(|listed| !listed.is_deleted()).collect();
    let own = random.choice(live.iter().filter(|listed| documents.owns(listed.entry())).collect::<Vec<_>>());
    let name = own
        .filter(|_| random.u8(..4) > 0)
        .map_or(format!("d{peer}{}", random.u8(..2)), |own| own.name().name.to_string());
    match random.u8(..102) {
        0..35 => {
            let text = format!("<d>{}</d>", random.u64(..));
            if let Ok(entry) = documents.put(&name, xml(&text), Expect::Any) {
                model.texts.insert(entry.root().unwrap(), text);
                model.acknowledged.push(entry);
            }
        }
        35..42 => model.acknowledged.extend(documents.remove(Space::Document, &name, Expect::Any)),
        42..52 => documents
            .spawn(|documents| async move { _ = documents.replicate(&format!("*@p{other}"), None).await }),
        52..60 => documents.spawn(|documents| async move {
            _ = documents.move_to(Space::Document, &name, &format!("p{other}"), None).await
        }),
        60..72 => {
            let mut away = [documents.peers().others(), documents.peers().former()].concat();
            away.retain(|other| !other.connected);
            let quorum = if random.bool() { Quorum::Majority } else { Quorum::Reachable };
            let is_orphan = |listed: &&Listed| away.iter().any(|other| other.name == listed.name().owner);
            let orphans: Vec<_> = live.into_iter().filter(is_orphan).collect();
            if let Some(name) = random.choice(orphans).map(|listed| listed.name().clone()) {
                documents.spawn(|documents| async move {
                    _ = documents.promote(Space::Document, &name, None, quorum).await
                });
            }
        }
        72..78 => {
            model.observe(world);
            world.crash(peer);
        }
        78..83 => world.set_links(peer, false),
        83..89 => world.set_links(peer, true),
        89..92 if peer != other => world.set_link(peer, other, false),
        92..94 => {
            if let Some(listed) = own.filter(|listed| !listed.conflicts().is_empty()) {
                let resolved = documents.resolve_conflicts(Space::Document, &listed.name().name, None).await;
                for entry in resolved.iter() {
                    model
                        .parents
                        .entry(entry.version)
                        .or_default()
                        .extend(listed.heads.iter().map(|head| head.version));
                }
            }
        }
        94..95 => _ = documents.reclaim().unwrap(),
        95..98 => _ = model.backups.insert(peer, world.disk(peer).after_power_cut(random.u64(..))),
        100.. if careless && model.removals < 2 => model.lose_folder(world, size, peer, None),
        98.. if careless => {
            let older = model.backups.remove(&peer).unwrap_or_default();
            model.lose_folder(world, size, peer, Some(older));
        }
        _ => {}
    }
}

fn judge(world: &World, model: &Model) -> Result<(), String> {
    let peers = world.running();
    let heads = |documents: &Documents| {
        documents.listing().all().map(|listed| listed.heads.clone()).collect::<Vec<_>>()
    };
    let require = |holds: bool, fault: &str, entry: &Entry| {
        if holds { Ok(()) } else { Err(format!("{fault}: {entry:?}")) }
    };
    if let Some(odd) = peers.iter().find(|documents| heads(documents) != heads(&peers[0])) {
        return Err(format!("the listings of {} and {} differ", peers[0].name(), odd.name()));
    }
    for entry in &model.acknowledged {
        require(model.is_kept_by(&peers[0], entry), "a write vanished without a conflict", entry)?;
    }
    for head in heads(&peers[0]).concat() {
        let superseded =
            |later: &Arc<Entry>| later.version != head.version && model.descends(later.version, head.version);
        require(!model.acknowledged.iter().any(superseded), "a write or a deletion was undone", &head)?;
        let somewhere = peers.iter().any(|documents| documents.is_whole(&head));
        require(somewhere || model.lost_a_folder, "no peer has the pages of a version", &head)?;
    }
    for documents in &peers {
        let (snapshot, rules) = (documents.snapshot(), documents.rules().unwrap());
        for listed in snapshot.listing.all().filter(|listed| !listed.is_deleted()) {
            let entry = listed.entry();
            let ruled = entry
                .names()
                .any(|name| rules.iter().any(|rule| rule.pattern == format!("*@{}", name.owner)));
            if (ruled || documents.owns(entry)) && peers.iter().any(|other| other.is_whole(entry)) {
                let text = snapshot.document(listed).map(|tree| tree.to_xml()).ok();
                require(
                    listed.is_current() && text.as_ref() == model.texts.get(&entry.root().unwrap()),
                    &format!(
                        "the copy on {} is behind, with {:?}",
                        documents.name(),
                        documents.0.copies.state.lock().pending.get(&entry.id)
                    ),
                    entry,
                )?;
            }
        }
    }
    Ok(())
}

fn simulate(seed: u64, coverage: &mut Coverage) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let size = random.usize(5..=7);
    World::run(size, seed, async |world| {
        let (mut model, careless) = (Model::default(), random.bool());
        for peer in 1..=size {
            let text = format!("<d>{peer}</d>");
            model.texts.insert(world.put(peer, &format!("d{peer}0"), &text).root().unwrap(), text);
            for holder in [peer % size + 1, (peer + 1) % size + 1] {
                world.replicate(holder, &format!("*@p{peer}")).await;
            }
        }
        world.state().loss = [0.0, 0.05, 0.3][random.usize(..3)];
        world.state().delay = [2, 30, 400][random.usize(..3)];
        for _ in 0..STEPS {
            step(world, size, &mut model, &mut random, careless).await;
            let pause = [0, 3, 50, 1500][random.usize(..4)];
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        world.state().loss = 0.0;
        for peer in 1..=size {
            world.start(peer);
            world.set_links(peer, true);
        }
        world.settle().await;
        model.observe(world);
        judge(world, &model).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
        let listing = world.running()[0].listing();
        coverage.writes += model.acknowledged.len();
        coverage.deletions += model.acknowledged.iter().filter(|entry| entry.content.is_none()).count();
        coverage.changes_of_owner +=
            listing.all().map(|listed| listed.entry().epoch.number as usize).sum::<usize>();
        coverage.conflicts += listing.all().map(|listed| listed.conflicts().len()).sum::<usize>();
        coverage.removals += model.removals;
        coverage.lost_folders += usize::from(model.lost_a_folder);
    });
}

#[test]
fn copies_converge_no_deletion_is_undone_and_no_write_vanishes() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut coverage = Coverage::default();
    if let Some(seed) = number("AXML_SEED") {
        return simulate(seed, &mut coverage);
    }
    for seed in 0..number("AXML_SEEDS").unwrap_or(30) {
        simulate(seed, &mut coverage);
        if seed % 500 == 499 {
            println!("{} seeds: {coverage:?}", seed + 1);
        }
    }
    println!("{coverage:?}");
    let Coverage { writes, deletions, changes_of_owner, conflicts, lost_folders, removals } = coverage;
    assert!(![writes, deletions, changes_of_owner, conflicts, lost_folders, removals].contains(&0));
}
