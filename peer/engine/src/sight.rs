//! What of the restricted documents one piece of work may see.
//!
//! Restricted data goes only from its owner straight to a reader that asks in its own name, as a
//! projection or as pages. No plan touches it, so no other peer ever holds any of it.

use axml_documents::{Entry, FullName, Snapshot, Space, Viewer};
use axml_net::PeerName;
use axml_plan::Source;
use axml_xdm::{Error, Result};

use crate::errors::from_documents;
use crate::locate::covers;
use crate::prepare::home_of;
use crate::scope::Scope;

fn absent(space: Space, name: &FullName) -> Error {
    from_documents(axml_documents::Error::NotFound { space, name: name.to_string() })
}

fn restricts(snapshot: &Snapshot, test: impl Fn(&FullName) -> bool) -> bool {
    snapshot
        .restricted()
        .any(|entry| entry.space == Space::Document && entry.content.is_some() && test(&entry.name))
}

impl Scope {
    /// The latest listing, as far as this work may see it.
    pub fn listing(&self) -> Snapshot {
        self.engine().documents().snapshot().seen_by(self.viewer())
    }

    /// The peer that bare names mean, unless the text is a query asked here.
    pub fn home(&self, base: Option<&str>) -> Option<PeerName> {
        home_of(base)
            .or_else(|| if let Viewer::Member(peer) = self.viewer() { Some(peer.clone()) } else { None })
    }

    pub fn note_restricted(&self, name: &FullName, is_restricted: bool) {
        if is_restricted {
            self.calls().restricted.lock().insert(name.clone());
        }
    }

    /// Told of each text that may be evaluated. One peer's word for another's authorship earns no rights.
    pub fn note_author(&self, author: &str, vouched_by: &PeerName) {
        if author != vouched_by.as_str() {
            self.calls().doubted.lock().insert(author.into());
        }
    }

    /// [`Self::note_author`] for what is stored here. A version that moved here has another peer's word for it.
    pub fn note_stored(&self, entry: &Entry) {
        if let Some(former) = entry.former.iter().find(|former| former.owner != entry.author) {
            self.note_author(&entry.author, &former.owner);
        }
    }

    /// Refuses what was fetched in this peer's name, if the viewer may not see it.
    pub fn check_shown(&self, entry: &Entry, base: Option<&str>) -> Result<()> {
        if self.engine().documents().shows(self.viewer(), entry)
            && (!entry.is_restricted() || self.trusts(&entry.name, base))
        {
            return Ok(());
        }
        Err(absent(entry.space, &entry.name))
    }

    /// Whether this peer knows a source to cover a restricted document.
    pub fn is_restricted(&self, source: &Source) -> bool {
        restricts(&self.listing(), |name| covers(source, name))
    }

    /// Whether a node over these sources would miss a document that the asker may read. A caller that
    /// is not the asker learns nothing about the names.
    pub fn would_miss(&self, sources: &[Source]) -> bool {
        if self.asker() == self.me() || sources.is_empty() {
            return sources.iter().any(|source| self.is_restricted(source));
        }
        let theirs = self.session().own.clone().seen_by(&Viewer::Member(self.asker().clone()));
        restricts(&theirs, |name| {
            self.caller() != self.asker() || sources.iter().any(|source| covers(source, name))
        })
    }

    /// What is restricted is open only to text by its owner or by the viewer, so that no third peer's
    /// text borrows a reader's rights.
    fn trusts(&self, name: &FullName, base: Option<&str>) -> bool {
        let viewer = self.home(None).unwrap_or_else(|| self.me().clone());
        home_of(base).is_none_or(|author| {
            (author == viewer || author == name.owner)
                && !self.calls().doubted.lock().contains(author.as_str())
        })
    }

    /// Refuses a restricted document or service to stored text that may not use it.
    pub fn check_lent(&self, space: Space, name: &FullName, base: Option<&str>) -> Result<()> {
        let hides = |snapshot: &Snapshot| {
            snapshot.find(space, name).is_some_and(|listed| listed.entry().is_restricted())
        };
        let is_restricted = || {
            hides(&self.listing())
                || hides(&self.session().own)
                || space == Space::Document && self.calls().restricted.lock().contains(name)
        };
        if self.trusts(name, base) || !is_restricted() { Ok(()) } else { Err(absent(space, name)) }
    }
}
