//! Writing this peer's own documents and services.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use axml_net::PeerName;
use axml_store::Durability;
use axml_tree::{Document, Splice};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::content::{Prepared, text_tree};
use crate::draft::Draft;
use crate::entry::{Successor, sign};
use crate::{
    DocumentId, Documents, Entry, Error, FullName, Idempotency, Listed, Record, Result, Snapshot, Space,
    Version, check_name,
};

/// What must be there for a change to apply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expect {
    #[default]
    Any,
    Absent,
    Present,
    Version(Version),
}

/// A change to one of this peer's documents or services. Names are bare: `songs`, not `songs@p1`.
pub struct Change {
    space: Space,
    name: String,
    expect: Expect,
    /// `None` deletes.
    tree: Option<Document>,
    /// Who wrote the text, if not this peer just now.
    author: Option<PeerName>,
    /// Set if an edit made the tree.
    splices: Option<Vec<Splice>>,
    /// The conflicting versions that end with this change.
    resolves: Vec<Version>,
    /// The deleted document that this brings back, if the name alone would not tell.
    revives: Option<DocumentId>,
}

impl Change {
    pub(crate) fn new(space: Space, name: &str, tree: Option<Document>) -> Self {
        let (expect, author, splices, resolves, revives) = Default::default();
        Self { space, name: name.into(), expect, tree, author, splices, resolves, revives }
    }

    pub fn put(name: &str, document: Document) -> Self {
        Self::new(Space::Document, name, Some(document))
    }

    pub fn put_service(name: &str, text: &str) -> Result<Self> {
        Ok(Self::new(Space::Service, name, Some(text_tree(text)?)))
    }

    pub fn remove(space: Space, name: &str) -> Self {
        Self::new(space, name, None)
    }

    /// `after` was made by editing the version `before`, which must still be the latest.
    pub fn edit(before: &Entry, after: Document, splices: Vec<Splice>) -> Self {
        let change = Self::put(&before.name.name, after).expecting(Expect::Version(before.version));
        Self { author: Some(before.author.clone()), splices: Some(splices), ..change }
    }

    /// Makes the content of an earlier version the latest.
    pub(crate) fn revert(name: &str, to: &Entry, tree: Option<Document>, resolves: Vec<Version>) -> Self {
        Self {
            author: Some(to.author.clone()),
            resolves,
            revives: Some(to.id),
            ..Self::new(to.space, name, tree)
        }
    }

    pub fn expecting(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }

    /// Keeps the meaning of bare names in text that another peer wrote.
    pub fn written_by(self, author: PeerName) -> Self {
        Self { author: Some(author), ..self }
    }
}

/// Changes that apply together, hashed and waiting for their turn.
struct Pending {
    changes: Vec<(Change, Option<Prepared>)>,
    records: Vec<Record>,
    idempotency: Option<Idempotency>,
    outcome: Arc<OnceLock<Result<Vec<Arc<Entry>>>>>,
}

/// Commits that wait for the disk. The first to find no leader writes them all, with one sync.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<QueueState>,
    finished: Condvar,
}

#[derive(Default)]
struct QueueState {
    waiting: Vec<Pending>,
    led: bool,
}

#[cfg(test)]
impl Queue {
    pub fn waiting(&self) -> usize {
        self.state.lock().waiting.len()
    }
}

struct Leader<'a>(&'a Queue);

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.0.state.lock().led = false;
        self.0.finished.notify_all();
    }
}

/// Keeps every other writer of this peer's documents waiting, so that what is read through
/// [`Transaction::snapshot`] is still the latest at [`Transaction::commit`]. Readers do not wait.
pub struct Transaction<'a> {
    documents: &'a Documents,
    idempotency: Option<Idempotency>,
    _turn: MutexGuard<'a, ()>,
}

impl Transaction<'_> {
    pub fn snapshot(&self) -> Snapshot {
        self.documents.snapshot()
    }

    /// The entries that this request has already written, if it has. Otherwise the commit will
    /// remember the key.
    pub fn once(&mut self, idempotency: Idempotency) -> Result<Option<Vec<Arc<Entry>>>> {
        Ok(self.idempotency.insert(idempotency).done(self.documents)?.map(|done| done.entries))
    }

    /// Applies the changes and the records, all or none, and returns once they are durable.
    pub fn commit(self, changes: Vec<Change>, records: Vec<Record>) -> Result<Vec<Arc<Entry>>> {
        let pending = Pending { idempotency: self.idempotency, ..self.documents.prepare(changes, records)? };
        let outcome = pending.outcome.clone();
        self.documents.commit_group(vec![pending]);
        outcome.wait().clone()
    }
}

