//! Applies XQuery Update to this peer's documents, and externalises the subtree that a query picks.

use std::sync::Arc;

use axml_active::{Traced, check_calls, named_author};
use axml_documents::{Change, Entry, FullName, Idempotency};
use axml_tree::{ANY, Document, Edit, Kind, NodeId, Splice, Test};
use axml_xdm::{Error, Item, Result};
use axml_xquery::{Control, Updated};

use crate::errors::{from_documents, malformed};
use crate::host::Evaluation;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, Request, Stats, calls};

/// What an update did.
#[derive(Debug, Default)]
pub struct Applied {
    /// The new version of each document that it changed.
    pub entries: Vec<Arc<Entry>>,
    /// Its key had been seen before, so nothing was done this time.
    pub repeated: bool,
    pub stats: Stats,
}

impl Engine {
    /// Runs an update, and returns once all its changes are durable. Updates take turns, so each
    /// sees the result of the one before; readers never wait. One with a `key` applies once.
    pub fn update(&self, request: &Request, key: Option<&str>, control: Control) -> Result<Applied> {
        self.apply(request, key, None, control)
    }

    /// [`Self::update`] for this peer, or for a `writer` that has forwarded it.
    pub(crate) fn apply(
        &self,
        request: &Request,
        key: Option<&str>,
        writer: Option<&axml_net::PeerName>,
        control: Control,
    ) -> Result<Applied> {
        let mut transaction = self.documents().transaction();
        if let Some(key) = key {
            let text =
                serde_json::to_vec(request).map_err(|error| Error::axml("invalid", error.to_string()))?;
            let done = Idempotency::new(key, &text).and_then(|key| transaction.once(key));
            if let Some(entries) = done.map_err(from_documents)? {
                return Ok(Applied { entries, repeated: true, stats: Stats::default() });
            }
        }
        let flags = Flags { fresh: true, partial: false, ..request.flags() };
        let (scope, _finish) = match writer {
            Some(writer) => Scope::on_behalf(self, writer, flags, control),
            None => Scope::begin(self, flags, control),
        };
        scope.outside().permit(crate::outside::Posts::ByQuery);
        let evaluation = evaluation(&scope, request)?;
        let updated = self.edit_staged(&evaluation)?;
        let targets =
            updated.iter().filter_map(|updated| stored_name(&calls::traced(&scope, &updated.before)?).ok());
        if let Some(target) =
            targets.into_iter().find(|target| target.owner != *scope.me() && writer.is_none())
        {
            drop(transaction);
            return self.forward_update(&scope, &target, request, key);
        }
        let changes = updated.into_iter().filter_map(|updated| change(&scope, updated).transpose());
        let changes = changes.collect::<Result<Vec<_>>>()?;
        scope.control().check()?;
        let entries = transaction.commit(changes, Vec::new()).map_err(from_documents)?;
        Ok(Applied { entries, repeated: false, stats: scope.stats() })
    }

    /// Runs an update, while the new pages of this peer's documents go to the log and not to memory.
    fn edit_staged(&self, evaluation: &Arc<Evaluation>) -> Result<Vec<Updated>> {
        let (documents, mut stagings) = (self.documents(), Vec::new());
        let stage = |before: &Document| {
            before.identity().filter(|identity| identity.owner == documents.name().as_str())?;
            Some(stagings.push_mut(documents.stage()).observer())
        };
        let updated = evaluation.prepared.query()?.update_observed(evaluation.inputs()?, stage)?;
        stagings.into_iter().try_for_each(|staging| staging.finish()).map_err(from_documents)?;
        Ok(updated)
    }

    /// Refuses a document that is about to be stored, if it has a call that could never be made.
    pub fn check_document(&self, document: &Document) -> Result<()> {
        check_calls(document, std::iter::once(document.root()..document.limit()))
    }

    /// Moves the one stored element that the query picks to the peer `to`, as the document `part`,
    /// and leaves a call in its place.
    pub fn externalise(
        &self,
        request: &Request,
        to: &str,
        part: &str,
        control: Control,
    ) -> Result<Arc<Entry>> {
        let (scope, _finish) =
            Scope::begin(self, Flags { raw: true, fresh: true, ..request.flags() }, control);
        let evaluation = evaluation(&scope, request)?;
        let picked = evaluation.prepared.query()?.evaluate(evaluation.inputs()?)?;
        let Some(Item::Node(node)) = picked.single() else {
            return Err(Error::new(
                "XPTY0004",
                format!("the query must pick one element, not {}", picked.describe()),
            ));
        };
        // Not cancelled with the request: once begun, it ends with the subtree in one place or the other.
        let moved = self.documents().externalise(&node.doc, node.id, to, part);
        self.network().runtime().block_on(moved).map_err(from_documents)
    }
}

pub fn evaluation(scope: &Scope, request: &Request) -> Result<Arc<Evaluation>> {
    let prepared = scope.prepare(request.text()?)?;
    let variables = request.variables_for(&[&prepared.module])?;
    let mut evaluation = Evaluation::new(scope, prepared, &variables);
    evaluation.context = scope.context(request)?;
    Ok(Arc::new(evaluation))
}

