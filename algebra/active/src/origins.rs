//! Where the nodes of a derived tree are stored.

use std::ops::Range;

use axml_tree::{Builder, Document, Edit, Fixup, Kind, Meta, Name, NodeId, Sink, TreeError};
use axml_xdm::{Error, Result, Str};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::call::AUTHOR;

/// A stored document. The order is that of results on a cycle.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stored {
    /// The peer that owns it.
    pub owner: Str,
    /// Its name there.
    pub name: Str,
}

/// A node of a stored document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin<'a> {
    /// The document.
    pub document: &'a Stored,
    /// The [rank](Document::rank) of the node there.
    pub rank: u64,
}

/// Nodes from rank `start` up to the next run come from consecutive stored nodes, or are built.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Run {
    start: u64,
    from: Option<(usize, u64)>,
}

/// A tree, and which stored node each of its nodes is a copy of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Traced {
    /// The tree.
    pub doc: Document,
    documents: Vec<Stored>,
    runs: Vec<Run>,
}

impl Traced {
    /// A tree as it is: stored if it has an identity, and else built.
    pub fn new(doc: Document) -> Self {
        let stored = doc
            .identity()
            .map(|id| Stored { owner: id.owner.as_str().into(), name: id.name.as_str().into() });
        let runs = stored.iter().map(|_| Run { start: 0, from: Some((0, 0)) }).collect();
        Self { doc, documents: Vec::from_iter(stored), runs }
    }

    /// The stored node that a node is a copy of, unless it was built.
    pub fn origin(&self, id: NodeId) -> Option<Origin<'_>> {
        self.origin_at(self.doc.rank(id))
    }

    fn origin_at(&self, rank: u64) -> Option<Origin<'_>> {
        let run = self.runs.get(self.runs.partition_point(|run| run.start <= rank).checked_sub(1)?)?;
        let (document, first) = run.from?;
        Some(Origin {
            document: self.documents.get(document)?,
            rank: first.wrapping_add(rank.wrapping_sub(run.start)),
        })
    }

    /// The same tree, in which each of these calls names its author, so that a copy of it keeps its
    /// meaning anywhere. They are in document order, and name none yet.
    pub fn with_authors(&self, calls: &[(NodeId, Str)]) -> Result<Self> {
        let insertion = |(call, author): &(NodeId, Str)| {
            let mut builder = Builder::new();
            builder.attribute(&Name::local_only(AUTHOR), author);
            Ok(Edit::InsertAttributes { target: *call, nodes: vec![builder.finish()?.into_root()] })
        };
        let edits = calls.iter().map(insertion).collect::<std::result::Result<Vec<_>, _>>();
        let doc = edits.and_then(|edits| self.doc.edit(&edits)).map_err(tree_error)?;
        let (mut runs, mut old, test) =
            (Vec::new(), self.runs.iter().peekable(), axml_tree::Test::attribute("", AUTHOR));
        for (shift, (call, _)) in (0..).zip(calls) {
            let call = doc.at_rank(self.doc.rank(*call) + shift);
            let added = doc.rank(doc.attributes(call, &test).next().unwrap_or(call));
            while let Some(run) = old.next_if(|run| run.start + shift < added) {
                runs.push(Run { start: run.start + shift, ..*run });
            }
            let resumed = |last: &Run| {
                last.from.map(|(document, first)| (document, first.wrapping_add(added - last.start)))
            };
            let from = runs.last().and_then(resumed);
            runs.extend([Run { start: added, from: None }, Run { start: added + 1, from }]);
        }
        runs.extend(old.map(|run| Run { start: run.start + calls.len() as u64, ..*run }));
        Ok(Self { doc, documents: self.documents.clone(), runs })
    }

    /// The same tree, as if it were all built.
    pub(crate) fn forget(self) -> Self {
        Self { doc: self.doc, documents: Vec::new(), runs: Vec::new() }
    }
}

/// The namespaces that some children inherit. Finding the parent of each would take a long scan.
#[derive(Default)]
struct Siblings {
    stamp: u64,
    depth: u32,
    range: Range<NodeId>,
    namespaces: Vec<(Str, Str)>,
}

/// Builds a [`Traced`] out of copies.
pub(crate) struct Tracer {
    siblings: Siblings,
    pub sink: Fixup<Builder>,
    documents: Vec<Stored>,
    /// The places in `documents`. It stays empty while there is only one.
    numbers: HashMap<Stored, usize>,
    runs: Vec<Run>,
}

