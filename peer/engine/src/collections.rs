//! Collections of many small documents, kept in order from one query to the next.
//!
//! Without this, each query would list, open and sort them all before it read one. A commit costs
//! nothing here: the next query swaps in the documents whose names have been touched since.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_documents::{FullName, Listed, Pattern, Snapshot, Space, Viewer};
use axml_net::PeerName;
use axml_plan::Source;
use axml_tree::Document;
use axml_xdm::Collection;
use parking_lot::Mutex;

use crate::scope::Scope;

/// Fewer documents, or larger ones on average, gain nothing.
const MIN_DOCUMENTS: usize = 64;
const MAX_MEAN_BYTES: u64 = 256 << 10;
const MAX_KEPT: usize = 32;
/// One that is not used for so long is dropped, since it keeps replaced versions in memory.
const IDLE: Duration = Duration::from_secs(600);

/// Documents that are all current here, open to every member, and free of calls.
#[derive(Clone)]
pub struct Gathered {
    pub collection: Arc<Collection>,
    /// The exclusive or of the tags of their versions.
    pub digest: u64,
}

#[derive(Clone)]
struct Kept {
    gathered: Gathered,
    /// It is right for the snapshots of these generations.
    generations: std::ops::RangeInclusive<u64>,
    used: Instant,
}

#[derive(Default)]
pub struct Collections(Arc<Mutex<HashMap<String, Kept>>>);

fn is_plain(listed: &Listed) -> bool {
    listed.is_current() && !listed.entry().is_restricted() && !listed.entry().has_calls()
}

/// A failure is left for the slower way to report.
fn open(snapshot: &Snapshot, listed: &Listed) -> Option<Document> {
    let (entry, doc) = (listed.entry(), snapshot.document(listed).ok()?);
    (entry.author == entry.name.owner || crate::authors::unattributed(&doc).next().is_none()).then_some(doc)
}

fn digest<'a>(documents: impl Iterator<Item = &'a Document>) -> u64 {
    documents.filter_map(Document::identity).fold(0, |digest, identity| digest ^ identity.version)
}

impl Gathered {
    fn new(snapshot: &Snapshot, pattern: &Pattern) -> Option<Self> {
        let listed = snapshot.list(Space::Document, pattern);
        let bytes = listed.iter().try_fold(0, |sum: u64, listed| {
            is_plain(listed).then(|| sum.saturating_add(listed.entry().bytes()))
        })?;
        if listed.len() < MIN_DOCUMENTS || bytes / listed.len() as u64 > MAX_MEAN_BYTES {
            return None;
        }
        let documents: Vec<_> = listed.iter().map(|listed| open(snapshot, listed)).collect::<Option<_>>()?;
        Some(Self { digest: digest(documents.iter()), collection: Arc::new(Collection::new(documents)) })
    }

    fn changed(&self, snapshot: &Snapshot, names: &BTreeSet<&FullName>) -> Option<Self> {
        let mut changes = Vec::new();
        for &name in names {
            changes.push(match snapshot.find(Space::Document, name).filter(|listed| listed.name() == name) {
                Some(listed) => {
                    (name.name.as_str(), Some(is_plain(listed).then(|| open(snapshot, listed))??))
                }
                None => (name.name.as_str(), None),
            });
        }
        let differing =
            changes.iter().flat_map(|(name, new)| self.collection.named(name).into_iter().chain(new));
        Some(Self {
            digest: self.digest ^ digest(differing),
            collection: Arc::new(self.collection.changed(&changes)),
        })
    }
}

impl Collections {
    /// `pattern` covers one owner.
    fn get(
        &self,
        snapshot: &Snapshot,
        pattern: &Pattern,
        runtime: &tokio::runtime::Handle,
    ) -> Option<Gathered> {
        let (key, now) = (pattern.to_string(), snapshot.generation());
        let known = self.0.lock().get(&key).cloned();
        let follow = |known: &Kept| {
            if known.generations.contains(&now) {
                return Some((known.gathered.clone(), known.generations.clone()));
            }
            let touched = snapshot.touched_since(*known.generations.end())?;
            match touched.filter(|name| pattern.matches(name)).collect::<BTreeSet<_>>() {
                none if none.is_empty() => Some((known.gathered.clone(), *known.generations.start()..=now)),
                names => Some((known.gathered.changed(snapshot, &names)?, now..=now)),
            }
        };
        let anew = || Some((Gathered::new(snapshot, pattern)?, now..=now));
        let (gathered, generations) = known.as_ref().and_then(follow).or_else(anew)?;
        let mut all = self.0.lock();
        if all.get(&key).is_some_and(|later| later.generations.end() > generations.end()) {
            return Some(gathered);
        }
        if all.is_empty() {
            runtime.spawn(forget_idle(Arc::downgrade(&self.0)));
        }
        all.insert(key, Kept { gathered: gathered.clone(), generations, used: Instant::now() });
        if let Some(oldest) = all.values().map(|kept| kept.used).min().filter(|_| all.len() > MAX_KEPT) {
            all.retain(|_, kept| kept.used != oldest);
        }
        Some(gathered)
    }
}

/// Ends once none is kept.
async fn forget_idle(all: std::sync::Weak<Mutex<HashMap<String, Kept>>>) {
    loop {
        tokio::time::sleep(IDLE).await;
        let Some(all) = all.upgrade() else { return };
        let mut all = all.lock();
        all.retain(|_, kept| kept.used.elapsed() < IDLE);
        if all.is_empty() {
            return;
        }
    }
}

impl Scope {
    fn gather(&self, snapshot: Snapshot, pattern: &Pattern) -> Option<Gathered> {
        let engine = self.engine();
        engine.0.collections.get(&snapshot.seen_by(&Viewer::Me), pattern, engine.network().runtime())
    }

    /// The documents of a source as they are pinned here, if they are many, small and plain.
    pub fn gathered(&self, source: &Source) -> Option<Gathered> {
        let owner = PeerName::new(&source.owner).ok().filter(|_| source.glob)?;
        self.gather(self.pinned(&owner), &Pattern::parse(&source.to_string(), ""))
    }

    /// A collection that can be read whole from this peer's store. `held` are the other owners' sources
    /// that the plan reads here.
    pub fn stored_collection(&self, pattern: &Pattern, held: &[Source]) -> Option<Arc<Collection>> {
        let [owner] = &self.owners(pattern).ok().filter(|_| self.flags().optimize)?[..] else { return None };
        let name = axml_documents::split_name(&pattern.to_string()).0.into();
        let source = Source { owner: owner.to_string(), name, glob: true };
        let is_away = owner != self.me() && self.check_reachable(owner).is_err() && !self.flags().fresh;
        let gathered =
            (owner == self.me() || is_away || held.contains(&source)).then(|| self.gathered(&source))??;
        if is_away {
            self.wait(self.engine().documents().consult(owner)).ok()?;
            let newest = self.gather(self.listing(), &Pattern::parse(&source.to_string(), ""))?;
            (newest.digest == gathered.digest)
                .then(|| self.note(|stats| _ = stats.stale.insert(source.to_string())))?;
        } else if owner != self.me() && !self.is_confirmed(owner, source) {
            return None;
        }
        Some(gathered.collection)
    }
}
