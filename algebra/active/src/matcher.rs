//! Patterns compiled against trees that may hold calls.

use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use axml_tree::{ANY, Document, Kind, NodeId, Test};
use axml_xdm::ns;
use foldhash::HashMap;

use crate::content_model::ContentModel;
use crate::demand::{Branch, Condition, Constant, Demand, Edge, Relation, Selector};
use crate::label::Label;
use crate::lock;

pub(crate) static CALL: LazyLock<Test> = LazyLock::new(|| Test::element(ns::AXML, "call"));

/// A value test uses an index once it would otherwise be tried on a range of this many nodes.
const INDEXED_FROM: u64 = 20_000;

/// Whether a tree holds an `axml:call` element. It reads one count a page.
pub fn has_calls(doc: &Document) -> bool {
    doc.has_namespaces() && (doc.count_descendants(doc.root(), &CALL) > 0 || doc.matches(doc.root(), &CALL))
}

/// A compiled [`Demand`].
#[derive(Clone, Default)]
pub(crate) struct Pattern {
    pub whole: bool,
    pub steps: Vec<Arc<Step>>,
}

/// A compiled [`Branch`].
pub(crate) struct Step {
    pub branch: Branch,
    pub live: bool,
    pub finder: Finder,
    pub below: Pattern,
}

/// A compiled [`Selector`].
pub(crate) struct Finder {
    pub edge: Edge,
    pub label: Label,
    pub test: Test,
    checks: Vec<Check>,
    /// Some check, however far down, has a descendant edge.
    searches: bool,
}

enum Check {
    Value(Relation, Constant),
    /// So many nodes are found.
    Has(Finder, usize),
    Either(Vec<Vec<Check>>),
}

impl Pattern {
    pub fn new(demand: &Demand) -> Self {
        let step = |branch: &Branch| {
            let (finder, below) = (Finder::new(&branch.selector), Self::new(&branch.below));
            Arc::new(Step { branch: branch.clone(), live: branch.is_live(), finder, below })
        };
        Self { whole: demand.whole, steps: demand.branches.iter().map(step).collect() }
    }

    pub fn demand(&self) -> Demand {
        Demand { whole: self.whole, branches: self.steps.iter().map(|step| step.branch.clone()).collect() }
            .normal()
    }
}

impl Finder {
    fn new(selector: &Selector) -> Self {
        let Selector { edge, label, conditions } = selector;
        let checks: Vec<_> = conditions.iter().map(Check::new).collect();
        let searches = checks.iter().any(Check::searches);
        Self { edge: *edge, label: label.clone(), test: label.test(), checks, searches }
    }

    pub fn is_conditional(&self) -> bool {
        !self.checks.is_empty()
    }

    /// A test and a text such that each node found has, so many levels down, a node with that value.
    fn key(&self) -> Option<(&Test, &str, usize)> {
        self.checks.iter().find_map(|check| match check {
            Check::Value(Relation::Equal, Constant::Text(text)) if self.label.is_exact() => {
                Some((&self.test, &**text, 0))
            }
            Check::Has(child, _) if child.edge == Edge::Child => {
                child.key().map(|(test, text, down)| (test, text, down + 1))
            }
            _ => None,
        })
    }
}

impl Check {
    fn searches(&self) -> bool {
        match self {
            Self::Value(..) => false,
            Self::Has(finder, _) => finder.edge == Edge::Descendant || finder.searches,
            Self::Either(lists) => lists.iter().flatten().any(Self::searches),
        }
    }

    fn new(condition: &Condition) -> Self {
        match condition {
            Condition::Never => Self::Either(Vec::new()),
            Condition::Value(relation, constant) => Self::Value(*relation, constant.clone()),
            Condition::Has(selector) => Self::Has(Finder::new(selector), 1),
            Condition::Several(selector) => Self::Has(Finder::new(selector), 2),
            Condition::Either(lists) => {
                Self::Either(lists.iter().map(|list| list.iter().map(Self::new).collect()).collect())
            }
        }
    }
}

/// A tree, and where its calls are.
pub(crate) struct Tree {
    pub doc: Document,
    /// In document order, with those inside parameters.
    calls: Vec<NodeId>,
    /// For each call, its end and the index of the call around it.
    extents: Vec<(NodeId, Option<usize>)>,
    /// The first child that is no call, by parent.
    first_content: Mutex<HashMap<NodeId, Option<NodeId>>>,
}

