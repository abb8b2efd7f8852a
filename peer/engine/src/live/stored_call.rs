//! Calls that keep their results in their document: finding them, and merging new results in.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use axml_active::is_param;
use axml_live::{Difference, Patch};
use axml_tree::{ANY, Builder, Document, Edit, Kind, Name, Node, NodeId, Position, Sink, Splice, Test};
use axml_xdm::{Error, Result, Sequence, ns};
use axml_xquery::{Inputs, Options, Query, check};

use crate::cache::fingerprint;

/// Timers shorter than this run at this pace.
const SHORTEST: Duration = Duration::from_millis(100);
/// The most that a pushed call may hold, which stops results that feed on each other and double.
const MAX_PUSHED_NODES: u64 = 8 << 20;

/// Stands for a call from version to version: what it asks, and how many before it ask the same.
pub type CallKey = (u64, usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Manual,
    Push,
    Every(Duration),
}

/// What a call has given.
pub enum Results {
    Whole(Sequence),
    /// How they differ from those that it gave for the version `since` of its document.
    Patched {
        since: Document,
        patches: Vec<Patch>,
    },
}

#[derive(Clone, Copy)]
pub struct StoredCall {
    pub id: NodeId,
    pub key: CallKey,
    pub mode: Mode,
}

fn refused(cause: impl ToString) -> Error {
    Error::axml("call", cause.to_string())
}

/// In document order. A call inside another is a parameter or a result, and is not among them.
pub fn find(doc: &Document) -> Vec<StoredCall> {
    let (mut calls, mut seen, mut outside) = (Vec::new(), HashMap::new(), doc.root());
    for id in doc.descendants(doc.root(), &Test::element(ns::AXML, "call")) {
        if id < outside {
            continue;
        }
        outside = doc.end(id);
        let every = doc.attribute(id, "", "every").map(axml_active::duration);
        let mode = match (doc.attribute(id, "", "mode"), every) {
            (Some("push"), _) => Mode::Push,
            (_, Some(Ok(period))) => Mode::Every(period.max(SHORTEST)),
            (Some("manual"), _) | (_, Some(Err(_))) => Mode::Manual,
            _ => continue,
        };
        let own = doc.attributes(id, &ANY).filter(|&at| doc.name_ref(at).uri().is_empty());
        let own: Vec<_> = own.map(|at| (doc.local_name(at), doc.value(at))).collect();
        let params = doc.children(id, &ANY).filter(|&child| is_param(doc, child));
        let asks = fingerprint(&(own, params.map(|param| doc.node(param).to_xml()).collect::<Vec<_>>()));
        let alike: &mut usize = seen.entry(asks).or_default();
        calls.push(StoredCall { id, key: (asks, *alike), mode });
        *alike += 1;
    }
    calls
}

/// An attribute in the `axml` namespace, to be copied onto an element.
fn status_attribute(local: &str, value: &str) -> Result<Node> {
    let mut builder = Builder::new();
    builder.attribute(&Name::new("axml", ns::AXML, local), value);
    builder.finish().map(Document::into_root).map_err(refused)
}

/// Sets, or with `None` removes, attributes in the `axml` namespace.
pub fn set_status(doc: &Document, id: NodeId, status: &[(&str, Option<&str>)]) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for &(local, value) in status {
        edits.extend(match (doc.attributes(id, &Test::attribute(ns::AXML, local)).next(), value) {
            (Some(target), Some(value)) if doc.value(target) != value => {
                Some(Edit::SetValue { target, value: value.into() })
            }
            (Some(target), None) => Some(Edit::Delete(target)),
            (None, Some(value)) => {
                Some(Edit::InsertAttributes { target: id, nodes: vec![status_attribute(local, value)?] })
            }
            _ => None,
        });
    }
    Ok(edits)
}

pub fn edited(doc: &Document, edits: &[Edit]) -> Result<(Document, Vec<Splice>)> {
    doc.edit_with_splices(edits).map_err(refused)
}

/// The results as an element constructor would copy them.
fn content(results: Sequence) -> Result<Vec<Node>> {
    let wrap = Query::compile(&check("declare variable $r external; <r>{$r}</r>", &Options::default())?)?;
    let wrapped =
        wrap.evaluate(Inputs { variables: vec![(Name::local_only("r"), results)], ..Inputs::default() })?;
    let Node { doc, id } =
        wrapped.single().and_then(|item| item.as_node()).ok_or_else(|| refused("no result"))?;
    if doc.attributes(*id, &ANY).next().is_some() || doc.children(*id, &ANY).any(|child| is_param(doc, child))
    {
        return Err(refused("a stored result cannot be an attribute or an axml:param"));
    }
    Ok(doc.children(*id, &ANY).map(|child| doc.node(child)).collect())
}

impl StoredCall {
    /// Whether what it asks depends on the document around it.
    pub fn reads_its_document(&self, doc: &Document) -> bool {
        let mut params = doc.children(self.id, &ANY).filter(|&child| is_param(doc, child));
        doc.attribute(self.id, "", "when").is_some()
            || params.any(|id| doc.attribute(id, "", "select").is_some())
    }

    fn results(&self, doc: &Document) -> Vec<NodeId> {
        doc.children(self.id, &ANY).filter(|&child| !is_param(doc, child)).collect()
    }

    fn last(&self, nodes: Vec<Node>) -> Edit {
        Edit::Insert { target: self.id, position: Position::Last, nodes }
    }

