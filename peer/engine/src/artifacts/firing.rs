//! Takes an artifact one durable stage further.
//!
//! A firing is logged in the document, with its arguments and a fresh key, before anything is done
//! about it: the log is the outbox. The call is then made until its completion is logged too, and the
//! receiver of an effect stores the key in the commit that applies it. The move comes last.

use std::sync::Arc;
use std::time::Duration;

use axml_documents::{Change, Entry, FullName, Record, Space};
use axml_net::PeerName;
use axml_tree::{
    ANY, Builder, Document, ELEMENTS, Edit, Fixup, Kind, Name, Node, NodeId, Position, Sink, Test,
};
use axml_web::make_inert;
use axml_xdm::{Atomic, Error, Item, MapBuilder, Result, Sequence, ns};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};

use super::process::{Process, Step, fault};
use crate::deadline::{WRITE_PATIENCE, within};
use crate::errands::Errand;
use crate::errors::{from_documents, malformed};
use crate::host::Evaluation;
use crate::prepare::Prepared;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, calls, update};

/// The keys of the effects that have been applied here.
const EFFECTS: &str = "effects";
const MAX_FIRINGS: usize = 1000;
/// The other artifacts of a peer wait for a step's service.
const CALL_PATIENCE: Duration = Duration::from_secs(300);

/// Asks for an updating service to be applied once.
#[derive(Serialize, Deserialize)]
pub struct Effect {
    service: String,
    /// The `axml:fired` element, which holds the key and the arguments.
    fired: String,
}

/// Each parameter's elements, or else its text.
fn arguments(doc: &Document, fired: NodeId) -> impl Iterator<Item = (&str, Sequence)> {
    doc.children(fired, &ELEMENTS).map(|param| {
        let elements: Sequence = doc.children(param, &ELEMENTS).map(|id| Item::from(doc.node(id))).collect();
        let value =
            if elements.is_empty() { Atomic::untyped(&*doc.string_value(param)).into() } else { elements };
        (doc.attribute(param, "", "name").unwrap_or_default(), value)
    })
}

/// Sets an attribute, or with `None` removes it.
fn set(doc: &Document, element: NodeId, name: &str, value: Option<&str>) -> Result<Option<Edit>> {
    let present = doc.attributes(element, &Test::attribute("", name)).next();
    let Some(value) = value else { return Ok(present.map(Edit::Delete)) };
    let mut builder = Builder::new();
    builder.attribute(&Name::local_only(name), &value.replace(|c| !axml_xdm::lexical::is_char(c), "?"));
    let nodes = vec![builder.finish().map_err(malformed)?.into_root()];
    Ok(Some(match present {
        Some(target) => Edit::Replace { target, nodes },
        None => Edit::InsertAttributes { target: element, nodes },
    }))
}

impl Engine {
    /// Says whether there was anything to do.
    pub(super) fn advance(&self, entry: &Entry, process: &Process) -> Result<bool> {
        let documents = self.documents();
        if let Some(to) = process.destination(documents.name()) {
            let moved = documents.move_to(Space::Document, &entry.name.name, to, None);
            return self.network().runtime().block_on(moved).map(|_| true).map_err(from_documents);
        }
        let edits = match process.pending() {
            Some(fired) => self.complete(entry, process, fired)?,
            None => match self.next_step(process)? {
                Some(number) => vec![self.fire(process, number)?],
                None => Vec::new(),
            },
        };
        let cleared = set(&process.doc, process.id, "error", None)?;
        self.amend(entry, process, edits.into_iter().chain(cleared).collect())
    }

    /// Shows in the artifact why it is stuck, unless another peer may have it by now.
    pub(super) fn note_failure(&self, entry: &Entry, process: &Process, error: &Error) -> Result<bool> {
        let is_news = process.get(process.id, "error") != Some(error.message());
        if !is_news || process.destination(self.documents().name()).is_some() {
            return Ok(false);
        }
        self.amend(
            entry,
            process,
            Vec::from_iter(set(&process.doc, process.id, "error", Some(error.message()))?),
        )
    }