impl Tree {
    pub fn new(doc: &Document) -> Self {
        let calls: Vec<_> =
            if has_calls(doc) { doc.descendants(doc.root(), &CALL).collect() } else { Vec::new() };
        let (mut extents, mut open) = (Vec::<(NodeId, _)>::with_capacity(calls.len()), Vec::<usize>::new());
        for (index, &call) in calls.iter().enumerate() {
            while open.pop_if(|outer| extents[*outer].0 <= call).is_some() {}
            extents.push((doc.end(call), open.last().copied()));
            open.push(index);
        }
        Self { calls, extents, ..Self::raw(doc) }
    }

    /// The tree as stored, in which a call is an element like any other.
    pub fn raw(doc: &Document) -> Self {
        Self { doc: doc.clone(), calls: Vec::new(), extents: Vec::new(), first_content: Mutex::default() }
    }

    pub fn is_call(&self, id: NodeId) -> bool {
        self.calls.binary_search(&id).is_ok()
    }

    fn inside(&self, id: NodeId) -> Range<NodeId> {
        self.doc.next(id)..self.doc.end(id)
    }

    /// The calls below a node that are not inside another of them.
    pub fn calls_below(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let mut rest = &self.calls[self.calls.partition_point(|&call| call <= id)..];
        let end = if rest.is_empty() { id } else { self.doc.end(id) };
        std::iter::from_fn(move || {
            let call = *rest.first().filter(|&&call| call < end)?;
            let after = self.doc.end(call);
            rest = &rest[rest.partition_point(|&inner| inner < after)..];
            Some(call)
        })
    }

    pub fn holds_calls(&self, id: NodeId) -> bool {
        self.calls_below(id).next().is_some()
    }

    /// Whether a node below `top` is, or is inside, a call below `top`.
    pub fn hides(&self, top: NodeId, id: NodeId) -> bool {
        let last = self.calls.partition_point(|&call| call <= id).checked_sub(1);
        let around = std::iter::successors(last, |&index| self.extents[index].1);
        around.take_while(|&index| self.calls[index] > top).any(|index| id < self.extents[index].0)
    }

    /// The stored nodes with a finder's label along its edge from `top`.
    fn labelled<'a>(&'a self, top: NodeId, finder: &'a Finder) -> impl Iterator<Item = NodeId> {
        let near = (finder.edge == Edge::Child).then(|| {
            let attributes =
                finder.label.allows(Kind::Attribute).then(|| self.doc.attributes(top, &finder.test));
            attributes.into_iter().flatten().chain(self.doc.children(top, &finder.test))
        });
        let far = (finder.edge == Edge::Descendant).then(|| self.doc.scan(self.inside(top), &finder.test));
        let mut calls = self.calls_below(top).map(|call| call..self.doc.end(call)).peekable();
        near.into_iter().flatten().chain(far.into_iter().flatten()).filter(move |id| {
            while calls.next_if(|call| call.end <= *id).is_some() {}
            calls.peek().is_none_or(|call| !call.contains(id))
        })
    }

    /// Stored nodes with a finder's label, among which are all that may pass its conditions.
    pub fn candidates(&self, top: NodeId, finder: &Finder) -> Vec<NodeId> {
        let inside = self.inside(top);
        let large = || {
            self.doc.rank(inside.end) - self.doc.rank(top)
                >= INDEXED_FROM.max(self.doc.node_count() as u64 / 4)
        };
        let Some((test, text, down)) = finder.key().filter(|_| large()) else {
            return self.labelled(top, finder).collect();
        };
        let hits = self.doc.lookup(test, text).filter(|hit| inside.contains(hit));
        let hits = hits.filter_map(|hit| (0..down).try_fold(hit, |id, _| self.doc.parent(id)));
        // Calls can give a node the value that it lacks as stored.
        let unsure = self.calls_below(top).flat_map(|call| self.doc.ancestors(call, &finder.test));
        let mut found: Vec<_> = hits.chain(unsure).filter(|&id| self.is_labelled(top, finder, id)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Whether a node in the subtree of `top` is one of [`Self::labelled`].
    pub fn is_labelled(&self, top: NodeId, finder: &Finder, id: NodeId) -> bool {
        id > top
            && self.doc.matches(id, &finder.test)
            && (finder.edge == Edge::Descendant || self.doc.depth(id) == self.doc.depth(top) + 1)
            && !self.hides(top, id)
    }

    /// The calls whose results a finder could meet along its edge from `top`.
    pub fn calls_along<'a>(&'a self, top: NodeId, finder: &'a Finder) -> impl Iterator<Item = NodeId> {
        let near =
            (finder.edge == Edge::Child && self.holds_calls(top)).then(|| self.doc.children(top, &CALL));
        let far = (finder.edge == Edge::Descendant).then(|| self.calls_below(top));
        near.into_iter().flatten().chain(far.into_iter().flatten())
    }

    /// Whether a call could supply a node that a finder selects.
    pub fn may_supply(&self, call: NodeId, finder: &Finder) -> bool {
        match self.doc.attribute(call, "", "returns").map(ContentModel::parse) {
            Some(Ok(model)) => model.admits(finder.edge, &finder.label),
            _ if finder.edge == Edge::Child && finder.label.intersect(&Label::content()).is_empty() => {
                // An attribute can only come first, and only once.
                let stored = |parent| {
                    finder.label.is_exact() && self.doc.attributes(parent, &finder.test).next().is_some()
                };
                self.content_before(call).is_none() && !self.doc.parent(call).is_some_and(stored)
            }
            _ => true,
        }
    }

    /// The first sibling before a call that is not a call.
    pub fn content_before(&self, call: NodeId) -> Option<NodeId> {
        let first = |&parent: &NodeId| self.doc.children(parent, &ANY).find(|&child| !self.is_call(child));
        let mut known = lock(&self.first_content);
        known.entry(self.doc.parent(call)?).or_insert_with_key(first).filter(|&content| content < call)
    }

    /// `None` if a node fails a finder's conditions, and else the calls on whose results its passing hangs.
    pub fn passes(&self, id: NodeId, finder: &Finder) -> Option<Vec<NodeId>> {
        let mut trial = Trial { tree: self, doubts: Vec::new(), known: None };
        trial.all_hold(id, &finder.checks).then_some(trial.doubts)
    }
}

