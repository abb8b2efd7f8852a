//! What of the restricted documents one piece of work may see.
//!
//! Restricted data goes only from its owner straight to a reader that asks in its own name, as a
//! projection or as pages. No plan touches it, so no other peer ever holds any of it.

use axml_documents::{Entry, FullName, Snapshot, Space, Viewer};
use axml_net::PeerName;
use axml_plan::Source;
use axml_xdm::{Error, Result, Str};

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
        home_of(base).is_none_or(|author| self.lends(&name.owner, &author))
    }

    fn lends(&self, owner: &PeerName, author: &str) -> bool {
        (self.is_viewer(author) || author == owner.as_str()) && !self.doubts(author)
    }

    fn is_viewer(&self, author: &str) -> bool {
        match self.viewer() {
            Viewer::Member(peer) => author == peer.as_str(),
            _ => author == self.me().as_str(),
        }
    }

    /// Whether text under this author's name may really be another peer's.
    pub fn doubts(&self, author: &str) -> bool {
        self.calls().doubted.lock().contains(author)
    }

    /// Trusted text hands its results to whoever calls it or reads its document. So once it has used
    /// something restricted, no third peer's text goes on.
    pub fn check_author(&self, author: &str) -> Result<()> {
        self.calls().authors.lock().insert(author.into());
        let lenders = self.calls().lenders.lock();
        let Some(owner) = lenders.iter().find(|owner| !self.lends(owner, author)) else { return Ok(()) };
        let message = format!(
            "a call that {} supplied cannot be made in a query whose calls use what {owner} restricts",
            if self.doubts(author) { "another peer may have" } else { author }
        );
        Err(Error::axml("forbidden", message).with_hint("name the restricted document in the query itself"))
    }

    /// Arguments can become calls in a result, as nodes or as text. If any may be a third peer's, the
    /// author of the result is no longer taken for the author of its calls.
    pub fn note_echo(&self, author: &str) {
        let is_third = |other: &Str| other.as_str() != author && !self.is_viewer(other);
        let has_third = self.calls().authors.lock().iter().any(is_third);
        let mut doubted = self.calls().doubted.lock();
        if has_third || !doubted.is_empty() {
            doubted.insert(author.into());
        }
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
        if !self.trusts(name, base) {
            return if is_restricted() { Err(absent(space, name)) } else { Ok(()) };
        }
        // What a view returns is its owner's to give.
        if base.is_some() && !self.is_view() && self.calls().restricted.lock().contains(name) {
            self.calls().lenders.lock().insert(name.owner.clone());
        }
        Ok(())
    }
}
