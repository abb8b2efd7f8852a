//! The results of calls with `valid`, kept between queries.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use axml_active::{CallKey, Yield};
use parking_lot::Mutex;

/// Past this, the results that expire first are dropped until half is left.
const MAX_BYTES: usize = 256 << 20;
/// What an entry costs besides its result.
const OVERHEAD: usize = 256;
/// Results that have expired are dropped each time that the table has doubled, and grown by this much.
const SLACK: usize = 1 << 20;

struct Kept<V> {
    made: Instant,
    valid: Duration,
    bytes: usize,
    result: V,
}

impl<V> Kept<V> {
    fn left(&self) -> Duration {
        self.valid.saturating_sub(self.made.elapsed())
    }
}

struct Table<K, V> {
    entries: HashMap<K, Kept<V>>,
    bytes: usize,
    /// What the last sweep left.
    swept: usize,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), bytes: 0, swept: 0 }
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    fn insert(&mut self, key: K, kept: Kept<V>) {
        self.bytes += kept.bytes;
        self.bytes -= self.entries.insert(key, kept).map_or(0, |replaced| replaced.bytes);
        if self.bytes > MAX_BYTES {
            self.sweep(MAX_BYTES / 2);
        } else if self.bytes > 2 * self.swept + SLACK {
            self.sweep(MAX_BYTES);
        }
    }

    /// Keeps the results that last longest, as far as they fit and have not expired.
    fn sweep(&mut self, room: usize) {
        let entries = std::mem::take(self).entries.into_iter();
        let mut entries: Vec<_> = entries.filter(|(_, kept)| !kept.left().is_zero()).collect();
        entries.sort_by_cached_key(|(_, kept)| std::cmp::Reverse(kept.left()));
        for (key, kept) in entries {
            if self.bytes + kept.bytes <= room {
                self.bytes += kept.bytes;
                self.entries.insert(key, kept);
            }
        }
        self.swept = self.bytes;
    }
}

#[derive(Default)]
pub struct Results(Mutex<Table<CallKey, Yield>>);

impl Results {
    pub fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield> {
        let table = self.0.lock();
        table.entries.get(&key).filter(|kept| kept.made.elapsed() < valid).map(|kept| kept.result.clone())
    }

    pub fn remember(&self, key: CallKey, valid: Duration, result: Yield) {
        let bytes = result.byte_size() + OVERHEAD;
        self.0.lock().insert(key, Kept { made: Instant::now(), valid, bytes, result });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(hours: usize, bytes: usize) -> Kept<()> {
        Kept { made: Instant::now(), valid: Duration::from_secs(3600 * hours as u64), bytes, result: () }
    }

    #[test]
    fn one_byte_past_the_limit_drops_what_expires_first() {
        let mut table = Table::default();
        (1..=256).for_each(|hours| table.insert(hours, kept(hours, 1 << 20)));
        assert_eq!(table.entries.len(), 256);
        table.insert(0, kept(1, 1));
        assert_eq!((table.entries.keys().min(), table.bytes), (Some(&129), 128 << 20));
    }

    #[test]
    fn expired_results_do_not_pile_up() {
        let mut table = Table::default();
        table.insert(0, kept(1, 1000));
        (1..20_000).for_each(|key| table.insert(key, kept(0, 1000)));
        assert!(table.entries.contains_key(&0) && table.entries.len() < 1100);
    }
}