impl Documents {
    pub fn put(&self, name: &str, document: Document, expect: Expect) -> Result<Arc<Entry>> {
        self.commit_one(Change::put(name, document).expecting(expect))
    }

    pub fn put_service(&self, name: &str, text: &str, expect: Expect) -> Result<Arc<Entry>> {
        self.commit_one(Change::put_service(name, text)?.expecting(expect))
    }

    pub fn remove(&self, space: Space, name: &str, expect: Expect) -> Result<Arc<Entry>> {
        self.commit_one(Change::remove(space, name).expecting(expect))
    }

    pub(crate) fn commit_one(&self, change: Change) -> Result<Arc<Entry>> {
        Ok(self.commit(vec![change])?.remove(0))
    }

    /// The bare name of what `text` names, which must be this peer's to change. An `@` with nothing
    /// after it means this peer, so that a name with an `@` in it can be written without knowing that.
    pub fn own_name(&self, text: &str) -> Result<String> {
        match crate::split_name(text) {
            (name, None | Some("")) => Ok(name.into()),
            (name, Some(owner)) if owner == self.name().as_str() => Ok(name.into()),
            (_, Some(owner)) if self.peers().others().iter().any(|other| other.name.as_str() == owner) => {
                Err(Error::NotOwner { name: text.parse()? })
            }
            (_, Some(owner)) => {
                let cause = format!(
                    "no member is named {owner}; if the @ is part of the name, write {text}@{}",
                    self.name()
                );
                Err(Error::BadName { name: text.into(), cause })
            }
        }
    }

    /// Applies the changes, all or none, and returns their entries once they are durable.
    /// Commits that arrive while the disk is busy share the next sync.
    pub fn commit(&self, changes: Vec<Change>) -> Result<Vec<Arc<Entry>>> {
        let pending = self.prepare(changes, Vec::new())?;
        let outcome = pending.outcome.clone();
        let queue = &self.0.queue;
        let mut state = queue.state.lock();
        state.waiting.push(pending);
        queue.finished.wait_while(&mut state, |state| state.led && outcome.get().is_none());
        if outcome.get().is_none() {
            state.led = true;
            drop(state);
            let (_leader, _turn) = (Leader(queue), self.transaction());
            let group = std::mem::take(&mut queue.state.lock().waiting);
            self.commit_group(group);
        }
        outcome.get().cloned().unwrap_or_else(|| Err(Error::Invalid("the commit was abandoned".into())))
    }

