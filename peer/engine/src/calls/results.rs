//! The results of calls with `valid`, kept between queries.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use axml_active::{CallKey, Yield};
use parking_lot::Mutex;

/// Past this, the results that expire first are dropped until half is left.
const MAX_BYTES: usize = 256 << 20;
/// What an entry costs besides its result.
const OVERHEAD: usize = 256;

struct Kept {
    made: Instant,
    valid: Duration,
    bytes: usize,
    result: Yield,
}

#[derive(Default)]
struct Table {
    entries: HashMap<CallKey, Kept>,
    bytes: usize,
}

#[derive(Default)]
pub struct Results(Mutex<Table>);

impl Results {
    pub fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield> {
        let table = self.0.lock();
        table.entries.get(&key).filter(|kept| kept.made.elapsed() < valid).map(|kept| kept.result.clone())
    }

    pub fn remember(&self, key: CallKey, valid: Duration, result: Yield) {
        let (mut table, bytes) = (self.0.lock(), result.byte_size() + OVERHEAD);
        let replaced = table.entries.insert(key, Kept { made: Instant::now(), valid, bytes, result });
        table.bytes = table.bytes + bytes - replaced.map_or(0, |kept| kept.bytes);
        if table.bytes > MAX_BYTES {
            let mut entries: Vec<_> = table.entries.drain().collect();
            entries.sort_by_cached_key(|(_, kept)| {
                std::cmp::Reverse(kept.valid.saturating_sub(kept.made.elapsed()))
            });
            table.bytes = 0;
            for (key, kept) in entries {
                if table.bytes + kept.bytes <= MAX_BYTES / 2 {
                    table.bytes += kept.bytes;
                    table.entries.insert(key, kept);
                }
            }
        }
    }
}