impl Tracer {
    pub fn new(builder: Builder) -> Self {
        Self {
            siblings: Siblings::default(),
            sink: Fixup::new(builder),
            numbers: HashMap::default(),
            documents: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// For a tree with the same kind of root as `model`, and its metadata.
    pub fn like(model: &Traced) -> Self {
        let is_document = model.doc.kind(model.doc.root()) == Kind::Document;
        let mut builder = if is_document { Builder::document() } else { Builder::new() };
        *builder.meta() = Meta::clone(model.doc.meta());
        let mut tracer = Self::new(builder);
        tracer.note(0, model.origin_at(0));
        tracer
    }

    pub fn rows(&mut self) -> u64 {
        self.sink.get_mut().rows()
    }

    fn number(&mut self, document: &Stored) -> usize {
        if self.documents.last() != Some(document) {
            let indexed = self.numbers.len();
            self.numbers.extend(self.documents[indexed..].iter().cloned().zip(indexed..));
            match self.numbers.get(document) {
                Some(&known) => return known,
                None => self.documents.push(document.clone()),
            }
        }
        self.documents.len() - 1
    }

    fn note(&mut self, start: u64, origin: Option<Origin>) {
        let from = origin.map(|origin| (self.number(origin.document), origin.rank));
        // Text that merged with the text before it added no node.
        self.runs.pop_if(|last| last.start == start);
        let expected = self
            .runs
            .last()
            .and_then(|last| last.from.map(|(doc, first)| (doc, first.wrapping_add(start - last.start))));
        if from != expected {
            self.runs.push(Run { start, from });
        }
    }

    /// Whatever is sent to the sink next is built.
    pub fn built(&mut self) -> &mut Fixup<Builder> {
        let start = self.rows();
        self.note(start, None);
        &mut self.sink
    }

    /// The namespaces that a copy of an element declares. `placed`: it is under a copy of its parent.
    fn declare(
        &mut self,
        doc: &Document,
        id: NodeId,
        placed: bool,
        write: impl FnOnce(&mut Fixup<Builder>, &[(&str, &str)]),
    ) {
        let own: Vec<_> = doc.declared_namespaces(id).collect();
        if placed || !doc.has_namespaces() {
            return write(&mut self.sink, &own);
        }
        let (stamp, depth) = (doc.stamp(), doc.depth(id));
        if self.siblings.stamp != stamp || self.siblings.depth != depth || !self.siblings.range.contains(&id)
        {
            let parent = doc.parent(id);
            let inherited = parent.into_iter().flat_map(|parent| doc.in_scope_namespaces(parent));
            let namespaces = inherited.map(|(prefix, uri)| (prefix.into(), uri.into())).collect();
            self.siblings = Siblings {
                stamp,
                depth,
                range: parent.map_or(id..id, |parent| parent..doc.end(parent)),
                namespaces,
            };
        }
        let inherited = self.siblings.namespaces.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str()));
        let inherited = inherited.filter(|(prefix, _)| own.iter().all(|(hiding, _)| hiding != prefix));
        let all: Vec<_> = own.iter().copied().chain(inherited).filter(|(_, uri)| !uri.is_empty()).collect();
        write(&mut self.sink, &all);
    }

    /// Opens a copy of an element, with its namespaces and nothing else.
    pub fn open(&mut self, from: &Traced, id: NodeId, placed: bool) {
        let start = self.rows();
        self.note(start, from.origin(id));
        self.declare(&from.doc, id, placed, |sink, namespaces| {
            sink.start_element(&from.doc.name_ref(id).to_name());
            namespaces.iter().for_each(|(prefix, uri)| sink.namespace(prefix, uri));
        });
    }

    /// Copies a subtree, whose root is no document node.
    pub fn copy(&mut self, from: &Traced, id: NodeId) {
        self.copy_in(from, id, false);
    }

    /// `placed`: it goes under a copy of its parent.
    pub fn copy_in(&mut self, from: &Traced, id: NodeId, placed: bool) {
        let start = self.rows();
        self.note(start, from.origin(id));
        match from.doc.kind(id) {
            Kind::Element if placed => {
                self.declare(&from.doc, id, true, |sink, own| sink.get_mut().copy_element(&from.doc, id, own))
            }
            Kind::Element => {
                self.declare(&from.doc, id, false, |sink, all| sink.copy_element(&from.doc, id, all))
            }
            _ => self.sink.copy(&from.doc, id),
        }
        // The copy may declare other namespaces on its root, so the rest is counted from the end.
        let declared = from.doc.namespace_nodes(id).count() as u64;
        let (first, end) = (from.doc.rank(id) + 1 + declared, from.doc.rank(from.doc.end(id)));
        if first < end {
            let shift = self.rows().wrapping_sub(end);
            let later =
                from.runs[from.runs.partition_point(|run| run.start <= first)..].iter().map(|run| run.start);
            for rank in [first].into_iter().chain(later.take_while(|&rank| rank < end)) {
                self.note(rank.wrapping_add(shift), from.origin_at(rank));
            }
        }
    }

    pub fn finish(self) -> Result<Traced> {
        let doc = self.sink.into_inner().finish().map_err(tree_error)?;
        Ok(Traced { doc, documents: self.documents, runs: self.runs })
    }
}

fn tree_error(error: TreeError) -> Error {
    Error::axml("limit", error.to_string()).fatal()
}
