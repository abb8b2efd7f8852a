//! The Merkle tree over a version's pages.
//!
//! An inner node ends after a child whose hash says so. The cuts thus depend on content alone, and
//! an edit changes one path of nodes however much it shifts what follows.

use std::ops::Range;
use std::sync::Arc;

use axml_store::{Block, Hash, Store, StoreError};
use axml_tree::Page;
use bytes::{Buf, BufMut, Bytes};
use foldhash::{HashMap, HashSet};

const MEAN_FAN_OUT: u8 = 16;
const MIN_FAN_OUT: usize = 4;
const MAX_FAN_OUT: usize = 64;
const MAX_LEVEL: u8 = 16;
/// No document has more pages, so a tree that unfolds to more is forged.
const MAX_PAGES: usize = 1 << 20;
/// The first byte of an inner node. No page starts with it.
const MARK: u8 = 0x81;
const CHILD_BYTES: usize = 68;

/// A page or an inner node, with a summary of all that is below it.
#[derive(Clone, Copy)]
pub(crate) struct Child {
    pub hash: Hash,
    pub bytes: u64,
    rows: u64,
    least_depth: u32,
    /// A Bloom filter of the local names present.
    names: u128,
}

impl Child {
    fn of_page(page: &Page) -> Self {
        Self {
            hash: Hash(page.hash().0),
            bytes: page.bytes().len() as u64,
            rows: page.rows() as u64,
            least_depth: page.least_depth(),
            names: page.prints().fold(0, |names, print| names | 1 << (print >> 25)),
        }
    }

    fn over(hash: Hash, children: &[Self]) -> Self {
        let none = Self { hash, bytes: 0, rows: 0, least_depth: u32::MAX, names: 0 };
        children.iter().fold(none, |sum, child| Self {
            hash,
            bytes: sum.bytes + child.bytes,
            rows: sum.rows + child.rows,
            least_depth: sum.least_depth.min(child.least_depth),
            names: sum.names | child.names,
        })
    }
}

pub(crate) struct InnerNode {
    /// 0 if the children are pages; otherwise they are inner nodes of the level below.
    pub level: u8,
    pub children: Vec<Child>,
    /// Empty but in the root, so that the root's hash covers the whole document.
    pub doctype: String,
}

impl InnerNode {
    fn encode(level: u8, children: &[Child], doctype: &str) -> Block {
        let mut out = Vec::with_capacity(3 + children.len() * CHILD_BYTES + doctype.len());
        out.put_slice(&[MARK, level, children.len() as u8]);
        for child in children {
            out.put_slice(&child.hash.0);
            out.put_u64_le(child.bytes);
            out.put_u64_le(child.rows);
            out.put_u32_le(child.least_depth);
            out.put_u128_le(child.names);
        }
        out.put_slice(doctype.as_bytes());
        Block::new(out)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[MARK, level @ ..=MAX_LEVEL, count], rest) = bytes.split_first_chunk()? else { return None };
        let (children, doctype) = rest.split_at_checked(usize::from(count) * CHILD_BYTES)?;
        let child = |mut row: &[u8]| Child {
            hash: Hash(std::array::from_fn(|_| row.get_u8())),
            bytes: row.get_u64_le(),
            rows: row.get_u64_le(),
            least_depth: row.get_u32_le(),
            names: row.get_u128_le(),
        };
        let children = children.chunks_exact(CHILD_BYTES).map(child).collect();
        Some(Self { level, children, doctype: str::from_utf8(doctype).ok()?.into() })
    }

    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.children.iter().map(|child| child.hash)
    }

    /// The hashes of the pages below, in order.
    pub fn pages(&self, blocks: &dyn Blocks) -> Result<Vec<Hash>, StoreError> {
        let mut hashes: Vec<Hash> = self.hashes().collect();
        for level in (0..self.level).rev() {
            for hash in std::mem::take(&mut hashes) {
                let node = blocks.node(&hash)?;
                if node.level != level || hashes.len() > MAX_PAGES {
                    return Err(StoreError::DamagedBlock(hash));
                }
                hashes.extend(node.hashes());
            }
        }
        Ok(hashes)
    }
}

/// Cuts children, given by their hashes, into the runs that inner nodes cover.
fn runs(hashes: &[Hash]) -> Vec<Range<usize>> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for (end, hash) in (1..).zip(hashes) {
        let ends = end - start >= MIN_FAN_OUT && hash.0[0].is_multiple_of(MEAN_FAN_OUT);
        if ends || end - start == MAX_FAN_OUT || end == hashes.len() {
            runs.push(start..end);
            start = end;
        }
    }
    runs
}

