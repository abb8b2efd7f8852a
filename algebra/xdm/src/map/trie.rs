//! A persistent hash trie of the changes made to a map.

use std::sync::Arc;

use crate::key::same_key;
use crate::{Atomic, Sequence};

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

/// The latest thing that happened to a key.
#[derive(Clone)]
pub(super) struct Change {
    pub hash: u64,
    /// Its place in the map's order.
    pub rank: usize,
    pub key: Atomic,
    /// `None` once the key is removed.
    pub value: Option<Sequence>,
}

#[derive(Clone, Default)]
pub(super) enum Trie {
    #[default]
    Empty,
    /// One or more changes whose keys have the same hash.
    Leaf(Arc<[Change]>),
    Branch(Arc<[Trie; WIDTH]>),
}

fn slot(hash: u64, depth: u32) -> usize {
    (hash >> (depth * BITS)) as usize % WIDTH
}

impl Trie {
    pub fn get(&self, hash: u64, key: &Atomic) -> Option<&Change> {
        let (mut trie, mut depth) = (self, 0);
        loop {
            match trie {
                Self::Empty => return None,
                Self::Leaf(changes) => {
                    return changes.iter().find(|old| old.hash == hash && same_key(&old.key, key));
                }
                Self::Branch(slots) => (trie, depth) = (&slots[slot(hash, depth)], depth + 1),
            }
        }
    }

    /// Records a change, copying the branches above it that are shared.
    pub fn set(&mut self, change: Change, depth: u32) {
        match self {
            Self::Empty => *self = Self::Leaf([change].into()),
            Self::Branch(slots) => Arc::make_mut(slots)[slot(change.hash, depth)].set(change, depth + 1),
            Self::Leaf(changes) if changes[0].hash == change.hash => {
                let key = change.key.clone();
                *changes =
                    changes.iter().filter(|old| !same_key(&old.key, &key)).cloned().chain([change]).collect();
            }
            Self::Leaf(changes) => {
                let mut slots: [Self; WIDTH] = Default::default();
                let index = slot(changes[0].hash, depth);
                slots[index] = std::mem::take(self);
                *self = Self::Branch(Arc::new(slots));
                self.set(change, depth);
            }
        }
    }

    pub fn each<'a>(&'a self, visit: &mut impl FnMut(&'a Change)) {
        match self {
            Self::Empty => {}
            Self::Leaf(changes) => changes.iter().for_each(visit),
            Self::Branch(slots) => slots.iter().for_each(|trie| trie.each(visit)),
        }
    }
}
