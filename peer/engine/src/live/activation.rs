//! Makes a stored call, and commits what came of it.
//!
//! The call is made with no lock held, and reads only what other calls have stored. So documents that
//! refresh from each other never wait for each other.

use std::collections::BTreeSet;
use std::sync::Arc;

use axml_documents::{Change, Entry, FullName, Snapshot, Space};
use axml_tree::Document;
use axml_xdm::{Error, Result, ns};
use axml_xquery::Control;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::stored_call::{self, CallKey, Mode, Results, StoredCall, edited, set_status};
use crate::errors::from_documents;
use crate::outside::Posts;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, calls};

/// What [`Engine::activate`] did with one call.
#[derive(Debug, Serialize, Deserialize)]
pub struct Activated {
    /// Its place among the document's stored calls, from 1.
    pub call: usize,
    /// Its results are not what they were.
    pub changed: bool,
    /// Why it kept its last results.
    pub error: Option<String>,
}

/// What became of a call's results.
pub struct Committed {
    /// They are not what they were.
    pub changed: bool,
    /// The document with them.
    pub tree: Document,
}

/// One call in one of this peer's documents.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub document: FullName,
    pub key: CallKey,
}

/// One of this peer's documents, with its stored calls.
pub fn open(state: &Snapshot, name: &FullName) -> Result<(Arc<Entry>, Document, Vec<StoredCall>)> {
    let tree =
        state.get(Space::Document, name).and_then(|listed| state.document(listed)).map_err(from_documents)?;
    let entry = state.stored_as(&tree).map_err(from_documents)?.clone();
    let calls = stored_call::find(&tree);
    Ok((entry, tree, calls))
}

impl Site {
    pub fn open(&self, state: &Snapshot) -> Result<(Arc<Entry>, Document, StoredCall)> {
        let (entry, tree, calls) = open(state, &self.document)?;
        let call = calls.into_iter().find(|call| call.key == self.key);
        Ok((
            entry,
            tree,
            call.ok_or_else(|| Error::axml("call", "the call was changed while it was being made"))?,
        ))
    }

    /// The results, or `None` under a false guard.
    pub fn make(&self, scope: &Scope) -> Result<Option<Results>> {
        let (_, tree, call) = self.open(&scope.session().own)?;
        if call.reads_its_document(&tree) {
            scope.note_read(&self.document.to_string());
        }
        let name = calls::stored(&self.document);
        calls::session(scope).activate(&name, call.id).map(|results| results.map(Results::Whole))
    }

    /// Commits results. A failure is marked on the call, which keeps
    /// its last results, and is returned. `confirmed` is when they were last found current.
    pub fn store(
        &self,
        engine: &Engine,
        outcome: Result<Option<Results>>,
        reads: Option<&BTreeSet<String>>,
        confirmed: Option<Timestamp>,
    ) -> Result<Committed> {
        let transaction = engine.documents().transaction();
        let (entry, mut tree, call) = self.open(&transaction.snapshot())?;
        if matches!(&outcome, Ok(Some(Results::Patched { since, .. })) if !call.is_untouched(since, &tree)) {
            return Err(Error::axml("call", "the stored results have been changed"));
        }
        let merged =
            outcome.and_then(|results| results.map(|results| call.merge(&tree, &results)).transpose());
        let stamp = |time: Timestamp| format!("{time:.3}");
        let (mut edits, failure, refreshed) = match merged {
            Err(error) => (Vec::new(), Some(error), confirmed.map(stamp)),
            Ok(None) => (Vec::new(), None, None),
            Ok(Some(edits)) => {
                let is_unmarked = |local| tree.attribute(call.id, ns::AXML, local).is_none();
                let is_news = !edits.is_empty()
                    || call.mode == Mode::Manual
                    || is_unmarked("refreshed")
                    || !is_unmarked("error");
                (edits, None, is_news.then(|| stamp(Timestamp::now())))
            }
        };
        let error = failure.as_ref().map(|error| format!("{}: {}", error.code_text(), error.message()));
        let error = error.map(|text| text.replace(|c| !axml_xdm::lexical::is_char(c), "\u{FFFD}"));
        let reads =
            reads.filter(|_| failure.is_none()).map(|reads| Vec::from_iter(reads.iter().cloned()).join("\n"));
        let mut status = vec![("error", error.as_deref())];
        status.extend(refreshed.as_deref().map(|time| ("refreshed", Some(time))));
        status.extend(reads.as_deref().map(|reads| ("reads", Some(reads))));
        let changed = !edits.is_empty();
        edits.extend(set_status(&tree, call.id, &status)?);
        if !edits.is_empty() {
            let (after, splices) = edited(&tree, &edits)?;
            tree = after.clone();
            transaction
                .commit(vec![Change::edit(&entry, after, splices)], Vec::new())
                .map_err(from_documents)?;
            if let Some(error) = error {
                engine.journal("call-failed", [("document", self.document.to_string()), ("error", error)]);
            }
        }
        failure.map_or(Ok(Committed { changed, tree }), Err)
    }
}

impl Engine {
    /// Makes now each call of one of this peer's documents that stores its results, or only the one
    /// with this number. One that fails does not stop the others.
    pub fn activate(&self, name: &str, only: Option<usize>, control: Control) -> Result<Vec<Activated>> {
        let name = self.documents().own_name(name).map_err(from_documents)?;
        let document = FullName::new(&name, self.network().name());
        let (.., calls) = open(&self.documents().snapshot(), &document)?;
        let picked: Vec<_> =
            calls.iter().zip(1..).filter(|(_, at)| only.is_none_or(|only| only == *at)).collect();
        if picked.is_empty() {
            let message = format!("{document} has {} calls that store their results", calls.len());
            return Err(Error::axml("call", message)
                .with_hint("those are the ones with mode=\"manual\", mode=\"push\" or every"));
        }
        let activate = |(call, number): (&StoredCall, usize)| {
            let site = Site { document: document.clone(), key: call.key };
            let (scope, _finish) = Scope::begin(self, Flags::fresh(), control.clone());
            scope.outside().permit(Posts::ByCalls);
            let made = site.make(&scope);
            control.check()?;
            let stored = site.store(self, made, None, None);
            self.live().schedule.resume(&site);
            let error = stored.as_ref().err().map(|error| error.message().into());
            Ok(Activated { call: number, changed: stored.is_ok_and(|stored| stored.changed), error })
        };
        picked.into_iter().map(activate).collect()
    }
}
