//! The store: blocks and records over the log.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};

use crate::catalog::Catalog;
use crate::disk::{Disk, Folder};
use crate::frame::{Kind, PACK_HEADER};
use crate::index::Index;
use crate::log::Log;
use crate::recover::{Scan, recover};
use crate::{Block, Hash, Result, StoreError, Write};

#[derive(Clone)]
pub struct Options {
    /// The folder of the sled catalog. Without one, opening replays the whole log.
    pub catalog: Option<PathBuf>,
    /// A pack that has reached this size is followed by a new one.
    pub pack_bytes: u64,
    /// Opens a damaged log by leaving out what cannot be read; see [`Store::skipped`].
    pub salvage: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { catalog: None, pack_bytes: 256 << 20, salvage: false }
    }
}

/// When a commit survives a power cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Once it returns.
    Now,
    /// Once a later commit does. It is still all or nothing, and survives the end of the process.
    Later,
}

pub struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) index: Arc<RwLock<Index>>,
    pub(crate) log: Mutex<Log>,
    catalog: Option<Mutex<Catalog>>,
    skipped: Vec<StoreError>,
    used_catalog: bool,
}

impl Store {
    /// Opens or creates the store in a folder: `packs/` is the log and `catalog/` the catalog.
    pub fn open(folder: &Path, salvage: bool) -> Result<Self> {
        let packs = folder.join("packs");
        let disk =
            Folder::open(&packs).map_err(|error| StoreError::io(packs.display().to_string(), &error))?;
        Self::on(
            Arc::new(disk),
            Options { catalog: Some(folder.join("catalog")), salvage, ..Options::default() },
        )
    }

    /// Opens or creates a store on any disk.
    pub fn on(disk: Arc<dyn Disk>, options: Options) -> Result<Self> {
        let (catalog, checkpoint) = options.catalog.map(Catalog::open).unzip();
        let recovered = recover(&*disk, checkpoint.flatten(), options.salvage)?;
        let index = Arc::new(RwLock::new(recovered.index));
        let mut log = Log::open(disk.clone(), index.clone(), options.pack_bytes)?;
        // What the log has beyond the catalog is not tracked entry by entry.
        log.changed.everything = !recovered.used_checkpoint || recovered.replayed;
        if recovered.replayed {
            // The seal of the last commit may be lost. With a full disk it is written later.
            log.sync().ok();
        }
        Ok(Self {
            disk,
            index,
            log: Mutex::new(log),
            catalog: catalog.map(Mutex::new),
            skipped: recovered.skipped,
            used_catalog: recovered.used_checkpoint,
        })
    }

    /// The damage that [`Options::salvage`] passed over.
    pub fn skipped(&self) -> &[StoreError] {
        &self.skipped
    }

    /// Whether opening could start from the catalog.
    pub fn used_catalog(&self) -> bool {
        self.used_catalog
    }

    pub fn contains(&self, hash: &Hash) -> bool {
        self.index.read().blocks.contains_key(hash)
    }

    /// A block, checked against its hash. A synced block is a view of the pack, not a copy.
    pub fn block(&self, hash: &Hash) -> Result<Bytes> {
        let bytes = self.unverified_block(hash)?;
        if Hash::of(&bytes) != *hash {
            // From now on it counts as absent, so that the next writer that has it stores it again.
            self.index.write().blocks.remove(hash);
            return Err(StoreError::DamagedBlock(*hash));
        }
        Ok(bytes)
    }

    /// [`Self::block`] for a caller that checks the hash itself.
    pub fn unverified_block(&self, hash: &Hash) -> Result<Bytes> {
        let index = self.index.read();
        let found = index.blocks.get(hash).and_then(|at| Some((at, index.packs.get(&at.pack)?)));
        let (at, pack) = found.ok_or(StoreError::MissingBlock(*hash))?;
        let read = match at.offset + u64::from(at.len) <= pack.synced {
            true => pack.file.view(at.offset, at.len as usize),
            false => pack.file.read_at(at.offset, at.len as usize),
        };
        read.map_err(|error| StoreError::io(self.disk.describe(at.pack), &error))
    }

    /// A block as a view of its pack, unchecked. `None` unless it is there and synced.
    pub fn view(&self, hash: &Hash) -> Option<Bytes> {
        let index = self.index.read();
        let at = index.blocks.get(hash)?;
        let pack = index.packs.get(&at.pack).filter(|pack| at.offset + u64::from(at.len) <= pack.synced)?;
        pack.file.view(at.offset, at.len as usize).ok()
    }

