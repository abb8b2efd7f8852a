//! Opening: replays the log, cuts off a torn tail, and tells a torn tail from damage.
//!
//! Every frame says how much of its pack was synced before it. A fault below the highest such
//! mark is damage to acknowledged data. A fault above it is a write that was never acknowledged.

use std::io;

use crate::catalog::Checkpoint;
use crate::disk::Disk;
use crate::frame::{Frame, Kind, PACK_HEADER, PackHeader};
use crate::index::{Index, Pack};
use crate::{Hash, Result, StoreError};

pub(crate) struct Recovered {
    pub index: Index,
    /// The damage that salvaging passed over.
    pub skipped: Vec<StoreError>,
    pub used_checkpoint: bool,
    /// Whether the log said anything that the checkpoint did not.
    pub replayed: bool,
}

pub(crate) fn recover(disk: &dyn Disk, checkpoint: Option<Checkpoint>, salvage: bool) -> Result<Recovered> {
    let mut recovery =
        Recovery { disk, salvage, index: Index::default(), skipped: Vec::new(), replayed: false };
    let numbers = disk.list().map_err(|error| StoreError::io(disk.describe(1), &error))?;
    for &number in &numbers {
        recovery.open_pack(number, numbers.last() == Some(&number))?;
    }
    let resumed = checkpoint.and_then(|checkpoint| checkpoint.resume(&mut recovery.index));
    let (first, offset) = resumed.unwrap_or((0, PACK_HEADER));
    let packs = recovery.index.packs.clone();
    let mut previous = first;
    for (&number, pack) in packs.range(first..) {
        recovery.index.needed.extend(previous + 1..=number);
        previous = number;
        let last = packs.keys().next_back() == Some(&number);
        recovery.replay(number, pack, if number == first { offset } else { PACK_HEADER }, last)?;
    }
    recovery.settle_packs()?;
    let Recovery { index, skipped, replayed, .. } = recovery;
    Ok(Recovered { index, skipped, replayed, used_checkpoint: resumed.is_some() })
}

struct Recovery<'a> {
    disk: &'a dyn Disk,
    salvage: bool,
    index: Index,
    skipped: Vec<StoreError>,
    replayed: bool,
}

/// The intact frames of a pack from some offset on, and the offsets at which none could be read.
#[derive(Default)]
pub(crate) struct Scan {
    pub frames: Vec<Frame>,
    pub gaps: Vec<u64>,
}

impl Scan {
    pub fn of(pack: &Pack, mut offset: u64) -> io::Result<Self> {
        let mut scan = Self::default();
        while offset < pack.synced {
            let mut found = Frame::read(&*pack.file, pack.synced, pack.salt, offset)?;
            if found.is_none() {
                scan.gaps.push(offset);
                found = Frame::search(&*pack.file, pack.synced, pack.salt, offset)?;
            }
            let Some(frame) = found else { break };
            offset = frame.end;
            scan.frames.push(frame);
        }
        Ok(scan)
    }

    /// Where the last pack ends: at the first fault that no later frame vouches for.
    fn torn_at(&self, pack: &Pack) -> io::Result<u64> {
        let synced = self.frames.iter().map(|frame| frame.synced).max().unwrap_or(0);
        let end = self.gaps.iter().copied().find(|gap| *gap >= synced).unwrap_or(pack.synced);
        for frame in self.frames.iter().filter(|frame| (synced..end).contains(&frame.offset)) {
            for (hash, offset, len) in frame.blocks() {
                if Hash::of(&pack.file.read_at(offset, len as usize)?) != hash {
                    return Ok(frame.offset);
                }
            }
        }
        Ok(end)
    }
}

impl Recovery<'_> {
    fn damaged(&mut self, pack: u32, offset: u64, cause: &'static str) -> Result<()> {
        let error = StoreError::DamagedLog { file: self.disk.describe(pack), offset, cause };
        if !self.salvage {
            return Err(error);
        }
        self.skipped.push(error);
        Ok(())
    }

    fn open_pack(&mut self, number: u32, last: bool) -> Result<()> {
        let disk = self.disk;
        let failed = |error| StoreError::io(disk.describe(number), &error);
        let file = disk.open(number).map_err(failed)?;
        let size = file.size().map_err(failed)?;
        match PackHeader::read(&*file, number).map_err(failed)? {
            PackHeader::Valid(salt) => {
                self.index.packs.insert(number, Pack { file, salt, synced: size });
                Ok(())
            }
            PackHeader::Newer(found) => Err(StoreError::Format { file: disk.describe(number), found }),
            // A header is synced before any frame follows it, so this pack was being created.
            PackHeader::Invalid if last && size <= PACK_HEADER => disk.remove(number).map_err(failed),
            PackHeader::Invalid => self.damaged(number, 0, "its header is not that of this pack"),
        }
    }

    fn replay(&mut self, number: u32, pack: &Pack, offset: u64, last: bool) -> Result<()> {
        let disk = self.disk;
        let failed = |error| StoreError::io(disk.describe(number), &error);
        let scan = Scan::of(pack, offset).map_err(failed)?;
        let end = if last { scan.torn_at(pack).map_err(failed)? } else { pack.synced };
        for &gap in scan.gaps.iter().filter(|gap| **gap < end) {
            self.damaged(number, gap, "a record fails its checksum")?;
        }
        for frame in scan.frames.iter().filter(|frame| frame.offset < end) {
            self.replayed |= frame.kind != Kind::Seal;
            if self.index.replay(number, frame).is_err() {
                self.damaged(number, frame.offset, "a record cannot be decoded")?;
            }
        }
        if end < pack.synced {
            tracing::info!(pack = disk.describe(number), end, "dropping a write that was never finished");
            pack.file.truncate(end).map_err(failed)?;
            self.index.packs.insert(number, Pack { synced: end, ..pack.clone() });
        }
        // After a kill, the tail may still be in the operating system's cache alone.
        if last { pack.file.sync().map_err(failed) } else { Ok(()) }
    }

    /// Refuses a log that lacks a pack, and finishes a compaction that was cut short.
    fn settle_packs(&mut self) -> Result<()> {
        let needed = self.index.needed.clone();
        for &number in &needed {
            if !self.index.packs.contains_key(&number) {
                self.damaged(number, 0, "the file is missing")?;
            }
        }
        let spent: Vec<u32> =
            self.index.packs.keys().copied().filter(|pack| !needed.contains(pack)).collect();
        for number in spent {
            self.disk.remove(number).map_err(|error| StoreError::io(self.disk.describe(number), &error))?;
            self.index.packs.remove(&number);
        }
        let Index { blocks, packs, needed, .. } = &mut self.index;
        needed.retain(|number| packs.contains_key(number));
        blocks.retain(|_, at| {
            packs.get(&at.pack).is_some_and(|pack| at.offset + u64::from(at.len) <= pack.synced)
        });
        Ok(())
    }
}