    fn replacing(&self, doc: &Document, nodes: Vec<Node>) -> Vec<Edit> {
        self.results(doc).into_iter().map(Edit::Delete).chain([self.last(nodes)]).collect()
    }

    /// Whether its results in `doc` are those that it had in `since`.
    pub fn is_untouched(&self, since: &Document, doc: &Document) -> bool {
        let Some(before) = find(since).into_iter().find(|call| call.key == self.key) else { return false };
        let inside = |doc: &Document, id| doc.content_start(id)..doc.end(id);
        let length = |doc: &Document, id| doc.rank(doc.end(id)) - doc.rank(doc.content_start(id));
        let (held, changed) = (inside(since, before.id), Difference::between(Some(since), Some(doc)).removed);
        length(since, before.id) == length(doc, self.id)
            && changed.iter().all(|run| run.end <= held.start || held.end <= run.start)
    }

    fn patching(&self, doc: &Document, patches: &[Patch]) -> Result<Vec<Edit>> {
        let mut results = doc.children(self.id, &ANY).filter(|&child| !is_param(doc, child)).peekable();
        let (mut edits, mut passed) = (Vec::new(), 0);
        for patch in patches {
            results.by_ref().take(patch.at.saturating_sub(passed)).for_each(drop);
            edits.extend(results.by_ref().take(patch.removed).map(Edit::Delete));
            passed = patch.at.saturating_add(patch.removed);
            let nodes = content(patch.inserted()?)?;
            edits.push(match results.peek() {
                Some(&target) => Edit::Insert { target, position: Position::Before, nodes },
                None => self.last(nodes),
            });
        }
        Ok(edits)
    }

    /// The edits that store new results. There are none if the document would stay as it is.
    pub fn merge(&self, doc: &Document, results: &Results) -> Result<Vec<Edit>> {
        let nodes = || match results {
            Results::Whole(all) => content(all.clone()),
            Results::Patched { patches, .. } => content(
                patches
                    .iter()
                    .map(Patch::inserted)
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect(),
            ),
        };
        let edits = match (doc.attribute(self.id, "", "merge"), doc.attribute(self.id, "", "key")) {
            (Some("replace"), _) | (None, None) => match results {
                Results::Whole(_) => self.replacing(doc, nodes()?),
                Results::Patched { patches, .. } => self.patching(doc, patches)?,
            },
            (_, Some(key)) => self.by_key(doc, nodes()?, key)?,
            _ if self.mode == Mode::Push => vec![self.last(self.unseen(doc, nodes()?)?)],
            _ => vec![self.last(nodes()?)],
        };
        let (after, _) = edited(doc, &edits)?;
        let call = after.at_rank(doc.rank(self.id));
        let held = after.rank(after.end(call)) - after.rank(after.content_start(call));
        if self.mode == Mode::Push && held > MAX_PUSHED_NODES {
            return Err(Error::axml(
                "limit",
                format!("a pushed call holds at most {MAX_PUSHED_NODES} nodes"),
            ));
        }
        Ok(if Difference::between(Some(doc), Some(&after)).removed.is_empty() { Vec::new() } else { edits })
    }

    /// The nodes that are not stored yet. They are compared in place, where namespaces are the same.
    fn unseen(&self, doc: &Document, nodes: Vec<Node>) -> Result<Vec<Node>> {
        let stored: HashSet<_> = self.results(doc).into_iter().map(|id| doc.node(id).to_xml()).collect();
        let (trial, _) = edited(doc, &self.replacing(doc, nodes))?;
        let placed = Self { id: trial.at_rank(doc.rank(self.id)), ..*self }.results(&trial);
        Ok(placed
            .into_iter()
            .map(|id| trial.node(id))
            .filter(|node| !stored.contains(&node.to_xml()))
            .collect())
    }

    /// Each result takes the place of the stored one with its key, or else comes last.
    fn by_key(&self, doc: &Document, nodes: Vec<Node>, key: &str) -> Result<Vec<Edit>> {
        let prefixes = doc.in_scope_namespaces(self.id).into_iter().filter(|(prefix, _)| !prefix.is_empty());
        let namespaces = prefixes.map(|(prefix, uri)| (prefix.into(), uri.into())).collect();
        let query = Query::compile(&check(key, &Options { namespaces, ..Options::default() })?)?;
        let key_of = |node: Node| -> Result<Vec<_>> {
            let parts = query.evaluate(Inputs { context: Some(node.into()), ..Inputs::default() })?;
            parts.iter().map(|part| part.to_str()).collect()
        };
        let mut places = HashMap::new();
        for id in self.results(doc).into_iter().filter(|&id| doc.kind(id) == Kind::Element) {
            places.insert(key_of(doc.node(id))?, id);
        }
        let (mut edits, mut added, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for node in nodes {
            let found =
                if node.doc.kind(node.id) == Kind::Element { key_of(node.clone())? } else { Vec::new() };
            if found.is_empty() || !seen.insert(found.clone()) {
                let fault = if found.is_empty() {
                    "a result has no key".into()
                } else {
                    format!("two results have the key {:?}", found.join(" "))
                };
                return Err(refused(format!("{fault}, under key={key:?}")));
            }
            match places.get(&found) {
                Some(&target) => edits.push(Edit::Replace { target, nodes: vec![node] }),
                None => added.push(node),
            }
        }
        edits.push(self.last(added));
        Ok(edits)
    }
}
