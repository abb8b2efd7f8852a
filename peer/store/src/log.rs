//! The end of the log: appending frames, syncing, and taking back what a failed write left.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;

use crate::catalog::{Anchor, Changed};
use crate::disk::Disk;
use crate::frame::{Frame, Kind, PACK_HEADER, PackHeader, Place, Salt, block_table};
use crate::index::{Index, Pack};
use crate::{Block, Result, StoreError};

/// Blocks are written in frames of about this size.
const FRAME_BYTES: usize = 2 << 20;
/// The disk is asked to start on a frame of this size at once.
const EAGER_BYTES: u64 = 256 << 10;
/// Blocks are synced once this much waits. Until then they cannot be mapped, and so take their writer's memory.
const UNSYNCED_BYTES: u64 = 8 << 20;

pub(crate) struct Log {
    disk: Arc<dyn Disk>,
    index: Arc<RwLock<Index>>,
    pack_bytes: u64,
    number: u32,
    pack: Pack,
    end: u64,
    /// The end of the last commit that succeeded. A failure never takes back more than this.
    committed: u64,
    /// A failed write may have left bytes after `end`.
    littered: bool,
    /// A sync failed with unsynced commits outstanding, so the file may not be what the index says.
    broken: Option<StoreError>,
    buffer: Vec<u8>,
    /// The last frame, if all of the log before it is synced and in the index.
    pub anchor: Option<Anchor>,
    pub changed: Changed,
}

fn create_pack(disk: &dyn Disk, number: u32) -> io::Result<Pack> {
    let (file, salt) = (disk.open(number)?, Salt(fastrand::u64(..)));
    if let Err(error) = file.write_at(0, &PackHeader::encode(number, salt)).and_then(|()| file.sync()) {
        disk.remove(number).ok();
        return Err(error);
    }
    Ok(Pack { file, salt, synced: PACK_HEADER })
}

impl Log {
    pub fn open(disk: Arc<dyn Disk>, index: Arc<RwLock<Index>>, pack_bytes: u64) -> Result<Self> {
        let last = index.read().packs.last_key_value().map(|(number, pack)| (*number, pack.clone()));
        let (number, pack) = match last {
            Some(last) => last,
            None => {
                let failed = |error| StoreError::io(disk.describe(1), &error);
                let number = disk.list().map_err(failed)?.last().map_or(1, |unreadable| unreadable + 1);
                let pack = create_pack(&*disk, number).map_err(failed)?;
                let mut index = index.write();
                index.packs.insert(number, pack.clone());
                index.needed.push(number);
                (number, pack)
            }
        };
        let (end, committed) = (pack.synced, pack.synced);
        let (buffer, changed) = Default::default();
        let (littered, broken, anchor) = (false, None, None);
        Ok(Self {
            disk,
            index,
            pack_bytes,
            number,
            pack,
            end,
            committed,
            littered,
            broken,
            buffer,
            anchor,
            changed,
        })
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    fn failed(&self, error: &io::Error) -> StoreError {
        StoreError::io(self.disk.describe(self.number), error)
    }

    /// Removes what a failed write left, so that it can never be read back as part of the log.
    fn tidy(&mut self) -> Result<()> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        if self.littered {
            let file = &self.pack.file;
            file.truncate(self.end).and_then(|()| file.sync()).map_err(|error| self.failed(&error))?;
            self.littered = false;
        }
        Ok(())
    }

    /// Gives up everything after the last commit, which also returns its room to a full disk.
    fn take_back(&mut self, error: &io::Error) -> StoreError {
        let (number, end) = (self.number, self.committed.max(self.pack.synced));
        self.index.write().blocks.retain(|_, at| at.pack != number || at.offset < end);
        (self.end, self.littered) = (end, true);
        self.tidy().ok();
        self.failed(error)
    }

