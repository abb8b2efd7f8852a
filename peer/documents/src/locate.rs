//! Who should answer for a document, and reading one whole from wherever it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use axml_net::PeerName;
use axml_tree::Document;
use futures::future::join_all;

use crate::documents::blocking;
use crate::protocol::{Holding, Request};
use crate::pull::Shelf;
use crate::transfer::Transfer;
use crate::{
    DocumentId, Documents, Entry, Error, FullName, Pattern, Result, Space, content, merkle, split_name,
};

/// A lookup follows at most this many changes of owner that happen while it runs.
const MAX_HOPS: usize = 8;

/// A peer that can answer for a document, and with which version.
#[derive(Clone, Debug)]
pub struct Located {
    pub entry: Arc<Entry>,
    pub peer: PeerName,
    /// The owner is away, so there may be a later version.
    pub stale: bool,
}

/// A version, whole and in memory.
#[derive(Clone)]
pub struct Fetched {
    pub entry: Arc<Entry>,
    pub peer: PeerName,
    pub stale: bool,
    pub bytes_received: u64,
    pub(crate) tree: Document,
}

impl Fetched {
    pub fn document(&self) -> Document {
        self.tree.clone()
    }

    /// The text of a service.
    pub fn service(&self) -> Arc<str> {
        content::tree_text(&self.tree)
    }
}

impl Documents {
    /// What a name means in a query asked here. A full name, or a bare one of this peer's own, costs
    /// nothing. Otherwise every member is asked, and those away count with their last known listing.
    pub async fn resolve(&self, space: Space, text: &str) -> Result<FullName> {
        let name = FullName::parse(text, self.name())?;
        if let Some(listed) = self.listing().find(space, &name) {
            return Ok(listed.name().clone());
        }
        if split_name(text).1.is_some() {
            return Ok(name);
        }
        let away = self.confirm_all(&Pattern::everything()).await;
        match (self.snapshot().bare(space, text), away.into_iter().next()) {
            (Err(absent), Some((peer, away))) if absent.is_absent() => {
                Err(Error::Away { peer, message: format!("{absent} on the peers that are up, and {away}") })
            }
            (found, _) => Ok(found?.name().clone()),
        }
    }

    /// This peer if its copy is confirmed current, else the owner, else (unless `fresh`) the holder of
    /// the newest replica.
    pub async fn locate(&self, space: Space, name: &FullName, fresh: bool) -> Result<Located> {
        for _ in 0..MAX_HOPS {
            let owner = self.known_owner(space, name);
            if let Err(away) = self.confirm(&owner).await.and_then(|()| self.check_signer(space, name)) {
                let found = if fresh { Err(away) } else { self.replica_of(space, name, &owner, away).await };
                if self.has_moved(space, name, &owner) {
                    continue;
                }
                return found;
            }
            if owner == *self.name() && self.listing().find(space, name).is_some_and(|own| !own.is_current())
            {
                self.catch_up().await;
            }
            let snapshot = self.snapshot();
            let listed = snapshot.get(space, name)?;
            if listed.name().owner == owner {
                let peer = if listed.is_current() { self.name().clone() } else { owner };
                return Ok(Located { entry: listed.entry().clone(), peer, stale: false });
            }
        }
        Err(Error::Moving { name: name.clone() })
    }

    fn known_owner(&self, space: Space, name: &FullName) -> PeerName {
        self.listing().find(space, name).map_or(&name.owner, |listed| &listed.name().owner).clone()
    }

    fn has_moved(&self, space: Space, name: &FullName, from: &PeerName) -> bool {
        self.listing().find(space, name).is_some_and(|listed| listed.name().owner != *from)
    }

    /// A peer that joins under the name of a former member does not own what that member did.
    fn check_signer(&self, space: Space, name: &FullName) -> Result<()> {
        let Some(entry) = self.listing().find(space, name).map(|listed| listed.entry().clone()) else {
            return Ok(());
        };
        if self.owns(&entry) || self.peers().others().iter().any(|other| other.key == entry.epoch.key) {
            return Ok(());
        }
        let peer = entry.name.owner.clone();
        Err(Error::Away { message: format!("the peer {peer} that owned it is no longer a member"), peer })
    }

    /// [`Self::locate`] for a caller that has just found the owner of `name` to be away. If the
    /// document turns out to have a new owner, that is the answer, and it is not stale.
    pub async fn holder(&self, space: Space, name: &FullName) -> Result<Located> {
        let owner = self.known_owner(space, name);
        let away = Error::Away { peer: owner.clone(), message: format!("peer {owner} is away") };
        let found = self.replica_of(space, name, &owner, away).await;
        if self.has_moved(space, name, &owner) { self.locate(space, name, false).await } else { found }
    }

