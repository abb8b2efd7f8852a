//! The listing: the latest entries of every document in the network that this peer has heard of.
//!
//! This is the whole state machine of metadata replication, with no socket, file or clock. Merging
//! is commutative and idempotent, so peers that have seen the same entries agree, in whatever order
//! and however often they came. A deletion is an entry like any other, which is why it stays done.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use axml_net::PeerName;
use rpds::{ListSync as List, RedBlackTreeMapSync as Map};
use serde::{Deserialize, Serialize};

use crate::content::Opened;
use crate::{DocumentId, Entry, FullName, KeyId, Pattern, Space, Version};

/// A document or a service as this peer knows it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Logged", into = "Logged")]
pub struct Listed {
    /// Versions that no known version includes, best first. There is always one; more are conflicts.
    pub(crate) heads: Vec<Arc<Entry>>,
    pub(crate) held: Option<Arc<Entry>>,
    /// The held version, once it has been read.
    pub(crate) opened: Arc<Opened>,
}

/// A [`Listed`] in the log.
#[derive(Serialize, Deserialize)]
struct Logged(Vec<Arc<Entry>>, Held);

/// The first two are encoded as an `Option` is, and early stores have only those.
#[derive(Serialize, Deserialize)]
enum Held {
    Nothing,
    Version(Arc<Entry>),
    Latest,
}

impl From<Listed> for Logged {
    fn from(listed: Listed) -> Self {
        let held =
            if listed.is_current() { Held::Latest } else { listed.held.map_or(Held::Nothing, Held::Version) };
        Self(listed.heads, held)
    }
}

impl TryFrom<Logged> for Listed {
    type Error = &'static str;

    fn try_from(Logged(heads, held): Logged) -> Result<Self, Self::Error> {
        let latest = heads.first().ok_or("a listed name has no version")?;
        let held = match held {
            Held::Nothing => None,
            Held::Version(entry) => Some(entry),
            Held::Latest => Some(latest.clone()),
        };
        Ok(Self { heads, held, opened: Arc::default() })
    }
}

impl Listed {
    /// The latest version known.
    pub fn entry(&self) -> &Arc<Entry> {
        &self.heads[0]
    }

    pub fn name(&self) -> &FullName {
        &self.entry().name
    }

    /// The version whose pages are on this peer.
    pub fn held(&self) -> Option<&Arc<Entry>> {
        self.held.as_ref()
    }

    /// Whether the latest version known is the one held. Only its owner can tell that none is later.
    pub fn is_current(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.version == self.entry().version)
    }

    pub fn is_deleted(&self) -> bool {
        self.entry().content.is_none()
    }

    /// Versions that lost to [`Self::entry`] without being part of its past.
    pub fn conflicts(&self) -> &[Arc<Entry>] {
        &self.heads[1..]
    }

    /// `known` with `entry` merged in, or `None` if that teaches nothing.
    pub(crate) fn merged(known: Option<&Self>, entry: &Arc<Entry>) -> Option<Self> {
        let Some(known) = known else {
            return Some(Self { heads: vec![entry.clone()], held: None, opened: Arc::default() });
        };
        if known.heads.iter().any(|head| head.includes(entry)) {
            return None;
        }
        let mut merged = known.clone();
        merged.heads.retain(|head| !entry.includes(head));
        merged.heads.push(entry.clone());
        merged.heads.sort_by_key(|head| std::cmp::Reverse(head.rank()));
        Some(merged)
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.held().map_or(0, |held| held.bytes())
    }

    pub(crate) fn holding(self, held: Option<Arc<Entry>>, opened: Opened) -> Self {
        Self { held, opened: Arc::new(opened), ..self }
    }
}

/// All that one key has signed, as far as a peer knows, in constant size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub key: KeyId,
    /// The greatest step among its heads.
    pub step: u64,
    /// The exclusive or of the tags of its heads.
    pub digest: u64,
}

type StepKey = (KeyId, u64, DocumentId, Version);
const MAX_RECENT: usize = 4096;
const FIRST_ID: DocumentId = DocumentId([0; 16]);

/// Persistent: a clone costs nothing, and later changes do not show in it.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    documents: Map<DocumentId, Arc<Listed>>,
    /// Live documents by name, then by age, so that the later of two with one name is found.
    names: Map<(Space, FullName, u64, DocumentId), Arc<Listed>>,
    former: Map<(Space, FullName, DocumentId), Arc<Listed>>,
    steps: Map<StepKey, Arc<Entry>>,
    digests: Map<KeyId, u64>,
    held_bytes: u64,
    /// How many names have been touched in all, and the last of those, newest first.
    generation: u64,
    recent: List<FullName>,
}

fn step_key(entry: &Entry) -> StepKey {
    (entry.epoch.key, entry.step, entry.id, entry.version)
}

fn after_step(key: KeyId, step: u64) -> StepKey {
    (key, step, DocumentId([u8::MAX; 16]), Version { number: u64::MAX, tag: u64::MAX })
}

fn name_key(entry: &Entry) -> (Space, FullName, u64, DocumentId) {
    (entry.space, entry.name.clone(), u64::MAX - entry.time, entry.id)
}

impl Listing {
    pub fn get(&self, id: &DocumentId) -> Option<&Listed> {
        self.documents.get(id).map(|listed| &**listed)
    }