    fn write(&mut self, kind: Kind, meta: Bytes, blocks: &[&Block]) -> io::Result<Frame> {
        let place = Place { salt: self.pack.salt, offset: self.end, synced: self.pack.synced };
        let frame = Frame::encode(&mut self.buffer, place, kind, meta, blocks);
        let written = self.pack.file.write_at(self.end, &self.buffer);
        if self.buffer.capacity() > 2 * FRAME_BYTES {
            self.buffer = Vec::new();
        }
        written?;
        if frame.end - frame.offset >= EAGER_BYTES {
            self.pack.file.start_sync(frame.offset, frame.end - frame.offset);
        }
        (self.end, self.anchor) = (frame.end, None);
        Ok(frame)
    }

    /// Appends blocks and makes them readable. They are durable after the next sync, which a long run
    /// of them brings on.
    pub fn append_blocks(&mut self, mut blocks: &[&Block]) -> Result<()> {
        while !blocks.is_empty() {
            self.tidy()?;
            if self.end >= self.pack_bytes {
                self.roll()?;
            }
            let mut bytes = 0;
            let fits = |block: &&&Block| {
                bytes += block.bytes.len();
                bytes <= FRAME_BYTES
            };
            let (now, later) = blocks.split_at(blocks.iter().take_while(fits).count().max(1));
            let frame = self
                .write(Kind::Blocks, block_table(now).into(), now)
                .map_err(|error| self.take_back(&error))?;
            self.index.write().add_blocks(self.number, &frame);
            self.changed.blocks.extend(now.iter().map(|block| block.hash));
            blocks = later;
        }
        if self.end - self.pack.synced >= UNSYNCED_BYTES { self.sync_file() } else { Ok(()) }
    }

    /// Appends a commit or a base. The caller applies it to the index once this succeeds.
    pub fn append_record(&mut self, kind: Kind, meta: &impl serde::Serialize, sync: bool) -> Result<()> {
        let meta = postcard::to_stdvec(meta).map_err(|error| self.failed(&io::Error::other(error)))?;
        u32::try_from(meta.len()).map_err(|_| StoreError::TooLarge(meta.len()))?;
        self.tidy()?;
        self.write(kind, meta.into(), &[]).map_err(|error| self.take_back(&error))?;
        if sync {
            self.sync()?;
        }
        // A seal after the commit is not part of it: nothing depends on the seal.
        self.committed = if sync { self.pack.synced } else { self.end };
        Ok(())
    }

    fn sync_file(&mut self) -> Result<()> {
        self.tidy()?;
        if let Err(error) = self.pack.file.sync() {
            // A failed sync may have dropped any unsynced write from the cache, and a retry would not tell.
            let outstanding = self.committed > self.pack.synced;
            let error = self.take_back(&error);
            let cause = format!("{error}; restart the peer once the disk is sound");
            self.broken = outstanding.then(|| StoreError::Io { file: "the store".into(), cause });
            return Err(error);
        }
        self.pack.synced = self.end;
        self.index.write().packs.insert(self.number, self.pack.clone());
        Ok(())
    }

    /// Syncs, then notes that in a seal, by which damage to the last commit differs from a torn write.
    pub fn sync(&mut self) -> Result<()> {
        self.sync_file()?;
        match self.write(Kind::Seal, Bytes::new(), &[]) {
            Ok(seal) => {
                self.anchor = Some(Anchor { pack: self.number, offset: seal.offset, checksum: seal.checksum })
            }
            Err(_) => self.littered = true,
        }
        Ok(())
    }

    /// Ends this pack and starts the next. Only the last pack can have a torn tail.
    pub fn roll(&mut self) -> Result<()> {
        self.sync_file()?;
        let number = self.number + 1;
        self.pack = create_pack(&*self.disk, number)
            .map_err(|error| StoreError::io(self.disk.describe(number), &error))?;
        (self.number, self.end, self.committed, self.anchor) = (number, PACK_HEADER, PACK_HEADER, None);
        let mut index = self.index.write();
        index.packs.insert(number, self.pack.clone());
        index.needed.push(number);
        Ok(())
    }
}