    fn amend(&self, entry: &Entry, process: &Process, edits: Vec<Edit>) -> Result<bool> {
        if edits.is_empty() {
            return Ok(false);
        }
        let (after, splices) =
            process.doc.edit_with_splices(&edits).map_err(|error| fault(error.to_string()))?;
        match self.documents().commit(vec![Change::edit(entry, after, splices)]) {
            // An update came first, so the stage is taken again on the new version.
            Ok(_) | Err(axml_documents::Error::Precondition { .. }) => Ok(true),
            Err(error) => Err(from_documents(error)),
        }
    }

    /// The first step whose guard holds. One that sets no state fires only once.
    fn next_step(&self, process: &Process) -> Result<Option<usize>> {
        for (index, step) in process.steps.iter().enumerate().filter(|(_, step)| !step.manual) {
            let number = (index + 1).to_string();
            let is_spent = step.to.is_none()
                && process.log.iter().any(|&fired| process.get(fired, "step") == Some(&number));
            if !is_spent && self.judge().evaluate(process, step.id, &step.guard)?.ebv()? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn fire(&self, process: &Process, index: usize) -> Result<Edit> {
        if process.log.len() >= MAX_FIRINGS {
            return Err(fault(format!("the process has taken {MAX_FIRINGS} steps, and does not end")));
        }
        let (Step { id, .. }, doc) = (&process.steps[index], &process.doc);
        let (me, mut out) = (self.documents().name(), Fixup::new(Builder::new()));
        if let Some(to) =
            process.get(*id, "move").filter(|to| *to != me.as_str() && self.documents().member(to).is_none())
        {
            return Err(fault(format!("no member is named {to}")));
        }
        let (step, key, time) = (
            (index + 1).to_string(),
            format!("{:016x}{:016x}", fastrand::u64(..), fastrand::u64(..)),
            jiff::Timestamp::now().to_string(),
        );
        out.start_element(&Name::new("axml", ns::AXML, "fired"));
        let planned = ["to", "service", "effect", "move"]
            .into_iter()
            .filter_map(|name| Some((name, process.get(*id, name)?)));
        for (name, value) in
            [("step", &*step), ("key", &key), ("peer", me), ("time", &time)].into_iter().chain(planned)
        {
            out.attribute(&Name::local_only(name), value);
        }
        for param in doc.children(*id, &ELEMENTS) {
            out.start_element(&Name::new("axml", ns::AXML, "param"));
            out.attribute(&Name::local_only("name"), process.get(param, "name").unwrap_or_default());
            let value =
                self.judge().evaluate(process, param, process.get(param, "select").unwrap_or_default())?;
            for (place, item) in value.iter().enumerate() {
                match &*item {
                    Item::Node(node) if node.kind() == Kind::Element => out.copy(&node.doc, node.id),
                    other => {
                        out.text(&format!("{}{}", if place > 0 { " " } else { "" }, other.string_value()?))
                    }
                }
            }
            out.end_element();
        }
        out.end_element();
        let nodes = vec![out.into_inner().finish().map_err(malformed)?.into_root()];
        Ok(Edit::Insert { target: process.id, position: Position::Last, nodes })
    }

    /// Makes the call of a logged firing, and gives the edits that record it as done.
    fn complete(&self, entry: &Entry, process: &Process, fired: NodeId) -> Result<Vec<Edit>> {
        let (doc, mut edits) = (&process.doc, Vec::new());
        let named = |attribute| {
            process.get(fired, attribute).map(|name| FullName::parse(name, &entry.author)).transpose()
        };
        if let Some(FullName { owner, name }) = named("effect").map_err(from_documents)? {
            self.errand::<()>(
                &owner,
                Errand::Effect(Effect { service: name.into(), fired: doc.node(fired).to_xml() }),
            )?;
        }
        if let Some(service) = named("service").map_err(from_documents)? {
            let nodes = within(self.network().runtime(), CALL_PATIENCE, "a step's service", |control| {
                self.results(&service, &entry.author, doc, fired, control)
            })?;
            edits.extend((!nodes.is_empty()).then_some(Edit::Insert {
                target: process.id,
                position: Position::Before,
                nodes,
            }));
        }
        if let Some(state) = process.get(fired, "to") {
            edits.extend(set(doc, process.root, "state", Some(state))?);
        }
        edits.extend(set(doc, fired, "done", Some("true"))?);
        Ok(edits)
    }

    fn results(
        &self,
        service: &FullName,
        author: &str,
        doc: &Document,
        fired: NodeId,
        control: Control,
    ) -> Result<Vec<Node>> {
        let (scope, _finish) = Scope::begin(self, Flags::fresh(), control);
        scope.check_author(author)?;
        let mut params = MapBuilder::default();
        arguments(doc, fired).for_each(|(name, value)| _ = params.insert(Atomic::string(name), value));
        let (session, params, name) = (calls::session(&scope), params.finish(), service.to_string());
        let items = loop {
            match session.poll(&name, &params, &axml_active::Demand::whole())? {
                Some(items) => break items,
                None => session.wait(),
            }
            scope.control().check()?;
        };
        let mut out = Builder::document();
        for item in items.iter() {
            match &*item {
                Item::Node(node) if node.kind() == Kind::Element => out.copy(&node.doc, node.id),
                other => {
                    return Err(fault(format!(
                        "service {service} returned {}; a step stores only elements",
                        other.type_name()
                    )));
                }
            }
        }
        let stored = make_inert(&out.finish().map_err(malformed)?)?;
        Ok(stored.children(stored.root(), &ANY).map(|id| stored.node(id)).collect())
    }

    /// Applies an updating service that this peer wrote, for a peer that it names as a caller.
    pub(crate) fn apply_effect(&self, from: &PeerName, Effect { service, fired }: Effect) -> Result<()> {
        let documents = self.documents();
        let (me, name) = (documents.name(), FullName::new(&service, documents.name()));
        let fired = axml_formats::parse_xml(&fired, false, &Default::default()).map_err(malformed)?;
        let fired = make_inert(&fired)?;
        let element =
            fired.children(fired.root(), &ELEMENTS).next().ok_or_else(|| malformed("an effect is empty"))?;
        let key = format!(
            "{from}/{}",
            fired
                .attribute(element, "", "key")
                .filter(|key| key.len() <= 64)
                .ok_or_else(|| malformed("an effect has no key"))?
        );
        let transaction = documents.transaction();
        if documents.record::<()>(EFFECTS, key.as_bytes()).map_err(from_documents)?.is_some() {
            return Ok(());
        }
        if from != me
            && !documents
                .member(from)
                .is_some_and(|member| documents.rights().admits(&member, Space::Service, &name))
        {
            return Err(fault(format!(
                "{from} may not apply {name}; `axml allow call {service} {from}` on {me} lets it"
            )));
        }
        let variables: Vec<_> =
            arguments(&fired, element).map(|(name, value)| (Name::local_only(name), value)).collect();
        let changes = within(self.network().runtime(), WRITE_PATIENCE, "an effect", |control| {
            self.changes_by(&name, &variables, control)
        })?;
        let record = Record::set(EFFECTS, key.as_bytes(), &());
        transaction.commit(changes, vec![record]).map(drop).map_err(from_documents)
    }

    fn changes_by(
        &self,
        name: &FullName,
        variables: &[(Name, Sequence)],
        control: Control,
    ) -> Result<Vec<Change>> {
        let (scope, _finish) = Scope::begin(self, Flags::fresh(), control);
        let (text, author) = scope.service(name)?;
        let module = scope.parse_with(&text, &author, Default::default())?;
        if !module.updating || author != name.owner || !scope.entry(Space::Service, name)?.former.is_empty() {
            return Err(fault(format!(
                "an effect is an updating service that its owner wrote, and {name} is not"
            )));
        }
        let evaluation = Arc::new(Evaluation::new(&scope, Prepared::new(module, false), variables));
        let updated = evaluation.prepared.query()?.update(evaluation.inputs()?);
        let updated = updated.map_err(|error| error.without_span().within(format_args!("service {name}")))?;
        updated.into_iter().filter_map(|updated| update::change(&scope, updated).transpose()).collect()
    }
}
