//! Views: a tree cut down to a demand, with its relevant calls replaced.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axml_tree::{Builder, NodeId};
use axml_xdm::{Result, Str};
use foldhash::HashSet;

use super::goal::within;
use super::graph::{Frame, Graph, Halt, Memo, Step};
use super::world::Fetched;
use crate::demand::Demand;
use crate::marks::{Marker, Marks, application};
use crate::matcher::{Pattern, Tree, has_calls};
use crate::origins::{Stored, Traced, Tracer};
use crate::project::{rebuild, write};
use crate::splice::{Splices, Yield};

/// The part of a view that never changes.
pub(super) struct Layout {
    pub raw: Traced,
    pub tree: Tree,
    pub author: Str,
    pattern: Pattern,
    /// As if every test that hangs on a call held.
    pub marks: Arc<Marks>,
}

pub(super) struct View {
    /// `None` for the result of a call.
    document: Option<Stored>,
    pub layout: Arc<Layout>,
    pub memo: Memo<Traced>,
    /// The marks once the tests that hang on calls have been decided.
    decided: Option<Arc<Marks>>,
    /// What an expression reaches, by its address and the nodes that it starts from.
    pub reached: HashMap<(usize, Vec<Option<NodeId>>), Arc<Marks>>,
}

pub(super) type Yields = BTreeMap<NodeId, Yield>;

impl View {
    pub fn name(&self) -> Option<String> {
        self.document.as_ref().map(|name| format!("document {name}"))
    }

    pub fn outermost(&self) -> Vec<NodeId> {
        self.layout.sites_below(self.layout.raw.doc.root(), &self.layout.marks)
    }
}

impl Layout {
    /// The marked calls below a node that are not inside another of them.
    pub fn sites_below(&self, top: NodeId, marks: &Marks) -> Vec<NodeId> {
        self.tree.calls_below(top).filter(|call| marks.sites.contains_key(call)).collect()
    }

    /// The marked part of the whole tree, and the new ids of some nodes.
    pub fn spliced(
        &self,
        marks: &Marks,
        yields: &Yields,
        wanted: &[NodeId],
    ) -> Result<(Traced, Vec<NodeId>)> {
        let splices = Splices::new(&self.raw, &self.tree, marks, yields)?;
        rebuild(&self.raw, marks, &splices, wanted)
    }

    /// The marked part of one element, as a tree of its own.
    pub fn spliced_element(&self, top: NodeId, yields: &Yields) -> Result<Traced> {
        let splices = Splices::new(&self.raw, &self.tree, &self.marks, yields)?;
        let mut tracer = Tracer::new(Builder::new());
        if !self.marks.kept.contains_key(&top) {
            // It lies in a subtree that is kept whole.
            tracer.copy(&self.raw, top);
            return tracer.finish();
        }
        write(&mut tracer, &self.raw, top, &self.marks, &splices, &[]);
        tracer.finish()
    }
}

