//! Finds what the calls of a document ask, so that a watch can follow their results.

use std::collections::BTreeSet;

use axml_documents::{Entry, Fetched, FullName, Space, Version};
use axml_live::{Maintained, analyse};
use axml_net::PeerName;
use axml_syntax::Options;
use axml_tree::{ANY, Document, NodeId, Test};
use axml_xdm::{Result, lexical, ns};

use super::hub::obstacle;
use crate::errors::from_documents;
use crate::prepare::base_of;
use crate::scope::Scope;

/// The watching peer holds the whole of each document that it unfolds.
const MAX_BYTES: u64 = 1 << 20;
const MAX_CALLS: u64 = 64;

/// The documents and services that a watch's flow was made from.
#[derive(Default, PartialEq)]
pub struct Unfolded {
    documents: BTreeSet<FullName>,
    versions: Vec<(String, Version)>,
}

impl Unfolded {
    /// When one of these changes, the flow must be made again.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.versions.iter().map(|(name, _)| name.as_str())
    }

    /// Replaces a feed on a document with calls by the feeds of what they ask. For each new feed, it
    /// gives the base URI under which its name is read.
    pub fn unfold(
        &mut self,
        scope: &Scope,
        into: &mut Maintained,
        feed: usize,
        entry: &Entry,
    ) -> Result<Vec<String>> {
        let name = &entry.name;
        if entry.bytes() > MAX_BYTES
            || entry.content.as_ref().is_some_and(|content| content.calls > MAX_CALLS)
        {
            return Err(obstacle(name, "holds calls, and is over 1 MiB or has over 64"));
        } else if !self.documents.insert(name.clone()) {
            return Err(obstacle(name, "holds calls, and is reached twice or on a cycle"));
        }
        let fetched = self.fetch(scope, Space::Document, name)?;
        let (doc, mut calls, mut bases) = (fetched.document(), Vec::new(), Vec::new());
        for id in doc.descendants(doc.root(), &Test::element(ns::AXML, "call")) {
            let (callee, author) = self.callee(scope, &doc, id, &fetched.entry)?;
            bases.extend(callee.feeds.iter().map(|_| base_of(&author, "")));
            calls.push((id, callee));
        }
        into.unfold(feed, &doc, calls).map(|()| bases)
    }

    fn fetch(&mut self, scope: &Scope, space: Space, name: &FullName) -> Result<Fetched> {
        let fetched =
            scope.wait(scope.engine().documents().fetch(space, name, true))?.map_err(from_documents)?;
        self.versions.push((name.to_string(), fetched.entry.version));
        if fetched.entry.is_restricted() { Err(obstacle(name, "is restricted")) } else { Ok(fetched) }
    }

    /// What a call asks, and the peer that bare names in that mean.
    fn callee(
        &mut self,
        scope: &Scope,
        doc: &Document,
        id: NodeId,
        entry: &Entry,
    ) -> Result<(Maintained, PeerName)> {
        let unfit = |what| obstacle(&entry.name, &format!("holds a call {what}"));
        let attributes: Vec<_> = doc
            .attributes(id, &ANY)
            .map(|at| (doc.name_ref(at).uri(), doc.local_name(at), doc.value(at)))
            .collect();
        let is_empty = doc.children(id, &axml_tree::ELEMENTS).next().is_none()
            && lexical::trim(&doc.string_value(id)).is_empty();
        let mut options = Options::default();
        let (text, author) = match attributes[..] {
            [("", "service", service)] if is_empty => {
                let name = scope.resolve(Space::Service, service, Some(&base_of(&entry.author, "")))?;
                let fetched = self.fetch(scope, Space::Service, &name)?;
                (fetched.service(), fetched.entry.author.clone())
            }
            [("", "query", query)] if is_empty => {
                let prefixes =
                    doc.in_scope_namespaces(id).into_iter().filter(|(prefix, _)| !prefix.is_empty());
                options.namespaces = prefixes.map(|(prefix, uri)| (prefix.into(), uri.into())).collect();
                (query.into(), entry.author.clone())
            }
            _ => return Err(unfit("with more than a service or a query")),
        };
        // Checked alone, an import fails. Libraries are not followed.
        let module = axml_xquery::check(&text, &Options { base_uri: Some(base_of(&author, "")), ..options })?;
        let is_plain = module.options.is_empty()
            && module.globals.iter().all(|global| !global.external)
            && module.settings.statics.base_uri.as_deref() == Some(&base_of(&author, ""));
        let callee = analyse(&module, &[])?;
        // A service may read restricted documents that the watcher cannot tell from absent ones.
        match is_plain && callee.feeds.iter().all(|feed| !feed.origin.glob) {
            true => Ok((callee, author)),
            false => Err(unfit("to a query with a collection, a parameter or an option")),
        }
    }
}
