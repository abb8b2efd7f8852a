//! Keeps restricted documents from the members that may not read them.
//!
//! A restricted document has an id of its own, and its entries have step 0, which no exchange offers
//! or counts. So nothing of it spreads: not its name, and not the hashes by which pages are asked for.
//! Its owner alone hands its entry to each reader, and no reader passes that on. Restricting a
//! document deletes it in the eyes of everyone else.

use std::collections::BTreeMap;
use std::sync::Arc;

use axml_net::PeerName;
use axml_store::Durability;

use crate::documents::blocking;
use crate::draft::Draft;
use crate::entry::Successor;
use crate::listing::Listing;
use crate::records::table;
use crate::{
    DocumentId, Documents, Entry, Error, FullName, Grantee, KeyId, Listed, Member, Record, Result, Rights,
    Snapshot, Space,
};

pub(crate) const RIGHTS: &[u8] = b"rights";

/// Whose eyes a snapshot is read with.
#[derive(Clone, Debug, PartialEq)]
pub enum Viewer {
    /// This peer's own: all that it knows.
    Me,
    /// Another member's: of what is restricted, only what this peer owns and lets it read.
    Member(PeerName),
    /// Nothing restricted.
    Anyone,
}

impl Entry {
    pub fn is_restricted(&self) -> bool {
        self.step == 0
    }
}

impl Snapshot {
    pub fn seen_by(self, viewer: &Viewer) -> Self {
        Self { viewer: viewer.clone(), ..self }
    }

    pub(crate) fn shows(&self, listed: &Listed) -> bool {
        self.documents.shows(&self.viewer, listed.entry())
    }

    /// The restricted documents and services that it shows, deleted ones included.
    pub fn restricted(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let keys = self.documents.keys().into_keys();
        keys.flat_map(|key| self.listing.restricted(key))
            .filter(|entry| self.documents.shows(&self.viewer, entry))
    }
}

/// No name has a control character, so this is no other document's id.
fn hidden_id(space: Space, owner: KeyId, name: &FullName) -> DocumentId {
    DocumentId::of(space, owner, &format!("\0{}", name.name))
}

pub(crate) fn digest<'a>(entries: impl IntoIterator<Item = &'a Arc<Entry>>) -> u64 {
    entries.into_iter().fold(0, |digest, entry| digest ^ entry.version.tag)
}

impl Documents {
    pub fn rights(&self) -> Arc<Rights> {
        self.0.rights.read().clone()
    }

    /// A present member other than this peer.
    pub fn member(&self, name: &str) -> Option<Member> {
        self.peers().others().into_iter().find(|member| member.name.as_str() == name)
    }

    /// Reads `PEER` or `@GROUP`.
    pub fn grantee(&self, text: &str) -> Result<Grantee> {
        let found = match text.starts_with('@') {
            true => self.rights().groups.contains_key(text).then(|| Grantee::Group(text.into())),
            false => self.member(text).map(|member| Grantee::Peer(member.name, member.key)),
        };
        found.ok_or_else(|| Error::Invalid(format!("{text} is neither another member nor a group")))
    }

    pub fn shows(&self, viewer: &Viewer, entry: &Entry) -> bool {
        match viewer {
            _ if !entry.is_restricted() => true,
            Viewer::Me => true,
            Viewer::Member(peer) => self.owns(entry) && self.admits(peer, entry),
            Viewer::Anyone => false,
        }
    }

    fn admits(&self, peer: &str, entry: &Entry) -> bool {
        self.member(peer).is_some_and(|member| self.rights().admits(&member, entry.space, &entry.name))
    }

    /// The past of a document for another member. Restricting a name also hides what it was before.
    pub(crate) fn history_for(&self, peer: &PeerName, id: &DocumentId) -> Result<Vec<Arc<Entry>>> {
        let (mut entries, rights) = (self.own_history(id)?, self.rights());
        entries.retain(|entry| {
            !entry.is_restricted() && !rights.restricts(entry.space, &entry.name) || self.admits(peer, entry)
        });
        Ok(entries)
    }

    /// The id under which a document that does not exist comes to be.
    pub(crate) fn fresh_id(
        &self,
        rights: &Rights,
        space: Space,
        name: &FullName,
        revives: Option<DocumentId>,
    ) -> DocumentId {
        let hidden = self.restricted_id(space, name);
        match rights.restricts(space, name) {
            true => hidden,
            false => revives
                .filter(|id| *id != hidden)
                .unwrap_or_else(|| DocumentId::of(space, self.key(), &name.name)),
        }
    }

    pub(crate) fn restricted_id(&self, space: Space, name: &FullName) -> DocumentId {
        hidden_id(space, self.key(), name)
    }

