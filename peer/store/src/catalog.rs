//! The sled catalog: the index as of some frame, so that opening replays only the log after it.
//!
//! Nothing here is trusted. A catalog that will not open, whose entries do not add up to its
//! digest, or whose frame is not in the log, is thrown away and built again.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Hash;
use crate::frame::Frame;
use crate::index::{Index, Location};

const HEAD: u8 = b'h';
const BLOCK: u8 = b'b';
const RECORD: u8 = b'r';

/// A synced frame of the log.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Anchor {
    pub pack: u32,
    pub offset: u64,
    pub checksum: [u8; 16],
}

#[derive(Serialize, Deserialize)]
struct Head {
    anchor: Anchor,
    needed: Vec<u32>,
    digest: u64,
}

/// The index as the catalog has it.
pub(crate) struct Checkpoint {
    head: Head,
    blocks: HashMap<Hash, Location>,
    records: BTreeMap<Bytes, Bytes>,
}

impl Checkpoint {
    /// Fills the index if the log still has the anchor, and returns the pack and offset after it.
    pub fn resume(self, index: &mut Index) -> Option<(u32, u64)> {
        let anchor = self.head.anchor;
        let pack = index.packs.get(&anchor.pack)?;
        let frame = Frame::read(&*pack.file, pack.synced, pack.salt, anchor.offset).ok()??;
        (frame.checksum == anchor.checksum).then(|| {
            (index.blocks, index.records, index.needed) = (self.blocks, self.records, self.head.needed);
            (anchor.pack, frame.end)
        })
    }
}

/// What has changed in the index since the catalog last heard.
#[derive(Default)]
pub(crate) struct Changed {
    pub blocks: Vec<Hash>,
    pub records: Vec<Bytes>,
    /// The catalog is to be emptied and filled with the whole index.
    pub everything: bool,
}

/// Entries on their way into the catalog.
pub(crate) struct Update {
    anchor: Anchor,
    needed: Vec<u32>,
    everything: bool,
    blocks: Vec<(Hash, Option<Location>)>,
    records: Vec<(Bytes, Option<Bytes>)>,
}

impl Changed {
    pub fn count(&self) -> usize {
        self.blocks.len() + self.records.len()
    }

    pub fn into_update(mut self, index: &Index, anchor: Anchor) -> Update {
        if self.everything {
            self.blocks = index.blocks.keys().copied().collect();
            self.records = index.records.keys().cloned().collect();
        }
        Update {
            anchor,
            needed: index.needed.clone(),
            everything: self.everything,
            blocks: self.blocks.into_iter().map(|hash| (hash, index.blocks.get(&hash).copied())).collect(),
            records: self.records.iter().map(|key| (key.clone(), index.records.get(key).cloned())).collect(),
        }
    }
}

/// sled is open only while it is read or written: it would hold a second copy of the index in memory.
pub(crate) struct Catalog {
    path: PathBuf,
    /// The exclusive or of the hashes of all entries, if the folder is known to hold them.
    digest: Option<u64>,
}

fn entry_digest(key: &[u8], value: &[u8]) -> u64 {
    Hash(*blake3::Hasher::new().update(key).update(value).finalize().as_bytes()).short()
}

fn open_sled(path: &Path) -> sled::Result<sled::Db> {
    sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None).open()
}

impl Catalog {
    pub fn open(path: PathBuf) -> (Self, Option<Checkpoint>) {
        // This makes sled allocate its 20 MB of unused histograms now, from fresh memory, which takes
        // no room until it is written. Later the allocator would have to fill used memory with zeroes.
        drop(sled::Config::new().print_profile_on_drop(true));
        // sled may panic on a folder that an abrupt stop left behind.
        let loaded = catch_unwind(|| Self::load(&path.exists().then(|| open_sled(&path))?.ok()?));
        let checkpoint = loaded.ok().flatten();
        (Self { path, digest: checkpoint.as_ref().map(|checkpoint| checkpoint.head.digest) }, checkpoint)
    }

    fn load(db: &sled::Db) -> Option<Checkpoint> {
        let head = db.get([HEAD]).ok()??;
        let (head, hash) = head.split_last_chunk::<32>()?;
        let head: Head = (Hash::of(head).0 == *hash).then(|| postcard::from_bytes(head).ok())??;
        let mut checkpoint = Checkpoint { head, blocks: HashMap::default(), records: BTreeMap::new() };
        let mut digest = 0;
        for entry in db.iter() {
            let (key, value) = entry.ok()?;
            match key.split_first()? {
                (&BLOCK, hash) => {
                    checkpoint.blocks.insert(Hash(hash.try_into().ok()?), postcard::from_bytes(&value).ok()?);
                }
                (&RECORD, key) => {
                    checkpoint.records.insert(Bytes::copy_from_slice(key), Bytes::copy_from_slice(&value));
                }
                _ => continue,
            }
            digest ^= entry_digest(&key, &value);
        }
        (digest == checkpoint.head.digest).then_some(checkpoint)
    }

    /// After a failure the catalog takes nothing but an update of everything.
    pub fn apply(&mut self, update: Update) -> Result<(), Box<dyn std::error::Error>> {
        let mut digest = match self.digest.take() {
            _ if update.everything => 0,
            known => known.ok_or("the catalog is incomplete")?,
        };
        if update.everything && self.path.exists() {
            std::fs::remove_dir_all(&self.path)?;
        }
        let db = catch_unwind(|| open_sled(&self.path)).map_err(|_| "the catalog is damaged")??;
        let mut set = |tag: u8, key: &[u8], value: Option<&[u8]>| -> sled::Result<()> {
            let key = [&[tag], key].concat();
            let old = match value {
                Some(value) => db.insert(&key, value)?,
                None => db.remove(&key)?,
            };
            for value in old.as_deref().into_iter().chain(value) {
                digest ^= entry_digest(&key, value);
            }
            Ok(())
        };
        for (hash, location) in &update.blocks {
            set(BLOCK, &hash.0, location.as_ref().map(postcard::to_stdvec).transpose()?.as_deref())?;
        }
        for (key, value) in &update.records {
            set(RECORD, key, value.as_deref())?;
        }
        let mut head = postcard::to_stdvec(&Head { anchor: update.anchor, needed: update.needed, digest })?;
        head.extend_from_slice(&Hash::of(&head).0);
        db.insert([HEAD], head)?;
        db.flush()?;
        self.digest = Some(digest);
        Ok(())
    }
}
