//! Applies XQuery Update to this peer's documents.

use std::sync::Arc;

use axml_documents::{Change, FullName, Space};
use axml_net::PeerName;
use axml_tree::{ANY, ELEMENTS, Kind};
use axml_xdm::{Error, Result};
use axml_xquery::{Control, Updated};

use crate::errors::{from_documents, from_network};
use crate::host::Evaluation;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, Request, Stats};

impl Engine {
    /// Runs an update, and returns once all its changes are durable. Updates take turns, so each
    /// sees the result of the one before; readers never wait.
    pub fn update(&self, request: &Request, control: Control) -> Result<Stats> {
        let transaction = self.documents().transaction();
        let (scope, _finish) =
            Scope::begin(self, Flags { fresh: true, partial: false, ..request.flags() }, control);
        let mut evaluation = Evaluation::new(&scope, scope.prepare(request.text()?)?, &request.variables()?);
        evaluation.context =
            request.context.as_ref().map(|name| scope.resolve(Space::Document, name, None)).transpose()?;
        let evaluation = Arc::new(evaluation);
        let updated = evaluation.prepared.query()?.update(evaluation.inputs()?)?;
        let changes = updated.into_iter().filter_map(|updated| change(&scope, updated).transpose());
        let changes = changes.collect::<Result<Vec<_>>>()?;
        scope.control().check()?;
        if !changes.is_empty() {
            transaction.commit(changes, Vec::new()).map_err(from_documents)?;
        }
        Ok(scope.stats())
    }
}

/// A change to a tree that the query built is no change to anything stored.
fn change(scope: &Scope, Updated { before, after, splices }: Updated) -> Result<Option<Change>> {
    let Some(identity) = before.identity() else { return Ok(None) };
    let name = FullName::new(&identity.name, &PeerName::new(&identity.owner).map_err(from_network)?);
    if name.owner != *scope.me() {
        return Err(from_documents(axml_documents::Error::NotOwner { name }));
    }
    if before != scope.stored(&name)? {
        let error = Error::axml(
            "call-result",
            format!("{name} has calls, and an update cannot change their results"),
        );
        return Err(
            error.with_hint("with `raw`, an update sees the document as it is stored, and can change that")
        );
    }
    let is_text = |id| after.kind(id) == Kind::Text;
    if after.children(after.root(), &ELEMENTS).count() != 1 || after.children(after.root(), &ANY).any(is_text)
    {
        return Err(Error::new(
            "XUDY0021",
            format!("{name} would no longer be one root element with no text around it"),
        ));
    }
    Ok(Some(Change::edit(&*scope.entry(Space::Document, &name)?, after, splices)))
}