    async fn replica_of(
        &self,
        space: Space,
        name: &FullName,
        owner: &PeerName,
        away: Error,
    ) -> Result<Located> {
        let reachable = self.consult(owner).await;
        let Some(entry) = self.listing().find(space, name).map(|listed| listed.entry().clone()) else {
            let message = format!("{away}, and its last known listing has no {space} named {}", name.name);
            return Err(Error::Away { peer: owner.clone(), message });
        };
        let found = self.newest_copies(&reachable, vec![entry.id]).await.remove(&entry.id);
        found.ok_or_else(|| Error::NoReplica { name: name.clone(), away: away.to_string() })
    }

    /// The newest replica of each document of `owner` that matches, by name, for a caller that has
    /// found `owner` to be away. A document with no replica in reach has an error in its place.
    pub async fn holders(&self, space: Space, owner: &PeerName, pattern: &Pattern) -> Vec<Result<Located>> {
        let reachable = self.consult(owner).await;
        let listing = self.listing();
        let listed = listing.list(space, owner, pattern);
        let mut found =
            self.newest_copies(&reachable, listed.iter().map(|listed| listed.entry().id).collect()).await;
        let missing =
            |name: &FullName| Error::NoReplica { name: name.clone(), away: format!("peer {owner} is away") };
        listed
            .iter()
            .map(|listed| found.remove(&listed.entry().id).ok_or_else(|| missing(listed.name())))
            .collect()
    }

    /// Hears what the members other than `away` know, and returns those that answered.
    pub async fn consult(&self, away: &PeerName) -> Vec<PeerName> {
        let others = self.peers().others().into_iter().map(|other| other.name).filter(|other| other != away);
        let ask = async |other: PeerName| self.exchange(&other, false).await.is_ok().then_some(other);
        join_all(others.map(ask)).await.into_iter().flatten().collect()
    }

    /// What each of `peers` holds of these documents, or why it cannot say.
    pub(crate) async fn holdings(
        &self,
        peers: &[PeerName],
        ids: Vec<DocumentId>,
    ) -> Vec<(PeerName, Result<Vec<Holding>>)> {
        let request = Request::Holdings { ids, settle: false };
        join_all(peers.iter().map(async |peer| (peer.clone(), self.call(peer, &request).await))).await
    }

    pub(crate) async fn newest_copies(
        &self,
        peers: &[PeerName],
        mut ids: Vec<DocumentId>,
    ) -> BTreeMap<DocumentId, Located> {
        let listing = self.listing();
        let mut newest = BTreeMap::<DocumentId, Located>::new();
        let mut consider = |peer: &PeerName, entry: &Arc<Entry>| {
            if newest.get(&entry.id).is_none_or(|best| best.entry.rank() < entry.rank()) {
                newest.insert(entry.id, Located { entry: entry.clone(), peer: peer.clone(), stale: true });
            }
        };
        ids.iter().filter_map(|id| listing.get(id)?.held()).for_each(|held| consider(self.name(), held));
        ids.retain(|id| !listing.get(id).is_some_and(|listed| listed.is_current()));
        if !ids.is_empty() {
            for (peer, holdings) in self.holdings(peers, ids).await {
                holdings
                    .iter()
                    .flatten()
                    .filter_map(|holding| holding.held.as_ref())
                    .for_each(|held| consider(&peer, held));
            }
        }
        newest
    }

    /// A whole document or service, from wherever [`Self::locate`] finds it. Nothing is stored.
    pub async fn fetch(&self, space: Space, name: &FullName, fresh: bool) -> Result<Fetched> {
        self.fetch_located(self.locate(space, name, fresh).await?).await
    }

    /// The version that was located. Only the pages that this peer lacks travel.
    pub async fn fetch_located(&self, Located { entry, peer, stale }: Located) -> Result<Fetched> {
        let snapshot = self.snapshot();
        let listed = snapshot.by_id(&entry.id);
        let held = listed.and_then(|listed| listed.held());
        if let Some(listed) = listed.filter(|_| held == Some(&entry)) {
            // A damaged copy is made up for by the other holders.
            if let Ok(tree) = blocking(|| listed.opened.tree(self.store(), &entry)) {
                return Ok(Fetched { entry, peer: self.name().clone(), stale, bytes_received: 0, tree });
            }
        }
        let (mut transfer, mut shelf, root) = (Transfer::repair(), Shelf::in_memory(self), entry.root()?);
        transfer.add(root, held.and_then(|held| held.root().ok()));
        self.pull(transfer, self.sources(&peer), &mut shelf).await?;
        let tree = blocking(|| match merkle::is_whole(&shelf, root) || held == Some(&entry) {
            true => content::read(&shelf, &entry, None),
            false => Err(entry.unavailable()),
        })?;
        Ok(Fetched { entry, peer, stale, bytes_received: shelf.received, tree })
    }
}