/// A change to a tree that the query built is no change to anything stored.
pub fn change(
    scope: &Scope,
    Updated { before, mut after, mut splices, edits }: Updated,
) -> Result<Option<Change>> {
    let own = &scope.session().own;
    let entry = match calls::traced(scope, &before) {
        Some(traced) => {
            let name = stored_name(&traced)?;
            if name.owner != *scope.me() {
                return Err(from_documents(axml_documents::Error::NotOwner { name }));
            }
            let stored = scope.stored(&name)?;
            (after, splices) = replay(&traced, edits, &stored, &name)?;
            own.stored_as(&stored)
        }
        None if before.identity().is_some() => own.stored_as(&before),
        None => return Ok(None),
    };
    let entry = entry.map_err(from_documents)?;
    check_well_formed(entry, &after)?;
    if scope.caller() != scope.me() {
        scope.engine().check_edit(scope.caller(), &entry.name.name, &scope.stored(&entry.name)?, &after)?;
    }
    if entry.author != *scope.me() {
        check_no_new_call(entry, &scope.stored(&entry.name)?, &after)?;
    }
    // What was removed may have been in the start tag of a call, whose last node is just before.
    let around = |splice: &Splice| {
        after.at_rank(after.rank(splice.inserted.start).saturating_sub(1))..splice.inserted.end
    };
    check_calls(&after, splices.iter().map(around)).map_err(|error| error.within(&entry.name))?;
    Ok(Some(Change::edit(entry, after, splices)))
}

fn stored_name(traced: &Traced) -> Result<FullName> {
    let root = traced.origin(traced.doc.root()).ok_or_else(|| malformed("a document has no origin"))?;
    format!("{}@{}", root.document.name, root.document.owner).parse().map_err(from_documents)
}

/// Makes on the stored document the edits that were made on its expansion.
fn replay(
    traced: &Traced,
    mut edits: Vec<Edit>,
    stored: &Document,
    name: &FullName,
) -> Result<(Document, Vec<Splice>)> {
    let (tree, home) = (&traced.doc, traced.origin(traced.doc.root()).map(|root| root.document));
    let original = |id| {
        let origin = traced.origin(id).filter(|origin| Some(origin.document) == home)?;
        Some(stored.at_rank(origin.rank)).filter(|original| stored.contains(*original))
    };
    for edit in &mut edits {
        let (Edit::Delete(target)
        | Edit::Insert { target, .. }
        | Edit::InsertAttributes { target, .. }
        | Edit::Replace { target, .. }
        | Edit::SetValue { target, .. }
        | Edit::Rename { target, .. }) = edit;
        // A call may return a node of this same document, but not under the ancestors that it is stored under.
        let in_place = |found: &NodeId| {
            let ancestors = tree.ancestors(*target, &ANY).map(original);
            ancestors.eq(stored.ancestors(*found, &ANY).map(Some))
                && stored.value(*found) == tree.value(*target)
        };
        *target = original(*target).filter(in_place).ok_or_else(|| {
            Error::axml(
                "call-result",
                format!("the target is the result of a call in {name}, and is not stored there"),
            )
            .with_hint("update it where it is stored; with `raw`, an update sees the calls themselves")
        })?;
    }
    stored.edit_with_splices(&edits).map_err(|error| Error::new("XUDY0021", error.to_string()))
}

/// A call that names no author is by the document's, so an owner that took that over may only delete it.
fn check_no_new_call(entry: &Entry, before: &Document, after: &Document) -> Result<()> {
    let calls = |tree: &Document| -> Vec<String> {
        let test = Test::element(axml_xdm::ns::AXML, "call");
        let calls = tree.descendants(tree.root(), &test).filter(|call| named_author(tree, *call).is_none());
        calls.map(|call| tree.node(call).to_xml()).collect()
    };
    let mut authored = calls(before).into_iter();
    if calls(after).iter().all(|call| authored.any(|old| old == *call)) {
        return Ok(());
    }
    let Entry { name, author, .. } = entry;
    Err(Error::axml(
        "not-owner",
        format!("the calls in {name} are {author}'s, so an update here cannot add or change one"),
    )
    .with_hint("`axml put` the document again to make all its calls this peer's"))
}

/// What is stored must be XML that can be read back: one root element, and no text beside it.
fn check_well_formed(entry: &Entry, tree: &Document) -> Result<()> {
    let count = |kind| tree.children(tree.root(), &ANY).filter(|child| tree.kind(*child) == kind).count();
    let fault = match (count(Kind::Element), count(Kind::Text)) {
        (1, 0) => return Ok(()),
        (0, _) => "no root element (`axml rm` deletes a document)",
        (1, _) => "text outside its root element",
        _ => "several root elements",
    };
    Err(Error::new("XUDY0021", format!("the update would leave {} with {fault}", entry.name)))
}
