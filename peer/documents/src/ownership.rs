//! Changes of owner, and the conflicts that they can leave.
//!
//! A move and a promotion are the same entry: the new owner signs a successor of the version that
//! it holds, in a later epoch. Whatever that entry does not include stays a head, as a conflict.

use std::sync::Arc;

use axml_net::PeerName;
use axml_store::Durability;

use crate::documents::blocking;
use crate::draft::Draft;
use crate::entry::{Successor, sign};
use crate::listing::Listing;
use crate::names::peer_name;
use crate::protocol::Request;
use crate::pull::Shelf;
use crate::transfer::Transfer;
use crate::{
    DocumentId, Documents, Entry, Error, FullName, Listed, Pattern, Result, Snapshot, Space, Version,
    check_name, promotion,
};

/// Keeps writes off a document for as long as it lives.
struct Freeze<'a>(&'a Documents, DocumentId);

impl Drop for Freeze<'_> {
    fn drop(&mut self) {
        self.0.0.moving.lock().remove(&self.1);
    }
}

/// A document that this peer is to own, from which version and under which name.
pub(crate) struct Takeover<'a> {
    pub listed: &'a Listed,
    pub base: Arc<Entry>,
    pub name: &'a str,
}

impl Snapshot {
    /// The documents and services that have a version in conflict, by name.
    pub fn conflicts(&self) -> Vec<&Listed> {
        let mut found: Vec<_> = self.listing.all().filter(|listed| !listed.conflicts().is_empty()).collect();
        found.sort_by_key(|listed| listed.name());
        found
    }
}

impl Documents {
    /// Hands one of this peer's documents to `to`, under the same name or `rename`. Writes to it
    /// are refused meanwhile. Its old full name goes on leading to it.
    pub async fn move_to(
        &self,
        space: Space,
        name: &str,
        to: &str,
        rename: Option<&str>,
    ) -> Result<Arc<Entry>> {
        let (name, to) = (FullName::new(&self.own_name(name)?, self.name()), peer_name(to)?);
        if to == *self.name() {
            return Err(Error::Invalid(format!("{name} is on {to} already")));
        }
        let (entry, _freeze) = blocking(|| {
            let turn = self.transaction();
            let entry = turn.snapshot().get(space, &name)?.entry().clone();
            self.check_public(&entry, &name)?;
            match self.owns(&entry) {
                false => Err(Error::Moved { name: name.to_string(), to: entry.name.clone() }),
                true if !self.0.moving.lock().insert(entry.id) => Err(Error::Moving { name: name.clone() }),
                true => Ok((entry.clone(), Freeze(self, entry.id))),
            }
        })?;
        self.exchange(&to, true).await?;
        let request =
            Request::Take { id: entry.id, version: entry.version, name: rename.unwrap_or(&name.name).into() };
        let taken: Arc<Entry> = self.call(&to, &request).await?;
        self.learn(&to, vec![taken.clone()]);
        blocking(|| self.flush())?;
        Ok(taken)
    }

    /// [`Self::move_to`] for each of this peer's documents that match. One that fails does not stop the
    /// rest, unless `to` is away.
    pub async fn move_all(&self, space: Space, glob: &str, to: &str) -> Result<Vec<Result<Arc<Entry>>>> {
        let (snapshot, mut outcomes) = (self.snapshot(), Vec::new());
        let pattern = Pattern::parse(&format!("{}@{}", self.own_name(glob)?, self.name()), "");
        for listed in snapshot.list(space, &pattern) {
            match self.move_to(space, &listed.name().to_string(), to, None).await {
                Err(away @ Error::Away { .. }) => return Err(away),
                outcome => outcomes.push(outcome),
            }
        }
        Ok(outcomes)
    }

