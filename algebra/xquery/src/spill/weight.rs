//! How much memory spilling a value would free.

use std::collections::BTreeMap;

use axml_tree::Document;
use axml_xdm::{Atomic, Item, Result, Sequence, recurse};

use crate::runtime::{Cx, FEW_ITEMS, hold};

const ITEM: usize = size_of::<Item>();
/// What a tree takes besides its pages.
const TREE: usize = 256;
/// From so many bytes on, it matters whether a value is a copy or is shared among rows.
const HEAVY: usize = 512;

/// Whether a tree was built for a few rows, so that it goes to disk with them.
#[inline]
pub fn is_loose(doc: &Document) -> bool {
    doc.uri().is_none() && doc.handles() <= 16 && doc.pages().len() <= 64
}

/// The memory of the heavy values met so far. Rows often share one, as when it is bound in an outer loop.
#[derive(Default)]
pub struct Seen(BTreeMap<usize, usize>);

impl Seen {
    /// Whether a value's own level is heavy, and lies in memory that an earlier value has.
    pub fn repeats(&mut self, value: &Sequence) -> bool {
        match value.as_slice() {
            Some(items @ [first, _, ..]) => self.overlaps(first, size_of_val(items), size_of_val(items)),
            _ => false,
        }
    }

    /// As [`Self::repeats`], for one item. A map or an array is known by its first member.
    pub fn repeats_item(&mut self, item: &Item) -> bool {
        match item {
            Item::Atomic(value) => {
                let bytes = heap(value);
                bytes.first().is_some_and(|first| self.overlaps(first, bytes.len(), bytes.len()))
            }
            Item::Map(map) => {
                map.iter().next().is_some_and(|(key, _)| self.overlaps(key, ITEM, 2 * ITEM * map.len()))
            }
            Item::Array(array) => {
                array.iter().next().is_some_and(|first| self.overlaps(first, ITEM, ITEM * array.len()))
            }
            Item::Node(_) | Item::Function(_) => false,
        }
    }

    fn overlaps<T>(&mut self, first: &T, length: usize, weight: usize) -> bool {
        if weight < HEAVY {
            return false;
        }
        let start = std::ptr::from_ref(first).addr();
        let overlaps = self.0.range(..start + length).next_back().is_some_and(|(_, end)| *end > start);
        if !overlaps {
            self.0.insert(start, start + length);
        }
        overlaps
    }
}

#[inline]
fn heap(value: &Atomic) -> &[u8] {
    match value {
        Atomic::Binary(_, bytes) => bytes,
        _ => value.as_str().unwrap_or_default().as_bytes(),
    }
}

/// Adds up what one operator holds.
pub struct Meter {
    bytes: usize,
    /// `None` if there is nowhere to spill to.
    budget: Option<usize>,
    seen: Seen,
}

impl Meter {
    #[inline]
    pub fn new(cx: &Cx) -> Self {
        let budget = cx.run.control.scratch().map(|scratch| scratch.budget());
        Self { bytes: 0, budget, seen: Seen::default() }
    }

    /// Counts a key, with the tables that are made from it.
    #[inline]
    pub fn add_key(&mut self, key: Option<&Atomic>) {
        self.bytes += 3 * ITEM + key.map_or(0, |key| heap(key).len());
    }

    #[inline]
    pub fn add(&mut self, value: &Sequence) {
        match value.single() {
            Some(item) => self.add_item(item),
            None => self.add_many(value),
        }
    }

    #[inline]
    pub fn add_item(&mut self, item: &Item) {
        self.bytes += ITEM;
        match item {
            Item::Node(node) if is_loose(&node.doc) => self.bytes += TREE + node.doc.byte_size(),
            Item::Node(_) => {}
            Item::Atomic(value) if heap(value).len() < HEAVY => self.bytes += heap(value).len(),
            _ => self.add_inside(item),
        }
    }

    fn add_many(&mut self, value: &Sequence) {
        self.bytes += ITEM;
        if !self.seen.repeats(value) {
            value.as_slice().unwrap_or_default().iter().for_each(|item| self.add_item(item));
        }
    }

    fn add_inside(&mut self, item: &Item) {
        match item {
            _ if self.budget.is_none() || self.seen.repeats_item(item) => {}
            Item::Atomic(value) => self.bytes += heap(value).len(),
            Item::Map(map) => recurse(|| {
                for (key, value) in map.iter() {
                    self.add_key(Some(key));
                    self.add(value);
                }
            }),
            Item::Array(array) => recurse(|| array.iter().for_each(|member| self.add(member))),
            Item::Node(_) | Item::Function(_) => {}
        }
    }

    /// Whether an operator that holds so many items must spill now. Fails if it must and cannot.
    #[inline]
    pub fn is_full(&self, items: usize) -> Result<bool> {
        match (hold(items), self.budget) {
            (Ok(()), budget) => Ok(budget.is_some_and(|budget| self.bytes > budget)),
            (Err(_), Some(_)) if items > FEW_ITEMS => Ok(true),
            (Err(refusal), _) => Err(refusal),
        }
    }

    /// Starts again, once the rows are gone.
    pub fn empty(&mut self) {
        (self.bytes, self.seen) = Default::default();
    }
}