    /// Changes the rights, and in the same commit hides or publishes what that affects.
    pub fn change_rights(&self, change: impl FnOnce(&mut Rights) -> Result<()>) -> Result<()> {
        let (_turn, before) = (self.transaction(), self.rights());
        let mut rights = Rights::clone(&before);
        change(&mut rights)?;
        let changed = self.amend(Durability::Now, |draft| {
            let misplaced = |listed: &&Listed| {
                let entry = listed.entry();
                self.owns(entry)
                    && !listed.is_deleted()
                    && entry.is_restricted() != rights.restricts(entry.space, &entry.name)
            };
            let listing = draft.listing.clone();
            listing.all().filter(misplaced).try_for_each(|listed| self.reissue(draft, &rights, listed))?;
            draft.records.push(Record::set(table::PEER, RIGHTS, &rights));
            *self.0.rights.write() = Arc::new(rights);
            Ok(())
        });
        self.announce();
        changed.inspect_err(|_| *self.0.rights.write() = before)
    }

    /// Deletes a document, and writes its content under the id that the rights now call for.
    fn reissue(&self, draft: &mut Draft, rights: &Rights, listed: &Listed) -> Result<()> {
        let entry = listed.entry();
        let id = self.fresh_id(rights, entry.space, &entry.name, None);
        let taken = draft.listing.get(&id).filter(|other| !other.is_deleted());
        if let Some(other) = taken {
            return Err(Error::Moved { name: entry.name.to_string(), to: other.name().clone() });
        } else if self.0.moving.lock().contains(&entry.id) {
            return Err(Error::Moving { name: entry.name.clone() });
        } else if !listed.is_current() {
            return Err(entry.unavailable());
        }
        draft.next_step()?;
        for (id, content) in [(entry.id, None), (id, entry.content.clone())] {
            let heads = draft.listing.get(&id).map(|listed| listed.heads.clone()).unwrap_or_default();
            let (space, name, author) = (entry.space, entry.name.clone(), entry.author.clone());
            let parent = heads.first().map(|head| &**head);
            let successor =
                Successor { id, space, name, author, content, parent, heads: &heads, resolves: &[] };
            draft.write(successor, |_| Default::default(), Vec::new());
        }
        Ok(())
    }

    /// Refuses to change the owner of what is restricted, or would be under its new name.
    pub(crate) fn check_public(&self, entry: &Entry, name: &FullName) -> Result<()> {
        if entry.is_restricted() || self.rights().restricts(entry.space, name) {
            return Err(Error::Invalid(format!(
                "{name} is restricted, and rights do not pass from one owner to another"
            )));
        }
        Ok(())
    }

    /// The restricted entries that this peer lets a member have.
    pub(crate) fn shared_with(&self, listing: &Listing, peer: &PeerName) -> Vec<Arc<Entry>> {
        let mut own = listing.restricted(self.key()).peekable();
        let Some(member) = own.peek().and_then(|_| self.member(peer)) else { return Vec::new() };
        let rights = self.rights();
        own.filter(|entry| rights.admits(&member, entry.space, &entry.name)).cloned().collect()
    }

    /// The restricted entries that a member has let this peer have.
    pub(crate) fn shared_by(&self, listing: &Listing, peer: &PeerName) -> Vec<Arc<Entry>> {
        self.member(peer).map(|member| listing.restricted(member.key).cloned().collect()).unwrap_or_default()
    }

    /// Takes in all that `owner` now shares, and forgets the rest of what was `known` on asking.
    pub(crate) fn learn_shared(&self, owner: &PeerName, known: &[Arc<Entry>], shared: Vec<Arc<Entry>>) {
        let key = self.member(owner).map(|member| member.key);
        let is_theirs = |entry: &Arc<Entry>| {
            entry.is_restricted()
                && entry.name.owner == *owner
                && Some(entry.epoch.key) == key
                && entry.id == hidden_id(entry.space, entry.epoch.key, &entry.name)
        };
        let shared: BTreeMap<_, _> =
            shared.into_iter().filter(is_theirs).map(|entry| (entry.id, entry)).collect();
        let learnt = blocking(|| {
            self.amend(Durability::Later, |draft| {
                for old in
                    known.iter().filter(|old| !shared.get(&old.id).is_some_and(|new| new.includes(old)))
                {
                    // A later answer may have come first.
                    if draft.listing.get(&old.id).is_some_and(|now| now.heads.contains(old)) {
                        draft.forget(old.id);
                    }
                }
                Ok(shared
                    .values()
                    .filter(|entry| draft.merge(entry))
                    .map(|entry| entry.id)
                    .collect::<Vec<_>>())
            })
        });
        self.review(learnt.unwrap_or_default());
    }
}