pub(crate) fn page_block(page: &Page) -> Block {
    Block { hash: Hash(page.hash().0), bytes: page.bytes().clone() }
}

/// The lowest inner nodes of a stored version, each with its pages, by the first of those.
#[derive(Default)]
pub(crate) struct Lowest(HashMap<Hash, (Arc<[Hash]>, Child)>);

/// A version's Merkle tree.
pub(crate) struct Merkle {
    pub root: Hash,
    /// Its pages and inner nodes, but for the runs that it shares with the version that it was built on.
    pub blocks: Vec<Block>,
    pub lowest: Lowest,
}

impl Merkle {
    /// Runs of pages that `stored` has are not looked at again, which is what keeps an edit cheap.
    pub fn build(pages: &[Page], doctype: &str, stored: &Lowest) -> Self {
        let (mut blocks, mut lowest) = (Vec::new(), Lowest::default());
        let mut hashes: Vec<Hash> = pages.iter().map(|page| Hash(page.hash().0)).collect();
        let (mut children, mut level) = (Vec::<Child>::new(), 0);
        loop {
            let runs = runs(&hashes);
            let (is_root, mut parents) = (runs.len() == 1, Vec::with_capacity(runs.len()));
            let mut add = |run: Range<usize>| {
                if level == 0 {
                    blocks.extend(pages[run.clone()].iter().map(page_block));
                }
                let below = if level == 0 {
                    pages[run].iter().map(Child::of_page).collect()
                } else {
                    children[run].to_vec()
                };
                let block = InnerNode::encode(level, &below, if is_root { doctype } else { "" });
                let parent = Child::over(block.hash, &below);
                blocks.push(block);
                parent
            };
            for run in runs {
                if level > 0 || is_root {
                    parents.push(add(run));
                    continue;
                }
                let (first, below) = (hashes[run.start], &hashes[run.clone()]);
                let known = stored.0.get(&first).filter(|(known, _)| **known == *below).cloned();
                let node = known.unwrap_or_else(|| (below.into(), add(run)));
                parents.push(node.1);
                lowest.0.insert(first, node);
            }
            if is_root {
                return Self { root: parents[0].hash, blocks, lowest };
            }
            (hashes, level) = (parents.iter().map(|parent| parent.hash).collect(), level + 1);
            children = parents;
        }
    }
}

/// Somewhere to read blocks from.
pub(crate) trait Blocks {
    fn has(&self, hash: &Hash) -> bool;
    /// The block, checked against its hash.
    fn read(&self, hash: &Hash) -> Result<Bytes, StoreError>;

    /// [`Self::read`] for a caller that checks the hash itself.
    fn read_unchecked(&self, hash: &Hash) -> Result<Bytes, StoreError> {
        self.read(hash)
    }

    fn node(&self, hash: &Hash) -> Result<InnerNode, StoreError> {
        InnerNode::decode(&self.read(hash)?).ok_or(StoreError::DamagedBlock(*hash))
    }
}

impl Blocks for Store {
    fn has(&self, hash: &Hash) -> bool {
        self.contains(hash)
    }

    fn read(&self, hash: &Hash) -> Result<Bytes, StoreError> {
        self.block(hash)
    }

    fn read_unchecked(&self, hash: &Hash) -> Result<Bytes, StoreError> {
        self.unverified_block(hash)
    }
}

/// Adds the tree under `root` to `seen`, passing over subtrees that are there already. Nodes that
/// cannot be read are added too, and the result says whether there was none.
pub(crate) fn reach(blocks: &dyn Blocks, root: Hash, seen: &mut HashSet<Hash>) -> bool {
    let (mut nodes, mut readable) = (vec![root], true);
    while let Some(hash) = nodes.pop() {
        if !seen.insert(hash) {
            continue;
        }
        match blocks.node(&hash) {
            Ok(node) if node.level == 0 => seen.extend(node.hashes()),
            Ok(node) => nodes.extend(node.hashes()),
            Err(_) => readable = false,
        }
    }
    readable
}

/// Whether every block under `root` is there.
pub(crate) fn is_whole(blocks: &dyn Blocks, root: Hash) -> bool {
    let mut seen = HashSet::default();
    reach(blocks, root, &mut seen) && seen.iter().all(|hash| blocks.has(hash))
}
