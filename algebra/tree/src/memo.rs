//! A bounded store of things that can be made again.

use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

/// Keeps up to `MOST` values by key. Past that all are dropped, and made again when asked for.
pub struct Memo<K, V, const MOST: usize>(RwLock<HashMap<K, V>>);

impl<K, V, const MOST: usize> Default for Memo<K, V, MOST> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone, const MOST: usize> Memo<K, V, MOST> {
    /// The value, if it is kept.
    pub fn find(&self, key: &K) -> Option<V> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    /// The value, which is made if need be. No lock is held meanwhile.
    pub fn get(&self, key: &K, make: impl FnOnce() -> V) -> V {
        self.find(key).unwrap_or_else(|| {
            let made = make();
            let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
            if entries.len() >= MOST {
                entries.clear();
            }
            entries.entry(key.clone()).or_insert(made).clone()
        })
    }

    /// A store with what `derive` makes of each value.
    pub fn derive(&self, derive: impl Fn(&K, V) -> Option<V>) -> Self {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner).clone();
        let derived =
            entries.into_iter().filter_map(|(key, value)| derive(&key, value).map(|value| (key, value)));
        Self(RwLock::new(derived.collect()))
    }
}
