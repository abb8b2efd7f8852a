//! Keeping this peer's copies current: its replicas, and its own documents when it has lost them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axml_net::PeerName;
use axml_store::{Durability, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::content::Opened;
use crate::documents::{Backoff, blocking};
use crate::listing::Listing;
use crate::protocol::Holding;
use crate::pull::Shelf;
use crate::rules::Rules;
use crate::transfer::Transfer;
use crate::{DocumentId, Documents, Entry, Error, FullName, Listed, Result, Space};

pub(crate) struct Copies {
    pub state: Mutex<State>,
    wake: Notify,
    /// One round of catching up runs at a time.
    round: tokio::sync::Mutex<()>,
    /// One change of a placement runs at a time.
    pub placing: tokio::sync::Mutex<()>,
    /// Since when each member has been seen to be away.
    pub absences: Mutex<BTreeMap<PeerName, u64>>,
}

pub(crate) struct State {
    pub rules: Rules,
    /// The services that replicated documents call.
    used: BTreeSet<FullName>,
    /// Documents whose copy is to be fetched or dropped, each with why the last try failed.
    pub pending: BTreeMap<DocumentId, Option<Error>>,
}

impl Copies {
    pub fn load(store: &Store) -> Result<Self> {
        let state = State { rules: Rules::load(store)?, used: BTreeSet::new(), pending: BTreeMap::new() };
        Ok(Self {
            state: Mutex::new(state),
            wake: Notify::new(),
            round: Default::default(),
            placing: Default::default(),
            absences: Default::default(),
        })
    }
}

impl Documents {
    fn wants(&self, state: &State, entry: &Entry) -> bool {
        self.owns(entry)
            || state.rules.askers(entry).next().is_some()
            || entry.space == Space::Service && entry.names().any(|name| state.used.contains(name))
    }

    /// Notes which of these documents have a copy to fetch or to drop.
    pub(crate) fn review(&self, mut ids: Vec<DocumentId>) {
        let mut state = self.0.copies.state.lock();
        let listing = self.listing();
        let mut due = false;
        while let Some(id) = ids.pop() {
            let Some(listed) = listing.get(&id) else {
                state.pending.remove(&id);
                continue;
            };
            let (entry, wanted) = (listed.entry(), self.wants(&state, listed.entry()));
            if let Some(content) = entry.content.as_ref().filter(|_| wanted && !self.owns(entry)) {
                let new = content.services.iter().filter(|name| state.used.insert(FullName::clone(name)));
                ids.extend(new.filter_map(|name| Some(listing.find(Space::Service, name)?.entry().id)));
            }
            if if wanted { !listed.is_deleted() && !listed.is_current() } else { listed.held.is_some() } {
                state.pending.entry(id).or_default();
                due = true;
            } else {
                state.pending.remove(&id);
            }
        }
        if due {
            self.0.copies.wake.notify_one();
        }
    }

    pub(crate) fn review_all(&self) {
        self.0.copies.state.lock().used.clear();
        self.review(self.listing().all().map(|listed| listed.entry().id).collect());
    }

    pub(crate) fn retry_copies(&self) {
        self.0.copies.wake.notify_one();
    }

    pub(crate) async fn keep_copies(&self) {
        let mut backoff = Backoff::default();
        loop {
            self.catch_up().await;
            let placed = self.keep_placements().await;
            let woken = self.0.copies.wake.notified();
            if placed && self.0.copies.state.lock().pending.is_empty() {
                backoff = Backoff::default();
                woken.await;
            } else {
                tokio::time::timeout(backoff.next(), woken).await.ok();
            }
        }
    }

    /// One try at everything that is pending. What fails stays pending, with its error.
    pub(crate) async fn catch_up(&self) {
        let _round = self.0.copies.round.lock().await;
        let ids: Vec<DocumentId> = self.0.copies.state.lock().pending.keys().copied().collect();
        if ids.is_empty() {
            return;
        }
        let mut failures = BTreeMap::new();
        let mut by_owner = BTreeMap::<PeerName, Vec<Listed>>::new();
        let mut unwanted = Vec::new();
        {
            let state = self.0.copies.state.lock();
            let listing = self.listing();
            let due: Vec<_> =
                ids.iter().filter_map(|id| listing.get(id)).filter(|listed| !listed.is_deleted()).collect();
            let most = due.iter().fold(0, |sum: u64, listed| sum.saturating_add(listed.entry().bytes()));
            let mut free = self.free_quota(&state, &listing, most);
            for listed in due {
                let entry = listed.entry();
                if !self.wants(&state, entry) {
                    unwanted.push(entry.clone());
                } else if !listed.is_current() {
                    match self.reserve(&state, listed, &mut free) {
                        Ok(()) => by_owner.entry(entry.name.owner.clone()).or_default().push(listed.clone()),
                        Err(error) => drop(failures.insert(entry.id, error)),
                    }
                }
            }
        }
        if let Err(error) = blocking(|| self.drop_copies(&unwanted)) {
            failures.extend(unwanted.iter().map(|entry| (entry.id, error.clone())));
        }
        for (owner, behind) in by_owner {
            match self.fetch_copies(&owner, &behind).await {
                Ok(incomplete) => {
                    failures.extend(incomplete.iter().map(|entry| (entry.id, entry.unavailable())))
                }
                Err(error) => failures.extend(behind.iter().map(|listed| (listed.entry().id, error.clone()))),
            }
        }
        self.review(ids.into_iter().filter(|id| !failures.contains_key(id)).collect());
        let mut state = self.0.copies.state.lock();
        for (id, error) in failures {
            state.pending.entry(id).and_modify(|last| *last = Some(error));
        }
    }

    /// Whether a copy is here only because another peer put it here.
    fn is_placed(&self, state: &State, entry: &Entry) -> bool {
        match self.owns(entry) {
            true => entry.author != *self.name(),
            false => state.rules.askers(entry).all(|asker| asker != self.name()),
        }
    }

    /// What is left of the quota for what others place here. It may err low, but not below `enough`.
    pub(crate) fn free_quota(&self, state: &State, listing: &Listing, enough: u64) -> Result<u64> {
        let quota = self.settings()?.quota;
        if let Some(free) = quota.checked_sub(listing.held_bytes()).filter(|free| *free >= enough) {
            return Ok(free);
        }
        let placed = listing.all().filter_map(Listed::held).filter(|held| self.is_placed(state, held));
        Ok(quota.saturating_sub(placed.map(|held| held.bytes()).sum()))
    }

    /// Takes the room for a copy out of `free`, if it counts against the quota.
    fn reserve(&self, state: &State, listed: &Listed, free: &mut Result<u64>) -> Result<()> {
        let entry = listed.entry();
        let needed = entry.bytes().saturating_sub(listed.held_bytes());
        if needed > 0 && !self.owns(entry) && self.is_placed(state, entry) {
            let left = free.clone()?;
            let refusal = || Error::Quota { name: entry.name.clone(), needed, free: left };
            *free = Ok(left.checked_sub(needed).ok_or_else(refusal)?);
        }
        Ok(())
    }

    fn drop_copies(&self, unwanted: &[Arc<Entry>]) -> Result<()> {
        self.amend(Durability::Later, |draft| {
            for entry in unwanted {
                let unchanged =
                    draft.listing.get(&entry.id).filter(|now| now.entry().version == entry.version);
                if let Some(listed) = unchanged.cloned() {
                    draft.set(listed.holding(None, Opened::default()));
                }
            }
            Ok(())
        })
    }

    /// Fetches the latest versions of one owner's documents, and adopts them in one commit. Returns
    /// those left out: the incomplete ones, and any that their owner wrote in one step with them.
    async fn fetch_copies(&self, owner: &PeerName, behind: &[Listed]) -> Result<Vec<Arc<Entry>>> {
        let mut transfer = Transfer::default();
        for listed in behind {
            transfer.add(listed.entry().root()?, listed.held().and_then(|held| held.root().ok()));
        }
        self.pull(transfer, self.sources(owner), &mut Shelf::stored(self)).await?;
        blocking(|| {
            self.amend(Durability::Now, |draft| {
                let (whole, partial): (Vec<_>, Vec<_>) =
                    behind.iter().partition(|listed| self.is_whole(listed.entry()));
                let mut left: Vec<_> = partial.into_iter().map(|listed| listed.entry().clone()).collect();
                let torn: BTreeSet<_> = left.iter().map(|entry| entry.commit()).collect();
                for before in whole {
                    let entry = before.entry();
                    // An owner that is recovering takes whatever there is.
                    if torn.contains(&entry.commit()) && !self.owns(entry) {
                        left.push(entry.clone());
                        continue;
                    }
                    let undisturbed = |now: &&Listed| !now.is_deleted() && now.held == before.held;
                    if let Some(listed) = draft.listing.get(&entry.id).filter(undisturbed).cloned() {
                        let opened = listed.opened.next();
                        draft.set(listed.holding(Some(entry.clone()), opened));
                    }
                }
                Ok(left)
            })
        })
    }

    pub(crate) async fn answer_holdings(
        &self,
        from: &PeerName,
        ids: &[DocumentId],
        settle: bool,
    ) -> Result<Vec<Holding>> {
        if settle {
            self.catch_up().await;
            // A deletion counts as copied only once it would survive a power cut.
            blocking(|| self.flush())?;
        }
        let state = self.0.copies.state.lock();
        let listing = self.listing();
        let kept = ids
            .iter()
            .filter_map(|id| listing.get(id))
            .filter(|listed| {
                !listed.entry().is_restricted() || listed.name().owner == *from || from == self.name()
            })
            .filter(|listed| listed.held.is_some() || self.wants(&state, listed.entry()));
        let holding = |listed: &Listed| Holding {
            id: listed.entry().id,
            known: listed.entry().version,
            held: listed.held.clone(),
            error: state.pending.get(&listed.entry().id).and_then(|error| Some(error.as_ref()?.to_string())),
        };
        Ok(kept.map(holding).collect())
    }
}
