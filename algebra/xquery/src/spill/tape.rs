//! Values in a scratch file, in blocks.
//!
//! A node keeps its identity and its order. A tree that only a few rows hold is written out with its
//! stamp. Any other stays in memory and is written as a number, as are functions and shared values.

use axml_tree::{Document, NodeId};
use axml_xdm::{Array, Atomic, Error, Item, MapBuilder, Result, Sequence, recurse};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ScratchFile;
use super::weight::{Seen, is_loose};
use crate::runtime::Cx;

/// The file is written once so many bytes wait.
const BUFFER: usize = 256 << 10;

/// `A` and `D` are references when it is written.
#[derive(Serialize, Deserialize)]
enum Token<A, D> {
    Atomic(A),
    /// A node of the tree with this number.
    Node(usize, NodeId),
    /// A node, with its tree and that tree's stamp.
    Tree(NodeId, D, u64),
    /// The value with this number.
    Kept(usize),
    /// Followed by so many items.
    Items(usize),
    Range(i64, i64),
    /// Followed by so many keys, each with its value.
    Map(usize),
    /// Followed by so many members.
    Array(usize),
}

/// Where some whole values lie on a tape.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    start: u64,
    length: usize,
}

impl Block {
    /// Its start and its length, for a tape that refers to another.
    pub fn values(self) -> [Sequence; 2] {
        [(self.start as i64).into(), self.length.into()]
    }

    /// The inverse of [`Self::values`].
    pub fn at(start: &Atomic, length: &Atomic) -> Self {
        Self {
            start: start.as_i64().unwrap_or_default() as u64,
            length: length.as_i64().unwrap_or_default() as usize,
        }
    }
}

pub struct Tape {
    file: Box<dyn ScratchFile>,
    /// The length of the file, and the bytes that come after it.
    written: u64,
    buffer: Vec<u8>,
    /// Where the open block starts.
    open: u64,
    trees: Vec<Document>,
    tree_numbers: HashMap<u64, usize>,
    kept: Vec<Sequence>,
    seen: Seen,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new("XPDY0130", format!("the query outgrew its memory, and cannot go on on disk: {cause}")).fatal()
}

fn lost() -> Error {
    failed("its file has changed")
}

#[inline]
fn take_token(bytes: &mut &[u8]) -> Result<Token<Atomic, Document>> {
    let token;
    (token, *bytes) = postcard::take_from_bytes(bytes).map_err(failed)?;
    Ok(token)
}

impl Tape {
    pub fn new(cx: &Cx) -> Result<Self> {
        let scratch = cx.run.control.scratch().ok_or_else(|| failed("it has no scratch space"))?;
        Ok(Self {
            file: scratch.file().map_err(failed)?,
            written: 0,
            buffer: Vec::new(),
            open: 0,
            trees: Vec::new(),
            tree_numbers: HashMap::default(),
            kept: Vec::new(),
            seen: Seen::default(),
        })
    }

    pub fn write(&mut self, value: &Sequence) -> Result<()> {
        match (value.as_slice(), value.as_range()) {
            (_, Some((first, last))) => self.token(Token::Range(first, last)),
            (Some([item]), _) => self.write_item(item),
            _ if self.seen.repeats(value) => self.keep(value.clone()),
            (items, _) => {
                self.token(Token::Items(value.len()))?;
                items.unwrap_or_default().iter().try_for_each(|item| self.write_item(item))
            }
        }
    }

    pub fn write_key(&mut self, key: Option<&Atomic>) -> Result<()> {
        self.token(key.map_or(Token::Items(0), Token::Atomic))
    }

    pub fn write_item(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Node(node) => match self.tree_numbers.get(&node.doc.stamp()) {
                Some(&number) => self.token(Token::Node(number, node.id)),
                None if is_loose(&node.doc) => self.token(Token::Tree(node.id, &node.doc, node.doc.stamp())),
                None => {
                    self.tree_numbers.insert(node.doc.stamp(), self.trees.len());
                    self.trees.push(node.doc.clone());
                    self.write_item(item)
                }
            },
            _ if self.seen.repeats_item(item) => self.keep(item.clone().into()),
            Item::Function(_) => self.keep(item.clone().into()),
            Item::Atomic(value) => self.token(Token::Atomic(value)),
            Item::Map(map) => {
                self.token(Token::Map(map.len()))?;
                recurse(|| {
                    map.iter().try_for_each(|(key, value)| {
                        self.write_key(Some(key)).and_then(|()| self.write(value))
                    })
                })
            }
            Item::Array(array) => {
                self.token(Token::Array(array.len()))?;
                recurse(|| array.iter().try_for_each(|member| self.write(member)))
            }
        }
    }

    fn keep(&mut self, value: Sequence) -> Result<()> {
        self.kept.push(value);
        self.token(Token::Kept(self.kept.len() - 1))
    }

    fn token(&mut self, token: Token<&Atomic, &Document>) -> Result<()> {
        postcard::to_io(&token, &mut self.buffer).map_err(failed)?;
        if self.buffer.len() >= BUFFER { self.append() } else { Ok(()) }
    }

    fn append(&mut self) -> Result<()> {
        self.file.append(&self.buffer).map_err(failed)?;
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the open block, if it has at least so many bytes.
    pub fn cut(&mut self, least: usize) -> Option<Block> {
        let length = (self.written + self.buffer.len() as u64 - self.open) as usize;
        let block = (length >= least).then_some(Block { start: self.open, length })?;
        self.open += length as u64;
        Some(block)
    }

    /// Makes the blocks so far readable.
    pub fn flush(&mut self) -> Result<()> {
        self.seen = Seen::default();
        self.append()
    }

    /// Reads a block into `bytes`, which [`Self::read`] then takes values from.
    pub fn load(&self, block: Block, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(block.length, 0);
        self.file.read_at(block.start, bytes).map_err(failed)
    }

    pub fn read(&self, bytes: &mut &[u8]) -> Result<Sequence> {
        Ok(match take_token(bytes)? {
            Token::Atomic(value) => value.into(),
            Token::Node(number, id) => self.trees.get(number).ok_or_else(lost)?.node(id).into(),
            Token::Tree(id, tree, stamp) => tree.restored(stamp).node(id).into(),
            Token::Kept(number) => self.kept.get(number).ok_or_else(lost)?.clone(),
            Token::Range(first, last) => Sequence::range(first, last)?,
            Token::Items(count) => (0..count)
                .map(|_| self.read(bytes)?.into_single().map_err(|_| lost()))
                .collect::<Result<_>>()?,
            Token::Map(count) => {
                let mut map = MapBuilder::new();
                for _ in 0..count {
                    map.insert(self.read_value(bytes)?, recurse(|| self.read(bytes))?);
                }
                map.finish().into()
            }
            Token::Array(count) => {
                Array::new(recurse(|| (0..count).map(|_| self.read(bytes)).collect::<Result<_>>())?).into()
            }
        })
    }

    pub fn read_key(&self, bytes: &mut &[u8]) -> Result<Option<Atomic>> {
        Ok(if let Token::Atomic(key) = take_token(bytes)? { Some(key) } else { None })
    }

    /// A key that is not empty.
    pub fn read_value(&self, bytes: &mut &[u8]) -> Result<Atomic> {
        self.read_key(bytes)?.ok_or_else(lost)
    }
}
