//! What the log amounts to: where each block lies, and the value of each record.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Hash;
use crate::disk::PackFile;
use crate::frame::{Frame, Kind, Salt};

/// A key and its new value; `None` deletes the record.
pub type Write = (Bytes, Option<Bytes>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Location {
    pub pack: u32,
    pub offset: u64,
    pub len: u32,
}

/// The contents of a base frame.
#[derive(Serialize, Deserialize)]
pub(crate) struct Base {
    /// The earlier packs that still hold blocks in use.
    pub packs: Vec<u32>,
    pub records: BTreeMap<Bytes, Bytes>,
}

#[derive(Clone)]
pub(crate) struct Pack {
    pub file: Arc<dyn PackFile>,
    pub salt: Salt,
    /// Up to here the pack is durable and will never change.
    pub synced: u64,
}

#[derive(Default)]
pub(crate) struct Index {
    pub packs: BTreeMap<u32, Pack>,
    pub blocks: HashMap<Hash, Location>,
    pub records: BTreeMap<Bytes, Bytes>,
    /// The packs that the log is made of, as the log itself tells.
    pub needed: Vec<u32>,
}

impl Index {
    pub fn add_blocks(&mut self, pack: u32, frame: &Frame) {
        self.blocks.extend(frame.blocks().map(|(hash, offset, len)| (hash, Location { pack, offset, len })));
    }

    pub fn write(&mut self, writes: impl IntoIterator<Item = Write>) {
        for (key, value) in writes {
            match value {
                Some(value) => self.records.insert(key, value),
                None => self.records.remove(&key),
            };
        }
    }

    /// Applies a frame that was read back from `pack`.
    pub fn replay(&mut self, pack: u32, frame: &Frame) -> postcard::Result<()> {
        match frame.kind {
            Kind::Blocks => self.add_blocks(pack, frame),
            Kind::Commit => self.write(postcard::from_bytes::<Vec<Write>>(&frame.meta)?),
            Kind::Seal => {}
            Kind::Base => {
                let base: Base = postcard::from_bytes(&frame.meta)?;
                self.records = base.records;
                self.needed = base.packs;
                self.needed.push(pack);
            }
        }
        Ok(())
    }
}
