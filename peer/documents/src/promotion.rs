//! Taking over a document without its owner's word, and giving it back when that owner asks.
//!
//! Only an owner may change a document, so the owner must be lost to the network and not just to the
//! peer that promotes. And since nobody can know that it is lost for good, it keeps the last word.

use std::sync::Arc;

use axml_net::PeerName;
use futures::future::join_all;

use crate::names::peer_name;
use crate::ownership::Takeover;
use crate::protocol::Request;
use crate::records::table;
use crate::{DocumentId, Documents, Entry, Error, FullName, KeyId, Pattern, Record, Result, Space};

/// Who must agree that an owner is lost. None that answers may be in touch with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quorum {
    /// More than half of the members that are left, so that a peer that is cut off takes nothing.
    Majority,
    /// Whoever answers.
    Reachable,
}

/// Notes whose document this was, and under which name, if it was taken and not given.
pub(crate) fn record(id: DocumentId, displaced: Option<&Entry>) -> Record {
    match displaced {
        Some(entry) => Record::set(table::PROMOTED, &id.0, &(entry.epoch.key, &entry.name)),
        None => Record::remove(table::PROMOTED, &id.0),
    }
}

fn is_up(name: impl std::fmt::Display, owner: &PeerName) -> Error {
    Error::Invalid(format!("the owner of {name}, {owner}, is up; run `axml move` there instead"))
}

impl Documents {
    /// Makes this peer the owner of a document whose owner is lost, from the newest copy in reach.
    /// Writes that no such copy has seen come back as a conflict if the old owner does. There, this
    /// takes the document back.
    pub async fn promote(
        &self,
        space: Space,
        name: &FullName,
        rename: Option<&str>,
        quorum: Quorum,
    ) -> Result<Arc<Entry>> {
        let found = self.locate(space, name, false).await?;
        let listed = self.snapshot().get(space, name)?.clone();
        let latest = listed.entry();
        if self.owns(latest) {
            return Err(Error::Invalid(format!("{} is this peer's already", latest.name)));
        }
        if !found.stale {
            return self.take_back(latest, rename).await?.ok_or_else(|| is_up(name, &latest.name.owner));
        }
        self.check_public(latest, &latest.name)?;
        self.check_lost(latest, quorum).await?;
        let takeover =
            Takeover { listed: &listed, base: found.entry, name: rename.unwrap_or(&latest.name.name) };
        Ok(self.take_over(&[takeover], &found.peer, false).await?.remove(0))
    }

    /// [`Self::promote`] for all that match of one owner, in one commit. One that has no replica in reach,
    /// or is restricted, has an error in its place.
    pub async fn promote_all(
        &self,
        space: Space,
        glob: &str,
        quorum: Quorum,
    ) -> Result<Vec<Result<Arc<Entry>>>> {
        let pattern = Pattern::parse(glob, "*");
        let owner = pattern.literal_owner().filter(|owner| *owner != self.name().as_str());
        let owner = peer_name(owner.ok_or_else(|| {
            Error::Invalid("a glob promotes the documents of one other owner, as in 'orders/*@p1'".into())
        })?)?;
        if self.confirm(&owner).await.is_ok() {
            let (snapshot, mut returned) = (self.snapshot(), Vec::new());
            for listed in snapshot.list(space, &pattern) {
                returned.extend(self.take_back(listed.entry(), None).await?.map(Ok));
            }
            return if returned.is_empty() { Err(is_up(glob, &owner)) } else { Ok(returned) };
        }
        let (found, listing) = (self.holders(space, &owner, &pattern).await, self.listing());
        let (mut all, mut outcomes) = (Vec::new(), Vec::new());
        for found in found {
            match found
                .and_then(|found| self.check_public(&found.entry, &found.entry.name).map(|()| found.entry))
            {
                Ok(base) => {
                    let listed = listing
                        .get(&base.id)
                        .filter(|listed| listed.name().owner == owner && !listed.is_deleted());
                    all.extend(listed.map(|listed| Takeover { listed, base, name: &listed.name().name }));
                }
                Err(error) => outcomes.push(Err(error)),
            }
        }
        if let Some(first) = all.first() {
            self.check_lost(first.listed.entry(), quorum).await?;
            outcomes.extend(self.take_over(&all, &owner, false).await?.into_iter().map(Ok));
        }
        Ok(outcomes)
    }

    /// `None` unless its owner took it from this peer.
    async fn take_back(&self, latest: &Entry, rename: Option<&str>) -> Result<Option<Arc<Entry>>> {
        self.call(&latest.name.owner, &Request::TakeBack { id: latest.id, name: rename.map(Into::into) })
            .await
    }

    async fn check_lost(&self, entry: &Entry, quorum: Quorum) -> Result<()> {
        let (name, request) = (&entry.name, Request::Reaches { key: entry.epoch.key });
        let mut others = self.peers().others();
        others.retain(|other| other.key != entry.epoch.key);
        let answers = join_all(others.iter().map(|other| self.call::<bool>(&other.name, &request))).await;
        let (mut silent, owner) = (Vec::new(), &name.owner);
        for (other, answer) in others.iter().zip(answers) {
            match answer {
                Ok(true) => {
                    return Err(Error::Invalid(format!(
                        "the owner of {name}, {owner}, is not lost: {} is in touch with it; \
                         run `axml move` on {owner} instead",
                        other.name
                    )));
                }
                Ok(false) => {}
                Err(_) => silent.push(other.name.as_str()),
            }
        }
        if quorum == Quorum::Majority && 2 * silent.len() > others.len() {
            return Err(Error::Invalid(format!(
                "{name} is not promoted: with no answer from {} either, this peer may be the one that is \
                 cut off; if {owner} really is lost, add --force",
                silent.join(", ")
            )));
        }
        Ok(())
    }

    /// Whether the member with this key is this peer, or answers it.
    pub(crate) async fn reaches(&self, key: KeyId) -> bool {
        match self.peers().others().into_iter().find(|other| other.key == key && other.connected) {
            Some(member) => self.confirm(&member.name).await.is_ok(),
            None => key == self.key(),
        }
    }

    /// Hands back a document that this peer took over from `from`. `None` if it did not.
    pub(crate) async fn restitute(
        &self,
        from: &PeerName,
        id: DocumentId,
        rename: Option<&str>,
    ) -> Result<Option<Arc<Entry>>> {
        let displaced = self.record::<(KeyId, FullName)>(table::PROMOTED, &id.0)?;
        let displaced =
            displaced.filter(|(key, _)| self.member(from).is_some_and(|member| member.key == *key));
        let entry = self.listing().get(&id).map(|listed| listed.entry().clone());
        let (Some((_, former)), Some(entry)) = (displaced, entry) else { return Ok(None) };
        self.move_to(entry.space, &entry.name.to_string(), from, rename.or(Some(&former.name)))
            .await
            .map(Some)
    }
}
