//! Maps. One that is built whole is a flat table; edits go into a persistent trie laid over it.

mod trie;

use std::sync::Arc;
use std::{fmt, mem};

use hashbrown::HashTable;

use self::trie::{Change, Trie};
use crate::key::{key_hash, same_key};
use crate::{Atomic, Sequence, recurse};

/// Tables up to this long have no index, and are copied when edited.
const SHORT: usize = 8;

/// A map, which keeps its keys in the order that they were added.
#[derive(Clone)]
pub struct Map {
    table: Arc<MapBuilder>,
    edits: Option<Arc<Edits>>,
}

#[derive(Clone)]
struct Edits {
    changes: Trie,
    len: usize,
    /// The rank of the next new key. Those in the table rank by their index.
    next_rank: usize,
}

/// A map under construction.
#[derive(Clone, Default)]
pub struct MapBuilder {
    entries: Vec<(Atomic, Sequence)>,
    /// Indexes of entries, each with enough of its hash to be moved without reading the key.
    index: Option<Box<HashTable<(u32, u32)>>>,
}

/// Spreads 32 bits over both ends of a word, where the table reads them.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl MapBuilder {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty map with room for so many entries.
    pub fn with_capacity(capacity: usize) -> Self {
        let index = (capacity > SHORT).then(|| Box::new(HashTable::with_capacity(capacity)));
        Self { entries: Vec::with_capacity(capacity), index }
    }

    #[inline]
    fn position(&self, key: &Atomic, hash: impl FnOnce() -> u64) -> Option<usize> {
        let Some(index) = &self.index else {
            return self.entries.iter().position(|(old, _)| same_key(old, key));
        };
        let hash = hash() as u32;
        let found =
            index.find(widen(hash), |&(old, at)| old == hash && same_key(&self.entries[at as usize].0, key));
        found.map(|&(_, at)| at as usize)
    }

    /// The value of a key that has been added.
    #[inline]
    pub fn get_mut(&mut self, key: &Atomic) -> Option<&mut Sequence> {
        self.position(key, || key_hash(key)).map(|at| &mut self.entries[at].1)
    }

    /// Sets a key's value, and gives the one it had.
    #[inline]
    pub fn insert(&mut self, key: Atomic, value: Sequence) -> Option<Sequence> {
        if let Some(at) = self.position(&key, || key_hash(&key)) {
            return Some(mem::replace(&mut self.entries[at], (key, value)).1);
        }
        self.push(key, value);
        None
    }

    /// Adds a key that is known to be new.
    #[inline]
    pub fn push(&mut self, key: Atomic, value: Sequence) {
        self.entries.push((key, value));
        if self.entries.len() > SHORT || self.index.is_some() {
            let index = self.index.get_or_insert_default();
            for at in index.len()..self.entries.len() {
                let hash = key_hash(&self.entries[at].0) as u32;
                index.insert_unique(widen(hash), (hash, at as u32), |&(hash, _)| widen(hash));
            }
        }
    }

    /// The finished map.
    pub fn finish(self) -> Map {
        Map { table: Arc::new(self), edits: None }
    }
}

