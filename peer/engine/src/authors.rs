//! Keeps the meaning of calls that are copied out of their document.
//!
//! A bare name in a call means the peer that wrote it. Once a query has built a copy, nothing tells
//! where that came from. So a query whose results are stored reads other peers' calls with `author` set.

use std::sync::LazyLock;

use axml_active::{Stored, Traced, named_author};
use axml_documents::{Entry, FullName, Space};
use axml_tree::{Document, Kind, Meta, NodeId, Test};
use axml_xdm::{Result, Str, ns};

use crate::calls;
use crate::errors::from_documents;
use crate::scope::Scope;

/// The calls that name no author, inert ones included.
pub fn unattributed(doc: &Document) -> impl Iterator<Item = NodeId> {
    static CALLS: LazyLock<Test> = LazyLock::new(|| Test::new(Kind::Element, None, Some("call")));
    let named = doc.has_namespaces().then(|| doc.descendants(doc.root(), &CALLS)).into_iter().flatten();
    named.filter(|&id| {
        [ns::AXML, ns::INERT].contains(&doc.name_ref(id).uri()) && named_author(doc, id).is_none()
    })
}

impl Scope {
    /// The author of a version, unless this peer both wrote and owns it.
    fn other_author(&self, entry: &Entry) -> Option<Str> {
        (entry.author != *self.me() || entry.name.owner != *self.me()).then(|| entry.author.as_str().into())
    }

    /// Whether [`Self::attributed`] would change a document that is stored here.
    pub fn lacks_authors(&self, name: &FullName, stored: &Document) -> bool {
        stored.has_namespaces()
            && self.entry(Space::Document, name).is_ok_and(|entry| self.other_author(&entry).is_some())
            && unattributed(stored).next().is_some()
    }

    /// A tree from [`calls::document`], with `author` on each call that another peer wrote.
    pub fn attributed(&self, document: Document) -> Result<Document> {
        let Some(tree) = calls::traced(self, &document) else { return Ok(document) };
        let look_up = |stored: &Stored| {
            let name: FullName = stored.to_string().parse().map_err(from_documents)?;
            let listing =
                if name.owner == *self.me() { self.pinned(self.me()) } else { self.view_of(&name.owner)? };
            listing
                .get(Space::Document, &name)
                .map(|listed| self.other_author(listed.entry()))
                .map_err(from_documents)
        };
        let (mut authors, mut last) = (Vec::new(), None::<(&Stored, Option<Str>)>);
        for (call, origin) in
            unattributed(&document).filter_map(|call| Some((call, tree.origin(call)?.document)))
        {
            let author = match last.take().filter(|(known, _)| *known == origin) {
                Some((_, author)) => author,
                None => look_up(origin)?,
            };
            authors.extend(author.clone().map(|author| (call, author)));
            last = Some((origin, author));
        }
        if authors.is_empty() { Ok(document) } else { Ok(calls::give(self, tree.with_authors(&authors)?)) }
    }

    /// [`Self::attributed`] for an earlier version. What comes of it is no version that can be changed.
    pub fn attributed_version(&self, entry: &Entry, document: Document) -> Result<Document> {
        let Some(author) = self.other_author(entry) else { return Ok(document) };
        let authors: Vec<_> = unattributed(&document).map(|call| (call, author.clone())).collect();
        if authors.is_empty() {
            return Ok(document);
        }
        let identity =
            document.identity().map(|identity| axml_tree::Identity { version: 0, ..identity.clone() });
        let meta = Meta { identity, ..document.meta().clone() };
        Ok(Traced::new(document).with_authors(&authors)?.doc.with_meta(meta))
    }
}
