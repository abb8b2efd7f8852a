//! A small map that forgets.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use parking_lot::Mutex;

/// A short key for a hint, which may be wrong without harm.
pub fn fingerprint(key: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// Offered keys that were not seen before get in no faster than this.
const NEWCOMER_GAP: Duration = Duration::from_millis(1);
/// So many fingerprints of the keys that were turned away are remembered.
const REMEMBERED: usize = 4096;

/// Decides which offered keys are worth keeping.
#[derive(Default)]
struct Door {
    last_newcomer: Option<Instant>,
    turned_away: Vec<u64>,
}

impl Door {
    fn admits(&mut self, print: u64, now: Instant) -> bool {
        if self.last_newcomer.is_none_or(|last| now >= last + NEWCOMER_GAP) {
            self.last_newcomer = Some(now);
            return true;
        }
        self.turned_away.resize(REMEMBERED, 0);
        std::mem::replace(&mut self.turned_away[print as usize % REMEMBERED], print) == print
    }
}

/// Keeps between one and two generations of entries; one that is used moves to the young one.
pub struct Cache<K, V> {
    generation: usize,
    maps: Mutex<[HashMap<K, V>; 2]>,
    door: Mutex<Door>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(generation: usize) -> Self {
        Self { generation, maps: Mutex::default(), door: Mutex::default() }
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
        let mut forgotten = HashMap::default();
        if maps[0].len() >= self.generation {
            maps.swap(0, 1);
            std::mem::swap(&mut maps[0], &mut forgotten);
        }
        maps[0].insert(key, value);
        // The forgotten values are dropped with the lock released.
        drop(maps);
    }

    /// [`Self::insert`], except that in a flood of new keys it keeps only those that come again.
    /// Keeping a value that is used once costs more than making it: it is freed cold, on another thread.
    pub fn offer(&self, key: K, value: &V) {
        if self.door.lock().admits(FixedState::default().hash_one(&key), Instant::now()) {
            self.insert(key, value.clone());
        }
    }
}

#[cfg(test)]
#[test]
fn a_flood_lets_in_only_what_comes_again() {
    let (mut door, now) = (Door::default(), Instant::now());
    assert_eq!([1, 2, 3, 2].map(|print| door.admits(print, now)), [true, false, false, true]);
    assert!(door.admits(4, now + NEWCOMER_GAP));
}
