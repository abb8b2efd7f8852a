//! Snapshots: what a reader sees, unmoved by later commits.

use std::sync::Arc;

use axml_net::PeerName;
use axml_tree::Document;

use crate::listing::Listing;
use crate::{DocumentId, Documents, Entry, Error, FullName, Listed, Pattern, Result, Space};

/// This peer's own documents, its replicas and the last known listing of every member, as of one commit.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) documents: Documents,
    pub(crate) listing: Listing,
    pub(crate) viewer: crate::Viewer,
}

impl Snapshot {
    /// The live document with this name, or that had it before a move.
    pub fn find(&self, space: Space, name: &FullName) -> Option<&Listed> {
        self.listing.find(space, name).filter(|listed| self.shows(listed))
    }

    /// [`Self::find`], where absence is an error.
    pub fn get(&self, space: Space, name: &FullName) -> Result<&Listed> {
        self.find(space, name).ok_or_else(|| self.absent(space, name.clone(), name.to_string()))
    }

    fn absent(&self, space: Space, name: FullName, as_written: String) -> Error {
        let members = self.documents.peers().others().into_iter().chain([self.documents.0.me.clone()]);
        let mut ids = members
            .filter(|member| member.name == name.owner)
            .map(|owner| DocumentId::of(space, owner.key, &name.name));
        match ids.any(|id| self.by_id(&id).is_some_and(Listed::is_deleted)) {
            true => Error::Deleted { space, name },
            false => Error::NotFound { space, name: as_written },
        }
    }

    /// The document with this id, live or deleted.
    pub fn by_id(&self, id: &DocumentId) -> Option<&Listed> {
        self.listing.get(id).filter(|listed| self.shows(listed))
    }

    /// The live documents that match, by owner and then name. A wildcard covers present members.
    pub fn list(&self, space: Space, pattern: &Pattern) -> Vec<&Listed> {
        self.documents
            .owners(pattern)
            .iter()
            .flat_map(|owner| self.listing.list(space, owner, pattern))
            .filter(|listed| self.shows(listed))
            .collect()
    }

    /// Orders the snapshots of one run of this peer. Those of one generation are alike.
    pub fn generation(&self) -> u64 {
        self.listing.generation()
    }

    /// The names whose document, service or copy may have changed since a generation, with repeats.
    /// `None` if that is later than this one, or thousands of changes ago.
    pub fn touched_since(&self, generation: u64) -> Option<impl Iterator<Item = &FullName>> {
        self.listing.touched_since(generation)
    }

    /// What a bare name means in a query asked here: this peer's own, else the only one in the network.
    pub fn bare(&self, space: Space, name: &str) -> Result<&Listed> {
        if let Some(own) = self.find(space, &FullName::new(name, self.documents.name())) {
            return Ok(own);
        }
        let owners: Vec<PeerName> = self.documents.owners(&Pattern::everything());
        let mut found: Vec<_> =
            owners.iter().filter_map(|owner| self.find(space, &FullName::new(name, owner))).collect();
        found.sort_by_key(|listed| listed.name());
        found.dedup_by_key(|listed| listed.entry().id);
        match found[..] {
            [] => Err(self.absent(space, FullName::new(name, self.documents.name()), name.into())),
            [only] => Ok(only),
            _ => {
                let candidates = found.iter().map(|listed| listed.name().clone()).collect();
                Err(Error::Ambiguous { space, name: name.into(), candidates })
            }
        }
    }

    /// The version that can be read here. A replica may be behind; an owner never answers with less
    /// than its latest version.
    pub fn readable<'a>(&self, listed: &'a Listed) -> Result<&'a Arc<Entry>> {
        let held = listed.held().filter(|_| listed.is_current() || !self.documents.owns(listed.entry()));
        held.ok_or_else(|| listed.entry().unavailable())
    }

    /// The held version of a document. It is mapped and checked once, then shared by all readers.
    pub fn document(&self, listed: &Listed) -> Result<Document> {
        listed.opened.tree(self.documents.store(), self.readable(listed)?)
    }

    /// The entry of the document that `tree` is, if that is this peer's to change and still its latest.
    pub fn stored_as(&self, tree: &Document) -> Result<&Arc<Entry>> {
        let identity =
            tree.identity().ok_or_else(|| Error::Invalid("the node is not in a stored document".into()))?;
        let name = FullName::new(&identity.name, &crate::names::peer_name(&identity.owner)?);
        match self.find(Space::Document, &name).map(Listed::entry) {
            _ if name.owner != *self.documents.name() => Err(Error::NotOwner { name }),
            Some(entry) if entry.version.tag == identity.version => Ok(entry),
            _ => Err(Error::Invalid(format!(
                "only the latest version of {name} can be changed, and this is an earlier one"
            ))),
        }
    }

    /// The text of the held version of a service.
    pub fn service(&self, listed: &Listed) -> Result<Arc<str>> {
        self.document(listed).map(|tree| crate::content::tree_text(&tree))
    }
}
