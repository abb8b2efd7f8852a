//! Moving a subtree to another peer behind a call, and bringing it back.
//!
//! Each direction is a local commit of two documents and a move, in the order in which a crash
//! between them changes no answer: the call names a document, and a moved document keeps its names.

use std::sync::Arc;

use axml_tree::{Builder, Document, Edit, Fixup, Kind, Name, NodeId, Sink, Test, TreeError};

use crate::content::{AXML, call_test};
use crate::documents::blocking;
use crate::protocol::Request;
use crate::{Change, DocumentId, Documents, Entry, Error, Expect, FullName, PeerName, Result, Space};

fn invalid(error: TreeError) -> Error {
    Error::Invalid(error.to_string())
}

/// The query of the call that stands for a part.
fn call_query(part: &FullName) -> String {
    format!("doc('{}')/*", part.to_string().replace('&', "&amp;").replace('\'', "''"))
}

/// The calls of a tree that stand for a part, with the name that each gives.
fn parts(tree: &Document) -> Vec<(NodeId, FullName)> {
    let part = |call| {
        let query = tree.attribute(call, "", "query")?;
        let name: FullName = query
            .strip_prefix("doc('")?
            .strip_suffix("')/*")?
            .replace("''", "'")
            .replace("&amp;", "&")
            .parse()
            .ok()?;
        let plain = tree.attributes(call, &Test::any()).count() == 1 && call_query(&name) == query;
        plain.then_some((call, name))
    };
    tree.descendants(tree.root(), &call_test()).filter_map(part).collect()
}

fn call_to(part: &FullName) -> Result<Document> {
    let mut builder = Builder::new();
    builder.start_element(&Name::new("axml", AXML, "call"));
    builder.namespace("axml", AXML);
    builder.attribute(&Name::local_only("query"), &call_query(part));
    builder.end_element();
    builder.finish().map_err(invalid)
}

fn replace(entry: &Entry, tree: &Document, target: NodeId, with: axml_tree::Node) -> Result<Change> {
    let (after, splices) =
        tree.edit_with_splices(&[Edit::Replace { target, nodes: vec![with] }]).map_err(invalid)?;
    Ok(Change::edit(entry, after, splices))
}

/// Refuses a subtree whose meaning depends on where it is.
fn check_movable(tree: &Document, element: NodeId) -> Result<()> {
    let calls = call_test();
    let own_call = tree.matches(element, &calls) || tree.ancestors(element, &calls).next().is_some();
    let uses_context = |id| tree.attribute(id, "", "select").or(tree.attribute(id, "", "when")).is_some();
    let cause = if tree.kind(element) != Kind::Element || tree.depth(element) < 2 {
        "only an element below the root element can be moved out; `axml move` hands over a whole document"
    } else if own_call {
        "it is a call, or inside one"
    } else if tree.descendants(element, &Test::new(Kind::Element, Some(AXML), None)).any(uses_context) {
        "a call in it has `select` or `when`, which could read outside it"
    } else if tree
        .descendants(element, &calls)
        .any(|call| ["url", "mode", "every"].iter().any(|name| tree.attribute(call, "", name).is_some()))
    {
        "a call in it has `url`, `mode` or `every`, which need this peer"
    } else {
        return Ok(());
    };
    Err(Error::Invalid(format!("cannot externalise that node: {cause}")))
}

