//! Which blocks a copy lacks, and how they travel. A state machine with no socket, file or clock.
//!
//! The receiver walks down from the root and asks for what it does not have, naming for each block
//! the one that stood in its place in the version it holds. Nothing else is remembered on either
//! side, so a transfer resumes from whatever has arrived, and from any holder.

use std::collections::VecDeque;

use axml_store::{Block, Hash};
use bytes::Bytes;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::merkle::Blocks;

/// A request covers about this much, or this many blocks.
const BATCH_BYTES: u64 = 4 << 20;
pub(crate) const BATCH_BLOCKS: usize = 2048;
const MAX_NODE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Want {
    pub hash: Hash,
    /// A block that the asker has, and that is probably much the same.
    pub base: Option<Hash>,
}

/// A block compressed by LZ4, with its base as the dictionary if the sender has that too.
#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    against_base: bool,
    len: u32,
    bytes: Bytes,
}

impl Packed {
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl Want {
    /// `None` if the block is absent or damaged here.
    pub fn pack(&self, blocks: &dyn Blocks) -> Option<Packed> {
        let block = blocks.read(&self.hash).ok()?;
        let base = self.base.and_then(|base| blocks.read(&base).ok());
        let bytes = match &base {
            Some(base) => lz4_flex::block::compress_with_dict(&block, base),
            None => lz4_flex::block::compress(&block),
        };
        Some(Packed { against_base: base.is_some(), len: block.len() as u32, bytes: bytes.into() })
    }
}

/// A block to be had.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub want: Want,
    /// The size of a page, as its parent gives it. `None` for a node.
    page_bytes: Option<u64>,
}

impl Need {
    /// The block, if that is what `packed` really holds.
    pub fn unpack(&self, packed: &Packed, blocks: &dyn Blocks) -> Option<Block> {
        let len = u64::from(packed.len);
        if self.page_bytes.map_or(len > MAX_NODE_BYTES, |bytes| bytes != len) {
            return None;
        }
        let base = if packed.against_base { blocks.read(&self.want.base?).ok()? } else { Bytes::new() };
        let block =
            Block::new(lz4_flex::block::decompress_with_dict(&packed.bytes, len as usize, &base).ok()?);
        (block.hash == self.want.hash).then_some(block)
    }
}

#[derive(Default)]
pub(crate) struct Transfer {
    queue: VecDeque<Need>,
    seen: HashSet<Hash>,
    /// Whether a block that is present is read to see that it is sound.
    distrust: bool,
}

impl Transfer {
    /// A transfer that also asks for blocks that are present but damaged.
    pub fn repair() -> Self {
        Self { distrust: true, ..Self::default() }
    }

    /// Asks for the version under `root`; `base` is the root of an earlier one that is held.
    pub fn add(&mut self, root: Hash, base: Option<Hash>) {
        self.push(Need { want: Want { hash: root, base }, page_bytes: None });
    }

    fn push(&mut self, need: Need) {
        if self.seen.insert(need.want.hash) {
            self.queue.push_back(need);
        }
    }

    /// The next blocks to ask for. None means that the transfer has got all that it can.
    pub fn next_batch(&mut self, blocks: &dyn Blocks) -> Vec<Need> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES && batch.len() < BATCH_BLOCKS {
            let Some(mut need) = self.queue.pop_front() else { break };
            let hash = &need.want.hash;
            if blocks.has(hash)
                && (!self.distrust || blocks.read(hash).is_ok())
                && self.arrived(&need, blocks)
            {
                continue;
            }
            need.want.base = need.want.base.filter(|base| blocks.read(base).is_ok());
            bytes += need.page_bytes.unwrap_or(0);
            batch.push(need);
        }
        batch
    }

    /// Goes on below a block that is now among `blocks`, unless it is a node that cannot be read.
    pub fn arrived(&mut self, need: &Need, blocks: &dyn Blocks) -> bool {
        if need.page_bytes.is_some() {
            return true;
        }
        let Ok(node) = blocks.node(&need.want.hash) else { return false };
        let base =
            need.want.base.and_then(|base| blocks.node(&base).ok()).filter(|base| base.level == node.level);
        let old: Vec<Hash> = base.iter().flat_map(|base| base.hashes()).collect();
        let gone = |at: usize| old.get(at).is_some_and(|old| node.hashes().all(|new| new != *old));
        let mut next = 0;
        for child in &node.children {
            let hash = child.hash;
            // A new child's base is the one that went from its place or, after a split, the one before.
            let in_place = if gone(next) { next } else { usize::saturating_sub(next, 1) };
            let at = old.iter().position(|old| *old == hash).unwrap_or(in_place);
            let want = Want { hash, base: old.get(at).copied() };
            self.push(Need { want, page_bytes: (node.level == 0).then_some(child.bytes) });
            next = at + 1;
        }
        true
    }
}
