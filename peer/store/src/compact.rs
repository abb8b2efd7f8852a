//! Returning the room of blocks and records that nothing uses any more, beside readers and writers.

use std::collections::BTreeMap;

use foldhash::HashSet;
use parking_lot::MutexGuard;

use crate::frame::{Kind, stored_size};
use crate::index::{Base, Location};
use crate::{Block, Hash, Result, Store, StoreError, Writer};

/// Other writers get their turn after about this much has been moved and synced.
const BATCH_BYTES: u64 = 2 << 20;

type Placed = (Location, Hash);

impl Store {
    /// Drops every block that is not `live` from the packs in which at least the share `waste` (0 to 1)
    /// is unused, and returns the bytes freed. One compaction may run at a time.
    ///
    /// Writers go on meanwhile, and may come to use a block that was not live. `revived` gives those
    /// that they have used since it was last asked. It is asked last while no writer is at work.
    pub fn compact<E: From<StoreError>>(
        &self,
        waste: f64,
        live: impl Fn() -> Result<HashSet<Hash>, E>,
        mut revived: impl FnMut() -> HashSet<Hash>,
    ) -> Result<u64, E> {
        let spent = self.choose_packs(&live()?, waste)?;
        if spent.is_empty() {
            return Ok(0);
        }
        // From here on the spent packs do not grow, so what is live in them is asked again.
        self.writer().log.roll()?;
        let sizes = self.pack_sizes()?;
        let mut moving = self.placed(live()?.union(&revived()), &spent);
        let (mut writer, mut written) = (self.writer(), 0);
        loop {
            written += writer.carry_all(&moving)?;
            moving = self.placed(&revived(), &spent);
            if moving.is_empty() {
                break;
            }
        }
        written += writer.rebase(&spent)?;
        drop(writer);
        for &pack in &spent {
            self.disk.remove(pack).map_err(|error| StoreError::io(self.disk.describe(pack), &error))?;
        }
        Ok(spent.iter().filter_map(|pack| sizes.get(pack)).sum::<u64>().saturating_sub(written))
    }

    /// Those of the blocks that lie in these packs, in the order in which they do.
    fn placed<'a>(&self, blocks: impl IntoIterator<Item = &'a Hash>, packs: &[u32]) -> Vec<Placed> {
        let place = |hash: &Hash| Some((*self.index.read().blocks.get(hash)?, *hash));
        let mut placed: Vec<_> =
            blocks.into_iter().filter_map(place).filter(|(at, _)| packs.contains(&at.pack)).collect();
        placed.sort_unstable();
        placed
    }

    /// The packs worth rewriting.
    fn choose_packs(&self, live: &HashSet<Hash>, waste: f64) -> Result<Vec<u32>> {
        let sizes = self.pack_sizes()?;
        let mut spent: Vec<u32> = sizes.keys().copied().collect();
        let mut used = BTreeMap::<u32, u64>::new();
        for (at, _) in self.placed(live, &spent) {
            *used.entry(at.pack).or_default() += stored_size(at.len);
        }
        let unused = |pack: &u32| sizes[pack].saturating_sub(used.get(pack).copied().unwrap_or(0));
        spent.retain(|pack| unused(pack) as f64 >= waste * sizes[pack] as f64);
        // Every live record is written again, so that much of the room is not won.
        if waste > 0.0 && spent.iter().map(unused).sum::<u64>() < 2 * self.record_bytes() {
            spent.clear();
        }
        Ok(spent)
    }

    fn record_bytes(&self) -> u64 {
        self.index.read().records.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum()
    }
}

impl Writer<'_> {
    /// Moves blocks to the end of the log, lets other writers in between, and returns the room taken.
    fn carry_all(&mut self, mut blocks: &[Placed]) -> Result<u64> {
        let mut total = 0;
        while !blocks.is_empty() {
            let limit = total + BATCH_BYTES;
            let fits = |(at, _): &&Placed| {
                let has_room = total < limit;
                total += if has_room { stored_size(at.len) } else { 0 };
                has_room
            };
            let (batch, later) = blocks.split_at(blocks.iter().take_while(fits).count());
            self.carry(batch)?;
            MutexGuard::bump(&mut self.log);
            blocks = later;
        }
        Ok(total)
    }

    /// The batch is synced, so that no later failure takes it back. If it fails, it stays where it was.
    fn carry(&mut self, batch: &[Placed]) -> Result<()> {
        let store = self.store;
        // One that has been found damaged meanwhile is gone, or has been written anew.
        let is_in_place = |(at, hash): &Placed| store.index.read().blocks.get(hash) == Some(at);
        let batch: Vec<_> = batch.iter().copied().filter(is_in_place).collect();
        // Damaged blocks move as they are, for `check` to find.
        let read = |&(_, hash): &Placed| Ok(Block { hash, bytes: store.unverified_block(&hash)? });
        let present = |read: &Result<Block>| !matches!(read, Err(StoreError::MissingBlock(_)));
        let blocks = batch.iter().map(read).filter(present).collect::<Result<Vec<_>>>()?;
        let moved = self.log.append_blocks(&blocks.iter().collect::<Vec<_>>()).and_then(|()| self.log.sync());
        moved.inspect_err(|_| store.index.write().blocks.extend(batch.iter().map(|&(at, hash)| (hash, at))))
    }

    /// Writes every record again, in a base that does without the `spent` packs. Returns its size.
    fn rebase(&mut self, spent: &[u32]) -> Result<u64> {
        let (store, kept) = (self.store, |pack: &u32| !spent.contains(pack));
        let base = {
            let index = store.index.read();
            let packs =
                index.packs.keys().copied().filter(|pack| kept(pack) && *pack != self.log.number()).collect();
            Base { packs, records: index.records.clone() }
        };
        self.log.append_record(Kind::Base, &base, true)?;
        self.log.changed.everything = true;
        let size = store.record_bytes();
        let mut index = store.index.write();
        index.blocks.retain(|_, at| kept(&at.pack));
        index.packs.retain(|pack, _| kept(pack));
        index.needed.retain(kept);
        Ok(size)
    }
}