    pub fn record(&self, key: &[u8]) -> Option<Bytes> {
        self.index.read().records.get(key).cloned()
    }

    /// The records whose keys start with `prefix`, in key order.
    pub fn records(&self, prefix: &[u8]) -> Vec<(Bytes, Bytes)> {
        let index = self.index.read();
        let from = index.records.range(Bytes::copy_from_slice(prefix)..);
        from.take_while(|(key, _)| key.starts_with(prefix))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Starts to write. Other writers wait until the value is dropped; readers never do.
    pub fn writer(&self) -> Writer<'_> {
        Writer { store: self, log: self.log.lock() }
    }

    /// Syncs the log and brings the catalog up to date, if at least `changes` entries have changed.
    pub fn checkpoint(&self, changes: usize) -> Result<()> {
        let Some(mut catalog) = self.catalog.as_ref().map(Mutex::lock) else {
            self.log.lock().changed = Default::default();
            return Ok(());
        };
        let update = {
            let mut log = self.log.lock();
            if log.changed.count() + if log.changed.everything { self.entries() } else { 0 } < changes {
                return Ok(());
            }
            if log.anchor.is_none() {
                log.sync()?;
            }
            let Some(anchor) = log.anchor else { return Ok(()) };
            std::mem::take(&mut log.changed).into_update(&self.index.read(), anchor)
        };
        if let Err(error) = catalog.apply(update) {
            tracing::warn!(%error, "cannot update the catalog; it will be rebuilt from the log");
            self.log.lock().changed.everything = true;
        }
        Ok(())
    }

    fn entries(&self) -> usize {
        let index = self.index.read();
        index.blocks.len() + index.records.len()
    }

    /// The size of the log in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.pack_sizes()?.values().sum())
    }

    pub(crate) fn pack_sizes(&self) -> Result<BTreeMap<u32, u64>> {
        let packs = self.index.read().packs.clone();
        let failed = |number, error| StoreError::io(self.disk.describe(number), &error);
        packs
            .into_iter()
            .map(|(number, pack)| Ok((number, pack.file.size().map_err(|e| failed(number, e))?)))
            .collect()
    }

    /// Reads the frames of the synced log and returns the damage found. [`Self::compact`] with no
    /// tolerance for waste mends it, by writing everything again.
    pub fn check_log(&self) -> Result<Vec<StoreError>> {
        let packs = self.index.read().packs.clone();
        let mut damage = Vec::new();
        for (number, pack) in packs {
            let file = self.disk.describe(number);
            let scan = Scan::of(&pack, PACK_HEADER).map_err(|error| StoreError::io(file.clone(), &error))?;
            let cause = "a record fails its checksum";
            damage.extend(scan.gaps.iter().map(|&offset| StoreError::DamagedLog {
                file: file.clone(),
                offset,
                cause,
            }));
        }
        Ok(damage)
    }
}

/// The right to append to the log.
pub struct Writer<'a> {
    pub(crate) store: &'a Store,
    pub(crate) log: parking_lot::MutexGuard<'a, Log>,
}

impl Writer<'_> {
    /// Appends those of the blocks that the store lacks. Until a commit refers to
    /// them, a failed write or a compaction may drop them again once this writer is gone.
    pub fn add<'b>(&mut self, blocks: impl IntoIterator<Item = &'b Block>) -> Result<()> {
        let mut seen = HashSet::default();
        let index = self.store.index.read();
        let lacking = |block: &&Block| !index.blocks.contains_key(&block.hash) && seen.insert(block.hash);
        let new: Vec<&Block> = blocks.into_iter().filter(lacking).collect();
        drop(index);
        self.log.append_blocks(&new)
    }

    /// Appends blocks whether or not the store has them, to take the place of damaged copies.
    pub fn replace<'b>(&mut self, blocks: impl IntoIterator<Item = &'b Block>) -> Result<()> {
        self.log.append_blocks(&blocks.into_iter().collect::<Vec<_>>())
    }

    /// Changes records, all or none. Whenever the commit survives, so do the blocks added before it.
    pub fn commit(&mut self, writes: Vec<Write>, durability: Durability) -> Result<()> {
        self.log.append_record(Kind::Commit, &writes, durability == Durability::Now)?;
        self.log.changed.records.extend(writes.iter().map(|(key, _)| key.clone()));
        self.store.index.write().write(writes);
        Ok(())
    }
}
