//! A small map that forgets.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use parking_lot::Mutex;

/// A short key for a hint, which may be wrong without harm.
pub fn fingerprint(key: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// Keeps between one and two generations of entries; one that is used moves to the young one.
pub struct Cache<K, V> {
    generation: usize,
    maps: Mutex<[HashMap<K, V>; 2]>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(generation: usize) -> Self {
        Self { generation, maps: Mutex::default() }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut maps = self.maps.lock();
        if let Some(value) = maps[0].get(key) {
            return Some(value.clone());
        }
        let (key, value) = maps[1].remove_entry(key)?;
        drop(maps);
        self.insert(key, value.clone());
        Some(value)
    }

    pub fn insert(&self, key: K, value: V) {
        let mut maps = self.maps.lock();
        if maps[0].len() >= self.generation {
            maps[1] = std::mem::take(&mut maps[0]);
        }
        maps[0].insert(key, value);
    }
}