impl Graph<'_> {
    /// A stored document as a query with this demand sees it.
    pub fn document(&mut self, name: &Stored, demand: &Demand) -> Step<Traced> {
        let key = (name.clone(), demand.clone());
        if let Some(&view) = self.view_numbers.get(&key) {
            return self.view(view);
        }
        let Some(fetched) = self.session.fetched(name, demand).transpose()? else {
            self.wanted.documents.entry(key.0).or_default().push(key.1);
            return self.wait();
        };
        if !has_calls(&fetched.tree.doc) {
            return Ok(fetched.tree);
        }
        let view = self.add_view(Some(name.clone()), fetched, demand, None);
        self.view_numbers.insert(key, view);
        self.view(view)
    }

    /// `also` is a call whose results are needed whatever the demand.
    pub fn add_view(
        &mut self,
        document: Option<Stored>,
        fetched: Fetched,
        demand: &Demand,
        also: Option<NodeId>,
    ) -> usize {
        let Fetched { tree: raw, author } = fetched;
        let (tree, pattern) = (Tree::new(&raw.doc), Pattern::new(demand));
        let mut marker = Marker::new(&tree).with_inputs(&self.session.memory.expressions);
        also.into_iter().for_each(|call| marker.call(call));
        let marks = Arc::new(marker.at(raw.doc.root(), &pattern));
        let layout = Arc::new(Layout { raw, tree, author, pattern, marks });
        self.views.push(View {
            document,
            layout,
            memo: Memo::default(),
            decided: None,
            reached: HashMap::new(),
        });
        self.views.len() - 1
    }

    pub fn view(&mut self, view: usize) -> Step<Traced> {
        let value = self.visit(
            Some(Frame::View(view)),
            |graph| &mut graph.views[view].memo,
            |graph| match (graph.splice(view), &graph.views[view].document) {
                (Err(Halt::Failed(error)), Some(name)) => {
                    Err(within(error, format_args!("a call in {name}")).into())
                }
                (value, _) => value,
            },
        );
        value.unwrap_or_else(|| {
            if let Some(last) = &self.views[view].memo.last {
                return Ok(last.clone());
            }
            // The iteration starts with every call empty.
            let (layout, empty) = (
                &self.views[view].layout,
                self.views[view].outermost().into_iter().map(|id| (id, Yield::default())),
            );
            let (first, _) = layout.spliced(&layout.marks, &empty.collect(), &[])?;
            self.changed = true;
            Ok(self.views[view].memo.last.insert(first).clone())
        })
    }

    /// What each of some calls yields.
    pub fn yields(&mut self, view: usize, calls: &[NodeId]) -> Step<Yields> {
        let yields = Halt::all(calls.iter().map(|&id| self.site(view, id)))?;
        Ok(calls.iter().copied().zip(yields).collect())
    }

    fn splice(&mut self, view: usize) -> Step<Traced> {
        let layout = self.views[view].layout.clone();
        let marks = self.decide(view, &layout)?;
        let yields = self.yields(view, &layout.sites_below(layout.raw.doc.root(), &marks))?;
        Ok(layout.spliced(&marks, &yields, &[])?.0)
    }

    /// Makes the calls that tests hang on first, so that those behind a failed test are not made.
    fn decide(&mut self, view: usize, layout: &Layout) -> Step<Arc<Marks>> {
        if let Some(decided) = &self.views[view].decided {
            return Ok(decided.clone());
        }
        let marks = &layout.marks;
        let doubts = || {
            marks.doubts.iter().filter(|doubt| doubt.calls.iter().all(|call| marks.sites.contains_key(call)))
        };
        let tested: HashSet<_> = doubts().flat_map(|doubt| &doubt.calls).collect();
        if tested.is_empty() || tested.len() == marks.sites.len() {
            return Ok(self.views[view].decided.insert(marks.clone()).clone());
        }
        let start = self.unsure;
        let refuted = Halt::all(doubts().map(|doubt| {
            let before = self.unsure;
            let Ok(yields) = Halt::defer(self.yields(view, &doubt.calls))? else { return Ok(None) };
            if self.unsure != before {
                return Ok(None);
            }
            let tree = Tree::new(&layout.spliced_element(doubt.node, &yields)?.doc);
            let fails = tree.passes(tree.doc.root(), &doubt.step.finder).is_none();
            Ok(fails.then(|| application(doubt.node, &doubt.step)))
        }))?;
        let refuted: HashSet<_> = refuted.into_iter().flatten().collect();
        let marker =
            Marker::new(&layout.tree).with_inputs(&self.session.memory.expressions).without(&refuted);
        let decided = if refuted.is_empty() {
            marks.clone()
        } else {
            Arc::new(marker.at(layout.raw.doc.root(), &layout.pattern))
        };
        self.views[view].decided = (self.unsure == start).then(|| decided.clone());
        Ok(decided)
    }
}
