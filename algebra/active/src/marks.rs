//! Which nodes of a tree a demand keeps, and which calls can affect it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use axml_tree::{ANY, Kind, NodeId};
use foldhash::{HashMap, HashSet};

use crate::analysis::Reach;
use crate::call::{self, Programs};
use crate::demand::{Branch, Demand, Edge, Selector};
use crate::label::Label;
use crate::matcher::{Pattern, Step, Tree};

/// The nodes to keep, with all their ancestors.
#[derive(Default)]
pub(crate) struct Marks {
    /// Whether the node's whole subtree is kept.
    pub kept: BTreeMap<NodeId, bool>,
    /// The relevant calls, each with its residual pattern: what is needed of its results.
    pub sites: BTreeMap<NodeId, Pattern>,
    /// Nodes that pass a step's conditions only if some calls give the right results.
    pub doubts: Vec<Doubt>,
}

pub(crate) struct Doubt {
    pub node: NodeId,
    pub step: Arc<Step>,
    pub calls: Vec<NodeId>,
}

/// A step at a node.
pub(crate) type Application = (NodeId, usize);

pub(crate) fn application(node: NodeId, step: &Arc<Step>) -> Application {
    (node, Arc::as_ptr(step) as usize)
}

/// Works out [`Marks`].
pub(crate) struct Marker<'a> {
    tree: &'a Tree,
    /// With these, a relevant call is kept with all that it needs in order to be made.
    programs: Option<&'a Programs>,
    /// Applications whose conditions are known to fail.
    refuted: Option<&'a HashSet<Application>>,
    marks: Marks,
    /// Nothing above this node is kept.
    floor: NodeId,
    /// By depth, the subtree of a kept node that has lately been a parent.
    parents: HashMap<u32, Range<NodeId>>,
    /// Steps with conditions, and the node that each started from.
    conditional: Vec<(NodeId, Arc<Step>)>,
    started: HashSet<Application>,
    entered: HashSet<Application>,
    /// For each descendant step, the last subtree that it has searched.
    searched: HashMap<usize, (NodeId, NodeId)>,
    /// The steps that have met a call, relevant or not.
    met: BTreeMap<NodeId, Pattern>,
    relevant: HashSet<NodeId>,
    unprepared: Vec<NodeId>,
    /// Keeps the addresses of steps unique while the marker lives.
    widened: HashMap<Demand, Pattern>,
}