impl Documents {
    /// Makes `element` of `tree`, the latest version of one of this peer's documents, the document
    /// `part` of the peer `to`, and leaves a call in its place. Returns the part's entry.
    pub async fn externalise(
        &self,
        tree: &Document,
        element: NodeId,
        to: &str,
        part: &str,
    ) -> Result<Arc<Entry>> {
        check_movable(tree, element)?;
        if to == self.name().as_str() {
            return Err(Error::Invalid(format!("{to} is this peer; name another")));
        }
        self.confirm(to).await?;
        let entry = self.snapshot().stored_as(tree)?.clone();
        self.check_public(&entry, &entry.name)?;
        let here = FullName::new(part, self.name());
        let names = [here.clone(), FullName::new(part, &crate::names::peer_name(to)?)];
        if let Some(taken) = names.iter().find(|name| self.listing().find(Space::Document, name).is_some()) {
            return Err(Error::Invalid(format!(
                "the name {taken} is taken; the part needs one that is free on both peers"
            )));
        }
        blocking(|| {
            let mut copy = Fixup::new(Builder::document());
            copy.copy(tree, element);
            let part = Change::put(part, copy.into_inner().finish().map_err(invalid)?)
                .written_by(entry.author.clone());
            self.commit(vec![
                replace(&entry, tree, element, call_to(&here)?.into_root())?,
                part.expecting(Expect::Absent),
            ])
        })?;
        let moved = self.move_to(Space::Document, &here.to_string(), to, None).await;
        if moved.is_err() {
            // If the part did arrive after all, this fails too, and the call leads to it there.
            blocking(|| self.graft(entry.id, &here)).ok();
        }
        moved
    }

    /// Brings back what [`Self::externalise`] moved out of a document: one part, or all of them.
    /// Returns the names that they had.
    pub async fn internalise(&self, name: &str, only: Option<&str>) -> Result<Vec<FullName>> {
        let snapshot = self.snapshot();
        let listed = snapshot.get(Space::Document, &FullName::new(&self.own_name(name)?, self.name()))?;
        let mut called: Vec<_> =
            parts(&blocking(|| snapshot.document(listed))?).into_iter().map(|(_, part)| part).collect();
        called.retain(|part| {
            part.owner == *self.name() && only.is_none_or(|only| crate::split_name(only).0 == part.name)
        });
        if called.is_empty() {
            return Err(Error::Invalid(format!("{} has no such externalised part", listed.name())));
        }
        let mut returned = Vec::new();
        for part in called {
            let found = self.locate(Space::Document, &part, true).await?.entry;
            if !self.owns(&found) {
                self.call::<()>(&found.name.owner, &Request::GiveBack { id: found.id }).await?;
            }
            blocking(|| self.graft(listed.entry().id, &part))?;
            returned.push(found.name.clone());
        }
        Ok(returned)
    }

    /// Hands a document back to the peer that it came from, under the name that it had there.
    pub(crate) async fn give_back(&self, from: &PeerName, id: DocumentId) -> Result<()> {
        let entry =
            self.listing().get(&id).map(|listed| listed.entry().clone()).filter(|entry| self.owns(entry));
        let origin = entry
            .as_ref()
            .and_then(|entry| Some((entry, entry.former.first().filter(|first| first.owner == *from)?)));
        let (entry, origin) =
            origin.ok_or_else(|| Error::Invalid(format!("it has no such document from {from}")))?;
        self.move_to(entry.space, &entry.name.to_string(), from, Some(&origin.name)).await.map(drop)
    }

    /// Replaces the call to `part`, which is on this peer, by its root element, and deletes `part`.
    fn graft(&self, id: DocumentId, part: &FullName) -> Result<()> {
        let transaction = self.transaction();
        let snapshot = transaction.snapshot();
        let changed = || Error::Invalid(format!("the call to {part} has changed meanwhile"));
        let (listed, inner) =
            (snapshot.by_id(&id).ok_or_else(changed)?, snapshot.get(Space::Document, part)?);
        let (tree, subtree) = (snapshot.document(listed)?, snapshot.document(inner)?);
        if inner.entry().has_calls() && inner.entry().author != listed.entry().author {
            return Err(Error::Invalid(format!(
                "{part} has calls that another peer wrote, which would run with this peer's rights"
            )));
        }
        let mut calls = parts(&tree).into_iter().filter(|(_, called)| called == part);
        let (Some((call, _)), None) = (calls.next(), calls.next()) else { return Err(changed()) };
        let element = subtree.children(subtree.root(), &axml_tree::ELEMENTS).next().ok_or_else(changed)?;
        let remove =
            Change::remove(Space::Document, &part.name).expecting(Expect::Version(inner.entry().version));
        transaction
            .commit(vec![replace(listed.entry(), &tree, call, subtree.node(element))?, remove], Vec::new())
            .map(drop)
    }
}