    /// Every document and service, deleted ones included.
    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.documents.values().map(|listed| &**listed)
    }

    /// The size of the versions held.
    pub fn held_bytes(&self) -> u64 {
        self.held_bytes
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The names that may mean something else than at an earlier generation, if that is recent enough.
    pub fn touched_since(&self, generation: u64) -> Option<impl Iterator<Item = &FullName>> {
        let count = usize::try_from(self.generation.checked_sub(generation)?).ok()?;
        (count <= self.recent.len()).then(|| self.recent.iter().take(count))
    }

    /// Starts a generation that no earlier one leads to, so that what was kept of those is read again.
    pub fn renew(&mut self) {
        (self.generation, self.recent) = (self.generation + 1, List::default());
    }

    fn touch(&mut self, name: &FullName) {
        if self.recent.len() == MAX_RECENT {
            self.recent = List::default();
        }
        self.recent.push_front_mut(name.clone());
        self.generation += 1;
    }

    pub fn set(&mut self, listed: Listed) {
        let listed = Arc::new(listed);
        let entry = listed.entry();
        self.unindex(&entry.id);
        self.touch(&entry.name);
        self.held_bytes = self.held_bytes.wrapping_add(listed.held_bytes());
        for head in &listed.heads {
            self.steps.insert_mut(step_key(head), head.clone());
            self.toggle(head);
        }
        if !listed.is_deleted() {
            self.names.insert_mut(name_key(entry), listed.clone());
            for name in &entry.former {
                self.former.insert_mut((entry.space, name.clone(), entry.id), listed.clone());
            }
        }
        self.documents.insert_mut(entry.id, listed);
    }

    pub fn remove(&mut self, id: &DocumentId) {
        self.unindex(id);
        self.documents.remove_mut(id);
    }

    fn unindex(&mut self, id: &DocumentId) {
        let Some(old) = self.documents.get(id).cloned() else { return };
        self.touch(old.name());
        self.held_bytes = self.held_bytes.wrapping_sub(old.held_bytes());
        self.names.remove_mut(&name_key(old.entry()));
        for name in &old.entry().former {
            self.former.remove_mut(&(old.entry().space, name.clone(), *id));
        }
        for head in &old.heads {
            self.steps.remove_mut(&step_key(head));
            self.toggle(head);
        }
    }

    /// The restricted heads that a key has signed.
    pub fn restricted(&self, key: KeyId) -> impl Iterator<Item = &Arc<Entry>> {
        let first = (key, 0, FIRST_ID, Version { number: 0, tag: 0 });
        self.steps.range(first..=after_step(key, 0)).map(|(_, entry)| entry)
    }

    fn toggle(&mut self, head: &Entry) {
        if head.is_restricted() {
            return;
        }
        let digest = self.digests.get(&head.epoch.key).copied().unwrap_or(0);
        self.digests.insert_mut(head.epoch.key, digest ^ head.version.tag);
    }

    /// Live documents from `name` on, in order.
    fn from(&self, space: Space, name: FullName) -> impl Iterator<Item = &Listed> {
        let range = self.names.range((Included((space, name, 0, FIRST_ID)), Unbounded));
        range.take_while(move |(key, _)| key.0 == space).map(|(_, listed)| &**listed)
    }

    /// The live document that has this name now.
    pub fn named(&self, space: Space, name: &FullName) -> Option<&Listed> {
        self.from(space, name.clone()).next().filter(|listed| listed.name() == name)
    }

    /// The live document that has this name, or had it before a move.
    pub fn find(&self, space: Space, name: &FullName) -> Option<&Listed> {
        self.named(space, name).or_else(|| {
            let (key, listed) =
                self.former.range((Included((space, name.clone(), FIRST_ID)), Unbounded)).next()?;
            (key.0 == space && key.1 == *name).then_some(&**listed)
        })
    }

    /// The live documents of `owner` that match, by name.
    pub fn list<'a>(&'a self, space: Space, owner: &PeerName, pattern: &Pattern) -> Vec<&'a Listed> {
        let near = |listed: &&Listed| {
            listed.name().owner == *owner && listed.name().name.starts_with(pattern.prefix())
        };
        let from = self.from(space, FullName::new(pattern.prefix(), owner));
        let mut found: Vec<_> =
            from.take_while(near).filter(|listed| pattern.matches(listed.name())).collect();
        found.dedup_by(|a, b| a.name() == b.name());
        found
    }

    pub fn summary(&self, key: KeyId) -> Summary {
        let last = self.steps.range(..=after_step(key, u64::MAX)).next_back();
        let step = last.filter(|(found, _)| found.0 == key).map_or(0, |(found, _)| found.1);
        Summary { key, step, digest: self.digests.get(&key).copied().unwrap_or(0) }
    }

    /// The heads that a peer with this summary lacks, if it has every earlier one. Otherwise the
    /// digests go on differing, and a `thorough` offer, of all the key's heads, mends that.
    pub fn offer(&self, theirs: &Summary, thorough: bool) -> impl Iterator<Item = &Arc<Entry>> {
        let differs = self.summary(theirs.key).digest != theirs.digest;
        let after = if thorough && differs { 0 } else { theirs.step };
        let key = theirs.key;
        let range = self.steps.range((Excluded(after_step(key, after)), Unbounded));
        range.take_while(move |(found, _)| found.0 == key).map(|(_, entry)| entry)
    }
}