impl Map {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.edits.as_ref().map_or(self.table.entries.len(), |edits| edits.len)
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.edits.is_none()
            && self.len() <= 64
            && self.table.entries.iter().all(|(_, value)| value.is_plain())
    }

    /// A key's rank and value.
    #[inline]
    fn find(&self, key: &Atomic, hash: u64) -> Option<(usize, &Sequence)> {
        match self.edits.as_ref().and_then(|edits| edits.changes.get(hash, key)) {
            Some(change) => Some((change.rank, change.value.as_ref()?)),
            None => self.table.position(key, || hash).map(|at| (at, &self.table.entries[at].1)),
        }
    }

    /// The value of a key.
    #[inline]
    pub fn get(&self, key: &Atomic) -> Option<&Sequence> {
        match self.edits {
            None => self.table.position(key, || key_hash(key)).map(|at| &self.table.entries[at].1),
            Some(_) => self.find(key, key_hash(key)).map(|(_, value)| value),
        }
    }

    /// The value of a string key.
    pub fn get_str(&self, key: &str) -> Option<&Sequence> {
        self.get(&key.into())
    }

    /// The entries, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&Atomic, &Sequence)> + Clone {
        let (plain, edited) = match &self.edits {
            None => (&self.table.entries[..], Vec::new()),
            Some(edits) => (&[][..], self.edited_entries(edits)),
        };
        plain.iter().map(|(key, value)| (key, value)).chain(edited)
    }

    fn edited_entries<'a>(&'a self, edits: &'a Edits) -> Vec<(&'a Atomic, &'a Sequence)> {
        let mut ranked: Vec<_> = self.table.entries.iter().map(|(key, value)| Some((key, value))).collect();
        ranked.resize(edits.next_rank, None);
        edits.changes.each(&mut |change| {
            // A key that was removed and put back has left its first place.
            if let Some(first) = self.table.position(&change.key, || change.hash) {
                ranked[first] = None;
            }
            ranked[change.rank] = change.value.as_ref().map(|value| (&change.key, value));
        });
        ranked.into_iter().flatten().collect()
    }

    /// As [`Self::put`], in place if nothing shares the map.
    pub fn insert(&mut self, key: Atomic, value: Sequence) {
        match Arc::get_mut(&mut self.table).filter(|_| self.edits.is_none()) {
            Some(table) => _ = table.insert(key, value),
            None => *self = self.put(key, value),
        }
    }

    /// The map with a key set to a value.
    pub fn put(&self, key: Atomic, value: Sequence) -> Self {
        if self.edits.is_some() || self.len() >= SHORT {
            return self.edit(key, Some(value));
        }
        let mut table = MapBuilder::with_capacity(self.len() + 1);
        table.entries.extend_from_slice(&self.table.entries);
        table.insert(key, value);
        table.finish()
    }

    /// The map without a key.
    pub fn remove(&self, key: &Atomic) -> Self {
        if self.get(key).is_none() {
            return self.clone();
        }
        let map = self.edit(key.clone(), None);
        // Once most ranks are gaps, iterating would cost more than the entries are worth.
        if map.edits.as_ref().is_some_and(|edits| edits.next_rank > 4 * edits.len) {
            return map.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        }
        map
    }

    fn edit(&self, key: Atomic, value: Option<Sequence>) -> Self {
        let fresh = || Edits { changes: Trie::Empty, len: self.len(), next_rank: self.len() };
        let mut edits = self.edits.as_deref().map_or_else(fresh, Edits::clone);
        let hash = key_hash(&key);
        let old = self.find(&key, hash).map(|(rank, _)| rank);
        let rank = old.unwrap_or(edits.next_rank);
        edits.next_rank += usize::from(old.is_none());
        edits.len = edits.len + usize::from(value.is_some()) - usize::from(old.is_some());
        edits.changes.set(Change { hash, rank, key, value }, 0);
        Self { table: self.table.clone(), edits: Some(Arc::new(edits)) }
    }
}

impl Drop for MapBuilder {
    fn drop(&mut self) {
        recurse(|| self.entries.clear());
    }
}

impl Drop for Edits {
    fn drop(&mut self) {
        recurse(|| self.changes = Trie::Empty);
    }
}

impl Default for Map {
    fn default() -> Self {
        MapBuilder::new().finish()
    }
}

/// A later entry replaces an earlier one with the same key.
impl FromIterator<(Atomic, Sequence)> for Map {
    fn from_iter<I: IntoIterator<Item = (Atomic, Sequence)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        let mut table = MapBuilder::with_capacity(entries.size_hint().0);
        for (key, value) in entries {
            table.insert(key, value);
        }
        table.finish()
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_agree_with_a_list_in_order() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut model: Vec<(i64, i64)> = (0..40).map(|key| (key, key)).collect();
        let mut map: Map = model.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        for step in 0..2000_i64 {
            let key = rng.i64(0..60);
            let at = model.iter().position(|(old, _)| *old == key);
            if rng.i64(0..500) < step % 500 {
                map = map.remove(&Atomic::Double(key as f64));
                model.retain(|(old, _)| *old != key);
            } else {
                map = map.put(key.into(), step.into());
                match at {
                    Some(at) => model[at].1 = step,
                    None => model.push((key, step)),
                }
            }
            let read =
                map.iter().map(|(k, v)| (k.as_i64().unwrap(), v.atomize_one().unwrap().as_i64().unwrap()));
            assert_eq!(read.collect::<Vec<_>>(), model);
            assert_eq!(map.len(), model.len());
        }
    }
}