    pub fn transaction(&self) -> Transaction<'_> {
        Transaction { documents: self, idempotency: None, _turn: self.0.turn.lock() }
    }

    fn prepare(&self, changes: Vec<Change>, records: Vec<Record>) -> Result<Pending> {
        let mut names = BTreeSet::new();
        for change in &changes {
            check_name(&change.name)?;
            if !names.insert((change.space, &change.name)) {
                return Err(Error::Invalid(format!("one commit cannot change {} twice", change.name)));
            }
        }
        let (listing, nothing) = (self.listing(), Default::default());
        let prepare = |change: Change| {
            let author = change.author.as_ref().unwrap_or(self.name());
            // An edit commits only if its parent is still the latest version, and so still stored.
            let is_parent = |listed: &&Listed| {
                listed.is_current() && change.expect == Expect::Version(listed.entry().version)
            };
            let parent = change
                .splices
                .as_ref()
                .and_then(|_| listing.named(change.space, &FullName::new(&change.name, self.name())));
            let stored = parent.filter(is_parent).map_or(&nothing, |parent| &parent.opened.lowest);
            let prepared =
                change.tree.as_ref().map(|tree| Prepared::new(tree, author, stored)).transpose()?;
            Ok((change, prepared))
        };
        Ok(Pending {
            changes: changes.into_iter().map(prepare).collect::<Result<_>>()?,
            records,
            idempotency: None,
            outcome: Arc::default(),
        })
    }

    fn commit_group(&self, group: Vec<Pending>) {
        let outcomes: Vec<_> = group.iter().map(|pending| pending.outcome.clone()).collect();
        let results = self.amend(Durability::Now, |draft| {
            let mut results = Vec::new();
            for pending in group {
                let ids: Result<Vec<_>> =
                    pending.changes.iter().map(|(change, _)| self.admit(draft, change)).collect();
                results.push(match ids {
                    // A failed write takes back the blocks of the whole group, so it fails them all.
                    Ok(ids) => Ok(self.apply(draft, pending, ids)?),
                    Err(refusal) => Err(refusal),
                });
            }
            Ok(results)
        });
        let results = results.unwrap_or_else(|error| vec![Err(error); outcomes.len()]);
        self.map_committed(results.iter().flatten().flatten());
        for (outcome, result) in outcomes.iter().zip(results) {
            outcome.get_or_init(|| result);
        }
    }

    /// The document that a change is to, if the change may apply.
    fn admit(&self, draft: &Draft, change: &Change) -> Result<DocumentId> {
        let name = FullName::new(&change.name, self.name());
        let id = self.fresh_id(&self.rights(), change.space, &name, change.revives);
        let by_id = || draft.listing.get(&id).filter(|listed| !listed.is_deleted());
        let live = draft.listing.find(change.space, &name).or_else(by_id).map(|listed| listed.entry());
        let found = live.map(|entry| entry.version);
        let expected = match change.expect {
            Expect::Any => true,
            Expect::Absent => found.is_none(),
            Expect::Present => found.is_some(),
            Expect::Version(version) => found == Some(version),
        };
        match live {
            Some(entry) if entry.name != name => {
                Err(Error::Moved { name: name.to_string(), to: entry.name.clone() })
            }
            Some(entry) if self.0.moving.lock().contains(&entry.id) => Err(Error::Moving { name }),
            _ if !expected => Err(Error::Precondition { name, found }),
            None if change.tree.is_none() && change.resolves.is_empty() => {
                Err(Error::NotFound { space: change.space, name: name.to_string() })
            }
            _ => {
                let present = live.and_then(|entry| draft.listing.get(&entry.id));
                let mut trees = change.tree.iter().filter(|_| change.space == Space::Document);
                trees.try_for_each(|tree| self.check_constraint(&name, present, tree))?;
                Ok(live.map_or(id, |entry| entry.id))
            }
        }
    }

    fn apply(&self, draft: &mut Draft, pending: Pending, ids: Vec<DocumentId>) -> Result<Vec<Arc<Entry>>> {
        let prepared = pending.changes.iter().filter_map(|(_, prepared)| prepared.as_ref());
        draft.writer.add(prepared.flat_map(|prepared| &prepared.blocks))?;
        draft.next_step()?;
        draft.records.extend(pending.records);
        let place = |((change, prepared), id): (&(Change, Option<Prepared>), DocumentId)| {
            let heads = draft.listing.get(&id).map_or(&[][..], |listed| &listed.heads);
            draft.place(Successor {
                id,
                space: change.space,
                name: FullName::new(&change.name, self.name()),
                author: change.author.as_ref().unwrap_or(self.name()).clone(),
                content: prepared.as_ref().map(|prepared| prepared.content.clone()),
                parent: heads.first().map(|head| &**head),
                heads,
                resolves: &change.resolves,
            })
        };
        let mut entries: Vec<_> = pending.changes.iter().zip(ids).map(place).collect();
        sign(&mut entries, self.peers());
        let adopt = |((change, prepared), entry): ((Change, Option<Prepared>), Entry)| {
            let lowest = prepared.map(|prepared| prepared.lowest);
            draft.adopt(
                entry,
                |entry| self.0.heap.keep(change.tree, lowest.unwrap_or_default(), entry),
                change.splices.unwrap_or_default(),
            )
        };
        let entries: Vec<_> = pending.changes.into_iter().zip(entries).map(adopt).collect();
        draft.records.extend(pending.idempotency.map(|key| key.record(self.peers().now(), entries.clone())));
        Ok(entries)
    }
}
