//! Returning the room of blocks and records that nothing uses any more.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::frame::{Kind, stored_size};
use crate::index::{Base, Location};
use crate::{Block, Hash, Result, Store, StoreError, Writer};

type Placed = (Location, Hash);

impl Writer<'_> {
    /// Drops every block outside `live` from the packs in which at least the share `waste` (0 to 1)
    /// is unused, and returns the bytes freed. Reads go on meanwhile.
    pub fn compact(&mut self, live: &HashSet<Hash>, waste: f64) -> Result<u64> {
        let (store, log) = (self.store, &mut *self.log);
        let before = store.size()?;
        let (spent, mut moving) = store.choose_packs(live, waste)?;
        if spent.is_empty() {
            return Ok(0);
        }
        log.roll()?;
        moving.sort_unstable();
        for batch in moving.chunks(256) {
            // Damaged blocks move as they are, for `check` to find.
            let read = |&(_, hash): &Placed| Ok(Block { hash, bytes: store.unverified_block(&hash)? });
            let present = |read: &Result<Block>| !matches!(read, Err(StoreError::MissingBlock(_)));
            let blocks = batch.iter().map(read).filter(present).collect::<Result<Vec<_>>>()?;
            log.append_blocks(&blocks.iter().collect::<Vec<_>>())?;
        }
        let kept = |pack: &u32| !spent.contains(pack);
        let base = {
            let index = store.index.read();
            let packs =
                index.packs.keys().copied().filter(|pack| kept(pack) && *pack != log.number()).collect();
            Base { packs, records: index.records.clone() }
        };
        log.append_record(Kind::Base, &base, true)?;
        log.changed.everything = true;
        {
            let mut index = store.index.write();
            index.blocks.retain(|_, at| kept(&at.pack));
            index.packs.retain(|pack, _| kept(pack));
            index.needed.retain(kept);
        }
        for &pack in &spent {
            store.disk.remove(pack).map_err(|error| StoreError::io(store.disk.describe(pack), &error))?;
        }
        Ok(before.saturating_sub(store.size()?))
    }
}

impl Store {
    /// The packs worth rewriting, and the live blocks in them.
    fn choose_packs(&self, live: &HashSet<Hash>, waste: f64) -> Result<(Vec<u32>, Vec<Placed>)> {
        let sizes = self.pack_sizes()?;
        let index = self.index.read();
        let mut blocks: Vec<_> =
            live.iter().filter_map(|hash| Some((*index.blocks.get(hash)?, *hash))).collect();
        let mut used = BTreeMap::<u32, u64>::new();
        for (at, _) in &blocks {
            *used.entry(at.pack).or_default() += stored_size(at.len);
        }
        let unused = |pack: &u32| sizes[pack].saturating_sub(used.get(pack).copied().unwrap_or(0));
        let mut spent: Vec<u32> =
            sizes.keys().copied().filter(|pack| unused(pack) as f64 >= waste * sizes[pack] as f64).collect();
        // Every live record is written again, so that much of the room is not won.
        let records: usize = index.records.iter().map(|(key, value)| key.len() + value.len()).sum();
        if waste > 0.0 && spent.iter().map(unused).sum::<u64>() < 2 * records as u64 {
            spent.clear();
        }
        blocks.retain(|(at, _)| spent.contains(&at.pack));
        Ok((spent, blocks))
    }
}
