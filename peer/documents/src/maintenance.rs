//! Retention, reclaiming space, and keeping the catalog near the log.

use std::time::Duration;

use axml_store::{Hash, Store};
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::documents::blocking;
use crate::records::{scan, table};
use crate::requests::{Done, KEY_LIFE};
use crate::{Documents, Listed, Past, Record, Result, merkle};

/// The catalog is updated once this many entries have changed, after a pause in which more may.
const CHECKPOINT_CHANGES: usize = 2000;
const CHECKPOINT_PAUSE: Duration = Duration::from_secs(10);
const FIRST_RECLAIM: Duration = Duration::from_secs(300);
const RECLAIM_PERIOD: Duration = Duration::from_secs(3600);
/// Space is also reclaimed when the log has doubled, and grown by at least this.
const RECLAIM_GROWTH: u64 = 256 << 20;
/// In the background, a pack is rewritten once this share of it is unused.
const TOLERATED_WASTE: f64 = 0.5;
const FORGOTTEN_AT_ONCE: usize = 4096;
const DAY: u64 = 24 * 3600 * 1000;

/// Lets writers go on while space is reclaimed. A new version may use blocks that were about to go.
#[derive(Default)]
pub(crate) struct Reclaiming {
    turn: Mutex<()>,
    /// While it runs, the roots of the versions that have been listed since it last looked.
    roots: Mutex<Option<Vec<Hash>>>,
}

impl Reclaiming {
    pub fn note(&self, listed: &Listed) {
        if let Some(roots) = &mut *self.roots.lock() {
            roots.extend(listed.heads.iter().chain(listed.held()).filter_map(|entry| entry.root().ok()));
        }
    }
}

/// The blocks of every version that is kept: held, in conflict, on its way, or in history.
pub(crate) fn live_blocks<'a>(
    store: &Store,
    listed: impl Iterator<Item = &'a Listed>,
) -> Result<HashSet<Hash>> {
    let past = scan::<Past>(store, table::HISTORY, b"")?.into_iter().map(|(_, past)| past.entry);
    let present = listed.flat_map(|listed| listed.heads.iter().chain(listed.held())).cloned();
    let mut live = HashSet::default();
    for root in past.chain(present).filter_map(|entry| entry.root().ok()) {
        merkle::reach(store, root, &mut live);
    }
    Ok(live)
}

impl Documents {
    pub(crate) async fn maintain(&self) {
        let mut changes = self.changes();
        let size = || self.store().size().unwrap_or(0);
        let (mut due, mut reclaimed_size) = (Instant::now() + FIRST_RECLAIM, size());
        loop {
            tokio::time::sleep(CHECKPOINT_PAUSE).await;
            changes.mark_unchanged();
            let mut outcome = Ok(());
            if Instant::now() >= due || size() > reclaimed_size + reclaimed_size.max(RECLAIM_GROWTH) {
                outcome = blocking(|| self.reclaim_with(TOLERATED_WASTE)).map(drop);
                (due, reclaimed_size) = (Instant::now() + RECLAIM_PERIOD, size());
            }
            if let Err(error) = outcome.and(blocking(|| Ok(self.store().checkpoint(CHECKPOINT_CHANGES)?))) {
                tracing::warn!(%error, "maintenance of the store failed, and will be tried again");
            }
            tokio::time::timeout_at(due, changes.changed()).await.ok();
        }
    }

    /// The size of the log on disk, in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.store().size()?)
    }

    /// Forgets the versions that retention no longer covers, and returns the bytes that this frees.
    /// Reads and writes go on meanwhile.
    pub fn reclaim(&self) -> Result<u64> {
        self.reclaim_with(0.05)
    }

    pub(crate) fn reclaim_with(&self, waste: f64) -> Result<u64> {
        let Reclaiming { turn, roots } = &self.0.reclaiming;
        let _turn = turn.lock();
        self.flush()?;
        for expired in self.expired()?.chunks(FORGOTTEN_AT_ONCE) {
            self.set_records(expired.to_vec())?;
        }
        // With the writer held no draft is half made, so each is either in the listing or noted.
        let writer = self.store().writer();
        *roots.lock() = Some(Vec::new());
        drop(writer);
        let revived = || {
            let (noted, mut blocks) = (roots.lock().replace(Vec::new()), HashSet::default());
            noted.into_iter().flatten().for_each(|root| _ = merkle::reach(self.store(), root, &mut blocks));
            blocks
        };
        let freed = self.store().compact(waste, || live_blocks(self.store(), self.listing().all()), revived);
        *roots.lock() = None;
        if freed.as_ref().is_ok_and(|&bytes| bytes > 0) {
            self.map_again();
            let _writer = self.store().writer();
            self.0.listing.write().renew();
        }
        freed
    }

    fn expired(&self) -> Result<Vec<Record>> {
        // The listing is read last, so that no version here is later than the latest there.
        let past: Vec<Past> = self.records(table::HISTORY)?.into_iter().map(|(_, past)| past).collect();
        let (settings, now, listing) = (self.settings()?, self.peers().now(), self.listing());
        let age = |time: u64| now.saturating_sub(time);
        let mut expired = Vec::new();
        for versions in past.chunk_by(|a, b| a.entry.id == b.entry.id) {
            let Some(latest) = listing.get(&versions[0].entry.id).map(Listed::entry) else { continue };
            let mut replaced_at = latest.time;
            for (newer, past) in
                (0..).zip(versions.iter().rev().filter(|past| past.entry.version != latest.version))
            {
                if newer >= settings.keep_versions
                    || age(replaced_at) >= settings.keep_days.saturating_mul(DAY)
                {
                    expired.push(Record::remove(table::HISTORY, &past.key()));
                }
                replaced_at = past.entry.time;
            }
        }
        let requests =
            self.records::<Done>(table::REQUESTS)?.into_iter().filter(|(_, done)| age(done.time) > KEY_LIFE);
        expired.extend(requests.map(|(key, _)| Record::remove(table::REQUESTS, &key)));
        Ok(expired)
    }
}
