//! Writes that are forwarded to their owner, and the owner's checks on them.

use std::sync::Arc;

use axml_documents::{Change, Entry, Expect, FullName, Space, Version, check_name};
use axml_net::PeerName;
use axml_tree::{Document, Test};
use axml_web::make_inert;
use axml_xdm::{Error, Result, ns};
use serde::{Deserialize, Serialize};

use crate::deadline::{WRITE_PATIENCE, within};
use crate::errands::Errand;
use crate::errors::{from_documents, malformed};
use crate::scope::Scope;
use crate::{Applied, Engine, Request};

/// A write on its way to the owner.
#[derive(Serialize, Deserialize)]
pub enum Write {
    /// No text deletes. `expect` is whether it must be there, and at which version.
    Put { name: String, xml: Option<String>, expect: (Option<bool>, Option<Version>) },
    /// The request is JSON.
    Update { target: String, request: String, key: Option<String> },
}

fn forbidden(message: String) -> Error {
    Error::axml("not-owner", message).fatal()
}

impl Engine {
    /// Has the owner of a document store it, or delete it, if this peer is one of its writers.
    pub fn write_through(
        &self,
        name: &FullName,
        tree: Option<&Document>,
        expect: Expect,
    ) -> Result<Arc<Entry>> {
        let expect = match expect {
            Expect::Any => (None, None),
            Expect::Absent | Expect::Present => (Some(expect == Expect::Present), None),
            Expect::Version(version) => (None, Some(version)),
        };
        let write = Write::Put { name: name.name.to_string(), xml: tree.map(Document::to_xml), expect };
        self.forward(&name.owner, write)?.entries.pop().ok_or_else(|| malformed("a write changed nothing"))
    }

    pub(crate) fn forward_update(
        &self,
        scope: &Scope,
        target: &FullName,
        request: &Request,
        key: Option<&str>,
    ) -> Result<Applied> {
        if let Some(read) = scope.calls().restricted.lock().iter().find(|read| read.owner != target.owner) {
            return Err(forbidden(format!(
                "an update of {target} runs on its owner, so it cannot read the restricted {read}"
            )));
        }
        let request = serde_json::to_string(request).map_err(malformed)?;
        self.forward(
            &target.owner,
            Write::Update { target: target.name.to_string(), request, key: key.map(Into::into) },
        )
    }

    fn forward(&self, owner: &PeerName, write: Write) -> Result<Applied> {
        let (entries, repeated) = self.errand(owner, Errand::Write(write))?;
        Ok(Applied { entries, repeated, stats: Default::default() })
    }

    /// The refusal is the same whether or not the document exists.
    pub(crate) fn check_writer(&self, peer: &PeerName, name: &str) -> Result<()> {
        let documents = self.documents();
        let name = FullName::new(name, documents.name());
        if documents.member(peer).is_some_and(|member| documents.rights().may_write(&member, &name)) {
            return Ok(());
        }
        let owner = &name.owner;
        Err(forbidden(format!("only its owner, {owner}, and the writers that it allows may change {name}")))
    }

    pub(crate) fn take_write(&self, from: &PeerName, write: Write) -> Result<(Vec<Arc<Entry>>, bool)> {
        let (Write::Put { name, .. } | Write::Update { target: name, .. }) = &write;
        check_name(name).map_err(from_documents)?;
        if let Err(refusal) = self.check_writer(from, name) {
            // Without the name, so that a flood of refusals takes no room. A peer with no rules keeps no log.
            if !self.documents().rights().rules.is_empty() {
                self.audit(from, "refused-write", "", "")?;
            }
            return Err(refusal);
        }
        let (entries, repeated) = match write {
            Write::Put { name, xml, expect } => {
                let change = match xml {
                    Some(xml) => Change::put(&name, self.arrival(&name, &xml)?).written_by(from.clone()),
                    None => Change::remove(Space::Document, &name),
                };
                let expect = match expect {
                    (_, Some(version)) => Expect::Version(version),
                    (Some(true), _) => Expect::Present,
                    (Some(false), _) => Expect::Absent,
                    (None, None) => Expect::Any,
                };
                (self.documents().commit(vec![change.expecting(expect)]).map_err(from_documents)?, false)
            }
            Write::Update { request, key, .. } => {
                let request: Request = serde_json::from_str(&request).map_err(malformed)?;
                let key = key.map(|key| format!("{from}/{key}"));
                let applied =
                    within(self.network().runtime(), WRITE_PATIENCE, "a forwarded update", |control| {
                        self.apply(&request, key.as_deref(), Some(from), control)
                    });
                applied.map(|applied| (applied.entries, applied.repeated))?
            }
        };
        for entry in entries.iter().filter(|_| !repeated) {
            let action = if entry.content.is_some() { "write" } else { "delete" };
            self.audit(from, action, &entry.name.name, &entry.version.to_string())?;
        }
        Ok((entries, repeated))
    }

    /// Reads a document from another peer, checks its type and size, and makes its calls inert.
    pub(crate) fn arrival(&self, name: &str, xml: &str) -> Result<Document> {
        let doc =
            axml_formats::parse_xml(xml, false, &axml_formats::Options::named(name)).map_err(malformed)?;
        self.check_type(name, &doc)?;
        let full = FullName::new(name, self.documents().name());
        self.documents().check_room(&full, doc.byte_size() as u64).map_err(from_documents)?;
        make_inert(&doc)
    }

    /// A writer may not touch the calls of a document, which run with the rights of their author.
    pub(crate) fn check_edit(
        &self,
        writer: &PeerName,
        name: &str,
        before: &Document,
        after: &Document,
    ) -> Result<()> {
        self.check_writer(writer, name)?;
        let own = Test::new(axml_tree::Kind::Element, Some(ns::AXML), None);
        let calls = |doc: &Document| {
            Vec::from_iter(doc.descendants(doc.root(), &own).map(|id| doc.node(id).to_xml()))
        };
        if calls(before) != calls(after) {
            return Err(forbidden(format!(
                "only the owner of {name} may add, change or remove a call in it"
            )));
        }
        self.check_type(name, after)
    }
}