/// What [`Tree::passes`] gives, by the node and the address of the finder.
type Outcomes = HashMap<(NodeId, *const Finder), Option<Vec<NodeId>>>;

/// The test of one node.
struct Trial<'a> {
    tree: &'a Tree,
    /// The calls on whose results the checks that have held so far hang.
    doubts: Vec<NodeId>,
    /// A run of descendant edges reaches one node by exponentially many ways. Most tests have none.
    known: Option<Outcomes>,
}

impl Trial<'_> {
    fn passes(&mut self, id: NodeId, finder: &Finder) -> bool {
        if finder.edge == Edge::Child || !finder.searches {
            return self.all_hold(id, &finder.checks);
        }
        let key = (id, std::ptr::from_ref(finder));
        if !self.known.get_or_insert_default().contains_key(&key) {
            let before = self.doubts.len();
            let outcome = self.all_hold(id, &finder.checks).then(|| {
                let mut calls = self.doubts.split_off(before);
                calls.sort_unstable();
                calls.dedup();
                calls
            });
            self.known.get_or_insert_default().insert(key, outcome);
        }
        let outcome = &self.known.get_or_insert_default()[&key];
        self.doubts.extend(outcome.iter().flatten());
        outcome.is_some()
    }

    fn all_hold(&mut self, id: NodeId, checks: &[Check]) -> bool {
        let before = self.doubts.len();
        let holds = checks.iter().all(|check| self.holds(id, check));
        if !holds {
            self.doubts.truncate(before);
        }
        holds
    }

    /// Adds some calls to the doubts, and tells whether there were any.
    fn hangs_on(&mut self, calls: impl Iterator<Item = NodeId>) -> bool {
        let before = self.doubts.len();
        self.doubts.extend(calls);
        self.doubts.len() > before
    }

    fn holds(&mut self, id: NodeId, check: &Check) -> bool {
        let tree = self.tree;
        match check {
            Check::Either(lists) => lists.iter().filter(|list| self.all_hold(id, list)).count() > 0,
            // A comparison that fails is left for the query to raise.
            Check::Value(relation, constant) => {
                self.hangs_on(tree.calls_below(id))
                    || relation.holds(&tree.doc.string_value(id), constant) != Some(false)
            }
            Check::Has(finder, wanted) => {
                let start = self.doubts.len();
                let (mut sure, mut possible) = (0, 0);
                for node in tree.labelled(id, finder) {
                    let before = self.doubts.len();
                    if self.passes(node, finder) {
                        possible += 1;
                        sure += usize::from(self.doubts.len() == before);
                    }
                    if sure == *wanted {
                        self.doubts.truncate(start);
                        return true;
                    }
                }
                self.hangs_on(tree.calls_along(id, finder).filter(|&call| tree.may_supply(call, finder)))
                    || possible >= *wanted
            }
        }
    }
}