    pub(crate) async fn take(
        &self,
        from: &PeerName,
        id: DocumentId,
        version: Version,
        name: &str,
    ) -> Result<Arc<Entry>> {
        let listing = self.listing();
        let offered = listing
            .get(&id)
            .filter(|listed| listed.entry().version == version && listed.name().owner == *from);
        let listed = offered
            .ok_or_else(|| Error::Invalid(format!("{from} is not the owner of the latest version")))?;
        let needed = listed.entry().bytes().saturating_sub(listed.held_bytes());
        self.check_room(listed.name(), needed)?;
        let takeover = Takeover { listed, base: listed.entry().clone(), name };
        Ok(self.take_over(&[takeover], from, true).await?.remove(0))
    }

    /// Refuses what another peer would place here beyond the quota.
    pub fn check_room(&self, name: &FullName, needed: u64) -> Result<()> {
        let free = self.free_quota(&self.0.copies.state.lock(), &self.listing(), needed)?;
        if needed > free { Err(Error::Quota { name: name.clone(), needed, free }) } else { Ok(()) }
    }

    /// Becomes the owner of all these, in one commit. `agreed` says whether their owner has let them go.
    pub(crate) async fn take_over(
        &self,
        all: &[Takeover<'_>],
        source: &PeerName,
        agreed: bool,
    ) -> Result<Vec<Arc<Entry>>> {
        let (mut transfer, listing) = (Transfer::default(), self.listing());
        for takeover in all {
            self.admit_takeover(&listing, takeover)?;
            transfer.add(takeover.base.root()?, takeover.listed.held().and_then(|held| held.root().ok()));
        }
        self.pull(transfer, self.sources(source), &mut Shelf::stored(self)).await?;
        let write = |draft: &mut Draft| {
            draft.next_step()?;
            let mut entries = Vec::new();
            for takeover @ Takeover { listed, base, name } in all {
                let now = self.admit_takeover(&draft.listing, takeover)?;
                if !self.is_whole(base) {
                    return Err(base.unavailable());
                }
                entries.push(draft.place(Successor {
                    id: base.id,
                    space: base.space,
                    name: FullName::new(name, self.name()),
                    author: base.author.clone(),
                    content: base.content.clone(),
                    parent: Some(base),
                    heads: &now.heads,
                    resolves: &[],
                }));
                draft.records.push(promotion::record(base.id, (!agreed).then(|| &**listed.entry())));
            }
            sign(&mut entries, self.peers());
            let adopt = |(entry, takeover): (Entry, &Takeover)| {
                draft.adopt(entry, |_| takeover.listed.opened.next(), Vec::new())
            };
            Ok(entries.into_iter().zip(all).map(adopt).collect())
        };
        blocking(|| self.amend(Durability::Now, write))
    }

    /// The document as it is listed now, if it can still be taken over.
    fn admit_takeover<'a>(
        &self,
        listing: &'a Listing,
        Takeover { listed, base, name }: &Takeover,
    ) -> Result<&'a Listed> {
        check_name(name)?;
        let name = FullName::new(name, self.name());
        self.check_public(base, &name)?;
        if listing.find(base.space, &name).is_some_and(|other| other.entry().id != base.id) {
            return Err(Error::Invalid(format!(
                "{name} names another {}; choose a name with --as",
                base.space
            )));
        }
        let unchanged = listing.get(&base.id).filter(|now| now.entry() == listed.entry());
        unchanged.ok_or_else(|| Error::Invalid(format!("{} changed meanwhile; try again", listed.name())))
    }

    /// Ends the conflicts of one of this peer's documents, keeping its present content or that of
    /// the version `keep`.
    pub async fn resolve_conflicts(
        &self,
        space: Space,
        name: &str,
        keep: Option<&str>,
    ) -> Result<Arc<Entry>> {
        let name = FullName::parse(name, self.name())?;
        let listed = self.snapshot().find_even_deleted(space, &name)?.clone();
        if listed.conflicts().is_empty() {
            return Err(Error::Invalid(format!("{name} has no conflict")));
        }
        let kept = match keep {
            Some(version) => self.version(space, &name, version).await?,
            None => listed.entry().clone(),
        };
        let settled = listed.heads.iter().map(|head| head.version).collect();
        self.revert(listed.entry(), kept, settled).await
    }
}
