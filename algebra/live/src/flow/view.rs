//! A feed over a document with calls, from the maintained results of those calls.
//!
//! If no record lies around a call, each record is either stored or inside one result. So the feed's
//! rows are those of the stored part, and those of each result set under its call's ancestors.

use std::ops::Range;

use axml_formats::{Options, parse_xml};
use axml_tree::{ANY, Builder, Document, Edit, Fixup, Kind, Node, NodeId, Sink, Test};
use axml_xdm::{Item, Result, ns};
use axml_xquery::Inputs;

use super::Operator;
use crate::program::Program;
use crate::{Bag, Cell, Index, Maintained, Records, refusal};

struct Call {
    site: Node,
    results: Operator,
    feeds: Range<usize>,
}

pub(crate) struct View {
    /// The feed that it stands in for.
    pub feed: usize,
    query: Program,
    /// The document without its calls, until its rows have been given.
    stored: Option<Document>,
    calls: Vec<Call>,
}

impl Maintained {
    /// Has a feed's rows worked out from `doc`, in which each of `calls` is the query beside it. Their
    /// feeds are added, and this one is no longer to be run.
    pub fn unfold(&mut self, feed: usize, doc: &Document, calls: Vec<(NodeId, Self)>) -> Result<()> {
        let mut index = Index::default();
        index.insert((), Records { test: None, ..self.feeds[feed].records.clone() });
        let removals: Vec<_> = calls.iter().map(|(id, _)| Edit::Delete(*id)).collect();
        let stored = Some(doc.edit(&removals).map_err(|error| refusal(&error.to_string()))?);
        let mut view =
            View { feed, query: self.feeds[feed].from_documents.compile()?, stored, calls: Vec::new() };
        for (id, callee) in calls {
            let inside = doc.next(id)..doc.next(id);
            if index
                .changed(doc, std::slice::from_ref(&inside))
                .values()
                .flatten()
                .any(|record| *record != id)
            {
                return Err(refusal("a call is inside a record"));
            }
            let first = self.feeds.len();
            self.feeds.extend(callee.feeds);
            view.calls.push(Call {
                site: doc.node(id),
                results: callee.flow.root,
                feeds: first..self.feeds.len(),
            });
        }
        self.flow.views.push(view);
        Ok(())
    }
}

impl Call {
    /// A document of some results under the call's ancestors. Text among them is in no record.
    fn placed<'a>(&self, results: impl Iterator<Item = &'a Cell>) -> Result<Document> {
        let mut xml = String::new();
        for cell in results {
            match cell {
                Cell::Atom(..) => {}
                Cell::Other(kind, text) if *kind == "element()" => xml.push_str(text),
                Cell::Other(..) => return Err(refusal("a call returns more than elements and values")),
            }
        }
        let results =
            parse_xml(&xml, true, &Options::default()).map_err(|error| refusal(&error.to_string()))?;
        if results.count_descendants(results.root(), &Test::element(ns::AXML, "call")) > 0 {
            return Err(refusal("a call returns calls"));
        }
        let (doc, mut sink) = (&self.site.doc, Fixup::new(Builder::document()));
        let above: Vec<_> =
            doc.ancestors(self.site.id, &ANY).filter(|&id| doc.kind(id) == Kind::Element).collect();
        for &id in above.iter().rev() {
            sink.start_element(&doc.name_ref(id).to_name());
            doc.declared_namespaces(id).for_each(|(prefix, uri)| sink.namespace(prefix, uri));
        }
        results.children(results.root(), &ANY).for_each(|id| sink.copy(&results, id));
        above.iter().for_each(|_| sink.end_element());
        sink.into_inner().finish().map_err(|error| refusal(&error.to_string()))
    }
}

impl View {
    pub(super) fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        let mut rows = Bag::default();
        let mut add = |doc: Document, count| {
            self.query.run(inputs, vec![Item::from(doc.into_root()).into()], count, &mut rows)
        };
        self.stored.take().map_or(Ok(()), |stored| add(stored, 1))?;
        for call in &mut self.calls {
            let change = call.results.apply(inputs, feeds.get_mut(call.feeds.clone()).unwrap_or_default())?;
            for sign in [-1, 1].into_iter().filter(|sign| change.cells(*sign).next().is_some()) {
                add(call.placed(change.cells(sign))?, sign)?;
            }
        }
        Ok(rows)
    }
}