impl<'a> Marker<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self {
            tree,
            programs: None,
            refuted: None,
            marks: Marks::default(),
            floor: tree.doc.root(),
            parents: HashMap::default(),
            conditional: Vec::new(),
            started: HashSet::default(),
            entered: HashSet::default(),
            searched: HashMap::default(),
            met: BTreeMap::new(),
            relevant: HashSet::default(),
            unprepared: Vec::new(),
            widened: HashMap::default(),
        }
    }

    pub fn with_inputs(self, programs: &'a Programs) -> Self {
        Self { programs: Some(programs), ..self }
    }

    pub fn without(self, refuted: &'a HashSet<Application>) -> Self {
        Self { refuted: Some(refuted), ..self }
    }

    /// The marks of one pattern at one node.
    pub fn at(mut self, id: NodeId, pattern: &Pattern) -> Marks {
        self.apply(id, pattern);
        self.finish()
    }

    pub fn keep(&mut self, id: NodeId) {
        let mut next = Some(id);
        while let Some(id) = next.filter(|id| !self.marks.kept.contains_key(id)) {
            self.marks.kept.insert(id, false);
            let (doc, depth) = (&self.tree.doc, self.tree.doc.depth(id));
            // Finding the parent of one of many children takes a long scan.
            if id == self.floor || self.parents.get(&depth).is_some_and(|siblings| siblings.contains(&id)) {
                return;
            }
            next = if depth == doc.depth(self.floor) + 1 { Some(self.floor) } else { doc.parent(id) };
            self.parents.extend(
                next.filter(|&parent| parent != self.floor).map(|parent| (depth, parent..doc.end(parent))),
            );
        }
    }

    fn keep_whole(&mut self, id: NodeId) {
        let (tree, mut pending) = (self.tree, vec![id]);
        while let Some(id) = pending.pop() {
            self.keep(id);
            if !tree.holds_calls(id) {
                self.marks.kept.insert(id, true);
                continue;
            }
            for inner in tree.doc.attributes(id, &ANY).chain(tree.doc.children(id, &ANY)) {
                if tree.is_call(inner) {
                    self.call(inner);
                } else {
                    pending.push(inner);
                }
            }
        }
    }

    pub fn apply(&mut self, id: NodeId, pattern: &Pattern) {
        if pattern.whole {
            self.keep_whole(id);
        }
        if self.tree.doc.kind(id).is_container() {
            pattern.steps.iter().for_each(|step| self.start(id, step));
        }
    }

    /// Applies what is reached from a node, and keeps the node.
    pub fn reach(&mut self, id: NodeId, reach: &Reached) {
        self.keep(id);
        let doc = &self.tree.doc;
        for (up, pattern) in &reach.0 {
            let above =
                up.map_or(Some(doc.root()), |levels| (0..levels).try_fold(id, |id, _| doc.parent(id)));
            if let Some(above) =
                above.filter(|&above| self.started.insert((above, std::ptr::from_ref(pattern) as usize)))
            {
                self.apply(above, pattern);
            }
        }
    }

    /// Applies a pattern whose first edges lead to the node itself.
    pub fn item(&mut self, id: NodeId, pattern: &Pattern) {
        self.floor = id;
        if pattern.whole {
            self.keep_whole(id);
        }
        for step in &pattern.steps {
            if step.live && self.tree.doc.matches(id, &step.finder.test) {
                self.consider(id, step);
            }
            if step.finder.edge == Edge::Descendant && self.tree.doc.kind(id).is_container() {
                self.start(id, step);
            }
        }
        self.close();
        if self.marks.kept.contains_key(&id) {
            let matching = pattern.steps.iter().filter(|step| self.tree.doc.matches(id, &step.finder.test));
            matching.collect::<Vec<_>>().into_iter().for_each(|step| self.enter(id, step));
        }
    }

    fn start(&mut self, top: NodeId, step: &Arc<Step>) {
        let (tree, finder) = (self.tree, &step.finder);
        if finder.edge == Edge::Descendant {
            let subtree = (top, tree.doc.end(top));
            let (_, key) = application(top, step);
            if self
                .searched
                .get(&key)
                .is_some_and(|&(start, end)| start <= top && top < end && !tree.hides(start, top))
            {
                return;
            }
            self.searched.insert(key, subtree);
        }
        if finder.is_conditional() {
            self.conditional.push((top, step.clone()));
        }
        if !step.branch.selector.is_never() {
            tree.candidates(top, finder).into_iter().for_each(|id| self.consider(id, step));
        }
        for call in tree.calls_along(top, finder) {
            let steps = &mut self.met.entry(call).or_default().steps;
            if !steps.iter().any(|known| Arc::ptr_eq(known, step)) {
                steps.push(step.clone());
                if step.live && tree.may_supply(call, finder) {
                    self.activate(call);
                }
            }
        }
    }

    fn consider(&mut self, id: NodeId, step: &Arc<Step>) {
        if self.refuted.is_some_and(|refuted| refuted.contains(&application(id, step))) {
            return;
        }
        let Some(calls) = self.tree.passes(id, &step.finder) else { return };
        if !calls.is_empty() {
            self.marks.doubts.push(Doubt { node: id, step: step.clone(), calls });
        }
        self.enter(id, step);
    }

    fn enter(&mut self, id: NodeId, step: &Arc<Step>) {
        if !step.finder.is_conditional() || self.entered.insert(application(id, step)) {
            if step.branch.output {
                self.keep(id);
            }
            self.apply(id, &step.below);
        }
    }

    /// Needs all the results of a call.
    pub fn call(&mut self, call: NodeId) {
        self.met.entry(call).or_default().whole = true;
        self.activate(call);
    }

    fn activate(&mut self, call: NodeId) {
        if self.relevant.insert(call) {
            self.keep(call);
            self.unprepared.push(call);
        }
    }

    /// Keeps a call as it is written, and what its parameters and guard read.
    fn prepare(&mut self, call: NodeId, programs: &Programs) {
        let tree = self.tree;
        self.keep_whole(call);
        // It shows that the call cannot give its parent an attribute.
        tree.content_before(call).into_iter().for_each(|before| self.keep(before));
        for program in call::expressions(&tree.doc, call, programs) {
            self.reach(call, &program.reach);
        }
    }

    /// `distinct` compares whole results with whole siblings.
    fn widen(&mut self, call: NodeId) {
        let (Some(parent), Some(met)) = (self.tree.doc.parent(call), self.met.get(&call)) else { return };
        let compared = |label: Label| Branch {
            selector: Selector::child(label),
            output: true,
            counted: false,
            below: Demand::whole(),
        };
        let labels = met.steps.iter().filter(|step| step.live).map(|step| match step.finder.edge {
            Edge::Child => step.finder.label.clone(),
            Edge::Descendant => Label::content(),
        });
        let labels = labels
            .chain(met.whole.then(Label::content))
            .map(|label| if label.allows(Kind::Text) { Label::content() } else { label });
        let demand = Demand { whole: false, branches: labels.map(compared).collect() }.normal();
        let pattern = self.widened.entry(demand).or_insert_with_key(Pattern::new).clone();
        for step in &pattern.steps {
            if self.started.insert(application(parent, step)) {
                self.start(parent, step);
            }
        }
    }

    /// Gives each kept node what its failed conditions would have denied it, until nothing is new.
    fn close(&mut self) {
        let mut before = None;
        while before != Some((self.marks.kept.len(), self.entered.len(), self.started.len())) {
            before = Some((self.marks.kept.len(), self.entered.len(), self.started.len()));
            while let Some(call) = self.unprepared.pop() {
                self.programs.into_iter().for_each(|programs| self.prepare(call, programs));
            }
            let distinct =
                self.relevant.iter().copied().filter(|&call| call::is_distinct(&self.tree.doc, call));
            distinct.collect::<Vec<_>>().into_iter().for_each(|call| self.widen(call));
            let mut next = 0;
            while let Some((top, step)) = self.conditional.get(next).cloned() {
                next += 1;
                if self.marks.kept.contains_key(&top) {
                    let kept = self.marks.kept.range(top..self.tree.doc.end(top)).map(|(&id, _)| id);
                    let kept: Vec<_> =
                        kept.filter(|&id| self.tree.is_labelled(top, &step.finder, id)).collect();
                    kept.into_iter().for_each(|id| self.enter(id, &step));
                }
            }
        }
    }

    pub fn finish(mut self) -> Marks {
        self.close();
        self.met.retain(|call, _| self.relevant.contains(call));
        Marks { sites: self.met, ..self.marks }
    }
}

/// A compiled [`Reach`].
#[derive(Default)]
pub(crate) struct Reached(pub Vec<(Option<usize>, Pattern)>);

impl Reached {
    pub fn new(reach: &Reach) -> Self {
        Self(reach.levels.iter().map(|(up, demand)| (*up, Pattern::new(demand))).collect())
    }
}
