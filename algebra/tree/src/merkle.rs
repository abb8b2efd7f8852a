//! A version as a Merkle tree: pages at the bottom, and inner nodes cut by content above them.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::node::MAX_PAGES;
use crate::{Document, FORMAT, Meta, Page, TreeError};

/// An inner node ends after a child whose hash is a multiple of this, within the bounds below.
const MEAN_FAN_OUT: u8 = 16;
const MIN_FAN_OUT: usize = 4;
const MAX_FAN_OUT: usize = 64;
/// More levels than `MAX_PAGES` pages need at the least fan-out.
const MAX_LEVEL: u8 = 16;

/// The BLAKE3 hash that names a page or an inner node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The hash of some bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&blake3::Hash::from(self.0).to_hex()[..12])
    }
}

/// A page or an inner node, with a summary of all that is below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child {
    pub hash: Hash,
    pub pages: u32,
    pub nodes: u64,
    pub bytes: u64,
    pub least_depth: u32,
    /// A Bloom filter of the local names present.
    names: [u8; 16],
}

/// The byte and the bit of a filter that stand for a fingerprint.
fn filter_bit(print: u32) -> (usize, u8) {
    ((print >> 28) as usize, 1 << (print >> 25 & 7))
}

impl Child {
    fn of_page(page: &Page) -> Self {
        let mut names = [0; 16];
        for (byte, bit) in page.prints().map(filter_bit) {
            names[byte] |= bit;
        }
        let (nodes, bytes) = (page.rows() as u64, page.bytes().len() as u64);
        Self { hash: page.hash(), pages: 1, nodes, bytes, least_depth: page.least_depth(), names }
    }

    fn over(hash: Hash, children: &[Self]) -> Self {
        let empty = Self { hash, pages: 0, nodes: 0, bytes: 0, least_depth: u32::MAX, names: [0; 16] };
        children.iter().fold(empty, |sum, child| Self {
            hash,
            pages: sum.pages + child.pages,
            nodes: sum.nodes + child.nodes,
            bytes: sum.bytes + child.bytes,
            least_depth: sum.least_depth.min(child.least_depth),
            names: std::array::from_fn(|byte| sum.names[byte] | child.names[byte]),
        })
    }

    /// False only if no node below has this local name.
    pub fn may_hold(&self, local: &str) -> bool {
        let (byte, bit) = filter_bit(crate::name::fingerprint(local));
        self.names[byte] & bit != 0
    }
}

/// A node of the Merkle tree above the pages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InnerNode {
    /// 0 if the children are pages; otherwise they are inner nodes of the level below.
    pub level: u8,
    pub children: Vec<Child>,
    /// Set on the root alone, so that its hash covers the whole document.
    pub doctype: Option<String>,
}

/// The first byte of an inner node, which no page starts with.
const MARK: u8 = 0x80 | FORMAT;

impl InnerNode {
    /// Whether stored bytes are an inner node and not a page.
    pub fn is_inner(bytes: &[u8]) -> bool {
        bytes.first() == Some(&MARK)
    }

    /// The node as it is stored and sent.
    pub fn to_bytes(&self) -> Bytes {
        postcard::to_extend(self, vec![MARK]).expect("a vector takes any plain data").into()
    }

    /// Reads bytes that may be damaged or forged.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TreeError> {
        let node = bytes.strip_prefix(&[MARK]).and_then(|body| postcard::from_bytes::<Self>(body).ok());
        node.filter(|node| node.level <= MAX_LEVEL && (1..=MAX_FAN_OUT).contains(&node.children.len()))
            .ok_or(TreeError::Damaged("an inner node cannot be read"))
    }
}

/// The inner nodes of a version. With [`Document::pages`], they are all that a store keeps.
#[derive(Clone, Debug)]
pub struct Merkle {
    /// Names the version: its nodes and its DOCTYPE.
    pub root: Hash,
    /// Children before their parents, and the root last.
    pub inner: Vec<(Hash, Bytes)>,
}

/// The length of the first inner node over these children.
fn first_run(children: &[Child]) -> usize {
    let ends = |child: &Child| child.hash.0[0].is_multiple_of(MEAN_FAN_OUT);
    let cut = children.iter().take(MAX_FAN_OUT).skip(MIN_FAN_OUT - 1).position(ends);
    cut.map_or(children.len().min(MAX_FAN_OUT), |at| at + MIN_FAN_OUT)
}

impl Document {
    /// Hashes the version. Pages shared with a version already hashed are not hashed again.
    pub fn merkle(&self) -> Merkle {
        let mut children: Vec<Child> = self.pages().iter().map(Child::of_page).collect();
        let (mut inner, mut level) = (Vec::new(), 0);
        loop {
            let is_root = first_run(&children) == children.len();
            let (mut parents, mut rest) = (Vec::new(), children.as_slice());
            while !rest.is_empty() {
                let run;
                (run, rest) = rest.split_at(first_run(rest));
                let doctype = self.doctype().filter(|_| is_root).map(Into::into);
                let bytes = InnerNode { level, children: run.to_vec(), doctype }.to_bytes();
                let parent = Child::over(Hash::of(&bytes), run);
                inner.push((parent.hash, bytes));
                parents.push(parent);
            }
            if is_root {
                return Merkle { root: parents[0].hash, inner };
            }
            (children, level) = (parents, level + 1);
        }
    }

    /// Opens the version that `root` names, with the DOCTYPE that it records.
    ///
    /// `inner` gives the bytes of an inner node and `page` gives a page, so that a caller can reuse
    /// the pages it has open. Every hash is checked.
    pub fn from_merkle<E: From<TreeError>>(
        root: Hash,
        meta: Meta,
        mut inner: impl FnMut(Hash) -> Result<Bytes, E>,
        mut page: impl FnMut(Hash) -> Result<Page, E>,
    ) -> Result<Self, E> {
        let mut read = |hash| -> Result<InnerNode, E> {
            let bytes = inner(hash)?;
            if Hash::of(&bytes) != hash {
                return Err(TreeError::Damaged("an inner node does not have its hash").into());
            }
            Ok(InnerNode::from_bytes(&bytes)?)
        };
        let InnerNode { level, mut children, doctype } = read(root)?;
        for level in (0..level).rev() {
            for child in std::mem::take(&mut children) {
                let node = read(child.hash)?;
                if node.level != level || children.len() > MAX_PAGES {
                    return Err(TreeError::Damaged("inner nodes do not form a tree").into());
                }
                children.extend(node.children);
            }
        }
        let pages = children.iter().map(|child| match page(child.hash)? {
            page if page.hash() == child.hash => Ok(page),
            _ => Err(TreeError::Damaged("its hash is not the one asked for").into()),
        });
        let meta = Meta { doctype: doctype.map(Into::into), ..meta };
        Ok(Self::from_pages(pages.collect::<Result<_, E>>()?, meta)?)
    }
}
