//! Changes of rights, writes that are forwarded to their owner, and the audit log of both.

use std::sync::Arc;

use axml_documents::{AUDIT, Change, Entry, Expect, FullName, Grantee, Right, Space, Version, check_name};
use axml_net::PeerName;
use axml_tree::{ANY, Builder, Document, ELEMENTS, Edit, Name, Position, Sink, Test};
use axml_web::INERT;
use axml_xdm::{Error, Result, ns};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};

use crate::deliver::rename_calls;
use crate::errands::Errand;
use crate::errors::{from_documents, malformed};
use crate::scope::Scope;
use crate::{Applied, Engine, Request};

/// How long a writer's update may keep the owner's other writes waiting.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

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
    /// Gives a right over the names that match a glob to just these peers and `@groups`. `None` drops the rule.
    pub fn allow(&self, right: Right, glob: &str, who: Option<&[String]>) -> Result<()> {
        check_name(&glob.replace(['*', '?'], "x")).map_err(from_documents)?;
        if glob.contains('@') {
            return Err(Error::axml(
                "bad-name",
                "rights are set on this peer's own names; write `?` for an @ in one",
            ));
        }
        let grantees = who.map(|who| self.grantees(who)).transpose()?;
        let changed = self.documents().change_rights(|rights| match grantees {
            Some(grantees) => {
                rights.rules.insert((right, glob.into()), grantees);
                Ok(())
            }
            None => rights.rules.remove(&(right, glob.into())).map(drop).ok_or_else(|| {
                axml_documents::Error::Invalid(format!(
                    "there is no rule to {right} {glob}; `axml allow` lists them"
                ))
            }),
        });
        changed.map_err(from_documents)?;
        match who {
            Some(who) => self.audit(self.documents().name(), &format!("allow-{right}"), glob, &who.join(" ")),
            None => self.audit(self.documents().name(), &format!("reset-{right}"), glob, ""),
        }
    }

    /// Makes a group hold just these peers.
    pub fn set_group(&self, group: &str, peers: &[String]) -> Result<()> {
        let (group, members) = (format!("@{}", group.trim_start_matches('@')), self.grantees(peers)?);
        if PeerName::new(&group[1..]).is_err()
            || members.iter().any(|member| matches!(member, Grantee::Group(_)))
        {
            return Err(Error::axml("invalid", "a group is named like a peer, and holds only peers"));
        }
        let changed = self.documents().change_rights(|rights| {
            rights.groups.insert(group.clone(), members);
            Ok(())
        });
        changed.map_err(from_documents)?;
        self.audit(self.documents().name(), "group", &group, &peers.join(" "))
    }

    pub(crate) fn grantees(&self, who: &[String]) -> Result<Vec<Grantee>> {
        who.iter().map(|text| self.documents().grantee(text).map_err(from_documents)).collect()
    }

    /// Adds an event to the audit log. One that repeats the last only raises its count.
    pub fn audit(&self, peer: &str, action: &str, name: &str, detail: &str) -> Result<()> {
        let documents = self.documents();
        let transaction = documents.transaction();
        let snapshot = transaction.snapshot();
        let listed = snapshot.find(Space::Document, &FullName::new(AUDIT, documents.name()));
        let log = match listed {
            Some(listed) => snapshot.document(listed).map_err(from_documents)?,
            None => element(Builder::document(), "audit", &[])?,
        };
        let root =
            log.children(log.root(), &ELEMENTS).next().ok_or_else(|| malformed("the audit log is empty"))?;
        let facts = [("peer", peer), ("action", action), ("name", name), ("detail", detail)];
        let last = log
            .previous(log.end(root))
            .and_then(|id| log.ancestors(id, &ANY).find(|&above| log.parent(above) == Some(root)));
        let repeated = last
            .filter(|&last| facts.iter().all(|(key, value)| log.attribute(last, "", key) == Some(*value)));
        let before = repeated.and_then(|last| log.attribute(last, "", "count")?.parse::<u64>().ok());
        let (time, count) =
            (jiff::Timestamp::now().to_string(), before.unwrap_or(0).saturating_add(1).to_string());
        let event = element(
            Builder::new(),
            "event",
            &[&[("time", &*time)], &facts[..], &[("count", &*count)]].concat(),
        )?;
        let nodes = vec![event.into_root()];
        let edit = match repeated {
            Some(target) => Edit::Replace { target, nodes },
            None => Edit::Insert { target: root, position: Position::Last, nodes },
        };
        let (after, splices) = log.edit_with_splices(&[edit]).map_err(malformed)?;
        let change = match listed {
            Some(listed) => Change::edit(listed.entry(), after, splices),
            None => Change::put(AUDIT, after),
        };
        transaction.commit(vec![change], Vec::new()).map(drop).map_err(from_documents)
    }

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
                let control = Control::default();
                let deadline = control.clone();
                let timer = self.network().runtime().spawn(async move {
                    tokio::time::sleep(PATIENCE).await;
                    deadline.cancel();
                });
                let applied = self.apply(
                    &request,
                    key.map(|key| format!("{from}/{key}")).as_deref(),
                    Some(from),
                    control,
                );
                timer.abort();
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
        Ok(rename_calls(&doc, ns::AXML, ("inert", INERT))?.0)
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

fn element(mut builder: Builder, name: &str, attributes: &[(&str, &str)]) -> Result<Document> {
    builder.start_element(&Name::local_only(name));
    for (key, value) in attributes {
        builder.attribute(&Name::local_only(key), &value.replace(|c| !axml_xdm::lexical::is_char(c), "?"));
    }
    builder.end_element();
    builder.finish().map_err(malformed)
}
